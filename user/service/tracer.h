/* Runs capture and the sensors side by side, into one recording. */
#ifndef SERVICE_TRACER_H
#define SERVICE_TRACER_H

#include "capture/capture.h"
#include "record/writer.h"
#include "sensors/source.h"
#include "service/live.h"

struct tracer;

struct tracer_options {
	struct capture_options capture;
	const struct source *source; /* NULL for the cheapest */
	double rate_hz;
	struct live_options live;
};

/* When it returns, it is attached and sampling. The writer is its to use until it is stopped. */
struct tracer *tracer_start(struct writer *writer, const struct tracer_options *options,
			    struct error *error);

/* Works until `descriptor` is readable (true), or for a while but not past `until_ns`. */
bool tracer_run(struct tracer *tracer, int descriptor, int64_t until_ns);

const struct capture *tracer_capture(const struct tracer *tracer);
const struct catalog *tracer_catalog(const struct tracer *tracer);
/* The recording could not be written; tracing on is of no use. */
bool tracer_has_failed(const struct tracer *tracer);

/* Completes the recording and frees the tracer. */
int tracer_stop(struct tracer *tracer, struct error *error);

#endif
