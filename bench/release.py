#!/usr/bin/env python3
"""This build beside the last release, in turns. The target: no job is more than 5% slower.

usage: release.py [--runs N] [WORD...]        only the jobs whose names hold one of the words
"""
import argparse
import os
from pathlib import Path
from typing import Callable

import harness
import record
from harness import BUILD

TARGET = 1.05

Job = Callable[[Path], float]  # Gives the seconds that the program in a build folder takes.


def reading(path: Path, *words: str) -> Job:
    return lambda build: harness.run_once([build / "perfreel", *words, "-i", path]).seconds


def recording(options: harness.Command) -> Job:
    return lambda build: record.record_numbers([build / "perfreel", *options[1:]], 500_000, record.RATE).running_cpu


def jobs() -> dict[str, Job]:
    big, ordinary = harness.big()[0], harness.ordinary()[0]
    on_big = ["report", "latency --span offcpu", "latency --span wakeup", "cut -o -", "view -o -"]
    on_ordinary = ["report --children -g", "script", "timehist", "inject -s -o -", "view -o -",
                   *(f"export --format {name}" for name in ("folded", "pprof", "perfetto", "firefox", "jsonl"))]
    found: dict[str, Job] = {"big: an ordered pass":
                             lambda build: harness.run_once([build / "ordered_pass", big]).seconds}
    found |= {f"big: {line}": reading(big, *line.split()) for line in on_big}
    found |= {f"ordinary: {line}": reading(ordinary, *line.split()) for line in on_ordinary}
    if os.geteuid() == 0:
        modes = {"a window": record.WINDOW, "one file": record.FILE, "4 MiB files": record.ROTATION}
        found |= {f"recorder's CPU: {name}": recording(options) for name, options in modes.items()}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("words", nargs="*", default=[""])
    arguments = parser.parse_args()
    harness.prepare()
    release, rows = harness.release(), []
    for name, job in jobs().items():
        if any(word in name for word in arguments.words):
            # Other work on the host only ever adds time, so the fastest runs compare best.
            pairs = [(job(release), job(BUILD)) for _ in range(arguments.runs)]
            old, new = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
            rows.append([name, f"{old:.3f}", f"{new:.3f}", f"{new / old:.2f}",
                         "met" if new <= TARGET * old else "missed"])
    harness.table(f"Seconds, the fastest of {arguments.runs} runs",
                  ["Job", "Release", "Now", "Ratio", f"At most {TARGET}"], rows)


if __name__ == "__main__":
    main()
