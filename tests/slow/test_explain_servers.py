"""One command names the cause of a stall in programs as Debian ships them."""
import contextlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import need, need_recording, run
from idle_servers import family, idle_server, psql
from planted import explain, first_cause
from recorder import Recorder
from running import until

PYTHON = "/usr/bin/python3"
BACKEND = """
import http.server, threading, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/slow":
            print(threading.get_native_id(), flush=True)
            time.sleep(1)
        self.send_response(204)
        self.end_headers()
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
PROXY = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
       scgi_temp_path .; server {{ listen unix:front; location / {{ proxy_pass http://127.0.0.1:{port}; }} }} }}
"""
LOCK_HOLDER = """
import threading, time
lock, taken = threading.Lock(), threading.Event()
def rebuild_cache():
    {work}
def flusher():
    with lock:
        taken.set()
        rebuild_cache()
def heartbeat():
    while True:
        time.sleep(0.03)
threading.Thread(target=heartbeat, daemon=True).start()
threading.Thread(target=flusher).start()
taken.wait()
lock.acquire()
"""
COLLECTOR = """
import java.nio.file.*;
import java.util.*;
class Pause {
    static final List<int[]> live = new LinkedList<>();
    static volatile long ticks;
    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 5_000_000; i++) live.add(new int[2]);
        new Thread(() -> { for (;;) ticks++; }, "worker").start();
        System.out.println("ready");
        System.in.read();
        System.gc();
    }
}
"""


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
                          start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def watching(pid, rule):
    with Recorder("--explain", "--window", "30s", "--trigger", rule, "--cooldown", 0, "--max-wait", "20s", "-p",
                  pid) as recorder:
        recorder.wait_until_running()
        time.sleep(0.3)
        yield recorder


def explained(recorder, is_wanted=lambda case: True):
    """The first case of a snapshot that is wanted, once the text beside it is there too."""
    def look():
        for path in recorder.dumps:
            if Path(f"{path}.txt").exists() and is_wanted(case := explain(path)[0]):
                print(text := Path(f"{path}.txt").read_text())
                assert text.startswith(case["summary"])
                return case
    return until(look, "an explained snapshot")


@pytest.mark.parametrize("statement, kind, function", [
    ("select pg_sleep(1.6)", "timer", "pg_sleep"),
    ("select length(factorial(20000 + n)::text) from generate_series(1, 4) n", "running", "numeric_fac")])
def test_a_postgresql_row_lock_names_its_holder_and_what_that_was_doing(statement, kind, function):
    with idle_server("postgres") as (pid, folder):
        run(*psql(folder, "create table stock as select 1 as count"))
        with watching(pid, 'stall > 100ms if kind == "lock"') as recorder:
            update = "update stock set count = 2"
            with started(*psql(folder, "begin", update, "select pg_backend_pid()", statement, "commit")) as client:
                holder = int(client.stdout.readline())
                victim = int(run(*psql(folder, "select pg_backend_pid()", update)).stdout)
                case = explained(recorder, lambda case: case["tid"] == victim)
    cause = first_cause(case)
    assert (cause["kind"], cause["tid"]) == (kind, holder) and function in cause["stack"]


def test_redis_keys_is_named_by_a_trigger_on_the_event_loop():
    with idle_server("redis") as (pid, folder):
        client = [need("redis-cli"), "-s", folder / "ready"]
        run(*client, "eval", "for i = 1, 1500000 do redis.call('set', 'key:' .. i, i) end", 0)
        with watching(pid, "loop > 60ms") as recorder:
            run(*client, "keys", "*no*such*key*")
            case = explained(recorder, lambda case: first_cause(case)["ns"] > 50e6)
    cause = first_cause(case)
    assert (case["span"], cause["kind"], cause["tid"]) == ("loop", "running", pid) and "keysCommand" in cause["stack"]


def test_a_slow_backend_is_found_behind_nginx_while_that_serves_other_clients():
    curl = [need("curl"), "-sf", "--noproxy", "*", "--unix-socket", "front"]
    with started(need(PYTHON), "-c", BACKEND) as backend:
        Path("nginx.conf").write_text(PROXY.format(port=int(backend.stdout.readline())))
        with started(need("nginx"), "-e", "stderr", "-p", Path.cwd(), "-c", "nginx.conf") as nginx:
            until(Path("front").exists, "nginx to listen")
            is_done = threading.Event()

            def other_clients():
                while not is_done.wait(0.02):
                    run(*curl, "http://server/fast", status=None)
            others = threading.Thread(target=other_clients)
            others.start()
            try:
                [case] = explain("--", *curl, "http://server/slow")
            finally:
                is_done.set()
                others.join()
            slow_thread = int(backend.stdout.readline())
    print(case["summary"])
    cause = first_cause(case)
    assert (cause["kind"], cause["tid"]) == ("timer", slow_thread) and cause["ns"] > 0.9e9
    assert f"nginx ({nginx.pid})" in case["summary"]


@pytest.mark.parametrize("work, kind", [("time.sleep(1)", "timer"), ("for n in range(30_000_000): n * n", "running")])
def test_a_python_lock_names_the_holders_function(work, kind):
    [case] = explain("--", need(PYTHON), "-c", LOCK_HOLDER.format(work=work))
    print(case["summary"])
    cause = first_cause(case)
    assert cause["kind"] == kind and cause["tid"] != case["tid"] and "rebuild_cache" in case["summary"]


@pytest.mark.parametrize("collector", ["-XX:+UseSerialGC", "-XX:+UseG1GC"])
def test_a_jvms_pause_is_put_down_to_its_collector(collector):
    Path("Pause.java").write_text(COLLECTOR)
    with started(need("java"), collector, "-Xms1g", "-Xmx1g", "Pause.java", stdin=subprocess.PIPE) as java:
        java.stdout.readline()
        with watching(java.pid, 'stall > 100ms if kind == "lock"') as recorder:
            java.stdin.close()
            case = explained(recorder, lambda case: case["comm"] == "worker")
    cause = first_cause(case)
    assert cause["kind"] == "running" and cause["comm"].startswith(("VM Thread", "GC Thread"))
    assert any("collect" in name.lower() or "G1" in name for name in cause["stack"])


def test_a_deadlock_of_file_locks_and_children_from_before_the_recorder_started():
    flock = need("flock")
    script = f"touch $0.held; until [ -e $1.held ]; do sleep 0.05; done; exec {flock} $1 true"
    with started(flock, "-o", "a", "sh", "-c", script, "a", "b") as first, \
            started(flock, "-o", "b", "sh", "-c", script, "b", "a") as second:
        until(lambda: all(map(os.path.exists, "ab")), "the files")
        inodes = [f":{os.stat(name).st_ino} " for name in "ab"]
        until(lambda: sum("->" in line and any(inode in line for inode in inodes)
                          for line in Path("/proc/locks").read_text().splitlines()) == 2, "both to wait")
        members = family(first.pid) + family(second.pid)
        case = explain("--attach", ",".join(map(str, members)), "--for", "500ms")[0]
    print(case["summary"])
    assert case["causes"][0]["kind"] == "deadlock" and all(f"({pid})" in case["summary"] for pid in members)
