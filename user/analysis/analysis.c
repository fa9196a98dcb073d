#include "analysis/analysis.h"

#include "analysis/summary.h"

typedef ARRAY(struct usage) usage_array;

struct analysis {
	const struct catalog *catalog;
	struct analysis_options options;
	ARRAY(struct ledger *) ledgers; /* by sensor */
	usage_array rows, gpus;
	int64_t first_ns, last_ns; /* of the samples */
};

struct analysis *analysis_new(const struct catalog *catalog, const struct analysis_options *options)
{
	struct analysis *analysis = calloc(1, sizeof(*analysis));

	if (!analysis)
		return NULL;
	analysis->catalog = catalog;
	analysis->options = *options;
	analysis->first_ns = INT64_MAX;
	analysis->last_ns = INT64_MIN;
	return analysis;
}

/* The catalog may grow while a trace runs. */
static bool open_ledgers(struct analysis *analysis)
{
	while (analysis->ledgers.count < analysis->catalog->sensors.count) {
		struct ledger *ledger = malloc(sizeof(*ledger));

		if (!ledger || !array_push(&analysis->ledgers, ledger)) {
			free(ledger);
			return false;
		}
		ledger_init(ledger, analysis->catalog, &analysis->options,
			    analysis->ledgers.count - 1);
	}
	return true;
}

static bool extend(usage_array *usages, size_t count)
{
	while (usages->count < count)
		if (!array_push(usages, (struct usage){ 0 }))
			return false;
	return true;
}

static bool count_launch(usage_array *usages, uint32_t id, const struct launch *launch,
			 double time_s)
{
	if (!extend(usages, (size_t)id + 1))
		return false;
	usages->items[id].calls++;
	usages->items[id].polled_calls += launch->timing == TIMING_POLLED;
	usages->items[id].time_s += time_s;
	return true;
}

/* Keeps sums and differences of times from overflowing, whatever a file holds. */
static int64_t sane_ns(int64_t time_ns)
{
	return CLAMP(time_ns, -INT64_MAX / 8, INT64_MAX / 4 * 3);
}

static double traced_s(const struct catalog *catalog, const struct span *span)
{
	int64_t start_ns = span->start_ns, end_ns = span->end_ns;

	if (catalog->end_ns > catalog->start_ns) {
		start_ns = CLAMP(start_ns, catalog->start_ns, catalog->end_ns);
		end_ns = CLAMP(end_ns, catalog->start_ns, catalog->end_ns);
	}
	return seconds(end_ns - start_ns);
}

/* 0 for 0, and one more for each factor of four. */
static uint32_t magnitude(uint64_t value)
{
	return value ? (65 - __builtin_clzll(value)) / 2 : 0;
}

/*
 * One kernel fills the device at one size and leaves most of it dark at another. The grid shows
 * that, and so does the duration, unless it is so uncertain that classes would sort its errors.
 */
static uint32_t size_of(const struct launch *launch, int64_t length_ns)
{
	uint64_t items =
		(uint64_t)launch->grid[0] * MAX(launch->grid[1], 1) * MAX(launch->grid[2], 1);

	return magnitude(items) << 8 | (launch->timing == TIMING_POLLED ? 0 : magnitude(length_ns));
}

int analysis_add_launch(struct analysis *analysis, const struct launch *launch)
{
	const struct catalog *catalog = analysis->catalog;
	const struct analysis_hooks *hooks = &analysis->options.hooks;
	uint32_t sensor = catalog->gpus.items[launch->gpu].sensor, row;
	struct span span = {
		.start_ns = sane_ns(launch->start_ns),
		.end_ns = sane_ns(MAX(launch->end_ns, launch->start_ns)),
		.key = { launch->kernel, launch->process, launch->gpu },
		.error_s = seconds(MAX(launch->error_ns, 0)),
	};
	double time_s = traced_s(catalog, &span);

	span.key.size = size_of(launch, span.end_ns - span.start_ns);
	row = stretch_row_of(catalog, analysis->options.by, &span.key);
	if (!count_launch(&analysis->rows, row, launch, time_s) ||
	    (row != ROW_OTHERS && !count_launch(&analysis->gpus, launch->gpu, launch, time_s)))
		return -1;
	if (sensor == NO_SENSOR) {
		if (hooks->charge)
			hooks->charge(hooks->context,
				      &(struct charge){ *launch, .basis = CHARGE_UNMEASURED });
		return 0;
	}
	return open_ledgers(analysis) &&
			       ledger_add_span(analysis->ledgers.items[sensor], &span, launch)
		       ? 0
		       : -1;
}

int analysis_add_sample(struct analysis *analysis, const struct sample *sample)
{
	struct sample sane = *sample;

	sane.time_ns = sane_ns(sample->time_ns);
	analysis->first_ns = MIN(analysis->first_ns, sane.time_ns);
	analysis->last_ns = MAX(analysis->last_ns, sane.time_ns);
	if (!open_ledgers(analysis))
		return -1;
	return ledger_add_sample(analysis->ledgers.items[sample->sensor], &sane) ? 0 : -1;
}

static double duration_s(const struct analysis *analysis)
{
	const struct catalog *catalog = analysis->catalog;

	if (catalog->end_ns > catalog->start_ns)
		return seconds(sane_ns(catalog->end_ns) - sane_ns(catalog->start_ns));
	if (analysis->last_ns > analysis->first_ns)
		return seconds(analysis->last_ns - analysis->first_ns);
	return 0;
}

int analysis_finish(struct analysis *analysis, struct profile *profile)
{
	struct summary_input input = { .catalog = analysis->catalog, .by = analysis->options.by };

	if (!open_ledgers(analysis) || !extend(&analysis->gpus, analysis->catalog->gpus.count))
		return -1;
	for (size_t i = 0; i < analysis->ledgers.count; i++)
		if (!ledger_finish(analysis->ledgers.items[i]))
			return -1;
	profile->duration_s = duration_s(analysis);
	profile->by = analysis->options.by;
	profile->method = analysis->options.method == METHOD_FIT ? "fit" : "overlap";
	input.ledgers = analysis->ledgers.items;
	input.rows = analysis->rows.items;
	input.row_count = analysis->rows.count;
	input.gpus = analysis->gpus.items;
	return summary_write(&input, profile) ? 0 : -1;
}

void analysis_free(struct analysis *analysis)
{
	if (!analysis)
		return;
	for (size_t i = 0; i < analysis->ledgers.count; i++) {
		ledger_free(analysis->ledgers.items[i]);
		free(analysis->ledgers.items[i]);
	}
	array_free(&analysis->ledgers);
	array_free(&analysis->rows);
	array_free(&analysis->gpus);
	free(analysis);
}
