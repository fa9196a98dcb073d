#include "analysis/ledger.h"

#include <string.h>

#include "analysis/charges.h"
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
/* A launch can still show in the counter this long after its end. */
#define REACH_NS (20 * NS_PER_MS)
/*
 * A cap holds on average and short kernels exceed it; without one, the peak is itself an average
 * over many kernels.
 */
#define LIMIT_OF_CAP 1.25
#define LIMIT_OF_PEAK 1.5
/* Brief kernels on a mostly idle GPU leave no peak at all. Caps are about six times idle. */
#define LIMIT_OF_BASELINE 7

void ledger_init(struct ledger *ledger, const struct catalog *catalog,
		 const struct analysis_options *options, uint32_t sensor)
{
	*ledger = (struct ledger){
		.catalog = catalog,
		.options = options,
		.sensor = sensor,
		.settled_ns = INT64_MIN,
		.last_end_ns = INT64_MIN,
		.blind_until_ns = INT64_MIN,
	};
	counter_init(&ledger->counter, &catalog->sensors.items[sensor]);
}

static double cap_w(const struct ledger *ledger)
{
	return ledger->catalog->sensors.items[ledger->sensor].cap_w;
}

struct baseline ledger_baseline(const struct ledger *ledger)
{
	return levels_baseline(&ledger->levels, ledger->options->baseline_w, cap_w(ledger));
}

double ledger_limit_w(const struct ledger *ledger)
{
	double rated_w = cap_w(ledger) > 0 ? LIMIT_OF_CAP * cap_w(ledger)
					   : LIMIT_OF_BASELINE * ledger_baseline(ledger).power_w;

	return MAX(rated_w, LIMIT_OF_PEAK * levels_peak_w(&ledger->levels));
}

static unsigned int count_gpus(const struct ledger *ledger)
{
	unsigned int count = 0;

	for (size_t i = 0; i < ledger->catalog->gpus.count; i++)
		count += ledger->catalog->gpus.items[i].sensor == ledger->sensor;
	return count;
}

static bool post(struct ledger *ledger, const struct part *part, double baseline_w)
{
	const struct account *from = &part->account;
	struct entry *entry;

	while (ledger->entries.count <= part->row)
		if (!array_push(&ledger->entries, (struct entry){ 0 }))
			return false;
	entry = &ledger->entries.items[part->row];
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

static bool post_charges(struct ledger *ledger, const struct stretch *stretch)
{
	const struct profile *earlier = ledger->options->hooks.earlier;

	return !ledger->charges.count ||
	       charges_add(ledger->charges.items, stretch,
			   earlier ? earlier->sensors.items[ledger->sensor].baseline_w
				   : stretch->baseline_w);
}

static bool attribute(struct ledger *ledger, const struct window *windows, size_t count)
{
	struct stretch stretch = {
		.windows = windows,
		.window_count = count,
		.last_end_ns = ledger->last_end_ns,
		.gpu_count = count_gpus(ledger),
	};
	size_t spans = ledger->spans.count;
	bool ok;

	while (spans &&
	       ledger->spans.items[spans - 1].start_ns > windows[count - 1].end_ns + REACH_NS)
		spans--;
	ok = stretch_classify(&stretch, ledger->spans.items, spans, ledger->catalog,
			      ledger->options->by);
	if (ok) {
		levels_add(&ledger->levels, &stretch);
		stretch.step_s = levels_busy_step_ms(&ledger->levels) / 1e3;
		stretch.baseline_w = ledger_baseline(ledger).power_w;
		stretch.peak_w = levels_peak_w(&ledger->levels);
		stretch.limit_w = ledger_limit_w(ledger);
		ok = overlap_attribute(&stretch);
	}
	if (ok && ledger->options->method == METHOD_FIT)
		ok = fit_attribute(&stretch, ledger->calibrations);
	for (size_t i = 0; ok && i < stretch.parts.count; i++)
		ok = post(ledger, &stretch.parts.items[i], stretch.baseline_w);
	ok = ok && post_charges(ledger, &stretch);
	stretch_free(&stretch);
	return ok;
}

static void forget_spans(struct ledger *ledger, int64_t before_ns)
{
	const struct analysis_hooks *hooks = &ledger->options->hooks;
	struct charge *charges = ledger->charges.items;
	size_t kept = 0;

	for (size_t i = 0; i < ledger->spans.count; i++) {
		const struct span *span = &ledger->spans.items[i];

		if (span->end_ns >= before_ns) {
			if (charges)
				charges[kept] = charges[i];
			ledger->spans.items[kept++] = *span;
			continue;
		}
		ledger->last_end_ns = MAX(ledger->last_end_ns, span->end_ns);
		if (charges) {
			charge_close(&charges[i], span);
			hooks->charge(hooks->context, &charges[i]);
		}
	}
	ledger->spans.count = kept;
	ledger->charges.count = charges ? kept : 0;
}

static void show_window(const struct ledger *ledger, const struct window *window)
{
	const struct analysis_hooks *hooks = &ledger->options->hooks;
	struct sensor_window shown = {
		.start_ns = window->start_ns,
		.end_ns = window->end_ns,
		.energy_j = window->usable ? window->energy_j : NAN,
		.sensor = ledger->sensor,
		.exact = window->exact,
	};

	if (hooks->window)
		hooks->window(hooks->context, &shown);
}

/* Settles the windows that end at the first `count` readings after the oldest. */
static bool settle(struct ledger *ledger, size_t count)
{
	struct window *windows;
	bool ok;

	if (count == 0)
		return true;
	windows = calloc(ledger->readings.count, sizeof(*windows));
	ok = windows && windows_place(ledger->readings.items, ledger->readings.count,
				      ledger->settled_ns, windows);
	for (size_t i = 0; ok && i < count; i++) {
		show_window(ledger, &windows[i]);
		windows[i].usable &= windows[i].start_ns >= ledger->blind_until_ns;
		ledger->energy_j += windows[i].energy_j;
		ledger->usable_s += windows[i].usable ? window_s(&windows[i]) : 0;
	}
	ok = ok && attribute(ledger, windows, count);
	if (ok) {
		ledger->settled_ns = windows[count - 1].end_ns;
		ledger->readings.count -= count;
		memmove(ledger->readings.items, ledger->readings.items + count,
			ledger->readings.count * sizeof(*ledger->readings.items));
		forget_spans(ledger, ledger->settled_ns - REACH_NS);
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
	if (ledger->spans.count > too_many) {
		/* The sensor has stopped. These launches end up in the warning on unmeasured time.
		 */
		forget_spans(ledger, INT64_MAX);
		ledger->spans.count = 0;
		ledger->blind_until_ns = ledger->last_end_ns;
	}
	return true;
}

bool ledger_add_span(struct ledger *ledger, const struct span *span, const struct launch *launch)
{
	size_t limit = CLAMP(ALL_SPANS / ledger->catalog->sensors.count, MIN_SPANS, MAX_SPANS);
	size_t count;

	if (ledger->spans.count >= limit && !make_room(ledger))
		return false;
	if (ledger->options->hooks.charge &&
	    !array_push(&ledger->charges, ((struct charge){ *launch, .basis = CHARGE_UNMEASURED })))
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

bool ledger_add_sample(struct ledger *ledger, const struct sample *sample)
{
	struct reading reading;

	if (!counter_add(&ledger->counter, sample, &reading))
		return true;
	if (!array_push(&ledger->readings, reading))
		return false;
	return ledger->readings.count < MAX_READINGS || settle(ledger, MAX_READINGS / 3 * 2);
}

bool ledger_finish(struct ledger *ledger)
{
	struct reading reading;

	if (counter_finish(&ledger->counter, &reading) && !array_push(&ledger->readings, reading))
		return false;
	if (!settle(ledger, windows_before(ledger, INT64_MAX)))
		return false;
	forget_spans(ledger, INT64_MAX);
	return true;
}

void ledger_free(struct ledger *ledger)
{
	array_free(&ledger->readings);
	array_free(&ledger->spans);
	array_free(&ledger->charges);
	array_free(&ledger->entries);
}
