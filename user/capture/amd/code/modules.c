/*
 * Names a kernel from its address and the time of its launch.
 *
 * A packet's kernel_object is the address of a descriptor in some loaded code object. Addresses are
 * reused after an unload, so each object is kept with the interval in which it can have been
 * loaded. A launch is named only if all the objects that it may have used give the same name.
 */
#include "capture/amd/code/modules.h"

#include <pthread.h>
#include <string.h>

#include "capture/amd/code/loader_list.h"
#include "capture/amd/code/module.h"
#include "util/clock.h"

/* Launches are named well within this time of their start. */
#define REMEMBER_NS (600 * NS_PER_S)
/* After a load, ROCr's list is reread for up to this long, until it has the new object. */
#define AWAIT_NS (50 * NS_PER_MS)
/* The limit on symbols that are read before any launch needs them. */
#define READ_AHEAD_BYTES (8 << 20)
/* At attach, the limits on the time of that, and on the size of each object. */
#define ATTACH_READ_NS (20 * NS_PER_MS)
#define ATTACH_OBJECT_BYTES (8 << 20)
/* With this many bytes of symbols held, the kernels of further objects are listed by address. */
#define MAX_SYMBOL_BYTES (256 << 20)
/* No code object is larger. */
#define MAX_OBJECT_BYTES (UINT64_C(4) << 30)

struct modules {
	struct module_owner owner;
	uint64_t version;
	ARRAY(struct module) list; /* in the order of loading */
	struct load_history history;
	int64_t refreshed_ns;
	int64_t loads_known_ns; /* the history has every load up to this time */
	size_t read_ahead_bytes;
};

static void discard_modules(void *modules)
{
	modules_free(modules);
}

struct modules *modules_new(struct memory *memory, const struct procfs_info *info, uint64_t debug)
{
	struct modules *modules = malloc(sizeof(*modules));

	if (!modules)
		return NULL;
	*modules = (struct modules){ .owner = { .memory = memory, .info = *info, .debug = debug } };
	pthread_cleanup_push(discard_modules, modules);
	owner_files_hold(&modules->owner.files, memory->pid, info);
	pthread_cleanup_pop(false);
	return modules;
}

void modules_free(struct modules *modules)
{
	if (!modules)
		return;
	owner_files_release(&modules->owner.files);
	array_for_each(module, &modules->list)
		module_free(module);
	array_free(&modules->list);
	array_free(&modules->history.groups);
	free(modules);
}

uint64_t modules_version(const struct modules *modules)
{
	return modules->version;
}

bool modules_never_found(const struct modules *modules)
{
	return !modules->version;
}

static void read_symbols(const struct modules *modules, struct module *module, bool just_loaded)
{
	size_t held_bytes = 0;

	if (module->source != SYMBOLS_UNREAD)
		return;
	array_for_each(other, &modules->list)
		held_bytes += code_object_bytes(&other->object);
	if (held_bytes < MAX_SYMBOL_BYTES)
		module_read_symbols(module, &modules->owner, just_loaded);
	else
		module->source = SYMBOLS_NONE;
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
			     int64_t loaded_ns, int64_t seen_ns)
{
	struct module module = { base, strdup(uri), loaded_ns, STILL_LOADED,
				 .seen = { seen_ns, seen_ns } };

	modules->version++;
	if (modules->list.count >= 2 * MAX_CODE_OBJECTS)
		forget_unloaded(modules, STILL_LOADED);
	if (module.uri && modules->list.count < 2 * MAX_CODE_OBJECTS &&
	    array_push(&modules->list, module))
		return &modules->list.items[modules->list.count - 1];
	free(module.uri);
	return NULL;
}

/*
 * Symbols are normally read when a kernel's address first appears in a ring. That is too late for a
 * buffer, which may be freed, and never happens for an address that was in use before. In those two
 * cases they are read now.
 */
static void read_ahead(struct modules *modules, struct module *added, bool probed)
{
	bool replaces = false;

	for (struct module *earlier = modules->list.items; earlier < added; earlier++)
		replaces |= module_overlaps(earlier, added);
	if (replaces ||
	    (modules->read_ahead_bytes < READ_AHEAD_BYTES && module_buffer_bytes(added))) {
		read_symbols(modules, added, probed);
		modules->read_ahead_bytes += added->object.string_bytes;
	}
	for (struct module *earlier = modules->list.items; earlier < added; earlier++)
		module_drop_stale_symbols(earlier, added, probed ? added->loaded_ns : INT64_MAX);
}

/* Any object that a new one overlaps must have been unloaded by the time of the new load. */
static void unload_overlapping(struct modules *modules, const struct module *added,
			       int64_t loaded_ns)
{
	array_for_each(module, &modules->list) {
		if (module == added)
			break;
		if (module_overlaps(module, added))
			module->unloaded_ns = MIN(module->unloaded_ns, loaded_ns);
	}
}

void modules_add(struct modules *modules, uint64_t base, const char *uri, int64_t time_ns)
{
	struct module *added;

	/*
	 * A reading of the list may have added this object, or a later one, before the event
	 * arrived.
	 */
	array_for_each(module, &modules->list) {
		if (module->base == base && !module->counted && module->seen.first_ns > time_ns)
			module->unloaded_ns = module->loaded_ns = 0;
	}
	added = append(modules, base, uri, time_ns, time_ns);
	if (added) {
		added->counted = true;
		read_ahead(modules, added, true);
	}
	unload_overlapping(modules, added ?: &(struct module){ .base = base }, time_ns);
}

/* ROCr's list and the tracer's are in the same order, so the search resumes at the last match. */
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

/* Returns false if ROCr's list was changing, is corrupt, or loops. */
static bool walk_list(struct modules *modules, int64_t began_ns)
{
	struct loader_list list = loader_list_open(modules->owner.memory, modules->owner.debug);
	char uri[MAX_URI];
	size_t cursor = 0;

	while (loader_list_next(&list)) {
		struct module *module;

		loader_list_uri(&list, uri);
		module = find_listed(modules, &cursor, list.link.base, uri);
		if (module ? module->seen.last_ns == began_ns : !loader_list_is_current(&list))
			return false;
		module = module
				 ?: append(modules, list.link.base, uri, modules->refreshed_ns,
					   clock_now_ns());
		if (!module)
			return false;
		module->seen.last_ns = began_ns;
	}
	return loader_list_was_complete(&list);
}

/*
 * An object with its predecessor's address and URI looks unchanged in the list, so compare the
 * symbols. ROCr appends what it loads, so only the last few entries need that: as many as there are
 * unmatched loads.
 */
static void find_replacements(struct modules *modules, const struct load_group *group,
			      int64_t began_ns)
{
	int64_t before_ns = MIN(modules->refreshed_ns, group->loads.from_ns);
	int64_t candidates = group->missing;

	/* With the list full, append() would move the other modules. */
	for (size_t i = modules->list.count;
	     i-- && candidates && modules->list.count < 2 * MAX_CODE_OBJECTS;) {
		struct module *module = &modules->list.items[i];
		enum symbol_match match;

		if (module->seen.last_ns != began_ns)
			continue;
		candidates--;
		if (module->source == SYMBOLS_UNREAD)
			continue;
		match = module_compare_loaded(module, &modules->owner);
		if (match == SYMBOLS_MATCH)
			continue;
		module->seen.last_ns = before_ns;
		module = append(modules, module->base, module->uri, before_ns, clock_now_ns());
		if (!module)
			continue;
		module->seen.last_ns = began_ns;
		/* A module that may not be new must not be matched with a load. */
		module->counted = match == SYMBOLS_UNREADABLE;
	}
}

static void refresh(void *context)
{
	struct modules *modules = context;
	struct load_group *group = load_history_latest(&modules->history);
	bool after_load = group && group->listed_ns == NOT_LISTED;
	int64_t began_ns = clock_now_ns(), ended_ns;

	if (!walk_list(modules, began_ns))
		return;
	if (after_load)
		find_replacements(modules, group, began_ns);
	ended_ns = clock_now_ns();
	if (after_load) {
		group->listed_ns = ended_ns;
		modules->version += !modules_never_found(modules);
	}
	array_for_each(module, &modules->list) {
		if (module->seen.last_ns != began_ns && module->unloaded_ns == STILL_LOADED) {
			module->unloaded_ns = ended_ns;
			modules->version++;
		}
	}
	modules->refreshed_ns = began_ns;
	forget_unloaded(modules, began_ns - REMEMBER_NS);
	load_history_forget(&modules->history, began_ns - REMEMBER_NS);
}

/*
 * A buffer's symbols go with the process, which may end right after a launch. But the first reading
 * may list hundreds of objects that are long in use, so only small ones are read, newest first.
 */
static void read_ahead_at_attach(struct modules *modules)
{
	int64_t until_ns = clock_now_ns() + ATTACH_READ_NS;

	for (size_t i = modules->list.count; i-- && clock_now_ns() < until_ns;) {
		struct module *module = &modules->list.items[i];
		uint64_t bytes = module_buffer_bytes(module);

		if (bytes && bytes <= ATTACH_OBJECT_BYTES)
			read_symbols(modules, module, false);
	}
}

void modules_refresh(struct modules *modules)
{
	bool is_first = !modules->refreshed_ns;
	int64_t began_ns = clock_now_ns();

	memory_timed_call(modules->owner.memory, refresh, modules);
	if (is_first) {
		read_ahead_at_attach(modules);
		return;
	}
	array_for_each(module, &modules->list) {
		if (module->seen.first_ns >= began_ns)
			read_ahead(modules, module, false);
	}
}

void modules_add_loads(struct modules *modules, struct loads loads, int64_t loads_known_ns)
{
	if (loads.count) {
		load_history_add(&modules->history, loads);
		modules->version += !modules_never_found(modules);
	} else if (!loads_known_ns) {
		return;
	}
	modules->loads_known_ns = MAX(modules->loads_known_ns, loads_known_ns);
	array_for_each(module, &modules->list) {
		const struct load_group *group;

		if (module->counted || module->seen.first_ns > modules->loads_known_ns)
			continue;
		group = load_history_match(&modules->history, module->loaded_ns,
					   module->seen.first_ns);
		if (!group)
			continue;
		module->counted = true;
		modules->version++;
		if (group->loads.until_ns < module->loaded_ns)
			continue;
		module->loaded_ns = MAX(module->loaded_ns, group->loads.from_ns);
		unload_overlapping(modules, module, group->loads.until_ns);
	}
}

bool modules_need_refresh(const struct modules *modules)
{
	const struct load_group *group = load_history_latest(&modules->history);

	return group && (group->listed_ns == NOT_LISTED ||
			 (group->missing && modules->refreshed_ns < group->listed_ns + AWAIT_NS));
}

bool modules_need_loads(const struct modules *modules)
{
	return modules->list.count &&
	       modules->list.items[modules->list.count - 1].seen.first_ns > modules->loads_known_ns;
}

/* Narrows the time for which the answer is valid, so that it does not include `change_ns`. */
static void narrow_validity(struct symbol_lookup *answer, struct code_use use, int64_t change_ns)
{
	if (change_ns < MIN(use.loaded_by_ns, use.kept_until_ns))
		answer->from_ns = MAX(answer->from_ns, change_ns);
	else if (change_ns > MAX(use.loaded_by_ns, use.kept_until_ns))
		answer->until_ns = MIN(answer->until_ns, change_ns);
	else
		answer->until_ns = 0;
}

static bool was_loaded(const struct module *module, struct code_use use,
		       struct symbol_lookup *answer)
{
	narrow_validity(answer, use, module->loaded_ns);
	narrow_validity(answer, use, module->unloaded_ns);
	return module->loaded_ns <= use.loaded_by_ns && use.kept_until_ns < module->unloaded_ns;
}

static bool may_be_used(const struct module *module, uint64_t kernel_object, struct code_use use,
			struct symbol_lookup *answer)
{
	return kernel_object - module->base < (module->object.extent ?: MAX_OBJECT_BYTES) &&
	       was_loaded(module, use, answer);
}

static bool outlived_load_of(const struct module *module, const struct module *other)
{
	return module->unloaded_ns == STILL_LOADED ||
	       module->seen.last_ns >= other->seen.first_ns ||
	       module->seen.last_ns == other->seen.last_ns;
}

/* Two objects that were loaded at the same time cannot overlap. */
static bool were_loaded_together(const struct module *a, const struct module *b)
{
	return a->base != b->base && outlived_load_of(a, b) && outlived_load_of(b, a);
}

/* The size of an unreadable object is unknown, but it cannot reach past the next object. */
static bool ends_before(const struct modules *modules, const struct module *module,
			uint64_t address, struct code_use use, struct symbol_lookup *answer)
{
	array_for_each(other, &modules->list) {
		if (module->base < other->base && other->base <= address &&
		    were_loaded_together(module, other) && was_loaded(other, use, answer))
			return true;
	}
	return false;
}

struct symbol_lookup modules_find(struct modules *modules, uint64_t kernel_object,
				  struct code_use use)
{
	struct symbol_lookup answer = { .until_ns = INT64_MAX,
					.outside = !modules_never_found(modules) };
	const struct module *nearest = NULL;
	bool ambiguous = false;

	array_for_each(group, &modules->history.groups) {
		narrow_validity(&answer, use, group->loads.from_ns);
		narrow_validity(&answer, use, group->loads.until_ns);
		narrow_validity(&answer, use, group->listed_ns);
	}
	array_for_each(module, &modules->list) {
		if (may_be_used(module, kernel_object, use, &answer) &&
		    (!nearest || module->base > nearest->base))
			nearest = module;
	}
	array_for_each(module, &modules->list) {
		const char *symbol;

		if (!nearest || !may_be_used(module, kernel_object, use, &answer) ||
		    were_loaded_together(module, nearest))
			continue;
		read_symbols(modules, module, false);
		if (!may_be_used(module, kernel_object, use, &answer) ||
		    (!module->object.extent &&
		     ends_before(modules, module, kernel_object, use, &answer)))
			continue;
		answer.outside = false;
		symbol = code_object_find(&module->object, kernel_object - module->base);
		ambiguous |= !module->object.strings ||
			     (symbol && answer.symbol && strcmp(symbol, answer.symbol) != 0) ||
			     (symbol &&
			      load_history_is_ambiguous(&modules->history, &module->seen, use));
		answer.symbol = symbol ?: answer.symbol;
	}
	answer.is_read = answer.symbol;
	if (ambiguous)
		answer.symbol = NULL;
	return answer;
}
