/*
 * The polls give each packet a window in which it ended, and one in which it was published.
 * Packets of one queue run one after another, so those windows bound every start too.
 *
 * Taking the middle of each window is right on average, because polls come at random times, but
 * it gives a short kernel either nothing or a whole poll interval. Those raw figures are therefore
 * only averaged into a duration for each kind of packet. The packets that ended in one window are
 * then laid out in it by those durations. Hardware timestamps narrow windows to a point.
 */
#include "capture/timeline.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/polling.h"
#include "capture/timeline/durations.h"
#include "capture/timeline/markers.h"

/* A wider window means that the poller was held up; it would only add noise to the durations. */
#define WIDE_NS (2 * NS_PER_MS)
/* Each round removes about a quarter of the error in the durations of packets batched by four. */
#define BATCH_ROUNDS 12

struct window {
	int64_t low_ns, high_ns;
};

struct bounds {
	struct window published, end;
	double mean_ns;
};

struct timeline_model {
	struct marker_evidence evidence;
	struct durations durations;
};

struct timeline {
	struct timeline_model *model;
	ARRAY(struct queue_state) states;
	ARRAY(struct bounds) bounds;
	int64_t origin_ns;
	uint64_t burst_start;
	uint64_t weighed; /* anchors below this index have been counted as evidence */
	struct window previous_window;
	int64_t previous_end_ns;
};

/* The packets being placed, with what the polls say about each. */
struct block {
	struct timeline_packet *packets;
	struct bounds *bounds;
	size_t count, finished;
	uint64_t first;
};

static int64_t middle(struct window window)
{
	return window.low_ns + (window.high_ns - window.low_ns) / 2;
}

static int64_t width(struct window window)
{
	return window.high_ns - window.low_ns;
}

struct timeline_model *timeline_model_new(void)
{
	return calloc(1, sizeof(struct timeline_model));
}

void timeline_model_free(struct timeline_model *model)
{
	if (model)
		durations_clear(&model->durations);
	free(model);
}

struct timeline *timeline_new(struct timeline_model *model, int64_t origin_ns)
{
	struct timeline *timeline = calloc(1, sizeof(*timeline));

	if (!timeline)
		return NULL;
	timeline->model = model;
	timeline->origin_ns = timeline->previous_end_ns = origin_ns;
	timeline->previous_window = (struct window){ origin_ns, origin_ns };
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	array_free(&timeline->states);
	array_free(&timeline->bounds);
	free(timeline);
}

bool timeline_observe(struct timeline *timeline, const struct observation *observation)
{
	struct queue_state state = {
		.first_ns = observation->until_ns,
		.last_ns = observation->from_ns,
		.read_index = observation->read_index,
		.header_index = observation->header_index,
		.published = observation->published,
	};
	uint64_t leading = MAX(state.read_index, state.header_index);

	if (timeline->states.count) {
		struct queue_state *last = &timeline->states.items[timeline->states.count - 1];

		if (last->read_index == state.read_index && last->published == state.published &&
		    last->header_index == state.header_index) {
			last->last_ns = MAX(last->last_ns, state.last_ns);
			return true;
		}
		markers_weigh_state(&timeline->model->evidence, last);
		state.first_ns = MAX(state.first_ns, MAX(last->first_ns, last->last_ns));
		state.last_ns = MAX(state.last_ns, last->last_ns);
		/* The GPU reached what had been published, and may have rested there. */
		if (leading >= last->published && last->published < state.published)
			timeline->burst_start = leading;
	} else {
		timeline->burst_start = leading;
	}
	state.mid_burst = leading > timeline->burst_start;
	return array_push(&timeline->states, state);
}

static void weigh_anchors(struct timeline *timeline, const struct block *block)
{
	const struct queue_state *states = timeline->states.items;
	size_t count = timeline->states.count, at = 0;

	for (size_t i = 1; i < block->count; i++) {
		const struct timeline_packet *packet = &block->packets[i];
		uint64_t index = block->first + i;

		if (index < timeline->weighed || !packet->anchor_end_ns || !packet[-1].kind)
			continue;
		while (at < count && states[at].published <= index)
			at++;
		markers_weigh_anchor(&timeline->model->evidence, states + at, count - at, index,
				     packet->anchor_start_ns);
		timeline->weighed = index + 1;
	}
}

/* From the last poll before state `below` to the first poll of state `above`. */
static struct window between(const struct timeline *timeline, size_t below, size_t above)
{
	const struct queue_state *states = timeline->states.items;
	struct window window = { timeline->origin_ns, timeline->origin_ns };

	if (below)
		window.low_ns = MAX(window.low_ns, states[below - 1].last_ns);
	if (above < timeline->states.count)
		window.high_ns = states[above].first_ns;
	else if (above)
		window.high_ns = states[above - 1].last_ns;
	window.high_ns = MAX(window.high_ns, window.low_ns);
	return window;
}

static void find_windows(struct timeline *timeline, const struct marker_habits *habits,
			 struct block *block)
{
	const struct queue_state *states = timeline->states.items;
	size_t count = timeline->states.count, published = 0, pending = 0, finished = 0;

	for (size_t i = 0; i < block->count; i++) {
		uint64_t index = block->first + i;

		while (published < count && states[published].published <= index)
			published++;
		while (finished < count &&
		       markers_progress(habits, &states[finished]).finished <= index)
			finished++;
		while (pending < finished &&
		       markers_progress(habits, &states[pending]).unfinished <= index)
			pending++;
		block->bounds[i].published = between(timeline, published, published);
		block->bounds[i].end = between(timeline, pending, finished);
		block->packets[i].seen_pending = pending > published;
		if (finished < count || block->packets[i].anchor_end_ns)
			block->finished = i + 1;
	}
}

static void learn_from_windows(struct timeline *timeline, const struct block *block, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct bounds *bounds = &block->bounds[i];
		struct window start = timeline->previous_window;

		if (middle(bounds->published) > middle(start))
			start = bounds->published;
		if (width(start) < WIDE_NS && width(bounds->end) < WIDE_NS)
			durations_add(&timeline->model->durations, block->packets[i].kind,
				      middle(bounds->end) - middle(start));
		timeline->previous_window = bounds->end;
	}
}

/*
 * Only packets other than kernels are used, so that a kernel's polled time stays independent of
 * its hardware time and the two can be compared.
 */
static void apply_anchors(struct block *block)
{
	int64_t limit_ns = INT64_MAX;

	for (size_t i = block->count; i--;) {
		const struct timeline_packet *packet = &block->packets[i];
		struct window *end = &block->bounds[i].end;

		end->high_ns = MIN(end->high_ns, limit_ns);
		end->low_ns = MIN(end->low_ns, end->high_ns);
		if (packet->kind || !packet->anchor_end_ns)
			continue;
		end->low_ns = end->high_ns = packet->anchor_end_ns;
		limit_ns = packet->anchor_start_ns;
		if (i) {
			struct window *before = &block->bounds[i - 1].end;
			int64_t submit_ns = packet->submit_ns ?: block->bounds[i].published.high_ns;

			/* It was already waiting, so it started when its predecessor ended. */
			if (submit_ns <= before->low_ns && limit_ns <= before->high_ns)
				before->low_ns = before->high_ns = limit_ns;
		}
	}
}

/* The packets [first, last] ended in one window; this is how its time is divided. */
struct layout {
	double head_ns; /* what was left of a packet that ran when the window opened */
	double scale;   /* of the durations of packets that ran wholly inside it */
	double gap_ns;  /* before each packet that was published inside it */
	bool has_head;
};

/* Compares the windows' starts, since a poll takes time and so neighbouring windows overlap. */
static bool was_waiting(const struct bounds *packet, const struct bounds *first)
{
	return packet->published.low_ns < first->end.low_ns ||
	       packet->published.high_ns <= first->end.low_ns;
}

static struct layout plan_layout(const struct timeline *timeline, const struct block *block,
				 size_t first, size_t last, struct window window)
{
	const struct bounds *bounds = block->bounds, *next = &bounds[last + 1];
	/* A hardware time closes the window exactly, so nothing follows inside it. */
	bool closed = width(bounds[last].end) == 0;
	bool has_tail =
		!closed && last + 1 < block->count && next->published.high_ns <= window.high_ns;
	struct layout layout = { .has_head = was_waiting(&bounds[first], &bounds[first]) };
	double span_ns = width(window), inner_ns = 0, left_ns, total_ns;
	double head_max = layout.has_head ? MIN(bounds[first].mean_ns, span_ns) : 0;
	double tail_max = has_tail ? MIN(next->mean_ns, span_ns) : 0;
	size_t gaps = !closed && (!has_tail || !was_waiting(next, &bounds[first]));

	for (size_t i = first + layout.has_head; i <= last; i++) {
		inner_ns += bounds[i].mean_ns;
		gaps += !was_waiting(&bounds[i], &bounds[first]);
	}
	left_ns = span_ns - inner_ns;
	layout.head_ns = head_max / 2;
	if (layout.has_head && span_ns > WIDE_NS) {
		/* Here the packet's usual duration says more than the window does. */
		int64_t start_ns = MAX(timeline->previous_end_ns, middle(bounds[first].published));

		layout.head_ns =
			CLAMP(start_ns + bounds[first].mean_ns - window.low_ns, 0, span_ns);
	} else if (!gaps && left_ns > 0 && left_ns <= head_max + tail_max) {
		/* Head and tail share what is left, and every possible split is as likely. */
		layout.head_ns = (MAX(0, left_ns - tail_max) + MIN(left_ns, head_max)) / 2;
		layout.scale = 1;
		return layout;
	}
	total_ns = layout.head_ns + inner_ns + tail_max / 2;
	layout.scale = total_ns > 0 && (total_ns > span_ns || !gaps) ? span_ns / total_ns : 1;
	layout.head_ns *= layout.scale;
	if (gaps && total_ns < span_ns)
		layout.gap_ns = (span_ns - total_ns) / gaps;
	return layout;
}

/* The earliest that a packet can have started, as far as is known. */
static int64_t ready_ns(const struct timeline *timeline, const struct block *block, size_t i)
{
	const struct bounds *bounds = &block->bounds[i];
	int64_t submit_ns = block->packets[i].submit_ns ?: middle(bounds->published);

	/* Caught running by the poll that first saw it: it cannot be much older than it is long. */
	if (!block->packets[i].submit_ns && bounds->mean_ns < width(bounds->published))
		submit_ns = bounds->published.high_ns - bounds->mean_ns / 2;
	return MAX(timeline->previous_end_ns, submit_ns);
}

static void settle(struct timeline *timeline, struct block *block, size_t i, int64_t start_ns,
		   int64_t end_ns)
{
	struct timeline_packet *packet = &block->packets[i];
	const struct bounds *bounds = &block->bounds[i];

	packet->end_ns = MAX(end_ns, timeline->previous_end_ns);
	packet->start_ns = CLAMP(start_ns, timeline->previous_end_ns, packet->end_ns);
	packet->published_ns = MIN(middle(bounds->published), packet->start_ns);
	packet->error_ns = MAX(width(bounds->end), 0) / 2;
	if (!packet->submit_ns && packet->start_ns <= bounds->published.high_ns)
		packet->error_ns = MAX(packet->error_ns, width(bounds->published) / 2);
	if (i && packet->start_ns == packet[-1].end_ns)
		packet->error_ns = MAX(packet->error_ns, width(bounds[-1].end) / 2);
	timeline->previous_end_ns = packet->end_ns;
}

static void place_in_window(struct timeline *timeline, struct block *block, size_t first,
			    size_t last)
{
	struct window window = { block->bounds[first].end.low_ns, block->bounds[last].end.high_ns };
	struct layout layout;
	double at_ns;

	window.low_ns = CLAMP(timeline->previous_end_ns, window.low_ns, window.high_ns);
	layout = plan_layout(timeline, block, first, last, window);
	at_ns = layout.head_ns;
	if (layout.has_head)
		settle(timeline, block, first, ready_ns(timeline, block, first),
		       window.low_ns + (int64_t)at_ns);
	for (size_t i = first + layout.has_head; i <= last; i++) {
		int64_t submit_ns = block->packets[i].submit_ns;
		double length_ns = block->bounds[i].mean_ns * layout.scale;

		if (submit_ns)
			at_ns = MAX(at_ns, submit_ns - window.low_ns);
		else if (!was_waiting(&block->bounds[i], &block->bounds[first]))
			at_ns += layout.gap_ns;
		settle(timeline, block, i, window.low_ns + (int64_t)at_ns,
		       window.low_ns + (int64_t)(at_ns + length_ns));
		at_ns += length_ns;
	}
}

/* With batched markers only the last packet's end is known. The others divide the time before. */
static void place_batch(struct timeline *timeline, struct block *block, size_t first, size_t last)
{
	int64_t at_ns = ready_ns(timeline, block, first), end_ns = middle(block->bounds[last].end);
	double left_ns = 0;

	for (size_t i = first; i <= last; i++)
		left_ns += block->bounds[i].mean_ns;
	for (size_t i = first; i <= last; i++) {
		double mean_ns = block->bounds[i].mean_ns;
		int64_t start_ns = MIN(MAX(at_ns, ready_ns(timeline, block, i)), end_ns);

		at_ns = start_ns + (int64_t)((end_ns - start_ns) * MIN(mean_ns / left_ns, 1));
		left_ns = MAX(left_ns - mean_ns, 1);
		settle(timeline, block, i, start_ns, at_ns);
	}
}

/* One past the last of the packets, from `first` on, that were seen to have ended by one poll. */
static size_t group_end(const struct block *block, size_t first, size_t count)
{
	size_t end = first + 1;

	while (end < count && block->bounds[end].end.high_ns == block->bounds[first].end.high_ns)
		end++;
	return end;
}

/* Divides each batch's time among its packets by their durations so far, as evidence. */
static void divide_batches(struct timeline *timeline, const struct block *block, size_t count)
{
	struct durations *durations = &timeline->model->durations;
	int64_t at_ns = timeline->previous_end_ns;

	for (size_t first = 0, end; first < count; first = end) {
		struct bounds *bounds = block->bounds;
		double expected_ns = 0, span_ns;

		end = group_end(block, first, count);
		at_ns = MAX(at_ns,
			    block->packets[first].submit_ns ?: middle(bounds[first].published));
		span_ns = MAX(middle(bounds[end - 1].end) - at_ns, 0);
		at_ns = middle(bounds[end - 1].end);
		for (size_t i = first; i < end; i++)
			expected_ns += bounds[i].mean_ns =
				durations_mean_ns(durations, block->packets[i].kind);
		for (size_t i = first; i < end; i++)
			durations_propose(durations, block->packets[i].kind,
					  span_ns * bounds[i].mean_ns / expected_ns);
	}
}

/* Batches of different make-up tell the kinds apart, a little more with each round. */
static void learn_from_batches(struct timeline *timeline, const struct block *block, size_t count)
{
	for (int round = 1; round <= BATCH_ROUNDS; round++) {
		divide_batches(timeline, block, count);
		durations_end_round(&timeline->model->durations, round == BATCH_ROUNDS);
	}
}

static void place_all(struct timeline *timeline, const struct marker_habits *habits,
		      struct block *block, size_t count)
{
	const struct bounds *bounds = block->bounds;

	for (size_t first = 0, last; first < count; first = last + 1) {
		last = group_end(block, first, count) - 1;
		if (habits->stride > 1 && bounds[first].end.low_ns < bounds[last].end.low_ns)
			place_batch(timeline, block, first, last);
		else
			place_in_window(timeline, block, first, last);
	}
	/* Inside a batch, or if the markers may be early, a time may be a neighbour's. */
	for (size_t i = 0; i < count && (!habits->known || habits->stride > 1); i++) {
		struct timeline_packet *packet = &block->packets[i];

		packet->error_ns = MAX(packet->error_ns, packet->end_ns - packet->start_ns);
		packet->error_ns = MAX(packet->error_ns, POLLING_GUESSED_NS);
	}
}

/* Leaves out the last window's packets if the packet after them, which shapes it, is not here. */
static size_t count_placeable(const struct timeline *timeline, const struct block *block)
{
	const struct queue_state *last = &timeline->states.items[timeline->states.count - 1];
	size_t count = block->finished;

	if (count < block->count || last->published <= block->first + count)
		return count;
	while (count &&
	       block->bounds[count - 1].end.high_ns == block->bounds[block->count - 1].end.high_ns)
		count--;
	return count ?: block->finished;
}

/* A state is needed until the next one, too, shows nothing of the packets from `index` on. */
static void forget_states(struct timeline *timeline, uint64_t index)
{
	struct queue_state *states = timeline->states.items;
	size_t old = 0;

	while (old + 1 < timeline->states.count && states[old + 1].published <= index)
		old++;
	timeline->states.count -= old;
	for (size_t i = 0; old && i < timeline->states.count; i++)
		states[i] = states[i + old];
}

uint64_t timeline_first_unfinished(const struct timeline *timeline, bool *certain)
{
	struct marker_habits habits = markers_habits(&timeline->model->evidence);
	struct progress progress = { 0 };

	if (timeline->states.count)
		progress = markers_progress(&habits,
					    &timeline->states.items[timeline->states.count - 1]);
	*certain = progress.finished == progress.unfinished;
	return progress.finished;
}

size_t timeline_place(struct timeline *timeline, struct timeline_packet *packets, size_t count,
		      uint64_t first, enum timeline_urgency urgency)
{
	struct block block = { .packets = packets, .count = count, .first = first };
	struct marker_habits habits;

	if (!count || !timeline->states.count || !array_reserve(&timeline->bounds, count))
		return 0;
	block.bounds = timeline->bounds.items;
	weigh_anchors(timeline, &block);
	habits = markers_habits(&timeline->model->evidence);
	if (!habits.known && urgency == TIMELINE_CAN_WAIT)
		return 0;

	find_windows(timeline, &habits, &block);
	if (urgency != TIMELINE_LAST)
		count = count_placeable(timeline, &block);
	if (habits.stride == 1)
		learn_from_windows(timeline, &block, MIN(count, block.finished));
	apply_anchors(&block);
	if (habits.stride > 1)
		learn_from_batches(timeline, &block, MIN(count, block.finished));
	for (size_t i = 0; i < block.count; i++)
		block.bounds[i].mean_ns =
			durations_mean_ns(&timeline->model->durations, packets[i].kind);
	place_all(timeline, &habits, &block, count);
	forget_states(timeline, first + count);
	return count;
}
