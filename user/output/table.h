/* The sections of the table, and what they have in common. */
#ifndef OUTPUT_TABLE_H
#define OUTPUT_TABLE_H

#include "base/profile.h"
#include "output/page.h"

/* These two are allocated, or NULL if memory runs out. */
char *table_row_label(const struct profile *profile, const struct profile_row *row);
char *table_sensor_label(const struct profile *profile, const struct profile_sensor *sensor);

const char *table_row_heading(const struct profile *profile);
/* How many rows to show: on a terminal at most `limit`, unless the user has set one. */
size_t table_row_count(const struct page *page, const struct profile *profile, size_t limit);
struct cell table_interval(const struct profile_row *row);
/* The sizes in a row of a split by grid. */
struct cell table_grid_range(const struct profile_row *row);

/* Each ends with an empty line. */
void table_print_work(struct page *page, const struct profile *profile);
void table_print_waits(struct page *page, const struct profile *profile);
void table_print_histograms(struct page *page, const struct profile *profile);
void table_print_transients(struct page *page, const struct profile *profile);

/* On a terminal, more rows than this would push the largest ones off the screen. */
#define TERMINAL_ROWS 30

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

#endif
