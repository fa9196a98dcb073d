/* time_ns,gpu,energy_j, or power_w in the counter's place. */
#include <math.h>

#include "record/import/csv_sheet.h"
#include "record/import/importers.h"
#include "record/import/series.h"

enum {
	TIME,
	GPU,
	HOST,
	ENERGY,
	POWER,
};

static const struct field fields[] = {
	[TIME] = { "time_ns", "time timestamp t", QUANTITY_TIME, .required = true },
	[GPU] = { "gpu", "gpu gpuid gpuindex device deviceid card" },
	[HOST] = { "host", "host hostname node" },
	[ENERGY] = { "energy_j", "energy", QUANTITY_ENERGY },
	[POWER] = { "power_w", "power", QUANTITY_POWER },
	{ NULL },
};

static int read_reading(struct sheet *sheet, struct series_set *set)
{
	int field = set->is_power ? POWER : ENERGY;
	long double value = NAN;
	int64_t time_ns;
	uint64_t number;
	uint32_t host;

	if (sheet_time(sheet, TIME, &time_ns) || sheet_index(sheet, GPU, INT32_MAX, &number) ||
	    intake_host(set->intake, sheet_text(sheet, HOST), &host))
		return -1;
	if (!number_is_missing(sheet_text(sheet, field)) && sheet_number(sheet, field, &value))
		return -1;
	return series_add(set, host, number, 0, time_ns, value);
}

static int read_readings(struct sheet *sheet, struct series_set *set)
{
	int status;

	if (!sheet_has(sheet, ENERGY) && !sheet_has(sheet, POWER))
		return sheet_fail(
			sheet, "the header has no column such as energy_j, energy_uj or power_w");
	set->name = sheet_name(sheet);
	set->is_power = !sheet_has(sheet, ENERGY);
	set->source = set->is_power ? "csv-power" : "csv";
	while ((status = sheet_next(sheet)) > 0) {
		if (read_reading(sheet, set))
			return -1;
	}
	return status ?: series_finish(set);
}

int import_energy_csv(struct intake *intake, const char *path)
{
	struct sheet *sheet = sheet_open(path, fields, intake->error);
	struct series_set set = { .intake = intake };
	int failed = sheet ? read_readings(sheet, &set) : -1;

	series_free(&set);
	sheet_close(sheet);
	return failed;
}
