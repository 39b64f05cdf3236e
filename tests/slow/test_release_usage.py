"""A program that follows the last release's manual keeps working: its command lines, flags, files and examples."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PERFREEL, need_recording, perf, perfreel, run, workload
from recorder import LSEEK, Recorder, wait_until
from release import documented_lines, release_file, release_perfreel, released, released_commands

INPUTS = ("night", "cpu", "sched", "client", "server", "killed", "overwritten", "yesterday", "slow", "good", "dwarf")
STAMPED = ("perf.data.2026122511005065", "out.2026122511041273")
# Programs that the lines name, and what stands in for each.
STAND_INS = {"less": "cat", "jq": "cat", "flamegraph.pl": "cat", "stackcollapse-perf.pl": "cat", "go": "true",
             "make": "ls", "interesting.sh": "true"}
SERVER = """
#include <unistd.h>
__attribute__((noinline)) void handle_request(int ms) { for (volatile int i = 0; i < 9999999; i++); usleep(ms * 1000); }
int main(void) { for (int i = 0; i < 6; i++) handle_request(i == 2 ? 200 : 1); }
"""


def is_system_wide(line):
    return re.search(r"perfreel record .*?(?<= )-a ", line)


def is_for_a_service(line):
    return re.search(r"perfreel (ctl|daemon)", line)


def keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in {f"{path}.{key}", *keys(inner, f"{path}.{key}")}}
    return {found for inner in value for found in keys(inner, path)} if isinstance(value, list) else set()


def make_scene():
    """A folder with all that the documented lines read."""
    os.mkdir("scene")
    run("cc", "-g", "-x", "c", "-", "-o", "scene/server", input=SERVER)
    for name in ("app", "program"):
        shutil.copy("scene/server", f"scene/{name}")
    spans = ("offcpu", "wakeup", "syscall", "req = uprobe:./server:handle_request -> uretprobe:./server:handle_request")
    released("record", "-g", "-e", "cpu-clock,sched:sched_switch,sched:sched_waking",
             *(f"--span={span}" for span in spans), "--", "./server", cwd="scene")
    for name in (*(f"{name}.data" for name in (*INPUTS, "old")), *STAMPED):
        shutil.copy("scene/perf.data", f"scene/{name}")
    released("archive", "perf.data", "-o", "incident.data", cwd="scene")
    released("record", "--threads", "-o", "threads.dir", "--", "./server", cwd="scene")
    with Recorder("--window", "9s", "--spool", "scene/left", "--", workload("incidents"), "spin", 10**6,
                  program=release_perfreel()):
        wait_until(lambda: not released("repair", "scene/left", "-o", "left.data", status=None).returncode, "a spool")


def outcome(program, line):
    """Runs a line in a copy of the scene. Gives its status, the files that it made, and its output."""
    shutil.rmtree("here", ignore_errors=True)
    shutil.copytree("scene", "here")
    os.mkdir("here/bin")
    for name, target in {**STAND_INS, "perfreel": program}.items():
        Path("here/bin", name).write_text(f'#!/bin/sh\nexec {target} "$@"\n' if target == program else
                                          f"#!/bin/sh\nexec {target}\n")
        Path("here/bin", name).chmod(0o755)
    line = re.sub(r"/var/spool/perfreel|/run/perfreel-spool", "left", line).replace("/var/tmp/spool", "spool")
    line = line.replace("-p 1234", "-p $!").removesuffix("|")
    before = set(os.listdir("here"))
    done = run("bash", "-o", "pipefail", "-c", f"{'sleep 1 & ' if '$!' in line else ''}{line}", "bash", "perf.data",
               cwd="here", status=None, env=dict(os.environ, PATH=f"{Path('here/bin').resolve()}:{os.environ['PATH']}"))
    return done, {re.sub(r"\d{16}", "STAMP", name) for name in set(os.listdir("here")) - before}


def test_documented_command_lines():
    need_recording()
    make_scene()
    lines = [line for line in documented_lines() if not is_system_wide(line) and not is_for_a_service(line)]
    broken, worked = [], 0
    for line in lines:
        (old, old_files), (new, new_files) = outcome(release_perfreel(), line), outcome(PERFREEL, line)
        if old.returncode:
            continue  # It needs an event or a time that the scene lacks.
        worked += 1
        if new.returncode or not old_files <= new_files or (old.stdout and not new.stdout):
            broken.append((line, new.returncode, old_files - new_files, new.stderr))
        elif "--json" in line and (missing := keys(json.loads(old.stdout)) - keys(json.loads(new.stdout))):
            broken.append((line, missing))
    assert broken == [] and worked > 0.85 * len(lines) > 50


def test_documented_system_wide_lines_in_the_guest(guest):
    lines = [line for line in documented_lines() if is_system_wide(line)]
    assert len(lines) >= 6
    for line in lines:
        if " -- " not in line:
            line = line.removesuffix("&") + " -- sleep 1"
        done = guest.run("set -o pipefail; mkdir -p out /run; printf '#!/bin/sh\\n' >interesting.sh; chmod +x *.sh\n" +
                         line.replace("sleep 5", "sleep 1") + "\nfind . -name 'perf.data*' -size +0")
        assert done.stdout, line


def test_every_flag_is_still_there():
    def flags(reader, command):
        return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*",
                              "\n".join(re.findall(r"^ +(-\w, --\S+|--?\S+)", reader(command, "--help").stdout, re.M))))
    for command in released_commands():
        assert flags(released, command) and flags(released, command) - flags(perfreel, command) == set(), command


@pytest.mark.parametrize("name", ["packaging/perfreel.conf", "packaging/scheduler-monitor.conf", "docs/daemon.md"])
def test_configurations_pass_the_check(name):
    need_recording()
    text = release_file(name).read_text()
    Path("daemon.conf").write_text(re.search(r"```ini\n(.*?)```", text, re.S)[1] if name.endswith(".md") else text)
    assert "record" in perfreel("daemon", "--check", "--config", "daemon.conf", "--base", Path.cwd() / "base").stdout


def test_the_old_ctl_and_the_documented_lines_drive_a_new_daemon():
    need_recording()
    Path("shop.conf").write_text(f"[daemon]\nbase = base\n[session-web]\nwindow = 5s\n"
                                 f"run = -e {LSEEK} -- {workload('incidents')} seek 1000000000 1000\n")
    lines = [line.replace("/etc/perfreel.conf", "shop.conf").replace("NAME", "web --base base")
             for line in documented_lines() if is_for_a_service(line) and not re.search("start --|stop", line)]
    assert len(lines) >= 6
    with subprocess.Popen([PERFREEL, "daemon", "start", "-f", "--config", "shop.conf"]) as daemon:
        try:
            wait_until(lambda: "web: recording" in released("ctl", "status", status=None).stdout, "the recorder")
            for program in (release_perfreel(), PERFREEL):
                for line in lines:
                    run("sh", "-c", line.replace("perfreel ", f"{program} "))
            old, new = (json.loads(reader("ctl", "status", "--json").stdout) for reader in (released, perfreel))
            assert keys(old) <= keys(new) and new["recorders"][0]["snapshots"] >= 4
        finally:
            daemon.terminate()


def test_the_library_examples_run_with_the_new_library():
    need_recording()
    for source in release_file("examples").glob("*.c"):
        run("cc", "-g", "-fno-omit-frame-pointer", f"-I{release_file('include')}", source, "-o", source.stem,
            f"-L{release_perfreel().parent}", "-lperfreel")
    with_new = dict(os.environ, LD_LIBRARY_PATH=str(BUILD))
    assert f"{BUILD}/libperfreel" in run("ldd", "print_stacks", env=with_new).stdout
    run("./write_samples", env=with_new)
    assert perf("script", "-i", "sent.data", "-F", "period").stdout.split() == [str(n) for n in range(1, 11)]
    run("./snapshot_self", env=with_new)
    assert "handle_request" in run("./print_stacks", "slow.data", env=with_new).stdout
