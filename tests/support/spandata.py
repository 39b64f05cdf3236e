"""Builds recordings of tracepoints, and reads stored spans back. It shares no code with the product."""
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import perfdata
from harness import perf, perfreel, perfreel_json
from perfdata import CALLCHAIN, CONTEXT_USER, RAW, USUAL

STATES = {"R": 0, "S": 1, "D": 2, "T": 4, "X": 0x10, "Z": 0x20, "R+": 0x100, "I": 0x80}
TYPES = {"pid_t": "i", "int": "i", "long": "q", "u64": "Q", "char[16]": "16s", "u64[6]": "48s"}
EVENTS = {
    "sched:sched_switch": "pid_t prev_pid, long prev_state, pid_t next_pid",
    "sched:sched_waking": "pid_t pid, int common_flags, int target_cpu",
    "sched:sched_wakeup": "pid_t pid",
    "sched:sched_stat_sleep": "pid_t pid, u64 delay",
    "raw_syscalls:sys_enter": "long id, u64[6] args",
    "raw_syscalls:sys_exit": "long id, long ret",
    "block:block_getrq": "int dev, u64 sector, int nr_sector",
    "block:block_rq_issue": "int dev, u64 sector, int nr_sector, int bytes, char[16] rwbs",
    "block:block_rq_complete": "int dev, u64 sector, int nr_sector",
    "irq:irq_handler_entry": "int irq, char[16] name",
    "irq:irq_handler_exit": "int irq",
    "irq:softirq_entry": "int vec",
    "irq:softirq_exit": "int vec",
    "test:begin": "long id, long size, char[16] text",
    "test:end": "long id, long size, char[16] text",
}
SWITCH, SWITCH_OUT, PREEMPTED = 14, 0x2000, 0x4000
ENABLE_ON_EXEC, CONTEXT_SWITCH = 1 << 12, 1 << 26


def fields_of(event):
    return [field.split() for field in f"int common_type, int common_pid, {EVENTS[event]}".split(", ")]


def format_of(event, number):
    text, offset = f"name: {event.split(':')[1]}\nID: {number}\nformat:\n", 0
    for kind, name in fields_of(event):
        size = struct.calcsize(TYPES[kind])
        base, bracket, count = kind.partition("[")
        text += (f"\tfield:{base} {name}{bracket}{count};\toffset:{offset};\tsize:{size};"
                 f"\tsigned:{int(not kind.startswith('u'))};\n")
        offset += size
    return (text + '\nprint fmt: "%d", REC->common_pid\n').encode()


def sized(data):
    return struct.pack("<Q", len(data)) + data


class Traced(perfdata.Recording):
    """All its events are tracepoints of EVENTS, with call chains. Payload ids are `shift` above the samples' own."""

    def __init__(self, *events, flags=0, arch="x86_64", shift=0):
        super().__init__(events or tuple(EVENTS), CALLCHAIN | RAW, perfdata.SAMPLE_ID_ALL | flags)
        self.shift = shift
        self.features[6] = perfdata.string(arch)
        page = b"\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
        self.features[1] = (
            b"\x17\x08\x44tracing0.6\0\0\x08" + struct.pack("<I", 4096) + b"header_page\0" + sized(page)
            + b"header_event\0" + sized(b"\n") + struct.pack("<II", 0, len(self.events))
            + b"".join(event.split(":")[0].encode() + b"\0" + struct.pack("<I", 1) + sized(format_of(event, 100 + n))
                       for n, event in enumerate(self.events)) + bytes(16))

    def as_file(self):
        """The base class writes the same software attr for each event, twice over: this makes each a tracepoint."""
        parts = super().as_file().split(self.attr())
        attrs = [struct.pack("<IIQ", 2, self.attr_size, 100 + n) + self.attr()[16:] for n in range(len(self.events))]
        return b"".join(part + attr for part, attr in zip(parts, [*attrs, *attrs, b""]))

    def kernel_id(self, tid):
        return tid + self.shift if tid > 0 else abs(tid)

    def hit(self, time, event, tid=1, *values, cpu=0, pid=None, stack=(0x1000,), **named):
        """A negative tid is a task outside the recorder's pid namespace."""
        index = next(n for n, name in enumerate(self.events) if name.endswith(event))
        fields = fields_of(self.events[index])
        given = {**dict(zip((name for _, name in fields), (100 + index, self.kernel_id(tid), *values))), **named}
        raw = b"".join(struct.pack("<" + TYPES[kind], given.get(name, b"" if "[" in kind else 0)) for kind,
                       name in fields)
        raw += bytes(-(len(raw) + 4) % 8)
        tid = max(tid, 0)
        body = struct.pack("<QQIIQQQ", index + 1, stack[0], pid or tid, tid, time, cpu, 1)
        body += struct.pack(f"<{len(stack) + 2}QI", len(stack) + 1, CONTEXT_USER, *stack, len(raw)) + raw
        self.records.append(perfdata.record(perfdata.SAMPLE, body, perfdata.USER))

    def switch(self, time, leaving, coming, state="S", **options):
        self.hit(time, "sched_switch", leaving, self.kernel_id(leaving), STATES[state], self.kernel_id(coming),
                 **options)

    def wake(self, time, waker, woken, event="sched_waking", **options):
        self.hit(time, event, waker, self.kernel_id(woken), **options)

    def call(self, time, tid, number, *arguments, **options):
        self.hit(time, "sys_enter", tid, number, struct.pack("<6q", *arguments, *[0] * (6 - len(arguments))), **options)

    def on_cpu(self, kind, body, time, tid, cpu, misc=0):
        self.records.append(perfdata.record(kind, body + struct.pack("<IIQQQ", tid, tid, time, cpu, 1), misc))

    def switch_record(self, time, tid, misc=0, cpu=0):
        self.on_cpu(SWITCH, b"", time, tid, cpu, misc)

    def lost(self, time, count=1, cpu=0):
        self.on_cpu(perfdata.LOST, struct.pack("<QQ", 1, count), time, 0, cpu)


def events_of(data):
    """Each id's event name and sample_type, from EVENT_DESC."""
    start, size = struct.unpack_from("<QQ", data, 40)
    place = bin(int.from_bytes(data[72:104], "little") & 0xfff).count("1")
    [at] = struct.unpack_from("<Q", data, start + size + 16 * place)
    count, attr_size = struct.unpack_from("<II", data, at)
    at += 8
    for _ in range(count):
        [fields] = struct.unpack_from("<Q", data, at + 24)
        ids, length = struct.unpack_from("<II", data, at + attr_size)
        at += attr_size + 8 + length
        for number in struct.unpack_from(f"<{ids}Q", data, at):
            yield number, (data[at - length:at].rstrip(b"\0").decode(), fields)
        at += 8 * ids


def decode(data, at, name, fields):
    assert fields & ~(CALLCHAIN | RAW) == USUAL
    span = SimpleNamespace(event=name, stack=[])
    span.pid, span.tid, span.time, span.cpu, span.period = struct.unpack_from("<IIQQQ", data, at + 24)
    at += 56
    if fields & CALLCHAIN:
        [depth] = struct.unpack_from("<Q", data, at)
        span.stack = [ip for ip in struct.unpack_from(f"<{depth}Q", data, at + 8) if ip < 2**64 - 4095]
        at += 8 + 8 * depth
    (size, version, span.open_start, span.open_end, span.approximate, span.start, span.end, duration, span.until,
     span.key, span.key2, span.value, _, span.peer, span.by_interrupt) = struct.unpack_from("<I4B6QqiiB", data, at)
    assert version == 1 and duration == span.end - span.start
    span.label = data[at + 73:at + 4 + size].split(b"\0")[0].decode()
    span.interrupt = data[at + 81:at + 88].rstrip(b"\0").decode() if span.by_interrupt else ""
    span.is_whole = not span.open_start and not span.open_end
    return span


def stored(path, prefix="span:"):
    """In the file's order, which must be that of time."""
    data = Path(path).read_bytes()
    events, spans = dict(events_of(data)), []
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        name, fields = events[struct.unpack_from("<Q", data, at + 8)[0]] if kind == perfdata.SAMPLE else ("", 0)
        if name.startswith(prefix):
            spans.append(decode(data, at, name, fields))
        at += size
    assert [span.time for span in spans] == sorted(span.time for span in spans)
    return spans


def injected(recording, definition, *options):
    perfreel("inject", "--span", definition, *options, "-i", recording.save(), "-o", "spans.data")
    return stored("spans.data")


def times(spans):
    """Of those with both ends."""
    return sorted((span.start, span.end) for span in spans if span.is_whole)


def latency(*arguments):
    [table] = perfreel_json("latency", *arguments)["spans"]
    return table


def counts(table):
    return table["count"], table["unmatched_starts"], table["unmatched_ends"]


def perf_stacks(path, event, run=perf):
    """(tid, period, function names) for each sample of the event, as stock perf sees it."""
    text = run("script", "-i", path, "--no-inline", "-F", "tid,period,event,ip,sym").stdout
    samples = re.findall(rf"^ *(\d+) +(\d+) +{event}: *\n((?:\t.*\n)*)", text, re.M)
    return [(int(tid), int(period), [frame.split(None, 1)[1] for frame in frames.splitlines()])
            for tid, period, frames in samples]
