"""A probe goes on the file that the target runs, by every name that report has, and leaves nothing. Threaded test."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from exports import export, json_rows
from harness import PERFREEL, need, perfreel, run, workload
from probing import need_uprobes
from programs import build, in_container
from running import background, until  # noqa: F401
from sampled import samples

TASKS = 5


@pytest.fixture(autouse=True)
def program():
    need_uprobes()
    shutil.copy(workload("probed"), "app")


def hits_in(target, probe):
    """The target is `probed wait`. The recorded command lets it go, and lasts as long as it does."""
    script = f"echo >/proc/{target.pid}/fd/0; cat /proc/{os.getpid()}/fd/{target.stdout.fileno()}"
    perfreel("record", "-N", "-e", probe, "-p", target.pid, "--", "sh", "-c", script)
    return len(samples())


def waiting(*command):
    target = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert target.stdout.readline() == b"ready\n"
    return target


def other_build(path):
    return build(path, "-O0", "-pthread", source="../workloads/probed.c")


@pytest.mark.parametrize("name", ["./app", "app"])
def test_the_file_in_the_targets_mount_namespace_is_probed(name):
    in_container("true")
    other_build("inside")
    with waiting("unshare", "-m", "sh", "-c", "mount --bind inside app && exec ./app wait 10") as target:
        assert hits_in(target, f"uretprobe:{name}:handle") == 10 * TASKS


def test_a_file_that_was_replaced_since_the_start_is_probed_and_so_is_the_new_one():
    with waiting("./app", "wait", "10") as target:
        other_build("new").rename("app")  # The target's last child executes this one.
        assert hits_in(target, "uretprobe:./app:handle") == 10 * TASKS


def test_recording_all_tasks_finds_a_replaced_file_that_one_still_runs():
    with waiting("./app", "forever") as target:
        other_build("new").rename("app")
        perfreel("record", "-N", "-a", "-e", "uprobe:./app:handle", "--", "sh", "-c", "./app alone 2; sleep 0.2")
    rows = json_rows(export("jsonl"))
    assert sum(row["pid"] != target.pid for row in rows) == 2 and len(rows) > 2


@pytest.mark.parametrize("deploy", ["mv", "cp"])
def test_a_probe_follows_a_deploy_while_it_records(background, deploy):  # noqa: F811
    other_build("new")
    script = f"./app alone 3 && {deploy} new app && ./app alone 0 && read go && ./app alone 4"
    recorder = background.run(PERFREEL, "record", "-N", "-e", "uretprobe:./app:handle", "--", "sh", "-c", script)
    recorder.wait_for(lambda: "is planted in a new" in recorder.messages, "it found the new file")
    recorder.go_on()
    recorder.finish()
    assert len(samples()) == 7


@pytest.mark.parametrize("option", ["--add-gnu-debuglink=app.debug", "--add-section=.gnu_debugdata=mini.xz"])
def test_functions_are_found_in_debug_links_and_mini_debug_info(option):
    run(need("objcopy"), "--only-keep-debug", "app", "app.debug")
    Path("mini.xz").write_bytes(run(need("xz"), "-0", "-c", "app.debug", text=False).stdout)
    run("objcopy", "--strip-all", option, "app")
    perfreel("record", "-N", "-e", "uretprobe:./app:handle,uprobe:./app:getppid@plt", "--", "./app", "alone", 3)
    assert [row["function"] for row in json_rows(export("jsonl"))] == ["getppid@plt", "handle"] * 3


def test_a_name_that_demangles_without_end_is_not_waited_for():
    bomb = "_Z1f1AI1BS0_E" + "".join(f"S_IS{level}_S{level}_E" for level in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    bomb = bomb.replace("_Z1f", "_Z1fI", 1) + "Evv"
    run(need("objcopy"), "--redefine-sym", f"serve={bomb}", "app")
    assert max(map(len, perfreel("list", "--raw-dump", "uprobe:./app", timeout=30).stdout.split("\n"))) < 70_000


def definitions_of(pid):
    script = "mkdir -p tracefs && mount -t tracefs none tracefs && cat tracefs/uprobe_events"
    lines = run("unshare", "-m", "sh", "-c", script).stdout.splitlines()
    return [line for line in lines if f":perfreel_{pid}_" in line]


def test_the_next_start_removes_what_a_killed_recorder_left_and_nothing_else(background):  # noqa: F811
    in_container("true")
    killed, living = (background.record("--window", "1s", "-e", "uprobe:./app:handle", "-o", name, "--", "cat")
                      for name in "ab")
    assert definitions_of(killed.pid)
    killed.popen.send_signal(signal.SIGKILL)
    killed.popen.wait()
    # A recorder in another pid namespace cannot tell by /proc which of the two lives.
    sweep = ["unshare", "-mpf", "--mount-proc", PERFREEL, "record", "-N", "-e", "dummy", "--", "true"]
    until(lambda: run(*sweep) and not definitions_of(killed.pid), "the definitions to go")
    assert definitions_of(living.pid)
    living.stop()
    assert not definitions_of(living.pid)
