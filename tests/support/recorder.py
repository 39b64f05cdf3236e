"""Drives a running `perfreel record`, and checks its files against what the workloads say that they did."""
import bisect
import os
import re
import signal
import struct
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import pytest

from harness import PERFREEL, perf, workload

LSEEK = "syscalls:sys_enter_lseek"
PATIENCE = 60


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return result


def stamped(output="perf.data"):
    return sorted(Path(output).parent.glob(Path(output).name + "." + "[0-9]" * 16))


@pytest.fixture
def faulty_disk():
    """The environment in which the folder "disk" obeys the files "stall" and "fail"."""
    Path("disk").mkdir()
    return dict(os.environ, LD_PRELOAD=str(workload("libfaulty_disk.so")),
                ASAN_OPTIONS="exitcode=99:verify_asan_link_order=0")


class Recorder:
    """`with Recorder(ARGUMENTS) as recorder:` Its standard output, which a command shares, goes to the file `log`."""

    def __init__(self, *arguments, prefix=(), program=PERFREEL, **options):
        command = [str(word) for word in (*prefix, program, "record", *arguments)]
        with open("log", "wb") as log, open("messages", "wb") as messages:
            options.setdefault("stdout", log)
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=messages, start_new_session=True,
                                            **options)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.kill()

    def kill(self):
        """Ends the recorder and its command at one moment."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def messages(self):
        return Path("messages").read_text(errors="backslashreplace")

    @property
    def dumps(self):
        return [Path(name) for name in re.findall(r"Dump (.+) \]$", self.messages, re.M)]

    def wait_for(self, text):
        wait_until(lambda: text in self.messages or self.process.poll() is not None, repr(text))
        assert text in self.messages, self.messages

    def wait_until_running(self):
        """Until its last thread is there, and with it the signal handlers and the events."""
        def names():
            assert self.process.poll() is None, self.messages
            return {path.read_text().strip() for path in Path(f"/proc/{self.process.pid}/task").glob("*/comm")}
        wait_until(lambda: names() & {"reel-write", "reel-snapshot"}, "the recorder to start")

    def snapshot(self):
        count = len(self.dumps)
        self.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: len(self.dumps) > count or self.process.poll() is not None, "a snapshot")
        assert len(self.dumps) > count, self.messages
        return self.dumps[count]

    def wait(self, status=0):
        assert self.process.wait(PATIENCE * 2) == status, self.messages

    def stop(self, status=0):
        self.process.send_signal(signal.SIGINT)
        self.wait(status)


def lseek_numbers(path):
    """The offsets of the numbered workload's calls in an uncompressed file of that one event, in file order."""
    data = Path(path).read_bytes()
    is_pipe = struct.unpack_from("<Q", data, 8)[0] == 16
    at, size = (16, len(data) - 16) if is_pipe else struct.unpack_from("<QQ", data, 40)
    end, numbers = at + size, []
    header, arguments = struct.Struct("<IHH").unpack_from, struct.Struct("<iiq").unpack_from
    while at + 8 <= end:
        kind, _, size = header(data, at)
        if at + size > end:
            break
        if kind == 9:
            # The payload ends with the descriptor, the offset, the origin and four bytes of padding.
            descriptor, _, number = arguments(data, at + size - 28)
            if descriptor == -1:
                numbers.append(number)
        at += size + (struct.unpack_from("<I", data, at + 8)[0] if kind == 66 else 0)
    return numbers


def numbers_in_hand(path="perf.data"):
    """The same for a file that is being written, and may be missing or empty for a moment."""
    try:
        return lseek_numbers(path)
    except (FileNotFoundError, struct.error):
        return []


def lseek_numbers_by_perf(path):
    text = perf("script", "-i", path, "-F", "trace").stdout
    return [int(number, 16) for number in re.findall(r"fd: 0xf{8,}, offset: (0x[0-9a-f]+|0+)", text)]


SAMPLE_LINE = re.compile(r"^\s*(.+?)\s+(-?\d+)\s+(\d+)\.(\d{9}):\s+([0-9a-f]+) (.*) \((.*)\)$")
WORK_SIZE = 64


def samples_by_perf(path):
    """(comm, tid, time, address, function, file) of each sample, as stock perf resolves that one file."""
    done = perf("script", "-i", path, "--ns", "-G", "-F", "comm,tid,time,ip,sym,dso")
    rows = [SAMPLE_LINE.match(line).groups() for line in done.stdout.splitlines()]
    return [(comm, int(tid), int(seconds + nanoseconds), int(address, 16), function, Path(file).name)
            for comm, tid, seconds, nanoseconds, address, function, file in rows]


class ChurnLog:
    """What the churn workload says that it ran."""

    def __init__(self, path="log"):
        self.spells = defaultdict(list)
        for line in Path(path).read_text().splitlines():
            tid, start, end, address, *names = line.split()
            self.spells[int(tid)].append((int(start), int(end), int(address), *names))
        self.last_time = max(spell[1] for spells in self.spells.values() for spell in spells)

    def judge(self, samples):
        """Gives the functions in which samples were confirmed, the misnamed samples, and the unnamed ones."""
        confirmed, misnamed, unnamed = defaultdict(int), [], []
        for sample in samples:
            comm, tid, when, address, function, file = sample
            spells = self.spells.get(tid, [])
            at = bisect.bisect(spells, (when, 2**64)) - 1
            if at < 0 or when > spells[at][1]:
                continue
            _, _, start, true_comm, true_file, true_function = spells[at]
            is_work = start <= address < start + WORK_SIZE
            said, true = (comm, file, function), (true_comm, true_file, true_function)
            wrong = [name for name, truth in list(zip(said, true))[:3 if is_work else 1] if name != truth]
            if any(name not in (f":{tid}", "[unknown]") for name in wrong):
                misnamed.append((sample, spells[at]))
            elif wrong:
                unnamed.append(sample)
            elif is_work:
                confirmed[function] += 1
        return confirmed, misnamed, unnamed

    def check(self, path):
        """Stock perf must name every sample of the file as the log does. Gives the samples, and those confirmed."""
        samples = samples_by_perf(path)
        confirmed, misnamed, unnamed = self.judge(samples)
        assert not misnamed and not unnamed, (path, misnamed[:3], unnamed[:3])
        return samples, confirmed


ALL_CHURN_WORK = {f"{name}_work" for name in ("parent", "forked", "thread", "red", "blue", "odd", "even")}
