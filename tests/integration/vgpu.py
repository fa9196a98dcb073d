"""Runs commands on the virtual GPU (docs/virtual-gpu.md), and reads its truth log."""

import csv
import os
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ.get("BUILD", Path(__file__).resolve().parents[2] / "build"))
PROGRAM = BUILD / "vgpu"

# The tag of a kernel whose first argument does not say how it behaves.
UNTAGGED = 63


class Kernel(NamedTuple):
    """One row of the truth log: one kernel's run."""

    pid: int
    gpu: int
    tag: int
    watts: int
    start_ns: int
    end_ns: int
    dynamic_j: float
    energy_j: float
    queue: int
    index: int
    kernel_object: int
    grid_x: int


def command_line(*command, **options):
    """The arguments that run `command` under vgpu.

    Keywords are its options: `gpus=4, paired=True, step_ms=5`. None and False leave one out.
    """
    arguments = [str(PROGRAM)]
    for name, value in options.items():
        option = "--" + name.replace("_", "-")
        if value is True:
            arguments.append(option)
        elif value is not None and value is not False:
            arguments.append(f"{option}={value}")
    return [*arguments, "--", *map(str, command)]


def read_truth(path):
    """The kernels in a truth log, in order of their start. Complete once vgpu has exited."""
    types = Kernel.__annotations__
    with open(path, newline="") as file:
        kernels = [
            Kernel(**{name: types[name](text) for name, text in row.items()})
            for row in csv.DictReader(file)
        ]
    return sorted(kernels, key=lambda kernel: kernel.start_ns)
