"""With a link named perf to perfreel first on the PATH, perf's command lines and the tools that drive it run."""
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PERFREEL, need, need_recording, perfreel, perfreel_json, run, workload
from npm_tools import npm_tool

LINES = (Path(__file__).parent / "perf_command_lines.txt").read_text().splitlines()[1:]
WORK = [workload("stages"), 60]
BUSY_SCRIPT = """
function innerWork(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum + i * i) % 1000003; return sum; }
while (process.cpuUsage().user < 1000000) innerWork(100000);
"""


def is_recording(line):
    return re.match(r"(sched )?record", line)


def unwinds_every_task(line):
    return re.search(r" -a -g | -ag ", line)


@pytest.fixture
def stock_perf(monkeypatch):
    """Puts the link on the PATH, and gives the perf that it hides."""
    need_recording()
    hidden = need("perf")
    os.mkdir("bin")
    os.symlink(PERFREEL, "bin/perf")
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    return hidden


def run_line(line, **values):
    for name, value in {"WORK": shlex.join(map(str, WORK)), "INPUT": "perf.data", **values}.items():
        line = line.replace(name, str(value))
    return run("sh", "-c", f"perf {line} >output")


def check_that_perf_reads(stock_perf, path):
    count = perfreel_json("info", "--strict", path)["samples"]
    assert run(stock_perf, "script", "-i", path, "-G", "-F", "tid").stdout.count("\n") == count
    return count


@pytest.mark.parametrize("line", [line for line in LINES if is_recording(line) and not unwinds_every_task(line)])
def test_a_line_that_records(stock_perf, line):
    busy = f"while :; do {workload('stages')} 20; sleep 0.01; done"
    with subprocess.Popen(["sh", "-c", busy if "PID" in line else ":"], stdout=subprocess.DEVNULL) as target:
        try:
            run_line(line, PID=target.pid)
        finally:
            target.kill()
    files = ["output"] if " -o - " in line else list(Path().glob("perf.data*"))
    assert len(files) == ("/dev/null" not in line)
    may_be_empty = re.search(r"echo|migrations|-F 11 |/dev/null|:up|-C 0", line)
    assert sum(check_that_perf_reads(stock_perf, path) for path in files) or may_be_empty


@pytest.mark.parametrize("line", filter(unwinds_every_task, LINES))
def test_a_line_that_unwinds_every_task_in_the_guest(guest, line):
    guest.run(f"ln -s $(which perfreel) perf; (while :; do stages 20; done) >/dev/null & ./perf {line}; rm perf")
    assert check_that_perf_reads(need("perf"), "perf.data")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    need_recording()
    folder = tmp_path_factory.mktemp("recordings")
    shutil.copy(WORK[0], folder / "work")
    for name, command in (("perf.data", "record -g"), ("other.data", "record -g"), ("sched.data", "sched record")):
        perfreel(*command.split(), "-N", "-o", folder / name, "--", folder / "work", *WORK[1:])
    return folder


@pytest.mark.parametrize("line", [line for line in LINES if not is_recording(line)])
def test_a_line_that_reads(stock_perf, recordings, line):
    shutil.copy(recordings / ("sched.data" if line.startswith("sched") else "perf.data"), "perf.data")
    shutil.copy(recordings / "other.data", "other.data")
    run_line(line.replace("0,999999", "0,9999999999").replace("0, 999999", "0, 9999999999"))
    text = Path("output").read_text()
    if line.startswith("inject"):
        assert check_that_perf_reads(stock_perf, "out.data") == perfreel_json("info")["samples"]
    else:
        busiest = perfreel_json("report", recordings / "perf.data", "--sort", "sym")["events"][0]["rows"][0]["sym"]
        event = perfreel_json("info")["events"][0]["name"]
        assert any(word in text for word in ("work", busiest, *[event] * line.startswith(("evlist", "script"))))


def test_0x_draws_a_flame_graph_with_kernel_tracing(stock_perf):
    Path("bin/sudo").write_text('#!/bin/sh\necho "$@" >>commands\n[ "$1" = -E ] && shift\nexec "$@"\n')  # We are root.
    Path("bin/sudo").chmod(0o755)
    Path("busy.js").write_text(BUSY_SCRIPT)
    try:
        run(npm_tool("0x"), "--kernel-tracing", "--write-ticks", "--output-dir", "out", "busy.js")
    finally:
        for recording in set(re.findall(r"/tmp/perf-\w+\.data", Path("commands").read_text())):
            for pid in set(perfreel("script", "-GF", "pid", recording).stdout.split()):
                Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
            os.unlink(recording)
    assert "innerWork" in Path("out/flamegraph.html").read_text()
    ticks = json.loads(Path("out/ticks.json").read_text())
    assert sum(any("innerWork" in frame["name"] for frame in stack) for stack in ticks) > len(ticks) / 2


def test_the_commands_of_cargo_flamegraph(stock_perf):
    run("perf", "--help")
    run("perf", "record", "-F", "997", "--call-graph", "dwarf,64000", "-g", "-o", "perf.data", workload("nested"))

    def own_stacks(perf):
        """What the tool folds: each sample's function names. The system's libraries have several for one place."""
        samples = run(perf, "script", "--force", "-i", "perf.data").stdout.strip().split("\n\n")
        return [re.findall(r" (inner|outer|main)\+", sample) for sample in samples]
    ours = own_stacks("perf")
    assert ours == own_stacks(stock_perf) and ours.count(["inner", "outer", "main"]) > len(ours) / 2
