#include "output/json/sections.h"

static int fill_totals(json_t *object, const struct mpi_totals *totals)
{
	return set_integer(object, "calls", (json_int_t)totals->calls) ||
	       set_real(object, "time_s", totals->time_s) ||
	       set_real(object, "idle_s", totals->idle_s) ||
	       set_real(object, "idle_j", totals->idle_j);
}

static int fill_rank(json_t *object, const struct mpi_rank *rank)
{
	int failed = set_count_or_null(object, "rank", rank->rank - 1, rank->rank);
	json_t *waits;

	failed |= set_text(object, "job", rank->job);
	failed |= set_text(object, "host", rank->host);
	failed |= set_integer(object, "pid", rank->pid);
	failed |= set_text(object, "command", rank->command);
	failed |= fill_totals(object, &rank->totals);
	waits = set_child(object, "waits", json_array());
	array_for_each(wait, &rank->waits) {
		json_t *entry = append_object(waits);

		failed |= set_text(entry, "call", wait->call) || fill_totals(entry, &wait->totals);
	}
	return failed || !waits;
}

int json_add_mpi(json_t *root, const struct profile *profile)
{
	json_t *ranks = profile->mpi_ranks.count ? set_child(root, "mpi", json_array()) : NULL;
	int failed = 0;

	array_for_each(rank, &profile->mpi_ranks)
		failed |= fill_rank(append_object(ranks), rank);
	return failed;
}
