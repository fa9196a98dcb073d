/* The regions of every process in scope, from uprobes and from the ranges library. */
#ifndef CAPTURE_REGIONS_H
#define CAPTURE_REGIONS_H

#include "base/error.h"
#include "capture/harvest.h"

struct regions;
struct station;

struct regions *regions_start(struct station *station, struct error *error);
void regions_free(struct regions *regions);

/* Readable when a library connects; -1 without --ranges. */
int regions_descriptor(const struct regions *regions);

/*
 * Probes what the process has loaded, and what it loads in the next moments. Regions often begin
 * before the GPU is opened, so this is also for processes that have none.
 */
void regions_watch(struct regions *regions, pid_t pid);

/* Call it before looking up launches. Returns when to be called again. */
int64_t regions_take_edges(struct regions *regions);
uint32_t regions_find(struct regions *regions, pid_t pid, const struct raw_launch *raw);
/* Every launch that started before this time has been looked up. */
void regions_forget(struct regions *regions, int64_t before_ns);

/* Warns of what was missed. */
void regions_sum_up(struct regions *regions);

#endif
