/* Follows one AQL queue: packets go in from the ring and the probes, timed launches come out. */
#ifndef CAPTURE_AMD_QUEUE_QUEUE_H
#define CAPTURE_AMD_QUEUE_QUEUE_H

#include "capture/amd/queue/queue_output.h"
#include "capture/amd/queue/ring.h"

enum queue_activity {
	QUEUE_IDLE,
	QUEUE_BUSY,
	QUEUE_GONE,
};

struct queue;

struct queue *queue_new(const struct queue_spec *spec, const struct ring *ring,
			const struct queue_context *context);
/* Emits the remaining launches, and frees the queue. `gone`: the process no longer has it. */
void queue_close(struct queue *queue, bool gone);

/* A background queue matters only as busy or idle: its launches are merged, and no loss counts. */
void queue_set_background(struct queue *queue, bool background);
/* Some doorbell events were dropped, so a packet without one need not be part of a batch. */
void queue_note_lost_doorbells(struct queue *queue);

enum queue_activity queue_poll(struct queue *queue);
void queue_add_event(struct queue *queue, const struct packet_event *event);

/*
 * Returns a time before which none of the launches still to be emitted started. With
 * `parts_suffice`, the parts from queue_report_running() count as emitted.
 */
int64_t queue_complete_ns(const struct queue *queue, bool parts_suffice);
/* If one kernel has been running for long, adds the part since the last report to the batch. */
void queue_report_running(struct queue *queue);

/* Returns the mean time until the queue needs its next poll, if it is busy. */
int64_t queue_period_ns(const struct queue *queue);
/* Returns whether the queue's latest launches all had hardware times. */
bool queue_has_timestamps(const struct queue *queue);

const struct queue_spec *queue_spec(const struct queue *queue);
const struct ring *queue_ring(const struct queue *queue);

#endif
