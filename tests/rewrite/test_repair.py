"""perfreel repair."""
import random
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import mkrec, perfreel
from perfdata import SAMPLE
from rewriting import Stored, check_truncations, record, script

TRACE = "trace:comm,tid,time,event,trace"
SLEEPS = "sleep 0.01; sleep 0.01"


def made(name="whole"):
    mkrec(name, "-c", "3", "-s", "30", "-r", "5", "-g", "3")
    return Stored(name)


def kill(source, name):
    """What SIGKILL leaves: no size, no features, and half a record."""
    stored = Stored(source)
    data = bytearray(stored.bytes[:stored.end] + stored.of_type(SAMPLE)[0][:20])
    struct.pack_into("<Q", data, 48, 0)
    Path(name).write_bytes(data)
    return name


@pytest.mark.parametrize("is_ours", [False, True], ids=["perf's layout", "ours"])
def test_truncation_keeps_every_whole_record(is_ours):
    """tests/slow has several hundred offsets."""
    check_truncations(is_ours, 2)


def test_truncated_compressed_file_keeps_what_can_be_decoded():
    mkrec("whole", "-c", "8", "-s", "300")
    perfreel("cut", "whole", "-o", "sorted")
    perfreel("cut", "whole", "-z", "-o", "packed")
    packed, samples = Stored("packed"), Stored("sorted").of_type(SAMPLE)
    for pieces in (1, 7, 20):
        Path("broken").write_bytes(packed.bytes[:packed.records[pieces][2] + 50])
        perfreel("repair", "broken", "-o", "out")
        kept = Stored("out").of_type(SAMPLE)
        assert kept == samples[:len(kept)] and sum(map(len, kept)) > pieces * 60_000 - 5000


def test_unfinished_file_becomes_readable_by_perf():
    record("whole", "-e", "cpu-clock", "-g", command="seq 200000 | sort | gzip >/dev/null")
    report = perfreel("repair", kill("whole", "broken"), "-o", "out").stderr
    assert "dropped 20 bytes" in report
    assert script("out", "comm,tid,time,ip,dso") == script("whole", "comm,tid,time,ip,dso") != []


@pytest.mark.parametrize("filler", [b"\0", b"\xff", None], ids=["zeros", "ones", "noise"])
def test_repair_resumes_after_overwritten_stretches(filler):
    stored, chance = made(), random.Random(2)
    data, lost = bytearray(stored.bytes), set()
    for first in (100, 300, 500):
        start, end = stored.records[first][2], stored.records[first + 20][2] - 9
        data[start:end] = filler * (end - start) if filler else chance.randbytes(end - start)
        lost.update(range(first, first + 20))
    Path("broken").write_bytes(data)
    report = perfreel("repair", "broken", "-o", "out").stderr
    assert Stored("out").originals() == Counter(entry[3] for at, entry in enumerate(stored.records) if at not in lost)
    assert report.count("dropped") == 3 and f"{stored.records[300][2]:,}" in report
    assert Path("broken").read_bytes() == data


def test_sound_file_is_said_to_be():
    stored = made()
    assert "no damage" in perfreel("repair", "whole", "-o", "out").stderr
    assert Stored("out").originals() == stored.originals()


def test_lost_formats_are_said_and_can_be_added_later():
    made()
    assert "--formats" in perfreel("repair", kill("whole", "broken"), "-o", "blind").stderr
    assert Counter(script("blind", "comm,tid,time")) == Counter(script("whole", "comm,tid,time"))
    for source in ("broken", "blind"):
        perfreel("repair", source, "--formats", "whole", "-o", "out")
        assert Counter(script("out", TRACE)) == Counter(script("whole", TRACE))


def test_formats_come_from_this_kernel_when_asked():
    record("whole", "-e", "sched:sched_switch,sched:sched_process_exec", command=SLEEPS)
    perfreel("repair", kill("whole", "broken"), "--kernel-formats", "-o", "out")
    assert script("out", TRACE) == script("whole", TRACE) != []


def test_formats_that_do_not_fit_are_refused():
    data = made().bytes
    Path("other").write_bytes(data.replace(b"ID: 306", b"ID: 399").replace(b"ID: 302", b"ID: 306"))
    done = perfreel("repair", kill("whole", "broken"), "--formats", "other", "-o", "out", status=1)
    assert "does not fit" in done.stderr and not Path("out").exists()


def test_destroyed_header_is_taken_from_a_like_recording():
    stored = made()
    Path("broken").write_bytes(bytes(stored.start) + stored.bytes[stored.start:])
    perfreel("repair", "broken", "-o", "out", status=1)
    perfreel("repair", "broken", "--like", "whole", "-o", "out")
    assert Counter(script("out", TRACE)) == Counter(script("whole", TRACE))


def test_no_input_can_be_the_output():
    before = made().bytes
    kill("whole", "broken")
    for output in ("broken", "whole"):
        perfreel("repair", "broken", "--formats", "whole", "-o", output, status=1)
    assert Path("whole").read_bytes() == before
