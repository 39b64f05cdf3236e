"""Spans of real programs that take seconds to record or to read."""
import functools
import os
import re

import pytest

from harness import peer, perf, perfreel, run
from running import snapshots
from spandata import latency, perf_stacks, stored
from test_spans_live import MS, WAITS, can_record, measured, record  # noqa: F401


def weight_in_perf_report(path, function):
    text = perf("report", "-i", path, "--stdio", "--no-inline", "--children", "-g", "none", "--sort", "sym").stdout
    section = text[text.index("'span:offcpu'"):]
    total = int(re.search(r"Event count \(approx\.\): (\d+)", section)[1])
    return total * float(re.search(rf"([\d.]+)% +[\d.]+% +\[\.\] {function}\b", section)[1]) / 100


@pytest.mark.parametrize("recorder", ["perf", "perfreel", "perfreel --span"])
def test_five_sleeps_of_200_ms_weigh_a_second_in_perf_report(recorder):
    events = ["-g", "-e", "sched:sched_switch", "--switch-events", "--", WAITS, "naps"]
    if recorder == "perf":
        output = perf("record", "-N", "--no-bpf-event", "-o", "perf.data", *events).stdout
    else:
        output = record(*(events if recorder == "perfreel" else ["--span", "offcpu", "--", WAITS, "naps"]))
    perfreel("inject", "--span", "offcpu", "-o", "spans.data")
    [took] = measured(output, "long_naps")
    assert 995 * MS < weight_in_perf_report("spans.data", "long_naps") < took + MS
    for reader in (perf, functools.partial(run, peer("perf-new"))) if "PERFREEL_PEERS" in os.environ else (perf,):
        naps = [period for _, period, stack in perf_stacks("spans.data", "span:offcpu", reader) if "long_naps" in stack]
        assert sum(period > 199 * MS for period in naps) == 5

    summary = re.search(r"waits\[\d+\] +\S+ +(\d+) +([\d.]+) .* ([\d.]+) +[\d.]+ +[\d.]+ $",
                        perfreel("timehist", "-s").stdout, re.M)
    assert int(summary[1]) >= 505 and float(summary[2]) < 500 and float(summary[3]) > 1490


def test_rotated_files_share_a_long_wait_out_between_them():
    record("--switch-output=150ms", "--span", "offcpu", "--", WAITS, "naps")
    files = snapshots()
    pieces = [span for file in files for span in stored(file)]
    starts = {span.start for span in pieces if span.is_whole and span.end - span.start > 199 * MS}
    naps = sum(span.period for span in pieces if span.start in starts)
    assert any("long_naps" in stack for _, _, stack in perf_stacks(files[2], "span:offcpu"))
    assert len(files) > 5 and 995 * MS < naps == sum(s.end - s.start for s in pieces
                                                     if s.is_whole and s.start in starts)
    assert latency(*files, "--min-duration", "199ms")["count"] >= 5
    perfreel("merge", *files, "-o", "merged.data")
    assert sum(span.is_whole and span.period > 199 * MS for span in stored("merged.data")) >= 5


def test_unwinding_gives_spans_whole_stacks_and_shrinks_the_file():
    record("--call-graph", "dwarf", "--span", "offcpu", "--", WAITS, "relay")
    perfreel("inject", "--unwind", "-o", "unwound.data")
    assert os.path.getsize("unwound.data") * 3 < os.path.getsize("perf.data")
    for path in ("perf.data", "unwound.data"):
        stacks = [stack for _, _, stack in perf_stacks(path, "span:offcpu")]
        assert sum("take" in stack and "await_baton" in stack for stack in stacks) >= 10
    assert "--call-graph dwarf" in perfreel("inject", "--unwind", "unwound.data", "-o", "again.data", status=1).stderr
