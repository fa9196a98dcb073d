/* The options of an analysis. */
#ifndef ANALYSIS_ATTRIBUTE_OPTIONS_H
#define ANALYSIS_ATTRIBUTE_OPTIONS_H

#include <stdatomic.h>

#include <regex.h>

#include "analysis/attribute/energy_history.h"
#include "analysis/fit/response.h"
#include "analysis/signal/idle_power.h"
#include "model/launch_energy.h"
#include "model/results/profile.h"

enum method {
	METHOD_FIT,
	METHOD_OVERLAP,
};

/*
 * Callbacks, which run up to a chunk (some seconds) behind the input. Either may be NULL. A
 * sensor's windows come in order. Every launch, a neighbour's too, is reported once after its end,
 * so launches are only roughly in order. Nothing outside from_s to to_s is reported.
 */
struct analysis_hooks {
	void (*launch_energy)(void *context, const struct launch_energy *energy);
	void (*window)(void *context, const struct sensor_window *window);
	void *context;
	/*
	 * A baseline is final only at the end. Given the profile of an earlier pass over the same
	 * input, the launches' energies add up to its rows. With NULL they use the baseline as
	 * known so far, which matters only where GPUs share a sensor.
	 */
	const struct profile *earlier;
	/* Else a launch has only its start, end, timing, kernel, process and GPU, to save memory.
	 */
	bool whole_launches;
};

/*
 * The daemon and the live view analyse consecutive times separately, so a long launch is given to
 * several analyses. This says which part of the launch belongs to one of them.
 */
struct launch_share {
	int64_t from_ns, until_ns; /* the time that only this analysis covers */
	bool counts;               /* this part counts the call; true for exactly one part */
	bool in_pieces;            /* this analysis gets the other parts too, one by one */
};

/* Kernels whose names match `regex` are reported as one row. */
struct group {
	const char *name;
	regex_t regex;
};

/* Options that narrow a report, or add detail to it. */
struct focus {
	struct profile_details details;
	regex_t *filter;     /* kernels that do not match go into rows marked as filtered */
	bool split_by_grid;  /* only with BY_KERNEL */
	double from_s, to_s; /* since the catalog's start; 0 for no limit */
};

/* Every field but `baseline_w` may be left zero. */
struct analysis_options {
	enum method method;
	enum grouping by;
	double baseline_w; /* of each sensor; NAN to estimate it from the data */
	/* By sensor, or NULL: the response that earlier analyses learned. This one updates it. */
	struct response_estimate *responses;
	/* By sensor, or NULL: the idle power that earlier analyses found. */
	const struct idle_power *idle_powers;
	bool vacant; /* no process had a GPU open, so quiet time is certainly idle */
	/* Other analyses cover the time before and after, so the steps at the ends are not cut. */
	bool adjoining;
	bool loops;        /* search for loops */
	bool region_cells; /* with BY_CELL: a cell is a region, not a kernel, of a process and GPU
			    */
	struct analysis_hooks hooks;
	/* May be NULL. Called at the end for each sensor, with hooks.context. */
	void (*take_history)(void *context, uint32_t sensor, const struct energy_history *history);
	ARRAY(struct group) groups; /* only with BY_KERNEL; a kernel joins the first that matches */
	struct focus focus;
	/* May be NULL. While it is set, chunks are divided by overlap, even if a fit has begun. */
	const atomic_bool *skip_fit;
	unsigned int threads; /* the most sensors to attribute at once; 0 is the same as 1 */
};

#endif
