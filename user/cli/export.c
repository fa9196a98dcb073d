/*
 * `export`: writes a recording in another tool's format.
 *
 * The recording is analysed twice. The first pass finds the final baselines, the warnings and the
 * earliest time. The second writes each launch with an energy that agrees with the report.
 */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/outfile.h"
#include "cli/replay.h"
#include "cli/report.h"
#include "output/export/export.h"
#include "record/reader.h"
#include "util/creds.h"
#include "util/log.h"

/*
 * The relative difference allowed between the sums of the launches and of the report's rows. It is
 * far above rounding error, and too small to show in a report.
 */
#define SUM_TOLERANCE 1e-6

enum {
	OPTION_FORMAT = 0x100,
	OPTION_TABLE,
};

struct arguments {
	struct export_options export;
	struct analysis_options analysis;
	const char *recording;
	bool table_given;
};

static const struct argp_option option_list[] = {
	{ "format", OPTION_FORMAT, "FORMAT", 0, "perfetto, otf2 or csv", 0 },
	{ "output", 'o', "OUT", 0,
	  "The file, or - for standard output; for OTF2, a folder or NAME.otf2", 0 },
	{ "table", OPTION_TABLE, "TABLE", 0,
	  "What a CSV file holds: launches (default), samples, calls (MPI, regions) or variables",
	  0 },
	{ "from", OPTION_FROM, "SECONDS", 0, "Leave out what ends earlier in the recording", 0 },
	{ "to", OPTION_TO, "SECONDS", 0, "Leave out what starts later", 0 },
	{ 0 },
};

static const struct exporter *choose_exporter(struct argp_state *state, const char *value)
{
	const struct exporter *exporter =
		&exporters[option_row(state, "--format", value, exporters, sizeof(*exporters))];

	if (!exporter->ops)
		argp_failure(state, EXIT_FAILURE, 0,
			     "this build cannot write %s; install %s and build again",
			     exporter->name, exporter->packages);
	return exporter;
}

static void check_options(struct argp_state *state, const struct arguments *options)
{
	const struct export_options *export = &options->export;

	option_check_time_range(state, export->from_s, export->to_s);
	if (!options->recording)
		argp_error(state, "name a recording, made with -o or by import");
	else if (!export->exporter)
		argp_error(state, "give --format perfetto, otf2 or csv");
	else if (!export->path || !*export->path)
		argp_error(state, "name the output with -o OUT");
	else if (options->table_given && !export->exporter->one_table)
		argp_error(state, "--table goes with --format csv; %s is not made of tables",
			   export->exporter->name);
	else if (!strcmp(export->path, "-") &&
		 (export->exporter->own_files ||
		  (export->exporter->binary && isatty(STDOUT_FILENO))))
		argp_error(state, "%s cannot go to %s; give -o a name", export->exporter->name,
			   export->exporter->own_files ? "standard output" : "a terminal");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct arguments *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->analysis;
		return 0;
	case OPTION_FORMAT:
		options->export.exporter = choose_exporter(state, value);
		return 0;
	case 'o':
		options->export.path = value;
		return 0;
	case OPTION_TABLE:
		options->export.table = option_choice(state, "--table", value, export_table_names);
		options->table_given = true;
		return 0;
	case OPTION_FROM:
	case OPTION_TO:
		option_time_range(state, key, value, &options->export.from_s,
				  &options->export.to_s);
		return 0;
	case ARGP_KEY_ARG:
		if (options->recording)
			argp_error(state, "name one recording");
		options->recording = value;
		return 0;
	case ARGP_KEY_END:
		check_options(state, options);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp export_argp = {
	.options = option_list,
	.parser = parse_option,
	.args_doc = "FILE --format FORMAT -o OUT",
	.doc = "Write a recording's launches, their joules and the power for other tools.\v"
	       "A launch's joules are its own measurement only where energy_basis says measured.\n\n"
	       "Examples:\n"
	       "  gpuenergy-trace export run.db --format perfetto -o run.pftrace\n"
	       "  gpuenergy-trace export run.db --format otf2 -o run-otf2\n"
	       "  gpuenergy-trace export run.db --format csv --table samples -o energy.csv",
	.children = (const struct argp_child[]){ { .argp = &attribution_argp }, { 0 } },
};

/* The results that must be known before the first launch is written. */
struct first_pass {
	struct profile profile;
	int64_t earliest_ns;
};

static int find_earliest(void *context, const struct event *event)
{
	struct first_pass *first = context;

	first->earliest_ns = MIN(first->earliest_ns, event->time_ns);
	return 0;
}

static int run_first_pass(const struct arguments *options, struct first_pass *first,
			  struct error *error)
{
	struct analysis_options pass = options->analysis;
	struct reader *reader = reader_open(options->recording, error);
	int failed;

	pass.hooks.context = first;
	failed = reader ? replay_recording(reader, &pass, find_earliest, &first->profile, error)
			: -1;
	reader_close(reader);
	if (!failed && options->export.from_s >= first->profile.duration_s)
		return error_set(error, "%s lasts %.6g s, so nothing lies after --from %g",
				 options->recording, first->profile.duration_s,
				 options->export.from_s);
	return failed;
}

static int export_event(void *export, const struct event *event)
{
	if (event->kind == EVENT_SAMPLE)
		export_add_sample(export, &event->sample);
	else if (event->kind == EVENT_CALL)
		export_add_call(export, &event->call);
	else if (event->kind == EVENT_VALUE)
		export_add_value(export, &event->value);
	return export_check(export);
}

static void log_result(const struct export_options *options, const struct profile *profile,
		       const struct export_result *result)
{
	uint64_t viewable_bytes = options->exporter->viewable_bytes;
	double rows_j = 0;

	report_log_warnings(profile);
	array_for_each(row, &profile->rows)
		rows_j += row->energy_j;
	if (fabs(result->kernels_j - rows_j) > SUM_TOLERANCE * rows_j)
		log_error(
			"warning (%s): the launches add up to %.7g J and the report to %.7g J; check the baseline",
			WARN_SUMS_DIFFER, result->kernels_j, rows_j);
	if (viewable_bytes && result->bytes > viewable_bytes)
		log_error(
			"warning (large_trace): %.0f MB may not load in a browser; export a part with --from and --to",
			result->bytes / 1e6);
	if (!strcmp(options->path, "-"))
		return;
	if (options->table != EXPORT_LAUNCHES)
		log_status("Wrote %s: %" PRIu64 " %s", options->path,
			   result->written[options->table],
			   options->table == EXPORT_VARIABLES ? "values"
							      : export_table_names[options->table]);
	else
		log_status("Wrote %s: %" PRIu64 " launches, of which %" PRIu64
			   " were measured on their own",
			   options->path, result->written[EXPORT_LAUNCHES],
			   result->measured_launches);
}

static int write_export(struct reader *reader, const struct arguments *options,
			const struct first_pass *first, struct error *error)
{
	struct analysis_options pass = options->analysis;
	const struct catalog *catalog = reader_catalog(reader);
	struct profile profile = { 0 };
	struct export_result result;
	struct export *export;
	int failed;

	if (catalog->sensors.count != first->profile.sensors.count)
		return error_set(error, "%s changed while it was read", options->recording);
	export = export_open(&options->export, catalog, &first->profile, first->earliest_ns, error);
	pass.hooks = (struct analysis_hooks){ export_add_launch_energy, export_add_window, export,
					      &first->profile, .whole_launches = true };
	failed = !export || replay_recording(reader, &pass, export_event, &profile, error) ||
		 export_finish(export, &result);
	if (!failed)
		log_result(&options->export, &profile, &result);
	export_close(export);
	profile_free(&profile);
	return failed;
}

int export_main(int argc, char **argv)
{
	struct arguments options = { .export = { .from_s = -INFINITY, .to_s = INFINITY } };
	struct first_pass first = { .earliest_ns = INT64_MAX };
	struct reader *reader = NULL;
	struct error error;
	int failed;

	argp_parse(&export_argp, argc, argv, 0, NULL, &options);
	creds_keep_only(PRIVILEGES_FILES);
	/* Makes the file size limit a write error, after which the partial output is removed. */
	signal(SIGXFSZ, SIG_IGN);
	failed = outfile_check_not_recording(outfile_parse(options.export.path), &error) ||
		 run_first_pass(&options, &first, &error) ||
		 !(reader = reader_open(options.recording, &error)) ||
		 write_export(reader, &options, &first, &error);
	reader_close(reader);
	profile_free(&first.profile);
	return subcommand_status(failed, &error);
}
