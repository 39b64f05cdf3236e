"""For the tests of cut, merge and repair: what stock perf and other readers see in a file."""
import json
import random
import re
import struct
from collections import Counter
from pathlib import Path

from harness import mkrec, need_recording, peer, perf, perfreel, perfreel_json, run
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


def check_split_by_size(path, share, *options):
    limit = max(path.stat().st_size // share, 12_000)
    perfreel("cut", path, "--every", f"{limit}B", *options, "-o", "part")
    names = sorted(Path().glob("part.*"))
    assert len(names) > 2 and sum((script(name) for name in names), []) == script(path)
    assert all(limit * 0.8 < name.stat().st_size <= limit for name in names[:-1])


def check_truncations(is_ours, count):
    """Cuts a file short at `count` offsets in its first record, as many in its features, and more in between."""
    mkrec("whole", "-c", "3", "-s", "30", "-r", "5", "-g", "3")
    if is_ours:
        perfreel("cut", "whole", "-o", "sorted")
    stored, chance = Stored("sorted" if is_ours else "whole"), random.Random(1)
    sizes = [*range(stored.start, stored.start + count), *chance.sample(range(stored.start, stored.end), 5 * count),
             *chance.sample(range(stored.end, len(stored.bytes)), count), stored.end]
    for size in sizes:
        Path("broken").write_bytes(stored.bytes[:size])
        perfreel("repair", "broken", "-o", "out")
        whole = Counter(data for kind, _, at, data in stored.records if kind < 64 and at + len(data) <= size)
        assert Stored("out").originals() == whole, size
    assert perfreel_json("info", "--strict", "out")["complete"]
