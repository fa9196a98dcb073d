/*
 * Solves for the powers at one response, and linearises the model in the response.
 *
 * The equations X p = y are whitened and weighted, and reduced to (X'X + Q) p = X'y, where Q is the
 * prior's precision. The response enters X nonlinearly. The prediction's derivatives by its
 * parameters are further columns, each of which extends the Cholesky factor by a row. The part of
 * them that the powers cannot explain is the data's information on the response. In a loop, that is
 * little but the edges where the load starts and stops.
 */
#include "analysis/fit/regression.h"

#include <string.h>

#include "analysis/fit/matrix.h"

bool regression_init(struct regression *regression, const struct chunk *chunk,
		     const struct prior *prior, const struct pulse_train *train, size_t size)
{
	size_t count, n = prior->count;
	double *vectors;

	*regression = (struct regression){ .chunk = chunk, .prior = prior };
	if (!design_init(&regression->design, chunk, train))
		return false;
	if (size)
		design_shorten(&regression->design, size);
	count = regression->design.equations.count;
	regression->noise.weights = vectors =
		calloc((RESPONSE_SIZE + 4) * count + 1, sizeof(double));
	regression->power_w = calloc(2 * train->term_count, sizeof(double));
	regression->posterior = calloc(2 * n * n, sizeof(double));
	if (!vectors || !regression->power_w || !regression->posterior)
		return false;
	regression->factor = regression->posterior + n * n;
	regression->noise.optimistic_weights = vectors += count;
	for (size_t i = 0; i < 2; i++)
		regression->vectors[i] = vectors += count;
	for (size_t i = 0; i < RESPONSE_SIZE; i++)
		regression->slopes_j[i] = vectors += count;
	return true;
}

void regression_start(struct regression *regression, const struct response_estimate *response_prior)
{
	struct noise_model *noise = &regression->noise;

	regression->response_prior = *response_prior;
	*noise = (struct noise_model){
		.filter = { 1 },
		.variance = pow(INITIAL_NOISE * regression->prior->spread_w *
					regression->design.equation_s,
				2),
		.weights = noise->weights,
		.optimistic_weights = noise->optimistic_weights,
	};
	for (size_t i = 0; i < regression->design.equations.count; i++)
		noise->weights[i] = noise->optimistic_weights[i] = 1;
}

void regression_free(struct regression *regression)
{
	design_free(&regression->design);
	free(regression->noise.weights);
	free(regression->power_w);
	free(regression->posterior);
}

void regression_row(const struct regression *regression, size_t index, bool whitened,
		    struct sparse_row *row)
{
	const struct coefficient *coefs = regression->design.coefs.items;

	while (row->count)
		row->places[row->unknowns[--row->count]] = 0;
	for (size_t back = 0; back <= (whitened ? MIN(regression->noise.order, index) : 0);
	     back++) {
		const struct equation *equation = &regression->design.equations.items[index - back];
		double factor = whitened ? regression->noise.filter[back] * equation->scale : 1;

		for (size_t i = equation->first_coef; i < equation->end_coef; i++) {
			uint32_t unknown = regression->prior->unknown_of[coefs[i].term];

			if (coefs[i].free_s == 0)
				continue;
			if (!row->places[unknown]) {
				row->unknowns[row->count] = unknown;
				row->seconds[row->count] = 0;
				row->places[unknown] = ++row->count;
			}
			row->seconds[row->places[unknown] - 1] += factor * coefs[i].free_s;
		}
	}
}

static void whiten(const struct regression *regression, double *joules)
{
	const struct equation *equations = regression->design.equations.items;

	for (size_t i = regression->design.equations.count; i--;) {
		joules[i] *= equations[i].scale;
		for (size_t back = 1; back <= MIN(regression->noise.order, i); back++)
			joules[i] += regression->noise.filter[back] * equations[i - back].scale *
				     joules[i - back];
	}
}

/* Returns the weighted inner product of two whitened vectors. */
static double weighted_dot(const struct regression *regression, const double *a, const double *b)
{
	double sum = 0;

	for (size_t i = 0; i < regression->design.equations.count; i++)
		sum += regression->noise.weights[i] * a[i] * b[i];
	return sum / regression->noise.variance;
}

/* Fills `by_unknown` with the weighted products of a whitened vector and each whitened column. */
static void project(const struct regression *regression, const double *white, double *by_unknown)
{
	const struct design *design = &regression->design;
	size_t count = design->equations.count;

	memset(by_unknown, 0, regression->prior->count * sizeof(double));
	for (size_t i = 0; i < count; i++) {
		const struct equation *equation = &design->equations.items[i];
		double sum = 0;

		for (size_t on = 0; on <= regression->noise.order && i + on < count; on++)
			sum += regression->noise.filter[on] * regression->noise.weights[i + on] *
			       white[i + on];
		sum *= equation->scale / regression->noise.variance;
		for (size_t j = equation->first_coef; j < equation->end_coef; j++)
			by_unknown[regression->prior->unknown_of[design->coefs.items[j].term]] +=
				sum * design->coefs.items[j].free_s;
	}
}

double *regression_residuals(struct regression *regression, const double *power_w)
{
	const struct design *design = &regression->design;
	double *residuals = regression->vectors[0];

	for (size_t i = 0; i < design->equations.count; i++)
		residuals[i] = design_residual_j(design, &design->equations.items[i], power_w);
	whiten(regression, residuals);
	return residuals;
}

/*
 * Consecutive whitened equations share most of their unknowns. So their products are summed a block
 * at a time, with vector instructions and one update of each matrix element.
 */
#define BLOCK_PAIRS 4
#define BLOCK_EQUATIONS (2 * BLOCK_PAIRS)

typedef double pair __attribute__((vector_size(2 * sizeof(double))));

/* Whitened and weighted rows of the design matrix, by unknown. Start with a zeroed one. */
struct row_block {
	size_t count;
	uint32_t unknowns[MAX_UNKNOWNS];
	pair seconds[MAX_UNKNOWNS][BLOCK_PAIRS];
	uint16_t places[MAX_UNKNOWNS]; /* as in struct sparse_row */
};

/* Adds an equation's coefficients to each row of the block, times that row's factor. */
static void block_add(struct row_block *block, const struct regression *regression,
		      const struct equation *equation, const pair factors[BLOCK_PAIRS])
{
	for (size_t i = equation->first_coef; i < equation->end_coef; i++) {
		const struct coefficient *coef = &regression->design.coefs.items[i];
		uint32_t unknown = regression->prior->unknown_of[coef->term];
		pair *seconds;

		if (!block->places[unknown]) {
			block->unknowns[block->count] = unknown;
			memset(block->seconds[block->count], 0, sizeof(*block->seconds));
			block->places[unknown] = ++block->count;
		}
		seconds = block->seconds[block->places[unknown] - 1];
#pragma GCC unroll 4
		for (size_t k = 0; k < BLOCK_PAIRS; k++)
			seconds[k] += factors[k] * (double)coef->free_s;
	}
}

static void block_fill(struct row_block *block, const struct regression *regression, size_t first)
{
	const struct noise_model *noise = &regression->noise;
	size_t end = MIN(first + BLOCK_EQUATIONS, regression->design.equations.count);
	double roots[BLOCK_EQUATIONS];

	while (block->count)
		block->places[block->unknowns[--block->count]] = 0;
	for (size_t row = first; row < end; row++)
		roots[row - first] = sqrt(noise->weights[row] / noise->variance);
	for (size_t index = first - MIN(noise->order, first); index < end; index++) {
		const struct equation *equation = &regression->design.equations.items[index];
		pair factors[BLOCK_PAIRS] = { 0 };

		for (size_t row = MAX(index, first); row < MIN(index + noise->order + 1, end);
		     row++)
			factors[(row - first) / 2][(row - first) % 2] =
				roots[row - first] * noise->filter[row - index] * equation->scale;
		block_add(block, regression, equation, factors);
	}
}

static void accumulate(struct regression *regression)
{
	size_t n = regression->prior->count;
	double *gram = regression->posterior;
	struct row_block block = { 0 };

	memset(gram, 0, n * n * sizeof(double));
	for (size_t first = 0; first < regression->design.equations.count;
	     first += BLOCK_EQUATIONS) {
		block_fill(&block, regression, first);
		for (size_t i = 0; i < block.count; i++) {
			double *line = gram + block.unknowns[i] * n;
			pair a[BLOCK_PAIRS];

			memcpy(a, block.seconds[i], sizeof(a));
			for (size_t j = 0; j <= i; j++) {
				const pair *b = block.seconds[j];
				pair sum =
					(a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3]);

				line[block.unknowns[j]] += sum[0] + sum[1];
			}
		}
	}
	/* Each product went to one side of the diagonal or the other. Gather them below it. */
	for (size_t i = 0; i < n; i++)
		for (size_t j = 0; j <= i; j++)
			gram[i * n + j] += (j < i ? gram[j * n + i] : 0) +
					   regression->prior->precision[i * n + j];
}

static void apply(struct regression *regression, const double *correction_w)
{
	const struct prior *prior = regression->prior;

	for (size_t term = 0; term < regression->design.train->term_count; term++)
		regression->power_w[term] =
			prior->mean_w[term] + correction_w[prior->unknown_of[term]];
}

bool regression_solve(struct regression *regression, const struct sensor_response *response)
{
	size_t n = regression->prior->count;
	double correction_w[MAX_UNKNOWNS];
	struct response_prior_local local =
		response_prior_local(&regression->response_prior, response);
	const double *residuals;

	regression->response = *response;
	memset(regression->coupling, 0, sizeof(regression->coupling));
	if (chunk_skips_fit(regression->chunk) || !design_build(&regression->design, response))
		return false;
	accumulate(regression);
	residuals = regression_residuals(regression, regression->prior->mean_w);
	project(regression, residuals, regression->score);
	memcpy(regression->factor, regression->posterior, n * n * sizeof(double));
	matrix_factor(regression->factor, n);
	memcpy(correction_w, regression->score, n * sizeof(double));
	matrix_solve(regression->factor, n, correction_w);
	apply(regression, correction_w);
	regression->cost = (weighted_dot(regression, residuals, residuals) -
			    matrix_dot(correction_w, regression->score, n)) /
				   2 +
			   local.cost;
	regression->log_volume = local.log_weight - matrix_log_root(regression->factor, n);
	return true;
}

/*
 * Finds the prediction's derivative by one parameter, by a finite difference. A short lag or
 * average acts as a delay, and differs from one only to second order. So each is varied by its
 * `deviation` with the mean delay held constant, and the delay's derivative is then added back.
 */
static bool find_slope(struct regression *regression, size_t parameter, double deviation,
		       const double *predicted_j)
{
	double equation_s = regression->design.equation_s;
	const double delays[RESPONSE_SIZE] = { 0, 1, 0.5, -equation_s / 2 };
	double unit = parameter == RESPONSE_BLIND ? 1 : equation_s;
	double step = MAX(MIN_DIFFERENCE_STEP * unit, parameter == RESPONSE_DELAY ? 0 : deviation);
	double *slopes_j = regression->slopes_j[parameter];
	struct sensor_response moved = regression->response;

	if (parameter == RESPONSE_BLIND) {
		if (!response_is_blind(&moved)) {
			memset(slopes_j, 0, regression->design.equations.count * sizeof(double));
			return true;
		}
		step = MIN(step, (1 - moved.at[parameter]) / 2);
	}
	moved.at[parameter] += step;
	moved.at[RESPONSE_DELAY] -= step * delays[parameter];
	if (!design_predict(&regression->design, &moved, regression->power_w, slopes_j))
		return false;
	for (size_t i = 0; i < regression->design.equations.count; i++) {
		slopes_j[i] = (slopes_j[i] - predicted_j[i]) / step;
		slopes_j[i] += delays[parameter] * regression->slopes_j[RESPONSE_DELAY][i];
	}
	return true;
}

static const double *white_slope(struct regression *regression, size_t parameter, double *vector)
{
	memcpy(vector, regression->slopes_j[parameter],
	       regression->design.equations.count * sizeof(double));
	whiten(regression, vector);
	return vector;
}

bool regression_linearize(struct regression *regression, const struct response_estimate *known)
{
	struct response_prior_local local =
		response_prior_local(&regression->response_prior, &regression->response);
	const struct response_estimate *prior = &local.normal;
	struct response_estimate *improved = &regression->improved;
	double step[RESPONSE_SIZE], factor[RESPONSE_SIZE * RESPONSE_SIZE];
	double *first = regression->vectors[0], *second = regression->vectors[1];
	size_t n = regression->prior->count;

	if (!design_predict(&regression->design, &regression->response, regression->power_w, first))
		return false;
	for (size_t i = 0; i < RESPONSE_SIZE; i++)
		if (!find_slope(regression, i, response_deviation(known, i), first))
			return false;
	*improved = *prior;
	for (size_t i = 0; i < RESPONSE_SIZE; i++) {
		project(regression, white_slope(regression, i, second), regression->coupling[i]);
		matrix_solve_lower(regression->factor, n, regression->coupling[i]);
		for (size_t j = 0; j <= i; j++) {
			improved->precision[i * RESPONSE_SIZE + j] +=
				weighted_dot(regression, second,
					     white_slope(regression, j, first)) -
				matrix_dot(regression->coupling[i], regression->coupling[j], n);
			improved->precision[j * RESPONSE_SIZE + i] =
				improved->precision[i * RESPONSE_SIZE + j];
		}
	}
	regression_residuals(regression, regression->power_w);
	for (size_t i = 0; i < RESPONSE_SIZE; i++) {
		step[i] = weighted_dot(regression, first, white_slope(regression, i, second));
		for (size_t j = 0; j < RESPONSE_SIZE; j++)
			step[i] += prior->precision[i * RESPONSE_SIZE + j] *
				   (prior->mean.at[j] - regression->response.at[j]);
	}
	memcpy(factor, improved->precision, sizeof(factor));
	matrix_factor(factor, RESPONSE_SIZE);
	matrix_solve(factor, RESPONSE_SIZE, step);
	for (size_t i = 0; i < RESPONSE_SIZE; i++)
		improved->mean.at[i] = regression->response.at[i] + step[i];
	regression->log_volume -= matrix_log_root(factor, RESPONSE_SIZE);
	return true;
}

double regression_variance(const struct regression *regression, double *by_unknown,
			   double *by_response)
{
	double factor[RESPONSE_SIZE * RESPONSE_SIZE];
	size_t n = regression->prior->count;

	matrix_solve_lower(regression->factor, n, by_unknown);
	for (size_t i = 0; i < RESPONSE_SIZE; i++)
		by_response[i] -= matrix_dot(regression->coupling[i], by_unknown, n);
	memcpy(factor, regression->improved.precision, sizeof(factor));
	matrix_factor(factor, RESPONSE_SIZE);
	matrix_solve_lower(factor, RESPONSE_SIZE, by_response);
	return matrix_dot(by_unknown, by_unknown, n) +
	       matrix_dot(by_response, by_response, RESPONSE_SIZE);
}

/* MacKay's evidence update, with one pseudo-observation of a ramp of the usual size. */
double regression_ramp_variance(const struct regression *regression)
{
	const struct prior *prior = regression->prior;
	double squares = pow(RAMP_SPREAD * prior->spread_w, 2), known = 1;
	size_t n = prior->count;

	for (size_t i = prior->first_ramp; i < n; i++) {
		double column[MAX_UNKNOWNS] = { 0 };

		column[i] = 1;
		matrix_solve_lower(regression->factor, n, column);
		known += 1 - matrix_dot(column, column, n) * prior->precision[i * n + i];
		squares += pow(regression->power_w[prior->term_of[i]], 2);
	}
	return fmin(squares / known, prior->spread_w * prior->spread_w);
}

double regression_operations(const struct regression *regression)
{
	const struct design *design = &regression->design;
	double n = regression->prior->count, equations = design->equations.count;
	double width = MIN(2 * design->coefs.count / equations, n);

	/* A coefficient or pulse takes as long as some dozens of multiplications. */
	return 64 * (design->coefs.count + design->pulses_seen) + equations * width * width +
	       n * n * n / 6;
}

double regression_effective_unknowns(const struct regression *regression)
{
	size_t n = regression->prior->count;
	double spent = 0;

	for (size_t i = 0; i < n; i++)
		spent += fmax(1 - regression->prior->precision[i * n + i] /
					      pow(regression->factor[i * n + i], 2),
			      0);
	return spent;
}

/*
 * Returns the bound that unknown `i`'s power violates, or NAN. `most_w` is partly a guess, so a
 * well-determined power may exceed it.
 */
static double broken_bound_w(const struct regression *regression, size_t i, double most_w)
{
	double power_w = regression->power_w[regression->prior->term_of[i]];
	double by_unknown[MAX_UNKNOWNS] = { 0 }, by_response[RESPONSE_SIZE] = { 0 };

	if (power_w <= most_w)
		return power_w < 0 ? 0 : NAN;
	by_unknown[i] = 1;
	return regression_variance(regression, by_unknown, by_response) >
			       pow(MIN(IDENTIFIED_SPREAD * regression->prior->spread_w,
				       power_w - most_w),
				   2)
		       ? most_w
		       : NAN;
}

/* Fixes impossible powers at their bounds, and solves again for the others. */
static bool bound_powers(struct regression *regression, double most_w)
{
	const struct prior *prior = regression->prior;
	size_t n = prior->count;
	double *factor = malloc(n * n * sizeof(double));
	double bounds_w[MAX_UNKNOWNS], correction_w[MAX_UNKNOWNS];

	if (!factor)
		return false;
	for (size_t i = 0; i < MAX_UNKNOWNS; i++)
		bounds_w[i] = NAN;
	for (int round = 0; round < MAX_ITERATIONS / 2; round++) {
		bool changed = false;

		memcpy(factor, regression->posterior, n * n * sizeof(double));
		memcpy(correction_w, regression->score, n * sizeof(double));
		for (size_t i = UNKNOWN_MINOR + 1; i < prior->first_ramp; i++) {
			if (isnan(bounds_w[i])) {
				bounds_w[i] = broken_bound_w(regression, i, most_w);
				changed |= !isnan(bounds_w[i]);
			}
			if (isnan(bounds_w[i]))
				continue;
			correction_w[i] += PINNED_PRECISION * factor[i * n + i] *
					   (bounds_w[i] - prior->mean_w[prior->term_of[i]]);
			factor[i * n + i] *= 1 + PINNED_PRECISION;
		}
		if (!changed)
			break;
		matrix_factor(factor, n);
		matrix_solve(factor, n, correction_w);
		apply(regression, correction_w);
	}
	for (size_t term = TERM_CLASSES; term < regression->design.train->first_ramp; term++)
		regression->power_w[term] = fmax(regression->power_w[term], 0);
	free(factor);
	return true;
}

bool regression_is_misspecified(const struct regression *regression)
{
	return regression->noise.misfit_w > GROSS_MISFIT * regression->prior->spread_w;
}

/*
 * Measures the power of pauses directly, from equations without kernels. A misspecified model
 * biases the fitted value.
 */
static void measure_pauses(struct regression *regression)
{
	const struct design *design = &regression->design;
	double dynamic_j = 0, total_s = 0;

	array_for_each(equation, &design->equations) {
		double length_s = equation->end_s - equation->start_s;

		for (size_t i = equation->first_coef; i < equation->end_coef; i++) {
			if (design->coefs.items[i].term == TERM_PAUSE &&
			    design->coefs.items[i].running_s > (1 - ERROR_FLOOR) * length_s) {
				dynamic_j += equation->dynamic_j;
				total_s += length_s;
			}
		}
	}
	if (total_s > MIN_WINDOWS * design->equation_s)
		regression->power_w[TERM_PAUSE] = dynamic_j / total_s;
}

bool regression_finish(struct regression *regression, const struct response_estimate *response,
		       double most_w)
{
	size_t size = regression->design.train->term_count * sizeof(double);
	double *weights = regression->noise.weights;
	double *best_w = regression->power_w + regression->design.train->term_count;
	bool ok;

	regression->noise.weights = regression->noise.optimistic_weights;
	ok = regression_solve(regression, &response->mean) && bound_powers(regression, most_w);
	regression->noise.weights = weights;
	memcpy(best_w, regression->power_w, size);
	if (!ok ||
	    (regression->noise.misfit_w > 0 && !regression_solve(regression, &response->mean)))
		return false;
	memcpy(regression->power_w, best_w, size);
	ok = regression_linearize(regression, response);
	regression->improved = *response;
	if (regression_is_misspecified(regression))
		measure_pauses(regression);
	return ok;
}
