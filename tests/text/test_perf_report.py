"""report --stdio against perf 6.1's own text. docs/reading.md lists where the two are meant to differ."""
import os
import random
from pathlib import Path

import pytest

import perfdata
import programs
from harness import PERFREEL, corpus_cases, perf, perfreel, run, workload
from perfdata import Recording
from programs import BASE, function_addresses
from report_text import check_corpus_file, is_comparable, same_as_perf, tables

LAYOUTS = ["", "-n --no-children", "--show-total-period -g none", "-g callee", "-g fractal,0.5,caller -s dso,comm",
           "-g fractal --no-children", "-g graph,5,count", "--no-children -s sym", "-s pid,sym,dso -g none",
           "--percent-limit 20", "--max-stack 2", "--no-children --dsos calls", "--no-children -S spin",
           "--no-children --comms calls --dsos calls --percentage relative -g none",
           "-F overhead,sym,sample -g none", "-s comm -s dso -g none",
           "-g graph,0.5 --percent-limit 20", "--percent-limit 20 -g graph,0.5",
           "-F overhead_children,overhead,sym -g none"]
WHOLE_TEXTS = ["-q --no-children -g folded", "-g folded,0,caller,count -n -t ,", "-g flat --no-children",
               "--hierarchy -n", "--hierarchy -g none -s pid,dso,sym --percent-limit 12", "--hierarchy -t , -g none",
               "-F sym,period --no-children -g none", "-F +period -g none",
               "-F overhead_children,sym --no-children -g none", "--no-children -g none -s sym --dsos calls"]


def make_calls():
    """Chains through a real program's functions. Each has a cost of its own, so that no order is left to chance."""
    chance, made = random.Random(1), programs.recording(more=perfdata.CALLCHAIN)
    places = function_addresses(workload("calls"))
    made.comm(1, 7, "calls")
    made.mmap(1, 7, BASE, 1 << 20, workload("calls"))
    for number in range(60):
        names = [*chance.choices(["spin", "heavy", "light", "recurse"], [4, 1, 1, 2], k=chance.randint(1, 4)), "main"]
        chain = (perfdata.CONTEXT_USER, *(places[name] for name in names))
        made.sample(10 + number, pid=7, ip=chain[1], period=chance.randint(10**5, 10**7), chain=chain)
    made.save()


def test_every_layout():
    make_calls()
    for options in LAYOUTS:
        same_as_perf(*options.split())
    for options in WHOLE_TEXTS:
        ours, theirs = (sorted(line for line in reader("report", "--stdio", *options.split()).stdout.split("\n")
                               if "Tip:" not in line) for reader in (perfreel, perf))
        assert ours == theirs and "spin" in "".join(ours), options


@pytest.mark.parametrize("names", ["main,light", "heavy,recurse"])
def test_chosen_functions_have_the_rows_and_trees_of_the_whole_report(names):
    make_calls()
    [(_, whole)], [(_, chosen)] = (tables(perfreel("report", "--stdio", *more).stdout) for more in ([], ["-S", names]))
    assert [(row.split(), tree) for row, tree in chosen] == [
        (row.split(), tree) for row, tree in whole if row.split()[-1] in names.split(",")] != []


@pytest.mark.parametrize("case", corpus_cases(lambda row: is_comparable(row) and int(row["samples"]) < 200))
def test_small_corpus_files(case):
    check_corpus_file(case)


@pytest.fixture
def recording():
    made = Recording(more=perfdata.CALLCHAIN)
    made.comm(1, 7, "a,b\x1b[2J")
    made.sample(2, pid=7, period=3, chain=(perfdata.CONTEXT_USER, 0x1000, 0x2000))
    made.sample(3, pid=9, chain=(perfdata.CONTEXT_USER, 0x1000))
    made.save()


@pytest.mark.parametrize("flag", ["-n", "-q", "-t;", "-Fsym", "-gfolded", "-ggraph", "--dsos=[unknown]", "--header",
                                  "--max-stack=9", "--hierarchy"])
def test_a_flag_of_perfs_layout_implies_it(recording, flag):
    assert "[.] 0x0000000000001000" in perfreel("report", flag).stdout
    assert perfreel("report", "--json", "-n").stdout.startswith("{")


def test_plain_report_keeps_its_layout_unless_it_is_called_perf(recording):
    assert "[.]" not in perfreel("report", "-g", "caller", "--children").stdout
    os.symlink(PERFREEL, "perf")
    assert run("./perf", "report").stdout == perfreel("report", "--stdio").stdout


def test_the_colour_option_takes_no_other_option_as_its_value(recording):
    for words in ("--stdio-color -n", "-n --stdio-color", "--stdio-color never -n"):
        assert perfreel("report", *words.split()).stdout == perfreel("report", "-n").stdout


def test_names_stay_text_and_in_their_column(recording):
    rows = perfreel("report", "-q", "-t", ",", "-g", "none", "--no-children", "-s", "comm").stdout.split()
    assert rows == ["75.00%", ",a.b\\x1b[2J", "25.00%", ",:9"]


def test_a_list_of_names_can_come_from_a_file(recording):
    Path("names").write_bytes(b"other\r\n[unknown]\r\n")
    assert "75.00%" in perfreel("report", "--dsos", "file://names").stdout
    assert "75.00%" not in perfreel("report", "--dsos", "other").stdout


@pytest.mark.parametrize("options, advice", [("-D", "perfreel dump"), ("--stdio -s parent", "perf report reads"),
                                             ("-g graph,0.5,address", "'address' is not"),
                                             ("--hierarchy --children", "exclude each other")])
def test_what_cannot_be_honoured_is_refused_with_advice(recording, options, advice):
    assert advice in perfreel("report", *options.split(), status=2).stderr
