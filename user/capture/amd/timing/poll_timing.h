/*
 * Estimates when a queue's packets ran, from polls of the GPU's progress. It reads no clock and no
 * other process. poll_timing.c explains the method.
 */
#ifndef CAPTURE_AMD_TIMING_POLL_TIMING_H
#define CAPTURE_AMD_TIMING_POLL_TIMING_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "capture/amd/timing/timed_packet.h"

/* One poll. The positions are packet indices, and never decrease from poll to poll. */
struct observation {
	int64_t from_ns, until_ns; /* the memory was read between these */
	uint64_t read_index;
	uint64_t header_index; /* one past the last packet whose header the GPU has invalidated */
	uint64_t published;    /* one past the last packet that the host has written */
	uint64_t finished; /* signals, read before the markers, show that all packets below ended */
};

enum poll_timing_urgency {
	POLL_TIMING_CAN_WAIT, /* place nothing until the markers' behaviour is known */
	POLL_TIMING_DUE,      /* place the finished packets on the evidence so far */
	POLL_TIMING_LAST,     /* no more polls will come: end running packets at the last poll */
};

/* The markers' behaviour and the durations of one process on one GPU, shared by its queues. */
struct poll_timing_model;
struct poll_timing;

struct poll_timing_model *poll_timing_model_new(void);
/* The same, for markers that are known to move when a packet ends. */
struct poll_timing_model *poll_timing_model_new_exact(void);
void poll_timing_model_free(struct poll_timing_model *model);

/* No packet of interest started before `origin_ns`. */
struct poll_timing *poll_timing_new(struct poll_timing_model *model, int64_t origin_ns);
void poll_timing_free(struct poll_timing *timing);

/* Adds a poll. Returns false if memory runs out. */
bool poll_timing_observe(struct poll_timing *timing, const struct observation *observation);

/* The queue's progress at the last poll: by the usable markers or, with none, by the signals. */
struct poll_timing_position {
	uint64_t trailing, leading; /* the markers */
	uint64_t unfinished;        /* the first packet that may be running */
	bool certain;               /* no later packet can be the running one instead */
	enum timing_check timing_check;
};

struct poll_timing_position poll_timing_position(const struct poll_timing *timing);

/* The mean time between the polls of a busy queue whose next edge may come at any moment. */
#define BUSY_POLL_NS (333 * NS_PER_US)
/* The same where the edges are predicted well. Each pause stays below POLLING_GUESSED_NS. */
#define STEADY_POLL_NS (760 * NS_PER_US)
/* The longest mean time between the polls of a busy queue. */
#define SPARSE_POLL_NS (2500 * NS_PER_US)

/*
 * Returns the mean time until a busy queue needs its next poll. `kind` is that of the packet at
 * the position's `unfinished`, or 0 if that is unknown.
 */
int64_t poll_timing_period_ns(struct poll_timing *timing, uint64_t kind);

/*
 * Returns a pause around this mean, given a uniform random `fraction` of 1. With even pauses, a
 * loop could lock in phase with the polls, and always be seen in the same kernel.
 */
static inline int64_t poll_pause_ns(int64_t period_ns, double fraction)
{
	return period_ns + llround((fraction - 0.5) * BUSY_POLL_NS);
}

/*
 * Gives times to as many as possible of `count` consecutive packets, starting at index `first`, and
 * returns how many. The next call must start with the first packet not placed. Blocks of some
 * hundred milliseconds work best, since durations are learned from a block before it is placed.
 */
size_t poll_timing_place(struct poll_timing *timing, struct timed_packet *packets, size_t count,
			 uint64_t first, enum poll_timing_urgency urgency);

#endif
