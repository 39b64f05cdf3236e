#!/usr/bin/env python3
"""How fast report and an ordered pass are beside cat, and how that changes with CPUs, size and form.

    bench/read.py            the 5 GB file
    bench/read.py --scaling  also other machines and forms, which needs 25 GB of disk and 6 GB of memory
"""
import json
import sys
from pathlib import Path

import harness
from harness import BUILD, DATA, PERFREEL, Command


def ordered_pass(path: Path) -> Command:
    """Hands every record, in order, to a stage that reads it. It runs under a hard limit of 1,024 descriptors."""
    return ["prlimit", "--nofile=1024", BUILD / "ordered_pass", path]


def check(path: Path, samples: int) -> None:
    output = DATA / "read.json"
    harness.run_once([PERFREEL, "report", "--json", "-i", path], output)
    counted = [sum(row["samples"] for event in json.loads(output.read_text())["events"] for row in event["rows"])]
    harness.run_once(ordered_pass(path), output)
    counted.append(json.loads(output.read_text())["samples"])
    output.unlink()
    if counted != [samples, samples]:
        sys.exit(f"{path} has {samples} samples, but report and the ordered pass counted {counted}")


def headline() -> None:
    path, truth = harness.big()
    check(path, truth["samples"])
    runs = harness.compare(harness.cat(path), [PERFREEL, "report", "-i", path], ordered_pass(path), runs=5)
    harness.table("5 GB, 1,024 CPUs, 50 million samples. Targets: report 2 times cat in 128 MB, an ordered pass 3",
                  ["Command", "Seconds", "Times cat", "Peak MB"],
                  [[name, f"{run.seconds:.2f}", f"{run.seconds / runs[0].seconds:.1f}", f"{run.peak_mb:.0f}"]
                   for name, run in zip(("`cat`", "`report`", "ordered pass"), runs)])


def scaling() -> None:
    machines = [("8 CPUs, 5 GB", "cpus8", ["-c", "8", "-s", "896000"]), ("1,024 CPUs, 5 GB", "big", ["-s", "7000"]),
                ("4,096 CPUs, 5 GB", "cpus4096", ["-c", "4096", "-s", "1750"]),
                ("1,024 CPUs, 0.5 GB", "tenth", ["-s", "700"]), ("1,024 files, 5 GB", "folder", ["-d", "-s", "7000"])]
    rows = []
    for title, name, arguments in machines:
        path, truth = harness.mkrec(name, *arguments)
        cat, ordered = harness.compare(harness.cat(path), ordered_pass(path))
        rows.append([title, f"{ordered.seconds * 1e9 / truth['samples']:.0f}", f"{ordered.seconds / cat.seconds:.1f}",
                     f"{ordered.peak_mb:.0f}"])
    harness.table("An ordered pass. Target: a record of 4,096 CPUs takes at most 1.7 times as long as one of 8",
                  ["Recording", "ns a record", "Times cat", "Peak MB"], rows)


if __name__ == "__main__":
    harness.prepare()
    headline()
    if "--scaling" in sys.argv:
        scaling()
