/* Weighs a regression's equations against its prior, for the powers and how well they are known. */
#ifndef ANALYSIS_POSTERIOR_H
#define ANALYSIS_POSTERIOR_H

#include "analysis/regression.h"

/* The careful solution of the equations last tried. */
void posterior_solve(struct regression *regression);
/* Replaces the solution with the prior. */
void posterior_abstain(struct regression *regression);

/* The most that one kernel can draw above the baseline, under the model last tried. */
double posterior_most_power_w(const struct regression *regression);
/* The part of the prior's spread that the solution leaves, averaged over the kernels' time. */
double posterior_unresolved(const struct regression *regression);

#endif
