/*
 * A response is searched for by its mean delay, and by how much of that is a first-order lag. In
 * a fixed loop a wrong delay can fit as well as the right one, with each kernel given its
 * neighbour's power. So the search starts with a grid, and keeps the runners-up: how much they
 * change a result becomes part of its interval.
 */
#include "analysis/calibration.h"

#include <math.h>

/* The search looks at this many launches at most, so that its cost is bounded. */
#define MAX_SPANS 40000
/* The grid's mean delays, in units. The negative ones allow for reads that were not stale. */
#define GRID_FIRST (-2)
#define GRID_LAST 6
#define REFINEMENTS 4
#define FINE_REFINEMENTS 6
#define MAX_TRIALS 128

struct trial {
	double mean_s, lag_s, misfit;
};

struct search {
	struct regression *regression;
	struct stretch piece;
	struct design_settings settings;
	struct trial trials[MAX_TRIALS];
	size_t count, best;
};

static struct response response_of(const struct trial *trial)
{
	return (struct response){ trial->mean_s - trial->lag_s, trial->lag_s };
}

static bool try(struct search *search, double mean_s, double lag_s)
{
	struct trial trial = { mean_s, MAX(lag_s, 0), 0 };

	for (size_t i = 0; i < search->count; i++)
		if (fabs(search->trials[i].mean_s - trial.mean_s) +
			    fabs(search->trials[i].lag_s - trial.lag_s) <
		    1e-9)
			return true;
	if (search->count == MAX_TRIALS)
		return true;
	search->settings.response = response_of(&trial);
	if (!regression_try(search->regression, &search->piece, &search->settings))
		return false;
	trial.misfit = search->regression->misfit;
	search->trials[search->count] = trial;
	if (search->count == 0 || trial.misfit < search->trials[search->best].misfit)
		search->best = search->count;
	search->count++;
	return true;
}

/* Moves to a better neighbour until there is none. The diagonal keeps the pure delay as it is. */
static bool descend(struct search *search, double step_s)
{
	static const double moves[][2] = { { 1, 0 }, { 0, 1 }, { 1, 1 } };

	for (size_t from = SIZE_MAX; from != search->best;) {
		from = search->best;
		for (size_t i = 0; i < 2 * ARRAY_SIZE(moves); i++) {
			struct trial centre = search->trials[search->best];
			const double *move = moves[i / 2];
			double signed_s = i % 2 ? -step_s : step_s;

			if (!try(search, centre.mean_s + signed_s * move[0],
				 centre.lag_s + signed_s * move[1]))
				return false;
		}
	}
	return true;
}

static void choose_rivals(const struct search *search, struct calibration *calibration)
{
	static const double directions[MAX_RIVALS][2] = {
		{ 1, 0 }, { -1, 0 }, { 0, 1 }, { 0, -1 }
	};
	const struct trial *best = &search->trials[search->best];

	calibration->rival_count = 0;
	for (size_t i = 0; i < MAX_RIVALS; i++) {
		const struct trial *furthest = best;

		for (const struct trial *trial = search->trials;
		     trial < search->trials + search->count; trial++)
			if (!regression_rules_out(search->regression, best->misfit,
						  trial->misfit) &&
			    directions[i][0] * (trial->mean_s - furthest->mean_s) +
					    directions[i][1] * (trial->lag_s - furthest->lag_s) >
				    0)
				furthest = trial;
		if (furthest != best)
			calibration->rivals[calibration->rival_count++] = response_of(furthest);
	}
}

static struct stretch first_piece(const struct stretch *stretch)
{
	struct stretch piece = *stretch;

	while (stretch->span_count > MAX_SPANS && piece.window_count > 1 &&
	       piece.windows[piece.window_count - 1].start_ns > stretch->spans[MAX_SPANS].start_ns)
		piece.window_count--;
	return piece;
}

bool calibration_search(struct calibration *calibration, struct regression *regression,
			const struct design_settings *settings)
{
	struct search search = {
		.regression = regression,
		.piece = first_piece(regression->stretch),
		.settings = *settings,
	};
	/* A slower counter can be staler, but reading a fast one seldom does not make it so. */
	double unit_s = 0.25e-3 * sqrt(MAX(regression->stretch->step_s / 1e-3, 1));

	if (!try(&search, settings->response.delay_s + settings->response.lag_s,
		 settings->response.lag_s))
		return false;
	for (int i = GRID_FIRST; i <= GRID_LAST; i++)
		if (!try(&search, i * unit_s, 0) ||
		    (i > 0 && !try(&search, i * unit_s, i * unit_s)))
			return false;
	for (int i = 0; i < (settings->hop_s > 0 ? REFINEMENTS : FINE_REFINEMENTS); i++)
		if (!descend(&search, ldexp(unit_s, -i)))
			return false;
	calibration->best = response_of(&search.trials[search.best]);
	choose_rivals(&search, calibration);
	return true;
}
