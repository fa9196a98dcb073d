/* Turns GPU processes into named, timed launches. All of this is for one thread. */
#ifndef CAPTURE_CAPTURE_H
#define CAPTURE_CAPTURE_H

#include <poll.h>

#include "base/catalog.h"
#include "base/error.h"
#include "base/launch.h"
#include "base/tally.h"

#define CAPTURE_DESCRIPTORS 3

enum scope {
	SCOPE_PIDS,    /* these processes and their descendants */
	SCOPE_COMMAND, /* this process's own descendants */
	SCOPE_ALL,
};

enum probe_mode {
	PROBE_AUTO,
	PROBE_ALWAYS,
	PROBE_NEVER,
};

struct capture_options {
	enum scope scope;
	const pid_t *pids;
	size_t pid_count;
	enum probe_mode probe;
	double overhead; /* the share of a launching thread's time that tracing may take */
	bool polled_only, forced_timestamps, hip_calls;
	bool avoid_their_cpus;
	char *const *functions; /* whose calls are regions */
	size_t function_count;
	bool wants_regions;        /* from their first moment, and whatever they cost */
	const char *ranges_socket; /* that the preloaded library connects to, or NULL */
	uid_t command_user;
	const uint32_t *kfd_ids; /* for each GPU in the catalog */
};

struct capture_sink {
	void (*launches)(void *context, const struct launch *launches, size_t count);
	void (*warning)(void *context, const char *code, const char *message);
	/* From another thread, often, while a GPU on this sensor has a queue. */
	void (*activity)(void *context, uint32_t sensor, bool busy);
	void *context;
};

struct capture;

/* Adds processes, kernels and calls to the catalog as it meets them. */
struct capture *capture_start(struct catalog *catalog, const struct capture_options *options,
			      const struct capture_sink *sink, struct error *error);
void capture_free(struct capture *capture);

/* Call capture_step() when one of these is ready, or after the time that it last returned. */
void capture_descriptors(const struct capture *capture, struct pollfd *descriptors);
int64_t capture_step(struct capture *capture);

/* Every launch that started before this time has gone to the sink. */
int64_t capture_complete_ns(const struct capture *capture);
/* Whether any process in scope has a GPU open. */
bool capture_sees_gpu_use(const struct capture *capture);
/* Whether the chosen processes, and their descendants that use a GPU, have all ended. */
bool capture_is_over(const struct capture *capture);

/* Hands on the remaining launches, and the warnings that sum up the trace. */
void capture_finish(struct capture *capture);
void capture_tally(const struct capture *capture, int64_t tallies[TALLY_COUNT]);

#endif
