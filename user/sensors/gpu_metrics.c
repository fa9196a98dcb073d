#include "sensors/gpu_metrics.h"

#include <math.h>
#include <string.h>

#include "base/array.h"

#define HEADER_BYTES 4
#define FIRMWARE_TICK_NS 10

/*
 * Byte offsets in format 1, or 0 where a version lacks the field. The energy and the firmware's
 * time are 64 bits wide, the throttle status 32 and the rest 16.
 */
static const struct layout {
	unsigned int content;
	uint16_t energy, firmware_time, power, temperature, clock, busy, throttle;
} layouts[] = {
	{ 1, 24, 0, 22, 6, 54, 16, 68 },     { 2, 24, 96, 22, 6, 54, 16, 68 },
	{ 3, 24, 96, 22, 6, 54, 16, 68 },    { 4, 24, 232, 10, 4, 240, 12, 40 },
	{ 5, 88, 304, 10, 4, 312, 12, 104 }, { 6, 16, 256, 10, 4, 264, 12, 0 },
	{ 7, 24, 288, 10, 4, 296, 12, 0 },   { 8, 24, 288, 10, 4, 296, 12, 0 },
};

struct metrics_version gpu_metrics_version(const uint8_t *table, size_t size)
{
	if (size < HEADER_BYTES)
		return (struct metrics_version){ 0, 0 };
	return (struct metrics_version){ table[2], table[3] };
}

static const struct layout *find_layout(struct metrics_version version)
{
	for (size_t i = 0; version.format == 1 && i < ARRAY_SIZE(layouts); i++) {
		if (layouts[i].content == version.content)
			return &layouts[i];
	}
	return NULL;
}

bool gpu_metrics_is_known(struct metrics_version version)
{
	return find_layout(version);
}

/* The driver fills what it does not know with ones. */
static bool read_field(const uint8_t *table, size_t size, size_t offset, size_t width,
		       uint64_t *value)
{
	*value = 0;
	if (!offset || offset + width > size)
		return false;
	memcpy(value, table + offset, width);
	return *value != UINT64_MAX >> (64 - 8 * width);
}

static float read_small(const uint8_t *table, size_t size, size_t offset)
{
	uint64_t value;

	return read_field(table, size, offset, sizeof(uint16_t), &value) ? (float)value : NAN;
}

bool gpu_metrics_parse(const uint8_t *table, size_t size, struct sample *sample)
{
	const struct layout *layout = find_layout(gpu_metrics_version(table, size));
	uint64_t ticks, reasons;

	if (!layout)
		return false;
	/* The file may be padded. */
	size = MIN(size, (size_t)(table[0] | table[1] << 8));
	sample->device_ns = 0;
	if (read_field(table, size, layout->firmware_time, sizeof(ticks), &ticks) &&
	    ticks <= INT64_MAX / FIRMWARE_TICK_NS)
		sample->device_ns = ticks * FIRMWARE_TICK_NS;
	/* Each bit is one limit that holds the clock down: power, current or a temperature. */
	sample->throttled = read_field(table, size, layout->throttle, sizeof(uint32_t), &reasons)
				    ? (float)(reasons != 0)
				    : NAN;
	sample->power_w = read_small(table, size, layout->power);
	sample->temperature_c = read_small(table, size, layout->temperature);
	sample->clock_mhz = read_small(table, size, layout->clock);
	sample->busy_percent = read_small(table, size, layout->busy);
	return read_field(table, size, layout->energy, sizeof(sample->count), &sample->count);
}
