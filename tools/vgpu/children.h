/* The command and its descendants. The caller is a subreaper, so orphans become its children. */
#ifndef VGPU_CHILDREN_H
#define VGPU_CHILDREN_H

/* Kills the caller's children. Theirs then become the caller's, so repeat it after each death. */
void children_kill(void);

/* Kills and reaps every descendant. */
void children_remove_all(void);

#endif
