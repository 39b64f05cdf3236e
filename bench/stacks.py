#!/usr/bin/env python3
"""What `-g` costs, beside `--call-graph fp`. Needs root and two CPUs.

usage: stacks.py [--quick] [cost] [memory]

Targets: at -F 99, kernel and recorder together take at most 0.3% of a busy CPU, and the file is at most 1.5 times that
of frame pointers, for a program whose frame pointers give the same frames. With 500 different binaries running, the
recorder holds at most 200 MB beyond its budget.
"""
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import harness
from harness import DATA, PERFREEL, ROOT, Command
from record import cpu_seconds

SCRATCH = DATA / "stacks"
OUTPUT = SCRATCH / "perf.data"
SETTLING = 0.5


def recorder(*options: str) -> Command:
    return [PERFREEL, "record", "-q", "-e", "cpu-clock", "--buildid-dir", SCRATCH / "cache", "-o", OUTPUT, *options]


def run_watched(program: Path, seconds: float, options: tuple[str, ...]) -> tuple[float, float, int]:
    """The share of its CPU that the program lost, the recorder's share of another, and the size of the file."""
    own_cpu, other_cpu = map(str, sorted(os.sched_getaffinity(0))[:2])
    command: Command = ["taskset", "-c", other_cpu, program, str(seconds)]
    if options:
        command = ["taskset", "-c", own_cpu, *recorder("-F", "99", *options), "--", *command]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        time.sleep(SETTLING)
        before, start = cpu_seconds(process.pid), time.monotonic()
        time.sleep(seconds - 2 * SETTLING)
        share = (cpu_seconds(process.pid) - before) / (time.monotonic() - start) if options else 0
        return float(process.communicate()[0]), share, OUTPUT.stat().st_size if options else 0


def cost(quick: bool) -> None:
    seconds, rounds = (3, 1) if quick else (10, 7)
    program = SCRATCH / "time_lost"
    subprocess.run(["gcc", "-O2", "-fno-omit-frame-pointer", ROOT / "tests/programs/time_lost.c", "-o", program],
                   check=True)
    modes = [(), ("--call-graph", "fp"), ("-g",), ("-g", "--window", "30s")]
    alone, *others = zip(*([run_watched(program, seconds, mode) for mode in modes] for _ in range(rounds)))
    rows = []
    for mode, runs in zip(modes[1:], others):
        kernel = statistics.median(run[0] - plain[0] for run, plain in zip(runs, alone))
        own = statistics.median(run[1] for run in runs)
        size = statistics.median(run[2] / by_pointers[2] for run, by_pointers in zip(runs, others[0]))
        rows.append([" ".join(mode), f"{kernel:.3%}", f"{own:.3%}", f"{kernel + own:.3%}", f"{size:.2f}"])
    harness.table(f"-F 99 on one busy CPU, 33 frames in 12 KiB; the median of {rounds} paired runs of {seconds} s",
                  ["Stacks", "Kernel", "Recorder", "Together", "File size"], rows)


def distinct_shells(count: int) -> list[Path]:
    """Copies of bash that differ in their build ids."""
    original = Path(shutil.which("bash") or sys.exit("bash is missing"))
    notes = subprocess.run(["readelf", "-n", original], check=True, capture_output=True, text=True).stdout
    build_id = bytes.fromhex(re.findall(r"Build ID: (\w+)", notes)[0])
    content = original.read_bytes()
    copies = [SCRATCH / f"shell-{number}" for number in range(count)]
    for number, path in enumerate(copies):
        path.write_bytes(content.replace(build_id, number.to_bytes(4, "little") + build_id[4:]))
        path.chmod(0o755)
    return copies


def memory(quick: bool) -> None:
    shells = distinct_shells(50 if quick else 500)
    # Each works for a moment, and stays until its input ends.
    script = "".join(f"{shell} -c 'for ((i = 0; i < 5000; i++)); do :; done; echo; read' <&3 &\nsleep 0.02\n"
                     for shell in shells)
    rows = []
    for mode in (("--call-graph", "fp"), ("-g",)):
        command: Command = [*recorder("-F", "999", "--window", "30s", "--budget", "16M", *mode), "--", "sh", "-c",
                            f"exec 3<&0\n{script}wait"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout
            for _ in shells:
                process.stdout.readline()
            time.sleep(1.5)
            peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
            process.communicate()
        rows.append([" ".join(mode), f"{int(peak) * 1024 / 1e6:.0f} MB"])
    harness.table(f"{len(shells)} different binaries running, with a budget of 16 MiB", ["Stacks", "Peak memory"], rows)


def main() -> None:
    parts = {"cost": cost, "memory": memory}
    chosen = [word for word in sys.argv[1:] if word != "--quick"]
    if not set(chosen) <= parts.keys() or len(os.sched_getaffinity(0)) < 2:
        sys.exit(__doc__)
    harness.prepare()
    for name in chosen or parts:
        SCRATCH.mkdir(parents=True, exist_ok=True)
        parts[name]("--quick" in sys.argv)
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
