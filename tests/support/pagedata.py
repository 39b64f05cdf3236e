"""Reads the data out of a page, as web/src/format.d.ts describes it."""
import base64
import gzip
import json
import re
from collections import Counter, namedtuple
from pathlib import Path

from harness import perfreel

Cell = namedtuple("Cell", "bucket task item count open weight")
Step = namedtuple("Step", "start depth ns kind tid stack waker cpu")
THREAD_FRAME = 3


def view(*arguments, **options):
    perfreel("view", "-o", "page.html", *arguments, **options)
    return Page("page.html")


class Page:
    def __init__(self, path):
        self.html = Path(path).read_text()
        packed = re.search(r'<script id="data"[^>]*>([^<]*)</script>', self.html)[1]
        line, self.columns = gzip.decompress(base64.b64decode(packed, validate=True)).split(b"\n", 1)
        self.data = json.loads(line)
        self.events = {event["name"]: event for event in self.data["events"]}
        self.decoded = {}
        self.origin = int(self.data["origin_ns"])
        texts = self.data["texts"]
        names, files, kinds = (self.column(self.data["frames"][key]) for key in ("names", "files", "kinds"))
        frames = [(texts[name], texts[file], kind) for name, file, kind in zip(names, files, kinds)]
        self.stacks = [()]  # Each is its frames, from the thread's name inwards.
        for step, frame in list(zip(*(self.column(self.data["stacks"][key]) for key in ("parents", "frames"))))[1:]:
            self.stacks.append(self.stacks[-step] + (frames[frame],))

    def column(self, column, signed=False):
        at, count = column
        values = []
        for _ in range(count):
            value = shift = 0
            while self.columns[at] > 127:
                value |= (self.columns[at] & 127) << shift
                at, shift = at + 1, shift + 7
            values.append(value | self.columns[at] << shift)
            at += 1
        return [value >> 1 ^ -(value & 1) for value in values] if signed else values

    def cells(self, stored):
        if id(stored) not in self.decoded:
            self.decoded[id(stored)] = self.decode_cells(stored)
        return self.decoded[id(stored)]

    def decode_cells(self, stored):
        tasks, items, counts = (self.column(stored[key]) for key in ("tasks", "items", "counts"))
        opened = self.column(stored["open"], signed=True) if "open" in stored else [0] * len(counts)
        if "weights" in stored:
            weights = self.column(stored["weights"], signed="open" in stored)
        else:
            weights = [count * stored["period"] for count in counts]
        cells = []
        for bucket, size in enumerate(self.column(stored["sizes"])):
            task = item = 0
            for index in range(len(cells), len(cells) + size):
                task += tasks[index]
                item = items[index] + (0 if tasks[index] else item)
                cells.append(Cell(bucket, task, item, counts[index], opened[index], weights[index]))
        return cells

    def weights(self, event, key, first=0, last=None, part="cells"):
        """Sums the buckets from `first` up to `last`, by key(task, stack)."""
        stored = self.events[event][part]
        last = stored["sizes"][1] if last is None else last
        sums = Counter()
        for cell in self.cells(stored):
            filled = max(0, last - max(first, cell.bucket + 1)) * self.data["bucket_ns"]
            own = cell.weight if first <= cell.bucket < last else 0
            sums[key(self.data["tasks"][cell.task], self.stacks[cell.item])] += own + cell.open * filled
        return {name: weight for name, weight in sums.items() if weight}

    def time_option(self, first, last):
        times = (self.origin + min(bucket * self.data["bucket_ns"], self.data["duration"]) for bucket in (first, last))
        return ["--time", ",".join(f"{time // 10**9}.{time % 10**9:09}" for time in times)]

    def cases(self, event):
        stored = self.events[event]["span"]["cases"]
        columns = {key: self.column(column, signed=key == "starts") for key, column in stored.items()}
        return [dict(zip(columns, values)) for values in zip(*columns.values())]

    def steps(self, case):
        """The path of an explained case, by time, as `explain --json` has it."""
        names, stacks = self.data["causes"]["names"], self.data["causes"]["stacks"]
        columns = {key: self.column(column) for key, column in case["steps"].items()}
        steps = [dict(zip(columns, values)) for values in zip(*columns.values())]
        return sorted((Step(self.origin + case["start"] + step["starts"], step["depths"], step["lengths"],
                            names[step["kinds"]], step["tids"] - 1,
                            [names[frame // 2] for frame in stacks[step["stacks"]]], step["wakers"] - 1,
                            step["cpus"] - 1) for step in steps))

    def lanes(self):
        """By tid, a list of (start, end, running, waiting, blocked), with the shares in 255ths."""
        stored = self.data["lanes"]
        rows = zip(*(self.column(stored[key]) for key in ("gaps", "lengths", "running", "waiting", "blocked")))
        lanes = {}
        for thread in stored["threads"]:
            lanes[thread["tid"]], time = [], self.origin
            for _ in range(thread["segments"]):
                gap, length, *shares = next(rows)
                lanes[thread["tid"]].append((time + gap, time + gap + length, *shares))
                time += gap + length
        return lanes
