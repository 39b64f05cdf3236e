"""Stalls that are made of many short waits for a file."""
import os

import pytest

from harness import need_recording, perfreel, run, workload
from planted import explain_stretch, hurry, played


@pytest.mark.parametrize("name, kind", [("disk", "disk"), ("page_fault", "page-fault")])
def test_a_wait_for_a_file_is_disk_or_page_fault(name, kind):
    need_recording()
    if run("stat", "-f", "-c", "%T", ".").stdout.strip() in ("tmpfs", "ramfs"):
        pytest.skip("the test's folder is not on a disk")
    done = perfreel("record", "--explain", "--", workload("causes"), name, env={**os.environ, "CAUSES_MS": "1500"},
                    preexec_fn=hurry)
    scene = played(done.stdout)[name]
    case = explain_stretch("perf.data", scene.victim, scene.start, scene.end)
    cause = next(cause for cause in case["causes"] if cause["kind"] not in ("running", "cpu-wait"))
    assert (cause["kind"], cause["tid"]) == (kind, scene.victim) and name in cause["stack"], case["summary"]
