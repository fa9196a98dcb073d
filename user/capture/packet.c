#include "capture/packet.h"

#include <string.h>

#include "base/array.h"

#define FORMAT_EXTENDED_DISPATCH 3

/* An extended dispatch has these in place of the grid: clusters of workgroups. */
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

struct dispatch packet_decode(const struct aql_packet *packet)
{
	/* An ordinary dispatch has its number of dimensions in the first byte and 0 in the second.
	 */
	bool extended = packet->setup[0] == FORMAT_EXTENDED_DISPATCH &&
			(packet->type == AQL_VENDOR || packet->setup[1]);
	/* No other kind of packet has both of these. */
	bool has_kernel = packet->workgroup[0] && packet->kernel_object;
	struct dispatch dispatch = { .kernel_object = packet->kernel_object };

	if (!has_kernel || (packet->type != AQL_DISPATCH && packet->type != AQL_INVALID &&
			    !(packet->type == AQL_VENDOR && extended)))
		return (struct dispatch){ 0 };
	memcpy(dispatch.workgroup, packet->workgroup, sizeof(dispatch.workgroup));
	if (extended && packet->type != AQL_DISPATCH)
		decode_clusters(packet, dispatch.grid);
	else
		memcpy(dispatch.grid, packet->grid, sizeof(dispatch.grid));
	return dispatch;
}
