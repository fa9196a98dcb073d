/* Polled times, on queues whose true times are known. Their effect on joules is tested apart. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../../../tools/accuracy/simulation.h"
#include "capture/amd/timing/poll_timing.h"
#include "model/launch.h"

#define MEDIUM .shortest_us = 300, .longest_us = 3000, .seconds = 2
#define SHORT .shortest_us = 30, .longest_us = 400, .seconds = 3

/* The simulated GPU takes this long from one packet to the next, which no poll can see. */
#define DISPATCH_NS (2 * NS_PER_US)
#define MAX_KERNELS 16
#define SEEDS 6 /* these include runs with and without submit times */

struct errors {
	double time_error;   /* summed over the kernels' totals, relative */
	double end_error_us; /* root mean square, where polls were not held up */
	double out_of_bound; /* the fraction of launches with an edge beyond its error_ns */
	double guessed, failed;
	double polls_hz;
	struct {
		double time_ratio, guessed;
	} kernels[MAX_KERNELS];
};

/* Traces the first queue, and frees the world. */
static struct errors measure_errors(struct simulation *sim)
{
	double placed_ns[MAX_KERNELS] = { 0 }, true_ns[MAX_KERNELS] = { 0 };
	double calls[MAX_KERNELS] = { 0 }, total_ns = 0, squares = 0, on_time = 0;
	struct errors errors = { 0 };
	int64_t last_end_ns = 0;
	size_t count = 0;

	assert_true(simulation_trace(sim, TIMING_POLLED));
	array_for_each(packet, &sim->queues->packets)
		count += !packet->is_barrier;
	assert_int_equal(sim->launches.count, count);
	array_for_each(launch, &sim->launches) {
		const struct packet *truth = &sim->queues->packets.items[launch->packet];
		int64_t start_error_ns = llabs(launch->start_ns - truth->start_ns);
		int64_t end_error_ns = llabs(launch->end_ns - truth->end_ns);
		bool guessed = launch->error_ns >= POLLING_GUESSED_NS;

		assert_true(last_end_ns <= launch->start_ns && launch->start_ns <= launch->end_ns);
		assert_in_range(launch->kernel, 0, MAX_KERNELS - 1);
		last_end_ns = launch->end_ns;
		placed_ns[launch->kernel] += launch->end_ns - launch->start_ns;
		true_ns[launch->kernel] += truth->end_ns - truth->start_ns;
		total_ns += truth->end_ns - truth->start_ns;
		calls[launch->kernel]++;
		errors.kernels[launch->kernel].guessed += guessed;
		errors.guessed += (double)guessed / count;
		errors.failed += (double)timing_check_failed(launch->timing_check) / count;
		errors.out_of_bound += (double)(start_error_ns > launch->error_ns + DISPATCH_NS ||
						end_error_ns > launch->error_ns) /
				       count;
		if (launch->error_ns < 2 * POLLING_GUESSED_NS) {
			squares += (double)end_error_ns * end_error_ns;
			on_time++;
		}
	}
	for (int i = 0; i < MAX_KERNELS; i++) {
		errors.time_error += fabs(placed_ns[i] - true_ns[i]) / total_ns;
		errors.kernels[i].time_ratio = placed_ns[i] / MAX(true_ns[i], 1);
		errors.kernels[i].guessed /= MAX(calls[i], 1);
	}
	errors.end_error_us = sqrt(squares / on_time) / NS_PER_US;
	errors.polls_hz = (double)sim->polls * NS_PER_S / (sim->end_ns - SIM_START_NS);
	simulation_free(sim);
	return errors;
}

static void expect_near(const char *what, double value, double wanted, double tolerance)
{
	if (!(fabs(value - wanted) <= tolerance))
		fail_msg("%s is %g, not %g +- %g", what, value, wanted, tolerance);
}

/* The limits are on the means over the seeds. */
static void expect(const struct scenario *scenario, double time_error, double end_error_us,
		   double guessed)
{
	struct errors mean = { 0 };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct simulation sim = { 0 };
		struct errors errors;

		assert_true(simulation_run(&sim, scenario, seed));
		errors = measure_errors(&sim);
		assert_true(errors.out_of_bound == 0 && errors.failed == 0);
		mean.time_error += errors.time_error / SEEDS;
		mean.end_error_us += errors.end_error_us / SEEDS;
		mean.guessed += errors.guessed / SEEDS;
	}
	expect_near("the error of the totals", mean.time_error, 0, time_error);
	expect_near("the error of the ends", mean.end_error_us, 0, end_error_us);
	expect_near("the guessed part", mean.guessed, guessed, 0.03);
}

static void test_exact_markers(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM }, 0.01, 80, 0);
	expect(&(struct scenario){ SHORT }, 0.03, 30, 0);
}

static void test_edges_in_a_loop_are_far_finer_than_a_poll(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM, .loop = true }, 0.01, 42, 0);
	expect(&(struct scenario){ SHORT, .loop = true }, 0.03, 13, 0);
}

static void test_one_exact_marker_is_enough(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM, .index = UPDATE_EARLY }, 0.01, 80, 0);
	expect(&(struct scenario){ MEDIUM, .headers = UPDATE_BATCHED }, 0.01, 80, 0);
}

static void test_a_useless_marker_is_left_out(void **state)
{
	(void)state;
	for (enum update_mode mode = UPDATE_FETCH; mode <= UPDATE_NEVER; mode++) {
		expect(&(struct scenario){ MEDIUM, .headers = mode }, 0.01, 80, 0);
		expect(&(struct scenario){ MEDIUM, .index = mode, .headers = UPDATE_EARLY }, 0.01,
		       80, 0);
		expect(&(struct scenario){ MEDIUM, .index = UPDATE_BATCHED, .headers = mode }, 0.04,
		       130, 1);
	}
}

static void test_bounds_hold_if_both_markers_are_useless(void **state)
{
	(void)state;
	for (enum update_mode index = UPDATE_FETCH; index <= UPDATE_LAGGING; index++) {
		for (enum update_mode headers = UPDATE_FETCH; headers <= UPDATE_NEVER; headers++) {
			const struct scenario scenario = { MEDIUM, .index = index,
							   .headers = headers };
			struct simulation sim = { 0 };
			struct errors errors;

			assert_true(simulation_run(&sim, &scenario, index + headers));
			errors = measure_errors(&sim);
			expect_near("the failed part", errors.failed, 1, 1e-6);
			assert_true(errors.out_of_bound == 0);
		}
	}
}

static void test_barriers_reveal_that_both_markers_are_early(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM, .index = UPDATE_EARLY, .headers = UPDATE_EARLY }, 0.01,
	       80, 0);
}

static void test_times_inside_batches_are_learned_but_marked_as_guesses(void **state)
{
	(void)state;
	expect(&(struct scenario){ MEDIUM, .index = UPDATE_BATCHED, .headers = UPDATE_BATCHED },
	       0.04, 130, 1);
}

static void test_lone_kernels_between_two_polls_keep_their_time(void **state)
{
	(void)state;
	expect(
		&(struct scenario){
			.shortest_us = 30, .longest_us = 400, .seconds = 20, .sparse = true },
		0.05, 2, 0.84);
}

/* A loop that the host submits in bursts, to a GPU that is slow to respond to a doorbell. */
struct program {
	struct {
		uint32_t kernel;
		double us;
	} round[8]; /* ends at the first entry whose time is 0 */
	int rounds, bursts;
	double latency_us;
	double jitter;   /* of the durations, relative; 0.03 if 0 */
	int faster_from; /* from this burst on, kernels take a tenth of the time; or 0 */
	bool never_synchronises;
	bool synchronises_twice; /* so the second barrier comes to an empty queue */
	enum update_mode mode;
};

struct host {
	struct simulation sim;
	const struct program *program;
	int64_t now_ns, done_ns;
};

static void submit(struct host *host, struct packet packet, double us)
{
	struct random *random = &host->sim.random;
	int64_t latency_ns = llround(host->program->latency_us * NS_PER_US);
	double jitter = host->program->jitter ?: 0.03;

	packet.submit_ns = host->now_ns += 3 * NS_PER_US;
	packet.start_ns = MAX(host->done_ns, packet.submit_ns + latency_ns);
	packet.end_ns = host->done_ns =
		packet.start_ns +
		llround(us * NS_PER_US * random_uniform(random, 1 - jitter, 1 + jitter));
	packet.grid = 1;
	assert_true(array_push(&host->sim.queues->packets, packet));
}

static void synchronise(struct host *host)
{
	submit(host, (struct packet){ .is_barrier = true }, 1);
	host->now_ns =
		host->done_ns + llround(random_uniform(&host->sim.random, 20, 60) * NS_PER_US);
}

static struct errors run(const struct program *program, uint64_t seed)
{
	struct scenario scenario = { .index = program->mode, .headers = program->mode };
	struct host host = { .sim = { .scenario = &scenario, .random = { seed }, .queue_count = 1 },
			     .program = program,
			     .now_ns = SIM_START_NS + NS_PER_MS };

	for (int burst = 0; burst < program->bursts; burst++) {
		double scale = program->faster_from && burst >= program->faster_from ? 0.1 : 1;

		for (int round = 0; round < program->rounds; round++)
			for (int i = 0; program->round[i].us > 0; i++)
				submit(&host, (struct packet){ .kernel = program->round[i].kernel },
				       scale * program->round[i].us);
		if (!program->never_synchronises)
			synchronise(&host);
		if (program->synchronises_twice)
			synchronise(&host);
	}
	host.sim.end_ns = host.done_ns + 30 * NS_PER_MS;
	return measure_errors(&host.sim);
}

static void test_one_kernel_has_a_time_for_each_position_in_a_loop(void **state)
{
	const struct program program = {
		.round = { { 0, 40 }, { 1, 100 }, { 0, 300 }, { 2, 70 }, { 0, 150 }, { 3, 200 } },
		.rounds = 100,
		.bursts = 40,
		.latency_us = 10,
	};

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct errors errors = run(&program, seed);

		expect_near("the error of the ends", errors.end_error_us, 0, 15);
		expect_near("the error of the totals", errors.time_error, 0, 0.035);
	}
}

static void test_long_kernels_need_few_polls_for_the_same_edges(void **state)
{
	const struct program program = { .round = { { 0, 40000 }, { 1, 500 }, { 2, 25000 } },
					 .rounds = 2,
					 .bursts = 200 };

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct errors errors = run(&program, seed);

		expect_near("the rate of polls", errors.polls_hz, 0, 1600);
		expect_near("the error of the ends", errors.end_error_us, 0, 90);
		expect_near("the guessed part", errors.guessed, 0, 0.03);
	}
}

static void test_kernels_that_become_short_are_soon_polled_often_again(void **state)
{
	const struct program program = { .round = { { 0, 40000 }, { 1, 25000 } },
					 .rounds = 2,
					 .bursts = 300,
					 .faster_from = 50 };

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct errors errors = run(&program, seed);

		assert_true(errors.out_of_bound == 0);
		expect_near("the guessed part", errors.guessed, 0, 0.1);
		expect_near("the error of the totals", errors.time_error, 0, 0.004);
	}
}

static void test_only_an_even_loop_is_polled_less_often(void **state)
{
	struct program program = { .round = { { 0, 100 }, { 1, 400 }, { 2, 1000 } },
				   .rounds = 100,
				   .bursts = 100 };

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct errors errors;

		program.jitter = 0.01;
		errors = run(&program, seed);
		assert_true(errors.out_of_bound == 0);
		expect_near("the rate of polls", errors.polls_hz, 0, 1700);
		expect_near("the error of the ends", errors.end_error_us, 0, 18);
		program.jitter = 0.2;
		expect_near("the rate of polls", run(&program, seed).polls_hz, 3000, 60);
	}
}

static void test_a_wait_shows_in_a_kernel_that_also_runs_without_one(void **state)
{
	static const double latencies_us[] = { 10, 40, 120 };

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		const struct program program = {
			.round = { { 0, 30 }, { 1, 30 }, { 2, 30 } },
			.rounds = 2,
			.bursts = 10000,
			.latency_us = latencies_us[seed % 3],
		};
		struct errors errors = run(&program, seed);

		for (int i = 0; i < 3; i++)
			expect_near("the time", errors.kernels[i].time_ratio, 1, 0.07);
		assert_true(errors.out_of_bound == 0);
	}
}

/* The wait is measured only in runs with submit times. Otherwise the first kernel is a guess. */
static void test_a_wait_shows_in_a_barrier_on_an_empty_queue(void **state)
{
	const struct program program = {
		.round = { { 0, 50 }, { 1, 50 } },
		.rounds = 1,
		.bursts = 10000,
		.latency_us = 15,
		.synchronises_twice = true,
	};
	int measured = 0;

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct errors errors = run(&program, seed);

		if (errors.kernels[0].guessed > 0.95)
			continue;
		expect_near("the time", errors.kernels[0].time_ratio, 1, 0.06);
		measured++;
	}
	assert_true(measured > 0);
}

static void test_a_wait_that_nothing_shows_makes_only_the_first_kernel_a_guess(void **state)
{
	const struct program program = {
		.round = { { 0, 20 }, { 1, 20 }, { 2, 20 } },
		.rounds = 1,
		.bursts = 10000,
		.latency_us = 100,
	};

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct errors errors = run(&program, seed);

		expect_near("the guessed part", errors.kernels[0].guessed, 1, 0.01);
		for (int i = 1; i < 3; i++) {
			expect_near("the guessed part", errors.kernels[i].guessed, 0, 0.03);
			expect_near("the time", errors.kernels[i].time_ratio, 1, 0.18);
		}
		assert_true(errors.out_of_bound == 0);
	}
}

/*
 * With no barrier, nothing shows that the markers are early, so kernels get their predecessors'
 * times.
 */
static void test_bounds_hold_if_markers_are_early_and_nothing_says_so(void **state)
{
	const struct program program = {
		.round = { { 0, 200 }, { 1, 5000 }, { 2, 2000 } },
		.rounds = 300,
		.bursts = 1,
		.latency_us = 10,
		.never_synchronises = true,
		.mode = UPDATE_EARLY,
	};
	struct errors errors = run(&program, 1);

	(void)state;
	expect_near("the guessed part", errors.guessed, 1, 0.001);
	expect_near("the part out of bounds", errors.out_of_bound, 0, 0.002);
}

/* Few polls catch a marker in so short a last kernel. */
static void test_early_markers_show_before_a_brief_last_kernel(void **state)
{
	struct program program = {
		.round = { { 0, 300 }, { 1, 100 }, { 2, 40 } },
		.rounds = 4,
		.bursts = 3000,
		.latency_us = 10,
		.mode = UPDATE_EARLY,
	};

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		program.round[2].us = 40;
		expect_near("the error of the totals", run(&program, seed).time_error, 0, 0.05);
		/* With so short a last kernel, a clock error would look the same. */
		program.round[2].us = 25;
		expect_near("the guessed part", run(&program, seed).guessed, 1, 0.01);
	}
}

/* Each barrier moves the markers to an index that is no multiple of the batch. */
static void test_batches_show_between_barriers(void **state)
{
	const struct scenario scenario = { SHORT, .loop = true, .restless = true,
					   .index = UPDATE_BATCHED, .headers = UPDATE_BATCHED };

	(void)state;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct simulation sim = { 0 };

		assert_true(simulation_run(&sim, &scenario, seed));
		expect_near("the guessed part", measure_errors(&sim).guessed, 1, 0.001);
	}
}

/* One packet of 20 ms after another, each polled to its end. */
static void learn_long_kernel(struct poll_timing *timing, struct observation *seen)
{
	struct timed_packet packets[16];

	for (size_t i = 0; i < ARRAY_SIZE(packets); i++) {
		packets[i] = (struct timed_packet){ .kind = 1 };
		for (int poll = 0; poll <= 60; poll++) {
			seen->from_ns = seen->until_ns += BUSY_POLL_NS;
			seen->published = i + 1;
			seen->read_index = seen->header_index = seen->finished = i + (poll == 60);
			assert_true(poll_timing_observe(timing, seen));
			poll_timing_period_ns(timing, 1);
		}
	}
	assert_int_equal(
		poll_timing_place(timing, packets, ARRAY_SIZE(packets), 0, POLL_TIMING_DUE),
		ARRAY_SIZE(packets));
}

static int64_t period_after(struct poll_timing *timing, struct observation *seen, int published,
			    int ended)
{
	seen->from_ns = seen->until_ns += BUSY_POLL_NS;
	seen->published += published;
	seen->read_index = seen->header_index = seen->finished += ended;
	assert_true(poll_timing_observe(timing, seen));
	return poll_timing_period_ns(timing, 1);
}

static void test_polls_are_sparse_only_while_a_long_kernel_runs_as_usual(void **state)
{
	struct poll_timing_model *model = poll_timing_model_new_exact();
	struct poll_timing *timing = poll_timing_new(model, SIM_START_NS);
	struct observation seen = { .until_ns = SIM_START_NS };

	(void)state;
	learn_long_kernel(timing, &seen);
	/* It waits for a signal, then starts, and then ends at once. */
	assert_int_equal(period_after(timing, &seen, 0, 0), BUSY_POLL_NS);
	assert_int_equal(period_after(timing, &seen, 3, 0), SPARSE_POLL_NS);
	assert_int_equal(period_after(timing, &seen, 0, 1), BUSY_POLL_NS);
	assert_int_equal(period_after(timing, &seen, 0, 1), BUSY_POLL_NS);
	poll_timing_free(timing);
	poll_timing_model_free(model);
}

/* A process can write anything into its queue, and a clock can be off. */
static void test_contradictions_give_times_in_order(void **state)
{
	struct poll_timing_model *model = poll_timing_model_new();
	struct poll_timing *timing = poll_timing_new(model, SIM_START_NS);
	struct observation seen = { .until_ns = SIM_START_NS };
	static struct timed_packet packets[1 << 17];
	struct random random = { 1 };
	int64_t last_end_ns = 0;
	size_t placed = 0;

	(void)state;
	while (seen.published + 8 < ARRAY_SIZE(packets)) {
		seen.from_ns = seen.until_ns + llround(random_log_uniform(&random, 1, 1e12));
		seen.until_ns = seen.from_ns + llround(random_log_uniform(&random, 1, 1e6));
		for (uint64_t count = random_below(&random, 8); count > 0; count--) {
			struct timed_packet *packet = &packets[seen.published++];
			int64_t time_ns = seen.from_ns + llround(1e6 * random_normal(&random));

			packet->kind = random_below(&random, 4) *
				       (1 + random_below(&random, 2) * seen.published);
			packet->submit_ns = random_below(&random, 2) ? time_ns : 0;
			if (random_below(&random, 2))
				packet->anchor_start_ns = packet->anchor_end_ns =
					time_ns + llround(1e6 * random_normal(&random));
		}
		seen.header_index = seen.read_index +=
			random_below(&random, seen.published - seen.read_index + 1);
		assert_true(poll_timing_observe(timing, &seen));
		if (random_below(&random, 50))
			continue;
		for (size_t count =
			     poll_timing_place(timing, packets + placed, seen.published - placed,
					       placed, POLL_TIMING_DUE);
		     count > 0; count--, placed++) {
			assert_in_range(packets[placed].start_ns, last_end_ns,
					packets[placed].end_ns);
			assert_in_range(packets[placed].error_ns, 0, seen.until_ns);
			last_end_ns = packets[placed].end_ns;
		}
		assert_true(last_end_ns < seen.until_ns + NS_PER_S);
	}
	assert_true(placed > ARRAY_SIZE(packets) / 2);
	poll_timing_free(timing);
	poll_timing_model_free(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_exact_markers),
		cmocka_unit_test(test_edges_in_a_loop_are_far_finer_than_a_poll),
		cmocka_unit_test(test_one_exact_marker_is_enough),
		cmocka_unit_test(test_a_useless_marker_is_left_out),
		cmocka_unit_test(test_bounds_hold_if_both_markers_are_useless),
		cmocka_unit_test(test_barriers_reveal_that_both_markers_are_early),
		cmocka_unit_test(test_times_inside_batches_are_learned_but_marked_as_guesses),
		cmocka_unit_test(test_lone_kernels_between_two_polls_keep_their_time),
		cmocka_unit_test(test_one_kernel_has_a_time_for_each_position_in_a_loop),
		cmocka_unit_test(test_long_kernels_need_few_polls_for_the_same_edges),
		cmocka_unit_test(test_kernels_that_become_short_are_soon_polled_often_again),
		cmocka_unit_test(test_only_an_even_loop_is_polled_less_often),
		cmocka_unit_test(test_a_wait_shows_in_a_kernel_that_also_runs_without_one),
		cmocka_unit_test(test_a_wait_shows_in_a_barrier_on_an_empty_queue),
		cmocka_unit_test(
			test_a_wait_that_nothing_shows_makes_only_the_first_kernel_a_guess),
		cmocka_unit_test(test_early_markers_show_before_a_brief_last_kernel),
		cmocka_unit_test(test_batches_show_between_barriers),
		cmocka_unit_test(test_bounds_hold_if_markers_are_early_and_nothing_says_so),
		cmocka_unit_test(test_polls_are_sparse_only_while_a_long_kernel_runs_as_usual),
		cmocka_unit_test(test_contradictions_give_times_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
