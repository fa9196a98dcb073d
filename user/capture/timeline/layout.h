/* Gives packets their starts and ends, inside the windows that the polls leave open. */
#ifndef CAPTURE_TIMELINE_LAYOUT_H
#define CAPTURE_TIMELINE_LAYOUT_H

#include "base/clock.h"
#include "capture/timeline/durations.h"
#include "capture/timeline/markers.h"

/* A wider window means that the poller was held up; it would only add noise to the durations. */
#define WIDE_NS (2 * NS_PER_MS)

struct window {
	int64_t low_ns, high_ns;
};

static inline int64_t middle(struct window window)
{
	return window.low_ns + (window.high_ns - window.low_ns) / 2;
}

static inline int64_t width(struct window window)
{
	return window.high_ns - window.low_ns;
}

struct bounds {
	struct window published, end;
	double mean_ns; /* of packets of its kind */
};

/* Consecutive packets, with what the polls say about each. */
struct block {
	struct timeline_packet *packets;
	struct bounds *bounds;
	size_t count, finished;
	uint64_t first;          /* the index of packets[0] in the queue */
	int64_t placed_until_ns; /* the end of the last packet placed, perhaps in an earlier block
				  */
};

/* Batches of different make-up tell the kinds apart, a little more with each of several rounds. */
void layout_learn_from_batches(const struct block *block, size_t count,
			       struct durations *durations);
/* Places the first `count` packets. */
void layout_place(struct block *block, size_t count, const struct marker_habits *habits);

#endif
