/* The gpu_metrics file. */
#ifndef VGPU_METRICS_H
#define VGPU_METRICS_H

#include "vgpu.h"

struct metrics {
	size_t size;
	uint8_t bytes[4096];
};

/* When a read that begins now is to be answered. */
uint64_t metrics_due_ns(const struct vgpu *vgpu, int gpu);

void metrics_fill(struct vgpu *vgpu, int gpu, struct metrics *table);

#endif
