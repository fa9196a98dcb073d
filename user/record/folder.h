/* The recordings that one argument names. */
#ifndef RECORD_FOLDER_H
#define RECORD_FOLDER_H

#include "base/array.h"
#include "base/error.h"

struct folder {
	ARRAY(char *) paths;
};

/*
 * Fills a zeroed list with the recordings in a folder, by name, or with `path` itself if it is no
 * folder. Returns 0, or -1 and a cause.
 */
int folder_list(struct folder *folder, const char *path, struct error *error);
void folder_free(struct folder *folder);

#endif
