#include "analysis/attribute/sensor_chunk.h"

#include "analysis/attribute/overlap.h"
#include "analysis/fit/fit.h"
#include "analysis/signal/loop_positions.h"

/* Many sensors share ALL_POINTS between their histories, within these limits for each. */
#define ALL_POINTS 1048576
#define MIN_POINTS 8192
#define MAX_POINTS 131072

static bool add_to_row(struct sensor_state *state, const struct subtotal *subtotal,
		       double baseline_w)
{
	const struct energy_totals *from = &subtotal->totals;
	struct sensor_row *entry = array_slot(&state->by_row, subtotal->row);

	if (!entry)
		return false;
	entry->deducted_j += baseline_w * from->sensor_s;
	entry->totals.busy_s += from->busy_s;
	entry->totals.baseline_s += from->baseline_s;
	entry->totals.sensor_s += from->sensor_s;
	entry->totals.dynamic_j += from->dynamic_j;
	/* A repeating workload makes the same error in every chunk, so margins add linearly. */
	entry->totals.below_j += from->below_j;
	entry->totals.above_j += from->above_j;
	entry->totals.process_margin_j += from->process_margin_j;
	entry->totals.job_margin_j += from->job_margin_j;
	for (int is_shared = 0; is_shared < 2; is_shared++)
		entry->totals.shared_margin_j[is_shared] += from->shared_margin_j[is_shared];
	for (int basis = 0; basis < BASIS_COUNT; basis++)
		entry->totals.basis_s[basis] += from->basis_s[basis];
	return true;
}

/*
 * Gives the chunk the pending launches that can show in its windows, and classifies them. A launch
 * shows until `reach_ns` after its end.
 */
static bool select_launches(struct pending_launches *pending, struct chunk *chunk, int64_t reach_ns)
{
	int64_t until_ns = chunk->windows[chunk->window_count - 1].end_ns + REACH_NS;
	struct span *spans = pending->spans.items;
	size_t count = pending->spans.count;

	chunk->last_end_ns = pending->last_end_ns;
	while (count && spans[count - 1].start_ns > until_ns)
		count--;
	for (; count && spans->end_ns + reach_ns < pending->range.from_ns; count--, spans++)
		chunk->last_end_ns = MAX(chunk->last_end_ns, spans->end_ns);
	return loop_positions_find(spans, count, &chunk->in_loops) &&
	       chunk_classify(chunk, spans, count);
}

struct chunk sensor_chunk_raw(const struct sensor_state *state, const struct window *windows,
			      size_t count)
{
	return (struct chunk){
		.windows = windows,
		.window_count = count,
		.spans = state->pending.spans.items,
		.span_count = state->pending.spans.count,
		.last_end_ns = state->pending.last_end_ns,
		.averaging_s = sensor_info_averaging_s(&state->info, state->attributed_ns),
	};
}

bool sensor_chunk_add_to_history(struct sensor_state *state, const struct chunk *chunk)
{
	const struct catalog *catalog = state->info.catalog;
	const struct analysis_options *options = state->options;
	struct baseline baseline = sensor_info_baseline(&state->info);
	bool needed = options->by == BY_REGION || options->by == BY_JOB ||
		      (chunk->gpu_count &&
		       (options->loops || options->region_cells || options->take_history));

	return !needed || energy_history_add(&state->history, chunk, &baseline,
					     CLAMP(ALL_POINTS / catalog->sensors.count, MIN_POINTS,
						   MAX_POINTS));
}

bool sensor_chunk_attribute(struct sensor_state *state, const struct window *windows, size_t first,
			    size_t end)
{
	const struct sensor_info *info = &state->info;
	struct pending_launches *pending = &state->pending;
	const struct profile *earlier = state->options->hooks.earlier;
	int64_t reach_ns = sensor_info_reach_ns(info, state->attributed_ns);
	struct chunk chunk = {
		.windows = windows + first,
		.window_count = end - first,
		.gpu_count = sensor_info_gpu_count(info),
		.step_s = sensor_info_step_s(info),
		.averaging_s = sensor_info_averaging_s(info, state->attributed_ns),
		.lag_s = sensor_info_lag_s(info, state->attributed_ns),
		.baseline_w = sensor_info_baseline(info).power_w,
		.peak_w = baseline_peak_w(&info->powers),
		.cap_w = sensor_info_sensor(info)->cap_w,
		.limit_w = sensor_info_limit_w(info),
		.skip_fit = state->options->skip_fit,
	};
	struct chunk around = sensor_chunk_raw(state, windows, state->readings.count - 1);
	bool ok = select_launches(pending, &chunk, reach_ns) && overlap_attribute(&chunk);

	if (ok && state->options->method == METHOD_FIT && !unplaced_dominate(&chunk))
		ok = fit_attribute(&chunk, state->options->responses
						   ? &state->options->responses[info->sensor]
						   : &state->response);
	ok = ok && unplaced_attribute(&chunk, &state->unplaced);
	if (ok)
		chunk_divide_margins(&chunk);
	state->unattributed_j += chunk.unattributed_j + chunk.baseline_w * chunk.gap_s;
	state->gap_s += chunk.gap_s;
	for (size_t i = 0; ok && i < chunk.row_count; i++)
		ok = add_to_row(state, &chunk.subtotals.items[i], chunk.baseline_w);
	if (ok && pending->energies.count)
		ok = launch_energies_add(
			pending->energies.items + (chunk.spans - pending->spans.items), &chunk,
			earlier ? earlier->sensors.items[info->sensor].baseline_w
				: chunk.baseline_w);
	if (ok && state->options->focus.details.transients)
		ok = spike_detect_add_chunk(&state->detector, &chunk, &around);
	ok = ok && (!sensor_info_measures_gpus(info) || sensor_chunk_add_to_history(state, &chunk));
	chunk_free(&chunk);
	return ok;
}
