/* Reduces a design to least squares, and solves that roughly: enough to compare models by. */
#ifndef ANALYSIS_REGRESSION_H
#define ANALYSIS_REGRESSION_H

#include "analysis/prior.h"

#define MATRIX_SIZE (MAX_UNKNOWNS * MAX_UNKNOWNS)
/* The rough solution takes the noise to be this fraction of the prior's spread. */
#define ROUGH_NOISE 0.08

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

	/* From posterior_solve(). */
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
/* Whether a model with one misfit is clearly worse than one with the best. */
bool regression_rules_out(const struct regression *regression, double best_misfit, double misfit);

/* The usual length of an equation. */
static inline double regression_equation_s(const struct regression *regression)
{
	return MAX(regression->settings.hop_s, regression->stretch->step_s);
}

/* `noise`, if each equation's mean power were off by this much. */
double regression_noise_of_power(const struct regression *regression, double power_w);
/* Whether the equation takes part in the fit, and with what weight. */
bool regression_is_busy(const struct regression *regression, const struct equation *equation);
double regression_weight(const struct regression *regression, const struct equation *equation);
/* How much of the equation before is taken off it, scaled to its length. */
double regression_carry_into(const struct regression *regression, const struct equation *equation);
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
