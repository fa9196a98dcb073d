/*
 * Least squares lets one gross error outweigh a whole trace. It would move the powers, and pass
 * for a ceiling or for a governor's work, so the fit leaves such places out.
 */
#include "analysis/mishaps.h"

/* A mishap's residuals are this many times the usual. At most one in its square can be. */
#define OUTLYING 5

static double squared_residual(const struct regression *regression, const struct equation *equation)
{
	double residual_j;

	if (!regression_is_busy(regression, equation))
		return 0;
	residual_j = regression_residual_j(regression, equation, regression->power_w);
	return regression_weight(regression, equation) * residual_j * residual_j;
}

struct mishaps mishaps_find(const struct regression *regression)
{
	const struct design *design = &regression->design;
	struct mishaps found = { 0 };
	double squares = 0;

	array_for_each(equation, &design->equations)
		squares += squared_residual(regression, equation);
	for (size_t i = 0; i < design->equations.count; i++) {
		/* The neighbours share its windows. */
		size_t first = i > 0 ? i - 1 : 0, last = i + 1;

		if (squared_residual(regression, &design->equations.items[i]) *
			    regression->busy_count <=
		    OUTLYING * OUTLYING * squares)
			continue;
		if (found.count == 0 || found.places[found.count - 1].last < first) {
			if (found.count == MAX_MISHAPS)
				return (struct mishaps){ 0 };
			found.places[found.count++].first = first;
		}
		found.places[found.count - 1].last = last;
	}
	return found;
}
