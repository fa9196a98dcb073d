/*
 * A kernel that is timed too long has some of its neighbour's time, and so of its neighbour's
 * power. That does not average out: least squares sees it wherever the kernel seems to have run
 * more. The loss is the variance of an edge times the step in power across it.
 */
#include "analysis/dilution.h"

/*
 * An edge counts in two equations, with triangular weights whose squares sum to this on average. A
 * sensor's lag spreads it over single windows in much the same way.
 */
#define BLENDED_SQUARES (2.0 / 3)
/* The launch before, on the same queue, is looked for among this many. */
#define LOOK_BACK 16

static double class_gram(const struct class *class, double hop_s)
{
	double mean_s = class->length_s / class->calls;
	double edge_variance = class->error_squares / class->calls / 3;
	double length_variance = MAX(class->length_squares / class->calls - mean_s * mean_s, 0);
	/* A misplaced call moves some of its time from one equation to the next. */
	double moved = 2 * MIN(mean_s * mean_s / (hop_s * hop_s), 1) * edge_variance;

	return class->calls * (MIN(length_variance, 2 * edge_variance) + moved) / hop_s;
}

double dilution_gram(const struct regression *regression, size_t unknown)
{
	uint32_t term = regression->prior.term_of[unknown];
	const struct term_time *time = &regression->design.times[term];
	double carry = regression->settings.carry;

	if (unknown <= UNKNOWN_MINOR || time->running_s <= 0)
		return 0;
	return (1 + carry * carry) * time->free_s / time->running_s *
	       class_gram(&regression->stretch->classes.items[term - TERM_CLASSES],
			  regression_equation_s(regression));
}

/* One poll gives the end of a launch and the start of the next. NULL after a gap. */
static const struct span *find_predecessor(const struct stretch *stretch, const struct span *span)
{
	const struct span *first = span - MIN(span - stretch->spans, LOOK_BACK);

	for (const struct span *before = span; before > first;) {
		before--;
		if (before->end_ns == span->start_ns && before->key.gpu == span->key.gpu)
			return before;
	}
	return NULL;
}

/* By unknown: how much more it draws than what lies across each of its polled edges, summed. */
static void sum_steps(const struct regression *regression, double *steps_w)
{
	const struct stretch *stretch = regression->stretch;
	const uint32_t *unknown_of = regression->prior.unknown_of + TERM_CLASSES;
	const double *power_w = regression->power_w + TERM_CLASSES;
	double pause_w = regression->power_w[TERM_PAUSE];

	for (size_t i = 0; i < stretch->span_count; i++) {
		const struct span *span = &stretch->spans[i], *before;

		if (stretch->classes.items[span->class].error_squares == 0)
			continue;
		steps_w[unknown_of[span->class]] += 2 * (power_w[span->class] - pause_w);
		before = find_predecessor(stretch, span);
		if (!before)
			continue;
		steps_w[unknown_of[span->class]] -= power_w[before->class] - pause_w;
		steps_w[unknown_of[before->class]] -= power_w[span->class] - pause_w;
	}
}

void dilution_undo(const struct regression *regression, double *score)
{
	const struct prior *prior = &regression->prior;
	double steps_w[MAX_UNKNOWNS] = { 0 };

	sum_steps(regression, steps_w);
	for (size_t i = UNKNOWN_MINOR + 1; i < prior->count; i++) {
		double edges =
			2 *
			regression->stretch->classes.items[prior->term_of[i] - TERM_CLASSES].calls;

		score[i] += BLENDED_SQUARES * dilution_gram(regression, i) * steps_w[i] / edges;
	}
}
