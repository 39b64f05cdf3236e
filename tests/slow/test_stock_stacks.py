"""The share of whole stacks on programs as Debian ships them, and their blocked stacks against eu-stack's."""
import collections
import contextlib
import glob
import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import need, need_recording, perfreel, run
from programs import SOURCES, stacks
from recorder import Recorder, wait_until

LONG_WAIT = "10ms"
NOBODY = {"user": 65534, "group": 65534}
PYTHON = """
import json, re, sys, threading, time, zlib
def work():
    end = time.time() + 1.5
    while time.time() < end:
        text = json.dumps(sorted(({"n": i * 31 % 1000} for i in range(3000)), key=lambda row: row["n"]))
        re.sub("[0-9]+", lambda match: match[0][::-1], text), zlib.compress(text.encode()), time.sleep(0.002)
print("ready", flush=True)
for line in sys.stdin:
    other = threading.Thread(target=work)
    other.start(), work(), other.join(), print("done", flush=True)
"""
NODE = """
const fibonacci = n => n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
function work(end) {
    const rows = Array.from({length: 3000}, (_, i) => ({n: i * 31 % 1000})).sort((a, b) => a.n - b.n);
    JSON.parse(JSON.stringify(rows).replace(/[0-9]+/g, digits => digits.length + fibonacci(5))), fibonacci(22);
    require("zlib").gzip("text", () => Date.now() < end ? setTimeout(work, 1, end) : console.log("done"));
}
process.stdin.on("data", () => work(Date.now() + 1500));
console.log("ready");
"""


@contextlib.contextmanager
def started(*command, **options):
    process = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               stderr=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield process
    finally:
        for pid in family(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.communicate()


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(other for child in children.split() for other in family(int(child)))]


@contextlib.contextmanager
def by_lines(*command):
    with started(*command) as process:
        assert process.stdout.readline() == b"ready\n"

        def load():
            os.write(process.stdin.fileno(), b"\n")
            assert process.stdout.readline()
        yield process, load


@contextlib.contextmanager
def postgres(folder):
    tools = Path(max(glob.glob("/usr/lib/postgresql/*/bin"), default="") or pytest.skip("PostgreSQL is not installed"))
    run(tools / "initdb", "-N", "-U", "test", folder / "data", cwd=folder, **NOBODY)
    client = ("-h", folder, "-U", "test", "postgres")
    with started(tools / "postgres", "-D", folder / "data", "-k", folder, "-h", "", "-F", "-c",
                 "dynamic_shared_memory_type=mmap", cwd=folder, **NOBODY) as process:
        wait_until(lambda: not run(tools / "pg_isready", "-h", folder, status=None).returncode, "PostgreSQL")
        run(tools / "pgbench", "-i", *client)
        time.sleep(0.5)  # Its backend is ending.
        yield process, lambda: run(tools / "pgbench", "-c", "3", "-T", "2", *client)
        process.send_signal(signal.SIGQUIT)
        process.wait()


@contextlib.contextmanager
def redis(folder):
    with started(need("redis-server"), "--port", "0", "--unixsocket", folder / "socket", "--save", "") as process:
        wait_until((folder / "socket").exists, "Redis")
        yield process, lambda: run("redis-benchmark", "-s", folder / "socket", "-n", "30000", "-P", "4", "-t",
                                   "set,get,lpush,zadd,lrange_100")


@contextlib.contextmanager
def nginx(folder):
    (folder / "page.html").write_text(" ".join(map(str, range(3000))))
    (folder / "conf").write_text(f"daemon off; pid {folder}/pid; error_log {folder}/log; events {{}} "
                                 f"http {{ access_log off; gzip on; "
                                 f"server {{ listen unix:{folder}/socket; root {folder}; }} }}")

    def load():
        for _ in range(4000):
            with contextlib.closing(http.client.HTTPConnection("test")) as connection:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.connect(str(folder / "socket"))
                connection.request("GET", "/page.html", headers={"Accept-Encoding": "gzip"})
                assert connection.getresponse().read()
    with started(need("nginx"), "-e", folder / "log", "-c", folder / "conf") as process:
        wait_until(lambda: len(family(process.pid)) > 1, "nginx's worker")
        yield process, load


def java(folder, *flags):
    run(need("javac"), "-d", folder, SOURCES / "Busy.java")
    return by_lines("java", "-XX:-UsePerfData", *flags, "-cp", folder, "Busy")


def go(folder, flags=""):
    run(need("go"), "build", f"-ldflags={flags}", "-o", folder / "busy", SOURCES / "busy.go",
        env=dict(os.environ, GOCACHE=str(folder / "cache")))
    return by_lines(folder / "busy")


PROGRAMS = {
    "postgres": postgres, "redis": redis, "nginx": nginx,
    "python": lambda folder: by_lines("/usr/bin/python3", "-c", PYTHON),
    "node": lambda folder: by_lines(need("node"), "-e", NODE),
    "java": java,
    "java-with-frame-pointers": lambda folder: java(folder, "-XX:+PreserveFramePointer"),
    "go": go, "go-stripped": lambda folder: go(folder, "-s -w"),
}


@pytest.fixture
def folder():
    """Short enough for a socket's name, and within reach of a server that is not root."""
    path = Path(tempfile.mkdtemp(dir="/tmp"))
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)


def is_whole(frames):
    """Threads start in libc's clone or in the program's entry code, which follows __libc_start_main."""
    user = [frame for frame in frames if frame.address < 2**63]
    return len(user) > 1 and ("clone" in user[-1].symbol or "__libc_start_main" in user[-2].symbol or
                              bool(re.match(r"runtime\.(goexit|mstart|rt0_go|mcall|morestack)", user[-1].symbol)))


def chains_of_waits():
    """For each thread, the user addresses of its waits, without those that stand for Python frames."""
    chains = collections.defaultdict(set)
    for sample in perfreel("dump", "--event", "span:offcpu").stdout.split("PERF_RECORD_SAMPLE")[1:]:
        user = re.findall(r",(\w+)", sample.partition("fffffffffffffe00")[2].split(" ")[0].split("\n")[0])
        chains[int(re.search(r"\d+/(\d+):", sample)[1])].add(tuple(int(word, 16) for word in user if len(word) < 15))
    return chains


def chains_by_eu_stack(pid):
    threads = run(need("eu-stack"), "-q", "-n", "0", "-p", pid, status=None).stdout.split("TID ")[1:]
    return {int(text.partition(":")[0]): tuple(int(word, 16) for word in re.findall(r"#\d+ +0x(\w+)", text))
            for text in threads}


@pytest.mark.parametrize("name", PROGRAMS)
def test_stacks_reach_the_start_of_the_thread(name, folder):
    need_recording()
    with PROGRAMS[name](folder) as (process, load):
        pids = ",".join(map(str, family(process.pid)))
        with Recorder("-e", "cpu-clock", "-F", "2000", "-g", "--span", "offcpu", "-p", pids) as recorder:
            recorder.wait_until_running()
            time.sleep(0.1)
            load()
            time.sleep(0.5)
            truth = {tid: chain for pid in family(process.pid) for tid, chain in chains_by_eu_stack(pid).items()}
            recorder.stop()
        running = stacks("perf.data", "--event", "cpu-clock", "--no-inline")
        long_waits = ("--event", "span:offcpu", "--where", f"@period > {LONG_WAIT} && @kernel")
        waits = stacks("perf.data", "--no-inline", *long_waits)
        lengths = list(map(int, perfreel("script", "-G", "-F", "period", *long_waits).stdout.split()))
    assert len(running) > 300 and len(waits) == len(lengths) > 0
    of_samples = sum(map(is_whole, running)) / len(running)
    of_waits = sum(length for frames, length in zip(waits, lengths) if is_whole(frames)) / sum(lengths)

    # eu-stack stops in generated code, and cannot follow Go. We store an interrupted frame's address plus one.
    ours = chains_of_waits()
    compared = [tid for tid in truth if any(ours.get(tid, ())) and len(truth[tid]) > 2]
    differing = [tid for tid in compared if not any(
        len(chain) > 2 and all(a - b in (0, 1) for a, b in zip(chain[1:], truth[tid][1:])) for chain in ours[tid])]
    print(f"{name}: {of_samples:.2%} of {len(running)} samples, {of_waits:.2%} of the time in {len(waits)} long waits, "
          f"{len(compared) - len(differing)} of {len(compared)} threads as in eu-stack")
    broken = collections.Counter(" ".join(f"{frame.symbol}({Path(frame.dso).name})" for frame in frames[-3:])
                                 for frames in running + waits if not is_whole(frames))
    assert of_samples >= 0.99 and of_waits >= 0.99, broken.most_common(8)
    assert name.startswith("go") or (compared and not differing), [(truth[tid], ours[tid]) for tid in differing]


@pytest.mark.parametrize("name, through, outer", [("node", "uv__io_poll", "uv_run"),
                                                  ("go", "runtime.mcall", "main.work")])
def test_dwarf_goes_past_large_frames_and_stack_switches(name, through, outer, folder):
    need_recording()
    with PROGRAMS[name](folder) as (process, load):
        with Recorder("--call-graph", "dwarf", "-e", "sched:sched_switch", "-p", process.pid) as recorder:
            recorder.wait_until_running()
            load()
            recorder.stop()
        waits = [frames for frames in stacks("perf.data", "--no-inline")
                 if through in (frame.symbol for frame in frames)]
    assert sum(map(is_whole, waits)) >= 0.9 * len(waits) > 0
    assert any(frame.symbol == outer for frames in waits for frame in frames)
