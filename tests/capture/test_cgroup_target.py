"""-G on a cgroup that is made again, and on threads that leave it."""
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import need_recording, perfreel
from recorder import Recorder, stamped, wait_until
from spandata import stored

# For each line of input it spins for that many seconds, and says so.
WORKER = """
import sys, time
for line in sys.stdin:
    end = time.process_time() + float(line)
    while time.process_time() < end:
        pass
    print(flush=True)
"""


class Worker(subprocess.Popen):
    def __init__(self, cgroup):
        super().__init__([sys.executable, "-Sc", WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.move(cgroup)

    def move(self, cgroup):
        (cgroup / "cgroup.procs").write_text(str(self.pid))

    def spin(self, seconds):
        os.write(self.stdin.fileno(), f"{seconds}\n".encode())
        self.stdout.readline()
        wait_until(lambda: ") S " in Path(f"/proc/{self.pid}/stat").read_text(), "the worker to sleep")


@pytest.fixture
def cgroup():
    need_recording()
    mounts = Path("/proc/mounts").read_text()
    root = re.search(r" (\S+) cgroup \S*perf_event", mounts) or re.search(r" (\S+) cgroup2 ", mounts)
    if not root or not os.access(root[1], os.W_OK):
        pytest.skip("no cgroup can be made here")
    path = Path(root[1], f"perfreel-test-{os.getpid()}")
    path.mkdir()
    try:
        if perfreel("record", "-N", "-e", "cpu-clock", "-G", path, "-o", "trial", "--", "true", status=None).returncode:
            pytest.skip("cgroups cannot be recorded here")
        yield path
    finally:
        if path.exists():
            path.rmdir()


@pytest.mark.parametrize("stays_away", [False, True])
def test_a_cgroup_that_is_made_again_is_recorded_again(cgroup, stays_away):
    with Recorder("-N", "-e", "cpu-clock", "-G", cgroup, "--call-graph", "fp", "--span", "offcpu") as recorder:
        recorder.wait_until_running()
        cgroup.rmdir()
        if stays_away:
            recorder.wait_for("is gone")
        cgroup.mkdir()
        recorder.wait_for("was made again")
        with Worker(cgroup) as worker:
            for _ in range(3):
                worker.spin(0.02)
        recorder.stop()
    pids = perfreel("script", "-G", "-F", "pid", "--event", "cpu-clock").stdout.split()
    assert pids.count(str(worker.pid)) >= 20 and set(pids) <= {str(worker.pid), "-1"}
    assert [span.tid for span in stored("perf.data")].count(worker.pid) >= 2
    assert recorder.messages.count("the cgroup") <= 2


@pytest.mark.parametrize("wakeups", [1, 3])
def test_a_thread_that_is_moved_out_in_its_sleep_waits_no_longer_once_it_runs(cgroup, wakeups):
    with Recorder("-N", "-e", "cpu-clock", "-G", cgroup, "--call-graph", "fp", "--span", "offcpu", "--span", "wakeup",
                  "--no-socket", "--window", "60s", "--trigger", "wakeup > 500ms") as recorder:
        recorder.wait_until_running()
        with Worker(cgroup) as worker:
            for _ in range(5):
                worker.spin(0.001)
            worker.move(cgroup.parent)
            for _ in range(wakeups):
                worker.spin(0.001)
            has_run = time.monotonic_ns()
            time.sleep(0.7)
            recorder.stop()
    spans = [span for span in stored("perf.data") if span.tid == worker.pid]
    assert spans and max(span.start + span.period for span in spans) < has_run
    assert not stamped() or max(span.period for span in spans) > 500e6
