"""Reads the notes about waits in a recording, and runs the workload `stuck`."""
import contextlib
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

from harness import perfreel, workload
from running import until

STUCK = workload("stuck")
SAMPLE = re.compile(r"^ *(\d+)/(\d+) +(\d+)\.(\d{9}): +(\S+): *(.*)\n((?:\t.*\n)*)", re.M)


def samples(path, event):
    """Each has pid, tid, time, the payload's fields, and the stack as `functions` and `addresses`, leaf first."""
    text = perfreel("script", "-i", path, "--event", event, "--ns", "-F", "pid,tid,time,event,trace,ip,sym").stdout
    found = []
    for pid, tid, seconds, nanoseconds, _, payload, stack in SAMPLE.findall(text):
        frames = [line.split(None, 1) for line in stack.splitlines()]
        fields = dict(re.findall(r"(\w+)=(\S+)", payload))
        found.append(SimpleNamespace(pid=int(pid), tid=int(tid), time=int(seconds + nanoseconds), fields=fields,
                                     functions=[name for _, name in frames],
                                     addresses=[int(address, 16) for address, _ in frames]))
    return found


def notes(path="perf.data"):
    return samples(path, "perfreel:wait")


def thread_ids(text):
    return {name: int(number) for name, number in re.findall(r"^(\w+) (\d+)$", text, re.M)}


def is_blocked(tid):
    return Path(f"/proc/{tid}/stat").read_text().rpartition(")")[2].split()[0] in "SDT"


@contextlib.contextmanager
def stuck(*scenes, program=STUCK, prefix=()):
    """Gives the tids by name, once every scene has begun. No wait may have been interrupted by the end."""
    with open("stuck.log", "w") as log:
        process = subprocess.Popen([*map(str, prefix), program, "600000", *scenes], stdout=log)
    try:
        until(lambda: set(scenes) <= set(thread_ids(Path("stuck.log").read_text())), "the scenes to begin")
        ids = thread_ids(Path("stuck.log").read_text())
        until(lambda: prefix or all(is_blocked(tid) for name, tid in ids.items() if name != "spinning"), "the waits")
        yield ids
        assert "interrupted" not in Path("stuck.log").read_text()
    finally:
        process.kill()
        process.wait()
