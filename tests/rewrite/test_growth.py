"""Output grows with the input, and not with a product of its sizes. bench/growth.py measures time and memory."""
import gzip
import os
import random
from pathlib import Path

import pytest
from harness import perf, perfreel
from perfdata import CALLCHAIN, CONTEXT_USER, Recording

PAGE, PARENT = 4096, 100


def family(maps, children, samples):
    """All children are born before any runs. Some then replace a map that they inherited."""
    made, choose = Recording(more=CALLCHAIN), random.Random(maps)
    time = iter(range(1000, 10**9, 1000))
    made.comm(next(time), PARENT, "parent")
    for number in range(1, maps + 1):
        made.mmap(next(time), PARENT, 2 * PAGE * number, PAGE, f"/missing/lib{number}.so")
    pids = range(PARENT + 1, PARENT + 1 + children)
    for pid in pids:
        made.fork(next(time), PARENT, pid)
    start = next(time)
    for pid in list(pids) * samples:
        chain = [PAGE * choose.randrange(2, 2 * maps) + 8 for _ in range(2)]
        if not choose.randrange(8):
            made.mmap(next(time), pid, chain[0] - 8, PAGE, f"/missing/own{pid}.so")
        made.sample(next(time), pid, ip=chain[0], chain=[CONTEXT_USER, *chain])
    return made.save("family"), f"{start / 1e9:.9f},"


@pytest.mark.parametrize("maps, children, samples", [(500, 300, 1), (30, 300, 1), (200, 3, 400)])
@pytest.mark.parametrize("selector", ["--event", "--time"])
def test_a_cut_of_forked_children_stays_small_and_resolves(selector, maps, children, samples):
    path, start = family(maps, children, samples)
    perfreel("cut", path, selector, start if selector == "--time" else "cpu-clock", "-o", "cut")
    assert os.path.getsize("cut") < 3 * os.path.getsize(path)
    for tool in (perfreel, perf):
        before, after = (tool("script", "-F", "comm,tid,time,ip,dso", "-i", name).stdout for name in (path, "cut"))
        assert after == before and "/missing/lib" in after


def test_pprof_grows_with_the_events_and_names_them_all():
    sizes = []
    for count in (100, 1000):
        made = Recording([f"event{number}x" for number in range(count)])
        for number in range(count):
            made.sample(1000 + number, event=number)
        perfreel("export", made.save(), "-o", "out.pb.gz")
        profile = gzip.decompress(Path("out.pb.gz").read_bytes())
        assert all(f"event{number}x".encode() in profile for number in range(count))
        sizes.append(len(profile))
    assert sizes[1] < 12 * sizes[0]
