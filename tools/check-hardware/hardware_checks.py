"""Judges the files that the runs left. docs/hardware.md explains each check and its limit."""

import contextlib
import json
import sqlite3
import subprocess
from pathlib import Path
from statistics import mean, median
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from hardware_runs import BURST_LAUNCHES, DURATIONS_US, Failure, last_line, same_device

CLOCK_SLACK_US = 100
POLLED_LIMIT = 0.05
TIMESTAMP_SHARE = 0.9
ENERGY_LIMIT = 0.05
DELAY_LIMIT_STEPS = 2
SMALLEST_STEP_W = 10


class Run:
    """A run's account of itself, and the tracer's."""

    def __init__(self, tracer: Path, directory: Path, name: str) -> None:
        self.name = name
        self.path = directory / f"{name}.db"
        try:
            self.account = json.loads((directory / f"{name}.json").read_text())
        except (OSError, ValueError) as error:
            raise Failure(f"the run '{name}' did not finish") from error
        self.report: Any = {"rows": [], "warnings": []}
        if self.path.exists():
            result = subprocess.run([str(tracer.resolve()), "report", str(self.path), "--format",
                                     "json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            if result.returncode:
                raise Failure(last_line(result.stderr.decode(errors="replace")))
            self.report = json.loads(result.stdout.decode())
        self.rows = {row["name"]: row for row in self.report["rows"]}
        self.warnings = {warning["code"] for warning in self.report["warnings"]}

    def sql(self, query: str, *values: object) -> List[Any]:
        address = self.path.resolve().as_uri() + "?mode=ro"
        try:
            with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
                return database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise Failure(f"{self.path.name}: {error}") from error

    def launches(self, columns: str) -> List[Any]:
        names = ", ".join("?" * len(DURATIONS_US))
        found = self.sql(f"SELECT {columns} FROM named_launches WHERE in_scope AND name IN "
                         f"({names}) ORDER BY start_ns", *DURATIONS_US)
        if not found:
            raise Failure(f"the run '{self.name}' has no launches")
        return found

    def row(self, name: str) -> Any:
        if name not in self.rows:
            raise Failure(f"the run '{self.name}' has no {name}")
        return self.rows[name]

    def sensor(self) -> Any:
        """The report's entry for the sensor of the GPU that ran the kernels."""
        gpu = self.launches("gpu")[0][0]
        for sensor in self.report["sensors"]:
            if sensor["kind"] == "gpu" and gpu in sensor["gpus"]:
                return sensor
        raise Failure(f"GPU {gpu} has no sensor")

    def samples(self, columns: str) -> List[Any]:
        return self.sql(f"SELECT {columns} FROM samples JOIN sensors ON sensor = sensors.id "
                        "WHERE label = ? ORDER BY time_ns", self.sensor()["id"])


class Finding(NamedTuple):
    passed: Optional[bool]  # None for a figure that has no limit
    lines: List[str]


def counts(*runs: Run) -> Finding:
    wrong, total = [], 0
    for run in runs:
        for name, launched in run.account["launched"].items():
            seen = run.rows.get(name, {}).get("calls", 0)
            total += launched
            if seen != launched:
                wrong.append(f"{run.name}: {seen} of {launched} {name}")
        if any(run.report["lost"].values()):
            wrong.append(f"{run.name}: lost {run.report['lost']}")
    return Finding(not wrong, wrong or [f"all {total} launches seen, by name"])


def right_gpu(*runs: Run) -> Finding:
    passed, lines = True, []
    for run in runs:
        addresses = dict(run.sql("SELECT number, pci FROM gpus"))
        seen = sorted({str(addresses.get(gpu)) for gpu, in run.launches("gpu")})
        passed &= len(seen) == 1 and same_device(seen[0], run.account["pci"])
        lines.append(f"{run.name} on {' and '.join(seen)}")
    return Finding(passed, [f"HIP says {runs[0].account['pci']}; " + ", ".join(lines)])


def timestamps(run: Run) -> Finding:
    share = mean([timing == "hardware" for timing, in run.launches("timing")])
    return Finding(share >= TIMESTAMP_SHARE, [f"{share:.1%} of launches have hardware times"])


def clocks(run: Run) -> Finding:
    """Each kernel of the wave must lie between its launch and the end of the wait for it."""
    kernels, spans = run.launches("start_ns, end_ns, timing"), run.account["spans"]
    if len(kernels) != len(spans) or any(timing != "hardware" for _, _, timing in kernels):
        raise Failure("not every kernel of the wave has hardware times")
    starts = [(kernel[0] - span[0]) / 1000 for kernel, span in zip(kernels, spans)]
    ends = [(span[2] - kernel[1]) / 1000 for kernel, span in zip(kernels, spans)]
    return Finding(min(starts + ends) >= -CLOCK_SLACK_US, [
        f"launch to start at least {min(starts):.0f} us, end to wake-up at least {min(ends):.0f} us"
    ])


def markers(run: Run) -> Finding:
    """Where in a kernel's run its packet shows as done. The tracer copes with any steady habit."""
    begin_ns, _, end_ns = run.account["spans"][1]
    kernels = {packet: (start, end) for packet, start, end in run.sql(
        "SELECT packet, start_ns, end_ns FROM launches WHERE timing = 0 AND end_ns > start_ns AND "
        "(start_ns + end_ns) / 2 BETWEEN ? AND ?", begin_ns, end_ns)}
    lines = []
    for column, name in ((1, "read index"), (2, "header")):
        seen = [(mark[column], *kernels[mark[0]]) for mark in run.account["marks"]
                if mark[column] > 0 and mark[0] in kernels]
        places = sorted((time_ns - start) / (end - start) for time_ns, start, end in seen)
        lines.append(f"{name} moves at {median(places):.2f} of a kernel's run ({places[0]:.2f} to "
                     f"{places[-1]:.2f}, {len(places)} of {len(kernels)} packets)"
                     if places else f"{name} was not seen to move")
    return Finding(None, lines)


def polled(run: Run) -> Finding:
    capture = run.report["capture"]
    if not capture["compared_ns"]:
        raise Failure("no launch has both polled and hardware times")
    error = capture["disagreement_ns"] / capture["compared_ns"]
    return Finding(error <= POLLED_LIMIT, [
        f"{error:.1%} from hardware times, over {capture['compared_ns'] / 1e9:.2f} s of kernels"])


def counter(run: Run) -> Finding:
    sensor, samples = run.sensor(), run.samples("integrated")
    disagrees = any(warning["code"] == "counter_disagrees" and sensor["id"] in warning["message"]
                    for warning in run.report["warnings"])
    if disagrees or any(integrated for integrated, in samples) or not sensor["energy_j"]:
        return Finding(False, ["it is absent, frozen or at odds with the power reading"])
    watts = [f"{run.row(name)['power_w']:.0f}" for name in DURATIONS_US]
    return Finding(True, [f"steps every {sensor['period_ms']:.2f} ms; {sensor['baseline_w']:.0f} W "
                          f"at rest, {' / '.join(watts)} W under the three kernels"])


def fit_line(points: Sequence[Tuple[float, float]]) -> Tuple[float, float]:
    """The least-squares value at 0, and the slope."""
    mean_x, mean_y = mean(x for x, _ in points), mean(y for _, y in points)
    slope = (sum((x - mean_x) * (y - mean_y) for x, y in points) /
             sum((x - mean_x) ** 2 for x, _ in points))
    return mean_y - slope * mean_x, slope


def edge_response(samples: List[Any], before_ns: int, edge_ns: int,
                  after_ns: int) -> Optional[Tuple[float, float]]:
    """The delay in ms and the step in watts, from where the settled lines of energy cross."""
    near = [sample for sample in samples if before_ns <= sample[0] <= after_ns]
    if near and all(device_ns for _, device_ns, _ in near):
        offset_ns = min(time_ns - device_ns for time_ns, device_ns, _ in near)
        timed = [(device_ns + offset_ns, joules) for _, device_ns, joules in near]
    else:
        timed = [(time_ns, joules) for time_ns, _, joules in near]
    lines = []
    for begin_ns, end_ns in ((before_ns, edge_ns), (edge_ns, after_ns)):
        settled = {((time_ns - edge_ns) / 1e9, joules - timed[0][1]) for time_ns, joules in timed
                   if begin_ns + (end_ns - begin_ns) / 3 <= time_ns < end_ns}
        if len({seconds for seconds, _ in settled}) < 2:
            return None
        lines.append(fit_line(list(settled)))
    step_w = lines[1][1] - lines[0][1]
    if abs(step_w) < SMALLEST_STEP_W:
        return None
    return (lines[0][0] - lines[1][0]) / step_w * 1000, step_w


def delay(run: Run) -> Finding:
    samples = run.samples("time_ns, device_ns, count * joules_per_count")
    edges = [time_ns for kernel in run.launches("start_ns, end_ns") for time_ns in kernel]
    responses = [edge_response(samples, *edges[i - 1:i + 2]) for i in range(1, len(edges) - 1)]
    falls = [response for response in responses[0::2] if response and response[1] < 0]
    rises = [response for response in responses[1::2] if response and response[1] > 0]
    if 2 * len(falls + rises) < len(responses) or not falls or not rises:
        return Finding(False, ["the sensor does not follow a square wave of load"])
    rise_ms, fall_ms = (median(ms for ms, _ in group) for group in (rises, falls))
    limit_ms = DELAY_LIMIT_STEPS * run.sensor()["period_ms"]
    return Finding(max(abs(rise_ms), abs(fall_ms)) <= limit_ms, [
        f"{rise_ms:.2f} ms rising, {fall_ms:.2f} ms falling, over {len(falls + rises)} edges of "
        f"{median(watts for _, watts in rises):.0f} W"])


def energy(alone: Run, mixed: Run) -> Finding:
    """Each interval must hold the energy alone. With hardware times, the figures must be near."""
    passed, lines, errors_j, total_j = True, [], 0.0, 0.0
    for name in DURATIONS_US:
        reference, row = alone.row(name), mixed.row(name)
        if not reference["energy_j"] or not reference["time_s"]:
            raise Failure(f"{name} has no energy")
        call_j, call_s = (reference[key] / reference["calls"] for key in ("energy_j", "time_s"))
        low, error, high = (row[key] / row["calls"] / call_j - 1
                            for key in ("energy_low_j", "energy_j", "energy_high_j"))
        passed &= low - ENERGY_LIMIT <= 0 <= high + ENERGY_LIMIT
        errors_j += abs(error) * call_j
        total_j += call_j
        lines.append(f"{name:13} {call_j * 1000:6.1f} mJ {error:+.1%} ({low:+.0%} to {high:+.0%}, "
                     f"{row['basis']}); time {row['time_s'] / row['calls'] / call_s - 1:+.1%}")
    if any(mixed.row(name)["timing"] != "polled" for name in DURATIONS_US):
        passed &= errors_j / total_j <= ENERGY_LIMIT
    lines.insert(0, f"in a mix, {errors_j / total_j:.1%} from the same kernels alone:")
    if any(throttled for throttled, in alone.samples("throttled")):
        lines.append("the GPU was throttled in the runs alone, so a difference may be real")
    return Finding(passed, lines)


def doorbells(run: Run) -> Finding:
    if "no_probes" in run.warnings:
        return Finding(None, ["not tested, as probes are not available"])
    share = mean([thread is not None for thread, in run.launches("thread")])
    return Finding(None, [f"the probe saw {share:.0%} of plain, stream and graph launches"])


def overhead(untraced: Run, stamped: Run, probed: Run) -> Finding:
    def launch_us(run: Run) -> float:
        return float(median(submitted - begin for begin, submitted, _ in run.account["spans"])
                     / BURST_LAUNCHES / 1000)

    bare_us = launch_us(untraced)
    has_probe = any(thread is not None for thread, in probed.launches("thread"))
    probe = f"{launch_us(probed) - bare_us:+.2f} us" if has_probe else "not available"
    share = mean([timing == "hardware" for timing, in stamped.launches("timing")])
    return Finding(None, [
        f"a launch takes {bare_us:.2f} us; timestamps {launch_us(stamped) - bare_us:+.2f} us, "
        f"the probe {probe}", f"at that rate {share:.1%} of launches keep their hardware times"])


def collector(*runs: Run) -> Finding:
    return Finding(None, [", ".join(
        f"{run.report['capture']['collector_cpu_ns'] / 1e9 / run.report['duration_s']:.0%} of a "
        f"core in {run.name}" for run in runs)])


class Check(NamedTuple):
    judge: Callable[..., Finding]
    runs: List[str]


CHECKS: Dict[str, Check] = {
    "counts": Check(counts, ["alone", "mix", "wave", "routes", "timestamps", "probed"]),
    "counts, -p": Check(counts, ["attached"]),
    "GPU memory": Check(counts, ["device-memory"]),
    "which GPU": Check(right_gpu, ["mix", "attached"]),
    "timestamps": Check(timestamps, ["mix"]),
    "clocks": Check(clocks, ["wave"]),
    "markers": Check(markers, ["routes"]),
    "polled times": Check(polled, ["mix"]),
    "counter": Check(counter, ["alone"]),
    "delay": Check(delay, ["wave"]),
    "energy": Check(energy, ["alone", "mix"]),
    "energy, -p": Check(energy, ["alone", "attached"]),
    "doorbells": Check(doorbells, ["routes"]),
    "overhead": Check(overhead, ["untraced", "timestamps", "probed"]),
    "collector": Check(collector, ["mix", "routes", "device-memory"]),
}
