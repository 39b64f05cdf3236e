"""Spans of real programs, against what those programs measured themselves. Threaded test."""
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import PERFREEL, need, need_recording, perfreel, perfreel_json, run, workload
from running import background, ctl, snapshots  # noqa: F401
from spandata import counts, latency, perf_stacks, stored

WAITS = workload("waits")
MS = 1_000_000
NOBODY = 65534


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def measured(output, name):
    return [int(line.split()[1]) for line in output.splitlines() if line.startswith(name + " ")]


def record(*arguments, **options):
    return perfreel("record", "-N", *arguments, **options).stdout


def probe(function):
    return f"x = uprobe:{WAITS}:{function} -> uretprobe:{WAITS}:{function}"


@pytest.mark.parametrize("where", ["process", "pid namespace", "all CPUs"])
def test_each_wait_has_the_stack_that_blocked_and_the_stack_that_woke_it(where):
    isolate = [need("unshare"), "--pid", "--fork", "--mount-proc"] if where == "pid namespace" else []
    output = run(*isolate, PERFREEL, "record", "-N", *(["-a"] if where == "all CPUs" else []), "--span", "offcpu",
                 "--span", "wakeup", "--", WAITS, "relay").stdout
    [taker], [giver] = measured(output, "taker"), measured(output, "giver")
    waits = [span for span in stored("perf.data") if span.tid == taker and span.peer == giver]
    blocked = [span for span in waits if span.event == "span:offcpu"]
    woken = [span for span in waits if span.event == "span:wakeup"]
    # On a loaded machine the taker can fall behind, and find a baton waiting.
    assert 10 <= len(blocked) <= 22 and {span.end for span in blocked} <= {span.end for span in woken}
    assert {span.label for span in blocked} <= {"S", "D", "R"} and sum(span.period for span in blocked) > 100 * MS
    for event, tid, function in (("span:offcpu", taker, "await_baton"), ("span:wakeup", taker, "await_baton"),
                                 ("waker:offcpu", giver, "pass_baton")):
        assert sum(function in stack for seen, _, stack in perf_stacks("perf.data", event) if seen == tid) >= 10


def test_without_privileges_offcpu_comes_from_switch_records():
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("needs the usual kernel.perf_event_paranoid of 2")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, NOBODY, NOBODY)
        programs = [shutil.copy(program, folder) for program in (PERFREEL, WAITS)]
        done = run(programs[0], "record", "-N", "--span", "offcpu", "--", programs[1], "calls", cwd=folder, user=NOBODY,
                   group=NOBODY, extra_groups=[])
        spans = stored(Path(folder) / "perf.data")
    assert "only for long waits" in done.stderr
    assert sum(span.label == "blocked" and span.period > 29 * MS for span in spans) >= 10


@pytest.mark.parametrize("mode", ["calls", "forks"])
def test_probes_pair_each_call_of_two_threads(mode):
    took = sorted(measured(record("--span", probe("handle"), "--", WAITS, mode), "handle"))
    durations = sorted(span.period for span in stored("perf.data"))
    assert counts(latency()) == (20, 0, 0)
    assert all(ours <= theirs for ours, theirs in zip(durations, took)) and durations[10] >= 30 * MS > durations[0]


def test_recursive_calls_nest():
    record("--span", probe("descend"), "--", WAITS, "calls")
    spans = stored("perf.data")
    assert len(spans) == 4 and all(span.period >= 10 * MS * depth for depth, span in enumerate(spans, 1))
    assert all(outer.start < inner.start and inner.end < outer.end for inner, outer in zip(spans, spans[1:]))


def test_calls_of_any_depth_get_their_own_returns():
    record("-e", f"uprobe:{WAITS}:descend", "-e", f"uretprobe:{WAITS}:descend", "--", WAITS, "deep")
    first = int(perfreel("script", "--ns", "-F", "time").stdout.split()[0].strip(":").replace(".", ""))
    table = latency("--span", probe("descend"))
    assert counts(table) == (100, 0, 0) and table["max_start_ns"] == first


def test_usdt_probes_make_spans():
    record("--span", f"x = usdt:{WAITS}:waits:begin -> usdt:{WAITS}:waits:finish", "--", WAITS, "marks")
    table = latency()
    assert counts(table) == (5, 0, 0) and table["min_ns"] >= 10 * MS


def test_calls_deeper_than_64_are_all_matched():
    done = perfreel("record", "-N", "--span", probe("descend"), "--", WAITS, "deep")
    assert "unmatched" not in done.stderr
    assert "x: 100 spans, as stored" in perfreel("latency").stdout


def test_system_calls_are_counted_by_name():
    # Copies this small let the ring hold the whole burst of calls, however late the recorder reads it.
    record("--call-graph", "whole,1024", "-m", "8M", "--span", "syscall", "--", WAITS, "syscalls", status=7)
    calls = {group["key"]["name"]: group for group in latency("--by", "name")["groups"]}
    assert calls["getppid"]["count"] == 1000 and calls["clock_nanosleep"]["min_ns"] >= 50 * MS
    assert sum("syscalls" in stack for _, period, stack in perf_stacks("perf.data", "span:syscall")
               if period >= 50 * MS) >= 1


@pytest.mark.parametrize("when", ["injected", "live"])
def test_an_exec_is_charged_to_the_old_programs_stack(when):
    events = ["--span", "syscall"] if when == "live" else ["-e", "raw_syscalls:sys_enter,raw_syscalls:sys_exit"]
    record("-g", *events, "--", WAITS, "exec", need("true"))
    perfreel("inject", "--span", "syscall", "-o", "spans.data")
    [whole] = [span for span in stored("spans.data") if span.label == "execve" and span.is_whole]
    [charged] = [period for _, period, stack in perf_stacks("spans.data", "span:syscall") if "become" in stack]
    assert charged + (whole.period if when == "live" else 0) == whole.end - whole.start


def test_a_thread_stuck_since_before_the_window_is_in_the_snapshot_with_its_stack(background):  # noqa: F811
    recorder = background.record("--window", "300ms", "--span", "offcpu", "--", WAITS, "stuck")
    [tid] = recorder.wait_for(lambda: measured(recorder.messages, "stuck"), "the thread started")
    recorder.wait_for(lambda: "pipe_read" in Path(f"/proc/{tid}/wchan").read_text(), "it blocked")
    time.sleep(0.6)
    ctl("snapshot", "-p", recorder.pid)
    [span] = [span for span in stored(snapshots()[0]) if span.tid == tid and span.open_end]
    assert span.end - span.start > 590 * MS and 250 * MS < span.period < 301 * MS
    assert any("stuck_here" in stack for seen, _, stack in perf_stacks(snapshots()[0], "span:offcpu") if seen == tid)
    assert latency(snapshots()[0])["worst_open"][0]["tid"] == tid


def test_trace_runs_a_command_and_passes_on_its_status():
    perfreel("trace", "-S", "-o", "trace.txt", "--", WAITS, "syscalls", status=7)
    text = Path("trace.txt").read_text()
    assert re.search(r"openat\(dfd: AT_FDCWD, path: \S+, flags: O_WRONLY\|O_CLOEXEC, mode: 0640\) = -1 ENOENT", text)
    assert re.search(r"waits/\d+ write\(fd: 77, buf: 0x\w+, count: 8\) = 8\n",
                     text) and "exit_group(status: 7) = ?" in text
    assert text.count("getppid() = ") == 1000 and re.search(r"^getppid +1000 +0 ", text, re.M)
    assert float(re.search(r"\( *([\d.]+) ms\) waits/\d+ clock_nanosleep", text)[1]) >= 50


def test_trace_shows_each_path_as_text():
    if "__filename_val" not in perfreel("list", "--fields", "syscalls:sys_enter_openat").stdout and not perfreel_json(
            "doctor")["checks"]["kprobes"]["ok"]:
        pytest.skip("this kernel offers no paths")
    Path("old\033name").touch()
    text = perfreel("trace", "-e", "rename*,exec*", "--", "sh", "-c", "exec /bin/mv old*name new").stdout
    assert 'execve(path: "/bin/mv", argv: 0x' in text and "\033" not in text
    assert re.search(r'old: "old\S+name", (dfd: AT_FDCWD, )?new: "new"', text)


def test_trace_follows_a_running_process_as_it_goes():
    with subprocess.Popen([WAITS, "stuck"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as target:
        with subprocess.Popen([PERFREEL, "trace", "-p", str(target.pid), "-e", "*nanosleep"], stdout=subprocess.PIPE,
                              text=True) as tracer:
            lines = [tracer.stdout.readline() for _ in range(5)]
            target.stdin.close()
            tracer.stdout.read()
    assert tracer.returncode == 0 and all(f"waits/{target.pid} clock_nanosleep(" in line for line in lines)


def test_the_counts_of_unmatched_events_are_stored():
    """Each call starts a span under a key of its own, which no return has."""
    span = "x = syscalls:sys_enter_lseek(offset) if offset % 2 -> syscalls:sys_exit_lseek(ret - 100000)"
    done = perfreel("record", "-N", "--span", span, "--", workload("numbered"), 600, 3000)
    printed = re.search(r"unmatched: ([\d,]+) starts, ([\d,]+) ends", done.stderr)
    starts, ends = (int(number.replace(",", "")) for number in printed.groups())
    assert starts == 300 and ends >= 600
    assert counts(latency()) == (0, starts, ends)
    perfreel("cut", "--every", "50ms", "-o", "part")
    assert sum(latency(path)["unmatched_ends"] for path in Path().glob("part.*")) == ends
