#include "capture/timeline_durations.h"

#include "base/array.h"
#include "base/hash.h"

#define MAX_KINDS 16384
/* Older measurements fade once there are this many, since kernels change with their data. */
#define MEMORY 8192
/* Nothing passes the command processor faster. */
#define SHORTEST_NS 1000.0
/* Stands in until something is measured. Only ratios matter where packets fill the time. */
#define FIRST_GUESS_NS 20000.0

struct duration {
	uint64_t kind;
	double total_ns, count;
	UT_hash_handle hh;
};

static void accumulate(double *total_ns, double *count, double ns)
{
	*total_ns += ns;
	if (++*count < MEMORY)
		return;
	*total_ns /= 2;
	*count /= 2;
}

void durations_add(struct durations *durations, uint64_t kind, double ns)
{
	struct duration *duration;

	if (!kind)
		return;
	HASH_FIND(hh, durations->by_kind, &kind, sizeof(kind), duration);
	if (!duration) {
		if (HASH_COUNT(durations->by_kind) >= MAX_KINDS)
			durations_clear(durations);
		duration = calloc(1, sizeof(*duration));
		if (!duration)
			return;
		duration->kind = kind;
		HASH_ADD(hh, durations->by_kind, kind, sizeof(kind), duration);
		if (!hash_added(duration)) {
			free(duration);
			return;
		}
	}
	accumulate(&duration->total_ns, &duration->count, ns);
	accumulate(&durations->total_ns, &durations->count, ns);
}

double durations_mean_ns(const struct durations *durations, uint64_t kind)
{
	double typical_ns =
		durations->count ? durations->total_ns / durations->count : FIRST_GUESS_NS;
	struct duration *duration;

	if (!kind)
		return SHORTEST_NS;
	HASH_FIND(hh, durations->by_kind, &kind, sizeof(kind), duration);
	if (!duration)
		return MAX(typical_ns, SHORTEST_NS);
	/* A kind that no poll has caught running is short, but not nothing. */
	if (duration->total_ns <= 0)
		return MAX(MIN(typical_ns, FIRST_GUESS_NS) / duration->count, SHORTEST_NS);
	return MAX(duration->total_ns / duration->count, SHORTEST_NS);
}

void durations_clear(struct durations *durations)
{
	hash_free_all(durations->by_kind, free);
}
