/* The poller's queues: opens new ones, gives each its probe events, and closes those that are gone.
 */
#ifndef CAPTURE_AMD_WATCHLIST_H
#define CAPTURE_AMD_WATCHLIST_H

#include "capture/amd/copy/copy_queue.h"
#include "capture/amd/queue/queue.h"
#include "capture/bpf/probes.h"
#include "model/catalog.h"

struct watched_queue {
	struct queue_spec spec;
	struct queue *queue;       /* an AQL queue, or NULL */
	struct copy_queue *copies; /* else an SDMA queue */
	int64_t polled_ns, busy_ns, longest_idle_ns;
	double fraction;  /* for poll_pause_ns() */
	bool gone, dense; /* dense: it had many new packets at its last poll */
	/* When the queue was last seen without work, and its read index then. */
	int64_t empty_ns;
	uint64_t empty_index;
};

/* A queue that the main thread has reported, and that could not be opened yet. */
struct pending_queue {
	struct queue_spec spec;
	int64_t since_ns;
};

struct watchlist {
	struct probes *probes;   /* or NULL */
	const uint32_t *sensors; /* by GPU */
	struct queue_context context;
	ARRAY(struct watched_queue) watched;
	ARRAY(struct pending_queue) pending;
	ARRAY(struct packet_event) unmatched; /* events of queues that are not watched yet */
	/*
	 * One item for each queue that was closed or given up. Its process may be freed only after
	 * its last launches are published, so the poller lowers the count of its queues then.
	 */
	ARRAY(struct polled_process *) released;
	struct polled_process *reading; /* the process whose memory was read last */
	bool sensor_in_scope[MAX_GPUS];
	uint64_t dropped_events;
};

/* Opens the pending queues that are fully created by now, and gives up those that never will be. */
void watchlist_open_pending(struct watchlist *list, int64_t now_ns, bool last_chance);
/* Closes the queues that are gone, or all queues. */
void watchlist_close_queues(struct watchlist *list, bool all);
void watchlist_free(struct watchlist *list);

void watchlist_read_events(struct watchlist *list);
/* Drops the events whose queue was not opened in time. */
void watchlist_expire_events(struct watchlist *list, int64_t now_ns);
/* Counts the events that found their buffer full, and tells the queues. */
void watchlist_check_dropped_events(struct watchlist *list);

/*
 * Call it before each read, so that a read that never returns is blamed on the right process.
 * Returns false while an earlier read of that process is stuck.
 */
bool watchlist_begin_read(struct watchlist *list, struct polled_process *polled);

#endif
