/*
 * Reads a loaded code object's symbols from the best source.
 *
 * There are three, and each has a drawback. The file may have been rebuilt since the load. The
 * buffer that the object was loaded from may have been freed, and filled with the next JIT result.
 * The loaded copy in GPU memory is right while the object is loaded, but is slow to read and
 * disappears with the process.
 */
#include "capture/amd/code/module.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "capture/amd/code/loader_list.h"
#include "util/clock.h"
#include "util/files.h"

/* How much of a string table is compared with the loaded copy. */
#define SAMPLE_BYTES 16384
/* A process's start time, and a file's time of change, are rounded down by up to this much. */
#define TICK_NS (10 * NS_PER_MS)

static bool read_memory(const void *source, uint64_t offset, void *buffer, size_t size)
{
	return memory_read(source, offset, buffer, size);
}

static bool read_file(const void *source, uint64_t offset, void *buffer, size_t size)
{
	return file_read_at(*(const int *)source, buffer, size, offset) == (ssize_t)size;
}

struct symbol_read {
	const struct module_owner *owner;
	struct module *module;
	bool just_loaded;
};

/* A read in progress. It lies on the timed call's own stack, since the call may be abandoned. */
struct symbol_copy {
	struct code_object object;
	int file;
	enum symbol_source source;
	bool while_listed;
};

static void discard_copy(void *context)
{
	struct symbol_copy *copy = context;

	code_object_free(&copy->object);
	if (copy->file >= 0)
		close(copy->file);
}

/* Reads the file or buffer that the URI names. A file is used only if it is older than the load. */
static bool read_from_origin(const struct symbol_read *request, const struct code_origin *origin,
			     struct symbol_copy *copy)
{
	const struct module_owner *owner = request->owner;
	struct image image = { read_memory, owner->memory, origin->offset, origin->size, false };
	int64_t wall_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
	int64_t loaded_ns =
		MAX(request->module->loaded_ns - TICK_NS, owner->info.start_ns + TICK_NS);
	bool whole;

	if (origin->in_memory)
		return code_object_read(&copy->object, &image);
	if (!owner_files_open(&owner->files, origin->path, loaded_ns + wall_offset_ns, &copy->file))
		return false;
	image.read = read_file;
	image.source = &copy->file;
	whole = code_object_read(&copy->object, &image);
	owner_files_close(&copy->file);
	return whole;
}

/* Compares only the end of the string table: the driver reads GPU memory four bytes at a time. */
static enum symbol_match compare_loaded(const struct code_object *object,
					const struct memory *memory, uint64_t base)
{
	char loaded[SAMPLE_BYTES];
	size_t size = MIN(object->string_bytes, sizeof(loaded)), at = object->string_bytes - size;

	if (!size || !memory_read(memory, base + object->strings_address + at, loaded, size))
		return SYMBOLS_UNREADABLE;
	return memcmp(loaded, object->strings + at, size) ? SYMBOLS_DIFFER : SYMBOLS_MATCH;
}

enum symbol_match module_compare_loaded(const struct module *module,
					const struct module_owner *owner)
{
	return compare_loaded(&module->object, owner->memory, module->base);
}

enum presence {
	ABSENT,
	LISTED,
	REPLACED, /* by an object with another URI */
};

/* Looks the module up in ROCr's list, since the tracer's copy may be out of date. */
static enum presence look_up(const struct symbol_read *request)
{
	struct loader_list list = loader_list_open(request->owner->memory, request->owner->debug);
	char uri[MAX_URI];

	while (loader_list_next(&list)) {
		if (list.link.base != request->module->base)
			continue;
		loader_list_uri(&list, uri);
		if (!strcmp(uri, request->module->uri))
			return LISTED;
		return uri[0] ? REPLACED : ABSENT;
	}
	return ABSENT;
}

static enum symbol_source read_best_copy(const struct symbol_read *request,
					 struct symbol_copy *copy)
{
	const struct module *module = request->module;
	const struct memory *memory = request->owner->memory;
	struct image loaded = { read_memory, memory, module->base, 0, true };
	bool still_loaded = module->unloaded_ns == STILL_LOADED;
	struct code_origin origin;
	enum presence presence;

	if (code_object_parse_uri(module->uri, &origin) && (still_loaded || !origin.in_memory) &&
	    read_from_origin(request, &origin, copy)) {
		if (!origin.in_memory)
			return SYMBOLS_FROM_FILE;
		if (compare_loaded(&copy->object, memory, module->base) != SYMBOLS_DIFFER) {
			copy->while_listed = look_up(request) == LISTED;
			return SYMBOLS_FROM_BUFFER;
		}
		/*
		 * The buffer was right a moment ago. It differs because another object took the
		 * address.
		 */
		if (request->just_loaded && look_up(request) == REPLACED)
			return SYMBOLS_FROM_BUFFER;
		code_object_free(&copy->object);
	}
	if (!still_loaded || !code_object_read(&copy->object, &loaded))
		return SYMBOLS_NONE;
	presence = look_up(request);
	copy->while_listed = presence == LISTED;
	if (presence != REPLACED)
		return SYMBOLS_FROM_LOADED_COPY;
	code_object_free(&copy->object);
	return SYMBOLS_NONE;
}

static void fetch_symbols(void *context)
{
	const struct symbol_read *request = context;
	struct module *module = request->module;
	struct symbol_copy copy = { .file = -1 };

	pthread_cleanup_push(discard_copy, &copy);
	copy.source = read_best_copy(request, &copy);
	pthread_cleanup_pop(false);
	module->object = copy.object;
	module->source = copy.source;
	if (copy.source != SYMBOLS_FROM_FILE)
		module->seen.read_ns = copy.while_listed ? clock_now_ns() : READ_UNLISTED;
}

void module_read_symbols(struct module *module, const struct module_owner *owner, bool just_loaded)
{
	memory_timed_call(owner->memory, fetch_symbols,
			  &(struct symbol_read){ owner, module, just_loaded });
}

/* Returns the address of the buffer that the module was loaded from, or 0. */
static uint64_t buffer_of(const struct module *module)
{
	struct code_origin origin;

	return code_object_parse_uri(module->uri, &origin) && origin.in_memory ? origin.offset : 0;
}

uint64_t module_buffer_bytes(const struct module *module)
{
	struct code_origin origin;

	return code_object_parse_uri(module->uri, &origin) && origin.in_memory ? origin.size : 0;
}

bool module_overlaps(const struct module *a, const struct module *b)
{
	return a->base - b->base < MAX(b->object.extent, 1) || b->base - a->base < a->object.extent;
}

static bool have_same_names(const struct code_object *a, const struct code_object *b)
{
	return a->string_bytes == b->string_bytes &&
	       !memcmp(a->strings, b->strings, a->string_bytes);
}

void module_drop_stale_symbols(struct module *module, const struct module *later, int64_t loaded_ns)
{
	bool overlaps = module_overlaps(module, later);

	if (!module->object.strings || module->source == SYMBOLS_FROM_FILE ||
	    (module->seen.read_ns != READ_UNLISTED &&
	     (!overlaps || module->seen.read_ns < loaded_ns)))
		return;
	if (module->source == SYMBOLS_FROM_LOADED_COPY
		    ? overlaps
		    : buffer_of(module) == buffer_of(later) ||
			      have_same_names(&module->object, &later->object)) {
		code_object_free(&module->object);
		module->source = SYMBOLS_NONE;
	}
}

void module_free(struct module *module)
{
	free(module->uri);
	code_object_free(&module->object);
}
