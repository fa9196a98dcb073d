#include "output/table/compare_choice.h"

#include <math.h>
#include <string.h>

#include "output/table/compare_cells.h"

static struct cell with_spread(const struct spread *spread)
{
	if (isnan(spread->deviation) || !(spread->mean > 0))
		return figure_joules(spread->mean);
	return cell_format("%s +-%.1f%%", figure_joules(spread->mean).text,
			   100 * spread->deviation / spread->mean);
}

static const char *standing(const struct comparison *comparison, size_t id)
{
	const struct compared_case *compared = &comparison->cases.items[id];

	if (id == comparison->choice.best)
		return comparison->choice.clear ? "best" : "best?";
	if (compared->too_slow)
		return compared->pareto ? "front, slow" : "slow";
	return compared->pareto ? "front" : "";
}

static char *fill_case(const void *data, size_t id, struct cell *cells)
{
	const struct comparison *comparison = data;
	const struct compared_case *compared = &comparison->cases.items[id];
	const struct outcome *first = &comparison->cases.items->total, *total = &compared->total;

	*cells++ = case_label(id);
	for (int metric = METRIC_TIME; metric <= METRIC_EDP; metric++) {
		*cells++ = with_spread(&total->spreads[metric]);
		*cells++ = id ? cell_marked_change(first, total, metric) : cell_format("- ");
	}
	*cells++ = cell_format("%s", standing(comparison, id));
	return strdup(compared->name);
}

void compare_print_choice(struct page *page, const struct comparison *comparison)
{
	struct grid grid = {
		.columns = { { " " },
			     { "TIME (s)" },
			     { "CHANGE " },
			     { "ENERGY (J)" },
			     { "CHANGE " },
			     { "E x T (J s)", .drop_order = 2 },
			     { "CHANGE ", .drop_order = 1 },
			     { "PARETO", .left_aligned = true } },
		.name_heading = "SETTING",
		.row_count = comparison->cases.count,
		.fill = fill_case,
		.data = comparison,
	};
	char *conclusion = compare_conclusion(comparison);

	page_grid(page, &grid);
	page_paragraph(
		page,
		"+- is the runs' standard deviation. On the front, nothing else is both faster and more frugal.");
	fputc('\n', page->stream);
	page->failed |= !conclusion;
	if (conclusion)
		page_paragraph(page, "%s", conclusion);
	fputc('\n', page->stream);
	free(conclusion);
}

static double fast_s(const struct compared_row *row)
{
	return row->outcomes[row->sensitivity.fast_case].spreads[METRIC_TIME].mean;
}

static int longest_first(const void *left, const void *right)
{
	const struct compared_row *a = left, *b = right;

	return ORDER(fast_s(b), fast_s(a)) ?: strcmp(a->name, b->name);
}

static char *fill_sensitivity(const void *rows, size_t index, struct cell *cells)
{
	const struct compared_row *row = (const struct compared_row *)rows + index;
	const struct sensitivity *found = &row->sensitivity;

	*cells++ = figure_duration(fast_s(row));
	*cells++ = cell_format("%.0f to %.0f", found->fast_mhz, found->slow_mhz);
	*cells++ = cell_format("%+.1f%%", 100 * found->slowdown);
	*cells++ = cell_format("%.2f", found->value);
	*cells++ = isnan(found->high) ? cell_format("-")
				      : cell_format("+-%.2f", found->high - found->value);
	*cells++ = cell_format("%s", response_names[found->response]);
	return strdup(row->name);
}

void compare_print_sensitivities(struct page *page, const struct comparison *comparison)
{
	ARRAY(struct compared_row) rows = { 0 };
	struct grid grid = {
		.columns = { { "TIME", .drop_order = 1 },
			     { "CLOCK (MHz)" },
			     { "SLOWER" },
			     { "SENSITIVITY" },
			     { "95%" },
			     { "FOLLOWS", .left_aligned = true } },
		.name_heading = "KERNEL",
		.fill = fill_sensitivity,
	};

	array_for_each(row, &comparison->rows)
		if (row->sensitivity.response != RESPONSE_UNKNOWN)
			page->failed |= !array_push(&rows, *row);
	if (!rows.count)
		return;
	qsort(rows.items, rows.count, sizeof(*rows.items), longest_first);
	grid.data = rows.items;
	grid.row_count = page->terminal ? MIN(rows.count, TERMINAL_KERNELS) : rows.count;
	page_grid(page, &grid);
	page_note_rest(page, rows.count - grid.row_count);
	page_paragraph(
		page,
		"At sensitivity 1 a kernel's time follows the clock in full; at 0 something else, such as memory, sets it.");
	fputc('\n', page->stream);
	array_free(&rows);
}
