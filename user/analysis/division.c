/*
 * A part gets what the model predicts for it, and a share of what each equation holds beyond the
 * prediction. So an error in its own power costs it nothing where it ran alone: it gets back the
 * residual that the error makes. Its sensitivity to each unknown is therefore its own time in that
 * unknown, less its share of everybody's. The interval follows from those and the covariance.
 */
#include "analysis/division.h"

#include <math.h>
#include <string.h>

#include "analysis/matrix.h"
#include "analysis/posterior.h"

#define Z_95 1.96
/* For what no term describes, such as drift: this fraction of a part's energy. */
#define FLOOR 0.003
/* A part is told from its neighbours if this much, at most, is left of the prior's spread. */
#define IDENTIFIED 0.35
/*
 * That a ceiling is divided by demand is an assumption, and demand depends on the baseline. It is
 * taken to be off by this part of the prior's spread.
 */
#define CONTESTED 0.07
/*
 * A power reading may average in any shape, and a delay with a lag is only near it. So this part of
 * what the fit has moved between kernels is in doubt.
 */
#define UNKNOWN_SHAPE 0.1
/*
 * A model that lacks this part of the prior's spread, as when one name draws two powers, bends the
 * sensor's response to make up for it. A long kernel then gets overlap's bounds, which need none.
 */
#define MISFITTED 0.15
/* Polls cannot see the command processor's gap between two kernels, and count it to one. */
#define DISPATCH_GAP_S 3e-6

struct share {
	double fraction; /* of the residual of the equation at hand */
	double dynamic_j;
	double noise_s;        /* times the noise, the variance of its residuals */
	double minor_s;        /* its time, among others, in classes with no unknown of their own */
	double contested_s;    /* at the ceiling, with other parts */
	double clipped_j;      /* drawn just outside the stretch, or seen just outside it */
	double *sensitivity_s; /* to each unknown; NULL if it has none of its own */
};

/* The least and the most that the rival fits gave a part. */
struct opinions {
	double low_j, high_j;
};

struct division {
	struct stretch *stretch;
	const struct regression *regression;
	struct share *shares;      /* by part */
	struct opinions *opinions; /* by part */
	uint32_t *present;         /* the parts in the equation at hand */
	double (*sensitivities_s)[MAX_UNKNOWNS];
};

static uint32_t part_of(const struct division *division, uint32_t term)
{
	return division->stretch->classes.items[term - TERM_CLASSES].part;
}

static void track_sensitivities(struct division *division)
{
	const struct prior *prior = &division->regression->prior;
	size_t used = 0;

	memset(division->sensitivities_s, 0, prior->count * sizeof(*division->sensitivities_s));

	for (size_t i = UNKNOWN_MINOR + 1; i < prior->count; i++) {
		struct share *share = &division->shares[part_of(division, prior->term_of[i])];

		if (!share->sensitivity_s)
			share->sensitivity_s = division->sensitivities_s[used++];
	}
}

static void add_predictions(struct division *division)
{
	const struct regression *regression = division->regression;
	const double *power_w = regression->power_w;

	for (uint32_t term = TERM_CLASSES; term < regression->design.term_count; term++) {
		const struct term_time *time = &regression->design.times[term];
		struct share *share = &division->shares[part_of(division, term)];
		struct class *class = &division->stretch->classes.items[term - TERM_CLASSES];
		double busy_s = class->busy_s;
		double energy_j =
			power_w[term] * time->free_s + power_w[TERM_CEILING] * time->ceiling_s;
		uint32_t unknown = regression->prior.unknown_of[term];

		class->power_w = time->running_s > 0 ? energy_j / time->running_s : power_w[term];
		share->dynamic_j += busy_s * class->power_w;
		share->contested_s += time->contested_s;
		share->clipped_j += regression->prior.spread_w * fabs(busy_s - time->running_s);
		if (!share->sensitivity_s)
			continue;
		/* At the ceiling, errors in its rivals' powers matter as much as its own. */
		share->sensitivity_s[unknown] += time->free_s + M_SQRT2 * time->contested_s;
		share->sensitivity_s[TERM_CEILING] += time->ceiling_s;
	}
}

/* Residuals go by predicted energy, baseline included, since errors grow with the power. */
static double claim_j(const struct division *division, const struct tap *tap)
{
	double power_w = MAX(division->regression->power_w[tap->term], 0);

	return tap->drawn_s * (power_w + MAX(division->stretch->baseline_w, 1));
}

/* Sets each present part's fraction, and returns how many there are. */
static size_t find_fractions(struct division *division, const struct tap *taps, size_t tap_count)
{
	double total_j = 0;
	size_t count = 0;

	for (size_t i = 0; i < tap_count; i++)
		total_j += claim_j(division, &taps[i]);
	for (const struct tap *tap = taps; tap < taps + tap_count; tap++) {
		double claimed_j = claim_j(division, tap);
		struct share *share;

		if (tap->term < TERM_CLASSES || !(claimed_j > 0))
			continue;
		share = &division->shares[part_of(division, tap->term)];
		if (share->fraction == 0)
			division->present[count++] = part_of(division, tap->term);
		share->fraction += MAX(claimed_j / total_j, 1e-30);
	}
	return count;
}

static void share_residual(struct division *division, const struct equation *equation)
{
	const struct regression *regression = division->regression;
	const struct tap *taps = regression->design.taps.items + equation->first_tap;
	double residual_j = regression_residual_j(regression, equation, regression->power_w);
	size_t count = find_fractions(division, taps, equation->tap_count);
	struct gathered row;

	for (const struct tap *tap = taps; tap < taps + equation->tap_count; tap++) {
		if (regression->prior.unknown_of[tap->term] == UNKNOWN_MINOR) {
			struct share *share = &division->shares[part_of(division, tap->term)];

			share->minor_s += tap->drawn_s * MAX(1 - share->fraction, 0);
		}
	}
	regression_gather(regression, equation, 0, &row);
	for (size_t i = 0; i < count; i++) {
		struct share *share = &division->shares[division->present[i]];

		share->dynamic_j += share->fraction * residual_j;
		share->noise_s += share->fraction * share->fraction * equation->length_s;
		for (size_t j = 0; share->sensitivity_s && j < row.count; j++)
			share->sensitivity_s[row.unknowns[j]] -= share->fraction * row.seconds[j];
		share->fraction = 0;
	}
}

/* Half the width that comes from not knowing the powers. */
static double power_doubt_j(const struct regression *regression, const struct share *share)
{
	const double *sensitivity_s = share->sensitivity_s;
	size_t n = regression->prior.count;
	double minor_j = share->minor_s * regression->prior.spread_w;
	double contested_j = share->contested_s * CONTESTED * regression->prior.spread_w;
	double variance = minor_j * minor_j + contested_j * contested_j;

	for (size_t i = 0; sensitivity_s && i < n; i++)
		variance += sensitivity_s[i] *
			    matrix_dot(regression->covariance + i * n, sensitivity_s, n);
	return Z_95 * sqrt(MAX(variance, 0));
}

/* Half the width that comes from not knowing how long it ran. */
static double time_doubt_j(const struct stretch *stretch, const struct part *part, double power_w)
{
	return hypot(MAX(power_w, stretch->peak_w / 2) * part_time_doubt_s(part),
		     stretch->baseline_w * DISPATCH_GAP_S * part->polled_calls);
}

/* The prior is all that would narrow such a part's interval, so physical bounds replace it. */
static void bound_physically(const struct stretch *stretch, const struct part *part,
			     bool times_in_doubt, double *low_j, double *high_j)
{
	const struct account *account = &part->account;
	double swapped_s = times_in_doubt ? part->swapped_s : 0;

	*low_j = MIN(*low_j, account->dynamic_j - account->below_j -
				     stretch->baseline_w * MIN(swapped_s, account->baseline_s));
	*low_j = MAX(*low_j, -stretch->baseline_w * (part->polled_calls ? account->baseline_s : 0));
	*high_j = account->dynamic_j + account->above_j + stretch->peak_w * swapped_s;
}

static bool is_misfitted(const struct regression *regression)
{
	return sqrt(regression->noise / regression_equation_s(regression)) >
	       MISFITTED * regression->prior.spread_w;
}

static void settle_part(const struct division *division, size_t index)
{
	const struct regression *regression = division->regression;
	const struct stretch *stretch = division->stretch;
	const struct share *share = &division->shares[index];
	const struct opinions *opinions = &division->opinions[index];
	struct part *part = &division->stretch->parts.items[index];
	struct account *account = &part->account;
	double baseline_j = stretch->baseline_w * account->baseline_s;
	double most_j = posterior_most_power_w(regression) * account->busy_s;
	double dynamic_j = CLAMP(share->dynamic_j, -baseline_j, most_j),
	       energy_j = dynamic_j + baseline_j;
	double dissent_j = MAX(MAX(opinions->high_j - dynamic_j, dynamic_j - opinions->low_j), 0);
	double power_j = hypot(power_doubt_j(regression, share), dissent_j);
	double time_j = time_doubt_j(stretch, part, energy_j / account->busy_s);
	double floor_j = FLOOR * energy_j + regression->unmodelled_w * account->busy_s;
	/* The account still holds overlap's answer. */
	double shape_j =
		stretch->averaging_s > 0 ? UNKNOWN_SHAPE * (dynamic_j - account->dynamic_j) : 0;
	double noise_j = hypot(Z_95 * sqrt(regression->noise * share->noise_s), floor_j);
	double width_j = hypot(hypot(power_j, time_j), hypot(noise_j, shape_j)) + share->clipped_j;
	double identified_j = IDENTIFIED * Z_95 * regression->prior.spread_w * account->busy_s;
	enum basis basis = part_is_measured(part) ? BASIS_MEASURED : BASIS_FITTED;
	double low_j = dynamic_j - width_j, high_j = dynamic_j + width_j;

	if (basis == BASIS_MEASURED && is_misfitted(regression)) {
		low_j = MIN(low_j, account->dynamic_j - account->below_j);
		high_j = MAX(high_j, account->dynamic_j + account->above_j);
	}
	if (basis == BASIS_FITTED && hypot(power_j, time_j / 2) > identified_j) {
		basis = BASIS_SHARED;
		/* Kernels in a fixed order may also have been given each other's durations. */
		bound_physically(stretch, part, power_j > identified_j, &low_j, &high_j);
	}
	account->dynamic_j = dynamic_j;
	account->below_j = MAX(dynamic_j - low_j, 0);
	account->above_j = MAX(high_j - dynamic_j, 0);
	for (enum basis other = 0; other < BASIS_COUNT; other++)
		account->basis_s[other] = other == basis ? account->busy_s : 0;
}

static void divide(struct division *division, bool with_sensitivities)
{
	const struct design *design = &division->regression->design;

	memset(division->shares, 0, division->stretch->parts.count * sizeof(*division->shares));
	if (with_sensitivities)
		track_sensitivities(division);
	add_predictions(division);
	for (size_t i = 0; i < design->equations.count; i++)
		share_residual(division, &design->equations.items[i]);
}

void division_hear(struct division *division, bool with_interval)
{
	divide(division, with_interval);
	for (size_t i = 0; i < division->stretch->parts.count; i++) {
		const struct share *share = &division->shares[i];
		struct opinions *opinions = &division->opinions[i];
		double doubt_j = with_interval ? power_doubt_j(division->regression, share) : 0;

		opinions->low_j = MIN(opinions->low_j, share->dynamic_j - doubt_j);
		opinions->high_j = MAX(opinions->high_j, share->dynamic_j + doubt_j);
	}
}

void division_settle(struct division *division)
{
	divide(division, true);
	for (size_t i = 0; i < division->stretch->parts.count; i++)
		if (division->stretch->parts.items[i].account.busy_s > 0)
			settle_part(division, i);
}

struct division *division_new(struct stretch *stretch, const struct regression *regression)
{
	struct division *division = malloc(sizeof(*division));
	size_t parts = stretch->parts.count;

	if (!division)
		return NULL;
	*division = (struct division){
		.stretch = stretch,
		.regression = regression,
		.shares = calloc(parts, sizeof(*division->shares)),
		.opinions = calloc(parts, sizeof(*division->opinions)),
		.present = calloc(parts, sizeof(*division->present)),
		.sensitivities_s =
			calloc(regression->prior.count, sizeof(*division->sensitivities_s)),
	};
	if (!division->shares || !division->opinions || !division->present ||
	    !division->sensitivities_s) {
		division_free(division);
		return NULL;
	}
	for (size_t i = 0; i < parts; i++)
		division->opinions[i] = (struct opinions){ INFINITY, -INFINITY };
	return division;
}

void division_free(struct division *division)
{
	if (!division)
		return;
	free(division->shares);
	free(division->opinions);
	free(division->present);
	free(division->sensitivities_s);
	free(division);
}
