/*
 * Keeps a BPF program that does nothing on one instruction of a process, until stdin closes: the
 * least that any probe there can cost. usage: empty-probe PID FILE OFFSET
 */
#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/files.h"

int main(int argc, char **argv)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	struct perf_event_attr probe = { .size = sizeof(probe) };
	int program, event;
	uint64_t type;

	if (argc != 4 || !file_read_number(&type, "/sys/bus/event_source/devices/uprobe/type")) {
		fputs("usage: empty-probe PID FILE OFFSET, on a kernel with uprobes\n", stderr);
		return 1;
	}
	probe.type = type;
	probe.uprobe_path = (uintptr_t)argv[2];
	probe.probe_offset = strtoull(argv[3], NULL, 0);
	program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "empty", "GPL", nothing, ARRAY_SIZE(nothing),
				NULL);
	event = syscall(SYS_perf_event_open, &probe, strtol(argv[1], NULL, 10), -1, -1, 0);
	if (program < 0 || event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program)) {
		perror("empty-probe");
		return 1;
	}
	dprintf(STDOUT_FILENO, "ready\n");
	getchar();
	return 0;
}
