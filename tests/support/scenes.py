"""Made-up recordings for the page and the exports."""
import random
import struct
from collections import namedtuple
from pathlib import Path

import perfdata

START, WALL = 1000 * 10**9, 1_700_000_000 * 10**9
KERNEL_BASE, FUNCTION_SIZE = 0xffffffff81000000, 0x100
SWITCH, SWITCH_OUT, PREEMPTED, CONTEXT_SWITCH, CLOCK_DATA = 14, 0x2000, 0x4000, 1 << 26, 29

HOSTILE = [
    b"</script><script>alert(1)</script>",
    b"<img/src=x/onerror=alert(2)>",
    b"<!--<script>",
    b"');DROP/**/TABLE/**/samples;--",
    b"=cmd|'/c_calc'!A1",
    b"x;=1+1",
    b"@SUM(1)",
    b'a"b,c\\',
    b"\x1b[2J\xff\xfe",
    "\u202eevil\u2028".encode(),
    b"__proto__",
    b"@DATA@",
]

Wait = namedtuple("Wait", "tid start end preempted")


class Scene(perfdata.Recording):
    """Its functions are the kernel's, named by a file that `options` hands to perfreel."""

    def __init__(self, functions, host="fixture", events=("cpu-clock",), more=perfdata.CALLCHAIN, **options):
        super().__init__(events, more=more, **options)
        self.features[3] = perfdata.string(host)
        self.features[CLOCK_DATA] = struct.pack("<IIQQ", 1, 1, WALL, START)
        names = [b"_text", *(name if isinstance(name, bytes) else name.encode() for name in functions), b"_etext"]
        lines = [b"%x T %s\n" % (KERNEL_BASE + index * FUNCTION_SIZE, name) for index, name in enumerate(names)]
        Path("kallsyms").write_bytes(b"".join(lines))
        self.options = ["--kallsyms", Path("kallsyms").resolve()]
        body = struct.pack("<IIQQQ", 2**32 - 1, 0, KERNEL_BASE, len(names) * FUNCTION_SIZE, KERNEL_BASE)
        self.add(perfdata.MMAP, body + perfdata.padded("[kernel.kallsyms]_text"), misc=perfdata.KERNEL)

    def call(self, time, stack, **fields):
        """`stack` has indexes of functions, outermost first."""
        chain = [KERNEL_BASE + (index + 1) * FUNCTION_SIZE + 8 for index in reversed(stack)]
        self.sample(time, ip=chain[0], chain=[perfdata.CONTEXT_KERNEL, *chain], misc=perfdata.KERNEL, **fields)


def hostile():
    scene = Scene(HOSTILE, host=HOSTILE[0], events=(HOSTILE[1], HOSTILE[4]))
    for pid, name in enumerate([*HOSTILE, b"two\nlines", b"#x y", b""], 1):
        scene.comm(0, pid, name)
        for step in range(len(HOSTILE)):
            scene.call(START + (pid * 100 + step) * 1000, [pid % len(HOSTILE), step], pid=pid, event=step % 2)
    return scene


def crowd(seed, samples, processes=300, functions=400):
    """Far more stacks and processes than a small page has room for. Process n has about 1/n of the first's samples."""
    chance = random.Random(seed)
    scene = Scene([f"f{index}" for index in range(functions)])
    for pid in range(1, processes + 1):
        scene.comm(0, pid, f"p{pid}")
    for index in range(samples):
        stack = [int(functions ** chance.random()) - 1 for _ in range(chance.randint(1, 8))]
        scene.call(START + index * 10_000, stack, pid=int(processes ** chance.random()), period=chance.randint(1, 999))
    return scene


def sleepers(seed, threads=4, turns=150):
    """Threads that run and wait for random times, seen through switch records. Gives the waits too."""
    chance = random.Random(seed)
    scene = Scene(["main", "work", "rest"], flags=perfdata.SAMPLE_ID_ALL | CONTEXT_SWITCH)
    waits = []
    for tid in range(1, threads + 1):
        scene.comm(0, tid, f"t{tid}")
        time = START + tid
        for _ in range(turns):
            scene.call(time, [0, 1 + tid % 2], pid=tid, period=1000)
            left = time + chance.randint(10, 50_000)
            wait = Wait(tid, left, left + int(10 ** chance.uniform(1, 7)), chance.random() < 0.3)
            scene.add(SWITCH, b"", wait.start, tid, tid, SWITCH_OUT | PREEMPTED * wait.preempted)
            scene.add(SWITCH, b"", wait.end, tid, tid)
            waits.append(wait)
            time = wait.end + 1
        scene.call(time, [0], pid=tid, period=1000)
    return scene, waits


def counted():
    """Three samples of a leader that reads a second counter: steps of 10, 20, 30, and of 5, 0, 7."""
    read_id, read_group = 4, 8
    scene = Scene(["first", "second"], events=("leader", "member"), more=perfdata.CALLCHAIN | perfdata.READ,
                  read_format=read_id | read_group)
    scene.comm(0, 1, "app")
    for index, (leader, member) in enumerate([(10, 5), (30, 5), (60, 12)]):
        scene.call(START + index, [index // 2], read=(2, leader, 1, member, 2), period=999)
    return scene


class Triggered(Scene):
    """Events 1 and 2 are those of marks and triggers, which have attrs of their own."""

    def __init__(self):
        super().__init__(["main", "work", "rest"], events=("cpu-clock", "perfreel:mark", "perfreel:trigger"),
                         flags=perfdata.SAMPLE_ID_ALL | CONTEXT_SWITCH)

    def fact(self, time, text, kind=0, unit=0, value=0, tid=2**32 - 1):
        payload = struct.pack("<HHHBBQQ", 1, 24, kind, unit, 0, value, 0) + text.encode() + b"\0\0"
        payload += bytes(-(4 + len(payload)) % 8)
        body = struct.pack("<QQIIQQQI", 3 if kind else 2, 0, tid, tid, time, 0, 1, len(payload))
        self.records.append(perfdata.record(perfdata.SAMPLE, body + payload))

    def as_file(self):
        bpf_output, table = 10, 104 + 8 * len(self.events)
        content = bytearray(super().as_file())
        for index in (1, 2):
            struct.pack_into("<QQQ", content, table + index * (self.attr_size + 16) + 8, bpf_output, 1,
                             perfdata.USUAL | perfdata.RAW)
        return bytes(content)


def triggered():
    """The sleepers, with a mark, and a trigger fired by the longest wait."""
    plain, waits = sleepers(1)
    longest = max(waits, key=lambda wait: wait.end - wait.start)
    scene = Triggered()
    scene.records = plain.records
    scene.fact(START + 1000, "deploy <b>")
    kind_span, unit_ns = 2, 3
    scene.fact(longest.start + 5_000_000, "offcpu > 5ms", kind_span, unit_ns, 5_000_000, longest.tid)
    return scene
