"""The BPF programs need nothing newer than Linux 5.8, and the tracer can do without them.

A newer Linux accepts newer features silently, so the built object is searched for them.
"""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bpf_object
from node import NAMES, TINY_KERNELS, TRACER, true_calls, workload

LAST_HELPER = 134  # bpf_ringbuf_query
LAST_MAP_TYPE = 27  # BPF_MAP_TYPE_RINGBUF
SECTION_KINDS = {".text", "uprobe", "raw_tracepoint", "fentry"}
# The last two are functions of the kernel itself, without which the tracer uses sys_enter.
PLACES = {"sys_enter", "sched_process_fork", "sched_process_exec", "sched_process_exit",
          "security_file_ioctl", "__x64_sys_exit_group"}
# All are in every kernel's own BTF, and none in a module's.
KERNEL_STRUCTS = {"mm_struct", "thread_struct",
                  "fdtable", "file", "files_struct", "inode", "ns_common", "pid", "pid_namespace",
                  "super_block", "task_struct", "upid"}


def new_instruction(instruction):
    """Returns what makes the instruction too new, or None."""
    opcode, source, offset, immediate = instruction
    kind, operation, mode = opcode & 0x07, opcode & 0xf0, opcode & 0xe0
    if opcode == 0x85 and (source > 1 or source == 0 and immediate > LAST_HELPER):
        return "kernel function" if source else f"helper {immediate}"
    if kind == 3 and mode == 0xc0 and immediate:
        return "atomic operation"
    if (kind in (4, 7) and offset or opcode in (0x06, 0xd7) or kind == 1 and mode == 0x80
            or kind == 5 and operation == 0xe0):
        return "v4 instruction"
    return None


def plain(types, number):
    while types.get(number, {}).get("kind") in ("TYPEDEF", "CONST", "VOLATILE"):
        number = types[number]["type_id"]
    return types.get(number, {"kind": "VOID"})


def new_types(types):
    for entry in types.values():
        if entry.get("linkage") == "extern":
            yield f"extern {entry['name']}"
        if entry["kind"] == "DATASEC" and entry["name"] == ".maps":
            for variable in (types[item["type_id"]] for item in entry["vars"]):
                [pointer] = [plain(types, member["type_id"]) for member in
                             plain(types, variable["type_id"])["members"]
                             if member["name"] == "type"]
                number = plain(types, pointer["type_id"])["nr_elems"]
                if number > LAST_MAP_TYPE:
                    yield f"map type {number}"


def new_functions(path):
    """Until Linux 5.12, a global function takes and returns only numbers."""
    types, programs = bpf_object.types(path), bpf_object.program_names(path)
    for entry in types.values():
        if entry["kind"] != "FUNC" or entry["linkage"] != "global" or entry["name"] in programs:
            continue
        prototype = types[entry["type_id"]]
        for number in [prototype["ret_type_id"], *(p["type_id"] for p in prototype["params"])]:
            if plain(types, number)["kind"] not in ("INT", "ENUM"):
                yield f"global function {entry['name']}"


def too_new(path):
    found = set(map(new_instruction, bpf_object.instructions(path))) - {None}
    for section in bpf_object.code(path):
        kind, _, place = section.name.partition("/")
        if kind not in SECTION_KINDS or place and place not in PLACES:
            found.add(f"section {section.name}")
    return found | set(new_types(bpf_object.types(path))) | set(new_functions(path))


def test_the_programs_use_nothing_new():
    assert len(bpf_object.instructions()) > 1000
    assert too_new(bpf_object.PATH) == set()


def test_the_programs_read_no_types_of_kernel_modules():
    assert bpf_object.relocated_types() <= KERNEL_STRUCTS
    assert "task_struct" in bpf_object.relocated_types()


MODERN = """
#define SEC(name) __attribute__((section(name), used))
struct { int (*type)[29]; } storage SEC(".maps");
struct kfd_process { int pasid; } __attribute__((preserve_access_index));
extern void kernel_function(void) SEC(".ksyms");
long total;
__attribute__((noinline)) int take_pointer(struct kfd_process *process) { return process->pasid; }
SEC("fentry/kfd_ioctl") int program(void *context) {
    kernel_function();
    return ((long (*)(void *))174)(context) + __sync_fetch_and_or(&total, 1);
}
"""


def test_the_search_finds_what_is_new(tmp_path):
    path = tmp_path / "modern.o"
    subprocess.run(["clang", "-target", "bpf", "-mcpu=v3", "-O2", "-g", "-c", "-x", "c", "-", "-o",
                    path], input=MODERN, text=True, check=True)
    assert too_new(path) == {"helper 174", "atomic operation", "section fentry/kfd_ioctl",
                             "map type 29", "extern kernel_function",
                             "global function take_pointer"}
    assert bpf_object.relocated_types(path) == {"kfd_process"}


# Runs a command for which bpf(2) fails as in a kernel built without it.
WITHOUT_BPF = """
import ctypes as c, os, struct, sys
code = c.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in [
    (0x20, 0, 0, 0), (0x15, 0, 1, 321), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7fff0000)]))
assert c.CDLL(None).prctl(22, c.c_ulong(2), struct.pack("HP", 4, c.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
WITHOUT_BTF = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'


@pytest.mark.parametrize("cause, prefix", [
    ("not implemented", [sys.executable, "-c", WITHOUT_BPF]),
    ("no BTF", ["unshare", "--mount", "sh", "-c", WITHOUT_BTF, "sh"])])
def test_tracing_on_a_linux_without_bpf_or_btf(node, cause, prefix):
    recording = node.trace_to_end(
        "pid", [workload("mix"), "kernel=0:10:100", "run=1", "sync", "say=ready", "wait", "clear",
                "kernel=1:300:400", "run=53", "sync", "pause=200"], tracer=[*prefix, TRACER])

    recording.assert_sound()
    assert recording.calls == {NAMES[1]: 53}
    [message] = [w["message"] for w in recording.json["warnings"] if w["code"] == "no_probes"]
    assert cause in message


def test_without_fentry_a_tracepoint_sees_queues_and_exits(node):
    types, copy = Path("/sys/kernel/btf/vmlinux"), node.directory / "vmlinux"
    copy.write_bytes(types.read_bytes().replace(b"security_file_ioctl", b"SECURITY_FILE_IOCTL"))
    tracer = node.trace("-v", "-a", tracer=[
        "unshare", "--mount", "sh", "-c", f'mount --bind {copy} {types} && exec "$@"', "sh",
        TRACER])
    # Only the ioctl tells of the queue, and only the exit tells of the last packets.
    program = node.start_ready(workload("mix"), *TINY_KERNELS, "run=1", "sync", "say=ready",
                               "wait", "run=7", "sync", "exit")
    tracer.await_traced()
    tracer.miss_the_end_of(program)
    tracer.signal(signal.SIGINT)
    tracer.wait()

    assert "passes a tracepoint" in tracer.stderr
    assert node.recording().calls == true_calls(node.truth())
