/*
 * Polled times: when kernels ran, where the hardware gives no timestamps.
 *
 * The problem. A process that the tracer attaches to has timestamps only on some barriers, not on
 * its kernels. All that can be seen is the queue's progress, through two markers: the read index,
 * and the last header that the GPU has invalidated. The poller reads them up to 3,000 times a
 * second, at random times. Most kernels are shorter than that, and no document says whether a
 * marker moves when a packet ends, when it starts, or in batches.
 *
 * The method has four steps, for each block of finished packets.
 *
 *  - Calibration (markers.c). How each marker moves is inferred from how the two differ, and from
 *    anchors: packets that do have hardware timestamps.
 *  - Censoring (this file). A packet ended between the last poll that showed it unfinished and the
 *    first that showed it finished. Two polls likewise bound when it was published. These intervals
 *    are called ranges. A queue runs its packets one after another, so the ranges bound every start
 *    too.
 *  - Estimation (placement.c, durations.c). Since polls come at random times, the ranges give an
 *    unbiased mean duration for each kind of kernel, however short.
 *  - Smoothing (placement.c, chain.c). With those durations as the prior, a Kalman smoother puts
 *    each start and end at its posterior mean inside its range.
 *
 * The durations also set the pace. A long kernel is polled seldom until it may end, and a queue
 * whose edges they predict well needs polls only to keep the prediction from drifting.
 *
 * Each packet also gets a bound on its error, and an enum timing_check that says how far the
 * markers were verified. If both markers fail their tests, the kernels instead share evenly the
 * time up to the next completion signal. See also docs/method.md.
 */
#include "capture/amd/timing/poll_timing.h"

#include "capture/amd/timing/placement.h"
#include "model/launch.h"
#include "util/array.h"

/* A kernel is polled seldom for this much of its shortest call, less the error of that. */
#define QUIET_SHARE 0.75
#define QUIET_MARGIN_NS (4 * BUSY_POLL_NS)
/* With fewer packets than this, a queue may soon be empty, which no duration predicts. */
#define STEADY_BACKLOG 8

struct poll_timing_model {
	struct marker_evidence evidence;
	struct durations durations;
	struct marker_behaviour measured_by; /* the behaviour that `durations` was measured under */
	/* Scratch space for one block. */
	ARRAY(struct packet_bounds) bounds;
	ARRAY(struct chain_edge) edges;
};

struct poll_timing {
	struct poll_timing_model *model;
	ARRAY(struct marker_state) states; /* the polls that are still needed, oldest first */
	int64_t origin_ns;
	uint64_t burst_start[MARKER_CHOICES]; /* the leading marker when the queue was last empty */
	/* Anchors and stops below these indices have been counted as evidence. */
	uint64_t anchors_counted, stops_counted[MARKER_CHOICES];
	struct placement placement;
	/* The first packet that may be running, a time before its start, and one before its end. */
	uint64_t head;
	int64_t head_ns, quiet_until_ns;
	int64_t polled_ns; /* of the poll before the last */
	bool ended_early;  /* since the last block, a kernel was far shorter than its kind */
};

struct poll_timing_model *poll_timing_model_new(void)
{
	return calloc(1, sizeof(struct poll_timing_model));
}

struct poll_timing_model *poll_timing_model_new_exact(void)
{
	struct poll_timing_model *model = poll_timing_model_new();

	if (model)
		model->evidence.exact = true;
	return model;
}

void poll_timing_model_free(struct poll_timing_model *model)
{
	if (!model)
		return;
	durations_clear(&model->durations);
	array_free(&model->bounds);
	array_free(&model->edges);
	free(model);
}

struct poll_timing *poll_timing_new(struct poll_timing_model *model, int64_t origin_ns)
{
	struct poll_timing *timing = calloc(1, sizeof(*timing));

	if (!timing)
		return NULL;
	timing->model = model;
	timing->origin_ns = timing->placement.placed_ns = timing->head_ns = origin_ns;
	timing->placement.polled_end = timing->placement.range =
		(struct poll_range){ origin_ns, origin_ns };
	return timing;
}

void poll_timing_free(struct poll_timing *timing)
{
	if (!timing)
		return;
	array_free(&timing->states);
	free(timing);
}

static void follow_bursts(struct poll_timing *timing, const struct marker_state *last,
			  struct marker_state *state)
{
	for (enum marker_choice choice = 0; choice < MARKER_CHOICES; choice++) {
		uint64_t leading = markers_leading(choice, state);

		/* The GPU caught up with the published packets, so it may have been idle there. */
		if (!last || (leading >= last->published && last->published < state->published))
			timing->burst_start[choice] = leading;
		state->mid_burst[choice] = leading > timing->burst_start[choice];
	}
}

bool poll_timing_observe(struct poll_timing *timing, const struct observation *observation)
{
	struct marker_state state = {
		.first_ns = observation->until_ns,
		.last_ns = observation->from_ns,
		.read_index = observation->read_index,
		.header_index = observation->header_index,
		.published = observation->published,
		.finished = observation->finished,
	};
	struct marker_state *last = NULL;

	if (timing->states.count) {
		last = &timing->states.items[timing->states.count - 1];
		if (poll_timing_position(timing).trailing < last->published &&
		    last->last_ns >= timing->quiet_until_ns)
			durations_add_interval(&timing->model->durations,
					       state.first_ns - last->last_ns);
		if (last->read_index == state.read_index && last->published == state.published &&
		    last->header_index == state.header_index && last->finished == state.finished) {
			last->last_ns = MAX(last->last_ns, state.last_ns);
			return true;
		}
		markers_add_state(&timing->model->evidence, last, &state);
		state.first_ns = MAX(state.first_ns, MAX(last->first_ns, last->last_ns));
		state.last_ns = MAX(state.last_ns, last->last_ns);
	}
	follow_bursts(timing, last, &state);
	return array_push(&timing->states, state);
}

static void add_anchors(struct poll_timing *timing, const struct packet_block *block)
{
	const struct marker_state *states = timing->states.items;
	size_t count = timing->states.count, at = 0;

	for (size_t i = 1; i < block->count; i++) {
		const struct timed_packet *packet = &block->packets[i];
		uint64_t index = block->first + i;

		if (index < timing->anchors_counted || !packet->anchor_end_ns || !packet[-1].kind ||
		    packet->unordered)
			continue;
		while (at < count && states[at].published <= index)
			at++;
		markers_add_anchor(&timing->model->evidence, states + at, count - at, index,
				   packet->anchor_start_ns);
		timing->anchors_counted = index + 1;
	}
}

static void add_stops(struct poll_timing *timing, const struct packet_block *block,
		      enum marker_choice choice)
{
	array_for_each(state, &timing->states) {
		uint64_t leading = markers_leading(choice, state);

		if (leading <= MAX(timing->stops_counted[choice], block->first) ||
		    leading > block->first + block->count)
			continue;
		timing->stops_counted[choice] = leading;
		/* Any marker passes overlapping kernels together, so they show no batching. */
		if (block->packets[leading - 1 - block->first].kind &&
		    !block->packets[leading - 1 - block->first].unordered)
			markers_add_stop(&timing->model->evidence, choice, state);
	}
}

/* Returns the range from the last poll before state `below` to the first poll of state `above`. */
static struct poll_range range_between(const struct poll_timing *timing, size_t below, size_t above)
{
	const struct marker_state *states = timing->states.items;
	struct poll_range range = { timing->origin_ns, timing->origin_ns };

	if (below)
		range.low_ns = MAX(range.low_ns, states[below - 1].last_ns);
	if (above < timing->states.count)
		range.high_ns = states[above].first_ns;
	else if (above)
		range.high_ns = states[above - 1].last_ns;
	range.high_ns = MAX(range.high_ns, range.low_ns);
	return range;
}

/* Finds the ranges in which each packet was published and ended. */
static void find_ranges(struct poll_timing *timing, struct packet_block *block)
{
	const struct marker_behaviour *behaviour = &block->behaviour;
	const struct marker_state *states = timing->states.items;
	size_t count = timing->states.count, published = 0, pending = 0, finished = 0;
	size_t signalled = 0;

	for (size_t i = 0; i < block->count; i++) {
		uint64_t index = block->first + i;

		while (published < count && states[published].published <= index)
			published++;
		while (finished < count &&
		       markers_progress(behaviour, &states[finished]).finished <= index)
			finished++;
		while (pending < finished &&
		       markers_progress(behaviour, &states[pending]).unfinished <= index)
			pending++;
		block->bounds[i].published = range_between(timing, published, published);
		block->bounds[i].end = range_between(timing, pending, finished);
		block->packets[i].seen_pending =
			(behaviour->timing_check == TIMING_CHECK_FAILED ? finished : pending) >
			published;
		while (signalled < count && states[signalled].finished <= index)
			signalled++;
		block->packets[i].timing_check = behaviour->timing_check;
		/*
		 * A signal confirmed the end soon after the markers, so they cannot be far off
		 * here.
		 */
		if (behaviour->timing_check == TIMING_CHECK_UNTESTED && signalled < count &&
		    states[signalled].first_ns - block->bounds[i].end.high_ns < POLLING_GUESSED_NS)
			block->packets[i].timing_check = TIMING_CHECK_PASSED;
		if (MIN(finished, signalled) < count || block->packets[i].anchor_end_ns)
			block->finished = i + 1;
	}
}

/* Drops the states before the last one in which packet `index` was still unpublished. */
static void forget_states(struct poll_timing *timing, uint64_t index)
{
	struct marker_state *states = timing->states.items;
	size_t old = 0;

	while (old + 1 < timing->states.count && states[old + 1].published <= index)
		old++;
	timing->states.count -= old;
	for (size_t i = 0; old && i < timing->states.count; i++)
		states[i] = states[i + old];
}

static struct marker_state last_state(const struct poll_timing *timing)
{
	return timing->states.count ? timing->states.items[timing->states.count - 1]
				    : (struct marker_state){ 0 };
}

struct poll_timing_position poll_timing_position(const struct poll_timing *timing)
{
	struct marker_behaviour behaviour = markers_infer(&timing->model->evidence);
	struct marker_state state = last_state(timing);
	struct marker_progress progress;

	if (behaviour.timing_check == TIMING_CHECK_FAILED)
		state.read_index = state.header_index = 0;
	progress = markers_progress(&behaviour, &state);
	return (struct poll_timing_position){
		.trailing = MAX(markers_trailing(behaviour.choice, &state), state.finished),
		.leading = MAX(markers_leading(behaviour.choice, &state), state.finished),
		.unfinished = MAX(progress.finished, state.finished),
		.certain = progress.finished == progress.unfinished,
		.timing_check = behaviour.timing_check,
	};
}

static void follow_head(struct poll_timing *timing, uint64_t head, const struct marker_state *last)
{
	timing->ended_early |=
		head != timing->head && last->last_ns < timing->quiet_until_ns + QUIET_MARGIN_NS;
	if (head != timing->head || head >= last->published) {
		timing->head = head;
		timing->head_ns = timing->polled_ns;
	}
	timing->polled_ns = last->last_ns;
}

int64_t poll_timing_period_ns(struct poll_timing *timing, uint64_t kind)
{
	struct poll_timing_position position = poll_timing_position(timing);
	struct marker_state last = last_state(timing);
	bool steady =
		timing->placement.is_steady && position.leading + STEADY_BACKLOG <= last.published;
	double shortest_ns = 0;

	follow_head(timing, position.unfinished, &last);
	/* A packet that waits for a signal is not published, and may start at any moment. */
	if (kind && position.certain && position.unfinished < last.published &&
	    !timing->ended_early)
		shortest_ns = durations_shortest_ns(&timing->model->durations, kind);
	timing->quiet_until_ns =
		shortest_ns
			? timing->head_ns + (int64_t)(QUIET_SHARE * shortest_ns) - QUIET_MARGIN_NS
			: 0;
	return CLAMP(timing->quiet_until_ns - last.last_ns, steady ? STEADY_POLL_NS : BUSY_POLL_NS,
		     SPARSE_POLL_NS);
}

/* Durations that were measured under another behaviour were given to the wrong packets. */
static void set_behaviour(struct poll_timing_model *model, const struct marker_behaviour *behaviour)
{
	const struct marker_behaviour *old = &model->measured_by;

	if (behaviour->leader_early != old->leader_early ||
	    behaviour->both_early != old->both_early || behaviour->stride != old->stride ||
	    behaviour->choice != old->choice)
		durations_clear(&model->durations);
	model->measured_by = *behaviour;
}

size_t poll_timing_place(struct poll_timing *timing, struct timed_packet *packets, size_t count,
			 uint64_t first, enum poll_timing_urgency urgency)
{
	struct packet_block block = { .packets = packets, .count = count, .first = first };
	struct poll_timing_model *model = timing->model;

	if (!count || !timing->states.count || !array_reserve(&model->bounds, count))
		return 0;
	block.bounds = model->bounds.items;
	add_anchors(timing, &block);
	for (enum marker_choice choice = 0; choice < MARKER_CHOICES; choice++)
		add_stops(timing, &block, choice);
	block.behaviour = markers_infer(&model->evidence);
	if (!block.behaviour.is_final && urgency == POLL_TIMING_CAN_WAIT)
		return 0;

	set_behaviour(model, &block.behaviour);
	find_ranges(timing, &block);
	if (urgency != POLL_TIMING_LAST)
		count = block.finished;
	if (!count || !array_reserve(&model->edges, PLACEMENT_EDGES(count)) ||
	    !placement_place(&timing->placement, &block, count, &model->durations,
			     model->edges.items))
		return 0;
	timing->ended_early = false;
	forget_states(timing, first + count);
	return count;
}
