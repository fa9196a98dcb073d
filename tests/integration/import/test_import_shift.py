"""`import` of kernels and energy that are on different clocks."""

import random
import re

import pytest
from pytest import approx
from recordings import codes, public_data, run, sql
from two_kernels import (BOOT_S, GATHER, ONE_GPU, RELAX, TWO_GPUS, UNIX_S, S, assert_joules,
                         counter_csv, imported, kernels_csv, log, message, refused, watts)

AUTO = "--shift", "auto"


def found_shift(result):
    """The shift, and how far off it may be."""
    numbers = re.search(r"by (\S+) s, give or take (\S+) s", message(result, "estimated_shift"))
    return float(numbers[1]), float(numbers[2])


def noisy_log(kernels, length_s, noise_w=5):
    noise = random.Random(1)
    return "time_ms,power_w\n" + "".join(
        f"{UNIX_S * 1000 + ms},{abs(watts(kernels, ms / 1000) + noise.gauss(0, noise_w)):.1f}\n"
        for ms in range(0, length_s * 1000, 100))


def irregular(seed, start_s, length_s):
    draw, kernels, t = random.Random(seed), [], start_s
    while t < start_s + length_s:
        name, duration_s = draw.choice("abc"), draw.uniform(0.1, 1)
        kernels.append((name, t, t + duration_s, {"a": 300, "b": 180, "c": 110}[name]))
        t += duration_s + draw.choice([0, 0.05, 0.6])
    return kernels


def loop(start_s, count):
    return [("step", start_s + i, start_s + i + 0.5, 250) for i in range(count)]


def test_a_given_shift_is_added_to_the_kernels(tmp_path):
    files = kernels_csv(origin_s=BOOT_S), counter_csv()
    assert "--shift SECONDS, or try --shift auto" in refused(tmp_path, *files)
    assert_joules(imported(tmp_path, *files, "--shift", UNIX_S - BOOT_S))
    assert_joules(imported(tmp_path, kernels_csv(), counter_csv(origin_s=0), f"--shift=-{UNIX_S}"))


def test_unix_times_join_a_recording_by_its_wall_clock(tmp_path):
    imported(tmp_path, None, counter_csv(origin_s=BOOT_S))
    recording = (tmp_path / "run.db").rename(tmp_path / "traced.db")
    sql(recording, "UPDATE hosts SET wall_offset_ns = ?", (UNIX_S - BOOT_S) * S)
    assert_joules(imported(tmp_path, kernels_csv(), recording))
    assert_joules(imported(tmp_path, kernels_csv(origin_s=5), recording, *AUTO))


@pytest.mark.parametrize("gpus, energy", [
    (ONE_GPU, counter_csv()),
    (TWO_GPUS, counter_csv(TWO_GPUS)),
    (ONE_GPU, log("timestamp, index, power.draw [W]", "{date}, {gpu}, {w} W")),
    (ONE_GPU, log("time_ns,energy_j", "{ns},{j}", times=[0.3 + i for i in range(-500, 500)])),
    ({0: [RELAX]}, counter_csv({0: [RELAX]})),
], ids=["counter", "two GPUs", "power", "long and slow", "one kernel"])
def test_auto_finds_the_shift(tmp_path, gpus, energy):
    result = imported(tmp_path, kernels_csv(gpus, 12.345), energy, *AUTO)
    shift_s, uncertainty_s = found_shift(result)
    assert shift_s == approx(UNIX_S - 12.345, abs=min(uncertainty_s, 0.1))
    assert result["rows"][0]["energy_j"] == approx(2000, rel=0.02)


@pytest.mark.parametrize("kernels, others", [
    (irregular(1, 50, 30), irregular(2, 5, 30)), (loop(40, 20), [])], ids=["irregular", "loop"])
def test_auto_finds_a_run_in_a_longer_noisy_log(tmp_path, kernels, others):
    result = imported(tmp_path, kernels_csv({0: kernels}, BOOT_S),
                      noisy_log(kernels + others, 100, 15), *AUTO)
    shift_s, uncertainty_s = found_shift(result)
    assert shift_s == approx(UNIX_S - BOOT_S, abs=uncertainty_s) and uncertainty_s < 0.2


@pytest.mark.parametrize("kernels, power", [
    ([RELAX, GATHER], []),
    (irregular(1, 30, 30), irregular(2, 5, 90)),
    (loop(40, 10), loop(10, 80)),
    ([RELAX], [RELAX, ("again", 60, 70, 200)]),
    ([RELAX], [("longer", 3, 17, 200)]),
    ([RELAX], [("a dip", 3, 13, 10)]),
    ([("short", 5, 5.05, 200)], [("short", 5, 5.05, 200)]),
], ids=["flat", "another run", "part of a loop", "run twice", "another length", "dip", "short"])
def test_auto_refuses_when_it_is_unsure(tmp_path, kernels, power):
    assert "--shift auto is unsure" in refused(
        tmp_path, kernels_csv({0: kernels}, BOOT_S), noisy_log(power, 100), *AUTO)


def test_auto_finds_a_smoothed_solvebeside_another_job(tmp_path):
    solve, other = [("solve", 50, 80, 250)], [("other", 8, 22, 250)]
    power = "time_ms,power_w\n" + "".join(
        f"{UNIX_S * 1000 + ms},"
        f"{sum(watts(solve + other, (ms - 100 * i) / 1000) for i in range(10)) / 10:.1f}\n"
        for ms in range(0, 100_000, 100))
    shift_s, _ = found_shift(imported(tmp_path, kernels_csv({0: solve}, BOOT_S), power, *AUTO))
    assert shift_s == approx(UNIX_S - BOOT_S + 0.45, abs=0.1)


def test_auto_seldom_fits_a_few_kernels_to_another_run_by_chance(tmp_path):
    kernels, power = tmp_path / "kernels.csv", tmp_path / "power.csv"
    accepted = 0
    for seed in range(60):
        kernels.write_text(kernels_csv({0: irregular(seed, 40, 3)}, BOOT_S))
        power.write_text(noisy_log(irregular(1000 + seed, 3, 90), 100))
        result = run("import", "--kernels", kernels, "--energy", power, *AUTO,
                     "-o", tmp_path / f"{seed}.db")
        accepted += "--shift auto is unsure" not in result.stderr
    assert accepted <= 1


def test_auto_finds_one_shift_and_not_one_for_each_clock(tmp_path):
    (tmp_path / "more.csv").write_text(kernels_csv())
    assert "several clocks" in refused(tmp_path, kernels_csv(origin_s=0), counter_csv(),
                                       "--kernels", tmp_path / "more.csv", *AUTO)


@pytest.mark.parametrize("options", ["--shift 1", "--nested", "--kernels k --shift soon",
                                     "--devices 0", "--kernels k --gpu other.json=1"])
def test_usage_errors(tmp_path, options):
    assert run("import", "--energy", "e", "-o", "o", *options.split(), cwd=tmp_path).returncode == 2


def test_auto_on_a_real_mi210_whose_clocks_agree(tmp_path):
    data = public_data("mi210-counter")
    result = imported(tmp_path, data / "events.csv", data / "power_samples.csv", *AUTO)
    shift_s, uncertainty_s = found_shift(result)
    assert abs(shift_s) < uncertainty_s < 0.1 and "unmeasured_time" not in codes(result)
    assert result["rows"][0]["energy_j"] == approx(666.6, rel=0.01)
