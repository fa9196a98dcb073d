/* Numbers as tables show them. One that is not finite is unknown, and shows as ?. */
#ifndef OUTPUT_TABLE_FIGURES_H
#define OUTPUT_TABLE_FIGURES_H

#include "output/table/page.h"

/* No unit. From 1 up it has four significant digits or more, and below that three decimals. */
struct cell figure_joules(double value);
struct cell figure_duration(double seconds);
/* The same, but no time at all is a plain 0. */
struct cell figure_wait(double seconds);
struct cell figure_whole(double value);
/* Four significant digits or more, without trailing zeros. */
struct cell figure_number(double value);

#endif
