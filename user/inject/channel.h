/*
 * How the ranges library reaches the tracer. Each process connects to the abstract socket that
 * the variable names, and sends one sealed memfd that holds a ring. After that it makes no system
 * call, never waits, and does not notice if the tracer dies.
 */
#ifndef INJECT_CHANNEL_H
#define INJECT_CHANNEL_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "shared.h"

#define CHANNEL_VARIABLE "GPUENERGY_RANGES"
#define CHANNEL_EDGES 4096

struct channel {
	_Atomic uint64_t written, dropped, taken;
	struct edge_event edges[CHANNEL_EDGES];
};

static inline socklen_t channel_address(struct sockaddr_un *address, const char *name)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "%s", name);
	return sizeof(*address);
}

/* A message of one byte and one descriptor. */
struct channel_message {
	struct msghdr header;
	struct iovec part;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static inline void channel_message_init(struct channel_message *message)
{
	*message = (struct channel_message){
		.header = { .msg_iov = &message->part,
			    .msg_iovlen = 1,
			    .msg_control = message->control,
			    .msg_controllen = sizeof(message->control) },
		.part = { &message->byte, 1 },
	};
}

#endif
