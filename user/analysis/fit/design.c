/*
 * Builds the design matrix: how much of each term's time the sensor shows in each window.
 *
 * The sensor is a linear filter: a delay, a moving average and a first-order lag. A pulse is a step
 * up followed by a step down, so the energy shown of it by some time is the difference of two
 * integrated step responses. Once the moving average has passed a pulse, what is left of it decays
 * exponentially with the lag. All such tails of one term are therefore kept as one number.
 */
#include "analysis/fit/design.h"

#include <string.h>

#include "analysis/fit/params.h"

struct term_state {
	/* [0] and [1] become free_s and running_s. In design_predict(), [0] is in joules. */
	double shown[2], tail[2];
	bool live;
};

/* A pulse that the moving average has not passed yet. */
struct active_pulse {
	const struct pulse *pulse;
	double shown_s;
};

struct filter {
	struct design *design;
	const double *power_w; /* in design_predict(): all terms are summed in states[0] */
	double lag_s, average_s, tail_s, per_lag, per_average;
	double now_s; /* the current time, minus the delay */
	const struct pulse *next, *end;
	size_t live_count;
	double last_age_s, last_ramp_s;
};

static inline double decay_factor(const struct filter *filter, double time_s)
{
	return time_s * filter->per_lag < LAG_CUTOFF ? exp(-time_s * filter->per_lag) : 0;
}

/*
 * Returns the integrated step response: the energy shown of 1 W that began `age_s` ago. The last
 * result is cached, since one pulse's end is usually the next one's start.
 */
static inline double ramp_s(struct filter *filter, double age_s)
{
	double lag_s = filter->lag_s, average_s = filter->average_s, shown_s;

	if (age_s <= 0)
		return 0;
	if (age_s == filter->last_age_s)
		return filter->last_ramp_s;
	if (age_s < average_s) {
		shown_s = age_s * (age_s / 2 - lag_s) +
			  lag_s * lag_s * (1 - decay_factor(filter, age_s));
		shown_s *= filter->per_average;
	} else {
		shown_s = age_s - average_s / 2 - lag_s +
			  filter->tail_s * decay_factor(filter, age_s - average_s);
	}
	filter->last_age_s = age_s;
	return filter->last_ramp_s = shown_s;
}

/* Adds the newly shown part of a pulse to its term, and the part that is left to its tail. */
static inline void add_shown(struct filter *filter, const struct pulse *pulse, double shown_s,
			     double unshown_s)
{
	uint32_t term = filter->power_w ? 0 : pulse->term;
	struct term_state *state = &filter->design->states[term];
	double free = pulse->gain * (filter->power_w ? filter->power_w[pulse->term] : 1);

	/* In random order, a branch here would often be mispredicted. */
	filter->design->live[filter->live_count] = term;
	filter->live_count += !state->live;
	state->live = true;
	state->shown[0] += free * shown_s;
	state->shown[1] += shown_s;
	state->tail[0] += free * unshown_s;
	state->tail[1] += unshown_s;
}

/* Returns true once the average has passed the pulse. */
static inline __attribute__((always_inline)) bool filter_pulse(struct filter *filter,
							       struct active_pulse *active)
{
	const struct pulse *pulse = active->pulse;
	double shown_s = ramp_s(filter, filter->now_s - pulse->start_s);
	bool passed = filter->now_s - pulse->end_s >= filter->average_s;

	shown_s -= ramp_s(filter, filter->now_s - pulse->end_s);
	add_shown(filter, pulse, shown_s - active->shown_s,
		  passed ? pulse->end_s - pulse->start_s - shown_s : 0);
	active->shown_s = shown_s;
	return passed;
}

/* Filters the pulses that have started by now. Those that ended by `since_s` no longer matter. */
static bool start_pulses(struct filter *from, double since_s)
{
	/* A copy can stay in registers. */
	struct filter own = *from, *filter = &own;
	double whole_s = filter->now_s - filter->average_s - LAG_CUTOFF * filter->lag_s;
	const struct pulse *pulse = filter->next;
	size_t count = 0;

	for (; pulse < filter->end && pulse->start_s < filter->now_s; pulse++) {
		struct active_pulse active = { pulse, 0 };

		if (pulse->end_s <= since_s)
			continue;
		count++;
		if (pulse->end_s <= whole_s)
			add_shown(filter, pulse, pulse->end_s - pulse->start_s, 0);
		else if (!filter_pulse(filter, &active) &&
			 !array_push(&filter->design->active, active))
			return false;
	}
	filter->design->pulses_seen += count;
	filter->next = pulse;
	*from = own;
	return true;
}

/* Moves to `until_s`, and sets each live term's `shown` to what the sensor shows meanwhile. */
static bool advance(struct filter *filter, double until_s)
{
	struct design *design = filter->design;
	double decay = decay_factor(filter, MAX(until_s - filter->now_s, 0));
	double forgotten_s = MIN(filter->now_s, until_s);
	size_t kept = 0;

	for (size_t i = 0; i < filter->live_count; i++) {
		struct term_state *state = &design->states[design->live[i]];
		double left =
			filter->power_w || state->tail[1] > NEGLIGIBLE_TIME * design->equation_s
				? decay
				: 0;

		if (state->tail[1] == 0) {
			*state = (struct term_state){ 0 };
			continue;
		}
		for (int k = 0; k < 2; k++) {
			state->shown[k] = (1 - left) * state->tail[k];
			state->tail[k] *= left;
		}
		design->live[kept++] = design->live[i];
	}
	filter->live_count = kept;
	filter->now_s = until_s;
	kept = 0;
	design->pulses_seen += design->active.count;
	array_for_each(active, &design->active)
		if (!filter_pulse(filter, active))
			design->active.items[kept++] = *active;
	design->active.count = kept;
	return start_pulses(filter, forgotten_s - filter->average_s - LAG_CUTOFF * filter->lag_s);
}

/* Moves to `until_s` across time that is in no equation. */
static bool skip(struct filter *filter, double until_s)
{
	double decay = decay_factor(filter, MAX(until_s - filter->now_s, 0));

	for (size_t i = 0; i < filter->live_count; i++)
		for (int k = 0; k < 2; k++)
			filter->design->states[filter->design->live[i]].tail[k] *= decay;
	filter->now_s = until_s;
	return advance(filter, until_s);
}

static bool add_coefficients(struct filter *filter, struct equation *equation, double gain)
{
	struct design *design = filter->design;
	double busy_s = 0;

	if (!array_reserve(&design->coefs, design->coefs.count + filter->live_count + DRIFT_DEGREE))
		return false;
	equation->first_coef = design->coefs.count;
	for (size_t i = 0; i < filter->live_count; i++) {
		const double *shown = design->states[design->live[i]].shown;

		if (!(shown[1] > 0))
			continue;
		design->coefs.items[design->coefs.count++] =
			(struct coefficient){ design->live[i], gain * shown[0], gain * shown[1] };
		if (design->live[i] == TERM_CEILING ||
		    term_is_class(design->train, design->live[i]))
			busy_s += gain * shown[0];
	}
	for (uint32_t i = 0; busy_s > 0 && i < DRIFT_DEGREE; i++)
		design->coefs.items[design->coefs.count++] =
			(struct coefficient){ TERM_DRIFT + i, busy_s * equation->legendre[i], 0 };
	equation->end_coef = design->coefs.count;
	return true;
}

static bool run(struct design *design, const struct sensor_response *response,
		const double *power_w, double *joules)
{
	const struct pulse_train *train = design->train;
	double delay_s = response->at[RESPONSE_DELAY], blind = response->at[RESPONSE_BLIND];
	struct filter filter = {
		.design = design,
		.power_w = power_w,
		.lag_s = MAX(response->at[RESPONSE_LAG], NEGLIGIBLE_TIME * design->equation_s),
		.average_s =
			MAX(response->at[RESPONSE_AVERAGE], NEGLIGIBLE_TIME * design->equation_s),
		.now_s = -INFINITY,
		.next = train->pulses.items,
		.end = train->pulses.items + train->pulses.count,
	};

	blind = response_is_blind(response) ? blind : 0;
	filter.per_lag = 1 / filter.lag_s;
	filter.per_average = 1 / filter.average_s;
	filter.tail_s = -filter.lag_s * filter.lag_s / filter.average_s *
			expm1(-filter.average_s / filter.lag_s);
	memset(design->states, 0, train->term_count * sizeof(*design->states));
	design->active.count = design->pulses_seen = 0;
	array_for_each(equation, &design->equations) {
		double from_s =
			equation->start_s + blind * (equation->end_s - equation->start_s) - delay_s;

		if ((from_s != filter.now_s && !skip(&filter, from_s)) ||
		    !advance(&filter, equation->end_s - delay_s))
			return false;
		if (joules)
			*joules++ = design->states->shown[0] / (1 - blind);
		else if (!add_coefficients(&filter, equation, 1 / (1 - blind)))
			return false;
	}
	return true;
}

bool design_build(struct design *design, const struct sensor_response *response)
{
	if (design->coefs.count && design->built_version == design->train->version &&
	    response_equals(&design->built_for, response))
		return true;
	design->built_for = *response;
	design->built_version = design->train->version;
	design->coefs.count = 0;
	return run(design, response, NULL, NULL);
}

bool design_predict(struct design *design, const struct sensor_response *response,
		    const double *power_w, double *joules)
{
	return run(design, response, power_w, joules);
}

double design_residual_j(const struct design *design, const struct equation *equation,
			 const double *power_w)
{
	double residual_j = equation->dynamic_j;

	for (size_t i = equation->first_coef; i < equation->end_coef; i++)
		residual_j -= design->coefs.items[i].free_s * power_w[design->coefs.items[i].term];
	return residual_j;
}

/*
 * Returns the factor that gives an equation the usual noise. With firmware times, the noise is in
 * the power, and so grows with the length. With host times it is mostly in the times of the reads,
 * and cancels between neighbours only if their joules stay unscaled.
 */
static double noise_scale(const struct design *design, double length_s, bool exact)
{
	return exact ? MIN(design->equation_s / length_s, 2)
		     : MIN(2 * design->equation_s / length_s, 1);
}

static bool add_window(struct design *design, const struct chunk *chunk,
		       const struct window *window, double least_s)
{
	struct equation equation = {
		.start_s = seconds(window->start_ns - chunk->windows->start_ns),
		.end_s = seconds(window->end_ns - chunk->windows->start_ns),
		.dynamic_j = window->energy_j - chunk->baseline_w * window_s(window),
		.exact = window->exact,
	};

	if (design->equations.count) {
		const struct equation *last = &design->equations.items[design->equations.count - 1];

		if (last->end_s == equation.start_s &&
		    (last->end_s - last->start_s < least_s || window_s(window) == 0)) {
			equation.start_s = last->start_s;
			equation.dynamic_j += last->dynamic_j;
			design->equations.count--;
		}
	}
	equation.scale = noise_scale(design, equation.end_s - equation.start_s, window->exact);
	return array_push(&design->equations, equation);
}

/* Makes equations of the windows near kernels. Others may hold copies, and are left out. */
static bool add_windows(struct design *design, const struct chunk *chunk)
{
	double least_s = chunk->averaging_s / EQUATIONS_PER_AVERAGE;
	int64_t reach_ns = llround(RESPONSE_REACH * chunk_response_s(chunk) * NS_PER_S);
	int64_t last_end_ns = chunk->last_end_ns;
	size_t next = 0;

	design->equation_s = chunk->step_s * MAX(ceil(least_s / chunk->step_s), 1);
	for (size_t i = 0; i < chunk->window_count; i++) {
		const struct window *window = &chunk->windows[i];

		for (; next < chunk->span_count &&
		       chunk->spans[next].start_ns < window->end_ns + reach_ns;
		     next++)
			last_end_ns = MAX(last_end_ns, chunk->spans[next].end_ns);
		if (!window->usable)
			continue;
		if (last_end_ns < window->start_ns - reach_ns - PAUSE_NS)
			design->left_out_j +=
				window->energy_j - chunk->baseline_w * window_s(window);
		else if (!add_window(design, chunk, window, least_s))
			return false;
	}
	return true;
}

/* Evaluates the drift's Legendre polynomials, with the equations mapped evenly to [-1, 1]. */
static void set_legendre(struct design *design)
{
	array_for_each(equation, &design->equations) {
		double x =
			(2.0 * (equation - design->equations.items) + 1) / design->equations.count -
			1;
		double before = 0, current = 1;

		for (int i = 0; i < DRIFT_DEGREE; i++) {
			equation->legendre[i] = ((2 * i + 1) * x * current - i * before) / (i + 1);
			before = current;
			current = equation->legendre[i];
		}
	}
}

bool design_init(struct design *design, const struct chunk *chunk, const struct pulse_train *train)
{
	*design = (struct design){
		.train = train,
		.states = calloc(train->term_count, sizeof(*design->states)),
		.live = calloc(train->term_count + 1, sizeof(*design->live)),
	};
	if (!design->states || !design->live || !add_windows(design, chunk))
		return false;
	set_legendre(design);
	return true;
}

void design_shorten(struct design *design, size_t size)
{
	struct equation *equations = design->equations.items;
	size_t count = design->equations.count;
	/* Keep a minimum: few equations cannot determine the response, however many launches. */
	size_t half =
		MAX(count * size / (count + design->train->pulses.count / 2 + 1) / 2, MAX_UNKNOWNS);

	if (2 * half >= count)
		return;
	memmove(equations + half, equations + count - half, half * sizeof(*equations));
	design->equations.count = 2 * half;
}

void design_free(struct design *design)
{
	array_free(&design->equations);
	array_free(&design->coefs);
	array_free(&design->active);
	free(design->states);
	free(design->live);
}
