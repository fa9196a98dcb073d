/* Polled times, on queues whose true times are known. Their effect on joules is tested apart. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../../tools/accuracy/world.h"
#include "base/polling.h"

#define MEDIUM .shortest_us = 300, .longest_us = 3000, .seconds = 2
#define SHORT .shortest_us = 30, .longest_us = 400, .seconds = 3

struct verdict {
	double time_error;   /* summed over the kernels' totals, relative */
	double out_of_bound; /* the part of the launches with an edge beyond its error_ns */
	double guessed;
};

static struct verdict judge(const struct scenario *scenario, uint64_t seed)
{
	double excess_ns[WORLD_KERNELS] = { 0 }, total_ns = 0, count;
	struct verdict verdict = { 0 };
	struct world world = { 0 };
	size_t dispatches = 0;
	int64_t last_end_ns = 0;

	assert_true(world_run(&world, scenario, seed) && world_trace(&world, TIMING_POLLED));
	array_for_each(packet, &world.queues->packets)
		dispatches += !packet->is_barrier;
	assert_int_equal(world.launches.count, dispatches);
	count = dispatches;
	array_for_each(launch, &world.launches) {
		const struct packet *truth = &world.queues->packets.items[launch->packet];
		/* The bound is half the window, but a packet may be laid out anywhere in it. */
		int64_t bound_ns = 2 * launch->error_ns + 10 * NS_PER_US;

		assert_true(last_end_ns <= launch->start_ns && launch->start_ns <= launch->end_ns);
		last_end_ns = launch->end_ns;
		excess_ns[launch->kernel] +=
			(launch->end_ns - launch->start_ns) - (truth->end_ns - truth->start_ns);
		total_ns += truth->end_ns - truth->start_ns;
		verdict.out_of_bound += (llabs(launch->end_ns - truth->end_ns) > bound_ns ||
					 llabs(launch->start_ns - truth->start_ns) > bound_ns) /
					count;
		verdict.guessed += (launch->error_ns >= POLLING_GUESSED_NS) / count;
	}
	for (int i = 0; i < WORLD_KERNELS; i++)
		verdict.time_error += fabs(excess_ns[i]) / total_ns;
	world_free(&world);
	return verdict;
}

/* These seeds include runs with and without submit times. */
static void expect(const struct scenario *scenario, double most_error, bool guessed)
{
	for (uint64_t seed = 1; seed <= 6; seed++) {
		struct verdict verdict = judge(scenario, seed);

		if (verdict.time_error > most_error || verdict.out_of_bound > 0.03 ||
		    fabs(verdict.guessed - guessed) > 0.05)
			fail_msg("seed %d: error %g, out of bound %g, guessed %g", (int)seed,
				 verdict.time_error, verdict.out_of_bound, verdict.guessed);
	}
}

static void test_exact_markers(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM }, 0.02, false);
	expect(&(struct scenario){ SHORT }, 0.05, false);
}

static void test_one_exact_marker_is_enough(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM, .index = PACE_EARLY }, 0.02, false);
	expect(&(struct scenario){ MEDIUM, .headers = PACE_BATCHED }, 0.02, false);
}

static void test_barriers_reveal_that_both_markers_are_early(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM, .index = PACE_EARLY, .headers = PACE_EARLY }, 0.02,
	       false);
}

static void test_times_inside_batches_are_learned_but_marked_as_guesses(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM, .index = PACE_BATCHED, .headers = PACE_BATCHED }, 0.08,
	       true);
}

static void test_lone_kernels_between_two_polls_keep_their_time(void **state)
{
	(void)state;
	expect(
		&(struct scenario){
			.shortest_us = 30, .longest_us = 400, .seconds = 20, .sparse = true },
		0.1, false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_exact_markers),
		cmocka_unit_test(test_one_exact_marker_is_enough),
		cmocka_unit_test(test_barriers_reveal_that_both_markers_are_early),
		cmocka_unit_test(test_times_inside_batches_are_learned_but_marked_as_guesses),
		cmocka_unit_test(test_lone_kernels_between_two_polls_keep_their_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
