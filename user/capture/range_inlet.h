/* The tracer's side of --ranges: it has the library loaded, and takes in the channels it opens. */
#ifndef CAPTURE_RANGE_INLET_H
#define CAPTURE_RANGE_INLET_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "shared.h"

struct channel;

struct range_inlet {
	char library[PATH_MAX];
	char name[64]; /* of the socket */
};

/* Finds the library and chooses a name. */
int range_inlet_plan(struct range_inlet *inlet, struct error *error);
/* In the child that will run the command. */
void range_inlet_export(const struct range_inlet *inlet);

/* A listening socket, or -1. */
int range_inlet_listen(const char *name, struct error *error);
/* False when no one else is waiting. The channel is NULL if the caller sent no sound one. */
bool range_inlet_accept(int listener, uid_t user, pid_t *pid, struct channel **channel);

/* Returns how many edges the writer has had to drop, in all. Their ids are its own namespace's. */
uint64_t channel_drain(struct channel *channel, void (*take)(void *, struct edge_event *),
		       void *context);
void channel_close(struct channel *channel);

#endif
