"""Times `report` on the summaries of more and more nodes."""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from harness import BUILD, TRACER, row
from scale import measure

SIZES = (250, 1000)
RANKS_PER_NODE = 8


def make_nodes(folder: Path, count: int) -> list[str]:
    first = folder / "first"
    subprocess.run([BUILD / "bench" / "summary-writer", first], check=True)
    paths = [str(shutil.copy(first, folder / f"node{node}.db")) for node in range(count)]
    for node, path in enumerate(paths):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute("UPDATE hosts SET name = ?1, boot_id = ?1", (f"node{node}",))
            db.execute("UPDATE processes SET rank = rank + ?", (node * RANKS_PER_NODE,))
    print(f"Summaries of {first.stat().st_size // 1024} KiB: 8 ranks, each with 20 kernels")
    return paths


def total_j(paths: list[str]) -> float:
    report = json.loads(subprocess.check_output(
        [TRACER, "report", *paths, "--by", "job", "--format", "json"]))
    [job] = report["rows"]
    return float(job["energy_j"])


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        paths = make_nodes(Path(name), SIZES[-1])
        for options in ("--by rank --hist", "--by gpu --format json"):
            few, many = (measure([str(TRACER), "report", *paths[:size], *options.split()])
                         for size in SIZES)
            growth = many.cpu_s / few.cpu_s * SIZES[0] / SIZES[1]
            row(f"{SIZES[1]:,} nodes, {options}",
                f"{many.cpu_s:.1f} s of CPU, {many.peak_mib:.0f} MiB; each node costs "
                f"{growth:.2f} times what it does among {SIZES[0]}")
        if abs(total_j(paths[:SIZES[0]]) / total_j(paths[:1]) - SIZES[0]) > 1e-3:
            sys.exit("the nodes do not add up")


if __name__ == "__main__":
    main()
