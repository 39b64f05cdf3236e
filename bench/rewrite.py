#!/usr/bin/env python3
"""Sorting the 5 GB file, and cutting 1% out of the sorted copy, each beside cat. Needs 5 GB of disk for the copy."""
import subprocess
import sys
from typing import Sequence

import harness
from harness import PERFREEL, Run


def row(name: str, run: Run, peer: Run, target: str) -> list[str]:
    return [name, f"{run.seconds:.3f}", f"{peer.seconds:.3f}", f"{run.seconds / peer.seconds:.2f}",
            f"{run.peak_mb:.0f}", target]


def median(runs: Sequence[Run]) -> Run:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def main() -> None:
    harness.prepare()
    big, truth = harness.big()
    cat, sort = harness.compare(harness.cat(big), [PERFREEL, "cut", big, "-o", "-"])
    rows = [row("sort to `-o -`", sort, cat, "12 times, 512 MB")]

    copy, piece = harness.DATA / "big.sorted.data", harness.DATA / "big.piece.data"
    try:
        written = subprocess.run([PERFREEL, "cut", big, "-o", copy], check=True, capture_output=True, text=True)
        if f" {truth['samples']:,} samples" not in written.stderr:
            sys.exit(f"the sorted copy should have {truth['samples']:,} samples: {written.stderr}")
        subprocess.run(["sync", copy], check=True)  # Or the disk would be busy with it during the runs.
        cut: harness.Command = [PERFREEL, "cut", copy, "--time", "50%,51%", "-o"]
        runs = []
        for _ in range(7):
            piece.unlink(missing_ok=True)
            runs.append(harness.compare(harness.cat(copy), [*cut, "-"], [*cut, piece], [*cut, piece], runs=1,
                                        warm_up=False))
        cat, to_pipe, to_file, again = (median(column) for column in zip(*runs))
        rows.append(row("1% of the sorted copy, to `-o -`", to_pipe, cat, "0.25 times"))
        rows.append(row("the same to a new file", to_file, cat, "0.25 times"))
        rows.append(row("the same over that file", again, cat, ""))
    finally:
        copy.unlink(missing_ok=True)
        piece.unlink(missing_ok=True)
    harness.table("perfreel cut on mkrec -s 7000", ["Work", "Seconds", "`cat`", "Ratio", "Peak MB", "Target"], rows)


if __name__ == "__main__":
    main()
