#include "cli/reporting.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "analysis/regroup.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/finding.h"
#include "cli/options.h"
#include "output/csv/tables.h"
#include "output/format.h"
#include "record/reader.h"

#define MAX_FORMATS 16
#define MAX_BASELINE_W 1e5
#define PROGRESS_EVENTS 4096
#define PROGRESS_PERIOD_NS (500 * NS_PER_MS)

enum {
	OPTION_BY = 0x1000,
	OPTION_FORMAT,
	OPTION_TABLE,
	OPTION_METHOD,
	OPTION_BASELINE,
};

static const struct argp_option option_list[] = {
	{ "by", OPTION_BY, "WHAT", 0,
	  "One row for each kernel (default), process, gpu, job, rank or region", 0 },
	{ "format", OPTION_FORMAT, "FORMAT", 0, "table (default), csv, json or html", 0 },
	{ "table", OPTION_TABLE, "WHAT", 0,
	  "What CSV holds: rows (default), levels (of power), work, transients or mpi", 0 },
	{ 0 },
};

static const struct argp_option attribution_list[] = {
	{ "method", OPTION_METHOD, "METHOD", 0,
	  "fit (default) tells short kernels apart; overlap shares each sample by time", 0 },
	{ "baseline", OPTION_BASELINE, "WATTS", 0,
	  "Each sensor's power while nothing runs (default: from quiet stretches)", 0 },
	{ 0 },
};

static const char *const method_names[] = {
	[METHOD_FIT] = "fit",
	[METHOD_OVERLAP] = "overlap",
	NULL,
};

static const struct format *choose_format(struct argp_state *state, const char *value)
{
	const char *names[MAX_FORMATS + 1] = { NULL };
	const struct format *format;

	for (int i = 0; i < MAX_FORMATS && formats[i].name; i++)
		names[i] = formats[i].name;
	format = &formats[option_choice(state, "--format", value, names)];
	if (!format->print)
		option_not_built(state, format->name, format->package);
	return format;
}

static void choose_table(struct argp_state *state, struct reporting_options *options,
			 const char *value)
{
#ifdef HAVE_CSV
	static const char *const names[] = { "rows", "levels", "work", "transients", "mpi", NULL };
	static int (*const printers[])(const struct profile *,
				       FILE *) = { NULL, csv_print_levels, csv_print_work,
						   csv_print_transients, csv_print_mpi };

	options->print_table = printers[option_choice(state, "--table", value, names)];
	options->focus.details.histograms |= options->print_table == csv_print_levels;
	options->focus.details.transients |= options->print_table == csv_print_transients;
#else
	(void)options;
	(void)value;
	choose_format(state, "csv");
#endif
}

static error_t parse_attribution(int key, char *value, struct argp_state *state)
{
	struct analysis_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		*options = (struct analysis_options){ .method = METHOD_FIT,
						      .by = BY_KERNEL,
						      .baseline_w = NAN };
		return 0;
	case OPTION_METHOD:
		options->method = option_choice(state, "--method", value, method_names);
		return 0;
	case OPTION_BASELINE:
		options->baseline_w = option_number(state, "--baseline", value, 0, MAX_BASELINE_W);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp attribution_argp = { .options = attribution_list, .parser = parse_attribution };

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct reporting_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->analysis;
		state->child_inputs[1] = options;
		options->format = &formats[0];
		return 0;
	case OPTION_BY:
		options->analysis.by = option_choice(state, "--by", value, grouping_names);
		return 0;
	case OPTION_FORMAT:
		options->format = choose_format(state, value);
		return 0;
	case OPTION_TABLE:
		choose_table(state, options, value);
		return 0;
	case ARGP_KEY_END:
		if (options->print_table && strcmp(options->format->name, "csv") != 0)
			argp_error(state, "--table goes only with --format csv");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp reporting_argp = {
	.options = option_list,
	.parser = parse_option,
	.children = (const struct argp_child[]){ { .argp = &attribution_argp },
						 { .argp = &finding_argp },
						 { 0 } },
};

struct progress {
	bool wanted, shown;
	int64_t due_ns;
};

static void progress_update(struct progress *progress, double share)
{
	if (!progress->wanted || clock_now_ns() < progress->due_ns)
		return;
	fprintf(stderr, "\rAnalysing: %3.0f%%", 100 * share);
	progress->shown = true;
	progress->due_ns = clock_now_ns() + PROGRESS_PERIOD_NS;
}

static int add_event(struct analysis *analysis, const struct event *event)
{
	switch (event->kind) {
	case EVENT_LAUNCH:
		return analysis_add_launch(analysis, &event->launch);
	case EVENT_SAMPLE:
		return analysis_add_sample(analysis, &event->sample);
	case EVENT_CALL:
		return analysis_add_call(analysis, &event->call);
	default:
		return 0;
	}
}

static int feed(struct reader *reader, struct analysis *analysis,
		const struct reporting_options *options, struct progress *progress,
		struct error *error)
{
	const struct event *event;
	int status;

	for (uint64_t count = 1; (status = reader_next(reader, &event, error)) > 0; count++) {
		if (options->observe && options->observe(options->analysis.hooks.context, event))
			return -1;
		if (add_event(analysis, event))
			return error_no_memory(error);
		if (count % PROGRESS_EVENTS == 0)
			progress_update(progress, reader_progress(reader));
	}
	return status;
}

static int read_summary(struct reader *reader, const struct analysis_options *options,
			struct profile *profile, struct error *error)
{
	const char *obstacle = regroup_obstacle(options);

	if (obstacle)
		return error_set(error, "%s is a summary, which has no timeline; leave out %s",
				 reader_name(reader), obstacle);
	if (reader_read_summary(reader, profile, error))
		return -1;
	return regroup(profile, reader_catalog(reader), options) ? 0 : error_no_memory(error);
}

static int analyse_events(struct reader *reader, const struct reporting_options *options,
			  const struct analysis_options *focused, struct profile *profile,
			  struct error *error)
{
	struct analysis *analysis = analysis_new(reader_catalog(reader), focused);
	struct progress progress = {
		.wanted = isatty(STDERR_FILENO),
		.due_ns = clock_now_ns() + PROGRESS_PERIOD_NS,
	};
	int failed = analysis ? feed(reader, analysis, options, &progress, error)
			      : error_no_memory(error);

	if (!failed && analysis_finish(analysis, profile))
		failed = error_no_memory(error);
	if (progress.shown)
		fputs("\r               \r", stderr);
	analysis_free(analysis);
	return failed;
}

int reporting_analyse(struct reader *reader, const struct reporting_options *options,
		      struct profile *profile, struct error *error)
{
	struct analysis_options focused = options->analysis;
	bool needs_events = options->observe || focused.hooks.charge || focused.hooks.window;
	int failed;

	focused.focus = options->focus;
	if (reader_is_summary(reader) && !needs_events)
		failed = read_summary(reader, &focused, profile, error);
	else
		failed = analyse_events(reader, options, &focused, profile, error);
	return failed ? -1 : reader_annotate(reader, profile, error);
}

void reporting_log_caveats(const struct profile *profile)
{
	if (profile->tallies[TALLY_LOST_LAUNCHES] || profile->tallies[TALLY_LOST_SAMPLES])
		log_error("warning: lost launches: %" PRId64 ", lost samples: %" PRId64,
			  profile->tallies[TALLY_LOST_LAUNCHES],
			  profile->tallies[TALLY_LOST_SAMPLES]);
	for (size_t i = 0; i < profile->warnings.count; i++)
		log_error("warning (%s): %s", profile->warnings.items[i].code,
			  profile->warnings.items[i].message);
}

/* What a file of rows has no place for. */
static void log_omissions(const struct profile *view)
{
	if (view->hidden.count)
		log_error("hidden rows: %" PRIu64 ", with %.6g J", view->hidden.count,
			  view->hidden.energy_j);
	if (view->works.count)
		log_error("work per joule is not among the rows; add --table work");
}

static int print_view(const struct profile *view, const struct reporting_options *options,
		      FILE *stream, struct error *error)
{
	if (options->print_table ? options->print_table(view, stream)
				 : options->format->print(view, stream))
		return error_no_memory(error);
	if (fflush(stream) || ferror(stream))
		return error_set(error, "cannot write the report: %m");
	if (options->format->rows_only && !options->print_table)
		log_omissions(view);
	if (options->format->rows_only)
		reporting_log_caveats(view);
	return 0;
}

int reporting_print(const struct profile *profile, const struct reporting_options *options,
		    FILE *stream, struct error *error)
{
	struct profile view;
	int failed = selection_apply(&options->selection, profile, &view)
			     ? print_view(&view, options, stream, error)
			     : error_no_memory(error);

	selection_free(&view);
	return failed;
}
