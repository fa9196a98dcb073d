#include "trace/team/shared_samples.h"

#include "util/thread.h"

#define MAX_UNSENT 65536
#define OWN_SOURCE 0

void shared_samples_init(struct shared_samples *shared, const struct catalog *catalog,
			 void (*take)(void *context, const struct sample *sample), void *context)
{
	shared->take = take;
	shared->context = context;
	thread_init_mutex(&shared->lock);
	for (size_t i = 0; i < MIN(catalog->sensors.count, TEAM_MAX_SENSORS); i++)
		shared->series[i].splice.joules_per_count =
			catalog->sensors.items[i].joules_per_count;
}

/* Call with the lock held. */
static void splice_sample(struct shared_samples *shared, struct sample sample, uint32_t source,
			  bool relative_counts)
{
	struct shared_series *series = &shared->series[sample.sensor];

	if (source != series->source) {
		if (sample.time_ns <= series->splice.last.time_ns)
			return;
		splice_end(&series->splice, &series->strand);
		series->strand = (struct splice_input){ .relative_counts = relative_counts };
		series->source = source;
	}
	if (!splice_add(&series->splice, &series->strand, &sample))
		return;
	shared->take(shared->context, &sample);
	if (source == OWN_SOURCE && shared->unsent.count < MAX_UNSENT)
		(void)array_push(&shared->unsent, sample);
}

void shared_samples_add_own(struct shared_samples *shared, const struct sample *sample)
{
	struct shared_series *series = &shared->series[sample->sensor];

	pthread_mutex_lock(&shared->lock);
	series->relative_counts |= sample->integrated;
	if (series->closing)
		series->final = *sample;
	else
		splice_sample(shared, *sample, OWN_SOURCE, series->relative_counts);
	pthread_mutex_unlock(&shared->lock);
}

void shared_samples_add_peers(struct shared_samples *shared, const struct peer *peer,
			      const struct sample *sample)
{
	pthread_mutex_lock(&shared->lock);
	if (sample->time_ns < (shared->series[sample->sensor].final.time_ns ?: INT64_MAX))
		splice_sample(shared, *sample, peer->id,
			      peer->received.relative_counts >> sample->sensor & 1);
	pthread_mutex_unlock(&shared->lock);
}

uint64_t shared_samples_take_unsent(struct shared_samples *shared, sample_array *samples)
{
	sample_array empty = *samples;
	uint64_t relative_counts = 0;

	empty.count = 0;
	pthread_mutex_lock(&shared->lock);
	*samples = shared->unsent;
	shared->unsent = empty;
	for (size_t i = 0; i < TEAM_MAX_SENSORS; i++)
		relative_counts |= (uint64_t)shared->series[i].splice.relative_counts << i;
	pthread_mutex_unlock(&shared->lock);
	return relative_counts;
}

void shared_samples_expect_last(struct shared_samples *shared, uint32_t sensor)
{
	pthread_mutex_lock(&shared->lock);
	shared->series[sensor].closing = true;
	pthread_mutex_unlock(&shared->lock);
}

void shared_samples_finish(struct shared_samples *shared)
{
	pthread_mutex_lock(&shared->lock);
	for (size_t i = 0; i < TEAM_MAX_SENSORS; i++) {
		const struct shared_series *series = &shared->series[i];

		if (series->final.time_ns)
			splice_sample(shared, series->final, OWN_SOURCE, series->relative_counts);
	}
	pthread_mutex_unlock(&shared->lock);
}
