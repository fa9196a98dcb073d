/*
 * The ring is a log: a finished packet loses its header but keeps its body until the slot is used
 * again. Reading it exactly takes care, since the write index moves before a packet is written,
 * several threads hold slots at once, and a producer that waits for room has already moved it.
 *
 *  - A slot is looked at only once the GPU is well past its previous packet.
 *  - It holds a whole packet if the read index had passed it, or if its header was valid in a
 *    first copy. The second copy is then taken: the first may have been torn.
 *  - Any other slot is left for later, without holding up those behind it.
 *  - The indices are read again afterwards. If a producer could have reused the slot by then, the
 *    packet is lost, and is counted as lost.
 */
#include "capture/ring.h"

#include <stddef.h>

#include "base/clock.h"

#define CHUNK_PACKETS 512
/* Headers may trail the read index, or lead it, by up to this many packets. */
#define HEADERS_BEHIND 8
#define HEADERS_AHEAD 16

bool ring_looks_like_queue(const struct rocr_queue *queue)
{
	uint32_t size = queue->head.size;

	return queue->read_index_offset == ROCR_READ_INDEX_OFFSET && queue->head.ring &&
	       queue->head.doorbell && size >= 2 && size <= RING_MAX_PACKETS &&
	       !(size & (size - 1));
}

bool ring_open(struct ring *ring, const struct memory *memory, uint64_t queue, uint64_t *doorbell)
{
	struct rocr_signal signal;
	struct rocr_queue state;

	/* A profiler's proxy queue fails this test; the real one behind it passes. */
	if (!memory_read(memory, queue, &state, sizeof(state)) || !ring_looks_like_queue(&state) ||
	    !memory_read(memory, state.head.doorbell, &signal, sizeof(signal)) ||
	    (signal.kind != SIGNAL_DOORBELL && signal.kind != SIGNAL_LEGACY_DOORBELL) ||
	    signal.queue != queue)
		return false;
	*ring = (struct ring){
		.memory = memory,
		.queue = queue,
		.id = state.head.id,
		.slots = state.head.ring,
		.size = state.head.size,
	};
	*doorbell = signal.value;
	return true;
}

static struct memory_piece queue_piece(const struct ring *ring, struct rocr_queue *state)
{
	return (struct memory_piece){ ring->queue, state, sizeof(*state) };
}

/* Appends the one or two pieces that hold `count` packets from `first` on. */
static size_t add_slots(const struct ring *ring, struct memory_piece *pieces, size_t used,
			uint64_t first, size_t count, struct aql_packet *packets)
{
	size_t slot = first & (ring->size - 1), before_wrap = MIN(count, ring->size - slot);

	pieces[used++] = (struct memory_piece){ ring->slots + slot * sizeof(*packets), packets,
						before_wrap * sizeof(*packets) };
	if (count > before_wrap)
		pieces[used++] = (struct memory_piece){ ring->slots, packets + before_wrap,
							(count - before_wrap) * sizeof(*packets) };
	return used;
}

static bool is_same_queue(const struct ring *ring, const struct rocr_queue *state)
{
	return ring_looks_like_queue(state) && state->head.id == ring->id &&
	       state->head.ring == ring->slots && state->head.size == ring->size &&
	       state->head.write_index >= ring->write_index &&
	       state->head.write_index <= INT64_MAX && state->read_index <= INT64_MAX;
}

static bool take_indices(struct ring *ring, const struct rocr_queue *state)
{
	/* ROCr numbers a queue last of all, so the id counts only once the queue is in use. */
	if (!ring->write_index)
		ring->id = state->head.id;
	if (!is_same_queue(ring, state))
		return false;
	/* The write index lies first in memory, so it is the older of the two readings. */
	ring->write_index = state->head.write_index;
	ring->read_index = CLAMP(state->read_index, ring->read_index, ring->write_index);
	return true;
}

static uint64_t first_intact(uint64_t write_index, uint64_t read_index, uint32_t size)
{
	uint64_t writable_end = MIN(write_index, read_index + size);

	return writable_end > size ? writable_end - size : 0;
}

uint64_t ring_oldest(const struct ring *ring)
{
	return first_intact(ring->write_index, ring->read_index, ring->size);
}

static uint64_t readable_end(const struct ring *ring)
{
	return MIN(ring->write_index,
		   ring->read_index + ring->size - MIN(HEADERS_BEHIND, ring->size / 2));
}

static bool read_chunk(const struct ring *ring, struct journal *journal, uint64_t first,
		       size_t count)
{
	struct aql_packet early[CHUNK_PACKETS], late[CHUNK_PACKETS];
	struct memory_piece pieces[5];
	struct rocr_queue after;
	uint64_t intact;
	size_t used = 0;

	used = add_slots(ring, pieces, used, first, count, early);
	used = add_slots(ring, pieces, used, first, count, late);
	pieces[used++] = queue_piece(ring, &after);
	if (memory_gather(ring->memory, pieces, used) != used || !is_same_queue(ring, &after))
		return false;
	intact = first_intact(after.head.write_index, after.read_index, ring->size);
	for (size_t i = 0; i < count; i++) {
		if (first + i < intact)
			journal_lose(journal, first + i);
		else if (first + i < ring->read_index || early[i].type != AQL_INVALID)
			journal_record(journal, first + i, &late[i]);
	}
	return true;
}

static bool read_packets(const struct ring *ring, struct journal *journal, uint64_t end)
{
	uint64_t next = journal->unread;

	for (; next < MIN(ring_oldest(ring), end); next++)
		journal_lose(journal, next);
	for (size_t count; next < end; next += count) {
		count = MIN(end - next, CHUNK_PACKETS);
		if (!read_chunk(ring, journal, next, count))
			return false;
	}
	return true;
}

/* Where the headers that still say something about progress begin. */
static uint64_t first_telling_header(const struct ring *ring)
{
	uint64_t behind = MIN(ring->read_index, MIN(HEADERS_BEHIND, ring->size / 2));
	/* HIP leaves one slot free, so even in a full ring the header before the index is true. */
	uint64_t reused = first_intact(ring->write_index, ring->read_index - !!behind, ring->size);

	return MAX(ring->read_index - behind, reused);
}

/*
 * Reads the headers and the indices together, since how they differ tells how they move. `*end`
 * is where the headers that it looked at end.
 */
static bool read_markers(struct ring *ring, const struct journal *journal, uint64_t *end)
{
	uint64_t first = MAX(ring->header_index, first_telling_header(ring));
	struct aql_packet packets[HEADERS_BEHIND + HEADERS_AHEAD];
	struct memory_piece pieces[3];
	struct rocr_queue after;
	size_t used = 0;

	*end = MIN(MIN(journal->unread, ring->read_index + HEADERS_AHEAD), first + ring->size);
	if (first < *end)
		used = add_slots(ring, pieces, used, first, *end - first, packets);
	pieces[used++] = queue_piece(ring, &after);
	if (memory_gather(ring->memory, pieces, used) != used || !take_indices(ring, &after))
		return false;
	ring->header_index = first;
	while (ring->header_index < *end && packets[ring->header_index - first].type == AQL_INVALID)
		ring->header_index++;
	return true;
}

/* Reads the signals of up to one system call's worth of packets, from `*next` on. */
static void read_signals(const struct ring *ring, struct journal *journal, uint64_t *next,
			 uint64_t end)
{
	struct rocr_signal signals[MEMORY_MAX_PIECES - 1];
	struct memory_piece pieces[MEMORY_MAX_PIECES];
	uint64_t indices[MEMORY_MAX_PIECES - 1];
	struct signal_reading reading;
	struct rocr_queue after;
	size_t count = 0, read;

	for (; *next < end && count < ARRAY_SIZE(signals); ++*next) {
		const struct entry *entry = journal_entry(journal, *next);

		if (!entry->awaits_signal)
			continue;
		pieces[count] =
			(struct memory_piece){ entry->signal, &signals[count], sizeof(*signals) };
		indices[count++] = *next;
	}
	if (!count)
		return;
	pieces[count] = queue_piece(ring, &after);
	read = memory_gather(ring->memory, pieces, count + 1);
	/* One unreadable signal in a living process; if it is dying, a probe may yet send them. */
	if (read < count && memory_is_alive(ring->memory))
		journal_entry(journal, indices[read])->awaits_signal = false;
	if (read <= count)
		return;
	reading = (struct signal_reading){
		.passed_before = MAX(ring->read_index, ring->header_index),
		.read_index_after = after.read_index,
		.write_index_after = after.head.write_index,
		.time_ns = clock_now_ns(),
	};
	for (size_t i = 0; i < count; i++) {
		reading.value = signals[i].value;
		reading.start_ticks = signals[i].kind == SIGNAL_USER ? signals[i].start_ticks : 0;
		reading.end_ticks = signals[i].end_ticks;
		journal_offer_signal(journal, indices[i], &reading);
	}
}

static void collect_timestamps(const struct ring *ring, struct journal *journal)
{
	uint64_t end = MIN(journal->unread, MAX(ring->read_index, ring->header_index));

	for (uint64_t next = journal->unsignalled; next < end;)
		read_signals(ring, journal, &next, end);
	while (journal->unsignalled < end &&
	       !journal_entry(journal, journal->unsignalled)->awaits_signal)
		journal->unsignalled++;
}

void ring_join(struct ring *ring, struct journal *journal)
{
	struct rocr_queue state;
	uint64_t index, end;

	if (!memory_read(ring->memory, ring->queue, &state, sizeof(state)) ||
	    !take_indices(ring, &state))
		return;
	/* Either marker may lead or trail; the first valid header is the best guess. */
	end = MIN(readable_end(ring), ring->read_index + HEADERS_AHEAD);
	for (index = first_telling_header(ring); index < end; index++) {
		uint64_t slot =
			ring->slots + (index & (ring->size - 1)) * sizeof(struct aql_packet);
		uint8_t type;

		if (!memory_read(ring->memory, slot, &type, 1) || type != AQL_INVALID)
			break;
	}
	ring->header_index = index;
	/* If both are early, the packet before is the one that runs. */
	journal_restart(journal, MAX(index - !!index, ring_oldest(ring)));
	if (journal_extend(journal, index) && journal->first < index) {
		uint64_t read_index = ring->read_index;

		/* What has finished is whole, even where a batched read index has not passed it. */
		ring->read_index = MAX(read_index, index);
		read_chunk(ring, journal, journal->first, 1);
		ring->read_index = read_index;
	}
}

enum ring_status ring_poll(struct ring *ring, struct journal *journal,
			   struct observation *observation)
{
	int64_t began_ns = clock_now_ns();
	uint64_t end, headers_end, read_index;

	if (!read_markers(ring, journal, &headers_end))
		return RING_GONE;
	end = readable_end(ring);
	if (!journal_extend(journal, end))
		return RING_OVERRUN;
	if (!read_packets(ring, journal, end))
		return RING_GONE;
	read_index = ring->read_index;
	/* The GPU may have gone past the headers that were looked at. */
	if (MAX(ring->header_index, read_index) >= headers_end &&
	    ring->header_index < journal->unread) {
		if (!read_markers(ring, journal, &headers_end))
			return RING_GONE;
		read_index = CLAMP(journal->unread, read_index, ring->read_index);
	}
	*observation = (struct observation){
		.from_ns = began_ns,
		.until_ns = clock_now_ns(),
		.read_index = read_index,
		.header_index = ring->header_index,
		.published = MAX(journal->published, MAX(read_index, ring->header_index)),
	};
	collect_timestamps(ring, journal);
	journal->polled_ns = began_ns;
	return RING_OK;
}
