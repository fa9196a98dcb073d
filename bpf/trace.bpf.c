/*
 * The kernel's side of the tracer. It needs nothing newer than the ring buffer, no kprobes and no
 * BTF for amdgpu, which sites often build without.
 *
 * User space can read a ring from outside. These programs add what it cannot see from there: who
 * rang a doorbell and when, new processes and queues without searching for them, and the last
 * packets and code objects of a process that is gone before the next poll.
 */
#include <asm/ptrace.h>
#include <asm/unistd.h>
#include <linux/bpf.h>
#include <linux/ioctl.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "kernel_types.h"
#include "shared.h"

#define MAX_PID_NAMESPACE_DEPTH 32
/* What a queue can take in while the poller is held up for a millisecond or two. */
#define MAX_LAST_PACKETS 2048
#define LINKS_PER_CALL 128
#define EDGE_BUFFER_BYTES (2 << 20)
#define GUESS_BITS 10
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct settings settings = {};

__u64 dropped_notices, dropped_packets, dropped_edges;
__u64 guessed_queues[1 << GUESS_BITS];

/* The HIP call that a thread entered last. */
struct call {
	__u64 entry, stack, return_address;
};

#define MAP(name, kind, entries, value_type)                                                       \
	struct {                                                                                   \
		__uint(type, kind);                                                                \
		__uint(max_entries, entries);                                                      \
		__type(key, __u32);                                                                \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

#define RING_BUFFER(name, bytes)                                                                   \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_RINGBUF);                                                \
		__uint(max_entries, bytes);                                                        \
	} name SEC(".maps")

MAP(processes, BPF_MAP_TYPE_LRU_HASH, 1024, struct process_queues);
MAP(loaders, BPF_MAP_TYPE_LRU_HASH, 1024, struct loader);
/* The chosen processes and their descendants, which a parent's exit would hide in /proc. */
MAP(family, BPF_MAP_TYPE_LRU_HASH, 16384, __u8);
MAP(calls, BPF_MAP_TYPE_LRU_HASH, 4096, struct call);
RING_BUFFER(notices, 1 << 20);
RING_BUFFER(packets, 4 << 20);
RING_BUFFER(edges, EDGE_BUFFER_BYTES);

static const struct process_queues no_queues = {};

#define read_user(destination, address)                                                            \
	bpf_probe_read_user(destination, sizeof(*(destination)), (const void *)(address))

/* A thread's id in the tracer's PID namespace, or 0 if it has none there. */
static __u32 visible_id(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	unsigned int depth = BPF_CORE_READ(pid, level);
	const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);

	for (unsigned int level = 0; level <= depth && level < MAX_PID_NAMESPACE_DEPTH; level++) {
		struct upid *number = (void *)(numbers + level * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline __u32 process_of(struct task_struct *task)
{
	return settings.pid_namespace ? visible_id(BPF_CORE_READ(task, group_leader))
				      : BPF_CORE_READ(task, tgid);
}

static __always_inline __u32 current_process(void)
{
	return settings.pid_namespace ? process_of((void *)bpf_get_current_task())
				      : bpf_get_current_pid_tgid() >> 32;
}

static __always_inline __u32 current_thread(void)
{
	return settings.pid_namespace ? visible_id((void *)bpf_get_current_task())
				      : (__u32)bpf_get_current_pid_tgid();
}

static __always_inline void *reserve(void *ring, __u64 size, __u32 type, __u64 *dropped)
{
	struct event_header *event = bpf_ringbuf_reserve(ring, size, 0);

	if (!event) {
		__sync_fetch_and_add(dropped, 1);
		return NULL;
	}
	event->time_ns = bpf_ktime_get_boot_ns();
	event->type = type;
	event->pid = current_process();
	return event;
}

static __always_inline __u64 slot_address(__u64 ring, __u32 size, __u64 index)
{
	return ring + (index & (size - 1)) * sizeof(struct aql_packet);
}

static __always_inline struct packet_event *
reserve_packet(__u32 type, __u64 queue, const struct rocr_queue_head *head, __u64 index)
{
	struct packet_event *event =
		reserve(&packets, type == EVENT_PACKET ? sizeof(*event) : SHORT_EVENT_BYTES, type,
			&dropped_packets);

	if (!event)
		return NULL;
	event->queue = queue;
	event->queue_id = head->id;
	event->index = index;
	event->write_index = head->write_index;
	return event;
}

/*
 * A call is still under way while its return address is in place above us. That spares a return
 * probe, which costs more and has crashed processes that run under seccomp.
 */
static __always_inline __u64 call_under_way(__u32 thread, __u64 stack)
{
	struct call *call = bpf_map_lookup_elem(&calls, &thread);
	__u64 return_address;

	if (!call || stack >= call->stack || read_user(&return_address, call->stack))
		return 0;
	return return_address == call->return_address ? call->entry : 0;
}

SEC("uprobe")
int on_hip_call(struct pt_regs *registers)
{
	struct call call = { .entry = PT_REGS_IP(registers), .stack = PT_REGS_SP(registers) };
	__u32 thread = current_thread();

	read_user(&call.return_address, call.stack);
	bpf_map_update_elem(&calls, &thread, &call, BPF_ANY);
	return 0;
}

/* Half the size of the whole, which nested calls have no stack for. */
struct queue_view {
	struct rocr_queue_head head;
	__u64 read_index;
	__u32 read_index_offset;
};

static __always_inline bool read_queue(struct queue_view *queue, __u64 address)
{
	return !read_user(&queue->head, address) &&
	       !bpf_probe_read_user(&queue->read_index, sizeof(*queue) - sizeof(queue->head),
				    (const void *)(address + ROCR_READ_INDEX_OFFSET)) &&
	       queue->read_index_offset == ROCR_READ_INDEX_OFFSET;
}

/* Global functions are verified once, however often a loop calls them. */
__noinline int send_packet(__u64 address, __u64 index)
{
	struct packet_event *event;
	struct rocr_signal signal;
	struct queue_view queue;

	if (!read_queue(&queue, address))
		return -1;
	event = reserve_packet(EVENT_PACKET, address, &queue.head, index);
	if (!event)
		return -1;
	if (read_user(&event->packet, slot_address(queue.head.ring, queue.head.size, index))) {
		bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
		return -1;
	}
	event->ring.read_index = queue.read_index;
	event->ring.size = queue.head.size;
	event->end_ticks = 0;
	if (event->packet.completion_signal &&
	    !read_user(&signal, event->packet.completion_signal) && signal.kind == SIGNAL_USER) {
		event->signal_value = signal.value;
		event->start_ticks = signal.start_ticks;
		event->end_ticks = signal.end_ticks;
	}
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	return 0;
}

/*
 * The queue that a signal is the doorbell of, or 0. Each read of user memory adds a tenth to the
 * cost of the probe, so the last answer is tried first; the queue itself says if it still holds.
 */
static __always_inline __u64 find_queue(__u64 handle, struct rocr_queue_head *head)
{
	__u64 *guess = &guessed_queues[(handle * GOLDEN_RATIO) >> (64 - GUESS_BITS)];
	__u64 queue = *guess;
	struct rocr_signal signal;

	if (queue && !read_user(head, queue) && head->doorbell == handle)
		return queue;
	if (read_user(&signal, handle) ||
	    (signal.kind != SIGNAL_DOORBELL && signal.kind != SIGNAL_LEGACY_DOORBELL) ||
	    read_user(head, signal.queue))
		return 0;
	*guess = signal.queue;
	return signal.queue;
}

/* hsa_signal_store_*(signal, value). For a doorbell, the value is the index of a packet. */
SEC("uprobe")
int on_signal_store(struct pt_regs *registers)
{
	__u64 index = PT_REGS_PARM2(registers), queue, lag;
	struct rocr_queue_head head;
	struct packet_event *event;
	__u8 next_type = AQL_INVALID;

	queue = find_queue(PT_REGS_PARM1(registers), &head);
	if (!queue)
		return 0;
	event = reserve_packet(EVENT_DOORBELL, queue, &head, index);
	if (!event)
		return 0;
	if (head.write_index > index + 1)
		read_user(&next_type, slot_address(head.ring, head.size, index + 1));
	event->doorbell.next_is_published = next_type != AQL_INVALID;
	event->doorbell.thread = current_thread();
	event->doorbell.api =
		settings.hip_calls ? call_under_way(event->doorbell.thread, PT_REGS_SP(registers))
				   : 0;
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);

	/* The packet is left to the ring reader. If that is far behind, save what it would lose. */
	lag = head.size / 2;
	if (index >= lag &&
	    bpf_ringbuf_query(&packets, BPF_RB_AVAIL_DATA) >= lag * SHORT_EVENT_BYTES)
		send_packet(queue, index - lag);
	return 0;
}

__noinline __u64 skip_links(__u64 link)
{
	for (int i = 0; i < LINKS_PER_CALL; i++) {
		__u64 next;

		if (read_user(&next, link + __builtin_offsetof(struct rocr_link, next)) || !next)
			break;
		link = next;
	}
	return link;
}

/* ROCr calls this before and after it changes its list, and appends what it loads. */
SEC("uprobe")
int on_loader_change(struct pt_regs *registers)
{
	__u32 pid = current_process();
	struct loader *loader = bpf_map_lookup_elem(&loaders, &pid);
	struct code_object_event *event;
	struct rocr_debug debug;
	struct rocr_link link;
	__u64 last, added;

	if (!loader || read_user(&debug, loader->debug))
		return 0;
	added = loader->adding;
	loader->adding = debug.state == LOADER_ADDING;
	if (!added || debug.state != LOADER_CONSISTENT)
		return 0;
	last = debug.first;
	for (int i = 0; i < MAX_CODE_OBJECTS / LINKS_PER_CALL; i++) {
		__u64 further = skip_links(last);

		if (further == last)
			break;
		last = further;
	}
	if (read_user(&link, last))
		return 0;
	event = reserve(&notices, sizeof(*event), EVENT_CODE_OBJECT, &dropped_notices);
	if (!event)
		return 0;
	event->base = link.base;
	if (bpf_probe_read_user_str(event->uri, sizeof(event->uri), (const void *)link.uri) < 0)
		event->uri[0] = 0;
	bpf_ringbuf_submit(event, 0);
	return 0;
}

/* A narrower `place` is checked in one register and used from another, which Linux 6.1 refuses. */
__noinline int send_ring_tail(__u32 pid, __u64 place)
{
	struct process_queues *process = bpf_map_lookup_elem(&processes, &pid);
	struct packet_event *event;
	struct queue_view queue;
	__u64 address, index, end, room;

	if (!process || place >= MAX_PROCESS_QUEUES)
		return 0;
	address = process->queues[place].address;
	if (!address)
		return 0;
	if (!read_queue(&queue, address)) {
		process->queues[place].address = 0;
		return 0;
	}
	/* Other threads may still launch: stay clear of the slots that they would reuse next. */
	room = queue.head.size - queue.head.size / 8;
	if (room > MAX_LAST_PACKETS)
		room = MAX_LAST_PACKETS;
	end = queue.head.write_index;
	index = process->queues[place].copied;
	if (index + room < end)
		index = end - room;
	for (int i = 0; i < MAX_LAST_PACKETS && index + i < end; i++) {
		if (send_packet(address, index + i))
			return 0;
	}
	/* The last packet read may still have been running. */
	process->queues[place].copied = queue.read_index ? queue.read_index - 1 : 0;
	event = reserve_packet(EVENT_LAST_STATE, address, &queue.head, end);
	if (!event)
		return 0;
	event->ring.read_index = queue.read_index;
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	return 0;
}

/* DESTROY_QUEUE names its queue by a number that only the driver knows, so send them all. */
static __always_inline void send_ring_tails(__u32 pid)
{
	if (!bpf_map_lookup_elem(&processes, &pid))
		return;
	for (__u64 place = 0; place < MAX_PROCESS_QUEUES; place++)
		send_ring_tail(pid, place);
}

__noinline int remember_queue(__u32 pid, __u64 address)
{
	struct process_queues *process = bpf_map_lookup_elem(&processes, &pid);

	if (!process)
		return 0;
	for (int i = 0; i < MAX_PROCESS_QUEUES; i++) {
		if (process->queues[i].address == address)
			process->queues[i].address = 0;
	}
	for (int i = 0; i < MAX_PROCESS_QUEUES; i++) {
		if (!process->queues[i].address) {
			process->queues[i].address = address;
			process->queues[i].copied = 0;
			break;
		}
	}
	return 0;
}

static __always_inline void send_notice(__u32 type, __u64 queue, __u32 gpu_id)
{
	struct kfd_event *event = reserve(&notices, sizeof(*event), type, &dropped_notices);
	__u32 pid;

	if (!event)
		return;
	pid = event->event.pid;
	event->queue = queue;
	event->gpu_id = gpu_id;
	event->uid = (__u32)bpf_get_current_uid_gid();
	event->in_family = bpf_map_lookup_elem(&family, &pid) != NULL;
	bpf_get_current_comm(event->command, sizeof(event->command));
	bpf_ringbuf_submit(event, 0);
}

/* Other drivers use the same ioctl type. */
static __always_inline bool is_kfd(__u32 descriptor)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file **files = BPF_CORE_READ(table, fd);
	struct file *file;
	struct inode *inode;

	if (descriptor >= BPF_CORE_READ(table, max_fds) ||
	    bpf_probe_read_kernel(&file, sizeof(void *), files + descriptor))
		return false;
	inode = BPF_CORE_READ(file, f_inode);
	if (settings.kfd_device)
		return BPF_CORE_READ(inode, i_rdev) == settings.kfd_device;
	return BPF_CORE_READ(inode, i_ino) == settings.kfd_inode &&
	       BPF_CORE_READ(inode, i_sb, s_dev) == settings.kfd_filesystem;
}

static __always_inline void on_ioctl(const struct pt_regs *registers)
{
	struct kfd_create_queue queue;
	__u64 command, descriptor, argument, address;
	__u32 number, pid;

	bpf_probe_read_kernel(&command, sizeof(command), &registers->rsi);
	number = _IOC_NR(command);
	if (_IOC_TYPE(command) != KFD_IOCTL_TYPE || number < KFD_GET_VERSION ||
	    number > KFD_DESTROY_QUEUE)
		return;
	bpf_probe_read_kernel(&descriptor, sizeof(descriptor), &registers->rdi);
	pid = current_process();
	if (!pid || pid == settings.tracer_pid || !is_kfd(descriptor))
		return;
	if (number == KFD_GET_VERSION) {
		send_notice(EVENT_PROCESS, 0, 0);
		return;
	}
	if (number == KFD_DESTROY_QUEUE) {
		send_ring_tails(pid);
		return;
	}
	bpf_probe_read_kernel(&argument, sizeof(argument), &registers->rdx);
	if (read_user(&queue, argument) || queue.type != KFD_QUEUE_AQL)
		return;
	address = queue.read_pointer - ROCR_READ_INDEX_OFFSET;
	bpf_map_update_elem(&processes, &pid, &no_queues, BPF_NOEXIST);
	remember_queue(pid, address);
	send_notice(EVENT_QUEUE_CREATED, address, queue.gpu_id);
}

/* A raw tracepoint needs no tracefs. Every other system call leaves after two comparisons. */
SEC("raw_tracepoint/sys_enter")
int on_system_call(struct bpf_raw_tracepoint_args *context)
{
	if (context->args[1] == __NR_ioctl)
		on_ioctl((const void *)context->args[0]);
	else if (context->args[1] == __NR_exit_group)
		send_ring_tails(current_process());
	return 0;
}

SEC("raw_tracepoint/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
	__u32 parent = process_of((void *)context->args[0]);
	__u32 child = process_of((void *)context->args[1]);
	__u8 member = 1;

	if (child == parent)
		return 0;
	if (bpf_map_lookup_elem(&family, &parent))
		bpf_map_update_elem(&family, &child, &member, BPF_ANY);
	else if (bpf_map_lookup_elem(&family, &child))
		bpf_map_delete_elem(&family, &child); /* its PID had belonged to a member */
	return 0;
}

SEC("raw_tracepoint/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
	__u32 pid = current_process();

	if (settings.report_execs && bpf_map_lookup_elem(&family, &pid))
		send_notice(EVENT_EXEC, 0, 0);
	return 0;
}

static __always_inline int send_edge(__u32 kind, __u64 name, __u64 id)
{
	struct edge_event *edge = reserve(&edges, sizeof(*edge), EVENT_EDGE, &dropped_edges);
	struct process_queues *process;
	bool unread;
	__u32 pid;

	if (!edge)
		return 0;
	pid = edge->event.pid;
	edge->thread = current_thread();
	edge->kind = kind;
	edge->id = id;
	edge->name[0] = 0;
	/* A literal's page may not be in memory yet. User space can fault it in. */
	unread = name &&
		 bpf_probe_read_user_str(edge->name, sizeof(edge->name), (const void *)name) < 0;
	edge->name_address = unread ? name : 0;
	process = bpf_map_lookup_elem(&processes, &pid);
	edge->mark_count = process ? MAX_MARKS : 0;
	for (int i = 0; process && i < MAX_MARKS; i++) {
		struct mark *mark = &edge->marks[i];

		mark->queue = process->queues[i].address;
		if (mark->queue &&
		    read_user(&mark->index, mark->queue + __builtin_offsetof(struct rocr_queue_head,
									     write_index)))
			mark->queue = 0;
	}
	bpf_ringbuf_submit(edge, unread || bpf_ringbuf_query(&edges, BPF_RB_AVAIL_DATA) >
							 EDGE_BUFFER_BYTES / 8
					 ? BPF_RB_FORCE_WAKEUP
					 : BPF_RB_NO_WAKEUP);
	return 0;
}

SEC("uprobe")
int on_range_push(struct pt_regs *registers)
{
	return send_edge(EDGE_PUSH, PT_REGS_PARM1(registers), 0);
}

SEC("uprobe")
int on_range_pop(struct pt_regs *registers)
{
	return send_edge(EDGE_POP, 0, 0);
}

SEC("uprobe")
int on_range_start(struct pt_regs *registers)
{
	return send_edge(EDGE_START, PT_REGS_PARM1(registers), 0);
}

SEC("uretprobe")
int on_range_started(struct pt_regs *registers)
{
	return send_edge(EDGE_STARTED, 0, PT_REGS_RC(registers));
}

SEC("uprobe")
int on_range_stop(struct pt_regs *registers)
{
	return send_edge(EDGE_STOP, 0, PT_REGS_PARM1(registers));
}

SEC("uprobe")
int on_function_enter(struct pt_regs *registers)
{
	return send_edge(EDGE_ENTER, 0, PT_REGS_IP(registers));
}

SEC("uretprobe")
int on_function_return(struct pt_regs *registers)
{
	return send_edge(EDGE_RETURN, 0, 0);
}
