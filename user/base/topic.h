/* What a warning is about. Warnings are stored as text alone, so that is read from their text. */
#ifndef BASE_TOPIC_H
#define BASE_TOPIC_H

#include <stdbool.h>
#include <stdint.h>

/* The process that it names first, as "PID n", before any text of that process's own; or 0. */
uint32_t topic_pid(const char *message);

/* Whether it names this very sensor or GPU. One about a process, which may quote it, never does. */
bool topic_is_device(const char *message, const char *label);

#endif
