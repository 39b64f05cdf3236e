#!/usr/bin/env python3
"""The cost of recording, beside perf record. Needs root.

usage: record.py [cpu] [rate] [slowdown] [idle] [memory] [simulated]

Targets, as multiples of perf's CPU: from start to end, 0.5 for a window and 1.2 for files; while events flow, 1.0 for
one file and 1.3 for 4 MiB files. A recorder that is left running takes at most 0.2% of one core.
"""
import ctypes
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import BUILD, DATA, PERFREEL, Command

SCRATCH = DATA / "record"
OUTPUT = SCRATCH / "out"
EVENT = ("-e", "syscalls:sys_enter_lseek")
RATE = 450_000
RUNS = 3

PERF: Command = ("perf", "record", "-q")
REEL: Command = (PERFREEL, "record", "-q")
WINDOW: Command = (*REEL, "--window", "30s", "--budget", "32M", "--no-final-snapshot")
FILE: Command = (*REEL,)
ROTATION: Command = (*REEL, "--switch-output=4M")


@dataclass
class Recorded:
    total_cpu: float  # From the recorder's start to its end.
    running_cpu: float  # While the workload ran, after any warm-up.
    workload_seconds: float
    lost: int


def empty_scratch() -> None:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)


def cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        sys.exit("the recorder ended early")
    return time.clock_gettime(clock.value)


def start(recorder: Command) -> "subprocess.Popen[bytes]":
    """Returns once the recorder has settled. Its build-id cache is empty at first, and stays between runs."""
    with open(SCRATCH / "messages", "wb") as messages:
        process = subprocess.Popen([*recorder, "-o", OUTPUT], stderr=messages, env=dict(os.environ, HOME=str(DATA)))
    used = -1.0
    while (now := cpu_seconds(process.pid)) - used > 0.002:
        used = now
        time.sleep(0.25)
    return process


def finish(process: "subprocess.Popen[bytes]") -> float:
    """Gives the CPU time of its whole life."""
    os.kill(process.pid, signal.SIGINT)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, -signal.SIGINT):
        sys.exit((SCRATCH / "messages").read_text())
    return float(usage.ru_utime + usage.ru_stime)


def held(*command: object) -> "subprocess.Popen[bytes]":
    """It runs once it is given a line, prints a line when it is done, and leaves when its input is closed."""
    return subprocess.Popen(["sh", "-c", 'read go; "$@"; read end', "sh", *map(str, command)], bufsize=0,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def losses() -> int:
    files = [path for path in SCRATCH.glob("out*") if path.suffix != ".old"]
    if not files:
        words = (SCRATCH / "messages").read_text().replace(",", "").split()
        return int(words[words.index("lost") + 1]) if "lost" in words else 0
    return int(json.loads(subprocess.run([PERFREEL, "info", "--json", *files], capture_output=True).stdout)["lost"])


def record_numbers(recorder: Command, count: int, rate: int, warm_up: int = 1) -> Recorded:
    """The recorder attaches to the workload, so that none of that one's time counts as its own."""
    empty_scratch()
    numbered = BUILD / "workloads" / "numbered"
    with held("sh", "-c", f"{numbered} {warm_up} {rate}; read go; {numbered} {count} {rate}") as target:
        assert target.stdin and target.stdout
        process = start([*recorder, *EVENT, "-p", str(target.pid)])
        target.stdin.write(b"\n")
        target.stdout.readline()
        before = cpu_seconds(process.pid)
        target.stdin.write(b"\n")
        seconds = float(target.stdout.readline().split()[1])
        running = cpu_seconds(process.pid) - before
        return Recorded(finish(process), running, seconds, losses())


def cpu() -> None:
    # With its default rings perf loses part of this stream, and so would do less work.
    recorders: dict[str, Command] = {
        "perf record -m 8M": (*PERF, "-m", "8M"),
        "perfreel, window": WINDOW,
        "perfreel, one file": FILE,
        "perfreel, 4 MiB files": ROTATION,
    }
    count = 1_000_000
    rounds = [[record_numbers(recorder, count, RATE, warm_up=RATE) for recorder in recorders.values()]
              for _ in range(RUNS)]
    medians = [(statistics.median(run.total_cpu for run in runs), statistics.median(run.running_cpu for run in runs),
                max(run.lost for run in runs)) for runs in zip(*rounds)]
    harness.table(f"The recorder's CPU time for {count:,} tracepoints at {RATE:,} a second, "
                  "after a second in which the window fills",
                  ["Recorder", "Start to end", "Of perf's", "The million alone", "Of perf's", "Lost"],
                  [[name, f"{total * 1e3:.0f} ms", f"{total / medians[0][0]:.2f}", f"{running * 1e3:.0f} ms",
                    f"{running / medians[0][1]:.2f}", lost]
                   for name, (total, running, lost) in zip(recorders, medians)])


WITH_DEFAULTS: dict[str, Command] = {
    "perf record": PERF,
    "perf record --switch-output=4M": (*PERF, "--switch-output=4M"),
    "perfreel, window": WINDOW,
    "perfreel, one file": FILE,
    "perfreel, 4 MiB files": ROTATION,
}


def rate() -> None:
    rows = []
    for name, recorder in WITH_DEFAULTS.items():
        best, limit = 0.0, "the workload"
        for wanted in (50_000, 150_000, RATE, 1_000_000, 2_000_000, 0):
            count = wanted or 3_000_000
            run = record_numbers(recorder, count, wanted)
            if run.lost:
                limit = f"lost {run.lost / count:.1%} at {count / run.workload_seconds:,.0f}"
                break
            best = max(best, count / run.workload_seconds)
        rows.append([name, f"{best:,.0f}", limit])
    harness.table("The highest rate without loss, with default rings", ["Recorder", "Events a second", "Limit"], rows)


def slowdown() -> None:
    count = 2_000_000
    command = [str(BUILD / "workloads" / "numbered"), str(count)]
    alone = statistics.median(float(subprocess.check_output(command).split()[1]) for _ in range(RUNS))
    recorders: dict[str, Command] = {"perf record -m 8M": (*PERF, "-B", "-m", "8M"), "perfreel, window": WINDOW,
                                     "perfreel, one file": FILE}
    rounds = [[record_numbers(recorder, count, 0).workload_seconds for recorder in recorders.values()]
              for _ in range(RUNS)]
    times = {"none": alone, **{name: statistics.median(runs) for name, runs in zip(recorders, zip(*rounds))}}
    harness.table("A loop of nothing but the traced system call", ["Recorder", "ns a call", "Slowdown"],
                  [[name, f"{seconds / count * 1e9:.0f}", f"{seconds / alone:.2f}"] for name, seconds in times.items()])


def idle() -> None:
    """Every CPU is kept busy, as an idle one takes few samples."""
    seconds, rows = 20, []
    options = ("-a", "--call-graph", "fp", "-F", "99", "-e", "cpu-clock")
    recorders: dict[str, Command] = {"perf record": (*PERF, "-B", "-N"),
                                     "perfreel --window 60s": (*REEL, "--window", "60s", "--no-final-snapshot")}
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in os.sched_getaffinity(0)]
    try:
        for name, recorder in recorders.items():
            empty_scratch()
            process = start([*recorder, *options])
            before = cpu_seconds(process.pid)
            time.sleep(seconds)
            rows.append([name, f"{(cpu_seconds(process.pid) - before) / seconds:.3%}"])
            finish(process)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    harness.table(f"-a --call-graph fp -F 99 on {len(spinners)} busy CPUs, over {seconds} s",
                  ["Recorder", "Of one core"], rows)


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def memory() -> None:
    """Two recorders at once, and system-wide: events that each task inherits would make this several times as long."""
    steps, each = 10, 100_000
    empty_scratch()
    loop = f"for step in $(seq {steps}); do {BUILD / 'workloads' / 'mayflies'} {each}; echo; done"
    with held("sh", "-c", loop) as target:
        assert target.stdin and target.stdout
        options = ("-a", "-e", "cpu-clock", "-F", "999", "--call-graph", "fp", "-N")
        processes = [start([*REEL, *options, *more]) for more in (
            ("--window", "1s", "--no-final-snapshot"), ("--switch-output=8M", "--switch-max-files=2"))]
        target.stdin.write(b"\n")
        rows = []
        for step in range(steps):
            target.stdout.readline()
            rows.append([f"{(step + 1) * each:,}", *(f"{resident_mb(process.pid):.0f} MB" for process in processes)])
        for process in processes:
            finish(process)
    harness.table("Resident memory", ["Tasks so far", "--window 1s", "--switch-output=8M"], rows)


def simulated() -> None:
    rows = []
    for mode, name in (("none", "the simulation alone"), ("window", "a window"),
                       ("snapshots", "half of the time saved as snapshots"), ("rotate", "64 MiB files")):
        empty_scratch()
        run = harness.run_once([BUILD / "simrec", mode, "1024", "2", "20000", OUTPUT], SCRATCH / "totals")
        totals = json.loads((SCRATCH / "totals").read_text())
        if totals["dropped"] or (mode == "rotate" and totals["saved"] != totals["samples"]):
            sys.exit(f"samples went missing: {totals}")
        rows.append([name, f"{totals['samples']:,}", f"{run.cpu_seconds / totals['samples'] * 1e9:.0f}",
                     f"{run.peak_mb:.0f} MB"])
    harness.table("1,024 simulated CPUs with 7 events", ["Output", "Samples", "CPU ns a sample", "Peak"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (cpu, rate, slowdown, idle, memory, simulated)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    harness.prepare()
    for name in sys.argv[1:] or parts:
        parts[name]()
    shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
