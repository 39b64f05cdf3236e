"""explain's walk against simulated schedules, whose true cause is known for every nanosecond."""
import bisect
import collections
import random

import pytest

from harness import perfreel
from planted import explain, explain_stretch
from spandata import Traced

HARDIRQ, SOFTIRQ = 0x08, 0x10
MS = 10**6
START, VICTIM, HOG = 1000 * MS, 100, 50000


class Schedule:
    """Each thread has the CPU with its own number. `truth` lists (start, end, kind, tid) for the victim's time."""

    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self.events, self.truth, self.tids = [], [], iter(range(VICTIM + 1, 4000))

    def leave(self, time, tid, state="S", to=0):
        self.events.append((time, tid, lambda out: out.switch(time, tid, to, state, cpu=tid)))

    def arrive(self, time, tid, previous=0):
        self.events.append((time, tid, lambda out: out.switch(time, previous, tid, "S" if previous else "R", cpu=tid)))

    def wake(self, time, waker, tid, flags=0):
        """It runs at once."""
        self.events.append((time, waker, lambda out: out.wake(time, waker, tid, cpu=waker, common_flags=flags,
                                                              target_cpu=tid)))
        self.arrive(time, tid)

    def start(self, running):
        tid = next(self.tids)
        self.arrive(START // 2, tid)
        if not running:
            self.leave(START // 2 + 1, tid)
        return tid

    def serve(self, tid, start, end, depth):
        """The thread runs at both ends, and between them does a few things at random."""
        count = self.random.randint(1, 3) if end - start > 2000 else 0
        edges = [start, *sorted(self.random.sample(range(start + 10, end - 10, 100), 2 * count)), end]
        for n, (begin, finish) in enumerate(zip(edges, edges[1:])):
            if n % 2 == 0:
                self.truth.append((begin, finish, "running", tid))
            else:
                ways = [self.sleep, self.disk, self.preempt] + [self.call, self.queue] * (depth < 3) * 2
                self.random.choice(ways + [self.proxy] * (depth == 0 and finish - begin > MS) * 3)(
                    tid, begin, finish, depth + 1)

    def sleep(self, tid, start, end, depth, state="S", kind="timer"):
        self.leave(start, tid, state)
        self.wake(end, self.start(True), tid, HARDIRQ)  # The interrupt hits a bystander.
        self.truth.append((start, end, kind, tid))

    def disk(self, tid, start, end, depth):
        self.sleep(tid, start, end, depth, "D", "disk")

    def preempt(self, tid, start, end, depth):
        self.leave(start, tid, "R", HOG + tid)
        self.arrive(end, tid, HOG + tid)
        self.truth.append((start, end, "cpu-wait", HOG + tid))

    def call(self, tid, start, end, depth):
        """To a server that was idle."""
        server = self.start(False)
        self.wake(start, tid, server)
        self.leave(start, tid)
        self.serve(server, start, end, depth)
        self.wake(end, server, tid)
        self.leave(end + 1, server)

    def queue(self, tid, start, end, depth):
        """For a thread that has been busy since before. A waiter with no stack must not look like a proxy."""
        holder = self.start(True)
        self.leave(start, tid)
        self.serve(holder, start, end, depth)
        self.wake(end, holder, tid)

    def proxy(self, tid, start, end, depth, is_backend_idle=True, late=0):
        """The proxy passes the request on, and serves another client, a sleeper, until just before the reply."""
        proxy, backend, client = self.start(False), self.start(not is_backend_idle), self.start(False)
        self.wake(start, tid, proxy)
        self.leave(start + late, tid)
        if is_backend_idle:
            self.wake(start + 10, proxy, backend)
        self.leave(start + 20, proxy)
        for time in range(start + 100, end - 200, (end - start - 400) // 4):
            self.wake(time, self.start(True), client, HARDIRQ)
            self.wake(time + 10, client, proxy)
            self.leave(time + 20, client)
            self.leave(time + 30, proxy)
        self.truth += [(start, start + 10, "running", proxy), (end - 10, end, "running", proxy)]
        self.serve(backend, start + 10, end - 10, 3)
        self.wake(end - 10, backend, proxy)
        self.wake(end, proxy, tid)

    def save(self, loss=None):
        """`loss` is (CPU, start, end): the events there are missing."""
        out = Traced("sched:sched_switch", "sched:sched_waking")
        self.leave(START // 4, 99)
        self.arrive(10 * START, 99)
        events = sorted(self.events, key=lambda event: event[0])
        if loss:
            events = [event for event in events if event[1] != loss[0] or not loss[1] <= event[0] < loss[2]]
            events.append((loss[2], loss[0], lambda out: out.lost(loss[2], cpu=loss[0])))
        for tid in {event[1] for event in events}:
            out.comm(1, tid, f"t{tid}")
        for _, _, write in sorted(events, key=lambda event: event[0]):
            write(out)
        return out.save()


def simulated(seed):
    schedule = Schedule(seed)
    schedule.arrive(START // 2, VICTIM)
    schedule.serve(VICTIM, START, 2 * START, 0)
    schedule.leave(3 * START, VICTIM)
    schedule.truth.sort()
    return schedule


@pytest.mark.parametrize("seeds", [range(0, 20), range(20, 40)])
def test_each_nanosecond_goes_to_its_true_cause(seeds):
    for seed in seeds:
        schedule = simulated(seed)
        truth, found = collections.Counter(), collections.Counter()
        for start, end, kind, tid in schedule.truth:
            truth[kind, tid] += end - start
        for cause in explain_stretch(schedule.save(), VICTIM, START, 2 * START)["causes"]:
            found[cause["kind"], cause["tid"]] += cause["ns"]
        assert found == truth, seed


def test_lost_events_give_unknown_and_never_a_wrong_cause():
    known = unknown = 0
    for seed in range(100, 150):
        schedule = simulated(seed)
        time, cpu, _ = schedule.random.choice([event for event in schedule.events if START < event[0] < 2 * START])
        path = schedule.save((cpu, time, time + schedule.random.choice([1, MS, 100 * MS])))
        for step in explain_stretch(path, VICTIM, START, 2 * START)["path"]:
            if step["kind"] == "unknown":
                unknown += step["ns"]
            elif step["kind"] != "blocked":
                known += step["ns"]
                at = bisect.bisect_right(schedule.truth, (step["start_ns"], 2**64)) - 1
                start, end, kind, tid = schedule.truth[at]
                assert step["kind"] == kind and step["start_ns"] + step["ns"] <= end, seed
                assert step["tid"] == tid or (kind, step["tid"]) == ("cpu-wait", None), seed
    assert known and unknown


def test_without_stacks_or_a_request_that_woke_the_backend_a_proxys_other_clients_are_not_blamed():
    schedule = Schedule()
    schedule.arrive(START // 2, VICTIM)
    schedule.proxy(VICTIM, START, 2 * START, 1, is_backend_idle=False)
    cause = explain_stretch(schedule.save(), VICTIM, START, 2 * START)["causes"][0]
    assert cause["kind"] == "unknown" and "no stack" in cause["missing"]


def test_a_proxy_is_passed_through_if_it_forwarded_the_request_before_the_client_blocked():
    schedule = Schedule()
    schedule.arrive(START // 2, VICTIM)
    schedule.proxy(VICTIM, START, 2 * START, 1, late=50)
    causes = explain_stretch(schedule.save(), VICTIM, START, 2 * START)["causes"]
    assert {(cause["kind"], cause["tid"]) for cause in causes if cause["tid"] != VICTIM} == {
        (kind, tid) for _, _, kind, tid in schedule.truth}


@pytest.mark.parametrize("missing", [1, 2])
def test_a_proxys_other_client_is_not_blamed_if_the_wake_up_by_the_backend_is_missing(missing):
    """Without the switch that follows it too, or with that. No record tells of the loss."""
    schedule = Schedule()
    proxy, client = schedule.start(False), schedule.start(False)
    schedule.arrive(START // 2, VICTIM)
    schedule.wake(START, VICTIM, proxy)
    schedule.leave(START, VICTIM)
    schedule.leave(START + 10, proxy)
    for time in range(START + 5 * MS, 2 * START, 10 * MS):
        schedule.wake(time, schedule.start(True), client, HARDIRQ)
        schedule.wake(time + 10, client, proxy)
        schedule.leave(time + 20, client)
        schedule.wake(time + 30, proxy, client)
        schedule.leave(time + 40, proxy)
        schedule.leave(time + 50, client)
    if missing == 1:
        schedule.arrive(2 * START - 10, proxy)
    schedule.wake(2 * START, proxy, VICTIM)
    schedule.leave(2 * START + 10, proxy)
    cause = explain_stretch(schedule.save(), VICTIM, START, 2 * START)["causes"][0]
    assert cause["kind"] == "unknown" and cause["ns"] > 900 * MS


def test_whoever_stops_a_waiting_thread_is_no_cause_of_its_wait():
    schedule = Schedule()
    shell = schedule.start(True)
    schedule.arrive(START // 2, VICTIM)
    schedule.leave(START, VICTIM)
    schedule.wake(START + 900 * MS, shell, VICTIM)
    schedule.leave(START + 900 * MS + 10, VICTIM, "T")
    schedule.wake(2 * START, shell, VICTIM)
    causes = explain_stretch(schedule.save(), VICTIM, START, 2 * START)["causes"]
    assert [(cause["kind"], cause["tid"]) for cause in causes[:2]] == [("unknown", VICTIM), ("stopped", VICTIM)]


def test_a_kernel_workers_earlier_jobs_are_no_cause():
    schedule = Schedule()
    worker, typist = schedule.start(True), schedule.start(True)
    schedule.arrive(START // 2, VICTIM)
    schedule.leave(START, VICTIM)
    schedule.sleep(worker, START + MS, START + 900 * MS, 0, "D")
    schedule.leave(START + 901 * MS, worker, "I")
    schedule.wake(2 * START - 10, typist, worker)
    schedule.wake(2 * START, worker, VICTIM)
    assert explain_stretch(schedule.save(), VICTIM, START, 2 * START)["causes"][0]["tid"] == typist


def test_the_sentence_counts_cpu_waits_that_are_spread_over_many_holders():
    schedule = Schedule()
    schedule.arrive(START // 2, VICTIM)
    for n in range(10):
        schedule.leave(START + n * 100 * MS, VICTIM, "R", HOG + n)
        schedule.arrive(START + (n * 100 + 80) * MS, VICTIM, HOG + n)
    summary = explain_stretch(schedule.save(), VICTIM, START, 2 * START)["summary"]
    assert summary.endswith(f"For 1.00 s it was running for 200 ms, and waited 800 ms for a CPU, behind thread {HOG} "
                            "and 9 others.")


def chain_of(length):
    schedule = Schedule()
    tids = [VICTIM] + [schedule.start(True) for _ in range(length)]
    schedule.arrive(START // 2, VICTIM)
    for n, (waiter, holder) in enumerate(zip(tids, tids[1:])):
        schedule.leave(START - 1 - n, waiter)
        schedule.wake(2 * START - n, holder, waiter)
    return explain_stretch(schedule.save(), VICTIM, START, 2 * START), tids


def test_a_long_chain_is_followed_to_its_end_and_told_briefly():
    case, tids = chain_of(500)
    assert (case["causes"][0]["kind"], case["causes"][0]["tid"]) == ("running", tids[-1])
    assert f"through 498 more threads, for t{tids[-1]} " in case["summary"]


def test_a_chain_past_the_limit_is_unknown():
    case, _ = chain_of(2100)
    assert case["causes"][0]["kind"] == "unknown" and "2,000" in case["causes"][0]["missing"]
    assert "through 1998 more threads" in case["summary"]  # The last does not wait for itself.


@pytest.mark.parametrize("has_asked, kind, tid", [(False, "network", VICTIM), (True, "running", VICTIM + 1)])
def test_the_task_that_a_softirq_ran_in_is_the_waker_only_if_they_converse(has_asked, kind, tid):
    schedule = Schedule()
    other = schedule.start(not has_asked)
    schedule.arrive(START // 2, VICTIM)
    if has_asked:
        schedule.wake(START - 1, VICTIM, other, SOFTIRQ)
    schedule.leave(START, VICTIM)
    schedule.wake(2 * START, other, VICTIM, SOFTIRQ)
    [cause] = explain_stretch(schedule.save(), VICTIM, START, 2 * START)["causes"]
    assert (cause["kind"], cause["tid"]) == (kind, tid)


def test_a_runnable_thread_beside_an_idle_cpu_is_unknown_and_the_text_says_what_to_record():
    schedule = Schedule()
    schedule.arrive(START // 2, VICTIM)
    schedule.leave(START, VICTIM, "R")
    schedule.arrive(START + 80 * MS, VICTIM)
    path = schedule.save()
    [cause] = explain(path, "--pid", VICTIM)[0]["causes"]
    assert (cause["kind"], cause["ns"]) == ("unknown", 80 * MS)
    assert f"perfreel record --explain -p {VICTIM}\n" in perfreel("explain", path, "--pid", VICTIM).stdout


def test_a_recording_without_scheduler_events_is_refused_with_the_remedy():
    out = Traced("test:begin")
    out.hit(START, "begin")
    assert "perfreel record --explain" in perfreel("explain", out.save(), status=1).stderr


def test_names_stay_text_in_a_terminal():
    schedule = Schedule()
    schedule.arrive(START // 2, VICTIM)
    schedule.sleep(VICTIM, START, 2 * START, 0, "D")
    schedule.events.append((START - 5, VICTIM, lambda out: out.comm(START - 5, VICTIM, "a\x1b[2J\nb")))
    text = perfreel("explain", schedule.save(), "--pid", VICTIM).stdout
    assert "\x1b" not in text and text.startswith("a\\x1b[2J\\x0ab (100) stalled for 1.00 s.")
