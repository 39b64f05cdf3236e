"""Compares script's samples with perf's, for one row of the corpus's manifest."""
import re

import pytest

from harness import peer, perf, perfreel, perfreel_json, run

SAMPLE = re.compile(r" *(.*?) +(-?\d+) +(?:\[(-?\d+)\] +)?(\d+\.\d{9}): +(\d+) +(.+?): +(\w*) *$")


def perf_6_1(*arguments):
    if not perf("--version").stdout.startswith("perf version 6.1."):
        pytest.skip("the installed perf is not 6.1")
    return perf("script", "--no-inline", "-f", *arguments).stdout


def parse(text):
    """Gives (comm, tid, cpu, time, period, event) and the addresses of each sample."""
    samples = []
    for line in filter(None, text.split("\n")):
        if line[0] == "\t":
            samples[-1][1].append(int(line, 16))
        else:
            *head, event, ip = SAMPLE.match(line).groups()
            # For an event that the file does not name, the two perfs make up different modifiers.
            samples.append(((*head, event.replace("hw-cpu-", "").replace(":HG", "")), [int(ip, 16)] if ip else []))
    return samples


def same_addresses(ours, theirs, has_stack_dumps):
    if has_stack_dumps and len(ours) == len(theirs) + 1:  # Without the binary, perf drops even the first user frame.
        ours = ours[:-1]
    if not theirs:  # We show the sample's own address for an empty chain.
        return len(ours) <= 1
    # During an exec, perf looks the old program's addresses up in its old maps. Ours stay absolute.
    return len(ours) == len(theirs) and all(a == b or (a >> 40 == 0x7f and b >> 32 == 0 and (a - b) % 4096 == 0)
                                            for a, b in zip(ours, theirs))


def is_small(case):
    return int(case["samples"]) <= 200


def check_against_perf(case):
    events = perfreel_json("info", case["file"])["events"]
    has_cpu = any("CPU" in event["sample_type"].split("|") for event in events if event["samples"])
    fields = ["--ns", "-F", "comm,tid,time,period,event,ip" + ",cpu" * has_cpu]
    use_newest = "6.1" not in case["perf_agrees"]
    ours = parse(perfreel("script", case["file"], *fields, "--no-inline",
                          "--perf-style", "7.2" if use_newest else "6.1").stdout)
    if "sample_read" not in case["traits"]:
        assert len(ours) == int(case["samples"])
    times = [int(head[3].replace(".", "")) for head, _ in ours]
    assert times == sorted(times) or "no_sample_id_all" in case["traits"]
    # perf counts the piped Intel PT file, but its script command stops at the AUX data.
    if case["perf_agrees"] == "neither" or "piped.intel_pt" in case["path"] or not ours:
        return
    options = ["-i", case["file"], "--no-itrace", "--max-stack", "9999", *fields]
    theirs = parse(run(peer("perf-new"), "script", "--no-inline", "-f", *options).stdout if use_newest else
                   perf_6_1(*options))
    assert len(ours) == len(theirs)
    for mine, other in zip(ours, theirs):
        assert mine[0] == other[0] and same_addresses(mine[1], other[1], "dwarf_stack" in case["traits"])
