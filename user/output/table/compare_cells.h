/* What the sections of a comparison's table have in common. */
#ifndef OUTPUT_TABLE_COMPARE_CELLS_H
#define OUTPUT_TABLE_COMPARE_CELLS_H

#include "output/compare.h"
#include "output/table/figures.h"

#define TERMINAL_KERNELS 20

struct cell case_label(size_t id);
struct cell cell_signed(double value);
/* In percent of the first case's mean. The second ends with the verdict's mark, or a blank. */
struct cell cell_change(const struct outcome *first, const struct outcome *outcome, int metric);
struct cell cell_marked_change(const struct outcome *first, const struct outcome *outcome,
			       int metric);

#endif
