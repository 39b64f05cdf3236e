"""What takes the daemon and its recorders real time: many kills, timeouts, the whole scheduler, and an older kernel."""
import os
import signal
from pathlib import Path

from harness import BUILD, ROOT, perfreel
from running import (INCIDENTS, REQUEST_SPAN, background, cause, connect, ctl, is_alive, samples_of, snapshots, status,
                     until)
from test_daemon import WINDOW, configure, files, recorders, recording, survive_kills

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


def test_a_span_whose_end_was_not_seen_while_disabled_is_no_hang(background):
    recorder = background.record("--window", "1m", "--span", REQUEST_SPAN, "--trigger", "req > 2s", "--",
                                 INCIDENTS, "hang", env={"LINGER": "1"})
    until(lambda: samples_of(ctl("snapshot").stdout.strip(), "span:req"), "the call to start")
    ctl("disable")
    fired = status()["recorders"][0]["triggers"][0]["fired"]
    recorder.go_on()
    ctl("snapshot", "--after", "200ms")
    ctl("enable")
    ctl("snapshot", "--after", "2s")
    assert status()["recorders"][0]["triggers"][0]["fired"] == fired


def test_named_processes_that_live_for_half_a_second_are_watched(background):
    crashes = f"for turn in 1 2 3 4 5; do sleep 0.5 | WAIT=1 {INCIDENTS} exit 3; done; true"
    background.record("--window", "1s", "--trigger", "exit(incidents)", "--cooldown", "0", "--",
                      "sh", "-c", crashes).finish()
    assert len(snapshots()) >= 4  # A busy machine may cost one.


def test_the_scheduler_monitor_leaves_a_timehist_beside_each_snapshot(background):
    example = (ROOT / "packaging" / "scheduler-monitor.conf").read_text()
    Path("daemon.conf").write_text(example.replace("/var/lib/perfreel", "base").replace("run = ", "run = -N "))
    daemon = background.daemon(env={"PATH": f"{BUILD}:{os.environ['PATH']}"})
    one_cpu = {min(os.sched_getaffinity(0))}

    def starved():
        os.sched_setaffinity(0, one_cpu)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    hog = background.run(INCIDENTS, "spin", 60_000, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    background.run("sh", "-c", f"while :; do {INCIDENTS} spin 5; sleep 0.01; done", preexec_fn=starved)
    daemon.wait_for(lambda: files("scheduler"), "a snapshot")
    hog.popen.terminate()
    ctl("snapshot")
    daemon.stop()
    assert [cause(path)["rule"] for path in files("scheduler")] == ["cpu-wait > 50ms", "control"]
    for path in files("scheduler"):
        text = Path(f"{path}.timehist.txt").read_text(errors="backslashreplace")
        # Only the columns before the stacks: other programs on the machine can lose their files, and so their names.
        left, again = ([line.split()[:3] for line in history.splitlines()]
                       for history in (text, perfreel("timehist", "-i", path).stdout))
        assert len(left) > 10 and left == again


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
