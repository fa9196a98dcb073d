#include "capture/region_probes.h"

#include <string.h>

#include "base/demangle.h"
#include "base/files.h"
#include "capture/library.h"
#include "capture/procfs.h"

#define MAX_FUNCTIONS 256
#define SECCOMP_FILTER 2

struct search {
	struct region_probes *placed;
	struct probes *probes;
	const struct capture_options *options;
	const struct library *library;
	pid_t pid;
	bool may_probe_returns;
};

static bool attach(const struct search *search, enum probe_program program, uint64_t address)
{
	uint64_t offset = address ? library_code_offset(search->library, address) : 0;

	return offset && probes_attach(search->probes, &search->placed->set, program, search->pid,
				       library_file(search->library), offset);
}

/* Ends before beginnings: an end on its own is only counted, a beginning on its own never closes.
 */
static void probe_roctx(const struct search *search)
{
	uint64_t start = library_find(search->library, "roctxRangeStartA");

	if (attach(search, PROBE_RANGE_POP, library_find(search->library, "roctxRangePop")))
		attach(search, PROBE_RANGE_PUSH, library_find(search->library, "roctxRangePushA"));
	search->placed->refused |=
		start && !search->may_probe_returns && search->options->wants_regions;
	if (start && search->may_probe_returns &&
	    attach(search, PROBE_RANGE_STOP, library_find(search->library, "roctxRangeStop")) &&
	    attach(search, PROBE_RANGE_STARTED, start))
		attach(search, PROBE_RANGE_START, start);
}

/* By its symbol, or by its C++ name with or without parameters. */
static bool is_named(const char *symbol, const char *wanted)
{
	size_t length = strlen(wanted), stem = strcspn(wanted, "<(");
	const char *last = memrchr(wanted, ':', stem), *name;
	char *demangled;
	bool same;

	if (!strcmp(symbol, wanted))
		return true;
	last = last ? last + 1 : wanted;
	/* The compiler's .cold parts are jumped to, not called. */
	if (strncmp(symbol, "_Z", 2) != 0 || strstr(symbol, ".cold") || strstr(symbol, ".part") ||
	    !memmem(symbol, strlen(symbol), last, wanted + stem - last))
		return false;
	demangled = demangle_kernel(symbol);
	name = demangled ? strstr(demangled, wanted) : NULL;
	/* A template's name follows its return type. */
	same = name &&
	       (name == demangled ||
		(name[-1] == ' ' && !memchr(demangled, '(', name - demangled))) &&
	       (!name[length] || strchr("<( ", name[length])) && !strstr(name + length, ")::");
	free(demangled);
	return same;
}

static void probe_function(void *context, const char *symbol, uint64_t address)
{
	const struct search *search = context;
	struct region_probes *placed = search->placed;
	struct probed_function function = { address, 0 };

	while (function.number < search->options->function_count &&
	       !is_named(symbol, search->options->functions[function.number]))
		function.number++;
	if (function.number == search->options->function_count ||
	    placed->functions.count >= MAX_FUNCTIONS)
		return;
	array_for_each(known, &placed->functions) {
		if (known->address == address)
			return;
	}
	placed->refused |= !search->may_probe_returns;
	if (search->may_probe_returns && array_push(&placed->functions, function) &&
	    attach(search, PROBE_FUNCTION_RETURN, address))
		attach(search, PROBE_FUNCTION_ENTER, address);
}

static bool is_new(struct region_probes *placed, uint64_t address)
{
	array_for_each(searched, &placed->searched) {
		if (*searched == address)
			return false;
	}
	return array_push(&placed->searched, address);
}

/* Some kernels return from a probed function through a system call, which a filter may punish. */
static bool is_under_seccomp(pid_t pid)
{
	char status[4096];
	uint64_t mode;

	return file_read_text(status, sizeof(status), "/proc/%d/status", pid) &&
	       text_find_number(status, "Seccomp:", &mode) && mode == SECCOMP_FILTER;
}

void region_probes_extend(struct region_probes *placed, struct probes *probes, pid_t pid,
			  const struct capture_options *options)
{
	struct search search = { placed, probes, options, NULL, pid, !is_under_seccomp(pid) };
	struct maps maps = maps_open(pid);
	struct mapping mapping;

	while (maps_next(&maps, &mapping)) {
		const char *name = strrchr(mapping.path, '/');
		/* The preloaded library reports these ranges itself. */
		bool has_roctx = name && strstr(name, "roctx") && !options->ranges_socket;
		struct library *library;

		if (!name || !strncmp(mapping.path, "/dev/", 5) ||
		    !(has_roctx || options->function_count) || mapping.permissions[2] != 'x' ||
		    !is_new(placed, mapping.start))
			continue;
		search.library = library = library_open_at(pid, &mapping);
		if (library && has_roctx)
			probe_roctx(&search);
		if (library && options->function_count)
			library_list_functions(library, probe_function, &search);
		library_close(library);
	}
	maps_close(&maps);
}

void region_probes_lift(struct region_probes *placed, struct probes *probes)
{
	if (probes)
		probes_detach(probes, &placed->set);
}

void region_probes_free(struct region_probes *placed)
{
	array_free(&placed->searched);
	array_free(&placed->functions);
}
