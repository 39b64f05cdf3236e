#!/usr/bin/env python3
"""Each reading command on each axis of a recording, at one size and at ten times that. It takes about two minutes.

The target: CPU time, memory and output grow at most 16 times. Output that is a recording is at most 3 times its input.
"""
import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import growth_inputs
import harness

MOST_GROWTH, MOST_REWRITTEN = 16, 3
LEAST_SECONDS = 0.05  # Shorter times are mostly the ticks of the clock that measures them.
FORMATS = ["folded", "pprof", "perfetto", "firefox", "sqlite", "csv", "jsonl"]
REWRITES = ["cut", "cut --time 60%,", "cut --event raw*", "cut --where @period>0", "merge", "repair",
            "inject --span offcpu", "archive"]
COMMANDS = ["info", "script", "dump", "report", "report -g --children", "report --span offcpu", "latency --span offcpu",
            "timehist -S", "view", *(f"export --format {name}" for name in FORMATS), *REWRITES]
ONE_INPUT = ["repair", "archive"]


@dataclass
class Cost:
    seconds: float
    peak_mb: float
    output_mb: float


def measure(command: str, inputs: list[Path], output: Path) -> Cost:
    destination: harness.Command = ["-o", output] if command in REWRITES or command == "view" else []
    run = harness.run_once([harness.PERFREEL, *command.split(), *inputs, *destination],
                           output.with_suffix(".stdout") if destination else output)
    return Cost(max(run.cpu_seconds, LEAST_SECONDS), run.peak_mb, output.stat().st_size / 1e6)


def judge(command: str, small: Cost, large: Cost, input_mb: float) -> list[str]:
    growths = {"time": large.seconds / small.seconds, "memory": large.peak_mb / small.peak_mb,
               "output": large.output_mb / max(small.output_mb, 0.01)}
    misses = [name for name, growth in growths.items() if growth > MOST_GROWTH]
    if command in REWRITES and command != "archive" and large.output_mb > MOST_REWRITTEN * input_mb:
        misses.append("size")
    return [f"`{command}`", f"{large.seconds:.2f}", f"{large.peak_mb:.0f}", f"{large.output_mb:.1f}",
            *(f"{growth:.1f}" for growth in growths.values()), ", ".join(misses)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a quarter of the size")
    parser.add_argument("--axis", help="only this one")
    parser.add_argument("--command", default="", help="only those that start with this")
    arguments = parser.parse_args()
    harness.prepare()
    count, library, has_missed = 2000 if arguments.quick else 8000, growth_inputs.c_library(), False
    for axis in growth_inputs.AXES:
        if arguments.axis not in (None, axis.__name__):
            continue
        with tempfile.TemporaryDirectory(dir=harness.DATA) as name:
            folder, rows = Path(name), []
            small, large = axis(library, count, folder / "small"), axis(library, 10 * count, folder / "large")
            input_mb = sum(path.stat().st_size for path in large) / 1e6
            for command in COMMANDS:
                if command.startswith(arguments.command) and (len(small) == 1 or command not in ONE_INPUT):
                    costs = [measure(command, inputs, folder / "output") for inputs in (small, large)]
                    rows.append(judge(command, costs[0], costs[1], input_mb))
        harness.table(f"Ten times the {axis.__name__}, in {input_mb:.1f} MB",
                      ["Command", "CPU seconds", "Peak MB", "Output MB", "Time grew", "Memory grew", "Output grew",
                       "Misses"], rows)
        has_missed |= any(row[-1] for row in rows)
    sys.exit("Some commands grew too fast." if has_missed else None)


if __name__ == "__main__":
    main()
