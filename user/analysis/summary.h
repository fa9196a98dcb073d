/* Turns finished ledgers into a profile: its sensors, its rows and its warnings. */
#ifndef ANALYSIS_SUMMARY_H
#define ANALYSIS_SUMMARY_H

#include "analysis/ledger.h"

/* What is known of launches without any sensor. Times are clipped to the traced time. */
struct usage {
	uint64_t calls, polled_calls;
	double time_s;
};

struct summary_input {
	const struct catalog *catalog;
	enum grouping by;
	struct ledger *const *ledgers;   /* one for each sensor of the catalog */
	const struct usage *rows, *gpus; /* of the launches in scope; `gpus` has them all */
	size_t row_count;
};

/* False when memory runs out. */
bool summary_write(const struct summary_input *input, struct profile *profile);

#endif
