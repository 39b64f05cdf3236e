"""A span's answer does not depend on the route: computed or stored, by --time or cut first, from a file or a pipe."""
import os
import random
import re

import pytest
from harness import perfreel, perfreel_json
from routes import CALL, Machine, by_event, check_routes, random_range, span_options, time_option, totals
from spandata import Traced, latency

WAITS = ["offcpu", "wakeup", "cpu-wait"]
KINDS = [{}, {"has_losses": True}, {"has_records": True}, {"shift": 5000}]


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_every_route_gives_the_same_totals(seed):
    machine, choose = Machine(seed, **KINDS[seed % len(KINDS)]), random.Random(seed)
    spans, path = [*WAITS, "syscall", CALL], machine.recording.save()
    perfreel("inject", *span_options(spans), path, "-o", "stored")
    perfreel("cut", path, "--pipe", "-o", "converted")
    assert totals(spans, path) == totals(spans, "stored") == totals(spans, "converted")
    assert any([by_event(check_routes(path, spans, *random_range(choose, machine.begin, machine.time)))
                for _ in range(2)])


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_of_some_threads_has_their_spans_and_nothing_of_the_others(seed):
    machine, choose = Machine(seed, has_records=True), random.Random(seed)
    spans, path, found = ["offcpu", "syscall", CALL], machine.recording.save(), {}
    for threads in (["--tid", "11,13,14,15"], ["--pid", "11,13,14,15"], ["--comm", "thread1[1345]"]):
        chosen = [*threads, *time_option(*random_range(choose, machine.begin, machine.time))]
        perfreel("cut", path, *chosen, "-o", "cut")
        expected, got = ({key: ns for key, ns in totals(spans, *route).items() if isinstance(key, tuple)}
                         for route in ([path, *chosen], ["cut", *threads]))
        assert got == expected
        assert not {"thread10", "thread12"} & set(re.findall(r"COMM: (\w+)", perfreel(
            "script", "--show-task-events", "-i", "cut").stdout))
        found |= got
    assert found


def test_a_cut_of_a_large_file_reads_as_far_as_its_sleepers_need():
    machine = Machine(1, steps=20_000, has_calls=False)
    perfreel("cut", machine.recording.save(), "-o", "indexed")
    assert os.path.getsize("indexed") > 2**20
    within = time_option((machine.begin + machine.time) // 2, (machine.begin + machine.time) // 2 + 10**6)
    perfreel("cut", "indexed", *within, "-o", "cut")
    assert totals(WAITS, "cut") == totals(WAITS, "perf.data", *within)
    assert perfreel_json("info", "cut")["samples"] == perfreel_json("info", "indexed", *within)["samples"]


def test_a_range_inside_waits_has_them_all_with_their_stacks():
    made = Traced("sched:sched_switch", "sched:sched_waking")
    for tid in (1, 2, 3, 4):
        made.comm(0, tid, f"thread{tid}")
        made.mmap(0, tid, 0x1000, 0x1000, f"/missing/app{tid}")
    made.switch(100, 1, 2)  # It never runs again.
    made.switch(200, 2, 0)
    made.switch(900, 0, 2)
    made.switch(950, 2, 3)  # It has waited since before the start.
    perfreel("cut", made.save(), *time_option(400, 500), "-o", "cut")
    for route in (["perf.data", *time_option(400, 500)], ["cut"]):
        [event] = perfreel_json("report", "--span", "offcpu", "--sort", "comm,dso", *route)["events"][:1]
        assert {row["comm"]: (row["period"], row["dso"]) for row in event["rows"]} == {
            "thread1": (100, "app1"), "thread2": (100, "app2"), "thread3": (100, "[unknown]")}


def test_a_call_that_hangs_until_its_process_is_killed_is_shown():
    made = Traced("test:begin", "test:end")
    made.hit(100, "begin", 7)
    made.exit(900, 7)
    made.hit(2000, "begin", 8)
    made.hit(2010, "test:end", 8)
    table = latency("--span", CALL, made.save())
    assert (table["count"], table["open_at_end"], table["open_ns"]) == (1, 1, 800)
    assert [(case["tid"], case["duration_ns"]) for case in table["worst_open"]] == [(7, 800)]
