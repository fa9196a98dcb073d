"""Every dispatch is counted once, with its name, process, thread, grid and times."""

import itertools
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from ptrace import stopped_in_loop
from node import (INTERNAL, LONG_KERNELS, NAMES, RUNTIMES, TINY_KERNELS, TRACER, only_on_debian_12,
                  true_calls, wait_until, workload)
from packets import load_modules

MODES = ["pid", "all", "launch"]
READY = ["gpu=0", "say=ready", "wait"]
RAW_CALLS = {"raw_alpha": 505, "raw_beta": 336, "raw_gamma": 168}


def wait_for_probe(tracer):
    tracer.expect("probing its launches", "stderr")
    tracer.await_idle()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_each_launch_matches_the_truth_log(node, runtime):
    timing = ["--timing", "hardware"] if runtime == "system" else []
    tracer = node.trace("-v", *timing, "--", workload("mix", runtime), *READY, "kernel=0:300:100",
                        "kernel=3:700:200", "run=17", "sync")
    wait_for_probe(tracer)
    tracer.tell()
    tracer.wait()
    launches, truth = node.recording().launches(), node.truth()

    assert len(launches) == len(truth) == 34
    for launch, kernel in zip(launches, truth):
        assert launch["name"] == NAMES[kernel.tag]
        assert (launch["pid"], launch["thread"], launch["command"], launch["gpu"]) == (
            kernel.pid, kernel.pid, "mix", 0)
        assert (launch["grid_x"], launch["grid_y"], launch["grid_z"], launch["workgroup_x"]) == (
            64 * (100 + kernel.tag), 2, 1, 64)
        assert launch["timing"] == "hardware"
        assert launch["start_ns"] == pytest.approx(kernel.start_ns, abs=20_000, rel=0)
        assert launch["end_ns"] == pytest.approx(kernel.end_ns, abs=20_000, rel=0)
        assert 0 < launch["submit_ns"] <= launch["start_ns"]
    assert len({launch["submit_ns"] for launch in launches}) == 34


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("probe, index", [("always", "early"), ("never", "batched"),
                                          ("never", "early"), ("auto", "packet")])
def test_threads_streams_and_graphs_are_counted_exactly(new_node, runtime, probe, index):
    node = new_node(index=index)
    recording = node.trace_to_end(
        "pid", [workload("mix", runtime), *READY, *TINY_KERNELS, "graph=101", "streams=8",
                "threads=4", "sync-every=250", "run=1511", "sync"], "--probe", probe)

    assert recording.calls == true_calls(node.truth())
    assert set(recording.calls.values()) == {101 + 4 * 1511}
    recording.assert_sound()
    threads = {launch["thread"] for launch in recording.launches()}
    if probe == "always":
        assert len(threads) == 4 and None not in threads
    if probe == "never":
        assert threads == {None}


def test_probe_is_lifted_for_a_burst_and_returns_after_it(node):
    program = node.start_ready(
        workload("mix"), *READY, *TINY_KERNELS, "sync-every=500", "run=20011", "sync", "wait",
        "clear", "kernel=2:100:100", "run=13", "sync")
    tracer = node.trace("-v", "-p", program.pid)
    program.tell()
    tracer.expect("too fast for a probe", "stderr")
    wait_for_probe(tracer)
    program.tell()
    tracer.wait()
    recording = node.recording()
    launches = recording.launches()

    assert recording.calls == true_calls(node.truth())
    ring_only = [launch for launch in launches if launch["thread"] is None]
    assert ring_only and all(0 < row["submit_ns"] <= row["start_ns"] for row in ring_only)
    assert launches[0]["thread"] == launches[-1]["thread"] == program.pid
    internal = recording.rows.get(INTERNAL, {"calls": 0})["calls"]
    assert recording.json["capture"]["ring_only_launches"] == len(ring_only) + internal


def trace_while_stopped(node, probe):
    program = node.start_ready(workload("mix"), *TINY_KERNELS, "run=1", "sync", "say=ready", "wait",
                               "run=5003", "sync", "say=done", "wait")
    tracer = node.trace("-p", program.pid, "--probe", probe)
    tracer.signal(signal.SIGSTOP)
    wait_until(lambda: all("\nState:\tT" in status.read_text()
                           for status in Path(f"/proc/{tracer.pid}/task").glob("*/status")))
    program.tell()
    program.expect("done")
    tracer.signal(signal.SIGCONT)
    tracer.signal(signal.SIGINT)
    tracer.wait()
    return node.recording()


def test_probe_saves_the_packets_that_a_stalled_reader_would_lose(node):
    recording = trace_while_stopped(node, "always")

    assert recording.calls == {NAMES[tag]: 5003 for tag in (0, 1, 3)}
    recording.assert_sound()


@only_on_debian_12
def test_ring_that_laps_the_reader_is_counted_as_lost(node):
    recording = trace_while_stopped(node, "never")

    seen, lost = sum(recording.calls.values()), recording.json["lost"]["launches"]
    assert "ring_overrun" in recording.warnings
    assert 4000 < seen <= 4096
    # A lost barrier cannot be distinguished from a lost kernel, so all packets in the gap count.
    [[first_seen]] = recording.sql("SELECT min(packet) FROM launches")
    assert 3 * 5003 - seen <= lost == first_seen - node.truth()[3].index


@pytest.mark.parametrize("index", ["packet", "batched", "early"])
def test_kernel_that_already_runs_at_attach(new_node, index):
    node = new_node(index=index)
    program = node.start_ready(workload("mix"), "kernel=0:10:100", "run=5", "sync", "clear",
                               "kernel=1:2000000:300", "kernel=2:50000:100", "run=1", "say=ready",
                               "sync")
    node.trace("-p", program.pid, "--baseline", "90").wait()
    recording = node.recording()

    assert recording.calls == {NAMES[1]: 1, NAMES[2]: 1}
    [[start_ns]] = recording.sql("SELECT start_ns FROM recording")
    [running] = [kernel for kernel in node.truth() if kernel.tag == 1]
    assert recording.rows[NAMES[1]]["energy_j"] == pytest.approx(
        390 * (running.end_ns - start_ns) / 1e9, rel=0.03)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("ending", [[], ["exit"]], ids=["returns", "exits-at-once"])
def test_process_that_lives_for_a_moment(node, runtime, ending):
    tracer = node.trace("-v", "-a")
    pids = []
    for _ in range(3):
        # It waits for its probes, and then loads its code, launches and ends.
        program = node.start_ready(workload("mix", runtime), *READY, *TINY_KERNELS, "streams=2",
                                   "run=7", "sync", *ending)
        pids.append(program.pid)
        tracer.await_traced(len(pids))
        program.tell()
        program.wait()
    tracer.signal(signal.SIGINT)
    tracer.wait()
    recording = node.recording()

    assert recording.calls == true_calls(node.truth())
    assert {launch["pid"] for launch in recording.launches()} == set(pids)
    recording.assert_sound()


def test_rocrs_own_kernel_is_recognised_after_its_process_has_gone(node):
    tracer = node.trace("-v", "-a")
    program = node.start_ready(workload("mix"), *READY, *TINY_KERNELS, "run=7", "sync", "exit")
    tracer.await_traced()
    tracer.miss_the_end_of(program)
    tracer.signal(signal.SIGINT)
    tracer.wait()

    assert node.recording().calls == true_calls(node.truth())


@pytest.mark.parametrize("options", [[], ["--heap-code"]], ids=["kept", "freed"])
def test_code_from_a_buffer_is_named_after_its_process_has_gone(node, options):
    program = node.start_ready(workload("raw_queue"), "--wait", "--us=20", *options)
    tracer = node.trace("-v", "-p", program.pid, "--probe", "always")
    tracer.await_traced()
    tracer.miss_the_end_of(program)
    tracer.wait()

    assert set(node.recording().calls) == set(RAW_CALLS)


def test_queue_that_comes_and_goes_with_its_process_while_the_tracer_is_held_up(node):
    # On one core, the real-time poller finishes with a queue as soon as it is given the queue.
    tracer = node.trace("-v", "-a", "--cpu", min(os.sched_getaffinity(0)))
    for calls in itertools.count(1):
        program = node.start_ready(workload("mix"), *TINY_KERNELS, "run=1", "sync", "say=ready",
                                   "wait", "streams=2", "run=7", "sync", "exit")
        wait_for_probe(tracer)
        with stopped_in_loop(tracer.pid, calls) as reached_next_poll:
            program.tell()
            program.wait()
        if reached_next_poll:
            break
    tracer.signal(signal.SIGINT)
    tracer.wait()
    recording = node.recording()

    assert calls > 1
    assert recording.calls == true_calls(node.truth())
    recording.assert_sound()


def test_only_the_target_and_its_children_are_traced(node):
    mix = workload("mix")
    # The last worker's parent exits before the worker opens the GPU, so /proc shows no ancestry.
    server = node.start_ready("sh", "-c", f"""
        {mix} gpu=0 say=ready wait kernel=0:500:100 run=11 sync
        {mix} fork=2 kernel=1:500:100 run=13 sync
        sh -c '{mix} kernel=2:500:100 run=17 sync &' | cat""")
    tracer = node.trace("-p", server.pid)
    node.start(mix, "kernel=3:500:100", "run=19", "sync").wait()
    server.tell()
    tracer.wait()
    recording = node.recording()

    assert recording.calls == {NAMES[0]: 11, NAMES[1]: 26, NAMES[2]: 17}
    assert len(recording.report("--by", "process")["rows"]) == 4


def test_several_pids(node):
    programs = [node.start_ready(workload("mix"), *READY, f"kernel={tag}:500:100", "run=11", "sync")
                for tag in (0, 1)]
    tracer = node.trace("-p", ",".join(str(program.pid) for program in programs))
    for program in programs:
        program.tell()
        program.wait()
    tracer.wait()

    assert node.recording().calls == {NAMES[0]: 11, NAMES[1]: 11}


def test_target_that_has_no_gpu_yet_is_waited_for(node):
    shell = node.start_ready("sh", "-c", f"echo ready; read line; exec {workload('mix')} "
                                         "kernel=0:500:100 run=11 sync")
    tracer = node.trace("-p", shell.pid)
    shell.tell()
    tracer.wait()

    assert "waiting" in tracer.stderr
    assert node.recording().calls == {NAMES[0]: 11}


@pytest.mark.parametrize("mode", MODES)
def test_container_with_its_own_copy_of_rocr(node, mode):
    private = node.directory / "private"
    private.mkdir()
    script = f"""
        mount -t tmpfs private {private}
        cp -L /usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1 {workload('mix')} {private}
        LD_LIBRARY_PATH={private} {private}/mix {' '.join(READY + LONG_KERNELS)} run=7 sync"""
    recording = node.trace_to_end(
        mode, ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", script])
    truth = node.truth()

    assert recording.calls == true_calls(truth)
    assert {(row["pid"], row["thread"]) for row in recording.launches()} == {(truth[0].pid,) * 2}


def test_tracer_in_its_own_pid_namespace(node):
    recording = node.trace_to_end(
        "launch", [workload("mix"), *READY, *LONG_KERNELS, "run=7", "sync"],
        tracer=["unshare", "--pid", "--fork", "--mount-proc", TRACER])

    assert recording.calls == true_calls(node.truth())
    [(pid, thread)] = {(row["pid"], row["thread"]) for row in recording.launches()}
    assert pid == thread < 100


def test_program_that_was_replaced_on_disk_keeps_its_own_names(node):
    program_path = Path(shutil.copy(workload("mix"), node.directory))
    program = node.start_ready(program_path, "kernel=0:10:100", "run=1", "sync", "say=ready",
                               "wait", "run=11", "sync", "say=done", "wait")
    rebuilt = node.directory / "rebuilt"
    rebuilt.write_bytes(program_path.read_bytes().replace(b"stencil", b"impostr"))
    # Wait until the new file is clearly younger than the program.
    started = program_path.stat().st_ctime
    wait_until(lambda: rebuilt.touch() or rebuilt.stat().st_ctime > started + 0.1)
    rebuilt.rename(program_path)
    tracer = node.trace("-p", program.pid)
    program.tell()
    program.expect("done")
    tracer.signal(signal.SIGINT)
    tracer.wait()

    assert node.recording().calls == {NAMES[0]: 11}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_hip_calls(node, runtime):
    recording = node.trace_to_end(
        "pid", [workload("mix", runtime), *READY, "kernel=0:10:100", "run=5", "clear",
                "kernel=1:10:100", "kernel=2:10:100", "graph=7", "memset", "sync"], "--hip-calls")

    calls = {(launch["name"], launch["api"]) for launch in recording.launches()}
    assert calls == {(NAMES[0], "hipLaunchKernel"), (NAMES[1], "hipGraphLaunch"),
                     (NAMES[2], "hipGraphLaunch"), ("__amd_rocclr_fillBufferAligned", "hipMemset")}


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name, expected", [
    ("rocrand", {r"rocrand_host::detail::init_engines_kernel\(": 1,
                 r"void rocrand_host::detail::generate_kernel<float, uniform_": 101,
                 r"void rocrand_host::detail::generate_kernel<double, normal_": 13}),
    ("openmp", {r"__omp_offloading_\w+_scale_l\d+$": 53, r"__omp_offloading_\w+_shift_l\d+$": 17}),
], ids=["rocrand", "openmp"])
def test_programs_that_others_wrote(node, runtime, mode, name, expected):
    recording = node.trace_to_end(mode, [workload(name, runtime), "--wait"], lingers=True)

    assert {next((pattern for pattern in expected if re.match(pattern, kernel)), kernel): calls
            for kernel, calls in recording.calls.items()} == expected
    assert all(launch["thread"] for launch in recording.launches())
    recording.assert_sound()


@pytest.mark.parametrize("options", [
    ["--chunk=256"], ["--chunk=256", "--first-index"], ["--chunk=8", "--barriers"],
    ["--extended"], ["--device-memory", "--signals"], ["--heap-code"],
], ids=" ".join)
def test_queue_use_of_newer_rocm(node, options):
    program = node.start_ready(workload("raw_queue"), "--wait", *options, "--us=200")
    tracer = node.trace("-p", program.pid, "--probe", "always")
    program.tell()
    tracer.wait()
    recording = node.recording()

    assert recording.calls == RAW_CALLS
    assert {(row["thread"], row["grid_x"]) for row in recording.launches()} == {(program.pid, 256)}
    assert {recording.rows[name]["timing"] for name in RAW_CALLS} == {
        "hardware" if "--signals" in options else "polled"}


def test_ring_in_vram(node):
    recording = node.trace_to_end(
        "pid", [workload("raw_queue", "6.3.3"), "--wait", "--vram-ring", "--us=200"])

    assert recording.calls == RAW_CALLS


@pytest.mark.parametrize("mode", ["pid", "launch"])
def test_direct_doorbells_are_counted_with_a_warning(node, mode):
    recording = node.trace_to_end(mode, [workload("raw_queue"), "--wait", "--us=200", "--direct"])

    assert recording.calls == RAW_CALLS
    assert "doorbell_unseen" in recording.warnings


@pytest.mark.parametrize("mode", ["pid", "launch"])
@only_on_debian_12
def test_loading_code_is_no_bypass_of_the_doorbell(node, mode):
    recording = node.trace_to_end(mode, load_modules("raw_queue_kernels.hsaco", 40),
                                  "--probe", "always", lingers=True)

    assert recording.rows[INTERNAL]["calls"] >= 40
    assert "doorbell_unseen" not in recording.warnings


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("mode", ["pid", "launch"])
def test_proxy_queue_of_a_profiler(node, mode, runtime):
    recording = node.trace_to_end(
        mode, [workload("raw_queue", runtime), "--wait", "--us=200"],
        env={"HSA_TOOLS_LIB": str(workload("proxy_queue.so", runtime))})

    assert recording.calls == RAW_CALLS
    assert any("forwarded 1009" in process.stderr for process in node.processes)


def test_tracer_keeps_off_the_programs_cpus(node):
    ours, *others = sorted(os.sched_getaffinity(0))
    if not others:
        pytest.skip("needs two CPUs")
    program = node.start_ready("taskset", "-c", ours, workload("mix"), *READY)
    by_itself = node.trace("-p", program.pid)
    as_told = node.trace("-p", program.pid, "--cpu", ours, output=node.directory / "told.db")

    for tracer, expected in ((by_itself, set(others)), (as_told, {ours})):
        lasting = set().union(*map(tracer.threads, ("poller", "sampler", "writer")))
        assert lasting and all(os.sched_getaffinity(thread) == expected for thread in lasting)


@pytest.mark.parametrize("mode", ["pid", "launch"])
def test_second_copy_of_rocr_that_is_never_used(node, mode):
    copy = shutil.copy("/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1", node.directory)
    recording = node.trace_to_end(
        mode, [workload("mix"), f"load={copy}", *READY, *LONG_KERNELS, "run=7", "sync", "pause=50"])

    assert recording.calls == true_calls(node.truth())
