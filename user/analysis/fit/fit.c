/*
 * Estimates each kernel's power when most kernels are shorter than the sensor's step.
 *
 * THE MODEL. A window holds a mix of kernels, and the mix varies from window to window. So the
 * powers can be found by linear regression. For window i, with energy E[i] and length T[i]:
 *
 *    E[i] - baseline * T[i]  =  sum over terms j of  X[i][j](r) * p[j]  +  noise[i]
 *
 * The unknowns p[j] are powers above the baseline. There is one term for each class of launches
 * (signal/chunk.h). Others stand for the gaps between kernels, a slow drift, a ramp within each
 * long call, and a ceiling: the power of concurrent kernels that together demand more than the
 * device gives. X[i][j] is the time for which term j was active, as the sensor showed it in window
 * i.
 *
 * THE RESPONSE. X depends on the sensor's response r, which has four unknown parameters: a delay, a
 * first-order lag, a moving average, and a blind fraction of each step that is not measured.
 *
 * THE PRIOR. Kernels that always run together make X nearly singular, so the regression is
 * Bayesian. The prior of p is normal. Its mean is the result of dividing by overlap, and its
 * standard deviation, the "spread", is a fifth of the possible range. Classes of one kernel are
 * correlated. The prior of r favours a prompt sensor, but has heavy tails.
 *
 * THE SOLUTION. For a given r and noise, the posterior of p is normal, and one Cholesky
 * factorisation gives it. It also gives the evidence (marginal likelihood) of r. In a loop, a wrong
 * delay fits almost as well as the right one, with each kernel given its neighbour's power, so the
 * posterior of r has several modes. They are found by a grid search and Gauss-Newton steps, and
 * explored by importance sampling. The response, the ceiling and the noise are estimated in turn,
 * each given the others. The posterior of r becomes the prior of the next chunk, which then needs
 * only one Gauss-Newton step.
 *
 * THE RESULT. Each remaining response is a model. Under each, a row gets its predicted energy plus
 * a share of the residuals of the windows that it ran in. So the fit only divides measured joules.
 * The models are averaged, weighted by their evidence.
 *
 * THE INTERVALS. A row's variance is the sum of its posterior variance, the disagreement between
 * the models, the noise in its residuals, the errors of polled times, and allowances for what the
 * model leaves out. A row whose posterior is not much narrower than the prior has the basis
 * `shared`.
 *
 * THE FILES.
 *  pulse_train.c  when each term is active
 *  design.c       X and the left-hand sides, for a given r
 *  prior.c        which terms get an unknown, and the prior of p
 *  response.c     the prior of r, and normal distributions over r
 *  regression.c   the posterior of p, the evidence, and the Gauss-Newton step for r
 *  noise.c        the variance, correlation and outliers of the noise
 *  search.c       the posterior of r
 *  apportion.c    each subtotal's joules and variance under one model
 *  intervals.c    the average over the models, the intervals and the bases
 *  fit.c          the order of these steps, and the choice of a ceiling
 *  params.h       every constant
 */
#include "analysis/fit/fit.h"

#include <string.h>

#include "analysis/fit/intervals.h"
#include "analysis/fit/noise.h"
#include "analysis/fit/search.h"
#include "analysis/signal/sensor_lag.h"

struct fit {
	struct chunk *chunk;
	struct pulse_train train;
	struct prior prior;
	/*
	 * `regression` covers the whole chunk. The search for the response uses only the chunk's
	 * two `ends`, which are faster to solve and hold the edges where a load starts and stops.
	 */
	struct regression regression, ends;
	struct candidates candidates;
	double *demand_w; /* by term: the power that it would draw without a ceiling */
	bool has_ceiling;
	/* the log evidence of a rejected ceiling, relative to the best model */
	double other_evidence;
	struct apportionment models[MAX_MODELS + 1];
	size_t model_count;
};

static bool solve_best(struct fit *fit, struct regression *regression)
{
	return regression_solve(regression, &fit->candidates.items->response.mean);
}

/* Re-estimates the noise and the size of the ramps, at the best response. */
static bool estimate_noise(struct fit *fit, struct regression *regression)
{
	if (!solve_best(fit, regression) || !noise_measure(regression, true))
		return false;
	prior_set_ramps(&fit->prior, regression_ramp_variance(regression));
	return true;
}

/* Alternates between estimating the noise and improving the candidates, until both converge. */
static bool refine(struct fit *fit, struct regression *regression)
{
	for (int round = 0; round < MAX_ITERATIONS / 2; round++) {
		double noise = regression->noise.variance, ramps = fit->prior.ramp_variance;

		if (!estimate_noise(fit, regression) ||
		    !search_descend(regression, &fit->candidates))
			return false;
		if (fabs(log(regression->noise.variance / noise)) < NOISE_TOLERANCE &&
		    fabs(log(fit->prior.ramp_variance / ramps)) < 4 * NOISE_TOLERANCE)
			break;
	}
	search_prune(&fit->candidates);
	return true;
}

/*
 * Returns the range of delays over which the powers change about linearly. That holds while the
 * delay is small beside both a step and a kernel.
 */
static double linear_delay_s(const struct fit *fit)
{
	return MIN(chunk_typical_length_s(fit->chunk), fit->ends.design.equation_s) / 2;
}

/*
 * Returns the widest spacing of delays that still puts one near every mode. A loop that is faster
 * than the sensor has a mode wherever the delay shifts it by whole kernels. Polled times are too
 * rough to tell such modes apart; intervals.c allows for them instead.
 */
static double mode_spacing_s(const struct fit *fit)
{
	double equation_s = fit->ends.design.equation_s;

	return chunk_loops_within(fit->chunk, equation_s) && !chunk_is_polled(fit->chunk)
		       ? MAX(linear_delay_s(fit), equation_s / FINEST_GRID_DENSITY)
		       : equation_s;
}

static bool search(struct fit *fit)
{
	struct regression *ends = &fit->ends;

	if (!regression_solve(ends, &ends->response_prior.mean))
		return false;
	noise_measure_variance(ends);
	if (!search_grid(ends, &fit->candidates, mode_spacing_s(fit)) || !solve_best(fit, ends))
		return false;
	noise_measure_variance(ends);
	return search_descend(ends, &fit->candidates) && refine(fit, ends);
}

static bool runs_concurrently(const struct chunk *chunk)
{
	double busy_s = 0, sensor_s = 0;

	for (size_t i = 0; i < chunk->row_count; i++) {
		busy_s += chunk->subtotals.items[i].totals.busy_s;
		sensor_s += chunk->subtotals.items[i].totals.sensor_s;
	}
	return NEAR_CEILING * busy_s > sensor_s;
}

static bool set_ceiling(struct fit *fit, bool has_ceiling)
{
	fit->has_ceiling = has_ceiling;
	return pulse_train_build(&fit->train, fit->chunk, has_ceiling ? fit->demand_w : NULL);
}

/* Iterates to a fixed point: the powers determine when the ceiling is hit, and vice versa. */
static bool fit_ceiling(struct fit *fit)
{
	struct regression *regression = &fit->regression;

	for (int round = 0; round < MAX_ITERATIONS; round++) {
		double cost = regression->cost;

		for (size_t term = 0; term < fit->train.first_ramp; term++)
			fit->demand_w[term] = MAX(regression->power_w[term], 1);
		if (!set_ceiling(fit, true) || !solve_best(fit, regression))
			return false;
		if (round > 0 && fabs(regression->cost - cost) < 1 + ERROR_FLOOR * cost)
			break;
	}
	return true;
}

/*
 * Decides whether the model has a ceiling. Without one, kernels that always hit it would seem to
 * draw the same power. The noise is estimated separately for each model, since the outliers of the
 * additive model may be just what a ceiling explains.
 */
static bool choose_ceiling(struct fit *fit)
{
	struct regression *regression = &fit->regression;
	double half_count = regression->design.equations.count / 2.0, additive, gain;

	if (!solve_best(fit, regression) || !noise_measure(regression, false) ||
	    !solve_best(fit, regression) || !noise_measure(regression, false))
		return false;
	additive = regression->noise.variance;
	/*
	 * Start below the ceiling, so that some time is at it and the regression can estimate it.
	 */
	regression->power_w[TERM_CEILING] = NEAR_CEILING * fit->prior.mean_w[TERM_CEILING];
	if (!fit_ceiling(fit) || !noise_measure(regression, false))
		return false;
	if (regression->noise.variance < additive &&
	    (!fit_ceiling(fit) || !noise_measure(regression, false)))
		return false;
	gain = half_count * log(additive / regression->noise.variance);
	if (gain > LOG_EVIDENCE_CUTOFF + MIN_CEILING_GAIN * half_count)
		return true;
	fit->other_evidence = MIN(gain, -LOG_EVIDENCE_CUTOFF / 2.0);
	return set_ceiling(fit, false);
}

static bool add_model(struct fit *fit, const struct response_estimate *response, double evidence)
{
	struct regression *regression = &fit->regression;
	struct apportionment *model = &fit->models[fit->model_count++];
	double most_w = fit->prior.most_w;

	if (fit->has_ceiling)
		most_w = MIN(most_w, fit->demand_w[TERM_CEILING] / NEAR_CEILING);
	model->weight = exp(fmax(evidence, -LOG_EVIDENCE_CUTOFF));
	return regression_finish(regression, response, most_w) &&
	       apportion(model, fit->chunk, regression);
}

/* Divides the joules under every remaining model, and stores the weighted average in the chunk. */
static bool average_models(struct fit *fit)
{
	const struct candidate *candidates = fit->candidates.items;
	double total = 0;

	for (size_t i = 0; i < fit->candidates.count; i++)
		if (!add_model(fit, &candidates[i].response,
			       candidates[i].evidence - candidates->evidence))
			return false;
	if (fit->other_evidence > -LOG_EVIDENCE_CUTOFF &&
	    (!set_ceiling(fit, true) ||
	     !add_model(fit, &candidates->response, fit->other_evidence)))
		return false;
	for (size_t i = 0; i < fit->model_count; i++)
		total += fit->models[i].weight;
	for (size_t i = 0; i < fit->model_count; i++)
		fit->models[i].weight /= total;
	intervals_compute(fit->chunk, fit->models, fit->model_count, &fit->prior);
	return true;
}

/*
 * Keeps this chunk's posterior of the response as the next chunk's prior. The chunks of one loop
 * repeat the same errors, so their evidence must not accumulate. The posterior is therefore kept
 * only if it at least halves the deviation of some parameter.
 */
static void update_learned(const struct fit *fit, struct response_estimate *learned)
{
	const struct response_estimate *prior = &fit->ends.response_prior;
	struct response_estimate drift = response_prior(RESPONSE_DRIFT * prior->scale_s, 0, false),
				 mix;
	struct response_moments moments = { 0 };
	double total = 0;

	for (size_t i = 0; i < fit->candidates.count; i++)
		total += fit->models[i].weight;
	for (size_t i = 0; i < fit->candidates.count; i++) {
		const struct response_estimate *own = &fit->candidates.items[i].response;

		response_moments_add(&moments, &own->mean, fit->models[i].weight / total);
		response_moments_add_covariance(&moments, own, fit->models[i].weight / total);
	}
	response_moments_add_covariance(&moments, &drift, 1);
	mix = response_moments_finish(&moments, prior->scale_s);
	/* A vague normal posterior would add nothing, and would cut off the prior's heavy tails. */
	if (2 * response_deviation(&mix, RESPONSE_DELAY) >
	    RESPONSE_TYPICAL * prior->scale_s + CLOCK_ERROR_S / 2)
		return;
	for (size_t i = 0; i < RESPONSE_SIZE; i++)
		if (2 * response_deviation(&mix, i) < response_deviation(prior, i))
			*learned = mix;
}

static bool start_model(struct fit *fit, const struct response_estimate *prior)
{
	regression_start(&fit->regression, prior);
	regression_start(&fit->ends, prior);
	fit->other_evidence = -INFINITY;
	prior_set_ramps(&fit->prior, pow(RAMP_SPREAD * fit->prior.spread_w, 2));
	fit->candidates = (struct candidates){ { { .response = *prior } }, 1 };
	return !fit->has_ceiling || set_ceiling(fit, false);
}

/*
 * Estimates the noise of the whole chunk. It iterates, since the noise affects the solution that it
 * is estimated from, unless the equations are many.
 */
static bool estimate_whole_noise(struct fit *fit)
{
	const struct noise_model *noise = &fit->regression.noise;

	for (int round = 0; round < MAX_ITERATIONS; round++) {
		double variance = noise->variance;

		if (!estimate_noise(fit, &fit->regression))
			return false;
		if (fabs(log(noise->variance / variance)) < NOISE_TOLERANCE ||
		    (fit->regression.design.equations.count > MANY_EQUATIONS &&
		     (round > 0 || noise->gross_variance < 2 * noise->variance)))
			break;
	}
	return true;
}

static bool fit_ceiling_and_noise(struct fit *fit)
{
	return (!runs_concurrently(fit->chunk) || choose_ceiling(fit)) && estimate_whole_noise(fit);
}

/* Finds the posterior of the response by a full search. */
static bool search_responses(struct fit *fit, const struct response_estimate *prior)
{
	if (!start_model(fit, prior) || !search(fit))
		return false;
	fit->regression.noise.variance = fit->ends.noise.variance;
	return fit_ceiling_and_noise(fit) && refine(fit, &fit->ends) && estimate_whole_noise(fit) &&
	       search_sample(&fit->ends, &fit->candidates, linear_delay_s(fit));
}

/* Updates a well-known response with this chunk's data, by one Gauss-Newton step. */
static bool update_response(struct fit *fit, const struct response_estimate *learned)
{
	struct response_estimate *response = &fit->candidates.items->response;

	if (!start_model(fit, learned) || !fit_ceiling_and_noise(fit) ||
	    !solve_best(fit, &fit->regression) || !regression_linearize(&fit->regression, learned))
		return false;
	*response = fit->regression.improved;
	response->mean = response_constrain(response);
	return true;
}

/*
 * Returns true if the sensor may measure only part of each step. That needs a sensor that really
 * steps slowly, not one whose reading merely stayed the same for long.
 */
static bool may_be_blind(const struct fit *fit)
{
	const struct chunk *chunk = fit->chunk;
	size_t brief = 0;

	for (size_t i = 0; i < chunk->window_count; i++)
		brief += window_s(&chunk->windows[i]) < MIN_SEEN * chunk->step_s;
	return chunk->step_s >= SLOW_STEP_S && brief <= MIN_SEEN * chunk->window_count &&
	       fit->regression.design.equation_s == chunk->step_s;
}

static bool use_learned(struct fit *fit, const struct response_estimate *learned)
{
	double linear_s = linear_delay_s(fit);

	/* In random order no delay swaps two kernels, so the nearest mode is the only one. */
	if (fit->chunk->in_loops < RANDOM_ORDER_LOOPS)
		linear_s = MAX(linear_s, fit->ends.design.equation_s / FINEST_GRID_DENSITY);
	return response_deviation(learned, RESPONSE_DELAY) < linear_s
		       ? update_response(fit, learned)
		       : search_responses(fit, learned);
}

/*
 * Returns true on signs of a wrong response: the edges of a load then look like outliers, and a
 * shifted loop looks like ramps.
 */
static bool fits_badly(const struct fit *fit)
{
	const struct noise_model *noise = &fit->regression.noise;

	return noise->gross_variance > (1 + 2 * NOISE_TOLERANCE) * noise->variance ||
	       fit->prior.ramp_variance > pow(2 * RAMP_SPREAD * fit->prior.spread_w, 2);
}

static bool allows(const struct response_estimate *estimate, const struct sensor_response *response)
{
	return response_distance(estimate, response) < OUTLIER_SIGMAS * OUTLIER_SIGMAS;
}

/*
 * Finds the candidate responses, from `learned` if possible. Clears `learned` if the chunk
 * contradicts it.
 */
static bool fit_responses(struct fit *fit, const struct response_estimate *prior,
			  struct response_estimate *learned)
{
	/* A learned response applies only while the sensor's step and averaging stay the same. */
	bool holds = fabs(learned->scale_s - prior->scale_s) < prior->scale_s / GRID_DENSITY;

	if (holds && !use_learned(fit, learned))
		return false;
	holds = holds && allows(learned, &fit->candidates.items->response.mean);
	if (holds && !(fits_badly(fit) && learned->misfits++ % RECHECK_CHUNKS == 0))
		return true;
	if (!search_responses(fit, prior))
		return false;
	for (size_t i = 0; holds && i < fit->candidates.count; i++)
		if (allows(&fit->candidates.items[i].response, &learned->mean))
			return use_learned(fit, learned);
	*learned = (struct response_estimate){ 0 };
	return true;
}

static bool fit_and_attribute(struct fit *fit, struct response_estimate *learned)
{
	struct response_estimate prior =
		response_prior(fit->chunk->step_s, fit->chunk->averaging_s, may_be_blind(fit));

	if (!fit_responses(fit, &prior, learned))
		return false;
	search_prune(&fit->candidates);
	if (!average_models(fit))
		return false;
	update_learned(fit, learned);
	return true;
}

static bool prepare_and_run(struct fit *fit, struct response_estimate *learned)
{
	const struct chunk *chunk = fit->chunk;

	fit->demand_w = calloc(TERM_CLASSES + chunk->classes.count, sizeof(double));
	if (!fit->demand_w || !pulse_train_init(&fit->train, chunk) ||
	    !prior_init(&fit->prior, chunk, &fit->train))
		return false;
	if (fit->prior.fitted_share < MIN_FITTED_SHARE)
		return true;
	if (!set_ceiling(fit, false) ||
	    !regression_init(&fit->regression, chunk, &fit->prior, &fit->train, 0) ||
	    !regression_init(&fit->ends, chunk, &fit->prior, &fit->train, SEARCH_SIZE))
		return false;
	return fit->regression.design.equations.count == 0 || fit_and_attribute(fit, learned);
}

/*
 * Returns true for a loop that repeats many times within a step, and whose kernels are too brief
 * for polls to time. Every window holds the same mix, and even that mix is a guess.
 */
static bool has_nothing_to_fit(const struct chunk *chunk)
{
	return chunk_is_polled(chunk) && chunk_typical_length_s(chunk) < UNTIMED_KERNEL_S &&
	       chunk_loops_within(chunk, FAST_LOOP_STEPS * chunk->step_s);
}

bool fit_attribute(struct chunk *chunk, struct response_estimate *learned)
{
	struct fit *fit;
	bool ok;

	if (chunk->span_count == 0 || chunk->step_s <= 0 || chunk->step_s > MAX_STEP_S ||
	    chunk_skips_fit(chunk) || has_nothing_to_fit(chunk))
		return true;
	fit = calloc(1, sizeof(*fit));
	if (!fit)
		return false;
	fit->chunk = chunk;
	/* Only its last step changes the chunk, so a fit that is given up leaves overlap's result.
	 */
	ok = prepare_and_run(fit, learned) || chunk_skips_fit(chunk);
	for (size_t i = 0; i < fit->model_count; i++)
		apportionment_free(&fit->models[i]);
	regression_free(&fit->regression);
	regression_free(&fit->ends);
	pulse_train_free(&fit->train);
	prior_free(&fit->prior);
	free(fit->demand_w);
	free(fit);
	return ok;
}
