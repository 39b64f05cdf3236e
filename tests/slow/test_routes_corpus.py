"""The routes to a span's totals agree on real recordings, and on many random machines."""
import random

import pytest
from harness import corpus_cases, perfreel, perfreel_json
from routes import CALL, Machine, check_routes, random_range, span_options

PRESETS = ["offcpu", "wakeup", "cpu-wait", "syscall", "block", "irq", "sched-stat"]


def may_have_spans(row):
    return "tracepoint" in row["traits"] or "ctx_switch" in row["traits"]


@pytest.mark.parametrize("row", corpus_cases(may_have_spans))
def test_routes_agree_on_the_corpus(row):
    path, choose = row["file"], random.Random(row["path"])
    spans = [name for name in PRESETS if perfreel("latency", "--span", name, path, status=None).returncode == 0]
    info = perfreel_json("info", path)
    if not spans or info["first_time_ns"] == info["last_time_ns"]:
        pytest.skip("it has no preset's events, or its samples take no time")
    perfreel("inject", *span_options(spans), path, "-o", "stored")
    for _ in range(6):
        check_routes(path, spans, *random_range(choose, info["first_time_ns"], info["last_time_ns"]))


@pytest.mark.parametrize("seed", range(100, 124))
def test_routes_agree_on_random_machines(seed):
    choose = random.Random(seed)
    machine = Machine(seed, has_losses=seed % 4 == 1, has_records=seed % 4 == 2, shift=5000 * (seed % 4 == 3))
    spans, path = [*PRESETS[:4], CALL], machine.recording.save()
    perfreel("inject", *span_options(spans), path, "-o", "stored")
    for _ in range(3):
        check_routes(path, spans, *random_range(choose, machine.begin, machine.time))
