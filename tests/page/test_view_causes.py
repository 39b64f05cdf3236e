"""The page's causes and comparisons, against explain and diff."""
from pathlib import Path

import incidents
import perfdata
import programs
import scenes
from harness import mkrec, perfreel, perfreel_json
from incidents import HOG, JOURNAL, MS, REQUEST, WORKER
from pagedata import Page, view
from planted import explain, explain_stretch


def assert_same(page, shown, truth):
    assert (page.origin + shown["start"], shown["duration"]) == (truth["start_ns"], truth["duration_ns"])
    assert [(cause["kind"], cause["ns"]) for cause in shown["causes"]] == \
        [(cause["kind"], cause["ns"]) for cause in truth["causes"]][:12]
    assert [(step.start, step.depth, step.ns, step.kind, step.stack) for step in page.steps(shown)] == \
        [(step["start_ns"], step["depth"], step["ns"], step["kind"], step["stack"]) for step in truth["path"]]


def test_the_page_has_what_explain_prints():
    mkrec("perf.data", "-c", "4", "-s", "50", "-g", "6")
    page, truths = view(), explain("perf.data")
    assert [case["summary"] for case in page.data["causes"]["cases"]] == [case["summary"] for case in truths] != []
    for shown, truth in zip(page.data["causes"]["cases"], truths):
        assert_same(page, shown, truth)


def test_each_worst_case_is_explained_with_its_wake_ups_and_cpus():
    incidents.requests("perf.data", (200, "lock"), (100, "hog"))
    page = view(*REQUEST)
    [main] = page.data["causes"]["cases"]
    assert main["summary"] == explain("perf.data", *REQUEST)[0]["summary"]
    worst = [case for case in page.data["causes"]["worst"] if case["span"] == "request"]
    assert [case["duration"] // MS for case in worst] == [200, 100, 3, 3, 3, 3, 3]
    for case in worst[:3]:
        start = page.origin + case["start"]
        assert_same(page, case, explain_stretch("perf.data", WORKER, start, start + case["duration"]))
    assert [(step.tid, step.waker) for step in page.steps(worst[0]) if step.waker >= 0] == [(WORKER, JOURNAL)]
    assert [(step.tid, step.cpu, step.ns) for step in page.steps(worst[1]) if step.cpu >= 0] == [(HOG, 1, 98 * MS)]
    assert [(case["tids"] - 1, case["durations"]) for case in page.cases("span:cpu-wait")][0] == (WORKER, 98 * MS)


def test_many_recordings_are_grouped_as_explain_groups_them():
    Path("out").mkdir()
    for index, cause in enumerate(["lock", "hog", "lock"]):
        incidents.requests(f"out/perf.data.{index}", (100 + index, cause), start=(index + 1) * 1000 * MS)
    causes = view("out", *REQUEST).data["causes"]
    truth = perfreel_json("explain", "out", *REQUEST)["groups"]
    assert [(group["summary"], group["count"], group["total_ns"]) for group in causes["groups"]] == \
        [(group["summary"], group["count"], group["total_ns"]) for group in truth]
    assert [(case["file"], case["group"]) for case in causes["cases"]] == \
        [("perf.data.2", 0), ("perf.data.1", 1), ("perf.data.0", 0)]


def test_no_thread_is_said_to_run_between_two_recordings():
    page = view(*(incidents.requests(f"{index}.data", (50, "lock"), start=index * 1000 * MS) for index in (1, 2)))
    [gap] = page.data["gaps"]
    middle = page.origin + (gap["start"] + gap["end"]) // 2
    segments = [segment for lane in page.lanes().values() for segment in lane]
    assert not any(start < middle < end for start, end, *_ in segments)
    assert [end - start > 50 * MS for start, end, running, *_ in page.lanes()[JOURNAL] if running] == [True, True]


def test_a_cause_can_lie_outside_the_selected_time():
    incidents.requests("perf.data", (200, "lock"))
    options = [*REQUEST, "--time", "1.1,1.15"]
    page = view(*options)
    assert_same(page, page.data["causes"]["cases"][0], explain("perf.data", *options)[0])
    assert page.data["causes"]["cases"][0]["causes"][0]["tid"] == JOURNAL


def test_a_comparison_has_the_rows_of_diff():
    before, after = scenes.crowd(1, 5000, functions=9), scenes.crowd(2, 3000, functions=9)
    page = view(after.save(), "--baseline", before.save("before.data"), *after.options)
    [truth] = perfreel_json("diff", "before.data", "perf.data", *after.options)["events"]
    assert [tuple(row.values()) for row in page.events["cpu-clock"]["diff"]["rows"]] == \
        [(row["sym"], row["dso"], row["baseline_period"], row["period"], row["significant"]) for row in truth["rows"]]
    assert any(row["significant"] for row in truth["rows"])


def test_events_that_differ_only_in_precision_are_compared():
    for name, event, period in (("before.data", "cycles:ppp", 5), ("perf.data", "cycles:P", 7)):
        scene = scenes.Scene(["main"], events=(event,))
        scene.call(scenes.START, [0], period=period)
        scene.save(name)
    assert "warning" not in perfreel("view", "--baseline", "before.data", *scene.options).stderr
    page = Page("perf.html")
    assert page.weights("cycles:P", lambda task, stack: stack[-1][0], part="baseline") == {"main": 5}
    assert [(row["before"], row["after"]) for row in page.events["cycles:P"]["diff"]["rows"]] == [(5, 7)]


def test_the_functions_of_a_renamed_file_share_their_stacks():
    programs.write_kallsyms(programs.TEXT, programs.MODULE)
    with open("kallsyms", "a") as symbols:
        symbols.write(f"{programs.MODULE + 0x8000:x} t pcm_open\t[snd_old]\n")
    for name, module, start in (("before.data", "snd-old", 0x8000), ("perf.data", "snd-pcm", 0)):
        made = perfdata.Recording()
        programs.add_map(made, programs.KERNEL_PID, programs.MODULE + start, 0x4000, f"/lib/modules/6.1/{module}.ko",
                         0, None, perfdata.KERNEL)
        made.sample(1, ip=programs.MODULE + start + 8, misc=perfdata.KERNEL)
        made.save(name)
    page = view("--baseline", "before.data", "--kallsyms", "kallsyms")
    [row] = page.events["cpu-clock"]["diff"]["rows"]
    for part in ("cells", "baseline"):
        assert page.weights("cpu-clock", lambda task, stack: stack[-1][:2], part=part) == {("pcm_open", row["file"]): 1}
