"""Plain and rotated files, their names, retention and hooks, on real rings. Threaded test."""
import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import PERFREEL, SANITIZED, need_recording, perf, perfreel, perfreel_json, run, workload
from recorder import (ALL_CHURN_WORK, LSEEK, ChurnLog, Recorder, lseek_numbers, lseek_numbers_by_perf,
                      numbers_in_hand, samples_by_perf, stamped, wait_until)

CLOCK = ("-e", "cpu-clock", "-F", "2000")


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def record_numbers(*options, count=20_000, rate=200_000, **more):
    return perfreel("record", "-e", LSEEK, *options, "--", workload("numbered"), count, rate, **more)


def record_nothing(*options, **more):
    return perfreel("record", *CLOCK, *options, "--", "true", **more)


def script(name, body):
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)
    return f"./{name}"


def test_a_million_tracepoints_rotated_every_4_mib_are_each_there_once():
    count = 1_000_000
    done = record_numbers("--switch-output=4M", count=count, rate=150_000 if SANITIZED else 450_000)
    assert [number for path in stamped() for number in lseek_numbers(path)] == list(range(count)), done.stderr
    assert len(stamped()) > 15 and all(path.stat().st_size <= 4 << 20 for path in stamped())
    assert re.findall(r"Dump (\S+) \]$", done.stderr, re.M) == [str(path) for path in stamped()]
    assert lseek_numbers_by_perf(stamped()[7]) == lseek_numbers(stamped()[7])
    assert not Path("perf.data").exists()


@pytest.mark.parametrize("options", [("--switch-output=150ms",), ("--switch-output=48K", "-g"),
                                     ("--switch-output=300ms", "--threads", "-z")], ids=" ".join)
def test_each_rotated_file_of_churn_under_a_shell_resolves_alone(options):
    done = perfreel("record", *CLOCK, *options, "--", "sh", "-c", f"{workload('churn')} 1.2; true")
    Path("log").write_text(done.stdout)
    log, seen, total = ChurnLog(), set(), 0
    assert len(stamped()) >= 2
    for path in stamped():
        samples, confirmed = log.check(path)
        seen |= set(confirmed)
        total += len(samples)
    assert seen == ALL_CHURN_WORK and f" {total:,} samples in all" in done.stderr


@pytest.mark.parametrize("options", [(), ("-z",), ("--compression-level=3", "--threads"), ("--threads=numa",),
                                     ("--threads=core", "-k", "monotonic_raw"), ("--threads=0/0", "-m", "16M")],
                         ids=" ".join)
def test_stock_perf_reads_every_form_whole(options):
    record_numbers(*options)
    assert lseek_numbers_by_perf("perf.data") == list(range(20_000))
    assert Path("perf.data").is_dir() == any("threads" in option for option in options)
    assert perfreel_json("info")["complete"]


def test_a_pipe_carries_the_recording():
    done = run("sh", "-c", f"{PERFREEL} record -e {LSEEK} -o - -- sh -c '{workload('numbered')} 500; echo noise' "
               "| tee piped | perf script -i - -F trace")
    assert done.stdout.count("fd: 0xffffffff") == 500 and "noise" in done.stderr
    assert lseek_numbers("piped") == list(range(500))


def test_a_reader_that_leaves_ends_the_recording():
    done = run("sh", "-c", f"({PERFREEL} record -e {LSEEK} -o - -- {workload('numbered')} 99999999 20000; "
               "echo $? > status) | head -c 100000 > /dev/null")
    assert Path("status").read_text() == f"{128 + signal.SIGPIPE}\n", done.stderr


def test_a_filter_and_a_delay_narrow_the_events():
    record_numbers("--filter", "offset >= 100 && offset < 110")
    assert lseek_numbers("perf.data") == list(range(100, 110))
    record_numbers("-D", "300", count=5000, rate=5000)
    numbers = lseek_numbers("perf.data")
    assert 0 < len(numbers) < 5000 and numbers == list(range(5000 - len(numbers), 5000))


def test_no_span_reaches_across_a_pause():
    os.mkfifo("control")
    os.mkfifo("ack")
    program = """if True:
        import os
        control, ack = os.open("control", os.O_WRONLY), os.open("ack", os.O_RDONLY)
        for word in (b"", b"disable", b"enable", b""):
            os.getppid()
            if word:
                os.write(control, word + bytes(1))
                os.read(ack, 5)
            os.getuid()"""
    span = "pair = syscalls:sys_enter_getppid -> syscalls:sys_enter_getuid"
    perfreel("record", "--span", span, "--control", "fifo:control,ack", "--", sys.executable, "-S", "-c", program)
    assert perfreel_json("latency")["spans"][0]["count"] == 2


def test_counters_of_a_group_are_not_inflated_by_a_cut():
    perfreel("record", "-e", "{cpu-clock,page-faults}:S", "-c", "1000000", "-i", "--window", "300ms", "--", "sh", "-c",
             "i=0; while [ $i -lt 600000 ]; do i=$((i+1)); done")
    periods = [int(line.split()[0]) for line in perf("script", "-F", "period,event").stdout.splitlines()
               if "cpu-clock" in line]
    assert len(periods) > 5 and sum(periods) < 400e6


def test_a_signal_rotates_and_the_file_in_hand_stays_readable():
    with Recorder("-e", LSEEK, "--switch-output", "--", workload("numbered"), 10**9, 5000) as recorder:
        wait_until(lambda: len(numbers_in_hand()) >= 100, "samples")
        assert lseek_numbers_by_perf("perf.data")[:100] == list(range(100))
        recorder.snapshot()
        recorder.snapshot()
        recorder.stop()
    numbers = [number for path in stamped() for number in lseek_numbers(path)]
    assert len(stamped()) == 3 and numbers == list(range(len(numbers)))


def test_the_commands_status_is_passed_on():
    perfreel("record", *CLOCK, "--", "sh", "-c", "exit 7", status=7)
    perfreel("record", *CLOCK, "--", "sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)
    assert "cannot run" in perfreel("record", *CLOCK, "--", "./missing", status=1).stderr


def test_sigterm_completes_the_file_and_ends_the_command():
    with Recorder(*CLOCK, "--", "sh", "-c", "echo $$; exec sleep 60") as recorder:
        pid = int(wait_until(Path("log").read_text, "the command"))
        recorder.process.terminate()
        recorder.wait()
    assert perfreel_json("info")["complete"] and not Path(f"/proc/{pid}").exists()


def test_an_interrupt_that_comes_twice_at_once_still_completes_the_file():
    with Recorder(*CLOCK, "--", "sh", "-c", "trap 'sleep 0.2; exit 0' TERM; echo; while :; do :; done") as recorder:
        wait_until(Path("log").read_text, "the command")
        recorder.process.send_signal(signal.SIGINT)
        time.sleep(0.02)
        recorder.stop()
    assert perfreel_json("info")["complete"]


def test_what_is_at_the_output_is_never_damaged():
    Path("precious").write_text("keep")
    Path("perf.data").symlink_to("precious")
    record_nothing()
    assert Path("precious").read_text() == "keep" and not Path("perf.data").is_symlink()
    Path("folder").mkdir()
    assert "is a directory" in record_nothing("-o", "folder", status=2).stderr
    for options in ((), ("--window", "1s")):
        done = perfreel("record", *CLOCK, *options, "-o", "precious/perf.data", "--", "touch", "ran", status=1)
        assert "precious" in done.stderr and not Path("ran").exists()
    with Recorder(*CLOCK, "-o", "busy", "--", "sleep", 60) as recorder:
        recorder.wait_until_running()
        wait_until(lambda: Path("busy").exists() and Path("busy").stat().st_size, "the file, which is locked by then")
        assert "another recorder" in record_nothing("-o", "busy", status=1).stderr


@pytest.mark.parametrize("options", [(), ("--window", "1s", "--spool", "deep/spool/")])
def test_missing_folders_are_made_private(options):
    record_nothing(*options, "-o", "out//today/perf.data")
    assert perfreel_json("info", "-i", "out/today/perf.data")["complete"]
    assert {Path(name).stat().st_mode & 0o777 for name in ("out", "out/today")} == {0o700}


def test_a_directory_replaces_an_earlier_one():
    for count in (10, 20, 30):
        record_numbers("--threads", "-o", "out/", count=count)
    assert lseek_numbers_by_perf("out") == list(range(30)) and lseek_numbers_by_perf("out.old") == list(range(20))


@pytest.mark.parametrize("options, message", [
    (("--switch-output=4K",), "too small"), (("--switch-output=10",), "not signal"),
    (("--spool", "s"), "needs --window"), (("--switch-output=4K", "--window", "1s"), "too small"),
    (("-o", "-", "--switch-output"), "stream"),
    (("--threads=many",), "--threads takes"), (("--window", "0"), "above 0"), (("-c", "5"), "-F and -c"),
    (("--budget", "1K"), "at least"), (("--span", "a ->"), "span"), (("--keep-if", "if ("), "cannot parse")])
def test_what_cannot_work_is_refused_before_anything_is_touched(options, message):
    Path("perf.data").write_text("earlier")
    assert message in record_nothing(*options, status=2).stderr
    assert Path("perf.data").read_text() == "earlier"


def test_names_take_the_next_free_hundredth():
    now = int(time.time())
    taken = [Path(f"perf.data.{time.strftime('%Y%m%d%H%M%S', time.localtime(second))}{hundredth:02}")
             for second in range(now, now + 20) for hundredth in range(100)]
    for path in taken:
        path.touch()
    record_nothing("--timestamp-filename")
    assert stamped()[:-1] == taken and all(path.stat().st_size == 0 for path in taken)
    assert perfreel_json("info", stamped()[-1])["complete"]


def test_retention_counts_earlier_runs_and_spares_what_is_not_ours():
    perf("record", "-q", "-N", *CLOCK, "-o", "perf.data.2001010100000000", "--", "true")
    Path("perf.data.2001010100000001").write_text("notes")
    record_nothing("-o", "linked")
    Path("perf.data.2001010100000002").symlink_to("linked")
    os.link("linked", "perf.data.2001010100000003.copy")
    foreign = stamped()
    made = []
    for _ in range(2):
        done = record_numbers("--switch-output=300K", "--switch-max-files=2")
        made += re.findall(r"Dump (\S+) \]", done.stderr)
    assert len(made) > 8 and stamped() == foreign + [Path(name) for name in made[-2:]]
    assert all(path.stat().st_size <= 300 << 10 for path in stamped()[-2:])
    assert Path("perf.data.2001010100000003.copy").exists()


@pytest.mark.parametrize("form", [(), ("--threads",)], ids=str)
def test_retention_by_size(form):
    record_numbers("--switch-output=200K", "--switch-max-size=700K", *form)
    sizes = [sum(file.stat().st_size for file in ([*path.iterdir()] if form else [path])) for path in stamped()]
    assert 500 << 10 <= sum(sizes) <= 700 << 10
    assert lseek_numbers_by_perf(stamped()[-1])[-1] == 19_999


def test_retention_by_age_needs_no_rotation():
    record_nothing("--timestamp-filename")
    record_nothing("--timestamp-filename")
    old, young = stamped()
    os.utime(old, (0, time.time() - 3600))
    record_nothing("--switch-max-age=10m")
    assert stamped() == [young]
    with Recorder(*CLOCK, "--switch-output", "--switch-max-age=1s", "--", "sleep", 60) as recorder:
        recorder.wait_until_running()
        path = recorder.snapshot()
        wait_until(lambda: not path.exists(), "the file to expire")


def test_keep_if_decides_and_dropped_files_push_out_no_kept_one():
    hook = script("judge", 'test -s "$1" && echo "$1" >> judged && test "$(wc -l < judged)" -le 2')
    output = "it's $(touch planted)"
    done = record_numbers("--switch-output=200K", "--switch-max-files=2", "--keep-if", hook, "-o", output)
    judged = Path("judged").read_text().splitlines()
    assert len(judged) > 5 and judged == re.findall(r"Dump (.+) \]", done.stderr)
    assert [str(path) for path in stamped(output)] == judged[:2] and not Path("planted").exists()


@pytest.mark.parametrize("body, message", [(None, "could not be run"), ("kill -SEGV $$", "died by signal 11"),
                                           ("sleep 60", "was killed after")])
def test_a_hook_that_breaks_keeps_the_file(body, message):
    hook = script("judge", body) if body else "./missing"
    timeout = "300ms" if "killed" in message else "1m"
    done = record_nothing("--timestamp-filename", "--keep-if", hook, "--hook-timeout", timeout)
    assert message in done.stderr and len(stamped()) == 1


@pytest.mark.parametrize("hook", ['head -c 8 "$1" | grep -q PERFILE2', "sh -c 'test -s \"$1\"' sh", "test -s",
                                  '> "$1.note" test -s'])
def test_a_hook_gets_the_path_exactly_once(hook):
    assert "keep-if" not in record_nothing("--timestamp-filename", "--keep-if", hook).stderr and len(stamped()) == 1


def test_a_hook_that_hangs_stalls_no_recording():
    hook = script("judge", "while ! test -e go; do sleep 0.05; done")
    with Recorder("-e", LSEEK, "--switch-output=300K", "--keep-if", hook, "--", workload("numbered"), 20_000,
                  100_000) as recorder:
        recorder.wait_until_running()
        try:
            wait_until(lambda: sum(len(lseek_numbers(path)) for path in recorder.dumps) == 20_000, "all files")
        finally:
            Path("go").touch()
        recorder.wait()
    assert stamped() == recorder.dumps


def test_a_system_wide_recording_names_the_workload():
    done = perfreel("record", "-a", "-e", "cpu-clock", "-F", "1000", "-N", "--", workload("churn"), 0.5)
    Path("log").write_text(done.stdout)
    confirmed, misnamed, unnamed = ChurnLog().judge(samples_by_perf("perf.data"))
    assert confirmed and not misnamed and not unnamed
