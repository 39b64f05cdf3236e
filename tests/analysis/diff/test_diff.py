"""diff, on made-up recordings whose costs are known. bench/diff.py measures its verdicts on real ones."""
import random
import shutil

import pytest

import perfdata
from harness import perfreel, perfreel_json, run, workload
from perfdata import Recording
from programs import BASE, function_addresses, recording

MS = 1_000_000


def make(path, counts, program=workload("stages"), event="cpu-clock", gap=MS, period=MS):
    """Each sample is called from main."""
    made, places = recording(more=perfdata.CALLCHAIN), function_addresses(program)
    made.events = (event,)
    made.comm(1, 7, "app")
    made.mmap(1, 7, BASE, 1 << 20, program)
    names = [name for name, count in counts.items() for _ in range(count)]
    for number, name in enumerate(names):
        made.sample(10**9 + number * gap, pid=7, ip=places[name], period=period,
                    chain=(perfdata.CONTEXT_USER, places[name], places["main"] + 8))
    return made.save(path)


def rows(*options, key="sym"):
    [event] = perfreel_json("diff", *options)["events"]
    return [(row[key], row["baseline_period"], row["period"], row["delta"], row["significant"])
            for row in event["rows"]]


@pytest.fixture
def pair():
    make("perf.data.old", {"parse": 1500, "compute": 2000, "reply": 40})
    make("perf.data", {"parse": 1800, "compute": 1950, "receive": 3})


def test_costs_are_compared_and_noise_is_told_apart(pair):
    assert rows() == [("parse", 1500 * MS, 1800 * MS, 300 * MS, True),
                      ("compute", 2000 * MS, 1950 * MS, -50 * MS, False),
                      ("reply", 40 * MS, 0, -40 * MS, True), ("receive", 0, 3 * MS, 3 * MS, False)]
    lines = perfreel("diff").stdout.split("\n")
    assert lines[3].split() == "1.50 s 1.80 s +300 ms +20.0% slower stages parse".split()
    assert lines[6].split()[-4:] == ["new", "noise", "stages", "receive"]


def test_perfs_flags(pair):
    assert [row[0] for row in rows("-b", "-o", "1", "-p", "-C", "app")] == ["parse", "compute", "reply"]
    assert [row[0] for row in rows("-S", "reply,parse", "-d", "stages")] == ["parse", "reply"]
    first = perfreel("diff", "-q", "-t", ",", "-c", "ratio", "-s", "symbol").stdout.split("\n")[0]
    assert first == "1500000000,1800000000,+300000000,1.200,slower,parse"


def test_stacks_threads_and_inclusive_costs(pair):
    assert rows("--sort", "stack", key="stack")[0] == ("main;parse", 1500 * MS, 1800 * MS, 300 * MS, True)
    assert perfreel("diff", "--folded").stdout.split("\n")[0] == f"main;parse {1500 * MS} {1800 * MS}"
    assert rows("--sort", "comm", key="comm")[0][:3] == ("app", 3540 * MS, 3753 * MS)
    assert ("main", 3540 * MS, 3753 * MS) in [row[:3] for row in rows("--children")]


def test_a_chosen_function_keeps_the_cost_of_what_it_calls(pair):
    assert [row[:3] for row in rows("--children", "-S", "main")] == [("main", 3540 * MS, 3753 * MS)]
    assert [row[:3] for row in rows("--children", "-S", "parse")] == [("parse", 1500 * MS, 1800 * MS)]


def test_functions_match_across_builds(tmp_path):
    shutil.copy(workload("stages"), "app-2.0")
    run("objcopy", "--redefine-sym", "parse=parse.constprop.0", "--strip-debug", "-R", ".note.gnu.build-id", "app-2.0")
    make("perf.data.old", {"parse": 10})
    make("perf.data", {"parse.constprop.0": 12}, program=tmp_path / "app-2.0")
    assert rows() == [("parse", 10 * MS, 12 * MS, 2 * MS, False)]


def test_code_without_a_name_is_a_row_for_each_file():
    for path, files in (("perf.data.old", ["/none/a", "/none/b"]), ("perf.data", ["/none/c"])):
        made = recording()
        for pid, file in enumerate(files, 7):
            made.mmap(1, pid, BASE, 1 << 20, file)
            made.sample(2, pid=pid, ip=BASE, period=pid)
        made.save(path)
    assert sorted(row[:3] for row in rows(key="dso")) == [("a", 7, 0), ("b", 8, 0), ("c", 0, 7)]


def test_folded_stacks_take_the_options_that_leave_out_rows(pair):
    for options, stacks in (("--top 1", ["main;parse"]), ("--significant", ["main;parse", "main;reply"])):
        assert perfreel("diff", "--folded", *options.split()).stdout.split()[::3] == stacks


def test_a_side_without_stacks_is_named(pair):
    made = recording()
    made.events = ("cpu-clock",)
    made.sample(1)
    made.save("flat.data")
    assert "flat.data has no stacks" in perfreel("diff", "--children", "flat.data").stderr
    assert "no stacks" not in perfreel("diff", "flat.data").stderr + perfreel("diff", "--children").stderr


def test_two_stretches_of_one_file_for_each_second():
    make("perf.data", {"compute": 1000, "parse": 3001}, gap=2 * MS)
    assert rows("--baseline-time", "+0s,+4s", "--time", "+4s,+6s", "--per", "second") == [
        ("parse", 250 * MS, 500 * MS, 250 * MS, True), ("compute", 250 * MS, 0, -250 * MS, True)]


def test_a_row_that_the_sparser_side_misses_by_chance_is_noise():
    make("perf.data.old", {"compute": 2000, "parse": 1000, "reply": 50})
    make("perf.data", {"compute": 61}, period=50 * MS)
    assert {row[0]: row[4] for row in rows()}.items() >= {("parse", True), ("reply", False)}
    make("perf.data", {"reply": 50, "compute": 3001})
    assert not rows("--baseline-time", "+0s,+3s", "--time", "+3s,", "--per", "second", "--significant")


def requests(path, durations):
    """A span from one event to another for each duration, with a sample of work inside."""
    made, time = Recording(events=("begin", "end", "cpu-clock")), 10**9
    for duration in durations:
        made.sample(time, event=0)
        made.sample(time + 1, event=2, period=MS)
        made.sample(time + duration, event=1)
        time += duration + MS
    return made.save(path)


SPAN = "req = begin -> end"


def test_spans_are_judged_by_their_own_spread():
    chance = random.Random(1)
    for spread, is_significant in ((MS // 10, True), (9 * MS, False)):
        requests("perf.data.old", [10 * MS + chance.randint(-spread, spread) for _ in range(20)])
        requests("perf.data", [12 * MS + chance.randint(-spread, spread) for _ in range(20)])
        assert rows("--span", SPAN, "--sort", "span", key="span")[0][4] == is_significant


def test_cost_for_each_span():
    requests("perf.data.old", [MS] * 50)
    requests("perf.data", [MS] * 200)
    assert rows("--per", SPAN, "--event", "cpu-clock") == [("[unknown]", MS, MS, 0, False)]
    assert rows("--per", "req", "--span", SPAN) == [("[unknown]", MS, MS, 0, False)]


def test_chance_alone_rarely_marks_a_row():
    chance, marked = random.Random(2), 0
    for _ in range(20):
        for path in ("perf.data.old", "perf.data"):
            names = chance.choices(["receive", "parse", "compute", "reply"], [1, 5, 20, 70], k=400)
            make(path, {name: names.count(name) for name in set(names)})
        marked += any(row[4] for row in rows())
    assert marked <= 2


@pytest.mark.parametrize("options, status, message", [
    ("perf.data other.data", 1, "only other.data has the event cycles"),
    ("perf.data --baseline-time +0s,+1s", 2, "by --time"),
    ("--folded --json", 2, "exclude each other"),
    ("a b c", 2, "name two recordings"),
    ("--per second --time 9,10", 1, "no length"),
])
def test_what_cannot_be_compared_is_named(pair, options, status, message):
    make("other.data", {"parse": 1}, event="cycles")
    assert message in perfreel("diff", *options.split(), status=status).stderr


@pytest.mark.parametrize("before, after, is_same", [
    ("cpu-clock:ppp", "cpu-clock", True), ("cycles:uppp", "cycles:Pu", True), ("cycles:u", "cycles:P", False)])
def test_an_events_precision_does_not_keep_it_from_being_compared(before, after, is_same):
    make("perf.data.old", {"parse": 10}, event=before)
    make("perf.data", {"parse": 20}, event=after)
    assert ("+100.0%" in perfreel("diff", status=0 if is_same else 1).stdout) == is_same
