/* The result of an analysis: all that the output formats need. It owns its strings. */
#ifndef BASE_PROFILE_H
#define BASE_PROFILE_H

#include "base/array.h"
#include "base/tally.h"

enum grouping {
	BY_KERNEL,
	BY_PROCESS,
	BY_GPU,
};

enum row_timing {
	ROW_HARDWARE,
	ROW_POLLED,
	ROW_MIXED,
};

enum basis {
	BASIS_MEASURED,
	BASIS_FITTED,
	BASIS_SHARED,
};

enum baseline_source {
	BASELINE_QUIET,
	BASELINE_GIVEN,
	BASELINE_ASSUMED,
};

/* energy_j = kernels_j + others_j + idle_j + unattributed_j */
struct profile_sensor {
	char *id, *kind, *host, *source;
	ARRAY(uint32_t) gpus; /* their numbers */
	char *model;          /* of its first GPU */
	double period_ms, baseline_w;
	enum baseline_source baseline_source;
	double energy_j, kernels_j, others_j, idle_j, unattributed_j;
};

struct profile_row {
	/* By kernel both are its name; by process the PID and command; by GPU its number and model.
	 */
	char *key, *name;
	uint64_t calls;
	double time_s, power_w;
	/* Traced time that no sensor covered. It is in time_s only if there is no other time. */
	double unmeasured_s;
	double energy_j, energy_low_j, energy_high_j;
	double dynamic_j, dynamic_low_j, dynamic_high_j;
	enum row_timing timing;
	enum basis basis;
};

struct warning {
	char *code, *message;
};

struct profile {
	double duration_s;
	enum grouping by;
	const char *method; /* static */
	ARRAY(struct profile_sensor) sensors;
	ARRAY(struct profile_row) rows; /* in scope only, largest energy first */
	ARRAY(struct warning) warnings;
	int64_t tallies[TALLY_COUNT];
};

/* False when memory runs out. */
bool profile_warn(struct profile *profile, const char *code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void profile_free(struct profile *profile);

#endif
