"""The commands that are there for scripts written for perf, against perf's own text."""
import re

import pytest

from harness import corpus, need_recording, perf, perfreel, perfreel_json, workload

DELAYS = re.compile(r"^  (\S+) +\| +([\d.]+) ms \| +(\d+) \| avg: +([\d.]+) ms \| max: +([\d.]+) ms \| "
                    r"max start: +([\d.]+) s \| max end: +([\d.]+) s$", re.M)


def both(*arguments):
    return perfreel(*arguments).stdout, perf(*arguments).stdout


@pytest.mark.parametrize("option", [(), ("-F",), ("-g",), ("--trace-fields",)])
def test_evlist(option):
    need_recording()
    perf("record", "-e", "{cpu-clock,page-faults},sched:sched_switch", "-o", "perf.data", "true")
    ours, theirs = both("evlist", "-i", "perf.data", *option)
    assert ours == re.sub(r"# Tip.*\n", "", theirs)
    assert "sample_type: IP|TID|TIME" in perfreel("evlist", "-v").stdout


@pytest.mark.parametrize("recorder", [perf, perfreel])
def test_buildid_list(recorder):
    need_recording()
    recorder("record", "-e", "cpu-clock:u", "-o", "perf.data", workload("stages"), 100)
    own, theirs = both("buildid-list", "-i", workload("stages"))
    assert own == theirs and len(own) == 41
    for option in ((), ("--with-hits",)):
        ours, theirs = (set(text.split("\n")) for text in both("buildid-list", "-i", "perf.data", *option))
        assert f"{own.strip()} {workload('stages')}" in ours and ours >= theirs
    assert len(ours) < len(perfreel("buildid-list").stdout.split("\n"))


def test_sched_latency_has_perfs_layout_and_the_delays_of_timehist():
    path = corpus("vm/sched.data")
    ours, theirs = both("sched", "-f", "-i", path, "lat", "--sort", "max", "-p")
    assert ours.split("\n")[:4] == theirs.split("\n")[:4]
    maxima = [float(row[4]) for row in DELAYS.findall(ours)]
    assert maxima == sorted(maxima, reverse=True) and len(DELAYS.findall(theirs)) > 9
    for row in DELAYS.findall(ours):
        assert 1000 * (float(row[6]) - float(row[5])) == pytest.approx(float(row[4]), abs=0.002)
    # perf 6.1 does not read sched_waking here, and so misses most delays.
    delays = [float(line.split()[4]) for line in perfreel("sched", "timehist", "-i", path).stdout.split("\n")
              if " req[" in line]
    [row] = [row for row in DELAYS.findall(perfreel("sched", "-v", "lat", "-i", path).stdout) if row[0][:5] == "req:("]
    assert float(row[4]) == pytest.approx(max(delays), abs=0.002)
    assert float(row[3]) * int(row[2]) == pytest.approx(sum(delays), rel=0.01)


def test_sched_map_names_the_same_tasks_at_the_same_times():
    ours, theirs = both("sched", "map", "-f", "-i", corpus("vm/sched.data"))
    assert ours.split()[:20] == theirs.split()[:20]
    pattern = r"([\d.]+) secs (?:(\S+) +=> .*:(\d+))?"
    assert re.findall(pattern, ours) == re.findall(pattern, theirs)


def test_sched_record_is_read_by_perf():
    need_recording()
    perfreel("sched", "record", "--", "sleep", "0.05")
    assert "sched:sched_migrate_task" in [event["name"] for event in perfreel_json("info")["events"]]
    for text in both("sched", "timehist", "-i", "perf.data"):
        assert " sleep[" in text


@pytest.mark.parametrize("words", [["stat", "ls"], ["top"], ["annotate"], ["sched", "replay"], ["sched"]])
def test_a_command_of_perfs_alone_gets_one_line(words):
    [line] = perfreel(*words, status=2).stderr.splitlines()
    assert re.search(r"\bperf\b", line)
