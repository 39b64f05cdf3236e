"""The spans stall and loop, and their triggers, on a program whose every wait is known. Threaded test."""
import os
import re
import subprocess

import pytest

from harness import need, need_recording, perfreel
from recorder import Recorder
from running import cause, until
from spandata import stored
from waitdata import STUCK, stuck, thread_ids

MS = 1_000_000
IDLE = ["in_sleep", "in_epoll", "on_condition", "on_semaphore", "on_pipe", "on_tcp", "on_child", "on_join"]
LOCKS = ["on_mutex", "on_pi_mutex", "on_rwlock", "on_flock", "on_fcntl"]


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def locked_threads(ids):
    """A loaded machine adds waits for a CPU or a page, and brief ones for a lock at the start."""
    names = {tid: name for name, tid in ids.items()}
    return {names[span.tid] for span in stored("perf.data") if span.label == "lock" and span.open_end}


@pytest.mark.parametrize("options", [[], ["--explain"]])
def test_a_wait_for_a_lock_is_a_stall_and_a_wait_for_work_is_none(options):
    ids = thread_ids(perfreel("record", "-N", *options, "--span", "stall", "--duration", "700ms", "--", STUCK, 60000,
                              *IDLE, *LOCKS).stdout)
    assert locked_threads(ids) == set(LOCKS)
    assert not [span for span in stored("perf.data") if span.open_end and span.label != "cpu" and
                span.tid in [ids[name] for name in IDLE]]
    assert all(span.end - span.start >= MS for span in stored("perf.data") if span.is_whole)


def test_a_users_rules_come_first():
    with stuck("on_mutex", "on_condition", "in_sleep", "on_flock") as ids:
        perfreel("record", "-N", "--span", "stall", "--wait", "work=on_mut*", "--wait", " lock = on_condition",
                 "--wait", "lock=syscall:clock_nanosleep", "-p", ids["main"], "--duration", "50ms")
    assert locked_threads(ids) == {"on_condition", "in_sleep", "on_flock"}
    assert "KIND=FUNCTION" in perfreel("record", "--wait", "idle=f", "--dry-run", status=2).stderr


def test_a_thread_that_hung_before_the_attach_fires_the_trigger():
    with stuck("on_mutex", *IDLE) as ids, Recorder("-N", "--explain", "--window", "5s", "--max-wait", "0", "--trigger",
                                                   'stall > 100ms if kind == "lock"', "-p", ids["main"]) as recorder:
        [snapshot] = until(lambda: recorder.dumps, "a snapshot")
    assert cause(snapshot)["tid"] == ids["on_mutex"] and cause(snapshot)["open"]


def test_a_starved_thread_fires_the_trigger():
    on_one_cpu = [need("taskset"), "-c", str(min(os.sched_getaffinity(0)))]
    with stuck("spinning", "brief_waits", prefix=on_one_cpu) as ids, Recorder(
            "-N", "--window", "5s", "--max-wait", "0", "--trigger", 'stall > 30ms if @comm == "spinning"', "-p",
            ids["main"]) as recorder:
        recorder.wait_until_running()
        os.sched_setscheduler(ids["spinning"], os.SCHED_IDLE, os.sched_param(0))
        with subprocess.Popen([*on_one_cpu, "sh", "-c", "while :; do :; done"]) as hog:
            try:
                snapshot = until(lambda: recorder.dumps, "a snapshot")[0]
            finally:
                hog.kill()
    assert cause(snapshot)["tid"] == ids["spinning"] and "cpu" in cause(snapshot)["detail"]


def test_a_turn_of_a_loop_is_timed_and_its_wait_is_not():
    output = perfreel("record", "-N", "--span", "loop", "--", STUCK, 1000, "slow_turn").stdout
    measured = int(re.search(r"^turn (\d+)", output, re.M)[1])
    turns = [span for span in stored("perf.data") if span.tid == thread_ids(output)["slow_turn"] and span.is_whole]
    assert len(turns) >= 5 and {span.label for span in turns} <= {"poll", "ppoll"}
    assert measured <= turns[4].end - turns[4].start
    assert turns[1].start - turns[0].end >= 200 * MS
