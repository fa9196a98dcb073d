/* Decides when a process can afford a probe on every launch. Pure. */
#ifndef CAPTURE_GOVERNOR_H
#define CAPTURE_GOVERNOR_H

#include <stdbool.h>
#include <stdint.h>

struct governor {
	double budget; /* the share of the time that probes may take */
	double launch_cost_ns;
	double credit_ns, spent_ns;
	bool probing;
	int64_t updated_ns, window_ns;
	uint64_t packets, window_packets;
};

struct governor governor_start(double budget, double launch_cost_ns, int64_t now_ns);

/* `packets` is the process's total so far. Afterwards `probing` says what should be. */
void governor_update(struct governor *governor, uint64_t packets, int64_t now_ns);
/* The total at which the credit runs out. */
uint64_t governor_limit(const struct governor *governor);

#endif
