#include "capture/gpu_clock.h"

#include <math.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/array.h"
#include "base/clock.h"
#include "shared.h"

/* The kernel's header for this needs libdrm's, which a bare node lacks. */
struct kfd_clock_counters {
	uint64_t gpu_ticks, monotonic_raw_ns, boottime_ns, frequency;
	uint32_t gpu_id, padding;
};

#define KFD_GET_CLOCK_COUNTERS _IOWR(KFD_IOCTL_TYPE, 5, struct kfd_clock_counters)

/* The two clocks are read one after the other, so the quickest of a few tries is the closest. */
#define TRIES 3
/* Pairs come quickly at first, so that a short program gets a rate too. */
#define SHORTEST_WAIT_NS (10 * NS_PER_MS)
#define LONGEST_WAIT_NS (500 * NS_PER_MS)
#define FARTHEST_NS (86400.0 * NS_PER_S)

void gpu_clock_init(struct gpu_clock *clock)
{
	*clock = (struct gpu_clock){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void gpu_clock_add_pair(struct gpu_clock *clock, struct clock_pair pair)
{
	pthread_mutex_lock(&clock->lock);
	/* The GPU was reset. */
	if (clock->count && pair.ticks <= clock->pairs[clock->count - 1].ticks)
		clock->count = 0;
	if (clock->count == GPU_CLOCK_PAIRS)
		memmove(clock->pairs, clock->pairs + 1, --clock->count * sizeof(pair));
	clock->pairs[clock->count++] = pair;
	pthread_mutex_unlock(&clock->lock);
}

void gpu_clock_update(struct gpu_clock *clock, int kfd, uint32_t gpu_id, bool force)
{
	int64_t now_ns = clock_now_ns(), quickest_ns = INT64_MAX;
	struct clock_pair best = { 0 };

	if (now_ns < clock->due_ns && !force)
		return;
	clock->first_ns = clock->first_ns ?: now_ns;
	clock->due_ns = now_ns + CLAMP(now_ns - clock->first_ns, SHORTEST_WAIT_NS, LONGEST_WAIT_NS);
	for (int i = 0; i < TRIES; i++) {
		struct kfd_clock_counters counters = { .gpu_id = gpu_id };
		int64_t began_ns = clock_now_ns(), took_ns;

		/* The ticks are 0 for a GPU that this process may not use. */
		if (ioctl(kfd, KFD_GET_CLOCK_COUNTERS, &counters) || !counters.gpu_ticks)
			return;
		took_ns = clock_now_ns() - began_ns;
		if (took_ns < quickest_ns) {
			quickest_ns = took_ns;
			/* Our own reading stands in where the driver's is on another clock. */
			best.host_ns =
				CLAMP((int64_t)counters.boottime_ns, began_ns, began_ns + took_ns);
			best.ticks = counters.gpu_ticks;
		}
	}
	gpu_clock_add_pair(clock, best);
}

struct clock_line gpu_clock_line(struct gpu_clock *clock)
{
	struct clock_line line = { 0 };

	pthread_mutex_lock(&clock->lock);
	if (clock->count > 1) {
		line.anchor = clock->pairs[clock->count - 1];
		line.ns_per_tick = (double)(line.anchor.host_ns - clock->pairs[0].host_ns) /
				   (double)(line.anchor.ticks - clock->pairs[0].ticks);
	}
	pthread_mutex_unlock(&clock->lock);
	return line;
}

int64_t clock_line_ns(const struct clock_line *line, uint64_t ticks)
{
	double offset_ns = (double)(int64_t)(ticks - line->anchor.ticks) * line->ns_per_tick;

	if (line->ns_per_tick <= 0 || fabs(offset_ns) > FARTHEST_NS)
		return 0;
	return line->anchor.host_ns + llround(offset_ns);
}
