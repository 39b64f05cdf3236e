"""What is announced is on the disk, and nothing else is harmed or lost on the way. Threaded test."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PERFREEL, mkrec, need_recording, perfreel, perfreel_json, workload
from perfdata import Recording
from recorder import LSEEK, Recorder, faulty_disk, lseek_numbers, stamped, wait_until

__all__ = ["faulty_disk"]
NUMBERED = ("-N", "-e", LSEEK, "--", workload("numbered"), 10**9, 5000)
MODES = {"plain": (), "rotating": ("--switch-output",), "window": ("--window", "1m"),
         "directory": ("--threads", "--switch-output"), "spool": ("--window", "1m", "--spool", "out/spool")}
STRANGER = 54321


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def status(recorder):
    done = perfreel("ctl", "ping", "-p", recorder.process.pid, status=None)
    return perfreel_json("ctl", "status", "-p", recorder.process.pid)["recorders"][0] if not done.returncode else {}


def wait_for_more_samples(recorder):
    before = status(recorder).get("samples", 0)
    wait_until(lambda: status(recorder).get("samples", 0) > before, "samples")


def calls_in(path):
    events = perfreel_json("info", "--strict", "-i", path)["events"]
    return sum(row["samples"] for row in events if row["name"] == LSEEK)


@pytest.mark.parametrize("mode", MODES)
def test_a_removed_folder_is_made_again_with_every_sample(mode):
    with Recorder("--socket-group", os.getgid(), "-o", "out/deep/p", *MODES[mode], *NUMBERED) as recorder:
        wait_for_more_samples(recorder)
        os.rename("out", "gone")
        shutil.rmtree("gone")
        if mode == "spool":
            wait_until(lambda: perfreel("repair", "out/spool", "-o", "repaired", status=None).returncode == 0
                       and lseek_numbers("repaired"), "the spool")
            assert lseek_numbers("repaired")[0] == 0
        if mode != "plain":
            assert calls_in(recorder.snapshot())
        recorder.stop()
    total = int(recorder.messages.rpartition("record: ")[2].split()[0].replace(",", "")) if mode != "plain" else None
    if mode in ("rotating", "directory"):
        assert sum(map(calls_in, stamped("out/deep/p"))) == total
    else:
        numbers = lseek_numbers("out/deep/p")
        assert numbers and numbers == list(range(total or calls_in("out/deep/p")))


def test_a_directory_that_is_removed_while_it_is_written_is_written_again(faulty_disk):
    with Recorder("--socket-group", os.getgid(), "-o", "disk/out/p", "--threads", *MODES["window"], *NUMBERED,
                  env=faulty_disk) as recorder:
        wait_for_more_samples(recorder)
        Path("stall").touch()
        recorder.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: list(Path("disk/out").glob(".perfreel-*/*")), "the snapshot to begin")
        os.rename("disk/out", "disk/gone")
        shutil.rmtree("disk/gone", ignore_errors=True)
        Path("stall").unlink()
        recorder.wait_for("Dump")
        recorder.stop()
    assert calls_in(recorder.dumps[0]) and "failed" not in recorder.messages


@pytest.mark.parametrize("mode", ["plain", "window"])
def test_a_removed_working_folder_is_made_again(mode, tmp_path):
    os.mkdir("work")
    command = f"{workload('numbered')} 100; rm -r {tmp_path}/work"
    perfreel("record", "-N", "-e", LSEEK, *MODES[mode], "--", "sh", "-c", command, cwd="work")
    assert lseek_numbers("work/perf.data") == list(range(100))


def test_a_file_that_takes_the_outputs_name_is_left_alone():
    command = f"echo mine > new; until [ -e out ]; do sleep 0.01; done; mv new out; {workload('numbered')} 100"
    done = perfreel("record", "-N", "-e", LSEEK, "-o", "out", "--", "sh", "-c", command)
    [saved] = stamped("out")
    assert Path("out").read_text() == "mine\n" and lseek_numbers(saved) == list(range(100))
    assert saved.name in done.stderr


def test_a_command_puts_its_output_back_into_a_removed_folder():
    mkrec("in.data", "-c", 2, "-s", 10)
    os.mkdir("out")
    with subprocess.Popen([PERFREEL, "script", "-i", "-", "-o", "out/text"], stdin=subprocess.PIPE) as script:
        script.stdin.write(perfreel("cut", "-i", "in.data", "-o", "-", text=False).stdout)
        script.stdin.flush()
        wait_until(lambda: any("/out/" in os.path.realpath(fd) for fd in Path(f"/proc/{script.pid}/fd").iterdir()),
                   "the output to be opened")
        shutil.rmtree("out")
    assert script.returncode == 0 and Path("out/text").read_text() == perfreel("script", "-i", "in.data").stdout


def synced():
    return {int(word) for word in Path("synced").read_text().split()}


@pytest.mark.parametrize("mode", ["rotating", "window", "directory"])
def test_a_file_and_its_name_are_on_the_disk_before_it_is_announced(mode, faulty_disk):
    with Recorder("-o", "disk/out", *MODES[mode], *NUMBERED, env=faulty_disk) as recorder:
        wait_for_more_samples(recorder)
        path = recorder.snapshot()
        assert {part.stat().st_ino for part in (path, path.parent, *path.glob("*"))} <= synced()
        Path("fail-sync").touch()
        recorder.stop(status=1)
    assert recorder.dumps == [path] and "wrote" not in recorder.messages and "to the disk" in recorder.messages


@pytest.mark.parametrize("command", ["cut", "merge", "repair", "report", "export --format folded"])
def test_success_means_that_the_output_is_on_the_disk(command, faulty_disk):
    mkrec("in.data", "-c", 2, "-s", 10)
    arguments = (*command.split(), "-i", "in.data", "-o", "disk/out")
    perfreel(*arguments, env=faulty_disk)
    assert {os.stat("disk/out").st_ino, os.stat("disk").st_ino} <= synced()
    Path("disk/out").write_text("earlier")
    Path("fail-sync").touch()
    assert "wrote" not in perfreel(*arguments, env=faulty_disk, status=1).stderr
    assert os.listdir("disk") == ["out"] and Path("disk/out").read_text() == "earlier"


def test_a_file_lives_until_its_hook_has_run():
    hook = 'until [ -e go ]; do sleep 0.01; done; test -s "$1" && echo found >> hook.log'
    with Recorder("--window", "1s", "--switch-max-files", 2, "--no-final-snapshot", "--on-snapshot", hook,
                  "--keep-if", "test $(wc -l < hook.log) -gt 0 -a -s", *NUMBERED) as recorder:
        wait_for_more_samples(recorder)
        taken = [recorder.snapshot() for _ in range(5)]
        Path("go").touch()
        recorder.stop()
    assert Path("hook.log").read_text() == "found\n" * 5 and stamped() == taken[3:]


@pytest.mark.parametrize("command", ["no-such-program", "./no-interpreter"])
@pytest.mark.parametrize("mode", ["plain", "rotating", "window"])
def test_a_command_that_cannot_start_leaves_earlier_outputs_alone(mode, command):
    Path("no-interpreter").write_text("#!/no/such/shell\n")
    os.chmod("no-interpreter", 0o700)
    os.mkdir("out")
    earlier = {"p": "newer", "p.old": "older"}
    for name, content in earlier.items():
        Path("out", name).write_text(content)
    assert perfreel("record", "-N", "-o", "out/p", *MODES[mode], "--", command, status=None).returncode
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == earlier


@pytest.mark.parametrize("earlier, options", [("notes", []), ("recording", []), ("recording", ["--threads"])])
def test_only_a_recording_of_ours_is_replaced_as_the_old_output(earlier, options):
    content = b"notes" if earlier == "notes" else Path(Recording().save("foreign")).read_bytes()
    Path("out").write_bytes(content)
    for _ in range(3):
        perfreel("record", "-N", *options, "-o", "out", "--", "true")
    assert sorted(Path().glob("out*")) == [Path("out"), Path("out.old"), Path("out.old.1")]
    assert Path("out.old.1").read_bytes() == content


def test_what_a_killed_recorder_left_is_replaced_as_the_old_output():
    with Recorder("-N", "-o", "out", "--", "sleep", 60):
        wait_until(lambda: perfreel("info", "out", status=None).returncode == 0, "the file")
    for _ in range(2):
        perfreel("record", "-N", "-o", "out", "--", "true")
    assert sorted(Path().glob("out*")) == [Path("out"), Path("out.old")]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("mode", ["plain", "window"])
def test_another_users_fifo_is_refused(mode):
    os.mkfifo("fifo")
    os.chown("fifo", STRANGER, -1)
    reader = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
    done = perfreel("record", "-N", "-o", "fifo", *MODES[mode], "--", "touch", "ran", status=1)
    assert "another user" in done.stderr and os.read(reader, 1) == b"" and not Path("ran").exists()
    os.close(reader)


def test_the_file_that_ends_a_stall_keeps_its_cause(faulty_disk):
    with Recorder("--budget", "256K", "--trigger", "signal", "--after", "1000s", "-o", "disk/out", *NUMBERED[:-1],
                  50_000, env=faulty_disk) as recorder:
        wait_for_more_samples(recorder)
        Path("stall").touch()
        recorder.wait_for("behind")
        recorder.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: status(recorder)["snapshots_pending"], "the request")
        # The last file ends a stall however far behind the writer is, and it answers the request.
        recorder.process.send_signal(signal.SIGINT)
        wait_until(lambda: status(recorder)["state"] == "stopping", "the last file")
        Path("stall").unlink()
        recorder.wait()
    [path] = recorder.dumps
    assert [cause["kind"] for cause in perfreel_json("info", "-i", path)["triggers"]] == ["signal"]


@pytest.mark.parametrize("mode", [(), ("--window", "1m", "--duration", "200ms")])
def test_a_reader_that_has_seen_enough_is_no_failure_of_the_disk(mode):
    with Recorder("-o", "-", *mode, *NUMBERED, stdout=subprocess.PIPE) as recorder:
        recorder.process.stdout.read(0 if mode else 100)
        recorder.process.stdout.close()
        recorder.wait(-signal.SIGPIPE)
    assert "perfreel:" not in recorder.messages
