"""dump, against perf report -D and against the file's own bytes."""
import re
import struct
from collections import Counter

import pytest

import perfdata
from harness import corpus, corpus_cases, perf, perfreel

LINE = re.compile(r"(?:(-?\d+) )?(\d+) (\w+)(?:@\S+)? \[(\w+)\]: PERF_RECORD_(\w+)")
SAME_AS_PERF = ("SAMPLE", "MMAP", "MMAP2", "COMM", "FORK", "EXIT", "LOST", "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE",
                "AUX", "ITRACE_START", "AUXTRACE", "THREAD_MAP", "CPU_MAP", "KSYMBOL", "BPF_EVENT")


def comparable(text):
    matches = filter(None, map(LINE.match, text.splitlines()))
    return Counter(match.string.split(" event: ")[0] for match in matches if match[5] in SAME_AS_PERF)


@pytest.mark.parametrize("name", [
    "quipper/perf.data.armv7-3.4", "quipper/perf.data.branch-4.14", "quipper/perf.data.ctx_switch_namespaces-4.14",
    "quipper/perf.data.lost_samples-4.4", "simpleperf/etm.perf_etm.data", "vm/lost.data", "vm/sched.data",
])
def test_lines_are_those_of_perf_report(name):
    ours = comparable(perfreel("dump", corpus(name)).stdout)
    theirs = comparable(perf("report", "-D", "-f", "-i", corpus(name), status=None).stdout)
    assert ours and (list(ours - theirs)[:3], list(theirs - ours)[:3]) == ([], [])


@pytest.mark.parametrize("case", corpus_cases(lambda case: int(case["samples"]) < 5000))
def test_every_record_of_the_corpus_has_one_line(case):
    matches = [LINE.match(line) for line in perfreel("dump", "-G", case["file"]).stdout.splitlines()]
    assert all(matches)
    assert sum(match[5] == "SAMPLE" for match in matches) == int(case["samples"])
    assert not [match.string for match in matches if match.string.endswith("(malformed)")]


def shuffled():
    recording = perfdata.Recording(more=perfdata.CALLCHAIN)
    recording.sample(30, pid=7, tid=8, cpu=2, ip=0xabc, period=9, chain=(perfdata.CONTEXT_USER, 0xabc, 0xdef))
    recording.comm(20, 7, "line\nbreak")
    recording.records.append(perfdata.record(150, bytes(8)))
    recording.sample(10)
    return recording


def test_offsets_and_sizes_point_at_the_records():
    recording = shuffled()
    data = recording.as_file()
    places = [LINE.match(line) for line in perfreel("dump", recording.save(), "--order", "file").stdout.splitlines()]
    assert [data[int(place[3], 16):][:int(place[4], 16)] for place in places] == recording.records


def test_time_order_is_the_default():
    text = perfreel("dump", shuffled().save(), "--type", "sample,comm").stdout
    assert re.sub(r" 0x\w+ \[", " [", text).splitlines() == [
        "0 10 [0x40]: PERF_RECORD_SAMPLE(IP, 0x2): 1/1: 0x1000 period: 1 addr: 0 event: cpu-clock id: 1 chain: nr:0",
        r"0 20 [0x40]: PERF_RECORD_COMM: line\x0abreak:7/7",
        "2 30 [0x58]: PERF_RECORD_SAMPLE(IP, 0x2): 7/8: 0xabc period: 9 addr: 0 event: cpu-clock id: 1 "
        "chain: nr:3 fffffffffffffe00,abc,def"]


def test_hex_gives_the_bytes_of_an_unknown_record():
    header, row = perfreel("dump", shuffled().save(), "--type", "unknown", "--hex").stdout.splitlines()
    assert header.endswith("PERF_RECORD_UNKNOWN type: 150")
    assert bytes.fromhex(row.split(":")[1][:50]) == perfdata.record(150, bytes(8))


def test_counters_are_shown_as_stored():
    recording = perfdata.Recording(more=perfdata.READ, read_format=4)
    recording.sample(1, read=(100, 1))
    recording.sample(2, read=(250, 1))
    assert re.findall(r"read: (\S+)", perfreel("dump", recording.save()).stdout) == ["1=100", "1=250"]


def test_counts_that_run_past_a_record_are_not_followed():
    recording = perfdata.Recording()
    for kind in (16, 73, 74):  # NAMESPACES, THREAD_MAP and CPU_MAP.
        recording.records.append(perfdata.record(kind, struct.pack("<HHi", 0, 0xffff, -1) + b"\xff" * 40))
    assert perfreel("dump", recording.save()).stdout.count("(malformed)") == 3


def test_an_unknown_type_is_a_usage_error():
    assert "no type of record" in perfreel("dump", shuffled().save(), "--type", "smaple", status=2).stderr
