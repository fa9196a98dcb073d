#include "scenarios.h"

#define LONG .shortest_us = 5000, .longest_us = 50000
#define MEDIUM .shortest_us = 300, .longest_us = 3000
#define SHORT .shortest_us = 30, .longest_us = 400
#define SERVING .shortest_us = 3, .longest_us = 100, .loop = true, .restless = true, .step_ms = 5
#define EARLY .index = UPDATE_EARLY, .headers = UPDATE_EARLY
#define BATCHED .index = UPDATE_BATCHED, .headers = UPDATE_BATCHED
#define COARSE .shortest_us = 1000, .longest_us = 50000, .step_ms = 100
#define SLOW_COUNTER COARSE, .read_ms = 10, .lag_ms = 30, .exact_only = true
#define POWER .power_only = true, .read_ms = 3, .seconds = 30, .exact_only = true
#define VERY_LONG .shortest_us = 50000, .longest_us = 500000

/* Energy counters. The delay and the lag are each drawn from 0 to lag_ms. */
#define LATE .response = RESPONSE_DELAY_AND_LAG
#define STEP_1 LATE, .seconds = 4
#define STEP_5 LATE, .step_ms = 5, .lag_ms = 3
#define STEP_10 LATE, .step_ms = 10, .lag_ms = 5, .seconds = 10
/* A 1 ms counter whose driver keeps each reading for 12 ms. */
#define CACHED LATE, .step_ms = 12, .lag_ms = 1, .seconds = 4
#define NVML .step_ms = 100, .read_ms = 10, .exact_only = true
#define STEP_100 LATE, NVML, .lag_ms = 30, .seconds = 20

/* Kernel lengths: from a third of a counter step to 1.5 steps (THIRD) or 5 steps (STEPS). */
#define THIRD(step_ms) .shortest_us = (step_ms)*1000.0 / 3, .longest_us = (step_ms)*1500
#define STEPS(step_ms) .shortest_us = (step_ms)*1000.0 / 3, .longest_us = (step_ms)*5000

#define TIGHT(count) .sync = SYNC_NEVER, .kernels = (count)
#define SYNCED(count) .sync = SYNC_ITERATION, .kernels = (count)
#define NEAR(steps, part) .period_steps = (steps), .detuning = (part), .steady = true
#define IDEAL .ideal = true, .response = RESPONSE_INSTANT
/* Without noise, the many delays that fit a fast loop each fit sharply. */
#define QUIET                                                                                      \
	.shortest_us = 200, .longest_us = 700, .noiseless = true, .ideal = true, .steady = true
#define EXACT .exact_only = true

#define LLAMA .files = { "rocprofv3/prefill_kernel_trace.csv" }
/* rocHPL's whole run is one iteration, and its two GPUs keep their recorded alignment. */
#define ROCHPL                                                                                     \
	.files = { "frontier-rochpl/kernels.csv.gz" }, .sync = SYNC_NEVER, .seconds = 1,           \
	.steady = true, .paired = true, .seeds = 3
/* The wave's edges are known to 2 or 3 ms in 52, which moves the true joules by about 1 %. */
#define SQUARE_WAVE                                                                                \
	.files = { "nvidia-square-wave/a100-phases.csv", "nvidia-square-wave/a100-meter.csv.gz" }, \
	.response = RESPONSE_INSTANT, .truth_tolerance = 0.01, EXACT

const struct scenario scenarios[] = {
	/*
	 * Loops of kernels that last a third of a step or more, named "STEP: KERNELS KIND". A tight
	 * loop has no gaps, a synced one has a gap after each iteration, and a restless one is
	 * sampled only in mid-run, so that the GPU is never seen idle.
	 */
	{ "1 ms: 2 tight", STEP_1, THIRD(1), TIGHT(2) },
	{ "1 ms: 5 tight", STEP_1, THIRD(1), TIGHT(5), .quick = true },
	{ "1 ms: 5 tight, noiseless", STEP_1, THIRD(1), TIGHT(5), .noiseless = true, EXACT },
	{ "1 ms: 5 synced", STEP_1, THIRD(1), SYNCED(5) },
	{ "1 ms: 5 restless", STEP_1, THIRD(1), TIGHT(5), .restless = true },
	{ "1 ms: 12 tight, four shapes", THIRD(1), TIGHT(12), .seconds = 4, EXACT },
	{ "1 ms: 12 synced, no clock", STEP_1, STEPS(1), SYNCED(12), .host_times = true, EXACT },
	{ "1 ms: 40 synced", STEP_1, STEPS(1), SYNCED(40), .seeds = 10 },
	/* Its durations are so even that it is soon polled less often. */
	{ "1 ms: 40 synced, steady", LATE, THIRD(1), SYNCED(40), .steady = true, .seconds = 30,
	  .seeds = 5 },
	{ "1 ms: 300 synced", LATE, THIRD(1), SYNCED(300), .seconds = 10, .seeds = 3 },
	{ "1 ms: 8 tight, 110 s", LATE, THIRD(1), TIGHT(8), .seconds = 110, .seeds = 3, EXACT },
	{ "1 ms: 6 synced, ramps", STEP_1, STEPS(1), SYNCED(6), .ramps = true, EXACT },
	{ "1 ms: 6 tight, extra kernel", STEP_1, THIRD(1), TIGHT(6), .extra = true },
	{ "1 ms: 4 synced, two powers", STEP_1, STEPS(1), SYNCED(4), .reused = 2, .quick = true },
	{ "1 ms: 6 tight, two powers", STEP_1, THIRD(1), TIGHT(6), .reused = 4, EXACT },
	{ "1 ms: 8 synced, collective", STEP_1, STEPS(1), SYNCED(8), .collective = true,
	  .quick = true },
	{ "1 ms: 6 synced, 2 GPUs", STEP_1, STEPS(1), SYNCED(6), .paired = true },
	{ "1 ms: 12 tight, 2 GPUs apart", STEP_1, THIRD(1), TIGHT(12), .paired = true,
	  .unrelated = true, EXACT },
	{ "1 ms: 6 synced, cap slows", STEP_1, STEPS(1), SYNCED(6), .cap = CAP_SLOWS },
	{ "1 ms: 6 tight, cap governed", STEP_1, THIRD(1), TIGHT(6), .cap = CAP_GOVERNED, EXACT },
	{ "1 ms: 6 synced, 2 GPUs, cap", STEP_1, STEPS(1), SYNCED(6), .paired = true,
	  .cap = CAP_SCALES, EXACT },
	{ "5 ms: 3 tight", STEP_5, THIRD(5), TIGHT(3) },
	{ "5 ms: 12 synced", STEP_5, THIRD(5), SYNCED(12), .quick = true },
	{ "5 ms: 6 restless", STEP_5, THIRD(5), TIGHT(6), .restless = true, EXACT },
	{ "5 ms: 6 tight, collective", STEP_5, STEPS(5), TIGHT(6), .collective = true, EXACT },
	{ "10 ms: 2 tight, noiseless", STEP_10, THIRD(10), TIGHT(2), .noiseless = true, EXACT },
	{ "10 ms: 8 synced", STEP_10, THIRD(10), SYNCED(8) },
	{ "10 ms: 6 tight, ramps", STEP_10, STEPS(10), TIGHT(6), .ramps = true, EXACT },
	{ "10 ms: 6 synced, 2 GPUs", STEP_10, STEPS(10), SYNCED(6), .paired = true, EXACT },
	{ "100 ms: 2 tight, ideal", NVML, IDEAL, THIRD(100), TIGHT(2), .seconds = 4,
	  .quick = true },
	{ "100 ms: 3 tight, ideal", NVML, IDEAL, THIRD(100), TIGHT(3) },
	{ "100 ms: 2 tight", STEP_100, THIRD(100), TIGHT(2) },
	{ "100 ms: 5 tight", STEP_100, THIRD(100), TIGHT(5), .quick = true },
	{ "100 ms: 5 synced, noiseless", STEP_100, THIRD(100), SYNCED(5), .noiseless = true },
	{ "100 ms: 4 restless", STEP_100, THIRD(100), TIGHT(4), .restless = true },

	/* Loops whose period is within the given percentage of a multiple of the step. */
	{ "1 ms: 3 within 0.3 %", STEP_1, THIRD(1), TIGHT(3), NEAR(2, 0.003), EXACT },
	{ "1 ms: 3 within 1 %", STEP_1, THIRD(1), TIGHT(3), NEAR(3, 0.01) },
	{ "5 ms: 4 within 4 %", STEP_5, THIRD(5), TIGHT(4), NEAR(4, 0.04), EXACT },
	{ "10 ms: 3 within 0.3 %", STEP_10, THIRD(10), TIGHT(3), NEAR(3, 0.003), EXACT },
	{ "10 ms: 2 within 1 %", STEP_10, THIRD(10), TIGHT(2), NEAR(1, 0.01), EXACT },
	{ "100 ms: 2 within 0.3 %", STEP_100, THIRD(100), TIGHT(2), NEAR(1, 0.003), .quick = true },
	{ "100 ms: 3 within 1 %", STEP_100, THIRD(100), TIGHT(3), NEAR(2, 0.01) },
	{ "100 ms: 2 within 4 %", STEP_100, THIRD(100), TIGHT(2), NEAR(1, 0.04) },
	{ "100 ms: 2 within 4 %, ideal", NVML, IDEAL, THIRD(100), TIGHT(2), NEAR(1, 0.04),
	  .seconds = 3 },

	/* Loops of shorter kernels. Those called "loop" pause after every 20 to 100 ms. */
	{ "30-400 us loop", SHORT, .loop = true, .quick = true },
	{ "30-400 us loop, 2 GPUs", SHORT, .loop = true, .paired = true, .seeds = 10 },
	{ "30-400 us loop, 2 streams", SHORT, .loop = true, .streams = true, .seeds = 10 },
	{ "30-400 us loop, both early", SHORT, .loop = true, EARLY, .seeds = 10 },
	{ "30-400 us loop, both batched", SHORT, .loop = true, BATCHED, .seeds = 10 },
	{ "30-400 us, 12 tight", STEP_1, SHORT, TIGHT(12) },
	{ "30-400 us, 3 synced", STEP_1, SHORT, SYNCED(3) },
	{ "30-400 us, 200 synced", LATE, SHORT, SYNCED(200), .seeds = 3 },
	{ "30-400 us, 12 synced, cap slows", STEP_1, SHORT, SYNCED(12), .cap = CAP_SLOWS, EXACT },
	{ "3-100 us serving", SERVING },
	{ "3-100 us serving, 2 GPUs", SERVING, .paired = true, .seeds = 5 },
	{ "3-100 us serving, both batched", SERVING, BATCHED, .seeds = 5 },
	{ "0.3-3 ms, 30 synced, 10 ms", STEP_10, MEDIUM, SYNCED(30), EXACT },
	{ "cached: 0.3-1.5 ms, 3 synced", CACHED, THIRD(1), SYNCED(3) },
	{ "cached: 0.3-1.5 ms, 5 synced", CACHED, THIRD(1), SYNCED(5) },
	{ "cached: 0.2-0.7 ms, 3 synced, quiet", CACHED, QUIET, SYNCED(3) },
	{ "cached: 0.2-0.7 ms, 3 tight, quiet", CACHED, QUIET, TIGHT(3), .quick = true },
	{ "cached: 30-400 us loop", CACHED, SHORT, .loop = true },
	{ "cached: 30-400 us", CACHED, SHORT },
	{ "1-50 ms loop, 100 ms counter", SLOW_COUNTER, .seconds = 40, .loop = true },
	{ "1-50 ms loop, 25 of 100 ms", SLOW_COUNTER, .seconds = 40, .seen = 0.25, .loop = true },

	/* Recorded order and lengths, with random powers. */
	{ "llama.cpp, 1 ms", LLAMA, LATE, .sync = SYNC_ITERATION, .seeds = 10 },
	{ "llama.cpp, 10 ms, tight", LLAMA, STEP_10, .sync = SYNC_NEVER, EXACT },
	{ "rocHPL, 1 ms", ROCHPL, LATE },
	{ "rocHPL, no clock", ROCHPL, LATE, .host_times = true, EXACT },
	{ "rocHPL, no clock, cap scales", ROCHPL, LATE, .host_times = true, .cap = CAP_SCALES,
	  EXACT },

	/*
	 * Measured power. The seeds differ only in the counter's phase and the times of the reads.
	 */
	{ "A100 square wave, 1 ms", SQUARE_WAVE, .seeds = 5 },
	{ "A100 square wave, 10 ms", SQUARE_WAVE, .step_ms = 10, .seeds = 10 },
	{ "A100 square wave, 100 ms", SQUARE_WAVE, .step_ms = 100, .read_ms = 10, .quick = true },

	/* Random order. */
	{ "5-50 ms", LONG },
	{ "0.3-3 ms", MEDIUM, .quick = true },
	{ "30-400 us", SHORT },
	/* Its later chunks start from the response that the first has learned. */
	{ "3-15 us, 10 s", .shortest_us = 3, .longest_us = 15, .seconds = 10, .seeds = 3, EXACT },
	{ "30-400 us, shuffled rounds", SHORT, .rounds = true },
	{ "30-400 us, cap slows", SHORT, .cap = CAP_SLOWS },
	{ "30-400 us, cap governed", SHORT, .cap = CAP_GOVERNED },
	{ "30-400 us, 2 GPUs", SHORT, .paired = true },
	{ "30-400 us, 2 GPUs, cap scales", SHORT, .paired = true, .cap = CAP_SCALES },
	{ "30-400 us, 2 streams", SHORT, .streams = true },
	{ "0.3-3 ms, 3 sizes a name", MEDIUM, .sizes = true },
	{ "30-400 us, mostly idle", SHORT, .sparse = true },
	{ "0.3-3 ms, 1 s only", MEDIUM, .seconds = 1 },
	{ "0.3-3 ms, no firmware clock", MEDIUM, .host_times = true },
	{ "30-400 us, both early", SHORT, EARLY },
	{ "30-400 us, both batched", SHORT, BATCHED },
	{ "1-50 ms, 100 ms counter", SLOW_COUNTER, .seconds = 40 },
	{ "1-50 ms, 100 ms counter, 6 s", SLOW_COUNTER },
	{ "1-50 ms, 100 ms, unsteady", SLOW_COUNTER, .seconds = 40, .unsteady = 0.1 },
	{ "1-50 ms, 100 ms, read at 20 Hz", COARSE, .seconds = 40, .read_ms = 50, EXACT },
	{ "1-50 ms, 25 of 100 ms", SLOW_COUNTER, .seconds = 40, .seen = 0.25 },
	{ "5-50 ms, power, 0.1 s lag", LONG, POWER, .step_ms = 10, .lag_ms = 100,
	  .lag_in_catalog = true },
	{ "0.3-3 ms, power, 0.1 s lag", MEDIUM, POWER, .step_ms = 10, .lag_ms = 100 },
	{ "5-50 ms, power, 1.5 s lag", LONG, POWER, .step_ms = 10, .lag_ms = 1500 },
	{ "50-500 ms, power, 1.5 s lag", VERY_LONG, POWER, .step_ms = 100, .lag_ms = 1500,
	  .lag_in_catalog = true },
};

const size_t scenario_count = ARRAY_SIZE(scenarios);

bool scenario_has_timing(const struct scenario *scenario, enum timing timing)
{
	if (timing == TIMING_POLLED)
		return !scenario->exact_only;
	/* Hardware times do not depend on how the markers move. */
	return scenario->index == UPDATE_PACKET && scenario->headers == UPDATE_PACKET;
}
