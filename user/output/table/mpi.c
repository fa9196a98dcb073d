/* Where the ranks waited, and what their GPUs spent idle meanwhile. */
#include <inttypes.h>
#include <string.h>

#include "output/table/sections.h"

/* Of a job with thousands of ranks, JSON and CSV have the rest. */
#define MAX_LINES 200

struct line {
	const struct mpi_rank *rank;
	const struct mpi_wait *wait;
};

struct lines {
	ARRAY(struct line) all;
	bool several_hosts, several_jobs;
};

static char *fill_line(const void *data, size_t index, struct cell *cells)
{
	const struct lines *lines = data;
	const struct mpi_rank *rank = lines->all.items[index].rank;
	const struct mpi_wait *wait = lines->all.items[index].wait;
	bool job = lines->several_jobs && *rank->job, host = lines->several_hosts && *rank->host;
	char *name;

	cells[0] = rank->rank ? cell_format("%" PRIu32, rank->rank - 1) : cell_format("?");
	cells[1] = cell_format("%" PRIu32, rank->pid);
	cells[2] = figure_joules(wait->totals.idle_j);
	cells[3] = figure_wait(wait->totals.idle_s);
	cells[4] = figure_wait(wait->totals.time_s);
	cells[5] = cell_format("%" PRIu64, wait->totals.calls);
	if (asprintf(&name, "%s%s%s%s%s", wait->call, job ? " in job " : "", job ? rank->job : "",
		     host ? " on " : "", host ? rank->host : "") < 0)
		return NULL;
	return name;
}

static int compare_lines(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return mpi_totals_compare(&a->wait->totals, &b->wait->totals) ?: ORDER(a->rank, b->rank);
}

static bool list_lines(const mpi_rank_array *ranks, struct lines *lines)
{
	array_for_each(rank, ranks) {
		lines->several_hosts |= strcmp(rank->host, ranks->items->host) != 0;
		lines->several_jobs |= strcmp(rank->job, ranks->items->job) != 0;
		array_for_each(wait, &rank->waits)
			if (!array_push(&lines->all, ((struct line){ rank, wait })))
				return false;
	}
	if (lines->all.count)
		qsort(lines->all.items, lines->all.count, sizeof(struct line), compare_lines);
	return true;
}

void table_print_mpi(struct page *page, const struct profile *profile)
{
	size_t limit = profile->top ?: page->terminal ? TERMINAL_ROWS / 2 : MAX_LINES;
	struct mpi_totals sum = { 0 };
	struct lines lines = { 0 };
	struct grid grid = {
		.columns = { { "RANK" },
			     { "PID", .drop_order = 1 },
			     { "IDLE J" },
			     { "GPU IDLE" },
			     { "IN CALL" },
			     { "CALLS" } },
		.name_heading = "MPI CALL",
		.fill = fill_line,
		.data = &lines,
	};

	page->failed |= !list_lines(&profile->mpi_ranks, &lines);
	array_for_each(rank, &profile->mpi_ranks)
		mpi_totals_add(&sum, &rank->totals);
	page_paragraph(page, "GPUs spent %s J idle while %zu rank%s waited in MPI:",
		       figure_joules(sum.idle_j).text, profile->mpi_ranks.count,
		       plural(profile->mpi_ranks.count));
	grid.row_count = MIN(lines.all.count, limit);
	page_grid(page, &grid);
	if (lines.all.count > limit)
		page_paragraph(page, "%zu more; --top N or --format json shows them.",
			       lines.all.count - limit);
	fputc('\n', page->stream);
	array_free(&lines.all);
}
