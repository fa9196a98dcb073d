/* What the ranges library exports: functions of ROCr, roctx and Kokkos, without their headers. */
#ifndef INJECT_RANGES_H
#define INJECT_RANGES_H

#include <stdbool.h>
#include <stdint.h>

int hsa_queue_create(uint64_t agent, uint32_t size, uint32_t type, void *on_error, void *data,
		     uint32_t private_size, uint32_t group_size, void **queue);
int hsa_queue_destroy(void *queue);
int hsa_init(void);
int hsa_shut_down(void);

int roctxRangePushA(const char *name);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *name);
void roctxRangeStop(uint64_t id);

/* The second argument is the first field of Kokkos_Tools_ToolSettings. */
void kokkosp_request_tool_settings(uint32_t count, bool *requires_global_fencing);
void kokkosp_push_profile_region(const char *name);
void kokkosp_pop_profile_region(void);
void kokkosp_begin_parallel_for(const char *name, uint32_t device, uint64_t *id);
void kokkosp_end_parallel_for(uint64_t id);

#endif
