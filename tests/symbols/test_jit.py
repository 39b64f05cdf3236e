"""Names for generated code, from Node.js and from a JIT that reuses an address. Threaded test."""
import collections
import itertools
import os
from pathlib import Path

import pytest

from harness import need, perf, perfreel
from programs import add_map, build, in_container, perf_record, perfreel_record, profile, recording, stacks

RECORD = ("-e", "cpu-clock:u", "-F", "2000", "-k", "monotonic")
SCRIPT = """
function innerWork(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum + i * i) % 1000003; return sum; }
function outerWork() { while (process.cpuUsage().user < 500000) innerWork(100000); }
outerWork();
"""


def own_tmp(command):
    """Runs it in a container with its own /tmp, which goes when the command ends."""
    return in_container(f"mount -t tmpfs none /tmp; {command}")


def remove_dumps():
    for path in Path().glob("jit-*.dump"):
        path.unlink()


def names_by_phase(announcements):
    switch = int(announcements.split()[3])
    phases = collections.Counter(), collections.Counter()
    for line in perfreel("script", "-i", "perf.data", "-F", "time,ip,sym,dso", "--ns").stdout.splitlines():
        time, _, name, dso = line.split()
        if "perf-" in dso:
            phases[int(time.rstrip(":").replace(".", "")) >= switch][name] += 1
    return phases


@pytest.mark.parametrize("recorder", [perfreel_record, perf_record])
def test_a_dump_names_what_ran_at_the_time(recorder):
    build("jit", source="two_codes.c")
    announcements = recorder(*RECORD, "--", "./jit", "dump").stdout
    if recorder is perf_record:
        perfreel("archive", "-o", "all.data")
        os.rename("all.data", "perf.data")
    remove_dumps()
    before, after = names_by_phase(announcements)
    assert (set(before), set(after)) == ({"first"}, {"second"})


@pytest.mark.parametrize("memory", ["", "memfd"])
def test_a_containers_map_is_saved_with_the_times_of_its_lines(memory):
    build("jit", source="two_codes.c")
    before, after = names_by_phase(perfreel_record(*RECORD, "--", "sh", "-c", own_tmp(f"./jit map {memory}")).stdout)
    assert before.most_common(1)[0][0] == "first" and not before["second"]
    assert after.most_common(1)[0][0] == "second" and not after["first"]


def test_a_map_without_times_names_no_reused_address():
    build("jit", source="two_codes.c")
    announcements = perf_record(*RECORD, "--", "sh", "-c", "echo $$ >pid; exec ./jit map").stdout
    try:
        assert [set(phase) for phase in names_by_phase(announcements)] == [{"[unknown]"}] * 2
        assert "several functions had its address" in perfreel("report").stderr
    finally:
        os.remove(f"/tmp/perf-{Path('pid').read_text().strip()}.map")


@pytest.fixture
def generated():
    """Records one_code, and gives the names of its generated code in time order."""
    maps = []

    def names(recorder, *arguments):
        build("jit", source="one_code.c")
        maps.append(Path(f"/tmp/perf-{recorder(*RECORD, '--', './jit', *arguments).stdout.split()[0]}.map"))
        found = [frames[0].symbol for frames in stacks("perf.data") if frames[0].address >> 16 == 0x1000]
        return [name for name, _ in itertools.groupby(found)]
    yield names
    for path in maps:
        path.unlink()


@pytest.mark.parametrize("recorder", [perfreel_record, perf_record])
def test_code_in_an_unlinked_file_is_named_by_a_map_without_a_last_newline(generated, recorder):
    assert generated(recorder, "compiled", "unlinked") == ["compiled"]


@pytest.mark.parametrize("recorder", [perfreel_record, perf_record])
def test_a_map_that_is_started_again_after_an_exec_names_no_earlier_code(generated, recorder):
    names = generated(recorder, "old", "anonymous", "./jit", "the_new_one", "anonymous")
    assert names in (["old", "the_new_one"], ["[unknown]", "the_new_one"])


@pytest.mark.parametrize("recorder", [perfreel_record, perf_record])
def test_a_map_still_names_its_code_after_an_exec_of_a_plain_program(generated, recorder):
    assert generated(recorder, "old", "anonymous", "true") == ["old"]


@pytest.mark.parametrize("library, advice", [("libjvm.so", "jcmd PID Compiler.perfmap"), ("node", "--perf-basic-prof"),
                                             ("libcoreclr.so", "DOTNET_PerfMapEnabled"), ("lua", "a jitdump or")])
def test_the_advice_on_missing_names_fits_the_runtime(library, advice):
    made = recording("elsewhere")
    add_map(made, 1, 0x400000, 0x1000, f"/opt/{library}")
    add_map(made, 1, 0x500000, 0x1000, "//anon")
    made.sample(1, 1, ip=0x500010)
    lines = [line for line in perfreel("report", "-i", made.save()).stderr.splitlines() if "to name" in line]
    assert len(lines) == 1 and advice in lines[0]


def node(flag):
    return f"{need('node')} {flag} --no-turbo-inlining -e '{SCRIPT}'"


def assert_mostly_inner_work(path):
    names = profile(path, keys="dso,sym")
    generated = {name: count for (dso, name), count in names.items() if dso.startswith("[JIT] tid ")}
    assert sum(count for name, count in generated.items() if "innerWork" in name) > 0.95 * sum(generated.values()) > 100


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node_in_a_container_resolves_after_it_has_gone(flag):
    perfreel_record(*RECORD, "-g", "--", "sh", "-c", own_tmp(node(flag)))
    remove_dumps()
    assert_mostly_inner_work("perf.data")


def test_node_is_unwound_through_its_generated_frames():
    perfreel_record(*RECORD, "-F", "500", "--call-graph", "dwarf,32768", "-m", "2048", "--",
                    "sh", "-c", node("--perf-prof"))
    inner = [frames for frames in stacks("perf.data") if frames and "innerWork" in frames[0].symbol]
    assert sum(frames[-1].symbol == "_start" for frames in inner) >= 0.99 * len(inner) > 20


def test_perfs_recording_of_node_agrees_with_perf():
    perf_record(*RECORD, "-N", "--", "sh", "-c", "echo $$ >pid; exec " + node("--perf-basic-prof"))
    try:
        ours, theirs = stacks("perf.data"), stacks("perf.data", tool=perf)
    finally:
        os.remove(f"/tmp/perf-{Path('pid').read_text().strip()}.map")
    pairs = [(a[0], b[0]) for a, b in zip(ours, theirs) if "innerWork" in a[0].symbol + b[0].symbol]
    assert sum(a == b for a, b in pairs) >= 0.99 * len(pairs) > 100
    assert "--perf-basic-prof" in perfreel("report").stderr
