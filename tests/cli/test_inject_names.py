"""inject --jit and --build-ids give perf what it needs for names."""
import collections
import os
from pathlib import Path

import pytest

from harness import PERFREEL, need, need_recording, perf, perfreel, run, workload
from programs import build

RECORD = ("record", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "1000", "-k", "monotonic")
SCRIPT = """
function innerWork(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum + i * i) % 1000003; return sum; }
function outerWork() { while (process.cpuUsage().user < 300000) innerWork(100000); }
outerWork();
"""


def generated_frames(tool, path):
    lines = tool("script", "-i", path, "-F", "ip,sym,symoff,dso").stdout.split("\n")
    frames = (line.split(maxsplit=1)[1].rsplit(" (", 1) for line in lines if line.strip())
    return [name for name, dso in frames if ("/jitted-" in dso or "/perf-" in dso) and name != "[unknown]"]


@pytest.mark.parametrize("recorder", [perfreel, perf])
def test_perf_names_code_that_reuses_an_address(recorder):
    need_recording()
    build("jit", source="two_codes.c")
    recorder(*RECORD, "--", "./jit", "dump")
    os.mkdir("out")
    perfreel("inject", "-j", "-i", "perf.data", "-o", "out/jit.data")
    expected = generated_frames(perfreel, "perf.data")
    assert len({name.split("+")[0] for name in expected}) == len(list(Path("out").glob("jitted-*.so"))) == 2
    assert generated_frames(perf, "out/jit.data") == generated_frames(perfreel, "out/jit.data") == expected
    assert "cut or merge first" in perfreel("inject", "--jit", "--pid", 1, "-o", "x", status=2).stderr


def test_perf_names_the_functions_of_node():
    need_recording()
    perfreel(*RECORD, "--call-graph", "fp", "--", need("node"), "--perf-prof", "-e", SCRIPT)
    assert not generated_frames(perf, "perf.data")
    perfreel("inject", "--jit", "-b", "-o", "jit.data")
    ours = collections.Counter(generated_frames(perfreel, "perf.data"))
    theirs = collections.Counter(generated_frames(perf, "jit.data"))
    assert (ours - theirs).total() + (theirs - ours).total() <= ours.total() / 100  # A call can end its function.
    assert "innerWork" in perf("report", "-i", "jit.data", "--stdio", "--no-children", "-g", "none").stdout


def test_build_ids_are_added_to_a_file_and_to_a_pipe():
    need_recording()
    program = workload("stages")
    line = f"{perf('buildid-list', '-i', program).stdout.strip()} {program}\n"
    perf(*RECORD, "-B", "-N", program, 50)
    assert line not in perfreel("buildid-list").stdout
    perfreel("inject", "-b", "-o", "ids.data")
    assert line in perf("buildid-list", "-i", "ids.data").stdout
    assert perf("script", "-i", "ids.data").stdout == perf("script", "-i", "perf.data").stdout
    run("bash", "-o", "pipefail", "-c", f"perf record -e cpu-clock:u {program} 50 | {PERFREEL} inject -b | cat >piped")
    assert line in perfreel("buildid-list", "-i", "piped").stdout
    assert "stages" in perf("report", "-i", "piped", "--stdio").stdout


def test_the_kernel_gets_its_own_build_id():
    need_recording()
    perf("record", "-B", "-N", "-o", "perf.data", "-e", "sched:sched_process_exit", "true")
    perfreel("inject", "-b", "-o", "ids.data")
    running = perf("buildid-list", "-k").stdout.strip()
    assert f"{running} [kernel.kallsyms]" in perfreel("buildid-list", "ids.data").stdout
    before, after = (perf("script", "-F", "ip,sym", "-i", path).stdout for path in ("perf.data", "ids.data"))
    assert before == after != ""
