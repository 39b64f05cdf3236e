"""The selectors, against a list of the samples that went into the recording."""
import random
import struct
from collections import namedtuple

import pytest

import perfdata
from harness import mkrec, perfreel, perfreel_json

SECOND = 10**9
FIRST, LAST = 100 * SECOND, 110 * SECOND
# At FIRST, the wall clock shows 2026-01-31T23:59:55Z, so midnight falls into the recording.
WALL_AT_FIRST = 1769903995 * SECOND
EVENTS = ("cycles:u", "cpu/event=0x3c,umask=1/", "sched:sched_switch", "sched:sched_waking", "cpu_core/branches/u")
THREADS = {11: (10, "web"), 12: (10, "web,io"), 20: (20, "kworker/0:1"), 30: (30, None)}
RENAMED = 105 * SECOND

Sample = namedtuple("Sample", "time pid tid comm cpu event period")


@pytest.fixture
def samples():
    recording, chance, made = perfdata.Recording(EVENTS), random.Random(1), []
    recording.features[29] = struct.pack("<IIQQ", 1, 1, WALL_AT_FIRST, FIRST)
    for tid, (pid, name) in THREADS.items():
        if name:
            recording.comm(0, pid, name, tid)
    recording.comm(RENAMED - 1, 10, "renamed", 11)
    for time in range(FIRST, LAST + 1, SECOND // 50):
        tid, event = chance.choice(list(THREADS)), chance.randrange(len(EVENTS))
        pid, name = THREADS[tid]
        name = "renamed" if tid == 11 and time >= RENAMED else name
        made.append(Sample(time, pid, tid, name, chance.randrange(6), EVENTS[event], chance.randrange(1, 5000)))
        recording.sample(time, pid, tid, cpu=made[-1].cpu, event=event, period=made[-1].period)
    recording.save()
    return made


def kept_times(*options):
    text = perfreel("script", "-F", "time", "--ns", *options).stdout
    return [int(line.strip(": ").replace(".", "")) for line in text.splitlines()]


@pytest.mark.parametrize("options, keeps", [
    (["--pid", "10"], lambda s: s.pid == 10),
    (["--tid", "12,20-30"], lambda s: s.tid != 11),
    (["--cpu", "0,2-3"], lambda s: s.cpu in (0, 2, 3)),
    (["--comm", "web"], lambda s: s.comm == "web"),
    (["--comm", "renamed,kworker*"], lambda s: s.comm in ("renamed", "kworker/0:1")),
    (["--comm", r"web\,io"], lambda s: s.tid == 12),
    (["--comm", "[unknown]"], lambda s: s.tid == 30),
    (["--event", "cycles"], lambda s: s.event == EVENTS[0]),
    (["--event", EVENTS[1] + ",sched_waking"], lambda s: s.event in (EVENTS[1], EVENTS[3])),
    (["--event", "sched:*"], lambda s: s.event in EVENTS[2:4]),
    (["--event", "branches"], lambda s: s.event == EVENTS[4]),
    (["--where", "@period >= 4K or @comm ~ 'web*' and @cpu == 1"],
     lambda s: s.period >= 4096 or (s.comm or "").startswith("web") and s.cpu == 1),
    (["--pid", "10", "--cpu", "1-4", "--event", "sched*", "--time", "+1s,-1s", "--where", "@tid != 12"],
     lambda s: s.tid == 11 and 1 <= s.cpu <= 4 and "sched" in s.event and FIRST + SECOND <= s.time < LAST - SECOND),
])
def test_each_command_keeps_the_same_samples(samples, options, keeps):
    kept = [sample for sample in samples if keeps(sample)]
    assert 0 < len(kept) < len(samples)
    assert kept_times(*options) == [sample.time for sample in kept]
    assert len(perfreel("dump", "--type", "sample", *options).stdout.splitlines()) == len(kept)
    info = perfreel_json("info", *options)
    assert (info["samples"], info["first_time_ns"], info["last_time_ns"]) == (len(kept), kept[0].time, kept[-1].time)
    assert {event["name"]: event["period"] for event in info["events"]} == {
        name: sum(sample.period for sample in kept if sample.event == name) for name in EVENTS}


@pytest.mark.parametrize("text, start, end", [
    ("101,102.5", 101, 102.5), ("108,", 108, 111), (",100.5", 0, 100.5), ("109", 109, 111), ("+2s,+2500ms", 102, 102.5),
    ("-500ms,", 109.5, 111), ("-2s,-1s", 108, 109), ("10%,25%", 101, 102.5), ("90%,100%", 109, 111),
    ("20%-30%", 102, 103), ("25%/4", 107.5, 111), ("103,103", 0, 0), (",0", 0, 0), ("+20s,", 0, 0),
    ("2026-01-31T23:59:56Z,2026-02-01T00:00:01.5Z", 101, 106.5), ("2026-02-01T05:29:58+05:30,", 103, 111),
    ("2026-02-01 01:59:57,+4s", 102, 104), ("01:59:59,2:00:02.5", 104, 107.5), ("23:59:59Z,00:00:02Z", 104, 107),
])
def test_a_range_includes_its_start_and_not_its_end(samples, monkeypatch, text, start, end):
    monkeypatch.setenv("TZ", "EET-2")
    assert kept_times("--time", text) == [s.time for s in samples if start * SECOND <= s.time < end * SECOND]


def test_neighbouring_ranges_share_and_miss_nothing(samples):
    edges = ["0%", "33.3%", "+4s", "105.02", "-1s", "100%"]
    parts = [kept_times("--time", f"{start},{end}") for start, end in zip(edges, edges[1:])]
    assert all(parts) and sum(parts, []) == [sample.time for sample in samples]


def test_a_pipe_takes_the_same_selectors(samples):
    recording = perfdata.Recording()
    for number in range(100):
        recording.sample(SECOND * (1 + number), pid=number % 2)
        recording.round()
    done = perfreel("script", "-i", "-", "-F", "time", "--time", "-10s,", "--pid", "1", input=recording.as_pipe(),
                    text=False)
    assert [float(time) for time in done.stdout.split(b":")[:-1]] == [90, 92, 94, 96, 98, 100]


def test_where_reads_payloads_and_passes_over_events_without_the_field():
    mkrec("perf.data", "-c", "4", "-s", "50")
    everything = perfreel("script", "-G").stdout.splitlines()
    expected = [line for line in everything if "next_pid=1003 " in line or
                (" delay=" in line and int(line.split("delay=")[1].split()[0]) > 150000 and "comm=worker-1" in line)]
    assert 10 < len(expected) < len(everything) / 4
    kept = perfreel("script", "-G", "--where", "next_pid == 1003 || delay > 150us && comm == 'worker-1'")
    assert kept.stdout.splitlines() == expected


def test_task_records_are_judged_by_the_task_that_they_are_about():
    recording = perfdata.Recording()
    recording.comm(1, 10, "parent")
    recording.fork(2, 10, 20)
    recording.mmap(3, 10, 0x1000, 0x1000, "/parent")
    recording.mmap(4, 20, 0x1000, 0x1000, "/child")
    recording.lost(5, 3)
    recording.save()
    kinds = [line.split("PERF_RECORD_")[1][:4] for line in perfreel("dump", "--pid", "20").stdout.splitlines()]
    assert kinds == ["FORK", "MMAP", "LOST"]


@pytest.mark.parametrize("option, value, message", [
    ("--time", "105,101", "before it starts"), ("--time", "1,2,3", "one range"), ("--time", "120%,", "percentage"),
    ("--time", "soon,", "soon"), ("--time", "2026-02-30T00:00,", "wall-clock"), ("--time", "25:00,", "wall-clock"),
    ("--time", "50%/3", "shares"), ("--pid", "web", "--pid"), ("--cpu", "", "expected numbers"),
    ("--comm", "a,", "names"),
    ("--event", "sched:sched_swich", "try sched:sched_switch"), ("--event", "nothing*", "only cycles:u"),
    ("--where", "pid == 1", "try @pid"), ("--where", "@cpu >", "@cpu >\n        ^"),
])
def test_a_mistake_is_a_usage_error(samples, option, value, message):
    done = perfreel("info", option, value, status=2)
    assert message in done.stderr and not done.stdout


def test_wall_clock_time_needs_a_reference():
    recording = perfdata.Recording()
    recording.sample(SECOND)
    assert "-k mono" in perfreel("info", recording.save(), "--time", "12:00,", status=1).stderr


def test_a_range_needs_samples_with_times(monkeypatch):
    monkeypatch.setattr(perfdata, "USUAL", perfdata.USUAL & ~perfdata.TIME)
    assert "no times" in perfreel("report", perfdata.Recording().save(), "--time", "1,2", status=1).stderr
