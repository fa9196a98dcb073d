/* Measures a probe, so that the governor can tell what a process can afford. */
#ifndef CAPTURE_PROBE_COST_H
#define CAPTURE_PROBE_COST_H

#include "capture/probes.h"

/*
 * What one doorbell probe adds to a launch on this machine, measured on a doorbell of our own.
 * Call it before any other thread takes packets. 0, with errno set, if uprobes do not work.
 */
double probe_cost_measure_ns(struct probes *probes);

#endif
