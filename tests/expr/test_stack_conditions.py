"""Threaded test: `@stack` in selectors, in the conditions of spans and in triggers."""
import pytest

from harness import perfreel
from programs import build, perfreel_record, stacks
from recorder import stamped

CALLS = "syscalls:sys_enter_clock_nanosleep,syscalls:sys_enter_poll"


def app():
    return build("app", "-O2", "-fomit-frame-pointer", "-pthread", source="stack_shapes.c", compiler="gcc")


def count(*options):
    return len(stacks("perf.data", *options))


def test_a_selector_keeps_the_samples_with_such_a_function():
    perfreel_record("-g", "-e", CALLS, app(), "waits")
    expected = {'@stack ~ "wait_*"': 21, '@stack == "wait_long"': 1, '@stack != "wait_long"': 20,
                '@stack !~ "wait_*"': 0, '@stack ~ "wait"': 0, '@stack in ("wait_briefly", "absent")': 20,
                '@stack == "__libc_start_main" && !(@stack ~ "*briefly")': 1}
    assert {where: count("--where", where) for where in expected} == expected
    perfreel("cut", "--where", '@stack == "wait_long"', "-o", "part.data")
    assert len(stacks("part.data")) == 1
    for wrong in ("@stack", '@stack < "a"', '"a" ~ @stack', "@stack == 1"):
        assert "--where" in perfreel("script", "--where", wrong, status=2).stderr


def test_a_recording_without_stacks_says_so():
    perfreel_record("-e", CALLS, app(), "waits")
    assert "record with -g" in perfreel("script", "--where", '@stack ~ "a"', status=2).stderr


def test_a_span_has_its_condition_both_live_and_afterwards():
    span = 'nap = syscalls:sys_enter_clock_nanosleep if @stack == "{}" -> syscalls:sys_exit_clock_nanosleep'
    for function, naps in (("wait_long", 0), ("wait_briefly", 20)):
        perfreel_record("--span", span.format(function), app(), "waits")
        assert count("--event", "span:nap") == naps
        assert count("--span", span.format(function).replace("nap =", "again ="), "--event", "span:again") == naps


@pytest.mark.parametrize("rule", ["offcpu > 100ms", "syscalls:sys_enter_poll"])
@pytest.mark.parametrize("function, fires", [("wait_long", True), ("keep_secret", False)])
def test_a_trigger_fires_only_for_its_function(rule, function, fires):
    perfreel_record("--window", "5s", "--no-final-snapshot", "--trigger", f'{rule} if @stack ~ "{function}"', app(),
                    "waits")
    assert len(stamped()) == fires
