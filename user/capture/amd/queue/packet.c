/* Decodes AQL packets: ordinary and extended dispatches, and buffers of PM4 commands. */
#include "capture/amd/queue/packet.h"

#include <endian.h>
#include <string.h>

#include "util/array.h"

#define FORMAT_EXTENDED_DISPATCH 3
#define MAX_WORKGROUP_ITEMS 2048
#define DESCRIPTOR_ALIGNMENT 64

/* PM4 is the command processor's native format, below AQL. */
#define PM4_JUMP_HEADER 0xc0023f00
#define PM4_SIZE_MASK 0xfffff
/* One ACQUIRE_MEM command. Profilers and graphs send longer buffers. */
#define PM4_FLUSH_WORDS 8

/* A vendor packet that runs a buffer of PM4 commands. */
struct pm4_jump {
	uint32_t packet_header, header, address[2], size;
};

/* An extended dispatch stores clusters of workgroups where an ordinary one stores the grid. */
struct clusters {
	uint32_t count_x;
	uint16_t count_y, count_z;
	uint8_t size[3], unused;
};

static void decode_clusters(const struct aql_packet *packet, uint32_t grid[3])
{
	struct clusters clusters;

	memcpy(&clusters, packet->grid, sizeof(clusters));
	const uint64_t counts[3] = { clusters.count_x, clusters.count_y, clusters.count_z };

	for (int i = 0; i < 3; i++)
		grid[i] = MIN(counts[i] * clusters.size[i] * packet->workgroup[i], UINT32_MAX);
}

/*
 * Returns whether a packet with an invalid header was a dispatch, going by its body. HIP leaves
 * garbage in the reserved fields of its barriers, so two non-zero fields are not enough. The setup
 * bytes cannot be used: they share a word with the header, and may be cleared with it.
 */
static bool is_plausible(const struct dispatch *dispatch)
{
	uint64_t work_items = 1;

	for (int i = 0; i < 3; i++) {
		if (!dispatch->grid[i])
			return false;
		work_items *= dispatch->workgroup[i];
	}
	return work_items && work_items <= MAX_WORKGROUP_ITEMS &&
	       dispatch->kernel_object % DESCRIPTOR_ALIGNMENT == 0;
}

/* Returns a zeroed dispatch unless the packet runs a buffer of PM4 commands. */
static struct dispatch decode_pm4(const struct aql_packet *packet)
{
	struct pm4_jump jump;
	uint64_t words;

	memcpy(&jump, packet, sizeof(jump));
	words = jump.size & PM4_SIZE_MASK;
	if (jump.header != PM4_JUMP_HEADER ||
	    (packet->type != AQL_VENDOR && packet->type != AQL_INVALID))
		return (struct dispatch){ 0 };
	if (words <= PM4_FLUSH_WORDS)
		return (struct dispatch){ .marks_load = true };
	return (struct dispatch){ .kernel_object = words << 1 | 1 };
}

void packet_decode(const struct aql_packet *packet, struct dispatch *dispatch)
{
	bool retired = packet->type == AQL_INVALID;
	/* An ordinary dispatch has its dimensions in the first byte, and 0 in the second. */
	bool extended = packet->setup[0] == FORMAT_EXTENDED_DISPATCH &&
			(packet->type == AQL_VENDOR || (retired && packet->setup[1]));

	*dispatch = (struct dispatch){ .kernel_object = packet->kernel_object };
	memcpy(dispatch->workgroup, packet->workgroup, sizeof(dispatch->workgroup));
	if (extended) {
		decode_clusters(packet, dispatch->grid);
		dispatch->wait_signal = signal_address(packet->awaited_signal);
	} else {
		memcpy(dispatch->grid, packet->grid, sizeof(dispatch->grid));
	}
	if (!(retired ? is_plausible(dispatch) : extended || packet->type == AQL_DISPATCH))
		*dispatch = decode_pm4(packet);
	dispatch->untimed =
		(packet->completion_signal & HINT_TIMESTAMPS_MASK) == HINT_TIMESTAMPS_OFF;
}

/*
 * The GPU may clear the flags when it invalidates a header. The queue's last 64 intact headers then
 * decide. A single one without the barrier bit is ignored, since HIP begins every stream that way.
 */
bool packet_is_ordered(const struct aql_packet *packet, uint64_t *unordered_bits)
{
	bool ordered = packet->flags & AQL_FLAG_BARRIER;

	if (packet->type == AQL_INVALID && !packet->flags)
		return __builtin_popcountll(*unordered_bits) <= 1;
	*unordered_bits = *unordered_bits << 1 | !ordered;
	return ordered;
}

uint32_t packet_body_hash(const struct aql_packet *packet)
{
	uint64_t words[sizeof(*packet) / sizeof(uint64_t)], hash = 0;

	memcpy(words, packet, sizeof(words));
	/* The header and the setup bytes are the low half of the first word. */
	words[0] = le64toh(words[0]) >> 32;
#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash = (hash ^ hash >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return hash >> 32 | 1;
}
