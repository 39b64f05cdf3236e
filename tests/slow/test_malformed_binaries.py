"""Damages each part of a binary in turn, and unwinds real samples through it."""
import os
import random
import re
from pathlib import Path

import pytest

from harness import perfreel, run
from programs import build, perf_record

ROUNDS = int(os.environ.get("PERFREEL_FUZZ_ROUNDS", 15))
PARTS = ("eh_frame", "debug_", "symtab", "strtab", "dynsym", "rela", "plt")


@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4 -fno-asynchronous-unwind-tables"])
def test_no_damage_stops_a_report(flags):
    program = build("app", "-O2", "-Wl,--build-id=none", *flags.split(), source="deep_calls.c", compiler="gcc")
    perf_record("-e", "cpu-clock:u", "-F", "20000", "--call-graph", "dwarf,2048", "./app", "0.02")
    original, copy, chance = program.read_bytes(), Path(f"root/{program}"), random.Random(flags)
    copy.parent.mkdir(parents=True)
    sections = re.findall(r"\] (\.\S+) +\w+ +\w{16} (\w+) (\w+)", run("readelf", "-SW", "app").stdout)
    parts = [(int(start, 16), int(size, 16)) for name, start, size in sections if any(part in name for part in PARTS)]
    headers = 64 * (len(sections) + 1)
    for start, size in [*parts, (0, 900), (len(original) - headers, headers)] * ROUNDS:
        damaged = bytearray(original)
        for _ in range(chance.choice([1, 2, 5, 20])):
            damaged[start + chance.randrange(size)] = chance.choice([0, 1, 0x7f, 0x80, 0xff, chance.randrange(256)])
        copy.write_bytes(damaged)
        perfreel("report", "-i", "perf.data", "--symfs", "root", "--children", "--inline", "--sort", "sym,srcline",
                 timeout=30)
