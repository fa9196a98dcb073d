/*
 * Cuts one sensor's readings and launches into chunks, which sensor_chunk.c attributes.
 *
 * Readings and launches are buffered until either reaches its limit. The oldest two thirds then
 * become a chunk. The rest stay, so that the last chunk of a trace is never too short to fit. Every
 * window is in exactly one chunk. A launch stays buffered until the sensor can no longer show it,
 * and so may be in several.
 *
 * Other sensors that are nearly full give a chunk at the same time, so that threads can share the
 * work. The results do not depend on the number of threads.
 *
 * Each chunk uses the baseline as known so far, and records how much it has subtracted. finalize.c
 * corrects for the final baseline.
 */
#include "analysis/attribute/sensor_state.h"

#include <string.h>

#include "analysis/attribute/call_stats.h"
#include "analysis/attribute/sensor_chunk.h"
#include "util/thread.h"

/* The limits of the buffers. */
#define MAX_READINGS 49152
#define MAX_SPANS 393216
/* Many sensors share ALL_SPANS between them, but each keeps enough for a fit. */
#define ALL_SPANS (8 * (size_t)MAX_SPANS)
#define MIN_SPANS 16384
#define NEARLY_FULL 0.75
/* A node's counter this slow passes through a controller, and sometimes arrives a step late. */
#define STALE_STEP_S 0.08
/* The true energy may exceed the measured energy by this factor. */
#define NOISE_MARGIN 1.05

/* The oldest windows of one sensor, on their way to being attributed. */
struct batch {
	struct sensor_state *state;
	size_t count;
	struct window *windows;
	size_t first, end; /* those that are in the range */
	bool ok;
};

void sensor_state_init(struct sensor_state *state, const sensor_state_array *all, struct rows *rows,
		       uint32_t sensor, struct time_range range)
{
	const struct analysis_options *options = rows->options;
	const struct catalog *catalog = rows->catalog;

	*state = (struct sensor_state){
		.options = options,
		.all = all,
		.rows = rows,
		.info = { catalog, sensor, options->baseline_w,
			  options->idle_powers ? &options->idle_powers[sensor] : NULL,
			  .vacant = options->vacant },
		.pending = { range, .last_end_ns = INT64_MIN },
		.range = range,
		.attributed_ns = INT64_MIN,
		.dropped_until_ns = INT64_MIN,
	};
	counter_init(&state->counter, &catalog->sensors.items[sensor]);
	spike_detect_init(&state->detector, catalog, sensor);
}

bool sensor_state_add_gap(struct sensor_state *state, uint32_t row, double gap_s)
{
	struct sensor_row *entry = array_slot(&state->by_row, row);

	if (entry)
		entry->gap_s += gap_s;
	return entry;
}

double sensor_state_most_j(const struct sensor_state *state)
{
	const struct sensor_info *info = &state->info;
	double unseen_s = sensor_info_averaging_s(info, INT64_MIN) + 2 * sensor_info_step_s(info) +
			  state->cut_s;

	return NOISE_MARGIN * state->energy_j + sensor_info_limit_w(info) * unseen_s;
}

static struct launch brief_launch(const struct span *span)
{
	return (struct launch){ span->start_ns,
				span->end_ns,
				.kernel = span->key.kernel,
				.process = span->key.process,
				.gpu = span->key.gpu,
				.timing = span->timing };
}

/* Passes pending launch `i`'s energy to the hook and the histograms, after its last chunk. */
static bool report_launch(struct sensor_state *state, size_t i)
{
	const struct analysis_hooks *hooks = &state->options->hooks;
	struct pending_launches *pending = &state->pending;
	const struct span *span = &pending->spans.items[i];
	struct call_energy *energy = &pending->energies.items[i];

	launch_energies_finish(energy, span);
	if (hooks->launch_energy && time_range_holds(pending->range, span->start_ns, span->end_ns))
		hooks->launch_energy(
			hooks->context,
			&(struct launch_energy){ hooks->whole_launches ? pending->launches.items[i]
								       : brief_launch(span),
						 energy->energy_j, energy->time_s, energy->basis });
	return !state->options->focus.details.histograms || span->key.row == ROW_OTHERS ||
	       call_stats_add_energy(&state->rows->list.items[span->key.row].draft,
				     &state->rows->levels, energy);
}

/* Reports and removes the pending launches that ended before `before_ns`. */
static bool release_launches(struct sensor_state *state, int64_t before_ns)
{
	struct pending_launches *pending = &state->pending;
	size_t kept = 0;
	bool ok = true;

	for (size_t i = 0; i < pending->spans.count; i++) {
		const struct span *span = &pending->spans.items[i];

		if (span->end_ns < before_ns) {
			pending->last_end_ns = MAX(pending->last_end_ns, span->end_ns);
			ok &= !pending->energies.count || report_launch(state, i);
			continue;
		}
		if (pending->energies.count)
			pending->energies.items[kept] = pending->energies.items[i];
		if (pending->launches.count)
			pending->launches.items[kept] = pending->launches.items[i];
		pending->spans.items[kept++] = *span;
	}
	pending->spans.count = kept;
	pending->energies.count = MIN(pending->energies.count, kept);
	pending->launches.count = MIN(pending->launches.count, kept);
	return ok;
}

/* Clips a window to the range, and scales its energy in proportion. */
static void cut_window(struct sensor_state *state, struct window *window)
{
	double whole_s = window_s(window);

	if (window->start_ns >= state->range.from_ns && window->end_ns <= state->range.to_ns)
		return;
	window->start_ns = MAX(window->start_ns, state->range.from_ns);
	window->end_ns = MIN(window->end_ns, state->range.to_ns);
	window->energy_j *= window_s(window) / whole_s;
	state->cut_s += window->usable ? window_s(window) : 0;
}

static bool add_window(struct sensor_state *state, const struct window *window, bool restarts)
{
	const struct analysis_hooks *hooks = &state->options->hooks;
	struct sensor_window shown = {
		.start_ns = window->start_ns,
		.end_ns = window->end_ns,
		.energy_j = restarts ? NAN : window->energy_j,
		.sensor = state->info.sensor,
		.exact = window->exact,
	};

	state->energy_j += window->energy_j;
	state->unattributed_j += window->usable ? 0 : window->energy_j;
	state->usable_s += window->usable ? window_s(window) : 0;
	if (hooks->window)
		hooks->window(hooks->context, &shown);
	return trend_add(&state->energy_trend, shown.start_ns, shown.end_ns, shown.energy_j);
}

/* A slow sensor's first and last steps reach well outside the traced time, and must be cut. */
static void clip_range_to_trace(struct sensor_state *state)
{
	struct time_range traced = time_range_traced(state->range, state->info.catalog);

	if (state->options->adjoining)
		return;
	state->range.from_ns = traced.from_ns;
	if (state->finishing)
		state->range.to_ns = traced.to_ns;
}

/*
 * Adds the first `count` windows of a CPU or node sensor to its history. Such a counter is current
 * when it is read, unless a repeated value shows that it moves in steps.
 */
static bool add_host_history(struct sensor_state *state, size_t count)
{
	struct window *windows = calloc(count + 1, sizeof(*windows));
	struct chunk chunk = sensor_chunk_raw(state, windows, count);
	const struct reading *readings = state->readings.items;
	int64_t start_ns = state->history.curve.count ? energy_history_end_ns(&state->history)
						      : readings->time_ns;
	bool ok;

	for (size_t i = 1; windows && i <= count; i++) {
		int64_t end_ns = readings[i].time_ns;

		if (readings[i].unmoved_ns > readings[i - 1].time_ns)
			end_ns -= (end_ns - readings[i].unmoved_ns) / 2;
		windows[i - 1] =
			(struct window){ start_ns, MAX(end_ns, start_ns), readings[i].energy_j,
					 .usable = !readings[i].restart };
		start_ns = windows[i - 1].end_ns;
	}
	chunk.peak_w = baseline_peak_w(&state->info.powers);
	ok = windows && sensor_chunk_add_to_history(state, &chunk);
	free(windows);
	return ok;
}

static bool add_windows(struct batch *batch)
{
	struct sensor_state *state = batch->state;
	struct window *windows = batch->windows;
	size_t count = batch->count;
	struct chunk all = sensor_chunk_raw(state, windows, count);
	bool out_of_band = !sensor_info_measures_gpus(&state->info) && all.averaging_s == 0;
	size_t first = 0, end = count;

	for (size_t i = 0; i < count; i++) {
		windows[i].usable &= windows[i].start_ns >= state->dropped_until_ns;
		windows[i].stale =
			out_of_band && !windows[i].exact && window_s(&windows[i]) >= STALE_STEP_S;
	}
	sensor_info_add_windows(&state->info, &all);
	if (!sensor_info_measures_gpus(&state->info)) {
		clip_range_to_trace(state);
		if (!add_host_history(state, count))
			return false;
	}
	while (first < end && windows[first].end_ns <= state->range.from_ns)
		first++;
	while (first < end && windows[end - 1].start_ns >= state->range.to_ns)
		end--;
	for (size_t i = first; i < end; i++) {
		cut_window(state, &windows[i]);
		if (!add_window(state, &windows[i], state->readings.items[i + 1].restart))
			return false;
	}
	batch->first = first;
	batch->end = end;
	return true;
}

static bool begin_batch(struct batch *batch)
{
	struct sensor_state *state = batch->state;

	batch->windows = calloc(state->readings.count, sizeof(*batch->windows));
	return batch->windows &&
	       windows_place(state->readings.items, state->readings.count, state->attributed_ns,
			     batch->windows) &&
	       add_windows(batch);
}

static void attribute_batch(void *batches, size_t index)
{
	struct batch *batch = (struct batch *)batches + index;

	batch->ok = batch->ok && (batch->first == batch->end ||
				  sensor_chunk_attribute(batch->state, batch->windows, batch->first,
							 batch->end));
}

/* Drops what is no longer needed from the buffers. */
static bool end_batch(const struct batch *batch)
{
	struct sensor_state *state = batch->state;
	int64_t reach_ns = sensor_info_reach_ns(&state->info, state->attributed_ns);

	state->attributed_ns = batch->windows[batch->count - 1].end_ns;
	state->readings.count -= batch->count;
	memmove(state->readings.items, state->readings.items + batch->count,
		state->readings.count * sizeof(*state->readings.items));
	spike_detect_forget(&state->detector, state->attributed_ns);
	return release_launches(state, state->attributed_ns - reach_ns);
}

/* Attributes the oldest windows of each of these sensors, as many as `choose` says. */
static bool attribute_oldest(struct sensor_state *const *states, size_t state_count,
			     size_t (*choose)(const struct sensor_state *state))
{
	struct batch *batches = calloc(state_count + 1, sizeof(*batches));
	bool ok = batches;
	size_t count = 0;

	for (size_t i = 0; ok && i < state_count; i++) {
		struct batch *batch = &batches[count];

		*batch = (struct batch){ states[i], .count = choose(states[i]) };
		if (batch->count)
			ok = batches[count++].ok = begin_batch(batch);
	}
	if (count)
		thread_for_each(attribute_batch, batches, count, states[0]->options->threads);
	for (size_t i = 0; i < count; i++) {
		ok = ok && batches[i].ok && end_batch(&batches[i]);
		free(batches[i].windows);
	}
	free(batches);
	return ok;
}

static size_t windows_before(const struct sensor_state *state, int64_t time_ns)
{
	size_t count = 0;

	while (count + 1 < state->readings.count &&
	       state->readings.items[count + 1].time_ns <= time_ns)
		count++;
	return count;
}

static size_t all_windows(const struct sensor_state *state)
{
	return windows_before(state, INT64_MAX);
}

static size_t span_limit(const struct sensor_state *state)
{
	return CLAMP(ALL_SPANS / state->info.catalog->sensors.count, MIN_SPANS, MAX_SPANS);
}

/* Returns the windows of the oldest two thirds of a buffer that is nearly full, or 0. */
static size_t due_windows(const struct sensor_state *state)
{
	const struct pending_launches *pending = &state->pending;
	size_t count = 0;

	if (pending->spans.count >= NEARLY_FULL * span_limit(state))
		count = windows_before(state,
				       pending->spans.items[pending->spans.count / 3 * 2].start_ns);
	if (state->readings.count >= NEARLY_FULL * MAX_READINGS)
		count = MAX(count, state->readings.count / 3 * 2);
	return count;
}

static bool attribute_due(const struct sensor_state *state)
{
	return attribute_oldest(state->all->items, state->all->count, due_windows);
}

bool sensor_state_catch_up(struct sensor_state *state)
{
	return attribute_oldest(&state, 1, all_windows);
}

/* Frees at least an eighth of the full launch buffer, by ever more drastic means. */
static bool make_room(struct sensor_state *state)
{
	struct pending_launches *pending = &state->pending;
	size_t too_many = pending->spans.count - pending->spans.count / 8;

	if (!attribute_due(state))
		return false;
	if (pending->spans.count > too_many && !sensor_state_catch_up(state))
		return false;
	if (pending->spans.count > too_many && state->attributed_ns != INT64_MIN &&
	    !release_launches(state, state->attributed_ns - REACH_NS))
		return false;
	if (pending->spans.count > too_many) {
		/* The sensor has stopped, so these launches count as unmeasured. */
		if (!release_launches(state, INT64_MAX))
			return false;
		state->dropped_until_ns = pending->last_end_ns;
	}
	return true;
}

bool sensor_state_add_span(struct sensor_state *state, const struct span *span,
			   const struct launch *launch, bool is_piece)
{
	const struct analysis_options *options = state->options;
	struct pending_launches *pending = &state->pending;
	struct span added = *span;

	if (pending->spans.count >= span_limit(state) && !make_room(state))
		return false;
	if (options->hooks.whole_launches && !array_push(&pending->launches, *launch))
		return false;
	if (options->hooks.launch_energy || options->focus.details.histograms) {
		struct call_energy energy = { .items = launch_items(launch),
					      .basis = LAUNCH_UNMEASURED,
					      .is_piece = is_piece };

		if (!array_push(&pending->energies, energy))
			return false;
	}
	/* Keep the spans sorted: a launch that comes out of order has its start moved. */
	if (pending->spans.count)
		added.start_ns = MAX(added.start_ns,
				     pending->spans.items[pending->spans.count - 1].start_ns);
	added.end_ns = MAX(added.end_ns, added.start_ns);
	return array_push(&pending->spans, added);
}

static bool add_counter_sample(struct sensor_state *state, const struct sample *sample)
{
	struct reading reading;

	if (!counter_add(&state->counter, sample, &reading))
		return true;
	if (!array_push(&state->readings, reading) ||
	    (state->options->focus.details.transients &&
	     !spike_detect_add_sample(&state->detector, sample)))
		return false;
	return state->readings.count < MAX_READINGS || attribute_due(state);
}

/* Integrates the power readings, for comparison with the counter. Each holds until the next. */
static bool add_power_reading(struct sensor_state *state, const struct sample *sample)
{
	const struct sample *last = &state->info.lag.last;
	int64_t start_ns = MAX(last->time_ns, state->range.from_ns);
	int64_t end_ns = MIN(sample->time_ns, state->range.to_ns);

	if (!state->info.lag.started || end_ns <= start_ns)
		return true;
	if (sample->integrated)
		state->integrated_s += seconds(end_ns - start_ns);
	if (sample->integrated || !(last->power_w > 0) || isinf(last->power_w))
		return true;
	return trend_add(&state->power_trend, start_ns, end_ns,
			 last->power_w * seconds(end_ns - start_ns));
}

bool sensor_state_add_sample(struct sensor_state *state, const struct sample *sample)
{
	if (!add_power_reading(state, sample))
		return false;
	return !sensor_lag_accept(&state->info.lag, sample) || add_counter_sample(state, sample);
}

static bool add_last_reading(struct sensor_state *state)
{
	struct reading reading;

	if (state->info.lag.skipped && !add_counter_sample(state, &state->info.lag.last))
		return false;
	return !counter_finish(&state->counter, &reading) || array_push(&state->readings, reading);
}

bool sensor_states_finish(const sensor_state_array *all)
{
	bool ok = true;

	array_for_each(state, all)
		(*state)->finishing = true;
	array_for_each(state, all)
		ok = ok && add_last_reading(*state);
	ok = ok && attribute_oldest(all->items, all->count, all_windows);
	array_for_each(state, all)
		ok = ok && release_launches(*state, INT64_MAX);
	return ok;
}

void sensor_state_free(struct sensor_state *state)
{
	array_free(&state->readings);
	array_free(&state->pending.spans);
	array_free(&state->pending.energies);
	array_free(&state->pending.launches);
	array_free(&state->by_row);
	energy_history_free(&state->history);
	trend_free(&state->energy_trend);
	trend_free(&state->power_trend);
	spike_detect_free(&state->detector);
}
