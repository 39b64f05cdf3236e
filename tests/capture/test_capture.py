"""Targets, limits and permissions of `record`, judged by stock perf; and `list` and `doctor`."""
import json
import os
import re
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import PERFREEL, need, need_recording, peer, perf, perfreel, perfreel_json, run, workload
from sampled import count_by, samples

TASKS = 5
CALL = "syscalls:sys_enter_getppid"
SPIN = "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done"


@pytest.fixture
def calls():
    need_recording()
    if CALL not in perfreel("list", CALL).stdout:
        pytest.skip("this kernel has no tracepoints for single system calls")
    return ("-e", CALL)


@pytest.fixture
def as_user():
    """Runs a copy of perfreel as nobody, in a folder that is open to them and is the current one."""
    need_recording()
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        os.chdir(folder)
        shutil.copy(PERFREEL, "perfreel")
        yield lambda *arguments, **options: run("./perfreel", *arguments, user=65534, group=65534, extra_groups=[],
                                                env=dict(os.environ, HOME=folder), **options)


def limit(which, value):
    return lambda: resource.setrlimit(which, (value, value))


def test_a_user_is_told_that_probes_need_root(as_user):
    shutil.copy(workload("probed"), "probed")
    done = as_user("record", "-e", "uprobe:./probed:main", "--", "true", status=None)
    assert done.returncode and "run as root" in done.stderr and "remount" not in done.stderr


def test_a_command_and_all_that_it_starts_are_recorded(calls):
    perfreel("record", *calls, "--", workload("probed"), 100)
    rows = samples()
    assert list(count_by("tid", rows).values()) == [100] * TASKS
    assert set(count_by("comm", rows)) == {"probed"}
    assert perf("evlist").stdout.splitlines()[0] == CALL and "dummy" not in perf("evlist").stdout


def test_no_inherit_keeps_the_first_thread(calls):
    perfreel("record", *calls, "--no-inherit", "--", workload("probed"), 100)
    assert list(count_by("tid", samples()).values()) == [100]


def test_a_period_and_a_filter_reach_the_kernel(calls):
    cpu = min(os.sched_getaffinity(0))
    perfreel("record", *calls, "-c", 10, "--", "taskset", "-c", cpu, workload("probed"), "alone", 1000)
    assert count_by("period", samples()) == {10: 100}
    perfreel("record", *calls, "--filter", "common_pid == 0", "--", workload("probed"), 10)
    assert perfreel_json("info")["samples"] == 0
    done = perfreel("record", "-e", "sched:sched_switch", "--filter", "nxt_pid == 1", "--", "true", status=2)
    assert "next_pid" in done.stderr


@pytest.mark.parametrize("option", ["-p", "-t"])
def test_a_recording_of_a_task_ends_with_it(calls, option):
    with subprocess.Popen([workload("probed"), "forever"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        with subprocess.Popen([PERFREEL, "record", *calls, option, str(target.pid)]) as recorder:
            while recorder.poll() is None and not perfreel("script", status=None).stdout:
                time.sleep(0.05)
            target.stdin.close()
            assert recorder.wait(60) == 0
    assert {(row.comm, row.tid, "getppid" in row.symbol) for row in samples()} == {("probed", target.pid, True)}


def test_groups_and_their_counters_reach_perf(calls):
    perfreel("record", "-e", f"{{{CALL},syscalls:sys_exit_getppid}}:S", "--", workload("probed"), "alone", 500)
    totals = {}
    for row in samples():
        totals[row.event] = totals.get(row.event, 0) + row.period
    assert totals[CALL] == 500 and 500 - os.cpu_count() <= totals["syscalls:sys_exit_getppid"] < 500
    assert "# group: {" in perf("report", "--header-only").stdout


def test_perf_unwinds_dwarf_stacks(calls):
    perfreel("record", *calls, "--call-graph", "dwarf,4096", "--", workload("probed"), "alone", 20)
    stacks = perf("script", "-F", "ip,sym", "--no-inline").stdout.strip().split("\n\n")
    assert len(stacks) == 20
    assert all(re.search(r"getppid.*\bhandle\b.*\bserve\b.*\bmain\b", stack, re.S) for stack in stacks)


def test_kernel_frames_and_switches_are_named(calls):
    perfreel("record", "-e", "sched:sched_switch", "-g", "--switch-events", "--", "sleep", "0.01")
    text = perf("script", "--show-switch-events").stdout
    assert "do_nanosleep" in text and "PERF_RECORD_SWITCH OUT" in text and "PERF_RECORD_SWITCH IN" in text


def test_all_cpus_name_a_process_that_ran_before():
    need_recording()
    with subprocess.Popen([workload("probed"), "forever"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        perfreel("record", "-a", "-e", "sched:sched_switch", "--", "sleep", "0.3")
    assert set(count_by("comm", [row for row in samples() if row.pid == target.pid])) == {"probed"}
    assert re.search(rf"MMAP2 {target.pid}/.*r-xp .*/probed", perf("script", "--show-mmap-events").stdout)


def test_other_readers_get_every_sample(calls):
    perfreel("record", "-e", "cpu-clock", *calls, "-g", "--", "sh", "-c", f"{SPIN}; {workload('probed')} 20")
    counts = count_by("event", samples())
    newest = run(peer("perf-new"), "script", "-G", "-F", "event").stdout.split()
    assert {name: newest.count(f"{name}:") for name in counts} == counts
    statistics = run(peer("perfparser"), "--input", "perf.data", "--print-stats", text=False).stdout
    assert f"samples: {sum(counts.values())}\n".encode() in statistics
    run(peer("samply"), "import", "--save-only", "-o", "profile.json", "perf.data")
    threads = json.loads(Path("profile.json").read_text())["threads"]
    assert sum(thread["samples"]["length"] for thread in threads) == counts["cpu-clock"]


def test_a_pid_namespace_gives_its_own_pids(calls):
    if run(need("unshare"), "-pf", "--mount-proc", "true", status=None).returncode:
        pytest.skip("pid namespaces are not allowed here")
    for own_proc in (["--mount-proc"], []):
        run("unshare", "-pf", *own_proc, PERFREEL, "record", *calls, "--", workload("probed"), 10)
        rows = samples()
        assert len(rows) == 10 * TASKS and max(row.tid for row in rows) < 100
        assert {(row.comm, "getppid" in row.symbol) for row in rows} == {("probed", True)}


def test_a_time_namespace_does_not_shift_the_window(calls):
    if run(need("unshare"), "-Tf", "--monotonic", "5000", "true", status=None).returncode:
        pytest.skip("time namespaces are not allowed here")
    run("unshare", "-Tf", "--monotonic", "5000", PERFREEL, "record", *calls, "--window", "60s", "--",
        workload("probed"), 10)
    assert len(samples()) == 10 * TASKS


def test_the_hard_descriptor_limit_is_explained(calls):
    events = ("-e", ",".join(["cs"] * 100))
    done = perfreel("record", *events, "--", "touch", "ran", status=1, preexec_fn=limit(resource.RLIMIT_NOFILE, 90))
    needed = int(re.search(r"ulimit -n (\d+)", done.stderr)[1])
    assert not Path("ran").exists()
    perfreel("record", *events, "--", "true", preexec_fn=limit(resource.RLIMIT_NOFILE, needed))


def test_the_command_keeps_its_own_descriptor_limit(calls):
    done = run("sh", "-c", f"ulimit -Sn 50; exec {PERFREEL} record -e {','.join(['cs'] * 60)} -- sh -c 'ulimit -Sn'")
    assert done.stdout == "50\n"


def test_an_ordinary_user_gets_user_stacks_and_one_line(as_user):
    done = as_user("record", "-g", "-e", "cpu-clock", "--", "sh", "-c", SPIN)
    assert done.stderr.count("perf_event_paranoid=1") == 1
    assert set(count_by("event", samples())) == {"cpu-clock:u"}


@pytest.mark.parametrize("arguments, remedy", [
    (("-a", "-e", "cpu-clock"), "perf_event_paranoid=0"),
    (("-e", "cpu-clock:k"), "perf_event_paranoid=1"),
    (("-e", "sched:sched_switch"), "run as root"),
    (("-p", os.getpid()), "another user"),
])
def test_an_ordinary_user_is_told_the_permission(as_user, arguments, remedy):
    assert remedy in as_user("record", *arguments, "--", "true", status=1).stderr


def test_rings_shrink_to_the_locked_memory(as_user):
    done = as_user("record", "-m", "64M", "--", "sh", "-c", SPIN, preexec_fn=limit(resource.RLIMIT_MEMLOCK, 0))
    assert "instead of 64" in done.stderr and samples()


def test_doctor_tells_root_from_an_ordinary_user(as_user):
    ours, theirs = perfreel_json("doctor")["checks"], json.loads(as_user("doctor", "--json").stdout)["checks"]
    assert all(ours[name]["ok"] for name in ("own_processes", "kernel_mode", "all_cpus", "tracepoints"))
    assert theirs["own_processes"]["ok"] and "perf_event_paranoid=0" in theirs["all_cpus"]["problem"]
    assert not theirs["kernel_mode"]["ok"] and not theirs["tracepoints"]["ok"] and not theirs["uprobes"]["ok"]
    assert re.search(r"^no +all tasks", as_user("doctor").stdout, re.M)


def test_list_selects_by_kind_and_pattern_and_mounts_nothing(calls):
    mounts = Path("/proc/self/mounts").read_text().count("tracefs")
    software = perfreel_json("list", "sw")["events"]
    assert {event["kind"] for event in software} == {"software"}
    perfreel("record", "-e", ",".join(event["name"] for event in software), "--", "true")
    [switch] = perfreel_json("list", "--fields", "sched:sched_swi*")["events"]
    assert switch["name"] == "sched:sched_switch" and "prev_comm, prev_pid" in switch["detail"]
    assert Path("/proc/self/mounts").read_text().count("tracefs") == mounts
