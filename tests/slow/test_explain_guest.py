"""Causes that need a kernel of their own: CPU quotas, a frozen cgroup and a busy disk."""
from pathlib import Path

import pytest

from planted import explain

QUOTAS = {
    1: ("mount -t cgroup -o cpu none /groups", "echo 20000 > /groups/limited/cpu.cfs_quota_us", ""),
    2: ("mount -t cgroup2 none /groups; echo +cpu > /groups/cgroup.subtree_control",
        "echo 20000 100000 > /groups/limited/cpu.max", "echo -cpu > /groups/cgroup.subtree_control"),
}
SPIN = "sh -c 'while :; do :; done'"


@pytest.mark.parametrize("version, has_neighbour", [(2, False), (2, True), (1, True)])
def test_a_quota_is_named_and_not_the_neighbour_that_ran_meanwhile(guest, version, has_neighbour):
    mount, limit, undo = QUOTAS[version]
    guest.run(f"""
        mkdir -p /groups; {mount}; mkdir /groups/limited; {limit}
        taskset 2 {SPIN if has_neighbour else "sleep 1000"} & neighbour=$!
        taskset 2 {SPIN} & pid=$!
        echo $pid > /groups/limited/cgroup.procs
        perfreel explain --attach $pid --for 3s --keep perf.data > text
        echo $pid > pid; kill $pid $neighbour; wait; rmdir /groups/limited
        {undo}
        umount /groups
    """)
    if version == 1:
        guest.close()  # The controller stays bound to version 1 until the next boot.
    [case] = explain("perf.data", "--tid", int(Path("pid").read_text()))
    throttled = sum(cause["ns"] for cause in case["causes"] if cause["kind"] == "throttled")
    assert (case["causes"][0]["kind"], case["causes"][0]["cgroup"]) == ("throttled", "/limited"), case["summary"]
    assert 0.25 < throttled / case["duration_ns"] < 0.95
    assert "throttled by the CPU quota of cgroup /limited" in Path("text").read_text().splitlines()[0]


def test_a_frozen_cgroup_is_stopped(guest):
    text = guest.run(f"""
        mkdir /sys/fs/cgroup/job/cold; {SPIN} & pid=$!
        echo $pid > /sys/fs/cgroup/job/cold/cgroup.procs; echo 1 > /sys/fs/cgroup/job/cold/cgroup.freeze; sleep 1
        perfreel explain --attach $pid --for 1s
        kill -9 $pid; wait; sleep 1; rmdir /sys/fs/cgroup/job/cold
    """).stdout
    assert "it was frozen" in text.splitlines()[0] and " stopped " in text


def test_a_busy_disk_is_named_with_who_else_used_it(guest):
    guest.run("""
        sh -c 'while :; do dd if=/dev/zero of=/dev/vda bs=32M count=8 oflag=direct; done' 2> /dev/null & writer=$!
        perfreel record -N --explain --span block -a --call-graph fp -- sh -c \
            'echo $$ > pid; exec dd if=/dev/vda of=/dev/null bs=16M count=32 iflag=direct'
        kill $writer
    """)
    reader = int(Path("pid").read_text())
    [case] = explain("perf.data", "--tid", reader)
    cause = next(cause for cause in case["causes"] if cause["kind"] not in ("running", "cpu-wait"))
    assert (cause["kind"], cause["tid"]) == ("disk", reader) and cause["device"] in ("vda", "254:0"), case["summary"]
    assert cause["device_users"][0]["comm"] == "dd" and cause["device_users"][0]["tid"] != reader
