/* The report as one page, which draws itself from the report's JSON and the timeline. */
#include "output/format.h"
#include "output/html/packing.h"
#include "output/html/report/timeline_json.h"

PACKING_TEMPLATE(report_template, "report.html");

struct contents {
	const struct profile *profile;
	const struct overviews *overviews;
};

static int print_data(const void *data, FILE *stream)
{
	const struct contents *contents = data;
	int failed;

	fputs("{\"report\":", stream);
	failed = json_print(contents->profile, stream);
	fputs(",\"timeline\":", stream);
	failed = failed || timeline_json_print(contents->profile, contents->overviews, stream);
	fputc('}', stream);
	return failed;
}

int html_draw(const struct profile *profile, const struct overviews *overviews, FILE *stream)
{
	return packing_print_page(report_template, print_data,
				  &(struct contents){ profile, overviews }, stream);
}

int html_print(const struct profile *profile, FILE *stream)
{
	return html_draw(profile, &(struct overviews){ 0 }, stream);
}
