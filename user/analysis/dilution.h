/* What errors in polled times do to a regression: they pull each power towards its neighbours'. */
#ifndef ANALYSIS_DILUTION_H
#define ANALYSIS_DILUTION_H

#include "analysis/regression.h"

/* At most this part of an unknown's diagonal element of `gram` is only error in its times. */
double dilution_gram(const struct regression *regression, size_t unknown);
/* Gives back to `score`, by unknown, what the errors are expected to take at `power_w`. */
void dilution_undo(const struct regression *regression, double *score);

#endif
