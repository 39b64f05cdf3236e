"""The scenes of the workload `causes`, what explain must say about each, and checks that hold for every explanation."""
import contextlib
import os
from types import SimpleNamespace

from harness import perfreel_json

# The first cause's kind, and a function of its stack.
SCENES = {
    "running": ("running", "guilty_work"), "sleeping": ("timer", "guilty_sleep"),
    "interrupted": ("timer", "guilty_sleep"), "starvation": ("cpu-wait", "guilty_work"), "stopped": ("stopped", None),
    "mutex_running": ("running", "guilty_work"), "mutex_sleeping": ("timer", "guilty_sleep"),
    "mutex_queue": ("timer", "guilty_sleep"), "mutex_chain": ("timer", "guilty_sleep"),
    "mutex_brush": ("timer", "guilty_sleep"), "rwlock": ("running", "guilty_work"),
    "timed_pieces": ("timer", "guilty_sleep"), "file_lock": ("timer", "guilty_sleep"),
    "record_lock": ("running", "guilty_work"), "condvar": ("running", "guilty_work"),
    "short_waits": ("running", "guilty_work"), "job_queue": ("running", "guilty_work"),
    "unix_socket": ("running", "guilty_work"), "loopback": ("timer", "guilty_sleep"),
    "pipe_read": ("running", "guilty_work"), "pipe_write": ("timer", "guilty_sleep"),
    "proxy": ("timer", "guilty_sleep"), "tcp_proxy": ("timer", "guilty_sleep"), "child": ("running", "guilty_work"),
    "grandchild": ("timer", "guilty_sleep"), "join": ("running", "guilty_work"),
    "signalled_pipe": ("timer", "guilty_sleep"), "signalled_futex": ("timer", "guilty_sleep"),
    "ticking_child": ("timer", "guilty_sleep"), "busy_child": ("timer", "guilty_sleep"),
}


def played(output):
    """By name, the scenes that the workload printed."""
    rows = (line.split() for line in output.splitlines())
    return {name: SimpleNamespace(name=name, victim=int(victim), culprit=int(culprit), start=int(start), end=int(end))
            for name, victim, culprit, start, end in rows}


def hurry():
    """For preexec_fn: other tasks then hardly hold up the recorder or the scenes."""
    with contextlib.suppress(PermissionError):
        os.nice(-15)


def is_whole(recorded):
    return " lost" not in recorded.stderr and "have no stack" not in recorded.stderr


def seconds(ns):
    return f"{ns // 10**9}.{ns % 10**9:09}"


def check_sums(case):
    """Every nanosecond has one cause, and one step that is no wait for a deeper one."""
    sizes = [cause["ns"] for cause in case["causes"]]
    assert sum(sizes) == case["duration_ns"] and sizes == sorted(sizes, reverse=True) and min(sizes) > 0
    if not case["omitted_steps"]:
        time = case["start_ns"]
        for step in (step for step in case["path"] if step["kind"] != "blocked"):
            assert step["start_ns"] == time
            time += step["ns"]
        assert time == case["start_ns"] + case["duration_ns"]
    return case


def explain(*arguments):
    return [check_sums(case) for case in perfreel_json("explain", *arguments)["cases"]]


def explain_stretch(path, tid, start, end):
    [case] = explain(path, "--tid", tid, "--time", f"{seconds(start)},{seconds(end)}")
    return case


def has_blind_spot(case, least=20e6):
    """Whether the recording lacks the events or the stacks of that many nanoseconds. A kernel may drop some unsaid."""
    return sum(cause["ns"] for cause in case["causes"]
               if cause["kind"] == "unknown" or (cause["kind"] == "timer" and "missing" in cause)) > least


def first_cause(case):
    """The largest, but for waits for a CPU, which other tasks on a busy machine cause, and rightly answer for."""
    return next(cause for cause in case["causes"] if cause["kind"] != "cpu-wait")


def check_scene(path, scene, has_stacks=True):
    kind, function = SCENES[scene.name]
    case = explain_stretch(path, scene.victim, scene.start, scene.end)
    if kind == "cpu-wait":
        pid = case["pid"]
        cause = next(cause for cause in case["causes"] if cause["pid"] == pid and cause["comm"] != "bystander")
    else:
        cause = first_cause(case)
    assert (cause["kind"], cause["tid"]) == (kind, scene.culprit), case["summary"]
    # Waits for a CPU were passed over, so they must not have swallowed the planted cause.
    assert sum(part["ns"] for part in case["causes"] if (part["kind"], part["tid"]) == (kind, scene.culprit)) > 5e6
    assert not (function and has_stacks) or function in cause["stack"], case["summary"]
    return case
