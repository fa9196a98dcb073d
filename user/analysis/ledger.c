#include "analysis/ledger.h"

#include <string.h>

#include "analysis/calls.h"
#include "analysis/overlap.h"

/*
 * A stretch ends when this many readings or launches have gathered. Only the first two thirds are
 * settled then, so that the last stretch of a trace is never too short to fit.
 */
#define MAX_READINGS 49152
#define MAX_SPANS 393216
/* With many sensors they share this many launches, down to a number that still allows a fit. */
#define ALL_SPANS (8 * (size_t)MAX_SPANS)
#define MIN_SPANS 16384
/* A launch can still show in a fast counter this long after its end. */
#define REACH_NS (20 * NS_PER_MS)
/* A node's counter that steps this seldom passes through a controller, and comes a step late at
 * times. */
#define STALE_STEP_S 0.08
#define NOISE_MARGIN 1.05
#define FADED_LAGS 5
#define MAX_REACH_S 300
/*
 * A cap holds on average and short kernels exceed it; without one, the peak is itself an average
 * over many kernels.
 */
#define LIMIT_OF_CAP 1.25
#define LIMIT_OF_PEAK 1.5
/* Brief kernels on a mostly idle GPU leave no peak at all. Caps are about six times idle. */
#define LIMIT_OF_BASELINE 7

void ledger_init(struct ledger *ledger, struct rows *rows, uint32_t sensor, struct time_range range)
{
	const struct catalog *catalog = rows->catalog;

	*ledger = (struct ledger){
		.catalog = catalog,
		.options = rows->options,
		.rows = rows,
		.sensor = sensor,
		.range = range,
		.settled_ns = INT64_MIN,
		.last_end_ns = INT64_MIN,
		.blind_until_ns = INT64_MIN,
	};
	counter_init(&ledger->counter, &catalog->sensors.items[sensor]);
	watch_init(&ledger->watch, catalog, sensor);
}

static double cap_w(const struct ledger *ledger)
{
	return ledger->catalog->sensors.items[ledger->sensor].cap_w;
}

struct baseline ledger_baseline(const struct ledger *ledger)
{
	const struct analysis_options *options = ledger->options;

	if (isnan(options->baseline_w) && options->rested_w &&
	    options->rested_w[ledger->sensor] > 0)
		return levels_baseline_after(&ledger->levels, options->rested_w[ledger->sensor],
					     options->vacant);
	return levels_baseline(&ledger->levels, options->baseline_w, cap_w(ledger));
}

double ledger_limit_w(const struct ledger *ledger)
{
	double rated_w = cap_w(ledger) > 0 ? LIMIT_OF_CAP * cap_w(ledger)
					   : LIMIT_OF_BASELINE * ledger_baseline(ledger).power_w;

	return MAX(rated_w, LIMIT_OF_PEAK * levels_peak_w(&ledger->levels));
}

bool ledger_is_of_gpus(const struct ledger *ledger)
{
	const char *kind = ledger->catalog->sensors.items[ledger->sensor].kind;

	return !kind || !strcmp(kind, "gpu") || ledger_gpu_count(ledger) > 0;
}

unsigned int ledger_gpu_count(const struct ledger *ledger)
{
	unsigned int count = 0;

	for (size_t i = 0; i < ledger->catalog->gpus.count; i++)
		count += ledger->catalog->gpus.items[i].sensor == ledger->sensor;
	return count;
}

static bool post(struct ledger *ledger, const struct part *part, double baseline_w)
{
	const struct account *from = &part->account;
	struct entry *entry = array_slot(&ledger->entries, part->row);

	if (!entry)
		return false;
	entry->deducted_j += baseline_w * from->sensor_s;
	entry->account.busy_s += from->busy_s;
	entry->account.baseline_s += from->baseline_s;
	entry->account.sensor_s += from->sensor_s;
	entry->account.dynamic_j += from->dynamic_j;
	/* A workload that repeats makes the same error in every stretch, so widths add in full. */
	entry->account.below_j += from->below_j;
	entry->account.above_j += from->above_j;
	for (int basis = 0; basis < BASIS_COUNT; basis++)
		entry->account.basis_s[basis] += from->basis_s[basis];
	return true;
}

bool ledger_add_gap(struct ledger *ledger, uint32_t row, double gap_s)
{
	struct entry *entry = array_slot(&ledger->entries, row);

	if (entry)
		entry->gap_s += gap_s;
	return entry;
}

static bool post_charges(struct ledger *ledger, const struct stretch *stretch)
{
	const struct profile *earlier = ledger->options->hooks.earlier;

	return !ledger->dues.count ||
	       charges_add(ledger->dues.items + (stretch->spans - ledger->spans.items), stretch,
			   earlier ? earlier->sensors.items[ledger->sensor].baseline_w
				   : stretch->baseline_w);
}

static double averaging_s(const struct ledger *ledger)
{
	return blur_averaging_s(&ledger->blur, &ledger->catalog->sensors.items[ledger->sensor],
				ledger->settled_ns);
}

static double blur_s(const struct ledger *ledger)
{
	double step_s = levels_busy_step_ms(&ledger->levels) / 1e3;

	return averaging_s(ledger) + (step_s >= SLOW_STEP_S ? step_s : 0);
}

/* A launch can still show in the sensor this long after its end. */
static int64_t reach_ns(const struct ledger *ledger)
{
	return REACH_NS + llround(MIN(FADED_LAGS * blur_s(ledger), MAX_REACH_S) * NS_PER_S);
}

double ledger_most_j(const struct ledger *ledger)
{
	double step_s = levels_busy_step_ms(&ledger->levels) / 1e3;
	double late_s = blur_averaging_s(
		&ledger->blur, &ledger->catalog->sensors.items[ledger->sensor], INT64_MIN);

	return NOISE_MARGIN * ledger->energy_j +
	       ledger_limit_w(ledger) * (late_s + 2 * step_s + ledger->cut_s);
}

/* The windows with every launch at hand, and nothing worked out. */
static struct stretch raw_stretch(const struct ledger *ledger, const struct window *windows,
				  size_t count)
{
	return (struct stretch){
		.windows = windows,
		.window_count = count,
		.spans = ledger->spans.items,
		.span_count = ledger->spans.count,
		.last_end_ns = ledger->last_end_ns,
		.averaging_s = averaging_s(ledger),
	};
}

/* Gives the stretch the launches that can show in its windows. */
static bool take_spans(struct ledger *ledger, struct stretch *stretch)
{
	int64_t until_ns = stretch->windows[stretch->window_count - 1].end_ns + REACH_NS;
	int64_t reach = reach_ns(ledger);
	struct span *spans = ledger->spans.items;
	size_t count = ledger->spans.count;

	while (count && spans[count - 1].start_ns > until_ns)
		count--;
	for (; count && spans->end_ns + reach < ledger->range.from_ns; count--, spans++)
		stretch->last_end_ns = MAX(stretch->last_end_ns, spans->end_ns);
	return stretch_classify(stretch, spans, count);
}

/* Attributes windows `first` to `end`, of all those that the readings at hand make. */
static bool attribute(struct ledger *ledger, const struct window *windows, size_t first, size_t end)
{
	struct stretch stretch = {
		.windows = windows + first,
		.window_count = end - first,
		.last_end_ns = ledger->last_end_ns,
		.gpu_count = ledger_gpu_count(ledger),
		.step_s = levels_busy_step_ms(&ledger->levels) / 1e3,
		.averaging_s = averaging_s(ledger),
		.blur_s = blur_s(ledger),
		.baseline_w = ledger_baseline(ledger).power_w,
		.peak_w = levels_peak_w(&ledger->levels),
		.limit_w = ledger_limit_w(ledger),
	};
	struct stretch around = raw_stretch(ledger, windows, ledger->readings.count - 1);
	bool ok = take_spans(ledger, &stretch) && overlap_attribute(&stretch);

	if (ok && ledger->options->method == METHOD_FIT)
		ok = fit_attribute(&stretch, ledger->calibrations);
	for (size_t i = 0; ok && i < stretch.parts.count; i++)
		ok = post(ledger, &stretch.parts.items[i], stretch.baseline_w);
	ok = ok && post_charges(ledger, &stretch);
	if (ok && ledger->options->focus.details.transients)
		ok = watch_add_stretch(&ledger->watch, &stretch, &around);
	stretch_free(&stretch);
	return ok;
}

/* After the last stretch that span `i` ran in. */
static bool close_due(struct ledger *ledger, size_t i)
{
	const struct analysis_hooks *hooks = &ledger->options->hooks;
	const struct span *span = &ledger->spans.items[i];
	struct due *due = &ledger->dues.items[i];

	charge_close(due, span);
	if (hooks->charge && time_range_holds(ledger->range, span->start_ns, span->end_ns))
		hooks->charge(hooks->context,
			      &(struct charge){ ledger->launches.items[i], due->energy_j,
						due->time_s, due->basis });
	return !ledger->options->focus.details.histograms || span->key.row == ROW_OTHERS ||
	       calls_add_charge(&ledger->rows->list.items[span->key.row].draft,
				&ledger->rows->levels, due);
}

static bool forget_spans(struct ledger *ledger, int64_t before_ns)
{
	size_t kept = 0;
	bool ok = true;

	for (size_t i = 0; i < ledger->spans.count; i++) {
		const struct span *span = &ledger->spans.items[i];

		if (span->end_ns < before_ns) {
			ledger->last_end_ns = MAX(ledger->last_end_ns, span->end_ns);
			ok &= !ledger->dues.count || close_due(ledger, i);
			continue;
		}
		if (ledger->dues.count)
			ledger->dues.items[kept] = ledger->dues.items[i];
		if (ledger->launches.count)
			ledger->launches.items[kept] = ledger->launches.items[i];
		ledger->spans.items[kept++] = *span;
	}
	ledger->spans.count = kept;
	ledger->dues.count = MIN(ledger->dues.count, kept);
	ledger->launches.count = MIN(ledger->launches.count, kept);
	return ok;
}

/* Keeps the part that lies in the range, with its share of the energy. */
static void cut_window(struct ledger *ledger, struct window *window)
{
	double whole_s = window_s(window);

	if (window->start_ns >= ledger->range.from_ns && window->end_ns <= ledger->range.to_ns)
		return;
	window->start_ns = MAX(window->start_ns, ledger->range.from_ns);
	window->end_ns = MIN(window->end_ns, ledger->range.to_ns);
	window->energy_j *= window_s(window) / whole_s;
	ledger->cut_s += window->usable ? window_s(window) : 0;
}

static bool enter_window(struct ledger *ledger, const struct window *window, bool restarts)
{
	const struct analysis_hooks *hooks = &ledger->options->hooks;
	struct sensor_window shown = {
		.start_ns = window->start_ns,
		.end_ns = window->end_ns,
		.energy_j = restarts ? NAN : window->energy_j,
		.sensor = ledger->sensor,
		.exact = window->exact,
	};

	ledger->energy_j += window->energy_j;
	ledger->usable_s += window->usable ? window_s(window) : 0;
	if (hooks->window)
		hooks->window(hooks->context, &shown);
	return trend_add(&ledger->energy_trend, shown.start_ns, shown.end_ns, shown.energy_j);
}

/* A slow sensor's first and last steps reach well outside the traced time. */
static void keep_to_the_trace(struct ledger *ledger)
{
	struct time_range traced = time_range_traced(ledger->range, ledger->catalog);

	if (ledger->options->adjoining)
		return;
	ledger->range.from_ns = traced.from_ns;
	if (ledger->finishing)
		ledger->range.to_ns = traced.to_ns;
}

static bool enter_windows(struct ledger *ledger, struct window *windows, size_t count)
{
	struct stretch all = raw_stretch(ledger, windows, count);
	bool out_of_band = !ledger_is_of_gpus(ledger) && all.averaging_s == 0;
	size_t first = 0, end = count;

	for (size_t i = 0; i < count; i++) {
		windows[i].usable &= windows[i].start_ns >= ledger->blind_until_ns;
		windows[i].stale =
			out_of_band && !windows[i].exact && window_s(&windows[i]) >= STALE_STEP_S;
	}
	levels_add(&ledger->levels, &all);
	if (!ledger_is_of_gpus(ledger))
		keep_to_the_trace(ledger);
	while (first < end && windows[first].end_ns <= ledger->range.from_ns)
		first++;
	while (first < end && windows[end - 1].start_ns >= ledger->range.to_ns)
		end--;
	for (size_t i = first; i < end; i++) {
		cut_window(ledger, &windows[i]);
		if (!enter_window(ledger, &windows[i], ledger->readings.items[i + 1].restart))
			return false;
	}
	return first == end || attribute(ledger, windows, first, end);
}

/* Settles the windows that end at the first `count` readings after the oldest. */
static bool settle(struct ledger *ledger, size_t count)
{
	struct window *windows;
	int64_t reach = 0;
	bool ok;

	if (count == 0)
		return true;
	windows = calloc(ledger->readings.count, sizeof(*windows));
	ok = windows && windows_place(ledger->readings.items, ledger->readings.count,
				      ledger->settled_ns, windows);
	if (ok) {
		ok = enter_windows(ledger, windows, count);
		reach = reach_ns(ledger);
		ledger->settled_ns = windows[count - 1].end_ns;
	}
	if (ok) {
		ledger->readings.count -= count;
		memmove(ledger->readings.items, ledger->readings.items + count,
			ledger->readings.count * sizeof(*ledger->readings.items));
		ok = forget_spans(ledger, ledger->settled_ns - reach);
		watch_forget(&ledger->watch, ledger->settled_ns);
	}
	free(windows);
	return ok;
}

static size_t windows_before(const struct ledger *ledger, int64_t time_ns)
{
	size_t count = 0;

	while (count + 1 < ledger->readings.count &&
	       ledger->readings.items[count + 1].time_ns <= time_ns)
		count++;
	return count;
}

static bool make_room(struct ledger *ledger)
{
	size_t full = ledger->spans.count, too_many = full - full / 8;

	if (!settle(ledger, windows_before(ledger, ledger->spans.items[full / 3 * 2].start_ns)))
		return false;
	if (ledger->spans.count > too_many && !settle(ledger, windows_before(ledger, INT64_MAX)))
		return false;
	if (ledger->spans.count > too_many && ledger->settled_ns != INT64_MIN &&
	    !forget_spans(ledger, ledger->settled_ns - REACH_NS))
		return false;
	if (ledger->spans.count > too_many) {
		/* The sensor has stopped. These launches end up in the warning on unmeasured time.
		 */
		if (!forget_spans(ledger, INT64_MAX))
			return false;
		ledger->blind_until_ns = ledger->last_end_ns;
	}
	return true;
}

bool ledger_add_span(struct ledger *ledger, const struct span *span, const struct launch *launch,
		     bool is_piece)
{
	size_t limit = CLAMP(ALL_SPANS / ledger->catalog->sensors.count, MIN_SPANS, MAX_SPANS);
	bool hooked = ledger->options->hooks.charge;
	size_t count;

	if (ledger->spans.count >= limit && !make_room(ledger))
		return false;
	if (hooked && !array_push(&ledger->launches, *launch))
		return false;
	if ((hooked || ledger->options->focus.details.histograms) &&
	    !array_push(&ledger->dues, ((struct due){ .items = launch_items(launch),
						      .basis = CHARGE_UNMEASURED,
						      .is_piece = is_piece })))
		return false;
	if (!array_push(&ledger->spans, *span))
		return false;
	/* One that comes out of order loses its head, rather than upsetting the others. */
	count = ledger->spans.count;
	if (count > 1 && span->start_ns < ledger->spans.items[count - 2].start_ns)
		ledger->spans.items[count - 1].start_ns = ledger->spans.items[count - 2].start_ns;
	ledger->spans.items[count - 1].end_ns =
		MAX(span->end_ns, ledger->spans.items[count - 1].start_ns);
	return true;
}

static bool count_sample(struct ledger *ledger, const struct sample *sample)
{
	struct reading reading;

	if (!counter_add(&ledger->counter, sample, &reading))
		return true;
	if (!array_push(&ledger->readings, reading) || (ledger->options->focus.details.transients &&
							!watch_add_sample(&ledger->watch, sample)))
		return false;
	return ledger->readings.count < MAX_READINGS || settle(ledger, MAX_READINGS / 3 * 2);
}

/* A reading stays in force until the next. */
static bool follow_power(struct ledger *ledger, const struct sample *sample)
{
	const struct sample *last = &ledger->blur.last;
	int64_t start_ns = MAX(last->time_ns, ledger->range.from_ns);
	int64_t end_ns = MIN(sample->time_ns, ledger->range.to_ns);

	if (!ledger->blur.started || end_ns <= start_ns)
		return true;
	if (sample->integrated)
		ledger->integrated_s += seconds(end_ns - start_ns);
	if (sample->integrated || !(last->power_w > 0) || isinf(last->power_w))
		return true;
	return trend_add(&ledger->power_trend, start_ns, end_ns,
			 last->power_w * seconds(end_ns - start_ns));
}

bool ledger_add_sample(struct ledger *ledger, const struct sample *sample)
{
	if (!follow_power(ledger, sample))
		return false;
	return !blur_passes(&ledger->blur, sample) || count_sample(ledger, sample);
}

bool ledger_finish(struct ledger *ledger)
{
	struct reading reading;

	ledger->finishing = true;
	if (ledger->blur.withheld && !count_sample(ledger, &ledger->blur.last))
		return false;
	if (counter_finish(&ledger->counter, &reading) && !array_push(&ledger->readings, reading))
		return false;
	return settle(ledger, windows_before(ledger, INT64_MAX)) && forget_spans(ledger, INT64_MAX);
}

void ledger_free(struct ledger *ledger)
{
	array_free(&ledger->readings);
	array_free(&ledger->spans);
	array_free(&ledger->dues);
	array_free(&ledger->launches);
	array_free(&ledger->entries);
	trend_free(&ledger->energy_trend);
	trend_free(&ledger->power_trend);
	watch_free(&ledger->watch);
}
