"""What takes the daemon and its recorders real time: many kills, timeouts, and an older kernel."""
import os
import signal

from running import INCIDENTS, background, cause, connect, is_alive, snapshots, status, until
from test_daemon import WINDOW, configure, recorders, recording, survive_kills

__all__ = ["background"]


def test_no_snapshot_is_lost_to_sixty_kills(background):
    survive_kills(background, 60)


def test_a_silent_client_is_dropped(background):
    recorder = background.record("--window", "1s", "--", INCIDENTS, "hang")
    with connect(recorder.socket) as silent:
        silent.sendall(b"perfreel/1 sta")
        assert b"too%20slowly" in silent.recv(999)
    assert status()["recorders"][0]["rejected_requests"] == 1


def test_a_recorder_that_hangs_is_replaced(background):
    configure("stop-timeout = 1s", a=WINDOW)
    background.daemon()
    pid = recording("a")
    os.kill(pid, signal.SIGSTOP)
    assert recorders()["a"]["state"] == "silent"
    until(lambda: not is_alive(pid), "it to be killed", patience=200)
    recording("a", other_than=pid)


def test_the_status_of_an_attached_process_is_read_on_an_older_kernel(guest):
    # sleep never collects its child, whose status therefore stays readable.
    guest.run("""
        mkfifo go
        (WAIT=1 incidents exit 3 0<>go >ready & echo $! >pid; exec sleep 600) &
        parent=$!
        wait_for test -s ready
        wait_for test -s pid
        perfreel record -N --window 1s --trigger exit --socket socket -p "$(cat pid)" &
        recorder=$!
        wait_for perfreel ctl -s socket ping
        echo >go
        wait $recorder
        kill $parent
        rm go
    """)
    assert [(cause(path)["unit"], cause(path)["value"]) for path in snapshots()] == [("status", 3)]
