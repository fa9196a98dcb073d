/* The report as one page: the template, with the report's JSON and the timeline in its one gap. */
#include <string.h>

#include "output/format.h"
#include "output/html/packing.h"
#include "output/html/timeline_json.h"

#define GAP "@DATA@"

/* The build assembles it from the files beside this one. */
extern const char html_template[];
__asm__(".pushsection .rodata\n"
	"html_template: .incbin \"" HTML_TEMPLATE "\"\n"
	".byte 0\n"
	".popsection");

static int print_data(const struct profile *profile, const struct overviews *overviews, FILE *page)
{
	FILE *stream = packing_open(page);
	int failed;

	if (!stream)
		return -1;
	fputs("{\"report\":", stream);
	failed = json_print(profile, stream);
	fputs(",\"timeline\":", stream);
	failed = failed || timeline_json_print(profile, overviews, stream);
	fputc('}', stream);
	failed |= ferror(stream);
	return fclose(stream) || failed ? -1 : 0;
}

int html_draw(const struct profile *profile, const struct overviews *overviews, FILE *stream)
{
	const char *gap = strstr(html_template, GAP);

	fwrite(html_template, 1, gap - html_template, stream);
	if (print_data(profile, overviews, stream))
		return -1;
	fputs(gap + strlen(GAP), stream);
	return 0;
}

int html_print(const struct profile *profile, FILE *stream)
{
	return html_draw(profile, &(struct overviews){ 0 }, stream);
}
