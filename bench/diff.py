#!/usr/bin/env python3
"""How often diff is right on real recordings, and report --stdio beside the newest perf.

usage: diff.py [--pairs N] [verdicts] [report]

Targets: a function that became 20% slower comes first and is marked; two runs of the same work rarely mark anything;
report --stdio with call trees is at least 10 times as fast as the newest perf.
"""
import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import harness
from harness import BUILD, DATA, PERFREEL
from peers import record_compile

ROUNDS = 1500


def record(name: str, percent: int) -> Path:
    path = DATA / f"stages-{name}.data"
    harness.run_once([PERFREEL, "record", "-N", "-e", "cpu-clock", "-F", "5000", "-o", path, "--",
                      BUILD / "workloads" / "stages", str(ROUNDS), str(percent)])
    return path


def rows(before: Path, after: Path) -> Any:
    done = subprocess.run([PERFREEL, "diff", "--json", before, after], check=True, capture_output=True)
    return json.loads(done.stdout)["events"][0]["rows"]


def verdicts(pairs: int) -> None:
    first = marked = falsely = 0
    for _ in range(pairs):
        same, baseline, slower = record("same", 0), record("baseline", 0), record("slower", 20)
        falsely += any(row["significant"] for row in rows(baseline, same))
        top = rows(baseline, slower)[0]
        first += top["sym"] == "parse"
        marked += top["sym"] == "parse" and top["significant"]
    harness.table(f"diff on {pairs} pairs of runs", ["Comparison", "Outcome", "Pairs"],
                  [["`parse` is 20% slower", "it comes first", first], ["", "and is marked", marked],
                   ["the same work twice", "any row is marked", falsely]])


def report() -> None:
    path, table = record_compile(), []  # On mkrec's random stacks, perf would take many minutes.
    for options in ("--stdio", "--stdio --no-children", "--stdio -g folded"):
        line: harness.Command = ["report", "-i", path, "--no-inline", *options.split()]
        ours, perfs = harness.compare([PERFREEL, *line], [harness.peer("perf-new"), *line, "-f"], runs=1)
        table.append([f"`report {options}`", f"{ours.seconds:.2f}", f"{perfs.seconds:.2f}",
                      f"{perfs.seconds / ours.seconds:.1f}"])
    harness.table("A parallel compile", ["Command", "Seconds", "The newest perf", "Times as fast"],
                  table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=50)
    parser.add_argument("parts", nargs="*", default=["verdicts", "report"])
    arguments = parser.parse_args()
    harness.prepare()
    if "verdicts" in arguments.parts:
        verdicts(arguments.pairs)
    if "report" in arguments.parts:
        report()


if __name__ == "__main__":
    main()
