"""The daemon with real recorders, which it must keep running whatever happens to them or to it. Threaded test."""
import contextlib
import os
import random
import re
import shutil
import signal
import socket
import stat
import time
from pathlib import Path

import pytest

from harness import PERFREEL, need, need_recording, perfreel, run
from running import (INCIDENTS, SEEK, background, cause, ctl, info, is_alive, samples_of, snapshots, status, until)

__all__ = ["background"]
WORKLOAD = f"-- {INCIDENTS} seek 1000000000 2000"
WINDOW = f"-N -e {SEEK} --window 1s {WORKLOAD}"
SPOOLED = f"--spool spool {WINDOW}"
BUSY = f"--trigger {SEEK} --cooldown 100ms --max-per-hour 0"
NOBODY = 54320


def configure(settings="", base="base", **recorders):
    sections = "".join(f"[session-{name}]\nrun = {run}\n" for name, run in recorders.items())
    Path("next.conf").write_text(f"[daemon]\nbase = {base}\n{settings}\n{sections}")
    os.rename("next.conf", "daemon.conf")


def recorders():
    return {row["name"]: row for row in status()["recorders"]}


def recording(name, other_than=None):
    """Waits until that recorder has samples, and gives its pid."""
    def pid():
        row = recorders().get(name, {})
        return row.get("samples") and row["pid"] != other_than and row["pid"]
    return until(pid, f"{name} to record")


def files(name):
    return snapshots(f"base/session-{name}")


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_perf_daemons_file_and_commands():
    need_recording()
    Path(".perfconfig").write_text(f"[daemon]\n\tbase={Path.cwd()}/base\n\n[session-one]\n\trun = -m 1M -N -e {SEEK} "
                                   f"--overwrite --switch-output {WORKLOAD}\n[session-two]\n\trun = {WINDOW}\n")

    def daemon(*arguments, **options):
        return perfreel("daemon", "--config", ".perfconfig", *arguments, **options)
    daemon("start")
    try:
        assert re.fullmatch(r"\[\d+:daemon\] base: .*/base\n\[\d+:one\] perfreel record -m 1M .*\n\[\d+:two\] .*\n",
                            daemon().stdout)
        rows = [line.split(":::") for line in daemon("-x:::").stdout.splitlines()]
        assert [(row[1], len(row)) for row in rows] == [("daemon", 6), ("one", 8), ("two", 8)]
        assert all(os.path.exists(path) for row in rows for path in row[-4:-1])
        assert daemon("ping").stdout == "OK   one\nOK   two\n"
        assert "already running" in daemon("start", status=1).stderr
        daemon("signal", "--session", "one")
        assert (len(files("one")), len(files("two"))) == (1, 0)
        assert "the daemon has one, two" in daemon("signal", "--session", "three", status=2).stderr
        with open("base/session-two/control", "wb", buffering=0) as commands, open("base/session-two/ack", "rb") as ack:
            commands.write(b"ping\n")
            assert ack.read(5) == b"ack\n\0"
    finally:
        daemon("stop")
    assert info("base/session-two/perf.data")["complete"] and not any(is_alive(row[0]) for row in rows[1:])
    assert "daemon start" in daemon("ping", status=1).stderr


def test_ctl_reaches_all_recorders_or_one(background):
    configure(a=WINDOW, b=WINDOW)
    daemon = background.daemon()
    ctl("mark", "both")
    paths = ctl("snapshot").stdout.split()
    assert [(Path(path).parent.name, info(path)["marks"][0]["text"]) for path in paths] == \
        [("session-a", "both"), ("session-b", "both")]
    assert stat.S_IMODE(os.stat("base/session-a").st_mode) == 0o700
    ctl("stop", "-r", "a")
    assert [row["state"] for row in recorders().values()] == ["stopped", "recording"]
    assert 'perfreel_recording{recorder="a"} 0' in ctl("status", "--prometheus", "-s", "base").stdout
    assert "it is stopped" in ctl("snapshot", "-r", "a", status=1).stderr
    ctl("start", "-r", "a")
    assert len(files("a")) == 2, "the last window of the first run is kept"
    daemon.stop()
    assert not Path("base/control").exists() and not daemon.socket.exists()


def test_a_killed_recorders_window_is_saved_before_it_restarts(background):
    configure(a=SPOOLED)
    background.daemon()
    pid = recording("a")
    until(lambda: recorders()["a"]["coverage_ns"] == 10**9, "a full window")
    [command] = children(pid)
    os.kill(pid, signal.SIGKILL)
    recording("a", other_than=pid)
    [path] = files("a")
    assert samples_of(path, SEEK) > 0
    until(lambda: not is_alive(command), "its command to end")
    assert (recorders()["a"]["restarts"], recorders()["a"]["last_exit"]) == (1, "killed by SIGKILL")


def test_a_failing_recorder_backs_off_and_says_why(background):
    configure(bad="-N -- ./no-such-program", good=WINDOW, once="-N -- true\nrestart = on-failure")
    daemon = background.daemon()
    daemon.wait_for(lambda: "again in 1.00 s" in daemon.messages, "the third failure")
    assert re.findall(r"again in (.*)", daemon.messages)[:3] == ["250 ms", "500 ms", "1.00 s"]
    assert "no-such-program" in recorders()["bad"]["last_exit"]
    until(lambda: recorders()["once"]["state"] == "stopped", "the recorder that succeeded to stay stopped")
    done = ctl("snapshot", status=1)
    assert "bad: " in done.stderr and "session-good" in done.stdout


def test_a_recorder_that_will_not_stop_is_killed(background):
    configure("stop-timeout = 200ms", a=WINDOW)
    daemon = background.daemon()
    pid = recording("a")
    os.kill(pid, signal.SIGSTOP)
    daemon.stop()
    assert not is_alive(pid)


def test_reloading_under_load_touches_only_what_changed(background):
    steady = f"{BUSY} {WINDOW}"
    configure(steady=steady, changed=WINDOW, removed=WINDOW)
    background.daemon()
    pids = {name: recording(name) for name in ("steady", "changed", "removed")}
    configure(steady=steady, changed=f"-g {WINDOW}", added=WINDOW)
    recording("added")
    recording("changed", other_than=pids["changed"])
    until(lambda: not is_alive(pids["removed"]), "the removed recorder to end")
    assert info("base/session-removed/perf.data")["complete"] and len(files("changed")) == 1
    for turn in range(2):
        configure(steady=steady, changed=f"--cooldown {turn + 1}s {WINDOW}")
        ctl("reload")
    row = recorders()["steady"]
    assert (row["pid"], row["lost"], row["snapshots_failed"]) == (pids["steady"], 0, 0)
    assert len(files("changed")) == 3 and all(cause(path)["rule"] == SEEK for path in files("steady"))


def test_a_bad_configuration_leaves_the_old_one_running(background):
    configure(a=WINDOW)
    background.daemon()
    pid = recording("a")
    configure(a=f"--widow 1s {WINDOW}")
    until(lambda: status()["daemons"][0]["config_is_bad"], "the daemon to notice")
    assert "daemon.conf:5: unknown option --widow" in ctl("reload", status=1).stderr
    for spoil in (lambda: configure(a=f"-e sched:nosuch {WINDOW}"), lambda: configure(base="elsewhere"),
                  lambda: os.truncate("daemon.conf", 0), lambda: os.remove("daemon.conf")):
        spoil()
        ctl("reload", status=1)
    configure(a=WINDOW)
    until(lambda: not status()["daemons"][0]["config_is_bad"], "the daemon to take the good one")
    assert recording("a") == pid


def survive_kills(background, rounds):
    chance, finished = random.Random(7), {}
    configure(window=f"{BUSY} {SPOOLED}", rotating=f"-N -e {SEEK} --switch-output=200ms {WORKLOAD}")
    daemon = background.daemon()
    for turn in range(rounds):
        ctl("start")  # Without back-off.
        pids = [recording("window"), recording("rotating")]
        for path in ctl("snapshot").stdout.split():
            finished[Path(path)] = Path(path).read_bytes()
        time.sleep(chance.uniform(0, 0.25))
        finished.update((path, path.read_bytes()) for name in ("window", "rotating") for path in files(name))
        victims = [[pids[0]], [daemon.pid], [pids[1]], [daemon.pid, pids[0]]][turn % 4]
        commands = [children(pid)[0] for pid in pids]
        for victim in victims:
            os.kill(victim, signal.SIGKILL)
        if daemon.pid in victims:
            daemon.finish(-9)
            if pids[0] in victims:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(commands[0], signal.SIGTERM)  # Nobody is left to end it.
            daemon = background.daemon()
            until(lambda: not any(map(is_alive, pids + commands)), "the dead daemon's processes to end")
        else:
            until(lambda: not Path(f"/proc/{victims[0]}").exists(), "the daemon to notice")
            time.sleep(chance.uniform(0, 0.3))
            for newcomer in set(children(daemon.pid)) - set(pids):  # It saves the spool, or is only just starting.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(newcomer, signal.SIGKILL)
                until(lambda: newcomer not in children(daemon.pid), "the daemon to notice")
    ctl("start")
    recording("window"), recording("rotating")
    daemon.stop()
    assert all(path.read_bytes() == content for path, content in finished.items())
    assert all(info(path)["complete"] for path in files("window"))
    assert all(perfreel("info", "-i", path) for path in files("rotating"))


def test_no_snapshot_is_lost_to_kills_at_random_moments(background):
    survive_kills(background, 4)


def disk_use():
    return sum(path.stat().st_size for path in Path("base").glob("session-*/**/*") if path.is_file())


def test_one_disk_budget_takes_from_the_noisy_recorder_and_only_recordings(background):
    hook = "--on-snapshot 'echo text > \"$1.txt\"; true'"
    configure("disk-budget = 400K", quiet=WINDOW, noisy=f"{BUSY} {hook} {WINDOW}")
    background.daemon()
    Path("base/session-noisy/notes").write_text("mine")
    precious = Path(ctl("snapshot", "-r", "quiet").stdout.strip())
    until(lambda: status()["daemons"][0]["removed"] >= 5, "recordings to be removed")
    ctl("disable")
    ctl("snapshot", "-r", "noisy")
    until(lambda: not recorders()["noisy"]["snapshots_pending"], "the last snapshots")
    until(lambda: 200 * 1024 < status()["daemons"][0]["disk_bytes"] <= 400 * 1024, "the budget to hold")
    assert disk_use() <= 400 * 1024 and precious.exists() and Path("base/session-noisy/notes").exists()
    assert {path.with_suffix("") for path in Path("base/session-noisy").glob("*.txt")} <= set(files("noisy"))


def test_the_budget_also_bounds_a_recorder_that_never_rotates(background):
    budget = 1 << 20
    configure("disk-budget = 1M", plain=f"-N -e {SEEK} -- {INCIDENTS} seek 1000000000 100")
    background.daemon()
    until(lambda: recorders()["plain"].get("bytes_written", 0) > 3 * budget, "three budgets to be written")
    ctl("disable")
    newest = Path(ctl("rotate").stdout.strip())
    until(lambda: status()["daemons"][0]["removed"] + len(files("plain")) == recorders()["plain"]["rotations"]
          and status()["daemons"][0]["disk_bytes"] <= budget, "the budget to hold")
    assert disk_use() <= budget and newest.exists() and status()["daemons"][0]["removed"] > 0


def test_the_budget_spares_other_files_and_those_that_wait_for_a_hook(background):
    hook = """--on-snapshot 'until [ -e go ]; do sleep 0.01; done; cp "$1" "$1.copy"'"""
    configure("disk-budget = 1K", only=f"{hook} {WINDOW}")
    background.daemon()
    home = Path("base/session-only")
    taken = [Path(ctl("snapshot").stdout.strip()) for _ in range(3)]
    (home / "keep").mkdir()
    others = [home / "keep" / taken[0].name, home / "incident.2026010112000000"]
    for path in others:
        shutil.copy(taken[0], path)
    others += [home / "perf.data.2026010112000000", home / "perf.data.2026010112000000.txt"]
    for path in others[2:]:
        path.write_text("mine")
    size = sum(path.stat().st_size for path in taken + others)
    until(lambda: status()["daemons"][0]["disk_bytes"] >= size, "a survey")
    (home / "go").touch()
    until(lambda: status()["daemons"][0]["removed"] == 2, "the older snapshots to go")
    assert set(home.glob("**/*.2*")) == {*others, *(home / (taken[2].name + end) for end in ("", ".copy"))}
    assert not recorders()["only"]["hook_failures"]


def test_a_window_that_is_saved_from_the_spool_gets_its_hook(background):
    hook = """--on-snapshot 'until [ -e go ]; do sleep 0.01; done; echo $PERFREEL_TRIGGER_KIND "$1" > ran'"""
    configure(only=f"{hook} {SPOOLED}")
    background.daemon()
    pid = recording("only")
    until(lambda: perfreel("repair", "base/session-only/spool", "-o", "seen", status=None).returncode == 0, "a spool")
    os.kill(pid, signal.SIGKILL)
    recording("only", other_than=pid)  # It does not wait for the hook.
    Path("base/session-only/go").touch()
    ran = Path("base/session-only/ran")
    assert until(lambda: ran.exists() and ran.read_text().split(), "the hook") == ["none", files("only")[0].name]


def test_a_window_that_is_saved_from_the_spool_gets_its_explanation(background):
    hook = """--on-snapshot 'echo "$PERFREEL_SUMMARY" > ran; :'"""
    configure(only=f"--explain --spool spool --window 5s {hook} -- sleep 60")
    background.daemon()
    pid = recording("only")
    until(lambda: perfreel("repair", "base/session-only/spool", "-o", "seen", status=None).returncode == 0, "a spool")
    os.kill(pid, signal.SIGKILL)
    ran = Path("base/session-only/ran")
    summary = until(lambda: ran.exists() and ran.read_text().strip(), "the hook")
    [report] = ran.parent.glob("*.txt")
    assert report.read_text().startswith(summary)


@pytest.mark.parametrize("folder", ["base", "base/session-only"])
def test_a_removed_folder_is_made_again_and_the_window_is_kept(background, folder):
    configure(only=WINDOW)
    daemon = background.daemon()
    pid = recording("only")
    os.kill(daemon.pid, signal.SIGSTOP)
    shutil.rmtree(folder)
    os.kill(daemon.pid, signal.SIGCONT)
    until(lambda: ctl("ping", "--socket", "base", status=None).returncode == 0, "the daemon to answer")
    recording("only", other_than=pid)
    [last_window] = files("only")
    assert samples_of(last_window, SEEK) and Path(ctl("snapshot").stdout.strip()).exists()


def test_a_full_disk_loses_no_snapshot_and_recording_goes_on(background):
    need_recording()
    os.mkdir("disk")
    if run(need("unshare"), "-m", "mount", "-t", "tmpfs", "none", "disk", status=None).returncode:
        pytest.skip("cannot mount a small disk")
    configure(base="disk/base", window=SPOOLED, rotating=f"-N -e {SEEK} --switch-output {WORKLOAD}")
    mount_and_run = 'mount -t tmpfs -o size=4m,mode=700 none disk && exec "$@"'
    daemon = background.run("unshare", "-m", "sh", "-c", mount_and_run, "sh",
                            PERFREEL, "daemon", "start", "-f", "--config", "daemon.conf")
    daemon.wait_for(lambda: "is ready" in daemon.messages, "it was ready")
    inside = f"/proc/{daemon.pid}/root"
    pids = [recording("window"), recording("rotating")]
    finished = {path: path.read_bytes() for path in (Path(inside + line) for line in ctl("snapshot").stdout.split())}

    filler = Path(f"{inside}{Path.cwd()}/disk/filler")

    def fails_when_full():
        run("dd", "if=/dev/zero", f"of={filler}", "oflag=append", "conv=notrunc", status=1)
        return "No space left" in ctl("snapshot", "-r", "window", status=None).stderr
    until(fails_when_full, "a snapshot to fail")
    until(lambda: fails_when_full() and recorders()["rotating"]["last_error"], "the rotating recorder to notice")
    filler.unlink()
    until(lambda: ctl("snapshot", status=None).returncode == 0, "both to recover")
    until(lambda: all(samples_of(inside + path, SEEK) for path in ctl("snapshot").stdout.split()), "new samples")
    assert [recording("window"), recording("rotating")] == pids
    assert len(finished) == 2 and all(path.read_bytes() == content for path, content in finished.items())


def plant(link, target):
    Path(link).parent.mkdir(parents=True, exist_ok=True)
    os.symlink(Path(target).resolve(), link)
    os.lchown(link, NOBODY, NOBODY)


@pytest.mark.parametrize("link, target", [
    ("base", "victim"), ("base/lock", "victim/file"), ("base/session-a", "victim"),
    ("base/session-a/output", "victim/file"), ("base/session-a/lock", "victim/file"),
    ("base/session-a/spool", "victim"), ("base/session-a/perf.data", "victim/file"),
])
def test_root_follows_no_planted_link(background, link, target):
    need_recording()
    os.mkdir("victim")
    Path("victim/file").write_text("precious")
    plant(link, target)
    configure(a=SPOOLED)
    daemon = background.run(PERFREEL, "daemon", "start", "-f", "--config", "daemon.conf")
    daemon.wait_for(lambda: "is a link" in daemon.messages, "it refused the link")
    assert os.listdir("victim") == ["file"] and Path("victim/file").read_text() == "precious"


def test_root_refuses_a_base_that_another_user_controls():
    need_recording()
    os.mkdir("base")
    os.chown("base", NOBODY, NOBODY)
    configure(a=WINDOW)
    assert "another user could replace" in perfreel("daemon", "start", "--config", "daemon.conf", status=1).stderr


def test_the_service_manager_hears_of_readiness_life_and_the_end(background):
    configure(a=WINDOW)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"perfreel-test-{os.getpid()}"
        manager.bind(f"\0{name}")
        manager.settimeout(60)
        daemon = background.run(PERFREEL, "daemon", "start", "-f", "--config", "daemon.conf",
                                env={"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "900000"})
        until(lambda: manager.recv(99) == b"READY=1", "readiness")
        row = recorders()["a"]
        assert row["state"] == "recording" and b"NOTIFY_SOCKET" not in Path(f"/proc/{row['pid']}/environ").read_bytes()
        assert [manager.recv(99) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        daemon.popen.terminate()
        until(lambda: manager.recv(99) == b"STOPPING=1", "the end")
        daemon.finish()
