"""`make check-hardware`, in its short form on the virtual GPU. Each of its checks can fail."""

import contextlib
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import vgpu
from node import AS_NOBODY, TRACER, needs_root, workload

pytestmark = needs_root

SCRIPT = Path(__file__).resolve().parents[2] / "tools/check-hardware/check_hardware.py"
COMPUTE = "kernel = (SELECT id FROM kernels WHERE name = 'compute_bound')"
ONE_LAUNCH_LESS = ("DELETE FROM launches WHERE start_ns = "
                   f"(SELECT max(start_ns) FROM launches WHERE {COMPUTE})")
SWAPPED_NAMES = ("UPDATE kernels SET name = CASE name WHEN 'compute_bound' THEN 'memory_bound' "
                 "WHEN 'memory_bound' THEN 'compute_bound' ELSE name END")


def check(directory, *options, programs=(SCRIPT, TRACER, None), prefix=(), **machine):
    script, tracer, load = programs
    command = [*prefix, sys.executable, "-B", script, "--tracer", tracer, "--directory", directory,
               *options]
    if "--judge" not in options:
        command = vgpu.command_line(*command, "--quick", "--load", load or workload("load"),
                                    noise=0.02, timeout=300, **machine)
    return subprocess.run(command, capture_output=True, text=True, start_new_session=True)


def verdicts(result):
    return {name: verdict for verdict, name in
            re.findall(r"^(ok|FAILED) +(\S.*?)  ", result.stdout, re.M)}


def figures(result, pattern):
    return [float(text) for text in re.search(pattern, result.stdout).groups()]


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hardware")
    return directory, check(directory, "--gpu", "1", paired=True, headers="early")


def test_a_healthy_gpu_passes(healthy):
    directory, result = healthy
    assert result.returncode == 0, result.stdout + result.stderr
    assert list(verdicts(result).values()) == ["ok"] * 11
    assert (directory / "report.txt").read_text() == result.stdout
    assert "MI250X (simulated), 2 to a sensor" in result.stdout
    assert "HIP says 0000:c2:00.0" in result.stdout


def test_its_figures_are_the_gpus(healthy):
    _, result = healthy
    # A kernel's power has its own die's half of the rest.
    assert figures(result, r"(\d+) W at rest, (\d+) / (\d+) / (\d+) W") == pytest.approx(
        [90, 445, 295, 75], abs=15)
    assert figures(result, r"index moves at (\S+) .*\n.*header moves at (\S+) ") == pytest.approx(
        [1, 0], abs=0.3)


@pytest.mark.parametrize("name, run, damage", [
    ("counts", "routes", ONE_LAUNCH_LESS),
    ("counts, -p", "attached", ONE_LAUNCH_LESS),
    ("GPU memory", "device-memory", "UPDATE kernels SET name = '0x' || id"),
    ("which GPU", "attached", "UPDATE launches SET gpu = 0"),
    ("timestamps", "mix", f"UPDATE launches SET timing = 1 WHERE {COMPUTE}"),
    ("clocks", "wave", "UPDATE launches SET start_ns = start_ns - 2e7, end_ns = end_ns - 2e7"),
    ("polled times", "mix", "UPDATE tallies SET value = 1e8 WHERE name = 'disagreement_ns'"),
    ("counter", "alone", "UPDATE samples SET integrated = 1"),
    ("counter", "alone", "INSERT INTO warnings (code, message) "
     "SELECT 'counter_disagrees', label FROM sensors"),
    ("delay", "wave", "UPDATE samples SET count = time_ns / 200"),
    ("energy", "mix", "UPDATE samples SET count = count * 6 / 5"),
    ("energy, -p", "attached", SWAPPED_NAMES),
])
def test_a_check_fails_on_a_wrong_recording(healthy, tmp_path, name, run, damage):
    directory = shutil.copytree(healthy[0], tmp_path / "copy")
    with contextlib.closing(sqlite3.connect(directory / f"{run}.db")) as database, database:
        assert database.execute(damage).rowcount
    result = check(directory, "--judge", "--only", name)
    assert (result.returncode, verdicts(result)) == (1, {name: "FAILED"}), result.stderr
    assert ".db" not in result.stdout, "it must fail on the figures, not on a damaged file"


def test_a_run_that_did_not_finish_fails(healthy, tmp_path):
    directory = shutil.copytree(healthy[0], tmp_path / "copy")
    (directory / "attached.json").unlink()
    result = check(directory, "--judge", "--only", "counts, -p")
    assert result.returncode == 1 and "'attached' did not finish" in result.stdout


def test_a_missing_figure_costs_one_check_and_not_the_report(healthy, tmp_path):
    directory = shutil.copytree(healthy[0], tmp_path / "copy")
    (directory / "mix.db").unlink()
    result = check(directory, "--judge", "--only", "polled times", "--only", "counter")
    assert verdicts(result) == {"polled times": "FAILED", "counter": "ok"}, result.stderr


def test_without_root_a_slow_sensors_delay_is_measured_and_probes_are_left_out(public_path):
    scripts = shutil.copytree(SCRIPT.parent, public_path / "scripts")
    programs = [scripts / SCRIPT.name,
                *(shutil.copy(path, public_path) for path in (TRACER, workload("load")))]
    result = check(public_path / "results", "--only", "delay", "--only", "doorbells", lag_ms=6,
                   programs=programs,
                   prefix=[*AS_NOBODY, "--inh-caps=+sys_nice", "--ambient-caps=+sys_nice"])
    assert re.search(r"^ +doorbells +not tested", result.stdout, re.M), result.stdout
    assert (result.returncode, verdicts(result)) == (1, {"delay": "FAILED"})
    assert figures(result, r"(\S+) ms rising, (\S+) ms falling") == pytest.approx([6, 6], abs=1.5)
