"""Recordings with random bytes changed must give an answer or an error, never a crash or a hang."""
import random
from pathlib import Path

import pytest

from harness import perfreel
from spandata import SWITCH_OUT, Traced

SPANS = [word for span in ("offcpu", "wakeup", "syscall", "block", "irq", "sched-stat", "d = delta any(@tid)",
                           "c = test:begin(@tid, text) -> test:end(@tid, text)") for word in ("--span", span)]


def everything(chance):
    recording = Traced()
    for time in range(1000, 200_000, 1000):
        tid, other, cpu = chance.randrange(4), chance.randrange(4), chance.randrange(3)
        chance.choice([
            lambda: recording.switch(time, tid, other, chance.choice("RSDX"), cpu=cpu),
            lambda: recording.wake(time, tid, other, cpu=cpu),
            lambda: recording.switch_record(time, tid, chance.choice([0, SWITCH_OUT]), cpu),
            lambda: recording.mmap(time, tid, 0x1000, 0x1000, f"/lib/{time}"),
            lambda: chance.choice([recording.exit, lambda *at: recording.fork(time, other, tid)])(time, tid),
            lambda: recording.comm(time, tid, "task", is_exec=True) if other else recording.lost(time, cpu=cpu),
            *[lambda: recording.hit(time, chance.choice(recording.events), tid, other, cpu=cpu)] * 6,
        ])()
    return recording.save()


@pytest.mark.parametrize("seed", range(60))
def test_damage_never_crashes_a_span_command(seed):
    chance = random.Random(seed)
    path = Path(everything(chance))
    if seed % 2:
        perfreel("inject", *SPANS, "-o", path := Path("spans.data"))
    data = bytearray(path.read_bytes())
    for _ in range(chance.choice([0, 3, 30, 100])):
        data[chance.randrange(104, len(data))] = chance.choice([0, 1, 0x80, 0xff, chance.randrange(256)])
    path.write_bytes(data)
    for command in (["inject", *SPANS, "-o", "out.data"], ["latency", *SPANS, "--by", "comm,id"], ["timehist", "-SwMn"],
                    ["trace", "-S"], ["inject", *SPANS, "--time", "20%,70%", "-o", "out.data"]):
        assert perfreel(*command, "-i", path, status=None).returncode in (0, 1, 2)
