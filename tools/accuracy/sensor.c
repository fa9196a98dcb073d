/* The energy counter, and the thread that reads it. */
#include "world.h"

#define NOISE 0.02 /* of each step */
#define MAX_LAG_NS NS_PER_MS
#define MAX_CLOCK_DRIFT 1e-4
#define STALL_ODDS 1000 /* one read in this many comes late */

/* The estimator's own model holds the first two. */
enum shape {
	SHAPE_FIRST_ORDER,
	SHAPE_DELAY,
	SHAPE_BOXCAR,
	SHAPE_SECOND_ORDER,
	SHAPE_COUNT,
};

static void lag_first_order(double *cells_j, size_t count, double lag_cells)
{
	double level_j = cells_j[0];

	for (size_t i = 0; i < count; i++)
		cells_j[i] = level_j += (cells_j[i] - level_j) / (1 + lag_cells);
}

/* Replaces each cell by the mean of those from `nearest` to `furthest` cells before it. */
static void lag_boxcar(double *cells_j, size_t count, size_t nearest, size_t furthest)
{
	for (size_t i = 1; i < count; i++)
		cells_j[i] += cells_j[i - 1];
	for (size_t i = count; i-- > 1;)
		cells_j[i] = i <= furthest ? cells_j[0]
					   : (cells_j[i - nearest] - cells_j[i - furthest - 1]) /
						     (double)(furthest - nearest + 1);
}

/* Every shape has the same mean lag. */
static void apply_lag(struct world *world)
{
	size_t lag_cells = random_below(&world->random, MAX_LAG_NS / WORLD_CELL_NS + 1);

	switch (random_below(&world->random, SHAPE_COUNT)) {
	case SHAPE_FIRST_ORDER:
		lag_first_order(world->cells_j, world->cell_count, lag_cells);
		break;
	case SHAPE_DELAY:
		lag_boxcar(world->cells_j, world->cell_count, lag_cells, lag_cells);
		break;
	case SHAPE_BOXCAR:
		lag_boxcar(world->cells_j, world->cell_count, 0, 2 * lag_cells);
		break;
	default:
		lag_first_order(world->cells_j, world->cell_count, lag_cells / 2.0);
		lag_first_order(world->cells_j, world->cell_count, lag_cells / 2.0);
	}
}

static int64_t read_interval_ns(struct world *world)
{
	double interval_ms = world->scenario->host_times ? random_uniform(&world->random, 2.5, 3.5)
							 : random_uniform(&world->random, 0.5, 1);

	if (random_below(&world->random, STALL_ODDS) == 0)
		interval_ms += random_log_uniform(&world->random, 2, 20);
	return llround(interval_ms * NS_PER_MS);
}

bool world_sample(struct world *world)
{
	double step_ms = world->scenario->step_ms > 0 ? world->scenario->step_ms : 1;
	size_t step_cells = llround(step_ms * NS_PER_MS / WORLD_CELL_NS);
	size_t cell = random_below(&world->random, step_cells);
	double drift = random_uniform(&world->random, -MAX_CLOCK_DRIFT, MAX_CLOCK_DRIFT);
	double energy_j = 1e6;

	apply_lag(world);
	for (int64_t now_ns = world->sampled_from_ns + NS_PER_MS; now_ns < world->sampled_until_ns;
	     now_ns += read_interval_ns(world)) {
		struct sample sample = { .time_ns = now_ns + 20 * NS_PER_US };

		while (WORLD_START_NS + (int64_t)(cell + step_cells) * WORLD_CELL_NS <= now_ns) {
			double gain = 1 + NOISE * random_normal(&world->random);

			for (size_t end = cell + step_cells; cell < end; cell++)
				energy_j += gain * world->cells_j[cell];
		}
		sample.count = llround(energy_j / WORLD_JOULES_PER_COUNT);
		if (!world->scenario->host_times)
			sample.device_ns =
				77 * NS_PER_S + llround((1 + drift) * (double)cell * WORLD_CELL_NS);
		if (!array_push(&world->samples, sample))
			return false;
	}
	return true;
}
