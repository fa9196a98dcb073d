/* The result of comparing cases, each of one or more runs. It owns its strings. */
#ifndef BASE_COMPARISON_H
#define BASE_COMPARISON_H

#include "base/profile.h"

/* The time that a run's totals cover. */
enum extent {
	EXTENT_KERNELS, /* from the start of its first kernel to the end of its last */
	EXTENT_RECORDING,
};

enum metric {
	METRIC_TIME,
	METRIC_ENERGY,
	METRIC_EDP, /* energy times time, within each run */
	METRIC_POWER,
	METRIC_COUNT,
};

enum verdict {
	VERDICT_UNKNOWN,     /* it takes two runs with a value in each case */
	VERDICT_UNPROVEN,    /* runs vary enough to explain it */
	VERDICT_ATTRIBUTION, /* it repeats, but an error in dividing the joules would too */
	VERDICT_REAL,
};

/* Of a value over runs. Here and below, what cannot be known is NAN. */
struct spread {
	size_t count;
	double mean, deviation;
};

/* A case's mean, less the first case's. */
struct difference {
	double value, low, high; /* the 95 % interval is of this difference alone */
	double p, adjusted_p;    /* the second allows for all the others that were tested with it */
	enum verdict verdict;
};

/* One kernel, or the whole run, in one case. */
struct outcome {
	size_t runs_with_calls;
	double calls;                       /* in the mean run */
	double energy_low_j, energy_high_j; /* the means of the runs' attribution intervals */
	enum basis basis;                   /* the weakest in any run */
	struct spread spreads[METRIC_COUNT];
	/* The rest means nothing in the first case. */
	struct difference differences[METRIC_COUNT];
	double from_time_j, from_power_j; /* these add up to the difference in energy */
};

struct compared_row {
	char *name;
	struct outcome *outcomes; /* by case */
};

struct compared_case {
	char *name;
	size_t runs;
	double cap_w; /* if all its sensors had the same in all runs */
	/* Means over its runs. The first three are inside its total, or taken off it. */
	double sensors, kernels_j, others_j;
	double recorded_s, recorded_j; /* the whole recording, and every GPU's sensor in it */
	struct outcome total;
};

struct comparison {
	enum extent extent;
	ARRAY(struct compared_case) cases;
	ARRAY(struct compared_row) rows; /* largest difference in energy first */
	ARRAY(struct warning) warnings;
};

void comparison_free(struct comparison *comparison);

#endif
