/*
 * Keeps the table of in-flight packets, and matches doorbells and timestamps to them.
 *
 * The GPU writes a packet's start and end into its completion signal. But runtimes reuse signals,
 * so the timestamps that a poll reads may be unfinished, or belong to a later packet. The read
 * index and the headers cannot decide that, since they may be any distance from the running packet.
 * Only the signals are used:
 *
 *  - A packet has ended if its signal has fired, or if that of a later packet with the barrier bit
 *    has. It has also ended if its signal has new timestamps and is armed again for a later packet.
 *  - The timestamps are the packet's own if the signal's next user cannot have started when they
 *    were read: either that packet had not been submitted, or one before it was still pending after
 *    the read.
 */
#include "capture/amd/queue/inflight.h"

#include <string.h>

#include "util/hash.h"

/* Newer HIP rings the doorbell once for up to this many packets of a graph. */
#define MAX_BATCH 256
#define MAX_SIGNALS 65536
/* Special slot hashes. Those of real bodies are odd. */
#define HASH_UNKNOWN 0
#define HASH_OF_NO_BODY 2

/* The latest packet that uses a signal. */
struct signal_use {
	uint64_t signal, index;
	UT_hash_handle hh;
};

void inflight_track_slots(struct inflight *inflight, uint32_t ring_size)
{
	inflight->slot_hashes =
		ring_size ? calloc(ring_size, sizeof(*inflight->slot_hashes)) : NULL;
	inflight->ring_size = ring_size;
}

static void set_slot_hash(struct inflight *inflight, uint64_t index, uint16_t hash)
{
	if (inflight->slot_hashes)
		inflight->slot_hashes[index & (inflight->ring_size - 1)] = hash;
}

void inflight_remember_slot(struct inflight *inflight, uint64_t index,
			    const struct aql_packet *packet)
{
	set_slot_hash(inflight, index, packet ? packet_body_hash(packet) : HASH_UNKNOWN);
}

void inflight_assume_slot_changed(struct inflight *inflight, uint64_t index)
{
	set_slot_hash(inflight, index, HASH_OF_NO_BODY);
}

bool inflight_slot_changed(const struct inflight *inflight, uint64_t index,
			   const struct aql_packet *packet)
{
	uint16_t hash = HASH_UNKNOWN;

	if (index < inflight->ring_size)
		hash = packet_body_hash(&(struct aql_packet){ 0 });
	else if (inflight->slot_hashes)
		hash = inflight->slot_hashes[index & (inflight->ring_size - 1)];
	return hash != HASH_UNKNOWN && hash != (uint16_t)packet_body_hash(packet);
}

void inflight_restart(struct inflight *inflight, uint64_t first)
{
	inflight->entries.count = 0;
	inflight->first = inflight->unread = inflight->published = inflight->unsignalled = first;
	inflight->limit_from = first;
	if (inflight->slot_hashes)
		memset(inflight->slot_hashes, HASH_UNKNOWN,
		       inflight->ring_size * sizeof(*inflight->slot_hashes));
	hash_free_all(inflight->signal_uses, free);
}

void inflight_free(struct inflight *inflight)
{
	free(inflight->slot_hashes);
	inflight->slot_hashes = NULL;
	inflight_restart(inflight, 0);
	if (inflight->shared)
		*inflight->shared -= inflight->entries.capacity;
	array_free(&inflight->entries);
}

static bool reserve_entries(struct inflight *inflight, size_t count)
{
	size_t before = inflight->entries.capacity;

	if (count <= before)
		return true;
	if ((inflight->shared && *inflight->shared + count - before > INFLIGHT_MAX_SHARED) ||
	    !array_reserve(&inflight->entries, count))
		return false;
	if (inflight->shared)
		*inflight->shared += inflight->entries.capacity - before;
	return true;
}

bool inflight_extend(struct inflight *inflight, uint64_t end)
{
	if (end <= inflight_end(inflight))
		return true;
	if (end - inflight->first > INFLIGHT_MAX_ENTRIES ||
	    !reserve_entries(inflight, end - inflight->first))
		return false;
	memset(inflight->entries.items + inflight->entries.count, 0,
	       (end - inflight_end(inflight)) * sizeof(struct inflight_entry));
	while (inflight_end(inflight) < end)
		inflight->entries.items[inflight->entries.count++].earliest_ns =
			inflight->polled_ns;
	return true;
}

void inflight_drop(struct inflight *inflight, size_t count)
{
	if (!count)
		return;
	inflight->entries.count -= count;
	inflight->first += count;
	inflight->unsignalled = MAX(inflight->unsignalled, inflight->first);
	memmove(inflight->entries.items, inflight->entries.items + count,
		inflight->entries.count * sizeof(struct inflight_entry));
}

static void set_state(struct inflight *inflight, uint64_t index, enum inflight_state state)
{
	const struct inflight_entry *entry;

	inflight_get(inflight, index)->state = state;
	inflight->published = MAX(inflight->published, index + 1);
	while ((entry = inflight_get(inflight, inflight->unread)) && entry->state != ENTRY_UNREAD)
		inflight->unread++;
}

/* Links the packets that use one signal, since its timestamps last only until the next use. */
static void link_signal(struct inflight *inflight, uint64_t index, struct inflight_entry *entry)
{
	struct signal_use *use;
	struct inflight_entry *previous;

	HASH_FIND(hh, inflight->signal_uses, &entry->signal, sizeof(entry->signal), use);
	if (use && use->index > index) {
		entry->next_use = use->index;
	} else if (use) {
		previous = inflight_get(inflight, use->index);
		if (previous)
			previous->next_use = index;
		use->index = index;
	} else {
		if (HASH_COUNT(inflight->signal_uses) >= MAX_SIGNALS)
			hash_free_all(inflight->signal_uses, free);
		use = malloc(sizeof(*use));
		if (!use)
			return;
		*use = (struct signal_use){ .signal = entry->signal, .index = index };
		HASH_ADD(hh, inflight->signal_uses, signal, sizeof(use->signal), use);
		if (!hash_added(use))
			free(use);
	}
}

static void store_body(struct inflight *inflight, uint64_t index, const struct aql_packet *packet)
{
	struct inflight_entry *entry = inflight_get(inflight, index);
	uint64_t signal = signal_address(packet->completion_signal);

	inflight_remember_slot(inflight, index, packet);
	if (entry->guessed)
		entry->body = packet_body_hash(packet);
	packet_decode(packet, &entry->dispatch);
	if (signal == entry->signal)
		return;
	/* What was recorded so far is about the signal in the slot's previous lap. */
	entry->start_ticks = entry->end_ticks = entry->next_use = 0;
	entry->completed = entry->has_new_ticks = false;
	entry->signal = signal;
	entry->signal_pending = signal;
	if (signal) {
		inflight->unsignalled = MIN(inflight->unsignalled, index);
		link_signal(inflight, index, entry);
	}
}

void inflight_revise(struct inflight *inflight, uint64_t index, const struct aql_packet *packet)
{
	if (inflight_get(inflight, index)->body != packet_body_hash(packet))
		store_body(inflight, index, packet);
}

void inflight_record(struct inflight *inflight, uint64_t index, const struct aql_packet *packet)
{
	struct inflight_entry *entry = inflight_get(inflight, index);

	if (!entry || entry->state == ENTRY_READ)
		return;
	store_body(inflight, index, packet);
	entry->ordered = packet_is_ordered(packet, &inflight->unordered_bits);
	set_state(inflight, index, ENTRY_READ);
}

void inflight_mark_lost(struct inflight *inflight, uint64_t index)
{
	struct inflight_entry *entry = inflight_get(inflight, index);

	if (!entry || entry->state != ENTRY_UNREAD)
		return;
	set_state(inflight, index, ENTRY_LOST);
	inflight_remember_slot(inflight, index, NULL);
	/* The lost packet may have reused the signal of any packet before it. */
	for (; inflight->unsignalled < index; inflight->unsignalled++)
		inflight_get(inflight, inflight->unsignalled)->signal_pending = false;
}

static void set_submitter(struct inflight_entry *entry, const struct packet_event *event)
{
	entry->submit_ns = event->event.time_ns;
	entry->thread = event->doorbell.thread;
	entry->api = event->doorbell.api;
}

/*
 * Gives the event's thread and time to the packets on one side that have no doorbell of their own.
 * A doorbell that is reported later for one of them overrides this.
 */
static void set_batch_submitter(struct inflight *inflight, const struct packet_event *event,
				int direction)
{
	for (int distance = 1; distance < MAX_BATCH; distance++) {
		uint64_t index = event->index + (int64_t)direction * distance;
		struct inflight_entry *entry = inflight_get(inflight, index);

		if (!entry || entry->submit_ns || index < inflight->probed_from ||
		    index >= event->write_index)
			break;
		set_submitter(entry, event);
	}
}

void inflight_add_doorbell(struct inflight *inflight, const struct packet_event *event)
{
	uint64_t index = event->index;
	struct inflight_entry *entry;

	if (index >= event->write_index || !inflight_extend(inflight, index + 1))
		return;
	entry = inflight_get(inflight, index);
	if (!entry)
		return;
	set_submitter(entry, event);
	entry->has_doorbell = true;
	/* A batch's doorbell names its last packet or, in some releases, its first. */
	set_batch_submitter(inflight, event, -1);
	if (event->doorbell.next_is_published &&
	    inflight_extend(inflight, MIN(event->write_index, index + MAX_BATCH)))
		set_batch_submitter(inflight, event, 1);
}

void inflight_begin_readings(struct inflight *inflight)
{
	inflight->old_ticks = inflight->latest_ticks;
	inflight->found_pending = false;
}

/* Packet `pending` had not ended when earlier signals were read, so no later one had started. */
static void limit_last_started(struct inflight *inflight, uint64_t pending)
{
	for (uint64_t index = MAX(inflight->limit_from, inflight->first); index < pending;
	     index++) {
		struct inflight_entry *entry = inflight_get(inflight, index);

		entry->last_started = MIN(entry->last_started, pending);
	}
	inflight->limit_from = inflight->unsignalled;
	inflight->found_pending = true;
}

static void mark_completed(struct inflight *inflight, uint64_t index, struct inflight_entry *entry)
{
	entry->completed = true;
	if (entry->ordered)
		inflight->finished = MAX(inflight->finished, index + 1);
	/* A packet without the barrier bit says nothing about the kernels and signals before it. */
	for (index = MAX(inflight->finished, inflight->first); index < inflight->unread; index++) {
		entry = inflight_get(inflight, index);
		if (entry->completed)
			inflight->finished = index + 1;
		else if (entry->signal || entry->dispatch.kernel_object ||
			 entry->state != ENTRY_READ)
			break;
	}
}

bool inflight_add_signal(struct inflight *inflight, uint64_t index,
			 const struct signal_reading *reading)
{
	struct inflight_entry *entry = inflight_get(inflight, index);
	/* Rearming a signal leaves its old timestamps in place. */
	bool is_new = reading->end_ticks > inflight->old_ticks;

	if (!entry || !entry->signal_pending)
		return true;
	entry->has_new_ticks |= is_new;
	if (reading->value <= 0 ||
	    (reading->value == 1 && entry->has_new_ticks && entry->next_use)) {
		mark_completed(inflight, index, entry);
	} else if (index >= inflight->finished) {
		/* The host may have rearmed the signal for a packet that is not written yet. */
		if (is_new || (entry->next_use && reading->value == 1))
			return true;
		if (!inflight->found_pending)
			limit_last_started(inflight, index);
		return false;
	}
	entry->signal_pending = false;
	entry->start_ticks = reading->start_ticks;
	entry->end_ticks = reading->end_ticks;
	entry->ticks_read_ns = reading->time_ns;
	entry->last_started = reading->write_index_after - 1;
	inflight->latest_ticks = MAX(inflight->latest_ticks, reading->end_ticks);
	return true;
}

bool inflight_has_ticks(const struct inflight_entry *entry)
{
	return !entry->dispatch.untimed && entry->start_ticks &&
	       entry->start_ticks <= entry->end_ticks &&
	       (!entry->next_use || entry->next_use > entry->last_started);
}
