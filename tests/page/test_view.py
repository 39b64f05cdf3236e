"""The data in the page, against report, latency and made-up recordings. tests/slow has the browser."""
import base64
import hashlib
import math
import random
import re
import struct
from collections import Counter
from pathlib import Path

import pytest

import incidents
import perfdata
import scenes
from harness import corpus_cases, mkrec, need, perfreel, perfreel_json, run
from pagedata import THREAD_FRAME, Page, view
from spandata import CONTEXT_SWITCH, SWITCH_OUT, Traced

SCHEDULER = ["--span", "offcpu", "--span", "wakeup", "--span", "cpu-wait"]


def own_function(task, stack):
    return stack[-1][:2]


def reported(*arguments, sort="sym,dso"):
    events = perfreel_json("report", "--sort", sort, *arguments)["events"]
    return {event["name"]: {tuple(row[key] for key in sort.split(",")): row["period"]
                            for row in event["rows"] if row["period"]} for event in events}


def small_machine():
    return mkrec("perf.data", "-c", "8", "-s", "200", "-g", "12")


def test_functions_and_threads_have_the_costs_that_report_gives():
    small_machine()
    page = view()
    truth = {**reported(sort="comm,sym,dso"), **reported(*SCHEDULER, sort="comm,sym,dso")}
    assert {"cpu-clock", "span:offcpu", "span:wakeup", "sched:sched_switch"} < set(page.events)
    for name in page.events:
        assert page.weights(name, lambda task, stack: (stack[0][0], *stack[-1][:2])) == truth[name]
        assert sum(page.column(page.events[name]["activity"])) == page.events[name]["period"]


@pytest.mark.parametrize("size", ["20M", "256K"])
def test_any_range_has_the_costs_that_report_gives_for_that_time(size):
    small_machine()
    page = view("--max-size", size)
    chance = random.Random(size)
    for _ in range(3):
        first, last = sorted(chance.sample(range(page.events["cpu-clock"]["cells"]["sizes"][1]), 2))
        truth = {**reported(*page.time_option(first, last)), **reported(*SCHEDULER, *page.time_option(first, last))}
        for name in ("cpu-clock", "span:offcpu", "span:wakeup"):
            assert page.weights(name, own_function, first, last) == truth[name]


def test_span_figures_are_those_of_latency():
    truth = small_machine()
    page = view()
    assert page.events["span:offcpu"]["span"]["total_ns"] == truth["off_cpu_ns"]
    for span in perfreel_json("latency", *SCHEDULER)["spans"]:
        shown = page.events[f"span:{span['name']}"]["span"]
        assert all(shown[key] == span[key] for key in ("count", "total_ns", "p50_ns", "p99_ns", "max_ns"))
        cells = page.cells(shown["durations"])
        assert (sum(cell.count for cell in cells), sum(cell.weight for cell in cells)) == \
            (span["count"], span["total_ns"])
        assert all(2 ** ((cell.item - 1) / 8) <= cell.weight / cell.count <= 2 ** (cell.item / 8) for cell in cells)


def test_a_worst_case_names_its_waker_and_both_stacks():
    small_machine()
    page = view()
    worst = page.cases("span:wakeup")[0]
    start = page.origin + worst["starts"]
    waking = perfreel("script", "--event", "sched:sched_waking", "-F", "tid,trace", "-G", "--time",
                      ",".join(f"{time // 10**9}.{time % 10**9:09}" for time in (start, start + 1))).stdout
    assert re.match(rf" *{worst['wakers'] - 1} .* pid={worst['tids'] - 1} ", waking)
    assert len(page.stacks[worst["stacks"]]) > 2 and len(page.stacks[worst["waker_stacks"]]) > 2


def test_stored_spans_show_as_computed_ones_do():
    small_machine()
    perfreel("inject", *SCHEDULER, "-o", "spans.data")
    computed, stored = view(), view("spans.data")
    for name in ("span:offcpu", "span:wakeup"):
        assert stored.weights(name, own_function) == computed.weights(name, own_function)
        assert stored.events[name]["span"]["count"] == computed.events[name]["span"]["count"]
    assert stored.lanes() == computed.lanes()


@pytest.mark.parametrize("seed", range(3))
def test_lanes_are_the_true_waits_and_what_lies_between(seed):
    scene, waits = scenes.sleepers(seed)
    scene.save()
    lanes = view(*scene.options).lanes()
    for tid, lane in lanes.items():
        own = [wait for wait in waits if wait.tid == tid]
        assert [(start, end, bool(waiting)) for start, end, running, waiting, _ in lane if not running] == \
            [wait[1:] for wait in own]
        assert (lane[0][0], lane[-1][1]) == (scenes.START + tid, own[-1].end + 1)
        assert all(earlier[1] == later[0] for earlier, later in zip(lane, lane[1:]))


def test_lanes_part_waiting_for_a_cpu_from_being_blocked():
    truth = small_machine()
    page = view()
    waiting = sum(end - start for lane in page.lanes().values() for start, end, _, share, _ in lane if share)
    assert waiting == truth["wakeup_ns"]
    levels = page.column(page.data["cpus"]["levels"])
    assert page.data["cpus"]["count"] == 8 and sum(levels) / len(levels) > 0.95 * 255


def test_merged_lanes_and_few_cases_keep_the_totals_and_the_longest():
    scene, waits = scenes.sleepers(7, threads=4, turns=2000)
    scene.save()
    page = view("--max-size", "256K", *scene.options)
    assert page.data["lanes"]["resolution"] > 0
    blocked = sum((end - start) * share / 255 for lane in page.lanes().values() for start, end, _, _, share in lane)
    assert blocked == pytest.approx(sum(wait.end - wait.start for wait in waits if not wait.preempted), rel=0.01)
    limit = page.events["span:offcpu"]["span"]["all_cases_above"]
    longest = sorted((wait.end - wait.start for wait in waits if wait.end - wait.start > limit), reverse=True)
    kept = [case["durations"] for case in page.cases("span:offcpu")]
    assert 100 <= len(longest) < len(kept) < len(waits) and kept[:len(longest)] == longest
    assert {int(8 * math.log2(duration)) + 1 for duration in kept} == \
        {cell.item for cell in page.cells(page.events["span:offcpu"]["span"]["durations"])}


def test_a_loss_is_shown_and_no_thread_is_said_to_run_through_it():
    scene, _ = scenes.sleepers(1, threads=1, turns=3)
    late = scenes.START + 10**9
    scene.lost(late, 17)
    scene.add(scenes.SWITCH, b"", late + 10, 1, 1, scenes.SWITCH_OUT)
    scene.add(scenes.SWITCH, b"", late + 20, 1, 1)
    scene.call(late + 30, [0])
    scene.save()
    page = view(*scene.options)
    [loss] = page.data["losses"]
    assert (page.data["lost"], loss["count"], page.origin + loss["end"]) == (17, 17, late)
    assert not any(start < late - 10 < end for start, end, *_ in page.lanes()[1])


def test_a_thread_seen_only_in_traces_is_not_said_to_run_between_them():
    """As when a recording of one process has the wake-ups that others caused."""
    scene = scenes.triggered()
    scene.events = (*scene.events[:2], "wake")
    scene.records = [record for record in scene.records if b"offcpu" not in record]
    for time in (5, 10**6):
        scene.fact(scenes.START + time, "", kind=1, tid=77)
    page = view(scene.save())
    assert page.events["wake"]["samples"] == 2 and set(page.lanes()) == {1, 2, 3, 4}


def test_a_new_thread_has_its_first_wait_and_its_only_run():
    out = Traced("sched:sched_switch", flags=CONTEXT_SWITCH)
    out.comm(1, 1, "parent")
    out.switch_record(1000, 1)
    out.on_cpu(perfdata.FORK, struct.pack("<IIIIQ", 2, 1, 2, 1, 2000), 2000, 1, 0)
    out.switch_record(2500, 2, cpu=1)
    out.on_cpu(perfdata.EXIT, struct.pack("<IIIIQ", 2, 1, 2, 1, 4000), 4000, 2, 1)
    out.switch_record(5000, 1, SWITCH_OUT)
    assert view(out.save()).lanes()[2] == [(2000, 2500, 0, 255, 0), (2500, 4000, 255, 0, 0)]


def test_threads_of_one_name_have_their_own_costs():
    scene = scenes.Scene(["main"])
    scene.comm(0, 1, "app")
    for index in range(60):
        scene.call(scenes.START + index, [0], pid=1, tid=1 + index % 3, period=index)
    truth = reported(scene.save(), sort="tid")["cpu-clock"]
    assert view().weights("cpu-clock", lambda task, stack: (task["tid"],)) == truth and len(truth) == 3


def test_the_thread_that_fills_a_cpu_is_named():
    page = view(incidents.hot_cpu("perf.data"))
    assert {holder["cpu"] for holder in page.data["cpus"]["holders"] if holder["name"] == "spinner"} == {517}
    assert page.data["cpu_count"] == 1024


def test_a_thread_with_two_thirds_of_a_cpu_holds_it_and_one_with_a_third_does_not():
    made = perfdata.Recording()
    for tick in range(90):
        made.sample(scenes.START + tick * 1000, cpu=0, pid=7 if tick % 3 else 8, period=1000)
        made.sample(scenes.START + tick * 1000, cpu=1, pid=10 + tick % 3, period=1000)
    assert [(holder["cpu"], holder["tid"]) for holder in view(made.save()).data["cpus"]["holders"]] == [(0, 7)]


def test_a_page_too_large_gives_up_detail_but_no_cost():
    scene = scenes.crowd(1, 40_000)
    scene.save()
    page = view("--max-size", "256K", *scene.options)
    assert Path("page.html").stat().st_size <= 256 * 1024
    assert page.data["bucket_ns"] > page.data["bin_ns"] and page.data["folded_processes"] and page.data["pruned_below"]
    assert page.weights("cpu-clock", own_function) == reported(*scene.options)["cpu-clock"]
    assert any(frame[0] == "[rare callers]" for stack in page.stacks for frame in stack)


def test_the_busiest_processes_stay_apart():
    scene = scenes.crowd(2, 60_000, functions=4)
    scene.save()
    page = view("--max-size", "400K", *scene.options)
    truth = {name: period for (name,), period in reported(*scene.options, sort="comm")["cpu-clock"].items()}
    shown = page.weights("cpu-clock", lambda task, stack: task["name"])
    assert shown.pop("[other processes]") == sum(truth.values()) - sum(shown.values())
    assert {"p1", "p2"} <= set(shown) and shown.items() <= truth.items()
    assert page.data["folded_processes"] == len(truth) - len(shown)


def test_the_page_is_the_same_on_any_number_of_threads_and_from_a_pipe():
    mkrec("perf.data", "-c", "16", "-s", "1500", "-g", "6")
    pages = [perfreel("view", "-o", "-", "--max-size", "1M", "-j", threads).stdout for threads in (1, 4)]
    assert pages[0] == pages[1]
    scene, _ = scenes.sleepers(1)
    Path("piped.html").write_bytes(perfreel("view", "-i", "-", "-o", "-", input=scene.as_pipe(), text=False).stdout)
    assert Page("piped.html").lanes() == view(scene.save()).lanes()


def test_a_baseline_shares_the_stacks():
    before, after = scenes.crowd(1, 500, functions=5), scenes.crowd(2, 300, functions=5)
    page = view(after.save(), "--baseline", before.save("before.data"), *after.options)
    assert page.data["baseline"] == "before.data"
    assert page.weights("cpu-clock", own_function, part="baseline") == \
        reported("before.data", *after.options)["cpu-clock"]
    assert len(set(page.stacks)) == len(page.stacks)


def test_the_top_has_host_wall_clock_and_gaps_between_inputs():
    for name, start in (("a.data", 5), ("b.data", 1005)):
        scene = scenes.Scene(["main"], host="db7")
        scene.call(scenes.START + start, [0])
        scene.call(scenes.START + start + 99, [0], pid=0)
        scene.save(name)
    page = view("a.data", "b.data")
    assert (page.data["hosts"], int(page.data["wall_ns"]), page.data["duration"]) == (["db7"], scenes.WALL + 5, 1100)
    assert page.data["gaps"] == [{"start": 100, "end": 1000}] and page.data["complete"]
    assert sum(page.column(page.events["cpu-clock"]["idle"])) == 2


def test_marks_and_triggers_are_shown_whatever_is_selected():
    scene = scenes.triggered()
    page = view(scene.save(), "--pid", "2", *scene.options)
    assert [(fact["kind"], fact["text"], fact["value"]) for fact in page.data["facts"]] == \
        [("mark", "deploy <b>", ""), ("span", "offcpu > 5ms", "5.00 ms")]
    assert page.data["selectors"] == "--pid 2" and set(page.events) == {"cpu-clock", "span:offcpu"}


@pytest.mark.parametrize("selectors", [[], ["--pid", "2"], ["--time", "30%-60%"], ["--event", "span:offcpu"]])
def test_the_top_counts_samples_and_losses_as_info_does(selectors):
    scene = scenes.triggered()
    scene.lost(scenes.START + 2, 3)
    perfreel("inject", scene.save(), "--span", "offcpu", "-o", "stored.data")
    for name, stretch in (("early.data", "0%-70%"), ("late.data", "0%-100%")):
        perfreel("cut", "stored.data", "--time", stretch, "-o", name)
    for inputs in (["stored.data"], ["early.data", "late.data"]):
        page, info = view(*inputs, *selectors), perfreel_json("info", *inputs, *selectors)
        assert (page.data["samples"], page.data["lost"]) == (info["samples"], info["lost"])


def test_counters_are_expanded():
    scene = scenes.counted()
    page = view(scene.save(), *scene.options)
    assert {name: page.weights(name, lambda task, stack: stack[-1][0]) for name in page.events} == \
        {"leader": {"first": 30, "second": 30}, "member": {"first": 5, "second": 7}}
    assert list(view("--event", "member").events) == ["member"]


def test_names_never_reach_the_markup_and_only_our_script_may_run():
    scene = scenes.hostile()
    page = view(scene.save(), *scene.options)
    assert {name.decode(errors="replace") for name in scenes.HOSTILE} <= set(page.data["texts"])
    plain = view(scenes.counted().save())
    without_data = [re.sub(r'(<script id="data"[^>]*>)[A-Za-z0-9+/=]*', r"\1", one.html) for one in (page, plain)]
    assert without_data[0] == without_data[1]
    script = re.search(r"<script>(.*)</script>", page.html, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert "default-src 'none'" in page.html and f"script-src 'sha256-{digest}'" in page.html
    assert not re.search(r"https?:", without_data[0])


def test_the_joined_modules_are_one_sound_script():
    script = re.search(r"<script>(.*)</script>", view(scenes.counted().save()).html, re.DOTALL)[1]
    Path("viewer.js").write_text(script)
    run(need("node"), "--check", "viewer.js")


def test_extreme_times_and_periods_do_no_harm():
    recording = perfdata.Recording()
    for time, period in ((0, 1), (1, 2**64 - 1), (2**63, 2**63), (2**64 - 2**33, 0), (2**64 - 2, 5)):
        recording.sample(time, period=period, cpu=2**32 - 2, pid=2**32 - 1)
    page = view(recording.save())
    assert page.events["cpu-clock"]["samples"] == 5 and "without a time" in page.data["caveats"][0]


def test_an_empty_or_damaged_recording_says_so():
    assert "no samples" in perfreel("view", perfdata.Recording().save()).stderr
    assert Page("perf.html").events == {}
    Path("cut.data").write_bytes(scenes.crowd(1, 100).as_pipe()[:-5])
    page = view("cut.data")
    assert not page.data["complete"] and page.events["cpu-clock"]["samples"] == 99
    perfreel("view", "cut.data", "--strict", "-o", "strict.html", status=1)
    assert not Path("strict.html").exists()


def test_an_input_is_never_overwritten():
    scene = scenes.counted()
    scene.save(), scene.save("other.data")
    perfreel("view", "-o", "perf.data", status=1)
    perfreel("view", "--baseline", "other.data", "-o", "other.data", status=1)
    assert Path("perf.data").read_bytes() == Path("other.data").read_bytes() == scene.as_file()


@pytest.mark.parametrize("case", corpus_cases(lambda row: row["path"].startswith(("vm/", "hiperf/", "quipper/p"))))
def test_real_recordings_have_the_totals_that_report_gives(case):
    page = view(case["file"])
    truth = Counter()
    for event in perfreel_json("report", "--sort", "comm", case["file"])["events"]:
        truth[event["name"]] += event["samples"]
    assert {name: event["samples"] for name, event in page.events.items() if "span" not in event} == +truth
    assert all(stack[0][2] == THREAD_FRAME for stack in page.stacks[1:])
