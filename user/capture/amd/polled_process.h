/* The state of a GPU process that the poller's thread and the main thread share. */
#ifndef CAPTURE_AMD_POLLED_PROCESS_H
#define CAPTURE_AMD_POLLED_PROCESS_H

#include <pthread.h>
#include <stdatomic.h>

#include "capture/amd/code/load_history.h"
#include "capture/amd/copy/address_map.h"
#include "capture/process/capture_options.h"
#include "capture/process/memory.h"

struct seen_kernel;
struct poll_timing_model;

/* How soon the poller needs a new address map, for the directions of copies. */
enum map_need {
	MAP_NOT_NEEDED,
	MAP_ROUTINE,
	MAP_URGENT,
};

struct polled_process {
	/* Constant once the poller has a queue of the process. */
	struct memory memory;
	uint32_t id; /* unique within the trace */
	bool in_scope;

	_Atomic int64_t probed_since_ns; /* 0 while the doorbell probe is not attached */
	_Atomic uint64_t packets, doorbells;
	_Atomic uint64_t doorbell_limit; /* the main thread is woken when `doorbells` passes this */
	_Atomic int64_t busy_until_ns;   /* about when one of its queues will run out of work */
	atomic_int queues;          /* how many the poller holds; at 0 the process may be freed */
	_Atomic pid_t stuck_thread; /* a poller thread that is blocked reading this process, or 0 */
	atomic_bool stalled_poller; /* a poller thread has blocked on this process at some time */
	atomic_bool left;           /* the main thread has stopped tracing the process */
	_Atomic enum map_need map_need;
	struct address_map *_Atomic new_map; /* one that the poller has not taken yet */

	pthread_mutex_t lock; /* guards `loads` */
	struct loads loads;   /* code loads that the main thread has not collected */

	/* Used by the poller's thread only. */
	bool has_news; /* a code load or a need for a map, for which to wake the main thread */
	int64_t working_until_ns; /* until then, a queue is taken to have unfinished packets */
	struct address_map *map;
	struct poll_timing_model *models[MAX_GPUS];
	struct seen_kernel *seen;
	uint32_t queues_numbered, copy_queues_numbered;
	size_t inflight_capacity;
};

/* The buffer of an SDMA queue. */
struct copy_ring {
	uint64_t address;
	uint32_t bytes;
};

/* Identifies one of the process's queues. */
struct queue_spec {
	struct polled_process *polled;
	uint64_t address;
	uint32_t gpu;       /* in the catalog */
	int64_t created_ns; /* or an earlier time; 0 for a queue that is older than the trace */
	struct copy_ring
		copy_ring; /* only of an SDMA queue; `address` is then its write pointer's */
};

/* Returns true the first time that an address is added. Returns false once the set is full. */
bool polled_process_add_kernel(struct polled_process *polled, uint64_t kernel_object);
/* Records that a code object was loaded between these times. */
void polled_process_note_load(struct polled_process *polled, int64_t from_ns, int64_t until_ns);
/* Returns the loads recorded since the last call. */
struct loads polled_process_take_loads(struct polled_process *polled);
/* Asks the main thread for a new address map, unless the process is a neighbour. */
void polled_process_want_map(struct polled_process *polled, bool urgent);
/* Returns the latest address map, or NULL. It is valid until the next call. */
const struct address_map *polled_process_take_map(struct polled_process *polled);
void polled_process_close(struct polled_process *polled);

#endif
