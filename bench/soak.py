#!/usr/bin/env python3
"""Checks that the daemon's memory, descriptors and disk use stay flat under fork churn and constant triggers."""
import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import harness

DISK_BUDGET = 4 << 20
READINGS = 200

CONFIG = """
[daemon]
base = base
disk-budget = {budget}

[session-window]
run = -g -F 199 -z --buildid-dir ../../cache -- {workload} churn {pause}
window = 2s
budget = 16M
spool = spool
span = req = uprobe:{workload}:handle -> uretprobe:{workload}:handle
trigger = req > 1ms
trigger = sched:sched_process_exit
cooldown = 2s
max-per-hour = 0
on-snapshot = wc -c > "$1.txt"

[session-rotating]
run = -g -F 199 --buildid-dir ../../cache --switch-output=3s -- {workload} churn {pause}
trigger = rate(sched:sched_process_fork) > 1/s
cooldown = 5s
max-per-hour = 0
"""


def ctl(*arguments: str) -> Any:
    done = subprocess.run([harness.PERFREEL, "ctl", "--json", "--socket", "base", *arguments], capture_output=True)
    return json.loads(done.stdout)


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def disk_mb() -> float:
    listing = subprocess.run(["find", "base", "-type", "f", "-printf", "%s\n"], capture_output=True).stdout
    return sum(map(int, listing.split())) / 1e6


def take_reading() -> dict[tuple[str, str], float]:
    ctl("mark", "reading")
    status = ctl("status")
    reading = {("disk", "MB"): disk_mb()}
    for process in status["daemons"] + status["recorders"]:
        name = process.get("name", "daemon")
        reading[f"{name}: memory", "MB"] = resident_mb(process["pid"])
        reading[name, "descriptors"] = len(os.listdir(f"/proc/{process['pid']}/fd"))
    return reading


def show_growth(readings: list[dict[tuple[str, str], float]]) -> bool:
    rows, is_flat, quarter = [], True, len(readings) // 4
    for name, unit in readings[0]:
        series = [reading[name, unit] for reading in readings]
        medians = [statistics.median(series[at * quarter:(at + 1) * quarter]) for at in range(4)]
        # The first quarter fills windows, caches and the disk, so the second is what the last must match.
        allowed = 1 + medians[1] * 0.05 if unit == "MB" else 2
        holds = medians[3] - medians[1] <= allowed
        is_flat &= holds
        figures = [f"{value:.1f}" for value in (*medians, max(series))]
        rows.append([f"{name}, {unit}", *figures, "yes" if holds else "NO"])
    harness.table("Medians by quarter of the run", ["", "1st", "2nd", "3rd", "4th", "Peak", "Flat"], rows)
    return is_flat


def show_work(status: Any) -> bool:
    keys = ["samples", "snapshots", "rotations", "lost", "snapshots_failed", "hook_failures", "restarts"]
    rows = [[recorder["name"], sum(rule["fired"] for rule in recorder["triggers"]), *(recorder[key] for key in keys)]
            for recorder in status["recorders"]]
    harness.table("Work done", ["recorder", "firings", *keys], rows)
    print(f"\nThe disk budget removed {status['daemons'][0]['removed']} recordings.")
    return all(row[1] and not any(row[-3:]) for row in rows) and status["daemons"][0]["removed"] > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--forks", type=int, default=30, help="about this many a second, for each of two recorders")
    options = parser.parse_args()
    harness.prepare()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PERFREEL_RUNTIME_DIR"] = f"{folder}/run"
        config = CONFIG.format(budget=DISK_BUDGET, workload=harness.BUILD / "workloads" / "incidents",
                               pause=10**6 // options.forks)
        Path("soak.conf").write_text(config)
        subprocess.run([harness.PERFREEL, "daemon", "start", "--config", "soak.conf"], check=True)
        try:
            readings = []
            for _ in range(READINGS):
                time.sleep(options.minutes * 60 / READINGS)
                readings.append(take_reading())
            status = ctl("status")
        finally:
            ctl("stop")
    is_flat, has_worked = show_growth(readings), show_work(status)
    # The daemon trims after each new file, and a reading can fall in between.
    fits = max(reading["disk", "MB"] for reading in readings) <= 1.1 * DISK_BUDGET / 1e6
    sys.exit(0 if is_flat and has_worked and fits else 1)


if __name__ == "__main__":
    main()
