"""Programs from each compiler behave the same under probes, and each call's span agrees with their own clock."""
import os
import platform

import pytest

from harness import need, perfreel, run
from probing import TIMED_STATUS, call_span, check_timed_calls, need_uprobes
from programs import SOURCES, build
from spandata import counts, latency

ENVIRONMENT = dict(os.environ)  # With the real home, where rustup keeps its compilers.


@pytest.fixture(autouse=True)
def can_probe():
    need_uprobes()


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler, source", [("gcc", "timed_calls.c"), ("clang", "timed_calls.c"),
                                              ("g++", "timed_calls.cpp"), ("clang++", "timed_calls.cpp")])
def test_c_and_cxx(compiler, source, level):
    check_timed_calls(build("app", level, "-pthread", source=source, compiler=compiler), "work")


@pytest.mark.parametrize("flags", ["-Os", "-O2 -static", "-O2 -no-pie -fno-pie", "-O2 -fcf-protection",
                                   "-O2 -s -rdynamic"])
@pytest.mark.parametrize("compiler, source", [("gcc", "timed_calls.c"), ("clang", "timed_calls.c"),
                                              ("g++", "timed_calls.cpp")])
def test_other_ways_to_build(compiler, source, flags):
    if "protection" in flags and platform.machine() != "x86_64":
        pytest.skip("that option is for x86-64")
    check_timed_calls(build("app", *flags.split(), "-pthread", source=source, compiler=compiler), "work")


@pytest.mark.parametrize("level", "02")
def test_rust(level):
    run(need("rustc"), "--edition=2021", f"-Copt-level={level}", "-o", "app", SOURCES / "timed_calls.rs",
        env=ENVIRONMENT)
    check_timed_calls("./app", "work")


@pytest.mark.parametrize("flags", [["-gcflags=-N -l"], [], ["-ldflags=-s -w"]])
def test_go(flags):
    run(need("go"), "build", *flags, "-o", "app", SOURCES / "timed_calls.go", timeout=600)
    by_name = "" if "-ldflags=-s -w" in flags else ", depth"
    fields = check_timed_calls("./app", "main.work", f", label=arg4:string(arg5){by_name}")
    assert {each["label"] for each in fields} == {"a label"} and sum("unwound" in each for each in fields) == 2
    assert not by_name or {each["depth"] for each in fields} == set(range(81))


def test_a_go_method_is_named_as_report_names_it():
    run(need("go"), "build", "-o", "app", SOURCES / "timed_calls.go", timeout=600)
    for function, calls in (("sync.(*WaitGroup).Wait", 1), ("internal/poll.(*FD).Init", 4)):
        perfreel("record", "-N", "-e", "dummy", "--span", call_span(f"./app:{function}"), "--", "./app",
                 status=TIMED_STATUS)
        assert counts(latency()) == (calls, 0, 0)
