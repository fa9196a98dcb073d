"""A virtual GPU node on which a test starts workloads and tracers, and their results."""

import collections
import contextlib
import json
import math
import os
import platform
import re
import selectors
import signal
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import vgpu
from ptrace import PPOLL

TRACER = vgpu.BUILD / "gpuenergy-trace"
# Debian's own ROCm (5.2.3 on Debian 12), and a newer one from conda-forge.
RUNTIMES = ["system", "6.3.3"]
DEBIAN = platform.freedesktop_os_release().get("VERSION_ID")
IS_DEBIAN_12 = DEBIAN == "12"
only_on_debian_12 = pytest.mark.skipif(not IS_DEBIAN_12, reason="it needs Debian 12's old ROCm")
NOBODY = 65534

# Only a failing test waits this long.
TIMEOUT_S = 60

# The kernels of the `mix` workload, by tag.
NAMES = {
    0: "stencil(unsigned long)",
    1: "void gemm<double, 128>(unsigned long)",
    2: "solver::reduce(unsigned long)",
    3: "axpy",
    4: "void gemm<float, 64>(unsigned long)",
}
INTERNAL = "[ROCr internal]"
WARM_UP = ["gpu=0", "say=ready", "wait", "pause=200"]
LONG_KERNELS = ["kernel=0:5000:100", "kernel=1:8000:400", "kernel=2:6000:250", "shuffle=1"]
# Rounds for tests of polled times. A busy host can delay a marker by 8 ms: 2 % of one second.
POLLED_ROUNDS = 159
TINY_KERNELS = ["kernel=0:1:100", "kernel=1:1:400", "kernel=3:1:250"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="BPF and the virtual GPU need root")


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


AS_NOBODY = as_user(NOBODY)


def workload(name, runtime="system"):
    path = vgpu.BUILD / "workloads" / f"rocm-{runtime}" / name
    if not path.exists():
        if name in ("rocrand", "openmp", "kokkos") and path.parent.exists():
            pytest.skip(f"what {name} needs is not installed")
        assert runtime != "system", "run `make workloads`"
        pytest.skip(f"ROCm {runtime} is not installed: it needs micromamba")
    return path


def default_timing(runtime):
    """Returns the timing that launch mode gives by default on this runtime."""
    return "polled" if runtime == "system" and IS_DEBIAN_12 else "hardware"


def rocm_smi_7():
    """Returns the library folder of rocm_smi 7.0.2, or skips the test."""
    libraries = Path(os.environ.get("ROCM_SMI7", "/nonexistent")) / "lib"
    if not libraries.exists():
        pytest.skip("rocm_smi 7.0.2 is not installed: it needs micromamba")
    return str(libraries)


def now_ns():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def wait_until(condition, pause_s=0.005):
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause_s)
    return result


class Process:
    """A child whose output a test can wait for."""

    def __init__(self, arguments, env=None, **options):
        self.popen = subprocess.Popen(
            [str(argument) for argument in arguments], env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            start_new_session=True, **options)
        self.pid = self.popen.pid
        self.output = {"stdout": b"", "stderr": b""}
        self.cursor = {"stdout": 0, "stderr": 0}
        self.selector = selectors.DefaultSelector()
        for name in self.output:
            self.selector.register(getattr(self.popen, name), selectors.EVENT_READ, name)

    stdout = property(lambda self: self.output["stdout"].decode())
    stderr = property(lambda self: self.output["stderr"].decode())

    def read_more(self):
        ready = self.selector.select(TIMEOUT_S)
        assert ready, f"no output from {self.popen.args}: {self.output}"
        for key, _ in ready:
            data = os.read(key.fd, 65536)
            self.output[key.data] += data
            if not data:
                self.selector.unregister(key.fileobj)

    def expect(self, text, stream="stdout"):
        """Waits for the next line that holds `text`, and returns it."""
        while True:
            end = self.output[stream].find(b"\n", self.cursor[stream])
            if end < 0:
                assert self.selector.get_map(), f"ended without {text!r}: {self.output}"
                self.read_more()
                continue
            line = self.output[stream][self.cursor[stream]:end].decode()
            self.cursor[stream] = end + 1
            if text in line:
                return line

    def await_log(self, text, times=1):
        while self.stderr.count(text) < times:
            assert self.selector.get_map(), f"ended without {text!r}: {self.output}"
            self.read_more()

    def await_traced(self, processes=1):
        """Waits until this tracer, which needs -v, has begun to trace that many GPU processes."""
        self.await_log(": traced", processes)
        self.await_idle()

    def await_idle(self):
        """Waits until this tracer has dealt with all that its programs have done so far."""
        def read(thread, name):
            with contextlib.suppress(OSError):
                return Path(f"/proc/{self.pid}/task/{thread}/{name}").read_text()
            return ""

        def is_asleep():
            if "\nState:\tZ" in read(self.pid, "status"):
                return True
            return read(self.pid, "syscall").startswith(f"{PPOLL} ") and not any(
                read(thread, "syscall") == "running\n" for thread in self.threads("poller-watch"))

        def sleeps(thread):
            found = re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", read(thread, "status"))
            return int(found[1]) if found else math.inf

        # A wrapper such as `unshare --fork` is not the tracer.
        if self.pid not in self.threads(TRACER.name):
            return
        wait_until(is_asleep, 0.001)
        # The poll that is under way may have begun too early, so wait for the next.
        for poller in self.threads("poller"):
            enough = sleeps(poller) + 2
            wait_until(lambda: sleeps(poller) >= enough, 0.001)
        wait_until(is_asleep, 0.001)

    def tell(self, text="\n"):
        self.popen.stdin.write(text.encode())
        self.popen.stdin.flush()

    def signal(self, number):
        self.popen.send_signal(number)

    def miss_the_end_of(self, program):
        """Tells the program to go on, and stays stopped until it has ended."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)
        program.tell()
        program.wait()
        self.signal(signal.SIGCONT)

    def wait(self, status=0):
        while self.selector.get_map():
            self.read_more()
        assert self.popen.wait(TIMEOUT_S) == status, self.output
        return self

    def threads(self, name):
        """Returns the ids of the threads with this name. Any thread may end while they are listed.
        """
        found = set()
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                if (thread / "comm").read_text() == name + "\n":
                    found.add(int(thread.name))
        return found

    def kill(self):
        """Kills the whole process group, unless the PID has been reused."""
        if self.popen.returncode is None or not Path(f"/proc/{self.pid}").exists():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        for pipe in (self.popen.stdin, self.popen.stdout, self.popen.stderr):
            pipe.close()
        self.selector.close()


class Recording:
    def __init__(self, path):
        self.path = path
        self.json = self.report()
        self.rows = {row["name"]: row for row in self.json["rows"]}
        self.calls = {name: row["calls"] for name, row in self.rows.items()
                      if name != INTERNAL and not name.startswith("[copy ")}
        self.warnings = {warning["code"] for warning in self.json["warnings"]}

    def report(self, *options):
        return json.loads(subprocess.check_output(
            [TRACER, "report", self.path, "--format", "json", *options]))

    def sql(self, query, *values):
        with contextlib.closing(sqlite3.connect(f"file:{self.path}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            return db.execute(query, values).fetchall()

    def launches(self):
        return self.sql("SELECT * FROM named_launches WHERE in_scope AND name != ? "
                        "AND name NOT LIKE '[copy %' ORDER BY start_ns", INTERNAL)

    def assert_sound(self):
        assert self.json["lost"] == {"launches": 0, "samples": 0}
        for sensor in self.json["sensors"]:
            parts = [sensor[k] for k in ("kernels_j", "others_j", "idle_j", "unattributed_j")]
            assert sum(parts) == pytest.approx(sensor["energy_j"], abs=1e-6)
        assert sum(row["energy_j"] for row in self.json["rows"]) == pytest.approx(
            sum(sensor["kernels_j"] for sensor in self.json["sensors"]), abs=1e-6)

    def energy_error(self, truth):
        """Summed absolute per-kernel error over summed true energy."""
        joules = true_joules(truth)
        return sum(abs(self.rows[name]["energy_j"] - true)
                   for name, true in joules.items()) / sum(joules.values())


def true_calls(truth):
    return dict(collections.Counter(NAMES[kernel.tag] for kernel in truth))


def true_joules(truth):
    joules = collections.Counter()
    for kernel in truth:
        joules[NAMES[kernel.tag]] += kernel.energy_j
    return joules


class Node:
    """One running vgpu. start() makes children of the test that run in vgpu's mount namespace."""

    def __init__(self, directory, **options):
        self.directory = directory
        self.truth_path = directory / "truth.csv"
        self.recording_path = directory / "trace.db"
        self.vgpu_process = Process(vgpu.command_line("sh", "-c", "echo pid $$; read line",
                                                      truth=self.truth_path, **options))
        self.processes = [self.vgpu_process]
        self.namespace = self.vgpu_process.expect("pid").split()[1]

    def start(self, *command, **options):
        self.processes.append(Process([*vgpu.joining(self.namespace), *command], **options))
        return self.processes[-1]

    def start_ready(self, *command, **options):
        process = self.start(*command, **options)
        process.expect("ready")
        return process

    def trace(self, *arguments, tracer=(TRACER,), output=None, **options):
        process = self.start(*tracer, "-o", output or self.recording_path, *arguments, **options)
        assert process.expect("Tracing", "stderr").startswith("Tracing")
        return process

    def trace_to_end(self, mode, command, *arguments, prefix=(), env=None, lingers=False,
                     **options):
        """Traces `command` by -p, -a or launch mode, and returns the recording.

        The command must open a GPU, print "ready" and wait for a line. One that `lingers` prints
        "done" and waits again, for a tracer that needs its memory to name its kernels.
        Launch mode gets hardware times, which ROCm 5.2.3 gives only on request, unless `arguments`
        set --timing.
        """
        arguments = ("-v", *arguments)
        if mode == "launch":
            timing = "auto" if "rocm-6" in str(command) else "hardware"
            program = tracer = self.trace("--timing", timing, *arguments, "--", *command,
                                          env=env, **options)
            program.expect("ready")
        elif mode == "all":
            tracer = self.trace(*arguments, "-a", **options)
            program = self.start_ready(*prefix, *command, env=env)
        else:
            program = self.start_ready(*prefix, *command, env=env)
            tracer = self.trace(*arguments, "-p", program.pid, **options)
        # Launches that come before the probes have no thread.
        tracer.await_traced()
        program.tell()
        if lingers:
            program.expect("done")
            tracer.await_idle()
            program.tell()
        program.wait()
        if mode == "all":
            tracer.signal(signal.SIGINT)
        tracer.wait()
        return self.recording()

    def recording(self):
        return Recording(self.recording_path)

    def truth(self, pid=None):
        """Shuts the node down, and returns the tagged kernels that ran on it."""
        if self.vgpu_process.popen.poll() is None:
            self.vgpu_process.tell()
            self.vgpu_process.wait()
        return [kernel for kernel in vgpu.read_truth(self.truth_path)
                if kernel.tag != vgpu.UNTAGGED and pid in (None, kernel.pid)]

    def close(self):
        for process in reversed(self.processes):
            process.kill()


@contextlib.contextmanager
def public_directory():
    """Yields a directory that every user can reach, unlike pytest's own or the checkout."""
    with tempfile.TemporaryDirectory(prefix="gpuenergy-test-") as name:
        os.chmod(name, 0o777)
        yield Path(name)


@contextlib.contextmanager
def shared_node(**options):
    """A node for a fixture that several tests share. Its options default to vgpu's own."""
    if os.geteuid():
        pytest.skip("BPF and the virtual GPU need root")
    with public_directory() as directory, contextlib.closing(Node(directory, **options)) as node:
        yield node
