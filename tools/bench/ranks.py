"""Compares the CPU time of eight unprivileged ranks' tracers with that of one `-a` as root.

Run it under `vgpu --gpus 8 --paired`.
"""

import contextlib
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from harness import MIX, TRACER, Child, Word, busy_program, cpu_percent, row, summary, trace

RANKS = 8
AS_NOBODY: list[Word] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def cpu_percents(tracers: list[Child]) -> list[float]:
    # Without BPF, a tracer searches a new process for queues often at first.
    time.sleep(5)
    return [cpu_percent(*tracers) for _ in range(6)]


def whole_node(folder: Path) -> list[float]:
    with contextlib.ExitStack() as stack:
        for program in [stack.enter_context(Child(*busy_program(folder / "mix", gpu)))
                        for gpu in range(RANKS)]:
            program.expect("ready")
        tracer = stack.enter_context(trace("-a", "-o", folder / "node.db", "--force"))
        percents = cpu_percents([tracer])
    return percents


def ranks(folder: Path, together: bool) -> list[float]:
    with contextlib.ExitStack() as stack:
        tracers = [stack.enter_context(Child(
            *AS_NOBODY, folder / TRACER.name, "-o", folder / f"rank-{rank}.db", "--force",
            "--timing", "hardware", "--", "setpriv", "--pdeathsig", "KILL",
            *busy_program(folder / "mix", rank),
            env={"SLURM_JOB_ID": str(1 if together else rank), "SLURM_PROCID": str(rank)}))
            for rank in range(RANKS)]
        for tracer in tracers:
            tracer.expect("ready")
        percents = cpu_percents(tracers)
    return percents


def main() -> None:
    print("Collector CPU for eight busy GPUs on four sensors, of one core")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(TRACER, folder)
        shutil.copy(MIX, folder)
        node, team, apart = whole_node(folder), ranks(folder, True), ranks(folder, False)
    row("root's -a", summary(node, "%", 1))
    row("eight ranks of one job, in all", summary(team, "%", 1))
    row("eight ranks that share nothing", summary(apart, "%", 1))
    row("one job's ranks over -a", f"{statistics.median(team) / statistics.median(node):.2f}")


if __name__ == "__main__":
    main()
