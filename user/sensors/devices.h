/* Finds the node's GPUs and their sensors, and joins the two by PCI address. */
#ifndef SENSORS_DEVICES_H
#define SENSORS_DEVICES_H

#include "base/catalog.h"
#include "sensors/source.h"

struct open_sensor {
	const struct source *source;
	void *handle;
};

struct devices {
	ARRAY(uint32_t) kfd_ids;           /* for each GPU in the catalog */
	ARRAY(struct open_sensor) sensors; /* for each sensor in the catalog */
};

struct devices_options {
	const struct source *source; /* NULL for the cheapest that works */
	void (*warning)(void *context, const char *code, const char *message);
	void *context;
};

/* Enters this host, its GPUs and their sensors in the catalog. Fails if no sensor works. */
int devices_open(struct devices *devices, struct catalog *catalog,
		 const struct devices_options *options, struct error *error);
/* Closes the sensors whose handle is not NULL. */
void devices_close(struct devices *devices);

#endif
