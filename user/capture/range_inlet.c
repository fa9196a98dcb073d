#include "capture/range_inlet.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "inject/channel.h"

#define LIBRARY "libgpuenergy-ranges.so"
/* The library sends right after it connects. */
#define MESSAGE_WAIT_MS 200

int range_inlet_plan(struct range_inlet *inlet, struct error *error)
{
	static const char *const places[] = { "", "../lib/gpuenergy-trace/" };
	char program[PATH_MAX] = "", path[PATH_MAX + 64];

	snprintf(inlet->name, sizeof(inlet->name), "gpuenergy-trace-%d-%" PRIx64, getpid(),
		 clock_now_ns());
	if (readlink("/proc/self/exe", program, sizeof(program) - 1) <= 0)
		return error_set(error, "cannot find this program's directory: %m; mount /proc");
	*strrchr(program, '/') = 0;
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		snprintf(path, sizeof(path), "%s/%s" LIBRARY, program, places[i]);
		if (!realpath(path, inlet->library))
			continue;
		if (strpbrk(inlet->library, " :;"))
			return error_set(error,
					 "LD_PRELOAD cannot name %.800s; move it to a path without "
					 "blanks, colons or semicolons",
					 inlet->library);
		return 0;
	}
	return error_set(error, "--ranges needs " LIBRARY "; copy it from the build to %.800s",
			 program);
}

static void prepend(const char *variable, const char *item, char separator)
{
	const char *before = getenv(variable);
	char *list;

	if (!before || !*before) {
		setenv(variable, item, true);
	} else if (asprintf(&list, "%s%c%s", item, separator, before) >= 0) {
		setenv(variable, list, true);
		free(list);
	}
}

void range_inlet_export(const struct range_inlet *inlet)
{
	setenv(CHANNEL_VARIABLE, inlet->name, true);
	prepend("LD_PRELOAD", inlet->library, ':');
	/* Kokkos loads only one tool, so the user's own stays. It aborts if its old and new
	 * variables differ. */
	if (!getenv("KOKKOS_PROFILE_LIBRARY"))
		setenv("KOKKOS_TOOLS_LIBS", inlet->library, false);
}

int range_inlet_listen(const char *name, struct error *error)
{
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	socklen_t length = channel_address(&address, name);

	if (listener >= 0 && !bind(listener, (struct sockaddr *)&address, length) &&
	    !listen(listener, SOMAXCONN))
		return listener;
	error_format(error, "cannot open a socket for --ranges: %m; leave the option out");
	if (listener >= 0)
		close(listener);
	return -1;
}

static int receive_descriptor(int link)
{
	struct channel_message message;
	const struct cmsghdr *control;
	int descriptor = -1;

	channel_message_init(&message);
	/* Room for exactly one, so that the kernel closes any others. */
	message.header.msg_controllen = CMSG_LEN(sizeof(descriptor));
	poll(&(struct pollfd){ .fd = link, .events = POLLIN }, 1, MESSAGE_WAIT_MS);
	if (recvmsg(link, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1)
		return -1;
	control = CMSG_FIRSTHDR(&message.header);
	if (control && control->cmsg_type == SCM_RIGHTS &&
	    control->cmsg_len == CMSG_LEN(sizeof(descriptor)))
		memcpy(&descriptor, CMSG_DATA(control), sizeof(descriptor));
	return descriptor;
}

/* Without the seal, its owner could shrink it and make our next read a SIGBUS. */
static struct channel *map_channel(int memory)
{
	int seals = fcntl(memory, F_GET_SEALS);
	struct channel *channel;
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory, &status) ||
	    status.st_size != sizeof(*channel))
		return NULL;
	channel = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	return channel == MAP_FAILED ? NULL : channel;
}

bool range_inlet_accept(int listener, uid_t user, pid_t *pid, struct channel **channel)
{
	int link = accept4(listener, NULL, NULL, SOCK_CLOEXEC), memory = -1;
	struct ucred peer = { 0 };
	socklen_t length = sizeof(peer);

	if (link < 0)
		return false;
	/* Anyone on the node can reach an abstract socket. */
	if (!getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &length) && peer.uid == user)
		memory = receive_descriptor(link);
	*pid = peer.pid;
	*channel = memory < 0 ? NULL : map_channel(memory);
	if (memory >= 0)
		close(memory);
	close(link);
	return true;
}

uint64_t channel_drain(struct channel *channel, void (*take)(void *, struct edge_event *),
		       void *context)
{
	uint64_t taken = channel->taken, count = MIN(channel->written - taken, CHANNEL_EDGES);

	for (; count--; taken++) {
		struct edge_event edge = channel->edges[taken % CHANNEL_EDGES];

		take(context, &edge);
	}
	channel->taken = taken;
	return channel->dropped;
}

void channel_close(struct channel *channel)
{
	if (channel)
		munmap(channel, sizeof(*channel));
}
