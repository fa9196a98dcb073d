/*
 * The one pass that turns launches and samples into a profile. It does no I/O.
 *
 * The path of a launch:
 *  1. analysis_add_launch() finds its row (attribute/rows.c), counts the call, and reduces the
 *     launch to a span: its times and the key of its class.
 *  2. The span waits in the state of its GPU's sensor (attribute/sensor_state.c).
 *
 * The path of a sample:
 *  1. analysis_add_sample() passes it to the same state.
 *  2. signal/counter.c drops bad values, and turns each change of the counter into a reading.
 *
 * Once enough of either have gathered, or at the end, the oldest become a chunk:
 *  3. signal/windows.c puts the readings on the host's clock, which gives windows of known energy.
 *     signal/baseline.c estimates the idle power from them.
 *  4. signal/chunk.c sorts the spans into classes of launches that draw the same power.
 *  5. attribute/overlap.c divides each window's energy by run time. fit/fit.c improves on that, and
 *     attribute/unplaced.c corrects for polled times that proved wrong.
 *  6. The chunk's joules and margins are added to the sensor's sums for each row.
 *
 * analysis_finish() then has finalize.c add up each row over the sensors, with the final baselines.
 *
 * The subfolders:
 *  signal/       from samples to windows and chunks; the baseline and the sensor's lag
 *  fit/          the regression that separates kernels shorter than a sensor's step
 *  attribute/    the options, the rows, and the division of each chunk's joules among them
 *  spikes/       power transients, and the kernels that cause them
 *  crosscheck/   agreement between sensors that measure the same thing
 *  host_energy/  all that the CPUs, the node and the GPUs drew during a region or job
 *  loops/        loops in the launches, and the energy of an iteration
 *  mpi/          idle energy during MPI waits, and imbalance between ranks
 *  stacks/       sampled call stacks, extended to the other launches
 *  advice/       findings that suggest a saving
 *  compare/      statistics over several runs
 */
#include "analysis/analysis.h"

#include "analysis/advice/advice_stats.h"
#include "analysis/attribute/call_stats.h"
#include "analysis/finalize.h"
#include "analysis/host_energy/region_spans.h"
#include "analysis/loops/loop_energy.h"
#include "analysis/mpi/mpi_idle.h"
#include "analysis/signal/hash_index.h"
#include "analysis/stacks/stack_rows.h"

/* A polled time with this much error may be off by a whole step of the slowest counters. */
#define LARGE_ERROR_NS (100 * NS_PER_MS)

struct analysis {
	const struct catalog *catalog;
	struct analysis_options options;
	struct time_range range;
	sensor_state_array sensor_states;
	struct rows rows;
	struct advice_stats advice_stats;
	struct host_energy *host_energy;
	struct mpi_idle *mpi;
	struct stack_rows stacks;
	struct loop_tracker loops;
	ARRAY(struct launch_totals) gpus;
	ARRAY(int64_t) busy_until_ns; /* by GPU; INT64_MIN before its first launch */
	int64_t first_ns, last_ns;    /* the times of the first and last samples */
};

/* Limits a time from a file, so that sums and differences of times cannot overflow. */
static int64_t clamp_ns(int64_t time_ns)
{
	return CLAMP(time_ns, -INT64_MAX / 8, INT64_MAX / 4 * 3);
}

static int64_t limit_ns(const struct catalog *catalog, double offset_s, int64_t otherwise_ns)
{
	return offset_s > 0 ? clamp_ns(catalog->start_ns) + llround(offset_s * NS_PER_S)
			    : otherwise_ns;
}

/* By stack, each event is first delayed, and then added again by add_delayed(). */
static bool must_delay(const struct analysis *analysis)
{
	return analysis->options.by == BY_STACK && !analysis->stacks.is_releasing;
}

static int add_delayed(void *analysis, const struct delayed_event *event)
{
	if (event->kind == DELAYED_SAMPLE)
		return analysis_add_sample(analysis, &event->sample);
	if (event->kind == DELAYED_CALL)
		return analysis_add_call(analysis, &event->call);
	return analysis_add_shared_launch(analysis, &event->launch,
					  event->kind == DELAYED_LAUNCH ? NULL : &event->share);
}

struct analysis *analysis_new(const struct catalog *catalog, const struct analysis_options *options)
{
	struct analysis *analysis = malloc(sizeof(*analysis));

	if (!analysis)
		return NULL;
	*analysis = (struct analysis){
		.catalog = catalog,
		.options = *options,
		.range = { limit_ns(catalog, options->focus.from_s, INT64_MIN),
			   limit_ns(catalog, options->focus.to_s, INT64_MAX) },
		.loops.catalog = catalog,
		.first_ns = INT64_MAX,
		.last_ns = INT64_MIN,
	};
	analysis->stacks = (struct stack_rows){ &analysis->rows, analysis->range, add_delayed,
						.context = analysis };
	advice_stats_init(&analysis->advice_stats, catalog, &options->focus);
	analysis->mpi = mpi_idle_new(catalog, analysis->range.from_ns, analysis->range.to_ns);
	if (analysis->mpi && rows_init(&analysis->rows, catalog, &analysis->options))
		analysis->host_energy =
			host_energy_new(&analysis->rows, &analysis->sensor_states, analysis->range);
	if (analysis->host_energy)
		return analysis;
	analysis_free(analysis);
	return NULL;
}

/* Adds state for new sensors and GPUs, since the catalog grows while a trace runs. */
static bool sync_catalog(struct analysis *analysis)
{
	while (analysis->sensor_states.count < analysis->catalog->sensors.count) {
		struct sensor_state *state = malloc(sizeof(*state));

		if (!state || !array_push(&analysis->sensor_states, state)) {
			free(state);
			return false;
		}
		sensor_state_init(state, &analysis->sensor_states, &analysis->rows,
				  analysis->sensor_states.count - 1, analysis->range);
	}
	while (analysis->gpus.count < analysis->catalog->gpus.count)
		if (!array_push(&analysis->busy_until_ns, INT64_MIN) ||
		    !array_push(&analysis->gpus, (struct launch_totals){ 0 }))
			return false;
	return true;
}

/* Returns the seconds of an interval that were traced and lie within --from and --to. */
static double reported_s(const struct analysis *analysis, int64_t start_ns, int64_t end_ns)
{
	struct time_range traced = time_range_traced(analysis->range, analysis->catalog);

	return time_range_s(time_range_clip(traced, start_ns, end_ns));
}

static void add_usage(struct launch_totals *usage, const struct launch *launch, double time_s,
		      double share)
{
	uint64_t items = launch_items(launch);

	usage->grid_min = usage->calls ? MIN(usage->grid_min, items) : items;
	usage->grid_max = MAX(usage->grid_max, items);
	usage->calls++;
	usage->polled_calls += launch->timing == TIMING_POLLED;
	usage->time_s += time_s;
	usage->whole_calls += share;
}

/* Returns the seconds of the span that belong to this analysis. */
static double shared_s(const struct span *span, const struct launch_share *shared)
{
	struct time_range own = { shared->from_ns, shared->until_ns };

	return time_range_s(time_range_clip(own, span->start_ns, span->end_ns));
}

/* Returns true for a part of a launch whose call is counted elsewhere. */
static bool is_piece(const struct launch_share *shared)
{
	return shared && !shared->counts;
}

/* Copies and pieces have energy and time, but are not calls. */
static bool is_call(const struct analysis *analysis, const struct launch *launch,
		    const struct launch_share *shared)
{
	return !is_piece(shared) && !launch_is_copy(analysis->catalog, launch);
}

static bool count_launch(struct analysis *analysis, const struct launch *launch,
			 const struct span *span, const struct launch_share *shared)
{
	const struct profile_details *details = &analysis->options.focus.details;
	bool in_pieces = shared && shared->in_pieces;
	int64_t start_ns = in_pieces ? clamp_ns(launch->start_ns) : span->start_ns;
	double time_s = shared && !in_pieces ? shared_s(span, shared)
					     : reported_s(analysis, span->start_ns, span->end_ns);
	double length_s = seconds(span->end_ns - span->start_ns);
	double share = time_s < length_s ? time_s / length_s : 1;
	struct launch_totals *gpu = &analysis->gpus.items[launch->gpu];
	uint32_t row = span->key.row;
	struct launch_totals *usage = &analysis->rows.usages.items[row];
	bool call = is_call(analysis, launch, shared);

	if (row == ROW_OTHERS || !time_range_holds(analysis->range, start_ns, span->end_ns))
		return true;
	if (shared)
		share = shared->counts;
	if (!call && !is_piece(shared)) {
		usage->copies++;
		usage->bytes += launch->bytes ? share * launch->bytes : NAN;
		share = 0;
	}
	usage->uncounted_calls += !call;
	add_usage(usage, launch, time_s, share);
	add_usage(gpu, launch, time_s, share);
	gpu->worked = gpu->worked || launch_is_work(analysis->catalog, launch);
	return !call || !(details->histograms || details->waits) ||
	       call_stats_add_launch(&analysis->rows.list.items[row].draft, launch, share, details);
}

/* Attributes the time for which a GPU had nothing to run to the launch that ended the wait. */
static bool count_gap(struct analysis *analysis, const struct span *span,
		      struct sensor_state *state)
{
	int64_t *busy_until_ns = &analysis->busy_until_ns.items[span->key.gpu];
	struct row_waits *waits = &analysis->rows.list.items[span->key.row].draft.waits;
	double gap_s = 0;

	if (*busy_until_ns != INT64_MIN)
		gap_s = reported_s(analysis, *busy_until_ns, span->start_ns);
	*busy_until_ns = MAX(*busy_until_ns, span->end_ns);
	waits->gap_s += gap_s;
	if (!state && gap_s > 0)
		waits->gap_j = NAN;
	return !state || sensor_state_add_gap(state, span->key.row, gap_s);
}

/* Returns about the base-4 logarithm of `value`, and 0 for 0. */
static uint32_t magnitude(uint64_t value)
{
	return value ? (65 - __builtin_clzll(value)) / 2 : 0;
}

/*
 * Returns the size field of a launch's class key. One kernel may fill the device at one problem
 * size and use little of it at another. The grid shows the size. So does a hardware duration, but
 * classes by polled duration would only sort the timing errors. Polled launches are instead kept
 * apart by how wrong their times may be, since some may include long idle times.
 */
static uint32_t size_class(const struct launch *launch, int64_t length_ns)
{
	uint32_t error_class =
		timing_check_failed(launch->timing_check) ? 2 : launch->error_ns >= LARGE_ERROR_NS;

	return magnitude(launch_items(launch)) << SIZE_GRID_SHIFT |
	       (launch->timing == TIMING_POLLED ? error_class : magnitude(length_ns));
}

int analysis_add_shared_launch(struct analysis *analysis, const struct launch *launch,
			       const struct launch_share *shared)
{
	const struct analysis_hooks *hooks = &analysis->options.hooks;
	uint32_t sensor = analysis->catalog->gpus.items[launch->gpu].sensor;
	const struct process *process = &analysis->catalog->processes.items[launch->process];
	struct span span = {
		.start_ns = clamp_ns(launch->start_ns),
		.end_ns = clamp_ns(MAX(launch->end_ns, launch->start_ns)),
		.key = { launch->kernel, launch->process, launch->gpu },
		.grid = hash_index_mix(hash_index_mix(launch->grid[0], launch->grid[1]),
				       launch->grid[2]) |
			1,
		.queue =
			hash_index_mix(hash_index_mix(launch->process, launch->gpu), launch->queue),
		.error_s = seconds(MAX(launch->error_ns, 0)),
		.timing = launch->timing,
		.timing_check = MIN(launch->timing_check, TIMING_CHECK_COUNT - 1),
	};
	bool in_pieces = shared && shared->in_pieces;
	struct sensor_state *state;

	if (must_delay(analysis))
		return stack_rows_delay(
			&analysis->stacks,
			&(struct delayed_event){
				shared ? DELAYED_SHARED_LAUNCH : DELAYED_LAUNCH, .launch = *launch,
				.share = shared ? *shared : (struct launch_share){ 0 } });
	if (in_pieces) {
		span.start_ns = clamp_ns(shared->from_ns);
		span.end_ns = clamp_ns(shared->until_ns);
	}
	span.key.size = size_class(launch, span.end_ns - span.start_ns);
	span.key.job = process->in_scope ? process->job : UINT32_MAX;
	span.key.variant = rows_variant(&analysis->rows, launch);
	span.key.row = rows_find(&analysis->rows, launch);
	if (span.key.row == ROW_NO_MEMORY || !sync_catalog(analysis) ||
	    !count_launch(analysis, launch, &span, shared) ||
	    !advice_stats_add_launch(&analysis->advice_stats, launch) ||
	    !host_energy_add_launch(analysis->host_energy, launch) ||
	    !mpi_idle_add_launch(analysis->mpi, launch))
		return -1;
	if (analysis->options.loops && !is_piece(shared) &&
	    !loop_tracker_add(&analysis->loops, launch, analysis->range))
		return -1;
	state = sensor == NO_SENSOR ? NULL : analysis->sensor_states.items[sensor];
	if (analysis->options.focus.details.waits && !count_gap(analysis, &span, state))
		return -1;
	if (state)
		return sensor_state_add_span(state, &span, launch,
					     in_pieces || !is_call(analysis, launch, shared))
			       ? 0
			       : -1;
	if (hooks->launch_energy && time_range_holds(analysis->range, span.start_ns, span.end_ns))
		hooks->launch_energy(hooks->context, &(struct launch_energy){
							     *launch, .basis = LAUNCH_UNMEASURED });
	return 0;
}

int analysis_add_launch(struct analysis *analysis, const struct launch *launch)
{
	return analysis_add_shared_launch(analysis, launch, NULL);
}

int analysis_add_sample(struct analysis *analysis, const struct sample *sample)
{
	struct sample clamped = *sample;

	if (must_delay(analysis))
		return stack_rows_delay(
			&analysis->stacks,
			&(struct delayed_event){ DELAYED_SAMPLE, .sample = *sample });
	clamped.time_ns = clamp_ns(sample->time_ns);
	analysis->first_ns = MIN(analysis->first_ns, clamped.time_ns);
	analysis->last_ns = MAX(analysis->last_ns, clamped.time_ns);
	if (!sync_catalog(analysis) ||
	    !advice_stats_add_sample(&analysis->advice_stats, &clamped) ||
	    !host_energy_add_sample(analysis->host_energy, &clamped))
		return -1;
	return sensor_state_add_sample(analysis->sensor_states.items[sample->sensor], &clamped)
		       ? 0
		       : -1;
}

int analysis_add_call(struct analysis *analysis, const struct host_call *call)
{
	if (must_delay(analysis))
		return stack_rows_delay(&analysis->stacks,
					&(struct delayed_event){ DELAYED_CALL, .call = *call });
	return sync_catalog(analysis) && mpi_idle_add_call(analysis->mpi, call) &&
			       host_energy_add_call(analysis->host_energy, call)
		       ? 0
		       : -1;
}

int analysis_add_gpu(struct analysis *analysis, uint32_t process, uint32_t gpu)
{
	return sync_catalog(analysis) && host_energy_add_gpu(analysis->host_energy, process, gpu)
		       ? 0
		       : -1;
}

static double duration_s(const struct analysis *analysis)
{
	const struct catalog *catalog = analysis->catalog;

	if (catalog->end_ns > catalog->start_ns)
		return reported_s(analysis, clamp_ns(catalog->start_ns), clamp_ns(catalog->end_ns));
	return reported_s(analysis, analysis->first_ns, analysis->last_ns);
}

int analysis_finish(struct analysis *analysis, struct profile *profile)
{
	const struct analysis_options *options = &analysis->options;
	struct finalize_input input = { .catalog = analysis->catalog, .rows = &analysis->rows };

	if (stack_rows_release_all(&analysis->stacks) || !sync_catalog(analysis) ||
	    !sensor_states_finish(&analysis->sensor_states))
		return -1;
	for (size_t i = 0; options->take_history && i < analysis->sensor_states.count; i++)
		options->take_history(options->hooks.context, i,
				      &analysis->sensor_states.items[i]->history);
	profile->duration_s = duration_s(analysis);
	profile->by = options->by;
	profile->method = options->method == METHOD_FIT ? "fit" : "overlap";
	profile->details = options->focus.details;
	profile->split_by_grid = options->focus.split_by_grid;
	profile->from_s = options->focus.from_s;
	profile->to_s = options->focus.to_s;
	profile->levels = analysis->rows.levels;
	analysis->rows.levels = (power_level_array){ 0 };
	input.sensor_states = analysis->sensor_states.items;
	input.gpus = analysis->gpus.items;
	input.host_energy = analysis->host_energy;
	if (!finalize_profile(&input, profile) || !mpi_idle_finish(analysis->mpi, profile))
		return -1;
	if (options->by == BY_STACK && stack_rows_widen(analysis->catalog, profile))
		return -1;
	if (options->by == BY_REGION &&
	    !region_spans_fill_rows(profile, analysis->catalog, options->focus.filter))
		return -1;
	if (options->loops &&
	    (!loop_tracker_finish(&analysis->loops, analysis->range) ||
	     !loop_energy_measure(&analysis->loops, input.sensor_states, profile)))
		return -1;
	advice_stats_finish(&analysis->advice_stats, profile);
	return !options->focus.details.histograms || call_stats_check(profile) ? 0 : -1;
}

void analysis_free(struct analysis *analysis)
{
	if (!analysis)
		return;
	for (size_t i = 0; i < analysis->sensor_states.count; i++) {
		sensor_state_free(analysis->sensor_states.items[i]);
		free(analysis->sensor_states.items[i]);
	}
	array_free(&analysis->sensor_states);
	advice_stats_free(&analysis->advice_stats);
	mpi_idle_free(analysis->mpi);
	loop_tracker_free(&analysis->loops);
	host_energy_free(analysis->host_energy);
	stack_rows_free(&analysis->stacks);
	rows_free(&analysis->rows);
	array_free(&analysis->gpus);
	array_free(&analysis->busy_until_ns);
	free(analysis);
}
