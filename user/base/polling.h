/* What the size of a polled launch's error_ns says about the kind of its error. */
#ifndef BASE_POLLING_H
#define BASE_POLLING_H

#include "base/clock.h"

/*
 * Polls come at random times, so smaller errors cancel over a kernel's calls. From this size on
 * the times are a guess, which may be wrong in the same way for every call.
 */
#define POLLING_GUESSED_NS NS_PER_MS

#endif
