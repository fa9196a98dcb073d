/*
 * Finds the posterior of the sensor's response.
 *
 * In a loop, a wrong delay can fit nearly as well as the right one, with each kernel given its
 * neighbour's power. So the search starts with a grid of mean delays and filter shapes, and
 * descends from several points by Gauss-Newton steps. Every mode that the data does not rule out is
 * kept, and then explored by sampling.
 *
 * The grid must be wide. A slow sensor may measure only the end of each step, as an A100's power
 * reading does for 25 ms of every 100. A power reading may average over a step or over seconds.
 */
#include "analysis/fit/search.h"

#include <string.h>

#include "analysis/fit/matrix.h"

/* The grid's shapes: the lag and the moving average as multiples of the mean delay. */
static const struct shape {
	double lag, average;
} shapes[] = { { 0, 0 }, { 0.5, 0 }, { 1, 0 }, { 0, 2 } };

static const double blind_parts[] = { 0, 0.5, 0.75 };

static int compare_candidates(const void *left, const void *right)
{
	return ORDER(((const struct candidate *)right)->evidence,
		     ((const struct candidate *)left)->evidence);
}

void search_offer(struct candidates *candidates, const struct candidate *candidate)
{
	for (size_t i = 0; i < candidates->count; i++)
		if (response_equals(&candidates->items[i].response.mean, &candidate->response.mean))
			return;
	if (candidates->count < MAX_MODELS)
		candidates->items[candidates->count++] = *candidate;
	else if (candidate->evidence > candidates->items[MAX_MODELS - 1].evidence)
		candidates->items[MAX_MODELS - 1] = *candidate;
	qsort(candidates->items, candidates->count, sizeof(*candidate), compare_candidates);
}

/* A learned prior rules out all points of the grid but those around its own mean delay. */
static bool is_ruled_out(const struct regression *regression,
			 const struct sensor_response *response, double spacing_s)
{
	const struct response_estimate *prior = &regression->response_prior;
	double step_s = regression->design.equation_s;

	return !response_is_prior(prior) &&
	       fabs(response_delay_s(response, step_s) - response_delay_s(&prior->mean, step_s)) >
		       OUTLIER_SIGMAS * response_delay_deviation_s(prior, step_s) + spacing_s / 2;
}

/* Offers the local maxima of the evidence for one shape, at delays up to 1.5 times `scale_s`. */
static bool scan_delays(struct regression *regression, const struct shape *shape, double blind,
			double scale_s, struct candidates *candidates)
{
	struct candidate last = { .evidence = -INFINITY };
	bool is_delay = shape->lag + shape->average == 0, rising = true;

	for (int i = is_delay ? -GRID_DENSITY / 2 : 1; i <= GRID_DENSITY * 3 / 2; i++) {
		double mean_s = i * scale_s / GRID_DENSITY;
		struct candidate next = { .response = response_prior(scale_s / GRID_DENSITY, 0,
								     blind > 0) };

		next.response.mean = (struct sensor_response){ {
			[RESPONSE_DELAY] = mean_s * (1 - shape->lag - shape->average / 2),
			[RESPONSE_LAG] = mean_s * shape->lag,
			[RESPONSE_AVERAGE] = mean_s * shape->average,
			[RESPONSE_BLIND] = blind,
		} };
		if (is_ruled_out(regression, &next.response.mean, scale_s / GRID_DENSITY))
			continue;
		if (!regression_solve(regression, &next.response.mean))
			return false;
		next.evidence = regression->log_volume - regression->cost;
		if (rising && next.evidence < last.evidence)
			search_offer(candidates, &last);
		rising = !(next.evidence < last.evidence);
		last = next;
	}
	if (rising && last.response.scale_s > 0)
		search_offer(candidates, &last);
	return true;
}

bool search_grid(struct regression *regression, struct candidates *candidates, double spacing_s)
{
	const struct response_estimate *prior = &regression->response_prior;
	double equation_s = regression->design.equation_s;
	bool may_be_blind = response_deviation(prior, RESPONSE_BLIND) > MIN_SEEN;

	candidates->count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(shapes) * (may_be_blind ? ARRAY_SIZE(blind_parts) : 1);
	     i++) {
		double blind = blind_parts[i / ARRAY_SIZE(shapes)];
		double scale_s = blind > 0 ? equation_s : prior->scale_s;

		/* A mode is about as wide as the time that the sensor measures, or narrower. */
		double finest_s = MIN(equation_s * (1 - blind) / 2, spacing_s * GRID_DENSITY / 4);

		do {
			if (!scan_delays(regression, &shapes[i % ARRAY_SIZE(shapes)], blind,
					 scale_s, candidates))
				return false;
			scale_s /= 4;
		} while (scale_s > finest_s);
	}
	if (candidates->count == 0)
		search_offer(candidates, &(struct candidate){ .response = *prior });
	return true;
}

/* Returns true if `response` is within one deviation of a candidate before `candidate`. */
static bool is_duplicate(const struct candidate *first, const struct candidate *candidate,
			 const struct sensor_response *response)
{
	while (first < candidate && response_distance(&first->response, response) > 1)
		first++;
	return first < candidate;
}

/*
 * Moves a candidate to its mode. Sets its evidence to -INFINITY if it would reach the mode of an
 * earlier candidate, or cannot come near the evidence of the first.
 */
static bool descend(struct regression *regression, const struct candidate *first,
		    struct candidate *candidate)
{
	struct response_estimate *at = &candidate->response;

	if (!regression_solve(regression, &at->mean))
		return false;
	for (int round = 0; round < MAX_ITERATIONS; round++) {
		struct sensor_response here = regression->response, next;
		double cost = regression->cost;

		if (!regression_linearize(regression, at))
			return false;
		next = response_constrain(&regression->improved);
		*at = regression->improved;
		at->mean = here;
		candidate->evidence = regression->log_volume - cost;
		if (is_duplicate(first, candidate, &next) ||
		    candidate->evidence + MAX_ITERATIONS * response_distance(at, &next) +
				    LOG_EVIDENCE_CUTOFF <
			    first->evidence) {
			candidate->evidence = -INFINITY;
			return true;
		}
		/* Backtrack: retry a step that does not lower the cost at a third of its length. */
		for (int tries = 0; !(regression->cost < cost); tries++) {
			if (tries == MAX_ITERATIONS / 2 ||
			    !(response_distance(at, &next) > DESCENT_TOLERANCE))
				return true;
			if (!regression_solve(regression, &next))
				return false;
			for (size_t i = 0; i < RESPONSE_SIZE; i++)
				next.at[i] = here.at[i] + (next.at[i] - here.at[i]) / 3;
		}
		at->mean = regression->response;
		candidate->evidence += cost - regression->cost;
		if (cost - regression->cost < DESCENT_TOLERANCE)
			break;
	}
	return true;
}

bool search_descend(struct regression *regression, struct candidates *candidates)
{
	struct candidate *items = candidates->items;
	size_t kept = 0;

	for (size_t i = 0; i < candidates->count; i++)
		if (!descend(regression, items, &items[i]))
			return false;
	qsort(items, candidates->count, sizeof(*items), compare_candidates);
	for (size_t i = 0; i < candidates->count; i++)
		if (i == 0 || (isfinite(items[i].evidence) &&
			       !is_duplicate(items, items + kept, &items[i].response.mean)))
			items[kept++] = items[i];
	candidates->count = kept;
	return true;
}

void search_prune(struct candidates *candidates)
{
	while (candidates->count > 1 && !(candidates->items[candidates->count - 1].evidence >
					  candidates->items->evidence - LOG_EVIDENCE_CUTOFF))
		candidates->count--;
}

/*
 * Adaptive importance sampling.
 *
 * In a loop, each mode is a long, curved ridge that ends at the parameters' bounds, so the
 * curvature at its peak describes it badly. Each round of sampling draws responses from a normal
 * proposal around a mode or an earlier draw, with the local curvature. A draw's weight is its
 * posterior density divided by the density of all proposals together. The draws are then grouped by
 * mean delay, and each group is kept as a mean and a covariance.
 */

#define N ((size_t)RESPONSE_SIZE)

struct proposal {
	struct response_estimate around;
	double factor[N * N];
	double tries, log_root;
};

struct draw {
	struct sensor_response response;
	double order; /* the sort key: blind responses last, then by mean delay */
	double log_density, weight;
	const struct proposal *from;
};

struct sampler {
	struct regression *regression;
	uint64_t random;
	struct proposal proposals[MAX_SAMPLING_ROUNDS];
	struct draw draws[MAX_SAMPLING_ROUNDS * DRAWS_PER_ROUND];
	size_t round_count, count;
};

/* The seed is fixed, so that a recording always gives the same report. */
static double uniform(struct sampler *sampler)
{
	sampler->random = sampler->random * UINT64_C(6364136223846793005) + 1;
	return ((double)(sampler->random >> 11) + 0.5) * 0x1p-53;
}

static struct sensor_response propose(struct sampler *sampler, const struct proposal *proposal)
{
	struct sensor_response response;

	for (size_t i = 0; i < N; i++)
		response.at[i] = sqrt(-2 * log(uniform(sampler)));
	for (size_t i = 0; i < N; i++)
		response.at[i] *= cos(2 * M_PI * uniform(sampler));
	matrix_solve_upper(proposal->factor, N, response.at);
	for (size_t i = 0; i < N; i++)
		response.at[i] += proposal->around.mean.at[i];
	return response;
}

static bool draw_round(struct sampler *sampler, const struct response_estimate *around)
{
	struct regression *regression = sampler->regression;
	struct proposal *proposal = &sampler->proposals[sampler->round_count++];
	size_t end = sampler->count + DRAWS_PER_ROUND;

	proposal->around = *around;
	memcpy(proposal->factor, around->precision, sizeof(proposal->factor));
	matrix_factor(proposal->factor, N);
	proposal->log_root = matrix_log_root(proposal->factor, N);
	for (; sampler->count < end && proposal->tries < MAX_TRIES; proposal->tries++) {
		struct sensor_response response = propose(sampler, proposal);

		if (!response_is_feasible(&regression->response_prior, &response))
			continue;
		if (!regression_solve(regression, &response))
			return false;
		sampler->draws[sampler->count] =
			(struct draw){ response,
				       response_delay_s(&response, regression->design.equation_s) +
					       response_is_blind(&response) * 4 * RESPONSE_REACH *
						       regression->response_prior.scale_s,
				       regression->log_volume - regression->cost,
				       .from = proposal };
		sampler->count += isfinite(sampler->draws[sampler->count].log_density);
	}
	return true;
}

static double effective_count(const struct draw *draws, size_t count, double *total)
{
	double squares = 0;

	*total = 0;
	for (size_t i = 0; i < count; i++) {
		*total += draws[i].weight;
		squares += draws[i].weight * draws[i].weight;
	}
	return squares > 0 ? *total * *total / squares : 0;
}

static void set_weights(struct sampler *sampler)
{
	double most = -INFINITY;

	for (struct draw *draw = sampler->draws; draw < sampler->draws + sampler->count; draw++) {
		double density = 0;

		for (size_t i = 0; i < sampler->round_count; i++) {
			const struct proposal *proposal = &sampler->proposals[i];

			density += proposal->tries *
				   exp(proposal->log_root -
				       response_distance(&proposal->around, &draw->response) / 2);
		}
		draw->weight = density > 0 ? draw->log_density - log(density) : -INFINITY;
		most = MAX(most, draw->weight);
	}
	for (size_t i = 0; i < sampler->count; i++)
		sampler->draws[i].weight = fmax(exp(sampler->draws[i].weight - most), 0);
}

static const struct draw *pick(struct sampler *sampler, double total)
{
	const struct draw *draw = sampler->draws;

	for (double left = total * uniform(sampler);
	     draw + 1 < sampler->draws + sampler->count && left > draw->weight; draw++)
		left -= draw->weight;
	return draw;
}

static bool explore(struct sampler *sampler, const struct candidates *modes)
{
	struct regression *regression = sampler->regression;
	double total;

	for (size_t i = 0; i < modes->count; i++)
		if (!draw_round(sampler, &modes->items[i].response))
			return false;
	for (;;) {
		const struct draw *draw;

		set_weights(sampler);
		if (effective_count(sampler->draws, sampler->count, &total) >= ENOUGH_DRAWS ||
		    !(total > 0) || sampler->round_count == MAX_SAMPLING_ROUNDS ||
		    (sampler->round_count > modes->count &&
		     sampler->count * regression_operations(regression) > SAMPLING_BUDGET))
			return true;
		draw = pick(sampler, total);
		if (!regression_solve(regression, &draw->response) ||
		    !regression_linearize(regression, &draw->from->around))
			return false;
		/* Go only half-way to the mode, or the proposals would never leave its vicinity. */
		regression->improved.mean = response_constrain(&regression->improved);
		for (size_t i = 0; i < N; i++)
			regression->improved.mean.at[i] =
				(regression->improved.mean.at[i] + draw->response.at[i]) / 2;
		if (!draw_round(sampler, &regression->improved))
			return false;
	}
}

/*
 * Adds a group of draws as a candidate. Few draws give a poor covariance, so the proposal's is
 * mixed in.
 */
static void add_group(struct candidates *candidates, const struct draw *draws, size_t count)
{
	struct response_moments moments = { 0 };
	const struct draw *heaviest = draws;
	double total, effective = effective_count(draws, count, &total);

	if (!(effective > 0))
		return;
	for (size_t i = 0; i < count; i++) {
		response_moments_add(&moments, &draws[i].response, draws[i].weight / total);
		heaviest = draws[i].weight > heaviest->weight ? &draws[i] : heaviest;
	}
	response_moments_add_covariance(&moments, &heaviest->from->around,
					1 / (effective * effective));
	search_offer(candidates,
		     &(struct candidate){
			     response_moments_finish(&moments, heaviest->from->around.scale_s),
			     log(total) });
}

static int compare_draws(const void *left, const void *right)
{
	return ORDER(((const struct draw *)left)->order, ((const struct draw *)right)->order);
}

static size_t group_end(const struct sampler *sampler, size_t first, double width_s)
{
	size_t end = first + 1;

	while (end < sampler->count &&
	       sampler->draws[end].order - sampler->draws[first].order < width_s &&
	       response_is_blind(&sampler->draws[end].response) ==
		       response_is_blind(&sampler->draws[first].response))
		end++;
	return end;
}

static void group(struct sampler *sampler, struct candidates *candidates, double width_s)
{
	size_t kept = 0, groups;

	for (size_t i = 0; i < sampler->count; i++)
		if (sampler->draws[i].weight > exp(-LOG_EVIDENCE_CUTOFF))
			sampler->draws[kept++] = sampler->draws[i];
	sampler->count = kept;
	if (kept == 0)
		return;
	qsort(sampler->draws, kept, sizeof(*sampler->draws), compare_draws);
	for (;; width_s *= M_SQRT2) {
		groups = 0;
		for (size_t first = 0; first < kept; first = group_end(sampler, first, width_s))
			groups++;
		if (groups <= MAX_MODELS)
			break;
	}
	candidates->count = 0;
	for (size_t first = 0, end; first < kept; first = end) {
		end = group_end(sampler, first, width_s);
		add_group(candidates, sampler->draws + first, end - first);
	}
}

bool search_sample(struct regression *regression, struct candidates *candidates, double linear_s)
{
	struct sampler *sampler = calloc(1, sizeof(*sampler));
	bool ok;

	if (!sampler)
		return false;
	sampler->regression = regression;
	sampler->random = 1;
	ok = explore(sampler, candidates);
	if (ok)
		group(sampler, candidates, linear_s);
	free(sampler);
	return ok;
}
