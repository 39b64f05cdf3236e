"""Threaded test: `-g` on code without frame pointers."""
import re
from pathlib import Path

import pytest

from harness import perf, perfreel, perfreel_json
from programs import build, in_container, perfreel_record, stacks
from recorder import Recorder, wait_until

CLOCK = ("-e", "cpu-clock", "-F", "1000")
BARE = ("-O2", "-fomit-frame-pointer", "-pthread")
TO_START = r"main (\S+ ){2}_start $"


def shapes(path="app", *flags):
    return build(path, *BARE, *flags, source="stack_shapes.c", compiler="gcc")


def lines(path="perf.data", *options, tool=perfreel):
    """The user part of each stack, as names with a blank after each."""
    return ["".join(frame.symbol + " " for frame in frames if frame.address < 2**63)
            for frames in stacks(path, "--no-inline", *options, tool=tool)]


def check(pattern, found, leaf="spin ", least=20):
    chosen = [line for line in found if line.startswith(leaf)]
    assert len(chosen) >= least
    assert [line for line in chosen if not re.match(pattern, line)] == []


def test_stacks_are_whole_in_our_readers_and_in_perf():
    build("app", *BARE, source="deep_calls.c", compiler="gcc")
    perfreel_record(*CLOCK, "-g", "./app", "0.3")
    pattern = r"leaf (compare (\S+ )+realigned with_alloca (recurse ){5}|on_signal (\S+ )+interrupted )" + TO_START
    ours = lines()
    check(pattern, ours, "leaf ")
    assert any("on_signal" in line for line in ours)
    theirs = lines(tool=perf)
    check(pattern, theirs, "leaf ")
    assert len(theirs) == len(ours)
    assert not re.search("REGS_USER|STACK_USER", perf("evlist", "-v", "-i", "perf.data").stdout)


@pytest.mark.parametrize("arguments, pattern", [
    ("deep 1500", r"spin (recurse ){1500}" + TO_START),
    ("thread", r"spin in_thread (\S+ ){2}$"),
    ("plugin ./plugin.so", "spin through_plugin " + TO_START),
    ("large 50000", "spin with_large_frame " + TO_START),
    ("deep 20000", r"spin (recurse ){3000,}\[truncated\] $"),
    ("own-stack", r"spin on_signal \S+ \S+ \[truncated\] $"),
])
def test_a_stack_is_whole_or_says_that_it_is_not(arguments, pattern):
    shapes("plugin.so", "-shared", "-fPIC")
    perfreel_record("-e", "cpu-clock", "-F", "500", "-g", shapes(), *arguments.split())
    found = lines()
    check(pattern, found)
    assert ("truncated" in pattern) == any("spin " in line and "truncated" in line for line in found)


def test_the_vdso_has_its_callers():
    perfreel_record(*CLOCK, "-g", shapes(), "vdso")
    inside = [line for line, frames in zip(lines(), stacks("perf.data", "--no-inline")) if frames[0].dso == "[vdso]"]
    if not inside:
        pytest.skip("this machine's clock needs a system call")
    check(r"(\S+ )+ask_time " + TO_START, inside, "", least=5)


def test_frame_pointers_go_on_past_the_copy_only_where_they_are_kept():
    perfreel_record(*CLOCK, "--call-graph", "whole,512", shapes("app", "-fno-omit-frame-pointer"), "deep", "100")
    check(r"spin (recurse ){100}main \S+ (\S+ _start|\[truncated\]) $", lines())
    perfreel_record(*CLOCK, "--call-graph", "whole,512", shapes("bare"), "deep", "100")
    check(r"spin (recurse ){20,40}\[truncated\] $", lines())


def test_the_mark_is_the_root_in_reports_and_exports():
    perfreel_record(*CLOCK, "--call-graph", "whole,256", shapes(), "deep", "100")
    rows = perfreel_json("report", "--children", "-s", "sym")["events"][0]["rows"]
    assert "[truncated]" in [row["sym"] for row in rows]
    assert ";[truncated];recurse;" in perfreel("export", "--format", "folded").stdout


def test_short_lived_programs_that_exec_in_a_container_and_are_deleted():
    shapes()
    Path("inner").mkdir()
    command = in_container("mount -t tmpfs none inner; cp app inner/one; sh -c 'exec inner/one deep 3'; rm inner/one")
    perfreel_record(*CLOCK, "-g", "--", *command.split())
    check(r"spin (recurse ){3}" + TO_START, lines())


@pytest.mark.parametrize("options", [(), ("--switch-output=30ms",), ("--window", "1m"), ("-z", "--threads"),
                                     ("--window", "1m", "--spool", "spool")], ids=" ".join)
def test_every_mode_has_whole_stacks_and_no_stack_bytes(options):
    with Recorder(*CLOCK, "-g", *options, "--", "sh", "-c", f"{shapes()} secret; touch done; read nothing <gate || :",
                  prefix=("sh", "-c", 'mkfifo gate; exec "$@"', "sh")) as recorder:
        wait_until(Path("done").exists, "the program's end")
        if "--spool" in options:
            wait_until(lambda: sum(path.stat().st_size for path in Path("spool").rglob("*")) > 8000, "the spool")
            assert not any(b"QRSQRS" in path.read_bytes() for path in Path("spool").rglob("*") if path.is_file())
        Path("gate").write_text("")
        recorder.wait()
    files = [path for path in Path().glob("perf.data*")]
    check("spin keep_secret " + TO_START, [line for path in files for line in lines(path)])
    assert not any(b"QRSQRS" in path.read_bytes() for path in files if path.is_file())


def test_fp_and_dwarf_keep_their_meaning():
    perfreel_record(*CLOCK, "--call-graph", "fp", shapes(), "secret")
    assert not any("keep_secret" in line and "spin" in line or "[truncated]" in line for line in lines())
    perfreel_record(*CLOCK, "--call-graph", "dwarf", shapes(), "secret")
    assert b"QRSQRS" in Path("perf.data").read_bytes()
    assert "sample_stack_user: 8192" in perf("evlist", "-v", "-i", "perf.data").stdout
    for tool in (perfreel, perf):
        check("spin keep_secret " + TO_START, lines(tool=tool))


def test_dwarf_keeps_a_longer_copy_where_the_frames_need_it():
    perfreel_record(*CLOCK, "--call-graph", "dwarf", shapes(), "large", "13000")
    for tool in (perfreel, perf):
        check("spin with_large_frame " + TO_START, lines(tool=tool))


def test_waits_have_the_function_that_called_libc():
    perfreel_record("-g", "--span", "offcpu", shapes(), "waits")
    found = lines("perf.data", "--event", "span:offcpu")
    assert sum(bool(re.search("sleep wait_briefly " + TO_START, line)) for line in found) >= 20
    assert any(re.match(r"\S*poll wait_long " + TO_START, line) for line in found)


def test_probes_have_whole_stacks():
    app = shapes()
    perfreel_record("-g", "-e", f"uprobe:{app}:wait_briefly", app, "waits")
    found = lines()
    check("wait_briefly " + TO_START, found, "")
    assert len(found) == 20


def test_a_report_of_waits_leads_with_the_programs_own_function():
    perfreel_record("-g", "--span", "offcpu", shapes(), "waits")

    def first_row(*options):
        return perfreel_json("report", "--event", "span:offcpu", "--where", "state == 'S'", "-s", "sym",
                             *options)["events"][0]["rows"][0]["sym"]
    assert first_row() == first_row("-g") == "wait_long"
    assert re.search("sched", first_row("--whole-waits"))


def test_a_long_wait_is_whole_despite_untouched_pages_and_lends_its_stack_to_no_other():
    for _ in range(3):  # The recorder has to get its turn while the wait lasts.
        perfreel_record("-g", "-e", "sched:sched_switch", shapes(), "hole", "5")
        found = [line for line in lines("perf.data", "--where", "prev_state == 1") if "with_unused_buffer" in line]
        assert len(found) == 6
        check(r"\S*poll with_unused_buffer (first_caller |\[truncated\] $)", found[:5], "", least=5)
        if re.search("with_unused_buffer second_caller " + TO_START, found[5]):
            return
    pytest.fail(found[5])


def test_a_task_without_memory_has_no_user_frames():
    perfreel_record("-g", "-e", "sched:sched_process_exec,sched:sched_process_exit,cpu-clock", "--", "sh", "-c",
                    "for i in $(seq 40); do /bin/true; done")
    found = lines()
    assert sum("[truncated]" in line for line in found) < 0.05 * len(found)
