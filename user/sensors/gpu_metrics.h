/* The binary table that amdgpu publishes as gpu_metrics. */
#ifndef SENSORS_GPU_METRICS_H
#define SENSORS_GPU_METRICS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/sample.h"

/* The driver's unit. rocm_smi rounds it to 15.3 uJ, which reads 0.27 % high. */
#define GPU_METRICS_JOULES_PER_COUNT (1.0 / 65536)
/* Holds every field that is read, in every known version. */
#define GPU_METRICS_BYTES 512

struct metrics_version {
	unsigned int format, content; /* 0.0 if there is no table */
};

struct metrics_version gpu_metrics_version(const uint8_t *table, size_t size);
bool gpu_metrics_is_known(struct metrics_version version);

/* Leaves `time_ns` and `sensor` alone. False unless the table is known and has a counter. */
bool gpu_metrics_parse(const uint8_t *table, size_t size, struct sample *sample);

#endif
