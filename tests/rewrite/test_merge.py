"""perfreel merge, and overlapping inputs of the reading commands."""
import os
import random
import re
import struct
import time
from collections import Counter
from pathlib import Path

import pytest

import perfdata
from harness import corpus, mkrec, need_recording, perf, perfreel, perfreel_json
from perfdata import SAMPLE, Recording, string
from recorder import Recorder, wait_until
from rewriting import Stored, record, script, time_of

HOSTNAME, OSRELEASE, CMDLINE, CLOCK_DATA, BOOT_ID, BUILD_ID = 3, 4, 11, 29, 36, 2
SECOND = 10**9


def machine(name, times=(SECOND,), features=None, **options):
    """Process 5 is called `name`, and runs /name."""
    recording = Recording(**options)
    recording.features.update(features or {})
    recording.comm(0, 5, name)
    recording.mmap(0, 5, 0x1000, 0x1000, "/" + name)
    for moment in times:
        recording.sample(moment, pid=5)
    return recording


def reference(clock, wall, now=SECOND):
    return {CLOCK_DATA: struct.pack("<IIQQ", 1, clock, wall, now)}


def with_kernel(recording, address):
    body = struct.pack("<IIQQQ", 2**32 - 1, 0, address, 1 << 24, address) + perfdata.padded("[kernel.kallsyms]_text")
    recording.add(perfdata.MMAP, body, misc=perfdata.KERNEL)
    recording.sample(2 * SECOND, pid=5, ip=0xffffffff81800000, misc=perfdata.KERNEL)
    return recording


def test_files_that_perf_rotated_keep_their_own_names_and_maps():
    machine("old", (1 * SECOND, 2 * SECOND)).save("a")
    machine("new", (3 * SECOND,)).save("b")
    assert "taken to be" in perfreel("merge", "b", "a", "-o", "out").stderr
    assert script("out", "comm,ip,dso") == ["old 1000 (/old)"] * 2 + ["new 1000 (/new)"]
    assert Stored("out").events == 1


def rotate_as_perf_does(flag="--switch-output=10s"):
    """Only the first file describes the worker, and its counter runs on through all three."""
    for number, name in enumerate("abc"):
        recording = Recording(more=perfdata.READ, read_format=4)
        recording.features[CMDLINE] = struct.pack("<I", 2) + string("perf") + string(flag)
        if not number:
            recording.comm(1, 5, "worker")
            recording.mmap(2, 5, 0x1000, 0x1000, "/worker")
        for step in range(number * 10 + 1, number * 10 + 11):
            recording.sample(step * SECOND, pid=5, read=(step * 100, 1))
        recording.save(name)


def test_files_that_perf_rotated_continue_each_other():
    rotate_as_perf_does()
    perfreel("merge", "c", "a", "b", "-o", "out")
    assert script("out", "comm,period,ip,dso") == ["worker 100 1000 (/worker)"] * 30
    perfreel("merge", "c", "a", "b", "--time", "25,", "-o", "out")
    assert script("out", "comm,period,ip,dso") == ["worker 100 1000 (/worker)"] * 6
    (event,) = perfreel_json("report", "b", "c", "a")["events"]
    assert [(row["comm"], row["period"]) for row in event["rows"]] == [("worker", 3000)]


@pytest.mark.parametrize("flag, later", [("--switch-output=10s", "c"), ("-g", "b")], ids=["gap", "not rotated"])
def test_names_do_not_cross_a_missing_file_or_into_another_recording(flag, later):
    rotate_as_perf_does(flag)
    perfreel("merge", "a", later, "-o", "out")
    assert script("out", "comm") == ["worker"] * 10 + [":5"] * 10


@pytest.mark.parametrize("seed", range(2))
def test_overlapping_cuts_repeat_no_record(seed):
    mkrec("whole", "-c", "8", "-s", "60", "-r", "4")
    chance = random.Random(seed)
    edges = [0, *sorted(chance.sample(range(1, 100), 4)), 100]
    names = []
    for start, end in zip(edges, edges[1:]):
        names.append(f"piece{start}")
        stretch = f"{chance.randint(0, start)}%,{'' if end == 100 else f'{chance.randint(end, 100)}%'}"
        perfreel("cut", "whole", "--time", stretch, *chance.choice([(), ("-z",), ("--directory",)]), "-o", names[-1])
    names += chance.choices([*names, "whole"], k=2)
    chance.shuffle(names)
    perfreel("merge", *names, "-o", "out")
    assert Counter(Stored("out").of_type(SAMPLE)) == Counter(Stored("whole").of_type(SAMPLE))
    assert Counter(script("out")) == Counter(script("whole"))
    assert perfreel_json("report", *names)["events"] == perfreel_json("report", "whole")["events"]


def test_overlapping_snapshots_of_a_recorder_repeat_no_record():
    need_recording()
    with Recorder("-e", "cpu-clock", "-F", "2000", "--window", "60s", "-o", "last", "--", "sh", "-c",
                  "while :; do seq 20000 | sort | gzip | wc -c; done") as recorder:
        recorder.wait_until_running()
        snapshots = []
        for rounds in (3, 6):
            wait_until(lambda: len(Path("log").read_text().split()) >= rounds, "the workload")
            snapshots.append(recorder.snapshot())
    first, second = (script(name) for name in snapshots)
    assert first and set(first) <= set(second)
    perfreel("merge", *snapshots, "-o", "out")
    assert script("out") == second
    assert perfreel_json("report", *snapshots)["events"][0]["samples"] == len(second)


def test_equal_records_within_one_input_all_stay():
    machine("app", (SECOND,) * 3 + (2 * SECOND,)).save("whole")
    perfreel("cut", "whole", "--time", ",1.5", "-o", "part")
    perfreel("merge", "part", "whole", "whole", "-o", "out")
    assert len(script("out")) == 4


def test_cuts_by_different_selectors_add_up():
    mkrec("whole", "-c", "4", "-s", "40")
    perfreel("cut", "whole", "--cpu", "0-2", "-o", "a")
    perfreel("cut", "whole", "--cpu", "1-3", "-o", "b")
    perfreel("merge", "a", "b", "-o", "out")
    assert Counter(script("out")) == Counter(script("whole"))


def test_events_with_one_id_stay_apart_and_equal_ones_join():
    first, second = Recording(("alpha", "beta")), Recording(("beta", "gamma"))
    for offset, recording in enumerate((first, second)):
        recording.sample(10 + offset, event=0)
        recording.sample(20 + offset, event=1)
    perfreel("merge", first.save("a"), second.save("b", pipe=True), "-o", "out")
    assert script("out", "event") == ["alpha:", "beta:", "beta:", "gamma:"]
    assert Stored("out").events == 3


def test_event_with_and_without_call_chains_becomes_one():
    machine("app").save("a")
    chained = machine("app", (), more=perfdata.CALLCHAIN)
    chained.sample(2 * SECOND, pid=5, chain=(perfdata.CONTEXT_USER, 0x1000, 0x1010))
    perfreel("merge", "a", chained.save("b"), "-o", "out")
    assert script("out", "event,ip,dso") == ["cpu-clock: 0 (/app)", "cpu-clock: 0 (/app) 10 (/app)"]
    assert Stored("out").events == 1


def renumber_tracepoints(path, ids):
    """Makes a mkrec file look as if its kernel had given its tracepoints these ids."""
    stored = Stored(path)
    data = bytearray(stored.bytes)
    for at in range(stored.attrs_at, stored.attrs_at + stored.events * stored.attr_size, stored.attr_size):
        if data[at] == 2:
            struct.pack_into("<Q", data, at + 8, ids[struct.unpack_from("<Q", data, at + 8)[0]])
    for kind, _, at, body in stored.records:
        if kind == SAMPLE and len(body) > 64:
            struct.pack_into("<H", data, at + 60, ids[struct.unpack_from("<H", body, 60)[0]])
    for old, new in ids.items():
        at = stored.bytes.find(b"ID: %d\n" % old)
        if at > 0:
            data[at:at + 7] = b"ID: %d" % new
    Path(path).write_bytes(data)


@pytest.mark.parametrize("ids", [{300 + n: 306 - n for n in range(7)}, {300 + n: 400 + n for n in range(7)}])
def test_tracepoints_join_whatever_their_ids(ids):
    mkrec("a", "-c", "3", "-s", "10")
    mkrec("b", "-c", "2", "-s", "15")
    fields = "trace:tid,time,event,trace"
    wanted = Counter(script("a", fields) + script("b", fields))
    renumber_tracepoints("b", ids)
    perfreel("merge", "a", "b", "-o", "out")
    assert Counter(script("out", fields)) == wanted and Stored("out").events == 7


def test_tracepoints_of_two_kernels_keep_their_own_formats():
    record("a", "-e", "sched:sched_switch,sched:sched_process_exit", command="sleep 0.01")
    other = corpus("vm/schedstat.data")
    perfreel("merge", "--force", "a", other, "-o", "out")

    def payloads(name, offset=0):
        samples = script(name, "trace:event,trace", options=("--hide-call-graph",))
        return Counter(re.sub(r"pid=([1-9]\d*)", lambda pid: f"pid={int(pid[1]) + offset}", line) for line in samples)

    assert payloads("out") == payloads("a") + payloads(other, 10_000_000)


def test_clocks_are_aligned_through_their_references():
    machine("app", (10 * SECOND, 12 * SECOND), reference(time.CLOCK_MONOTONIC, 1000 * SECOND)).save("a")
    machine("app", (16 * SECOND,), reference(time.CLOCK_BOOTTIME, 1000 * SECOND, 6 * SECOND)).save("b")
    perfreel("merge", "a", "b", "-o", "out")
    assert [time_of(sample) // SECOND for sample in script("out")] == [10, 11, 12]
    assert Stored("out").features[CLOCK_DATA] == Stored("a").features[CLOCK_DATA]


@pytest.mark.parametrize("first, second, reason", [
    ({HOSTNAME: string("one")}, {HOSTNAME: string("two")}, "different hosts"),
    ({OSRELEASE: string("6.1")}, {OSRELEASE: string("6.2")}, "different kernels"),
    ({BOOT_ID: string("one")}, {BOOT_ID: string("two")}, "different boots"),
    (reference(1, 1000 * SECOND), reference(1, 2000 * SECOND), "different boots"),
], ids=["host", "release", "boot id", "uptime"])
def test_other_machines_are_refused_unless_forced_and_then_kept_apart(first, second, reason):
    machine("client", (1 * SECOND, 3 * SECOND), first).save("a")
    machine("server", (2 * SECOND,), second).save("b")
    refusal = perfreel("merge", "a", "b", "-o", "out", status=1).stderr
    assert reason in refusal and "--force" in refusal and not os.path.exists("out")
    assert "raised by 10,000,000" in perfreel("merge", "--force", "a", "b", "-o", "out").stderr
    assert sorted(script("out", "comm,pid,ip,dso")) == ["client 5 1000 (/client)"] * 2 + [
        "server 10000005 1000 (/server)"]


def test_another_boots_kernel_addresses_get_no_names():
    with_kernel(machine("one"), 0xffffffff81000000).save("a")
    with_kernel(machine("two"), 0xffffffff81200000).save("b")
    assert "different addresses" in perfreel("merge", "a", "b", "-o", "out", status=1).stderr
    perfreel("merge", "--force", "a", "b", "-o", "out")
    assert script("out", "comm,ip,dso")[2:] == ["one ffffffff81800000 ([kernel.kallsyms])",
                                                "two ffffffff81800000 ([unknown])"]


def test_clock_without_a_reference_is_refused():
    machine("app", features=reference(time.CLOCK_MONOTONIC, 1000 * SECOND)).save("a")
    machine("app", (2 * SECOND,)).save("b")
    assert "b has no wall-clock reference" in perfreel("merge", "a", "b", "-o", "out", status=1).stderr
    assert "not aligned" in perfreel("merge", "--force", "a", "b", "-o", "out").stderr
    assert len(script("out")) == 2


def test_byte_orders_cannot_be_mixed():
    inputs = corpus("vm/s390x.data"), corpus("vm/sched.data")
    assert "byte orders" in perfreel("merge", "--force", *inputs, "-o", "out", status=1).stderr


def test_two_builds_at_one_path_stay_distinct():
    for name, moment in (("a", SECOND), ("b", 2 * SECOND)):
        entry = perfdata.record(0, struct.pack("<i24s", -1, name.encode() * 20) + b"/app".ljust(12, b"\0"), 2)
        machine("app", (moment,), {BUILD_ID: entry}).save(name)
    perfreel("merge", "a", "b", "-o", "out")
    maps = perf("script", "--show-mmap-events", "-F", "tid", "-i", "out").stdout
    assert 0 < maps.index("61" * 20) < maps.index("62" * 20)


def off_cpu(*names):
    """Count and duration of the whole spans, and the weight of all samples."""
    (span,) = perfreel_json("latency", "--span", "offcpu", *names)["spans"]
    (event,) = perfreel_json("report", "--event", "span:offcpu", *names)["events"]
    return span["count"], span["total_ns"], event["period"]


@pytest.fixture
def spans():
    mkrec("raw", "-c", "4", "-s", "60")
    perfreel("inject", "--span", "offcpu", "-i", "raw", "-o", "whole")
    return script("whole", "tid,time,period,event")


def test_split_gives_each_file_its_part_of_a_span_and_merge_joins_them(spans):
    perfreel("cut", "whole", "--every", "300us", "-o", "part")
    names = sorted(Path().glob("part.*"))
    for name in names[3:6]:
        periods = [int(sample.split()[0]) for sample in script(name, "period,event") if "span:" in sample]
        assert max(periods) <= 300_000 and sum(periods) > 11 * 300_000  # Three quarters of 16 threads sleep.
    assert off_cpu(*names) == off_cpu("whole")
    perfreel("merge", *names, "-o", "out")
    assert Counter(script("out", "tid,time,period,event")) == Counter(spans)


def test_overlapping_pieces_of_a_span_count_once(spans):
    for name, stretch in (("a", "0,60%"), ("b", "30%,"), ("c", "40%,50%")):
        perfreel("cut", "whole", "--time", stretch, "-o", name)
    assert off_cpu("a", "b", "c") == off_cpu("whole")
    perfreel("merge", "c", "a", "b", "-o", "out")
    assert Counter(script("out", "tid,time,period,event")) == Counter(spans)


def test_the_archived_files_of_all_inputs_are_kept():
    entries = [bytes([20] + [number] * 20) + b"elf\0/bin/app\0" + bytes(16) for number in (1, 2)]
    for number, entry in enumerate(entries):
        made = Recording()
        made.features[242] = b"\1\0\0\0" + entry
        made.sample(1000 + number)
        made.save(f"archive{number}")
    perfreel("merge", "archive0", "archive1", "-o", "out")
    assert Stored("out").features[242] == b"\1\0\0\0" + b"".join(entries)
