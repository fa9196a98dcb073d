/*
 * Least squares reduces the equations X p = y to G p = b, where G = X'X and b = X'y. Noise in y
 * gives b the covariance (noise G), and averages out as a trace grows. Two other errors do not:
 *
 *  - Errors in X. Polled times make kernels that always run together seem to vary apart, and a
 *    plain fit takes that for information. Their expected effect is taken out of b.
 *  - Power that the model lacks but that comes with a kernel. One that fills a hundredth of its
 *    windows absorbs it a hundredfold.
 *
 * Each is given a size D for every unknown, so that b = G p + u, and u has the covariance
 * (noise G + D D). With the prior's covariance P, the Gaussian posterior is then
 *
 *   p = P G inv(M) b,   covariance = P - P G inv(M) G P,   M = G P G + noise G + D D.
 *
 * Combinations of kernels whose signal is below D keep their prior, and its width, however long
 * the trace is.
 */
#include "analysis/posterior.h"

#include <math.h>
#include <string.h>

#include "analysis/dilution.h"
#include "analysis/matrix.h"
#include "analysis/noise.h"

/* The least, as a fraction of the prior's spread. It keeps M invertible. */
#define LEAST_WITH_KERNEL 3e-5
/* One kernel alone may draw this much more than the ceiling of several. */
#define ABOVE_CEILING 1.05

static void apply_corrections(struct regression *regression)
{
	const struct prior *prior = &regression->prior;

	for (size_t term = 0; term < regression->design.term_count; term++)
		regression->power_w[term] =
			prior->mean_w[term] + regression->correction_w[prior->unknown_of[term]];
}

static double lasting_error(const struct regression *regression, size_t unknown)
{
	const struct prior *prior = &regression->prior;
	double with_kernel_w = regression->unmodelled_w + LEAST_WITH_KERNEL * prior->spread_w;

	if (unknown == UNKNOWN_MINOR)
		return 0;
	return hypot(with_kernel_w * regression->design.times[prior->term_of[unknown]].free_s,
		     prior->spread_w * dilution_gram(regression, unknown));
}

static void find_posterior(struct regression *regression)
{
	const double *gram = regression->gram, *prior = regression->prior.covariance;
	double *gain = regression->scratch[0], *middle = regression->scratch[1];
	size_t n = regression->prior.count;
	double score[MAX_UNKNOWNS];

	/* P G goes into `gain`, and then M into `middle`. Most of P is zero. */
	memset(gain, 0, n * n * sizeof(double));
	for (size_t i = 0; i < n; i++)
		for (size_t k = 0; k < n; k++)
			for (size_t j = 0; prior[i * n + k] != 0 && j < n; j++)
				gain[i * n + j] += prior[i * n + k] * gram[k * n + j];
	for (size_t i = 0; i < n; i++) {
		double column[MAX_UNKNOWNS], lasting = lasting_error(regression, i);

		for (size_t k = 0; k < n; k++)
			column[k] = gain[k * n + i];
		for (size_t j = 0; j <= i; j++)
			middle[i * n + j] = matrix_dot(column, gram + j * n, n) +
					    regression->noise * gram[i * n + j];
		middle[i * n + i] += lasting * lasting;
	}
	matrix_factor(middle, n);
	memcpy(score, regression->score, n * sizeof(double));
	dilution_undo(regression, score);
	matrix_solve_lower(middle, n, score);
	for (size_t i = 0; i < n; i++) {
		matrix_solve_lower(middle, n, gain + i * n);
		regression->correction_w[i] = matrix_dot(gain + i * n, score, n);
		for (size_t j = 0; j <= i; j++)
			regression->covariance[i * n + j] = regression->covariance[j * n + i] =
				prior[i * n + j] - matrix_dot(gain + i * n, gain + j * n, n);
	}
}

double posterior_most_power_w(const struct regression *regression)
{
	double most_w = stretch_swing_w(regression->stretch);

	if (regression->settings.power_w)
		most_w = CLAMP(ABOVE_CEILING * regression->settings.power_w[TERM_CEILING], 0,
			       most_w);
	return most_w;
}

/* Pins impossible powers to their bound, worst first, and lets the others make up for it. */
static void keep_possible(struct regression *regression)
{
	const struct prior *prior = &regression->prior;
	double *covariance = regression->scratch[0], *correction_w = regression->correction_w;
	double most_w = posterior_most_power_w(regression), pinned[MAX_UNKNOWNS];
	size_t n = prior->count;

	memcpy(covariance, regression->covariance, n * n * sizeof(double));
	for (size_t round = 0; round < n; round++) {
		double worst_w = 0;
		size_t worst = 0;

		for (size_t i = UNKNOWN_MINOR + 1; i < n; i++) {
			double power_w = prior->mean_w[prior->term_of[i]] + correction_w[i];
			double excess_w = power_w - CLAMP(power_w, 0, most_w);

			if (fabs(excess_w) > fabs(worst_w) && covariance[i * n + i] > 1e-6) {
				worst_w = excess_w;
				worst = i;
			}
		}
		if (worst == 0)
			return;
		memcpy(pinned, covariance + worst * n, n * sizeof(double));
		for (size_t i = 0; i < n; i++) {
			double pull = pinned[i] / pinned[worst];

			correction_w[i] -= pull * worst_w;
			for (size_t j = 0; j < n; j++)
				covariance[i * n + j] -= pull * pinned[j];
		}
	}
}

void posterior_solve(struct regression *regression)
{
	double most_w = posterior_most_power_w(regression);

	apply_corrections(regression);
	noise_measure(regression);
	find_posterior(regression);
	keep_possible(regression);
	apply_corrections(regression);
	for (size_t term = TERM_CLASSES; term < regression->design.term_count; term++)
		regression->power_w[term] = CLAMP(regression->power_w[term], 0, most_w);
}

void posterior_abstain(struct regression *regression)
{
	memset(regression->correction_w, 0, sizeof(regression->correction_w));
	memcpy(regression->covariance, regression->prior.covariance,
	       sizeof(regression->covariance));
	apply_corrections(regression);
}

double posterior_unresolved(const struct regression *regression)
{
	const struct prior *prior = &regression->prior;
	double doubt_j = 0, total_s = 0;

	for (size_t i = UNKNOWN_MINOR + 1; i < prior->count; i++) {
		double running_s = regression->design.times[prior->term_of[i]].running_s;

		doubt_j += running_s * sqrt(MAX(regression->covariance[i * prior->count + i], 0));
		total_s += running_s;
	}
	return total_s > 0 ? doubt_j / (total_s * prior->spread_w) : 0;
}
