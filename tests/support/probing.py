"""Records probes on programs of the test's own, and reads the fields back."""
from pathlib import Path

import pytest

from exports import export, json_rows
from harness import need_recording, perfreel, run

TIMED_STATUS = 7


def need_uprobes():
    need_recording()
    if not Path("/sys/bus/event_source/devices/uprobe").exists():
        pytest.skip("this kernel has no uprobes")


def call_span(place, entry="", leaving=""):
    return f"req = uprobe:{place}{entry} -> uretprobe:{place}{leaving}"


def rows_of(event, *options):
    return [row for row in json_rows(export("jsonl", *options)) if row["event"] == event]


def fields_of(event, *options):
    return [row.get("fields", {}) for row in rows_of(event, *options)]


def check_timed_calls(program, function, more=""):
    """Runs a program in the manner of timed_calls.h. Each span must lie between the clock's readings for its call."""
    alone = run(program, status=TIMED_STATUS)
    span = call_span(f"{program}:{function}", f"{{id=arg1:s32{more}}}", "{result=retval:s32}")
    probed = perfreel("record", "-N", "-e", "dummy", "--call-graph", "no", "--span", span, "--", program,
                      status=TIMED_STATUS)
    assert probed.stdout == alone.stdout and "unmatched" not in probed.stderr
    calls = [list(map(int, line.split())) for line in Path("times").read_text().splitlines()]
    spans = sorted(rows_of("span:req"), key=lambda row: row["fields"]["id"])
    assert [row["fields"]["id"] for row in spans] == [call[0] for call in calls]
    for row, (number, is_unwound, before, entered, leaving, after) in zip(spans, calls):
        fields = row["fields"]
        assert before <= row["start_ns"] <= entered and leaving <= row["start_ns"] + row["duration_ns"] <= after, row
        assert row["complete"] and fields.get("unwound", 0) == is_unwound, row
        assert fields.get("result") == (None if is_unwound or "tail_call" in fields else 3 * number), row
    return [row["fields"] for row in spans]
