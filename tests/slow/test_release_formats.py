"""Whatever the last release stored opens whole. It writes each format here, and both builds read it."""
import json
import shutil
from pathlib import Path

import pytest

from harness import need_recording, perfreel, perfreel_json, run, workload
from recorder import LSEEK, Recorder, stamped, wait_until
from release import release_perfreel, released

FIELDS = ("-F", "comm,pid,tid,time,period,event,ip", "--ns")
CALLS = 2000


@pytest.fixture(autouse=True)
def may_record():
    need_recording()


def old_recorder(*arguments):
    return Recorder(*arguments, program=release_perfreel())


def same_text(*arguments):
    old = released(*arguments).stdout
    assert old and perfreel(*arguments).stdout == old
    return old


def same_keys(path, *keys):
    old, new = json.loads(released("info", "--json", path).stdout), perfreel_json("info", path)
    assert {key: new[key] for key in keys} == {key: old[key] for key in keys}
    return new


def functions(path):
    return {row["sym"] for event in perfreel_json("report", "-i", path)["events"] for row in event["rows"]}


@pytest.mark.parametrize("form", ["-o out", "-z -o out", "--threads -o out", "-o - >out"])
def test_every_form_of_file(form):
    run("sh", "-c", f"{release_perfreel()} record -e {LSEEK} -g {form} -- {workload('numbered')} {CALLS}")
    assert same_text("script", "-i", "out", "-F", "trace").count("fd: 0xffffffff") == CALLS
    same_text("script", "-i", "out", *FIELDS)
    same_text("script", "-i", "out", "--time", "50%,100%", *FIELDS)  # By the time index, where there is one.
    assert same_keys("out", "samples", "lost", "complete")["complete"]


def test_a_snapshot_with_its_coverage_mark_and_trigger():
    with old_recorder("-e", LSEEK, "--window", "5s", "--no-final-snapshot", "--", workload("incidents"), "seek", 10**9,
                      1000) as recorder:
        wait_until(lambda: released("ctl", "mark", "deploy started", status=None).returncode == 0, "the socket")
        released("ctl", "snapshot")  # One that a signal asks for has no trigger.
        wait_until(lambda: recorder.dumps, "the snapshot")
        first, second = recorder.dumps[0], recorder.snapshot()
        recorder.stop()
    same_text("script", "-i", first, *FIELDS)
    old, new = json.loads(released("info", "--json", first).stdout), perfreel_json("info", first)
    assert old["inputs"][0]["coverage"].items() <= new["inputs"][0]["coverage"].items()
    assert len(old["marks"]) == len(old["triggers"]) == 1
    for kind in ("marks", "triggers"):
        assert old[kind][0].items() <= new[kind][0].items()
    assert "deploy started" in same_text("script", "-i", first, "--event", "perfreel:*")
    same_text("script", "-i", first, "-i", second, *FIELDS)  # The recorder's id makes the overlap count once.


@pytest.mark.parametrize("span", ["offcpu", "wakeup", "syscall", "req"])
def test_stored_spans(span):
    shutil.copy(workload("incidents"), "server")
    definition = "req = uprobe:./server:handle -> uretprobe:./server:handle" if span == "req" else span
    released("record", "-g", "--span", definition, "-o", "all.data", "--", "./server", "serve", 20)
    released("cut", "all.data", "--event", f"span:{span}", "-o", "perf.data")
    same_text("script", *FIELDS)
    for path in ("all.data", "perf.data"):
        old, new = (json.loads(reader("latency", "--json", "--span", span, "-i", path).stdout)["spans"][0]
                    for reader in (released, perfreel))
        assert old["count"] and (new["count"], new["total_ns"]) == (old["count"], old["total_ns"])


@pytest.mark.parametrize("compression", [(), ("-z",)])
def test_a_spool_left_by_a_kill(compression):
    options = ("-e", LSEEK, "--window", "20s", "--spool", "spool")
    with old_recorder(*options, *compression, "--", workload("incidents"), "seek", 10**9, 1000):
        wait_until(lambda: "lseek" in run("sh", "-c", f"{release_perfreel()} repair spool -o - | "
                                          f"{release_perfreel()} script -i -", status=None).stdout, "the spool")
    released("repair", "spool", "-o", "old.data")
    expected = released("script", "-i", "old.data", *FIELDS).stdout
    perfreel("repair", "spool", "-o", "new.data")
    assert perfreel("script", "-i", "new.data", *FIELDS).stdout == expected
    perfreel("record", *options, "--no-final-snapshot", "--", "true")
    [recovered] = stamped()
    assert perfreel("script", "-i", recovered, *FIELDS).stdout == expected


def test_the_cache_and_a_bundle_name_a_deleted_program():
    shutil.copy(workload("incidents"), "server")
    released("record", "-e", "cpu-clock", "--", "./server", "spin", 200)
    released("archive", "perf.data", "-o", "bundle.data")
    Path("server").unlink()
    assert "rebuild_index" in functions("perf.data")
    shutil.rmtree(".debug")
    assert "rebuild_index" not in functions("perf.data") and "rebuild_index" in functions("bundle.data")


def test_retention_still_knows_its_files():
    command = ("record", "-N", "-e", LSEEK, "--switch-output=100K")
    released(*command, "--", workload("numbered"), 10_000)
    old = stamped()
    assert len(old) > 2
    perfreel(*command, "--switch-max-files=2", "--", workload("numbered"), 10_000)
    assert len(stamped()) == 2 and set(old).isdisjoint(stamped())
