#!/usr/bin/env python3
"""Unwinding, and reporting with inlined frames, against perf, samply and hotspot's parser.

The recording is of tests/programs/word_index.cpp, built with -O2 and without frame pointers.
Usage: bench/unwind.py [SECONDS to record, by default 10]
"""
import json
import os
import subprocess
import sys
from pathlib import Path

from harness import DATA, PERFREEL, ROOT, Command, compare, peer, prepare, run_once, table

TARGET = 5


def record(seconds: str) -> Path:
    program, recording = DATA / "word_index", DATA / f"word_index-{seconds}.data"
    if not program.exists():
        run_once(["g++", "-O2", "-g", "-std=c++17", ROOT / "tests/programs/word_index.cpp", "-o", program])
    if not recording.exists():
        run_once(["perf", "record", "-N", "-e", "cpu-clock:u", "-F", "4000", "-m", "4096", "--call-graph", "dwarf",
                  "-o", recording, program, seconds])
    return recording


def check(recording: Path, profile: Path) -> int:
    """Makes sure that the work was done, and gives the number of samples."""
    command: Command = [PERFREEL, "report", "-i", recording, "--json", "--children", "--inline", "--sort", "sym"]
    event = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["events"][0]
    inclusive = {row["sym"]: row["children_samples"] for row in event["rows"]}
    samples: int = event["samples"]
    if inclusive["_start"] < 0.99 * samples or not any(name.startswith("std::less<") for name in inclusive):
        sys.exit("perfreel's stacks are not whole, or lack inlined frames")
    if sum(thread["samples"]["length"] for thread in json.loads(profile.read_text())["threads"]) != samples:
        sys.exit("samply did not read every sample")
    return samples


def race(title: str, commands: dict[str, Command]) -> None:
    """perfreel comes first."""
    runs = compare(*commands.values())
    ours, fastest = runs[0].seconds, min(run.seconds for run in runs[1:])
    table(title, ["Command", "Seconds", "CPU seconds", "Times perfreel's"],
          [[name, f"{run.seconds:.3f}", f"{run.cpu_seconds:.2f}", f"{run.seconds / ours:.1f}"]
           for name, run in zip(commands, runs)])
    print(f"\n{fastest / ours:.1f} times as fast as the fastest peer; the target is {TARGET}.")


def main() -> None:
    prepare()
    os.environ["DEBUGINFOD_URLS"] = ""  # Some peers would ask the network.
    recording, profile = record(sys.argv[1] if len(sys.argv) > 1 else "10"), DATA / "samply.json"
    samply: Command = [peer("samply"), "import", "--save-only", "-o", profile, recording]
    run_once(samply)
    size = f"{check(recording, profile):,} samples, {recording.stat().st_size / 1e6:.0f} MB"
    report: Command = ["report", "-i", recording, "--children"]
    perf_report: Command = [*report, "--stdio", "-g", "none"]
    race(f"Unwinding ({size})", {
        "perfreel report --children": [PERFREEL, *report, "--no-inline"],
        "samply import (which names nothing)": samply,
        "newest perf report --children": [peer("perf-new"), *perf_report, "--no-inline"],
        "installed perf report --children": ["perf", *perf_report, "--no-inline"],
    })
    # samply names functions only when its viewer asks, and hotspot's parser always finds the inlined ones.
    race("With inlined frames", {
        "perfreel report --children --inline": [PERFREEL, *report, "--inline"],
        "hotspot's parser": [peer("perfparser"), "--input", recording, "--output", os.devnull],
        "newest perf report --children --inline": [peer("perf-new"), *perf_report, "--inline"],
        "installed perf report --children --inline": ["perf", *perf_report, "--inline"],
    })


if __name__ == "__main__":
    main()
