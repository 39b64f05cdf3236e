"""Threaded test: a file with our index is read once, and gives what a scan of every record gives."""
import random
import re
import struct
from pathlib import Path

import pytest

import perfdata
from harness import mkrec, perfreel, perfreel_json, times_read
from perfdata import Recording

COMMANDS = ["report", "script", "dump", "timehist", "latency --span offcpu", "export --format folded", "cut -o -"]
COUNT, SIZE = 30_000, 56  # Of the plain samples.


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    mkrec(folder / "rings.data", "-c", "4", "-s", "1500")
    perfreel("cut", folder / "rings.data", "-o", folder / "indexed.data")
    return folder / "indexed.data"


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_needs_a_first_pass(command, indexed):
    quick, strict = ([*command.split(), *more] for more in ([], ["--strict"]))
    assert perfreel(*quick, "-i", indexed, text=False).stdout == perfreel(*strict, "-i", indexed, text=False).stdout
    assert times_read(indexed, *strict) - times_read(indexed, *quick) > 0.8


def numbered(*options, between=lambda recording, time: None):
    """Sample n has the time n."""
    recording = Recording(events=("cpu-clock", "page-faults"))
    recording.comm(0, 1, "server")
    for time in range(1, COUNT + 1):
        recording.sample(time)
        between(recording, time)
    perfreel("cut", recording.save("plain.data"), *options, "-o", "perf.data")
    return bytearray(Path("perf.data").read_bytes())


def read_times():
    done = perfreel("script", "--ns", "-F", "time")
    return [round(float(line.strip(" :")) * 1e9) for line in done.stdout.splitlines()], done.stderr


def test_what_is_rare_is_known_from_the_start():
    def add_rare(recording, time):
        if time == 12_000:
            recording.lost(time, 77)
        elif time == 24_000:
            recording.sample(time, event=1)

    numbered(between=add_rare)
    assert times_read("perf.data", "dump", "--strict") - times_read("perf.data", "dump") > 0.4
    assert "# Total Lost Samples: 77" in perfreel("report", "--stdio").stdout
    assert {event["name"]: event["samples"] for event in perfreel_json("report")["events"]} == \
        {event["name"]: event["samples"] for event in perfreel_json("info")["events"]} == \
        {"cpu-clock": COUNT, "page-faults": 1}


def offset_of(data, time):
    return data.index(struct.pack("<IIQ", 1, 1, time)) - 24


@pytest.mark.parametrize("seed", range(6))
def test_damage_costs_only_the_records_that_it_touches(seed):
    chance, data = random.Random(seed), numbered()
    first, count = chance.randrange(6000, COUNT - 6000), chance.choice([1, 30, 5000])
    start, end = offset_of(data, first), offset_of(data, first + count)
    data[start:end] = chance.randbytes(end - start) if seed % 2 else bytes(end - start)
    Path("perf.data").write_bytes(data)
    times, warning = read_times()
    assert times == [time for time in range(1, COUNT + 1) if not first <= time < first + count]
    assert "is damaged" in warning and "more that" not in warning
    assert "is damaged" in perfreel("script", "--strict", status=1).stderr


@pytest.mark.parametrize("field, value", [(32, 3), (32, 10**12), (8, 999)], ids=["early", "late", "id"])
def test_a_record_that_contradicts_the_index_is_counted_once(field, value):
    data = numbered()
    struct.pack_into("<Q", data, offset_of(data, 15_000) + field, value)
    Path("perf.data").write_bytes(data)
    times, warning = read_times()
    assert times == [time for time in range(1, COUNT + 1) if time != 15_000]
    page = perfreel("view", "-o", "page.html")  # It takes two passes.
    others = [page, perfreel("script", "--strict", status=1), perfreel("info"), perfreel("script", "--time", "1%,99%")]
    for text in (warning, *(done.stderr for done in others)):
        assert re.search(rf"contradicts the file's index \(offset \d+\); {SIZE} B could not be read", text)
    perfreel("repair", "perf.data", "-o", "repaired.data")
    assert perfreel_json("info", "--strict", "repaired.data")["samples"] == COUNT - 1


def test_a_compressed_block_that_is_damaged_costs_no_other():
    def add_more(recording, time):
        recording.records[-1] *= 4

    data = numbered("-z", between=add_more)
    frames = [found.start() for found in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), data)]
    assert struct.unpack_from("<I", data, frames[3] - 8) == (perfdata.COMPRESSED,)
    data[frames[3]] = 0
    Path("perf.data").write_bytes(data)
    times, warning = read_times()
    assert len(times) == perfreel_json("info")["samples"] > 3 * COUNT and "cannot be decoded" in warning


def index_of(data):
    """Its offset, and the stored size, plain size, least time, greatest time, flags and samples of each block."""
    start, size = struct.unpack_from("<QQ", data, 40)
    earlier = bin(int.from_bytes(data[72:102], "little")).count("1")
    [at] = struct.unpack_from("<Q", data, start + size + 16 * earlier)
    [count] = struct.unpack_from("<Q", data, at + 24)
    return at, list(struct.iter_unpack("<4Q2I", data[at + 32:at + 32 + 40 * count]))


def test_the_index_counts_the_samples_of_each_block():
    _, blocks = index_of(numbered())
    assert [samples for *_, samples in blocks] == [last - first + 1 for _, _, first, last, _, _ in blocks]


def add_fault(recording, time):
    if time in (12_000, 24_000):
        recording.sample(time, event=1, ip=0x2000)


def exported_samples():
    done = perfreel("export", "--format", "folded", "-e", "page-faults")
    assert "no samples" not in done.stderr
    return sum(int(line.split()[-1]) for line in done.stdout.splitlines())


@pytest.mark.parametrize("field, value", [(16, 11_000), (32, 0)], ids=["time", "flags"])
def test_a_damaged_index_costs_no_record(field, value):
    data = numbered(between=add_fault)
    at, blocks = index_of(data)
    assert blocks[2][2] < 11_000 < 12_000 < blocks[2][3]
    struct.pack_into("<I", data, at + 32 + 2 * 40 + field, value)
    Path("perf.data").write_bytes(data)
    assert perfreel("script", "--time", ",0.000010500").stdout.count("\n") == 10_499
    assert exported_samples() == 2


def test_an_event_outlives_its_first_sample():
    data = numbered(between=add_fault)
    start = offset_of(data, 12_000) + SIZE
    data[start:start + SIZE] = bytes(SIZE)
    Path("perf.data").write_bytes(data)
    assert exported_samples() == 1


def test_round_markers_in_a_block_of_their_own_keep_their_place():
    _, blocks = index_of(numbered())
    recording = Recording()
    recording.comm(0, 1, "server")
    for time in range(1, blocks[3][3] + 1):
        recording.sample(time)
    perfreel("cut", recording.save("plain.data"), "-o", "perf.data")
    assert index_of(Path("perf.data").read_bytes())[1][-1][2:] == (0, 0, 0, 0)
    assert perfreel("dump").stdout.splitlines() == perfreel("dump", "--strict").stdout.splitlines()
