#!/usr/bin/env python3
"""The cost of `record --explain --window 30s`, as paired runs in turns. Needs root, and PostgreSQL.

usage: always_on.py [--quick] [switch] [pgbench] [budget]

Targets: a transaction of pgbench -S takes at most 10% longer, and the recorder's CPU is at most 5% of the server's. A
switch costs at most half of what `-g --span offcpu` added in the last release. The default budget holds the whole 30 s.
"""
import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator, Optional

import harness
from harness import BUILD, PERFREEL, Command
from record import cpu_seconds

QUICK = "--quick" in sys.argv
PAIRS, SECONDS, WINDOW, ROUND_TRIPS = (3, 1, 3, 50_000) if QUICK else (14, 4, 30, 400_000)
EXPLAIN: Command = (PERFREEL, "record", "-q", "-N", "--explain", "--window", "30s", "--trigger", "stall > 1s")
# Client and server share one CPU, where switches weigh most, and the recorder has another.
CPUS = sorted(os.sched_getaffinity(0))
ON_WORK_CPU: Command = ("taskset", "-c", str(CPUS[0]))
ON_OTHER_CPU: Command = ("taskset", "-c", str(CPUS[-1]))


def output_of(*command: object, folder: Optional[Path] = None) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True,
                          cwd=folder).stdout


def switch_cost(folder: Path) -> bool:
    old: Command = (harness.release() / "perfreel", "record", "-q", "-N", "-g", "--span", "offcpu", "--window", "30s")

    def per_switch(recorder: Command) -> float:
        prefix = (*ON_OTHER_CPU, *recorder, "--no-final-snapshot", "-o", folder / "out", "--") if recorder else ()
        return float(output_of(*prefix, *ON_WORK_CPU, BUILD / "workloads" / "ping_pong", ROUND_TRIPS))

    rounds = [[per_switch(recorder) for recorder in ((), old, EXPLAIN)] for _ in range(PAIRS)]
    before, now = (statistics.median(times[column] - times[0] for times in rounds) for column in (1, 2))
    harness.table("A pipe ping-pong on one CPU", ["Recorded with", "Added to each switch"],
                  [["`-g --span offcpu`, last release", f"{before / 1000:.2f} µs"],
                   ["`--explain`", f"{now / 1000:.2f} µs"]])
    return now <= before / 2


@contextlib.contextmanager
def postgres(folder: Path) -> Iterator[int]:
    programs, user = max(Path("/usr/lib/postgresql").glob("*/bin")), pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    as_user = ("setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups")
    output_of(*as_user, programs / "initdb", "-N", "-A", "trust", "-U", "postgres", "data", folder=folder)
    command: Command = (*ON_WORK_CPU, *as_user, programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-F")
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            while subprocess.run(["pg_isready", "-q", "-h", folder]).returncode and server.poll() is None:
                time.sleep(0.1)
            output_of("pgbench", "-h", folder, "-U", "postgres", "-i", "-s", 2 if QUICK else 10, "postgres")
            yield server.pid
        finally:
            server.send_signal(signal.SIGQUIT)


def transaction_time(folder: Path, seconds: int) -> float:
    text = output_of(*ON_WORK_CPU, "pgbench", "-h", folder, "-U", "postgres", "-S", "-n", "-c", 4, "-T", seconds,
                     "postgres")
    return 1 / float(re.findall(r"tps = ([\d.]+)", text)[0])


def server_cpu(pid: int) -> float:
    """Of the backends that have ended."""
    time.sleep(0.1)
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def recording(folder: Path, pid: int, *options: str) -> Iterator[int]:
    """The warm-up lets it load the server's unwind tables, which it does once."""
    with subprocess.Popen([*ON_OTHER_CPU, *EXPLAIN, *options, "-p", str(pid), "-o", folder / "out"]) as recorder:
        try:
            time.sleep(0.5)
            transaction_time(folder, 1)
            yield recorder.pid
        finally:
            recorder.send_signal(signal.SIGINT)


def pgbench_cost(folder: Path, pid: int) -> bool:
    slowdowns, shares, rates = [], [], []
    for _ in range(PAIRS):
        alone = transaction_time(folder, SECONDS)
        with recording(folder, pid, "--no-final-snapshot") as recorder:
            server, own = server_cpu(pid), cpu_seconds(recorder)
            slowdowns.append(transaction_time(folder, SECONDS) / alone - 1)
            shares.append((cpu_seconds(recorder) - own) / (server_cpu(pid) - server))
        rates.append(1 / alone)
    slowdown, share = statistics.median(slowdowns), statistics.median(shares)
    harness.table(f"pgbench -S, the median of {PAIRS} pairs",
                  ["Transactions a second, alone", "Time a transaction", "Range", "Recorder's CPU, of the server's"],
                  [[f"{statistics.median(rates):,.0f}", f"{slowdown:+.1%}",
                    f"{min(slowdowns):+.1%} to {max(slowdowns):+.1%}", f"{share:.1%}"]])
    return slowdown <= 0.10 and share <= 0.05


def budget_holds(folder: Path, pid: int) -> bool:
    socket = str(folder / "control")
    with recording(folder, pid, "--no-final-snapshot", "--socket", socket, "--window", f"{WINDOW}s"):
        transaction_time(folder, WINDOW + 2)
        status = json.loads(output_of(PERFREEL, "ctl", "status", "--json", "--socket", socket))
    [recorder] = status["recorders"]
    seconds, held = recorder["coverage_ns"] / 1e9, recorder["memory_bytes"] / 2**20
    harness.table(f"A window of {WINDOW} s over pgbench -S, with the default budget", ["Covered", "Memory", "Lost"],
                  [[f"{seconds:.1f} s", f"{held:.0f} MiB", recorder["lost"]]])
    return not recorder["shortened"] and not recorder["lost"]


def main() -> None:
    harness.prepare()
    parts = [word for word in sys.argv[1:] if word != "--quick"] or ["switch", "pgbench", "budget"]
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    try:
        met = {"switch": switch_cost(folder)} if "switch" in parts else {}
        with postgres(folder) if parts != ["switch"] else contextlib.nullcontext(0) as pid:
            for name, part in (("pgbench", pgbench_cost), ("budget", budget_holds)):
                met[name] = name not in parts or part(folder, pid)
    finally:
        shutil.rmtree(folder)
    if not all(met.values()):
        sys.exit("Targets missed: " + ", ".join(name for name in met if not met[name]))


if __name__ == "__main__":
    main()
