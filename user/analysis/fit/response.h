/* A sensor's response: the linear filter between the true power and the readings. */
#ifndef ANALYSIS_FIT_RESPONSE_H
#define ANALYSIS_FIT_RESPONSE_H

#include <stdbool.h>
#include <stddef.h>

enum {
	RESPONSE_DELAY,   /* a pure delay, in seconds */
	RESPONSE_LAG,     /* the time constant of a first-order lag */
	RESPONSE_AVERAGE, /* the length of a moving average */
	/*
	 * The fraction at the start of each step that is not measured, but extrapolated from the
	 * rest.
	 */
	RESPONSE_BLIND,
	RESPONSE_SIZE,
};

struct sensor_response {
	double at[RESPONSE_SIZE];
};

/* A normal distribution of responses. A zeroed struct means that nothing is known. */
struct response_estimate {
	struct sensor_response mean;
	double precision[RESPONSE_SIZE * RESPONSE_SIZE]; /* the inverse of its covariance */
	double scale_s;       /* the sensor's step plus its averaging time */
	unsigned int misfits; /* if learned: the number of chunks that it has fitted badly */
	double early_s;       /* only in a prior: the scale of negative delays */
};

/* The local approximation of a prior at one response. */
struct response_prior_local {
	struct response_estimate normal; /* a normal with the same gradient there */
	double cost, log_weight;         /* the log density is log_weight - cost */
};

/* Weighted sums of responses and of their products, for fitting a normal distribution. */
struct response_moments {
	double sums[RESPONSE_SIZE], products[RESPONSE_SIZE * RESPONSE_SIZE];
};

bool response_equals(const struct sensor_response *a, const struct sensor_response *b);
bool response_is_blind(const struct sensor_response *response);
/* Returns the mean time from when energy is drawn to when the sensor shows it. */
double response_delay_s(const struct sensor_response *response, double step_s);

/* Returns the prior in its normal approximation. response_prior_local() gives the exact density. */
struct response_estimate response_prior(double step_s, double averaging_s, bool may_be_blind);

static inline bool response_is_prior(const struct response_estimate *estimate)
{
	return estimate->early_s > 0;
}

struct response_prior_local response_prior_local(const struct response_estimate *prior,
						 const struct sensor_response *response);
/* Returns the squared Mahalanobis distance of `response` from the estimate's mean. */
double response_distance(const struct response_estimate *estimate,
			 const struct sensor_response *response);
double response_deviation(const struct response_estimate *estimate, size_t parameter);
/* Returns the deviation of response_delay_s(). */
double response_delay_deviation_s(const struct response_estimate *estimate, double step_s);
bool response_is_feasible(const struct response_estimate *estimate,
			  const struct sensor_response *response);
/* Returns the most probable response within the parameters' bounds. */
struct sensor_response response_constrain(const struct response_estimate *estimate);

/* The weights of all responses must add up to 1. */
void response_moments_add(struct response_moments *moments, const struct sensor_response *response,
			  double weight);
/* Adds `factor` times the estimate's covariance. */
void response_moments_add_covariance(struct response_moments *moments,
				     const struct response_estimate *estimate, double factor);
struct response_estimate response_moments_finish(const struct response_moments *moments,
						 double scale_s);

#endif
