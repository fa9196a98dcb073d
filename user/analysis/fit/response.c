/* The prior and the bounds of a sensor's response, and normal distributions over responses. */
#include "analysis/fit/response.h"

#include <math.h>
#include <string.h>

#include "analysis/fit/matrix.h"
#include "analysis/fit/params.h"
#include "util/array.h"

#define N ((size_t)RESPONSE_SIZE)

bool response_equals(const struct sensor_response *a, const struct sensor_response *b)
{
	for (size_t i = 0; i < N; i++)
		if (a->at[i] != b->at[i])
			return false;
	return true;
}

bool response_is_blind(const struct sensor_response *response)
{
	return response->at[RESPONSE_BLIND] > 100 * NOT_BLIND_DEVIATION;
}

double response_delay_s(const struct sensor_response *response, double step_s)
{
	const double *at = response->at;

	return at[RESPONSE_DELAY] + at[RESPONSE_LAG] +
	       (at[RESPONSE_AVERAGE] - at[RESPONSE_BLIND] * step_s) / 2;
}

struct response_estimate response_prior(double step_s, double averaging_s, bool may_be_blind)
{
	double scale_s = step_s + averaging_s;
	struct response_estimate prior = { .scale_s = scale_s,
					   .early_s = CLOCK_ERROR_S + MAX_EARLY_STEPS * step_s };

	for (size_t i = 0; i < RESPONSE_BLIND; i++)
		prior.precision[i * N + i] = pow(RESPONSE_DEVIATION * scale_s, -2);
	prior.precision[N * N - 1] =
		pow(may_be_blind ? RESPONSE_DEVIATION : NOT_BLIND_DEVIATION, -2);
	return prior;
}

/* Returns the prior's scale for one parameter. Only a clock error can make the delay negative. */
static double typical_s(const struct response_estimate *prior, size_t parameter, double value_s)
{
	return parameter == RESPONSE_DELAY && value_s < 0
		       ? prior->early_s
		       : CLOCK_ERROR_S / 2 + RESPONSE_TYPICAL * prior->scale_s;
}

/*
 * Most sensors are prompt and a few are very slow, so each time follows Student's t with two
 * degrees of freedom. A sensor has no blind time with probability one half.
 */
struct response_prior_local response_prior_local(const struct response_estimate *prior,
						 const struct sensor_response *response)
{
	struct response_prior_local local = { *prior, response_distance(prior, response) / 2, 0 };
	double *precision = local.normal.precision;

	if (!response_is_prior(prior))
		return local;
	local.normal.early_s = 0;
	if (!response_is_blind(response))
		precision[N * N - 1] = pow(NOT_BLIND_DEVIATION, -2);
	local.log_weight = log(precision[N * N - 1] / prior->precision[N * N - 1]) / 2;
	local.cost = precision[N * N - 1] * pow(response->at[RESPONSE_BLIND], 2) / 2;
	for (size_t i = 0; i < RESPONSE_BLIND; i++) {
		double value_s = response->at[i], base = 2 * pow(typical_s(prior, i, value_s), 2);

		precision[i * N + i] = 3 / (base + value_s * value_s);
		local.cost += 1.5 * log1p(value_s * value_s / base);
	}
	return local;
}

double response_distance(const struct response_estimate *estimate,
			 const struct sensor_response *response)
{
	double offset[N], sum = 0;

	for (size_t i = 0; i < N; i++)
		offset[i] = response->at[i] - estimate->mean.at[i];
	for (size_t i = 0; i < N; i++)
		sum += offset[i] * matrix_dot(estimate->precision + i * N, offset, N);
	return sum;
}

static void invert(const double *matrix, double *inverse)
{
	memcpy(inverse, matrix, N * N * sizeof(double));
	matrix_invert(inverse, N, (double[N * N]){ 0 });
}

double response_deviation(const struct response_estimate *estimate, size_t parameter)
{
	double covariance[N * N];

	invert(estimate->precision, covariance);
	return sqrt(covariance[parameter * N + parameter]);
}

double response_delay_deviation_s(const struct response_estimate *estimate, double step_s)
{
	double slopes[N] = { 1, 1, 0.5, -step_s / 2 }, factor[N * N];

	memcpy(factor, estimate->precision, sizeof(factor));
	matrix_factor(factor, N);
	matrix_solve_lower(factor, N, slopes);
	return sqrt(matrix_dot(slopes, slopes, N));
}

/* The bounds also keep a crafted file from making the fit look arbitrarily far. */
static double clamp_parameter(const struct response_estimate *estimate, size_t i, double value)
{
	double most_s = RESPONSE_REACH * estimate->scale_s;

	if (i == RESPONSE_BLIND)
		return fmin(fmax(value, 0), 1 - MIN_SEEN);
	return fmin(fmax(value, i == RESPONSE_DELAY ? -most_s : 0), most_s);
}

bool response_is_feasible(const struct response_estimate *estimate,
			  const struct sensor_response *response)
{
	for (size_t i = 0; i < N; i++)
		if (response->at[i] != clamp_parameter(estimate, i, response->at[i]))
			return false;
	return true;
}

struct sensor_response response_constrain(const struct response_estimate *estimate)
{
	struct sensor_response response = estimate->mean;
	double covariance[N * N], pinned[N];

	invert(estimate->precision, covariance);
	/* Fix each parameter that is out of bounds at its bound, and condition the others on it. */
	for (size_t step = 0; step < 2 * N; step++) {
		size_t k = N - 1 - step % N;
		double excess = response.at[k] - clamp_parameter(estimate, k, response.at[k]);

		if (excess == 0 || !(covariance[k * N + k] > 0))
			continue;
		memcpy(pinned, covariance + k * N, sizeof(pinned));
		for (size_t i = 0; i < N; i++) {
			response.at[i] -= pinned[i] / pinned[k] * excess;
			for (size_t j = 0; j < N; j++)
				covariance[i * N + j] -= pinned[i] / pinned[k] * pinned[j];
		}
		covariance[k * N + k] = 0;
	}
	for (size_t i = 0; i < N; i++)
		response.at[i] = clamp_parameter(estimate, i, response.at[i]);
	return response;
}

void response_moments_add(struct response_moments *moments, const struct sensor_response *response,
			  double weight)
{
	for (size_t i = 0; i < N; i++) {
		moments->sums[i] += weight * response->at[i];
		for (size_t j = 0; j < N; j++)
			moments->products[i * N + j] += weight * response->at[i] * response->at[j];
	}
}

void response_moments_add_covariance(struct response_moments *moments,
				     const struct response_estimate *estimate, double factor)
{
	double covariance[N * N];

	invert(estimate->precision, covariance);
	for (size_t i = 0; i < N * N; i++)
		moments->products[i] += factor * covariance[i];
}

struct response_estimate response_moments_finish(const struct response_moments *moments,
						 double scale_s)
{
	struct response_estimate estimate = { .scale_s = scale_s };
	double covariance[N * N];

	memcpy(estimate.mean.at, moments->sums, sizeof(moments->sums));
	for (size_t i = 0; i < N * N; i++)
		covariance[i] = moments->products[i] - moments->sums[i / N] * moments->sums[i % N];
	invert(covariance, estimate.precision);
	return estimate;
}
