#!/usr/bin/env python3
"""What a probe adds to a call, beside the last release, whose return probe was the kernel's. Run it as root."""
import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
from harness import BUILD, PERFREEL

TARGET = 3.0
ENTRY, RETURN = "uprobe:./app:handle", "uretprobe:./app:handle"
# For each case: its events, and whether the last release has them.
CASES = {
    "Entry": ([ENTRY], True),
    "Entry and return": ([ENTRY, RETURN], True),
    "The same with a string, a number and the result": (
        [ENTRY + "{sql=arg1:string, id=arg2:s64}", RETURN + "{result=retval:s64}"], False),
}


def call_cost(program: Path, events: list[str], calls: int, folder: str) -> float:
    """Microseconds of the workload's CPU time a call. A run that lost a hit would be too cheap, so it fails."""
    command: harness.Command = [program, "record", "-q", "-N", "-o", "perf.data", "-e", ",".join(events),
                                "--", "./app", str(calls)]
    nanoseconds = int(subprocess.run(command, check=True, cwd=folder, stdout=subprocess.PIPE).stdout)
    info = json.loads(subprocess.run([program, "info", "--json"], check=True, cwd=folder, capture_output=True).stdout)
    if [event["samples"] for event in info["events"]] != [calls] * len(events):
        sys.exit(f"{program} did not record {calls} hits of each of {events}")
    return nanoseconds / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="3 runs of 5,000 calls instead of 9 of 100,000")
    parser.add_argument("--release", type=Path, help="the build folder of the last release (default: build it)")
    options = parser.parse_args()
    harness.prepare()
    release = (options.release or harness.release()).resolve() / "perfreel"
    runs, calls = (3, 5_000) if options.quick else (9, 100_000)
    rows, worst = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(BUILD / "workloads" / "short_calls", Path(folder) / "app")  # A probe belongs to the file.
        for name, (events, is_released) in CASES.items():
            programs = [PERFREEL, release] if is_released else [PERFREEL]
            rounds = [[call_cost(program, events, calls, folder) for program in programs] for _ in range(runs)]
            ours, *theirs = (statistics.median(column) for column in zip(*rounds))
            beside = [f"{theirs[0]:.1f}", f"{ours / theirs[0]:.1f}"] if theirs else ["", ""]
            rows.append([name, f"{ours:.1f}", *beside])
            worst = max(worst, ours / theirs[0] if theirs else 0)
    harness.table(f"CPU µs a call, the median of {runs} runs of {calls:,}. Target: {TARGET} times the release",
                  ["Probes", "Now", "Last release", "Times"], rows)
    if worst > TARGET:
        sys.exit(f"a probed call costs {worst:.1f} times what it did")


if __name__ == "__main__":
    main()
