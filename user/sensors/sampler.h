/* Reads one sensor on a thread of its own, so that a slow one holds up no other. */
#ifndef SENSORS_SAMPLER_H
#define SENSORS_SAMPLER_H

#include "sensors/devices.h"

struct sampler;

struct sampler_options {
	uint32_t sensor;
	double rate_hz; /* as far as the sensor's own periods allow */
	/* Called on the sampler's thread, or on one that starts or stops it. It must not block. */
	void (*take)(void *context, const struct sample *sample);
	void *context;
};

/* Takes over the sensor's handle. It reads nothing until it is started. */
struct sampler *sampler_new(struct open_sensor *sensor, const struct sampler_options *options);
/* Takes the first sample before it returns. */
bool sampler_start(struct sampler *sampler);
/* Takes one sample on this thread, even a repeat. Only while the sampler is not started. */
void sampler_read_once(struct sampler *sampler);

/* From any thread: a GPU on this sensor has a queue. A GPU's sampler slows down without this. */
void sampler_note_queue(struct sampler *sampler, bool busy);

/* Stopping takes two steps, so that all samplers end together. */
void sampler_ask_to_stop(struct sampler *sampler);
/* After this, `take` is not called again. False if a read is stuck. */
bool sampler_wait(struct sampler *sampler);

/* From any thread: the caps as last read, some seconds ago at most. */
struct caps sampler_caps(const struct sampler *sampler);
/* Reads that failed. */
uint64_t sampler_failures(const struct sampler *sampler);
/* The longest that one read has taken. */
int64_t sampler_slowest_ns(const struct sampler *sampler);

void sampler_free(struct sampler *sampler);

#endif
