"""--stacks on the virtual GPU. Nothing here judges times or joules."""

import re
import shutil
import signal

import pytest

from callers import (
    ALWAYS, WORKLOADS, calls, rows_by_stack, sums, trace, trace_python, true_sums,
)
from node import AS_NOBODY, TRACER, workload


def line_of(frame):
    assert frame["file"].endswith("tests/workloads/stacks/callers.hip")
    return (WORKLOADS / "callers.hip").read_text().splitlines()[frame["line"] - 1].strip()


@pytest.mark.parametrize("mode, runtime", [("launch", "6.3.3"), ("pid", "system")])
def test_every_launch_has_its_callers_and_lines(node, mode, runtime):
    recording = trace(node, mode, "hcgdt", 10, 100, *ALWAYS, runtime=runtime)
    found = calls(recording)
    [threaded] = [name for name in found if not name.startswith("main;")]
    assert threaded.endswith(";heat;launch;work")
    assert found == {"main;solve;heat;launch;work": 10, "main;solve;cool;launch;work": 10,
                     "main;solve;deep;cool;launch;work": 10, "main;solve;replay;work": 30,
                     threaded: 10}
    [row] = [row for row in rows_by_stack(recording) if ";deep;" in row["name"]]
    assert [line_of(frame).split("(")[0] for frame in row["frames"][:-1]] == [
        "solve", "deep", "cool", "launch", "hipLaunchKernelGGL"]
    assert not {code for code in recording.warnings if "stack" in code}


def test_sampled_stacks_never_go_to_the_wrong_caller(node):
    rows = rows_by_stack(trace(node, "pid", "hhhc", 1000, 20, "--overhead", "0.1"))
    truth, found = true_sums(node.truth(), lambda _: 1), sums(rows, "calls")
    assert 0 < sum(sums(rows, "sampled_calls").values()) < 4000
    assert sum(found.values()) == 4000
    assert 0 < found["heat"] <= truth["heat"] and 0 < found["cool"] <= truth["cool"]


def test_stacks_that_find_no_room_are_counted(node):
    program = node.start_ready(workload("callers", "6.3.3"), "hc", 3000, 1)
    tracer = node.trace("--stacks", *ALWAYS, "-p", program.pid)
    tracer.await_idle()
    tracer.miss_the_end_of(program)
    dropped = re.search(r"(\d+) stacks came faster", tracer.wait().stdout + tracer.stderr)
    # The buffer holds about 4,000, and HIP rings a few doorbells of its own.
    assert 1900 <= int(dropped[1]) <= 6000 - 1000


def test_the_end_of_a_trace_prints_the_stacks(node):
    tracer = node.trace("-v", "-a", "--format", "folded", *ALWAYS)
    program = node.start_ready(workload("callers"), "hc", 5, 20000)
    tracer.await_traced()
    program.tell()
    program.wait()
    tracer.signal(signal.SIGINT)
    stacks = {line.rsplit(" ", 1)[0] for line in tracer.wait().stdout.splitlines()}
    assert {stack for stack in stacks if stack.endswith(";work")} == {
        "main;solve;heat;launch;work", "main;solve;cool;launch;work"}


def test_python_functions_take_the_interpreters_place(node):
    recording = trace_python(node)
    functions = {}
    for row in rows_by_stack(recording):
        own = [frame["function"] for frame in row["frames"]
               if (frame["file"] or "").endswith("steps.py")]
        assert row["name"].startswith(";".join(own)) and "_PyEval" not in row["name"]
        functions[";".join(own)] = functions.get(";".join(own), 0) + row["calls"]
    assert functions == {"<module>;Model.forward;launch": 20, "<module>;Model.backward;launch": 40}


def test_without_root_it_is_refused_with_the_reason(node):
    shutil.copy(TRACER, node.directory)
    tracer = node.start(*AS_NOBODY, node.directory / TRACER.name, "--stacks", "--", "echo", "ran")
    assert "--stacks needs probes, but BPF needs root" in tracer.wait(1).stderr
    assert not tracer.stdout
