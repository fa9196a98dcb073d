/* Prints the error, coverage and interval width of both methods on simulated workloads. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "score.h"

/* Develop against other seeds (-f 1), so that these stay a fair test. */
#define HELD_OUT_SEED 900001
#define DEFAULT_SEEDS 20
#define MAX_SEEDS 1000
#define TIMINGS 2
#define METHODS 2

#define LONG .shortest_us = 5000, .longest_us = 50000
#define MEDIUM .shortest_us = 300, .longest_us = 3000
#define SHORT .shortest_us = 30, .longest_us = 400
#define SERVING .shortest_us = 3, .longest_us = 100, .loop = true, .restless = true, .step_ms = 5
#define EARLY .index = PACE_EARLY, .headers = PACE_EARLY
#define BATCHED .index = PACE_BATCHED, .headers = PACE_BATCHED
#define COARSE .shortest_us = 1000, .longest_us = 50000, .step_ms = 100
#define SLOW_COUNTER COARSE, .read_ms = 10, .lag_ms = 30, .exact_only = true
#define POWER .power_only = true, .read_ms = 3, .seconds = 30, .exact_only = true
#define VERY_LONG .shortest_us = 50000, .longest_us = 500000

static const struct scenario scenarios[] = {
	{ "5-50 ms", LONG },
	{ "0.3-3 ms", MEDIUM },
	{ "30-400 us", SHORT },
	{ "30-400 us, shuffled rounds", SHORT, .rounds = true },
	{ "30-400 us loop", SHORT, .loop = true },
	{ "3-100 us serving", SERVING },
	{ "0.3-3 ms, cap scales", MEDIUM, .cap = CAP_SCALES },
	{ "30-400 us, cap scales", SHORT, .cap = CAP_SCALES },
	{ "0.3-3 ms, cap slows", MEDIUM, .cap = CAP_SLOWS },
	{ "30-400 us, cap slows", SHORT, .cap = CAP_SLOWS },
	{ "0.3-3 ms, cap governed", MEDIUM, .cap = CAP_GOVERNED },
	{ "30-400 us, cap governed", SHORT, .cap = CAP_GOVERNED },
	{ "0.3-3 ms, 2 GPUs", MEDIUM, .paired = true },
	{ "30-400 us, 2 GPUs", SHORT, .paired = true },
	{ "0.3-3 ms, 2 GPUs, cap scales", MEDIUM, .paired = true, .cap = CAP_SCALES },
	{ "30-400 us, 2 GPUs, cap scales", SHORT, .paired = true, .cap = CAP_SCALES },
	{ "0.3-3 ms, 2 GPUs, cap governed", MEDIUM, .paired = true, .cap = CAP_GOVERNED },
	{ "30-400 us loop, 2 GPUs", SHORT, .loop = true, .paired = true },
	{ "3-100 us serving, 2 GPUs", SERVING, .paired = true },
	{ "0.3-3 ms, 2 streams", MEDIUM, .streams = true },
	{ "30-400 us, 2 streams", SHORT, .streams = true },
	{ "0.3-3 ms, 2 streams, cap slows", MEDIUM, .streams = true, .cap = CAP_SLOWS },
	{ "30-400 us, 2 streams, cap slows", SHORT, .streams = true, .cap = CAP_SLOWS },
	{ "30-400 us loop, 2 streams", SHORT, .loop = true, .streams = true },
	{ "0.3-3 ms, 3 sizes a name", MEDIUM, .sizes = true },
	{ "30-400 us, mostly idle", SHORT, .sparse = true },
	{ "0.3-3 ms, 1 s only", MEDIUM, .seconds = 1 },
	{ "0.3-3 ms, 5 ms counter", MEDIUM, .step_ms = 5 },
	{ "0.3-3 ms, no firmware clock", MEDIUM, .host_times = true },
	{ "0.3-3 ms, early index", MEDIUM, .index = PACE_EARLY },
	{ "0.3-3 ms, both early", MEDIUM, EARLY },
	{ "30-400 us, both early", SHORT, EARLY },
	{ "0.3-3 ms, batched index", MEDIUM, .index = PACE_BATCHED },
	{ "0.3-3 ms, both batched", MEDIUM, BATCHED },
	{ "30-400 us, both batched", SHORT, BATCHED },
	{ "30-400 us, early and batched", SHORT, .index = PACE_EARLY, .headers = PACE_BATCHED },
	{ "30-400 us loop, both early", SHORT, .loop = true, EARLY },
	{ "30-400 us loop, both batched", SHORT, .loop = true, BATCHED },
	{ "3-100 us serving, both early", SERVING, EARLY },
	{ "3-100 us serving, both batched", SERVING, BATCHED },
	{ "1-50 ms, 100 ms counter", SLOW_COUNTER, .seconds = 40 },
	{ "1-50 ms, 100 ms counter, 6 s", SLOW_COUNTER },
	{ "1-50 ms, 100 ms, unsteady", SLOW_COUNTER, .seconds = 40, .unsteady = 0.1 },
	{ "1-50 ms, 100 ms, read at 20 Hz", COARSE, .seconds = 40, .read_ms = 50,
	  .exact_only = true },
	{ "1-50 ms loop, 100 ms counter", SLOW_COUNTER, .seconds = 40, .loop = true },
	{ "1-50 ms, 25 of 100 ms", SLOW_COUNTER, .seconds = 40, .seen = 0.25 },
	{ "1-50 ms, 25 of 100 ms, 6 s", SLOW_COUNTER, .seen = 0.25 },
	{ "1-50 ms, 40 of 100 ms, unsteady", SLOW_COUNTER, .seconds = 40, .seen = 0.4,
	  .unsteady = 0.1 },
	{ "1-50 ms loop, 25 of 100 ms", SLOW_COUNTER, .seconds = 40, .seen = 0.25, .loop = true },
	{ "1-50 ms, power, 25 of 100 ms", COARSE, POWER, .seen = 0.25 },
	{ "5-50 ms, power, 0.1 s lag", LONG, POWER, .step_ms = 10, .lag_ms = 100,
	  .lag_told = true },
	{ "0.3-3 ms, power, 0.1 s lag", MEDIUM, POWER, .step_ms = 10, .lag_ms = 100 },
	{ "5-50 ms, power, 1.5 s lag", LONG, POWER, .step_ms = 10, .lag_ms = 1500 },
	{ "50-500 ms, power, 1.5 s lag", VERY_LONG, POWER, .step_ms = 100, .lag_ms = 1500,
	  .lag_told = true },
	{ "50-500 ms, power, never resting", VERY_LONG, POWER, .step_ms = 10, .lag_ms = 1500,
	  .restless = true },
};

struct tally_of_runs {
	double errors[MAX_SEEDS], widths[MAX_SEEDS], total_errors[MAX_SEEDS];
	unsigned int runs, rows, covered, shared;
};

static int compare_doubles(const void *left, const void *right)
{
	return ORDER(*(const double *)left, *(const double *)right);
}

static double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static void add_score(struct tally_of_runs *tally, const struct score *score)
{
	tally->errors[tally->runs] = score->error;
	tally->widths[tally->runs] = score->width;
	tally->total_errors[tally->runs++] = score->total_error;
	tally->rows += score->rows;
	tally->covered += score->covered;
	tally->shared += score->shared;
}

/* Hardware times do not depend on how the markers move. */
static int first_timing(const struct scenario *scenario)
{
	return scenario->index == PACE_PACKET && scenario->headers == PACE_PACKET ? TIMING_HARDWARE
										  : TIMING_POLLED;
}

static int end_timing(const struct scenario *scenario)
{
	return scenario->exact_only ? TIMING_POLLED : TIMINGS;
}

static bool run_seed(const struct scenario *scenario, uint64_t seed,
		     struct tally_of_runs tallies[TIMINGS][METHODS])
{
	struct world world = { 0 };
	bool ok = world_run(&world, scenario, seed) && world_sample(&world);

	for (int timing = first_timing(scenario); ok && timing < end_timing(scenario); timing++) {
		ok = world_trace(&world, timing);
		for (int method = 0; ok && method < METHODS; method++) {
			struct score score;

			/* Every other run is not told its cap. */
			ok = score_world(&world, method, seed % 2, &score);
			if (ok)
				add_score(&tallies[timing][method], &score);
		}
	}
	world_free(&world);
	return ok;
}

static void print_tally(struct tally_of_runs *tally)
{
	printf(" | %5.1f %5.0f %5.1f", 100 * median(tally->errors, tally->runs),
	       100.0 * tally->covered / tally->rows, 100 * median(tally->widths, tally->runs));
}

static bool run_scenario(const struct scenario *scenario, uint64_t first_seed, unsigned int seeds)
{
	struct tally_of_runs tallies[TIMINGS][METHODS] = { 0 };

	for (unsigned int i = 0; i < seeds; i++)
		if (!run_seed(scenario, first_seed + i, tallies))
			return false;
	for (int timing = first_timing(scenario); timing < end_timing(scenario); timing++) {
		struct tally_of_runs *fit = &tallies[timing][METHOD_FIT];

		printf("%-32s %-8s", scenario->name,
		       timing == TIMING_POLLED ? "polled" : "hardware");
		print_tally(fit);
		printf(" %6.0f %5.1f", 100.0 * fit->shared / fit->rows,
		       100 * median(fit->total_errors, fit->runs));
		print_tally(&tallies[timing][METHOD_OVERLAP]);
		putchar('\n');
	}
	return fflush(stdout) == 0;
}

static void print_heading(unsigned int seeds)
{
	printf("Simulated; %u seeds; all figures in %%.\n"
	       "error:  median of the kernels' summed absolute error over their true energy\n"
	       "held:   rows whose 95 %% interval holds the truth\n"
	       "width:  median of the intervals' summed half-widths over the true energy\n"
	       "shared: rows marked so\n"
	       "total:  median error of all kernels together\n\n",
	       seeds);
	printf("%-41s | %-30s | overlap\n", "", "fit");
	printf("%-32s %-8s | error  held width shared total | error  held width\n", "kernels",
	       "times");
}

static int usage(void)
{
	fprintf(stderr, "usage: accuracy [-f FIRST_SEED] [-n SEEDS, 1 to %d] [PART_OF_A_NAME]\n",
		MAX_SEEDS);
	return 2;
}

int main(int argc, char **argv)
{
	unsigned long first_seed = HELD_OUT_SEED, seeds = DEFAULT_SEEDS;

	for (int option; (option = getopt(argc, argv, "f:n:")) != -1;) {
		char *end;

		if (option == '?')
			return usage();
		*(option == 'f' ? &first_seed : &seeds) = strtoul(optarg, &end, 10);
		if (*end || seeds < 1 || seeds > MAX_SEEDS)
			return usage();
	}
	print_heading(seeds);
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		if (optind < argc && !strstr(scenarios[i].name, argv[optind]))
			continue;
		if (!run_scenario(&scenarios[i], first_seed, seeds)) {
			perror("accuracy");
			return 1;
		}
	}
	return 0;
}
