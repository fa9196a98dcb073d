/* A CSV file holds one table, so what does not go by row has tables of its own. */
#ifndef OUTPUT_CSV_TABLES_H
#define OUTPUT_CSV_TABLES_H

#include <stdio.h>

#include "base/profile.h"

/* As a format's `print`. */
int csv_print_levels(const struct profile *profile, FILE *stream);
int csv_print_work(const struct profile *profile, FILE *stream);
int csv_print_transients(const struct profile *profile, FILE *stream);
int csv_print_mpi(const struct profile *profile, FILE *stream);

#endif
