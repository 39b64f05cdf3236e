"""perfreel ctl, the socket's protocol, and perf's --control. Threaded test."""
import os
import random
import re
import shutil
import stat
import tempfile
import time
from pathlib import Path

import pytest

from harness import PERFREEL, perfreel, perfreel_json, run
from running import (INCIDENTS, SEEK, background, connect, ctl, exchange, info, samples_of, snapshots, status, until)

__all__ = ["background"]
SEEKING = ("-e", SEEK, "--", INCIDENTS, "seek", 10**9, 2000)


def figures():
    [recorder] = status()["recorders"]
    return recorder


def expect_more_samples():
    before = figures()["samples"]
    until(lambda: figures()["samples"] > before + 5, "more samples")


def test_a_snapshot_is_complete_when_its_path_is_printed_and_holds_the_marks(background):
    background.record("--window", "1m", *SEEKING)
    expect_more_samples()
    texts = ["deploy 50% done", "two\nlines \x1b[2J \u00e9"]
    for text in texts:
        ctl("mark", text)
    path = ctl("snapshot", cwd="/").stdout.strip()
    assert info(path)["complete"] and samples_of(path, SEEK) > 5
    assert [mark["text"] for mark in info(path)["marks"]] == texts
    assert "\x1b" not in perfreel("info", "-i", path).stdout
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600


def test_rotation_on_command_loses_nothing_and_stop_waits_for_the_last_file(background):
    recorder = background.record("--switch-output", *SEEKING)
    for _ in range(3):
        expect_more_samples()
        [file] = perfreel_json("ctl", "rotate")["files"]
        assert info(file["path"])["complete"]
    ctl("stop")
    assert len(snapshots()) == 4
    offsets = [int(found, 16) for path in snapshots()
               for found in re.findall(r"offset: (\w+)", perfreel("script", "-i", path, "--event", SEEK).stdout)]
    assert len(offsets) > 15 and offsets == list(range(1, len(offsets) + 1))
    recorder.finish()
    assert not recorder.socket.exists()


def test_disable_and_enable(background):
    background.record("--window", "1m", *SEEKING)
    ctl("disable")
    frozen = samples_of(ctl("snapshot").stdout.strip(), SEEK)
    assert samples_of(ctl("snapshot", "--after", "200ms").stdout.strip(), SEEK) == frozen
    assert figures()["state"] == "paused"
    assert "nosuch" in ctl("enable", "nosuch", status=None).stderr
    ctl("enable", SEEK)
    expect_more_samples()


def test_status_gives_the_real_coverage_in_three_forms(background):
    recorder = background.record("--window", "300ms", "-o", 'a "b".data', "--trigger", "exit", *SEEKING)
    until(lambda: figures()["coverage_ns"] == 300_000_000 and figures()["samples_per_second"], "a full window")
    ctl("snapshot")
    found = figures()
    assert (found["pid"], found["snapshots"], found["lost"], found["last_error"]) == (recorder.pid, 1, 0, None)
    assert 0 < found["memory_bytes"] < found["budget_bytes"]
    # A recorder that was kept from the CPU counts its backlog in the next second.
    until(lambda: 0 < figures()["samples_per_second"] <= 600, "a rate that the workload can reach")
    assert re.search(r"coverage +300 ms of a 300 ms window", ctl().stdout)

    lines = ctl("status", "--prometheus").stdout.splitlines()
    label = r'\w+="(?:[^"\\]|\\["\\n])*"'
    series = [re.fullmatch(rf"(\w+)\{{{label}(?:,{label})*\}} ([\d.]+)", line) for line in lines if line[0] != "#"]
    values = {match[1]: float(match[2]) for match in series}
    assert set(values) == {line.split()[2] for line in lines if line.startswith("# TYPE")}
    assert (values["perfreel_coverage_seconds"], values["perfreel_snapshots_total"]) == (0.3, 1)


def test_a_snapshot_that_fails_is_an_error_and_the_last_error(background):
    os.mkdir("out")
    background.record("--window", "1s", "-o", "out/perf.data", *SEEKING)
    os.rmdir("out")
    Path("out").touch()  # So that the folder cannot be made again.
    assert "out/perf.data" in ctl("snapshot", status=1).stderr
    assert figures()["snapshots_failed"] == 1 and "out/perf.data" in figures()["last_error"]
    os.unlink("out")
    ctl("snapshot")


def test_ctl_never_guesses_between_recorders(background):
    assert "no recorder or daemon is running" in ctl("stop", status=1).stderr
    first, second = (background.record("--window", "1s", "-o", name, "--", INCIDENTS, "hang") for name in "ab")
    complaint = ctl("stop", status=2).stderr
    assert f"-p {first.pid}" in complaint and f"-p {second.pid}" in complaint
    assert len(status()["recorders"]) == 2
    assert Path(ctl("snapshot", "-o", "b").stdout).name.startswith("b.")
    ctl("stop", "-p", second.pid)
    assert figures()["pid"] == first.pid


def test_a_socket_replaces_only_a_dead_one(background):
    folder = Path("long" * 40)
    folder.mkdir()
    path = folder / "socket"
    arguments = ("record", "-N", "--window", "1s", "--socket", path, "--", INCIDENTS, "hang")
    for _ in range(2):
        recorder = background.run(PERFREEL, *arguments)
        recorder.wait_for(lambda: ctl("ping", "-s", path, status=None).returncode == 0, "it answered")
        assert "has that name" in perfreel(*arguments, status=1).stderr
        recorder.popen.kill()
        recorder.finish(-9)
    path.unlink()
    path.write_text("precious")
    perfreel(*arguments, status=1)
    assert path.read_text() == "precious"


@pytest.mark.parametrize("group", [None, 54321])
def test_only_the_owner_and_the_group_may_connect(background, group):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        program, path = shutil.copy(PERFREEL, folder), Path(folder) / "socket"
        recorder = background.run(PERFREEL, "record", "-N", "--window", "1s", "--socket", path,
                                  *(("--socket-group", group) if group else ()), "--", INCIDENTS, "hang")
        recorder.wait_for(lambda: ctl("ping", "-s", path, status=None).returncode == 0, "it answered")

        def may_connect(*groups):
            return run(program, "ctl", "ping", "-s", path, status=None, user=54320, group=54320, extra_groups=groups,
                       cwd="/").returncode == 0
        assert (may_connect(), may_connect(54321)) == (False, bool(group))
        path.chmod(0o666)
        assert (may_connect(), may_connect(54321)) == (False, bool(group))


BAD_REQUESTS = [
    (b"status\n", b"must%20start%20with"),
    (b"perfreel/2 status\n", b"speaks%20perfreel/1"),
    (b"perfreel/1\n", b"command"),
    (b"perfreel/1 explode\n", b"no%20command"),
    (b"perfreel/1 status", b"line%20feed"),
    (b"perfreel/1 mark text=%4\n", b"escape"),
    (b"perfreel/1 mark text=a%00b\n", b"escape"),
    (b"perfreel/1 mark text=a\0b\n", b"byte"),
    (b"perfreel/1 mark text\n", b"name=value"),
    (b"perfreel/1 mark\n", b"needs%20a%20text"),
    (b"perfreel/1 snapshot after_ns=-1\n", b"code=usage"),
    (b"perfreel/1 ping" + b" a=b" * 100 + b"\n", b"fields"),
    (b"perfreel/1 mark text=" + b"x" * 5_000_000 + b"\n", b"at%20most"),
]


@pytest.fixture(params=["recorder", "daemon"])
def server(request, background):
    if request.param == "recorder":
        return background.record("--window", "1m", *SEEKING)
    Path("daemon.conf").write_text("[daemon]\nbase = base\n[session-a]\nrun = -N --window 1m "
                                   + " ".join(map(str, SEEKING)))
    return background.daemon()


def test_bad_requests_are_refused_and_recording_goes_on(server):
    for request, complaint in BAD_REQUESTS:
        last = exchange(server.socket, request).splitlines()[-1]
        assert last.startswith(b"perfreel/1 error ") and complaint in last
    chance = random.Random(1)
    for _ in range(200):
        request = bytearray(b"perfreel/1 mark text=a%20b later=field\n")
        request[chance.randrange(len(request))] = chance.randrange(256)
        assert re.match(rb"perfreel/1 (ok|error)\b", exchange(server.socket, request).splitlines()[-1])
    assert exchange(server.socket, b"perfreel/1 ping later=field\r\n").endswith(b"perfreel/1 ok\n")
    expect_more_samples()
    assert figures()["lost"] == 0


def test_slow_and_vanishing_clients_hold_up_nobody(server):
    idle = [connect(server.socket) for _ in range(100)]
    with connect(server.socket) as impatient:
        impatient.sendall(b"perfreel/1 snapshot\n")
    with connect(server.socket) as slow:
        for byte in b"perfreel/1 ping\n":
            slow.sendall(bytes([byte]))
            time.sleep(0.005)
        assert slow.recv(999).endswith(b"perfreel/1 ok\n")
    assert info(ctl("snapshot").stdout.strip())["complete"]
    until(lambda: figures()["snapshots"] == 2, "the snapshot of the client that left")
    assert b"too%20slowly" in idle[0].recv(999)
    for client in idle:
        client.close()


@pytest.mark.parametrize("form", ["fifo", "fd"])
def test_perfs_control_protocol(background, form):
    os.mkfifo("ctl")
    os.mkfifo("ack")
    with open("ctl", "r+b", buffering=0) as commands, open("ack", "r+b", buffering=0) as replies:
        ends = (commands.fileno(), replies.fileno())
        channel = "fifo:ctl,ack" if form == "fifo" else "fd:%d,%d" % ends
        recorder = background.record("--window", "1m", "-D", "-1", "--control", channel, *SEEKING, pass_fds=ends)

        def command(text):
            commands.write(text)
            assert replies.read(99) == b"ack\n\0"
        command(b"ping\n")
        assert figures()["samples"] == 0
        command(b"nonsense\n" + b"x" * 5000 + b"\nenable\0")
        expect_more_samples()
        command(b"evlist -v\n")
        command(f"disable {SEEK}\n".encode())
        command(b"snapshot\n")
        command(b"stop\n")
        recorder.finish()
    [path] = snapshots()
    assert samples_of(path, SEEK) == samples_of("perf.data", SEEK) > 5
    assert "unknown command 'nonsense'" in recorder.messages and SEEK in recorder.messages


def test_a_plain_recording_has_no_socket_and_no_events_of_ours():
    done = perfreel("record", "-N", "--", PERFREEL, "ctl", "ping", status=1)
    assert "no recorder" in done.stderr
    assert not [event for event in info("perf.data")["events"] if event["name"].startswith("perfreel:")]
