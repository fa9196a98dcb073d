/* A GPU process, as far as the poller's thread and the main thread share it. */
#ifndef CAPTURE_SUBJECT_H
#define CAPTURE_SUBJECT_H

#include <stdatomic.h>

#include "capture/memory.h"

/* Eight sockets in eight partitions each. */
#define MAX_GPUS 64

struct seen_kernel;
struct timeline_model;

struct subject {
	/* Fixed before the poller hears of it. */
	struct memory memory;
	uint32_t id; /* among those that the trace has met */
	bool in_scope;

	_Atomic int64_t probed_since_ns; /* 0 while its doorbells have no probe */
	_Atomic uint64_t packets, doorbells;
	_Atomic uint64_t doorbell_alarm; /* the main thread is woken when `doorbells` passes this */
	atomic_int queues;               /* that the poller holds; it may be freed at 0 */
	_Atomic pid_t stuck_thread;      /* a poller that is left behind in its memory, or 0 */
	atomic_bool stalled_poller;      /* whether there ever was one */
	atomic_bool left;                /* by the main thread */

	/* The poller's own. */
	struct timeline_model *models[MAX_GPUS];
	struct seen_kernel *seen;
	uint32_t queues_numbered;
	size_t journal_room;
};

/* True only the first time that it is asked about an address, and never after very many. */
bool subject_meet_kernel(struct subject *subject, uint64_t kernel_object);
void subject_close(struct subject *subject);

#endif
