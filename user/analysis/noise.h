/* Measures what a regression's model leaves unexplained. */
#ifndef ANALYSIS_NOISE_H
#define ANALYSIS_NOISE_H

#include "analysis/regression.h"

/* Sets `noise`, `carry` and `unmodelled_w`, from the residuals of the rough solution's `power_w`.
 */
void noise_measure(struct regression *regression);

#endif
