#!/usr/bin/env python3
"""A flat profile and script's text, against perf, samply and hotspot's parser, in one run.

Usage: bench/peers.py [--runs N] [--job report|script] [ordinary] [compile]
"""
import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Callable, Optional

import harness
from harness import PERFREEL, Command

FLAT = ("report", "--stdio", "--no-children", "-g", "none", "--no-inline")
TARGETS = {"report": 10, "script": 8}


@dataclass
class Tool:
    name: str
    command: Command
    count: Callable[[IO[bytes]], Optional[int]]  # The samples that its output shows. All can exit 0 having seen none.


def record_compile() -> Path:
    """Records a parallel build of this project, with call chains. It stays for the next run."""
    path = harness.DATA / "compile.data"
    if not path.exists():
        print(f"recording {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cmake", "-S", harness.ROOT, "-B", folder, "-DBUILD_TESTING=OFF"], check=True,
                           stdout=subprocess.DEVNULL)
            partial = path.with_suffix(".partial")
            subprocess.run(["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "20000", "-g", "-m", "16M",
                            "-o", partial, "cmake", "--build", folder, "-j", str(2 * (os.cpu_count() or 1))],
                           check=True, stdout=subprocess.DEVNULL)
            partial.rename(path)
    return path


def count_script(output: IO[bytes]) -> int:
    """Each sample's stack ends with an empty line."""
    return int(subprocess.run(["grep", "-ac", "^$"], stdin=output, capture_output=True, env={"LC_ALL": "C"}).stdout)


def count_our_report(output: IO[bytes]) -> int:
    return sum(event["samples"] for event in json.load(output)["events"])


def count_perf_report(output: IO[bytes]) -> int:
    return sum(map(int, re.findall(r"^ +[\d.]+% +(\d+) ", output.read().decode(errors="replace"), re.MULTILINE)))


def count_perfparser(output: IO[bytes]) -> Optional[int]:
    found = re.search(r"^samples: (\d+)", output.read().decode(errors="replace"), re.MULTILINE)
    return int(found[1]) if found else None


def count_samply(output: IO[bytes], profile: Path) -> int:
    """It keeps the first event's samples as samples, and the others as markers."""
    output.read()  # Until it has ended.
    threads = json.loads(profile.read_bytes())["threads"]
    return sum(thread["samples"]["length"] + thread["markers"]["length"] for thread in threads)


def version(program: Command) -> str:
    text = subprocess.run([*program, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"\d+\.\d+", text)
    return found[0] if found else "?"


def tools_for(job: str, path: Path, folder: Path) -> list[Tool]:
    """perfreel comes first, and the newest perf second."""
    perfs: list[Command] = [[harness.peer("perf-new")], ["perf"]]
    if job == "script":
        return [Tool("perfreel", [PERFREEL, "script", "-i", path], count_script),
                *(Tool(f"perf {version(perf)}", [*perf, "script", "--no-inline", "-i", path], count_script)
                  for perf in perfs)]
    profile, samply = folder / "profile.json", harness.peer("samply")
    return [Tool("perfreel", [PERFREEL, "report", "--json", "-i", path], count_our_report),
            *(Tool(f"perf {version(perf)}", [*perf, *FLAT, "-n", "-i", path], count_perf_report) for perf in perfs),
            Tool(f"samply {version([samply])}", [samply, "import", "--save-only", "-o", profile, path],
                 lambda output: count_samply(output, profile)),
            Tool("hotspot's parser", [harness.peer("perfparser"), "--input", path, "--print-stats"], count_perfparser)]


def samples_seen(tool: Tool) -> Optional[int]:
    """This run also warms the cache."""
    with subprocess.Popen(tool.command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        return tool.count(process.stdout)


def measure(title: str, path: Path, job: str, runs: int) -> bool:
    """Prints one table, and tells whether the target was met."""
    with tempfile.TemporaryDirectory(dir=harness.DATA) as name:
        tools = tools_for(job, path, Path(name))
        counts = [samples_seen(tool) for tool in tools]
        results = harness.compare(*(tool.command for tool in tools), runs=runs, warm_up=False)
    ours = results[0].seconds
    harness.table(f"{job} on {title} ({path.stat().st_size / 1e6:.0f} MB)",
                  ["Tool", "Seconds", "Times perfreel's", "CPU seconds", "Peak MB", "Samples seen"],
                  [[tool.name, f"{run.seconds:.2f}", f"{run.seconds / ours:.1f}", f"{run.cpu_seconds:.2f}",
                    f"{run.peak_mb:.0f}", "?" if count is None else f"{count:,}"]
                   for tool, run, count in zip(tools, results, counts)])
    return counts[0] == counts[1] and results[1].seconds / ours >= TARGETS[job]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--job", choices=list(TARGETS), action="append")
    parser.add_argument("inputs", nargs="*", default=["ordinary", "compile"])
    arguments = parser.parse_args()
    if not set(arguments.inputs) <= {"ordinary", "compile"}:
        parser.error("the inputs are ordinary and compile")
    harness.prepare()
    missed = []
    for name in arguments.inputs:
        path = harness.ordinary()[0] if name == "ordinary" else record_compile()
        for job in arguments.job or TARGETS:
            title = "the ordinary file" if name == "ordinary" else "a parallel compile"
            if not measure(title, path, job, arguments.runs) and name == "ordinary":
                missed.append(f"{job} should see the newest perf's samples, {TARGETS[job]} times as fast")
    print(*missed, sep="\n", file=sys.stderr)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
