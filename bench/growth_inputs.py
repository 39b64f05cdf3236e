"""Recordings that grow along one axis, for growth.py. Each sample follows a short wait, told by switch records."""
import random
import struct
import subprocess
from pathlib import Path
from typing import Callable, Sequence

MMAP, COMM, EXIT, FORK, SAMPLE, SWITCH = 1, 3, 4, 7, 9, 14
USER, SWITCH_OUT, EXEC = 2, 0x2000, 0x2000
FIELDS = 0x101a7  # The identifier, address, thread, time, call chain, CPU and period.
FLAGS = 1 << 18 | 1 << 26  # sample_id_all and context_switch.
CONTEXT_USER = 2**64 - 512
PAGE, BASE, MAIN = 4096, 0x7f0000000000, 100


def c_library() -> Path:
    """A real file with thousands of functions."""
    found = subprocess.run(["cc", "-print-file-name=libc.so.6"], check=True, capture_output=True, text=True)
    return Path(found.stdout.strip()).resolve()


def padded(text: str) -> bytes:
    return text.encode() + bytes(8 - len(text) % 8)


class Recording:
    def __init__(self, library: Path, events: int = 1, start: int = 10**12) -> None:
        self.events, self.time = events, start
        self.records: list[bytes] = []
        self.random = random.Random(1)
        self.library_size = library.stat().st_size
        self.comm(MAIN, MAIN, "main")
        self.mmap(MAIN, BASE, self.library_size, str(library))

    def add(self, kind: int, misc: int, body: bytes, pid: int, tid: int) -> None:
        self.time += 1000
        body += struct.pack("<IIQQQ", pid, tid, self.time, 0, 1)
        self.records.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    def comm(self, pid: int, tid: int, name: str, misc: int = 0) -> None:
        self.add(COMM, misc, struct.pack("<II", pid, tid) + padded(name), pid, tid)

    def mmap(self, pid: int, start: int, size: int, path: str) -> None:
        self.add(MMAP, USER, struct.pack("<IIQQQ", pid, pid, start, size, 0) + padded(path), pid, pid)

    def life(self, kind: int, pid: int, tid: int) -> None:
        self.add(kind, 0, struct.pack("<IIIIQ", pid, MAIN, tid, MAIN, self.time + 1000), pid, tid)

    def address(self) -> int:
        return BASE + self.random.randrange(self.library_size)

    def sample(self, pid: int, tid: int, chain: Sequence[int], event: int = 0) -> None:
        self.add(SWITCH, SWITCH_OUT, b"", pid, tid)
        self.add(SWITCH, 0, b"", pid, tid)
        self.time += 1000
        body = struct.pack(f"<QQII{len(chain) + 5}Q", event + 1, chain[0], pid, tid, self.time, 0, 1000,
                           len(chain) + 1, CONTEXT_USER, *chain)
        self.records.append(struct.pack("<IHH", SAMPLE, USER, 8 + len(body)) + body)

    def save(self, path: Path) -> list[Path]:
        ids = b"".join(struct.pack("<Q", event + 1) for event in range(self.events))
        attrs = b"".join(struct.pack("<IIQQQQQ", 4, 64, event, 1000, FIELDS, 0, FLAGS).ljust(64, b"\0")
                         + struct.pack("<QQ", 104 + 8 * event, 8) for event in range(self.events))
        data, at = b"".join(self.records), 104 + len(ids)
        header = struct.pack("<8s8Q32x", b"PERFILE2", 104, 80, at, len(attrs), at + len(attrs), len(data), 0, 0)
        path.write_bytes(header + ids + attrs + data)
        return [path]


def page(number: int) -> int:
    return BASE - 2 * PAGE * (number + 1)


def threads(library: Path, count: int, path: Path) -> list[Path]:
    made = Recording(library)
    for tid in range(MAIN + 1, MAIN + 1 + count):
        made.life(FORK, MAIN, tid)
        made.comm(MAIN, tid, f"worker{tid}")
        made.sample(MAIN, tid, [made.address()])
    return made.save(path)


def maps(library: Path, count: int, path: Path) -> list[Path]:
    made = Recording(library)
    for number in range(count):
        made.mmap(MAIN, page(number), PAGE, f"/missing/lib{number}.so")
        made.sample(MAIN, MAIN, [page(number)])
    return made.save(path)


def forks(library: Path, count: int, path: Path) -> list[Path]:
    """As many children as their parent has maps. Half are all born before any of them runs; the others exec."""
    made = Recording(library)
    children = range(MAIN + 1, MAIN + 1 + count)
    for number in range(count):
        made.mmap(MAIN, page(number), PAGE, f"/missing/lib{number % 20}.so")
    for pid in children[::2]:
        made.life(FORK, pid, pid)
    for number, pid in enumerate(children):
        if number % 2:
            made.life(FORK, pid, pid)
        made.sample(pid, pid, [page(number)])
        if number % 2:
            made.comm(pid, pid, "child", EXEC)
        made.life(EXIT, pid, pid)
    return made.save(path)


def stacks(library: Path, count: int, path: Path) -> list[Path]:
    made = Recording(library)
    for _ in range(count):
        made.sample(MAIN, MAIN, [made.address() for _ in range(12)])
    return made.save(path)


def events(library: Path, count: int, path: Path) -> list[Path]:
    made = Recording(library, events=count // 10)
    for number in range(count):
        made.sample(MAIN, MAIN, [made.address()], number % made.events)
    return made.save(path)


def files(library: Path, count: int, path: Path) -> list[Path]:
    paths = []
    for number in range(count // 20):
        made = Recording(library, start=10**12 + number * 10**5)
        for _ in range(20):
            made.sample(MAIN, MAIN, [made.address()])
        paths += made.save(path.with_suffix(f".{number}"))
    return paths


AXES: list[Callable[[Path, int, Path], list[Path]]] = [threads, maps, forks, stacks, events, files]
