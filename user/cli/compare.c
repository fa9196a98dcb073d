#include "analysis/compare.h"

#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/reporting.h"
#include "output/compare.h"
#include "record/folder.h"
#include "record/reader.h"

#ifndef HAVE_JSON
#define compare_print_json NULL
#endif

enum {
	OPTION_FORMAT = 0x100,
	OPTION_SPAN,
};

struct compare_options {
	struct analysis_options analysis;
	enum extent extent;
	int (*print)(const struct comparison *comparison, FILE *stream);
	char **paths;
	int path_count;
};

static const struct argp_option option_list[] = {
	{ "format", OPTION_FORMAT, "FORMAT", 0, "table (default) or json", 0 },
	{ "span", OPTION_SPAN, "SPAN", 0,
	  "What the totals cover: kernels (default), from the first to the last; or the whole recording",
	  0 },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	static const char *const format_names[] = { "table", "json", NULL };
	struct compare_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->analysis;
		return 0;
	case OPTION_FORMAT:
		options->print = option_choice(state, "--format", value, format_names)
					 ? compare_print_json
					 : compare_print_table;
		if (!options->print)
			option_not_built(state, "json", "libjansson-dev");
		return 0;
	case OPTION_SPAN:
		options->extent = option_choice(state, "--span", value, extent_names);
		return 0;
	case ARGP_KEY_ARGS:
		options->paths = state->argv + state->next;
		options->path_count = state->argc - state->next;
		return 0;
	case ARGP_KEY_END:
		if (options->path_count < 2)
			argp_error(state,
				   "name two or more cases, each a recording or a folder of them");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp compare_argp = {
	.options = option_list,
	.parser = parse_option,
	.args_doc = "A B...",
	.doc = "Compare the time and energy of cases with the first one, in all and by kernel.\v"
	       "A case is a recording, or a folder of recordings that repeat one run. Only repeats can "
	       "show whether a difference is real.\n\n"
	       "Examples:\n"
	       "  gpuenergy-trace compare before.db after.db\n"
	       "  gpuenergy-trace compare double/ mixed/ --format json",
	.children = (const struct argp_child[]){ { .argp = &attribution_argp }, { 0 } },
};

static int observe(void *meter, const struct event *event)
{
	if (event->kind == EVENT_LAUNCH)
		run_meter_add_launch(meter, &event->launch);
	return 0;
}

static int add_run(struct compare *compare, const char *path, const struct compare_options *options,
		   struct error *error)
{
	struct reporting_options reporting = { .analysis = options->analysis, .observe = observe };
	struct reader *reader = reader_open(path, error);
	struct profile profile = { 0 };
	struct run_meter *meter;
	int failed;

	if (!reader)
		return -1;
	meter = run_meter_new(reader_catalog(reader), options->extent);
	reporting.analysis.hooks = (struct analysis_hooks){ .charge = run_meter_add_charge,
							    .window = run_meter_add_window,
							    .context = meter };
	failed = meter ? reporting_analyse(reader, &reporting, &profile, error)
		       : error_no_memory(error);
	if (!failed) {
		struct run run = run_meter_read(meter);

		failed = compare_add_run(compare, path, &run, &profile, error);
	}
	profile_free(&profile);
	run_meter_free(meter);
	reader_close(reader);
	return failed;
}

static int add_case(struct compare *compare, const char *path,
		    const struct compare_options *options, struct error *error)
{
	struct folder folder = { 0 };
	int failed = folder_list(&folder, path, error) || compare_add_case(compare, path, error);

	for (size_t i = 0; !failed && i < folder.paths.count; i++)
		failed = add_run(compare, folder.paths.items[i], options, error);
	folder_free(&folder);
	return failed;
}

int compare_main(int argc, char **argv)
{
	struct compare_options options = { .print = compare_print_table };
	struct comparison comparison = { 0 };
	struct compare *compare;
	struct error error;
	int failed;

	argv[0] = "gpuenergy-trace compare";
	argp_parse(&compare_argp, argc, argv, 0, NULL, &options);
	compare = compare_new(options.extent, options.path_count);
	failed = compare ? 0 : error_no_memory(&error);
	for (int i = 0; !failed && i < options.path_count; i++)
		failed = add_case(compare, options.paths[i], &options, &error);
	failed = failed || compare_finish(compare, &comparison, &error);
	if (!failed && options.print(&comparison, stdout))
		failed = error_no_memory(&error);
	if (!failed && (fflush(stdout) || ferror(stdout)))
		failed = error_set(&error, "cannot write the comparison: %m");
	if (failed)
		log_error("%s", error.message);
	comparison_free(&comparison);
	compare_free(compare);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
