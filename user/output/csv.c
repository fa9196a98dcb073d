#include <csv.h>
#include <inttypes.h>
#include <string.h>

#include "output/format.h"
#include "output/text.h"

static int print_text(const char *text, FILE *stream)
{
	char *cell = text_as_cell(text);

	if (!cell)
		return -1;
	csv_fwrite(stream, cell, strlen(cell));
	fputc(',', stream);
	free(cell);
	return 0;
}

int csv_print(const struct profile *profile, FILE *stream)
{
	fputs("key,name,calls,time_s,energy_j,energy_low_j,energy_high_j,"
	      "dynamic_j,dynamic_low_j,dynamic_high_j,power_w,timing,basis,unmeasured_s\n",
	      stream);
	for (size_t i = 0; i < profile->rows.count; i++) {
		const struct profile_row *row = &profile->rows.items[i];

		if (print_text(row->key, stream) || print_text(row->name, stream))
			return -1;
		fprintf(stream, "%" PRIu64 ",%.9f,%.9f,%.9f,%.9f,%.9f,%.9f,%.9f,%.6f,%s,%s,%.9f\n",
			row->calls, row->time_s, row->energy_j, row->energy_low_j,
			row->energy_high_j, row->dynamic_j, row->dynamic_low_j, row->dynamic_high_j,
			row->power_w, row_timing_names[row->timing], basis_names[row->basis],
			row->unmeasured_s);
	}
	return 0;
}
