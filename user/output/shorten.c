/*
 * A name that is too long first loses its return type and parameters, then its tail. Labels that
 * now look alike give up part of their head to show the place where their names first differ:
 *
 *	Cijk_Ailk_Bjlk_DB_M..GRVW2_GSU1_ISA..
 *
 * That repeats a few times, as the ones that still look alike differ further on. Any left after
 * that get their row's number.
 */
#include "output/shorten.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

#define GAP ".."
#define GAP_LENGTH (sizeof(GAP) - 1)
#define ROUNDS 8

struct label {
	const char *name; /* without "void " if it is too long */
	size_t row, length, stem_length;
	size_t marks[2], mark_count; /* places in the name that must show, ascending */
	char *text;
};

static size_t character_start(const char *name, size_t at)
{
	while (at && (name[at] & 0xc0) == 0x80)
		at--;
	return at;
}

/* The length without a final parameter list. */
static size_t stem_length(const char *name, size_t length)
{
	int depth = 0;

	if (!length || name[length - 1] != ')')
		return length;
	for (size_t i = length - 1; i > 0; i--) {
		depth += (name[i] == ')') - (name[i] == '(');
		if (!depth)
			return i;
	}
	return length;
}

/* Backs up to the start of the word, if that is near. */
static size_t word_start(const char *name, size_t at, size_t reach)
{
	size_t start = at;

	while (start && at - start < reach && isalnum((unsigned char)name[start - 1]))
		start--;
	return character_start(name, start);
}

static void render(struct label *label, size_t width)
{
	size_t end = label->mark_count && label->marks[label->mark_count - 1] >= label->stem_length
			     ? label->length
			     : label->stem_length;
	size_t from = 0;
	char *out = label->text;

	if (label->length <= width)
		end = label->length;
	for (size_t i = 0; i < label->mark_count; i++) {
		size_t room = width - (out - label->text);
		size_t share = room / (label->mark_count - i + 1);
		size_t next = word_start(label->name, label->marks[i], share / 2);
		size_t kept;

		if (end - from <= room || next <= from + share)
			continue;
		/* A short tail leaves its room to the piece before it. */
		if (i + 1 == label->mark_count && end - next < room - share)
			share = room - (end - next);
		kept = character_start(label->name + from, share - GAP_LENGTH);
		out = stpcpy(mempcpy(out, label->name + from, kept), GAP);
		from = next;
	}
	width -= out - label->text;
	if (end - from <= width)
		*(char *)mempcpy(out, label->name + from, end - from) = '\0';
	else
		memcpy(mempcpy(out, label->name + from,
			       character_start(label->name + from, width - GAP_LENGTH)),
		       GAP, sizeof(GAP));
}

static int compare_labels(const void *left, const void *right)
{
	const struct label *a = left, *b = right;

	return strcmp(a->text, b->text) ?: strcmp(a->name, b->name) ?: (a->row > b->row) - (a->row < b->row);
}

static void add_mark(struct label *label, size_t at)
{
	while (label->mark_count && label->marks[label->mark_count - 1] >= at)
		label->mark_count--;
	if (label->mark_count == ARRAY_SIZE(label->marks))
		label->marks[0] = label->marks[--label->mark_count];
	label->marks[label->mark_count++] = at;
}

static void add_number(struct label *label, size_t width)
{
	char number[24];
	size_t length = snprintf(number, sizeof(number), " #%zu", label->row + 1);
	size_t at = character_start(label->text, MIN(strlen(label->text), width - length));

	memcpy(label->text + at, number, length + 1);
}

/* Works on each group of labels that look alike. Returns whether there was any. */
static bool tell_apart(struct label *labels, size_t count, size_t width, bool by_number)
{
	bool found = false;

	qsort(labels, count, sizeof(*labels), compare_labels);
	for (size_t first = 0, end; first < count; first = end) {
		const char *a = labels[first].name, *b;
		size_t common = 0;

		for (end = first + 1; end < count && !strcmp(labels[end].text, labels[first].text);)
			end++;
		if (end - first == 1)
			continue;
		found = true;
		/* The group is sorted by name, so its ends differ the earliest. */
		for (b = labels[end - 1].name; a[common] && a[common] == b[common];)
			common++;
		for (size_t i = first; i < end; i++) {
			if (by_number) {
				add_number(&labels[i], width);
			} else {
				add_mark(&labels[i], common);
				render(&labels[i], width);
			}
		}
	}
	return found;
}

int shorten_names(char **names, size_t count, size_t width)
{
	struct label *labels = calloc(count + 1, sizeof(*labels));
	size_t made = 0;

	if (!labels)
		return -1;
	for (; made < count; made++) {
		struct label *label = &labels[made];
		const char *name = names[made];

		if (strlen(name) > width && !strncmp(name, "void ", 5))
			name += 5;
		*label = (struct label){ .name = name, .row = made, .length = strlen(name) };
		label->stem_length = stem_length(name, label->length);
		label->text = malloc(width + 1);
		if (!label->text)
			break;
		render(label, width);
	}
	for (int round = 0; made == count && round <= ROUNDS; round++) {
		if (!tell_apart(labels, count, width, round == ROUNDS))
			break;
	}
	for (size_t i = 0; i < made; i++) {
		free(made == count ? names[labels[i].row] : labels[i].text);
		if (made == count)
			names[labels[i].row] = labels[i].text;
	}
	free(labels);
	return made == count ? 0 : -1;
}
