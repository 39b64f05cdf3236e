"""script, against stock perf and against recordings with known content."""
import re
import select
import signal
import subprocess

import pytest

import perfdata
from harness import PERFREEL, corpus, corpus_cases, mkrec, need_recording, peer, perf, perfreel, run, workload
from script_text import check_against_perf, is_small, perf_6_1

SHOW_ALL = [f"--show-{kind}-events" for kind in ("task", "mmap", "switch", "lost", "namespace", "cgroup")]


def lines(text):
    """perf cannot name some PLT entries."""
    return re.sub(r"\S*@plt", "@plt", text).split("\n")


def assert_same(ours, theirs):
    """A plain comparison of megabytes would take pytest minutes to explain."""
    for number, (mine, other) in enumerate(zip(ours, theirs)):
        assert mine == other, f"line {number + 1}"
    assert len(ours) == len(theirs) > 1


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    path = tmp_path_factory.mktemp("script") / "perf.data"
    mkrec(path, "-c", "8", "-s", "40", "-r", "10", "-g", "6")
    return path


def function_edges(perfs_text):
    """The addresses that start a function or lie in none. We name such a return address by the call before it."""
    return set(re.findall(r"^\t +(\w+) (?:\S+\+0x0|\[unknown\]) ", perfs_text, re.M))


def assert_same_within_functions(ours, theirs, edges):
    def cut(frame):
        return frame[1] if frame[2] in edges else frame[0]
    assert_same(*(lines(re.sub(r"^(\t +(\w+)) .*", cut, text, flags=re.M)) for text in (ours, theirs)))


@pytest.fixture(scope="module")
def edges(synthetic):
    return function_edges(perf_6_1("-i", synthetic))


@pytest.mark.parametrize("options", [
    "", "--ns", "-G", "--deltatime -G", "--reltime -G --ns", "-L -G", "--max-stack 3", "-F comm,pid,tid,cpu,time,event",
    "-F tid,ip", "-F pid,time,ip,sym", "-F -cpu,-time", "-F +pid", "-F +pid,+ip,+sym",
    "-F +period,+misc -G", "-F sw:comm,ip,sym,dso",
    "-F trace:time,trace -F sw:tid", "--show-task-events --show-mmap-events",
])
def test_text_is_perfs_byte_for_byte(synthetic, edges, options):
    theirs = perf_6_1("-i", synthetic, *options.split())
    assert_same_within_functions(perfreel("script", synthetic, *options.split()).stdout, theirs, edges)


def test_the_newest_perfs_style(synthetic):
    theirs = run(peer("perf-new"), "script", "--no-inline", "-i", synthetic).stdout
    ours = perfreel("script", synthetic, "--perf-style", "7.2").stdout
    assert_same_within_functions(ours, theirs, function_edges(theirs))


def test_text_is_the_same_on_any_number_of_threads():
    mkrec("perf.data", "-c", "16", "-s", "300", "-g", "8")
    texts = {perfreel("script", "--deltatime", "--ns", "-j", threads).stdout for threads in (1, 2, 7)}
    assert len(texts) == 1 and len(texts.pop()) > 10_000_000


@pytest.mark.parametrize("recorded, options", [
    ("-e cpu-clock -g --switch-events --namespaces --all-cgroups --sample-cpu", SHOW_ALL),
    ("-e cpu-clock -k mono", ["-F", "+tod,+misc", "--deltatime", "--show-task-events"]),
    ("-e {cpu-clock,task-clock,page-faults}:S", []),
    ("-e page-faults -c 10 -d -W --phys-data --code-page-size --user-regs",
     ["-F", "addr,data_src,weight,phys_addr,code_page_size,uregs"]),
    ("-e sched:sched_switch,sched:sched_process_exec,raw_syscalls:*,kmem:mm_page_free", []),
])
def test_real_recordings_print_as_in_perf(recorded, options):
    need_recording()
    perf("record", "-N", "-o", "perf.data", *recorded.split(), workload("nested"))
    options = [*options, "-F", "-symoff,-sym"] if "-F" not in options else options  # Aliases can have either name.
    without_functions = re.compile(r"(\S+\+0x\w+|\[unknown\]) \(")
    assert_same(lines(without_functions.sub("(", perfreel("script", *options).stdout)),
                lines(without_functions.sub("(", perf_6_1(*options))))


@pytest.mark.parametrize("name, options", [
    ("vm/sched.data", []), ("vm/lost.data", ["--show-lost-events"]),
    ("quipper/perf.data.ctx_switch_namespaces-4.14", [*SHOW_ALL, "-F", "-ip"]),
    ("quipper/perf.data.branch_stack_hw_index", ["-F", "ip,brstack"]),
    ("quipper/perf.data.branch-4.14", ["-F", "brstack,dso"]), ("autofdo/test.lbr", ["-F", "pid,brstack"]),
    ("quipper/perf.data.branch_stack_hw_index", ["-F", "brstackoff"]),
    ("quipper/perf.data.branch_stack_hw_index", ["-F", "brstacksym"]),
])
def test_payloads_branches_and_other_records_of_the_corpus(name, options):
    assert_same(lines(perfreel("script", corpus(name), *options).stdout), lines(perf_6_1("-i", corpus(name), *options)))


@pytest.mark.parametrize("case", corpus_cases(is_small))
def test_the_small_files_of_the_corpus_agree_with_perf(case):
    check_against_perf(case)


def test_each_counter_that_moved_is_a_sample_of_its_own():
    recording = perfdata.Recording(("leader", "member"), more=perfdata.READ, read_format=12)
    recording.sample(1000, read=(2, 100, 1, 7, 2))
    recording.sample(2000, read=(2, 250, 1, 7, 2))
    recording.sample(3000, read=(2, 300, 1, 9, 2))
    recording.save()

    def shown(*options):
        return perfreel("script", "-F", "period,event", *options).stdout.replace(":", "").split()
    assert shown() == "100 leader 7 member 150 leader 50 leader 2 member".split()
    assert shown("--event", "member", "--time", "0.000002,") == ["2", "member"]


def test_inlined_frames_and_source_lines_come_on_request():
    need_recording()
    perf("record", "-N", "-o", "perf.data", "-e", "cpu-clock", "-g", workload("nested"))
    assert "inner" not in perfreel("script").stdout
    assert re.search(r" inner\+0x\w+ \(inlined\)\n\t +\w+ outer\+0x\w+ \(/.*/nested\)\n",
                     perfreel("script", "--inline").stdout)
    with_lines = perfreel("script", "--inline", "-F", "ip,sym,srcline").stdout
    assert re.search(r" inner\n  nested.c:1[01] \(inlined\)\n\t +\w+ outer\n  nested.c:17\n", with_lines)
    assert re.search(r" inner \(inlined\)\n\t +\w+ outer\n\n",
                     perfreel("script", "--inline", "-F", "ip,sym", "--max-stack", 1).stdout)
    assert "% inner (inlined);outer\n" in perfreel("report", "--inline", "-gfolded,callee", "--max-stack", 1).stdout


def test_a_span_keeps_its_weight_in_a_flame_graph():
    mkrec("perf.data", "-c", "4", "-s", "20", "-g", "3")
    options = ["--span", "offcpu", "--event", "offcpu"]
    # This is how stackcollapse-perf.pl finds a period.
    periods = re.findall(r":\s*(\d+)\s+span:offcpu:[ ]*$", perfreel("script", *options).stdout, re.MULTILINE)
    details = perfreel("script", *options, "-G").stdout.splitlines()
    assert len(periods) == len(details) > 50
    assert all(" state=S" in line for line in details if "open" not in line)
    longest = [line for line in details if int(line.split()[4]) > 300000]
    assert perfreel("script", *options, "-G", "--where", "@period > 300us && start > 0").stdout.splitlines() == longest
    assert 0 < len(longest) < len(details)


def test_a_pipe_is_printed_while_it_is_open():
    recording = perfdata.Recording()
    for number in range(1, 20):
        recording.sample(number * 1000)
        recording.round()
    with subprocess.Popen([PERFREEL, "script", "-i", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        script.stdin.write(recording.as_pipe())
        script.stdin.flush()
        is_early = select.select([script.stdout], [], [], 60)[0]
        assert len(script.communicate()[0].splitlines()) == 19 and is_early


def test_a_reader_that_leaves_ends_it_quietly(synthetic):
    with subprocess.Popen([PERFREEL, "script", synthetic], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as script:
        script.stdout.close()
        assert (script.stderr.read(), script.wait()) == (b"", -signal.SIGPIPE)


def test_output_goes_to_a_file_but_never_over_the_input(synthetic):
    perfreel("script", synthetic, "-o", "text")
    assert open("text").read() == perfreel("script", synthetic).stdout
    assert "also an input" in perfreel("script", synthetic, "-o", synthetic, status=1).stderr
    assert "No space left" in perfreel("script", synthetic, "-o", "/dev/full", status=1).stderr


def test_a_stack_larger_than_a_threads_buffer_stays_in_order():
    recording = perfdata.Recording(more=perfdata.CALLCHAIN)
    recording.mmap(0, 1, 0x1000, 0x10000, "/" + "x" * 3000)
    for time in range(1, 9):
        recording.sample(time * 1000, chain=[perfdata.CONTEXT_USER] + [0x1000 + time] * 2000)
    text = perfreel("script", recording.save(), "-j", "4", "-F", "ip,dso").stdout
    assert [int(word) for word in text.split()[::2]] == [time for time in range(1, 9) for _ in range(2000)]


def test_names_stay_text():
    recording = perfdata.Recording(("ev\x1b",))
    recording.comm(1, 1, "a\nb")
    recording.mmap(2, 1, 0x1000, 0x1000, "/\x1b]0;title\x07")
    recording.sample(3)
    text = perfreel("script", recording.save(), "--show-mmap-events", "--show-task-events", "--header").stdout
    assert not re.search("[\x00-\x09\x0b-\x1f]", text)
    assert re.search(r"a\\x0ab +1 .* ev\\x1b: +1000 \[unknown\] \(/\\x1b]0;title\\x07\)", text)


def test_the_header_has_perfs_lines():
    name = corpus("vm/sched.data")
    ours = perfreel("script", name, "--header-only").stdout.splitlines()
    theirs = perf_6_1("-i", name, "--header-only").splitlines()
    assert len(ours) > 15 and all(line.startswith("#") for line in ours)
    assert {line.split(" : ")[0] for line in ours if line not in theirs} == {"# event", "# cmdline"}


@pytest.mark.parametrize("options, status, message", [
    ("-F perod", 2, "try period"), ("-F comm,+pid", 2, "either"), ("-F hv:ip", 2, "none of hw"),
    ("--reltime --deltatime", 2, "exclude"), ("-F +brstack", 1, "not recorded"), ("-F +tod", 1, "-k mono"),
])
def test_impossible_fields_are_refused(synthetic, options, status, message):
    assert message in perfreel("script", synthetic, *options.split(), status=status).stderr
