#include "bounds.h"

#include <string.h>

#include "util/array.h"

/* Rows leave out the fields that they do not need. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/*
 * Each pair is { error, width }, about a tenth above the figure for the scenario's default seeds. A
 * timing that the scenario does not run is omitted, or { 0 }.
 */
static const struct {
	const char *scenario;
	struct limits hardware, polled;
} bounds[] = {
	{ "1 ms: 2 tight", { 0.76, 3.9 }, { 1.5, 100 } },
	{ "1 ms: 5 tight", { 0.73, 4.1 }, { 1.2, 140 } },
	{ "1 ms: 5 tight, noiseless", { 0.3, 3.3 } },
	{ "1 ms: 5 synced", { 0.79, 3.9 }, { 1.8, 8.2 } },
	{ "1 ms: 5 restless", { 1.5, 4.3 }, { 3.4, 150 } },
	{ "1 ms: 12 tight, four shapes", { 1.4, 5 } },
	{ "1 ms: 12 synced, no clock", { 4.8, 19 } },
	{ "1 ms: 40 synced", { 0.33, 2.1 }, { 1.3, 9.1 } },
	{ "1 ms: 40 synced, steady", { 0.35, 3 }, { 1.1, 8.6 } },
	{ "1 ms: 300 synced", { 2, 5.2 }, { 4, 20 } },
	{ "1 ms: 8 tight, 110 s", { 0.7, 4 } },
	{ "1 ms: 6 synced, ramps", { 0.9, 2.6 } },
	{ "1 ms: 6 tight, extra kernel", { 0.55, 3.6 }, { 0.94, 150 } },
	{ "1 ms: 4 synced, two powers", { 0.18, 1.3 }, { 0.41, 3.4 } },
	{ "1 ms: 6 tight, two powers", { 0.82, 2.6 } },
	{ "1 ms: 8 synced, collective", { 0.92, 5.9 }, { 1.5, 12 } },
	{ "1 ms: 6 synced, 2 GPUs", { 0.22, 2.4 }, { 0.45, 5.8 } },
	{ "1 ms: 12 tight, 2 GPUs apart", { 3.6, 15 } },
	{ "1 ms: 6 synced, cap slows", { 0.18, 1.1 }, { 0.56, 3.6 } },
	{ "1 ms: 6 tight, cap governed", { 2.2, 4.4 } },
	{ "1 ms: 6 synced, 2 GPUs, cap", { 0.93, 4.2 } },
	{ "5 ms: 3 tight", { 0.96, 4.3 }, { 0.85, 130 } },
	{ "5 ms: 12 synced", { 0.67, 3.9 }, { 0.76, 7 } },
	{ "5 ms: 6 restless", { 0.62, 3.9 } },
	{ "5 ms: 6 tight, collective", { 1.3, 8.4 } },
	{ "10 ms: 2 tight, noiseless", { 0.32, 2.8 } },
	{ "10 ms: 8 synced", { 0.6, 4.1 }, { 0.58, 6.3 } },
	{ "10 ms: 6 tight, ramps", { 1.1, 2.6 } },
	{ "10 ms: 6 synced, 2 GPUs", { 0.27, 2 } },
	{ "100 ms: 2 tight, ideal", { 0.071, 0.58 } },
	{ "100 ms: 3 tight, ideal", { 0.038, 0.92 } },
	{ "100 ms: 2 tight", { 0.82, 4.1 } },
	{ "100 ms: 5 tight", { 1.3, 4.9 } },
	{ "100 ms: 5 synced, noiseless", { 0.82, 3.1 } },
	{ "100 ms: 4 restless", { 1.7, 5.3 } },

	{ "1 ms: 3 within 0.3 %", { 1.2, 4.9 } },
	{ "1 ms: 3 within 1 %", { 0.6, 4 }, { 1.1, 130 } },
	{ "5 ms: 4 within 4 %", { 0.75, 3.1 } },
	{ "10 ms: 3 within 0.3 %", { 0.7, 3.3 } },
	{ "10 ms: 2 within 1 %", { 12, 50 } },
	{ "100 ms: 2 within 0.3 %", { 13, 51 } },
	{ "100 ms: 3 within 1 %", { 1.4, 6.6 } },
	{ "100 ms: 2 within 4 %", { 6.2, 26 } },
	{ "100 ms: 2 within 4 %, ideal", { 0.33, 2.2 } },

	{ "30-400 us loop", { 7.7, 23 }, { 13, 45 } },
	{ "30-400 us loop, 2 GPUs", { 8.1, 26 }, { 12, 51 } },
	{ "30-400 us loop, 2 streams", { 7, 25 }, { 13, 50 } },
	{ "30-400 us loop, both early", { 0 }, { 11, 38 } },
	{ "30-400 us loop, both batched", { 0 }, { 25, 200 } },
	{ "30-400 us, 12 tight", { 9.7, 34 }, { 15, 200 } },
	{ "30-400 us, 3 synced", { 6.6, 27 }, { 26, 70 } },
	{ "30-400 us, 200 synced", { 17, 50 }, { 23, 65 } },
	{ "30-400 us, 12 synced, cap slows", { 6.2, 23 } },
	{ "3-100 us serving", { 29, 76 }, { 30, 110 } },
	{ "3-100 us serving, 2 GPUs", { 38, 130 }, { 31, 170 } },
	{ "3-100 us serving, both batched", { 0 }, { 49, 260 } },
	{ "0.3-3 ms, 30 synced, 10 ms", { 15, 47 } },
	{ "cached: 0.3-1.5 ms, 3 synced", { 13, 59 }, { 13, 90 } },
	{ "cached: 0.3-1.5 ms, 5 synced", { 18, 58 }, { 23, 77 } },
	{ "cached: 0.2-0.7 ms, 3 synced, quiet", { 4.8, 44 }, { 24, 90 } },
	{ "cached: 0.2-0.7 ms, 3 tight, quiet", { 12, 65 }, { 21, 143 } },
	{ "cached: 30-400 us loop", { 29, 87 }, { 32, 93 } },
	{ "cached: 30-400 us", { 3.5, 9 }, { 4, 20 } },
	{ "1-50 ms loop, 100 ms counter", { 12, 32 } },
	{ "1-50 ms loop, 25 of 100 ms", { 6.3, 20 } },

	{ "llama.cpp, 1 ms", { 4.3, 17 }, { 7.4, 42 } },
	{ "llama.cpp, 10 ms, tight", { 13, 39 } },
	{ "rocHPL, 1 ms", { 0.46, 1.4 }, { 0.68, 5.8 } },
	{ "rocHPL, no clock", { 0.84, 4.3 } },
	{ "rocHPL, no clock, cap scales", { 0.89, 3.9 } },

	{ "A100 square wave, 1 ms", { 0.73, 0.8 } },
	{ "A100 square wave, 10 ms", { 0.85, 0.92 } },
	{ "A100 square wave, 100 ms", { 0.27, 3.8 } },

	{ "5-50 ms", { 0.094, 0.47 }, { 0.17, 1.9 } },
	{ "0.3-3 ms", { 0.13, 0.47 }, { 0.59, 4.2 } },
	{ "30-400 us", { 0.34, 1.1 }, { 1.9, 14 } },
	{ "3-15 us, 10 s", { 0.63, 4 } },
	{ "30-400 us, shuffled rounds", { 0.45, 1.3 }, { 2.1, 15 } },
	{ "30-400 us, cap slows", { 0.27, 0.8 }, { 2, 13 } },
	{ "30-400 us, cap governed", { 0.79, 4.5 }, { 1.8, 15 } },
	{ "30-400 us, 2 GPUs", { 0.37, 1.1 }, { 1.6, 13 } },
	{ "30-400 us, 2 GPUs, cap scales", { 0.54, 4.3 }, { 1.7, 14 } },
	{ "30-400 us, 2 streams", { 0.37, 1.1 }, { 1.5, 13 } },
	{ "0.3-3 ms, 3 sizes a name", { 0.18, 0.58 }, { 0.84, 6.2 } },
	{ "30-400 us, mostly idle", { 0.74, 2.3 }, { 4.4, 86 } },
	{ "0.3-3 ms, 1 s only", { 0.33, 0.8 }, { 1.4, 9.4 } },
	{ "0.3-3 ms, no firmware clock", { 0.85, 2.8 }, { 1.1, 5 } },
	{ "30-400 us, both early", { 0 }, { 2.2, 15 } },
	{ "30-400 us, both batched", { 0 }, { 1.8, 180 } },
	{ "1-50 ms, 100 ms counter", { 0.97, 3.1 } },
	{ "1-50 ms, 100 ms counter, 6 s", { 2.7, 12 } },
	{ "1-50 ms, 100 ms, unsteady", { 2, 5.7 } },
	{ "1-50 ms, 100 ms, read at 20 Hz", { 4.8, 26 } },
	{ "1-50 ms, 25 of 100 ms", { 0.76, 2.2 } },
	{ "5-50 ms, power, 0.1 s lag", { 0.55, 2.8 } },
	{ "0.3-3 ms, power, 0.1 s lag", { 1.3, 4.4 } },
	{ "5-50 ms, power, 1.5 s lag", { 1.6, 5.2 } },
	{ "50-500 ms, power, 1.5 s lag", { 1.2, 4.5 } },
};

const struct limits *bounds_find(const char *scenario, enum timing timing)
{
	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
		if (strcmp(bounds[i].scenario, scenario) == 0)
			return timing == TIMING_POLLED ? &bounds[i].polled : &bounds[i].hardware;
	return NULL;
}
