/* Everything that launches and samples refer to by id. An id is an index into its array. */
#ifndef BASE_CATALOG_H
#define BASE_CATALOG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

#define NO_SENSOR UINT32_MAX
/* Stands for the runtime's own kernels, which have no symbol. */
#define INTERNAL_KERNEL_NAME "[ROCr internal]"

struct host {
	char *name, *boot_id;
	int64_t wall_offset_ns; /* added to a time, gives Unix time; 0 if unknown */
};

struct sensor {
	char *label;  /* unique on its host: the PCI address, for a GPU */
	char *kind;   /* gpu, cpu, node or meter */
	char *source; /* how it was read: sysfs, rocm-smi, ... */
	uint32_t host;
	double joules_per_count;
	double cap_w; /* 0 if unknown */
};

struct gpu {
	char *pci, *model;
	uint32_t host;
	uint32_t number; /* what users call it on its host */
	uint32_t sensor; /* or NO_SENSOR */
};

struct process {
	char *command;
	uint32_t host, pid, uid;
	int64_t start_ns;
	bool in_scope; /* false for a neighbour, whose kernels count as others_j */
};

struct kernel {
	char *name;   /* demangled and whole; unique in the catalog */
	char *symbol; /* as in the code object */
};

struct catalog {
	ARRAY(struct host) hosts;
	ARRAY(struct sensor) sensors;
	ARRAY(struct gpu) gpus;
	ARRAY(struct process) processes;
	ARRAY(struct kernel) kernels;
	ARRAY(char *) apis;
	ARRAY(char *) regions; /* nested ones as "outer/inner"; unique in the catalog */
	/* The traced time. Launches may reach outside it. */
	int64_t start_ns, end_ns;
};

/* Frees the arrays and every string in them. */
void catalog_free(struct catalog *catalog);

/* Brings another thread's copy up to date. The strings stay `from`'s. False if memory runs out. */
bool catalog_mirror(struct catalog *to, const struct catalog *from);
void catalog_free_mirror(struct catalog *mirror);

#endif
