"""Programs whose layout or packaging invites a wrong name, or none."""
import os
import platform
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

import perfdata
from harness import PERFREEL, need, perfreel, run
from programs import HAS_BUILD_ID, Spinner, add_map, build, build_id, perfreel_record, profile, recording, stacks

RECORD = ("-e", "cpu-clock:u", "-F", "2000")
X86 = platform.machine() == "x86_64"


def callers_of(function, path="perf.data", *options):
    found = {tuple(frame.symbol for frame in frames[1:3]) for frames in stacks(path, *options)
             if frames and frames[0].symbol == function}
    assert found
    return found


def sample_at(path, addresses, identity=None):
    """A recording with a sample at each address of a program, which is mapped where it was linked."""
    made = recording()
    for offset, start, size in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", path).stdout):
        add_map(made, 1, int(start, 16), int(size, 16), Path(path).resolve(), int(offset, 16), identity)
    for address in addresses:
        made.sample(1, 1, ip=address)
    return made.save()


def functions(path):
    found = re.findall(r"^(\w+) (\w+) [Tt] (.*)", run(need("nm"), "-S", path).stdout, re.M)
    return {name: range(int(start, 16), int(start, 16) + int(size, 16)) for start, size, name in found}


def test_a_caller_that_ends_in_its_call_is_not_taken_for_the_next_function():
    build("app", "-fno-omit-frame-pointer", "-fno-toplevel-reorder", "-falign-functions=1", source="odd_frames.c")
    assert functions("app")["real_caller"].stop == functions("app")["never_called"].start
    perfreel_record(*RECORD, "--call-graph", "fp", "--", "./app", "noreturn")
    assert callers_of("serve") == {("real_caller", "main")}


@pytest.mark.skipif(not X86, reason="elsewhere the vdso returns from signals")
@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_the_frame_that_returns_from_a_signal_has_its_name(call_graph):
    build("app", "-static", "-fno-omit-frame-pointer", source="odd_frames.c")
    perfreel_record(*RECORD, "--call-graph", call_graph, "--", "./app", "signal")
    assert {callers[0] for callers in callers_of("on_signal")} == {"__restore_rt"}
    if call_graph == "dwarf":
        perfreel("inject", "--unwind", "-i", "perf.data", "-o", "chains.data")
        assert callers_of("on_signal", "chains.data") == callers_of("on_signal")


@pytest.mark.skipif(not X86, reason="elsewhere the vdso returns from signals")
def test_a_c_library_without_its_debug_file_names_the_return_from_a_signal():
    build("app", "-fno-omit-frame-pointer", source="odd_frames.c")
    library = re.search(r"=> (\S+/libc\.so\S*)", run("ldd", "app").stdout)[1]
    Path("libc.so.6").write_bytes(Path(library).read_bytes().replace(build_id(library), b"x" * 20))
    perfreel_record(*RECORD, "--call-graph", "fp", "--", "env", "LD_LIBRARY_PATH=.", "./app", "signal")
    assert {callers[0] for callers in callers_of("on_signal")} == {"__restore_rt"}


@pytest.mark.parametrize("flags", ["-fuse-ld=bfd -g", "-fuse-ld=gold -gdwarf-4", "-fuse-ld=lld -g -gz"])
def test_the_lines_of_a_discarded_function_are_not_used(flags):
    need("ld." + flags.split()[0].partition("=")[2])
    source = Path("big.c").resolve()
    source.write_text("volatile long total;\nvoid discarded(void) {\n" + "total += 1;\n" * 900 + "}\n"
                      "int main(void) {\ntotal ^= 5;\ntotal *= 7;\nreturn 0; }\n")
    build("app", "-pie", "-ffunction-sections", "-Wl,--gc-sections", *flags.split(), source=source)
    lines = profile(sample_at("app", functions("app")["main"]), keys="srcline")
    assert {"big.c:905", "big.c:906", "big.c:907"} <= set(lines) <= {f"big.c:{line}" for line in range(904, 908)}


def compress_with_zstd(source, target):
    if run(need("objcopy"), "--compress-debug-sections=zstd", source, target, status=None).returncode:
        pytest.skip("this objcopy has no zstd")


def test_debug_sections_in_zstd_give_the_same_lines_and_inlined_frames():
    build("plain", "-g", "-no-pie", source="odd_frames.c")
    compress_with_zstd("plain", "packed")
    found = [profile(sample_at(name, functions(name)["serve"]), "--inline", keys="sym,srcline")
             for name in ("plain", "packed")]
    assert found[0] == found[1] and len(found[0]) > 3


def test_a_stripped_go_program_is_named_as_nm_names_the_whole_one():
    Path("main.go").write_text("package main\n\nfunc main() { println(1) }\n")
    run(need("go"), "build", "-o", "whole", "main.go", env={**os.environ, "GOPROXY": "off"})
    run("strip", "whole", "-o", "app")
    wanted = {name: span for name, span in functions("whole").items()
              if re.fullmatch(r"(runtime|main)\.[a-z]\w+", name) and len(span) > 64}
    path = sample_at("app", [address for span in wanted.values() for address in (span[0], span[-1])])
    assert len(wanted) > 300 and profile(path) == {name: 2 for name in wanted}


@pytest.mark.parametrize("replacement", ["shorter", "longer"])
def test_a_large_file_may_be_written_over_while_it_is_read(replacement):
    program = Spinner(build("app", "-g"))
    os.truncate("app", 70 << 20)
    made = program.add_to(recording(), build_id("app"), addresses=[program.spin] * 50_000)
    made.sample(2, 1, ip=program.main)
    command = [PERFREEL, "script", "-j", "1", "--source-lines", "-i", made.save()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        assert "spin" in script.stdout.readline()
        shutil.copyfile(build("other", "-g", "-DSPIN=never_ran"), "app")
        os.truncate("app", 100 if replacement == "shorter" else 80 << 20)
        rest = script.stdout.read()
    assert script.returncode == 0 and " main" in rest[-300:] and "never_ran" not in rest


def test_text_that_moves_to_anonymous_memory_keeps_its_names():
    build("app", "-fno-toplevel-reorder", source="moved_text.c")
    perfreel_record(*RECORD, "--", "./app")
    assert profile("perf.data", keys="dso,sym").most_common(1)[0][0] == ("app", "moved")
    with subprocess.Popen(["./app", "wait"], stdout=subprocess.PIPE) as running:
        try:
            running.stdout.readline()
            perfreel_record(*RECORD, "-p", running.pid, "--", "sleep", "0.3")
        finally:
            running.kill()
    assert profile("perf.data", keys="dso,sym").most_common(1)[0][0] == ("app", "moved")


def test_anonymous_code_where_a_library_was_does_not_take_its_names():
    library, made = Spinner(build("library")), recording()
    add_map(made, 1, 0x1000, 0x1000, "/bin/program")
    add_map(made, 1, library.start, library.end - library.start, library.path, library.offset)
    add_map(made, 1, library.start, library.end - library.start, "//anon")
    made.sample(1, 1, ip=library.spin)
    assert profile(made.save()) == {"[unknown]": 1}


@pytest.mark.parametrize("major", [0, 8, 254, 259])
def test_an_inode_that_the_kernel_marked_as_a_build_id_is_read_as_an_inode(major):
    program, made = Spinner(build("app")), recording()
    body = struct.pack("<IIQQQIIQQII", 1, 1, program.start, program.end - program.start, program.offset,
                       major, 1, os.stat("app").st_ino, 77, 5, 2)
    made.add(perfdata.MMAP2, body + perfdata.padded(str(program.path)), 0, 1, 1, perfdata.USER | HAS_BUILD_ID)
    made.sample(1, 1, ip=program.spin)
    text = perfreel("script", "-i", made.save(), "--show-mmap-events").stdout
    assert f" {major:02x}:01 {os.stat('app').st_ino} 77]" in text
