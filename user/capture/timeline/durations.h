/* Running means of how long each kind of packet takes, in bounded memory. */
#ifndef CAPTURE_TIMELINE_DURATIONS_H
#define CAPTURE_TIMELINE_DURATIONS_H

#include <stdbool.h>
#include <stdint.h>

struct duration;

struct durations {
	struct duration *by_kind;
	double total_ns, count;
};

/* Single measurements may be wildly off, as long as they are right on average. */
void durations_add(struct durations *durations, uint64_t kind, double ns);
/*
 * For measurements that depend on the means themselves. Those proposed in one round count from its
 * end, in place of the last round's, and for good if it is the `last`.
 */
void durations_propose(struct durations *durations, uint64_t kind, double ns);
void durations_end_round(struct durations *durations, bool last);
double durations_mean_ns(const struct durations *durations, uint64_t kind);
void durations_clear(struct durations *durations);

#endif
