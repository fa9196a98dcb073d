/* Splices the samples that several tracers take of one sensor into one series. It is thread-safe.
 */
#ifndef TRACE_TEAM_SHARED_SAMPLES_H
#define TRACE_TEAM_SHARED_SAMPLES_H

#include <pthread.h>

#include "model/sample_splice.h"
#include "trace/team/peer.h"

struct shared_series {
	struct splice splice;
	struct splice_input strand;
	uint32_t source;      /* of the latest sample: a peer's id, or 0 for this tracer */
	bool relative_counts; /* this tracer's counts are integrated power, not a counter */
	bool closing;         /* this tracer's next sample is its last */
	struct sample final; /* that sample, which waits for the peers' earlier ones; else zeroed */
};

struct shared_samples {
	void (*take)(void *context, const struct sample *sample);
	void *context;
	pthread_mutex_t lock; /* guards the rest */
	struct shared_series series[TEAM_MAX_SENSORS];
	sample_array unsent;
};

/* `take` gets the spliced samples. */
void shared_samples_init(struct shared_samples *shared, const struct catalog *catalog,
			 void (*take)(void *context, const struct sample *sample), void *context);

void shared_samples_add_own(struct shared_samples *shared, const struct sample *sample);
void shared_samples_add_peers(struct shared_samples *shared, const struct peer *peer,
			      const struct sample *sample);
/*
 * Replaces `samples` by this tracer's own since the last call. Returns a mask of the sensors whose
 * counts are relative.
 */
uint64_t shared_samples_take_unsent(struct shared_samples *shared, sample_array *samples);

/* Holds this tracer's next sample of the sensor back, until shared_samples_finish(). */
void shared_samples_expect_last(struct shared_samples *shared, uint32_t sensor);
void shared_samples_finish(struct shared_samples *shared);

#endif
