"""Randomly damaged recordings never crash cut, merge or repair, and what those write is sound."""
import random
from pathlib import Path

import pytest

from harness import corpus, perfreel

SOURCES = ["vm/lost.data", "vm/s390x-zstd.data", "quipper/perf.data.ctx_switch_namespaces-4.14",
           "quipper/perf.data.piped.header_feautres_group_desc-6.8", "quipper/perf.data.lost_samples-4.4",
           "simpleperf/perf_with_add_counter.data", "hiperf/fp.compress.data", "linux-perf-data/sleep.data"]
COMMANDS = [("repair",), ("cut", "-z"), ("cut", "--time", "30%,80%"), ("cut", "--every", "64K"), ("cut", "--pipe"),
            ("cut", "--directory", "--cpu", "0,1"), ("merge", "--force", "sound"), ("repair", "--like", "sound")]


def damage(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 3, 30])):
        near = min(len(data), 4000)  # The description lies at the ends.
        at = chance.choice([chance.randrange(len(data)), chance.randrange(near), ~chance.randrange(near) % len(data)])
        filler = chance.choice([b"\0", b"\xff", b"\1", chance.randbytes(1)]) * chance.choice([1, 1, 2, 4, 8])
        data[at:at + len(filler)] = filler
    return data


@pytest.mark.parametrize("source", SOURCES)
def test_damaged_input_gives_a_sound_output_or_an_error(source):
    chance, written = random.Random(source), 0
    Path("sound").write_bytes(corpus(source).read_bytes())
    for round_number in range(120):
        Path("damaged").write_bytes(damage(Path("sound").read_bytes(), chance))
        command = chance.choice(COMMANDS)
        done = perfreel(*command, "damaged", "-o", f"out{round_number}", status=None)
        assert done.returncode in (0, 1, 2), (round_number, command, done.stderr)
        for name in sorted(Path().glob(f"out{round_number}*"))[:2] if not done.returncode else ():
            perfreel("info", "--strict", name)
            written += 1
    assert written > 40
