"""report against stock perf, and against sums that are known."""
import collections
import re
import shutil
import subprocess

import pytest

import perfdata
from harness import PERFREEL, mkrec, need_recording, perf, perfreel, perfreel_json, workload
from perfdata import Recording


def our_rows(*arguments, cost="period"):
    return {(event["name"], row["comm"], row["dso"], row["sym"]): (row["samples"], row[cost])
            for event in perfreel_json("report", *arguments)["events"] for row in event["rows"]}


def perf_lines(path, *options):
    event = None
    text = perf("report", "-i", path, "--stdio", "-g", "none", "--no-inline", "-t", "\t", *options).stdout
    for line in text.split("\n"):
        if heading := re.match(r"# Samples: .* of events? '(.*)'", line):
            event = heading[1]
        elif line.strip() and not line.startswith("#"):
            *numbers, comm, dso, sym = (cell.strip() for cell in line.split("\t"))
            # perf gives each address that it cannot name a row of its own, and names such a thread by its tid.
            sym = re.sub(r"^(0x[0-9a-f]+|0{16})$", "[unknown]", sym[4:])
            yield (event, re.sub(r"^:-?\d+$", "[unknown]", comm), dso, sym), numbers


def perf_rows(path):
    rows = collections.defaultdict(lambda: (0, 0))
    options = ("--no-children", "-s", "comm,dso,sym", "-F", "sample,period,comm,dso,sym")
    for key, (samples, period) in perf_lines(path, *options):
        rows[key] = (rows[key][0] + int(samples), rows[key][1] + int(period))
    return dict(rows)


def joining_stubs(rows):
    """perf 6.1 leaves some PLT entries unnamed, and names others after their neighbours or after _init."""
    joined = collections.defaultdict(lambda: (0, 0))
    for (*key, sym), (samples, period) in rows.items():
        key = (*key, "[unknown]" if sym.endswith("@plt") or sym == "_init" else sym)
        joined[key] = (joined[key][0] + samples, joined[key][1] + period)
    return joined


def test_rows_equal_perfs_on_a_synthetic_machine():
    truth = mkrec("perf.data", "-c", "16", "-s", "100", "-r", "4")
    rows = our_rows()
    assert joining_stubs(rows) == joining_stubs(perf_rows("perf.data"))
    assert sum(samples for samples, _ in rows.values()) == truth["samples"]


@pytest.mark.parametrize("recorder", [perf, perfreel])
def test_rows_equal_perfs_on_a_real_recording(recorder):
    need_recording()
    recorder("record", "-g", "-e", "cpu-clock", "-F", "4000", "-o", "perf.data", "--",
             "sh", "-c", f"{workload('calls')}; ls -lR /usr/include >/dev/null")
    rows = our_rows()
    assert len(rows) > 10 and joining_stubs(rows) == joining_stubs(perf_rows("perf.data"))


def test_inclusive_cost_and_trees_follow_the_known_calls():
    need_recording()
    perfreel("record", "-g", "-e", "cpu-clock", "-F", "4000", "--", workload("calls"))
    event = perfreel_json("report", "--children", "-g", "-s", "sym")["events"][0]
    rows = {row["sym"]: row for row in event["rows"]}
    assert rows["recurse"]["children_samples"] <= rows["main"]["children_samples"] <= event["samples"]
    assert 2 < rows["heavy"]["children_period"] / rows["light"]["children_period"] < 4.5
    assert [node["sym"] for node in rows["main"]["callees"]][:1] == ["heavy"]
    theirs = {key[3]: float(numbers[0].rstrip("%")) for key, numbers in perf_lines("perf.data", "--children")}
    for name in ("main", "heavy", "light", "recurse", "spin"):
        assert 100 * rows[name]["children_period"] / event["period"] == pytest.approx(theirs[name], abs=0.02)
    own = perfreel_json("report", "-g", "callee,0", "-s", "sym")["events"][0]["rows"][0]
    assert own["sym"] == "spin" and sum(node["samples"] for node in own["callers"]) == own["samples"]


def test_totals_are_exact_and_the_same_on_any_number_of_threads():
    truth = mkrec("perf.data", "-c", "256", "-s", "160")
    texts = {perfreel("report", "-j", threads).stdout for threads in (1, 3, 200)}
    assert len(texts) == 1
    events = perfreel_json("report")["events"]
    assert sum(len(event["rows"]) for event in events) > 140000  # Enough for the dense grid.
    assert sum(row["samples"] for event in events for row in event["rows"]) == truth["samples"]
    assert ([(event["name"], sum(row["period"] for row in event["rows"])) for event in events]
            == [(event["name"], event["period"]) for event in perfreel_json("info")["events"]])
    assert our_rows() == our_rows("--children")


def test_sort_keys_group_rows():
    recording = Recording(more=perfdata.CALLCHAIN)
    recording.comm(0, 5, "app")
    recording.mmap(0, 5, 0x1000, 0x1000, "/missing/libone.so")
    for time, (tid, cpu, ip, period) in enumerate([(5, 0, 0x1010, 1), (5, 1, 0x1010, 2), (6, 1, 0x9000, 4)], 1):
        recording.sample(time, pid=5, tid=tid, cpu=cpu, ip=ip, period=period)
    recording.save()

    def rows(keys):
        return [tuple(row.values()) for row in perfreel_json("report", "-s", keys)["events"][0]["rows"]]
    assert rows("pid") == [(5, 3, 7)]
    assert rows("comm,tid") == [("[unknown]", 6, 1, 4), ("app", 5, 2, 3)]
    assert rows("cpu") == [(1, 2, 6), (0, 1, 1)]
    assert rows("dso,addr") == [("[unknown]", "0x9000", 1, 4), ("libone.so", "0x10", 2, 3)]
    assert "did you mean 'comm'" in perfreel("report", "-s", "com", status=2).stderr


def test_counter_values_become_each_events_own_periods():
    recording = Recording(events=("leader", "member"), more=perfdata.READ, read_format=4 | 8)
    for time, leader, member in ((30, 700, 9), (10, 100, 5), (20, 300, 5)):
        recording.sample(time, read=(2, leader, 1, member, 2))
    recording.save()

    def totals(*selectors):
        return [(event["samples"], event["period"]) for event in perfreel_json("report", *selectors)["events"]]
    assert totals() == [(3, 700), (2, 9)]
    assert totals("--time", "0.00000003,") == [(1, 400), (1, 4)]
    assert totals("--event", "member") == [(2, 9)]


def test_hostile_names_stay_text():
    recording = Recording(events=("bad\x1b[2J",))
    recording.comm(0, 1, b"a\nb\x1b\xff\"")
    recording.sample(1)
    assert "\x1b" not in perfreel("report", recording.save()).stdout
    assert perfreel_json("report")["events"][0]["rows"][0]["comm"] == 'a\nb\x1b\ufffd"'


def test_progress_output_and_usage():
    mkrec("perf.data", "-c", "4", "-s", "50")
    assert re.search(r"scanning: 100%.*summing: 100%", perfreel("report", "--progress").stderr, re.S)
    perfreel("report", "-o", "out.txt")
    assert open("out.txt").read() == perfreel("report", "--no-children", "-g", "none").stdout
    shutil.copy("perf.data", "copy")
    assert "also an input" in perfreel("report", "-o", "./perf.data", status=1).stderr
    assert open("perf.data", "rb").read() == open("copy", "rb").read()
    assert "did you mean --children" in perfreel("report", "--childern", status=2).stderr
    assert "'0.5x' is not" in perfreel("report", "-g", "fractal,0.5x", status=2).stderr
    assert "did you mean 'report'" in perfreel("reprot", status=2).stderr
    with open("/dev/full", "w") as full:
        done = subprocess.run([PERFREEL, "report"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"No space left" in done.stderr
