"""The span stage on made-up recordings, each with one situation whose answer is known."""
import pytest

import perfdata
from harness import corpus, mkrec, perf, perfreel, perfreel_json
from spandata import (CONTEXT_SWITCH, ENABLE_ON_EXEC, PREEMPTED, SWITCH_OUT, Traced, counts, injected, latency, stored,
                      times)

CALL = "call = test:begin -> test:end"
REQUEST = "req = test:begin(id) -> test:end(id)"


def made(*hits, **options):
    recording = Traced(**options)
    for hit in hits:
        recording.hit(*hit)
    return recording


def named(*tids, **options):
    recording = Traced(**options)
    for tid in tids:
        recording.comm(0, tid, f"task{tid}")
    return recording


# Pairs


def test_two_threads_in_one_function_are_paired_by_thread():
    spans = injected(made((10, "begin", 1), (20, "begin", 2), (30, "test:end", 1), (70, "test:end", 2)), CALL)
    assert [(span.tid, span.start, span.time, span.period) for span in spans] == [(1, 10, 30, 20), (2, 20, 70, 50)]


def test_a_span_has_the_thread_cpu_and_stack_of_its_start():
    recording = Traced()
    recording.hit(10, "begin", 5, 77, cpu=3, pid=4, stack=(0xa, 0xb))
    recording.hit(20, "test:end", 9, 77, cpu=1, stack=(0xc,))
    [span] = injected(recording, REQUEST)
    assert (span.pid, span.tid, span.cpu, span.stack, span.key) == (4, 5, 3, [0xa, 0xb], 77)


def test_recursion_nests_and_a_repeated_request_does_not():
    recording = made((10, "begin"), (20, "begin"), (30, "test:end"), (50, "test:end"))
    assert times(injected(recording, CALL)) == [(10, 50), (20, 30)]
    assert times(injected(recording, "call = flat test:begin -> test:end")) == [(20, 30)]
    assert counts(latency("--span", REQUEST)) == (1, 1, 1)
    assert times(injected(recording, "req = nested test:begin(id) -> test:end(id)")) == [(10, 50), (20, 30)]


def test_an_inner_call_that_fails_the_condition_does_not_end_the_outer():
    recording = made((10, "begin", 1, 0, 9), (20, "begin", 1, 0, 1), (30, "test:end"), (50, "test:end"))
    assert times(injected(recording, "big = test:begin if size > 5 -> test:end")) == [(10, 50)]
    assert counts(latency("--span", "big = test:begin if size > 5 -> test:end")) == (1, 0, 0)


def test_conditions_pick_both_ends_from_one_event():
    recording = made(*((time, "begin", 1, 0, size) for time, size in ((10, 0), (20, 5), (30, 1), (40, 0), (45, 1))))
    assert times(injected(recording, "x = test:begin if size == 0 -> test:begin if size == 1")) == [(10, 30), (40, 45)]


def test_keys_can_be_text_and_expressions():
    recording = made((10, "begin", 1, 4, 0, b"a"), (11, "begin", 1, 4, 0, b"b"), (20, "test:end", 2, 5, 0, b"a"))
    [whole, still_open] = injected(recording, "x = test:begin(text, id + 1) -> test:end(text, id)")
    assert (whole.label, whole.period, still_open.label, still_open.open_end) == ("a", 10, "b", 1)


def test_a_reused_tid_does_not_end_the_dead_threads_span():
    recording = made((10, "begin", 7))
    recording.exit(20, 7)
    recording.fork(30, 1, 7)
    recording.hit(40, "test:end", 7)
    assert [(span.start, span.end, span.open_end) for span in injected(recording, CALL)] == [(10, 20, True)]
    assert counts(latency("--span", CALL)) == (0, 1, 1)


def test_a_request_outlives_the_thread_that_made_it():
    recording = made((10, "begin", 7, 1))
    recording.exit(20, 7)
    recording.hit(40, "test:end", 8, 1)
    [span] = injected(recording, REQUEST)
    assert (span.tid, span.time, span.period, span.is_whole) == (7, 20, 30, True)


def test_idle_tasks_of_different_cpus_are_different_threads():
    recording = Traced()
    for time, event, cpu in ((10, "begin", 0), (20, "begin", 1), (30, "test:end", 0), (50, "test:end", 1)):
        recording.hit(time, event, 0, cpu=cpu)
    assert times(injected(recording, CALL)) == [(10, 30), (20, 50)]


def test_deltas_run_to_the_next_event_of_the_kind_or_of_any():
    recording = Traced()
    for time, event, tid, cpu in ((10, "begin", 1, 0), (15, "test:end", 1, 1), (30, "begin", 2, 0),
                                  (70, "begin", 1, 0)):
        recording.hit(time, event, tid, cpu=cpu)
    assert [(span.start, span.end) for span in injected(recording, "gap = delta test:begin(@cpu)")] == [(10, 30),
                                                                                                        (30, 70)]
    assert times(injected(recording, "step = delta any(@tid)")) == [(10, 15), (15, 70)]
    assert times(injected(recording, "all = delta any()")) == [(10, 15), (15, 30), (30, 70)]
    assert times(injected(recording, "next = test:end -> any")) == [(15, 70)]


def test_min_duration_and_only_spans():
    recording = made((10, "begin"), (12, "test:end"), (20, "begin"), (2000, "test:end"))
    assert times(injected(recording, CALL, "--min-duration", "1us", "--only-spans")) == [(20, 2000)]
    assert [event["name"] for event in perfreel_json("info", "spans.data")["events"]] == ["span:call"]


# Losses


def test_no_span_is_invented_across_a_loss():
    recording = made((10, "begin"), (20, "test:end"), (30, "begin"))
    recording.lost(100_000)
    for time, event in ((100_000, "test:end"), (100_010, "begin"), (100_020, "test:end")):
        recording.hit(time, event)
    assert times(injected(recording, CALL)) == [(10, 20), (100_010, 100_020)]
    assert counts(latency("--span", CALL)) == (2, 1, 1)


def test_a_span_that_ends_elsewhere_before_the_loss_is_reported_is_not_trusted():
    recording = Traced()
    recording.hit(10, "begin", cpu=0)
    recording.hit(50_000, "test:end", cpu=1)
    recording.lost(100_000, cpu=0)
    assert times(injected(recording, CALL)) == []


def test_a_pause_in_recording_breaks_only_the_spans_around_it():
    recording = made((10, "begin"), (20, "test:end"), (30, "begin"))
    recording.lost(40, count=0, cpu=5)
    recording.hit(50, "test:end")
    assert times(injected(recording, CALL)) == [(10, 20)]


def test_a_loss_on_one_cpu_spares_the_spans_tied_to_another():
    recording = Traced()
    for cpu in (0, 1):
        recording.hit(10, "softirq_entry", 1, 1, cpu=cpu)
    recording.lost(100_000, cpu=0)
    for cpu in (0, 1):
        recording.hit(200_000, "softirq_exit", 1, 1, cpu=cpu)
    assert [span.cpu for span in injected(recording, "irq")] == [1]


def test_the_real_lossy_recording_has_no_call_that_spans_a_loss():
    path = corpus("vm/lost.data")
    lines = perf("script", "-f", "-i", path, "--ns", "--show-lost-events", "-F", "time,event").stdout.splitlines()
    kinds = ["enter" if "sys_enter" in line else "exit" if "sys_exit" in line else "lost" for line in lines]
    pairs = sum(pair == ("enter", "exit") for pair in zip(kinds, kinds[1:]))
    table = latency("--span", "syscall", path)
    assert pairs - kinds.count("lost") <= table["count"] <= pairs
    assert table["count"] + table["unmatched_starts"] == kinds.count("enter")
    assert table["count"] + table["unmatched_ends"] == kinds.count("exit")


# The scheduler


@pytest.mark.parametrize("shift", [0, 5000], ids=["host", "pid namespace"])
def test_a_wait_has_its_stack_state_and_waker_across_cpus(shift):
    recording = named(1, 2, shift=shift)
    recording.switch(10, 1, 0, "D", cpu=0, stack=(0xb10c,))
    recording.wake(50, 2, 1, cpu=1, stack=(0x3a4e,))
    recording.switch(60, 0, 1, "R", cpu=2)
    for name, start in (("offcpu", 10), ("wakeup", 50)):
        [span] = injected(recording, name)
        assert (span.tid, span.start, span.end, span.label, span.stack, span.peer) == (1, start, 60, "D", [0xb10c], 2)
        [waker] = stored("spans.data", "waker:")
        assert (waker.tid, waker.peer, waker.stack, waker.period) == (2, 1, [0x3a4e], 60 - start)
    assert times(injected(recording, "x = sched_switch(@tid) -> sched_switch(next_pid)")) == [(10, 60)]


def test_a_waker_that_has_run_another_program_since_loses_its_user_frames():
    recording = named(1, 2)
    recording.switch(10, 1, 0)
    recording.wake(20, 2, 1, cpu=1)
    recording.comm(30, 2, "other", is_exec=True)
    recording.switch(40, 0, 1, "R")
    injected(recording, "offcpu")
    assert [(waker.tid, waker.stack) for waker in stored("spans.data", "waker:")] == [(2, [])]


def test_a_task_outside_the_namespace_is_not_taken_for_the_one_with_its_number():
    recording = named(1, shift=5000)
    recording.switch(10, 1, 0)
    recording.switch(20, 0, -1, "R")
    recording.switch(30, -1, 1, "R")
    assert times(injected(recording, "offcpu")) == [(10, 30)]


def test_waits_at_the_edges_are_cut_and_marked():
    recording = named(1, 2, 3)
    recording.hit(100, "begin", 1)
    recording.switch(150, 1, 2)
    recording.fork(160, 2, 4)
    recording.switch(170, 0, 4, "R", cpu=1)
    recording.switch(180, 4, 0, "X", cpu=1)
    recording.hit(400, "begin", 2)
    spans = injected(recording, "offcpu")
    assert [(s.tid, s.period, s.open_start, s.open_end) for s in spans] == [
        (2, 50, 1, 0), (4, 10, 0, 0), (1, 250, 0, 1)]
    table = latency("--span", "offcpu")
    assert (*counts(table), table["total_ns"], table["open_ns"]) == (1, 1, 1, 10, 300)
    assert latency("spans.data") == latency("--span", "offcpu", "--where", "duration > 0")


def test_a_wake_up_of_a_running_thread_is_no_span():
    recording = named(1)
    recording.switch(10, 0, 1, "R")
    recording.wake(20, 2, 1, cpu=1)
    recording.switch(30, 1, 2, "R+")
    recording.switch(90, 2, 1)
    assert injected(recording, "wakeup") == []


def test_a_wake_up_that_overtakes_the_switch_is_one():
    recording = named(1)
    recording.wake(20, 2, 1, cpu=1)
    recording.switch(30, 1, 0, stack=(0xb10c,))
    recording.switch(40, 0, 1, "R")
    [span] = injected(recording, "wakeup")
    assert (span.start, span.end, span.stack) == (20, 40, [0xb10c])


def test_wakeup_falls_back_on_sched_wakeup():
    recording = Traced("sched:sched_switch", "sched:sched_wakeup")
    recording.wake(20, 2, 1, "sched_wakeup")
    recording.switch(45, 0, 1, "R")
    assert times(injected(recording, "wakeup")) == [(20, 45)]


def test_one_process_needs_its_switch_records_and_ignores_other_tasks():
    recording = named(1, flags=CONTEXT_SWITCH | ENABLE_ON_EXEC)
    recording.wake(5, 8, 9)
    recording.switch(10, 1, 9)
    recording.switch_record(11, 1, SWITCH_OUT)
    recording.wake(40, 9, 1)
    recording.switch_record(50, 1)
    assert [(span.tid, span.start, span.end) for span in injected(recording, "offcpu")] == [(1, 10, 50)]
    assert [(span.tid, span.start, span.end) for span in injected(recording, "wakeup")] == [(1, 40, 50)]
    assert counts(latency("--span", "wakeup")) == (1, 0, 0)


def test_switch_records_alone_give_no_stacks():
    recording = Traced("test:begin", flags=CONTEXT_SWITCH)
    recording.hit(5, "begin", 1, stack=(0xabc,))
    for time, misc in ((10, SWITCH_OUT), (50, 0), (60, SWITCH_OUT | PREEMPTED), (65, 0)):
        recording.switch_record(time, 1, misc)
    assert [(s.period, s.label, s.stack, s.approximate) for s in injected(recording, "offcpu")] == [
        (40, "blocked", [], 0), (5, "R", [], 0)]
    assert "no stacks" in perfreel("report", "--span", "offcpu").stderr


def test_unseen_returns_give_a_note_and_no_waits():
    recording = named(1)
    for time in (10, 20, 30):
        recording.switch(time, 1, 9)
    recording.hit(90, "begin", 1)
    assert injected(recording, "offcpu") == []
    assert "--switch-events" in perfreel("latency", "--span", "offcpu").stderr


@pytest.mark.parametrize("options", [["-c", "64", "-s", "300"], ["-c", "5", "-s", "900", "-r", "40", "-g", "12"],
                                     ["-c", "9", "-s", "200", "-d"]], ids=["one round", "rounds", "directory"])
def test_offcpu_and_wakeup_equal_the_generators_truth(options):
    truth = mkrec("perf.data", *options)
    expected = [(truth["off_cpu_spans"], truth["off_cpu_ns"]), (truth["wakeup_spans"], truth["wakeup_ns"])]
    perfreel("inject", "--span", "offcpu", "--span", "wakeup", "-o", "spans.data")
    piped = perfreel("cut", "-o", "-", text=False).stdout
    for arguments in (["-j", "1"], ["-j", "5"], ["spans.data"]):
        assert [(table["count"], table["total_ns"])
                for table in perfreel_json("latency", *arguments)["spans"]] == expected
    general = "rq = sched:sched_waking(pid) -> sched:sched_switch(next_pid)"
    tables = perfreel_json("latency", "--span", "offcpu", "--span", general, "-i", "-", input=piped,
                           text=False)["spans"]
    assert [(table["count"], table["total_ns"]) for table in tables] == expected


def test_inject_s_gives_perfs_samples():
    path = corpus("vm/schedstat.data")
    perf("inject", "-f", "-s", "-i", path, "-o", "perfs.data")
    perfreel("inject", "-s", "-i", path, "-o", "ours.data")

    def joined(file, event):
        text = perf("script", "-i", file, "--ns", "-F", "pid,tid,cpu,time,period,event,ip").stdout
        return sorted(block.replace(event, "").split() for block in text.split("\n\n") if event in block)
    theirs = joined("perfs.data", "sched:sched_switch:")
    assert len(theirs) > 2000 and joined("ours.data", "span:sched-stat:") == theirs
    assert joined("ours.data", "sched:sched_switch:") == []


def test_inject_s_uses_the_switches_where_the_kernel_gave_no_statistics():
    recording = named(1)
    recording.switch(10, 1, 0)
    recording.switch(60, 0, 1, "R")
    assert "switches alone" in perfreel("inject", "-s", recording.save(), "-o", "spans.data").stderr
    assert [(span.event, span.period) for span in stored("spans.data")] == [("span:offcpu", 50)]


# The other presets


@pytest.mark.parametrize("arch, names", [("x86_64", ["close", "getpid"]), ("aarch64", ["io_cancel", "umount2"]),
                                         ("i686", ["read", "mkdir"]), ("armv7l", ["read", "mkdir"]),
                                         ("s390x", ["read", "mkdir"]), ("vax", ["syscall_3", "syscall_39"])])
def test_system_calls_are_named_by_the_recordings_architecture(arch, names):
    recording = Traced(arch=arch)
    for time, number in ((10, 3), (30, 39)):
        recording.call(time, 1, number)
        recording.hit(time + 5, "sys_exit", 1, number, -2)
    assert [(span.label, span.value) for span in injected(recording, "syscall")] == [(name, -2) for name in names]


def test_a_32_bit_program_on_a_64_bit_kernel_has_its_own_numbers():
    recording = Traced()
    for pid, vdso in ((1, 0xf7f00000), (2, 0x7ffd00000000)):
        recording.mmap(0, pid, 0x400000, 0x1000, "/bin/program")
        recording.mmap(0, pid, vdso, 0x1000, "[vdso]")
        recording.call(10 * pid, pid, 3)
        recording.hit(10 * pid + 5, "sys_exit", pid, 3)
    assert [span.label for span in injected(recording, "syscall")] == ["read", "close"]


def test_the_return_of_another_call_ends_nothing():
    recording = Traced()
    recording.call(10, 1, 0)
    recording.hit(20, "sys_exit", 1, 1)
    assert counts(latency("--span", "syscall", recording.save())) == (0, 1, 1)


def test_interrupts_nest_inside_each_other_and_inside_a_system_call():
    recording = Traced()
    recording.call(10, 1, 0)
    for hit in ((20, "softirq_entry", 1, 3), (25, "handler_entry", 1, 3, b"eth0"), (27, "handler_exit", 1, 3),
                (40, "softirq_exit", 1, 3), (50, "sys_exit", 1, 0)):
        recording.hit(*hit)
    assert [(span.label, span.period) for span in injected(recording, "irq", "--span", "syscall")] == [
        ("eth0", 2), ("softirq:NET_RX", 20), ("read", 40)]


def test_a_block_request_belongs_to_the_thread_that_asked_for_it():
    recording = Traced()
    recording.hit(10, "getrq", 7, 1, 800, 8, stack=(0xa5,))
    recording.hit(20, "rq_issue", 99, 1, 800, 8, 4096, b"WS")
    recording.hit(22, "rq_issue", 99, 1, 0, 0, 0, b"FF")
    recording.hit(23, "rq_issue", 99, 1, 0, 8, 4096, b"R")
    recording.hit(50, "rq_complete", 0, 1, 800, 8, cpu=3)
    recording.hit(60, "rq_complete", 0, 1, 2**64 - 1, 0)
    recording.hit(70, "rq_complete", 0, 1, 0, 8)
    spans = injected(recording, "block")
    assert [(span.tid, span.label, span.period, span.value) for span in spans] == [
        (7, "WS", 30, 4096), (99, "FF", 38, 0), (99, "R", 47, 4096)]
    assert spans[0].stack == [0xa5]


# Maps, ranges and stored spans


def replaced_meanwhile(filler=0):
    recording = named(1)
    recording.mmap(0, 1, 0x1000, 0x1000, "/lib/old.so")
    recording.hit(10, "begin", stack=(0x1100,))
    recording.mmap(15, 1, 0x9000, 0x1000, "/lib/elsewhere.so")
    recording.mmap(16, 1, 0x1000, 0x1000, "/lib/old.so")
    recording.mmap(20, 1, 0x1000, 0x1000, "/lib/new.so")
    recording.hit(25, "softirq_entry", stack=[0x1100] * 8000)
    recording.records += recording.records[-1:] * filler
    recording.hit(50, "test:end", stack=(0x1100,))
    return recording


def test_a_span_whose_maps_change_is_written_whole_before_the_change():
    [span] = injected(replaced_meanwhile(), CALL)
    assert (span.time, span.period, span.is_whole) == (20, 40, True)
    seen = perf("script", "-i", "spans.data", "-G", "-F", "event,ip,dso").stdout
    assert [line.split()[-1] for line in seen.splitlines() if "span:" in line] == ["(/lib/old.so)"]
    [event] = perfreel_json("report", "--span", CALL, "--event", "span:call")["events"]
    assert [(row["dso"], row["period"]) for row in event["rows"]] == [("old.so", 40)]


def test_if_too_much_follows_the_change_the_rest_has_no_user_frames():
    spans = injected(replaced_meanwhile(filler=600), CALL)
    assert [(span.time, span.period, span.stack) for span in spans] == [(20, 10, [0x1100]), (50, 30, [])]
    table = latency("spans.data")
    assert (*counts(table), table["total_ns"]) == (1, 0, 0, 40)


@pytest.mark.parametrize("source", ["perf.data", "spans.data"], ids=["computed", "stored"])
def test_a_time_range_cuts_the_spans_that_reach_into_it(source):
    hits = [(1000 * time, event, tid) for tid,
            (start, end) in enumerate([(1, 2), (2, 4), (3, 9), (4, 5), (5, 6), (7, 8)], 1)
            for time, event in ((start, "begin"), (end, "test:end"))]
    injected(made(*sorted(hits)), CALL)
    perfreel("inject", "--span", CALL, "--time", "0.0000035,0.000006", "-i", source, "-o", "part.data")
    assert sorted((span.tid, span.period, span.open_end) for span in stored("part.data")) == [
        (2, 500, 0), (3, 2500, 1), (4, 1000, 0), (5, 1000, 1)]


@pytest.mark.parametrize("end, period", [(45, 15), (60, 20)])
def test_a_time_range_finds_a_stored_span_that_is_stamped_before_it(end, period):
    injected(replaced_meanwhile(), CALL)
    stretch = ("--time", f"0.000000030,0.0000000{end}")
    perfreel("cut", *stretch, "-i", "spans.data", "-o", "part.data")
    assert [(span.time, span.period, span.stack) for span in stored("part.data")] == [(30, period, [])]
    assert latency("--span", CALL, *stretch, "spans.data") == latency("--span", CALL, *stretch, "perf.data")


def test_stored_spans_are_used_and_not_computed_again():
    injected(made((10, "begin"), (30, "test:end")), CALL)
    perfreel("inject", "--span", CALL, "-i", "spans.data", "-o", "again.data")
    assert len(stored("again.data")) == 1
    assert latency("--span", "call", "again.data")["total_ns"] == 20
    refusal = perfreel("latency", "--span", "call = test:end -> test:begin", "spans.data", status=2).stderr
    assert "another definition" in refusal


def test_spans_cross_the_files_of_one_recording_but_not_a_gap_between_them():
    made((1000, "begin", 1), (2500, "begin", 2), (3500, "test:end", 2), (4500, "test:end", 1)).save()
    perfreel("cut", "-o", "whole.data")
    for name, stretch in (("a", ",0.000002"), ("b", "0.000002,0.000003"), ("c", "0.000003,")):
        perfreel("cut", "-i", "whole.data", "--time", stretch, "-o", name)
    assert latency("--span", CALL, "a", "b", "c")["total_ns"] == 4500
    assert counts(latency("--span", CALL, "a", "c")) == (0, 1, 2)


def test_separate_recordings_do_not_end_each_others_spans():
    made((10, "begin"), (15, "softirq_entry")).save("one.data")
    made((20, "test:end")).save("other.data")
    assert counts(latency("--span", CALL, "one.data", "other.data")) == (0, 1, 1)


def test_a_recording_of_one_event_without_ids_can_be_injected():
    path = corpus("quipper/perf.data.singleprocess-3.8")
    perfreel("inject", "--span", "step = delta any(@tid)", "-i", path, "-o", "spans.data")
    lines = [line.split()
             for line in perf("script", "-i", "spans.data", "--ns", "-F", "time,period,event").stdout.splitlines()]
    moments = [int(time.strip(":").replace(".", "")) for time, _, event in lines if event != "span:step:"]
    assert len(moments) > 5
    assert [int(period) for _, period, event in lines if event == "span:step:"] == [
        later - earlier for earlier, later in zip(moments, moments[1:])]


def test_spans_of_a_big_endian_recording_are_read_by_perf():
    path = corpus("vm/s390x.data")
    perfreel("inject", "--span", "offcpu", "-i", path, "-o", "spans.data")
    table = latency("--span", "offcpu", path)
    lines = perf("script", "-i", "spans.data", "-F", "period,event").stdout.splitlines()
    assert table["count"] > 100
    assert sum(int(line.split()[0]) for line in lines if "span:" in line) == table["total_ns"] + table["open_ns"]
    assert latency("spans.data")["total_ns"] == table["total_ns"]


# Mistakes


@pytest.mark.parametrize("definition, message", [
    ("ofcpu", "did you mean offcpu?"),
    ("test:begin -> test:end", "test>>>:begin"),
    ("x = test:begin", "expected '->'"),
    ("x = test:begin ->", "->>>>"),
    ("x = test:begin(id -> test:end", "(id >>>->"),
    ("x = test:begin(id, size) -> test:end(id)", "-> >>>test:end(id)"),
    ("x = test:begin if -> test:end", "if >>>->"),
    ("x = test:begin -> test:end junk", ">>>junk"),
    ("x = any -> test:end", "= >>>any"),
    ("x = 'test:begin -> test:end", "not closed"),
    ("x = test:begin(sise) -> test:end(size)", "sise"),
    ("x = test:begin(text) -> test:end(id)", "never be equal"),
    ("x = delta test:begin(1, 2, 3, 4, 5)", "at most 4"),
    ("", "expected a preset"),
])
def test_a_wrong_definition_is_pointed_at(definition, message):
    lines = perfreel("latency", "--span", definition, Traced().save(), status=2).stderr.splitlines()
    if lines[-1].endswith("^"):
        place = len(lines.pop()) - 1
        lines[-1] = lines[-1][:place] + ">>>" + lines[-1][place:]
    assert message in "".join(lines)


@pytest.mark.parametrize("span, event", [("offcpu", "sched:sched_switch"), ("syscall", "raw_syscalls:sys_enter"),
                                         ("block", "block:block_rq_issue"), ("irq", "irq:irq_handler_entry"),
                                         (REQUEST, "test:begin")])
def test_a_missing_event_is_named_with_the_command_that_records_it(span, event, tmp_path):
    message = perfreel("inject", "--span", span, perfdata.Recording().save(), "-o", "out.data", status=1).stderr
    assert f"lacks {event}" in message and "perfreel record" in message and span in message
    assert not (tmp_path / "out.data").exists()


def test_one_command_without_switch_records_is_refused():
    path = Traced(flags=ENABLE_ON_EXEC).save()
    assert "--switch-events" in perfreel("latency", "--span", "offcpu", path, status=1).stderr
    assert "--switch-events" in perfreel("timehist", path, status=1).stderr
