"""Benchmarks of the time that tracing adds to the launching thread."""

import contextlib
import functools
import shutil
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import (BUILD, TRACER, Child, Word, empty_probe, interleave, pinned, row, summary,
                     trace, under)

BURSTS = 5
# A burst fits in HIP's signal pool, so no launch waits for the GPU.
LAUNCHES = 800
MODE_ROUNDS = 100
PROBE_ROUNDS = 31
BPFTRACE_ROUNDS = 5
# For each runtime: the --timing that gives hardware times, and the variables that do the same.
TIMESTAMPS = {
    "system": ("hardware", {"HIP_FORCE_QUEUE_PROFILING": "1", "ROC_SIGNAL_POOL_SIZE": "1024"}),
    "6.3.3": ("auto", {"GPU_FORCE_QUEUE_PROFILING": "1"}),
}


def launcher(runtime: str) -> list[Word]:
    return pinned(BUILD / "bench" / f"launcher-{runtime}")


@contextlib.contextmanager
def warm(program: Child) -> Iterator[Child]:
    with program:
        program.ask(100, LAUNCHES)
        yield program


def mapped(program: Child, name: str) -> str:
    maps = Path(f"/proc/{program.pid}/maps").read_text().split()
    return next(word for word in maps if name in word)


def added_us(on: Sequence[float], off: Sequence[float]) -> list[float]:
    return [(a - b) / 1000 for a, b in zip(on, off)]


def bpftrace(program: Child, library: str, symbol: str) -> list[list[float]]:
    """Returns the launch times with bpftrace's probe, and without it."""
    def start() -> Child:
        tool = Child("bpftrace", "-p", program.pid, "-e",
                     f"uprobe:{mapped(program, library)}:{symbol} {{ @calls = count(); }} "
                     'interval:ms:20 { printf("ready\\n"); }')
        tool.expect("ready")
        return tool

    bare = functools.partial(program.ask, BURSTS, LAUNCHES)
    return interleave(BPFTRACE_ROUNDS, under(start, bare), bare)


def probe(runtime: str) -> None:
    print(f"Time added to a launch by a probe, ROCm {runtime}")
    with warm(Child(*launcher(runtime))) as program:
        with Child(TRACER, "-v", "-p", program.pid) as tracer:
            offset = tracer.expect("doorbell at offset", tracer.stderr).split()[-1]
        place: list[Word] = [program.pid, mapped(program, "libhsa-runtime64"), offset]
        bare = functools.partial(program.ask, 3 * BURSTS, LAUNCHES)
        off, ours, empty = interleave(
            PROBE_ROUNDS, bare, under(lambda: trace("-p", program.pid, "--probe", "always"), bare),
            under(lambda: empty_probe(*place), bare))
        ours_us, empty_us = added_us(ours, off), added_us(empty, off)
        row("--probe always", summary(ours_us, "us"))
        row("an empty BPF program at the same place", summary(empty_us, "us"))
        row("ratio", f"{statistics.median(ours_us) / statistics.median(empty_us):.2f}")
        if shutil.which("bpftrace"):
            row("bpftrace on the exported doorbell", summary(added_us(
                *bpftrace(program, "libhsa-runtime64", "hsa_signal_store_screlease")), "us"))


def launch_mode(runtime: str) -> None:
    """Timestamps are chosen when a process starts, so this alternates between processes."""
    timing, variables = TIMESTAMPS[runtime]
    print(f"Time added to a launch by hardware timestamps, ROCm {runtime}")
    with contextlib.ExitStack() as stack:
        programs = [stack.enter_context(warm(program)) for program in (
            Child(*launcher(runtime)), Child(*launcher(runtime)),
            Child(*launcher(runtime), env=variables),
            trace("--timing", timing, "--", *launcher(runtime)))]
        off, null, alone, on = interleave(
            MODE_ROUNDS,
            *(functools.partial(program.ask, BURSTS, LAUNCHES) for program in programs))
    row("null control", summary(added_us(null, off), "us"))
    row("the runtime's timestamps, with no tracer", summary(added_us(alone, off), "us"))
    row(f"--timing {timing} -- COMMAND", summary(added_us(on, off), "us"))
