/* A way to read a GPU's energy counter. */
#ifndef SENSORS_SOURCE_H
#define SENSORS_SOURCE_H

#include <stdbool.h>

#include "base/error.h"
#include "base/sample.h"

struct source {
	const char *name;
	/* NULL and a cause if it cannot read the device at this PCI address. */
	void *(*open)(const char *pci, double *joules_per_count, struct error *error);
	/* Fills in what it knows, except `sensor`. It may block. One thread for each handle. */
	bool (*read)(void *handle, struct sample *sample);
	void (*close)(void *handle);
};

extern const struct source sysfs_source, rocm_smi_source;

#endif
