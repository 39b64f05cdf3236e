"""A span's totals by each route that leads to them, and a random machine to try them on."""
import json
import random
from pathlib import Path

import pagedata
from harness import perfreel, perfreel_json
from spandata import CONTEXT_SWITCH, PREEMPTED, SWITCH_OUT, Traced

CALL = "call = test:begin -> test:end"
EVENTS = ["sched:sched_switch", "sched:sched_waking"]
CALL_EVENTS = ["raw_syscalls:sys_enter", "raw_syscalls:sys_exit", "test:begin", "test:end"]
FIGURES = ["count", "total_ns", "max_ns", "open_at_start", "open_at_end", "open_ns"]


class Machine:
    """Three CPUs. Threads wait since before the start, fork, die inside calls, and go to sleep for good."""

    def __init__(self, seed, steps=400, has_calls=True, has_losses=False, has_records=False, shift=0):
        self.random, self.has_calls, self.has_records = random.Random(seed), has_calls, has_records
        self.recording = Traced(*EVENTS, *CALL_EVENTS * has_calls, shift=shift, flags=CONTEXT_SWITCH * has_records)
        self.time = self.begin = 10**9
        self.running, self.runnable, self.blocked = [10, 11, 12], [], list(range(13, 22))
        self.calls, self.next_tid = {}, 22
        for tid in range(10, 22):
            self.recording.comm(0, tid, f"thread{tid}")
            self.recording.mmap(0, tid, 0x1000, 0x1000, "/missing/app")
        for _ in range(steps):
            self.time += self.random.choice([10, 1000, 100_000, 10**8 if seed % 3 == 0 else 10])
            cpu = self.random.randrange(3)
            if has_losses and not self.random.randrange(steps // 2):
                self.recording.lost(self.time, cpu=cpu)
            self.step(cpu, self.running[cpu], self.random.randrange(40))

    def step(self, cpu, tid, choice):
        made = self.recording
        if choice < 10 and self.blocked:
            self.runnable.append(self.blocked.pop(min(self.random.randrange(20), len(self.blocked) - 1)))
            made.wake(self.time, tid, self.runnable[-1], cpu=cpu)
        elif not tid or choice < 14:
            self.switch(cpu, "R", self.runnable)
        elif choice < 24:
            self.switch(cpu, "S", self.blocked)
        elif choice == 24:
            self.switch(cpu, "D", [])
        elif choice == 25:
            made.exit(self.time, tid)
            self.time += 5
            self.switch(cpu, "X", [])
        elif choice < 29:
            made.fork(self.time, tid, self.next_tid)
            self.runnable.append(self.next_tid)
            self.next_tid += 1
        elif self.has_calls:
            start, end = ("sys_enter", "sys_exit") if choice % 2 else ("begin", "test:end")
            self.calls[tid, start] = not self.calls.get((tid, start), tid < 16)
            made.hit(self.time, start if self.calls[tid, start] else end, tid, cpu=cpu)

    def switch(self, cpu, state, queue):
        leaving = self.running[cpu]
        coming = self.running[cpu] = self.runnable.pop(0) if self.runnable else 0
        if leaving or coming:
            self.recording.switch(self.time, leaving, coming, state, cpu=cpu)
        if leaving:
            queue.append(leaving)
        if self.has_records and leaving and state != "X":
            self.recording.switch_record(self.time + 1, leaving, SWITCH_OUT | PREEMPTED * (state == "R"), cpu)
        if self.has_records and coming:
            self.recording.switch_record(self.time + 2, coming, cpu=cpu)


def time_option(start, end):
    return ["--time", ",".join(f"{time // 10**9}.{time % 10**9:09}" for time in (start, end))]


def random_range(choose, first, last):
    """Often short, so that it lies inside waits; sometimes past an end of the recording."""
    start = choose.randrange(first - (last - first) // 20, last)
    return max(start, 1), start + 1 + choose.randrange((last - first) // choose.choice([1, 10, 1000]) + 1)


def span_options(spans):
    return [word for span in spans for word in ("--span", span)]


def totals(spans, *arguments, **options):
    """For each span: its nanoseconds by thread, and what latency says."""
    asked = [*span_options(spans), *arguments]
    report = perfreel_json("report", "--sort", "tid", *asked, text=False, **options)
    found = {(event["name"], row["tid"]): row["period"] for event in report["events"] for row in event["rows"]
             if row["period"] and event["name"].startswith("span:")}
    for table in perfreel_json("latency", *asked, text=False, **options)["spans"]:
        found[table["name"]] = [table[figure] for figure in FIGURES]
    return found


def by_event(found):
    sums = {}
    for key, period in found.items():
        if isinstance(key, tuple):
            sums[key[0]] = sums.get(key[0], 0) + period
    return sums


def exported(spans, *arguments):
    lines = perfreel("export", "--format", "jsonl", *span_options(spans), *arguments).stdout.splitlines()
    return by_event({(row["event"], number): row["period"] for number, row in enumerate(map(json.loads, lines))
                     if row["period"] and row["event"].startswith("span:")})


def on_page(spans, *arguments):
    page = pagedata.view(*span_options(spans), *arguments)
    sums = {name: sum(page.weights(name, lambda *_: 0).values()) for name in page.events if name.startswith("span:")}
    return {name: total for name, total in sums.items() if total}


def check_routes(path, spans, start, end):
    """`stored` must hold the spans of `path`. Gives the totals."""
    within, wider = time_option(start, end), time_option(max(2 * start - end - 1000, 1), 2 * end - start + 1000)
    perfreel("cut", path, *within, "-o", "cut")
    perfreel("cut", path, *within, "--pipe", "-o", "piped")
    perfreel("cut", "stored", *within, "-o", "stored-cut")
    perfreel("cut", path, *wider, "-z", "-o", "wider")
    perfreel("cut", "wider", *within, "-o", "cut-twice")
    perfreel("inject", *span_options(spans), "cut", "-o", "cut-stored")
    expected = totals(spans, "stored", *within)
    for route in ([path, *within], ["cut"], ["stored-cut"], ["wider", *within], ["cut-twice"], ["cut-stored"],
                  ["wider", path, *within]):
        assert totals(spans, *route) == expected, (route, within)
    assert totals(spans, "-", input=Path("piped").read_bytes()) == expected, within
    for route in ([path, *within], ["cut"]):
        assert exported(spans, *route) == on_page(spans, *route) == by_event(expected), (route, within)
    return expected
