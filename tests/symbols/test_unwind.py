"""Threaded test: stacks of code without frame pointers, inlined frames and source lines."""
import os
import re
from pathlib import Path

import pytest

import perfdata
from harness import need, perf, perfreel, run
from programs import SOURCES, add_map, build, perf_record, recording, stacks

OPTIMISED = ("-O2", "-g", "-fomit-frame-pointer")
THROUGH_QSORT = r"(leaf )?(compare )?(\S+ )*realigned with_alloca (recurse ){5}main "
THROUGH_SIGNAL = r"(leaf )?on_signal (\S+ )+interrupted main "


def record(*flags):
    build("app", *OPTIMISED, *flags, source="deep_calls.c", compiler="gcc")
    perf_record("-e", "cpu-clock", "-F", "3000", "--call-graph", "dwarf,16384", "-m", "2048", "./app", "0.3")
    return "perf.data"


def user_part(frames):
    return [frame for frame in frames if frame.address < 2**63]


def names(frames):
    """perf names libc's PLT entries by their position, which is wrong, and has no name for the return from a signal."""
    text = "".join(re.sub(r".*@plt", "@plt", frame.symbol) + " " for frame in user_part(frames))
    return text.replace("__restore_rt", "[unknown]")


@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld -no-pie", "-fno-asynchronous-unwind-tables"])
def test_stacks_are_whole_and_agree_with_perf(flags):
    if "lld" in flags:
        need("ld.lld")
    path = record(*flags.split())
    ours = stacks(path, "--no-inline")
    # The first samples come before the program's own start.
    started = next(index for index, frames in enumerate(ours) if "main" in names(frames).split())
    whole = [names(frames) for frames in ours[started:] if names(frames).endswith(" _start ")]
    assert len(whole) >= 0.99 * (len(ours) - started) > 300
    in_leaf = [line for line in whole if line.startswith("leaf ")]
    assert len(in_leaf) > 0.8 * len(whole)
    assert [line for line in in_leaf if not re.match(f"{THROUGH_QSORT}|{THROUGH_SIGNAL}", line)] == []
    assert any("on_signal" in line for line in in_leaf) and any("compare" in line for line in in_leaf)
    assert stacks(path, "--no-inline", "-j", "1") == stacks(path, "--no-inline", "-j", "4") == ours
    if not flags:
        theirs = stacks(path, "--no-inline", tool=perf)
        assert sum(names(a) == names(b) and [frame.address for frame in a] == [frame.address for frame in b]
                   for a, b in zip(ours[started:], theirs[started:])) >= 0.99 * (len(ours) - started)


def test_inject_replaces_stack_copies_with_chains():
    path = record()
    perfreel("inject", "--unwind", "-i", path, "-o", "small.data")
    assert os.path.getsize("small.data") * 20 < os.path.getsize(path)
    expected = stacks(path, "--no-inline")
    assert stacks("small.data", "--no-inline") == expected
    assert list(map(names, stacks("small.data", "--no-inline", tool=perf))) == list(map(names, expected))


def test_unwinding_stops_at_a_file_that_is_missing():
    path = record("-fno-omit-frame-pointer")
    os.remove("app")
    in_app = [user_part(frames) for frames in stacks(path, "--buildid-dir", "none") if frames[0].dso.endswith("/app")]
    assert len(in_app) > 300 and {len(frames) for frames in in_app} == {1}
    said = perfreel("inject", "--unwind", "-i", path, "-o", "short.data", "--buildid-dir", "none").stderr
    assert "/app (build id" in said and "stacks end there" in said and "--symfs" in said


def line_of(comment):
    lines = (SOURCES / "deep_calls.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if comment in line)


def use_dwz():
    build("twin", *OPTIMISED, "-no-pie", source="deep_calls.c")
    run(need("dwz"), "-m", Path("shared.debug").resolve(), "app", "twin")


@pytest.mark.parametrize("compiler, flags", [("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4 -gz"), ("gcc", "-flto"),
                                             ("gcc", "dwz"), ("clang", "-Dnoipa=noinline")])
def test_inlined_frames_and_lines_agree_with_addr2line(compiler, flags):
    build("app", *OPTIMISED, "-no-pie", *flags.replace("dwz", "").split(), source="deep_calls.c", compiler=compiler)
    text = re.search(r"\.text +PROGBITS +(\w+) (\w+) (\w+)", run("readelf", "-SW", "app").stdout)
    start, offset, size = (int(word, 16) for word in text.groups())
    first, length = (int(word, 16) for word in re.search(r"(\w+) (\w+) t leaf", run("nm", "-S", "app").stdout).groups())
    truth = run(need("addr2line"), "-afie", "app", *map(hex, range(first, first + length))).stdout
    if flags == "dwz":
        use_dwz()
    made = recording(more=perfdata.CALLCHAIN)
    add_map(made, 1, start, size, Path("app").resolve(), offset)
    for address in range(first, first + length):
        made.sample(1, ip=address, chain=(perfdata.CONTEXT_USER, address))
    printed = perfreel("script", "-i", made.save(), "-F", "ip,sym,srcline", "--inline").stdout
    ours = [re.findall(r"^\t +\w+ (\w+).*\n +\S*?(\w+\.c):(\d+)", sample, re.M) for sample in printed.split("\n\n")]
    theirs = [re.findall(r"^(\w+)\n\S*?(\w+\.c):(\d+)", sample, re.M) for sample in truth.split("0x0")[1:]]
    hot = [("inner_inline", "The hot line"), ("outer_inline", "The inner call"), ("leaf", "The outer call")]
    assert [(name, "deep_calls.c", str(line_of(comment))) for name, comment in hot] in ours
    if compiler == "gcc" and flags != "-flto":  # addr2line 2.40 misreads the others.
        assert ours[:len(theirs)] == theirs


def test_a_caller_gets_the_line_of_its_call():
    for mode in ("fp", "dwarf"):
        build("app", "-O0", "-g", source="deep_calls.c", compiler="gcc")
        perf_record("-e", "cpu-clock:u", "--call-graph", mode, "./app", "0.05")
        printed = perfreel("script", "-i", "perf.data", "-F", "ip,sym", "--source-lines").stdout
        lines = re.findall(r" leaf\n.*\n\t +\w+ compare\n +\S*deep_calls.c:(\d+)", printed)
        assert set(lines) == {str(line_of("The real call"))}
