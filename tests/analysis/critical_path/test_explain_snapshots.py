"""explain on triggered snapshots: the text beside each, a folder of them, and their causes in the exports."""
import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from harness import need_recording, perfreel, perfreel_json, workload
from planted import explain, first_cause, has_blind_spot, hurry, is_whole, played
from running import background, status, until  # noqa: F401

CAUSES = workload("causes")
SCENES = ["mutex_sleeping", "file_lock", "mutex_sleeping", "mutex_sleeping"]
TRIGGER = ["--explain", "--window", "5s", "--trigger", 'stall > 90ms if kind == "lock"', "--cooldown", "0"]


def snapshots(folder):
    return sorted(path for path in Path(folder).glob("perf.data.*") if path.suffix != ".txt")


def shows_all(*paths):
    return not any(has_blind_spot(case) for path in paths for case in explain(path))


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Every snapshot also holds the earlier stalls."""
    need_recording()
    folder = tmp_path_factory.mktemp("night")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        for attempt in range(5):
            out = folder / f"out{attempt}"
            out.mkdir()
            done = perfreel("record", *TRIGGER, "--no-socket", "-m", "4M", "-o", out / "perf.data", "--on-snapshot",
                            'echo "$PERFREEL_SUMMARY" >"$1.told"; true', "--", CAUSES, *SCENES, cwd=out,
                            env={**os.environ, "CAUSES_MS": "200"}, preexec_fn=hurry)
            told = [path.read_text() for path in sorted(out.glob("*.told"))]
            for path in out.glob("*.told"):
                path.unlink()
            if len(snapshots(out)) == len(SCENES) and is_whole(done) and shows_all(*snapshots(out)):
                break  # Else the machine stalled.
    return out, [played(line).popitem()[1] for line in done.stdout.splitlines()], told


def test_each_snapshot_has_its_own_explanation_beside_it_and_the_hook_its_first_line(night):
    out, scenes, told = night
    assert len(snapshots(out)) == len(scenes) == len(told)
    for path, scene, line in zip(snapshots(out), scenes, told):
        [case] = explain(path)
        assert scene.start <= case["start_ns"] < scene.end and first_cause(case)["tid"] == scene.culprit
        assert Path(f"{path}.txt").read_text().splitlines()[0] == case["summary"] == line.rstrip("\n")
        assert f"held by culprit ({scene.culprit})" in line


def test_a_folder_is_grouped_by_cause_and_a_case_counts_once(night):
    out, scenes, _ = night
    shutil.copytree(out, "copy")
    shutil.copy(snapshots(out)[0], "copy/again.data")
    result = perfreel_json("explain", "copy")
    assert len(result["cases"]) == len(scenes)
    assert [(group["kind"], group["count"], len(group["files"])) for group in result["groups"]] == \
        [("timer", 3, 3), ("timer", 1, 1)]
    assert "hold_sleeping" in result["groups"][0]["stack"] and "hold_flock" in result["groups"][1]["stack"]
    assert sum(group["total_ns"] for group in result["groups"]) == sum(case["duration_ns"] for case in result["cases"])
    assert perfreel("explain", "copy").stdout.startswith("In 3 of 4 cases")
    overlapping = explain(*snapshots(out), "--span", "stall", "--where", 'kind == "lock"', "--min-duration", "90ms",
                          "--worst", 10)
    assert len(overlapping) == len(scenes)


def test_reading_commands_take_a_folder_and_the_time_of_the_trigger(night):
    out, scenes, _ = night
    files = [out / "perf.data", *snapshots(out)]
    assert perfreel_json("report", out) == perfreel_json("report", *files)
    [case] = explain(snapshots(out)[1])
    lines = perfreel("script", "--ns", "-F", "time", "-e", "sched:sched_switch", "--time", "trigger",
                     snapshots(out)[1]).stdout.split()
    times = [int(line.rstrip(":").replace(".", "")) for line in lines]
    assert (min(times), max(times)) == (case["start_ns"], case["start_ns"] + case["duration_ns"])
    assert "no span fired" in perfreel("script", "--time", "trigger", files[0], status=1).stderr
    assert "different spans" in perfreel("script", "--time", "trigger", out, status=1).stderr


def test_the_exports_carry_the_causes(night):
    cases = explain(night[0])
    truth = [(case["summary"], cause["kind"], cause["ns"]) for case in cases for cause in case["causes"]]
    rows = map(json.loads, perfreel("export", "--format", "jsonl", "--causes", night[0]).stdout.splitlines())
    assert [(row["summary"], row["kind"], row["ns"]) for row in rows] == truth
    perfreel("export", "--causes", "-o", "out.db", night[0])
    database = sqlite3.connect("out.db")
    assert database.execute("SELECT summary, kind, ns FROM causes JOIN cases ON id = case_id ORDER BY id, rank"
                            ).fetchall() == truth
    assert database.execute("SELECT DISTINCT function FROM causes WHERE rank = 1").fetchall() == [("guilty_sleep",)]


def test_status_shows_the_last_sentence_and_retention_takes_the_texts_along(background):  # noqa: F811
    need_recording()
    recorder = background.record(*TRIGGER, "--switch-max-files", 1, "--max-wait", "300ms", "--", CAUSES, "file_lock",
                                 "still_held")
    until(lambda: "held by culprit" in status()["recorders"][0].get("last_summary", "")
          and "mutex" in status()["recorders"][0]["last_summary"], "the second explanation")
    assert "last cause" in perfreel("ctl", "status").stdout
    recorder.stop()
    assert list(Path().glob("perf.data.*.txt")) == [Path(f"{path}.txt") for path in snapshots(".")]
    assert len(snapshots(".")) == 1


def test_a_snapshot_waits_for_the_last_piece_of_a_timed_wait():
    need_recording()
    for attempt in range(5):  # On a stalled machine, the first piece may get no note, or events may be lost.
        Path(folder := f"out{attempt}").mkdir()
        done = perfreel("record", "--explain", "--window", "5s", "--trigger", 'stall > 90ms if kind == "lock"', "-o",
                        f"{folder}/perf.data", "--", CAUSES, "long_timed_pieces", preexec_fn=hurry)
        if snapshots(folder) and is_whole(done) and shows_all(snapshots(folder)[0]):
            break
    [case] = explain(snapshots(folder)[0])
    assert not case["open"] and first_cause(case)["tid"] == played(done.stdout)["long_timed_pieces"].culprit


def test_a_span_shows_its_arguments_and_how_it_differs_from_the_usual_one():
    need_recording()
    span = f"req = uprobe:{CAUSES}:request{{id=arg1:s32}} -> uretprobe:{CAUSES}:request"
    for _ in range(5):
        perfreel("record", "--explain", "--span", span, "--", CAUSES, "requests_of_which_one_is_slow", preexec_fn=hurry)
        if shows_all("perf.data"):
            break
    [case] = explain()
    assert (case["span"], case["fields"]["id"], case["usual"]["count"]) == ("req", 13, 20)
    assert first_cause(case)["kind"] == "timer" and "timer" not in case["usual"]["ns"]
    text = perfreel("explain").stdout
    assert text.startswith("req took ") and "id = 13" in text and "Here, timer takes" in text
