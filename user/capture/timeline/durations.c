#include "capture/timeline/durations.h"

#include "base/array.h"
#include "base/hash.h"

#define MAX_KINDS 16384
/* Older measurements fade once there are this many, since kernels change with their data. */
#define MEMORY 8192
/* What is kept of them each time that proposals are added. */
#define KEPT_OF_ROUNDS 0.5
/* Nothing passes the command processor faster. */
#define SHORTEST_NS 1000.0
/* Stands in until something is measured. Only ratios matter where packets fill the time. */
#define FIRST_GUESS_NS 20000.0

struct duration {
	uint64_t kind;
	double total_ns, count;
	double proposed_ns, proposed_count; /* in this round */
	double trial_ns, trial_count;       /* from the last one */
	UT_hash_handle hh;
};

static void accumulate(double *total_ns, double *count, double ns, double calls)
{
	*total_ns += ns;
	*count += calls;
	if (*count < MEMORY)
		return;
	*total_ns /= 2;
	*count /= 2;
}

/* NULL for what is not a kernel, or when memory runs out. */
static struct duration *find_or_add(struct durations *durations, uint64_t kind)
{
	struct duration *duration;

	if (!kind)
		return NULL;
	HASH_FIND(hh, durations->by_kind, &kind, sizeof(kind), duration);
	if (duration)
		return duration;
	if (HASH_COUNT(durations->by_kind) >= MAX_KINDS)
		durations_clear(durations);
	duration = calloc(1, sizeof(*duration));
	if (!duration)
		return NULL;
	duration->kind = kind;
	HASH_ADD(hh, durations->by_kind, kind, sizeof(kind), duration);
	if (hash_added(duration))
		return duration;
	free(duration);
	return NULL;
}

static void add(struct durations *durations, struct duration *duration, double ns, double calls)
{
	accumulate(&duration->total_ns, &duration->count, ns, calls);
	accumulate(&durations->total_ns, &durations->count, ns, calls);
}

void durations_add(struct durations *durations, uint64_t kind, double ns)
{
	struct duration *duration = find_or_add(durations, kind);

	if (duration)
		add(durations, duration, ns, 1);
}

void durations_propose(struct durations *durations, uint64_t kind, double ns)
{
	struct duration *duration = find_or_add(durations, kind);

	if (!duration)
		return;
	duration->proposed_ns += ns;
	duration->proposed_count++;
}

void durations_end_round(struct durations *durations, bool last)
{
	for (struct duration *duration = durations->by_kind; duration;
	     duration = duration->hh.next) {
		if (last && duration->proposed_count > 0) {
			/* Old evidence came from worse means, and would hold the new ones back. */
			duration->total_ns *= KEPT_OF_ROUNDS;
			duration->count *= KEPT_OF_ROUNDS;
			add(durations, duration, duration->proposed_ns, duration->proposed_count);
		}
		duration->trial_ns = last ? 0 : duration->proposed_ns;
		duration->trial_count = last ? 0 : duration->proposed_count;
		duration->proposed_ns = duration->proposed_count = 0;
	}
}

double durations_mean_ns(const struct durations *durations, uint64_t kind)
{
	double typical_ns =
		durations->count ? durations->total_ns / durations->count : FIRST_GUESS_NS;
	struct duration *duration;
	double total_ns, count;

	if (!kind)
		return SHORTEST_NS;
	HASH_FIND(hh, durations->by_kind, &kind, sizeof(kind), duration);
	if (!duration || duration->count + duration->trial_count == 0)
		return MAX(typical_ns, SHORTEST_NS);
	count = duration->count + duration->trial_count;
	total_ns = duration->total_ns + duration->trial_ns;
	/* A kind that no poll has caught running is short, but not nothing. */
	if (total_ns <= 0)
		total_ns = MIN(typical_ns, FIRST_GUESS_NS);
	return MAX(total_ns / count, SHORTEST_NS);
}

void durations_clear(struct durations *durations)
{
	hash_free_all(durations->by_kind, free);
}
