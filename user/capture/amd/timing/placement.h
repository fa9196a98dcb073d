/* Estimates the starts and ends of a block of packets, inside the ranges that the polls give. */
#ifndef CAPTURE_AMD_TIMING_PLACEMENT_H
#define CAPTURE_AMD_TIMING_PLACEMENT_H

#include "capture/amd/timing/durations.h"
#include "capture/amd/timing/markers.h"
#include "capture/amd/timing/timed_packet.h"

/* The interval in which something happened. */
struct poll_range {
	int64_t low_ns, high_ns;
};

/* What the polls say about one packet. */
struct packet_bounds {
	struct poll_range published, end;
	struct poll_range ready; /* when the packet reached the head of the queue */

	/* Set while the durations are measured. */
	struct packet_classes classes;
	double measured_ns;
	bool found_empty; /* a poll found the queue empty just before this packet */

	/* Set while the chain is built. */
	bool has_gap; /* the queue may have been empty, so `ready` is an edge of its own */
	size_t edge;  /* the index of the packet's end in the chain; for an anchor, of its start */
};

/* Consecutive packets of one queue. The first `finished` of them are known to have ended. */
struct packet_block {
	struct timed_packet *packets;
	struct packet_bounds *bounds;
	size_t count, finished;
	uint64_t first; /* the index of packets[0] in the queue */
	struct marker_behaviour behaviour;
};

/* The end of the last packet placed, which one queue carries from block to block. */
struct placement {
	struct poll_range range;
	int64_t placed_ns;
	double variance;
	struct poll_range polled_end;    /* as the polls alone give it */
	uint64_t kinds[CONTEXT_PACKETS]; /* of the last packets, latest first */
	bool is_steady;                  /* the durations predicted the last block well */
};

/* A packet needs at most three edges: the end of a gap, and an anchor's start and end. */
#define PLACEMENT_EDGES(packets) (3 * (packets) + 1)

/*
 * Updates `durations` from the block's first `count` packets, and gives those packets their times.
 * `edges` must have room for PLACEMENT_EDGES(count). Returns false if memory runs out.
 */
bool placement_place(struct placement *placement, struct packet_block *block, size_t count,
		     struct durations *durations, struct chain_edge *edges);

#endif
