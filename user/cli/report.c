/*
 * `report`: analyses recordings, merges the results, and prints them.
 *
 * Recordings that the ranks on one node made at the same time form a node group. They share
 * sensors, so they are analysed as one recording. The profiles of different node groups are added
 * up.
 */
#include "cli/report.h"

#include <inttypes.h>
#include <malloc.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/downsample.h"
#include "cli/commands.h"
#include "cli/outfile.h"
#include "cli/replay.h"
#include "output/fields.h"
#include "output/labels.h"
#include "record/file.h"
#include "record/merge/join.h"
#include "record/merge/merge.h"
#include "util/clock.h"
#include "util/creds.h"
#include "util/log.h"

/* Limits on one web page's timelines. They leave about half of its 10 MB for the rows. */
#define MAX_STEPS 160000
#define MAX_LAUNCHES 200000
#define MAX_BINS 32000
/* With more timelines, each one's share of those limits would be too coarse to be useful. */
#define MAX_RECORDINGS 16

struct arguments {
	struct report_options report;
	const char *output; /* NULL for stdout */
	const char *folder;
	char **paths;
	int path_count;
};

enum {
	OPTION_DIR = 0x100
};

static const struct argp_option option_list[] = {
	OUTFILE_OPTION,
	{ "dir", OPTION_DIR, "DIR", 0, "The same as naming the folder: read the recordings in it",
	  0 },
	{ 0 },
};

/* A web page always shows histograms and transients. */
static void prepare_page(struct argp_state *state, struct arguments *options)
{
	outfile_refuse_terminal(state, options->output, options->report.format->name);
	options->report.focus.details.histograms = true;
	options->report.focus.details.transients = true;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct arguments *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->report;
		return 0;
	case 'o':
		options->output = outfile_parse(value);
		return 0;
	case OPTION_DIR:
		if (options->folder)
			argp_error(state, "--dir takes one folder");
		options->folder = value;
		return 0;
	case ARGP_KEY_ARGS:
		options->paths = state->argv + state->next;
		options->path_count = state->argc - state->next;
		return 0;
	case ARGP_KEY_NO_ARGS:
		if (!options->folder)
			argp_error(state, "name a recording, made with -o or by import");
		return 0;
	case ARGP_KEY_SUCCESS:
		if (options->report.format->print_page)
			prepare_page(state, options);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp command_argp = {
	.options = option_list,
	.parser = parse_option,
	.args_doc = "FILE|DIR...",
	.doc = "Print the joules of each kernel in recordings. Needs no root and no GPU.\v"
	       "Recordings of different hosts or different times are added up, and those of the "
	       "ranks on one node are analysed together.\n\n"
	       "Examples:\n"
	       "  gpuenergy-trace report run.db\n"
	       "  gpuenergy-trace report run.db --format html -o run.html\n"
	       "  gpuenergy-trace report run-*.db --by rank\n"
	       "  gpuenergy-trace report node*.db --by gpu --format csv -o gpus.csv",
	.children = (const struct argp_child[]){ { .argp = &report_argp }, { 0 } },
};

static bool same_extent(const struct catalog *a, const struct catalog *b)
{
	return a->start_ns == b->start_ns && a->end_ns == b->end_ns &&
	       a->sensors.count == b->sensors.count && a->gpus.count == b->gpus.count &&
	       a->processes.count == b->processes.count && a->kernels.count == b->kernels.count;
}

/*
 * A launch's energy depends on the baseline, which is final only at the end of a pass. So the
 * timeline is filled in a second pass, which is given the first one's profile.
 */
static int run_second_pass(const struct reader *first, const struct analysis_options *options,
			   const struct profile *earlier, struct downsample *downsample,
			   struct error *error)
{
	struct analysis_options pass = *options;
	struct reader *reader = reader_reopen(first, error);
	struct profile ignored = { 0 };
	int failed = reader ? 0 : -1;

	pass.focus.details = (struct profile_details){ 0 };
	pass.loops = false;
	pass.hooks = (struct analysis_hooks){ downsample_add_launch_energy, downsample_add_window,
					      downsample, .earlier = earlier };
	if (!failed && !same_extent(reader_catalog(first), reader_catalog(reader)))
		failed = error_set(error, "%s changed while it was read; wait for its trace to end",
				   reader_name(first));
	failed = failed || replay_recording(reader, &pass, NULL, &ignored, error);
	if (!failed && !downsample_finish(downsample))
		failed = error_no_memory(error);
	profile_free(&ignored);
	reader_close(reader);
	return failed ? -1 : 0;
}

static struct downsample *open_downsample(const struct catalog *catalog, const char *path,
					  size_t recording_count, const struct focus *focus,
					  struct overviews *overviews)
{
	size_t sharing = CLAMP(recording_count, 1, MAX_RECORDINGS);
	struct downsample_options options = {
		.from_ns = llround(focus->from_s * NS_PER_S),
		.to_ns = focus->to_s > 0 ? llround(focus->to_s * NS_PER_S) : INT64_MAX,
		.max_steps = MAX_STEPS / sharing,
		.max_launches = MAX_LAUNCHES / sharing,
		.max_bins = MAX_BINS / sharing,
	};
	struct overview *overview;

	if (!array_push(&overviews->shown, (struct overview){ 0 }))
		return NULL;
	overview = &overviews->shown.items[overviews->shown.count - 1];
	overview->path = strdup(path);
	return overview->path ? downsample_new(catalog, &options, overview) : NULL;
}

/*
 * Analyses a recording, and reads it a second time to add its timeline to `overviews`. It is one of
 * `recording_count` that share the page's size budget.
 */
static int analyse_with_timeline(struct reader *reader, size_t recording_count,
				 const struct analysis_options *options, struct profile *profile,
				 struct overviews *overviews, struct error *error)
{
	struct analysis_options pass = *options;
	struct downsample *downsample;
	int failed;

	if (reader_is_summary(reader)) {
		pass.focus.details.transients = false;
		return replay_recording(reader, &pass, NULL, profile, error);
	}
	if (overviews->shown.count == MAX_RECORDINGS) {
		overviews->left_out++;
		return replay_recording(reader, options, NULL, profile, error);
	}
	downsample = open_downsample(reader_catalog(reader), reader_name(reader), recording_count,
				     &options->focus, overviews);
	if (!downsample)
		return error_no_memory(error);
	pass.hooks = (struct analysis_hooks){ .launch_energy = downsample_rank_launch_energy,
					      .context = downsample };
	failed = replay_recording(reader, &pass, NULL, profile, error);
	if (!failed) {
		downsample_end_ranking(downsample, profile);
		failed = run_second_pass(reader, options, profile, downsample, error);
	}
	downsample_free(downsample);
	return failed;
}

/* Analyses one node group into `profile`, and adds that to `merge` unless it is NULL. */
static int analyse_node_group(const struct node_group *group, size_t group_count,
			      const struct arguments *options, struct merge *merge,
			      struct profile *profile, struct overviews *overviews,
			      struct error *error)
{
	struct analysis_options analysis = report_analysis_options(&options->report);
	struct reader *reader = join_open(group, error);
	int failed;

	if (!reader)
		return -1;
	overviews->has_stacks |= reader_catalog(reader)->stacks.count > 0;
	if (options->report.format->print_page)
		failed = analyse_with_timeline(reader, group_count, &analysis, profile, overviews,
					       error);
	else
		failed = replay_recording(reader, &analysis, NULL, profile, error);
	if (!failed && merge)
		failed = merge_add(merge, reader_name(reader), reader_catalog(reader), profile,
				   error);
	reader_close(reader);
	return failed;
}

static int merge_node_groups(const struct node_groups *groups, const struct arguments *options,
			     struct profile *profile, struct overviews *overviews,
			     struct error *error)
{
	struct merge *merge = merge_new();
	int failed = merge ? 0 : error_no_memory(error);

	for (size_t i = 0; !failed && i < groups->list.count; i++) {
		struct reader *reader = join_open(&groups->list.items[i], error);

		failed = !reader ||
			 merge_declare(merge, reader_name(reader), reader_catalog(reader), error);
		reader_close(reader);
	}
	failed = failed || merge_check(merge, error);
	for (size_t i = 0; !failed && i < groups->list.count; i++) {
		struct profile part = { 0 };

		failed = analyse_node_group(&groups->list.items[i], groups->list.count, options,
					    merge, &part, overviews, error);
		profile_free(&part);
	}
	if (!failed)
		merge_finish(merge, profile);
	merge_free(merge);
	return failed;
}

static int list_files(const struct arguments *options, struct path_list *files, struct error *error)
{
	for (int i = 0; i < options->path_count; i++) {
		const char *path = options->paths[i];
		struct stat status;

		if (!stat(path, &status) && S_ISDIR(status.st_mode)) {
			if (path_list_expand(files, path, error))
				return -1;
		} else if (!path_list_add(files, path)) {
			return error_no_memory(error);
		}
	}
	return options->folder ? path_list_expand(files, options->folder, error) : 0;
}

static int analyse(const struct arguments *options, struct profile *profile,
		   struct overviews *overviews, struct error *error)
{
	struct node_groups groups = { 0 };
	struct path_list files = { 0 };
	int failed = list_files(options, &files, error) ||
		     node_groups_find(&groups, files.paths.items, files.paths.count, error);

	if (!failed && groups.list.count == 1)
		failed = analyse_node_group(groups.list.items, 1, options, NULL, profile, overviews,
					    error);
	else if (!failed)
		failed = merge_node_groups(&groups, options, profile, overviews, error);
	node_groups_free(&groups);
	path_list_free(&files);
	return failed;
}

/* A web page has a flame graph whatever its rows are, which takes an analysis by stack. */
static void add_flame_graph(const struct arguments *options, struct profile *stacks,
			    struct overviews *overviews)
{
	struct arguments by_stack = *options;
	struct error error;

	if (!options->report.format->print_page || !overviews->has_stacks)
		return;
	by_stack.report.format = &formats[0];
	by_stack.report.analysis.by = BY_STACK;
	by_stack.report.analysis.groups.count = 0;
	by_stack.report.focus.split_by_grid = false;
	by_stack.report.focus.details = (struct profile_details){ 0 };
	if (analyse(&by_stack, stacks, overviews, &error))
		log_error("the page has no flame graph: %s", error.message);
	else
		overviews->stacks = stacks;
}

void report_log_warnings(const struct profile *profile)
{
	struct loss_text losses = fields_describe_losses(profile);

	if (*losses.text)
		log_error("warning: %s", losses.text);
	array_for_each(warning, &profile->warnings)
		log_error("warning (%s): %s", warning->code, warning->message);
}

/* Logs the hidden rows and the work results, which a CSV file of rows has no place for. */
static void log_omissions(const struct profile *view)
{
	if (isnan(fields_known_j(view->hidden.energy_j, view->hidden.time_s)))
		log_error("hidden rows: %" PRIu64 ", with unknown energy", view->hidden.count);
	else if (view->hidden.count)
		log_error("hidden rows: %" PRIu64 ", with %.6g J", view->hidden.count,
			  view->hidden.energy_j);
	if (view->works.count)
		log_error("work per joule is not among the rows; add --table work");
}

static int print_view(const struct profile *view, const struct overviews *overviews,
		      const struct report_options *options, FILE *stream)
{
	if (options->print_table)
		return options->print_table(view, stream);
	if (options->format->print_page)
		return options->format->print_page(view, overviews, stream);
	return options->format->print(view, stream);
}

int report_print(const struct profile *profile, const struct overviews *overviews,
		 const struct report_options *options, FILE *stream, struct error *error)
{
	struct labels *labels = labels_of_report(profile, overviews);
	struct profile view;
	bool selected = selection_apply(&options->selection, profile, &view);
	int failed = 0;

	view.labels = labels;
	if (!selected || !labels || print_view(&view, overviews, options, stream))
		failed = error_no_memory(error);
	else if (fflush(stream) || ferror(stream))
		failed = error_set(error, "cannot write the report: %m");
	if (!failed && options->format->rows_only) {
		if (!options->print_table)
			log_omissions(&view);
		report_log_warnings(&view);
	}
	selection_free(&view);
	labels_free(labels);
	return failed;
}

static int write_report(const struct profile *profile, const struct overviews *overviews,
			const struct arguments *options, struct error *error)
{
	FILE *stream = outfile_open(options->output, error);
	int failed;

	if (!stream)
		return -1;
	failed = report_print(profile, overviews, &options->report, stream, error);
	return outfile_close(stream, options->output, error) ?: failed;
}

int report_main(int argc, char **argv)
{
	struct arguments options = { 0 };
	struct overviews overviews = { 0 };
	struct profile profile = { 0 }, stacks = { 0 };
	struct error error;
	int failed;

	argp_parse(&command_argp, argc, argv, 0, NULL, &options);
	creds_keep_only(PRIVILEGES_FILES);
	/* Otherwise each thread keeps the memory that its last chunk freed. */
	mallopt(M_ARENA_MAX, 1);
	failed = outfile_check_not_recording(options.output, &error) ||
		 analyse(&options, &profile, &overviews, &error);
	if (!failed)
		add_flame_graph(&options, &stacks, &overviews);
	failed = failed || write_report(&profile, &overviews, &options, &error);
	profile_free(&stacks);
	overviews_free(&overviews);
	profile_free(&profile);
	return subcommand_status(failed, &error);
}
