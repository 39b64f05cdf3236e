"""explain on real recordings of stalls with planted causes, and the command's other ways in and out."""
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import need_recording, perf, perfreel, perfreel_json, workload
from planted import (SCENES, check_scene, check_sums, explain, explain_stretch, first_cause, has_blind_spot, hurry,
                     is_whole, played, seconds)
from running import background  # noqa: F401
from waitdata import notes

CAUSES = workload("causes")
ATTEMPTS = 5


def play(*scenes, path="perf.data", ms=120):
    """Gives the scenes, and whether the recorder kept all events and read all long waits."""
    need_recording()
    done = perfreel("record", "--explain", "-m", "4M", "-o", path, "--", CAUSES, *scenes,
                    env={**os.environ, "CAUSES_MS": str(ms)}, cwd=Path(path).parent, preexec_fn=hurry)
    return played(done.stdout), is_whole(done)


def lacks_the_writer(path, scene):
    """Only a note that names the pipe's other end tells a signal from a write."""
    own = [note for note in notes(path) if note.tid == scene.victim and scene.start <= note.time < scene.end]
    return scene.name == "signalled_pipe" and not all("owner" in note.fields for note in own)


def is_spoilt(path, scene, is_complete):
    """Whether a busy machine has kept the scene out of its recording. A wrong answer from a whole one is a failure."""
    case = explain_stretch(path, scene.victim, scene.start, scene.end)
    if has_blind_spot(case):
        return True
    try:
        check_scene(path, scene)
    except (AssertionError, StopIteration):
        queued = sum(cause["ns"] for cause in case["causes"] if cause["kind"] == "cpu-wait")
        is_crowded = SCENES[scene.name][0] != "cpu-wait" and queued > case["duration_ns"] / 2
        return not is_complete or is_crowded or has_blind_spot(case, 0) or lacks_the_writer(path, scene)
    return False


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """Each scene's recording, by name. A spoilt one is played again, alone."""
    folder = tmp_path_factory.mktemp("stage")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        found = {}
        scenes, is_first_complete = play(*SCENES, path=folder / "perf.data")
        for name, scene in scenes.items():
            path, is_complete = folder / "perf.data", is_first_complete
            for attempt in range(ATTEMPTS):
                if not is_spoilt(path, scene, is_complete):
                    break
                path = folder / f"{name}{attempt}.data"
                again, is_complete = play(name, path=path)
                scene = again[name]
            found[name] = path, scene
        return found


def stretch(scene):
    return "--tid", scene.victim, "--time", f"{seconds(scene.start)},{seconds(scene.end)}"


@pytest.mark.parametrize("name", SCENES)
def test_the_first_cause_is_the_planted_one(stage, name):
    check_scene(*stage[name])


def test_the_text_has_the_sentence_the_causes_and_the_chain(stage):
    path, scene = stage["mutex_chain"]
    sentence, facts, causes, chain = perfreel("explain", path, *stretch(scene)).stdout.split("\n\n")[:4]
    assert "\n" not in sentence and "waited for a mutex held by third" in sentence
    assert f"held by culprit ({scene.culprit}), which was sleeping in guilty_sleep" in sentence
    assert f"({scene.victim})" in facts and f"timer        culprit ({scene.culprit})" in causes.splitlines()[1]
    threads = [line.split()[0] for line in chain.splitlines()[1:] if line[2] != " "]
    assert threads == ["causes", "third", "second", "culprit"]


def test_the_worst_stalls_are_no_waits_for_work_and_a_timed_wait_is_one(stage):
    path, scene = stage["timed_pieces"]
    cases = explain(path, "--worst", 40)
    for case in (case for case in cases if case["comm"] == "idle"):  # An idle thread too can wait for a CPU.
        assert all(step["waits_for"] in ("cpu", "disk", "page") or step["kind"] not in ("blocked", "timer")
                   for step in case["path"] if not step["depth"]), case["summary"]
    [case] = [case for case in cases if case["tid"] == scene.victim and scene.start <= case["start_ns"] < scene.end
              and first_cause(case)["tid"] == scene.culprit]
    assert case["span"] == "stall" and case["duration_ns"] > (scene.end - scene.start) * 0.7


def test_causes_as_samples_open_in_perf(stage):
    path, scene = stage["mutex_sleeping"]
    [case] = explain(path, *stretch(scene), "-o", "causes.data")
    [event] = perfreel_json("report", "-i", "causes.data", "--sort", "comm,sym")["events"]
    assert event["name"] == "cause:thread" and sum(row["period"] for row in event["rows"]) == case["duration_ns"]
    assert (event["rows"][0]["comm"], event["rows"][0]["sym"]) == ("culprit", "guilty_sleep")
    text = perf("report", "-i", "causes.data", "--stdio", "--no-children", "-g", "none", "-q",
                "-F", "period,comm,sym").stdout
    rows = [line.split() for line in text.splitlines() if line.strip()]
    assert sum(int(row[0]) for row in rows) == case["duration_ns"]
    assert (rows[0][1], rows[0][-1]) == ("culprit", "guilty_sleep")
    assert "Warning" not in perf("report", "-i", "causes.data", "--stdio").stderr


def test_a_command_is_explained_from_start_to_end_and_keeps_its_status():
    need_recording()
    for _ in range(ATTEMPTS):
        done = perfreel("explain", "--json", "--", "sh", "-c", "echo noise; sleep 0.3; exit 7", status=7,
                        env={**os.environ, "TMPDIR": "."})
        [case] = json.loads(done.stdout)["cases"]
        if not has_blind_spot(case):
            break
    cause = first_cause(check_sums(case))
    assert (case["span"], case["comm"], cause["kind"], cause["comm"]) == ("command", "sh", "timer", "sleep")
    assert "noise" in done.stderr and not list(Path().glob("perfreel-explain-*"))


def test_a_command_that_cannot_run_is_not_explained_by_an_older_recording():
    need_recording()
    for _ in range(2):
        perfreel("explain", "--keep", "kept.data", "--", "true")
    done = perfreel("explain", "--keep", "kept.data", "--", "./missing", status=1)
    assert not done.stdout and "nothing was recorded" in done.stderr


@contextmanager
def stuck(name):
    need_recording()
    with subprocess.Popen([CAUSES, name], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.pid, played(process.stdout.readline())[name]
        finally:
            process.kill()


def test_attach_finds_a_deadlock_from_before_it_started():
    with stuck("deadlock") as (pid, scene):
        case = explain("--attach", pid, "--for", "300ms", "--keep", "kept.data")[0]
    assert perfreel("explain", "kept.data").stdout.count("was in a deadlock") == 1
    assert case["causes"][0]["kind"] == "deadlock" and case["open"]
    assert {case["tid"], case["causes"][0]["tid"]} == {scene.victim, scene.culprit}
    assert "left_then_right" in case["summary"] and "right_then_left" in case["summary"]


def test_attach_names_the_owner_of_a_lock_that_is_still_held():
    with stuck("still_held") as (pid, scene):
        case = explain("--attach", pid, "--for", "300ms", "--keep", "kept.data")[0]
    for found in case, explain("kept.data")[0]:
        cause = found["causes"][0]
        assert (found["tid"], cause["kind"], cause["tid"]) == (scene.victim, "timer", scene.culprit)
        assert "guilty_sleep" in cause["stack"]


@contextmanager
def python_program(text):
    """It prints a pid once it is set up, and ends with its standard input."""
    need_recording()
    with subprocess.Popen([sys.executable, "-c", "import os, socket, threading, time\n" + text], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process.pid, int(process.stdout.readline())


@pytest.mark.parametrize("ends", ["os.pipe()", "[end.detach() for end in socket.socketpair()]"])
def test_a_child_that_has_both_ends_waits_for_its_parent_and_is_in_no_deadlock(ends):
    with python_program(f"""
inner, outer = {ends}
if not os.fork():
    print(os.getpid(), flush=True)
    os._exit(len(os.read(inner, 1)))
os.read(0, 1)
os.write(outer, b"x")""") as (parent, child):
        [case] = explain("--attach", f"{parent},{child}", "--for", "1s", "--tid", child)
    assert "deadlock" not in case["summary"] and parent in [step["tid"] for step in case["path"] if step["depth"] == 1]


def test_a_thread_that_only_ticks_is_not_taken_for_the_writer_of_its_processs_pipe():
    with python_program("""
def tick():
    while True:
        time.sleep(0.06)
threading.Thread(target=tick, daemon=True).start()
reader = threading.Thread(target=os.read, args=(os.pipe()[0], 1), daemon=True)
reader.start()
print(reader.native_id, flush=True)
os.read(0, 1)""") as (pid, reader):
        [case] = explain("--attach", pid, "--for", "1s", "--tid", reader)
    assert first_cause(case)["kind"] == "unknown", case["summary"]


@pytest.mark.parametrize("name, kind", [("deadlock", "deadlock"), ("still_held", "timer")])
def test_whoever_kills_a_hung_process_is_not_its_cause(background, name, kind):  # noqa: F811
    for _ in range(ATTEMPTS):
        with stuck(name) as (pid, scene):
            recorder = background.record("--explain", "--window", "60s", "-m", "4M", "-p", pid)
            time.sleep(1)
        recorder.finish()
        [case] = explain("--tid", scene.victim)
        if not has_blind_spot(case):
            break
    cause = first_cause(case)
    assert (cause["kind"], cause["tid"]) == (kind, scene.culprit)


def test_the_thread_that_ends_a_hung_process_is_not_its_cause():
    for _ in range(ATTEMPTS):
        scenes, is_complete = play("given_up", ms=200)
        scene = scenes["given_up"]
        [case] = explain("--tid", scene.victim)
        if is_complete and not has_blind_spot(case):
            break
    cause = first_cause(case)
    assert (cause["kind"], cause["tid"]) == ("timer", scene.culprit)


@pytest.mark.parametrize("words, message", [
    (["--attach", "1", "perf.data"], "only one of them"), (["--for", "1s"], "--for goes with --attach"),
    (["--"], "a command must follow"), (["--worst", "0"], "1 to 10000"), (["--wait", "nap=f"], "KIND=FUNCTION")])
def test_a_contradiction_is_a_usage_error(words, message):
    assert message in perfreel("explain", *words, status=2).stderr
