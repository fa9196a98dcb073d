/* Learns how long packets stay at the head of a queue, and how much of that is a wait to start. */
#ifndef CAPTURE_AMD_TIMING_DURATIONS_H
#define CAPTURE_AMD_TIMING_DURATIONS_H

#include <stdint.h>

#include "capture/amd/timing/chain.h"
#include "util/hash.h"

/* A position in a loop is identified by this many packets before it. */
#define CONTEXT_PACKETS 3
/* A difference of this many standard deviations is significant. */
#define SIGNIFICANT_SD 3

struct duration_sums {
	double calls, total_ns, squares;
};

/* The variance between calls is misfit / weight. */
struct duration_spread {
	double chi_square, weight, degrees;
};

/* A class of packets that probably take equally long. */
struct duration_class {
	UT_hash_handle hh;
	uint64_t key;
	struct duration_sums sums;
	struct duration_spread spread;
	/* The rest is used for kinds only. */
	double idle_ns, idle_calls; /* idle time before calls that may have found the queue empty */
	double shortest_ns, bounded_calls; /* an upper bound on the shortest of these calls */
	/* For a kind after a barrier: the same kind where it follows a kernel. */
	struct duration_class *without_barrier;
};

struct durations {
	struct duration_class *kinds, *positions;
	struct duration_spread relative; /* of all kinds, relative to the squared mean */
	struct duration_sums latencies;  /* of barriers submitted to an empty queue */
	double interval_ns;              /* the mean time between polls */
};

/* A packet's classes. `position` may be NULL. `predictor` is whichever of the two is used. */
struct packet_classes {
	struct duration_class *kind, *position, *predictor;
};

/* Empties a table that has grown too large, which invalidates all classes found before. */
void durations_begin_block(struct durations *durations);
/*
 * Finds a packet's classes. `before` holds the kinds of the previous packets, latest first. Returns
 * false if memory runs out.
 */
bool durations_find(struct durations *durations, uint64_t kind, const uint64_t *before,
		    struct packet_classes *classes);
void durations_clear(struct durations *durations);

/* Adds a measurement, which may be noisy but must be unbiased. A `calls` of -1 removes one. */
void durations_add(const struct packet_classes *classes, double ns, double calls);
/* Scales the sums down, so that they weigh no more than `memory` calls. */
void durations_decay(const struct packet_classes *classes, double memory);
/* Returns the distribution of the packet's duration, and sets `classes->predictor`. */
struct gaussian durations_predict(const struct durations *durations,
				  struct packet_classes *classes);
/* Returns the standard error of the predictor's mean. */
double durations_mean_error_ns(const struct durations *durations,
			       const struct packet_classes *classes);
/* Updates the predictor's variance from the packet's smoothed edge. */
void durations_add_spread(struct durations *durations, const struct packet_classes *classes,
			  const struct chain_edge *edge);

/* Adds a call that lasted at most `ns`. */
void durations_add_bound(const struct packet_classes *classes, double ns);
/* Returns about the shortest of many calls of this kind, or 0 if few have been seen. */
double durations_shortest_ns(const struct durations *durations, uint64_t kind);

/* Adds the time between two polls of a busy queue. */
void durations_add_interval(struct durations *durations, double ns);

void durations_add_idle(struct duration_class *kind, double ns);
double durations_idle_ns(const struct duration_class *kind);
/* Returns whether packets of this kind tend to find the queue empty. */
bool durations_is_starved(const struct duration_class *kind);

/*
 * The latency is the time from a doorbell on an empty queue to the start, for any packet.
 * durations_wait() refines it for one kind.
 */
void durations_add_latency(struct durations *durations, double ns);
struct gaussian durations_latency(const struct durations *durations);
struct gaussian durations_wait(const struct durations *durations, const struct duration_class *kind,
			       struct gaussian latency);

#endif
