#include "base/profile.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool profile_warn(struct profile *profile, const char *code, const char *format, ...)
{
	struct warning warning = { .code = strdup(code) };
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&warning.message, format, arguments) < 0)
		warning.message = NULL;
	va_end(arguments);
	if (warning.code && warning.message && array_push(&profile->warnings, warning))
		return true;
	free(warning.code);
	free(warning.message);
	return false;
}

void profile_row_free(struct profile_row *row)
{
	free(row->key);
	free(row->name);
	array_for_each(member, &row->members)
		free(*member);
	array_free(&row->members);
	distribution_free(&row->histograms.energy_mj);
	distribution_free(&row->histograms.power_w);
	distribution_free(&row->histograms.item_nj);
	distribution_free(&row->histograms.duration_us);
	distribution_free(&row->waits.delay_us);
}

void profile_free(struct profile *profile)
{
	array_for_each(sensor, &profile->sensors) {
		free(sensor->id);
		free(sensor->kind);
		free(sensor->host);
		free(sensor->source);
		free(sensor->model);
		array_free(&sensor->gpus);
		transients_free(&sensor->transients);
	}
	array_for_each(row, &profile->rows)
		profile_row_free(row);
	array_for_each(warning, &profile->warnings) {
		free(warning->code);
		free(warning->message);
	}
	array_free(&profile->sensors);
	array_free(&profile->rows);
	array_free(&profile->warnings);
	array_free(&profile->levels);
	array_free(&profile->works);
}
