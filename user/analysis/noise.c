#include "analysis/noise.h"

#include <math.h>

/* No sensor is trusted to better than this fraction of the prior's spread, in one equation. */
#define LEAST_NOISE 0.005
/* Neighbours among blended equations share windows, and so this much of their noise. */
#define BLENDED_CORRELATION 0.25
/* Measured from only this many equations, the noise may well be nearly twice what it seems. */
#define FEW_EQUATIONS 20.0
/* Residuals are summed over this many equations to see what does not average out. */
#define BLOCK 8
/* Drift over more equations than this is no noise: it goes to whoever runs, with the residuals. */
#define DRIFT 64
/* The part of such slow residuals that is taken to come with any one kernel. */
#define SLOW_WITH_KERNEL 0.1

/* How many of the equations the rough solution spent on its unknowns. */
static double count_spent(const struct regression *regression)
{
	size_t n = regression->prior.count;
	double ridge = regression_noise_of_power(regression, ROUGH_NOISE), spent = 0;

	for (size_t i = 0; i < n; i++)
		spent += 1 - ridge / (ridge + regression->gram[i * n + i]);
	return spent;
}

/* Sums of the squares of residuals, one at a time and added up in blocks. */
struct scatter {
	double single, blocks, open_block;
	size_t count;
};

static void scatter_add(struct scatter *scatter, double residual)
{
	scatter->single += residual * residual;
	scatter->open_block += residual;
	if (++scatter->count % BLOCK == 0) {
		scatter->blocks += scatter->open_block * scatter->open_block;
		scatter->open_block = 0;
	}
}

struct residuals {
	struct scatter own, differenced;
	double products; /* of each with the one before */
	double total_s;
};

static struct residuals sum_residuals(const struct regression *regression, bool with_mishaps)
{
	double drift_w = 0, last_j = 0, last = 0;
	struct residuals sums = { 0 };

	array_for_each(equation, &regression->design.equations) {
		double own_j = regression_residual_j(regression, equation, regression->power_w) -
			       drift_w * equation->length_s;
		double weight = regression_weight(regression, equation), scale = sqrt(weight);

		if (equation->in_mishap && !with_mishaps)
			continue;
		if (regression_is_busy(regression, equation)) {
			scatter_add(&sums.own, scale * own_j);
			scatter_add(&sums.differenced,
				    scale * (own_j -
					     regression_carry_into(regression, equation) * last_j));
			sums.products += scale * own_j * last;
			sums.total_s += 1 / weight;
			drift_w += own_j * weight / DRIFT;
		}
		last_j = own_j;
		last = scale * own_j;
	}
	return sums;
}

void noise_measure(struct regression *regression)
{
	double spread_w = regression->prior.spread_w;
	double freedom = MAX(regression->busy_count - count_spent(regression), 0);
	double blended = regression->settings.hop_s > 0 ? BLENDED_CORRELATION : 0;
	/* Mishaps choose no model, but their joules go to somebody, so they widen the intervals. */
	struct residuals all = sum_residuals(regression, true);
	struct residuals usual =
		regression->settings.mishaps.count > 0 ? sum_residuals(regression, false) : all;
	double noise, slow;

	regression->carry = usual.own.single > 0
				    ? (usual.products / usual.own.single - blended) / (1 - blended)
				    : 0;
	noise = MAX((1 + 2 * blended) * all.differenced.single, all.differenced.blocks);
	/* One imagined equation of ordinary noise stands in where there are too few to tell. */
	noise = (noise + regression_noise_of_power(regression, ROUGH_NOISE * spread_w)) /
		(freedom + 1);
	noise *= 1 + FEW_EQUATIONS / (freedom + FEW_EQUATIONS / 4);
	regression->noise =
		MAX(noise, regression_noise_of_power(regression, LEAST_NOISE * spread_w));
	/* What the blocks hold beyond two standard errors of plain noise. */
	slow = all.own.blocks - (1 + 2 * blended) * all.own.single *
					(1 + 2 * sqrt(2.0 * BLOCK / (all.own.count + 1)));
	if (regression->settings.carry > 0)
		slow = MAX(slow, BLOCK * regression->carry * all.own.single);
	regression->unmodelled_w =
		slow > 0 ? SLOW_WITH_KERNEL * sqrt(slow / (BLOCK * all.total_s)) : 0;
}
