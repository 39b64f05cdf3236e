"""Threaded test: report sums samples while it scans, and still names each as the whole recording says."""
import collections
import random
import struct

import pytest

import perfdata
from harness import perfreel, perfreel_json, times_read
from perfdata import Recording

CODE = 0x10000
HALF = 45_000  # Samples. Two such runs make the smallest file that is read once.
CHAIN = [CODE] * 16
EXCLUDE_CALLCHAIN_USER, MMAP_DATA = 1 << 22, 1 << 13


def many(recording, count, time, pid=1):
    recording.sample(time, pid, ip=CODE, chain=CHAIN)
    recording.records[-1] *= count


def server():
    recording = Recording(more=perfdata.CALLCHAIN)
    recording.comm(0, 1, "server")
    recording.mmap(0, 1, CODE, 0x1000, "/none/server")
    return recording


def rows(*arguments):
    [event] = perfreel_json("report", *arguments)["events"]
    return {(row["comm"], row["dso"]): row["samples"] for row in event["rows"]}


def test_tasks_that_come_and_go_cost_no_second_read(tmp_path):
    recording = server()
    many(recording, 3 * HALF, 10)
    recording.sample(25, 7, ip=CODE)  # As from another CPU's ring: before the records that name it.
    recording.sample(35, 7, ip=CODE)
    recording.sample(35, 1, tid=8, ip=CODE)
    many(recording, HALF, 10)
    recording.fork(20, 1, 7)
    recording.fork(20, 1, 1, tid=8)
    recording.comm(21, 1, "helper", tid=8)
    recording.comm(30, 7, "cron", is_exec=True)
    recording.mmap(31, 7, CODE, 0x1000, "/none/cron")
    recording.exit(40, 7)
    recording.exit(50, 1)
    path = recording.save(tmp_path / "a.data")
    assert rows(path) == {("server", "server"): 4 * HALF + 1, ("cron", "cron"): 1, ("helper", "server"): 1}
    assert rows(path, "--comm", "cron") == {("cron", "cron"): 1}
    assert times_read(path, "report") < 1.3


LATE_CHANGES = {
    "name": (lambda recording: recording.comm(20, 1, "other"), ("other", "server")),
    "map": (lambda recording: recording.mmap(20, 1, CODE, 0x1000, "/none/other"), ("server", "other")),
    "exec": (lambda recording: recording.comm(20, 1, "other", is_exec=True), ("other", "[unknown]")),
    "reused pid": (lambda recording: recording.fork(20, 9, 1), ("[unknown]", "[unknown]")),
}


@pytest.mark.parametrize("kind", LATE_CHANGES)
def test_a_change_that_is_stored_after_its_samples_names_them(kind, tmp_path):
    change, row = LATE_CHANGES[kind]
    recording = server()
    many(recording, HALF, 10)
    many(recording, HALF + 1, 30)
    change(recording)
    assert rows(recording.save(tmp_path / "a.data")) == {("server", "server"): HALF, row: HALF + 1}


@pytest.mark.parametrize("start, has_chains, is_read_once", [(2 * CODE, False, True), (2 * CODE, True, False),
                                                             (CODE, False, False)])
def test_a_map_of_data_costs_a_second_read_only_if_it_can_change_a_name(start, has_chains, is_read_once, tmp_path):
    recording = server()
    recording.flags |= 0 if has_chains else EXCLUDE_CALLCHAIN_USER
    many(recording, 4 * HALF, 30)
    recording.mmap(20, 1, start, 0x1000, "/none/table", misc=perfdata.USER | MMAP_DATA)
    path = recording.save(tmp_path / "a.data")
    assert (rows(path) == {("server", "server"): 4 * HALF}) == (start != CODE)
    assert (times_read(path, "report") < 1.3) == is_read_once


def test_names_that_were_taken_back_leave_no_warning(tmp_path):
    recording = server()
    many(recording, 2 * HALF, 30)
    recording.mmap(20, 1, CODE, 0x1000, "/none/other")
    warnings = perfreel("report", recording.save(tmp_path / "a.data")).stderr
    assert "/none/other" in warnings and "/none/server" not in warnings


def test_with_an_index_a_change_costs_no_second_read(tmp_path):
    recording = server()
    many(recording, 2 * HALF, 10)
    recording.comm(20, 1, "other")
    many(recording, 2 * HALF, 30)
    plain, indexed = recording.save(tmp_path / "a.data"), tmp_path / "indexed.data"
    perfreel("cut", "-i", plain, "-o", indexed)
    assert rows(indexed) == {("server", "server"): 2 * HALF, ("other", "server"): 2 * HALF}
    assert times_read(indexed, "report") < 1.3 < 2 < times_read(plain, "report")


def test_damage_is_counted_once_and_costs_no_other_sample(tmp_path):
    recording = server()
    many(recording, 100, 10)
    recording.records.append(struct.pack("<Q", 2**64 - 1) * 8)
    many(recording, 2 * HALF, 20)
    path = recording.save(tmp_path / "a.data")
    assert rows(path) == {("server", "server"): 100 + 2 * HALF}
    assert "64 B could not be read" in perfreel("report", path).stderr


@pytest.mark.parametrize("seed", range(12))
def test_random_task_records_give_the_names_of_a_plain_model(seed, tmp_path):
    chance = random.Random(seed)
    recording = Recording(more=perfdata.CALLCHAIN)
    times = chance.sample(range(1, 1000), 200)
    steps = []

    def add(kind, pid):
        time, text, parent = times.pop(), f"n{len(steps)}", chance.randrange(1, 12)
        steps.append((time, kind, pid, text, parent))
        {"sample": lambda: recording.sample(time, pid, ip=CODE), "comm": lambda: recording.comm(time, pid, text),
         "mmap": lambda: recording.mmap(time, pid, CODE, 0x1000, "/none/" + text),
         "fork": lambda: recording.fork(time, parent, pid), "exit": lambda: recording.exit(time, pid)}[kind]()

    for pid in range(1, 5):
        for kind in chance.choices(["comm", "mmap", "fork"], [3, 3, seed % 2], k=3):
            add(kind, pid)
    for _ in range(2):
        for _ in range(40):
            add("sample", chance.randrange(1, 12))
        many(recording, HALF, 1000, pid=99)
        for kind in chance.choices(["comm", "mmap", "fork", "exit"], k=8):
            add(kind, chance.randrange(1 if seed % 3 == 0 else 5, 12))

    names, files, expected = {}, {}, collections.Counter({("[unknown]", "[unknown]"): 2 * HALF})
    for _, kind, pid, text, parent in sorted(steps):
        if kind == "sample":
            expected[names.get(pid) or "[unknown]", files.get(pid) or "[unknown]"] += 1
        elif kind == "fork":
            names[pid], files[pid] = names.get(parent), files.get(parent)
        elif kind != "exit":
            (names if kind == "comm" else files)[pid] = text
    assert rows(recording.save(tmp_path / "a.data"), "-j", 1 + seed % 4) == expected
