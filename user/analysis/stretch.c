#include "analysis/stretch.h"

#include <string.h>

#include "base/polling.h"

#define NONE UINT32_MAX
/* Up to this part of a class's times may be guesses, informed by the others, and still cancel. */
#define OCCASIONAL 0.2
/* Early calls are placed by durations learned from few, which can double the sum's variance. */
#define LEARNING 2

/*
 * Open addressing over indices into an array. Every launch passes through here, and there are
 * never more keys than spans, so the table need not grow.
 */
struct index {
	uint32_t *slots;
	size_t mask;
};

static bool index_init(struct index *index, size_t keys)
{
	size_t size = 2;

	while (size < 2 * keys)
		size *= 2;
	index->mask = size - 1;
	index->slots = malloc(size * sizeof(*index->slots));
	if (index->slots)
		memset(index->slots, 0xff, size * sizeof(*index->slots));
	return index->slots;
}

static uint64_t mix(uint64_t hash, uint32_t value)
{
	hash = (hash + value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static uint32_t find_class(struct stretch *stretch, struct index *index,
			   const struct class_key *key)
{
	size_t slot = mix(mix(mix(mix(mix(0, key->variant), key->kernel), key->process), key->gpu),
			  key->size);

	for (;; slot++) {
		uint32_t *id = &index->slots[slot & index->mask];

		if (*id == NONE) {
			if (!array_push(&stretch->classes, ((struct class){ .key = *key })))
				return NONE;
			return *id = stretch->classes.count - 1;
		}
		if (memcmp(&stretch->classes.items[*id].key, key, sizeof(*key)) == 0)
			return *id;
	}
}

static uint32_t find_part(struct stretch *stretch, struct index *index, uint32_t row)
{
	for (size_t slot = mix(0, row);; slot++) {
		uint32_t *id = &index->slots[slot & index->mask];

		if (*id == NONE) {
			if (!array_push(&stretch->parts, ((struct part){ .row = row })))
				return NONE;
			return *id = stretch->parts.count - 1;
		}
		if (stretch->parts.items[*id].row == row)
			return *id;
	}
}

static bool is_guessed(const struct span *span)
{
	return span->error_s >= (float)seconds(POLLING_GUESSED_NS);
}

static bool find_classes(struct stretch *stretch, struct span *spans, size_t count)
{
	struct index index;
	bool ok = index_init(&index, count);

	for (struct span *span = spans; ok && count && span < spans + count; span++) {
		double length_s = seconds(span->end_ns - span->start_ns);
		struct class *class;

		span->class = find_class(stretch, &index, &span->key);
		ok = span->class != NONE;
		if (!ok)
			break;
		class = &stretch->classes.items[span->class];
		class->calls++;
		class->length_s += length_s;
		class->length_squares += length_s * length_s;
		class->guessed_calls += is_guessed(span);
		if (!is_guessed(span))
			class->error_squares += span->error_s * span->error_s;
	}
	free(index.slots);
	return ok;
}

static void sum_time_errors(struct stretch *stretch)
{
	double longest_s = 0;

	array_for_each(class, &stretch->classes)
		longest_s = MAX(longest_s, class->length_s / class->calls);
	for (size_t i = 0; i < stretch->span_count; i++) {
		const struct span *span = &stretch->spans[i];
		const struct class *class = &stretch->classes.items[span->class];
		struct part *part = &stretch->parts.items[class->part];
		double mean_s = class->length_s / class->calls, error_s = span->error_s;
		double swapped_s = MIN(2 * error_s, longest_s);

		if (error_s == 0)
			continue;
		part->polled_calls++;
		if (is_guessed(span) && class->guessed_calls > OCCASIONAL * class->calls) {
			part->guessed_s += swapped_s;
			continue;
		}
		part->swapped_s += swapped_s;
		/* Two uniform errors; or, if it is brief, the whole error now and then. */
		error_s = MIN(error_s, MAX(mean_s, seconds(POLLING_GUESSED_NS)));
		part->time_variance +=
			LEARNING * MIN(2 * error_s * error_s / 3, 2 * error_s * mean_s);
		/* One interval more for the class, which no poll may have caught at all. */
		part->time_variance += 4 * error_s * error_s / class->calls;
	}
}

bool stretch_classify(struct stretch *stretch, struct span *spans, size_t count)
{
	struct index index;
	bool ok;

	stretch->spans = spans;
	stretch->span_count = count;
	if (!find_classes(stretch, spans, count))
		return false;
	ok = index_init(&index, stretch->classes.count);
	for (size_t i = 0; ok && i < stretch->classes.count; i++) {
		struct class *class = &stretch->classes.items[i];

		class->part = find_part(stretch, &index, class->key.row);
		ok = class->part != NONE;
	}
	free(index.slots);
	if (ok)
		sum_time_errors(stretch);
	return ok;
}

void stretch_free(struct stretch *stretch)
{
	array_free(&stretch->classes);
	array_free(&stretch->parts);
}
