"""Recording through kills, full, failing and stalled disks, and lost records. Threaded test."""
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import need, need_recording, perfreel, perfreel_json, workload
from recorder import (LSEEK, ChurnLog, Recorder, faulty_disk, lseek_numbers, lseek_numbers_by_perf, numbers_in_hand,
                      stamped, wait_until)

__all__ = ["faulty_disk"]
CLOCK = ("-e", "cpu-clock", "-F", "2000")
FOREVER = 10**9


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


@pytest.fixture
def small_disk():
    """The folder "disk" is a tmpfs of 4 MiB, in a mount namespace that ends with the test."""
    Path("mount").mkdir()
    setup = "mount -t tmpfs -o size=4M small mount && cd mount && echo ready && exec cat"
    with subprocess.Popen([need("unshare"), "-m", "sh", "-c", setup], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine does not allow mounts")
        Path("disk").symlink_to(f"/proc/{holder.pid}/cwd")
        yield


def fill_disk():
    with open("disk/ballast", "wb", buffering=0) as ballast, pytest.raises(OSError):
        while True:
            ballast.write(bytes(65536))


def count_in(text, pattern):
    return int(re.search(pattern + r" ([\d,]+) ", text)[1].replace(",", ""))


def expect_every_call_kept_or_counted(recorder, paths):
    numbers = [number for path in paths for number in lseek_numbers(path)]
    assert numbers == sorted(set(numbers)) and numbers[0] == 0
    dropped = count_in(recorder.messages, "dropped")
    assert "to full rings" not in recorder.messages
    assert dropped > 0 and len(numbers) + dropped == numbers[-1] + 1
    assert sum(perfreel_json("info", path)["lost"] for path in paths) == dropped


@pytest.mark.parametrize("form", [(), ("-z",), ("--threads",), ("--switch-output=100K",)], ids=str)
def test_after_sigkill_at_any_moment_stock_perf_reads_what_was_written(form):
    with Recorder("-e", LSEEK, *form, "--", workload("numbered"), FOREVER, 20_000) as recorder:
        recorder.wait_until_running()
        wait_until(lambda: stamped() or re.search('"samples": *[1-9]', perfreel("info", "--json", status=None).stdout),
                   "samples")
        time.sleep(random.random() * 0.4)
        recorder.kill()
    paths = stamped() + [path for path in [Path("perf.data")] if path.exists() and path.stat().st_size]
    numbers = [number for path in paths for number in lseek_numbers_by_perf(path)]
    if "--threads" in form:  # Each file of a directory ends where its own last write did.
        assert numbers and numbers == sorted(set(numbers))
    else:
        assert numbers and numbers == list(range(len(numbers)))


def test_the_file_in_hand_is_at_most_a_second_behind():
    with Recorder(*CLOCK, "--", workload("churn"), 60) as recorder:
        wait_until(lambda: Path("log").stat().st_size, "the workload")
        time.sleep(1.2)
        recorder.kill()
    log = ChurnLog()
    assert log.check("perf.data")[0][-1][2] > log.last_time - 1e9


def test_a_restart_keeps_the_file_of_a_killed_recorder():
    with Recorder("-e", LSEEK, "--switch-output", "--", workload("numbered"), FOREVER, 20_000) as recorder:
        wait_until(lambda: numbers_in_hand(), "samples")
        recorder.kill()
    left = lseek_numbers("perf.data")
    perfreel("record", *CLOCK, "--switch-output", "--", "true")
    assert len(stamped()) == 2 and lseek_numbers(stamped()[0]) == left


@pytest.mark.parametrize("rotation", [("--switch-output=256K",), ()], ids=str)
def test_a_full_disk_keeps_the_finished_files_and_recording_resumes(small_disk, rotation):
    output = "disk/perf.data"
    with Recorder("-e", LSEEK, *rotation, "-o", output, "--", workload("numbered"), FOREVER, 3000) as recorder:
        wait_until(lambda: recorder.dumps if rotation else numbers_in_hand(output), "samples")
        finished = {path: path.read_bytes() for path in recorder.dumps}
        fill_disk()
        recorder.wait_for("No space left")
        time.sleep(0.6)
        assert all(path.read_bytes() == content for path, content in finished.items())
        Path("disk/ballast").unlink()
        recorder.wait_for("perfreel: writing")
        wait_until(lambda: numbers_in_hand(output), "more samples")
        recorder.stop()
    paths = stamped(output) + ([] if rotation else [Path(output)])
    expect_every_call_kept_or_counted(recorder, paths)
    assert all(lseek_numbers_by_perf(path) == lseek_numbers(path) for path in paths)


@pytest.mark.parametrize("naming", [(), ("--timestamp-filename",)])
def test_a_disk_that_stays_full_is_a_failure_with_a_readable_file(small_disk, naming):
    done = perfreel("record", "-e", LSEEK, *naming, "-o", "disk/out", "--", workload("numbered"), 100_000, 200_000,
                    status=1)
    [path] = stamped("disk/out") if naming else ["disk/out"]
    numbers = lseek_numbers_by_perf(path)
    assert len(numbers) > 20_000 and numbers == list(range(len(numbers)))
    assert len(numbers) + count_in(done.stderr, "dropped") == 100_000
    info = perfreel_json("info", path)
    assert not info["complete"] and info["lost"] == 100_000 - len(numbers)


def test_retention_keeps_a_small_disk_from_filling(small_disk):
    done = perfreel("record", "-e", LSEEK, "-o", "disk/out", "--switch-output=256K", "--switch-max-size=1M", "--",
                    workload("numbered"), 60_000, 50_000)
    assert "dropped" not in done.stderr and lseek_numbers(stamped("disk/out")[-1])[-1] == 59_999


def test_a_snapshot_that_finds_the_disk_full_leaves_nothing_and_the_window_whole(small_disk):
    with Recorder("-e", LSEEK, "--window", "1m", "--spool", "disk/spool", "-o", "disk/out", "--", workload("numbered"),
                  FOREVER, 1000) as recorder:
        recorder.wait_until_running()
        fill_disk()
        recorder.process.send_signal(signal.SIGUSR2)
        recorder.wait_for("a snapshot failed")
        recorder.wait_for("kept in memory")
        assert sorted(os.listdir("disk")) == ["ballast", "spool"]
        Path("disk/ballast").unlink()
        saved = lseek_numbers(recorder.snapshot())
        assert saved and saved == list(range(len(saved)))

        def spool_has_caught_up():
            perfreel("repair", "disk/spool", "-o", "spooled", status=None)
            return Path("spooled").exists() and lseek_numbers("spooled")[:len(saved)] == saved
        wait_until(spool_has_caught_up, "the spool")


def test_a_failing_disk_is_outlasted(faulty_disk):
    with Recorder("-e", LSEEK, "--switch-output=200K", "-o", "disk/out", "--", workload("numbered"), FOREVER, 5000,
                  env=faulty_disk) as recorder:
        wait_until(lambda: recorder.dumps, "a file")
        Path("fail").touch()
        recorder.wait_for("Input/output error")
        time.sleep(0.7)
        Path("fail").unlink()
        recorder.wait_for("perfreel: writing")
        count = len(recorder.dumps)
        wait_until(lambda: len(recorder.dumps) > count, "another file")
        recorder.stop()
    assert all(lseek_numbers(path) for path in stamped("disk/out")[:-1])
    expect_every_call_kept_or_counted(recorder, stamped("disk/out"))


def test_a_short_stall_costs_nothing(faulty_disk):
    with Recorder("-e", LSEEK, "--switch-output=1M", "-o", "disk/out", "--", "sh", "-c",
                  f"touch stall; {workload('numbered')} 200000 300000; rm stall", env=faulty_disk) as recorder:
        recorder.wait()
    assert [number for path in stamped("disk/out") for number in lseek_numbers(path)] == list(range(200_000))


def test_a_long_stall_is_bounded_and_counted(faulty_disk):
    with Recorder("-e", LSEEK, "--budget", "1M", "-o", "disk/out", "--", workload("numbered"), FOREVER, 20_000,
                  env=faulty_disk) as recorder:
        recorder.wait_until_running()
        Path("stall").touch()
        recorder.wait_for("behind")
        time.sleep(0.3)
        Path("stall").unlink()
        wait_until(lambda: Path("disk/out").stat().st_size > 2 << 20, "recording to resume")
        recorder.stop()
    expect_every_call_kept_or_counted(recorder, ["disk/out"])


def test_names_are_right_after_a_long_stall(faulty_disk):
    with Recorder("-e", "cpu-clock", "-F", "5000", "-g", "--budget", "256K", "-o", "disk/out", "--", workload("churn"),
                  60, env=faulty_disk) as recorder:
        recorder.wait_until_running()
        Path("stall").touch()
        recorder.wait_for("behind")
        resumed = time.monotonic_ns()
        Path("stall").unlink()
        time.sleep(1)
        recorder.stop()
    samples, confirmed = ChurnLog().check("disk/out")
    assert confirmed and samples[-1][2] > resumed


def test_snapshots_behind_a_stalled_disk_are_refused_and_counted(faulty_disk):
    with Recorder("-e", LSEEK, "--overwrite", "--budget", "1M", "-m", "512K", "-o", "disk/out", "--",
                  workload("numbered"), FOREVER, 20_000, env=faulty_disk) as recorder:
        recorder.wait_until_running()

        def status():
            return perfreel_json("ctl", "status", "-p", recorder.process.pid)["recorders"][0]
        wait_until(lambda: status()["samples"] > 1000, "samples")
        Path("stall").touch()
        requests = 0
        while "refused" not in recorder.messages:
            recorder.process.send_signal(signal.SIGUSR2)
            requests += 1
            # Signals that arrive together count as one.
            wait_until(lambda: sum(rule["fired"] for rule in status()["triggers"]) == requests, "the request")
            time.sleep(0.2)
        Path("stall").unlink()
        recorder.stop()
    refused = int(re.search(r"(\d+) snapshots failed or were refused", recorder.messages)[1])
    assert refused and stamped("disk/out") and len(stamped("disk/out")) + refused == requests
    for numbers in map(lseek_numbers, stamped("disk/out")):
        assert numbers and numbers == list(range(numbers[0], numbers[-1] + 1))


def test_losses_are_counted_by_cpu_stored_and_explained():
    count = 50_000
    command = f"kill -STOP $PPID; {workload('numbered')} {count}; kill -CONT $PPID"
    done = perfreel("record", "-e", LSEEK, "-m", "64K", "--", "sh", "-c", command)
    lost = count_in(done.stderr, "lost")
    by_cpu = [int(number.replace(",", "")) for number in re.findall(r"CPU \d+: ([\d,]*\d)", done.stderr)]
    assert lost > count / 2 and lost + len(lseek_numbers("perf.data")) == count
    assert sum(by_cpu) == lost == perfreel_json("info")["lost"] and "-m 256K" in done.stderr
