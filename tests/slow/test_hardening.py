"""Every reading command, on damaged recordings and with failing allocations."""
import os
import random
import re
import resource
from pathlib import Path

import pytest

from commands import READING
from harness import SANITIZED, corpus, mkrec, perfreel, workload


def damage(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice((1, 1, 3, 20))):
        # Headers and tables lie at both ends, and are where damage does the most.
        edge = chance.randrange(min(len(data), 2000))
        at = chance.choice((edge, len(data) - 1 - edge, chance.randrange(len(data))))
        size = chance.choice((1, 1, 2, 4, 8, 64, 4096))
        data[at:at + size] = chance.choice((bytes(size), b"\xff" * size, chance.randbytes(size), b""))
        data = data or bytearray(1)
    return data[:chance.randrange(len(data))] if chance.random() < 0.15 else data


def limit_memory():
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.mark.parametrize("seed", range(300))
def test_a_damaged_recording_never_crashes_or_hangs_a_command(seed):
    chance = random.Random(seed)
    original = chance.choice(sorted(path for path in corpus().glob("*/*") if path.is_file()))
    Path("damaged").write_bytes(damage(original.read_bytes(), chance))
    for command in READING:
        done = perfreel(*command, "-i", "damaged", status=None, text=False, timeout=10, preexec_fn=limit_memory)
        assert done.returncode in (0, 1, 2), (original, command, done.stderr[-2000:])
        assert done.returncode == 0 or (done.stderr and b"out of memory" not in done.stderr), (original, command)


def outcome(command, allocation):
    Path("out").unlink(missing_ok=True)
    failing = dict(os.environ, LD_PRELOAD=str(workload("libfailing_malloc.so")), FAIL_ALLOCATION=str(allocation))
    done = perfreel(*command, "-j1", status=None, text=False, env=failing)
    return done, {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.skipif(SANITIZED, reason="a sanitizer replaces malloc")
@pytest.mark.parametrize("command", [command for command in READING if command != ["trace"]], ids=" ".join)
def test_a_failed_allocation_gives_an_error_or_the_whole_result(command):
    mkrec("perf.data", "-c", "2", "-s", "6", "-g", "3")
    whole, files = outcome(command, 0)
    count = int(re.findall(rb"allocations: (\d+)", whole.stderr)[-1])
    for allocation in sorted(random.Random(1).sample(range(1, count), min(count - 1, 80))):
        done, left = outcome(command, allocation)
        assert done.returncode in (0, 1), (allocation, done.stderr)
        if done.returncode:
            assert done.stderr and (list(left) == ["perf.data"] or left == files), allocation
        else:  # A library that fails costs some names, and says so.
            assert (done.stdout, left) == (whole.stdout, files) or not whole.stderr.startswith(done.stderr), allocation
