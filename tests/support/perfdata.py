"""Builds recordings byte by byte, sharing no code with the product."""
import struct

MMAP, LOST, COMM, EXIT, FORK, SAMPLE, MMAP2, DEFERRED = 1, 2, 3, 4, 7, 9, 10, 22
HEADER_ATTR, FINISHED_ROUND, HEADER_FEATURE, COMPRESSED, COMPRESSED2 = 64, 68, 80, 81, 83
IP, TID, TIME, READ, CALLCHAIN, CPU, PERIOD, RAW, IDENTIFIER = (1 << bit for bit in (0, 1, 2, 4, 5, 7, 8, 10, 16))
USUAL = IDENTIFIER | IP | TID | TIME | CPU | PERIOD
SAMPLE_ID_ALL = 1 << 18
KERNEL, USER = 1, 2
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_DEFERRED = (2**64 - n for n in (128, 512, 640))


def padded(text):
    data = text if isinstance(text, bytes) else text.encode()
    return data + bytes(8 - len(data) % 8)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


class Recording:
    """Little-endian. Event n has id n + 1, the USUAL fields and those in `more`. Methods append to `records`."""

    def __init__(self, events=("cpu-clock",), more=0, flags=SAMPLE_ID_ALL, read_format=0, attr_size=128):
        self.events, self.more, self.flags, self.read_format = events, more, flags, read_format
        self.attr_size = attr_size
        self.features = {3: string("fixture"), 6: string("x86_64")}
        self.records = []

    def add(self, kind, body, time=0, pid=0, tid=0, misc=0):
        trailer = struct.pack("<IIQQQ", pid, tid, time, 0, 1) if self.flags & SAMPLE_ID_ALL else b""
        self.records.append(record(kind, body + trailer, misc))

    def sample(self, time, pid=1, tid=None, ip=0x1000, period=1, cpu=0, event=0, chain=(), read=(), misc=USER):
        body = struct.pack("<QQIIQQQ", event + 1, ip, pid, pid if tid is None else tid, time, cpu, period)
        body += struct.pack(f"<{len(read)}Q", *read)
        if self.more & CALLCHAIN:
            body += struct.pack(f"<{len(chain) + 1}Q", len(chain), *chain)
        self.records.append(record(SAMPLE, body, misc))

    def comm(self, time, pid, name, tid=None, is_exec=False):
        tid = pid if tid is None else tid
        self.add(COMM, struct.pack("<II", pid, tid) + padded(name), time, pid, tid, 0x2000 * is_exec)

    def fork(self, time, parent, pid, tid=None):
        body = struct.pack("<IIIIQ", pid, parent, pid if tid is None else tid, parent, time)
        self.add(FORK, body, time, parent, parent)

    def exit(self, time, pid, tid=None):
        tid = pid if tid is None else tid
        self.add(EXIT, struct.pack("<IIIIQ", pid, 1, tid, 1, time), time, pid, tid)

    def mmap(self, time, pid, start, length, path, offset=0, misc=USER):
        self.add(MMAP, struct.pack("<IIQQQ", pid, pid, start, length, offset) + padded(str(path)), time, pid, pid, misc)

    def lost(self, time, count):
        self.add(LOST, struct.pack("<QQ", 1, count), time)

    def round(self):
        self.records.append(record(FINISHED_ROUND))

    def attr(self):
        fields = struct.pack("<IIQQQQQ", 1, self.attr_size, 0, 1, USUAL | self.more, self.read_format, self.flags)
        return fields.ljust(self.attr_size, b"\0")

    def all_features(self):
        names = b"".join(self.attr() + struct.pack("<I", 1) + string(name) + struct.pack("<Q", index + 1)
                         for index, name in enumerate(self.events))
        return sorted({**self.features, 12: struct.pack("<II", len(self.events), self.attr_size) + names}.items())

    def as_file(self):
        count, data, features = len(self.events), b"".join(self.records), self.all_features()
        ids = b"".join(struct.pack("<Q", index + 1) for index in range(count))
        attrs = b"".join(self.attr() + struct.pack("<QQ", 104 + 8 * index, 8) for index in range(count))
        start = 104 + len(ids) + len(attrs)
        table, at = b"", start + len(data) + 16 * len(features)
        for _, body in features:
            table += struct.pack("<QQ", at, len(body))
            at += len(body)
        header = struct.pack("<8s8Q", b"PERFILE2", 104, self.attr_size + 16, 104 + len(ids), len(attrs), start,
                             len(data), 0, 0) + sum(1 << number for number, _ in features).to_bytes(32, "little")
        return header + ids + attrs + data + table + b"".join(body for _, body in features)

    def as_pipe(self):
        attrs = [record(HEADER_ATTR, self.attr() + struct.pack("<Q", index + 1)) for index in range(len(self.events))]
        features = [record(HEADER_FEATURE, struct.pack("<Q", number) + body) for number, body in self.all_features()]
        return struct.pack("<8sQ", b"PERFILE2", 16) + b"".join(attrs + features + self.records)

    def save(self, path="perf.data", pipe=False):
        with open(path, "wb") as file:
            file.write(self.as_pipe() if pipe else self.as_file())
        return path
