#!/usr/bin/env python3
"""How long a page takes to make, to open and to answer a selection; and the exports. Run 'npm ci' in web/ first."""
import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Union

import harness


def perfreel(*words: Union[str, Path]) -> harness.Command:
    return [harness.PERFREEL, *words]


def make_pages(folder: Path, recordings: dict[str, Path], runs: int) -> None:
    rows = []
    for name, path in recordings.items():
        pages = {"": folder / f"{name}.html", "--no-sched": folder / "plain.html"}
        commands = [perfreel("view", path, *option.split(), "-o", page) for option, page in pages.items()]
        cat, *views = harness.compare(harness.cat(path), *commands, runs=runs)
        for (option, page), run in zip(pages.items(), views):
            rows.append([f"{name} {option}".strip(), f"{run.seconds:.2f}", f"{run.seconds / cat.seconds:.0f}",
                         f"{run.peak_mb:.0f}", f"{page.stat().st_size / 1e6:.1f}"])
    harness.table("Making the page (targets for big: 10 times cat, 512 MB of memory, 20 MB)",
                  ["Recording", "Seconds", "Times cat", "Memory, MB", "Page, MB"], rows)


def use_pages(pages: list[Path]) -> None:
    rows = []
    for page in pages:
        done = subprocess.run(["node", harness.ROOT / "web" / "test" / "measure.js", page], check=True,
                              stdout=subprocess.PIPE)
        times = json.loads(done.stdout)
        selections = [f"{one['median']:.0f} ({one['worst']:.0f})" for one in times["selections"].values()]
        rows.append([page.stem, f"{times['open']:.0f}", *selections])
    harness.table("In Chromium, in ms: median (worst). Targets: 1,000 to open and 100 for a selection",
                  ["Page", "Open", "Select on-CPU", "Select off-CPU", "The same, inverted and compared"], rows)


def time_exports(path: Path, runs: int) -> None:
    names = ["folded", "pprof", "perfetto", "firefox", "sqlite", "csv", "jsonl"]
    results = harness.compare(*(perfreel("export", "--format", name, path) for name in names), runs=runs)
    harness.table("Exporting ordinary", ["Format", "Seconds", "Memory, MB"],
                  [[name, f"{run.seconds:.2f}", f"{run.peak_mb:.0f}"] for name, run in zip(names, results)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=["page", "exports"])
    arguments = parser.parse_args()
    harness.prepare()
    ordinary = harness.ordinary()[0]
    if arguments.only != "exports":
        with tempfile.TemporaryDirectory() as folder:
            recordings = {"big": harness.big()[0], "ordinary": ordinary}
            make_pages(Path(folder), recordings, arguments.runs)
            use_pages([Path(folder) / f"{name}.html" for name in recordings])
    if arguments.only != "page":
        time_exports(ordinary, arguments.runs)


if __name__ == "__main__":
    main()
