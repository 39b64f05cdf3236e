"""Notes about blocked threads, against a program whose every wait is known. Threaded test."""
import os
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from harness import PERFREEL, ROOT, need, need_recording, perf, perfreel, perfreel_json, run, workload
from recorder import Recorder, stamped
from running import until
from waitdata import STUCK, notes, samples, stuck, thread_ids

NOBODY = 65534
# For each scene: its kind, its system call, what it waits on, and who has that.
TRUTH = {
    "on_mutex": ("lock", "futex", "mutex", "holder"),
    "on_pi_mutex": ("lock", "futex", "mutex", "holder"),
    "on_robust": ("lock", "futex", "mutex", "holder"),
    "on_rwlock": ("lock", "futex", "mutex", "holder"),
    "on_flock": ("lock", "flock", "file-lock", "partner"),
    "on_fcntl": ("lock", "fcntl", "file-lock", "partner"),
    "on_join": ("child", "futex", "task", "holder"),
    "on_child": ("child", "wait4", "task", "partner"),
    "on_pipe": ("peer", "read", "pipe", "partner"),
    "on_unix": ("peer", "recvfrom", "local", "partner"),
    "on_tcp": ("work", "poll", "local", "partner"),
    "in_sleep": ("sleep", "clock_nanosleep", None, None),
    "in_epoll": ("work", "epoll_", None, None),
    "on_condition": ("work", "futex", None, None),
    "on_semaphore": ("work", "futex", None, None),
}
OWN_STACKS = {
    "on_pipe": ["on_pipe", "play"],
    "deep": ["on_pipe", *["recurse"] * 1501, "deep", "play"],
    "stale_indirect": ["fixed_frame", "stale_indirect", "play"],
    "stale_alloca": ["growing_frame", "stale_alloca", "play"],
}


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def attach(pid, *options):
    perfreel("record", "-N", "-p", pid, "--duration", "10ms", *options)


def own_functions(note):
    names = {name for stack in OWN_STACKS.values() for name in stack}
    return [name.split(".")[0] for name in note.functions if name.split(".")[0] in names]


def folded(path, *options):
    """The time of offcpu under each function."""
    times = Counter()
    text = perfreel("export", "-i", path, *options, "--event", "span:offcpu", "--format", "folded", "-o", "-").stdout
    for stack, _, weight in (line.rpartition(" ") for line in text.splitlines()):
        times.update({name: int(weight) for name in stack.split(";")[1:]})
        times["total"] += int(weight)
    return times


def test_threads_that_hung_before_the_attach_have_their_stacks_calls_and_owners():
    with stuck(*TRUTH) as ids:
        attach(ids["main"], "--explain")
    by_tid = {note.tid: note for note in notes()}
    for scene, (kind, call, waits_on, owner) in TRUTH.items():
        note = by_tid[ids[scene]]
        assert scene in note.functions and "[truncated]" not in note.functions, (scene, note.functions)
        assert (note.fields["kind"], note.fields.get("on"), note.fields.get("owner")) == (kind, waits_on, owner), scene
        assert call in note.fields["call"] and "age" not in note.fields
        assert not owner or int(note.fields["owner_tid" if owner == "holder" else "owner_pid"]) == ids[owner]
    assert by_tid[ids["on_flock"]].fields["path"] == str(Path("flocked").resolve())
    assert by_tid[ids["on_tcp"]].fields["path"].startswith("127.0.0.1:")
    assert set(TRUTH) <= set(folded("perf.data", "--span", "offcpu"))
    by_perf = perf("script", "-i", "perf.data", "-F", "tid,event,ip,sym").stdout
    assert by_perf.count("perfreel:wait") == len(notes()) and all(scene in by_perf for scene in TRUTH)


@pytest.mark.parametrize("options", [["-g"], []])
def test_a_profile_of_a_hung_process_has_its_waits(options):
    with stuck("on_mutex", "on_pipe") as ids:
        attach(ids["main"], *options)
    by_tid = {note.tid: note for note in notes()}
    for scene in ("on_mutex", "on_pipe"):
        assert scene in by_tid[ids[scene]].functions and "[truncated]" not in by_tid[ids[scene]].functions
    assert by_tid[ids["on_mutex"]].fields["owner"] == "holder"
    assert "on_mutex" in perfreel("script").stdout and "on_mutex" in perfreel("report", "-g").stdout


def test_a_stack_whose_read_hangs_holds_up_neither_other_waits_nor_the_exit(monkeypatch):
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # The leak check waits for every thread to stop.
    with subprocess.Popen([workload("unreadable_stack")], stdout=subprocess.PIPE, text=True) as target:
        try:
            if target.stdout.readline() != "ready\n":
                pytest.skip("needs userfaultfd for faults in the kernel")
            until(lambda: "(sleeping)" in Path(f"/proc/{target.pid}/status").read_text(), "the wait")
            with stuck("on_pipe") as ids:
                attach(f"{target.pid},{ids['main']}", "--explain")
            assert target.poll() is None
        finally:
            target.kill()
    by_tid = {note.tid: note for note in notes()}
    assert by_tid[target.pid].functions[-1] == "[truncated]" and "on_pipe" in by_tid[ids["on_pipe"]].functions


def test_owners_in_a_pid_namespace_get_the_recorders_ids():
    scenes = ["on_mutex", "on_join", "on_child", "on_flock"]
    output = perfreel("record", "-N", "--explain", "--", need("unshare"), "--pid", "--fork", STUCK, 600, *scenes).stdout
    assert thread_ids(output)["main"] == 1
    assert Counter({note.tid: note.fields.get("owner") for note in notes() if set(scenes) & set(note.functions)}
                   .values()) == {"holder": 2, "partner": 2}


@pytest.mark.parametrize("flags", [["-fno-omit-frame-pointer"], ["-fomit-frame-pointer", "-fstack-clash-protection"]])
def test_the_frame_pointer_is_found_among_the_frames_of_earlier_calls(flags):
    run(need("cc"), "-O2", *flags, "-fno-optimize-sibling-calls", "-D_GNU_SOURCE", "-pthread", "-o", "stuck",
        ROOT / "tests/workloads/stuck.c")
    with stuck(*OWN_STACKS, program="./stuck") as ids:
        attach(ids["main"], "-g", "--span", "offcpu")
    by_tid = {note.tid: note for note in notes()}
    for scene, stack in OWN_STACKS.items():
        assert own_functions(by_tid[ids[scene]]) == stack and "[truncated]" not in by_tid[ids[scene]].functions


def test_with_frame_pointers_asked_for_no_memory_is_read():
    with stuck("on_mutex") as ids:
        attach(ids["main"], "--explain", "--call-graph", "fp")
    note = {note.tid: note for note in notes()}[ids["on_mutex"]]
    assert note.functions[-1] == "[truncated]" and "on_mutex" not in note.functions and "owner" not in note.fields


def test_only_the_recorded_threads_are_read():
    with stuck("on_pipe", "on_mutex") as ids:
        perfreel("record", "-N", "--explain", "-t", ids["on_pipe"], "--duration", "100ms")
    assert {note.tid for note in notes()} == {ids["on_pipe"]}


def test_a_stopped_process_is_told_from_one_that_waits():
    with stuck("spinning") as ids:
        os.kill(ids["main"], signal.SIGSTOP)
        until(lambda: "(stopped)" in Path(f"/proc/{ids['spinning']}/status").read_text(), "the stop")
        attach(ids["main"], "--explain")
    note = {note.tid: note for note in notes()}[ids["spinning"]]
    assert note.fields["kind"] == "stopped" and "innocent" in note.functions


@pytest.mark.parametrize("mode", [["--window", "200ms"], ["--switch-output=200ms"]])
def test_a_file_that_begins_during_a_wait_has_its_stack(mode):
    with stuck("on_condition") as ids, Recorder("-N", "--explain", *mode, "-p", ids["main"]) as recorder:
        recorder.wait_until_running()

        def later_files():
            if "--window" in mode:
                recorder.snapshot()
            times = [(note.time, path) for path in stamped() for note in notes(path)]
            return [path for time, path in times if time > times[0][0] + 7e8]
        path = until(later_files, "a file that begins well after the attach")[0]
    assert folded(path, "--span", "offcpu")["on_condition"] > 1e8


def test_a_tight_budget_holds_more_switches_than_would_fit_as_they_are():
    perfreel("record", "-N", "--explain", "--window", "1m", "--budget", "16M", "--",
             "taskset", "-c", min(os.sched_getaffinity(0)), workload("ping_pong"), 60_000)
    described = perfreel_json("info")
    switches = sum(event["samples"] for event in described["events"] if event["name"] == "sched:sched_switch")
    assert Path("perf.data").stat().st_size > 16 << 20 and switches > 90_000


def test_brief_waits_are_all_timed_and_some_have_stacks():
    ids = thread_ids(perfreel("record", "-N", "--explain", "--", STUCK, 1000, "tiny_waits", "brief_waits").stdout)
    sampled = samples("perf.data", "context-switches") + notes()
    for scene in ("tiny_waits", "brief_waits"):
        assert sum(scene in sample.functions for sample in sampled if sample.tid == ids[scene]) >= 2
    switches = [sample for sample in samples("perf.data", "sched:sched_switch") if sample.tid == ids["tiny_waits"]]
    times = folded("perf.data", "--span", "offcpu", "--tid", ids["tiny_waits"])
    assert times["tiny_waits"] > times["total"] / 100 and not times["brief_waits"]
    assert len(switches) > 10 * sum(sample.tid == ids["tiny_waits"] for sample in sampled)


@pytest.mark.parametrize("options", [["--span", "offcpu"], ["--explain"]])
def test_an_ordinary_user_gets_the_stack_that_waited(options):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("needs the usual kernel.perf_event_paranoid of 2")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, NOBODY, NOBODY)
        program, copy = (shutil.copy(program, folder) for program in (PERFREEL, STUCK))
        ids = thread_ids(run(program, "record", "-N", *options, "--", copy, 1000, "guilty", cwd=folder, user=NOBODY,
                             group=NOBODY, extra_groups=[]).stdout)
        times = folded(f"{folder}/perf.data", "--span", "offcpu", "--tid", ids["guilty"])
    assert times["guilty"] > 3e8 and not times["innocent"]
