"""Recorders and daemons in the background, for the tests of triggers, control and the daemon."""
import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import PERFREEL, need_recording, perfreel, perfreel_json, workload

INCIDENTS = workload("incidents")
REQUEST_SPAN = f"req = uprobe:{INCIDENTS}:handle -> uretprobe:{INCIDENTS}:handle"
SEEK = "syscalls:sys_enter_lseek"


def until(condition, what, patience=60):
    """Waits for a true value, and gives it."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def snapshots(folder="."):
    return sorted(path for path in Path(folder).glob("*") if re.fullmatch(r"perf\.data\.\d{16}", path.name))


def info(path):
    return perfreel_json("info", "--strict", "-i", path)


def samples_of(path, event):
    return sum(row["samples"] for row in info(path)["events"] if row["name"] == event)


def cause(path):
    [only] = info(path)["triggers"]
    return only


def ctl(*arguments, **options):
    return perfreel("ctl", *arguments, **options)


def status(*arguments):
    return perfreel_json("ctl", "status", *arguments)


def is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def connect(path):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(30)
    client.connect(os.path.relpath(path))
    return client


def exchange(path, request):
    """Sends raw bytes, and gives the reply."""
    reply = b""
    with connect(path) as client, contextlib.suppress(ConnectionError):
        with contextlib.suppress(ConnectionError):
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
        while more := client.recv(65536):
            reply += more
    return reply


class Process:
    """Its standard input is a pipe, and its messages go to a file."""

    def __init__(self, command, log, env=None, **options):
        self.log = log
        with open(log, "wb") as messages:
            self.popen = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=messages,
                                          stderr=messages, env={**os.environ, **(env or {})}, **options)
        self.pid = self.popen.pid

    @property
    def messages(self):
        return self.log.read_text(errors="backslashreplace")

    @property
    def socket(self):
        return Path(os.environ["PERFREEL_RUNTIME_DIR"]) / f"{self.pid}.sock"

    def wait_for(self, condition, what):
        def holds():
            has_ended = self.popen.poll() is not None
            value = condition()
            assert value or not has_ended, f"it ended before {what}: {self.messages}"
            return value
        return until(holds, what)

    def go_on(self):
        self.popen.stdin.write(b"\n")
        self.popen.stdin.flush()

    def finish(self, expected=0):
        assert self.popen.wait(60) == expected, self.messages

    def stop(self):
        self.popen.terminate()
        self.finish()


class Background:
    """Starts processes, and ends those that a test leaves."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def run(self, *command, **options):
        self.started.append(Process(command, self.folder / f"messages-{len(self.started)}", **options))
        return self.started[-1]

    def record(self, *arguments, **options):
        """Returns once the recorder answers."""
        need_recording()
        recorder = self.run(PERFREEL, "record", "-N", *arguments, **options)
        recorder.wait_for(lambda: ctl("ping", "-p", recorder.pid, status=None).returncode == 0, "it answered")
        return recorder

    def daemon(self, config="daemon.conf", **options):
        need_recording()
        daemon = self.run(PERFREEL, "daemon", "start", "-f", "--config", config, **options)
        daemon.wait_for(lambda: "the daemon is ready" in daemon.messages, "it was ready")
        return daemon

    def close(self):
        for process in reversed(self.started):
            process.popen.send_signal(signal.SIGTERM)
            process.popen.stdin.close()
            try:
                process.popen.wait(40)
            except subprocess.TimeoutExpired:
                process.popen.kill()
                raise
            assert "Sanitizer" not in process.messages, process.messages


@pytest.fixture
def background(tmp_path, monkeypatch):
    # Whichever suite uses it, ctl must find only what this test has started.
    monkeypatch.setenv("PERFREEL_RUNTIME_DIR", str(tmp_path / "run"))
    monkeypatch.delenv("PERFREEL_SOCKET", raising=False)
    processes = Background(tmp_path)
    yield processes
    processes.close()
