"""A slow query of Debian's PostgreSQL is caught with its text.

The server runs from a copy, as a probe belongs to the file.
"""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import perfreel, perfreel_json, run
from probing import call_span, fields_of, need_uprobes
from running import background, cause, snapshots, until  # noqa: F401

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
SLOW, SLOWER = "SELECT pg_sleep(0.4), 'slow'", "SELECT pg_sleep(0.8), 'slower'"
QUERY = "q = usdt:postgres:postgresql:query__start{sql=arg1:string} -> usdt:postgres:postgresql:query__done"


class Server:
    """It listens only on a socket in its own folder."""

    def __init__(self, installed, folder):
        self.installed, self.folder = installed, folder
        # The server finds its other files relative to its own.
        self.program = folder / installed.relative_to("/") / "bin/postgres"
        self.program.parent.mkdir(parents=True)
        shutil.copy(installed / "bin/postgres", self.program)
        (self.program.parents[1] / "lib").symlink_to(installed / "lib")
        (folder / "usr/share").symlink_to("/usr/share")
        os.chown(folder, NOBODY["user"], NOBODY["group"])
        run(installed / "bin/initdb", "--no-sync", "-A", "trust", "-U", "tester", "data", cwd=folder, **NOBODY)
        self.process = subprocess.Popen([self.program, "-D", "data", "-k", folder, "-h", "", "-F"], cwd=folder,
                                        stderr=subprocess.DEVNULL, **NOBODY)

    def ask(self, *queries, status=0):
        return run(self.installed / "bin/psql", "-XAtq", "-h", self.folder, "-U", "tester", "postgres",
                   *(f"--command={query}" for query in queries), status=status)


@pytest.fixture(scope="module")
def server():
    need_uprobes()
    program = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None) or pytest.skip("needs PostgreSQL")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        started = Server(program.parents[1], Path(folder))
        try:
            until(lambda: started.ask("SELECT 1", status=None).returncode == 0, "the server")
            yield started
        finally:
            started.process.terminate()
            started.process.wait()


def test_a_slow_query_gives_a_snapshot_with_its_text_and_latency_ranks_the_queries(server, background):  # noqa: F811
    recorder = background.record("--window", "30s", "--span", QUERY, "--trigger", "q > 600ms", "-p", server.process.pid)
    assert server.ask("SELECT 1", SLOW, "SELECT 1", SLOWER).stdout == "1\n|slow\n1\n|slower\n"
    [snapshot] = recorder.wait_for(snapshots, "a snapshot")
    recorder.stop()
    assert f'sql="{SLOWER}"' in cause(snapshot)["detail"] and SLOWER in perfreel("info", "-i", snapshot).stdout
    [table] = perfreel_json("latency", "-i", snapshot, "--span", "q", "--by", "sql")["spans"]
    assert [(group["key"]["sql"], group["count"]) for group in table["groups"]] == [
        (SLOWER, 1), (SLOW, 1), ("SELECT 1", 2)]


def test_a_query_that_fails_is_no_hang(server, background):  # noqa: F811
    recorder = background.record("--window", "30s", "--span", QUERY, "--span", call_span("postgres:PortalRun"),
                                 "--trigger", "q > 600ms", "--trigger", "req > 600ms", "-p", server.process.pid)
    # An error leaves the query by longjmp, past its last marker. The session then idles, and goes on.
    done = server.ask("SELECT 1 / (random() * 0)::int", r"\! sleep 1.5", "SELECT 2", status=None)
    assert "division by zero" in done.stderr and done.stdout == "2\n"
    recorder.stop()
    assert not snapshots()
    assert fields_of("span:req") == [{"unwound": 1}, {}]
    assert [each.get("unwound") for each in fields_of("span:q")] == [1, None]
