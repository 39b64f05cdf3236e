"""For the tests of cut, merge and repair: what stock perf and other readers see in a file."""
import json
import re
import struct
from collections import Counter

from harness import need_recording, peer, perf, run
from perfdata import FINISHED_ROUND

FIELDS = "comm,pid,tid,time,period,event,ip,sym,dso"
RESTATED = 0x800
CHURN = "for i in $(seq 25); do seq 20000 | sort -r | sha256sum; ls -l /usr/bin | gzip | wc -c; done >/dev/null"


def record(path, *options, command=CHURN):
    """Stock perf records a shell that forks and execs all the time."""
    need_recording()
    perf("record", "-q", "-N", "--no-bpf-event", *options, "-o", path, "--", "sh", "-c", command)
    return path


def script(path, fields=FIELDS, newest=False, options=(), **more):
    """One string for each sample, as perf script resolves it."""
    arguments = ("script", "-f", "--ns", "--no-inline", "--no-itrace", "-F", fields, *options, "-i", path)
    done = run(peer("perf-new"), *arguments, **more) if newest else perf(*arguments, **more)
    assert "out of order" not in done.stderr
    return [" ".join(sample.split()) for sample in re.split(r"\n(?!\t)", done.stdout) if sample.strip()]


def time_of(sample):
    seconds, nanoseconds = re.search(r"(\d+)\.(\d{9}):", sample).groups()
    return int(seconds) * 10**9 + int(nanoseconds)


def seconds(time):
    return f"{time // 10**9}.{time % 10**9:09d}"


def samply_count(path):
    run(peer("samply"), "import", "--save-only", "-o", "profile.json", path)
    with open("profile.json") as file:
        return sum(thread["samples"]["length"] for thread in json.load(file)["threads"])


def hotspot_count(path):
    return int(re.search(r"^samples: (\d+)", run(peer("perfparser"), "--print-stats", "--input", path).stdout, re.M)[1])


class Stored:
    """A plain little-endian file, taken apart."""

    def __init__(self, path):
        with open(path, "rb") as file:
            self.bytes = data = file.read()
        self.attr_size, self.attrs_at, attrs_size, self.start, size = struct.unpack_from("<5Q", data, 16)
        self.events, self.end = attrs_size // self.attr_size, self.start + size
        self.records, at = [], self.start  # Type, misc, offset and bytes.
        while at < self.end:
            kind, misc, length = struct.unpack_from("<IHH", data, at)
            if kind != FINISHED_ROUND:
                self.records.append((kind, misc, at, data[at:at + length]))
            at += length
        bitmap = int.from_bytes(data[72:104], "little")
        places = (struct.unpack_from("<QQ", data, self.end + 16 * index) for index in range(256))
        numbers = [number for number in range(256) if bitmap >> number & 1]
        self.features = {number: data[at:at + size] for number, (at, size) in zip(numbers, places)}

    def of_type(self, *kinds):
        return [data for kind, _, _, data in self.records if kind in kinds]

    def originals(self):
        """The kernel's records, but for the restated ones."""
        return Counter(data for kind, misc, _, data in self.records if kind < 64 and not misc & RESTATED)
