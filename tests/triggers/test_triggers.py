"""Each kind of trigger against a workload whose faults are known. Threaded test."""
import os
import re
import signal
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness import PERFREEL, need, need_recording, peer, perf, perfreel, perfreel_json, run
from running import (INCIDENTS, REQUEST_SPAN, SEEK, background, cause, ctl, info, is_alive, samples_of, snapshots,
                     status, until)

__all__ = ["background"]
MS = 1_000_000


def record(*arguments, window="2s", **options):
    need_recording()
    return perfreel("record", "-N", *(("--window", window) if window else ()), *arguments, **options)


def serve_with_five_slow_calls():
    """A busy machine can stall a sixth call. The workload's own clock tells, and then it is run again."""
    for _ in range(5):
        done = record("-g", "--span", REQUEST_SPAN, "--trigger", "req > 250ms", "--cooldown", "0", "--",
                      INCIDENTS, "serve", 350, window="300ms")
        took = [int(line) for line in done.stdout.split()]
        assert len(took) == 100
        if sum(ms > 240 for ms in took) == 5:
            return done, took
        for path in snapshots():
            path.unlink()
    pytest.fail("the machine stalled a fast call in every run")


def test_five_slow_calls_in_a_hundred_give_five_snapshots():
    done, took = serve_with_five_slow_calls()
    files = snapshots()
    assert len(files) == done.stderr.count("Dump") == 5
    for path, ms in zip(files, [ms for ms in took if ms > 240]):
        found = cause(path)
        assert (found["kind"], found["rule"], found["open"]) == ("span", "req > 250ms", False)
        assert 349 * MS <= found["value"] <= (ms + 1) * MS
        assert f"duration={found['value']} " in perfreel("script", "-i", path, "-G", "--event", "span:req").stdout
        rows = perfreel_json("report", "-i", path, "--sort", "sym")["events"][0]["rows"]
        assert rows[0]["sym"] == "rebuild_index"
    assert len({cause(path)["time_ns"] for path in files}) == 5


def test_no_fault_gives_no_snapshot():
    record("--span", REQUEST_SPAN, "--trigger", "req > 5s", "--cooldown", "0", "--", INCIDENTS, "serve", 0)
    assert snapshots() == [] and samples_of("perf.data", "span:req") == 100


def test_a_hang_is_caught_while_it_lasts_and_only_once(background):
    recorder = background.record("--window", "2s", "--span", REQUEST_SPAN, "--trigger", "req > 100ms",
                                 "--cooldown", "0", "--max-wait", "200ms", "--", INCIDENTS, "hang")
    [path] = recorder.wait_for(snapshots, "a snapshot")
    found = cause(path)
    assert found["open"] and found["value"] >= 300 * MS
    assert samples_of(path, "span:req") == 1
    recorder.go_on()
    recorder.finish()
    assert snapshots() == [path]


def test_a_built_in_span_is_recorded_for_its_rule_and_a_condition_selects():
    record("--trigger", 'offcpu > 200ms if @comm == "sleep"', "--cooldown", "0", "--", "sh", "-c", "sleep 0.3; true")
    causes = [cause(path) for path in snapshots()]  # The shell waited as long. A busy machine adds waits for a CPU.
    assert causes and all(found["detail"].startswith("sleep") and found["value"] > 200 * MS for found in causes)


@pytest.mark.parametrize("result, count", [(0, 0), (1, 1)])
def test_a_condition_on_the_result_waits_for_the_end_of_the_span(background, result, count):
    recorder = background.record("--window", "1m", "--trigger", f'syscall > 50ms if name == "read" && ret == {result}',
                                 "--trigger", 'syscall > 100ms if name == "read"', "--max-wait", "0",
                                 "--cooldown", "1h", "--", INCIDENTS, "hang")
    recorder.wait_for(snapshots, "the read to be overdue")
    recorder.go_on()
    recorder.finish()
    assert [found["open"] for found in map(cause, snapshots()) if "ret" in found["rule"]] == [False] * count


def test_an_event_fires_when_its_condition_holds():
    record("--trigger", f"{SEEK} if offset % 40 == 0 && offset > 0", "--cooldown", "0", "--",
           INCIDENTS, "seek", 100, 1000)
    assert [cause(path)["value"] for path in snapshots()] == [40, 80]
    for path in snapshots():
        assert samples_of(path, SEEK) >= cause(path)["value"]
    assert f"{SEEK} if offset" in perfreel("info", "-i", snapshots()[0]).stdout


@pytest.mark.parametrize("reader", ["perf", "perf-new"])
def test_stock_perf_reads_a_snapshot_with_its_cause(reader):
    record("-g", "--trigger", f"{SEEK} if offset == 7", "--", INCIDENTS, "seek", 7)
    arguments = ("script", "-i", *snapshots(), "-F", "event")
    events = (perf(*arguments) if reader == "perf" else run(peer(reader), *arguments)).stdout.split()
    assert (events.count(f"{SEEK}:"), events.count("perfreel:trigger:")) == (7, 1)


def test_switch_output_event_has_the_scope_of_the_command_and_is_recorded(background):
    background.run(INCIDENTS, "seek", 10**9, 1000)
    recorder = background.record("--switch-output-event", SEEK, "--",
                                 "sh", "-c", f"for turn in 1 2 3; do LINGER=1 {INCIDENTS} seek 1; done")
    for count in (1, 2, 3):
        recorder.wait_for(lambda: len(snapshots()) == count, "the next file")
        recorder.go_on()
    recorder.finish()
    assert [samples_of(path, SEEK) for path in snapshots()] == [1, 1, 1, 0]


def test_after_keeps_recording_past_the_trigger(background):
    recorder = background.record("--window", "1s", "--trigger", f"{SEEK} if offset == 1", "--after", "400ms", "--",
                                 INCIDENTS, "seek", 10**9, 5000)
    [path] = recorder.wait_for(snapshots, "a snapshot")
    [only] = info(path)["inputs"]
    assert only["coverage"]["end_ns"] - cause(path)["time_ns"] >= 400 * MS and samples_of(path, SEEK) > 1


def test_a_snapshot_that_still_waits_is_finished_at_exit():
    record("--no-final-snapshot", "--trigger", SEEK, "--after", "1h", "--", INCIDENTS, "seek", 5)
    [path] = snapshots()
    assert samples_of(path, SEEK) == 5 and not Path("perf.data").exists()


def test_a_cooldown_bounds_a_storm_and_the_rest_are_counted(background):
    recorder = background.record("--window", "1s", "--trigger", SEEK, "--cooldown", "250ms", "--max-per-hour", "0",
                                 "--", INCIDENTS, "seek", 1000, 700, env={"LINGER": "1"})
    until(lambda: status()["recorders"][0]["triggers"][0]["fired"] == 1000, "all firings")
    held_back = status()["recorders"][0]["triggers"][0]["held_back"]
    recorder.go_on()
    recorder.finish()
    causes = [cause(path) for path in snapshots()]
    assert len(causes) >= 3 and len(causes) + held_back == 1000
    assert all(b["time_ns"] - a["time_ns"] >= 250 * MS for a, b in zip(causes, causes[1:]))
    assert 0 < sum(found["held_back"] for found in causes) <= held_back
    assert f"{held_back} held back by --cooldown" in recorder.messages


def test_the_hourly_cap_holds_back_the_rest():
    done = record("--trigger", SEEK, "--cooldown", "0", "--max-per-hour", "3", "--", INCIDENTS, "seek", 20)
    assert len(snapshots()) == 3 and "17 held back by --max-per-hour" in done.stderr


@pytest.mark.parametrize("count, expected", [(1001, 1), (1000, 0)])
def test_a_rate_fires_only_above_its_threshold(count, expected):
    record("--trigger", f"rate({SEEK}) > 500/s over 2s", "--", INCIDENTS, "seek", count)
    assert [cause(path)["kind"] for path in snapshots()] == ["rate"] * expected


def test_a_rate_fires_when_events_stop(background):
    recorder = background.record("--window", "1s", "--trigger", f"rate({SEEK}) < 1/s over 300ms", "--cooldown", "1h",
                                 "--", INCIDENTS, "seek", 0, env={"LINGER": "1"})
    [path] = recorder.wait_for(snapshots, "a snapshot")
    assert (cause(path)["value"], cause(path)["unit"]) == (0, "per_second")


ENDINGS = [(("signal", 11), 139, [("signal", 11)]), (("exit", 3), 3, [("status", 3)]), (("exit", 0), 0, [])]


@pytest.mark.parametrize("ending, code, expected", ENDINGS)
def test_a_command_that_fails_fires(ending, code, expected):
    record("--trigger", "exit", "--", INCIDENTS, *ending, status=code)
    assert [(cause(path)["unit"], cause(path)["value"]) for path in snapshots()] == expected


@pytest.mark.parametrize("ending, code, expected", ENDINGS)
@pytest.mark.parametrize("rule", ["exit", "exit(incid*)"])
def test_an_attached_process_that_fails_fires(background, rule, ending, code, expected):
    victim = background.run(INCIDENTS, *ending, env={"WAIT": "1"})
    victim.wait_for(lambda: "ready" in victim.messages, "it was ready")
    recorder = background.record("--window", "1s", "--trigger", rule, "-p", victim.pid)
    victim.go_on()
    recorder.finish()
    assert [(cause(path)["unit"], cause(path)["value"], cause(path)["pid"]) for path in snapshots()] == \
        [(*found, victim.pid) for found in expected]


def test_cpu_pressure_of_the_system_fires(background):
    if not Path("/proc/pressure/cpu").exists():
        pytest.skip("this kernel reports no pressure")
    recorder = background.record("--window", "1s", "--trigger", "pressure(cpu) > 0.1% over 200ms", "--cooldown", "1h",
                                 "--", INCIDENTS, "hang")
    one_cpu = {min(os.sched_getaffinity(0))}
    for _ in range(2):
        background.run(INCIDENTS, "spin", 60_000, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    [path] = recorder.wait_for(snapshots, "a snapshot")
    assert cause(path)["kind"] == "pressure" and cause(path)["value"] > 1000


@pytest.mark.parametrize("resource", ["memory", "io"])
def test_pressure_of_a_cgroup_fires_on_the_line_that_was_named(background, resource):
    def stall(some, full):
        Path("next").write_text(f"some avg10=0.00 total={some}\nfull avg10=0.00 total={full}\n")
        os.rename("next", f"{resource}.pressure")

    def fired():
        return [row["fired"] for row in status()["recorders"][0]["triggers"]]
    stall(5_000_000, 5_000_000)
    rules = [f"--trigger=pressure({resource} {line}, {Path.cwd()}) > 10% over 10s" for line in ("some", "full")]
    recorder = background.record("--window", "1s", *rules, "--", INCIDENTS, "hang")
    stall(8_000_000, 5_900_000)
    [path] = recorder.wait_for(snapshots, "a snapshot")
    assert fired() == [1, 0] and cause(path)["value"] == 300_000


def test_a_signal_and_a_command_are_causes_that_no_cooldown_holds_back(background):
    recorder = background.record("--window", "1s", "--trigger", "exit", "--cooldown", "1h", "--", INCIDENTS, "hang")
    for count in (1, 2):
        recorder.popen.send_signal(signal.SIGUSR2)
        recorder.wait_for(lambda: len(snapshots()) == count, "a snapshot")
    ctl("snapshot", "pager went off")
    assert [(cause(path)["kind"], cause(path)["detail"]) for path in snapshots()] == \
        [("signal", ""), ("signal", ""), ("control", "pager went off")]


def test_commands_can_be_put_under_the_cooldown(background):
    background.record("--window", "1s", "--trigger", "control", "--cooldown", "1h", "--", INCIDENTS, "hang")
    ctl("snapshot")
    assert "held back by --cooldown" in ctl("snapshot", status=1).stderr and len(snapshots()) == 1


def test_the_hook_gets_the_finished_path_and_the_cause():
    Path("hook.py").write_text("import json, os, shutil, sys\nshutil.copy(sys.argv[1], 'copy')\n"
                               "print(sys.argv[1:], *(f'{k}={v}' for k, v in os.environ.items()), sep='\\n', "
                               "file=open('seen', 'a'))\n")
    folder = Path("a b;$(touch bad)")
    folder.mkdir()
    rule = f"{SEEK} if offset == 2"
    record("-o", folder / "perf.data", "--trigger", rule, "--on-snapshot", f"{sys.executable} hook.py", "--",
           INCIDENTS, "seek", 3)
    [path], seen = snapshots(folder), Path("seen").read_text().splitlines()
    assert [line for line in seen if line.startswith("[")] == [str([str(path)])] and not Path("bad").exists()
    assert Path("copy").read_bytes() == path.read_bytes()
    seconds, nanoseconds = divmod(cause(path)["time_ns"], 10**9)
    assert {f"PERFREEL_TRIGGER={rule}", "PERFREEL_TRIGGER_KIND=event", "PERFREEL_TRIGGER_VALUE=2",
            f"PERFREEL_TRIGGER_TIME={seconds}.{nanoseconds:09}"} <= set(seen)


@pytest.mark.parametrize("word", ["$1", "$PERFREEL_SNAPSHOT", "${PERFREEL_SNAPSHOT}"])
def test_a_hook_that_places_the_path_itself_gets_it_once(word):
    record("--trigger", "exit", "--on-snapshot", f'cp "{word}" copy', "--", INCIDENTS, "exit", 1, status=1)
    assert cause("copy")["detail"] in ("", "incidents")


def test_a_hook_that_hangs_holds_up_nothing(background):
    background.record("--window", "1s", "--on-snapshot", "sleep 600; true", "--hook-timeout", "300ms", "--",
                      INCIDENTS, "hang")
    ctl("snapshot")
    ctl("snapshot")
    until(lambda: status()["recorders"][0]["hook_failures"] == 2, "both hooks to be killed")
    until(lambda: "was killed after" in (status()["recorders"][0]["last_error"] or ""), "the error")


@pytest.mark.parametrize("rule, complaint", [
    ("nosuch > 1ms", "there is no span 'nosuch'"),
    ("offcpu > 100", "trigger 'offcpu > 100'"),
    (f"{SEEK} if ofset > 1", "offset"),
    ("pressure(cpu, no/such/group) > 1%", "no/such/group"),
])
def test_a_bad_rule_is_refused_before_the_command_runs(rule, complaint):
    done = record("--trigger", rule, "--", "touch", "ran", status=None)
    assert done.returncode in (1, 2) and complaint in done.stderr and not Path("ran").exists()


def test_a_snapshot_waits_for_the_victim_of_the_span_that_fired(background):
    os.mkfifo("holder"), os.mkfifo("victim")
    recorder = background.record("--window", "10s", "--span", REQUEST_SPAN, "--trigger", "req > 20ms", "--max-wait",
                                 "1m", "--", "sh", "-c",
                                 f"{INCIDENTS} hang <holder & {INCIDENTS} hang <victim; read line")

    def fired(count):
        return lambda: status()["recorders"][0]["triggers"][0]["fired"] == count
    with open("holder", "w") as holder:
        recorder.wait_for(fired(1), "the holder")
        with open("victim", "w"):
            recorder.wait_for(fired(2), "the victim")
            holder.close()
            time.sleep(0.3)
    [path] = recorder.wait_for(snapshots, "a snapshot")
    lines = perfreel("script", "-i", path, "-G", "--event", "span:req").stdout.splitlines()
    assert len(lines) == 2 and not any("open" in line.partition("span:req")[2] for line in lines), lines
    assert not cause(path)["open"]


@pytest.mark.parametrize("target", ["command", "attached", "one of two"])
def test_a_recorder_that_was_held_up_saves_the_window_before_the_death(background, target):
    need_recording()
    program, options = (INCIDENTS, "seek", 50), ("-e", SEEK, "--window", "200ms", "--trigger")
    environment = {"WAIT": "1"}
    if target == "command":
        if os.environ.get("PERFREEL_SANITIZE") == "thread":
            pytest.skip("TSan adds a thread to the held command, which ends before anything is recorded")
        recorder = victim = background.record(*options, "exit", "--", "sh", "-c", "read line; \"$@\"; exit 3", "sh",
                                              *program)
        [pid] = map(int, Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split())
    else:
        victim = background.run("sh", "-c", "read line; \"$@\"; exit 3", "sh", *program)
        pid, other = victim.pid, background.run(*program, env=environment)
        pids = pid if target == "attached" else f"{pid},{other.pid}"
        recorder = background.record(*options, f"exit({pid})", "-p", pids)
    os.kill(recorder.pid, signal.SIGSTOP)
    before = time.monotonic_ns()
    victim.go_on()
    until(lambda: not is_alive(pid), "the death")
    after = time.monotonic_ns()
    time.sleep(0.7)
    os.kill(recorder.pid, signal.SIGCONT)
    [path] = until(snapshots, "a snapshot")
    assert before < cause(path)["time_ns"] < after and cause(path)["value"] == 3
    if target != "one of two":
        recorder.finish(3 if target == "command" else 0)
    for saved in [path] if target == "one of two" else [path, "perf.data"]:
        assert samples_of(saved, SEEK) == 50 or after - before > 200 * MS


def test_wall_clock_times_are_right_in_a_time_namespace():
    need_recording()
    shifted = (need("unshare"), "--time", "--monotonic", "86400", "--boottime", "86400", "--kill-child")
    if run(*shifted, "true", status=None).returncode:
        pytest.skip("cannot make a time namespace")
    for output, window in ("window", ("--window", "1s")), ("rotated", ()):
        before = time.time()
        twice = f"{INCIDENTS} seek 1; until [ -e {output}/perf.data.* ]; do sleep 0.01; done; {INCIDENTS} seek 1"
        run(*shifted, PERFREEL, "record", "-N", "-o", f"{output}/perf.data", *window, "--trigger", SEEK,
            "--cooldown", "0", "--", "sh", "-c", twice)
        texts = [perfreel("info", "-i", path).stdout.partition("Triggers")[2] for path in snapshots(output)]
        times = [datetime.fromisoformat(found + "+00:00").timestamp()
                 for text in texts for found in re.findall(r"\d+-\d+-\d+T\d+:\d+:\d+\.\d{6}", text)]
        assert len(texts) >= 2 and len(times) >= 2 and all(before < when < time.time() for when in times)
