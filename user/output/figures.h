/* Numbers as tables show them. */
#ifndef OUTPUT_FIGURES_H
#define OUTPUT_FIGURES_H

#include "output/page.h"

/* Four significant digits or more, and no unit. */
struct cell figure_joules(double value);
struct cell figure_duration(double seconds);
/* Four significant digits or more, without trailing zeros. */
struct cell figure_number(double value);

#endif
