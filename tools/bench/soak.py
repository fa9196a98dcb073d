"""Runs the daemon on eight virtual GPUs while processes and jobs come and go.

It fails if the daemon's resources grow, or if a launch or a joule is missing. Needs root.
"""

import contextlib
import csv
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

from harness import BUILD, MIX, TRACER, Child, Word, row

GPUS = 8
KERNELS = ["kernel=0:20000:100", "kernel=1:30000:400", "kernel=2:25000:250", "shuffle=1"]
# Light enough for two cores, which also have to simulate the GPUs.
RATE_HZ = 100
PROCESS_EVERY_S = 3.0
PROCESSES_AT_ONCE = 2
PROCESSES_IN_A_JOB = 2
SNAPSHOT_EVERY_S = 2.0
# Peaks are compared, since the probes of ended processes are detached in batches.
GROWTH = 1.1
UNTAGGED = "63"
LOSSES = ("lost_launches", "late_launches", "lost_samples", "storage_lost_summaries")


class Snapshot(NamedTuple):
    memory_mib: float
    descriptors: int
    bpf_links: int
    series: int


def scrape(url: str) -> dict[str, float]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url) as reply:
        lines = [line.rsplit(" ", 1) for line in reply.read().decode().splitlines()]
    return {name: float(value) for name, value in lines if not name.startswith("#")}


def total(metrics: dict[str, float], family: str) -> float:
    return sum(value for name, value in metrics.items()
               if name.split("{")[0] == f"gpuenergy_{family}" and "ROCr internal" not in name)


def take_snapshot(pid: int, metrics: dict[str, float]) -> Snapshot:
    targets = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(descriptor))
    return Snapshot(total(metrics, "resident_memory_bytes") / 2**20, len(targets),
                    sum("bpf" in target and "link" in target for target in targets), len(metrics))


class Soak:
    def __init__(self, inside: list[Word], daemon: Child) -> None:
        self.inside, self.daemon = inside, daemon
        self.url = daemon.expect("Serving", daemon.stderr).split()[1]
        daemon.expect("Tracing", daemon.stderr)
        self.metrics = scrape(self.url)
        self.snapshots: list[Snapshot] = []
        self.started = self.decreases = 0
        self.slowest_scrape_s = 0.0

    def add_snapshot(self) -> None:
        began = time.monotonic()
        earlier, self.metrics = self.metrics, scrape(self.url)
        self.slowest_scrape_s = max(self.slowest_scrape_s, time.monotonic() - began)
        self.decreases += sum("_total" in name and value < earlier.get(name, 0)
                              for name, value in self.metrics.items())
        self.snapshots.append(take_snapshot(self.daemon.pid, self.metrics))

    def start_process(self, gpu: int) -> "subprocess.Popen[bytes]":
        job = str(self.started // PROCESSES_IN_A_JOB)
        self.started += 1
        command = [*self.inside, MIX, *KERNELS, "run=5", "sync"]
        return subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL,
                                env={**os.environ, "SLURM_JOB_ID": job,
                                     "ROCR_VISIBLE_DEVICES": str(gpu)})

    def churn(self, seconds: float) -> None:
        """One job runs throughout, so that the node is never idle."""
        began, chance = time.monotonic(), random.Random(1)
        running: list[subprocess.Popen[bytes]] = []
        with Child(*self.inside, MIX, "gpu=0", *KERNELS, "until-line",
                   env={"SLURM_JOB_ID": "steady", "ROCR_VISIBLE_DEVICES": "0"}) as steady:
            while (now := time.monotonic() - began) < seconds:
                running = [process for process in running if process.poll() is None]
                if self.started * PROCESS_EVERY_S <= now and len(running) < PROCESSES_AT_ONCE:
                    running.append(self.start_process(chance.randrange(GPUS)))
                if len(self.snapshots) * SNAPSHOT_EVERY_S <= now:
                    self.add_snapshot()
                time.sleep(0.1)
            steady.send()
            steady.popen.wait()
            for process in running:
                process.wait()
        ended = time.monotonic()
        while time.monotonic() - total(scrape(self.url), "lag_seconds") < ended + 1:
            time.sleep(0.5)
        self.metrics = scrape(self.url)


def evaluate(soak: Soak, truth: Path, seconds: float) -> bool:
    with truth.open() as file:
        joules = [float(kernel["energy_j"]) for kernel in csv.DictReader(file)
                  if kernel["tag"] != UNTAGGED]
    metrics, quarter = soak.metrics, len(soak.snapshots) // 4
    error = total(metrics, "kernel_energy_joules_total") / sum(joules) - 1
    launches = total(metrics, "kernel_launches_total")
    lost = {kind: total(metrics, f"{kind}_total") for kind in LOSSES}
    good = launches == len(joules) and abs(error) < 0.02 and not any(lost.values())

    print(f"{seconds / 60:.0f} minutes, {GPUS} virtual GPUs, {soak.started} short processes")
    for field, name in enumerate(Snapshot._fields):
        peaks = [max(each[field] for each in soak.snapshots[i * quarter:(i + 1) * quarter])
                 for i in range(4)]
        good &= peaks[3] <= GROWTH * max(peaks[:2])
        row(f"{name}: peak in each quarter", ", ".join(f"{peak:.0f}" for peak in peaks))
    row("launches counted, of those that ran", f"{launches:.0f} of {len(joules)}")
    row("kernels' energy against the truth", f"{100 * error:+.2f} %")
    for kind, count in lost.items():
        row(kind, f"{count:.0f}")
    row("counters that went down", str(soak.decreases))
    row("CPU, of one core", f"{100 * total(metrics, 'cpu_seconds_total') / seconds:.1f} %")
    row("slowest scrape", f"{1e3 * soak.slowest_scrape_s:.0f} ms")
    row("files kept, and removed", f"{total(metrics, 'storage_bytes') / 2**20:.1f} MiB, "
        f"{total(metrics, 'storage_removed_files_total'):.0f}")
    return good and not soak.decreases


def main() -> int:
    seconds = 60 * float(sys.argv[1] if len(sys.argv) > 1 else 20)
    with tempfile.TemporaryDirectory() as folder:
        truth = Path(folder) / "truth.csv"
        with Child(BUILD / "vgpu", f"--gpus={GPUS}", "--paired", "--noise=0.02", f"--truth={truth}",
                   "--", "sh", "-c", "echo pid $$; read line") as node:
            inside: list[Word] = ["nsenter", "-m", "-r", "--wdns=/", "-t",
                                  node.expect("pid").split()[1]]
            # Jobs expire and files are removed soon enough to level off in the first half.
            with Child(*inside, TRACER, "daemon", "--dir", Path(folder) / "kept", "--expire=1m",
                       "--listen=127.0.0.1:0", "--rotate=2m", "--max-size=2M",
                       f"--rate={RATE_HZ}") as daemon:
                soak = Soak(inside, daemon)
                soak.churn(seconds)
                daemon.popen.send_signal(signal.SIGTERM)
                print(daemon.stderr.read(), end="")
            node.send()
            node.popen.wait()
        return 0 if evaluate(soak, truth, seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
