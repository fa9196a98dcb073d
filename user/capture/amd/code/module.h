/* A module is one code object that a process has loaded. This reads and checks its symbols. */
#ifndef CAPTURE_AMD_CODE_MODULE_H
#define CAPTURE_AMD_CODE_MODULE_H

#include "capture/amd/code/code_object.h"
#include "capture/amd/code/load_history.h"
#include "capture/process/memory.h"
#include "capture/process/owner_files.h"

#define STILL_LOADED INT64_MAX

enum symbol_source {
	SYMBOLS_UNREAD,
	SYMBOLS_NONE,
	SYMBOLS_FROM_FILE,
	SYMBOLS_FROM_BUFFER,
	SYMBOLS_FROM_LOADED_COPY,
};

struct module {
	uint64_t base;
	char *uri;
	int64_t loaded_ns, unloaded_ns; /* the earliest possible load and latest possible unload */
	struct object_seen seen;
	bool counted; /* matched with a load in the history, or needs no match */

	enum symbol_source source;
	struct code_object object;
};

enum symbol_match {
	SYMBOLS_MATCH,
	SYMBOLS_DIFFER,
	SYMBOLS_UNREADABLE,
};

/* The process that modules are read from. */
struct module_owner {
	struct memory *memory;
	struct owner_files files;
	struct procfs_info info;
	uint64_t debug; /* the address of ROCr's list */
};

/* `just_loaded`: a probe saw the load a moment ago. */
void module_read_symbols(struct module *module, const struct module_owner *owner, bool just_loaded);
/* Compares the module's symbols with those now at its address. Use it within a timed call. */
enum symbol_match module_compare_loaded(const struct module *module,
					const struct module_owner *owner);
/* Drops the module's symbols if they may have been read from `later`, loaded by `loaded_ns`. */
void module_drop_stale_symbols(struct module *module, const struct module *later,
			       int64_t loaded_ns);

/* Returns the size of the buffer that the module was loaded from, or 0 for a file. */
uint64_t module_buffer_bytes(const struct module *module);
bool module_overlaps(const struct module *a, const struct module *b);
void module_free(struct module *module);

#endif
