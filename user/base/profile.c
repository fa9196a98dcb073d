#include "base/profile.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define UNMEASURED_LIMIT 0.01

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

bool profile_time_is_covered(double time_s, double unmeasured_s)
{
	return unmeasured_s <= UNMEASURED_LIMIT * time_s;
}

double profile_row_mean_j(const struct profile_row *row, double count)
{
	return count > 0 && profile_time_is_covered(row->time_s, row->unmeasured_s)
		       ? row->energy_j / count
		       : NAN;
}

double profile_row_duration_error_s(const struct profile_row *row)
{
	return row->histograms.duration_us.count ? row->histograms.duration_error_us / 1e6 : NAN;
}

double power_level_j(const struct power_level *level)
{
	return level->energy_j[BASIS_MEASURED] + level->energy_j[BASIS_FITTED] +
	       level->energy_j[BASIS_SHARED];
}

void power_level_add(struct power_level *sum, const struct power_level *part)
{
	for (size_t basis = 0; basis < ARRAY_SIZE(sum->energy_j); basis++)
		sum->energy_j[basis] += part->energy_j[basis];
}

void row_spikes_add(struct row_spikes *sum, const struct row_spikes *part)
{
	sum->count += part->count;
	sum->peak_w = MAX(sum->peak_w, part->peak_w);
	sum->excess_j += part->excess_j;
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
