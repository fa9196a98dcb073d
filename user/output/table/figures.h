/* Numbers as tables show them. */
#ifndef OUTPUT_TABLE_FIGURES_H
#define OUTPUT_TABLE_FIGURES_H

#include "output/table/page.h"

/* Four significant digits or more, and no unit. */
struct cell figure_joules(double value);
struct cell figure_duration(double seconds);
/* Four significant digits or more, without trailing zeros. */
struct cell figure_number(double value);

#endif
