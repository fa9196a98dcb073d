#include "sensors/sampler.h"

#include <pthread.h>

#include "base/alarm.h"
#include "base/scheduling.h"

/*
 * Reading a little faster than the counter steps misses few steps, and lets the reads drift
 * through every phase of a step, which is what ties the firmware's clock to the host's.
 */
#define PERIOD_SHARE 0.953
/* Power settles well within this time after the last kernel. */
#define SETTLING_NS (200 * NS_PER_MS)
/*
 * While all is quiet, the period grows with the length of the quiet. It stays short where a queue
 * exists, since the next kernel shares its first window with that much drift of the idle power.
 */
#define QUIET_GROWTH 0.1
#define STANDBY_PERIOD_NS (20 * NS_PER_MS)
#define VACANT_PERIOD_NS NS_PER_S
/* A counter that stands still is recorded this often, to show that it does. */
#define REPEAT_NS NS_PER_S
#define TRIAL_READS 32
#define BRIEF_READ_NS (100 * NS_PER_US)
#define STUCK_NS (500 * NS_PER_MS)

struct sampler {
	struct open_sensor sensor;
	struct sampler_options options;
	pthread_t thread;
	struct alarm alarm;
	atomic_bool stopping, dozing, abandoned;
	bool running;
	_Atomic int64_t active_ns, occupied_ns, slowest_ns, reading_since_ns;
	_Atomic uint64_t failures;
	pthread_mutex_t lock; /* held around `take` */
	struct sample last;
};

struct sampler *sampler_new(struct open_sensor *sensor, const struct sampler_options *options)
{
	struct sampler *sampler = calloc(1, sizeof(*sampler));

	if (!sampler)
		return NULL;
	sampler->sensor = *sensor;
	sampler->options = *options;
	pthread_mutex_init(&sampler->lock, NULL);
	sensor->handle = NULL;
	return sampler;
}

static void take_sample(struct sampler *sampler)
{
	struct sample sample = { .sensor = sampler->options.sensor };
	int64_t began_ns = clock_now_ns(), took_ns;
	bool good;

	sampler->reading_since_ns = began_ns;
	good = sampler->sensor.source->read(sampler->sensor.handle, &sample);
	took_ns = clock_now_ns() - began_ns;
	sampler->reading_since_ns = 0;
	sampler->slowest_ns = MAX(sampler->slowest_ns, took_ns);
	if (!good) {
		sampler->failures++;
		return;
	}
	if (sample.count == sampler->last.count &&
	    sample.time_ns - sampler->last.time_ns < REPEAT_NS)
		return;
	sampler->last = sample;
	pthread_mutex_lock(&sampler->lock);
	if (!sampler->abandoned)
		sampler->options.take(sampler->options.context, &sample);
	pthread_mutex_unlock(&sampler->lock);
}

static int64_t pause_ns(struct sampler *sampler)
{
	int64_t period_ns = (int64_t)(PERIOD_SHARE * NS_PER_S / sampler->options.rate_hz);
	int64_t now_ns = clock_now_ns(), quiet_ns = now_ns - sampler->active_ns, due_ns;
	bool occupied = now_ns - sampler->occupied_ns < SETTLING_NS;

	sampler->dozing = quiet_ns > SETTLING_NS;
	if (sampler->dozing) {
		int64_t longest_ns = MIN((int64_t)(quiet_ns * QUIET_GROWTH),
					 occupied ? STANDBY_PERIOD_NS : VACANT_PERIOD_NS);

		while (period_ns * 2 <= longest_ns)
			period_ns *= 2;
	}
	/*
	 * All samplers keep to one grid, so that one timer interrupt wakes them all. After a slow
	 * read it still rests: a real-time thread that never sleeps starves the node.
	 */
	due_ns = now_ns + period_ns / 8 + period_ns;
	return due_ns - due_ns % period_ns - now_ns;
}

static void *run(void *context)
{
	struct sampler *sampler = context;

	scheduling_make_punctual("sampler");
	for (uint64_t reads = 1; !sampler->stopping; reads++) {
		alarm_sleep(&sampler->alarm, pause_ns(sampler));
		take_sample(sampler);
		/* The driver may spin while the firmware answers; that must not preempt the
		 * program. */
		if (reads == TRIAL_READS &&
		    clock_read_ns(CLOCK_THREAD_CPUTIME_ID) > TRIAL_READS * BRIEF_READ_NS)
			scheduling_make_ordinary();
	}
	return NULL;
}

bool sampler_start(struct sampler *sampler)
{
	sampler->active_ns = clock_now_ns();
	take_sample(sampler);
	sampler->running = !pthread_create(&sampler->thread, NULL, run, sampler);
	return sampler->running;
}

void sampler_note_queue(struct sampler *sampler, bool busy)
{
	int64_t now_ns = clock_now_ns();
	bool arrived = now_ns - atomic_exchange(&sampler->occupied_ns, now_ns) >= SETTLING_NS;

	if (busy)
		sampler->active_ns = now_ns;
	if ((busy || arrived) && sampler->dozing)
		alarm_ring(&sampler->alarm);
}

void sampler_ask_to_stop(struct sampler *sampler)
{
	sampler->stopping = true;
	alarm_ring(&sampler->alarm);
}

bool sampler_wait(struct sampler *sampler)
{
	struct timespec limit = clock_timespec(clock_read_ns(CLOCK_REALTIME) + STUCK_NS);

	if (!sampler->running)
		return !sampler->abandoned;
	sampler->running = false;
	if (!pthread_timedjoin_np(sampler->thread, NULL, &limit))
		return true;
	pthread_mutex_lock(&sampler->lock);
	sampler->abandoned = true;
	pthread_mutex_unlock(&sampler->lock);
	pthread_detach(sampler->thread);
	return false;
}

uint64_t sampler_failures(const struct sampler *sampler)
{
	return sampler->failures;
}

int64_t sampler_slowest_ns(const struct sampler *sampler)
{
	int64_t since_ns = sampler->reading_since_ns;

	return MAX(sampler->slowest_ns, since_ns ? clock_now_ns() - since_ns : 0);
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	sampler_ask_to_stop(sampler);
	/* A thread that is stuck in the driver still uses all of this. */
	if (!sampler_wait(sampler))
		return;
	sampler->sensor.source->close(sampler->sensor.handle);
	free(sampler);
}
