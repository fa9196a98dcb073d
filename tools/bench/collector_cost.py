"""Benchmarks of the tracer's own CPU time and memory."""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import (ALL_CPUS, BUILD, MIX, Child, Word, busy_program, cpu_percent, empty_probe,
                     interleave, pinned, row, summary, trace, under)

CARD = Path("/sys/class/drm/card0/device")
RATE = 520_000
# By then the tracer knows the loop's durations, and polls it less often.
LEARNING_S = 5


def compare_sources(where: str) -> None:
    command = [BUILD / "bench" / "call-cost"]
    libraries = {"LD_LIBRARY_PATH": f"{os.environ['ROCM_SMI7']}/lib"}
    with Child(*command, "sysfs", CARD.resolve().name) as direct, \
            Child(*command, "rocm-smi", CARD.resolve().name, env=libraries) as library:
        ours, theirs = interleave(31, lambda: direct.ask(200), lambda: library.ask(200))
    row(f"sysfs, {where}", summary([ns / 1000 for ns in ours], "us"))
    row(f"rocm_smi 7.0.2, {where}", summary([ns / 1000 for ns in theirs], "us"))
    row("ratio", f"{statistics.median(ours) / statistics.median(theirs):.3f}")


def sample() -> None:
    print("CPU for one sensor sample")
    if not Path(os.environ["ROCM_SMI7"], "lib").exists():
        row("skipped", "rocm_smi 7.0.2 is not installed")
        return
    compare_sources("through FUSE")
    with tempfile.TemporaryDirectory() as copies:
        # If gpu_metrics does not change, the tracer reads hwmon's power too, so copy both.
        for file in (CARD / "gpu_metrics", *CARD.glob("hwmon/*/power1_average")):
            copy = Path(copies, file.name)
            copy.write_bytes(file.read_bytes())
            subprocess.run(["mount", "--bind", copy, file], check=True)
        compare_sources("a still copy")


def busy_gpus(count: int) -> None:
    with contextlib.ExitStack() as stack:
        for gpu in range(count):
            program = stack.enter_context(Child(*busy_program(MIX, gpu)))
            program.expect("ready")
        tracer = stack.enter_context(trace("-a"))
        time.sleep(1)
        first = cpu_percent(tracer)
        time.sleep(LEARNING_S - 2)
        cards = sorted(CARD.parent.parent.glob("card?"))[:count]
        ours = [cpu_percent(tracer) for _ in range(7)]
        row(f"{count} of {len(list(CARD.parent.parent.glob('card?')))} GPUs busy",
            summary(ours, "%"))
        if not count:
            return
        row("  before the loop is known", f"{first:.2f} %")
        tracer.popen.kill()
        readers = [stack.enter_context(Child(BUILD / "bench" / "call-cost", "1khz",
                                             (card / "device").resolve().name)) for card in cards]
        bare = [cpu_percent(*readers) for _ in range(7)]
        row("  loops that only read the sensors", summary(bare, "%"))
        row("  ratio", f"{statistics.median(ours) / statistics.median(bare):.1f}")


def one_gpu() -> None:
    print("Collector CPU, of one core")
    busy_gpus(1)


def cached_table() -> None:
    print("The same with a table that the driver caches for 12 ms")
    busy_gpus(1)


def eight_gpus() -> None:
    print("The same on a node of eight")
    busy_gpus(8)
    busy_gpus(0)


def priced(what: str, table_read_us: int, ring_in_vram: bool) -> None:
    mix = BUILD / "workloads" / "rocm-6.3.3" / "mix"
    if not mix.exists():
        row("skipped", "ROCm 6.3.3 is not installed")
        return
    with Child(*busy_program(mix, 0),
               env={"HSA_ALLOCATE_QUEUE_DEV_MEM": str(int(ring_in_vram))}) as program:
        program.expect("ready")
        vram = [line.split()[0] for line in Path(f"/proc/{program.pid}/maps").open()
                if ring_in_vram and "/renderD" in line]
        with trace("-p", program.pid, env={
                "LD_PRELOAD": str(BUILD / "bench" / "slow-hardware.so"),
                "TABLE_READ_US": str(table_read_us), "VRAM": " ".join(vram)}) as tracer:
            time.sleep(LEARNING_S)
            row(what, summary([cpu_percent(tracer) for _ in range(5)], "%"))


def slow_hardware() -> None:
    print("The same for one GPU on ROCm 6.3.3, with the costs of real hardware added")
    priced("none", 0, False)
    priced("42 us for each read of the sensor", 42, False)
    priced("250 us", 250, False)
    priced("42 us, and a ring in VRAM", 42, True)


def record_for(rate: int, seconds: int, *options: Word) -> None:
    with Child(BUILD / "bench" / "ring-producer", rate, seconds) as producer:
        producer.expect("ready")
        with trace("-p", producer.pid, "--format", "json", *options) as tracer:
            began_s = tracer.cpu_s()
            producer.send()
            written, took_s = map(float, producer.expect(" ").split())
            peak_mib, cpu_s = tracer.peak_mib(), tracer.cpu_s() - began_s
            time.sleep(0.1)  # or polling may place the last launches after the trace's end
            tracer.popen.send_signal(signal.SIGINT)
            report = json.load(tracer.stdout)
    recorded = sum(kernel["calls"] for kernel in report["rows"])
    row(" ".join([f"{written / took_s:,.0f} a second for {seconds} s", *map(str, options[:3])]),
        f"{recorded:,} of {written:,.0f} counted, {report['lost']['launches']} lost, "
        f"{100 * cpu_s / took_s:.0f} % of a core, {peak_mib:.0f} MiB")


def throughput() -> None:
    print("Launches in a synthetic ring")
    os.sched_setaffinity(0, ALL_CPUS)
    overlap = ["--method", "overlap"]
    record_for(RATE, 5)
    record_for(RATE, 20)
    record_for(RATE, 5, *overlap)
    with tempfile.TemporaryDirectory() as folder:
        record_for(RATE, 5, *overlap, "-o", f"{folder}/trace.db")
    record_for(1_000_000, 5)
    record_for(1_500_000, 5)


def system_calls() -> None:
    print("Time added to another process's system call")
    with Child(*pinned(BUILD / "bench" / "call-cost", "getppid")) as program:
        def bare() -> float:
            return program.ask(200_000)

        off, *cases = interleave(21, bare, bare, under(lambda: trace("-a"), bare),
                                 under(empty_probe, bare))
    row("getppid, no tracer", summary(off, "ns", 0))
    for name, on in zip(("null control", "-a", "an empty BPF program at the same place"), cases):
        row(name, summary([a - b for a, b in zip(on, off)], "ns", 0))
