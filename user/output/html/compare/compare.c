/* A comparison as one page, which draws itself from the JSON. */
#include "output/compare.h"

#include "output/html/packing.h"

PACKING_TEMPLATE(compare_template, "compare.html");

static int print_data(const void *comparison, FILE *stream)
{
	return compare_print_json(comparison, stream);
}

int compare_print_html(const struct comparison *comparison, FILE *stream)
{
	return packing_print_page(compare_template, print_data, comparison, stream);
}
