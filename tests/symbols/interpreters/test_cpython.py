"""Threaded test: the system's CPython shows its own functions between the native frames."""
import re
import shutil
import struct
from pathlib import Path

import pytest

from harness import perf, perfreel, run
from programs import in_container, perfreel_record
from python_frames import (RECORD, SCRIPT, all_stacks, chain_to, check_blocked, check_calls_are_not_torn,
                           check_running, own_stacks)
from recorder import stamped

PYTHON = Path("/usr/bin/python3").resolve()
pytestmark = pytest.mark.skipif(not re.fullmatch(r"python3\.1[1-4]", PYTHON.name), reason="needs CPython 3.11 to 3.14")


@pytest.mark.parametrize("scene", ["spin", "thread", "fork"])
def test_a_running_thread_has_its_functions_files_and_lines(scene):
    check_running([PYTHON], scene)


def test_a_process_in_a_container_has_them():
    check_running(["sh", "-c", in_container(f"exec {PYTHON} {SCRIPT} thread")], "thread")


def test_a_thread_that_was_blocked_before_the_recording_has_them():
    check_blocked([PYTHON])
    assert " in nap" in perfreel("explain", "perf.data").stdout.splitlines()[0]


def test_calls_that_change_during_the_reading_keep_their_true_callers():
    check_calls_are_not_torn([PYTHON])


def test_perf_reads_the_file_and_shows_each_function_as_a_file_name():
    check_running([PYTHON])
    done = perf("script", "-F", "tid,ip,sym,dso", "--no-inline")
    assert done.stdout.count("\n\n") == perfreel("script", "-F", "tid,ip,sym,dso").stdout.count("\n\n")
    assert f"([python] {SCRIPT}:spin)" in done.stdout and not done.stderr


def test_each_rotated_file_names_its_own_frames():
    perfreel_record(*RECORD, "--switch-output=200ms", "--", PYTHON, SCRIPT, "spin", "0.6")
    assert sum(chain_to("spin") in own_stacks(path) for path in stamped()) >= 2
    for path in stamped():
        assert not re.search(r"^\t *70\w{14} \[unknown]", perfreel("script", "-i", path).stdout, re.M)


def test_an_unknown_version_gets_native_frames_and_one_line():
    version = int(run(PYTHON, "-c", "import sys; print(sys.hexversion)").stdout)
    shutil.copy(PYTHON, "python3")
    Path("python3").write_bytes(PYTHON.read_bytes().replace(struct.pack("=Q", version), struct.pack("=Q", 0x036300f0)))
    notes = perfreel_record(*RECORD, "--", "sh", "-c", f"./python3 {SCRIPT} spin 0.1; ./python3 {SCRIPT} spin 0.1")
    assert notes.stderr.count("native frames only") == 1 and not own_stacks()
    assert any("_PyEval_EvalFrameDefault" in stack for stack in all_stacks())
