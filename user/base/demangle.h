#ifndef BASE_DEMANGLE_H
#define BASE_DEMANGLE_H

/* The readable name of a kernel symbol, without any ".kd". Allocated; NULL if memory runs out. */
char *demangle_kernel(const char *symbol);

#endif
