"""record takes the command lines that were written for perf."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import PERFREEL, need_recording, perf, perfreel, perfreel_json, run, workload

CLOCK = ("-N", "-e", "cpu-clock")
WORK = f"{workload('stages')} 30"


@pytest.fixture(autouse=True)
def may_record():
    need_recording()


def shell(line):
    return run("bash", "-o", "pipefail", "-c", line.replace("perfreel ", f"{PERFREEL} "))


def names():
    return set(perfreel("script", "-F", "comm").stdout.split())


@pytest.mark.parametrize("command", ["record", "script", "inject", "report", "diff", "sched timehist"])
def test_every_flag_of_perfs_is_known(command):
    done = perf(*command.split(), "-h", status=None)
    flags = re.findall(r"^ {4}(?:(-\w),? +| {4})(--[\w-]+)?", done.stdout + done.stderr, re.M)
    assert len(flags) > 15
    for flag in filter(None, (flag for pair in flags for flag in pair)):
        # The option at the end stops the command before it does anything.
        message = perfreel(*command.split(), flag, "--no-such-option", "--no-such-option", status=2).stderr
        assert f"unknown option {flag};" not in message


def test_a_value_may_follow_a_blank_in_its_flags_word():
    perfreel("record", "-N", "-e cpu-clock", "-F 99", "-o my.data", "true")
    assert "sample_freq=99" in perfreel("evlist", "-F", "my.data").stdout


def test_switch_output_takes_a_list():
    perfreel("record", *CLOCK, "--switch-output=100ms,signal,1M", "sleep", "0.35")
    assert len(list(Path().glob("perf.data.2*"))) >= 3
    assert "'soon' is not" in perfreel("record", "--switch-output=signal,soon", "true", status=2).stderr


def test_per_thread_leaves_out_children_as_in_perf():
    line = ("-e", "page-faults", "-c", 1, "--", "sh", "-c", "sleep 0; true")
    perfreel("record", "-N", "-s", *line)
    assert names() == {"sh", "sleep"}
    for recorder in (perfreel, perf):
        recorder("record", "-N", "--per-thread", *line)
        assert names() == {"sh"}


def test_samples_get_the_fields_that_perf_gives_them():
    def fields(recorder):
        recorder("record", "-N", "-e", "page-faults", "-d", "-W", "--phys-data", "--data-page-size", "--code-page-size",
                 "--transaction", "-g", "true")
        assert perf("script", "-G", "-F", "addr,data_src,weight,phys_addr,data_page_size,code_page_size").stdout
        return set(perfreel_json("info")["events"][0]["sample_type"].replace("WEIGHT_STRUCT", "WEIGHT").split("|"))
    assert fields(perfreel) >= fields(perf)


def test_strict_freq_refuses_what_the_kernel_would_lower():
    assert "at most" in perfreel("record", "--strict-freq", "-F", 10**9, "true", status=1).stderr


def test_a_users_processes_are_recorded():
    uid = 1_000_000_000 + os.getpid()  # Nothing else runs under it.
    assert "runs no process" in perfreel("record", *CLOCK, "-u", uid, "true", status=1).stderr
    assert "no user 'no-one'" in perfreel("record", "-u", "no-one", "true", status=2).stderr
    with subprocess.Popen(["sh", "-c", "echo; while :; do sleep 0.02; done"], user=uid, cwd="/",
                          stdout=subprocess.PIPE) as target:
        try:
            target.stdout.readline()
            perfreel("record", "-N", "-e", "page-faults", "-c", 1, "-u", uid, "--", "timeout", 0.5, "tail", "-f",
                     "/dev/null", status=124)
        finally:
            target.kill()
    assert names() - {"sh"} == {"sleep"}


@pytest.mark.parametrize("reader", ["perfreel script", "perf script"])
def test_a_pipe_takes_the_place_of_the_file(reader):
    perf("record", *CLOCK, "-o", "perf.data", "true")
    earlier = Path("perf.data").read_bytes()
    done = shell(f"perfreel record -N -e cpu-clock -- sh -c 'echo hello; {WORK}' | {reader} -F comm")
    assert "stages" in done.stdout.split() and "hello" in done.stderr and "add -o perf.data" in done.stderr
    assert Path("perf.data").read_bytes() == earlier


@pytest.mark.parametrize("option", ["-o perf.data", "--window 5s", "--switch-output", "--threads", "--explain"])
def test_what_needs_files_still_writes_them(option):
    assert shell(f"perfreel record -N -e cpu-clock {option} -- echo hello | cat").stdout == "hello\n"
    assert list(Path().glob("perf.data*"))


def test_a_pipe_with_other_text_is_left_alone():
    perfreel("record", *CLOCK, "true")
    done = shell("printf 'first line\\nsecond line\\n' | while read -r line; do perfreel evlist; echo $line; done")
    assert re.fullmatch(r"cpu-clock\n(.*\n)*first line\ncpu-clock\n(.*\n)*second line\n", done.stdout)


def test_under_perfs_name_an_option_may_be_cut_short():
    os.symlink(PERFREEL, "perf")
    run("./perf", "record", *CLOCK, "--out=short.data", "true")
    assert "unknown option --no-" in run("./perf", "record", "--no-", "true", status=2).stderr
    assert Path("short.data").exists()
    assert run("./perf", "--version").stdout.startswith("perf version 6.1.")


def test_perfs_options_before_the_command():
    perfreel("--no-pager", "--debug", "verbose=0", "--buildid-dir", Path("cache").resolve(), "record",
             "-e", "cpu-clock", *WORK.split())
    assert list(Path("cache/.build-id").iterdir()) and not Path(".debug").exists()


def test_report_joins_events_that_are_no_group():
    perf("record", "-N", "-e", "cpu-clock,page-faults", *WORK.split())
    ours, theirs = ({line.rstrip() for line in tool("report", "--stdio", "--group", "-s", "comm").stdout.split("\n")
                     if "Tip" not in line and "tips" not in line and "header" not in line} for tool in (perfreel, perf))
    assert ours == theirs
