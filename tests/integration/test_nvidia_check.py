"""`make check-hardware-nvidia`, in a short form on the stand-ins."""

import re
import subprocess
import tarfile

import pytest

from node import NOBODY
from nvidia import BUNDLE, STANDINS, WATTS, needs_standins
from scenarios import outcome, scenario

pytestmark = needs_standins


def run_check(boards, seconds, status, **env):
    with tarfile.open(BUNDLE) as bundle:
        bundle.extractall(boards.directory)
    results = boards.directory / "results"
    check = boards.start(boards.directory / "check-nvidia" / "check", results,
                         MIX_SECONDS=str(seconds), **env).wait(status)
    with tarfile.open(results / "recordings.tar.gz") as kept:
        assert {"./mix.db", "./before.db", "./details.log"} <= set(kept.getnames())
    return check.stdout, (results / "check.log").read_text()


@scenario(long=True)
def good_check(boards):
    """As `sudo make check-hardware` starts it."""
    return run_check(boards, 5, 0, SUDO_UID=str(NOBODY), SUDO_GID=str(NOBODY))


def test_the_hardware_check_passes_on_a_sound_gpu():
    shown, log = outcome(good_check)
    assert "FAILED" not in shown and "bundle's own" not in log
    assert re.search(r"energy counter moves every: (9\d|10\d)\.\d ms", shown)
    assert re.search(r"energy_mj +Success +\d", shown) and re.search(r"1 ms kernels +10\d\d", shown)
    before_w = [float(re.search(rf"^{name}\w* +([\d.]+) +[\d.]+$", shown, re.M)[1])
                for name in WATTS]
    assert before_w == pytest.approx(list(WATTS.values()), rel=0.1)


@scenario("fickle", long=True)
def bad_check(boards):
    return run_check(boards, 2, 1)


@scenario("subscribed", long=True)
def empty_check(boards):
    return run_check(boards, 1, 1)


def test_the_hardware_check_can_fail():
    shown, _ = outcome(bad_check)
    assert re.search(r"FAILED +summed error \d", shown) and re.search(r"ok +mix: ", shown)
    assert re.search(r"^spin .* NO ", shown, re.M)


def test_the_hardware_check_says_why_it_saw_no_kernels():
    shown, log = outcome(empty_check)
    assert re.search(r"FAILED +mix: 0 of", shown) and "MULTIPLE_SUBSCRIBERS" in shown
    assert f"{STANDINS}/libcupti.so.13" in log


def test_the_bundle_needs_only_glibc_and_the_driver(tmp_path):
    assert BUNDLE.stat().st_size < 8 << 20
    with tarfile.open(BUNDLE) as bundle:
        bundle.extractall(tmp_path)
    for name in ("gpuenergy-trace", "judge", "survey", "load", "libgpuenergy-cupti.so"):
        dynamic = subprocess.check_output(["readelf", "-d", tmp_path / "check-nvidia" / name])
        assert set(re.findall(rb"NEEDED.*\[(lib[a-z0-9]+)", dynamic)) <= {
            b"libc", b"libm", b"libdl", b"libpthread", b"libcuda"}
