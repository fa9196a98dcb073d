/* Estimates the terms' powers from one design, and how well they are known. */
#ifndef ANALYSIS_REGRESSION_H
#define ANALYSIS_REGRESSION_H

#include "analysis/prior.h"

#define MATRIX_SIZE (MAX_UNKNOWNS * MAX_UNKNOWNS)

struct regression {
	const struct stretch *stretch;
	struct prior prior;
	struct design design;
	struct design_settings settings;

	/* From regression_try(). */
	double gram[MATRIX_SIZE], score[MAX_UNKNOWNS];
	double misfit;     /* the weighted sum of squared residuals */
	double busy_count; /* how many equations hold kernels */
	double correction_w[MAX_UNKNOWNS];

	/* From regression_solve(). */
	double *power_w; /* by term */
	double noise;    /* the variance of an equation's joules, for each second of its length */
	double carry; /* how much of an equation's residual, undifferenced, lasts into the next */
	double unmodelled_w; /* power that the model lacks, and that may come with any one kernel */
	double covariance[MATRIX_SIZE];

	double scratch[2][MATRIX_SIZE];
};

/* NULL when memory runs out. */
struct regression *regression_new(const struct stretch *stretch);
void regression_free(struct regression *regression);

/*
 * Builds the equations for `windows`, the stretch or a piece of it, and finds how well they can
 * be met. False when memory runs out.
 */
bool regression_try(struct regression *regression, const struct stretch *windows,
		    const struct design_settings *settings);
/* The careful solution of the equations last tried. */
void regression_solve(struct regression *regression);

/* Replaces the solution with the prior. */
void regression_abstain(struct regression *regression);

/* The most that one kernel can draw above the baseline, under the model last tried. */
double regression_most_power_w(const struct regression *regression);
/* The part of the prior's spread that the solution leaves, averaged over the kernels' time. */
double regression_unresolved(const struct regression *regression);
/* Whether a model with one misfit is clearly worse than one with the best. */
bool regression_rules_out(const struct regression *regression, double best_misfit, double misfit);

/* What an equation holds beyond what `power_w`, by term, predicts. */
double regression_residual_j(const struct regression *regression, const struct equation *equation,
			     const double *power_w);

/* Each unknown's seconds in one equation, less `carry` times those in the one before. */
struct gathered {
	size_t count;
	uint32_t unknowns[MAX_UNKNOWNS];
	double seconds[MAX_UNKNOWNS];
};

void regression_gather(const struct regression *regression, const struct equation *equation,
		       double carry, struct gathered *gathered);

#endif
