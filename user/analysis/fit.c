/*
 * Chooses the model for a stretch: the sensor's response, whether kernels that run together meet
 * a ceiling, how much of each equation's error carries over to the next, and how finely to look.
 * A choice that the data does not settle is also solved the other way, and widens the intervals.
 */
#include "analysis/fit.h"

#include <math.h>
#include <string.h>

#include "analysis/division.h"
#include "analysis/mishaps.h"
#include "analysis/posterior.h"

/* Coarse equations are far enough apart that the shape of a 1 ms lag hardly shows. */
#define COARSE_HOP_S 3e-3
#define COARSE_HOP_STEPS 1.5
/* Closer equations than this part of a long average repeat each other, errors included. */
#define HOP_OF_BLUR (1.0 / 32)
/* Single windows are tried if coarse equations leave more of the prior's spread than this, */
#define UNRESOLVED 0.08
/* and used if they leave at most this part of that. */
#define FINE_GAIN 0.8
/* The scale that is not used still has a say, unless it leaves this many times as much. */
#define PEER 1.75
/* Kernels must overlap for this part of their time before a ceiling is looked for. */
#define CONCURRENT 0.02
/* The ceiling is approached from below, where there is time at it to measure it by. */
#define FIRST_CEILING 0.95
#define CEILING_ROUNDS 5
#define SETTLED 0.002 /* a change of the misfit that is not worth another round */
/* Free to choose when it is hit, a ceiling always fits a little better. It must beat this. */
#define CEILING_GAIN 0.9
/* Less carry-over than this is not worth the noise that differencing adds. */
#define LEAST_CARRY 0.3
/* But from this much on, the differenced fit has a say. */
#define DOUBTFUL_CARRY 0.1
/*
 * Errors carry over when a governor answers one kernel's power by slowing the next. Differences
 * between neighbouring equations are free of that; taken in full they would lose the level.
 */
#define CARRY 0.9
/* With polled times, what little a fit finds beyond this is mostly the polls' own pattern. */
#define HOPELESS 0.4

/* Where the classes with unknowns have less of the time than this, overlap's answer stands. */
#define RESOLVABLE 0.2
/* With less than this, the others are noise that single windows cannot see through. */
#define FINELY_RESOLVABLE 0.75

struct model {
	struct design_settings settings;
	double *demand_w; /* what settings.power_w points at, if anything */
	bool ceiling_in_doubt, carry_in_doubt;
	double unresolved;
};

struct fit {
	struct stretch *stretch;
	struct regression *regression;
	struct division *division;
	struct calibration *calibrations;
	struct model models[SCALE_COUNT];
};

static bool solve(struct fit *fit, const struct design_settings *settings)
{
	if (!regression_try(fit->regression, fit->stretch, settings))
		return false;
	posterior_solve(fit->regression);
	return true;
}

static bool solve_without_mishaps(struct fit *fit, struct design_settings *settings)
{
	if (!solve(fit, settings))
		return false;
	settings->mishaps = mishaps_find(fit->regression);
	return settings->mishaps.count == 0 || solve(fit, settings);
}

static bool runs_concurrently(const struct stretch *stretch)
{
	double busy_s = 0, sensor_s = 0;

	for (size_t i = 0; i < stretch->parts.count; i++) {
		busy_s += stretch->parts.items[i].account.busy_s;
		sensor_s += stretch->parts.items[i].account.sensor_s;
	}
	return busy_s > (1 + CONCURRENT) * sensor_s;
}

/* The powers say when the ceiling is hit, and that in turn changes the powers. */
static bool iterate(struct fit *fit, struct model *model)
{
	struct regression *regression = fit->regression;

	for (int round = 0; round < CEILING_ROUNDS; round++) {
		double misfit = regression->misfit;

		memcpy(model->demand_w, regression->power_w,
		       regression->design.term_count * sizeof(double));
		if (!solve(fit, &model->settings))
			return false;
		if (round > 0 && fabs(regression->misfit - misfit) < SETTLED * misfit)
			break;
	}
	return true;
}

/* Kernels that always hit a ceiling look as if all drew the same, so it needs ruling out. */
static bool choose_ceiling(struct fit *fit, struct model *model)
{
	struct regression *regression = fit->regression;
	double additive_misfit;

	if (!solve_without_mishaps(fit, &model->settings))
		return false;
	if (!runs_concurrently(fit->stretch))
		return true;
	additive_misfit = regression->misfit;
	regression->power_w[TERM_CEILING] = FIRST_CEILING * regression->prior.mean_w[TERM_CEILING];
	model->settings.power_w = model->demand_w;
	if (!iterate(fit, model))
		return false;
	if (regression_rules_out(regression, regression->misfit, CEILING_GAIN * additive_misfit))
		return true;
	model->ceiling_in_doubt =
		!regression_rules_out(regression, additive_misfit, regression->misfit);
	model->settings.power_w = NULL;
	return solve(fit, &model->settings);
}

static bool calibrate(struct fit *fit, enum scale scale)
{
	struct design_settings *settings = &fit->models[scale].settings;

	if (!calibration_search(&fit->calibrations[scale], fit->regression, settings))
		return false;
	settings->response = fit->calibrations[scale].best;
	return true;
}

static bool choose_model(struct fit *fit, enum scale scale)
{
	struct model *model = &fit->models[scale];
	struct design_settings *settings = &model->settings;
	uint64_t stretches = fit->calibrations[scale].stretches++;
	/* A sensor's response does not change, so it is searched for ever more seldom. */
	bool due = (stretches & (stretches + 1)) == 0;

	if (scale == SCALE_COARSE)
		settings->hop_s = MAX(MAX(COARSE_HOP_S, HOP_OF_BLUR * fit->stretch->blur_s),
				      COARSE_HOP_STEPS * fit->stretch->step_s);
	settings->response = fit->calibrations[stretches == 0 ? SCALE_COARSE : scale].best;
	if ((due && !calibrate(fit, scale)) || !choose_ceiling(fit, model))
		return false;
	model->carry_in_doubt = fit->regression->carry >= DOUBTFUL_CARRY;
	if (fit->regression->carry >= LEAST_CARRY)
		settings->carry = CARRY;
	if (due && (settings->power_w || settings->carry > 0)) {
		if (!calibrate(fit, scale) || !solve(fit, settings) ||
		    (settings->power_w && !iterate(fit, model)))
			return false;
	} else if (settings->carry > 0 && !solve(fit, settings)) {
		return false;
	}
	model->unresolved = posterior_unresolved(fit->regression);
	return true;
}

static bool hear(struct fit *fit, const struct design_settings *settings, bool with_interval)
{
	if (!solve(fit, settings))
		return false;
	division_hear(fit->division, with_interval);
	return true;
}

static bool hear_rivals(struct fit *fit, enum scale scale)
{
	const struct calibration *calibration = &fit->calibrations[scale];
	const struct model *model = &fit->models[scale];
	struct design_settings rival = model->settings;

	for (size_t i = 0; i < calibration->rival_count; i++) {
		rival.response = calibration->rivals[i];
		if (!hear(fit, &rival, false))
			return false;
	}
	rival = model->settings;
	rival.power_w = model->demand_w;
	if (model->ceiling_in_doubt && !hear(fit, &rival, true))
		return false;
	rival = model->settings;
	rival.carry = CARRY - rival.carry;
	return !model->carry_in_doubt || hear(fit, &rival, false);
}

static bool is_mostly_polled(const struct stretch *stretch)
{
	double polled_calls = 0;

	for (size_t i = 0; i < stretch->parts.count; i++)
		polled_calls += stretch->parts.items[i].polled_calls;
	return 2 * polled_calls > stretch->span_count;
}

static bool run(struct fit *fit)
{
	const struct model *coarse = &fit->models[SCALE_COARSE], *fine = &fit->models[SCALE_FINE];
	const struct model *other;
	enum scale scale = SCALE_COARSE;

	if (!choose_model(fit, SCALE_COARSE))
		return false;
	if (coarse->unresolved > UNRESOLVED &&
	    fit->stretch->step_s > HOP_OF_BLUR * fit->stretch->blur_s &&
	    fit->regression->prior.resolvable >= FINELY_RESOLVABLE) {
		if (!choose_model(fit, SCALE_FINE))
			return false;
		if (fine->unresolved < FINE_GAIN * coarse->unresolved)
			scale = SCALE_FINE;
		other = scale == SCALE_FINE ? coarse : fine;
		if (other->unresolved < PEER * fit->models[scale].unresolved &&
		    !hear(fit, &other->settings, false))
			return false;
	}
	if (!hear_rivals(fit, scale) || !solve(fit, &fit->models[scale].settings))
		return false;
	if (fit->models[scale].unresolved > HOPELESS && is_mostly_polled(fit->stretch))
		posterior_abstain(fit->regression);
	division_settle(fit->division);
	return true;
}

bool fit_attribute(struct stretch *stretch, struct calibration calibrations[SCALE_COUNT])
{
	struct fit fit = { .stretch = stretch, .calibrations = calibrations };
	bool ok;

	if (stretch->span_count == 0 || stretch->step_s <= 0)
		return true;
	fit.regression = regression_new(stretch);
	fit.division = fit.regression ? division_new(stretch, fit.regression) : NULL;
	ok = fit.division;
	for (struct model *model = fit.models; ok && model < fit.models + SCALE_COUNT; model++) {
		model->demand_w = calloc(fit.regression->design.term_count, sizeof(double));
		ok = model->demand_w;
	}
	if (ok && fit.regression->prior.resolvable >= RESOLVABLE)
		ok = run(&fit);
	for (int scale = 0; scale < SCALE_COUNT; scale++)
		free(fit.models[scale].demand_w);
	division_free(fit.division);
	regression_free(fit.regression);
	return ok;
}
