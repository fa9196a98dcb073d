/* The host submits a burst of kernels, waits for a barrier after them, pauses, and repeats. */
#include "world.h"

#define REST_NS (300 * NS_PER_MS) /* before and after the work */
#define SUBMIT_NS (2 * NS_PER_US) /* for the host to write a packet */
#define DISPATCH_NS (2 * NS_PER_US)
#define TICK_NS (100 * NS_PER_US) /* drift and the governor are updated this often */
#define CALL_POWER_SD 0.03
#define GOVERNOR_S 0.01
/* A busy package stays above its idle power for a while, and leaks more as it warms. */
#define AWAKE_W 25
#define AWAKE_NS (20 * NS_PER_MS)
#define WARMING 0.03

struct kind {
	double length_ns, power_w;
};

struct runner {
	struct queue *queue;
	size_t at; /* the packet that runs, or is next */
	bool running;
	int64_t ready_ns;
	double left_ns, power_w;
	unsigned int position; /* in the loop or round */
	uint32_t order[WORLD_KERNELS];
};

struct machine {
	struct world *world;
	struct kind kinds[WORLD_KERNELS];
	struct runner runners[WORLD_MAX_QUEUES];
	int64_t now_ns, work_end_ns, last_busy_ns;
	double length_sd, governor;
};

static void draw_kinds(struct machine *machine)
{
	struct world *world = machine->world;
	const struct scenario *scenario = world->scenario;
	double demand_j = 0, total_ns = 0;

	for (struct kind *kind = machine->kinds; kind < machine->kinds + WORLD_KERNELS; kind++) {
		kind->length_ns =
			NS_PER_US * random_log_uniform(&world->random, scenario->shortest_us,
						       scenario->longest_us);
		kind->power_w = random_uniform(&world->random, 50, 450);
		if (world->queue_count > 1)
			kind->power_w *= 0.7;
		demand_j += kind->length_ns * kind->power_w;
		total_ns += kind->length_ns;
	}
	/* Below the mean demand, so that it binds most of the time. */
	if (scenario->cap != CAP_NONE)
		world->cap_w = WORLD_IDLE_W + 0.9 * world->queue_count * demand_j / total_ns;
	machine->length_sd = scenario->loop ? 0.02 : 0.1;
}

static uint32_t next_kernel(struct world *world, struct runner *runner)
{
	unsigned int position = runner->position, pick;
	uint32_t kernel;

	runner->position = (position + 1) % WORLD_KERNELS;
	if (world->scenario->loop)
		return position;
	if (!world->scenario->rounds)
		return random_below(&world->random, WORLD_KERNELS);
	for (uint32_t i = 0; position == 0 && i < WORLD_KERNELS; i++)
		runner->order[i] = i;
	pick = position + random_below(&world->random, WORLD_KERNELS - position);
	kernel = runner->order[pick];
	runner->order[pick] = runner->order[position];
	return kernel;
}

static bool submit_burst(struct machine *machine, struct runner *runner, int64_t submit_ns)
{
	struct world *world = machine->world;
	const struct scenario *scenario = world->scenario;
	double left_ns = scenario->sparse ? 1 : random_uniform(&world->random, 20, 100) * NS_PER_MS;

	while (left_ns > 0 || (scenario->loop && runner->position)) {
		struct packet packet = { .submit_ns = submit_ns += SUBMIT_NS, .grid = 1 << 20 };

		packet.kernel = next_kernel(world, runner);
		if (scenario->sizes)
			packet.grid >>= 3 * random_below(&world->random, 3);
		left_ns -= machine->kinds[packet.kernel].length_ns;
		if (!array_push(&runner->queue->packets, packet))
			return false;
	}
	return array_push(&runner->queue->packets,
			  ((struct packet){ .submit_ns = submit_ns, .is_barrier = true }));
}

static void start_packet(struct machine *machine, struct runner *runner)
{
	struct packet *packet = &runner->queue->packets.items[runner->at];
	struct random *random = &machine->world->random;
	const struct kind *kind = &machine->kinds[packet->kernel];
	double fill = sqrt((double)packet->grid / (1 << 20));

	packet->start_ns = machine->now_ns;
	runner->running = true;
	runner->left_ns = kind->length_ns * fill * exp(machine->length_sd * random_normal(random));
	runner->power_w = kind->power_w * sqrt(fill) * (1 + CALL_POWER_SD * random_normal(random));
}

static bool end_packet(struct machine *machine, struct runner *runner)
{
	struct world *world = machine->world;
	struct queue *queue = runner->queue;
	int64_t submit_ns = machine->now_ns;

	queue->packets.items[runner->at++].end_ns = machine->now_ns;
	runner->running = false;
	runner->ready_ns = INT64_MAX;
	if (runner->at == queue->packets.count) {
		if (machine->now_ns >= machine->work_end_ns)
			return true;
		if (world->scenario->sparse)
			submit_ns += random_uniform(&world->random, 1, 8) * NS_PER_MS;
		else if (world->scenario->restless)
			submit_ns = MAX(submit_ns - 10 * NS_PER_MS,
					queue->packets.items[runner->at - 1].submit_ns);
		else
			submit_ns += random_log_uniform(&world->random, 30, 3000) * NS_PER_US;
		if (!submit_burst(machine, runner, submit_ns))
			return false;
	}
	runner->ready_ns =
		MAX(machine->now_ns, queue->packets.items[runner->at].submit_ns) + DISPATCH_NS;
	return true;
}

static bool step_runner(struct machine *machine, struct runner *runner)
{
	if (!runner->running && runner->ready_ns <= machine->now_ns)
		start_packet(machine, runner);
	return !runner->running || runner->left_ns > 0.5 || end_packet(machine, runner);
}

static void deposit(struct world *world, int64_t from_ns, int64_t until_ns, double power_w)
{
	while (from_ns < until_ns) {
		size_t cell = (from_ns - WORLD_START_NS) / WORLD_CELL_NS;
		int64_t end_ns =
			MIN(until_ns, WORLD_START_NS + (int64_t)(cell + 1) * WORLD_CELL_NS);

		world->cells_j[cell] += power_w * (double)(end_ns - from_ns) / NS_PER_S;
		from_ns = end_ns;
	}
}

static void credit(struct machine *machine, int64_t until_ns, double gain)
{
	struct world *world = machine->world;
	int64_t sampled_ns = MIN(until_ns, world->sampled_until_ns) -
			     MAX(machine->now_ns, world->sampled_from_ns);

	for (unsigned int i = 0; sampled_ns > 0 && i < world->queue_count; i++) {
		const struct runner *runner = &machine->runners[i];
		unsigned int sharing = 0;

		if (!runner->running)
			continue;
		for (unsigned int j = 0; j < world->queue_count; j++)
			sharing += machine->runners[j].running &&
				   world->queues[j].gpu == runner->queue->gpu;
		world->true_j[runner->queue->packets.items[runner->at].kernel] +=
			(gain * runner->power_w + WORLD_IDLE_W / world->gpu_count / sharing) *
			(double)sampled_ns / NS_PER_S;
	}
}

/* Runs until something changes. */
static void advance(struct machine *machine)
{
	struct world *world = machine->world;
	enum cap cap = world->scenario->cap;
	int64_t now_ns = machine->now_ns, until_ns = MIN(now_ns + TICK_NS, world->end_ns);
	double gain =
		1 + WARMING * (double)(now_ns - WORLD_START_NS) / (world->end_ns - WORLD_START_NS);
	double headroom_w = world->cap_w - WORLD_IDLE_W, demand_w = 0, scale = 1, speed, dynamic_w;

	for (unsigned int i = 0; i < world->queue_count; i++)
		demand_w += machine->runners[i].running ? gain * machine->runners[i].power_w : 0;
	if (cap == CAP_GOVERNED)
		scale = machine->governor;
	else if (cap != CAP_NONE && demand_w > headroom_w)
		scale = headroom_w / demand_w;
	speed = cap == CAP_SCALES ? 1 : sqrt(scale);
	for (unsigned int i = 0; i < world->queue_count; i++) {
		const struct runner *runner = &machine->runners[i];

		until_ns = MIN(until_ns, runner->running
						 ? now_ns + llround(ceil(runner->left_ns / speed))
						 : runner->ready_ns);
	}
	for (unsigned int i = 0; i < world->queue_count; i++)
		machine->runners[i].left_ns -= speed * (double)(until_ns - now_ns);
	dynamic_w = scale * demand_w;
	if (demand_w > 0)
		machine->last_busy_ns = until_ns;
	else if (now_ns < machine->last_busy_ns + AWAKE_NS)
		dynamic_w = AWAKE_W;
	deposit(world, now_ns, until_ns, WORLD_IDLE_W + dynamic_w);
	credit(machine, until_ns, gain * scale);
	if (cap == CAP_GOVERNED) {
		machine->governor += (1 - dynamic_w / headroom_w) * (double)(until_ns - now_ns) /
				     NS_PER_S / GOVERNOR_S;
		machine->governor = CLAMP(machine->governor, 0.2, 1);
	}
	machine->now_ns = until_ns;
}

static bool run(struct machine *machine)
{
	struct world *world = machine->world;

	for (unsigned int i = 0; i < world->queue_count; i++) {
		struct runner *runner = &machine->runners[i];

		runner->queue = &world->queues[i];
		runner->queue->gpu = i % world->gpu_count;
		runner->ready_ns = WORLD_START_NS + REST_NS + i * NS_PER_MS;
		if (!submit_burst(machine, runner, runner->ready_ns - SUBMIT_NS - DISPATCH_NS))
			return false;
	}
	while (machine->now_ns < world->end_ns) {
		for (unsigned int i = 0; i < world->queue_count; i++)
			if (!step_runner(machine, &machine->runners[i]))
				return false;
		advance(machine);
	}
	/* Whatever has not ended by now is never seen. */
	for (unsigned int i = 0; i < world->queue_count; i++)
		world->queues[i].packets.count = machine->runners[i].at;
	return true;
}

bool world_run(struct world *world, const struct scenario *scenario, uint64_t seed)
{
	double work_s = scenario->seconds > 0 ? scenario->seconds : 6;
	struct machine machine = {
		.world = world,
		.now_ns = WORLD_START_NS,
		.work_end_ns = WORLD_START_NS + REST_NS + llround(work_s * NS_PER_S),
		.governor = 1,
	};

	world->scenario = scenario;
	world->random.state = seed;
	world->random.state = random_bits(&world->random);
	world->gpu_count = scenario->paired ? 2 : 1;
	world->queue_count = world->gpu_count * (scenario->streams ? 2 : 1);
	/* The last burst runs on for up to half as long as the rest. */
	world->end_ns = machine.work_end_ns + REST_NS * 3 / 2;
	world->sampled_from_ns = WORLD_START_NS + (scenario->restless ? REST_NS * 3 / 2 : 0);
	world->sampled_until_ns = scenario->restless ? machine.work_end_ns : world->end_ns;
	world->cell_count = (world->end_ns - WORLD_START_NS) / WORLD_CELL_NS + 1;
	world->cells_j = calloc(world->cell_count, sizeof(*world->cells_j));
	draw_kinds(&machine);
	return world->cells_j && run(&machine);
}

void world_free(struct world *world)
{
	for (unsigned int i = 0; i < world->queue_count; i++)
		array_free(&world->queues[i].packets);
	free(world->cells_j);
	array_free(&world->samples);
	array_free(&world->launches);
}
