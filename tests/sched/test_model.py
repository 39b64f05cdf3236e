"""The scheduler model, through spans and timehist, on made-up recordings whose answers are known."""
import random
import struct

import pytest

import perfdata
from harness import perfreel, perfreel_json
from spandata import Traced, injected, latency, stored, times

HARDIRQ, SOFTIRQ = 0x08, 0x10
MS = 1_000_000


def named(*tids, command=None):
    recording = Traced()
    for tid in tids:
        recording.comm(0, tid, f"task{tid}")
    if command:
        words = command.split()
        recording.features[11] = struct.pack("<I", len(words)) + b"".join(map(perfdata.string, words))
    return recording


def three_waits():
    """Thread 1 sleeps 10 ms and then waits 120 ms, 2 is preempted for 40 ms, and 3 waits 400 ms after its birth."""
    recording = named(1, 2, 9)
    recording.switch(1 * MS, 1, 2)
    recording.wake(11 * MS, 2, 1)
    recording.switch(131 * MS, 2, 1, "R+")
    recording.fork(150 * MS, 1, 3)
    recording.switch(171 * MS, 1, 2, "X")
    recording.switch(550 * MS, 2, 3, "X")
    recording.switch(557 * MS, 3, 0, "X")
    return recording


def test_all_three_ways_to_wait_for_a_cpu_count():
    spans = [span for span in injected(three_waits(), "cpu-wait") if span.is_whole]
    assert [(span.tid, span.label, span.period) for span in spans] == [
        (1, "S", 120 * MS), (2, "R", 40 * MS), (3, "new", 400 * MS)]
    assert [span.tid for span in injected(three_waits(), "wakeup")] == [1, 3]


def test_a_wait_tells_its_sleep_from_its_wait_for_a_cpu():
    spans = [span for span in injected(three_waits(), "offcpu") if span.is_whole]
    assert [(span.period, span.value) for span in spans] == [(130 * MS, 120 * MS), (40 * MS,) * 2, (400 * MS,) * 2]
    assert latency("--span", "offcpu", "--where", "cpu_wait > 100ms && state == \"S\"")["count"] == 1
    perfreel("cut", "-i", "spans.data", "--time", ",0.031", "-o", "part.data")
    assert [(span.period, span.value) for span in stored("part.data") if span.tid == 1] == [(30 * MS, 20 * MS)]


def test_timehist_has_a_new_threads_first_wait_and_run():
    lines = perfreel("timehist", "--no-call-graph", three_waits().save()).stdout.splitlines()
    assert lines[-1].split()[-2:] == ["400.000", "7.000"]


@pytest.mark.parametrize("flags, waker, kind", [(0, 2, ""), (HARDIRQ, -1, "irq"), (SOFTIRQ, -1, "softirq"),
                                                (HARDIRQ | SOFTIRQ, -1, "irq")])
def test_the_task_that_an_interrupt_hit_is_no_waker(flags, waker, kind):
    recording = named(1, 2)
    recording.switch(10, 1, 0)
    recording.wake(20, 2, 1, cpu=1, common_flags=flags)
    recording.switch(30, 0, 1, "R")
    assert [(span.peer, span.interrupt) for span in injected(recording, "offcpu")] == [(waker, kind)]
    assert [span.tid for span in stored("spans.data", "waker:")] == [waker % 2**32]


@pytest.mark.parametrize("command, partial", [
    ("perf record -C 0 -e x", True), ("perf record -gC0 sleep 1", True), ("perf sched record --cpu=0", True),
    ("perf record -a make -C 0", False), ("perf record -a -- tar -C 0", False), ("perf record -a -o -C0", False)])
def test_a_thread_that_may_have_run_on_another_cpu_has_no_wait(command, partial):
    recording = named(1, 2, command=command)
    recording.switch(10, 1, 2)
    recording.wake(20, 2, 1, target_cpu=0)
    recording.switch(30, 2, 1, "R+")
    recording.switch(40, 1, 0)
    recording.wake(50, 0, 1, target_cpu=1)
    recording.switch(60, 0, 1, "R")
    recording.switch(70, 1, 0, "X")
    recording.switch(90, 0, 2, "R")
    assert times(injected(recording, "offcpu")) == ([(10, 30)] if partial else [(10, 30), (30, 90), (40, 60)])


def test_report_shows_only_the_span_that_is_named():
    injected(three_waits(), "offcpu", "--span", "wakeup")
    events = perfreel_json("report", "--span", "offcpu", "spans.data")["events"]
    assert {event["name"] for event in events} == {"span:offcpu", "waker:offcpu"}


@pytest.mark.parametrize("seed", range(4))
def test_waits_for_a_cpu_equal_a_simulation_with_births_and_deaths(seed):
    chance, recording = random.Random(seed), named(1)
    running, asleep, ready, expected, born = [1, 0], [], {}, [], 1
    for time in range(1000, 500_000, 1000):
        cpu, deed = chance.randrange(2), chance.random()
        if deed < 0.1 and running[cpu]:
            ready[born := born + 1] = time
            recording.fork(time, running[cpu], born)
        elif deed < 0.4 and asleep:
            ready[tid := asleep.pop(chance.randrange(len(asleep)))] = time
            recording.wake(time, running[cpu], tid, cpu=cpu)
        elif (coming := chance.choice([0, *ready])) or running[cpu]:
            leaving, running[cpu] = running[cpu], coming
            state = chance.choice(["S", "D", "R+", "R+"] + ["X"] * (leaving > 1)) if leaving else "R"
            recording.switch(time, leaving, coming, state, cpu=cpu)
            expected += [(ready.pop(coming), time, coming)] if coming else []
            asleep += [leaving] if state in "SD" else []
            ready.update({leaving: time} if state == "R+" else {})
    spans = [span for span in injected(recording, "cpu-wait", "--span", "offcpu") if span.is_whole]
    assert len(expected) > 50
    assert [(span.start, span.end, span.tid) for span in spans if span.event == "span:cpu-wait"] == expected
    assert [(span.end - span.value, span.end, span.tid) for span in spans if span.event == "span:offcpu"] == expected
