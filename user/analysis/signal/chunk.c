/*
 * Prepares a chunk for attribution: sorts its spans into classes and subtotals, and adds up how
 * wrong each subtotal's run time may be.
 *
 * A polled time comes from watching a queue's markers: its read index and packet headers. Each edge
 * (start or end) of such a launch has an error. Small errors are independent, so their variances
 * add. Large ones are guesses that may be wrong in the same way for every call, so they add in
 * full. An edge between two launches of one subtotal does not change that subtotal's time, and is
 * left out.
 */
#include "analysis/signal/chunk.h"

#include "analysis/signal/hash_index.h"
#include "model/launch.h"

/*
 * If at most this fraction of a class's times are guesses, the others inform them, and their errors
 * still cancel.
 */
#define MAX_GUESSED_SHARE 0.2
/* Early calls are placed with durations learned from few calls, which can double the variance. */
#define LEARNING_VARIANCE_FACTOR 2
/* The estimated wait before an idle GPU starts a kernel is off by this fraction of its maximum. */
#define WAIT_ERROR 0.25
/* A GPU may take about this long to show in its markers that a kernel has ended. */
#define MARKER_DELAY_S 30e-6
/* MARKER_DELAY_S differs by this much between kinds of kernel. */
#define MARKER_ERROR_S 3e-6
/* The previous launch of the same queue is looked for among this many spans. */
#define LOOK_BACK 16

static uint64_t hash_class(const struct class_key *key)
{
	const uint32_t fields[] = { key->process, key->gpu,  key->size,
				    key->variant, key->grid, key->position };
	uint64_t hash = key->kernel;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		hash = hash_index_mix(hash, fields[i]);
	return hash;
}

static bool is_guessed(const struct span *span)
{
	return span->error_s >= (float)seconds(POLLING_GUESSED_NS);
}

static bool find_classes(struct chunk *chunk, struct span *spans, size_t count)
{
	struct hash_index index;
	bool ok = hash_index_init(&index, count);

	for (size_t i = 0; ok && i < count; i++) {
		struct span *span = &spans[i];
		struct class *class;

		span->class = hash_index_find(&index, hash_class(&span->key));
		class = array_slot(&chunk->classes, span->class);
		ok = class;
		if (!ok)
			break;
		class->key = span->key;
		class->calls++;
		class->length_s += seconds(span->end_ns - span->start_ns);
		class->guessed_calls += is_guessed(span);
		class->calls_by_check[span->timing_check]++;
	}
	hash_index_free(&index);
	return ok;
}

static uint64_t hash_subtotal(const struct class_key *key, enum subtotal_kind kind)
{
	if (kind == SUBTOTAL_PROCESS)
		return hash_index_mix(hash_index_mix(kind, key->process), key->gpu);
	return hash_index_mix(kind, kind == SUBTOTAL_ROW ? key->row : key->job);
}

static bool find_subtotals(struct chunk *chunk)
{
	struct hash_index index;
	bool ok = hash_index_init(&index, SUBTOTAL_KINDS * chunk->classes.count);

	for (enum subtotal_kind kind = 0; ok && kind < SUBTOTAL_KINDS; kind++) {
		for (size_t i = 0; ok && i < chunk->classes.count; i++) {
			struct class *class = &chunk->classes.items[i];
			struct subtotal *subtotal;

			class->subtotals[kind] =
				hash_index_find(&index, hash_subtotal(&class->key, kind));
			subtotal = array_slot(&chunk->subtotals, class->subtotals[kind]);
			ok = subtotal;
			if (ok)
				subtotal->row = class->key.row;
		}
		if (kind == SUBTOTAL_ROW)
			chunk->row_count = chunk->subtotals.count;
	}
	hash_index_free(&index);
	return ok;
}

const struct span *chunk_predecessor(const struct chunk *chunk, const struct span *span)
{
	const struct span *first = span - MIN(span - chunk->spans, LOOK_BACK);

	for (const struct span *before = span; span->error_s > 0 && before > first;) {
		before--;
		if (before->queue == span->queue)
			return before->end_ns == span->start_ns && before->error_s > 0 ? before
										       : NULL;
	}
	return NULL;
}

static struct time_error edge_error(const struct chunk *chunk, const struct span *span,
				    double longest_s)
{
	const struct class *class = &chunk->classes.items[span->class];
	double mean_s = chunk_mean_length_s(chunk, span), error_s = span->error_s;

	if (is_guessed(span) && class->guessed_calls > MAX_GUESSED_SHARE * class->calls) {
		/*
		 * An unordered launch may have run all through its neighbour. Callers value an edge
		 * at about half the power, hence the factor.
		 */
		if (span->timing_check == TIMING_CHECK_UNORDERED)
			return (struct time_error){ 0, 2 * MIN(error_s, longest_s) };
		return (struct time_error){ 0, MIN(error_s, longest_s / 2) };
	}
	error_s = MIN(error_s, MAX(mean_s, seconds(POLLING_GUESSED_NS)));
	/*
	 * The first term is the variance of a uniform error or, for a brief launch, of being wrong
	 * by the whole error now and then. The second adds one poll interval per class, since no
	 * poll may have caught the class at all.
	 */
	return (struct time_error){ LEARNING_VARIANCE_FACTOR *
						    MIN(error_s * error_s / 3, error_s * mean_s) +
					    2 * error_s * error_s / class->calls,
				    0 };
}

/*
 * Returns the systematic error of the edge between two launches. Markers cannot keep up with very
 * brief kernels, which then get time from their neighbours.
 */
static double late_marker_s(const struct chunk *chunk, const struct span *span,
			    const struct span *neighbour)
{
	double own_s = chunk_mean_length_s(chunk, span);
	double briefest_s = MAX(MIN(own_s, chunk_mean_length_s(chunk, neighbour)), MARKER_DELAY_S);
	double square = pow(MARKER_DELAY_S / briefest_s, 2);

	return MIN(MAX(MARKER_DELAY_S / 2 * square * square, MARKER_ERROR_S), own_s / 2);
}

/*
 * Adds the errors of a polled span's edges to its subtotals. Its end counts as bordering on a gap
 * until a successor takes that back.
 */
static void add_edges(struct chunk *chunk, const struct span *span, double longest_s)
{
	const struct span *before = chunk_predecessor(chunk, span);
	const struct class *class = &chunk->classes.items[span->class];
	struct time_error own = edge_error(chunk, span, longest_s);
	struct time_error other = before ? edge_error(chunk, before, longest_s) : own;
	/*
	 * The same estimated wait is taken off every start after a gap, so its errors add in full.
	 */
	struct time_error wait = { 0, MIN(WAIT_ERROR * seconds(POLLING_LONGEST_WAIT_NS),
					  chunk_mean_length_s(chunk, span) / 2) };

	for (enum subtotal_kind kind = 0; kind < SUBTOTAL_KINDS; kind++) {
		struct subtotal *subtotal = &chunk->subtotals.items[class->subtotals[kind]],
				*across;

		subtotal->polled_calls++;
		time_error_add(&subtotal->time_errors[true], own, before ? 1 : 2);
		if (!before) {
			time_error_add(&subtotal->time_errors[true], wait, own.guessed_s == 0);
			continue;
		}
		across = &chunk->subtotals
				  .items[chunk->classes.items[before->class].subtotals[kind]];
		time_error_add(&across->time_errors[true], other, -1);
		if (across == subtotal)
			continue;
		time_error_add(&across->time_errors[false], other, 1);
		time_error_add(&subtotal->time_errors[false], own, 1);
		across->time_errors[false].guessed_s += late_marker_s(chunk, before, span);
		subtotal->time_errors[false].guessed_s += late_marker_s(chunk, span, before);
	}
}

static void sum_time_errors(struct chunk *chunk)
{
	double longest_s = 0;

	array_for_each(class, &chunk->classes) {
		longest_s = MAX(longest_s, class->length_s / class->calls);
		for (enum subtotal_kind kind = 0; kind < SUBTOTAL_KINDS; kind++)
			chunk->subtotals.items[class->subtotals[kind]].calls += class->calls;
	}
	for (size_t i = 0; i < chunk->span_count; i++)
		if (chunk->spans[i].error_s > 0)
			add_edges(chunk, &chunk->spans[i], longest_s);
}

bool chunk_classify(struct chunk *chunk, struct span *spans, size_t count)
{
	chunk->spans = spans;
	chunk->span_count = count;
	if (!find_classes(chunk, spans, count) || !find_subtotals(chunk))
		return false;
	sum_time_errors(chunk);
	return true;
}

/* Returns a class's energy, as its weight in dividing a margin. It is positive if the class ran. */
static double class_weight(const struct chunk *chunk, const struct class *class)
{
	return class->busy_s * MAX(class->power_w + chunk->baseline_w, 1);
}

/*
 * Divides the shared rows' joint margin among them. A row that is shared in this chunk may not be
 * shared in the final report. It must then be subtracted from their sum, which adds its own margin.
 */
static void divide_shared_margin(struct chunk *chunk)
{
	double total = 0;

	for (size_t i = 0; i < chunk->row_count; i++)
		total += subtotal_is_shared(&chunk->subtotals.items[i])
				 ? chunk->subtotals.items[i].weight
				 : 0;
	for (size_t i = 0; i < chunk->row_count; i++) {
		struct subtotal *subtotal = &chunk->subtotals.items[i];
		double own_j = MAX(subtotal->totals.below_j, subtotal->totals.above_j);
		double *margin_j = subtotal->totals.shared_margin_j;

		margin_j[true] = own_j;
		if (subtotal_is_shared(subtotal) && chunk->shared_margin_j > 0) {
			margin_j[true] = chunk->shared_margin_j * subtotal->weight / total;
			margin_j[false] = margin_j[true] + own_j;
		}
	}
}

void chunk_divide_margins(struct chunk *chunk)
{
	struct subtotal *subtotals = chunk->subtotals.items;

	array_for_each(class, &chunk->classes)
		for (enum subtotal_kind kind = 0; kind < SUBTOTAL_KINDS; kind++)
			subtotals[class->subtotals[kind]].weight += class_weight(chunk, class);
	array_for_each(class, &chunk->classes) {
		struct energy_totals *row = &subtotals[class->subtotals[SUBTOTAL_ROW]].totals;

		for (enum subtotal_kind kind = SUBTOTAL_PROCESS;
		     class->busy_s > 0 && kind < SUBTOTAL_KINDS; kind++) {
			const struct subtotal *whole = &subtotals[class->subtotals[kind]];

			*(kind == SUBTOTAL_JOB ? &row->job_margin_j : &row->process_margin_j) +=
				MAX(whole->totals.below_j, whole->totals.above_j) *
				class_weight(chunk, class) / whole->weight;
		}
	}
	divide_shared_margin(chunk);
}

void chunk_free(struct chunk *chunk)
{
	array_free(&chunk->classes);
	array_free(&chunk->subtotals);
}

double chunk_typical_length_s(const struct chunk *chunk)
{
	double squares = 0, total_s = 0;

	array_for_each(class, &chunk->classes) {
		squares += class->length_s * class->length_s / class->calls;
		total_s += class->length_s;
	}
	return squares / total_s;
}

bool chunk_is_polled(const struct chunk *chunk)
{
	double polled_calls = 0;

	for (size_t i = 0; i < chunk->row_count; i++)
		polled_calls += chunk->subtotals.items[i].polled_calls;
	return 2 * polled_calls > chunk->span_count;
}

bool chunk_loops_within(const struct chunk *chunk, double period_s)
{
	double busy_s = 0, fast_s = 0;

	array_for_each(class, &chunk->classes)
		busy_s += class->length_s;
	array_for_each(class, &chunk->classes)
		if (busy_s < period_s * class->calls)
			fast_s += class->length_s;
	return chunk->in_loops * fast_s > busy_s / 2;
}
