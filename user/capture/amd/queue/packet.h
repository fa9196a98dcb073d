/* Decodes an AQL packet, even after the GPU has invalidated its header. */
#ifndef CAPTURE_AMD_QUEUE_PACKET_H
#define CAPTURE_AMD_QUEUE_PACKET_H

#include <stdbool.h>
#include <stdint.h>

#include "shared.h"

struct dispatch {
	uint64_t kernel_object; /* 0 for barriers and everything else that is not a kernel */
	uint64_t wait_signal; /* the address of a signal that must reach 0 before the start, or 0 */
	uint32_t grid[3];
	uint16_t workgroup[3];
	bool marks_load; /* the cache flush that ROCr sends for each code object that it loads */
	bool untimed;    /* timestamps are off, so any in the signal belong to an earlier packet */
};

/*
 * A buffer of PM4 commands may run any number of kernels, which the ring does not show. The buffer
 * counts as one kernel, whose `kernel_object` is odd and encodes the buffer's length.
 */
static inline bool is_pm4_buffer(uint64_t kernel_object)
{
	return kernel_object & 1;
}

void packet_decode(const struct aql_packet *packet, struct dispatch *dispatch);
/*
 * Returns whether the packet has the barrier bit, and so waits for the packets before it.
 * `unordered_bits` is the queue's history for this function, and starts at 0.
 */
bool packet_is_ordered(const struct aql_packet *packet, uint64_t *unordered_bits);
/* Hashes all but the header. The result is odd, and so never 0. */
uint32_t packet_body_hash(const struct aql_packet *packet);

#endif
