#include "base/comparison.h"

void comparison_free(struct comparison *comparison)
{
	array_for_each(compared, &comparison->cases)
		free(compared->name);
	array_for_each(row, &comparison->rows) {
		free(row->name);
		free(row->outcomes);
	}
	array_for_each(note, &comparison->warnings) {
		free(note->code);
		free(note->message);
	}
	array_free(&comparison->cases);
	array_free(&comparison->rows);
	array_free(&comparison->warnings);
}
