/* Running means of how long each kind of packet takes, in bounded memory. */
#ifndef CAPTURE_TIMELINE_DURATIONS_H
#define CAPTURE_TIMELINE_DURATIONS_H

#include <stdint.h>

struct duration;

struct durations {
	struct duration *by_kind;
	double total_ns, count;
};

/* Single measurements may be wildly off, as long as they are right on average. */
void durations_add(struct durations *durations, uint64_t kind, double ns);
double durations_mean_ns(const struct durations *durations, uint64_t kind);
void durations_clear(struct durations *durations);

#endif
