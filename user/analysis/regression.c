#include "analysis/regression.h"

#include <math.h>
#include <string.h>

#include "analysis/matrix.h"

/* A model is ruled out by this many equations' worth of misfit, plus this part of the best's. */
#define RULED_OUT 6
#define RULED_OUT_FRACTION 0.03

struct regression *regression_new(const struct stretch *stretch)
{
	struct regression *regression = calloc(1, sizeof(*regression));

	if (!regression)
		return NULL;
	regression->stretch = stretch;
	regression->power_w = calloc(TERM_CLASSES + stretch->classes.count, sizeof(double));
	if (regression->power_w && prior_init(&regression->prior, stretch) &&
	    design_init(&regression->design, stretch))
		return regression;
	regression_free(regression);
	return NULL;
}

void regression_free(struct regression *regression)
{
	if (!regression)
		return;
	prior_free(&regression->prior);
	design_free(&regression->design);
	free(regression->power_w);
	free(regression);
}

double regression_residual_j(const struct regression *regression, const struct equation *equation,
			     const double *power_w)
{
	const struct tap *taps = regression->design.taps.items;
	double residual_j = equation->dynamic_j;

	for (size_t i = equation->first_tap; i < equation->first_tap + equation->tap_count; i++)
		residual_j -= taps[i].free_s * power_w[taps[i].term];
	return residual_j;
}

static void gather_taps(const struct regression *regression, const struct equation *equation,
			double factor, uint8_t *places, struct gathered *gathered)
{
	const struct tap *taps = regression->design.taps.items;

	for (size_t i = equation->first_tap; i < equation->first_tap + equation->tap_count; i++) {
		uint32_t unknown = regression->prior.unknown_of[taps[i].term];

		if (taps[i].free_s <= 0)
			continue;
		if (!places[unknown]) {
			gathered->unknowns[gathered->count] = unknown;
			gathered->seconds[gathered->count] = 0;
			places[unknown] = ++gathered->count;
		}
		gathered->seconds[places[unknown] - 1] += factor * taps[i].free_s;
	}
}

void regression_gather(const struct regression *regression, const struct equation *equation,
		       double carry, struct gathered *gathered)
{
	uint8_t places[MAX_UNKNOWNS] = { 0 }; /* in `gathered`, from 1 */

	_Static_assert(MAX_UNKNOWNS <= UINT8_MAX, "places must fit");
	gathered->count = 0;
	gather_taps(regression, equation, 1, places, gathered);
	if (carry > 0)
		gather_taps(regression, equation - 1, -carry, places, gathered);
}

double regression_carry_into(const struct regression *regression, const struct equation *equation)
{
	if (equation == regression->design.equations.items)
		return 0;
	return regression->settings.carry * MIN(equation->length_s / equation[-1].length_s, 2);
}

/* What happens far from any kernel is no business of the fit's. An average's tail is not far. */
bool regression_is_busy(const struct regression *regression, const struct equation *equation)
{
	const struct tap *taps = regression->design.taps.items;

	for (size_t i = equation->first_tap; i < equation->first_tap + equation->tap_count; i++)
		if (taps[i].term != TERM_REST &&
		    (taps[i].term != TERM_LINGER || regression->stretch->averaging_s > 0))
			return true;
	return false;
}

/* The variance of an equation is taken to grow with its length. */
double regression_weight(const struct regression *regression, const struct equation *equation)
{
	return 1 / MAX(equation->length_s, regression_equation_s(regression));
}

static void accumulate(struct regression *regression)
{
	size_t n = regression->prior.count;
	struct gathered row;
	double last_j = 0;

	memset(regression->gram, 0, n * n * sizeof(double));
	memset(regression->score, 0, sizeof(regression->score));
	regression->misfit = regression->busy_count = 0;
	array_for_each(equation, &regression->design.equations) {
		double own_j =
			regression_residual_j(regression, equation, regression->prior.mean_w);
		double weight = regression_weight(regression, equation),
		       carry = regression_carry_into(regression, equation);
		double residual_j = own_j - carry * last_j;

		last_j = own_j;
		if (equation->in_mishap)
			continue;
		if (!regression_is_busy(regression, equation)) {
			/* Or a delay that moves the kernels off their energy would fit best. */
			if (regression->stretch->blur_s > 0)
				regression->misfit += weight * residual_j * residual_j;
			continue;
		}
		regression_gather(regression, equation, carry, &row);
		for (size_t i = 0; i < row.count; i++) {
			double *line = regression->gram + row.unknowns[i] * n;
			double weighted_s = weight * row.seconds[i];

			regression->score[row.unknowns[i]] += weighted_s * residual_j;
			for (size_t j = 0; j <= i; j++)
				line[row.unknowns[j]] += weighted_s * row.seconds[j];
		}
		regression->misfit += weight * residual_j * residual_j;
		regression->busy_count++;
	}
	/* Each product went to one side of the diagonal or the other. */
	for (size_t i = 0; i < n; i++)
		for (size_t j = 0; j < i; j++)
			regression->gram[j * n + i] = regression->gram[i * n + j] +=
				regression->gram[j * n + i];
}

double regression_noise_of_power(const struct regression *regression, double power_w)
{
	return power_w * power_w * regression_equation_s(regression);
}

bool regression_try(struct regression *regression, const struct stretch *windows,
		    const struct design_settings *settings)
{
	double *factor = regression->scratch[0], *correction_w = regression->correction_w;
	size_t n = regression->prior.count;

	regression->settings = *settings;
	if (!design_build(&regression->design, windows, settings))
		return false;
	accumulate(regression);
	memcpy(factor, regression->gram, n * n * sizeof(double));
	for (size_t i = 0; i < n; i++)
		factor[i * n + i] += regression_noise_of_power(regression, ROUGH_NOISE);
	matrix_factor(factor, n);
	memcpy(correction_w, regression->score, n * sizeof(double));
	matrix_solve_lower(factor, n, correction_w);
	regression->misfit = MAX(regression->misfit - matrix_dot(correction_w, correction_w, n), 0);
	matrix_solve_upper(factor, n, correction_w);
	return true;
}

bool regression_rules_out(const struct regression *regression, double best_misfit, double misfit)
{
	return misfit >
	       best_misfit * (1 + RULED_OUT_FRACTION + RULED_OUT / MAX(regression->busy_count, 1));
}
