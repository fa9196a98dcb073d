/* What the daemon makes of the tracer's warnings. */
#ifndef SERVICE_NOTES_H
#define SERVICE_NOTES_H

#include "base/catalog.h"
#include "base/warning.h"

/* Whether it is said once, and holds for as long as the daemon runs. */
bool note_stands(const struct warning *note, const struct catalog *node);
/* Whether its process may have run kernels of which none was counted. */
bool note_tells_of_unseen_work(const struct warning *note);

/* Adds a copy, unless the same is there. One about no process says so. */
void notes_add(warning_array *notes, const struct warning *note);

#endif
