"""Windows, their snapshots and their spools, on real rings. Threaded test."""
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import need_recording, perfreel, perfreel_json, workload
from recorder import ALL_CHURN_WORK, LSEEK, ChurnLog, Recorder, lseek_numbers, stamped, wait_until
from spandata import stored

CLOCK = ("-e", "cpu-clock", "-F", "2000")


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def has_run_for(seconds):
    lines = Path("log").read_text().splitlines()
    return len(lines) > 2 and int(lines[-2].split()[2]) - int(lines[0].split()[1]) > seconds * 1e9


def seconds_of(samples):
    return (samples[-1][2] - samples[0][2]) / 1e9


def test_snapshots_of_churn_cover_the_window_and_name_every_sample():
    window = 2
    with Recorder(*CLOCK, "-g", "--window", f"{window}s", "--no-final-snapshot", "--", "sh", "-c",
                  f"{workload('churn')} 60 & echo $! > pid; wait; touch dead; exec sleep 60") as recorder:
        wait_until(lambda: has_run_for(window + 0.5), "the window to fill")
        recorder.process.send_signal(signal.SIGUSR2)
        time.sleep(0.3)
        recorder.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: len(recorder.dumps) == 2, "two snapshots")
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        wait_until(Path("dead").exists, "the workload to die")
        recorder.snapshot()
        recorder.stop()
    assert len(stamped()) == 3 and not Path("perf.data").exists()
    log = ChurnLog()
    for path in stamped():
        samples, confirmed = log.check(path)
        assert 0.9 * window <= seconds_of(samples) <= window
        assert set(confirmed) == ALL_CHURN_WORK and sum(confirmed.values()) > len(samples) / 4


def test_the_last_window_goes_to_the_output_and_keeps_the_old_one():
    Path("perf.data").write_text("earlier")
    Path("log").write_text(perfreel("record", *CLOCK, "--window", "500ms", "--", workload("churn"), 1).stdout)
    samples, _ = ChurnLog().check("perf.data")
    assert 0.3 < seconds_of(samples) <= 0.5
    assert Path("perf.data.old").read_text() == "earlier" and not stamped()
    assert Path("perf.data").stat().st_mode & 0o777 == 0o600


def test_a_budget_that_shortens_the_window_is_told_and_stored():
    count = 200_000
    done = perfreel("record", "-e", LSEEK, "--window", "30s", "--budget", "4M", "--", workload("numbered"), count,
                    400_000)
    assert "shortens the window" in done.stderr and "as the budget holds no more" in done.stderr
    numbers = lseek_numbers("perf.data")
    assert 20_000 < len(numbers) < count / 2 and numbers == list(range(count - len(numbers), count))
    assert "budget" in perfreel("info").stdout


def test_compression_stretches_the_budget():
    count = 200_000
    perfreel("record", "-e", LSEEK, "-z", "--overwrite", "--budget", "12M", "--", workload("numbered"), count, 200_000)
    assert perfreel_json("info")["samples"] >= count


def test_overwrite_takes_perfs_command_line():
    with Recorder(*CLOCK, "--overwrite", "--tail-synthesize", "--switch-output", "--", workload("churn"),
                  60) as recorder:
        wait_until(lambda: has_run_for(0.2), "some work")
        first = recorder.snapshot()
        recorder.stop()
    assert recorder.dumps == stamped() and len(stamped()) == 2 and not Path("perf.data").exists()
    assert "budget" not in recorder.messages
    assert ChurnLog().check(first)[1]


@pytest.mark.parametrize("window", [("--overwrite",), ("--window", "1m")])
def test_a_size_keeps_the_newest_part_of_a_window(window):
    count, limit = 30_000, 300 * 1024
    perfreel("record", "-e", LSEEK, *window, "--switch-output=300K", "--",
             "sh", "-c", '"$@"; sleep 0.3', "sh", workload("numbered"), count, 100_000)
    [path] = stamped()
    numbers = lseek_numbers(path)
    assert limit / 4 < path.stat().st_size <= limit and numbers == list(range(count - len(numbers), count))


def test_a_running_process_is_named_from_proc():
    with open("churn.log", "w") as log:
        churn = subprocess.Popen([workload("churn"), "60"], stdout=log)
    try:
        wait_until(lambda: Path("churn.log").stat().st_size, "the workload")
        perfreel("record", *CLOCK, "-p", churn.pid, "--window", "5s", "--duration", "700ms")
    finally:
        churn.kill()
        churn.wait()
    assert {"parent_work", "red_work"} <= set(ChurnLog("churn.log").check("perf.data")[1])


@pytest.mark.parametrize("command", [(), ("--", "sleep", 600)])
def test_a_recorder_with_a_window_ends_with_its_process(command):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
        with Recorder(*CLOCK, "-p", target.pid, "--window", "5s", *command) as recorder:
            recorder.wait_until_running()
            target.stdin.close()
            target.wait()
            recorder.wait()
    assert perfreel_json("info")["complete"]


def kill_with_a_full_spool(*more):
    with Recorder(*CLOCK, *more, "--window", "1s", "--spool", "spool", "--", workload("churn"), 60) as recorder:
        wait_until(lambda: has_run_for(1.5 + random.random() / 10), "the window to fill")
        time.sleep(random.random() / 2)
        recorder.kill()
    return ChurnLog()


@pytest.mark.parametrize("more", [(), ("-z",)])
def test_repair_recovers_a_spooled_window_after_sigkill(more):
    log = kill_with_a_full_spool(*more)
    before = {path.name: path.read_bytes() for path in Path("spool").iterdir()}
    perfreel("repair", "spool", "-o", "saved.data")
    samples, confirmed = log.check("saved.data")
    assert 0.8 <= seconds_of(samples) <= 1 and set(confirmed) == ALL_CHURN_WORK
    assert samples[-1][2] > log.last_time - 1e9
    assert before == {path.name: path.read_bytes() for path in Path("spool").iterdir()}


def test_a_recovered_window_has_the_spans_that_were_open_at_the_kill():
    def waits():
        done = perfreel("repair", "spool", "-o", "saved.data", status=None)
        return [] if done.returncode else [span for span in stored("saved.data") if span.open_end]
    with Recorder("-N", "--span", "offcpu", "--window", "300ms", "--spool", "spool", "--", "sleep", 60) as recorder:
        wait_until(lambda: any(span.end - span.start > 600e6 for span in waits()), "a wait longer than the window")
        recorder.kill()
    [wait] = waits()
    assert abs(wait.period - 300e6) <= 1 and wait.stack and len(stored("saved.data")) == 1
    for edge in Path("spool").glob("spool.edge.*"):
        edge.write_bytes(edge.read_bytes()[:-8])
    assert not waits() and perfreel("repair", "spool", "-o", "saved.data")


def test_a_restart_saves_the_spool_and_damage_only_shortens_it():
    log = kill_with_a_full_spool()
    segments = [path for path in Path("spool").glob("spool.segment.*") if path.stat().st_size]
    segment = max(segments, key=lambda path: int(path.suffix[1:]))
    segment.write_bytes(segment.read_bytes()[:-9] + b"\xff" * 9)
    done = perfreel("record", *CLOCK, "--window", "1s", "--spool", "spool", "--", "true")
    assert "damaged" in done.stderr and "that the last run left" in done.stderr
    assert len(stamped()) == 1 and log.check(stamped()[0])[1]
    assert not list(Path("spool").iterdir())


def test_two_recorders_cannot_share_a_spool():
    with Recorder(*CLOCK, "--window", "1s", "--spool", "spool", "--", "sleep", 60) as recorder:
        recorder.wait_until_running()
        done = perfreel("record", *CLOCK, "--window", "1s", "--spool", "spool", "-o", "b", "--", "true", status=1)
        assert "another recorder" in done.stderr
        recorder.snapshot()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_snapshot_asked_for_just_before_the_end_is_finished(stop):
    with Recorder(*CLOCK, "--window", "5s", "--no-final-snapshot", "--", "sh", "-c", "echo; exec sleep 60") as recorder:
        wait_until(Path("log").read_text, "the command")
        for number in (signal.SIGSTOP, signal.SIGUSR2, stop, signal.SIGCONT):
            recorder.process.send_signal(number)
        recorder.wait()
    assert len(stamped()) == 1, recorder.messages
