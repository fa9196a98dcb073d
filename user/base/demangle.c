#include "base/demangle.h"

#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

/* Kokkos and Eigen names pass libiberty's default limit of 1024; its stack use grows with this. */
#define MAX_MANGLED_LENGTH 16384

char *demangle_kernel(const char *symbol)
{
	size_t length = strlen(symbol);
	char *bare, *name = NULL;

	if (length > 3 && !strcmp(symbol + length - 3, ".kd"))
		length -= 3;
	bare = strndup(symbol, length);
	if (bare && length <= MAX_MANGLED_LENGTH)
		name = cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
	if (!name)
		return bare;
	free(bare);
	return name;
}
