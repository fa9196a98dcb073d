/* Divides the measured joules by a solved regression, and says how far each part may be off. */
#ifndef ANALYSIS_DIVISION_H
#define ANALYSIS_DIVISION_H

#include "analysis/regression.h"

struct division;

/* NULL when memory runs out. */
struct division *division_new(struct stretch *stretch, const struct regression *regression);
/* Notes what the regression's present solution gives each part, as one opinion among others. */
void division_hear(struct division *division, bool with_interval);
/* Replaces what overlap gave the stretch's parts with what the present solution gives them. */
void division_settle(struct division *division);
void division_free(struct division *division);

#endif
