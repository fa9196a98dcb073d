/* One stretch of a running trace, as the live view shows it. */
#ifndef BASE_INTERVAL_H
#define BASE_INTERVAL_H

#include "base/catalog.h"
#include "base/profile.h"

struct interval {
	double start_s, end_s;         /* from the start of the trace */
	const struct profile *profile; /* NULL until the first one is complete */
	bool partial;                  /* some of its launches are missing from the profile */
	/* For each sensor of the catalog; NAN if unknown. A refreshing view gets the latest. */
	const double *power_w;
	const struct catalog *catalog;
	double elapsed_s;
};

#endif
