"""perfreel cut, judged by stock perf and other readers."""
import os
import random
import resource
import struct
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

import perfdata
from harness import corpus, corpus_cases, mkrec, perf, perfreel, perfreel_json
from perfdata import COMM, MMAP, MMAP2, SAMPLE, Recording
from rewriting import Stored, check_split_by_size, record, script, seconds, time_of

BOTH_PERFS = pytest.mark.parametrize("newest", [False, True], ids=["installed", "newest"])
FORMS = [(), ("-z",), ("--pipe",), ("--pipe", "-z"), ("--directory",), ("--directory", "-z")]


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return record(tmp_path_factory.mktemp("cut") / "churn.data", "-e", "cpu-clock", "-F", "4000", "--sample-cpu")


@BOTH_PERFS
def test_random_pieces_resolve_alone_and_merge_into_the_whole(churn, newest):
    whole = script(churn, newest=newest)
    assert len({sample.split()[0] for sample in whole}) > 4
    edges = [0, *sorted(random.Random(newest).sample(sorted({time_of(sample) for sample in whole}), 5)), 2**62]
    names = [f"piece{index}" for index in range(len(edges) - 1)]
    for name, start, end in zip(names, edges, edges[1:]):
        perfreel("cut", churn, "--time", f"{seconds(start)},{seconds(end)}", "-o", name)
        assert script(name, newest=newest) == [sample for sample in whole if start <= time_of(sample) < end]
    perfreel("merge", *reversed(names), "-o", "merged")
    assert script("merged", newest=newest) == whole


def test_files_split_by_size_hold_it_and_resolve_alone(churn):
    check_split_by_size(churn, 4)


def test_files_split_by_time_each_hold_one_interval(churn):
    whole = script(churn)
    start = time_of(whole[0])
    interval = (time_of(whole[-1]) - start) // 4
    perfreel("cut", churn, "--every", f"{interval}ns", "-o", "part")
    wanted = [list(group) for _, group in groupby(whole, lambda sample: (time_of(sample) - start) // interval)]
    assert [piece for name in sorted(Path().glob("part.*")) if (piece := script(name))] == wanted


def test_size_too_small_for_any_record_is_refused(churn):
    assert "allow at least" in perfreel("cut", churn, "--every", "1K", "-o", "part", status=1).stderr
    assert not os.listdir()


@BOTH_PERFS
@pytest.mark.parametrize("form", FORMS, ids=" ".join)
def test_every_form_gives_perf_the_same_samples(form, newest):
    mkrec("in", "-c", "6", "-s", "120", "-r", "3", "-g", "4")
    perfreel("cut", "in", *form, "-o", "out")
    fields = "trace:comm,tid,cpu,time,event,trace,ip,sym,dso"
    assert Counter(script("out", fields, newest)) == Counter(script("in", fields, newest))
    perfreel("cut", "out", "-o", "back")
    assert Counter(Stored("back").of_type(SAMPLE)) == Counter(Stored("in").of_type(SAMPLE))


def test_standard_input_and_output_are_pipes(churn):
    piped = perfreel("cut", churn, "-o", "-", text=False).stdout
    again = perfreel("cut", "-i", "-", "-z", "-o", "-", input=piped, text=False).stdout
    report = perf("report", "--stdio", "-n", "-s", "comm", "-i", "-", input=again, text=False).stdout.decode()
    assert sum(int(line.split()[1]) for line in report.splitlines() if "%" in line[:10]) == len(script(churn))


@pytest.mark.parametrize("selector, keeps", [(("--comm", "sort"), "sort "), (("--where", '@comm == "gzip"'), "gzip ")])
def test_selected_samples_resolve_without_the_other_tasks(churn, selector, keeps):
    perfreel("cut", churn, *selector, "-o", "out")
    assert script("out") == [sample for sample in script(churn) if sample.startswith(keeps)] != []
    assert not any(b"sha256sum" in data for data in Stored("out").of_type(COMM, MMAP, MMAP2))
    builds = perf("buildid-list", "-i", "out").stdout
    assert "sha256sum" not in builds and keeps.strip() in builds


def test_cut_by_cpu_restates_what_other_cpus_recorded():
    recording = Recording()
    recording.comm(10, 5, "app")
    recording.mmap(11, 5, 0x1000, 0x1000, "/first")
    recording.sample(20, pid=5, cpu=1)
    recording.mmap(30, 5, 0x1000, 0x1000, "/second")
    recording.sample(40, pid=5, cpu=1)
    perfreel("cut", recording.save(), "--cpu", "1", "-o", "out")
    assert script("out", "comm,ip,dso") == ["app 1000 (/first)", "app 1000 (/second)"]


@BOTH_PERFS
def test_samples_after_an_exit_keep_their_name_and_maps(newest):
    recording = Recording()
    recording.comm(10, 5, "app")
    recording.mmap(11, 5, 0x1000, 0x1000, "/app")
    recording.fork(12, 5, 5, 6)
    recording.exit(30, 5)
    recording.sample(40, pid=5)
    recording.sample(41, pid=5, tid=6)
    recording.exit(50, 5, 6)
    recording.sample(60, pid=5, tid=6)
    perfreel("cut", recording.save(), "--time", "0.000000020,", "-o", "out")
    assert script("out", "comm,ip,dso", newest) == ["app 1000 (/app)"] * 3


def test_first_counter_value_after_a_cut_is_not_inflated():
    recording = Recording(more=perfdata.READ, read_format=4)
    for step in range(1, 7):
        recording.sample(step * 10**9, read=(step * step * 100, 1))
    perfreel("cut", recording.save(), "--time", "3.5,", "-o", "out")
    assert script("out", "period") == ["700", "900", "1100"]
    perfreel("cut", "perf.data", "--every", "2s", "-o", "part")
    perfreel("merge", *Path().glob("part.*"), "-o", "merged")
    assert script("merged", "period") == script("perf.data", "period")


@pytest.mark.parametrize("event, periods", [("leader", ["10", "30", "50"]), ("member", ["7", "7", "7"])])
def test_one_counter_of_a_group_is_cut_out_alone(event, periods):
    recording = Recording(("leader", "member"), more=perfdata.READ, read_format=4 | 8)
    for step in range(1, 4):
        recording.sample(step * 10**9, read=(2, step * step * 10, 1, step * 7, 2))
    perfreel("cut", recording.save(), "--event", event, "-o", "out")
    assert script("out", "period,event") == [f"{period} {event}:" for period in periods]
    assert perfreel("script", "-F", "period", "out").stdout.split() == periods


@pytest.mark.parametrize("name, count", [("debug_unwind_small_map_range", 1), ("perf_with_trace_offcpu_v2", 304)])
def test_tracepoints_without_formats_open_in_perf(name, count):
    assert "lacks the formats" in perfreel("cut", corpus(f"simpleperf/{name}.data"), "-o", "out").stderr
    assert len(script("out", "tid,time")) == count


def test_deferred_chain_past_the_cut_is_stitched_for_old_perf():
    recording = Recording(more=perfdata.CALLCHAIN, flags=perfdata.SAMPLE_ID_ALL | 3 << 38)
    recording.sample(10**9, chain=(perfdata.CONTEXT_KERNEL, 0xffff1000, perfdata.CONTEXT_DEFERRED, 77))
    recording.add(perfdata.DEFERRED, struct.pack("<4Q", 77, 2, 0xa000, 0xb000), 10**9 + 500, 1, 1)
    perfreel("cut", recording.save(), "--time", ",1.000000100", "-o", "out")
    assert script("out", "event,ip") == ["cpu-clock: ffff1000 a000 b000"]


def test_what_stops_old_perf_goes_and_unknown_features_stay():
    recording = Recording(attr_size=144)
    recording.features[200] = b"from the future"
    recording.sample(5)
    recording.records.append(perfdata.record(85, bytes(16)))
    recording.sample(6)
    assert "left out 1 records" in perfreel("cut", recording.save(), "-o", "out").stderr
    assert len(script("out")) == 2
    assert Stored("out").attr_size == 64 + 16 and Stored("out").features[200] == b"from the future"
    assert "cannot carry" in perfreel("cut", "perf.data", "--pipe", "-o", "out").stderr


def test_cgroup_names_are_restated():
    recording = Recording(more=1 << 21, flags=perfdata.SAMPLE_ID_ALL | 1 << 32)
    for number, name in enumerate(("/wanted", "/other"), 1):
        recording.add(19, struct.pack("<Q", number) + perfdata.padded(name), time=number)
    recording.sample(10**9, read=(1,))
    perfreel("cut", recording.save(), "--time", "0.5,", "-o", "out")
    assert "/wanted" in perf("report", "--stdio", "-s", "cgroup", "-i", "out").stdout
    assert len(Stored("out").of_type(19)) == 1


def test_hardware_trace_is_kept_whole_or_dropped_aloud():
    source = corpus("quipper/perf.data.piped.intel_pt-4.14")
    perfreel("cut", source, "-o", "whole")
    decoded = [perf("script", "--itrace=be", "-F", "tid,ip", "-i", name, input=source.read_bytes(), text=False).stdout
               for name in ("-", "whole")]
    assert Counter(decoded[0].splitlines()) == Counter(decoded[1].splitlines()) and len(decoded[0].splitlines()) > 11
    assert "hardware trace" in perfreel("cut", source, "--time", "10%,", "-o", "part").stderr
    assert script("part", "tid,ip")


@pytest.mark.parametrize("compression", [(), ("-z",)], ids=" ".join)
def test_time_selector_seeks_in_our_files(compression):
    mkrec("in", "-c", "16", "-s", "800")
    perfreel("cut", "in", *compression, "-o", "sorted")
    perfreel("cut", "in", "--time", "90%,95%", "-o", "wanted")
    with open("sorted", "r+b") as file:
        file.seek(os.path.getsize("sorted") // 2)
        file.write(b"\xff" * 4096)
    perfreel("cut", "--strict", "sorted", "--time", "90%,95%", "-o", "out")
    assert Stored("out").records == Stored("wanted").records
    perfreel("cut", "--strict", "sorted", "-o", "all", status=1)
    assert not os.path.exists("all")


def test_output_is_the_same_on_any_number_of_threads():
    mkrec("in", "-c", "16", "-s", "800")
    outputs = {perfreel("cut", "in", "-j", threads, "--time", "5%,", "-z", "-o", "-", text=False).stdout
               for threads in (1, 2, 5)}
    assert len(outputs) == 1


def test_empty_selection_gives_a_valid_file(churn):
    perfreel("cut", churn, "--pid", "4194303", "-o", "out")
    assert perfreel_json("info", "out")["samples"] == 0 and script("out") == []


def test_output_that_is_an_input_is_refused():
    mkrec("in", "-c", "2", "-s", "5")
    perfreel("cut", "in", "--directory", "-o", "folder")
    os.link("in", "hard")
    os.symlink("in", "soft")
    os.link("in", "part.0000")
    before = Path("in").read_bytes()
    for arguments in (("in", "-o", "in"), ("in", "-o", "hard"), ("in", "-o", "soft"), ("folder", "-o", "folder/"),
                      ("folder", "-o", "folder/data.0"), ("in", "--every", "1s", "-o", "part")):
        assert "is an input" in perfreel("cut", *arguments, status=1).stderr
    assert Path("in").read_bytes() == before


def test_directory_replaces_only_a_recording():
    mkrec("in", "-c", "2", "-s", "5")
    perfreel("cut", "in", "-o", "out/")
    perfreel("cut", "in", "--cpu", "0", "-o", "out/")
    assert sorted(os.listdir("out")) == ["data", "data.0"]
    Path("out/thesis").touch()
    assert "thesis" in perfreel("cut", "in", "-o", "out/", status=1).stderr
    assert sorted(os.listdir()) == ["in", "out"] and len(os.listdir("out")) == 3


@pytest.mark.parametrize("form", [(), ("--directory",)], ids=" ".join)
def test_full_disk_leaves_no_half_file(form):
    mkrec("in", "-c", "2", "-s", "500")
    Path("out").write_text("older")
    done = perfreel("cut", "in", *form, "-o", "out", status=1,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert "too large" in done.stderr
    assert sorted(os.listdir()) == ["in", "out"] and Path("out").read_text() == "older"


@pytest.mark.parametrize("arguments", [(), ("-o", "-", "--every", "1s"), ("-o", "x", "--every", "10"),
                                       ("-o", "x", "--every", "0s"), ("-o", "-", "--directory"), ("-o", "x", "-z23")])
def test_wrong_usage_is_refused(arguments):
    perfreel("cut", Recording().save(), *arguments, status=2)
    assert os.listdir() == ["perf.data"]


@pytest.mark.parametrize("row", corpus_cases(lambda row: row["path"].startswith(("vm/", "linux-perf-data/"))))
def test_converted_recordings_of_every_form_open_in_perf(row):
    """tests/slow has the whole corpus."""
    perfreel("cut", row["file"], "-o", "out")
    assert len(script("out", "tid,time")) == int(row["samples"])
