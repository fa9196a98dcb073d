/* The report for people: the rows, each sensor's books, and how far to trust them. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "output/figures.h"
#include "output/format.h"

/* On a terminal, more rows than this would push the largest ones off the screen. */
#define TERMINAL_ROWS 30

struct totals {
	const struct profile *profile;
	double rows_j;
	bool one_timing, several_hosts;
};

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* Rounded outward, so that the table never claims more than the analysis did. */
static struct cell interval(const struct profile_row *row)
{
	double below = 100 * (1 - row->energy_low_j / row->energy_j) - 1e-9;
	double above = 100 * (row->energy_high_j / row->energy_j - 1) - 1e-9;
	double wider = MAX(below, above);

	if (!(row->energy_j > 0))
		return row->energy_high_j > 0
			       ? cell_format("<%s", figure_joules(row->energy_high_j).text)
			       : cell_format("-");
	if (wider <= 9.9)
		return cell_format("+-%.1f%%", MAX(0.1, ceil(10 * wider) / 10));
	if (wider < 100 && fabs(above - below) < 0.25 * wider)
		return cell_format("+-%.0f%%", ceil(wider));
	if (above > 999)
		return cell_format("<%s", figure_joules(row->energy_high_j).text);
	return cell_format("-%.0f/+%.0f%%", fabs(ceil(below)), fabs(ceil(above)));
}

static char *fill_row(const void *data, size_t index, struct cell *cells)
{
	const struct totals *totals = data;
	const struct profile_row *row = &totals->profile->rows.items[index];
	char *name;

	*cells++ = figure_joules(row->energy_j);
	*cells++ = interval(row);
	*cells++ = totals->rows_j > 0 ? cell_format("%.1f%%", 100 * row->energy_j / totals->rows_j)
				      : cell_format("-");
	*cells++ = figure_joules(row->dynamic_j);
	*cells++ = cell_format("%" PRIu64, row->calls);
	*cells++ = figure_duration(row->time_s);
	*cells++ = row->time_s > 0 ? cell_format("%.0f", row->power_w) : cell_format("-");
	*cells++ = cell_format("%s", row_timing_names[row->timing]);
	*cells++ = cell_format("%s", basis_names[row->basis]);
	if (totals->profile->by == BY_KERNEL)
		return strdup(row->name);
	return asprintf(&name, "%s%s%s", row->key, *row->name ? " " : "", row->name) < 0 ? NULL
											 : name;
}

static void print_rows(struct page *page, const struct totals *totals)
{
	static const char *const headings[] = {
		[BY_KERNEL] = "KERNEL",
		[BY_PROCESS] = "PROCESS",
		[BY_GPU] = "GPU",
	};
	const struct profile *profile = totals->profile;
	size_t count = profile->rows.count;
	struct grid grid = {
		.columns = {
			{ "JOULES" },
			{ "95%" },
			{ "SHARE", .drop_order = 2 },
			{ "DYNAMIC", .drop_order = 1 },
			{ "CALLS" },
			{ "TIME", .drop_order = totals->one_timing ? 0 : 3 },
			{ "WATTS" },
			{ "TIMING", .left_aligned = true, .hidden = totals->one_timing },
			{ "BASIS", .left_aligned = true },
		},
		.name_heading = headings[profile->by],
		.row_count = page->terminal && count > TERMINAL_ROWS + 1 ? TERMINAL_ROWS : count,
		.fill = fill_row,
		.data = totals,
	};
	double rest_j = 0;

	page_grid(page, &grid);
	for (size_t i = grid.row_count; i < count; i++)
		rest_j += profile->rows.items[i].energy_j;
	if (grid.row_count < count)
		page_paragraph(page,
			       "... and %zu more with %s J in all; a pipe or a file gets every row",
			       count - grid.row_count, figure_joules(rest_j).text);
}

static char *sensor_name(const struct totals *totals, const struct profile_sensor *sensor)
{
	char *name;

	return asprintf(&name, "%s%s%s", totals->several_hosts ? sensor->host : "",
			totals->several_hosts ? ":" : "", sensor->id) < 0
		       ? NULL
		       : name;
}

static char *fill_books(const void *data, size_t index, struct cell *cells)
{
	const struct totals *totals = data;
	const struct profile_sensor *sensor = &totals->profile->sensors.items[index];

	*cells++ = figure_joules(sensor->energy_j);
	*cells++ = figure_joules(sensor->kernels_j);
	*cells++ = figure_joules(sensor->others_j);
	*cells++ = figure_joules(sensor->idle_j);
	*cells++ = figure_joules(sensor->unattributed_j);
	return sensor_name(totals, sensor);
}

static void describe_sensor(struct page *page, const struct totals *totals,
			    const struct profile_sensor *sensor)
{
	char *name = sensor_name(totals, sensor), gpus[128] = "";
	const char *model = sensor->model ? sensor->model : "";
	size_t used = 0;

	for (size_t i = 0; i < sensor->gpus.count; i++) {
		const uint32_t *number = &sensor->gpus.items[i];

		if (used + sizeof("GPU 4294967295") < sizeof(gpus))
			used += sprintf(gpus + used, "%s%" PRIu32, used ? "+" : "GPU ", *number);
	}
	page->failed |= !name;
	if (name)
		page_paragraph(page, "%s: %s%s%s; %s every %.3g ms; baseline %.1f W (%s)", name,
			       used ? gpus : sensor->kind, *model ? ", " : "", model,
			       sensor->source, sensor->period_ms, sensor->baseline_w,
			       baseline_source_names[sensor->baseline_source]);
	free(name);
}

static void print_sensors(struct page *page, const struct totals *totals)
{
	struct grid grid = {
		.columns = { { "JOULES" },
			     { "= KERNELS" },
			     { "+ OTHERS" },
			     { "+ IDLE" },
			     { "+ UNATTRIBUTED" } },
		.name_heading = "SENSOR",
		.row_count = totals->profile->sensors.count,
		.fill = fill_books,
		.data = totals,
	};

	page_grid(page, &grid);
	fputc('\n', page->stream);
	for (size_t i = 0; i < totals->profile->sensors.count; i++)
		describe_sensor(page, totals, &totals->profile->sensors.items[i]);
}

static void print_capture(struct page *page, const int64_t tallies[TALLY_COUNT])
{
	int64_t launches = tallies[TALLY_LOST_LAUNCHES], samples = tallies[TALLY_LOST_SAMPLES];
	double cost_ns = (double)tallies[TALLY_PROBE_COST_NS] + tallies[TALLY_TIMESTAMP_COST_NS];

	page_paragraph(page, "Lost: %" PRId64 " launch%s, %" PRId64 " sample%s.", launches,
		       launches == 1 ? "" : "es", samples, plural(samples));
	if (tallies[TALLY_RING_ONLY_LAUNCHES])
		page_paragraph(page,
			       "Seen only in the ring, so with no thread: %" PRId64 " of %" PRId64
			       " launches.",
			       tallies[TALLY_RING_ONLY_LAUNCHES], tallies[TALLY_LAUNCHES]);
	if (tallies[TALLY_COMPARED_NS])
		page_paragraph(
			page,
			"Polled times differ from hardware times by %.1f%%, over %s of kernels.",
			100.0 * tallies[TALLY_DISAGREEMENT_NS] / tallies[TALLY_COMPARED_NS],
			figure_duration(tallies[TALLY_COMPARED_NS] / 1e9).text);
	if (tallies[TALLY_PROCESS_NS])
		page_paragraph(page, "Estimated slowdown of the launching threads: %.2f%%.",
			       100 * cost_ns / tallies[TALLY_PROCESS_NS]);
}

static struct totals add_up(const struct profile *profile)
{
	struct totals totals = { .profile = profile, .one_timing = true };

	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct profile_row *row = &profile->rows.items[i];

		totals.rows_j += row->energy_j;
		totals.one_timing &= row->timing == profile->rows.items->timing;
	}
	for (size_t i = 0; i < profile->sensors.count; i++)
		totals.several_hosts |=
			strcmp(profile->sensors.items[i].host, profile->sensors.items->host) != 0;
	return totals;
}

static void print_headline(struct page *page, const struct totals *totals)
{
	const struct profile *profile = totals->profile;
	const char *timing;
	uint64_t calls = 0;

	if (!profile->rows.count) {
		page_paragraph(page, "No kernels ran in %s.",
			       figure_duration(profile->duration_s).text);
		return;
	}
	for (size_t i = 0; i < profile->rows.count; i++)
		calls += profile->rows.items[i].calls;
	timing = row_timing_names[totals->one_timing ? profile->rows.items->timing : ROW_MIXED];
	page_paragraph(page, "%s J in %" PRIu64 " kernel call%s over %s (%s timing, method %s)",
		       figure_joules(totals->rows_j).text, calls, plural(calls),
		       figure_duration(profile->duration_s).text, timing, profile->method);
}

int table_print(const struct profile *profile, FILE *stream)
{
	struct page page = page_open(stream);
	struct totals totals = add_up(profile);

	print_headline(&page, &totals);
	fputc('\n', stream);
	if (profile->rows.count) {
		print_rows(&page, &totals);
		fputc('\n', stream);
	}
	if (profile->sensors.count)
		print_sensors(&page, &totals);
	print_capture(&page, profile->tallies);
	for (size_t i = 0; i < profile->warnings.count; i++)
		page_paragraph(&page, "Warning (%s): %s", profile->warnings.items[i].code,
			       profile->warnings.items[i].message);
	return page.failed ? -1 : 0;
}
