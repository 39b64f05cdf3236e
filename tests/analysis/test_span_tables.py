"""latency, timehist and trace on recordings."""
import re

import pytest

from harness import corpus, perf, perfreel, perfreel_json
from spandata import CONTEXT_SWITCH, ENABLE_ON_EXEC, SWITCH_OUT, Traced, latency

CALL = "call = test:begin -> test:end"
MS = 1_000_000


def hundred_calls():
    """Call n takes n microseconds."""
    recording = Traced()
    recording.comm(0, 1, "odd\x1b[2J")
    recording.comm(0, 2, "even")
    for n in range(1, 101):
        recording.hit(n * MS, "begin", 2 - n % 2, n, n // 50, cpu=n % 4)
        recording.hit(n * MS + 1000 * n, "test:end", 2 - n % 2, 0, 0, b"slow" if n > 90 else b"fast")
    return recording.save()


def test_latency_has_exact_figures_a_histogram_and_the_worst_cases():
    table = latency("--span", CALL, "--worst", "2", hundred_calls())
    assert [table[key] for key in ("name", "count", "total_ns", "min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns")] == [
        "call", 100, 5_050_000, 1000, 50_000, 90_000, 99_000, 100_000]
    assert [(case["duration_ns"], case["start_ns"], case["comm"]) for case in table["worst"]] == [
        (100_000, 100 * MS, "even"), (99_000, 99 * MS, "odd\x1b[2J")]
    assert sum(bucket["count"] for bucket in table["histogram"]) == 100
    for bucket in table["histogram"]:
        assert bucket["count"] == sum(bucket["from_ns"] <= 1000 * n < bucket["to_ns"] for n in range(1, 101))


@pytest.mark.parametrize("by, expected", [
    ("tid", [([1], 50), ([2], 50)]),
    ("size", [([0], 49), ([1], 50), ([2], 1)]),
    ("id % 2, duration > 10us", [([0, 0], 5), ([0, 1], 45), ([1, 0], 5), ([1, 1], 45)]),
    ("-size", [([-2], 1), ([-1], 50), ([0], 49)]),
])
def test_latency_groups_by_the_spans_own_fields_and_those_of_its_start(by, expected):
    groups = latency("--span", CALL, f"--by={by}", "--sort", "key", hundred_calls())["groups"]
    assert [(list(group["key"].values()), group["count"]) for group in groups] == expected


def test_latency_groups_by_a_field_of_the_end():
    recording = Traced()
    for time, result in ((10, 0), (20, -2), (30, 0)):
        recording.call(time, 1, 0)
        recording.hit(time + 5, "sys_exit", 1, 0, result)
    groups = latency("--span", "x = sys_enter -> sys_exit", "--by", "ret", recording.save())["groups"]
    assert [(group["key"], group["count"]) for group in groups] == [({"ret": 0}, 2), ({"ret": -2}, 1)]


def test_latency_applies_selectors_to_the_spans():
    path = hundred_calls()
    assert latency("--span", CALL, "--comm", "even", "--where", "duration > 90us", path)["count"] == 5
    assert latency("--span", CALL, "--time", "0.0105,0.0205", path)["count"] == 10
    assert latency("--span", CALL, "--cpu", "0", "--min-duration", "50us", path)["count"] == 13


def test_latency_text_escapes_names_and_limits_its_rows():
    text = perfreel("latency", "--span", CALL, "--by", "comm,cpu", "--top", "3", hundred_calls()).stdout
    assert "call: 100 spans" in text and "\x1b" not in text and "odd\\x1b[2J" in text and "and 1 more groups" in text


def test_latency_refuses_what_it_cannot_group_by():
    assert "nonsense" in perfreel("latency", "--span", CALL, "--by", "nonsense", hundred_calls(), status=2).stderr
    perfreel("inject", "--span", CALL, "--only-spans", "-o", "spans.data")
    assert "stored" in perfreel("latency", "--by", "size", "spans.data", status=2).stderr


def test_latency_of_no_spans_is_zeros():
    table = latency("--span", CALL, Traced().save())
    assert (table["count"], table["p50_ns"], table["max_ns"], table["worst"]) == (0, 0, 0, [])


def test_report_shows_spans_by_stack():
    [event] = perfreel_json("report", "--span", CALL, "--event", "span:call", "--sort", "comm",
                            hundred_calls())["events"]
    assert [row["period"] for row in event["rows"]] == [2_550_000, 2_500_000]


# timehist


def rows_of(text):
    """(time, cpu, task, wait, delay, run)"""
    return re.findall(r"^ *(\d+\.\d{6}) \[(\d+)\] +(.+?) +(\d+\.\d{3}) +(\d+\.\d{3}) +(\d+\.\d{3}) ", text, re.M)


def test_timehist_equals_perfs_wherever_perf_is_right():
    path = corpus("vm/sched.data")
    ours = rows_of(perfreel("timehist", path).stdout)
    theirs = rows_of(perf("sched", "timehist", "-f", "-i", path).stdout)
    assert len(ours) == len(theirs) > 4000
    differing = [(mine, perfs) for mine, perfs in zip(ours, theirs) if mine != perfs]
    assert len(differing) <= 2
    for (*what, wait, delay, run), (*perfs_what, _, perfs_delay, perfs_run) in differing:
        assert (what, run) == (perfs_what, perfs_run)
        # perf 6.1 gives a preempted task no delay. And as it stops recording CPU by CPU, it takes its own time on
        # the CPUs that it no longer records for waiting.
        assert (delay, perfs_delay) == (wait, "0.000") and (wait != "0.000" or what[2].startswith("perf["))


def test_timehist_summary_equals_perfs():
    def tasks(text):
        return {name: (count, total, longest) for name, count, total, longest in
                re.findall(r"^ *(.+\]) +-?\d+ +(\d+) +([\d.]+) +[\d.]+ +[\d.]+ +([\d.]+) ", text, re.M)}
    path = corpus("vm/sched.data")
    ours = perfreel("timehist", "-s", path).stdout
    theirs = perf("sched", "timehist", "-s", "-f", "-i", path).stdout
    assert len(tasks(ours)) >= 29 and tasks(ours) == tasks(theirs)
    for pattern in (r"CPU +\d idle for +[\d.]+", r"Total run time \(msec\): +[\d.]+"):
        assert re.findall(pattern, ours) == re.findall(pattern, theirs) != []


def one_process():
    recording = Traced(flags=CONTEXT_SWITCH | ENABLE_ON_EXEC)
    recording.comm(1 * MS, 1, "solo", is_exec=True)
    recording.switch(3 * MS, 1, 9)
    recording.switch_record(3 * MS + 1, 1, SWITCH_OUT)
    recording.wake(100 * MS, 9, 1)
    recording.switch_record(103 * MS, 1, cpu=1)
    recording.exit(107 * MS, 1)
    return recording


def test_timehist_of_one_process_tells_sleeping_from_running():
    assert rows_of(perfreel("timehist", one_process().save()).stdout) == [
        ("0.003000", "0000", "solo[1]", "0.000", "0.000", "2.000"),
        ("0.107000", "0001", "solo[1]", "100.000", "3.000", "4.000")]
    text = perfreel("timehist", "--state", "--wakeups", "--with-summary").stdout
    assert "awakened: solo[1]" in text and re.search(r"2\.000 +S ", text)
    assert re.search(r"Terminated tasks:\n +solo\[1\] +\S+ +2 +6\.000 +2\.000 +3\.000 +4\.000 +\S+ +1 ", text)


def test_timehist_selectors_choose_lines_without_changing_their_times():
    path = corpus("vm/sched.data")
    perfreel("cut", "-i", path, "-o", "indexed.data")
    wanted = [row for row in rows_of(perfreel("timehist", path).stdout)
              if row[2] == "req[147]" and float(row[0]) >= 13.5]
    chosen = rows_of(perfreel("timehist", "-t", "147", "--time", "13.5,", "indexed.data").stdout)
    assert len(wanted) > 50 and chosen[1:] == wanted[1:] and chosen[0][:5] == wanted[0][:5]


def test_timehist_forgets_what_a_loss_hides():
    recording = Traced()
    recording.switch(1 * MS, 0, 1, "R")
    recording.lost(50 * MS)
    recording.switch(60 * MS, 1, 2)
    recording.switch(61 * MS, 2, 0)
    assert [row[5] for row in rows_of(perfreel("timehist", recording.save()).stdout)] == ["0.000", "0.000", "1.000"]


# trace


def three_threads(arch="x86_64", openat=257):
    recording = Traced(arch=arch)
    recording.comm(0, 1, "one")
    recording.call(1 * MS, 1, openat, -100, 0x5000, 0o200000 | 0o2000000, 0, cpu=1)
    recording.hit(9 * MS, "sys_exit", 1, openat, -2, cpu=0)
    recording.call(2 * MS, 2, 9999, 1, 2, 3, cpu=2)
    recording.hit(3 * MS, "sys_exit", 2, 9999, 5, cpu=2)
    recording.call(4 * MS, 3, openat, 7, cpu=3)
    return recording.save()


def traced(*arguments):
    return [" ".join(line.split()) for line in perfreel("trace", *arguments).stdout.splitlines()]


def test_trace_prints_calls_in_the_order_in_which_they_return():
    assert traced(three_threads()) == [
        "0.003000 ( 1.000 ms) [unknown]/2 syscall_9999(0x1, 0x2, 0x3, 0, 0, 0) = 5",
        "0.009000 ( 8.000 ms) one/1 openat(dfd: AT_FDCWD, path: 0x5000, flags: O_RDONLY|O_CLOEXEC|O_DIRECTORY, mode: 0)"
        " = -1 ENOENT (No such file or directory)",
        "0.009000 ( ) [unknown]/3 openat(dfd: 7, path: NULL, flags: O_RDONLY, mode: 0) = ?"
        " (entered at 0.004000000, and not seen to return)"]


def test_trace_reads_flags_as_the_recorded_architecture_means_them():
    assert "O_DIRECT," in traced(three_threads("aarch64", 56), "--failure")[0]


@pytest.mark.parametrize("options, threads", [(["--duration", "2"], "13"), (["--duration", "6ms"], "1"),
                                              (["-e", "open*"], "13"), (["-e", "!openat,read"], "2"),
                                              (["--failure"], "1"), (["-t", "2,3"], "23"), (["--comm", "one"], "1")])
def test_trace_filters(options, threads):
    assert "".join(re.search(r"/(\d) ", line)[1] for line in traced("-i", three_threads(), *options)) == threads


def test_trace_summary_counts_calls_and_errors():
    assert traced("--summary", three_threads())[1:] == ["openat 2 1 8.000 8.000 8.000 8.000 8.000",
                                                        "syscall_9999 1 0 1.000 1.000 1.000 1.000 1.000"]


def test_trace_summary_counts_a_fork_once_although_it_returns_twice():
    fork, recording = 57, Traced(arch="x86_64")
    recording.call(1 * MS, 1, fork)
    recording.hit(2 * MS, "sys_exit", 1, fork, 2)
    recording.hit(3 * MS, "sys_exit", 2, fork, 0)
    assert traced("--summary", recording.save())[1:] == ["fork 1 0 1.000 1.000 1.000 1.000 1.000"]


def test_trace_reads_injected_files_with_and_without_the_calls_events():
    expected = traced(three_threads())
    perfreel("inject", "--span", "syscall", "-o", "both.data")
    perfreel("inject", "--span", "syscall", "--only-spans", "-o", "spans.data")
    assert [line[9:] for line in traced("both.data")] == [line[9:] for line in expected]
    assert "( 8.000 ms) one/1 openat(...) = -1 ENOENT" in traced("spans.data")[1]


def test_latency_refuses_to_group_by_a_field_of_another_stored_span():
    perfreel("inject", "--span", "syscall", "--span", "gap = delta any", three_threads(), "-o", "both.data")
    assert "span:gap has no field 'ret'" in perfreel("latency", "--span", "gap", "--by", "ret", "both.data",
                                                     status=2).stderr


def test_trace_shows_each_return_and_each_loss_of_a_real_recording():
    path = corpus("vm/lost.data")
    lines = traced(path)
    samples = {event["name"]: event["samples"] for event in perfreel_json("info", path)["events"]}
    assert sum("= ?" not in line and "LOST" not in line for line in lines) == samples["raw_syscalls:sys_exit"]
    assert any("LOST" in line for line in lines) and any("write(fd: 1, buf: 0x3e613680, count: 1) = 1" in x
                                                         for x in lines)
    moments = [float(line.split()[0]) for line in lines]
    assert moments == sorted(moments)
