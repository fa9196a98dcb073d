/*
 * Gathers each GPU's readings, and then decides which GPUs have a sensor of their own. That takes
 * all of them, so they wait in memory. Functions return 0, or -1 and a cause in intake->error.
 */
#ifndef RECORD_IMPORT_SERIES_H
#define RECORD_IMPORT_SERIES_H

#include "record/import/intake.h"

struct point {
	int64_t time_ns;
	uint64_t value; /* cumulative microjoules, or microwatts */
};

struct series {
	uint32_t host, number;
	uint64_t origin;
	ARRAY(struct point) points;
};

/* Set the first four, and zero the rest. */
struct series_set {
	struct intake *intake;
	const char *name, *source; /* of the file, for messages; and of its sensors */
	bool is_power;
	ARRAY(struct series) all;
	size_t latest;
	int64_t unusable;
};

/*
 * A negative value, NAN or all ones is counted as lost. Where several origins read one GPU, as the
 * ranks of a job may, the first is kept.
 */
int series_add(struct series_set *set, uint32_t host, uint32_t number, uint64_t origin,
	       int64_t time_ns, long double value);
/* Hands GPUs, sensors and samples to the intake. */
int series_finish(struct series_set *set);
void series_free(struct series_set *set);

#endif
