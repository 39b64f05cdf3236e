"""Probes on a program with a known number of calls. Each test has its own copy, as a probe belongs to the file."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PERFREEL, ROOT, need, need_recording, perfreel, run, workload
from sampled import count_by, samples

TASKS = 5


@pytest.fixture(autouse=True)
def program():
    need_recording()
    if not Path("/sys/bus/event_source/devices/uprobe").exists():
        pytest.skip("this kernel has no uprobes")
    shutil.copy(workload("probed"), "probed")


@pytest.fixture
def bystander():
    with subprocess.Popen(["./probed", "forever"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def code_of(process):
    """The program's code as that process has it, breakpoints included."""
    line = next(line for line in open(f"/proc/{process.pid}/maps") if "r-xp" in line and "probed" in line)
    start, end = (int(word, 16) for word in line.split()[0].split("-"))
    with open(f"/proc/{process.pid}/mem", "rb") as memory:
        return os.pread(memory.fileno(), end - start, start)


def test_threads_and_children_are_probed_and_other_processes_left_out(bystander):
    entry, leaving = "uprobe:./probed:handle", "uretprobe:./probed:handle"
    perfreel("record", "-e", f"{entry},{leaving}", "--", "./probed", 200)
    rows = samples()
    assert count_by("event", rows) == {entry: 200 * TASKS, leaving: 200 * TASKS}
    assert list(count_by("tid", rows).values()) == [400] * TASKS
    assert {(row.comm, row.symbol) for row in rows if row.event == entry} == {("probed", "handle")}


def test_a_marker_is_switched_on_in_each_of_its_places():
    if "usdt:./probed:shop:order" not in perfreel("list", "usdt:./probed").stdout:
        pytest.skip("the workload was built without sys/sdt.h")
    perfreel("record", "-e", "usdt:./probed:shop:order", "--", "./probed", 50)
    assert count_by("event", samples()) == {"usdt:./probed:shop:order": 2 * 50 * TASKS}


def test_a_semaphore_that_the_kernel_would_miss_is_pointed_out():
    source = (ROOT / "tests/workloads/probed.c").read_text().replace("aligned(4096)", "aligned(2)")
    need("ld.lld")
    run("cc", "-x", "c", "-", "-fuse-ld=lld", "-pthread", "-o", "packed", input=source)
    done = perfreel("record", "-e", "usdt:./packed:shop:order", "--", "./packed", 5)
    assert ("separate-loadable-segments" in done.stderr) != (len(samples()) == 2 * 5 * TASKS)


def test_a_running_process_is_probed_until_it_ends(bystander):
    with subprocess.Popen(["./probed", "wait", "30"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        # The command starts once the events are on, and lasts as long as the target.
        script = f"echo >/proc/{target.pid}/fd/0; cat /proc/{os.getpid()}/fd/{target.stdout.fileno()}"
        perfreel("record", "-e", "uprobe:./probed:handle", "-p", target.pid, "--", "sh", "-c", script)
    assert target.returncode == 0
    assert list(count_by("tid", samples()).values()) == [30] * TASKS


def test_nothing_is_left_after_sigkill(bystander):
    before = code_of(bystander)
    command = [PERFREEL, "record", "-o", "perf.data", "-e", "uprobe:./probed:handle", "--",
               "sh", "-c", "echo started; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        assert code_of(bystander) != before
        recorder.kill()
        recorder.wait()
        assert code_of(bystander) == before


def test_cxx_functions_are_found_by_their_source_name():
    Path("a.cc").write_text("namespace shop { __attribute__((noinline)) int pay(int n) { return n + 1; }\n"
                            "__attribute__((noinline)) int pay(long n) { return n + 2; } }\n"
                            "int main(int n, char **) { return shop::pay(n) + shop::pay(1L * n) - 5; }\n")
    run(need("g++"), "-no-pie", "-o", "a", "a.cc")
    perfreel("record", "-e", "uprobe:./a:shop::pay,uprobe:./a:_ZN4shop3payEl/name=long/", "--", "./a")
    assert count_by("event", samples()) == {"uprobe:./a:shop::pay": 2, "long": 1}


@pytest.mark.parametrize("probe, message", [
    ("uprobe:./probed:handel", "did you mean 'handle'"),
    ("uprobe:./probed:handle+9999", "bytes long"),
    ("uprobe:./probed:0x1", "not in the file's code"),
    ("uprobe:./probed", "uprobe:PATH:SYMBOL"),
    ("uprobe:./absent:f", "cannot open ./absent"),
    (f"uprobe:{__file__}:f", "no ELF program"),
    ("usdt:./probed:shop:zzzzzz", "no USDT marker"),
])
def test_a_wrong_probe_is_explained_and_nothing_runs(probe, message):
    done = perfreel("record", "-e", probe, "--", "touch", "ran", status=None)
    assert done.returncode in (1, 2) and message in done.stderr
    assert not Path("ran").exists()


def test_list_names_what_can_be_probed():
    assert perfreel("list", "--raw-dump", "uprobe:./probed:han*").stdout == "uprobe:./probed:handle\n"
