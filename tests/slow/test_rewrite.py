"""The checks of cut, merge and repair that take many runs, real recordings or other readers."""
import pytest

from harness import perfreel
from rewriting import Stored, check_split_by_size, check_truncations, hotspot_count, record, samply_count, script

SHORT = "seq 100000 | sort | gzip >/dev/null; sleep 0.01"


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return record(tmp_path_factory.mktemp("cut") / "churn.data", "-e", "cpu-clock", "-F", "4000", "--sample-cpu")


def test_compressed_files_split_by_size_hold_it_and_resolve_alone(churn):
    check_split_by_size(churn, 16, "-z")


@pytest.mark.parametrize("options", [(), ("-z",), ("--time", "30%,70%")], ids=" ".join)
@pytest.mark.parametrize("count", [samply_count, hotspot_count])
def test_other_readers_count_the_samples(churn, count, options):
    perfreel("cut", churn, *options, "-o", "out")
    assert count("out") == len(script("out")) > 100


@pytest.fixture(scope="module")
def separate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("separate")
    return [record(folder / "a", "-e", "cpu-clock", command=SHORT),
            record(folder / "b", "-e", "sched:sched_switch,sched:sched_process_exec", "-g", command="sleep 0.01"),
            record(folder / "c", "-e", "page-faults", "-c", "20", "-d", command=SHORT),
            record(folder / "d", "-e", "cpu-clock", "-c", "500000", command=SHORT)]


@pytest.mark.parametrize("newest", [False, True], ids=["installed", "newest"])
def test_separate_recordings_with_different_layouts(separate, newest):
    perfreel("merge", *separate, "-o", "out")
    assert script("out", newest=newest) == [sample for name in separate for sample in script(name, newest=newest)]
    assert Stored("out").events == 4
    if newest:
        assert hotspot_count("out") == len(script("out"))
        assert samply_count("out") == len(script(separate[0])) + len(script(separate[3]))


def test_real_recordings_on_different_clocks_fall_in_order():
    for name, clock in (("a", "monotonic"), ("b", "realtime"), ("c", "monotonic_raw")):
        record(name, "-e", "cpu-clock", "-k", clock, command=SHORT)
    perfreel("merge", "a", "c", "b", "-o", "out")
    fields = "comm,tid,ip,sym,dso"
    assert script("out", fields) == script("a", fields) + script("b", fields) + script("c", fields)


@pytest.mark.parametrize("is_ours", [False, True], ids=["perf's layout", "ours"])
def test_truncation_at_any_offset_keeps_every_whole_record(is_ours):
    check_truncations(is_ours, 30)
