"""The virtual GPU is what the tracer is judged against, so its own claims are tested here.

Most tests drive it with a bare KFD client in this process, which can hold a queue in a known state.
The rest run the real runtimes on it.
"""

import contextlib
import ctypes
import fcntl
import itertools
import math
import mmap
import os
import select
import signal
import statistics
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

import vgpu

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the virtual GPU needs root")

PATIENCE_S = 60
MS = 1_000_000
# Far longer than it takes to look at a queue. Stopping the virtual GPU cuts such a kernel short.
LONG_NS = 4200 * MS
COUNTS_PER_J = 65536
PACES = ["packet", "batched", "early"]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def now_ns():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.001)
    return result


def run(*command, stdin="", **options):
    line = vgpu.command_line(*command, **{"timeout": PATIENCE_S, **options})
    return subprocess.run(line, input=stdin, capture_output=True, text=True)


def output_of(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def start(*command, **options):
    return subprocess.Popen(vgpu.command_line(*command, timeout=PATIENCE_S, **options), text=True,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)


def program(name, release="5.2.3"):
    directory = vgpu.BUILD / "workloads" / f"rocm-{release}"
    if release != "5.2.3" and not directory.exists():
        pytest.skip(f"ROCm {release} is not installed")
    return directory / name


each_release = pytest.mark.parametrize("release", ["5.2.3", "6.3.3"])


class Reading(NamedTuple):
    power_w: int
    count: int
    host_ns: int
    step_ns: int  # on the firmware's clock


class Machine:
    """A running virtual GPU, whose files this process opens from outside."""

    def __init__(self, stack, truth, options):
        self.stack = stack
        self.truth = truth
        self.buffers = []  # the GPU may write to them until it stops
        self.process = stack.enter_context(start("sh", "-c", "echo; exec cat", truth=truth,
                                                 **options))
        assert self.process.stdout.readline()
        self.root = Path(f"/proc/{self.process.pid}/root")
        self.kfd = stack.enter_context(open(self.root / "dev/kfd", "r+b", buffering=0))

    def ioctl(self, number, layout, *values):
        argument = bytearray(struct.pack(layout, *values))
        fcntl.ioctl(self.kfd, 3 << 30 | len(argument) << 16 | ord("K") << 8 | number, argument)
        return struct.unpack(layout, argument)

    def gpu_id(self, gpu):
        return int((self.root / f"sys/class/kfd/kfd/topology/nodes/{gpu + 1}/gpu_id").read_text())

    def device_file(self, gpu, name):
        return self.root / f"sys/class/drm/card{gpu}/device" / name

    def read(self, gpu=0):
        table = self.device_file(gpu, "gpu_metrics").read_bytes()
        assert table[:4] == bytes([120, 0, 1, 3])
        power_w, count, host_ns, ticks = struct.unpack("<22xHQQ56xQ16x", table)
        return Reading(power_w, count, host_ns, 10 * ticks)

    def read_after(self, span_ns, gpu=0):
        """A reading whose step is at least this long after the present."""
        until_ns = self.read(gpu).step_ns + span_ns
        return wait_for(lambda: (reading := self.read(gpu)).step_ns > until_ns and reading)

    def stop(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0
        return vgpu.read_truth(self.truth)


@pytest.fixture
def boot(tmp_path):
    machines = []

    def boot_one(**options):
        machines.append(Machine(stack, tmp_path / f"truth{len(machines)}.csv", options))
        return machines[-1]

    with contextlib.ExitStack() as stack:
        yield boot_one


class Queue:
    """An AQL queue in one user buffer: the ring, its amd_queue_t, signals and kernel arguments."""

    SIZE = 1024
    QUEUE = 64 * SIZE
    WRITE_INDEX, READ_INDEX, PROPERTIES = QUEUE + 56, QUEUE + 128, QUEUE + 180
    SIGNALS = QUEUE + 4096
    ARGUMENTS = SIGNALS + 4096
    INVALID = 1

    def __init__(self, machine, gpu=0):
        self.memory = mmap.mmap(-1, self.ARGUMENTS + 8 * self.SIZE)
        self.memory[:self.QUEUE:64] = bytes([self.INVALID]) * self.SIZE
        self.memory[self.PROPERTIES] = 1 << 3  # timestamps on
        self.base = base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.written = self.signal_count = 0
        machine.buffers.append(self.memory)

        gpu_id, user_pointer, aql = machine.gpu_id(gpu), 4, 2
        machine.ioctl(0x16, "4Q2I", base, len(self.memory), 0, base, gpu_id, user_pointer)
        answer = machine.ioctl(0x02, "4Q6I32x", base, base + self.WRITE_INDEX,
                               base + self.READ_INDEX, 0, self.QUEUE, gpu_id, aql, 100, 7, 0)
        self.id, self.doorbell_at = answer[9], answer[3] % 8192
        self.doorbells = machine.stack.enter_context(
            mmap.mmap(machine.kfd.fileno(), 8192, offset=answer[3] - self.doorbell_at))

    def load(self, offset):
        return ctypes.c_int64.from_buffer(self.memory, offset).value

    def store(self, offset, value, memory=None):
        ctypes.c_int64.from_buffer(memory or self.memory, offset).value = value

    def new_signal(self):
        self.signal_count += 1
        offset = self.SIGNALS + 64 * self.signal_count
        self.store(offset + 8, 1)
        return offset

    def write(self, packet):
        slot = 64 * (self.written % self.SIZE)
        self.written += 1
        self.store(self.WRITE_INDEX, self.written)
        self.memory[slot + 1:slot + 64] = packet[1:]
        self.memory[slot] = packet[0]

    def ring(self):
        self.store(self.doorbell_at, self.written - 1, self.doorbells)

    def kernel(self, ns, watts=100, tag=1, done=None):
        argument = self.ARGUMENTS + 8 * (self.written % self.SIZE)
        self.store(argument, 0x5647 << 48 | tag << 42 | watts << 32 | ns)
        self.write(struct.pack("<H10xI16xQQ8xQ", 2, 320, 0xabc0, self.base + argument,
                               self.base + done if done else 0))

    def run(self, ns, watts=100, tag=1):
        """Runs one kernel to its end, and returns its start and end in ticks."""
        done = self.new_signal()
        self.kernel(ns, watts, tag, done)
        self.ring()
        wait_for(lambda: self.load(done + 8) == 0)
        return self.load(done + 32), self.load(done + 40)

    def progress(self):
        """The read index, and how many headers are invalid again."""
        return self.load(self.READ_INDEX), self.memory[:64 * self.written:64].count(self.INVALID)


def seconds(kernel):
    return (kernel.end_ns - kernel.start_ns) / 1e9


def joules_above(idle_w, first, last):
    return (last.count - first.count) / COUNTS_PER_J - idle_w * (last.step_ns - first.step_ns) / 1e9


def test_stdio_and_exit_status_are_the_commands():
    result = run("sh", "-c", "cat; echo err >&2; exit 7", stdin="in\n")
    assert (result.stdout, result.stderr, result.returncode) == ("in\n", "err\n", 7)
    assert run("sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1
    assert run("no-such-program").returncode == 127


def test_the_command_inherits_no_descriptor_mask_or_priority():
    look = ["sh", "-c", "ls /proc/self/fd; grep SigBlk /proc/self/status; chrt -p $$ | cut -d: -f2"]
    assert output_of(*look, truth="/dev/null") == subprocess.check_output(look, text=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_reach_the_command(number):
    script = ("import signal as s, sys; m = {1, 2, 15}; s.pthread_sigmask(s.SIG_BLOCK, m); "
              "print(flush=True); sys.exit(s.sigwait(m) + 0)")
    with start(sys.executable, "-c", script) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(PATIENCE_S) == number


@pytest.mark.parametrize("options, cause", [
    ({"gpus": 9}, "--gpus"),
    ({"gpus": 3, "paired": True}, "even number"),
    ({"noise": "nan"}, "--noise"),
    ({"index": "late"}, "--index"),
    ({"cap": 50}, "below the idle power"),
    ({"stall_sensor": "1:1"}, "no GPU 1"),
    ({"truth": "/no/such/directory"}, "cannot create"),
    ({"truth": "/dev/full"}, "cannot write"),
])
def test_its_own_failures_are_named(options, cause):
    result = run("true", **options)
    assert result.returncode == 125 and cause in result.stderr


def test_a_child_from_before_its_start_is_left_alone():
    script = "{ read line <&3; echo $line; } & exec $0 true"
    with subprocess.Popen(["sh", "-c", f"exec 3<&0; {script}", vgpu.PROGRAM], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.wait(PATIENCE_S) == 0
        assert process.communicate("alive\n")[0] == "alive\n"


def test_timeout():
    assert run("sleep", "infinity", timeout=0.1).returncode == 124


def host_state():
    return [Path("/proc/self/mountinfo").read_text(), *map(os.listdir, ["/dev", "/sys/class"])]


@pytest.mark.parametrize("ending", ["exit", "front", "group", "keeper"])
def test_nothing_is_left_behind(ending):
    """One descendant hides in its own session as another user; one has dirty device memory."""
    before = host_state()
    script = (f"setsid {' '.join(NOBODY)} sleep infinity & echo $PPID $$ $!; "
              "sh -c 'echo $$; exec $0 --device-memory --count 1000000000' $0 & read line")
    with start("sh", "-c", script, program("raw_queue")) as process:
        pids = [int(word) for _ in range(2) for word in process.stdout.readline().split()]
        exits = [os.pidfd_open(pid) for pid in pids]
        wait_for(Path(f"/proc/{process.pid}/root/sys/class/kfd/kfd/proc/{pids[3]}/queues/1").exists)
        if ending == "exit":
            print(file=process.stdin, flush=True)
        else:
            victim = {"front": process.pid, "group": -process.pid, "keeper": pids[0]}[ending]
            os.kill(victim, signal.SIGKILL)
        assert process.wait(PATIENCE_S) == {"exit": 0, "keeper": 125}.get(ending, -signal.SIGKILL)
        for descriptor in exits:
            assert select.select([descriptor], [], [], PATIENCE_S)[0]
            os.close(descriptor)
    assert host_state() == before


@pytest.mark.parametrize("index, headers", itertools.product(PACES, PACES))
def test_index_and_headers_move_at_their_own_pace(boot, index, headers):
    machine = boot(index=index, headers=headers)
    queue = Queue(machine)
    for ns in [1000] * 6 + [LONG_NS, 1000]:
        queue.kernel(ns)
    queue.ring()
    shown = {"packet": 6, "batched": 4, "early": 7}
    wait_for(lambda: queue.progress() == (shown[index], shown[headers]))
    Queue(machine).run(MS)  # time to go too far, were it going to
    assert queue.progress() == (shown[index], shown[headers])


def test_a_reused_slot_keeps_its_new_header(boot):
    machine = boot(index="early", headers="packet")
    queue = Queue(machine)
    queue.kernel(100 * MS)
    queue.ring()
    wait_for(lambda: queue.progress()[0] == 1)
    for _ in range(Queue.SIZE - 1):
        queue.kernel(1000)
    queue.run(1000, tag=2)  # in the slot of the kernel that is running
    assert [kernel.tag for kernel in machine.stop()] == [1] * Queue.SIZE + [2]


def test_packets_wait_for_their_doorbell_and_their_signals(boot):
    machine = boot()
    queue, other = Queue(machine), Queue(machine)
    queue.kernel(1000, tag=2)
    other.run(5 * MS)
    gate, done = queue.new_signal(), queue.new_signal()
    queue.write(struct.pack("<H6xQ48x", 3, queue.base + gate))
    queue.kernel(1000, tag=3, done=done)
    rung_ns = now_ns()
    queue.ring()
    other.run(5 * MS)
    opened_ns = now_ns()
    queue.store(gate + 8, 0)
    wait_for(lambda: queue.load(done + 8) == 0)
    starts = {kernel.tag: kernel.start_ns for kernel in machine.stop()}
    assert starts[2] > rung_ns and starts[3] > opened_ns


def test_a_queue_shows_its_gpu_as_the_driver_does(boot):
    machine = boot(gpus=3)
    queue = Queue(machine, gpu=2)
    with open("/proc/self/maps") as maps:
        [offset] = [int(line.split()[2], 16) for line in maps if line.endswith("/dev/kfd\n")]
    assert offset >> 46 & 0xffff == machine.gpu_id(2)
    assert os.path.samefile(f"/proc/self/fd/{machine.kfd.fileno()}", machine.root / "dev/kfd")
    entry = machine.root / f"sys/class/kfd/kfd/proc/{os.getpid()}/queues/{queue.id}"
    assert {file.name: int(file.read_text()) for file in entry.iterdir()} == {
        "gpuid": machine.gpu_id(2), "type": 0, "size": 64 * Queue.SIZE}
    machine.ioctl(0x03, "2I", queue.id, 0)
    assert not entry.exists()


def test_truth_and_timestamps_describe_the_same_run(boot):
    machine = boot(gpus=2, clock_offset=7, clock_drift_ppm=-200, idle_watts=60)

    def ticks(host_ns):
        return pytest.approx((host_ns * (1 - 200e-6) + 7e9) / 40, abs=2)

    before_ns = now_ns()
    start_ticks, end_ticks = Queue(machine, gpu=1).run(5 * MS, watts=200, tag=9)
    clock_ticks, _, clock_ns, _, _ = machine.ioctl(0x05, "4QI4x", 0, 0, 0, 0, machine.gpu_id(1))
    [kernel] = machine.stop()
    assert kernel == vgpu.Kernel(
        pid=os.getpid(), gpu=1, tag=9, watts=200, start_ns=kernel.start_ns,
        end_ns=kernel.start_ns + 5 * MS, dynamic_j=pytest.approx(1.0), energy_j=pytest.approx(1.3),
        queue=0, index=0, kernel_object=0xabc0, grid_x=320)
    assert before_ns < kernel.start_ns and kernel.end_ns < clock_ns < now_ns()
    assert (start_ticks, end_ticks) == (ticks(kernel.start_ns), ticks(kernel.end_ns))
    assert clock_ticks == ticks(clock_ns)


@pytest.mark.parametrize("options", [{}, {"step_ms": 5}, {"lag_ms": 3}, {"cap": 250}], ids=str)
def test_the_counter_adds_up_to_the_truth(boot, options):
    machine = boot(paired=True, **options)
    queues = [Queue(machine, gpu) for gpu in (0, 0, 1)]
    first = machine.read()
    for number, queue in enumerate(queues):
        for i in range(200):
            queue.kernel(10_000 + 700 * i * number, watts=50 + i)
        queue.ring()
    for queue in queues:
        queue.run(1000)
    last = machine.read_after(60 * MS)
    kernels = machine.stop()
    assert len(kernels) == 603
    assert joules_above(90, first, last) == pytest.approx(sum(k.dynamic_j for k in kernels),
                                                          abs=1e-4)


def test_the_counter_is_exact_though_the_gpu_was_stopped(boot):
    machine = boot()
    queue, first = Queue(machine), machine.read()
    for _ in range(100):
        queue.kernel(MS, watts=300)
    queue.ring()
    wait_for(lambda: queue.progress()[0])
    pid = machine.process.pid
    keeper = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    os.kill(keeper, signal.SIGSTOP)
    until_ns = now_ns() + 100 * MS
    wait_for(lambda: now_ns() > until_ns)
    os.kill(keeper, signal.SIGCONT)
    assert joules_above(90, first, machine.read_after(MS)) == pytest.approx(30, abs=1e-4)
    kernels = machine.stop()
    assert kernels[-1].end_ns - kernels[0].start_ns == 100 * MS


def test_the_cap_and_the_baseline_are_shared(boot):
    machine = boot(paired=True, cap=390, index="early")
    for gpu, watts in [(0, 100), (1, 200)]:
        queue = Queue(machine, gpu)
        queue.kernel(LONG_NS, watts)
        queue.ring()
        wait_for(lambda: queue.progress()[0])
    Queue(machine, gpu=0).run(10 * MS, watts=300)
    same_die, other_die, short = machine.stop()
    # For those 10 ms, 600 W are asked of 300, and two kernels share one die's 45 W.
    assert (short.dynamic_j, short.energy_j) == pytest.approx((1.5, 1.725))
    assert same_die.dynamic_j == pytest.approx(100 * seconds(same_die) - 0.5)
    assert other_die.dynamic_j == pytest.approx(200 * seconds(other_die) - 1.0)
    assert same_die.energy_j - same_die.dynamic_j == pytest.approx(45 * seconds(same_die) - 0.225)
    assert other_die.energy_j - other_die.dynamic_j == pytest.approx(45 * seconds(other_die))


def test_paired_gpus_look_like_an_mi250x(boot):
    machine = boot(gpus=4, paired=True)
    serials = [machine.device_file(gpu, "serial_number").read_text() for gpu in range(4)]
    assert serials[0] == serials[1] != serials[2] == serials[3]
    assert machine.device_file(3, "device").read_text() == "0x7408\n"
    assert "simulated" in machine.device_file(3, "product_name").read_text()
    first = [machine.read(gpu) for gpu in (0, 2)]
    Queue(machine, gpu=3).run(10 * MS, watts=200)
    added_j = [joules_above(90, first[i], machine.read_after(MS, 2 * i)) for i in (0, 1)]
    assert added_j == pytest.approx([0, 2], abs=1e-4)
    assert machine.read(3)[:2] == (0, 0)


def distinct_steps(machine, count):
    steps = {}
    wait_for(lambda: steps.setdefault((r := machine.read()).step_ns, r) and len(steps) >= count)
    return list(steps.values())


@pytest.mark.parametrize("step_ms", [1, 5])
def test_the_counter_moves_in_whole_steps(boot, step_ms):
    steps = distinct_steps(boot(step_ms=step_ms, idle_watts=120), 30)
    gaps_ns = [b.step_ns - a.step_ns for a, b in itertools.pairwise(steps)]
    assert math.gcd(*gaps_ns) == step_ms * MS
    assert joules_above(120, steps[0], steps[-1]) == pytest.approx(0, abs=1e-4)


def test_noise_has_its_size_and_follows_the_seed(boot):
    def steps(seed):
        machine = boot(noise=0.1, idle_watts=1000, seed=seed)
        return {(step.count, step.power_w) for step in distinct_steps(machine, 200)}

    first, other = steps(5), steps(6)
    powers_w = [power_w for _, power_w in first | other]
    assert statistics.mean(powers_w) == pytest.approx(1000, abs=30)
    assert statistics.stdev(powers_w) == pytest.approx(100, abs=25)
    assert not first & other
    wait_for(lambda: first & steps(5))  # two runs need not happen to read the same steps


def test_lag_is_first_order(boot):
    machine = boot(lag_ms=200, clock_offset=0, index="early")
    queue, first = Queue(machine), machine.read()
    queue.kernel(LONG_NS, watts=400)
    queue.ring()
    wait_for(lambda: queue.progress()[0])
    last = machine.read_after(50 * MS)
    run_s = (last.step_ns - machine.stop()[0].start_ns) / 1e9
    expected_j = 400 * (run_s - 0.2 * (1 - math.exp(-run_s / 0.2)))
    assert joules_above(90, first, last) == pytest.approx(expected_j, abs=1e-4)


def test_each_read_is_delayed(boot):
    machine = boot(read_delay_us=50_000)
    for _ in range(2):
        before_ns = now_ns()
        assert machine.read().host_ns - before_ns >= 50 * MS


def test_a_stalled_sensor_holds_up_nothing_else(boot):
    machine = boot(gpus=2, stall_sensor="1:1000")
    machine.read_after(1000 * MS)

    def read_stalled():
        with contextlib.suppress(OSError):
            machine.read(1)

    reader = threading.Thread(target=read_stalled, daemon=True)
    reader.start()
    Queue(machine, gpu=1).run(50 * MS)
    machine.read_after(50 * MS)
    assert reader.is_alive()
    machine.stop()
    reader.join(PATIENCE_S)
    assert not reader.is_alive()


RSMI_SCRIPT = """
import ctypes as c, sys
smi, devices = c.CDLL(sys.argv[1]), c.c_uint32()
assert smi.rsmi_init(c.c_uint64(0)) == smi.rsmi_num_monitor_devices(c.byref(devices)) == 0
for device in range(devices.value):
    address, count, unit, time = c.c_uint64(), c.c_uint64(), c.c_float(), c.c_uint64()
    assert smi.rsmi_dev_pci_id_get(device, c.byref(address)) == 0
    assert smi.rsmi_dev_energy_count_get(device, *map(c.byref, (count, unit, time))) == 0
    print(hex(address.value), count.value)
"""


@pytest.mark.parametrize("release", ["5.2.3", "7.0.2"])
def test_rocm_smi_reads_the_counter(release):
    library = "librocm_smi64.so.1"
    if release == "7.0.2":
        library = Path(os.environ.get("ROCM_SMI7", "/nonexistent"), "lib", library)
        if not library.exists():
            pytest.skip("rocm_smi 7.0.2 is not installed")
    output = output_of(sys.executable, "-c", RSMI_SCRIPT, library, paired=True, idle_watts=0)
    assert output == f"0xc100 {40_000_000 * COUNTS_PER_J}\n0xc200 0\n"


COPY_SCRIPT = """
import ctypes as c, random, sys
hip, size, device = c.CDLL(sys.argv[1]), c.c_size_t(12 << 20), c.c_void_p()
for cpu_writes in (True, False, True):
    data, copy = bytearray(random.randbytes(size.value)), c.create_string_buffer(size.value)
    assert hip.hipMalloc(c.byref(device), size) == 0
    assert hip.hipMemcpy(device, bytes(data), size, 1) == 0
    if cpu_writes:
        assert c.string_at(device.value + 5000000, 9) == data[5000000:5000009]
        c.memset(device.value + 4000, 7, 200)
        data[4000:4200] = bytes([7] * 200)
    assert hip.hipMemcpy(copy, device, size, 2) == 0 and copy.raw == data
    assert hip.hipFree(device) == 0
print("equal")
"""


@each_release
def test_the_cpu_and_the_copy_engine_see_the_same_memory(release):
    library = "libamdhip64.so.5"
    if release != "5.2.3":
        library = (program("lib", release) / library).resolve()
    assert output_of(sys.executable, "-c", COPY_SCRIPT, library) == "equal\n"


def tag_counts(truth):
    return Counter(k.tag for k in vgpu.read_truth(truth) if k.tag != vgpu.UNTAGGED)


@each_release
@pytest.mark.parametrize("index, headers", [("early", "batched"), ("batched", "early")])
def test_hip_with_threads_and_full_rings(tmp_path, release, index, headers):
    output_of(program("mix", release), "gpu=1", "threads=3", "streams=3", "kernel=1:4:100",
              "kernel=2:1:200", "run=10007", "sync", gpus=2, index=index, headers=headers,
              truth=tmp_path / "truth")
    assert tag_counts(tmp_path / "truth") == {1: 3 * 10007, 2: 3 * 10007}


def test_forked_children_without_root_in_their_own_namespaces(tmp_path):
    # By descriptor, because the build directory may be closed to that user.
    script = (f"unshare --mount --pid --fork --mount-proc {' '.join(NOBODY)} "
              "/dev/fd/3 fork=3 kernel=1:10:100 run=13 sync 3<$0")
    output_of("sh", "-c", script, program("mix"), truth=tmp_path / "truth")
    counts = Counter(k.pid for k in vgpu.read_truth(tmp_path / "truth") if k.tag == 1)
    assert list(counts.values()) == [13] * 3


@each_release
@pytest.mark.parametrize("mode", [
    "--chunk=256 --barriers",
    "--chunk=256 --first-index",
    "--direct --extended --signals",
    "--device-memory --heap-code --wait",
    "--queue-size=64 --chunk=64 --first-index",
])
def test_raw_queue(tmp_path, release, mode):
    output = output_of(program("raw_queue", release), *mode.split(), index="early",
                       headers="batched", truth=tmp_path / "truth")
    assert output.removeprefix("ready\n") == "raw_alpha 505\nraw_beta 336\nraw_gamma 168\n"
    assert tag_counts(tmp_path / "truth") == {1: 505, 2: 336, 3: 168}
    assert {k.grid_x for k in vgpu.read_truth(tmp_path / "truth") if k.tag == 1} == {256}


@each_release
def test_loaded_code_can_be_read_from_outside(tmp_path, release):
    truth = tmp_path / "truth"
    with start(program("raw_queue", release), "--heap-code", "--count=1000000", "--us=1000",
               truth=truth) as process:
        wait_for(lambda: truth.exists() and truth.read_text().count("\n") > 4)
        row = truth.read_text().splitlines()[3].split(",")
        with open(f"/proc/{row[0]}/mem", "rb", buffering=0) as memory:
            image = os.pread(memory.fileno(), 4096, int(row[10]) & ~4095)
        process.terminate()
    assert b"raw_gamma.kd\0" in image


@each_release
def test_proxy_queue(tmp_path, release):
    result = run("env", f"HSA_TOOLS_LIB={program('proxy_queue.so', release)}",
                 program("raw_queue", release), truth=tmp_path / "truth")
    assert result.returncode == 0 and "forwarded 1009 dispatches" in result.stderr
    assert tag_counts(tmp_path / "truth") == {1: 505, 2: 336, 3: 168}


@each_release
@pytest.mark.parametrize("name, counts", [("rocrand", [101, 13]), ("openmp", [53, 17])])
def test_programs_that_we_did_not_write(tmp_path, release, name, counts):
    result = run("env", "LD_DEBUG=files", program(name, release), truth=tmp_path / "truth")
    assert result.returncode == 0
    [rocr] = [line for line in result.stderr.splitlines()
              if "calling init" in line and "libhsa-runtime64" in line]
    assert ("6.3.3" in rocr) == (release == "6.3.3")
    kernels = Counter(kernel.kernel_object for kernel in vgpu.read_truth(tmp_path / "truth"))
    assert [count for _, count in kernels.most_common(2)] == counts
