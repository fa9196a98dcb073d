/* The unknowns of a fit, and what is believed of them before it. */
#ifndef ANALYSIS_PRIOR_H
#define ANALYSIS_PRIOR_H

#include "analysis/design.h"

/* The work grows with its cube. */
#define MAX_UNKNOWNS 160
/* The first unknowns are the fixed terms. This one corrects all classes that have none. */
#define UNKNOWN_MINOR TERM_CLASSES

/* Each unknown is a correction, in watts, to the mean power of its terms. */
struct prior {
	size_t count;
	uint32_t term_of[MAX_UNKNOWNS]; /* except for UNKNOWN_MINOR */
	uint32_t *unknown_of;           /* by term */
	double *mean_w;                 /* by term */
	double resolvable; /* the part of the kernels' time that has unknowns of its own */
	double spread_w;   /* the standard deviation of a kernel's power */
	double covariance[MAX_UNKNOWNS * MAX_UNKNOWNS]; /* count by count */
};

/* False when memory runs out. */
bool prior_init(struct prior *prior, const struct stretch *stretch);
void prior_free(struct prior *prior);

#endif
