"""Seeds for the fuzz targets, made from our own files, and the environment that the targets need."""
import os
import random
import struct
from pathlib import Path

import perfdata
from harness import ROOT, mkrec, perfreel

TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in (ROOT / "tests/fuzz").glob("fuzz_*.c"))


def environment():
    """Also makes the current folder a small sysfs and tracefs."""
    mkrec("small.data", "-c", "2", "-s", "5", "-g", "3")
    files = {"devices/system/cpu/present": "0-1", "devices/system/cpu/online": "0-1",
             "bus/event_source/devices/cpu/type": "4", "bus/event_source/devices/cpu/format/event": "config:0-7,32-35",
             "bus/event_source/devices/cpu/events/loads": "event=0x2e", "events/sched/sched_switch/id": "300",
             "events/sched/sched_switch/format": "name: sched_switch\nID: 300\nformat:\n"}
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content + "\n")
    return dict(os.environ, PERFREEL_FUZZ_RECORDING=os.path.abspath("small.data"))


def recordings():
    tasks = perfdata.Recording(events=("a", "b"), more=perfdata.CALLCHAIN | perfdata.READ, read_format=12,
                               flags=perfdata.SAMPLE_ID_ALL | 1 << 38)
    tasks.comm(1, 1, "sh", is_exec=True)
    tasks.mmap(2, 1, 0x1000, 0x2000, "/bin/sh")
    tasks.fork(3, 1, 2)
    tasks.sample(4, pid=2, read=(2, 5, 1, 6, 2), chain=(perfdata.CONTEXT_KERNEL, 9, perfdata.CONTEXT_DEFERRED, 7))
    tasks.add(perfdata.DEFERRED, struct.pack("<3Q", 7, 1, 0x1010), 5, 2, 2)
    tasks.lost(6, 3)
    tasks.round()
    tasks.exit(7, 2)
    forms = [tasks.as_file(), tasks.as_pipe(), Path("small.data").read_bytes()]
    for command in (["cut", "-z"], ["cut", "-z", "--pipe"], ["inject", "--span", "offcpu", "--span", "wakeup"]):
        perfreel(*command, "-i", "small.data", "-o", "form.data")
        forms.append(Path("form.data").read_bytes())
    return [bytes([use | 0x80 * (use % 3 == 0)]) + form for form in forms for use in range(16)]


def tracepoints():
    texts = Path("small.data").read_bytes().split(b"name: ")[1:]
    return [b"name: " + text[:text.index(b"\n", text.index(b"print fmt")) + 1] + b"\0" + bytes(range(33, 113))
            for text in texts]


def expressions():
    return [text.encode() for text in (
        "e{cycles:u,cpu/event=0x3c,period=5,name=x/k}:S,sched:*,r1a8,L1-dcache-loads,cpu/loads/,mem:0x10/4:w",
        "ekprobe:do_exit+4,uprobe:app:main,usdt:app:p:n", "treq > 150ms if @comm == 'a'",
        "trate(major-faults) > 500/s over 5s", "tpressure(io full, /a) > 5% over 2s", "texit(12)",
        "tsched:sched_switch if prev_state & 2", "soffcpu", "swakeup", "sgap = delta any(@tid)",
        "srq = sched:sched_waking(pid) if prio < 4K -> sched:sched_switch(next_pid)",
        "0(next_pid % 2 == 0 && prev_comm ~ \"w*\") || not @cpu in (1, 2) || -@period / 3 >= 10ms",
        "1+10us,-20%", "11000.0001,2026-01-01T10:00:00Z", "2worker-*,sh", "30-1", "4sched:*,cpu-clock")]


def jit_files():
    header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 1, 0)
    load = struct.pack("<IIQII4Q", 0, 62, 5, 7, 7, 0x1000, 0x1000, 4, 1) + b"f\0code"
    move = struct.pack("<IIQII5Q", 1, 64, 9, 7, 7, 0x2000, 0x1000, 0x2000, 4, 1)
    return [header + load + move, b"1000 40 first\n0x1020 0x10 JS:*second a.js:1\n"]


def stacks():
    """Words as fuzz_stack.c reads them: addresses in the code and on the stack, by turns or by chance."""
    chance = random.Random(1)

    def word(kind, index):
        return (1 << 56 | chance.getrandbits(56), 2 << 56 | 8 * max(index - 46, 0), 0)[kind]
    made = []
    for length in range(100, 140):
        kinds = [0, 1, 1, 0, 0, 0, 1, 1, 0] + [chance.choice((0, 0, 1, 1, 2)) for _ in range(length)]
        made.append(b"".join(struct.pack("<Q", word(kind, index)) for index, kind in enumerate(kinds)) +
                    bytes(length % 4))
    return made


def cpython_memory():
    """CPython 3.12 as fuzz_cpython.c maps it: a runtime, an interpreter, a thread, two frames and their code."""
    memory = bytearray(0xa00)
    pointers = {40: 0x100, 0x100 + 72: 0x200, 0x200 + 56: 0x300, 0x300: 0x400, 0x400: 0x600, 0x408: 0x500,
                0x400 + 56: 0x600 + 194, 0x600 + 112: 0x700, 0x600 + 128: 0x800, 0x600 + 136: 0x900}
    words = {0x200 + 144: 7, 0x500 + 70: 3, 0x608: 0x77, 0x610: 8, 0x600 + 68: 5, 0x710: 4, 0x720: 0x64, 0x810: 1,
             0x820: 0x64, 0x910: 5, 0x920: 0x04e90000d9, 0x728: int.from_bytes(b"a.py", "little"), 0x828: ord("f")}
    for offset, value in {**words, **{offset: 0x10000 + to for offset, to in pointers.items()}}.items():
        struct.pack_into("=Q", memory, offset, value)
    return [bytes([version]) + memory for version in (0, 1)] + [b"\2xdebugpy" + memory[8:], b"\3xdebugpy" + memory[8:]]


def seeds(target):
    """Call environment() first."""
    return {"recording": recordings, "tracepoint": tracepoints, "expression": expressions, "jit": jit_files,
            "stack": stacks, "cpython": cpython_memory,
            "config": lambda: [path.read_bytes() for path in (ROOT / "packaging").glob("*.conf")],
            "control": lambda: [b"perfreel/1 mark text=a%20b recorder=x", b"perfreel/1 snapshot after=5"]}[target]()


def write_seeds(target, folder):
    """With the inputs that once found a fault. Gives their paths."""
    findings = [path.read_bytes() for path in sorted((ROOT / "tests/fuzz/findings").glob(f"{target}-*"))]
    Path(folder).mkdir(exist_ok=True)
    paths = []
    for number, seed in enumerate(seeds(target) + findings):
        paths.append(Path(folder, f"seed-{number}"))
        paths[-1].write_bytes(seed)
    return paths
