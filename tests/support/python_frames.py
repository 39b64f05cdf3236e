"""Records tests/programs/script.py under some Python, and checks the frames against its source."""
import collections
import re
import subprocess

import pytest

from harness import perfreel
from programs import SOURCES, perfreel_record

SCRIPT = SOURCES / "script.py"
RECORD = ("-e", "cpu-clock", "-F", "500", "-g")


def line_of(comment):
    return next(number for number, line in enumerate(SCRIPT.read_text().splitlines(), 1)
                if re.search(f"[#;] {comment}$", line))


def place(function, comment):
    return f"{function} script.py:{line_of(comment)}"


def chain_to(leaf):
    """Outermost first."""
    return (place("<module>", "main"), place("by_way_of_c", "map"), place("by_way_of_c.<locals>.<lambda>", "map"),
            place("steps", "steps"), place("Größe.__init__", "init"), place(leaf, leaf))


def all_stacks(path="perf.data"):
    """Counts of stacks, outermost first. A frame is its function, and for Python its file and line."""
    counts = collections.Counter()
    for sample in perfreel("script", "-i", path, "-F", "tid,ip,sym,dso").stdout.split("\n\n"):
        frames = re.findall(r"^\t *\w+ (.*?) \((?:.*/(.*\.py:\d+)|.*)\)$", sample, re.M)
        counts[tuple(" ".join(frame).strip() for frame in reversed(frames))] += 1
    return counts


def own_frames(stack):
    return tuple(frame for frame in stack if " script.py:" in frame)


def own_stacks(path="perf.data"):
    counts = collections.Counter()
    for stack, count in all_stacks(path).items():
        if own_frames(stack):
            counts[own_frames(stack)] += count
    return counts


def record_running(*command):
    """On a busy machine most readings come too late, and are rightly dropped."""
    for _ in range(5):
        perfreel_record(*RECORD, "--", *command)
        if sum(own_stacks().values()) >= 20:
            return own_stacks()
    pytest.fail("hardly any sample has Python frames")


def check_running(python, scene="spin"):
    stacks = record_running(*python, SCRIPT, scene)
    assert stacks.most_common(1)[0][0] == chain_to("spin")[scene == "thread":]
    whole = next(stack for stack in all_stacks() if own_frames(stack) == stacks.most_common(1)[0][0])
    # The lambda is called from C, and the generator too.
    first, second = whole.index(chain_to("spin")[1]), whole.index(chain_to("spin")[2])
    assert second - first > 2 and "[truncated]" not in whole


def check_blocked(python):
    with subprocess.Popen([*python, SCRIPT, "nap", "60"], stdout=subprocess.PIPE) as asleep:
        try:
            asleep.stdout.readline()
            for _ in range(5):
                perfreel_record("--explain", "-p", asleep.pid, "--", "sleep", "0.3")
                if own_stacks():
                    break
        finally:
            asleep.kill()
    assert chain_to("nap") in own_stacks()


def check_calls_are_not_torn(python):
    callers = {"first": place("alternate", "to first"), "second": place("alternate", "to second"),
               "leaf_of_first": place("first", "first"), "leaf_of_second": place("second", "second")}
    stacks = record_running(*python, SCRIPT, "alternate")
    torn = sum(count for stack, count in stacks.items()
               if any(callers.get(inner.split()[0], outer) != outer for outer, inner in zip(stack, stack[1:])))
    assert torn <= sum(stacks.values()) / 20
