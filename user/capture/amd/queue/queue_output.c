/* Checks hardware timestamps, chooses between them and polled times, and builds the launches. */
#include "capture/amd/queue/queue_output.h"

#include <string.h>

#include "util/clock.h"

/* How far a converted timestamp may lie outside the bounds that the host's clock gives. */
#define CLOCK_TOLERANCE_NS (100 * NS_PER_US)
/* Launches of a background queue are merged across shorter gaps, which its polls cannot resolve. */
#define BACKGROUND_GAP_NS (2 * NS_PER_MS)
/* The kind of a lost packet, which is assumed to have taken time like a kernel. */
#define KIND_LOST 1

uint64_t queue_output_kind(const struct inflight_entry *entry)
{
	const struct dispatch *dispatch = &entry->dispatch;
	uint64_t items = (uint64_t)dispatch->grid[0] * dispatch->grid[1] * dispatch->grid[2];

	if (entry->state != ENTRY_READ)
		return KIND_LOST;
	return dispatch->kernel_object ? dispatch->kernel_object << 6 | __builtin_clzll(items | 1)
				       : 0;
}

static void set_hardware_times(struct queue_output *output, const struct clock_line *line,
			       struct inflight_entry *entry, struct timed_packet *packet)
{
	int64_t start_ns, end_ns;
	bool plausible;

	if (!inflight_has_ticks(entry) || line->ns_per_tick <= 0)
		return;
	start_ns = clock_line_ns(line, entry->start_ticks);
	end_ns = clock_line_ns(line, entry->end_ticks);
	plausible = start_ns > 0 && end_ns > 0 &&
		    start_ns + CLOCK_TOLERANCE_NS >= entry->earliest_ns &&
		    end_ns - CLOCK_TOLERANCE_NS <= entry->ticks_read_ns;
	output->timestamps++;
	if (!plausible) {
		entry->start_ticks = 0;
		output->bad_timestamps++;
		output->context->poll_batch->losses[LOSS_BAD_TIMESTAMP] +=
			output->spec->polled->in_scope;
		return;
	}
	/*
	 * If many timestamps are impossible, the clock is off, and the plausible ones are wrong
	 * too.
	 */
	if (output->bad_timestamps < 8 || output->bad_timestamps * 4 < output->timestamps) {
		packet->anchor_start_ns = start_ns;
		packet->anchor_end_ns = end_ns;
	}
}

void queue_output_prepare(struct queue_output *output, struct inflight_entry *entries,
			  struct timed_packet *packets, size_t count)
{
	struct clock_line line = gpu_clock_line(&output->context->clocks[output->spec->gpu]);

	for (size_t i = 0; i < count; i++) {
		packets[i] = (struct timed_packet){ .kind = queue_output_kind(&entries[i]),
						    .unordered = entries[i].state == ENTRY_READ &&
								 !entries[i].ordered,
						    .submit_ns = entries[i].submit_ns };
		/*
		 * The doorbell of a packet that waits for a signal does not say when it could
		 * start.
		 */
		if (entries[i].dispatch.wait_signal)
			packets[i].submit_ns = 0;
		/* A barrier packet without the bit does not wait for the kernels before it. */
		if (packets[i].kind || !packets[i].unordered)
			set_hardware_times(output, &line, &entries[i], &packets[i]);
	}
}

/* Two kernels that the polls put end to end stay so, at the hardware time of their boundary. */
void queue_output_align(const struct queue_output *output, const struct inflight_entry *entries,
			struct timed_packet *packets, size_t count)
{
	for (size_t i = 1; i < count && !output->context->polled_only; i++) {
		struct timed_packet *first = &packets[i - 1], *second = &packets[i];
		bool touch = first->end_ns == second->start_ns;

		if (!first->kind || !second->kind || !entries[i].ordered)
			continue;
		if (first->anchor_end_ns && !second->anchor_end_ns &&
		    ((touch && entries[i - 1].ordered) ||
		     second->start_ns < first->anchor_end_ns)) {
			second->start_ns = first->anchor_end_ns;
			second->end_ns = MAX(second->end_ns, second->start_ns);
		} else if (second->anchor_end_ns && !first->anchor_end_ns &&
			   (touch || first->end_ns > second->anchor_start_ns)) {
			first->end_ns = second->anchor_start_ns;
			first->start_ns = MIN(first->start_ns, first->end_ns);
		}
	}
}

static void merge_last_two(struct poll_batch *batch)
{
	struct raw_launch *raw = &batch->launches.items[batch->launches.count - 1], *last = raw - 1;

	if (last->kernel_object || last->copy_name ||
	    last->launch.queue_address != raw->launch.queue_address ||
	    last->launch.process != raw->launch.process ||
	    raw->launch.start_ns - last->launch.end_ns > BACKGROUND_GAP_NS)
		return;
	last->launch.end_ns = MAX(last->launch.end_ns, raw->launch.end_ns);
	last->launch.error_ns = MAX(last->launch.error_ns, raw->launch.error_ns);
	batch->launches.count--;
}

/* Fills in a zeroed launch, but for its start, end and submit times. */
static void describe(const struct queue_output *output, uint64_t index,
		     const struct inflight_entry *entry, struct raw_launch *raw)
{
	struct launch *launch = &raw->launch;

	raw->kernel_object = entry->dispatch.kernel_object;
	raw->api = entry->api;
	raw->doorbell_ns = entry->submit_ns;
	raw->has_signal = entry->signal;
	raw->in_rocrs_queue = output->loads_code;
	launch->packet = index;
	launch->queue_address = output->spec->address;
	launch->process = output->spec->polled->id;
	launch->gpu = output->spec->gpu;
	launch->queue = output->number;
	launch->thread = entry->thread;
	launch->timing = TIMING_POLLED;
	memcpy(launch->grid, entry->dispatch.grid, sizeof(launch->grid));
	memcpy(launch->workgroup, entry->dispatch.workgroup, sizeof(launch->workgroup));
}

void queue_output_launch(struct queue_output *output, const struct inflight *inflight,
			 uint64_t index, struct timed_packet *packet)
{
	const struct inflight_entry *entry = inflight_get(inflight, index);
	bool may_overlap = unordered_adjust(&output->unordered, inflight, index,
					    output->context->polled_only, packet);
	struct poll_batch *batch = output->context->poll_batch;
	size_t place = batch->launches.count;
	struct raw_launch *raw = array_slot(&batch->launches, place);
	struct launch *launch;

	if (!raw) {
		batch->losses[LOSS_BACKLOG]++;
		return;
	}
	describe(output, index, entry, raw);
	launch = &raw->launch;
	if (!timing_check_failed(packet->timing_check))
		raw->polled_duration_ns = packet->end_ns - packet->start_ns;
	launch->start_ns = packet->start_ns;
	launch->end_ns = packet->end_ns;
	launch->submit_ns = entry->submit_ns ?: entry->earliest_ns ? packet->published_ns : 0;
	if (!entry->submit_ns && index < output->waited_end)
		launch->submit_ns = entry->earliest_ns;
	launch->error_ns = packet->error_ns;
	launch->timing_check = packet->timing_check;
	if (packet->anchor_end_ns && !output->context->polled_only) {
		launch->start_ns = packet->anchor_start_ns;
		launch->end_ns = packet->anchor_end_ns;
		launch->error_ns = 0;
		launch->timing = TIMING_HARDWARE;
		launch->timing_check = TIMING_CHECK_PASSED;
	} else if (may_overlap) {
		launch->timing_check = launch->timing_check == TIMING_CHECK_PASSED
					       ? TIMING_CHECK_UNORDERED
					       : launch->timing_check;
		batch->losses[LOSS_UNORDERED] += output->spec->polled->in_scope;
	}
	/* The GPU may start a packet on another thread's doorbell, before its own. */
	launch->submit_ns = MIN(launch->submit_ns, launch->start_ns);
	output->kernel_start_ns = launch->start_ns;
	output->kernel_end_ns = launch->end_ns;
	output->timed_in_a_row = launch->timing == TIMING_HARDWARE ? output->timed_in_a_row + 1 : 0;
	if (output->background)
		raw->kernel_object = 0;
	if (output->background && place)
		merge_last_two(batch);
}

void queue_output_part(const struct queue_output *output,
		       const struct poll_timing_position *position,
		       const struct inflight_entry *entry, int64_t start_ns, int64_t end_ns)
{
	struct raw_launch part = { 0 };

	describe(output, position->unfinished, entry, &part);
	part.launch.start_ns = start_ns;
	part.launch.end_ns = end_ns;
	part.launch.submit_ns = entry->submit_ns ?: entry->earliest_ns;
	part.launch.error_ns = position->certain ? 0 : end_ns - start_ns;
	part.launch.timing_check = position->timing_check;
	(void)array_push(&output->context->poll_batch->running, part);
}

void queue_output_count_lost(const struct queue_output *output, uint64_t packets)
{
	/* The count comes from the untrusted process, and must not overflow the trace's total. */
	if (!output->background)
		output->context->poll_batch->losses[LOSS_LAPPED] += MIN(packets, UINT32_MAX);
}
