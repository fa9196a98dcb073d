/* Breaks a settled stretch down into its launches, for whoever has asked to see them. */
#ifndef ANALYSIS_CHARGES_H
#define ANALYSIS_CHARGES_H

#include "analysis/stretch.h"
#include "base/charge.h"

/*
 * Adds to `charges`, which lie beside the stretch's spans, so that they sum to what each part is
 * given once the baseline has become `baseline_w`. False when memory runs out.
 */
bool charges_add(struct charge *charges, const struct stretch *stretch, double baseline_w);
/* After the last stretch that the launch ran in. */
void charge_close(struct charge *charge, const struct span *span);

#endif
