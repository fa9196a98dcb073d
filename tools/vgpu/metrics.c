#include "metrics.h"

#include <math.h>
#include <string.h>

#include "device.h"
#include "model.h"

#define COUNTS_PER_J 65536
/* A few days of running, and more than a float can count in single steps. */
#define FIRST_COUNT (UINT64_C(40000000) * COUNTS_PER_J)
#define FIRMWARE_TICK_NS 10
#define STALL_AFTER_NS NS_PER_S
/* The package power limit is the first bit, both on an MI200 and in the chip-independent word. */
#define THROTTLED_BY_POWER 1

/* The driver's gpu_metrics_v1_3, which no user-space header declares. */
struct table_v1_3 {
	uint16_t size;
	uint8_t format_revision;
	uint8_t content_revision;
	uint16_t edge_c, hotspot_c, memory_c, regulators_c[3];
	uint16_t gfx_activity_percent, memory_activity_percent, media_activity_percent;
	uint16_t socket_power_w;
	uint64_t energy_count;
	uint64_t system_clock_ns;
	uint16_t average_clocks_mhz[7];
	uint16_t gfx_clock_mhz, soc_clock_mhz, memory_clock_mhz, media_clocks_mhz[4];
	uint32_t throttle_status;
	uint8_t not_modelled[24];
	uint64_t firmware_ticks;
	uint16_t voltages_mv[4];
	uint64_t independent_throttle_status;
};

_Static_assert(sizeof(struct table_v1_3) == 120, "the table has no padding");
_Static_assert(offsetof(struct table_v1_3, firmware_ticks) == 96, "the layout is the driver's");

uint64_t metrics_due_ns(const struct vgpu *vgpu, int gpu)
{
	uint64_t now_ns = clock_now_ns();
	uint64_t due_ns = now_ns + vgpu->options->read_delay_us * NS_PER_US;

	if (now_ns - vgpu->start_ns >= STALL_AFTER_NS)
		due_ns += (uint64_t)(vgpu->options->stall_s[gpu] * 1e9);
	return due_ns;
}

static void fill_v1_3(const struct vgpu *vgpu, int gpu, struct table_v1_3 *table)
{
	const struct sensor *sensor = model_sensor(vgpu->model, gpu);
	bool is_primary_die = gpu % device_gpus_per_package(vgpu->options) == 0;

	/* The driver leaves all ones in what it does not fill. */
	memset(table, 0xff, sizeof(*table));
	table->size = sizeof(*table);
	table->format_revision = 1;
	table->content_revision = 3;
	table->edge_c = 40;
	table->hotspot_c = 45;
	table->memory_c = 42;
	table->gfx_activity_percent = model_is_busy(vgpu->model, gpu) ? 100 : 0;
	table->memory_activity_percent = 0;
	table->socket_power_w = is_primary_die ? lround(fmin(sensor->power_w, UINT16_MAX - 1)) : 0;
	table->energy_count =
		is_primary_die ? FIRST_COUNT + (uint64_t)(sensor->energy_j * COUNTS_PER_J) : 0;
	table->system_clock_ns = clock_now_ns();
	table->gfx_clock_mhz = DEVICE_GFX_CLOCK_MHZ;
	table->memory_clock_mhz = DEVICE_MEMORY_CLOCK_MHZ;
	table->throttle_status = model_is_capped(vgpu->model, gpu) ? THROTTLED_BY_POWER : 0;
	table->firmware_ticks = device_clock_ns(vgpu->options, sensor->step_ns) / FIRMWARE_TICK_NS;
	table->independent_throttle_status = table->throttle_status;
}

void metrics_fill(struct vgpu *vgpu, int gpu, struct metrics *table)
{
	struct table_v1_3 filled;

	vgpu_lock(vgpu);
	model_advance(vgpu->model);
	fill_v1_3(vgpu, gpu, &filled);
	vgpu_unlock(vgpu);
	memcpy(table->bytes, &filled, sizeof(filled));
	table->size = sizeof(filled);
}
