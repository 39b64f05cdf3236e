"""Every corpus file, converted, cut and merged, against what stock perf sees in the original."""
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import corpus_cases, perfreel
from rewriting import script

RESOLVED = "comm,tid,period,event,ip,dso"


def agrees(row, newest):
    return ("7.2" if newest else "6.1") in row["perf_agrees"]


def resolve(path, newest, fields=RESOLVED):
    """Where a file names no events, versions of perf differ in whether their guess ends in :HG, :H or nothing."""
    return Counter(re.sub(r":?HG?:", ":", sample) for sample in script(path, fields, newest, ("--hide-call-graph",)))


@pytest.mark.parametrize("newest", [False, True], ids=["installed", "newest"])
@pytest.mark.parametrize("row", corpus_cases())
def test_conversion_keeps_the_samples(row, newest):
    perfreel("cut", row["file"], "-o", "out")
    # perf finds hiperf's event names only in the copy, and cannot pass over a hardware trace in a pipe.
    fields = RESOLVED.replace("event,", "") if "hiperf" in row["traits"] else RESOLVED
    if agrees(row, newest) and "intel_pt" not in row["traits"]:
        assert resolve("out", newest, fields) == resolve(row["file"], newest, fields)
    elif "simpleperf" not in row["traits"]:
        assert sum(resolve("out", newest).values()) == int(row["samples"])


@pytest.mark.parametrize("row", corpus_cases(lambda row: row["perf_agrees"] != "neither" and int(row["samples"]) > 10))
def test_thirds_resolve_alone_and_together(row):
    perfreel("cut", row["file"], "-o", "whole")
    names = [Path(name) for name in "abc"]
    for name, stretch in zip(names, ("0,33%", "33%,66%", "66%,")):
        perfreel("cut", row["file"], "--time", stretch, "-o", name)
    perfreel("merge", *names, "-o", "merged")

    def seen(*paths):
        """perf can shrink an Android kernel's map once it has used it, so each file's first sample there differs."""
        samples = [sample for path in paths for sample in resolve(path, False).elements()]
        if "simpleperf" in row["traits"] or "hiperf" in row["traits"]:
            samples = [sample.replace("[kernel.kallsyms]", "[unknown]") for sample in samples]
        return Counter(samples)

    assert seen(*names) == seen("whole") == seen("merged")
