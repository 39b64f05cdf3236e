"""Past a stated limit, and when a run is cut short, a command ends quickly and cleanly."""
import os
import resource
import signal
import subprocess
from pathlib import Path

import perfdata
from harness import PERFREEL, SANITIZED, mkrec, need, perfreel, perfreel_json, run
from perfdata import Recording


def capped(*arguments, status=1):
    cap = None if SANITIZED else lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    return perfreel(*arguments, "-j2", status=status, timeout=60, preexec_fn=cap)


def test_too_many_events_are_refused():
    recording = Recording()
    recording.records = [perfdata.record(perfdata.HEADER_ATTR, recording.attr())] * 16384
    assert "16384 events" in capped("info", recording.save(pipe=True)).stderr
    assert "16384 events" in capped("info", Recording(events=["e"] * 20000).save()).stderr


def test_an_impossible_cpu_costs_no_memory():
    recording = Recording()
    recording.sample(1, cpu=0xfffffffe)
    for command in (["info"], ["report", "-s", "cpu"], ["view", "-o", "out"], ["cut", "--directory", "-o", "folder"]):
        capped(*command, "-i", recording.save(), status=0)


def test_a_decompression_bomb_is_refused():
    recording = Recording()
    recording.round()
    frame = run(need("zstd"), "-c", input=recording.records[0] * (32 << 20), text=False).stdout
    recording.records = [perfdata.record(perfdata.COMPRESSED, frame)] * 4
    assert "expands more than" in capped("info", recording.save()).stderr


def test_huge_expressions_are_refused():
    Recording().save()
    for text in ("(" * 5000 + "1" + ")" * 5000, "+".join(["@tid"] * 5000), "!" * 50000 + "1"):
        assert capped("report", "--where", text, status=2).stderr


def test_a_closed_pipe_ends_a_command_silently():
    mkrec("perf.data", "-c", "8", "-s", "500")
    for command in (["script"], ["dump"], ["report"], ["cut", "-o", "-"]):
        with subprocess.Popen([PERFREEL, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.read(10)
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE), command


def test_an_interrupt_leaves_no_output():
    mkrec("perf.data", "-c", "64", "-s", "2000")
    for options in ([], ["--directory"]):
        command = [PERFREEL, "cut", "-z", "--compression-level=19", "-j1", "--progress", "-o", "out", *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            while b"scanning" in process.stderr.readline():
                continue
            process.send_signal(signal.SIGINT)
            assert process.wait() == -signal.SIGINT
        assert os.listdir() == ["perf.data"]


def test_a_file_that_is_still_growing_gives_its_whole_records():
    recording = Recording()
    recording.sample(1)
    Path("perf.data").write_bytes(recording.as_pipe())
    with open("perf.data", "ab", buffering=0) as file, subprocess.Popen(
            [PERFREEL, "info", "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        written = 1
        while reader.poll() is None and written < 100000:
            file.write(recording.records[0][:30])
            file.write(recording.records[0][30:])
            written += 1
        assert reader.wait() == 0 and reader.stdout.read().startswith(b"{")
    assert perfreel_json("info")["samples"] == written
