"""The page of every real recording, against info and report."""
import random
from collections import Counter

import pytest

from harness import corpus_cases, perfreel, perfreel_json
from pagedata import Page

SWITCH_RECORDS = ("SWITCH", "SWITCH_CPU_WIDE")


def totals(path, *options):
    sums = Counter()
    for event in perfreel_json("report", "--sort", "cpu", path, *options)["events"]:
        sums[event["name"]] += 0 if event["name"].startswith("waker:") else event["period"]
    return +sums


def make_page(path, *options):
    done = perfreel("view", path, "-o", "page.html", *options, status=None)
    if done.returncode:
        assert perfreel("report", path, status=None).returncode == done.returncode == 1, done.stderr
        pytest.skip("neither report nor view can read it")
    return Page("page.html")


@pytest.mark.parametrize("case", corpus_cases())
def test_the_duration_and_the_totals_of_selections_are_those_of_the_command_line(case):
    page = make_page(case["file"])
    info = perfreel_json("info", case["file"])
    assert (page.data["samples"], page.data["lost"]) == (info["samples"], info["lost"])
    if not info["first_time_ns"] or "without a time" in str(page.data["caveats"]):
        assert {name: event["period"] for name, event in page.events.items() if event["period"]} == totals(case["file"])
        return
    spans = [word for name in page.events if name.startswith("span:") for word in ("--span", name[len("span:"):])]
    # The waits that switch records make can reach beyond the samples.
    has_switches = any(info["records"].get(name) for name in SWITCH_RECORDS)
    plain = make_page(case["file"], "--no-sched") if has_switches else page
    assert (plain.origin, plain.origin + plain.data["duration"] - 1) == (info["first_time_ns"], info["last_time_ns"])

    chance = random.Random(case["path"])
    buckets = -(-page.data["duration"] // page.data["bucket_ns"])
    edges = [chance.randrange(buckets) for _ in range(2)]
    for first, last in ((0, min(edges) + 1), (min(edges), max(edges) + 1), (max(edges), buckets)):
        shown = +Counter({name: sum(page.weights(name, lambda task, stack: 0, first, last).values())
                          for name in page.events})
        truth = totals(case["file"], *page.time_option(first, last))
        if spans:
            truth |= totals(case["file"], *page.time_option(first, last), *spans)
        assert shown == truth, page.time_option(first, last)
