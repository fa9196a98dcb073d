/* Attributes one chunk of a sensor, and adds the results to the sensor's sums. */
#ifndef ANALYSIS_ATTRIBUTE_SENSOR_CHUNK_H
#define ANALYSIS_ATTRIBUTE_SENSOR_CHUNK_H

#include "analysis/attribute/sensor_data.h"

/* Returns an unclassified chunk of these windows and all pending launches. */
struct chunk sensor_chunk_raw(const struct sensor_state *state, const struct window *windows,
			      size_t count);
/* This and the next function return false if memory runs out. */
bool sensor_chunk_add_to_history(struct sensor_state *state, const struct chunk *chunk);
/*
 * Attributes windows [first, end). `windows` holds those of all buffered readings. It changes only
 * this sensor's state and calls no hook, so several sensors may be attributed at once.
 */
bool sensor_chunk_attribute(struct sensor_state *state, const struct window *windows, size_t first,
			    size_t end);

#endif
