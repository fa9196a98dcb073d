/* Turns one queue's finished packets into launches in the poller's batch, with their best times. */
#ifndef CAPTURE_AMD_QUEUE_QUEUE_OUTPUT_H
#define CAPTURE_AMD_QUEUE_QUEUE_OUTPUT_H

#include "capture/amd/gpu_clock.h"
#include "capture/amd/poll_batch.h"
#include "capture/amd/polled_process.h"
#include "capture/amd/queue/unordered.h"
#include "capture/amd/timing/poll_timing.h"

/* What all queues of one poller share. */
struct queue_context {
	struct poll_batch *poll_batch;
	struct gpu_clock *clocks; /* by GPU */
	bool polled_only;         /* ignore kernels' hardware times */
};

struct queue_output {
	const struct queue_spec *spec;
	const struct queue_context *context;
	uint32_t number; /* of the queue, within its process */
	bool background, loads_code;
	uint64_t waited_end; /* packets below this may have waited for a signal */
	struct unordered unordered;
	int64_t kernel_start_ns, kernel_end_ns; /* of the last launch */
	uint64_t timed_in_a_row; /* how many of the latest launches had hardware times */
	uint64_t timestamps, bad_timestamps;
};

/* Launches of one kernel have the same kind if their grid sizes have the same highest bit. */
uint64_t queue_output_kind(const struct inflight_entry *entry);

/* Fills in the input of poll_timing_place(), with the hardware times that are plausible. */
void queue_output_prepare(struct queue_output *output, struct inflight_entry *entries,
			  struct timed_packet *packets, size_t count);

/* After placement, aligns each polled kernel with the hardware times of the adjacent kernels. */
void queue_output_align(const struct queue_output *output, const struct inflight_entry *entries,
			struct timed_packet *packets, size_t count);

/* Emits the launch of a placed packet. */
void queue_output_launch(struct queue_output *output, const struct inflight *inflight,
			 uint64_t index, struct timed_packet *packet);
/* Emits a part of the first unfinished kernel, which is still running. */
void queue_output_part(const struct queue_output *output,
		       const struct poll_timing_position *position,
		       const struct inflight_entry *entry, int64_t start_ns, int64_t end_ns);
/* Counts packets that were overwritten before they were read. */
void queue_output_count_lost(const struct queue_output *output, uint64_t packets);

#endif
