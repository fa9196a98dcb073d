#include "analysis/prior.h"

#include <math.h>

/* Kernels' powers spread over what is possible with this many standard deviations to the range. */
#define RANGE_IN_SD 5
/* Gaps draw far less than kernels, and so vary less. */
#define GAP_SPREAD 0.4
/* Correlations between classes of one kernel, for each way in which they differ. */
#define ACROSS_GPUS 0.95
#define ACROSS_PROCESSES 0.9
#define ACROSS_VARIANTS 0.9
#define ACROSS_SIZES 0.95 /* and less, by the root of the ratio of their durations */

struct rank {
	double busy_s;
	uint32_t class;
};

static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	return ORDER(b->busy_s, a->busy_s) ?: ORDER(a->class, b->class);
}

/* The classes that ran longest get an unknown of their own. */
static bool choose_unknowns(struct prior *prior, const struct stretch *stretch)
{
	size_t classes = stretch->classes.count;
	struct rank *ranks = calloc(classes + 1, sizeof(*ranks));
	double total_s = 0, own_s = 0;

	if (!ranks)
		return false;
	for (uint32_t term = 0; term < TERM_CLASSES; term++)
		prior->term_of[term] = prior->unknown_of[term] = term;
	prior->count = UNKNOWN_MINOR + 1;
	for (uint32_t i = 0; i < classes; i++)
		ranks[i] = (struct rank){ stretch->classes.items[i].busy_s, i };
	qsort(ranks, classes, sizeof(*ranks), compare_ranks);
	for (size_t i = 0; i < classes; i++) {
		uint32_t term = TERM_CLASSES + ranks[i].class;

		total_s += ranks[i].busy_s;
		prior->unknown_of[term] = UNKNOWN_MINOR;
		if (prior->count < MAX_UNKNOWNS && ranks[i].busy_s > 0) {
			own_s += ranks[i].busy_s;
			prior->term_of[prior->count] = term;
			prior->unknown_of[term] = prior->count++;
		}
	}
	prior->resolvable = total_s > 0 ? own_s / total_s : 0;
	free(ranks);
	return true;
}

/* The power around a class, or that of all kernels where the GPU mostly idled around it. */
static void choose_means(struct prior *prior, const struct stretch *stretch)
{
	double most_w = stretch_swing_w(stretch);
	double energy_j = 0, busy_s = 0, common_w;

	for (size_t i = 0; i < stretch->parts.count; i++) {
		energy_j += stretch->parts.items[i].account.dynamic_j;
		busy_s += stretch->parts.items[i].account.busy_s;
	}
	common_w = busy_s > 0 ? energy_j / busy_s : 0;
	for (size_t i = 0; i < stretch->classes.count; i++) {
		const struct class *class = &stretch->classes.items[i];
		double trust = MIN(class->crowding, 1);

		prior->mean_w[TERM_CLASSES + i] =
			CLAMP(trust * class->overlap_w + (1 - trust) * common_w, 0, most_w);
	}
	prior->mean_w[TERM_CEILING] = MAX(stretch->peak_w - stretch->baseline_w, 0);
	prior->spread_w = MAX(most_w / RANGE_IN_SD, 1);
}

static double correlation(const struct class *a, const struct class *b)
{
	double ratio = (a->length_s / a->calls) / (b->length_s / b->calls);

	if (a->key.kernel != b->key.kernel)
		return 0;
	return (a->key.gpu == b->key.gpu ? 1 : ACROSS_GPUS) *
	       (a->key.process == b->key.process ? 1 : ACROSS_PROCESSES) *
	       (a->key.variant == b->key.variant ? 1 : ACROSS_VARIANTS) *
	       (a->key.size == b->key.size ? 1 : ACROSS_SIZES) * sqrt(MIN(ratio, 1 / ratio));
}

static void choose_covariance(struct prior *prior, const struct stretch *stretch)
{
	const struct class *classes = stretch->classes.items;
	double variance = prior->spread_w * prior->spread_w;
	size_t n = prior->count;

	for (size_t i = 0; i <= UNKNOWN_MINOR; i++)
		prior->covariance[i * n + i] =
			i < TERM_CEILING ? GAP_SPREAD * GAP_SPREAD * variance : variance;
	for (size_t i = UNKNOWN_MINOR + 1; i < n; i++)
		for (size_t j = UNKNOWN_MINOR + 1; j < n; j++)
			prior->covariance[i * n + j] =
				variance * correlation(&classes[prior->term_of[i] - TERM_CLASSES],
						       &classes[prior->term_of[j] - TERM_CLASSES]);
}

bool prior_init(struct prior *prior, const struct stretch *stretch)
{
	size_t terms = TERM_CLASSES + stretch->classes.count;

	prior->unknown_of = calloc(terms, sizeof(*prior->unknown_of));
	prior->mean_w = calloc(terms, sizeof(*prior->mean_w));
	if (!prior->unknown_of || !prior->mean_w || !choose_unknowns(prior, stretch))
		return false;
	choose_means(prior, stretch);
	choose_covariance(prior, stretch);
	return true;
}

void prior_free(struct prior *prior)
{
	free(prior->unknown_of);
	free(prior->mean_w);
}
