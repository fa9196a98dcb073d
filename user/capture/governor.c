/*
 * A token bucket. Time earns credit at the budget's rate and every probed launch spends some, so
 * a burst that an idle spell has paid for stays probed, and the long-run cost stays in budget
 * however the process alternates.
 */
#include "capture/governor.h"

#include "base/array.h"
#include "base/clock.h"

/* The bucket holds this much time's earnings; the rate is also judged over this long. */
#define WINDOW_NS (500 * NS_PER_MS)
/* The probe returns only well below the limit, or a process near it would make it flap. */
#define RETURN_SHARE 0.5

struct governor governor_start(double budget, double launch_cost_ns, int64_t now_ns)
{
	return (struct governor){
		.budget = budget,
		.launch_cost_ns = launch_cost_ns,
		.credit_ns = budget * WINDOW_NS,
		.probing = true,
		.updated_ns = now_ns,
	};
}

void governor_update(struct governor *governor, uint64_t packets, int64_t now_ns)
{
	double full_ns = governor->budget * WINDOW_NS;
	double cost_ns =
		governor->probing ? (packets - governor->packets) * governor->launch_cost_ns : 0;
	double earned_ns = (now_ns - governor->updated_ns) * governor->budget;
	int64_t window_ns = now_ns - governor->window_ns;

	governor->spent_ns += cost_ns;
	governor->credit_ns = MIN(governor->credit_ns + earned_ns, full_ns) - cost_ns;
	governor->packets = packets;
	governor->updated_ns = now_ns;
	if (governor->probing) {
		governor->probing = governor->credit_ns > 0;
	} else if (window_ns >= WINDOW_NS) {
		cost_ns = (packets - governor->window_packets) * governor->launch_cost_ns;
		governor->probing = governor->credit_ns >= full_ns &&
				    cost_ns <= RETURN_SHARE * governor->budget * window_ns;
	} else {
		return;
	}
	governor->window_ns = now_ns;
	governor->window_packets = packets;
}

uint64_t governor_limit(const struct governor *governor)
{
	return governor->packets +
	       (uint64_t)(MAX(governor->credit_ns, 0) / governor->launch_cost_ns);
}
