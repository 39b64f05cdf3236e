"""Blocked stacks and the trigger on stalls, on servers as Debian ships them."""
import contextlib
import os
import re
import subprocess
import time

import pytest

from harness import need, need_recording, perfreel, run
from idle_servers import COMMANDS, family, idle_server, psql
from recorder import Recorder
from running import cause, until
from spandata import stored
from waitdata import notes

IDLE_SECONDS = int(os.environ.get("PERFREEL_IDLE_SECONDS", 60))
END_OF_USER_CODE = 1 << 56  # Above it are the kernel and the numbers of Python frames.


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def stacks_by_elfutils(pid):
    """The addresses of each thread's frames. eu-stack stops the threads, and so knows all their registers."""
    text = run(need("eu-stack"), "-n", 0, "-p", pid, status=None).stdout
    return {int(tid): [int(address, 16) for address in re.findall(r"^#\d+ +0x(\w+)", frames, re.M)]
            for tid, frames in re.findall(r"^TID (\d+):\n((?:#.*\n)*)", text, re.M)}


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "go"])
def test_blocked_stacks_are_whole_and_are_those_that_elfutils_finds(name):
    with idle_server(name) as (pid, _):
        time.sleep(1)
        perfreel("record", "-N", "--explain", "-p", ",".join(map(str, family(pid))), "--duration", "500ms")
        truth = {tid: stack for member in family(pid) for tid, stack in stacks_by_elfutils(member).items()}
    latest = {note.tid: note for note in notes() if note.tid in truth}
    assert len(latest) >= 0.9 * len(truth) > 0
    assert not [note.functions for note in notes() if "[truncated]" in note.functions]
    differing = []
    for tid, note in latest.items():
        # The page offsets are compared, as script shows addresses within their files. A restarted call moves the first.
        ours = [address % 4096 for address in note.addresses if address < END_OF_USER_CODE][1:]
        theirs = [address % 4096 for address in truth[tid]][1:]
        # Above a signal frame, we store the address behind the interrupted byte.
        if any(a - b not in (0, 1) for a, b in zip(ours, theirs)) or len(ours) < len(theirs) or (
                len(ours) > len(theirs) and name not in ("java", "node")):  # It may stop at generated code.
            differing.append((note.functions, ours, theirs))
    assert not differing


def test_idle_servers_fire_no_trigger_on_stalls():
    with contextlib.ExitStack() as servers:
        pids = [servers.enter_context(idle_server(name))[0] for name in COMMANDS]
        time.sleep(2)
        members = ",".join(str(member) for pid in pids for member in family(pid))
        done = perfreel("record", "-N", "--explain", "--window", "2m", "--trigger", "stall > 100ms", "-p", members,
                        "--duration", f"{IDLE_SECONDS}s", timeout=IDLE_SECONDS + 120)
    assert set(pids) <= {note.pid for note in notes()}
    assert "Dump" not in done.stderr, [vars(span) for span in stored("perf.data") if span.period > 1e8]
    assert not [note.functions for note in notes() if "[truncated]" in note.functions]


def test_a_postgresql_row_lock_fires_the_trigger():
    with idle_server("postgres") as (pid, folder), Recorder(
            "-N", "--explain", "--window", "10s", "--trigger", 'stall > 100ms if kind == "lock"', "-p",
            pid) as recorder:
        run(*psql(folder, "create table stock as select 1 as count"))
        recorder.wait_until_running()
        update = "update stock set count = 2"
        with subprocess.Popen(psql(folder, "begin", update, "select 1", "select pg_sleep(2)", "commit"),
                              stdout=subprocess.PIPE) as holder:
            holder.stdout.readline()
            victim = int(run(*psql(folder, "select pg_backend_pid()", update)).stdout)
        [snapshot] = until(lambda: recorder.dumps, "a snapshot")
    assert cause(snapshot)["pid"] == victim
    assert any({"ProcSleep", "ExecUpdate", "heap_update"} & set(note.functions) for note in notes(snapshot)
               if note.pid == victim)
