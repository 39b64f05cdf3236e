"""info, on recordings with known content."""
import struct
from pathlib import Path

import pytest

import perfdata
from harness import corpus, corpus_cases, mkrec, need_recording, perfreel, perfreel_json, workload

SECOND = 10**9
THROTTLE, LOST_SAMPLES = 5, 13


@pytest.mark.parametrize("case", corpus_cases())
def test_the_corpus_gives_the_manifests_counts(case):
    info = perfreel_json("info", case["file"])
    assert info["samples"] == sum(event["samples"] for event in info["events"]) == int(case["samples"])
    assert info["inputs"][0]["form"] == case["form"].replace("dir", "directory")
    assert f"  samples      {int(case['samples']):,}\n" in perfreel("info", "-v", case["file"]).stdout


@pytest.mark.parametrize("name", ["vm/lost.data", "vm/s390x-zstd.data", "vm/threads.data", "simpleperf/perf_b.data",
                                  "quipper/perf.data.throttle-3.8", "quipper/perf.data.lost_samples-4.4"])
def test_counting_again_agrees_with_the_scan(name):
    scanned, counted = perfreel_json("info", corpus(name)), perfreel_json("info", corpus(name), "--where", "1")
    assert counted["selected"] and not scanned["selected"]
    for key in ("samples", "lost", "throttles", "first_time_ns", "last_time_ns", "events", "cpus"):
        assert counted[key] == scanned[key], key


def eventful():
    recording = perfdata.Recording(("cpu-clock", "page-faults"))
    recording.features[29] = struct.pack("<IIQQ", 1, 1, 1769903995 * SECOND, SECOND)
    recording.features[200] = bytes(24)
    recording.sample(2 * SECOND, cpu=0, period=10)
    recording.sample(3 * SECOND, cpu=2, period=20, event=1)
    recording.lost(4 * SECOND, 6)
    recording.add(THROTTLE, bytes(24), 4 * SECOND)
    recording.records.append(perfdata.record(150, bytes(8)))
    recording.sample(5 * SECOND, cpu=0, period=30)
    recording.sample(6 * SECOND, cpu=0, period=40)
    return recording


def test_json_has_the_totals():
    info = perfreel_json("info", eventful().save())
    expected = {"samples": 4, "lost": 6, "throttles": 1, "complete": True, "unknown_records": 1, "marks": [],
                "first_time_ns": 2 * SECOND, "last_time_ns": 6 * SECOND,
                "first_time_wall": "2026-01-31T23:59:56.000000000Z", "last_time_wall": "2026-02-01T00:00:00.000000000Z"}
    assert {key: info[key] for key in expected} == expected
    assert [(e["name"], e["samples"], e["period"]) for e in info["events"]] == [("cpu-clock", 3, 80),
                                                                                ("page-faults", 1, 20)]
    assert [(c["cpu"], c["samples"], c["lost"], c["last_time_ns"]) for c in info["cpus"]] == [(0, 3, 6, 6 * SECOND),
                                                                                              (2, 1, 0, 3 * SECOND)]
    assert (info["inputs"][0]["hostname"], info["inputs"][0]["unknown_features"]) == ("fixture", [200])


def test_text_has_the_same_facts():
    text = perfreel("info", eventful().save()).stdout
    for fact in ("complete", "fixture, x86_64", "2.000000000 to 6.000000000", "2026-01-31T23:59:56", "6 (60.00%",
                 "throttled    1 time", "feature 200", "1 record of an unknown type", "No samples on CPU 1."):
        assert fact in text


def test_damage_is_shown_with_its_offset():
    whole = eventful().as_pipe()
    offset = len(whole) - len(eventful().records[-1])
    with open("perf.data", "wb") as file:
        file.write(whole[:-5])
    info = perfreel_json("info")
    assert (info["samples"], info["complete"], info["inputs"][0]["damage"][0]["offset"]) == (3, False, offset)
    assert f"offset {offset} " in perfreel("info", "--strict", status=1).stdout


def test_a_range_has_only_its_own_losses():
    recording = eventful()
    recording.add(LOST_SAMPLES, struct.pack("<Q", 8), 7 * SECOND)  # The 6 again, and 2 that no LOST reported.
    recording.save()
    assert [perfreel_json("info", "--time", text)["lost"] for text in (",", "1,", ",5", "5,")] == [8, 8, 6, 2]


def test_a_snapshot_names_its_cause_and_a_shortened_window():
    need_recording()
    perfreel("record", "-e", "cpu-clock,sched:sched_process_exit", "-F", "20000", "-g", "--window", "1m",
             "--budget", "1M", "--trigger", "sched:sched_process_exit if comm == 'sh'", "--no-final-snapshot",
             "-o", "out", "--", "sh", "-c", f"for i in 1 2 3 4 5 6 7 8; do {workload('nested')}; done")
    [snapshot] = Path().glob("out.*")
    info, text = perfreel_json("info", snapshot), perfreel("info", snapshot).stdout
    coverage = info["inputs"][0]["coverage"]
    assert coverage["shortened"] and coverage["window_ns"] == 60 * SECOND and "shortened to fit --budget" in text
    assert coverage["start_ns"] <= info["first_time_ns"] < info["last_time_ns"] <= coverage["end_ns"]
    assert [trigger["rule"] for trigger in info["triggers"]] == ["sched:sched_process_exit if comm == 'sh'"]
    assert "comm == 'sh'" in text.split("\nTriggers\n")[1].splitlines()[0]
    assert perfreel_json("info", snapshot, "--where", "1")["triggers"] == info["triggers"]


def test_several_inputs_add_up():
    other = perfdata.Recording(("page-faults", "cycles"))
    other.sample(SECOND, period=7)
    other.lost(SECOND, 1)
    info = perfreel_json("info", eventful().save("a.data"), other.save("b.data"))
    assert (info["samples"], info["lost"], info["first_time_ns"], len(info["inputs"])) == (5, 7, SECOND, 2)
    assert {e["name"]: e["period"] for e in info["events"]} == {"cpu-clock": 80, "page-faults": 27, "cycles": 0}


def test_a_thousand_cpus_fit_a_screen():
    truth = mkrec("perf.data", "-s", "20")
    text = perfreel("info").stdout
    assert len(text.splitlines()) < 50 and "1,024 CPUs; samples" in text
    assert len(perfreel("info", "-v").stdout.splitlines()) > 1024
    info = perfreel_json("info")
    assert len(info["cpus"]) == 1024 and sum(cpu["samples"] for cpu in info["cpus"]) == truth["samples"]


def test_the_cpu_that_stops_early_stands_out_among_many():
    recording = perfdata.Recording()
    for cpu in range(100):
        recording.sample(SECOND, cpu=cpu)
        recording.sample((2 if cpu == 77 else 11) * SECOND, cpu=cpu)
    rows = [line.split() for line in perfreel("info", recording.save()).stdout.splitlines() if "#" in line]
    assert [(row[0], row[4].rstrip(".")) for row in rows] == [("77", "##")]


def test_names_stay_text():
    recording = perfdata.Recording(("evil\x1b[2J\nname",))
    recording.features[3] = perfdata.string(b"host\x07\xff")
    recording.sample(SECOND)
    text = perfreel("info", "-v", recording.save()).stdout
    assert r"evil\x1b[2J\x0aname" in text and r"host\x07\xff" in text and "\x1b" not in text
    assert perfreel_json("info")["events"][0]["name"] == "evil\x1b[2J\nname"


def test_output_goes_to_a_file_but_never_over_the_input():
    path = perfdata.Recording().save()
    assert not perfreel("info", path, "-o", "out.txt").stdout
    assert Path("out.txt").read_text() == perfreel("info", path).stdout
    assert "also an input" in perfreel("info", path, "-o", path, status=1).stderr
