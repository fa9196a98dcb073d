/* How unevenly each job's ranks share its kernels' energy and time. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "output/table/sections.h"

static char *fill_row(const void *data, size_t index, struct cell *cells)
{
	const struct imbalance *imbalance = data;
	const struct rank_spread *spread = index ? &imbalance->time_s : &imbalance->energy_j;
	struct cell (*figure)(double value) = index ? figure_duration : figure_joules;
	struct cell unknown = cell_format("?");
	bool known = !isnan(spread->mean);

	*cells++ = known ? figure(spread->least) : unknown;
	*cells++ = known ? cell_format("%" PRIu32, spread->least_rank) : unknown;
	*cells++ = known ? figure(spread->mean) : unknown;
	*cells++ = known ? figure(spread->most) : unknown;
	*cells++ = known ? cell_format("%" PRIu32, spread->most_rank) : unknown;
	*cells++ =
		isfinite(spread->excess) ? cell_format("+%.1f%%", 100 * spread->excess) : unknown;
	*cells++ = isfinite(spread->excess_low + spread->excess_high)
			   ? cell_format("%.1f to %.1f%%", 100 * spread->excess_low,
					 100 * spread->excess_high)
			   : cell_format("%s", "");
	return strdup(index ? "time" : "joules");
}

void table_print_imbalance(struct page *page, const struct profile *profile)
{
	array_for_each(imbalance, &profile->imbalances) {
		struct grid grid = {
			.columns = { { "LEAST" },
				     { "RANK" },
				     { "MEAN" },
				     { "MOST" },
				     { "RANK" },
				     { "OVER MEAN" },
				     { "95%", .drop_order = 1 } },
			.name_heading = "KERNELS'",
			.row_count = 2,
			.fill = fill_row,
			.data = imbalance,
		};

		page_paragraph(page, "Imbalance between %" PRIu64 " ranks%s%s:", imbalance->ranks,
			       *imbalance->job ? " of " : "", imbalance->job);
		page_grid(page, &grid);
		if (imbalance->absent_ranks)
			page_paragraph(page,
				       "Left out, with no kernel in these recordings: %" PRIu64
				       " rank%s.",
				       imbalance->absent_ranks, plural(imbalance->absent_ranks));
		fputc('\n', page->stream);
	}
}
