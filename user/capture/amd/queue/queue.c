/*
 * Turns one queue's packets into timed launches.
 *
 * Polls (ring.c) and probe events fill the in-flight table, and each poll's markers go to
 * poll_timing. Once a block of packets has finished and a grace period has passed, poll_timing
 * estimates their times, and queue_output appends them to the poller's batch as launches.
 */
#include "capture/amd/queue/queue.h"

#include "util/clock.h"

/* Finished packets wait this long, so that a doorbell event or a signal's next use can arrive. */
#define GRACE_NS (10 * NS_PER_MS)
/* Launches are timed in blocks. A block ends at whichever of these limits is reached first. */
#define BLOCK_NS (300 * NS_PER_MS)
#define BLOCK_PACKETS 4096
/* No ring is read while a block is timed, so a longer backlog is spread over several polls. */
#define MAX_BLOCK_PACKETS (2 * BLOCK_PACKETS)
/*
 * The first block may wait this long for a timestamp that shows how the markers move. A kernel that
 * runs for longer is reported while it runs.
 */
#define MAX_DELAY_NS (1200 * NS_PER_MS)
/* Where the markers have failed, packets wait this long for a later packet with a signal. */
#define UNSIGNALLED_NS (5 * NS_PER_S)
/* A process that exits normally keeps its queues for at least this long after its last launch. */
#define ORDERLY_EXIT_NS (1 * NS_PER_MS)

/* Headers that trail the read index by no more than this are assumed to move with it. */
#define HEADERS_NEAR 4

/* A running kernel is reported in parts of at least this length. */
#define PART_NS (250 * NS_PER_MS)
/* After this many launches with hardware times, the next is expected to have them too. */
#define TIMED_IN_A_ROW 32

/* These two limit how many awaited signals one poll reads. */
#define WAITS_PER_READ 16
#define MAX_WAIT_READS 16

struct queue {
	struct queue_spec spec;
	struct queue_output output;
	struct ring ring;
	struct inflight inflight;
	struct poll_timing *timing;
	ARRAY(struct timed_packet) block;

	struct observation latest;
	struct poll_timing_position position;
	int64_t active_ns, probed_since_ns;
	uint64_t final_write_index; /* as a probe saw it at the queue's or the process's end */
	uint64_t attach_index;      /* the markers' position at attach */
	int64_t attach_ns;
	uint64_t wait_index;  /* no packet below this still waits for a signal */
	bool waits_in_device; /* the signals waited for are in GPU memory */
	uint64_t checked_end; /* packets below this have been checked for first launches */
	uint64_t grace_end;   /* packets below this had finished at `grace_since_ns` */
	uint64_t ready_end;   /* packets below this have had their grace period */
	bool has_backlog;     /* the last block left some of those out */
	int64_t grace_since_ns;
	int64_t waiting_ns; /* since when some packet has been ready to emit */
	int64_t emitted_ns; /* when the current block began */
	/* When the held packets last had a known end, or a signal to wait for. */
	int64_t bounded_ns;
	int64_t advanced_ns; /* when the packet at the head of the queue arrived there */
	int64_t period_ns;
	int64_t reported_ns; /* the end of the last part of a running kernel */
};

/* Returns one past the last packet that either marker or a signal has passed. */
static uint64_t passed_by_any(const struct queue *queue)
{
	return MAX(MAX(queue->latest.read_index, queue->latest.header_index),
		   queue->inflight.finished);
}

struct queue *queue_new(const struct queue_spec *spec, const struct ring *ring,
			const struct queue_context *context)
{
	struct poll_timing_model **model = &spec->polled->models[spec->gpu];
	int64_t probed_ns = spec->polled->probed_since_ns, now_ns = clock_now_ns();
	struct queue *queue = calloc(1, sizeof(*queue));

	*model = *model ?: poll_timing_model_new();
	if (queue && *model)
		queue->timing = poll_timing_new(*model, spec->created_ns ?: now_ns);
	if (!queue || !queue->timing) {
		free(queue);
		return NULL;
	}
	queue->spec = *spec;
	queue->output = (struct queue_output){ .spec = &queue->spec,
					       .context = context,
					       .number = spec->polled->queues_numbered++ };
	queue->ring = *ring;
	queue->period_ns = BUSY_POLL_NS;
	queue->emitted_ns = queue->bounded_ns = now_ns;
	queue->inflight.polled_ns = spec->created_ns;
	inflight_track_slots(&queue->inflight, ring->size);
	queue->inflight.shared = &spec->polled->inflight_capacity;
	if (probed_ns && probed_ns < spec->created_ns)
		queue->probed_since_ns = probed_ns;
	else
		queue->inflight.probed_from = UINT64_MAX;
	if (!spec->created_ns) {
		ring_attach(&queue->ring, &queue->inflight);
		queue->attach_index = MAX(queue->ring.read_index, queue->ring.header_index);
		queue->attach_ns = now_ns;
	}
	return queue;
}

const struct queue_spec *queue_spec(const struct queue *queue)
{
	return &queue->spec;
}

const struct ring *queue_ring(const struct queue *queue)
{
	return &queue->ring;
}

void queue_set_background(struct queue *queue, bool background)
{
	queue->output.background = background;
}

int64_t queue_period_ns(const struct queue *queue)
{
	return queue->period_ns;
}

bool queue_has_timestamps(const struct queue *queue)
{
	return queue->output.timed_in_a_row >= TIMED_IN_A_ROW;
}

void queue_note_lost_doorbells(struct queue *queue)
{
	queue->probed_since_ns = 0;
	queue->inflight.probed_from = UINT64_MAX;
}

int64_t queue_complete_ns(const struct queue *queue, bool parts_suffice)
{
	array_for_each(entry, &queue->inflight.entries) {
		int64_t after_ns = entry->state == ENTRY_READ && !entry->ordered
					   ? queue->output.kernel_start_ns
					   : queue->output.kernel_end_ns;

		if (entry->state != ENTRY_READ || entry->dispatch.kernel_object)
			return MAX(MAX(entry->earliest_ns, after_ns),
				   parts_suffice ? queue->reported_ns : 0);
	}
	return queue->inflight.polled_ns;
}

/* Times and emits the packets below `end`. Returns how many launches had not started. */
static uint64_t emit_launches(struct queue *queue, uint64_t end, enum poll_timing_urgency urgency)
{
	struct inflight *inflight = &queue->inflight;
	size_t count = end > inflight->first ? end - inflight->first : 0;
	struct timed_packet *packets;
	uint64_t unstarted = 0;

	if (!count || !array_reserve(&queue->block, count))
		return 0;
	packets = queue->block.items;
	queue_output_prepare(&queue->output, inflight->entries.items, packets, count);
	count = poll_timing_place(queue->timing, packets, count, inflight->first, urgency);
	queue_output_align(&queue->output, inflight->entries.items, packets, count);
	for (size_t i = 0; i < count; i++) {
		const struct inflight_entry *entry = &inflight->entries.items[i];
		uint64_t index = inflight->first + i;

		if (!packets[i].kind || (index < queue->attach_index && !packets[i].seen_pending &&
					 packets[i].anchor_end_ns <= queue->attach_ns))
			continue;
		if (index >= passed_by_any(queue) && packets[i].end_ns == packets[i].start_ns &&
		    !packets[i].anchor_end_ns)
			unstarted++;
		else if (entry->state != ENTRY_READ && !queue->output.background)
			queue_output_count_lost(&queue->output, 1);
		else
			queue_output_launch(&queue->output, inflight, index, &packets[i]);
	}
	inflight_drop(inflight, count);
	return unstarted;
}

static uint64_t passed_by_both(const struct queue *queue)
{
	const struct inflight *inflight = &queue->inflight;
	uint64_t end = queue->position.trailing;

	/* An untested marker is past a signal that has not fired. Let the signal test it. */
	if (queue->position.timing_check == TIMING_CHECK_UNTESTED &&
	    inflight->unsignalled < inflight->unread &&
	    queue->position.leading > inflight->unsignalled)
		end = inflight->finished;
	return MIN(end, MIN(inflight->unread, inflight->unsignalled));
}

/* Returns an index below which all packets have ended, however the markers move. */
static uint64_t surely_finished(const struct queue *queue)
{
	uint64_t end = passed_by_both(queue);
	const struct inflight_entry *last = inflight_get(&queue->inflight, end - 1);

	return end - (last && !last->signal);
}

/* With failed markers and no signal, nothing will ever show an end, so emit after a timeout. */
static void emit_unsignalled(struct queue *queue, int64_t now_ns)
{
	const struct inflight *inflight = &queue->inflight;

	if (queue->position.timing_check != TIMING_CHECK_FAILED ||
	    inflight->unsignalled < inflight->unread || inflight->unread <= inflight->first ||
	    inflight->finished > inflight->first) {
		queue->bounded_ns = now_ns;
	} else if (now_ns - queue->bounded_ns >= UNSIGNALLED_NS ||
		   inflight->entries.count >= INFLIGHT_MAX_ENTRIES / 2) {
		emit_launches(queue, inflight->unread, POLL_TIMING_LAST);
	}
}

static void emit_block(struct queue *queue, enum poll_timing_urgency urgency)
{
	uint64_t first = queue->inflight.first, end = queue->ready_end;

	/* A signal may show that the markers fail, and all kernels before it then share its time.
	 */
	if (queue->position.timing_check == TIMING_CHECK_PASSED ||
	    queue->inflight.finished <= first)
		end = MIN(end, first + MAX_BLOCK_PACKETS);
	emit_launches(queue, end, urgency);
	queue->has_backlog = queue->inflight.first > first && end < queue->ready_end;
}

static void emit_if_due(struct queue *queue, int64_t now_ns)
{
	const struct inflight *inflight = &queue->inflight;
	bool full;

	if (queue->has_backlog) {
		emit_block(queue, POLL_TIMING_DUE);
		return;
	}
	if (now_ns - queue->grace_since_ns < GRACE_NS)
		return;
	emit_unsignalled(queue, now_ns);
	queue->ready_end = queue->grace_end;
	queue->grace_end = surely_finished(queue);
	queue->grace_since_ns = now_ns;
	if (queue->ready_end <= inflight->first) {
		queue->waiting_ns = queue->emitted_ns = now_ns;
		/* In a pause, emit the last packet too, once the markers' behaviour is known. */
		if (now_ns - queue->active_ns > BLOCK_NS)
			emit_launches(queue, passed_by_both(queue), POLL_TIMING_CAN_WAIT);
		return;
	}
	full = queue->ready_end - inflight->first >= BLOCK_PACKETS;
	if (!full && now_ns - queue->emitted_ns < BLOCK_NS)
		return;
	queue->emitted_ns = now_ns;
	emit_block(queue, full || now_ns - queue->waiting_ns >= MAX_DELAY_NS
				  ? POLL_TIMING_DUE
				  : POLL_TIMING_CAN_WAIT);
}

void queue_report_running(struct queue *queue)
{
	int64_t now_ns = queue->latest.until_ns;
	int64_t from_ns = MAX(queue->advanced_ns, queue->reported_ns);
	struct poll_timing_position position;
	const struct inflight_entry *entry;

	if (now_ns - queue->advanced_ns < MAX_DELAY_NS || now_ns - from_ns < PART_NS)
		return;
	queue->reported_ns = now_ns;
	emit_launches(queue, passed_by_both(queue), POLL_TIMING_DUE);
	position = poll_timing_position(queue->timing);
	position.unfinished = MAX(position.unfinished, queue->inflight.first);
	entry = inflight_get(&queue->inflight, position.unfinished);
	if (!entry || entry->state != ENTRY_READ || !entry->dispatch.kernel_object ||
	    position.trailing >= queue->latest.published)
		return;
	queue_output_part(&queue->output, &position, entry, from_ns, now_ns);
}

static void report_first_launches(struct queue *queue, int64_t now_ns)
{
	struct polled_process *polled = queue->spec.polled;
	uint64_t previous = 0;

	queue->checked_end = MAX(queue->checked_end, queue->inflight.first);
	for (; polled->in_scope && queue->checked_end < queue->inflight.unread;
	     queue->checked_end++) {
		const struct inflight_entry *entry =
			inflight_get(&queue->inflight, queue->checked_end);
		uint64_t kernel = entry->dispatch.kernel_object;
		struct first_launch first_launch = { polled->id, kernel, now_ns };

		queue->output.loads_code |= entry->dispatch.marks_load;
		if (entry->dispatch.marks_load && entry->earliest_ns)
			polled_process_note_load(polled, entry->earliest_ns, now_ns);
		if (kernel && kernel != previous && polled_process_add_kernel(polled, kernel))
			(void)array_push(&queue->output.context->poll_batch->first_launches,
					 first_launch);
		previous = kernel;
	}
}

/* Returns whether the queue is busy. */
static bool add_observation(struct queue *queue, const struct observation *observation)
{
	uint64_t leading = queue->position.leading, published = queue->latest.published;
	bool moved;

	/* The backlog found at attach says nothing about the rate of launches. */
	if (queue->latest.until_ns || queue->spec.created_ns)
		queue->spec.polled->packets += observation->published - published;
	queue->latest = *observation;
	poll_timing_observe(queue->timing, observation);
	queue->position = poll_timing_position(queue->timing);
	queue->ring.markers_passed = queue->position.timing_check == TIMING_CHECK_PASSED;
	report_first_launches(queue, observation->until_ns);
	moved = queue->position.leading != leading || observation->published != published;
	if (queue->position.leading != leading || (moved && leading >= published))
		queue->advanced_ns = observation->until_ns;
	if (moved)
		queue->active_ns = observation->until_ns;
	return moved ||
	       MAX(queue->position.trailing, queue->inflight.first) < observation->published;
}

/* Counts the packets up to `index` as lost, when the ring is too far ahead of the table. */
static void skip_to(struct queue *queue, uint64_t index)
{
	struct inflight *inflight = &queue->inflight;
	struct poll_timing *fresh =
		poll_timing_new(queue->spec.polled->models[queue->spec.gpu], inflight->polled_ns);

	queue_output_count_lost(&queue->output,
				emit_launches(queue, inflight->published, POLL_TIMING_LAST));
	index = MAX(index, inflight->first);
	queue_output_count_lost(&queue->output, index - inflight->first);
	inflight_restart(inflight, index);
	if (fresh) {
		poll_timing_free(queue->timing);
		queue->timing = fresh;
	}
}

/*
 * Advances `wait_index` past packets whose awaited signals are 0, with one system call. Returns
 * false at a packet that still waits.
 */
static bool check_wait_signals(struct queue *queue)
{
	const struct inflight *inflight = &queue->inflight;
	struct memory_piece pieces[WAITS_PER_READ];
	uint64_t indices[WAITS_PER_READ], index;
	int64_t values[WAITS_PER_READ];
	size_t count = 0, read;

	for (index = queue->wait_index; index < inflight->unread && count < WAITS_PER_READ;
	     index++) {
		uint64_t signal = inflight_get(inflight, index)->dispatch.wait_signal;

		if (!signal)
			continue;
		pieces[count] = (struct memory_piece){ signal + offsetof(struct rocr_signal, value),
						       &values[count], sizeof(*values),
						       &queue->waits_in_device };
		indices[count++] = index;
	}
	read = count ? memory_gather(queue->ring.memory, pieces, count) : 0;
	for (size_t i = 0; i < MIN(read, count); i++) {
		if (values[i]) {
			queue->wait_index = indices[i];
			return false;
		}
	}
	/* If a signal cannot be read, its packet's time includes the wait. */
	queue->wait_index = read < count ? indices[read] + 1 : index;
	return true;
}

/*
 * An extended dispatch can wait for a signal, such as that of another stream's kernel. Until the
 * signal fires, the packet can run no more than one that is not written yet. So this removes the
 * packet, and those behind it, from the poll's published packets. Returns whether a packet waits.
 */
static bool hide_waiting_packets(struct queue *queue, struct observation *observation)
{
	const struct inflight *inflight = &queue->inflight;
	uint64_t both_passed = MIN(observation->read_index, observation->header_index);
	uint64_t published = observation->published;
	bool held = false;

	/* The signal of a packet that has run may be in use again. */
	queue->wait_index = MAX(MAX(queue->wait_index, both_passed),
				MAX(inflight->first, observation->finished));
	for (int reads = 0; !held && queue->wait_index < inflight->unread && reads < MAX_WAIT_READS;
	     reads++)
		held = !check_wait_signals(queue);
	if (queue->wait_index < inflight->unread) {
		observation->published = MAX(queue->wait_index, queue->latest.published);
		queue->output.waited_end = published;
	}
	return queue->wait_index < inflight->unread;
}

static void choose_period(struct queue *queue)
{
	const struct inflight_entry *head =
		inflight_get(&queue->inflight, queue->position.unfinished);
	/* Without the barrier bit, later kernels may end before the first. */
	const struct inflight_entry *next =
		inflight_get(&queue->inflight, queue->position.unfinished + 1);
	bool known = head && head->state == ENTRY_READ && (!next || next->ordered);

	queue->period_ns =
		poll_timing_period_ns(queue->timing, known ? queue_output_kind(head) : 0);
	/* A signal must be read before the runtime uses it again. */
	if (queue->period_ns == STEADY_POLL_NS && queue->output.timed_in_a_row)
		queue->period_ns = BUSY_POLL_NS;
}

enum queue_activity queue_poll(struct queue *queue)
{
	int64_t probed_ns = queue->spec.polled->probed_since_ns;
	struct observation observation;
	enum ring_status status;
	bool busy;

	status = ring_poll(&queue->ring, &queue->inflight, &observation);
	if (status == RING_OVERRUN) {
		skip_to(queue, ring_oldest(&queue->ring));
		status = ring_poll(&queue->ring, &queue->inflight, &observation);
	}
	if (status != RING_OK)
		return status == RING_GONE ? QUEUE_GONE : QUEUE_BUSY;
	if (probed_ns != queue->probed_since_ns) {
		queue->probed_since_ns = probed_ns;
		queue->inflight.probed_from = probed_ns ? queue->ring.write_index : UINT64_MAX;
	}
	busy = hide_waiting_packets(queue, &observation);
	busy |= add_observation(queue, &observation);
	emit_if_due(queue, observation.until_ns);
	choose_period(queue);
	return busy ? QUEUE_BUSY : QUEUE_IDLE;
}

/* Adds a packet that a probe copied because the ring reader might miss it. */
static void add_copied_packet(struct queue *queue, const struct packet_event *event)
{
	uint64_t index = event->index, read_index = event->ring.read_index;
	const struct aql_packet *packet = &event->packet;
	const struct inflight_entry *entry;
	struct signal_reading reading = {
		.value = event->signal_value,
		.start_ticks = event->start_ticks,
		.end_ticks = event->end_ticks,
		.write_index_after = event->write_index,
		.time_ns = event->event.time_ns,
	};

	if (index + 1 >= read_index + event->ring.size ||
	    !inflight_extend(&queue->inflight, index + 1))
		return;
	entry = inflight_get(&queue->inflight, index);
	/* Above the read index, an invalid header may also mean an unwritten packet. */
	if (index < read_index || ring_header_is_valid(packet->type, packet->flags) ||
	    (packet->type == AQL_INVALID && entry &&
	     (entry->submit_ns || inflight_slot_changed(&queue->inflight, index, packet))))
		inflight_record(&queue->inflight, index, packet);
	if (event->end_ticks)
		inflight_add_signal(&queue->inflight, index, &reading);
}

/* Adds the indices that a probe read just before the queue, or its process, may have ended. */
static void add_last_state(struct queue *queue, const struct packet_event *event)
{
	struct ring *ring = &queue->ring;
	struct observation observation = queue->latest;
	uint64_t read_index = MIN(event->ring.read_index, event->write_index);

	queue->final_write_index = event->write_index;
	if (event->event.time_ns <= observation.until_ns || read_index < observation.read_index)
		return;
	if (!inflight_extend(&queue->inflight, read_index))
		skip_to(queue, read_index);
	ring->read_index = MAX(ring->read_index, read_index);
	observation.from_ns = observation.until_ns = event->event.time_ns;
	/* The event has no headers. Move them along, or their lag would count as evidence. */
	if (read_index > observation.read_index && ring->invalidates_headers &&
	    queue->position.trailing + HEADERS_NEAR >= observation.read_index)
		ring->header_index = MAX(ring->header_index, read_index);
	observation.read_index = read_index;
	observation.header_index = ring->header_index;
	observation.published =
		MAX(observation.published, MAX(queue->inflight.published, read_index));
	add_observation(queue, &observation);
}

void queue_add_event(struct queue *queue, const struct packet_event *event)
{
	if (event->event.type == EVENT_DOORBELL) {
		queue->spec.polled->doorbells++;
		inflight_add_doorbell(&queue->inflight, event);
	} else if (event->event.type == EVENT_PACKET) {
		add_copied_packet(queue, event);
	} else {
		add_last_state(queue, event);
	}
}

void queue_close(struct queue *queue, bool gone)
{
	struct poll_batch *batch = queue->output.context->poll_batch;
	uint64_t end = MIN(inflight_end(&queue->inflight),
			   MAX(queue->inflight.published, passed_by_any(queue)));
	uint64_t unstarted = emit_launches(queue, end, POLL_TIMING_LAST);
	int64_t looked_ns = queue->latest.until_ns;
	bool end_was_probed = queue->final_write_index >= queue->inflight.published;

	if (gone && !end_was_probed && queue->spec.polled->in_scope) {
		batch->losses[LOSS_UNFINISHED] += unstarted;
		batch->losses[LOSS_ABRUPT_EXIT] += looked_ns - queue->active_ns < ORDERLY_EXIT_NS;
	}
	inflight_free(&queue->inflight);
	poll_timing_free(queue->timing);
	array_free(&queue->block);
	free(queue);
}
