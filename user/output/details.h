/* The names and SI values under which JSON and CSV give a profile's details. */
#ifndef OUTPUT_DETAILS_H
#define OUTPUT_DETAILS_H

#include "base/profile.h"

#define DETAILS_MAX_BARS 32
#define DETAILS_HISTOGRAMS 4
#define DETAILS_STATISTICS 6

/* A distribution. Whatever is unknown is NAN. */
struct spread {
	const char *name;
	uint64_t calls;
	double statistics[DETAILS_STATISTICS];
	size_t bar_count;
	/* Bar i holds edges[i] <= value < edges[i + 1]. */
	double edges[DETAILS_MAX_BARS + 1];
	uint64_t counts[DETAILS_MAX_BARS];
};

struct spread details_histogram(const struct profile_row *row, size_t index);
struct spread details_delay(const struct profile_row *row);

extern const char *const statistic_names[DETAILS_STATISTICS];
extern const char *const state_names[STATE_COUNT];
extern const char *const gauge_names[GAUGE_COUNT];

#endif
