/* Simulates the tracer: exact times, or polls of the queues that the product's own code times. */
#include "capture/amd/timing/poll_timing.h"
#include "simulation.h"

#define READ_NS (3 * NS_PER_US)
#define STALL_ODDS 3000 /* one poll in this many comes late */
#define PLACE_NS (250 * NS_PER_MS)
#define WARM_UP_NS (2 * NS_PER_S)
#define BATCH 4
#define LAG 8

struct poller {
	struct simulation *sim;
	const struct queue *queue;
	struct poll_timing *poll_timing;
	struct timed_packet *packets;
	size_t published, started, finished, batched, signalled, placed;
};

static bool record(struct simulation *sim, const struct queue *queue, size_t index,
		   const struct timed_packet *polled)
{
	const struct packet *packet = &queue->packets.items[index];
	struct launch launch = {
		.start_ns = polled ? polled->start_ns : packet->start_ns,
		.end_ns = polled ? polled->end_ns : packet->end_ns,
		.error_ns = polled ? polled->error_ns : 0,
		.timing = polled ? TIMING_POLLED : TIMING_HARDWARE,
		.timing_check = polled ? polled->timing_check : TIMING_CHECK_PASSED,
		.packet = index,
		.kernel = packet->kernel,
		.gpu = queue->gpu,
		.queue = queue - sim->queues,
		.grid = { packet->grid, 1, 1 },
	};

	return packet->is_barrier || array_push(&sim->launches, launch);
}

static uint64_t marker(const struct poller *poller, enum update_mode mode)
{
	const size_t positions[] = {
		[UPDATE_PACKET] = poller->finished,
		[UPDATE_EARLY] = poller->started,
		[UPDATE_BATCHED] = poller->batched,
		[UPDATE_FETCH] = poller->published,
		[UPDATE_LAGGING] = poller->finished - MIN(poller->finished, LAG),
		[UPDATE_NEVER] = 0,
	};

	return positions[mode];
}

static bool poll_once(struct poller *poller, int64_t now_ns, bool probed)
{
	const struct packet *packets = poller->queue->packets.items;
	const struct scenario *scenario = poller->sim->scenario;
	size_t count = poller->queue->packets.count;

	poller->sim->polls++;
	for (; poller->published < count && packets[poller->published].submit_ns <= now_ns;
	     poller->published++) {
		const struct packet *packet = &packets[poller->published];

		poller->packets[poller->published] = (struct timed_packet){
			.kind = packet->is_barrier ? 0
						   : (uint64_t)packet->grid << 8 | packet->kernel,
			.submit_ns = probed ? packet->submit_ns : 0,
		};
	}
	while (poller->started < count && packets[poller->started].start_ns <= now_ns)
		poller->started++;
	for (; poller->finished < count && packets[poller->finished].end_ns <= now_ns;
	     poller->finished++) {
		const struct packet *packet = &packets[poller->finished];

		if (packet->is_barrier) {
			poller->packets[poller->finished].anchor_start_ns = packet->start_ns;
			poller->packets[poller->finished].anchor_end_ns = packet->end_ns;
			poller->signalled = poller->finished + 1;
		}
		if (packet->is_barrier || (poller->finished + 1) % BATCH == 0)
			poller->batched = poller->finished + 1;
	}
	return poll_timing_observe(poller->poll_timing,
				   &(struct observation){
					   .from_ns = now_ns - READ_NS / 2,
					   .until_ns = now_ns + READ_NS / 2,
					   .read_index = marker(poller, scenario->index),
					   .header_index = marker(poller, scenario->headers),
					   .published = poller->published,
					   .finished = poller->signalled,
				   });
}

static bool place(struct poller *poller, enum poll_timing_urgency urgency)
{
	size_t count =
		poll_timing_place(poller->poll_timing, poller->packets + poller->placed,
				  poller->published - poller->placed, poller->placed, urgency);

	for (; count > 0; count--, poller->placed++)
		if (!record(poller->sim, poller->queue, poller->placed,
			    &poller->packets[poller->placed]))
			return false;
	return true;
}

/*
 * A long pause is made of short ones, as when another queue sets the pace. The later polls then
 * come at the same times whether or not it is taken, so its effect is not lost in chance.
 */
static int64_t next_poll_ns(struct poller *poller, int64_t now_ns)
{
	struct random *random = &poller->sim->random;
	size_t head = poll_timing_position(poller->poll_timing).unfinished;
	int64_t period_ns = poll_timing_period_ns(
		poller->poll_timing, head < poller->published ? poller->packets[head].kind : 0);
	int64_t due_ns = now_ns;

	if (period_ns != STEADY_POLL_NS) {
		due_ns += period_ns - BUSY_POLL_NS;
		period_ns = BUSY_POLL_NS;
	}
	do {
		now_ns += poll_pause_ns(period_ns, random_uniform(random, 0, 1));
		if (random_below(random, STALL_ODDS) == 0)
			now_ns += llround(random_log_uniform(random, 2, 20) * NS_PER_MS);
	} while (now_ns < due_ns);
	return now_ns;
}

static bool poll_queue(struct poller *poller, bool probed)
{
	const struct simulation *sim = poller->sim;
	int64_t placed_ns = SIM_START_NS;

	for (int64_t now_ns = SIM_START_NS; now_ns < sim->end_ns;) {
		if (!poll_once(poller, now_ns, probed))
			return false;
		if (now_ns >= placed_ns + PLACE_NS) {
			placed_ns = now_ns;
			if (!place(poller, now_ns < SIM_START_NS + WARM_UP_NS ? POLL_TIMING_CAN_WAIT
									      : POLL_TIMING_DUE))
				return false;
		}
		now_ns = next_poll_ns(poller, now_ns);
	}
	return place(poller, POLL_TIMING_LAST);
}

static bool trace_polled(struct simulation *sim, const struct queue *queue, bool probed)
{
	struct poll_timing_model *model = poll_timing_model_new();
	struct poller poller = {
		.sim = sim,
		.queue = queue,
		.poll_timing = model ? poll_timing_new(model, SIM_START_NS) : NULL,
		.packets = calloc(queue->packets.count + 1, sizeof(*poller.packets)),
	};
	bool ok = poller.poll_timing && poller.packets && poll_queue(&poller, probed);

	free(poller.packets);
	poll_timing_free(poller.poll_timing);
	poll_timing_model_free(model);
	return ok;
}

static int compare_launches(const void *left, const void *right)
{
	const struct launch *a = left, *b = right;

	return ORDER(a->start_ns, b->start_ns) ?: ORDER(a->queue, b->queue) ?: ORDER(a->packet, b->packet);
}

bool simulation_trace(struct simulation *sim, enum timing timing)
{
	/* Half of the runs have a probe, which gives submit times. */
	bool probed = random_below(&sim->random, 2), ok = true;

	sim->launches.count = 0;
	for (const struct queue *queue = sim->queues; ok && queue < sim->queues + sim->queue_count;
	     queue++) {
		if (timing == TIMING_POLLED)
			ok = trace_polled(sim, queue, probed);
		else
			for (size_t i = 0; ok && i < queue->packets.count; i++)
				ok = record(sim, queue, i, NULL);
	}
	if (ok && sim->launches.count > 0)
		qsort(sim->launches.items, sim->launches.count, sizeof(struct launch),
		      compare_launches);
	return ok;
}
