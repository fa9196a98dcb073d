/*
 * A chunk is the unit of attribution: some seconds of one sensor's windows, and the launches that
 * ran in them. Analysing a trace chunk by chunk bounds the memory, and lets powers change over
 * time. A chunk's results are sums, which add up over chunks and sensors.
 *
 * Within a chunk:
 *  - A span is what attribution needs of one launch.
 *  - A class is the spans that are assumed to draw the same power. Each class has one power.
 *  - A subtotal is the classes of one row, process or job. Each subtotal has an energy and an
 *    interval. Intervals are found for subtotals directly, since the errors of classes partly
 *    cancel.
 *
 * "Dynamic" energy or power is that above the baseline. attribute/sensor_state.c cuts the chunks.
 */
#ifndef ANALYSIS_SIGNAL_CHUNK_H
#define ANALYSIS_SIGNAL_CHUNK_H

#include <math.h>
#include <stdatomic.h>

#include "analysis/signal/windows.h"
#include "model/launch.h"
#include "model/results/profile.h"

/* Row 0 collects the launches of all processes that are out of scope. */
#define ROW_OTHERS 0
/* class_key.size holds the magnitude of the grid above this many bits. */
#define SIZE_GRID_SHIFT 8
/* Set in a class_key.variant that is a stack or a region. */
#define VARIANT_IS_CALLER (UINT32_C(1) << 31)

/* Launches with equal keys are assumed to draw the same power. */
struct class_key {
	uint32_t kernel, process, gpu;
	uint32_t size;     /* a class of grid size and duration; only equality matters */
	uint32_t variant;  /* the region, stack or range of grids, if rows are split by that */
	uint32_t grid;     /* span.grid if that grid is common in this chunk; else 0 */
	uint32_t position; /* the position in its loop, numbered within this chunk */
	uint32_t row, job; /* determined by the fields above */
};

struct span {
	int64_t start_ns, end_ns;
	struct class_key key;
	uint32_t grid;        /* a hash of the grid's dimensions */
	uint32_t queue;       /* a hash of the process, GPU and queue */
	uint32_t class;       /* an index into chunk.classes */
	float error_s;        /* how far the start and the end may each be off */
	uint8_t timing;       /* enum timing */
	uint8_t timing_check; /* enum timing_check */
};

/* The time and energy of one subtotal, in one chunk or summed over several. */
struct energy_totals {
	double busy_s;     /* its launches' run time within usable windows */
	double baseline_s; /* its share of the baseline energy is this times the baseline */
	double sensor_s; /* its run time, divided at each moment by the number of running kernels */
	double dynamic_j;
	double below_j, above_j;     /* the distances from dynamic_j to the ends of its interval */
	double basis_s[BASIS_COUNT]; /* busy_s, split by basis */
	/* A row's shares of the margins of its processes and of its jobs. */
	double process_margin_j, job_margin_j;
	double shared_margin_j[2]; /* as in struct profile_row */
};

/* The error of a sum of polled times. */
struct time_error {
	double variance;  /* of the independent errors, in seconds squared */
	double guessed_s; /* the sum of the systematic errors */
};

static inline void time_error_add(struct time_error *sum, struct time_error error, double times)
{
	sum->variance += times * error.variance;
	sum->guessed_s += times * error.guessed_s;
}

/* Returns the margin of a 95 % interval. */
static inline double time_error_s(const struct time_error *error)
{
	return 2 * sqrt(MAX(error->variance, 0)) + MAX(error->guessed_s, 0);
}

/* Each class belongs to one subtotal of each kind. */
enum subtotal_kind {
	SUBTOTAL_ROW,     /* one row of the report */
	SUBTOTAL_PROCESS, /* one process on one GPU */
	SUBTOTAL_JOB,
	SUBTOTAL_KINDS,
};

/* A set of a chunk's classes whose total energy gets an interval. */
struct subtotal {
	uint32_t row; /* for SUBTOTAL_ROW: an index into struct rows */
	struct energy_totals totals;
	double own_s;                     /* the part of busy_s in windows that it had to itself */
	struct time_error time_errors[2]; /* [0]: of edges next to a kernel; [1]: next to a gap */
	/*
	 * The sum of the increases, from window to window, in the fraction that it covers. This is
	 * about the number of its starts that the sensor can resolve.
	 */
	double arrivals;
	double calls, polled_calls;
	double moved_j;     /* the fit's dynamic_j minus overlap's */
	double predicted_j; /* its dynamic energy at the fitted powers, without residuals */
	double weight;      /* the sum of its classes' weights, for dividing its margin */
};

struct class
{
	struct class_key key;
	uint32_t subtotals[SUBTOTAL_KINDS];
	double calls, guessed_calls, length_s; /* summed over its whole launches */
	double calls_by_check[TIMING_CHECK_COUNT];
	double busy_s;
	double overlap_w;   /* the mean dynamic power per running kernel, in its windows */
	double power_w;     /* its dynamic power: overlap_w, until the fit replaces it */
	double concurrency; /* the mean number of kernels running in its windows */
};

struct chunk {
	const struct window *windows;
	size_t window_count;
	const struct span *spans; /* sorted by start; they may reach outside the windows */
	size_t span_count;
	ARRAY(struct class) classes;
	ARRAY(struct subtotal) subtotals; /* the first row_count are rows */
	size_t row_count;
	double in_loops; /* the fraction of the launches that are in loops */
	/* The dynamic energy of usable windows that belongs to no kernel. */
	double unattributed_j;
	double shared_margin_j; /* the joint margin of the shared rows; 0 if unknown */
	double gap_s;           /* the time in usable windows in which no kernel ran */
	int64_t last_end_ns;    /* the latest end of the launches before `spans`, or INT64_MIN */
	unsigned int gpu_count;
	double step_s;      /* the usual length of a window in which kernels run */
	double averaging_s; /* the averaging time of integrated power readings; 0 for a counter */
	double lag_s;       /* the most that a slow or averaging sensor may lag; 0 for a fast one */
	double baseline_w;
	double peak_w;               /* the highest power that the sensor has sustained */
	double cap_w;                /* 0 if unknown */
	double limit_w;              /* an upper bound on any kernel's power, baseline included */
	const atomic_bool *skip_fit; /* as in struct analysis_options */
};

/*
 * Gives the chunk these spans, whose keys loop_positions_find() has completed, and sorts them into
 * classes and subtotals. Returns false if memory runs out.
 */
bool chunk_classify(struct chunk *chunk, struct span *spans, size_t count);
/* Returns the span that ends on the same queue where `span` starts, if both are polled; or NULL. */
const struct span *chunk_predecessor(const struct chunk *chunk, const struct span *span);
/* After attribution, gives each row its shares of the process, job and shared margins. */
void chunk_divide_margins(struct chunk *chunk);
void chunk_free(struct chunk *chunk);

static inline bool chunk_skips_fit(const struct chunk *chunk)
{
	return chunk->skip_fit && *chunk->skip_fit;
}

/* Returns the mean length of the launches in the span's class. */
static inline double chunk_mean_length_s(const struct chunk *chunk, const struct span *span)
{
	const struct class *class = &chunk->classes.items[span->class];

	return class->length_s / class->calls;
}

/* Returns the time scale of the sensor's response. */
static inline double chunk_response_s(const struct chunk *chunk)
{
	return chunk->step_s + chunk->averaging_s;
}

/* Returns an upper bound on any kernel's dynamic power. */
static inline double chunk_max_dynamic_w(const struct chunk *chunk)
{
	return MAX(chunk->limit_w - chunk->baseline_w, 0);
}

/* Returns true if the systematic errors of the subtotal's times are half its run time or more. */
static inline bool subtotal_is_guessed(const struct subtotal *subtotal)
{
	return subtotal->time_errors[false].guessed_s + subtotal->time_errors[true].guessed_s >=
	       subtotal->totals.busy_s / 2;
}

/* Returns true if the subtotal mostly had whole windows to itself, and reliable times. */
static inline bool subtotal_is_measured(const struct subtotal *subtotal)
{
	return subtotal->own_s > subtotal->totals.busy_s / 2 && !subtotal_is_guessed(subtotal);
}

/* Returns true for a row with a `shared` basis. ROW_OTHERS is not reported, so it never counts. */
static inline bool subtotal_is_shared(const struct subtotal *subtotal)
{
	return subtotal->row != ROW_OTHERS && subtotal->totals.basis_s[BASIS_SHARED] > 0;
}

/* Returns the margin of a 95 % interval for the subtotal's busy_s. */
static inline double subtotal_time_margin_s(const struct subtotal *subtotal)
{
	return time_error_s(&subtotal->time_errors[false]) +
	       time_error_s(&subtotal->time_errors[true]);
}

/* Returns the mean length of the launches, weighted by their time. */
double chunk_typical_length_s(const struct chunk *chunk);
/* Returns true if most launches have polled times. */
bool chunk_is_polled(const struct chunk *chunk);
/* Returns true if most of the kernels' time is in a loop whose period is under `period_s`. */
bool chunk_loops_within(const struct chunk *chunk, double period_s);

#endif
