"""A recording counts as complete only if its writer finished it, and all of it is there."""
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import corpus, need_recording, perf, perfreel, perfreel_json, workload
from perfdata import Recording
from recorder import Recorder, wait_until

CARRIER = 80  # The size of each of the two records that end a pipe.


def source(count=300):
    made = Recording()
    made.comm(1, 1, "app")
    for number in range(count):
        made.sample(1000 + number, cpu=2 * (number % 3))
    return made.save("source")


def expect_incomplete(*arguments, **options):
    assert not perfreel_json("info", *arguments, **options)["complete"]
    return perfreel("script", "--strict", *arguments, status=1, **options).stderr


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_a_pipe_that_lacks_its_end_is_unfinished(options):
    perfreel("cut", source(), "--pipe", *options, "-o", "whole")
    assert perfreel_json("info", "--strict", "whole")["complete"]
    assert len(perf("script", "-F", "time", "-i", "whole").stdout.splitlines()) == 300
    Path("short").write_bytes(Path("whole").read_bytes()[:-CARRIER])
    assert "never finished" in expect_incomplete("short")
    assert perfreel_json("info", "short")["samples"] == 300
    done = perfreel("script", "--strict", "-", input=Path("short").read_bytes(), text=False, status=1)
    assert b"never finished" in done.stderr
    perfreel("repair", "short", "-o", "repaired")
    assert perfreel_json("info", "--strict", "repaired")["samples"] == 300


@pytest.mark.parametrize("options", [[], ["-z"], ["--threads"]])
def test_the_output_of_a_killed_recorder_is_unfinished(options):
    need_recording()
    with Recorder("-e", "cpu-clock", *options, "-o", "out", "--", workload("numbered"), 20_000, 5000) as recorder:
        wait_until(lambda: perfreel("script", "out", status=None).stdout, "samples")
        recorder.process.send_signal(signal.SIGKILL)
        recorder.process.wait()
    assert "never finished" in expect_incomplete("out")


@pytest.mark.parametrize("number", [0, 2, 4])
def test_a_missing_file_of_our_directory_is_named(number):
    perfreel("cut", source(), "-o", "folder/")
    assert sorted(os.listdir("folder")) == ["data", "data.0", "data.2", "data.4"]
    assert perfreel_json("info", "--strict", "folder")["complete"]
    os.unlink(f"folder/data.{number}")
    assert f"data.{number} is missing" in expect_incomplete("folder")


def test_an_emptied_file_of_our_directory_is_named():
    perfreel("cut", source(), "-o", "folder/")
    os.truncate("folder/data.2", 0)
    assert "data.2" in expect_incomplete("folder")


@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_missing_file_of_perfs_directory_is_named(which):
    shutil.copytree(corpus("vm/threads.data"), "folder", copy_function=shutil.copyfile)
    os.chmod("folder", 0o700)
    assert perfreel_json("info", "--strict", "folder")["complete"]
    victim = sorted(Path("folder").glob("data.*"), key=lambda path: int(path.suffix[1:]))[which]
    victim.unlink()
    assert f"{victim.name} is missing" in expect_incomplete("folder")


@pytest.mark.parametrize("form", [[], ["--pipe"], ["--pipe", "-z"], ["--directory"]])
def test_overlapping_inputs_count_once_in_every_form(form):
    perfreel("cut", source(), "--time", ",70%", *form, "-o", "early")
    perfreel("cut", "source", "--time", "30%,", *form, "-o", "late")
    shutil.copy("source", "copy")
    for inputs in (["early", "late"], ["late", "source"], ["source", "copy"], ["source", "source"]):
        perfreel("merge", *inputs, "-o", "merged")
        assert perfreel_json("info", *inputs)["samples"] == perfreel_json("info", "merged")["samples"] == 300


@pytest.mark.parametrize("command", [["report"], ["script"], ["info"], ["cut", "-o", "out"]])
def test_a_time_outside_the_recording_is_told_its_range(command):
    warning = perfreel(*command, source(), "--time", "0.5,1").stderr
    assert "from 0.000001000 to 0.000001299" in warning and "+0.5s" in warning
    assert "outside" not in perfreel(*command, "source", "--time", "0,1").stderr
