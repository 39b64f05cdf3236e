"""Waits in timed pieces, of which only some have a stack, and how the text shows such stacks."""
import struct
from pathlib import Path

import pytest

import perfdata
from harness import perfreel
from planted import explain, seconds
from spandata import Traced

MS, HARDIRQ = 10**6, 0x08
START, VICTIM, HOLDER, BYSTANDER = 1000 * MS, 100, 101, 102
BASE, SIZE = 0xffffffff81000000, 0x100
FUNCTIONS = ["_text", "futex_wait", "do_syscall_64", "pthread_cond_timedwait", "pthread_mutex_timedlock",
             "__x64_sys_nanosleep", "read@GLIBC_2.2.5", "_etext"]
CONDITION, LOCK, SLEEP = FUNCTIONS[1:4], [*FUNCTIONS[1:3], FUNCTIONS[4]], [FUNCTIONS[5]]


def recorded(*waits):
    """Each wait is (milliseconds, stack, whether a task ends it). Gives explain's arguments."""
    out = Traced("sched:sched_switch", "sched:sched_waking")
    Path("kallsyms").write_text("".join(f"{BASE + n * SIZE:x} T {name}\n" for n, name in enumerate(FUNCTIONS)))
    body = struct.pack("<IIQQQ", 2**32 - 1, 0, BASE, len(FUNCTIONS) * SIZE, BASE)
    out.add(perfdata.MMAP, body + perfdata.padded("[kernel.kallsyms]_text"), misc=perfdata.KERNEL)
    for cpu, tid in enumerate([VICTIM, HOLDER, BYSTANDER]):
        out.comm(1, tid, f"t{tid}")
        out.switch(START // 2, 0, tid, "R", cpu=cpu)
    time = START
    for length, names, by_task in waits:
        stack = [perfdata.CONTEXT_KERNEL, *(BASE + FUNCTIONS.index(name) * SIZE + 8 for name in names)]
        out.switch(time, VICTIM, 0, stack=stack)
        time += length * MS
        out.wake(time, HOLDER if by_task else BYSTANDER, VICTIM, cpu=1 if by_task else 2,
                 common_flags=0 if by_task else HARDIRQ)
        out.switch(time, 0, VICTIM, "R")
        time += 1000
    for cpu, tid in enumerate([VICTIM, HOLDER, BYSTANDER]):
        out.switch(time + MS, tid, 0, cpu=cpu)
    return out.save(), "--kallsyms", "kallsyms", "--tid", VICTIM, "--time", f"{seconds(START)},{seconds(time)}"


def milliseconds(*waits):
    [case] = explain(*recorded(*waits))
    found = {}
    for cause in case["causes"]:
        key = cause["kind"], cause["tid"]
        found[key] = found.get(key, 0) + cause["ns"]
    return {key: ns // MS for key, ns in found.items() if ns >= MS}


@pytest.mark.parametrize("stack", [CONDITION, LOCK])
@pytest.mark.parametrize("sampled", range(5))
def test_one_sampled_piece_joins_all_with_its_timeout_and_no_sleep_before_them(stack, sampled):
    pieces = [(20, stack if n == sampled else [], False) for n in range(5)]
    assert milliseconds((70, [], False), *pieces, (7, [], True)) == {("running", HOLDER): 107, ("timer", VICTIM): 70}


def test_pieces_without_any_stack_are_unknown():
    assert milliseconds(*[(20, [], False)] * 5, (7, [], True)) == {("unknown", VICTIM): 100, ("running", HOLDER): 7}


def test_sleeps_before_a_wait_that_outlasts_their_timeout_stay_sleeps():
    assert milliseconds(*[(20, [], False)] * 5, (30, [], True)) == {("timer", VICTIM): 100, ("running", HOLDER): 30}


def test_a_wait_for_a_lock_whose_last_piece_times_out_is_one_wait():
    [case] = explain(*recorded((70, [], False), (70, LOCK, False), (70, [], False)))
    assert [step["ns"] // MS for step in case["path"] if step["ns"] > MS] == [210]


@pytest.mark.parametrize("stack", [SLEEP, []])
def test_a_signal_is_no_cause_of_a_sleep_that_goes_on(stack):
    assert milliseconds((390, SLEEP, True), (10, stack, False)) == {("timer", VICTIM): 400}


def test_a_signal_that_ends_a_sleep_is_followed():
    assert milliseconds((390, SLEEP, True), (70, CONDITION, False)) == {("running", HOLDER): 390, ("timer", VICTIM): 70}


def test_the_text_leaves_out_the_frames_that_every_wait_has():
    text = perfreel("explain", *recorded((70, CONDITION, False))).stdout
    assert "futex_wait < pthread_cond_timedwait" in text


def test_a_function_is_named_without_its_version():
    [case] = explain(*recorded((70, [FUNCTIONS[6]], False)))
    assert case["causes"][0]["stack"] == ["read"]
