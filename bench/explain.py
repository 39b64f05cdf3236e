#!/usr/bin/env python3
"""How fast explain is. The snapshot needs root, and PostgreSQL.

usage: explain.py [--quick] [snapshot] [large]

Targets: a 30 s snapshot of pgbench is explained in under a second, and the ten longest waits of the 5 GB file in at
most 8 times cat and 1 GB.
"""
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import always_on
import harness
from harness import DATA, PERFREEL, Command

QUICK = "--quick" in sys.argv


def cases_of(command: Command, count: int) -> list[dict[str, Any]]:
    """Ends the benchmark unless there are that many, each with causes that add up."""
    output = DATA / "explain.json"
    harness.run_once([*command, "--json"], output)
    cases: list[dict[str, Any]] = json.loads(output.read_text())["cases"]
    output.unlink()
    if len(cases) != count or any(sum(cause["ns"] for cause in case["causes"]) != case["duration_ns"]
                                  for case in cases):
        sys.exit(f"explain gave {len(cases)} cases in place of {count}, or causes that do not add up")
    return cases


def snapshot() -> bool:
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    try:
        with always_on.postgres(folder) as pid, always_on.recording(folder, pid, "--window", f"{always_on.WINDOW}s"):
            always_on.transaction_time(folder, always_on.WINDOW)
        path = folder / "out"
        worst: Command = [PERFREEL, "explain", path, "--worst", "3"]
        whole: Command = [PERFREEL, "explain", path, "--tid", str(cases_of(worst, 3)[0]["tid"])]
        cases_of(whole, 1)
        runs = harness.compare(worst, whole, runs=5)
        harness.table(f"{always_on.WINDOW} s of pgbench -S, {path.stat().st_size / 1e6:.0f} MB",
                      ["Explained", "Seconds", "Peak MB"],
                      [[name, f"{run.seconds:.2f}", f"{run.peak_mb:.0f}"]
                       for name, run in zip(("the three worst stalls", "one thread's whole time"), runs)])
        return runs[0].seconds < 1
    finally:
        shutil.rmtree(folder)


def large() -> bool:
    path, _ = harness.mkrec("tenth", "-s", "700") if QUICK else harness.big()
    command: Command = [PERFREEL, "explain", path, "--worst", "10"]
    cases_of(command, 10)
    cat, run = harness.compare(harness.cat(path), command, runs=5)
    harness.table(f"The ten longest waits of {path.stat().st_size / 1e9:.1f} GB", ["Seconds", "Times cat", "Peak MB"],
                  [[f"{run.seconds:.2f}", f"{run.seconds / cat.seconds:.1f}", f"{run.peak_mb:.0f}"]])
    return run.seconds <= 8 * cat.seconds and run.peak_mb <= 1000


if __name__ == "__main__":
    harness.prepare()
    parts = [word for word in sys.argv[1:] if word != "--quick"] or ["snapshot", "large"]
    missed = [name for name, part in (("snapshot", snapshot), ("large", large)) if name in parts and not part()]
    if missed:
        sys.exit("Targets missed: " + ", ".join(missed))
