"""script's choice of samples and frames, against perf's."""
import pytest

from harness import need_recording, perf, perfreel, workload
from script_text import perf_6_1

SWITCHES = ("--switch-on", "syscalls:sys_enter_execve", "--switch-off", "sched:sched_process_exit")


@pytest.mark.parametrize("options", [
    ("--dsos", "calls"), ("-S", "spin,main"), ("--symbols", "spin", "--dsos", "libc.so.6"),
    ("--stop-bt", "heavy,light"),
    SWITCHES, SWITCHES[:2], (*SWITCHES, "--show-on-off-events"), ("-F", "+flags,+ipc", "-v"),
])
def test_the_same_samples_and_frames_as_in_perf(options):
    need_recording()
    perf("record", "-N", "-g", "-e", "cpu-clock/freq=500/u,syscalls:sys_enter_execve,sched:sched_process_exit",
         "--", "sh", "-c", f"timeout 0.05 {workload('calls')}; timeout 0.05 {workload('calls')}; true")
    fields = ("-F", "comm,tid,time,event,ip,dso")
    ours = perfreel("script", *fields, *options).stdout
    assert ours == perf_6_1(*fields, *options)
    everything = perfreel("script", "-GF", "event").stdout.split()
    until_exit = everything[:everything.index("sched:sched_process_exit:")]
    assert perfreel("script", "-GF", "event", *SWITCHES[2:]).stdout.split() == until_exit  # perf never stays off.


def test_stack_dumps_show_inlined_frames_unasked():
    need_recording()
    perf("record", "-N", "-e", "cpu-clock", "-F", 500, "--call-graph", "dwarf", workload("nested"))
    assert " inner+" in perf("script").stdout and " inner+" in perfreel("script").stdout
    assert " inner+" not in perfreel("script", "--no-inline").stdout
    assert "/tests/workloads/nested.c:" in perfreel("script", "-F", "+srcline", "--full-source-path").stdout
    assert "no event 'nap'" in perfreel("script", "--switch-on", "nap", status=2).stderr
