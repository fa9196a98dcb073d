#include "service/notes.h"

#include <string.h>

#include "base/topic.h"

#define NODE_MARK "on this node, "

static bool is_one_of(const struct warning *note, const char *const *codes)
{
	while (*codes && strcmp(note->code, *codes) != 0)
		codes++;
	return *codes;
}

static bool names_a_sensor(const struct warning *note, const struct catalog *node)
{
	array_for_each(sensor, &node->sensors) {
		if (topic_is_device(note->message, sensor->label))
			return true;
	}
	return false;
}

bool note_stands(const struct warning *note, const struct catalog *node)
{
	static const char *const codes[] = {
		"counter_disagrees",   "mig",
		"no_kernel_times",     "no_probes",
		"sensor_includes_cpu", "sensor_skipped",
		"unlisted_processes",  NULL,
	};

	/* A hidden GPU on a sensor stays. A neighbour that is a process comes and goes. */
	if (!strcmp(note->code, "unreadable_neighbour"))
		return names_a_sensor(note, node);
	return is_one_of(note, codes) && !topic_pid(note->message);
}

bool note_tells_of_unseen_work(const struct warning *note)
{
	static const char *const codes[] = { "no_queues", "unknown_gpu", "unreadable_process",
					     NULL };

	return is_one_of(note, codes);
}

void notes_add(warning_array *notes, const struct warning *note)
{
	const char *mark = topic_pid(note->message) ? "" : NODE_MARK;

	array_for_each(known, notes) {
		if (!strncmp(known->message, mark, strlen(mark)) &&
		    !strcmp(known->message + strlen(mark), note->message))
			return;
	}
	warnings_add(notes, note->code, "%s%s", mark, note->message);
}
