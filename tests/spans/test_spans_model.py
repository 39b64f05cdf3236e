"""Property tests: random recordings, against naive models that look at all the events at once."""
import random
from collections import namedtuple

import pytest

from harness import perfreel
from spandata import Traced, counts, injected, latency, stored

STEP = 10_000
Event = namedtuple("Event", "time kind tid cpu id size")


def random_events(chance):
    kinds = chance.choices(["begin", "end", "exit", "lost"], [50, 50, 3, chance.choice([0, 1])], k=400)
    return [Event(STEP * n, kind, chance.randint(1, 4), chance.randrange(3), chance.randrange(5), chance.randrange(4))
            for n, kind in enumerate(kinds, 1)]


def recorded(events):
    """CPU by CPU, as rings are written."""
    recording = Traced("test:begin", "test:end")
    for event in sorted(events, key=lambda event: event.cpu):
        if event.kind == "exit":
            recording.exit(event.time, event.tid)
            recording.fork(event.time + 1, 99, event.tid)
        elif event.kind == "lost":
            recording.lost(event.time, cpu=event.cpu)
        else:
            recording.hit(event.time, event.kind, event.tid, event.id, event.size, cpu=event.cpu)
    return recording


def blind_stretches(events, cpu=None):
    """From a CPU's last sample to the news of its loss."""
    return [(max((e.time for e in events if e.cpu == loss.cpu and e.time < loss.time and e.kind in ("begin", "end")),
                 default=0), loss.time) for loss in events if loss.kind == "lost" and cpu in (None, loss.cpu)]


def partner(events, start, key, nests, is_delta):
    """The event that ends `start`, if nothing comes in between that forbids it."""
    depth = 0
    for event in events:
        if event.time <= start.time or event.kind == "lost":
            continue
        if event.kind == "exit":
            if "tid" in key and event.tid == start.tid:
                return None
        elif all(getattr(event, part) == getattr(start, part) for part in key):
            if event.kind == "begin" and not nests:
                return event if is_delta else None
            if not is_delta:
                depth += 1 if event.kind == "begin" else -1
            if depth < 0:
                return event
    return None


def model(events, key, nests=False, is_delta=False, keep=lambda start, end: True):
    pairs = [(start, partner(events, start, key, nests, is_delta)) for start in events if start.kind == "begin"]
    return sorted((start.time, end.time, start.tid, start.cpu) for start, end in pairs if end and keep(start, end)
                  and not any(start.time < before and end.time > after
                              for after, before in blind_stretches(events, start.cpu if "cpu" in key else None)))


CASES = {
    "x = test:begin -> test:end": dict(key=["tid"], nests=True),
    "x = flat test:begin -> test:end": dict(key=["tid"]),
    "x = test:begin(id) -> test:end(id)": dict(key=["id"]),
    "x = test:begin(@tid, id) -> test:end(@tid, id)": dict(key=["tid", "id"], nests=True),
    "x = test:begin(@cpu) -> test:end(@cpu)": dict(key=["cpu"], nests=True),
    "x = test:begin if size > 0 -> test:end if size != 1":
        dict(key=["tid"], nests=True, keep=lambda start, end: start.size > 0 and end.size != 1),
    "x = delta test:begin(@cpu)": dict(key=["cpu"], is_delta=True),
    "x = delta test:begin(id, size)": dict(key=["id", "size"], is_delta=True),
}


@pytest.mark.parametrize("definition", CASES)
@pytest.mark.parametrize("seed", range(6))
def test_pairs_equal_the_model(definition, seed):
    events = random_events(random.Random(seed))
    expected = model(events, **CASES[definition])
    spans = injected(recorded(events), definition)
    assert expected and sorted((s.start, s.end, s.tid, s.cpu) for s in spans if s.is_whole) == expected
    count, starts, ends = counts(latency("--span", definition))
    assert count == len(expected)
    if "if" not in definition:
        assert count + starts == sum(event.kind == "begin" for event in events)
        assert "delta" in definition or count + ends == sum(event.kind == "end" for event in events)


def schedule(chance, shift):
    """A machine where threads run, sleep, wake and are preempted at random. Also gives each one's true history."""
    recording, running, last, woken = Traced(shift=shift), {cpu: cpu + 1 for cpu in range(3)}, {}, {}
    waits, delays, stays, arrived = [], [], [], {}
    for tid in range(1, 9):
        recording.comm(0, tid, "task")
    fresh = list(range(4, 9))
    for time in range(STEP, 600 * STEP, STEP):
        cpu = chance.randrange(3)
        asleep = [tid for tid, (_, state) in last.items() if state == "S" and tid not in woken]
        ready = [tid for tid in last if tid not in asleep]
        if fresh and running[cpu]:  # It shows itself by leaving a further CPU.
            last[fresh[-1]] = time, "S"
            recording.switch(time, fresh.pop(), 0, cpu=3 + len(fresh))
        elif asleep and chance.random() < 0.4:
            woken[tid := chance.choice(asleep)] = time
            recording.wake(time, running[cpu], tid, cpu=cpu)
        elif (coming := chance.choice([0, *ready])) or running[cpu]:
            leaving, running[cpu], state = running[cpu], coming, chance.choice(["S", "S", "R+"])
            recording.switch(time, leaving, coming, state if leaving else "R", cpu=cpu)
            if leaving in arrived:
                since, wait, delay = arrived[leaving]
                stays.append((time, leaving, wait, delay, time - since))
            if leaving:
                last[leaving] = time, state
            if coming:
                left, _ = last.pop(coming)
                waits.append((left, time, coming))
                arrived[coming] = time, time - left, time - woken.get(coming, left)
                delays += [(woken.pop(coming), time, coming)] if coming in woken else []
    return recording, sorted(waits), sorted(delays), stays


@pytest.mark.parametrize("shift", [0, 3], ids=["host", "pid namespace"])
@pytest.mark.parametrize("seed", range(5))
def test_the_scheduler_presets_and_timehist_equal_the_simulation(seed, shift):
    recording, waits, delays, stays = schedule(random.Random(seed), shift)
    spans = injected(recording, "offcpu", "--span", "wakeup")
    for event, expected in (("span:offcpu", waits), ("span:wakeup", delays)):
        assert sorted((s.start, s.end, s.tid) for s in spans if s.is_whole and s.event == event) == expected
    rows = [line.split() for line in perfreel("timehist", "--no-call-graph").stdout.splitlines() if "task[" in line]
    shown = [(round(float(row[0]) * 1e9), int(row[2][5:-1]), *(round(float(ms) * 1e6) for ms in row[3:]))
             for row in rows]
    assert len(stays) > 50 and [row for row in shown if row[-1]] == stays


@pytest.mark.parametrize("seed", range(5))
def test_cutting_stored_spans_anywhere_keeps_their_weight_and_counts_each_once(seed):
    chance = random.Random(seed)
    whole = injected(schedule(chance, 0)[0], "offcpu")
    edges = ["", *(f"{time / 1e9:.9f}" for time in sorted(chance.sample(range(2 * STEP, 590 * STEP, STEP // 2), 3))),
             ""]
    parts = [f"part{n}" for n in range(4)]
    for part, start, end in zip(parts, edges, edges[1:]):
        perfreel("cut", "-i", "spans.data", "--time", f"{start},{end}", "-o", part)
    assert sum(span.period for part in parts for span in stored(part)) == sum(span.period for span in whole)
    expected, joined = latency("spans.data"), latency(*parts)
    assert [joined[key] for key in ("count", "total_ns", "open_at_end")] == [
        expected[key] for key in ("count", "total_ns", "open_at_end")]
