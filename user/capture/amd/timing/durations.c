/*
 * Running means and variances of packet durations, by class.
 *
 * Each packet belongs to two classes. One is its kind; packets that follow a barrier are counted
 * apart from the rest of their kind. The other is its position: the kind together with the kinds
 * just before it. A position predicts its packets once its mean differs significantly from its
 * kind's. So a loop gets a class for each position in it, and a random order loses no precision.
 *
 * Polls cannot tell a running packet from one that waits for an idle GPU to respond to the
 * doorbell. That wait shows only where a kind takes longer after a synchronisation than elsewhere,
 * and in the timestamps of a barrier that was submitted to an empty queue.
 */
#include "capture/amd/timing/durations.h"

#include <math.h>

#include "model/launch.h"
#include "util/array.h"

#define MAX_CLASSES 16384
/* The moving average of the poll interval covers about this many polls. */
#define INTERVAL_MEMORY 64
/* A variance forgets after this many degrees of freedom, since it was measured around old means. */
#define SPREAD_MEMORY 30
/* The prior for a class's variance is that of all kinds, with this many degrees of freedom. */
#define SPREAD_PRIOR 2
#define FIRST_RELATIVE_SD 0.1
/* Fewer calls give no usable standard error of their mean. */
#define FEW_CALLS 4
/* The next call is rarely much shorter than all of this many. */
#define MANY_CALLS 8
/* Nothing passes the command processor faster. */
#define SHORTEST_NS 1000.0
/* A kind is starved if the queue is empty before it for this fraction of its own time. */
#define STARVED 0.05
/* GPUs take 5 to 20 us to respond to a doorbell, but may take far longer. */
#define USUAL_LATENCY_NS 5000.0
#define LATENCY_SD_NS (POLLING_LONGEST_WAIT_NS / 4.0)

static double square(double value)
{
	return value * value;
}

static uint64_t extend_key(uint64_t key, uint64_t kind)
{
	key = (key ^ kind) * UINT64_C(0x9e3779b97f4a7c15);
	return (key ^ key >> 32) + 1;
}

static struct duration_class *find(struct duration_class *table, uint64_t key)
{
	struct duration_class *duration;

	HASH_FIND_BYHASHVALUE(hh, table, &key, sizeof(key), (unsigned int)key, duration);
	return duration;
}

static struct duration_class *find_or_add(struct duration_class **table, uint64_t key)
{
	struct duration_class *duration = find(*table, key);

	if (duration)
		return duration;
	duration = calloc(1, sizeof(*duration));
	if (!duration)
		return NULL;
	duration->key = key;
	HASH_ADD_BYHASHVALUE(hh, *table, key, sizeof(key), (unsigned int)key, duration);
	if (hash_added(duration))
		return duration;
	free(duration);
	return NULL;
}

void durations_begin_block(struct durations *durations)
{
	if (HASH_COUNT(durations->kinds) >= MAX_CLASSES)
		hash_free_all(durations->kinds, free);
	if (HASH_COUNT(durations->positions) >= MAX_CLASSES)
		hash_free_all(durations->positions, free);
}

bool durations_find(struct durations *durations, uint64_t kind, const uint64_t *before,
		    struct packet_classes *classes)
{
	uint64_t key = extend_key(0, kind);

	classes->kind = find_or_add(&durations->kinds, key);
	if (classes->kind && !before[0]) {
		struct duration_class *without_barrier = classes->kind;

		classes->kind = find_or_add(&durations->kinds, extend_key(key, 0));
		if (classes->kind)
			classes->kind->without_barrier = without_barrier;
	}
	for (int i = 0; i < CONTEXT_PACKETS; i++)
		key = extend_key(key, before[i]);
	classes->position = NULL;
	if (HASH_COUNT(durations->positions) < MAX_CLASSES)
		classes->position = find_or_add(&durations->positions, key);
	return classes->kind;
}

void durations_clear(struct durations *durations)
{
	hash_free_all(durations->kinds, free);
	hash_free_all(durations->positions, free);
}

static void add_calls(struct duration_sums *sums, double ns, double calls)
{
	sums->calls += calls;
	sums->total_ns += calls * ns;
	sums->squares += calls * ns * ns;
}

void durations_add(const struct packet_classes *classes, double ns, double calls)
{
	add_calls(&classes->kind->sums, ns, calls);
	if (classes->position)
		add_calls(&classes->position->sums, ns, calls);
}

static void decay(struct duration_class *duration, double memory)
{
	struct duration_sums *sums = &duration->sums;
	double kept;

	if (sums->calls <= memory)
		return;
	kept = memory / sums->calls;
	*sums = (struct duration_sums){ memory, kept * sums->total_ns, kept * sums->squares };
	duration->idle_ns *= kept;
	duration->idle_calls *= kept;
}

void durations_decay(const struct packet_classes *classes, double memory)
{
	decay(classes->kind, memory);
	if (classes->position)
		decay(classes->position, memory);
}

static void add_spread(struct duration_spread *spread, const struct chain_edge *edge,
		       double variance)
{
	double kept = 1 - edge->degrees / SPREAD_MEMORY;

	/* The residual is clipped, so that one stall does not inflate the variance for long. */
	spread->chi_square = kept * spread->chi_square +
			     MIN(edge->chi_square, square(SIGNIFICANT_SD + 1) * edge->degrees);
	spread->weight = kept * spread->weight + edge->degrees / variance;
	spread->degrees = kept * spread->degrees + edge->degrees;
}

void durations_add_spread(struct durations *durations, const struct packet_classes *classes,
			  const struct chain_edge *edge)
{
	add_spread(&classes->predictor->spread, edge, edge->step.variance);
	add_spread(&durations->relative, edge, edge->step.variance / square(edge->step.mean));
}

/* Returns the mean and its variance. However alike the calls, one may be `resolution_ns` off. */
static struct gaussian mean_of(const struct duration_sums *sums, double resolution_ns)
{
	double share = 1 / MAX(sums->calls, 1), mean = sums->total_ns * share;
	double noise = MAX(sums->squares * share - mean * mean, 0);

	return (struct gaussian){ mean, (noise + square(resolution_ns) * share) * share };
}

static struct gaussian mean_of_class(const struct durations *durations,
				     const struct duration_class *class)
{
	return mean_of(&class->sums, durations->interval_ns / 2);
}

static double variance_of(const struct duration_spread *spread, double prior)
{
	if (spread->weight <= 0)
		return prior;
	return (spread->chi_square * spread->degrees + prior * SPREAD_PRIOR * spread->weight) /
	       ((spread->degrees + SPREAD_PRIOR) * spread->weight);
}

struct gaussian durations_predict(const struct durations *durations, struct packet_classes *classes)
{
	struct duration_class *kind = classes->kind, *position = classes->position;
	double relative = variance_of(&durations->relative, square(FIRST_RELATIVE_SD));
	struct gaussian time = mean_of_class(durations, kind);

	classes->predictor = kind;
	if (position && position->sums.calls >= FEW_CALLS) {
		struct gaussian own = mean_of_class(durations, position);
		double noise = time.variance * kind->sums.calls / position->sums.calls;

		if (square(own.mean - time.mean) >
		    square(SIGNIFICANT_SD) * MAX(own.variance, noise)) {
			classes->predictor = position;
			time = own;
		}
	}
	/* A class that no poll has caught running is short, but its duration is not 0. */
	if (time.mean < SHORTEST_NS)
		time.mean = MAX(sqrt(time.variance) / 2, SHORTEST_NS);
	time.variance += variance_of(&classes->predictor->spread, relative * square(time.mean));
	/* With a larger variance, the Gaussian would often give a negative duration. */
	time.variance = MIN(time.variance, square(time.mean / 2));
	return time;
}

double durations_mean_error_ns(const struct durations *durations,
			       const struct packet_classes *classes)
{
	return sqrt(mean_of_class(durations, classes->predictor).variance);
}

void durations_add_bound(const struct packet_classes *classes, double ns)
{
	struct duration_class *kind = classes->kind->without_barrier ?: classes->kind;

	kind->shortest_ns = kind->bounded_calls++ ? MIN(kind->shortest_ns, ns) : ns;
}

double durations_shortest_ns(const struct durations *durations, uint64_t kind)
{
	const struct duration_class *class = find(durations->kinds, extend_key(0, kind));

	return class && class->bounded_calls >= MANY_CALLS ? class->shortest_ns : 0;
}

void durations_add_interval(struct durations *durations, double ns)
{
	double usual_ns = durations->interval_ns;

	/* The interval is clipped, so that a delayed poll has little effect. */
	ns = CLAMP(ns, SHORTEST_NS, 2 * (usual_ns ?: POLLING_GUESSED_NS));
	durations->interval_ns = usual_ns ? usual_ns + (ns - usual_ns) / INTERVAL_MEMORY : ns;
}

void durations_add_idle(struct duration_class *kind, double ns)
{
	kind->idle_ns += ns;
	kind->idle_calls++;
}

double durations_idle_ns(const struct duration_class *kind)
{
	return kind->idle_ns / MAX(kind->idle_calls, 1);
}

bool durations_is_starved(const struct duration_class *kind)
{
	return kind->idle_ns > STARVED * kind->sums.total_ns;
}

void durations_add_latency(struct durations *durations, double ns)
{
	/* A barrier that started later was waiting for something else, such as another queue. */
	if (ns < POLLING_LONGEST_WAIT_NS)
		add_calls(&durations->latencies, MAX(ns, 0), 1);
}

/* Returns the inverse-variance weighted mean of two estimates. */
static struct gaussian combine(struct gaussian a, struct gaussian b)
{
	double gain = a.variance / (a.variance + b.variance);

	return (struct gaussian){ a.mean + gain * (b.mean - a.mean), gain * b.variance };
}

struct gaussian durations_wait(const struct durations *durations, const struct duration_class *kind,
			       struct gaussian latency)
{
	const struct duration_class *without_barrier = kind->without_barrier;
	struct gaussian extra, usual;

	if (!without_barrier || without_barrier->sums.calls < FEW_CALLS ||
	    kind->sums.calls < FEW_CALLS || !durations_is_starved(kind))
		return latency;
	extra = mean_of_class(durations, kind);
	usual = mean_of_class(durations, without_barrier);
	extra.mean -= usual.mean;
	/* A long kernel may differ by more than a wait for reasons of its own. */
	extra.variance += usual.variance + square(FIRST_RELATIVE_SD * usual.mean);
	if (fabs(extra.mean) > 2 * POLLING_LONGEST_WAIT_NS)
		return latency;
	if (!durations_is_starved(without_barrier))
		return combine(latency, extra);
	/*
	 * The kind also waits without a barrier, so the difference is only a lower bound on the
	 * wait.
	 */
	latency.mean = MAX(latency.mean, extra.mean - SIGNIFICANT_SD * sqrt(extra.variance));
	return latency;
}

struct gaussian durations_latency(const struct durations *durations)
{
	struct gaussian latency = { USUAL_LATENCY_NS, square(LATENCY_SD_NS) };

	if (durations->latencies.calls > 0)
		latency = combine(latency, mean_of(&durations->latencies, LATENCY_SD_NS));
	for (const struct duration_class *kind = durations->kinds; kind; kind = kind->hh.next)
		latency = durations_wait(durations, kind, latency);
	latency.mean = CLAMP(latency.mean, 0, POLLING_LONGEST_WAIT_NS);
	/* The latency varies with how long the GPU has been idle. */
	latency.variance += square(latency.mean / 2);
	return latency;
}
