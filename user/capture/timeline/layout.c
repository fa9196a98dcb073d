#include "capture/timeline/layout.h"

#include "base/array.h"
#include "base/polling.h"

/* Each round removes about a quarter of the error in the durations of packets batched by four. */
#define BATCH_ROUNDS 12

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

static struct layout plan_layout(const struct block *block, size_t first, size_t last,
				 struct window window)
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
		int64_t start_ns = MAX(block->placed_until_ns, middle(bounds[first].published));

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
static int64_t ready_ns(const struct block *block, size_t i)
{
	const struct bounds *bounds = &block->bounds[i];
	int64_t submit_ns = block->packets[i].submit_ns ?: middle(bounds->published);

	/* Caught running by the poll that first saw it: it cannot be much older than it is long. */
	if (!block->packets[i].submit_ns && bounds->mean_ns < width(bounds->published))
		submit_ns = bounds->published.high_ns - bounds->mean_ns / 2;
	return MAX(block->placed_until_ns, submit_ns);
}

static void settle(struct block *block, size_t i, int64_t start_ns, int64_t end_ns)
{
	struct timeline_packet *packet = &block->packets[i];
	const struct bounds *bounds = &block->bounds[i];

	packet->end_ns = MAX(end_ns, block->placed_until_ns);
	packet->start_ns = CLAMP(start_ns, block->placed_until_ns, packet->end_ns);
	packet->published_ns = MIN(middle(bounds->published), packet->start_ns);
	packet->error_ns = MAX(width(bounds->end), 0) / 2;
	if (!packet->submit_ns && packet->start_ns <= bounds->published.high_ns)
		packet->error_ns = MAX(packet->error_ns, width(bounds->published) / 2);
	if (i && packet->start_ns == packet[-1].end_ns)
		packet->error_ns = MAX(packet->error_ns, width(bounds[-1].end) / 2);
	block->placed_until_ns = packet->end_ns;
}

static void place_in_window(struct block *block, size_t first, size_t last)
{
	struct window window = { block->bounds[first].end.low_ns, block->bounds[last].end.high_ns };
	struct layout layout;
	double at_ns;

	window.low_ns = CLAMP(block->placed_until_ns, window.low_ns, window.high_ns);
	layout = plan_layout(block, first, last, window);
	at_ns = layout.head_ns;
	if (layout.has_head)
		settle(block, first, ready_ns(block, first), window.low_ns + (int64_t)at_ns);
	for (size_t i = first + layout.has_head; i <= last; i++) {
		int64_t submit_ns = block->packets[i].submit_ns;
		double length_ns = block->bounds[i].mean_ns * layout.scale;

		if (submit_ns)
			at_ns = MAX(at_ns, submit_ns - window.low_ns);
		else if (!was_waiting(&block->bounds[i], &block->bounds[first]))
			at_ns += layout.gap_ns;
		settle(block, i, window.low_ns + (int64_t)at_ns,
		       window.low_ns + (int64_t)(at_ns + length_ns));
		at_ns += length_ns;
	}
}

/* With batched markers only the last packet's end is known. The others divide the time before. */
static void place_batch(struct block *block, size_t first, size_t last)
{
	int64_t at_ns = ready_ns(block, first), end_ns = middle(block->bounds[last].end);
	double left_ns = 0;

	for (size_t i = first; i <= last; i++)
		left_ns += block->bounds[i].mean_ns;
	for (size_t i = first; i <= last; i++) {
		double mean_ns = block->bounds[i].mean_ns;
		int64_t start_ns = MIN(MAX(at_ns, ready_ns(block, i)), end_ns);

		at_ns = start_ns + (int64_t)((end_ns - start_ns) * MIN(mean_ns / left_ns, 1));
		left_ns = MAX(left_ns - mean_ns, 1);
		settle(block, i, start_ns, at_ns);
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
static void divide_batches(const struct block *block, size_t count, struct durations *durations)
{
	int64_t at_ns = block->placed_until_ns;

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

void layout_learn_from_batches(const struct block *block, size_t count, struct durations *durations)
{
	for (int round = 1; round <= BATCH_ROUNDS; round++) {
		divide_batches(block, count, durations);
		durations_end_round(durations, round == BATCH_ROUNDS);
	}
}

void layout_place(struct block *block, size_t count, const struct marker_habits *habits)
{
	const struct bounds *bounds = block->bounds;

	for (size_t first = 0, last; first < count; first = last + 1) {
		last = group_end(block, first, count) - 1;
		if (habits->stride > 1 && bounds[first].end.low_ns < bounds[last].end.low_ns)
			place_batch(block, first, last);
		else
			place_in_window(block, first, last);
	}
	/* Inside a batch, or if the markers may be early, a time may be a neighbour's. */
	for (size_t i = 0; i < count && (!habits->known || habits->stride > 1); i++) {
		struct timeline_packet *packet = &block->packets[i];

		packet->error_ns = MAX(packet->error_ns, packet->end_ns - packet->start_ns);
		packet->error_ns = MAX(packet->error_ns, POLLING_GUESSED_NS);
	}
}
