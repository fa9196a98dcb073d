#include "output/table/compare_cells.h"

#include <math.h>

struct cell case_label(size_t id)
{
	return id < 26 ? cell_format("%c", (int)('A' + id)) : cell_format("#%zu", id + 1);
}

struct cell cell_signed(double value)
{
	return isfinite(value)
		       ? cell_format("%s%s", value >= 1e-7 ? "+" : "", figure_joules(value).text)
		       : cell_format("-");
}

struct cell cell_change(const struct outcome *first, const struct outcome *outcome, int metric)
{
	double percent = 100 * outcome->differences[metric].value / first->spreads[metric].mean;

	if (!isfinite(percent) || !outcome->calls)
		return cell_format("-");
	return cell_format("%+.*f%%", fabs(percent) < 1000, fabs(percent) < 0.05 ? 0 : percent);
}

struct cell cell_marked_change(const struct outcome *first, const struct outcome *outcome,
			       int metric)
{
	enum verdict verdict = outcome->differences[metric].verdict;

	return cell_format("%s%c", cell_change(first, outcome, metric).text,
			   verdict == VERDICT_REAL          ? '*'
			   : verdict == VERDICT_ATTRIBUTION ? '~'
							    : ' ');
}
