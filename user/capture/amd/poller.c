/*
 * The poller thread: it polls each queue of its watchlist at a rate that suits it,
 * and passes the launches to the main thread in batches.
 *
 * A read of another process's memory can block for ever. So the loop runs as a timed call. If it
 * stalls, a watchdog thread abandons it and starts another, which skips the stalled process.
 */
#include "capture/amd/poller.h"

#include <string.h>
#include <sys/eventfd.h>

#include "capture/amd/watchlist.h"
#include "util/clock.h"
#include "util/thread.h"
#include "util/timed_call.h"
#include "util/wakeup.h"

/* Mean times between polls. Those of a busy queue are in timing/poll_timing.h. */
#define IDLE_POLL_NS (1200 * NS_PER_US)
/* With this many launches between two polls, more frequent polls would not time them better. */
#define DENSE_PACKETS 100
/*
 * Most processes have queues that they never use, such as the runtime's own. While another queue of
 * the process works, such a queue's period is this part of the time that it has been overdue.
 */
#define UNUSED_POLL_SHARE (1.0 / 256)
#define UNUSED_POLL_NS (4 * NS_PER_MS)
/* A queue is polled as busy for this long after its last activity. */
#define STAY_BUSY_NS (200 * NS_PER_MS)
/* For a neighbour on a sensor that no target uses, it only matters whether the GPU is idle. */
#define BACKGROUND_POLL_NS (8 * NS_PER_MS)
#define NO_QUEUE_NS NS_PER_S

/* Even with no launches, the main thread gets a new `complete_ns` this often. */
#define PROGRESS_NS (50 * NS_PER_MS)
/* After this long in one read, polling goes on without the process that was being read. */
#define STALL_NS (250 * NS_PER_MS)
/* The main thread may be held up, as by reading symbols. This is half a second at a GPU's top rate.
 */
#define MAX_UNCOLLECTED (1 << 18)

struct poller {
	struct poller_options options;
	pthread_t thread;
	struct wakeup wakeup;
	atomic_bool stopping, reduced_rate, catching_up;
	atomic_uint rounds;
	atomic_bool reporting_parts;

	pthread_mutex_t lock; /* guards the inbox and the outbox */
	ARRAY(struct queue_spec) inbox;
	struct poll_batch outbox;

	/* The rest belongs to the poller's thread. */
	struct poll_batch batch;
	struct watchlist list;
	bool wake_main, last_round, stopped;
	int64_t published_ns;
	unsigned int random;
	double fraction; /* random, and the same for all pauses of a round */
};

static bool is_background(const struct poller *poller, const struct queue_spec *spec)
{
	uint32_t sensor = poller->options.sensors[spec->gpu];

	return !spec->polled->in_scope && !poller->options.unattended &&
	       (sensor == NO_SENSOR || !poller->list.sensor_in_scope[sensor]);
}

static int64_t idle_period_ns(const struct poller *poller, const struct watched_queue *watched,
			      int64_t now_ns)
{
	int64_t overdue_ns = now_ns - watched->busy_ns - 2 * watched->longest_idle_ns;
	int64_t period_ns = poller->reduced_rate ? SPARSE_POLL_NS : IDLE_POLL_NS;

	/* Without unfinished work, the process may use this queue and exit at any moment. */
	if (now_ns > watched->spec.polled->working_until_ns)
		return period_ns;
	return CLAMP((int64_t)(UNUSED_POLL_SHARE * overdue_ns), period_ns, UNUSED_POLL_NS);
}

static int64_t poll_period_ns(const struct poller *poller, const struct watched_queue *watched,
			      int64_t now_ns)
{
	if (is_background(poller, &watched->spec))
		return BACKGROUND_POLL_NS;
	if (watched->dense)
		return STEADY_POLL_NS;
	if (now_ns - watched->busy_ns >= STAY_BUSY_NS)
		return idle_period_ns(poller, watched, now_ns);
	if (!watched->queue)
		return BUSY_POLL_NS;
	if (poller->reduced_rate && queue_has_timestamps(watched->queue))
		return SPARSE_POLL_NS;
	return queue_period_ns(watched->queue);
}

static int64_t due_ns(const struct poller *poller, const struct watched_queue *watched,
		      int64_t now_ns)
{
	return watched->polled_ns +
	       poll_pause_ns(poll_period_ns(poller, watched, now_ns), watched->fraction);
}

/* An estimate of the work in a queue is trusted up to this. */
#define MAX_BACKLOG_NS (8 * NS_PER_S)

/* Estimates when the queue will be empty, at the pace of its packets since it last was. */
static void estimate_backlog(struct watched_queue *watched, const struct ring *ring, int64_t now_ns)
{
	double waiting = ring->write_index - ring->read_index;
	double done = ring->read_index - watched->empty_index;

	if (!watched->empty_ns || ring->write_index <= ring->read_index) {
		watched->empty_ns = now_ns;
		watched->empty_index = ring->read_index;
	} else if (done > 0) {
		watched->spec.polled->busy_until_ns =
			now_ns + MIN(waiting * (now_ns - watched->empty_ns) / done, MAX_BACKLOG_NS);
	}
}

static enum queue_activity poll_kernels(struct poller *poller, struct watched_queue *watched)
{
	const struct ring *ring = queue_ring(watched->queue);
	uint64_t written = ring->write_index;
	bool was_working = written > ring->read_index;
	enum queue_activity activity;

	queue_set_background(watched->queue, is_background(poller, &watched->spec));
	activity = queue_poll(watched->queue);
	written = ring->write_index - written;
	watched->dense = written >= DENSE_PACKETS && written < ring->size / 4;
	estimate_backlog(watched, ring, watched->polled_ns);
	if (ring->write_index > ring->read_index)
		watched->spec.polled->working_until_ns = watched->polled_ns + 2 * SPARSE_POLL_NS;
	else if (was_working)
		watched->spec.polled->working_until_ns = 0;
	return activity;
}

static void poll_queue(struct poller *poller, struct watched_queue *watched, int64_t now_ns)
{
	const struct queue_spec *spec = &watched->spec;
	uint32_t sensor = poller->options.sensors[spec->gpu];
	enum queue_activity activity;

	/* A queue that is nearly due is polled now, so that one wake-up serves all. */
	if (!poller->stopping && !poller->catching_up &&
	    due_ns(poller, watched, now_ns) - now_ns > now_ns - watched->polled_ns)
		return;
	watched->polled_ns = now_ns;
	watched->fraction = poller->fraction;
	if (watchlist_begin_read(&poller->list, spec->polled))
		activity = watched->queue ? poll_kernels(poller, watched)
					  : copy_queue_poll(watched->copies);
	else
		activity = spec->polled->left ? QUEUE_GONE : QUEUE_BUSY;
	watched->gone = activity == QUEUE_GONE;
	if (activity == QUEUE_BUSY) {
		watched->longest_idle_ns = MAX(watched->longest_idle_ns, now_ns - watched->busy_ns);
		watched->busy_ns = now_ns;
	}
	if (sensor != NO_SENSOR)
		poller->options.on_activity(poller->options.context, sensor,
					    activity == QUEUE_BUSY && !is_background(poller, spec));
	if (spec->polled->doorbells > spec->polled->doorbell_limit) {
		spec->polled->doorbell_limit = UINT64_MAX;
		poller->wake_main = true;
	}
	poller->wake_main |= spec->polled->has_news;
	spec->polled->has_news = false;
}

static int64_t complete_ns(struct poller *poller, int64_t now_ns)
{
	int64_t until_ns = now_ns;

	array_for_each(watched, &poller->list.watched) {
		if (watched->queue && (poller->options.unattended || poller->reporting_parts))
			queue_report_running(watched->queue);
		if (!is_background(poller, &watched->spec) &&
		    !timed_call_is_stuck(watched->spec.polled->stuck_thread))
			until_ns =
				MIN(until_ns,
				    watched->queue ? queue_complete_ns(watched->queue,
								       poller->options.unattended)
						   : copy_queue_complete_ns(watched->copies));
	}
	return until_ns;
}

static void publish_batch(struct poller *poller, int64_t now_ns)
{
	struct poll_batch *from = &poller->batch, *to = &poller->outbox;
	size_t count;

	poller->wake_main |=
		from->launches.count || from->first_launches.count || poller->list.released.count;
	if (!poller->wake_main && now_ns - poller->published_ns < PROGRESS_NS)
		return;
	poller->published_ns = now_ns;
	from->complete_ns = complete_ns(poller, now_ns);
	count = from->launches.count;
	pthread_mutex_lock(&poller->lock);
	to->complete_ns = from->complete_ns;
	if (to->launches.count >= MAX_UNCOLLECTED ||
	    !array_reserve(&to->launches, to->launches.count + count)) {
		to->losses[LOSS_BACKLOG] += count;
	} else if (count) {
		memcpy(to->launches.items + to->launches.count, from->launches.items,
		       count * sizeof(*from->launches.items));
		to->launches.count += count;
	}
	array_for_each(part, &from->running)
		(void)array_push(&to->running, *part);
	array_for_each(first_launch, &from->first_launches)
		(void)array_push(&to->first_launches, *first_launch);
	for (int i = 0; i < LOSS_COUNT; i++)
		to->losses[i] += from->losses[i];
	pthread_mutex_unlock(&poller->lock);

	memset(from->losses, 0, sizeof(from->losses));
	array_for_each(polled, &poller->list.released)
		(*polled)->queues--;
	from->launches.count = from->running.count = from->first_launches.count = 0;
	poller->list.released.count = 0;
	if (poller->wake_main)
		eventfd_write(poller->options.wake_up, 1);
	poller->wake_main = false;
}

static void poll_queues(struct poller *poller, size_t first, int64_t now_ns)
{
	bool any_gone = false;

	watchlist_read_events(&poller->list);
	for (size_t i = first; i < poller->list.watched.count; i++) {
		poll_queue(poller, &poller->list.watched.items[i], now_ns);
		any_gone |= poller->list.watched.items[i].gone;
	}
	/* A queue's last events are sent before its memory goes. */
	if (any_gone)
		watchlist_read_events(&poller->list);
	watchlist_close_queues(&poller->list, false);
}

static void poll_round(struct poller *poller, bool last)
{
	int64_t now_ns = clock_now_ns();
	size_t known;

	poller->fraction = rand_r(&poller->random) / (double)RAND_MAX;
	watchlist_check_dropped_events(&poller->list);

	/* Poll the old queues first: a new one may have the address of one that is gone. */
	poll_queues(poller, 0, now_ns);
	known = poller->list.watched.count;
	watchlist_open_pending(&poller->list, now_ns, last);
	if (poller->list.watched.count > known)
		poll_queues(poller, known, now_ns);
	watchlist_expire_events(&poller->list, now_ns);
	if (last)
		watchlist_close_queues(&poller->list, true);
	poller->wake_main |= last;
	publish_batch(poller, now_ns);
}

static int64_t next_pause_ns(struct poller *poller)
{
	int64_t pause_ns = poller->list.pending.count ? BUSY_POLL_NS : NO_QUEUE_NS;
	int64_t now_ns = clock_now_ns();

	array_for_each(watched, &poller->list.watched)
		pause_ns = MIN(pause_ns, due_ns(poller, watched, now_ns) - now_ns);
	/* However long the rounds take, this real-time thread must leave its CPU to others. */
	return MAX(pause_ns, poll_pause_ns(BUSY_POLL_NS, poller->fraction));
}

/*
 * Empties the inbox, and returns whether there is any queue. `stopping` is read first, so that the
 * last round includes every queue reported before the stop.
 */
static bool prepare_round(struct poller *poller)
{
	poller->last_round = poller->stopping;
	pthread_mutex_lock(&poller->lock);
	array_for_each(spec, &poller->inbox)
		(void)array_push(&poller->list.pending,
				 ((struct pending_queue){ *spec, clock_now_ns() }));
	poller->inbox.count = 0;
	pthread_mutex_unlock(&poller->lock);
	return poller->list.pending.count || poller->list.watched.count;
}

static void poll_and_pause(struct poller *poller)
{
	bool last = poller->last_round;

	poll_round(poller, last);
	poller->rounds++;
	poller->stopped = last;
	if (!last)
		wakeup_sleep(&poller->wakeup, next_pause_ns(poller));
}

static void poll_while_needed(void *context)
{
	struct poller *poller = context;

	thread_set_realtime("poller");
	do
		poll_and_pause(poller);
	while (!poller->stopped && prepare_round(poller));
}

static void *run(void *context)
{
	struct poller *poller = context;
	struct timed_call timed_call = { poll_while_needed, poller, STALL_NS, INT64_MAX };

	thread_set_realtime("poller-watch");
	while (!poller->stopped) {
		/*
		 * With no queue nothing can stall, so poll on this thread and save the watchdog's
		 * wake-ups.
		 */
		pid_t stuck_thread = prepare_round(poller) ? timed_call_run(&timed_call) : -1;

		if (stuck_thread > 0) {
			poller->list.reading->stuck_thread = stuck_thread;
			poller->list.reading->stalled_poller = true;
		} else if (stuck_thread < 0) {
			poll_and_pause(poller);
		}
	}
	return NULL;
}

struct poller *poller_start(const struct poller_options *options)
{
	struct poller *poller = malloc(sizeof(*poller));

	if (!poller)
		return NULL;
	*poller = (struct poller){
		.options = *options,
		.list = { options->probes, poller->options.sensors,
			  .context = { &poller->batch, options->clocks, options->polled_only } },
		.random = clock_now_ns(),
	};
	thread_init_mutex(&poller->lock);
	if (pthread_create(&poller->thread, NULL, run, poller)) {
		free(poller);
		return NULL;
	}
	return poller;
}

void poller_stop(struct poller *poller)
{
	if (atomic_exchange(&poller->stopping, true))
		return;
	wakeup_signal(&poller->wakeup);
	pthread_join(poller->thread, NULL);
}

void poller_free(struct poller *poller)
{
	if (!poller)
		return;
	poller_stop(poller);
	poll_batch_free(&poller->batch);
	poll_batch_free(&poller->outbox);
	array_free(&poller->inbox);
	watchlist_free(&poller->list);
	free(poller);
}

void poller_set_reduced_polling(struct poller *poller, bool reduced_rate)
{
	poller->reduced_rate = reduced_rate;
}

void poller_report_parts(struct poller *poller)
{
	poller->reporting_parts = true;
}

void poller_watch(struct poller *poller, const struct queue_spec *spec)
{
	pthread_mutex_lock(&poller->lock);
	if (array_push(&poller->inbox, *spec))
		spec->polled->queues++;
	else
		poller->outbox.losses[LOSS_UNREADABLE]++;
	pthread_mutex_unlock(&poller->lock);
	wakeup_signal(&poller->wakeup);
}

void poller_catch_up(struct poller *poller)
{
	poller->catching_up = true;
	/* Wait for two rounds, since the one under way may have emptied the inbox already. */
	for (unsigned int began = poller->rounds;
	     !poller->stopping && poller->rounds - began < 2;) {
		wakeup_signal(&poller->wakeup);
		usleep(BUSY_POLL_NS / NS_PER_US);
	}
	poller->catching_up = false;
}

void poller_collect(struct poller *poller, struct poll_batch *batch)
{
	struct poll_batch emptied = *batch;

	emptied.launches.count = emptied.running.count = emptied.first_launches.count = 0;
	memset(emptied.losses, 0, sizeof(emptied.losses));
	pthread_mutex_lock(&poller->lock);
	*batch = poller->outbox;
	poller->outbox = emptied;
	pthread_mutex_unlock(&poller->lock);
}
