/*
 * Writes AQL packets into a queue of the real ROCr, in the ways of ROCm releases newer than those
 * we can install. Of each six dispatches, three are raw_alpha, two raw_beta and one raw_gamma.
 * It ends by printing each kernel's name and count. See --help.
 */
#include <argp.h>
#include <err.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "raw_queue.h"

#define MAX_CHUNK 256
#define SIGNAL_COUNT (2 * MAX_CHUNK)
#define BARRIER_PERIOD 7
#define WORKGROUP_SIZE 64
#define WORKGROUPS 4
#define BARRIER_BIT (1 << HSA_PACKET_HEADER_BARRIER)
#define FORMAT_EXTENDED_DISPATCH 3

struct settings {
	long count;
	long duration_us;
	long queue_size;
	long chunk;
	bool first_index, direct, barriers, extended, signals;
	bool device_memory, vram_ring, heap_code, wait;
};

struct producer {
	const struct settings *settings;
	hsa_queue_t *queue;
	struct kernel kernels[KERNEL_COUNT];
	hsa_signal_t signals[SIGNAL_COUNT];
	hsa_signal_t done;
	long dispatches;
};

union packet {
	uint32_t first_word; /* makes the packet valid, so it is written last */
	hsa_kernel_dispatch_packet_t dispatch;
	hsa_barrier_and_packet_t barrier;
	/* It differs from a dispatch only in these first bytes. */
	struct {
		uint16_t header;
		uint8_t format;
		uint8_t setup;
		uint16_t workgroup_size[3];
		uint16_t reserved;
		uint32_t cluster_count_x;
		uint16_t cluster_count_y;
		uint16_t cluster_count_z;
		uint8_t cluster_size[3];
		uint8_t hint;
	} extended;
};

static const struct argp_option options[] = {
	{ "count", 'n', "N", 0, "Dispatches in all (1009)", 0 },
	{ "us", 'u', "US", 0, "Duration of each (20)", 0 },
	{ "queue-size", 'q', "PACKETS", 0, "Size of the ring (4096)", 0 },
	{ "chunk", 'c', "PACKETS", 0, "Packets for each doorbell, up to 256 (1)", 0 },
	{ "first-index", 'f', NULL, 0, "Ring with a chunk's first index, not its last", 0 },
	{ "direct", 'd', NULL, 0, "Write the doorbell without calling ROCr", 0 },
	{ "barriers", 'b', NULL, 0, "Make every seventh packet a barrier", 0 },
	{ "extended", 'e', NULL, 0, "Use the vendor's extended dispatch packet", 0 },
	{ "signals", 's', NULL, 0, "Give each dispatch a signal with timestamps", 0 },
	{ "device-memory", 'm', NULL, 0, "Map the ring, queue and signals from the device", 0 },
	{ "vram-ring", 'v', NULL, 0, "Put the ring in VRAM (ROCm 6.3 and later)", 0 },
	{ "heap-code", 'h', NULL, 0, "Load the kernels from a buffer, then wipe and free it", 0 },
	{ "wait", 'w', NULL, 0, "Print 'ready' once the queue exists, and wait for a line", 0 },
	{ 0 },
};

static long parse_number(const char *text, long low, long high)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (end == text || *end || value < low || value > high)
		errx(2, "'%s' is not a number from %ld to %ld", text, low, high);
	return value;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct settings *settings = state->input;
	bool *const flags[128] = {
		['f'] = &settings->first_index, ['d'] = &settings->direct,
		['b'] = &settings->barriers,    ['e'] = &settings->extended,
		['s'] = &settings->signals,     ['m'] = &settings->device_memory,
		['v'] = &settings->vram_ring,   ['h'] = &settings->heap_code,
		['w'] = &settings->wait,
	};

	if (key == 'n')
		settings->count = parse_number(text, 0, INT32_MAX);
	else if (key == 'u')
		settings->duration_us = parse_number(text, 0, UINT32_MAX / 1000);
	else if (key == 'q')
		settings->queue_size = parse_number(text, 64, 1 << 17);
	else if (key == 'c')
		settings->chunk = parse_number(text, 1, MAX_CHUNK);
	else if (key > 0 && key < 128 && flags[key])
		*flags[key] = true;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static void wait_for_zero(hsa_signal_t signal)
{
	while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
					 HSA_WAIT_STATE_BLOCKED))
		;
}

static void make_extended(union packet *packet)
{
	packet->extended.header = HSA_PACKET_TYPE_VENDOR_SPECIFIC | BARRIER_BIT;
	packet->extended.format = FORMAT_EXTENDED_DISPATCH;
	packet->extended.setup = 1;
	packet->extended.cluster_count_x = WORKGROUPS / 2;
	packet->extended.cluster_count_y = 1;
	packet->extended.cluster_count_z = 1;
	memcpy(packet->extended.cluster_size, (uint8_t[]){ 2, 1, 1 }, 3);
}

static union packet next_dispatch(struct producer *producer)
{
	static const int pattern[] = { 0, 1, 0, 2, 0, 1 };
	struct kernel *kernel = &producer->kernels[pattern[producer->dispatches % 6]];
	hsa_signal_t signal = producer->signals[producer->dispatches % SIGNAL_COUNT];
	union packet packet;

	if (signal.handle) {
		wait_for_zero(signal);
		hsa_signal_silent_store_relaxed(signal, 1);
	}
	packet.dispatch = (hsa_kernel_dispatch_packet_t){
		.header = HSA_PACKET_TYPE_KERNEL_DISPATCH | BARRIER_BIT,
		.setup = 1,
		.workgroup_size_x = WORKGROUP_SIZE,
		.workgroup_size_y = 1,
		.workgroup_size_z = 1,
		.grid_size_x = WORKGROUPS * WORKGROUP_SIZE,
		.grid_size_y = 1,
		.grid_size_z = 1,
		.kernel_object = kernel->object,
		.kernarg_address = kernel->argument,
		.completion_signal = signal,
	};
	if (producer->settings->extended)
		make_extended(&packet);
	kernel->launches++;
	producer->dispatches++;
	return packet;
}

/* The packet after the last dispatch is a barrier that signals the end. */
static union packet next_packet(struct producer *producer, uint64_t index)
{
	union packet packet = { .barrier.header = HSA_PACKET_TYPE_BARRIER_AND | BARRIER_BIT };

	if (producer->dispatches == producer->settings->count)
		packet.barrier.completion_signal = producer->done;
	else if (!producer->settings->barriers || (index + 1) % BARRIER_PERIOD)
		packet = next_dispatch(producer);
	return packet;
}

static void ring_doorbell(const struct producer *producer, uint64_t index)
{
	hsa_signal_t doorbell = producer->queue->doorbell_signal;
	const amd_signal_t *signal = (const amd_signal_t *)doorbell.handle;

	if (!producer->settings->direct)
		hsa_signal_store_screlease(doorbell, index);
	else if (signal->kind == AMD_SIGNAL_KIND_DOORBELL)
		__atomic_store_n(signal->hardware_doorbell_ptr, index, __ATOMIC_RELEASE);
	else
		errx(1, "this queue has no hardware doorbell");
}

static void write_chunk(struct producer *producer, uint64_t first, uint64_t end)
{
	const hsa_queue_t *queue = producer->queue;

	while (end - hsa_queue_load_read_index_scacquire(queue) > queue->size)
		usleep(50);
	for (uint64_t index = first; index < end; index++) {
		union packet *slot = (union packet *)queue->base_address + index % queue->size;
		union packet packet = next_packet(producer, index);

		memcpy(&slot->first_word + 1, &packet.first_word + 1,
		       sizeof(packet) - sizeof(packet.first_word));
		__atomic_store_n(&slot->first_word, packet.first_word, __ATOMIC_RELEASE);
	}
	ring_doorbell(producer, producer->settings->first_index ? first : end - 1);
}

/* Like a graph launch, it reserves the slots of several chunks before it writes any. */
static void launch_all(struct producer *producer)
{
	const struct settings *settings = producer->settings;
	uint64_t chunk = settings->chunk, left = settings->count + 1;
	uint64_t graph = chunk == 1 ? 1 : MAX(chunk, producer->queue->size / 4);

	if (settings->barriers && settings->count)
		left += (settings->count - 1) / (BARRIER_PERIOD - 1);
	while (left) {
		uint64_t count = MIN(left, graph);
		uint64_t first = hsa_queue_add_write_index_screlease(producer->queue, count);

		for (uint64_t done = 0; done < count; done += chunk)
			write_chunk(producer, first + done, first + MIN(done + chunk, count));
		left -= count;
	}
	wait_for_zero(producer->done);
}

static void set_up(struct producer *producer)
{
	const struct settings *settings = producer->settings;
	hsa_agent_t gpu;

	if (settings->device_memory)
		setenv("HSA_USERPTR_FOR_PAGED_MEM", "0", 1);
	if (settings->vram_ring)
		setenv("HSA_ALLOCATE_QUEUE_DEV_MEM", "1", 1);
	CHECK(hsa_init());
	gpu = find_gpu();
	load_kernels(gpu, producer->kernels, settings->duration_us * 1000, settings->heap_code);
	CHECK(hsa_queue_create(gpu, settings->queue_size, HSA_QUEUE_TYPE_MULTI, NULL, NULL,
			       UINT32_MAX, UINT32_MAX, &producer->queue));
	CHECK(hsa_amd_profiling_set_profiler_enabled(producer->queue, 1));
	CHECK(hsa_signal_create(1, 0, NULL, &producer->done));
	for (int i = 0; settings->signals && i < SIGNAL_COUNT; i++)
		CHECK(hsa_signal_create(0, 0, NULL, &producer->signals[i]));

	if (settings->device_memory || settings->vram_ring)
		require_device_mapping("the ring", producer->queue->base_address);
	if (settings->device_memory) {
		require_device_mapping("the queue", producer->queue);
		require_device_mapping("signals", (void *)producer->queue->doorbell_signal.handle);
	}
}

static void tear_down(const struct producer *producer)
{
	CHECK(hsa_queue_destroy(producer->queue));
	CHECK(hsa_signal_destroy(producer->done));
	for (int i = 0; producer->settings->signals && i < SIGNAL_COUNT; i++)
		CHECK(hsa_signal_destroy(producer->signals[i]));
	CHECK(hsa_shut_down());
}

int main(int argc, char **argv)
{
	struct settings settings = {
		.count = 1009, .duration_us = 20, .queue_size = 4096, .chunk = 1
	};
	struct producer producer = { .settings = &settings };

	argp_parse(&(struct argp){ .options = options, .parser = parse_option }, argc, argv, 0,
		   NULL, &settings);
	if (settings.chunk > settings.queue_size)
		errx(2, "a chunk must fit in the queue");
	set_up(&producer);
	if (settings.wait) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	launch_all(&producer);
	for (int i = 0; i < KERNEL_COUNT; i++)
		printf("%s %ld\n", producer.kernels[i].name, producer.kernels[i].launches);
	tear_down(&producer);
	return 0;
}
