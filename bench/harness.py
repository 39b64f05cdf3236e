"""What the benchmarks share: a build, generated inputs, and timing against a peer in the same run."""
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence, Union

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("PERFREEL_BUILD", ROOT / "build")).resolve()
PERFREEL = BUILD / "perfreel"
DATA = Path(os.environ.get("PERFREEL_BENCH_DATA", BUILD / "bench")).resolve()

Command = Sequence[Union[str, Path]]


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def prepare() -> None:
    """Builds the program, unless PERFREEL_BUILD names a finished build."""
    DATA.mkdir(parents=True, exist_ok=True)
    if "PERFREEL_BUILD" not in os.environ:
        subprocess.run(["cmake", "-S", ROOT, "-B", BUILD], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["cmake", "--build", BUILD, "-j", str(os.cpu_count())], check=True, stdout=subprocess.DEVNULL)


def mkrec(name: str, *arguments: str) -> tuple[Path, dict[str, int]]:
    """A generated recording and its true totals. It stays in PERFREEL_BENCH_DATA for the next run."""
    path, truth = DATA / f"{name}.data", DATA / f"{name}.json"
    if not (path.exists() and truth.exists()):
        print(f"writing {path}", file=sys.stderr)
        truth.write_bytes(subprocess.run([BUILD / "mkrec", *arguments, path], check=True, capture_output=True).stdout)
    return path, json.loads(truth.read_text())


def big() -> tuple[Path, dict[str, int]]:
    """5 GB: one second of 1,024 CPUs."""
    return mkrec("big", "-s", "7000")


def ordinary() -> tuple[Path, dict[str, int]]:
    """A million samples with call chains, from 8 CPUs."""
    return mkrec("ordinary", "-c", "8", "-s", "18000", "-r", "500", "-g", "24")


def peer(name: str) -> Path:
    """perf-new, samply or perfparser, fetched on first use."""
    folder = Path(os.environ.get("PERFREEL_PEERS", DATA / "peers"))
    if not (folder / "bin" / name).exists():
        subprocess.run([ROOT / "bench" / "get-peers", folder], check=True, stdout=sys.stderr)
    return folder / "bin" / name


def run_once(command: Command, output: Union[str, Path] = os.devnull) -> Run:
    """Times one run, which must succeed."""
    with open(output, "wb") as out, tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile("r") as usage:
        # A child's peak starts from its parent's, so a small parent measures it.
        timed: Command = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage.name, *command]
        start = time.perf_counter()
        status = subprocess.run(timed, stdin=subprocess.DEVNULL, stdout=out, stderr=errors).returncode
        seconds = time.perf_counter() - start
        if status:
            errors.seek(0)
            sys.exit(f"{shlex.join(map(str, command))} failed:\n{errors.read().decode(errors='replace')[-2000:]}")
        user, system, peak_kb = map(float, usage.read().split())
    return Run(seconds, user + system, peak_kb * 1024 / 1e6)


def compare(*commands: Command, runs: int = 3, warm_up: bool = True) -> list[Run]:
    """Runs the commands in turn, several times over. Gives each one's median times and highest peak."""
    if warm_up:
        run_once(commands[0])
    rounds = [[run_once(command) for command in commands] for _ in range(runs)]
    return [Run(statistics.median(run.seconds for run in column), statistics.median(run.cpu_seconds for run in column),
                max(run.peak_mb for run in column)) for column in zip(*rounds)]


def cat(path: Path) -> Command:
    """The peer for reading speed. Put it first, so that it warms the cache."""
    return ["cat", *(sorted(path.iterdir()) if path.is_dir() else [path])]


def table(title: str, heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints Markdown, as the docs have it."""
    print(f"\n{title}\n")
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def release() -> Path:
    """The build folder of the last release, which is built on first use."""
    done = subprocess.run([ROOT / "scripts" / "build-release"], check=True, stdout=subprocess.PIPE, text=True)
    return Path(done.stdout.strip())
