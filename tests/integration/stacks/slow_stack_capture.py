"""--stacks with files that are private or damaged, and its joules against the truth."""

import os
import shutil
import signal
import struct
from pathlib import Path

import pytest

from callers import (
    ALWAYS, caller_of, calls, finish, rows_by_stack, sums, trace, trace_python, true_sums,
)
from node import AS_NOBODY, NOBODY, wait_until, workload


@pytest.mark.parametrize("mode, order, rounds, microseconds", [
    ("launch", "hhhc", 15000, 53), ("pid", "hc", 1000, 1370), ("launch", "hcg", 500, 730)])
def test_one_kernel_is_split_within_3_percent(node, mode, order, rounds, microseconds):
    recording = trace(node, mode, order, rounds, microseconds)
    rows, cost = rows_by_stack(recording), recording.json["capture"]
    truth = true_sums(node.truth(), lambda kernel: kernel.energy_j)
    found, low, high = (sums(rows, f"energy{end}_j") for end in ("", "_low", "_high"))
    print(f"\n{sum(sums(rows, 'sampled_calls').values())} of {sum(sums(rows, 'calls').values())} "
          f"sampled, for {100 * cost['probe_cost_ns'] / cost['process_ns']:.2f} %; errors in %:",
          {name: round(100 * (found[name] / truth[name] - 1), 2) for name in truth})
    # The sensor cannot follow a round shorter than its step, so there it is 3 % of the kernel.
    slack_j = 0.03 * sum(truth.values()) if len(order) * microseconds < 1000 else 0
    assert {name: found[name] for name in truth} == pytest.approx(truth, rel=0.03, abs=slack_j)
    assert all(low[name] <= truth[name] <= high[name] for name in truth)


def test_a_round_that_divides_the_sensors_step_gets_intervals_that_hold(node):
    """Every step then has the same mix of callers, and nothing tells their powers apart."""
    rows = rows_by_stack(trace(node, "launch", "hhhc", 15000, 50))
    truth = true_sums(node.truth(), lambda kernel: kernel.energy_j)
    low, high = sums(rows, "energy_low_j"), sums(rows, "energy_high_j")
    assert all(low[name] <= truth[name] <= high[name] for name in ("heat", "cool"))


def test_another_users_perf_map_is_not_read(node):
    recording = trace_python(node, owner_of_map=NOBODY)
    assert calls(recording) and not any("Model" in name for name in calls(recording))
    assert "no_python_frames" in recording.warnings


def start_copy(node, edit=lambda image: image, prefix=()):
    copy = node.directory / "callers"
    copy.write_bytes(edit(workload("callers").read_bytes()))
    copy.chmod(0o755)
    return copy, node.start_ready(*prefix, copy, "hc", 5, 100)


def test_a_file_that_the_process_may_not_read_is_not_read(node):
    copy, program = start_copy(node, prefix=AS_NOBODY)
    copy.chmod(0o700)
    recording = finish(node, program)
    assert {caller_of(row) for row in rows_by_stack(recording)} == {"[truncated]"}
    assert "stacks_incomplete" in recording.warnings


def scramble(image, prefix):
    """Overwrites all but the start of some sections that the program does not use."""
    image = bytearray(image)
    table, size, count, names = struct.unpack_from("<40xQ10xHHH", image)
    headers = [struct.unpack_from("<I20xQQ", image, table + size * i) for i in range(count)]
    for name, offset, length in headers:
        if image[headers[names][1] + name:].startswith(prefix):
            for at in range(offset + 12, offset + length):
                image[at] = at * 151 % 256
    return image


def test_damaged_debug_information_leaves_the_functions(node):
    _, program = start_copy(node, lambda image: scramble(image, b".debug_"))
    assert calls(finish(node, program)) == {"main;solve;heat;work": 5, "main;solve;cool;work": 5}


def test_a_damaged_unwind_table_ends_the_stack(node):
    _, program = start_copy(node, lambda image: scramble(image, b".eh_frame"))
    assert calls(finish(node, program)) == {"[truncated];heat;launch;work": 5,
                                            "[truncated];cool;launch;work": 5}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_the_symbol_server_is_unprivileged_and_may_die_or_hang(node, fault):
    shutil.copy(workload("callers"), node.directory)
    program = node.start_ready(*AS_NOBODY, node.directory / "callers", "hwc", 1, 100)
    tracer = node.trace("-v", "--stacks", *ALWAYS, "-p", program.pid)
    tracer.await_traced()
    program.tell()

    def find_server():
        children = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()
        return [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "symbols\n"]

    [server] = wait_until(find_server)
    status = Path(f"/proc/{server}/status").read_text()
    assert f"Uid:\t{NOBODY}\t{NOBODY}\t{NOBODY}" in status and "CapPrm:\t" + "0" * 16 in status
    assert not any("bpf" in os.readlink(link) for link in Path(f"/proc/{server}/fd").iterdir())
    os.kill(int(server), fault)
    program.tell()
    program.wait()
    tracer.wait()
    rows = rows_by_stack(node.recording())
    assert sums(rows, "calls") == {"heat": 1, "cool": 1}
