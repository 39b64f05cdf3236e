#!/usr/bin/env python3
"""Spans on the 5 GB recording against cat, timehist against perf's, and the lag of a live trace."""
import json
import os
import shutil
import subprocess
import sys
import time

import harness
from harness import BUILD, PERFREEL

TARGET, MEMORY_MB = 3.5, 512
LAG_TARGET_MS = 100


def latency_of_big() -> None:
    path, truth = harness.big()
    rows = []
    for span, key in (("offcpu", "off_cpu"), ("wakeup", "wakeup")):
        command: harness.Command = [PERFREEL, "latency", "--span", span, "--json", "-i", path]
        [table] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["spans"]
        if (table["count"], table["total_ns"]) != (truth[f"{key}_spans"], truth[f"{key}_ns"]):
            sys.exit(f"{span}: {table['count']} spans of {table['total_ns']} ns, but the truth is {truth}")
        cat, ours = harness.compare(harness.cat(path), command)
        rows.append([f"`latency --span {span}`", f"{table['count']:,}", f"{ours.seconds:.2f}", f"{cat.seconds:.2f}",
                     f"{ours.seconds / cat.seconds:.1f}", f"{ours.peak_mb:.0f}"])
    harness.table(f"5 GB; counts and totals are exact. offcpu's target: {TARGET} times cat, {MEMORY_MB} MB",
                  ["Command", "Spans", "Seconds", "cat", "Times cat", "MB"], rows)


def against_perf() -> None:
    path, _ = harness.ordinary()
    pairs: list[tuple[harness.Command, harness.Command]] = [
        (["timehist", "--no-call-graph"], ["sched", "timehist", "--no-call-graph"]),
        (["inject", "-s", "-o", "-"], ["inject", "-s", "-o", "-"]),
    ]
    rows = []
    for mine, perfs in pairs:
        ours, theirs = harness.compare([PERFREEL, *mine, "-i", path], ["perf", *perfs, "-f", "-i", path])
        rows.append([f"`{' '.join(map(str, mine))}`", f"{ours.seconds:.2f}", f"{theirs.seconds:.2f}",
                     f"{theirs.seconds / ours.seconds:.1f}"])
    harness.table("A million samples with call chains", ["Command", "Seconds", "perf", "Times as fast"], rows)


def lag_of_trace() -> None:
    """The workload is held to one CPU and mostly sleeps, so the other rings are silent."""
    command: harness.Command = [PERFREEL, "trace", "-e", "getppid", "--", "taskset", "-c",
                                str(min(os.sched_getaffinity(0))), BUILD / "workloads" / "waits", "ticks"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tracer:
        lags = sorted(1000 * (time.monotonic() - float(line.split()[0])) for line in tracer.stdout or [])
    harness.table(f"From a call's return to its line in a live trace. Target: {LAG_TARGET_MS} ms",
                  ["Calls", "Median (ms)",
                   "Longest (ms)"], [[len(lags), f"{lags[len(lags) // 2]:.0f}", f"{lags[-1]:.0f}"]])


if __name__ == "__main__":
    harness.prepare()
    latency_of_big()
    if shutil.which("perf"):
        against_perf()
    if os.geteuid() == 0:
        lag_of_trace()
