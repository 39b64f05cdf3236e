"""What spans and triggers cover with cgroups, --exclude-perf and real-time threads."""
import re
from pathlib import Path

import pytest

from harness import perfreel
from spandata import latency, stored

MS = 1_000_000
MONITOR = Path(__file__).parents[2] / "packaging" / "scheduler-monitor.conf"


def snapshots():
    return sorted(Path().glob("perf.data.2*"))


@pytest.mark.parametrize("span", ["offcpu", "wakeup", "cpu-wait",
                                  "x = sched:sched_waking(pid) -> sched:sched_switch(next_pid)"])
def test_a_cgroups_spans_are_its_own_tasks(guest, span):
    guest.run(f"""
        grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup
        group=$(awk '/cgroup2/ {{ print $2; exit }}' /proc/mounts)/spans
        mkdir -p $group
        echo "echo \\$\\$ > $group/cgroup.procs; exec waits relay" > inside
        perfreel record -N -e cpu-clock -G spans --call-graph fp --span '{span}' -- \
            sh -c 'waits ticks > /dev/null & sh inside > threads; wait'
        rmdir $group
    """)
    threads = {int(tid) for tid in re.findall(r"(?:taker|giver) (\d+)", Path("threads").read_text())}
    assert len(stored("perf.data")) >= 20 and {span.key for span in stored("perf.data")} == threads


def test_leaving_out_the_recorder_makes_no_spinning_task_wait(guest):
    guest.run("""
        taskset 2 perfreel record -N -a -e cpu-clock --call-graph fp --exclude-perf --window 10s --no-socket \
            --trigger 'offcpu > 1s if @comm == "wakers"' -- sh -c 'echo $PPID > recorder; exec wakers spin 3'
    """)
    recorder = Path("recorder").read_text().strip()
    assert snapshots() == [] and latency("--span", "offcpu", "--comm", "wakers")["count"] >= 3
    assert recorder not in perfreel("script", "-G", "-F", "pid", "--event", "span:offcpu,sched:*").stdout.split()


@pytest.mark.parametrize("how", ["preempted", "new"])
def test_the_monitor_fires_for_a_thread_that_was_never_woken(guest, how):
    settings = dict(re.findall(r"^(run|trigger) = (.*)", MONITOR.read_text(), re.M))
    guest.run(f"""
        perfreel record -N {settings["run"]} --window 5s --no-socket \
            --trigger '{settings["trigger"]} if @comm == "wakers"' -- wakers {how} > threads
    """)
    victim = int(Path("threads").read_text().split()[1])
    [snapshot] = snapshots()
    assert max(span.period for span in stored(snapshot) if span.tid == victim) > 390 * MS
    lines = perfreel("timehist", "--no-call-graph", "--tid", str(victim)).stdout
    assert max(map(float, re.findall(r"\] +[\d.]+ +([\d.]+) +[\d.]+ *$", lines, re.M))) > 390
