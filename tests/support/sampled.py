"""What stock perf reads in a recording."""
import collections
import re

from harness import perf

Sample = collections.namedtuple("Sample", "comm pid tid cpu time period event symbol")
LINE = re.compile(r"\s*(.*?)\s+(-?\d+)/(-?\d+)\s+\[(\d+)\]\s+([\d.]+):\s+(\d+)\s+(\S+):\s+[0-9a-f]+ (.*)")


def samples(path="perf.data"):
    text = perf("script", "-f", "-G", "--ns", "-i", path, "-F", "comm,pid,tid,cpu,time,period,event,ip,sym").stdout
    rows = [LINE.fullmatch(line) or line for line in text.splitlines()]
    assert not [row for row in rows if isinstance(row, str)]
    return [Sample(row[1], int(row[2]), int(row[3]), int(row[4]), float(row[5]), int(row[6]), row[7], row[8].strip())
            for row in rows]


def count_by(field, rows):
    return collections.Counter(getattr(row, field) for row in rows)
