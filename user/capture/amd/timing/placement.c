/*
 * Gives a block of packets their times. poll_timing.c has the overview.
 *
 * First the block is measured, which updates each class's mean duration. Then it becomes a chain of
 * edges: each packet's end and, where the queue may have been empty, the moment when the packet
 * reached its head. Smoothing the chain places the edges, and shows how much each class's durations
 * vary. Last, the GPU's delay in responding to a doorbell is cut from the start of each packet that
 * may have had one.
 */
#include "capture/amd/timing/placement.h"

#include <math.h>
#include <string.h>

#include "util/clock.h"

/* A wider range means that the poller was delayed, and would only add noise to the durations. */
#define WIDE_NS (2 * NS_PER_MS)
/* Older calls decay beyond this many, since kernels' durations change with their data. */
#define CALL_MEMORY 8192
/* With batched markers, old calls were divided by worse means, and would slow convergence. */
#define BATCH_MEMORY 8
/* Each round removes about a quarter of the error in the durations of packets batched by four. */
#define BATCH_ROUNDS 10
/* The time from a kernel's end to the start of a barrier that was waiting for it. */
#define DISPATCH_GAP_NS 1000.0
#define FIRST_ROUNDS 3
/* In a steady queue, durations vary by less than this, and their means are known to this part. */
#define STEADY_SD_NS 15e3
#define STEADY_MEAN_ERROR 0.01
/* Fewer polls make both noisier, which alone must not end the steadiness. */
#define STEADY_SLACK 1.5

struct work {
	struct placement *placement;
	struct durations *durations;
	const struct packet_block *block;
	struct timed_packet *packets;
	struct packet_bounds *bounds;
	struct chain_edge *edges;
	size_t count, edge_count;
	int64_t base_ns; /* the origin of the chain's times */
};

static int64_t width(struct poll_range range)
{
	return range.high_ns - range.low_ns;
}

static int64_t middle(struct poll_range range)
{
	return range.low_ns + width(range) / 2;
}

static struct poll_range later_of(struct poll_range a, struct poll_range b)
{
	return (struct poll_range){ MAX(a.low_ns, b.low_ns), MAX(a.high_ns, b.high_ns) };
}

/*
 * Only barriers anchor the chain. Kernels' hardware times are left out, so that they can be
 * compared with the polled times.
 */
static bool is_anchor(const struct timed_packet *packet)
{
	return !packet->kind && packet->anchor_end_ns;
}

static struct poll_range instant(int64_t time_ns)
{
	return (struct poll_range){ time_ns, time_ns };
}

static bool classify(struct packet_block *block, size_t count, uint64_t *kinds,
		     struct durations *durations)
{
	durations_begin_block(durations);
	for (size_t i = 0; i < count; i++) {
		struct packet_classes *classes = &block->bounds[i].classes;

		if (!durations_find(durations, block->packets[i].kind, kinds, classes))
			return false;
		durations_decay(classes, block->behaviour.stride > 1 ? BATCH_MEMORY : CALL_MEMORY);
		memmove(kinds + 1, kinds, (CONTEXT_PACKETS - 1) * sizeof(*kinds));
		kinds[0] = block->packets[i].kind;
	}
	return true;
}

static void measure_gaps(struct packet_block *block, size_t count, struct poll_range before,
			 struct durations *durations)
{
	for (size_t i = 0; i < count; before = block->bounds[i++].end) {
		const struct timed_packet *packet = &block->packets[i];
		struct packet_bounds *bounds = &block->bounds[i];

		bounds->ready = later_of(before, bounds->published);
		bounds->found_empty = bounds->published.high_ns > before.high_ns;
		if (i < block->finished)
			durations_add_bound(&bounds->classes,
					    bounds->end.high_ns - bounds->ready.low_ns);
		if (bounds->published.high_ns >= before.high_ns)
			durations_add_idle(bounds->classes.kind,
					   MIN(middle(bounds->ready) - middle(before),
					       durations->interval_ns));
		if (bounds->found_empty && is_anchor(packet) && packet->submit_ns)
			durations_add_latency(durations,
					      packet->anchor_start_ns - packet->submit_ns);
	}
}

/* Returns one past the last packet whose end the markers show together with that of packet `i`. */
static size_t batch_end(const struct packet_block *block, size_t i, size_t count)
{
	while (++i < count && ((block->first + i) & (block->behaviour.stride - 1)))
		if (is_anchor(&block->packets[i]) || is_anchor(&block->packets[i - 1]))
			break;
	return i;
}

/*
 * Divides each batch's time among its packets in proportion to their mean durations so far. With
 * `again`, the result replaces that of the previous round.
 */
static void measure_batches(struct packet_block *block, size_t count, struct durations *durations,
			    bool again)
{
	struct packet_bounds *bounds = block->bounds;

	for (size_t first = 0, end; first < count; first = end) {
		double total_ns = 0, expected_ns = 0, means_ns[MAX_STRIDE];

		end = batch_end(block, first, count);
		if (width(bounds[first].ready) >= WIDE_NS ||
		    width(bounds[end - 1].end) >= WIDE_NS || is_anchor(&block->packets[first]))
			continue;
		for (size_t i = first; i < end; i++)
			total_ns += middle(bounds[i].end) - middle(bounds[i].ready);
		for (size_t i = first; i < end; i++) {
			struct packet_classes *classes = &bounds[i].classes;

			means_ns[i - first] = MAX(total_ns / (end - first), 1);
			if (end - first > 1 && classes->kind->sums.calls > 0)
				means_ns[i - first] = durations_predict(durations, classes).mean;
			expected_ns += means_ns[i - first];
		}
		for (size_t i = first; i < end; i++) {
			if (again)
				durations_add(&bounds[i].classes, bounds[i].measured_ns, -1);
			bounds[i].measured_ns = total_ns * means_ns[i - first] / expected_ns;
			durations_add(&bounds[i].classes, bounds[i].measured_ns, 1);
		}
	}
}

/*
 * Adds the first `count` packets to the durations. Returns false if memory runs out.
 *
 * A duration is measured from the middle of one range to the middle of the next. That gives a short
 * kernel either nothing or a whole poll interval. But polls come at random times, so the mean is
 * unbiased, whatever the durations' distribution. It stays unbiased only if hardware and submit
 * times are left out, and if no call is selected or classified by the polls around it.
 */
static bool measure_block(struct placement *placement, struct packet_block *block, size_t count,
			  struct durations *durations)
{
	if (!classify(block, count, placement->kinds, durations))
		return false;
	measure_gaps(block, count, placement->polled_end, durations);
	for (int round = 0; round < (block->behaviour.stride > 1 ? BATCH_ROUNDS : 1); round++)
		measure_batches(block, MIN(count, block->finished), durations, round > 0);
	placement->polled_end = block->bounds[count - 1].end;
	return true;
}

/* Where the markers contradict a hardware timestamp, the timestamp wins. */
static void apply_anchors(const struct packet_block *block)
{
	int64_t limit_ns = INT64_MAX;

	for (size_t i = block->count; i--;) {
		struct poll_range *end = &block->bounds[i].end;

		if (is_anchor(&block->packets[i]))
			*end = instant(block->packets[i].anchor_start_ns);
		limit_ns = end->high_ns = MIN(end->high_ns, limit_ns);
		if (end->low_ns > end->high_ns)
			end->low_ns = 0;
	}
}

/* Narrows the packet's ranges so that they are in order, and follow `before`. */
static void order_ranges(const struct timed_packet *packet, struct packet_bounds *bounds,
			 struct poll_range before)
{
	struct poll_range *published = &bounds->published;

	bounds->end = later_of(bounds->end, before);
	if (packet->submit_ns)
		*published = instant(packet->submit_ns);
	published->high_ns = MIN(published->high_ns, bounds->end.high_ns);
	published->low_ns = MIN(published->low_ns, published->high_ns);
	bounds->ready = later_of(before, *published);
	/* A submit time is already part of the chain, and would count twice as a range. */
	if (!packet->submit_ns)
		bounds->end = later_of(bounds->end, bounds->ready);
}

static bool may_follow_gap(const struct timed_packet *packet, const struct packet_bounds *bounds,
			   struct poll_range before)
{
	if (packet->submit_ns)
		return bounds->published.high_ns > before.low_ns;
	return bounds->published.high_ns > before.high_ns ||
	       (bounds->published.low_ns >= before.low_ns &&
		durations_is_starved(bounds->classes.kind));
}

static struct chain_edge *add_edge(struct work *work, struct poll_range range)
{
	struct chain_edge *edge = &work->edges[work->edge_count++];

	/* chain_smooth() sets the rest. */
	edge->is_submit = false;
	edge->step = (struct gaussian){ 0 };
	edge->low = range.low_ns - work->base_ns;
	edge->high = range.high_ns - work->base_ns;
	return edge;
}

static void add_gap(struct work *work, size_t i)
{
	const struct packet_bounds *bounds = &work->bounds[i];
	struct chain_edge *edge = add_edge(work, bounds->ready);
	double least = edge->low - edge[-1].high, most = edge->high - edge[-1].low, mean;

	if (work->packets[i].submit_ns) {
		edge->is_submit = true;
		edge->submit = bounds->published.low_ns - work->base_ns;
		edge->low = edge[-1].low;
		return;
	}
	/* A host's pauses vary widely, so this prior gives only their order of magnitude. */
	mean = least > 0 ? (least + most) / 2
			 : MIN(durations_idle_ns(bounds->classes.kind), most / 2);
	edge->step = (struct gaussian){ mean, mean * mean };
}

static void build_chain(struct work *work)
{
	struct placement *placement = work->placement;
	struct poll_range before = placement->range;

	add_edge(work, before)->time =
		(struct gaussian){ placement->placed_ns - work->base_ns, placement->variance };
	for (size_t i = 0; i < work->count; i++) {
		const struct timed_packet *packet = &work->packets[i];
		struct packet_bounds *bounds = &work->bounds[i];

		order_ranges(packet, bounds, before);
		bounds->has_gap = may_follow_gap(packet, bounds, before);
		if (bounds->has_gap)
			add_gap(work, i);
		bounds->edge = work->edge_count;
		before = bounds->end;
		add_edge(work, before);
		if (is_anchor(packet)) {
			before = instant(MAX(packet->anchor_end_ns, before.high_ns));
			add_edge(work, before)->step.mean = before.low_ns - bounds->end.low_ns;
		}
	}
	placement->range = before;
}

static void predict_steps(struct work *work)
{
	for (size_t i = 0; i < work->count; i++) {
		struct packet_bounds *bounds = &work->bounds[i];
		struct chain_edge *edge = &work->edges[bounds->edge];
		double least = bounds->end.low_ns - bounds->ready.high_ns;
		double most = bounds->end.high_ns - bounds->ready.low_ns, excess;

		if (is_anchor(&work->packets[i]))
			edge->step = (struct gaussian){ DISPATCH_GAP_NS,
							DISPATCH_GAP_NS * DISPATCH_GAP_NS };
		else
			edge->step = durations_predict(work->durations, &bounds->classes);
		/* A call whose ranges rule out its class's mean must not shift adjacent calls. */
		excess = edge->step.mean - CLAMP(edge->step.mean, least, most);
		edge->step.variance += excess * excess;
	}
}

static void update_spreads(struct work *work)
{
	for (size_t i = 0; i < MIN(work->count, work->block->finished); i++)
		if (!is_anchor(&work->packets[i]))
			durations_add_spread(work->durations, &work->bounds[i].classes,
					     &work->edges[work->bounds[i].edge]);
}

/* Returns whether the durations would place the block's edges about as well with fewer polls. */
static bool is_steady(const struct work *work)
{
	double variance = 0, total_ns = 0, mean_errors_ns = 0, count = 0;
	double slack = work->placement->is_steady ? STEADY_SLACK : 1;

	for (size_t i = 0; i < work->count; i++) {
		const struct packet_bounds *bounds = &work->bounds[i];

		if (!work->packets[i].kind)
			continue;
		count++;
		variance += work->edges[bounds->edge].step.variance;
		total_ns += work->edges[bounds->edge].step.mean;
		mean_errors_ns += durations_mean_error_ns(work->durations, &bounds->classes);
	}
	return work->block->behaviour.known && work->block->behaviour.stride == 1 &&
	       variance < pow(slack * STEADY_SD_NS, 2) * count &&
	       mean_errors_ns < slack * STEADY_MEAN_ERROR * total_ns;
}

static int64_t edge_ns(const struct work *work, size_t edge, struct poll_range range,
		       int64_t from_ns)
{
	double time = work->edges[edge].time.mean;

	time = CLAMP(time, range.low_ns - work->base_ns, range.high_ns - work->base_ns);
	return MAX(work->base_ns + (int64_t)time, from_ns);
}

/*
 * Moves the packet's start past its wait for the GPU. Returns whether half of the remaining time
 * may be wait too, which makes the times a guess.
 */
static bool subtract_wait(const struct work *work, size_t i, struct gaussian latency)
{
	struct timed_packet *packet = &work->packets[i];
	const struct packet_bounds *bounds = &work->bounds[i];
	const struct duration_class *kind = bounds->classes.kind;
	double usual_ns = work->edges[bounds->edge].step.mean;
	double age_ns = 0, most_ns, wait_ns = 0, sd_ns;
	struct gaussian wait;

	if (packet->submit_ns || !bounds->has_gap)
		age_ns = MAX(packet->start_ns - bounds->published.high_ns, 0);
	most_ns = POLLING_LONGEST_WAIT_NS - age_ns;
	/* The GPU has responded to the previous doorbell, and takes about as long for this one. */
	if (packet->submit_ns && i && packet[-1].submit_ns)
		most_ns = MIN(most_ns, packet->submit_ns - packet[-1].submit_ns);
	if (most_ns <= 0 ||
	    !(packet->submit_ns || bounds->found_empty || durations_is_starved(kind)))
		return false;

	wait = durations_wait(work->durations, kind, latency);
	sd_ns = sqrt(wait.variance);
	if (packet->submit_ns || bounds->found_empty || kind->without_barrier) {
		/* An uncertain wait is limited, so that it leaves the kernel some time. */
		wait_ns = MIN(wait.mean - age_ns, MAX(usual_ns, 2 * usual_ns - sd_ns) / 2);
		wait_ns = CLAMP(wait_ns, 0, most_ns);
	}
	packet->start_ns += (int64_t)MIN((packet->end_ns - packet->start_ns) * wait_ns / usual_ns,
					 POLLING_LONGEST_WAIT_NS);
	most_ns = MIN(most_ns, wait.mean + SIGNIFICANT_SD * sd_ns - age_ns);
	return most_ns - wait_ns > (usual_ns - wait_ns) / 2;
}

static int64_t to_farther_end_ns(struct poll_range range, int64_t time_ns)
{
	return MAX(time_ns - range.low_ns, range.high_ns - time_ns);
}

static int64_t error_bound_ns(const struct work *work, size_t i)
{
	const struct timed_packet *packet = &work->packets[i];
	const struct packet_bounds *bounds = &work->bounds[i];
	struct poll_range start = bounds->ready, end = later_of(bounds->end, start);

	start.high_ns = CLAMP(bounds->published.high_ns + POLLING_LONGEST_WAIT_NS, start.high_ns,
			      end.high_ns);
	/* If both markers are in fact early, the packet ran in the time given to the next one. */
	if (!work->block->behaviour.known) {
		start.high_ns = end.high_ns;
		end.high_ns = i + 1 < work->block->count ? MAX(bounds[1].end.high_ns, end.high_ns)
							 : 2 * end.high_ns - packet->start_ns;
	}
	return MAX(to_farther_end_ns(start, packet->start_ns),
		   to_farther_end_ns(end, packet->end_ns));
}

static void assign_times(struct work *work)
{
	const struct marker_behaviour *behaviour = &work->block->behaviour;
	struct gaussian latency = durations_latency(work->durations);
	struct placement *placement = work->placement;

	for (size_t i = 0; i < work->count; i++) {
		struct timed_packet *packet = &work->packets[i];
		const struct packet_bounds *bounds = &work->bounds[i];
		bool guessed = behaviour->stride > 1 || !behaviour->known;

		packet->start_ns = placement->placed_ns;
		if (bounds->has_gap)
			packet->start_ns = edge_ns(work, bounds->edge - 1, bounds->ready,
						   placement->placed_ns);
		packet->end_ns = edge_ns(work, bounds->edge, bounds->end, packet->start_ns);
		packet->published_ns = MIN(middle(bounds->published), packet->start_ns);
		if (is_anchor(packet)) {
			packet->start_ns = packet->end_ns;
			packet->end_ns = MAX(packet->end_ns, packet->anchor_end_ns);
		} else {
			guessed |= subtract_wait(work, i, latency);
		}
		packet->error_ns = MAX(error_bound_ns(work, i), guessed ? POLLING_GUESSED_NS : 0);
		placement->placed_ns = packet->end_ns;
	}
	placement->variance = work->edges[work->edge_count - 1].time.variance;
}

static int64_t submitted_ns(const struct packet_block *block, size_t i)
{
	return block->packets[i].submit_ns ?: block->bounds[i].published.low_ns;
}

/* Sets the upper end of each packet's end range to the latest time that the signals allow. */
static void find_deadlines(struct packet_block *block)
{
	size_t last = block->count - 1;
	int64_t limit_ns = INT64_MAX;

	/*
	 * Kernels that no signal follows have no deadline. If a barrier ends the block, it has not
	 * fired yet, so the kernels before it may still be running.
	 */
	for (size_t i = block->finished; block->packets[last].kind && i <= last; i++) {
		block->packets[i].timing_check = TIMING_CHECK_UNBOUNDED;
		block->bounds[i].end.high_ns = block->bounds[last].published.high_ns;
	}
	for (size_t i = block->count; i--;) {
		const struct timed_packet *packet = &block->packets[i];
		struct poll_range *end = &block->bounds[i].end;

		if (packet->anchor_end_ns)
			end->high_ns = packet->anchor_start_ns;
		limit_ns = end->high_ns = MIN(end->high_ns, limit_ns);
	}
}

/* Extends a kernel to the next one's start, since it may have been running until then. */
static void extend_to(struct timed_packet *kernel, const struct timed_packet *next)
{
	kernel->end_ns = next->start_ns;
	while (++kernel < next)
		kernel->start_ns = kernel->end_ns = next->start_ns;
}

/* Divides the time among packets `first` to `end`, which have the same deadline. */
static void divide_evenly(struct placement *placement, struct packet_block *block, size_t first,
			  size_t end)
{
	int64_t from_ns = placement->placed_ns;
	int64_t until_ns = MAX(block->bounds[first].end.high_ns, from_ns);
	struct timed_packet *last = NULL;
	int64_t kernels = 0;

	for (size_t i = first; i < end; i++)
		kernels += block->packets[i].kind && !block->packets[i].anchor_end_ns;
	for (size_t i = first; i < end; i++) {
		struct timed_packet *packet = &block->packets[i];
		int64_t earliest_ns = CLAMP(submitted_ns(block, i), from_ns, until_ns);

		packet->start_ns = packet->end_ns = MAX(placement->placed_ns, earliest_ns);
		if (packet->anchor_end_ns) {
			packet->start_ns = until_ns;
			packet->end_ns = until_ns = MAX(packet->anchor_end_ns, until_ns);
		} else if (packet->kind) {
			packet->end_ns += (until_ns - packet->start_ns) / kernels--;
			if (last)
				extend_to(last, packet);
			last = packet;
		}
		packet->published_ns = MIN(middle(block->bounds[i].published), packet->start_ns);
		packet->error_ns = MAX(until_ns - earliest_ns, POLLING_GUESSED_NS);
		placement->placed_ns = packet->end_ns;
	}
}

/*
 * Places packets when the markers have failed. All that is certain then is that packets run in
 * order, after their submission and before the next signal. So the kernels up to each signal share
 * that time evenly. They fill all of it, so that none of their energy is left out; the analysis
 * removes time that was plainly idle. Kernels that no signal follows end at the last submission,
 * and the analysis extends them by the power readings.
 */
static void place_evenly(struct placement *placement, struct packet_block *block, size_t count)
{
	find_deadlines(block);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1;
		     end < count && !block->packets[end - 1].anchor_end_ns &&
		     block->bounds[end].end.high_ns == block->bounds[first].end.high_ns;)
			end++;
		divide_evenly(placement, block, first, end);
	}
	placement->range = placement->polled_end = instant(placement->placed_ns);
	placement->variance = 0;
	placement->is_steady = false;
}

bool placement_place(struct placement *placement, struct packet_block *block, size_t count,
		     struct durations *durations, struct chain_edge *edges)
{
	struct work work = { .placement = placement,
			     .durations = durations,
			     .block = block,
			     .packets = block->packets,
			     .bounds = block->bounds,
			     .edges = edges,
			     .count = count,
			     .base_ns = block->bounds->end.high_ns };

	if (block->behaviour.timing_check == TIMING_CHECK_FAILED) {
		place_evenly(placement, block, count);
		return true;
	}
	if (!measure_block(placement, block, count, durations))
		return false;
	apply_anchors(block);
	build_chain(&work);
	/*
	 * The first block has no earlier variances, so it is smoothed several times to learn its
	 * own.
	 */
	for (int rounds = durations->relative.degrees > 0 ? 1 : FIRST_ROUNDS; rounds--;) {
		predict_steps(&work);
		chain_smooth(edges, work.edge_count);
		update_spreads(&work);
	}
	assign_times(&work);
	placement->is_steady = is_steady(&work);
	return true;
}
