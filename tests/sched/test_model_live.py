"""Which tasks and times live spans cover, and who they name as wakers. Threaded test."""
import os
import subprocess
import time
from pathlib import Path

import pytest

from harness import need_recording, perfreel, perfreel_json, workload
from running import background  # noqa: F401
from spandata import stored

WAKERS = workload("wakers")
MS = 1_000_000


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def record(*arguments):
    output = perfreel("record", "-N", "--call-graph", "fp", *arguments).stdout
    return {name: int(tid) for name, tid in map(str.split, output.splitlines())}


def samples():
    return {event["name"]: event["samples"] for event in perfreel_json("info")["events"]}


@pytest.fixture
def reader():
    """A process that is blocked until a line is written to it, and then ends."""
    with subprocess.Popen(["head", "-n1"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0) as process:
        while "pipe_read" not in Path(f"/proc/{process.pid}/wchan").read_text():
            time.sleep(0.01)
        yield process


def release(background, reader, *arguments):  # noqa: F811
    """Records until the reader has ended. Gives times between which it was blocked and recorded."""
    recorder = background.record("--window", "1m", "--call-graph", "fp", *arguments, "-p", str(reader.pid))
    start = time.monotonic_ns()
    time.sleep(0.2)
    end = time.monotonic_ns()
    reader.stdin.write(b"\n")
    recorder.finish()
    return start, end


def test_a_wait_and_a_call_that_are_under_way_count_from_the_start(background, reader):  # noqa: F811
    start, end = release(background, reader, "--span", "offcpu", "--span", "syscall")
    for name in ("span:offcpu", "span:syscall"):
        first = min(stored("perf.data", name), key=lambda span: span.start)
        assert first.open_start and first.start <= start and first.end >= end


def test_a_call_that_never_returns_counts_from_the_start_too(reader):
    record("--span", "syscall", "-p", str(reader.pid), "--", "sleep", "0.5")
    [span] = stored("perf.data")
    assert (span.tid, span.label, span.open_start, span.open_end) == (reader.pid, "read", 1, 1)
    assert span.period >= 500 * MS


def test_a_waker_outside_the_target_has_its_name(background, reader):  # noqa: F811
    release(background, reader, "--span", "wakeup")
    name = Path("/proc/self/comm").read_text().strip()
    lines = perfreel("script", "--event", "waker:wakeup", "-G", "-F", "comm,tid").stdout.splitlines()
    assert [name, str(os.getpid())] in map(str.split, lines)


def test_a_timer_is_no_task_and_a_local_packet_is_its_senders():
    threads = record("--span", "offcpu", "--", WAKERS, "loopback")
    asleep = [span for span in stored("perf.data") if span.label == "S" and span.is_whole]
    assert sum((span.tid, span.peer, span.interrupt) == (threads["sender"], -1, "timer") for span in asleep) >= 19
    assert sum((span.tid, span.peer, span.interrupt) == (threads["receiver"], threads["sender"], "")
               for span in asleep) >= 5


def test_time_on_a_cpu_that_is_not_recorded_is_no_wait():
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs CPUs 0 and 1")
    away = record("-C", "0", "-e", "cpu-clock", "--span", "offcpu", "--", WAKERS, "hop")
    lines = perfreel("script", "--comm", "wakers", "--event", "span:offcpu", "-G", "-F", "tid").stdout.split()
    waits = [span for span in stored("perf.data") if str(span.tid) in lines and span.is_whole]
    assert len(waits) >= 3 and len(away) == 3
    assert not any(span.start < moment < span.end for span in waits for moment in away.values())
    assert {span.cpu for span in stored("perf.data")} == {0}


def test_events_that_only_a_span_needs_go_with_the_short_spans():
    record("--window", "10s", "--span", "offcpu", "--min-duration", "4ms", "--", WAKERS, "loopback")
    assert samples()["span:offcpu"] >= 20 and samples()["sched:sched_switch"] == samples()["sched:sched_waking"] == 0
    record("--window", "10s", "-e", "sched:sched_switch", "--span", "offcpu", "--min-duration", "1s", "--", WAKERS,
           "loopback")
    assert samples()["sched:sched_switch"] >= 20
