/* Finds the few places where a model fails by far, as where a launch was seen late. */
#ifndef ANALYSIS_MISHAPS_H
#define ANALYSIS_MISHAPS_H

#include "analysis/regression.h"

/* From the residuals of the solved `power_w`. Where there are many, none is a mishap. */
struct mishaps mishaps_find(const struct regression *regression);

#endif
