/* The whole analysis, on traces small enough to work out by hand and on random input. */
#include "../../../tools/accuracy/random.h"
#include "analysis/regroup.h"
#include "analysis/selection.h"
#include "analysis/signal/windows.h"

#include "../analysis_fixture.h"

#define IDLE_W 100
#define MJ 1e-3 /* joules per count */
#define NEIGHBOUR 1

/* GPUs 0 and 1 share the sensor, and GPU 2 has none. Process 1 is out of scope. */
struct run {
	int start_ms, end_ms, watts;
	uint32_t kernel, gpu, process;
};

struct trace {
	struct run runs[4]; /* sorted by start; the list ends at the first without watts */
	int from_ms, until_ms;
	enum grouping by;
	double baseline_w; /* 0 to estimate it */
	uint64_t (*corrupt)(int ms, uint64_t count);
	struct analysis_hooks hooks;
};

static int set_up(void **state)
{
	bool ok = array_push(&catalog.sensors, ((struct sensor){ .joules_per_count = MJ })) &&
		  (catalog.sensors.items->kind = strdup("gpu"));

	(void)state;
	for (uint32_t i = 0; ok && i < 3; i++) {
		char name[] = { (char)('a' + i), 0 };

		ok = array_push(&catalog.gpus,
				((struct gpu){ .number = i, .sensor = i < 2 ? 0 : NO_SENSOR })) &&
		     array_push(&catalog.processes,
				((struct process){ .pid = 40 + i, .in_scope = i != NEIGHBOUR })) &&
		     array_push(&catalog.kernels, ((struct kernel){ .name = strdup(name) }));
	}
	return !ok;
}

static void assert_energy_balances(void)
{
	const struct profile_sensor *sensor = profile.sensors.items;
	double rows_j = 0,
	       slack_j = 1e-9 * (1 + sensor->energy_j + sensor->kernels_j + sensor->idle_j);

	array_for_each(row, &profile.rows) {
		rows_j += row->energy_j;
		assert_true(0 <= row->energy_low_j && row->energy_low_j <= row->energy_j &&
			    row->energy_j <= row->energy_high_j);
		assert_true(row->dynamic_low_j <= row->dynamic_j &&
			    row->dynamic_j <= row->dynamic_high_j);
		assert_true(isfinite(row->energy_high_j) && isfinite(row->power_w));
	}
	assert_near(rows_j, sensor->kernels_j, slack_j);
	assert_near(sensor->kernels_j + sensor->others_j + sensor->idle_j + sensor->unattributed_j,
		    sensor->energy_j, slack_j);
}

static void finish(struct analysis *analysis)
{
	profile_free(&profile);
	profile = (struct profile){ 0 };
	assert_int_equal(analysis_finish(analysis, &profile), 0);
	analysis_free(analysis);
	assert_energy_balances();
}

static struct sample sample_at(const struct trace *trace, int ms)
{
	uint64_t count = 5000000 + (uint64_t)IDLE_W * ms;

	for (const struct run *run = trace->runs; run->watts; run++)
		if (run->gpu < 2 && ms > run->start_ms)
			count += (uint64_t)run->watts * (MIN(ms, run->end_ms) - run->start_ms);
	return (struct sample){
		.time_ns = ms * NS_PER_MS,
		.device_ns = (ms + 7777) * NS_PER_MS,
		.count = trace->corrupt ? trace->corrupt(ms, count) : count,
	};
}

static const struct profile_sensor *analyse(const struct trace *trace)
{
	struct analysis_options options = { METHOD_FIT, trace->by, trace->baseline_w ?: NAN,
					    .hooks = trace->hooks };
	struct analysis *analysis = analysis_new(&catalog, &options);
	const struct run *run = trace->runs;

	for (int ms = trace->from_ms; ms <= (trace->until_ms ?: 1000); ms++) {
		struct sample sample = sample_at(trace, ms);

		for (; run->watts && run->start_ms <= ms; run++) {
			struct launch launch = { .start_ns = run->start_ms * NS_PER_MS,
						 .end_ns = run->end_ms * NS_PER_MS,
						 .kernel = run->kernel,
						 .gpu = run->gpu,
						 .process = run->process };

			assert_int_equal(analysis_add_launch(analysis, &launch), 0);
		}
		assert_int_equal(analysis_add_sample(analysis, &sample), 0);
	}
	finish(analysis);
	return profile.sensors.items;
}

struct seen {
	struct launch_energy energies[3]; /* by kernel: its last launch */
	uint64_t calls;                   /* in scope */
	double windows_j;
	int64_t window_end_ns, windows;
};

static void see_launch_energy(void *context, const struct launch_energy *energy)
{
	struct seen *seen = context;

	assert_true(energy->energy_j >= 0 && isfinite(energy->energy_j));
	seen->energies[energy->launch.kernel] = *energy;
	seen->calls += energy->launch.process != NEIGHBOUR;
}

static void see_window(void *context, const struct sensor_window *window)
{
	struct seen *seen = context;

	assert_true(!seen->windows++ || window->start_ns == seen->window_end_ns);
	seen->window_end_ns = window->end_ns;
	seen->windows_j += isnan(window->energy_j) ? 0 : window->energy_j;
}

static void
test_gpus_of_one_sensor_halve_the_baseline_and_a_neighbour_gets_its_own_energy(void **state)
{
	struct trace trace = { .runs = { { 200, 500, 300, 0, 0, 0 },
					 { 400, 700, 100, 1, 1, NEIGHBOUR } } };
	const struct profile_sensor *sensor = analyse(&trace);

	(void)state;
	assert_int_equal(profile.rows.count, 1);
	assert_int_equal(profile.warnings.count, 0);
	assert_int_equal(sensor->baseline_source, BASELINE_QUIET);
	assert_near(sensor->period_ms, 1, 1e-6);
	assert_near(sensor->energy_j, 220, 1e-6);
	assert_near(sensor->idle_j, 70, 1e-6);
	assert_near(sensor->others_j, 45, 0.2);
	assert_near(row_of("a")->dynamic_j, 90, 0.2);
	assert_near(row_of("a")->power_w, 350, 1);
	assert_int_equal(row_of("a")->basis, BASIS_MEASURED);
}

static void test_keys_name_the_host_only_if_there_are_several(void **state)
{
	struct trace trace = { .runs = { { 200, 500, 300, 0, 1, 2 } }, .by = BY_PROCESS };

	(void)state;
	assert_true(array_push(&catalog.hosts, ((struct host){ .name = strdup("n1") })));
	analyse(&trace);
	assert_near(row_of("42")->energy_j, 105, 0.2);
	assert_true(array_push(&catalog.hosts, ((struct host){ .name = strdup("n2") })));
	trace.by = BY_GPU;
	analyse(&trace);
	assert_near(row_of("n1:1")->energy_j, 105, 0.2);
}

static double whole_run_j(void)
{
	return selection_measure_work(&(struct work_rule){ .amount = 1 }, &profile).energy_j;
}

static void test_a_sensor_with_only_the_runtimes_kernels_is_no_part_of_the_run(void **state)
{
	struct analysis_options summary = { .baseline_w = NAN };
	struct trace trace = { .runs = { { 200, 500, 300 } }, .by = BY_CELL };

	(void)state;
	assert_true(array_push(&catalog.hosts, ((struct host){ .name = strdup("n1") })));
	catalog.sensors.items->label = strdup("card");
	for (int internal = 0; internal < 2; internal++) {
		free(catalog.kernels.items->name);
		catalog.kernels.items->name = strdup(internal ? INTERNAL_KERNEL_NAME : "a");
		analyse(&trace);
		assert_near(whole_run_j(), internal ? 0 : 190, 1e-6);
		/* A summary does not store `worked`, so regroup() must restore it. */
		profile.sensors.items->worked = false;
		assert_true(regroup(&profile, &catalog, &summary));
		assert_near(whole_run_j(), internal ? 0 : 190, 1e-6);
	}
}

static void test_a_gpu_that_never_rests_has_an_assumed_baseline(void **state)
{
	struct trace trace = { .runs = { { 0, 1000, 500, 0, 0 }, { 0, 1000, 150, 0, 1 } } };
	const struct profile_row *row;

	(void)state;
	assert_int_equal(analyse(&trace)->baseline_source, BASELINE_ASSUMED);
	row = row_of("a");
	assert_true(warned("baseline_assumed"));
	assert_near(row->energy_j, 750, 1);
	assert_near(row->energy_high_j, row->energy_low_j, 15);
	assert_true(row->dynamic_j < 600 && row->dynamic_high_j > 650);

	trace.baseline_w = IDLE_W;
	assert_int_equal(analyse(&trace)->baseline_source, BASELINE_GIVEN);
	assert_near(row_of("a")->dynamic_j, 650, 1);
}

static void test_a_rest_after_many_chunks_corrects_them_all(void **state)
{
	struct trace trace = { .runs = { { 0, 100000, 700 } }, .until_ms = 101000 };

	(void)state;
	assert_near(analyse(&trace)->baseline_w, IDLE_W, 1e-6);
	assert_near(row_of("a")->time_s, 100, 1e-6);
	assert_near(row_of("a")->dynamic_j, 70000, 2);
}

static void test_time_outside_the_samples_is_clipped_and_named(void **state)
{
	struct trace trace = { .runs = { { 100, 500, 300 } }, .from_ms = 300 };

	(void)state;
	analyse(&trace);
	assert_int_equal(row_of("a")->calls, 1);
	assert_near(row_of("a")->time_s, 0.2, 1e-6);
	assert_near(row_of("a")->power_w, 350, 1);
	assert_true(row_of("a")->energy_high_j >= 140);
	assert_true(warned("unmeasured_time"));
}

static uint64_t never_move(int ms, uint64_t count)
{
	(void)ms, (void)count;
	return 0;
}

static void test_unknown_energy_is_never_a_silent_zero(void **state)
{
	(void)state;
	analyse(&(struct trace){ .runs = { { 200, 500, 300, 0, 2 } } });
	assert_true(warned("no_sensor") && row_of("a")->energy_high_j > 100);
	analyse(&(struct trace){ .runs = { { 200, 500, 300 } }, .corrupt = never_move });
	assert_true(warned("counter_stuck") && row_of("a")->energy_high_j > 100);
	assert_int_equal(row_of("a")->basis, BASIS_SHARED);
}

static void test_a_recording_without_readings_does_not_affect_the_baseline(void **state)
{
	struct profile_sensor sum = { 0 };

	(void)state;
	assert_true(
		profile_sensor_add(&sum, 0, analyse(&(struct trace){ .corrupt = never_move }), 1));
	assert_true(profile_sensor_add(&sum, 1, analyse(&(struct trace){ 0 }), 1));
	assert_true(
		profile_sensor_add(&sum, 2, analyse(&(struct trace){ .corrupt = never_move }), 1));
	assert_near(sum.baseline_w, IDLE_W, 1e-6);
	assert_int_equal(sum.baseline_source, BASELINE_QUIET);
}

static uint64_t glitch(int ms, uint64_t count)
{
	static uint64_t stale;

	if (ms < 600 || ms > 610)
		stale = count;
	if (ms == 250 || ms == 251)
		return UINT64_MAX;
	if (ms >= 300 && ms < 303)
		return 0;
	return stale + (ms == 350 ? 1000000000 : ms == 450 ? 20000 : 0);
}

static uint64_t reset(int ms, uint64_t count)
{
	return ms < 300 ? count : count - 5059990;
}

static void test_bad_samples_leave_the_total_alone(void **state)
{
	struct trace trace = { .runs = { { 200, 500, 300 } }, .corrupt = glitch };

	(void)state;
	assert_near(analyse(&trace)->energy_j, 190, 1e-6);
	assert_near(row_of("a")->energy_j, 105, 0.3);
	assert_int_equal(profile.trace_stats[STAT_LOST_SAMPLES], 5);

	trace.corrupt = reset;
	assert_near(analyse(&trace)->energy_j, 190 - 0.4, 1e-6);
	assert_near(row_of("a")->power_w, 350, 1);
	assert_int_equal(profile.trace_stats[STAT_LOST_SAMPLES], 1);
}

static uint64_t stall_and_catch_up(int ms, uint64_t count)
{
	return ms > 400 && ms < 1400 ? 5000000 + 400 * IDLE_W : count;
}

/* The counter never shows the 100 J of idle time and the 150 J of the kernel. */
static uint64_t stall_and_go_on(int ms, uint64_t count)
{
	return ms < 1400 ? stall_and_catch_up(ms, count) : count - 250000;
}

static void test_what_a_stalled_counter_missed_is_unknown(void **state)
{
	struct trace trace = { .runs = { { 600, 1100, 300 } },
			       .until_ms = 2000,
			       .corrupt = stall_and_go_on };

	(void)state;
	assert_near(analyse(&trace)->measured_s, 1, 0.01);
	assert_false(profile_row_has_energy(row_of("a")));
	assert_true(warned("unmeasured_time") && row_of("a")->energy_high_j >= 175);

	trace.corrupt = stall_and_catch_up;
	assert_near(analyse(&trace)->energy_j, 350, 1e-6);
	assert_false(warned("unmeasured_time"));
}

static uint64_t stop_for_good(int ms, uint64_t count)
{
	return ms < 1000 ? count : 5000000 + 190000;
}

static void test_a_counter_that_stops_after_the_kernels_is_named(void **state)
{
	struct trace trace = { .runs = { { 200, 500, 300 } }, .until_ms = 4000 };

	(void)state;
	analyse(&trace);
	assert_false(warned("readings_missing"));
	trace.corrupt = stop_for_good;
	assert_near(analyse(&trace)->energy_j, 190, 1e-6);
	assert_true(warned("readings_missing"));
}

static void test_firmware_times_are_mapped_through_the_quickest_reads(void **state)
{
	enum {
		COUNT = 4000
	};
	static struct reading readings[COUNT];
	static struct window windows[COUNT - 1];
	struct random random = { 1 };

	(void)state;
	for (int64_t i = 0; i < COUNT; i++) {
		/* The firmware's clock is 500 ppm fast, and restarts halfway. */
		readings[i].device_ns = (i % (COUNT / 2) + 5) * 1000500;
		readings[i].time_ns = i * NS_PER_MS + (int64_t)random_below(&random, NS_PER_MS);
	}
	assert_true(windows_place(readings, COUNT, INT64_MIN, windows));
	for (int64_t i = 0; i < COUNT - 1; i++)
		assert_near(windows[i].end_ns, (i + 1) * NS_PER_MS, 10 * NS_PER_US);
}

static void test_launches_that_pile_up_without_samples_go_unmeasured(void **state)
{
	struct analysis *analysis =
		analysis_new(&catalog, &(struct analysis_options){ .baseline_w = IDLE_W });

	(void)state;
	assert_int_equal(analysis_add_sample(analysis, &(struct sample){ .count = 1 }), 0);
	for (int64_t us = 0; us < 500000; us++) {
		struct launch launch = { .start_ns = us * 1000, .end_ns = us * 1000 + 900 };

		assert_int_equal(analysis_add_launch(analysis, &launch), 0);
	}
	assert_int_equal(
		analysis_add_sample(analysis, &(struct sample){ NS_PER_S, .count = 300001 }), 0);
	finish(analysis);
	assert_near(profile.sensors.items->unattributed_j, 300, 1e-6);
	assert_int_equal(row_of("a")->calls, 500000);
	assert_true(warned("unmeasured_time"));
}

static void test_a_step_of_decades_overflows_no_time(void **state)
{
	const int64_t step_ns = INT64_C(1) << 61;
	struct analysis *analysis =
		analysis_new(&catalog, &(struct analysis_options){ METHOD_FIT, .baseline_w = NAN });

	(void)state;
	assert_int_equal(analysis_add_launch(analysis, &(struct launch){ .end_ns = step_ns }), 0);
	for (int64_t i = 0; i < 3; i++) {
		struct sample sample = { i * step_ns, .count = 1 + i * 300000000000000 };

		assert_int_equal(analysis_add_sample(analysis, &sample), 0);
	}
	finish(analysis);
	assert_true(row_of("a")->energy_j > 0);
}

/* Returns a number of any magnitude up to 2^bits, or with `wild` sometimes any number at all. */
static uint64_t anything(struct random *random, unsigned int bits, bool wild)
{
	if (wild && random_below(random, 100) == 0)
		return random_bits(random);
	return random_below(random, UINT64_C(1) << random_below(random, bits + 1));
}

static void feed_random_input(struct analysis *analysis, struct random *random, bool wild)
{
	uint64_t now_ns = 0, count = 0;

	for (uint64_t left = random_below(random, 300); left > 0; left--) {
		struct launch launch = {
			.start_ns = now_ns + anything(random, 0, wild),
			.end_ns = now_ns + anything(random, 26, wild),
			.error_ns = anything(random, 22, wild),
			.kernel = random_below(random, 3),
			.process = random_below(random, 3),
			.gpu = random_below(random, 3),
			.timing = random_below(random, 2),
		};
		struct sample sample = {
			.time_ns = now_ns + anything(random, 0, wild),
			.device_ns = now_ns + anything(random, 18, wild),
			.count = count += anything(random, 12, wild),
		};

		if (random_below(random, 2))
			assert_int_equal(analysis_add_launch(analysis, &launch), 0);
		else
			assert_int_equal(analysis_add_sample(analysis, &sample), 0);
		now_ns += anything(random, 24, false);
	}
}

static void test_launch_energies_follow_a_baseline_that_is_found_late(void **state)
{
	struct seen seen = { 0 };
	struct trace trace = { .runs = { { 0, 90000, 300, .kernel = 0 },
					 { 95000, 95002, 300, .kernel = 1 },
					 { 96000, 96100, 300, .kernel = 2, .gpu = 2 } },
			       .until_ms = 99000 };
	struct profile earlier;

	(void)state;
	analyse(&trace);
	earlier = profile;
	profile = (struct profile){ 0 };
	trace.hooks = (struct analysis_hooks){ see_launch_energy, see_window, &seen,
					       .earlier = &earlier };
	analyse(&trace);
	profile_free(&earlier);
	assert_near(seen.energies[0].energy_j, 90 * (300 + IDLE_W / 2.0), 100);
	assert_near(seen.energies[0].energy_j, row_of("a")->energy_j, 1e-6);
	assert_near(seen.energies[1].energy_j, row_of("b")->energy_j, 1e-9);
	assert_int_equal(seen.energies[0].basis, LAUNCH_MEASURED);
	assert_int_equal(seen.energies[1].basis, LAUNCH_KERNEL_MEAN);
	assert_int_equal(seen.energies[2].basis, LAUNCH_UNMEASURED);
	assert_int_equal(seen.windows, 99000);
}

static void test_energy_balances_on_any_input(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < 240; seed++) {
		struct seen seen = { 0 };
		struct analysis_options options = { seed % 2, seed % 3, seed % 5 ? NAN : 80,
						    .hooks = { see_launch_energy, see_window, &seen,
							       NULL } };
		struct analysis *analysis = analysis_new(&catalog, &options);

		feed_random_input(analysis, &(struct random){ seed }, seed >= 120);
		finish(analysis);
		array_for_each(row, &profile.rows)
			seen.calls -= row->calls;
		assert_int_equal(seen.calls, 0);
		assert_near(seen.windows_j, profile.sensors.items->energy_j, 1e-6);
	}
}

static void test_details_and_windows_take_any_input(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < 240; seed++) {
		struct analysis_options options = {
			.baseline_w = NAN,
			.focus = { { true, true, true },
				   .split_by_grid = seed % 2,
				   .from_s = seed % 3 * 0.01,
				   .to_s = seed % 4 * 0.05 },
		};
		struct analysis *analysis = analysis_new(&catalog, &options);
		const struct state_totals *states;

		feed_random_input(analysis, &(struct random){ seed }, seed >= 120);
		finish(analysis);
		states = profile.sensors.items->transients.states;
		assert_near(states[STATE_ALL].energy_j, profile.sensors.items->energy_j, 1e-6);
		array_for_each(row, &profile.rows)
			assert_in_range(row->histograms.energy_mj.count, 0, row->calls);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_gpus_of_one_sensor_halve_the_baseline_and_a_neighbour_gets_its_own_energy),
		TEST(test_keys_name_the_host_only_if_there_are_several),
		TEST(test_a_sensor_with_only_the_runtimes_kernels_is_no_part_of_the_run),
		TEST(test_a_gpu_that_never_rests_has_an_assumed_baseline),
		TEST(test_a_rest_after_many_chunks_corrects_them_all),
		TEST(test_time_outside_the_samples_is_clipped_and_named),
		TEST(test_unknown_energy_is_never_a_silent_zero),
		TEST(test_a_recording_without_readings_does_not_affect_the_baseline),
		TEST(test_bad_samples_leave_the_total_alone),
		TEST(test_what_a_stalled_counter_missed_is_unknown),
		TEST(test_a_counter_that_stops_after_the_kernels_is_named),
		TEST(test_firmware_times_are_mapped_through_the_quickest_reads),
		TEST(test_launches_that_pile_up_without_samples_go_unmeasured),
		TEST(test_a_step_of_decades_overflows_no_time),
		TEST(test_launch_energies_follow_a_baseline_that_is_found_late),
		TEST(test_energy_balances_on_any_input),
		TEST(test_details_and_windows_take_any_input),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
