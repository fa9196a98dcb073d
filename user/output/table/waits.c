/* How long kernels waited for the GPU, and the GPU for them. */
#include <inttypes.h>
#include <math.h>

#include "output/table/sections.h"

static struct cell approximately(bool approximate, struct cell cell)
{
	return approximate ? cell_format("~%s", cell.text) : cell;
}

static struct cell delay(const struct row_waits *waits, double fraction)
{
	if (!waits->delay_us.count)
		return cell_format("?");
	return approximately(waits->approximate_calls,
			     figure_wait(distribution_quantile(&waits->delay_us, fraction) / 1e6));
}

static char *fill_row(const void *data, size_t index, struct cell *cells)
{
	const struct profile *profile = data;
	const struct profile_row *row = &profile->rows.items[index];
	const struct row_waits *waits = &row->waits;
	bool polled = row->timing != ROW_HARDWARE;

	*cells++ = cell_format("%" PRIu64, waits->delay_us.count);
	*cells++ = delay(waits, 0.5);
	*cells++ = delay(waits, 0.95);
	*cells++ = delay(waits, 1);
	*cells++ = approximately(polled, figure_wait(waits->gap_s));
	*cells++ = isnan(waits->gap_j) ? cell_format("?")
				       : approximately(polled, figure_joules(waits->gap_j));
	*cells++ = table_grid_range(row);
	return figure_row_name(profile, row);
}

void table_print_waits(struct page *page, const struct profile *profile)
{
	struct grid grid = {
		.columns = {
			{ "KNOWN" },
			{ "DELAY" },
			{ "P95" },
			{ "MOST", .drop_order = 1 },
			{ "GAP" },
			{ "GAP J" },
			{ "GRID", .hidden = !profile->split_by_grid },
		},
		.name_heading = figure_row_heading(profile),
		.row_count = table_row_count(page, profile, TERMINAL_ROWS),
		.fill = fill_row,
		.data = profile,
	};
	double gap_j = 0, idle_j = 0;
	bool known = false;

	array_for_each(sensor, &profile->sensors) {
		gap_j += sensor->gap_j;
		idle_j += sensor->idle_j;
		known |= sensor->gpus.count && profile_sensor_has_energy(sensor);
	}
	page_paragraph(page, "Idle between kernels: %s J, of %s J idle in all.",
		       figure_joules(known ? gap_j : NAN).text,
		       figure_joules(known ? idle_j : NAN).text);
	if (grid.row_count) {
		page_grid(page, &grid);
		page_note_rest(page, profile->rows.count - grid.row_count);
		page_paragraph(
			page,
			"DELAY is the median from submit to start, of the calls for which it is KNOWN. "
			"GAP is the GPU's idle time before the row's calls, and GAP J its baseline "
			"energy. ~ is approximate, and ? unknown.");
	}
	fputc('\n', page->stream);
}
