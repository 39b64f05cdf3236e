"""Every form of input gives the same samples, and what is no recording gets a message."""
import gzip
import json
import os
import random
import resource
import struct
import subprocess
from pathlib import Path

import pytest

import perfdata
from harness import PERFREEL, mkrec, need, perfreel, perfreel_json, run
from perfdata import Recording


def two_rings(rounds=3, each=50, **options):
    recording = Recording(**options)
    recording.comm(0, 1, "app")
    for number in range(rounds):
        for cpu in (1, 0):
            for step in range(each):
                recording.sample(1000 + (number * each + step) * 10 + cpu, cpu=cpu)
        recording.round()
    return recording


def times(*arguments, **options):
    done = perfreel("script", "--ns", "-F", "time", *arguments, text=False, **options)
    return [int(word.rstrip(b":").replace(b".", b"")) for word in done.stdout.split()]


TIMES = sorted(1000 + step * 10 + cpu for step in range(150) for cpu in (0, 1))


def test_file_pipe_and_standard_input_agree():
    recording = two_rings()
    assert times(recording.save("file")) == TIMES
    assert times(recording.save("pipe", pipe=True)) == TIMES
    assert times("-", input=recording.as_pipe()) == TIMES
    assert times("-", input=recording.as_file()) == TIMES


def test_a_pipe_in_odd_sized_writes_reads_like_the_file():
    data, chance = two_rings().as_pipe(), random.Random(1)
    command = [PERFREEL, "script", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as reader:
        while data:
            data = data[reader.stdin.write(data[:chance.randint(1, 97)]):]
        assert reader.communicate()[0].decode() == perfreel("script", two_rings().save()).stdout


def test_an_open_pipe_flows_by_rounds_and_counts_what_is_late():
    recording, late = two_rings(), Recording()
    late.sample(1001)
    late.sample(9000)
    command = [PERFREEL, "script", "--ns", "-F", "time", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          bufsize=0) as reader:
        reader.stdin.write(recording.as_pipe())
        early = [reader.stdout.readline() for _ in range(200)]  # Two of the three rounds, while the pipe is open.
        rest, messages = reader.communicate(b"".join(late.records))
    got = [int(word.rstrip(b":").replace(b".", b"")) for word in (b"".join(early) + rest).split()]
    assert got == TIMES[:200] + [1001] + TIMES[200:] + [9000]
    assert b"1 records arrived too late" in messages


def test_a_pipe_larger_than_the_memory_cap_spills_and_stays_exact():
    truth = mkrec("big", "-c", "64", "-s", "4000")
    perfreel("cut", "big", "--pipe", "-o", "sorted")
    with subprocess.Popen(["cat", "sorted"], stdout=subprocess.PIPE) as writer:
        spilled = perfreel_json("report", "-s", "comm", "-", stdin=writer.stdout)
    assert spilled == perfreel_json("report", "-s", "comm", "big")
    with subprocess.Popen(["cat", "sorted"], stdout=subprocess.PIPE) as writer:
        streamed = perfreel("script", "--ns", "-F", "time,cpu", "-e", "cpu-clock", "-", stdin=writer.stdout)
    assert streamed.stdout == perfreel("script", "--ns", "-F", "time,cpu", "-e", "cpu-clock", "big").stdout
    assert streamed.stdout.count("\n") == truth["samples"] // 7


@pytest.mark.parametrize("kind", [perfdata.COMPRESSED, perfdata.COMPRESSED2])
@pytest.mark.parametrize("piece", [1, 7, 61])
def test_records_split_across_compressed_records_are_whole(kind, piece):
    recording = two_rings()
    plain = b"".join(recording.records)
    frames = run(need("zstd"), "-c", "--no-check", "--zstd=wlog=10", input=plain, text=False).stdout
    recording.features[27] = struct.pack("<5I", 0, 1, 1, 1, 528384)
    recording.records = []
    for at in range(0, len(frames), piece):
        body = frames[at:at + piece]
        if kind == perfdata.COMPRESSED2:
            body = struct.pack("<Q", len(body)) + body + b"\xff" * (-len(body) % 8)
        recording.records.append(perfdata.record(kind, body))
        recording.round()
    assert times("--strict", recording.save()) == TIMES
    assert times("--strict", "-", input=recording.as_pipe()) == TIMES


def test_a_directory_needs_fewer_descriptors_than_it_has_files():
    truth = mkrec("folder", "-d", "-c", "300", "-s", "3")
    mkrec("file", "-c", "300", "-s", "3")
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    assert times("folder", **few) == times("file") == times("folder/data")
    assert perfreel_json("info", "folder")["samples"] == truth["samples"]


def test_a_directory_without_its_rings_is_not_whole():
    mkrec("folder", "-d", "-c", "2", "-s", "3")
    os.remove("folder/data.0")
    assert "data.0 is missing" in perfreel("report", "--strict", "folder", status=1).stderr


def test_standard_input_cannot_be_named_twice():
    mkrec("file", "-c", "2", "-s", "3")
    with open("file", "rb") as recording:
        assert "only once" in perfreel("report", "-", "-", stdin=recording, status=2).stderr


def test_files_joined_with_cat_do_not_pass_for_the_first():
    data = two_rings().as_file()
    done = perfreel("info", "--json", "-", input=data + data, text=False)
    assert not json.loads(done.stdout)["complete"]
    assert f"joined to it, and has to be an input of its own (offset {len(data)})".encode() in done.stderr
    assert times("--strict", "-", input=data + bytes(512)) == TIMES


@pytest.mark.parametrize("size", [64, 72, 136, 200])
def test_attrs_of_any_length_and_the_old_magic_are_read(size):
    Path("old").write_bytes(b"PERFFILE" + two_rings(attr_size=size).as_file()[8:])
    assert times("--strict", "old") == TIMES


def test_unknown_records_and_features_are_passed_over():
    recording = two_rings()
    recording.features[150] = b"new"
    for kind in (40, 99, 0x7777, 0x12345678):
        recording.records.insert(kind % 200, perfdata.record(kind, bytes(16)))
    assert times("--strict", recording.save()) == TIMES


def test_an_event_can_be_declared_late_in_a_pipe():
    recording = Recording(events=("first", "second"))
    recording.sample(10)
    recording.records.append(perfdata.record(perfdata.HEADER_ATTR, recording.attr() + struct.pack("<Q", 3)))
    recording.sample(20, event=2)
    done = perfreel("info", "--json", "--strict", "-", input=recording.as_pipe(), text=False)
    assert [event["samples"] for event in json.loads(done.stdout)["events"]] == [1, 0, 1]


def test_a_cut_or_unfinished_file_gives_its_whole_records_and_a_warning():
    recording = Recording()
    for time in range(1, 41):
        recording.sample(time)
    data, size = recording.as_file(), len(recording.records[0])
    start = struct.unpack_from("<Q", data, 40)[0]
    for length in range(start, len(data), 53):
        for header in (data[:104], data[:48] + bytes(8) + data[56:104]):
            Path("cut").write_bytes(header + data[104:length])
            done = perfreel("info", "--json", "cut")
            assert json.loads(done.stdout)["samples"] == min((length - start) // size, 40)
            assert "damaged" in done.stderr and not json.loads(done.stdout)["complete"]
    assert "--strict" in perfreel("report", "--strict", "cut", status=1).stderr


def test_without_sample_id_all_task_records_apply_where_they_stand():
    recording = Recording(flags=0)
    recording.comm(0, 1, "before")
    recording.sample(50)
    recording.sample(10)
    recording.comm(0, 1, "after")
    recording.sample(40)
    assert perfreel("script", "-F", "comm", recording.save()).stdout.split() == ["before", "after", "before"]


def test_deferred_call_chains_join_their_samples_from_any_ring():
    recording = Recording(more=perfdata.CALLCHAIN, flags=perfdata.SAMPLE_ID_ALL | 1 << 38)
    recording.add(perfdata.DEFERRED, struct.pack("<4Q", 77, 2, 0xa1, 0xa2), 30, 1, 1)
    for time, tid, cookie in ((10, 1, 77), (20, 1, 77), (25, 2, 77)):
        recording.sample(time, tid=tid, ip=0xf0, misc=perfdata.KERNEL,
                         chain=(perfdata.CONTEXT_KERNEL, 0xf0, perfdata.CONTEXT_DEFERRED, cookie))
    stacks = perfreel("script", "-F", "ip", recording.save()).stdout.strip().split("\n\n")
    assert [stack.split() for stack in stacks] == [["f0", "a1", "a2"], ["f0", "a1", "a2"], ["f0"]]


def test_several_inputs_are_one_stream_and_each_keeps_its_own_tasks():
    for name, start in (("one", 10), ("two", 15)):
        recording = Recording()
        recording.comm(0, 1, name)
        recording.sample(start)
        recording.sample(start + 10)
        recording.save(name)
    assert perfreel("script", "-F", "comm", "two", "one").stdout.split() == ["one", "two", "one", "two"]
    assert [event["samples"] for event in perfreel_json("report", "one", "two")["events"]] == [4]


@pytest.mark.parametrize("content, words", [(b"", "is empty"), (b"cycles: 12 samples\n" * 9, "text"),
                                            (gzip.compress(b"x"), "gunzip"), (b"PERFILE2h", "cut short"),
                                            (None, "folder")])
def test_mistaken_input_is_named_for_what_it_is(content, words):
    os.mkdir("input") if content is None else Path("input").write_bytes(content)
    assert words in perfreel("report", "input", status=1).stderr
