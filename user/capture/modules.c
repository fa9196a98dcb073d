/*
 * A kernel_object is the address of a descriptor in some loaded code object. Addresses are reused
 * after an unload, so each object is kept with the times between which it can have been loaded.
 *
 * Its symbols can be read from three places, and two of them can lie: a file may have been rebuilt
 * since it was loaded, and a buffer freed and filled with the next JIT result. The copy in GPU
 * memory is right while the object is loaded, but slow to read and gone with the process.
 */
#include "capture/modules.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "capture/code_object.h"
#include "capture/loader_list.h"
#include "capture/owner_files.h"

#define STILL_LOADED INT64_MAX
#define SAMPLE_BYTES 16384
/* Launches are named well within this time of their start. */
#define REMEMBER_NS (600 * NS_PER_S)
/* Names of objects that no launch has needed yet are read ahead only up to this much. */
#define READ_AHEAD_BYTES (8 << 20)
/* Past this, further objects' kernels are listed by address. */
#define MAX_SYMBOL_BYTES (256 << 20)
/* A process's start time is rounded down by up to this much. */
#define TICK_NS (10 * NS_PER_MS)
/* No code object is larger. */
#define MAX_OBJECT_BYTES (UINT64_C(4) << 30)

struct module {
	uint64_t base;
	char *uri;
	int64_t loaded_ns, unloaded_ns; /* the widest that they can be */
	int64_t listed_ns;
	bool tried;
	struct code_object object;
};

struct modules {
	struct memory *memory;
	struct owner_files files;
	struct process_facts facts;
	uint64_t debug, version;
	ARRAY(struct module) list; /* in the order of loading */
	int64_t refreshed_ns;
	size_t read_ahead_bytes;
};

static void discard_modules(void *modules)
{
	modules_free(modules);
}

struct modules *modules_new(struct memory *memory, const struct process_facts *facts,
			    uint64_t debug)
{
	struct modules *modules = malloc(sizeof(*modules));

	if (!modules)
		return NULL;
	*modules = (struct modules){ .memory = memory, .facts = *facts, .debug = debug };
	pthread_cleanup_push(discard_modules, modules);
	owner_files_hold(&modules->files, memory->pid, facts);
	pthread_cleanup_pop(false);
	return modules;
}

static void module_free(struct module *module)
{
	free(module->uri);
	code_object_free(&module->object);
}

void modules_free(struct modules *modules)
{
	if (!modules)
		return;
	owner_files_release(&modules->files);
	array_for_each(module, &modules->list)
		module_free(module);
	array_free(&modules->list);
	free(modules);
}

uint64_t modules_version(const struct modules *modules)
{
	return modules->version;
}

bool modules_are_none(const struct modules *modules)
{
	return !modules->version;
}

static bool read_memory(const void *source, uint64_t offset, void *buffer, size_t size)
{
	return memory_read(source, offset, buffer, size);
}

static bool read_file(const void *source, uint64_t offset, void *buffer, size_t size)
{
	return file_read_at(*(const int *)source, buffer, size, offset) == (ssize_t)size;
}

struct reading {
	const struct modules *modules;
	struct module *module;
	bool just_loaded;
};

/* What an errand is reading from and into. It lies on the errand's own stack. */
struct copy {
	struct code_object object;
	int file;
};

static void discard_copy(void *context)
{
	struct copy *copy = context;

	code_object_free(&copy->object);
	if (copy->file >= 0)
		close(copy->file);
}

/* A file counts only if it is no newer than the load. */
static bool read_from_origin(const struct reading *reading, const struct code_origin *origin,
			     struct copy *copy)
{
	const struct modules *modules = reading->modules;
	struct image image = { read_memory, modules->memory, origin->offset, origin->size, false };
	int64_t wall_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
	int64_t loaded_ns = MAX(reading->module->loaded_ns, modules->facts.start_ns + TICK_NS);
	bool whole;

	if (origin->in_memory)
		return code_object_read(&copy->object, &image);
	if (!owner_files_open(&modules->files, origin->path, loaded_ns + wall_offset_ns,
			      &copy->file))
		return false;
	image.read = read_file;
	image.source = &copy->file;
	whole = code_object_read(&copy->object, &image);
	owner_files_close(&copy->file);
	return whole;
}

/* Compares the end of the names: the driver reads GPU memory four bytes at a time. */
static bool differs_from_loaded(const struct reading *reading, const struct code_object *object)
{
	char loaded[SAMPLE_BYTES];
	size_t size = MIN(object->string_bytes, sizeof(loaded)), at = object->string_bytes - size;

	return memory_read(reading->modules->memory,
			   reading->module->base + object->strings_address + at, loaded, size) &&
	       memcmp(loaded, object->strings + at, size) != 0;
}

/* Whether another object has its address now. Our own list may be out of date, so ask ROCr's. */
static bool is_replaced(const struct reading *reading)
{
	struct loader_list list =
		loader_list_open(reading->modules->memory, reading->modules->debug);
	char uri[MAX_URI];

	while (loader_list_next(&list)) {
		if (list.link.base != reading->module->base)
			continue;
		loader_list_uri(&list, uri);
		return uri[0] && strcmp(uri, reading->module->uri) != 0;
	}
	return false;
}

static void read_truest(const struct reading *reading, struct copy *copy)
{
	const struct module *module = reading->module;
	struct image loaded = { read_memory, reading->modules->memory, module->base, 0, true };
	bool still_loaded = module->unloaded_ns == STILL_LOADED;
	struct code_origin origin;

	if (code_origin_parse(module->uri, &origin) && (still_loaded || !origin.in_memory) &&
	    read_from_origin(reading, &origin, copy)) {
		if (!origin.in_memory || !differs_from_loaded(reading, &copy->object))
			return;
		/* The buffer was right a moment ago, and it is the address that has been reused. */
		if (reading->just_loaded && is_replaced(reading))
			return;
		code_object_free(&copy->object);
	}
	if (still_loaded && code_object_read(&copy->object, &loaded) && is_replaced(reading))
		code_object_free(&copy->object);
}

static void fetch_symbols(void *context)
{
	const struct reading *reading = context;
	struct copy copy = { .file = -1 };

	pthread_cleanup_push(discard_copy, &copy);
	read_truest(reading, &copy);
	pthread_cleanup_pop(false);
	reading->module->object = copy.object;
	reading->module->tried = true;
}

static void read_symbols(const struct modules *modules, struct module *module, bool just_loaded)
{
	size_t held_bytes = 0;

	if (module->tried)
		return;
	array_for_each(other, &modules->list)
		held_bytes += code_object_bytes(&other->object);
	if (held_bytes < MAX_SYMBOL_BYTES)
		memory_errand(modules->memory, fetch_symbols,
			      &(struct reading){ modules, module, just_loaded });
	else
		module->tried = true;
}

static void forget_unloaded(struct modules *modules, int64_t before_ns)
{
	size_t kept = 0;

	array_for_each(module, &modules->list) {
		if (module->unloaded_ns < before_ns)
			module_free(module);
		else
			modules->list.items[kept++] = *module;
	}
	modules->list.count = kept;
}

static struct module *append(struct modules *modules, uint64_t base, const char *uri,
			     int64_t loaded_ns)
{
	struct module module = { base, strdup(uri), loaded_ns, STILL_LOADED, .tried = false };

	modules->version++;
	if (modules->list.count >= 2 * MAX_CODE_OBJECTS)
		forget_unloaded(modules, STILL_LOADED);
	if (module.uri && modules->list.count < 2 * MAX_CODE_OBJECTS &&
	    array_push(&modules->list, module))
		return &modules->list.items[modules->list.count - 1];
	free(module.uri);
	return NULL;
}

/* The probe reports no unloads, but what lay where a new object lies must have gone. */
static void unload_beneath(struct modules *modules, const struct module *added)
{
	array_for_each(module, &modules->list) {
		if (module != added && module->base - added->base < MAX(added->object.extent, 1))
			module->unloaded_ns = MIN(module->unloaded_ns, added->loaded_ns);
	}
}

void modules_add(struct modules *modules, uint64_t base, const char *uri, int64_t time_ns)
{
	struct module *added = append(modules, base, uri, time_ns);
	struct code_origin origin;

	/* The buffer was in use a moment ago, and may not outlive the first launch. */
	if (added && modules->read_ahead_bytes < READ_AHEAD_BYTES &&
	    code_origin_parse(uri, &origin) && origin.in_memory) {
		read_symbols(modules, added, true);
		modules->read_ahead_bytes += added->object.string_bytes;
	}
	unload_beneath(modules, added ?: &(struct module){ .base = base, .loaded_ns = time_ns });
}

/* ROCr's list and ours are in the same order, so the search goes on from the last match. */
static struct module *find_listed(struct modules *modules, size_t *cursor, uint64_t base,
				  const char *uri)
{
	for (size_t tried = 0; tried < modules->list.count; tried++) {
		struct module *module = &modules->list.items[(*cursor)++ % modules->list.count];

		if (module->base == base && module->unloaded_ns == STILL_LOADED &&
		    !strcmp(module->uri, uri))
			return module;
	}
	return NULL;
}

/* False if the list was changing, is broken, or loops. */
static bool walk_list(struct modules *modules, int64_t now_ns)
{
	struct loader_list list = loader_list_open(modules->memory, modules->debug);
	char uri[MAX_URI];
	size_t cursor = 0;

	while (loader_list_next(&list)) {
		struct module *module;

		loader_list_uri(&list, uri);
		module = find_listed(modules, &cursor, list.link.base, uri)
				 ?: append(modules, list.link.base, uri, modules->refreshed_ns);
		if (!module || module->listed_ns == now_ns)
			return false;
		module->listed_ns = now_ns;
	}
	return loader_list_was_whole(&list);
}

static void refresh(void *context)
{
	struct modules *modules = context;
	int64_t began_ns = clock_now_ns();

	if (!walk_list(modules, began_ns))
		return;
	array_for_each(module, &modules->list) {
		if (module->listed_ns != began_ns && module->unloaded_ns == STILL_LOADED) {
			module->unloaded_ns = clock_now_ns();
			modules->version++;
		}
	}
	modules->refreshed_ns = began_ns;
	forget_unloaded(modules, began_ns - REMEMBER_NS);
}

void modules_refresh(struct modules *modules)
{
	memory_errand(modules->memory, refresh, modules);
}

/* Narrows the answer to the stretch around `time_ns` in which no candidate came or went. */
static bool was_loaded(const struct module *module, int64_t time_ns, struct symbol_answer *answer)
{
	const int64_t changes[] = { module->loaded_ns, module->unloaded_ns };

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		if (changes[i] <= time_ns)
			answer->from_ns = MAX(answer->from_ns, changes[i]);
		else
			answer->until_ns = MIN(answer->until_ns, changes[i]);
	}
	return module->loaded_ns <= time_ns && time_ns < module->unloaded_ns;
}

struct symbol_answer modules_find(struct modules *modules, uint64_t kernel_object, int64_t time_ns)
{
	struct symbol_answer answer = { .until_ns = INT64_MAX,
					.outside = !modules_are_none(modules) };
	uint64_t nearest = 0;

	array_for_each(module, &modules->list) {
		if (kernel_object - module->base < MAX_OBJECT_BYTES &&
		    was_loaded(module, time_ns, &answer))
			nearest = MAX(nearest, module->base);
	}
	array_for_each(module, &modules->list) {
		const char *symbol;

		if (module->base != nearest || !was_loaded(module, time_ns, &answer))
			continue;
		read_symbols(modules, module, false);
		if (!module->object.extent || kernel_object - module->base < module->object.extent)
			answer.outside = false;
		symbol = code_object_find(&module->object, kernel_object - module->base);
		/* Two objects may both have been there. No name is better than the wrong one. */
		if (symbol && answer.symbol && strcmp(symbol, answer.symbol) != 0) {
			answer.symbol = NULL;
			break;
		}
		answer.symbol = symbol ?: answer.symbol;
	}
	return answer;
}
