/*
 * Divides each sensor's measured joules among the kernels, in one pass and in bounded memory.
 * Feed it launches (by start_ns) and samples (by time_ns) merged into one time order.
 */
#ifndef ANALYSIS_ANALYSIS_H
#define ANALYSIS_ANALYSIS_H

#include "base/catalog.h"
#include "base/launch.h"
#include "base/profile.h"
#include "base/sample.h"

enum method {
	METHOD_FIT,
	METHOD_OVERLAP,
};

struct analysis_options {
	enum method method;
	enum grouping by;
	double baseline_w; /* per sensor; NAN to find it from the data */
};

struct analysis;

/* The catalog must outlive the analysis, and hold every id before a launch or sample uses it. */
struct analysis *analysis_new(const struct catalog *catalog,
			      const struct analysis_options *options);

/* These return 0, or -1 when memory runs out. */
int analysis_add_launch(struct analysis *analysis, const struct launch *launch);
int analysis_add_sample(struct analysis *analysis, const struct sample *sample);
/* Fills a zeroed profile. Samples that it had to drop are in tallies[TALLY_LOST_SAMPLES]. */
int analysis_finish(struct analysis *analysis, struct profile *profile);

void analysis_free(struct analysis *analysis);

#endif
