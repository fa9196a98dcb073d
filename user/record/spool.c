#include "record/spool.h"

#include <pthread.h>
#include <string.h>

#include "base/alarm.h"
#include "base/warning.h"

/* The most that kill -9 loses here. */
#define COMMIT_NS (500 * NS_PER_MS)
/* What may wait for the disk: half a second of the fastest launches, in 22 MB. */
#define CHUNK_LAUNCHES 4096
#define MAX_CHUNKS 64
#define MAX_SAMPLES (1 << 18)
#define MAX_HOST_EVENTS (1 << 19)

/* Each is freed as soon as it is written, so a backlog takes memory only while it lasts. */
struct chunk {
	size_t count;
	struct launch launches[CHUNK_LAUNCHES];
};

struct load {
	ARRAY(struct chunk *) chunks;
	ARRAY(struct sample) samples;
	ARRAY(struct host_call) calls;
	ARRAY(struct host_value) values;
	warning_array warnings;
};

struct spool {
	struct writer *writer;
	pthread_t thread;
	struct alarm alarm;
	atomic_bool stopping, failed;
	atomic_int chunks;
	struct error error;

	pthread_mutex_t lock; /* guards these */
	struct load waiting;
	struct catalog catalog;
	int64_t tallies[TALLY_COUNT], lost_launches, lost_samples, lost_host_events;
	bool out_of_memory;

	/* The thread's own. */
	struct load taken;
	struct catalog written;
};

static void empty_load(struct load *load)
{
	warnings_free(&load->warnings);
	array_for_each(chunk, &load->chunks)
		free(*chunk);
	load->chunks.count = load->samples.count = load->calls.count = load->values.count = 0;
}

static void free_load(struct load *load)
{
	empty_load(load);
	array_free(&load->chunks);
	array_free(&load->samples);
	array_free(&load->calls);
	array_free(&load->values);
}

static int write_load(struct spool *spool, const int64_t tallies[TALLY_COUNT])
{
	const struct load *load = &spool->taken;
	struct writer *writer = spool->writer;
	struct error *error = &spool->error;

	if (writer_add_catalog(writer, &spool->written, error) ||
	    writer_add_samples(writer, load->samples.items, load->samples.count, error) ||
	    writer_add_calls(writer, load->calls.items, load->calls.count, error) ||
	    writer_add_values(writer, load->values.items, load->values.count, error))
		return -1;
	array_for_each(chunk, &load->chunks) {
		if (writer_add_launches(writer, (*chunk)->launches, (*chunk)->count, error))
			return -1;
		free(*chunk);
		*chunk = NULL;
		spool->chunks--;
	}
	array_for_each(warning, &load->warnings) {
		if (writer_add_warning(writer, warning->code, warning->message, error))
			return -1;
	}
	return writer_set_tallies(writer, tallies, error);
}

static int write_waiting(struct spool *spool)
{
	int64_t tallies[TALLY_COUNT];
	struct load emptied;
	bool whole;

	empty_load(&spool->taken);
	emptied = spool->taken;
	pthread_mutex_lock(&spool->lock);
	spool->taken = spool->waiting;
	spool->waiting = emptied;
	whole = !spool->out_of_memory && catalog_mirror(&spool->written, &spool->catalog);
	memcpy(tallies, spool->tallies, sizeof(tallies));
	tallies[TALLY_LOST_LAUNCHES] += spool->lost_launches;
	tallies[TALLY_LOST_SAMPLES] += spool->lost_samples;
	tallies[TALLY_LOST_HOST_EVENTS] += spool->lost_host_events;
	pthread_mutex_unlock(&spool->lock);

	/* So that a recording that is cut short still says how far it reaches. */
	if (!spool->written.end_ns && spool->written.start_ns)
		spool->written.end_ns = clock_now_ns();
	return whole ? write_load(spool, tallies) : error_no_memory(&spool->error);
}

static void *run(void *context)
{
	struct spool *spool = context;
	int64_t due_ns = clock_now_ns() + COMMIT_NS;

	pthread_setname_np(pthread_self(), "writer");
	while (!spool->failed) {
		alarm_sleep(&spool->alarm, due_ns - clock_now_ns());
		if (spool->stopping)
			break;
		spool->failed = write_waiting(spool);
		if (!spool->failed && clock_now_ns() >= due_ns) {
			due_ns = clock_now_ns() + COMMIT_NS;
			spool->failed = writer_commit(spool->writer, &spool->error);
		}
	}
	return NULL;
}

struct spool *spool_start(struct writer *writer)
{
	struct spool *spool = calloc(1, sizeof(*spool));

	if (!spool)
		return NULL;
	spool->writer = writer;
	pthread_mutex_init(&spool->lock, NULL);
	if (!pthread_create(&spool->thread, NULL, run, spool))
		return spool;
	free(spool);
	return NULL;
}

static struct chunk *chunk_with_room(struct spool *spool)
{
	struct load *load = &spool->waiting;
	struct chunk *chunk =
		load->chunks.count ? load->chunks.items[load->chunks.count - 1] : NULL;

	if (chunk && chunk->count < CHUNK_LAUNCHES)
		return chunk;
	if (chunk)
		alarm_ring(&spool->alarm);
	chunk = spool->failed || spool->chunks >= MAX_CHUNKS ? NULL : malloc(sizeof(*chunk));
	if (!chunk || !array_push(&load->chunks, chunk)) {
		free(chunk);
		return NULL;
	}
	chunk->count = 0;
	spool->chunks++;
	return chunk;
}

void spool_add_launches(struct spool *spool, const struct launch *launches, size_t count)
{
	struct chunk *chunk;

	pthread_mutex_lock(&spool->lock);
	while (count && (chunk = chunk_with_room(spool))) {
		size_t taken = MIN(count, CHUNK_LAUNCHES - chunk->count);

		memcpy(chunk->launches + chunk->count, launches, taken * sizeof(*launches));
		chunk->count += taken;
		launches += taken;
		count -= taken;
	}
	spool->lost_launches += count;
	pthread_mutex_unlock(&spool->lock);
}

#define ADD_OR_COUNT(spool, list, item, limit, lost)                                               \
	do {                                                                                       \
		pthread_mutex_lock(&(spool)->lock);                                                \
		if ((spool)->failed || (spool)->waiting.list.count >= (limit) ||                   \
		    !array_push(&(spool)->waiting.list, item))                                     \
			(spool)->lost++;                                                           \
		pthread_mutex_unlock(&(spool)->lock);                                              \
	} while (0)

void spool_add_sample(struct spool *spool, const struct sample *sample)
{
	ADD_OR_COUNT(spool, samples, *sample, MAX_SAMPLES, lost_samples);
}

void spool_add_call(struct spool *spool, const struct host_call *call)
{
	ADD_OR_COUNT(spool, calls, *call, MAX_HOST_EVENTS, lost_host_events);
}

void spool_add_value(struct spool *spool, const struct host_value *value)
{
	ADD_OR_COUNT(spool, values, *value, MAX_HOST_EVENTS, lost_host_events);
}

void spool_add_warning(struct spool *spool, const char *code, const char *message)
{
	pthread_mutex_lock(&spool->lock);
	spool->out_of_memory |= !warnings_add(&spool->waiting.warnings, code, "%s", message);
	pthread_mutex_unlock(&spool->lock);
}

void spool_update_catalog(struct spool *spool, const struct catalog *catalog)
{
	pthread_mutex_lock(&spool->lock);
	spool->out_of_memory |= !catalog_mirror(&spool->catalog, catalog);
	pthread_mutex_unlock(&spool->lock);
}

void spool_set_tallies(struct spool *spool, const int64_t tallies[TALLY_COUNT])
{
	pthread_mutex_lock(&spool->lock);
	memcpy(spool->tallies, tallies, sizeof(spool->tallies));
	pthread_mutex_unlock(&spool->lock);
}

bool spool_has_failed(const struct spool *spool)
{
	return spool->failed;
}

int spool_finish(struct spool *spool, struct error *error)
{
	bool failed;

	spool->stopping = true;
	alarm_ring(&spool->alarm);
	pthread_join(spool->thread, NULL);
	if (spool->lost_launches || spool->lost_samples || spool->lost_host_events)
		spool_add_warning(
			spool, "writer_behind",
			"launches, samples or host calls were dropped because the recording could not be written fast enough; put it on a faster disk");
	if (!spool->failed)
		spool->failed = write_waiting(spool) || writer_finish(spool->writer, &spool->error);
	failed = spool->failed;
	if (failed)
		*error = spool->error;
	free_load(&spool->waiting);
	free_load(&spool->taken);
	catalog_free_mirror(&spool->catalog);
	catalog_free_mirror(&spool->written);
	free(spool);
	return failed ? -1 : 0;
}
