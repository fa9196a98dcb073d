/* Work per joule. Each line repeats how its amount was understood. */
#include <inttypes.h>
#include <math.h>

#include "output/table/sections.h"

/* To the digits that figure_number() shows, and away from the estimate. */
static struct cell bound(double value, double (*round_out)(double))
{
	double step = MIN(pow(10, floor(log10(value)) - 3), 1);

	return figure_number(value > 0 ? step * round_out(value / step) : 0);
}

static void print_ratio(struct page *page, const struct work *work)
{
	const char *subject = work->pattern ? work->pattern : "the whole run";
	struct cell ratio = figure_number(work->per_joule);

	if (work->unknown_because)
		page_paragraph(page, "Work of %s: unknown, because %s.", subject,
			       work->unknown_because);
	else if (work->per_joule_low == work->per_joule_high)
		page_paragraph(page, "Work of %s: %s %s/J", subject, ratio.text, work->unit);
	else
		page_paragraph(page, "Work of %s: %s %s/J (95%%: %s to %s)", subject, ratio.text,
			       work->unit, bound(work->per_joule_low, floor).text,
			       isinf(work->per_joule_high)
				       ? "any"
				       : bound(work->per_joule_high, ceil).text);
}

static void print_terms(struct page *page, const struct work *work, bool windowed)
{
	const char *when = windowed ? " in the chosen time" : "";
	struct cell joules = figure_joules(work->energy_j);

	if (!work->pattern)
		page_paragraph(
			page,
			"  %.10g %s in all, for %s J%s on the sensors that it used, idle time included",
			work->given, work->unit, joules.text, when);
	else
		page_paragraph(
			page, "  %.10g %s %s %" PRIu64 " call%s in %" PRIu64 " row%s, for %s J%s",
			work->given, work->unit, work->per_call ? "in each of" : "in all, over",
			work->calls, plural(work->calls), work->rows, plural(work->rows),
			joules.text, when);
}

void table_print_work(struct page *page, const struct profile *profile)
{
	array_for_each(work, &profile->works) {
		print_ratio(page, work);
		if (!work->unknown_because)
			print_terms(page, work, profile->from_s > 0 || profile->to_s > 0);
	}
	fputc('\n', page->stream);
}
