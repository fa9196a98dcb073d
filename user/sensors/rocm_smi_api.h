/* What every user of librocm_smi64 needs. It is loaded at run time. */
#ifndef SENSORS_ROCM_SMI_API_H
#define SENSORS_ROCM_SMI_API_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* For rsmi_init: a fast poll must not hold up RCCL's use of its lock. Old ones ignore it. */
#define INIT_THREAD_ONLY_MUTEX UINT64_C(0x400000000000000)

/* A handle from dlopen, or NULL. */
void *rocm_smi_load(struct error *error);
/* After rsmi_init. Its order is neither HIP's nor the same in every release. */
int rocm_smi_find_index(void *library, const char *pci, uint32_t *index, struct error *error);

struct rocm_smi_task {
	int (*work)(void *context, struct error *error);
	void *context;
	size_t result_bytes; /* this much of the context is copied back */
	unsigned int patience_s;
};

/*
 * The library aborts or crashes on files that it does not expect, and can wait for good on a mutex
 * that every process shares. This does the work in a child, so that only the child is lost.
 */
int rocm_smi_isolate(const struct rocm_smi_task *task, struct error *error);

#endif
