/* Turns finished ledgers into a profile: its sensors, its rows and its warnings. */
#ifndef ANALYSIS_SUMMARY_H
#define ANALYSIS_SUMMARY_H

#include "analysis/ledger.h"

struct summary_input {
	const struct catalog *catalog;
	struct ledger *const *ledgers; /* one for each sensor of the catalog */
	struct rows *rows;             /* their drafts move into the profile */
	const struct usage *gpus;      /* of the launches in scope, for each GPU */
};

/* False when memory runs out. */
bool summary_write(const struct summary_input *input, struct profile *profile);

#endif
