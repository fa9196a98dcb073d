"""Shared by the benchmarks: child processes, interleaved measurement and output."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import IO

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
TRACER = BUILD / "gpuenergy-trace"
MIX = BUILD / "workloads" / "rocm-system" / "mix"

# The program under test has a core to itself, as on a real node; the rest share another.
ALL_CPUS = sorted(map(int, os.environ.get("ALL_CPUS", "").split() or os.sched_getaffinity(0)))
PROGRAM_CPU, TOOL_CPU = ALL_CPUS[-1], ALL_CPUS[0]

Word = str | int | float | Path


def pinned(*command: Word) -> list[Word]:
    return ["taskset", "-c", PROGRAM_CPU, *command]


class Child:
    """A program that is driven by lines, and stopped at the end of a `with` block."""

    def __init__(self, *command: Word, env: Mapping[str, str] | None = None) -> None:
        self.popen = subprocess.Popen(
            [str(word) for word in command], env={**os.environ, **(env or {})}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert self.popen.stdin and self.popen.stdout and self.popen.stderr
        self.stdin: IO[str] = self.popen.stdin
        self.stdout: IO[str] = self.popen.stdout
        self.stderr: IO[str] = self.popen.stderr
        self.pid = self.popen.pid

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 trace: TracebackType | None) -> None:
        # SIGKILL, unlike SIGINT, avoids waiting for a report.
        self.popen.kill()
        self.stdin.close()
        self.popen.wait()

    def expect(self, text: str, stream: IO[str] | None = None) -> str:
        seen = ""
        for line in stream or self.stdout:
            if text in line:
                return line
            seen += line
        seen += self.stderr.read()
        raise RuntimeError(f"{self.popen.args!r} ended without {text!r}: {seen}")

    def send(self, line: Word = "") -> None:
        print(line, file=self.stdin, flush=True)

    def ask_all(self, *amounts: int) -> list[float]:
        self.send(" ".join(map(str, amounts)))
        return [float(word) for word in self.expect("").split()]

    def ask(self, *amounts: int) -> float:
        return self.ask_all(*amounts)[0]

    def cpu_s(self) -> float:
        # The id that clock_getcpuclockid() gives. The clock includes threads that have ended.
        return time.clock_gettime(~self.pid << 3 | 2)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


def trace(*arguments: Word, prefix: Sequence[Word] = (),
          env: Mapping[str, str] | None = None) -> Child:
    tracer = Child(*prefix, TRACER, *arguments, env=env)
    tracer.expect("Tracing", tracer.stderr)
    return tracer


def empty_probe(*place: Word) -> Child:
    tool = Child(BUILD / "bench" / "empty-probe", *place)
    tool.expect("ready")
    return tool


def busy_program(mix: Word, gpu: int) -> list[Word]:
    """Runs 2,000 kernels of 0.1 to 1 ms a second, with no gaps, for half a minute.

    It sleeps between rounds, because waiting for the GPU would spin.
    """
    return pinned(mix, f"gpu={gpu}", "kernel=0:100:100", "kernel=1:400:300", "kernel=2:1000:200",
                  "run=100", "say=ready", *["run=100", "pause=149"] * 200)


def cpu_percent(*tracers: Child) -> float:
    """Returns the percentage of one core that the tracers use together in the next second."""
    began_s, cpu_s = time.monotonic(), sum(tracer.cpu_s() for tracer in tracers)
    time.sleep(1)
    return 100 * (sum(tracer.cpu_s() for tracer in tracers) - cpu_s) / (time.monotonic() - began_s)


def under(start_tool: Callable[[], Child], measure: Callable[[], float]) -> Callable[[], float]:
    def measure_under_tool() -> float:
        with start_tool():
            return measure()
    return measure_under_tool


def interleave(rounds: int, *cases: Callable[[], float]) -> list[list[float]]:
    """Measures each case once a round, in random order, so that drift affects all alike."""
    results: list[list[float]] = [[] for _ in cases]
    order, shuffler = list(range(len(cases))), random.Random(1)
    for _ in range(rounds):
        shuffler.shuffle(order)
        for case in order:
            results[case].append(cases[case]())
    return results


def summary(values: Sequence[float], unit: str, digits: int = 2) -> str:
    """Formats the median, its 95 % interval by order statistics, and the quartiles."""
    ordered = sorted(values)
    rank = max(round(len(ordered) / 2 - 0.98 * len(ordered) ** 0.5) - 1, 0)
    low, median, high = statistics.quantiles(ordered, n=4)
    return (f"{median:.{digits}f} {unit} (95 %: {ordered[rank]:.{digits}f} to "
            f"{ordered[-rank - 1]:.{digits}f}; quartiles {low:.{digits}f}, {high:.{digits}f})")


def row(what: str, figure: str) -> None:
    print(f"  {what:47} {figure}", flush=True)
