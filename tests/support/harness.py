"""Runs perfreel, stock perf and the test tools. What this machine lacks becomes a skip."""
import csv
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PERFREEL_BUILD", ROOT / "build")).resolve()
PERFREEL = BUILD / "perfreel"
SANITIZED = bool(os.environ.get("PERFREEL_SANITIZE"))


def run(*command, status=0, text=True, timeout=120, **options):
    """Captures both outputs, and checks the exit status unless that is None."""
    if text:
        options.update(encoding="utf-8", errors="backslashreplace")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    words = [str(word) for word in command]
    if not re.search(r" record\b(?![^|;&\n]* -o )", " ".join(words)):
        done = subprocess.run(words, capture_output=True, timeout=timeout, **options)
    else:  # Without -o, a recorder would write its recording into a pipe.
        with tempfile.TemporaryFile("w+" if text else "w+b", encoding=options.get("encoding"),
                                    errors=options.get("errors")) as output:
            done = subprocess.run(words, stdout=output, stderr=subprocess.PIPE, timeout=timeout, **options)
            output.seek(0)
            done.stdout = output.read()
    assert status is None or done.returncode == status, f"{command} gave {done.returncode}: {done.stderr[-4000:]}"
    return done


def perfreel(*arguments, **options):
    return run(PERFREEL, *arguments, **options)


def perfreel_json(*arguments, **options):
    return json.loads(perfreel(arguments[0], "--json", *arguments[1:], **options).stdout)


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@functools.lru_cache
def _perf_works():
    return run(need("perf"), "--version", status=None).returncode == 0


def perf(*arguments, **options):
    if not _perf_works():
        pytest.skip("the installed perf does not run on this kernel")
    return run("perf", *arguments, **options)


def peer(name):
    """perf-new, samply or perfparser, from the folder that bench/get-peers filled."""
    folder = os.environ.get("PERFREEL_PEERS") or pytest.skip("PERFREEL_PEERS is not set")
    return Path(folder) / "bin" / name


def workload(name):
    return BUILD / "workloads" / name


def mkrec(path, *arguments):
    """Writes a synthetic recording, and gives its true totals."""
    return json.loads(run(BUILD / "mkrec", *arguments, path).stdout)


def need_recording():
    """Skips unless this user may record tracepoints and other tasks."""
    if os.geteuid() != 0 or not Path("/proc/sys/kernel/perf_event_paranoid").exists():
        pytest.skip("recording needs root, and a kernel with perf events")


def corpus(name=""):
    folder = os.environ.get("PERFREEL_CORPUS") or pytest.skip("PERFREEL_CORPUS is not set")
    return Path(folder) / name


def corpus_cases(keep=lambda row: True):
    """The manifest's rows, for pytest.mark.parametrize. Each also has its full path as "file"."""
    if not os.environ.get("PERFREEL_CORPUS"):
        return [pytest.param(None, marks=pytest.mark.skip(reason="PERFREEL_CORPUS is not set"))]
    with open(corpus("manifest.tsv")) as manifest:
        rows = [dict(row, file=corpus(row["path"])) for row in csv.DictReader(manifest, delimiter="\t")]
    return [pytest.param(row, id=row["path"]) for row in rows if keep(row)]


def times_read(path, *command):
    """How many times over a command reads the file. The shell's count includes that of its ended child."""
    text = run("sh", "-c", '"$@" >/dev/null; cat /proc/$$/io', "sh", PERFREEL, *command, "-i", path).stdout
    return int(text.split()[1]) / os.path.getsize(path)
