"""Notes about waits that need a kernel of their own: throttled and frozen cgroups, and a disk."""
import pytest

from spandata import stored
from waitdata import notes, samples, thread_ids

CGROUPS = {
    1: ("mount -t cgroup -o cpu,freezer none /groups", "echo 20000 > /groups/limited/cpu.cfs_quota_us",
        "echo {} > /groups/limited/freezer.state", "FROZEN", "THAWED"),
    2: ("mount -t cgroup2 none /groups; echo +cpu > /groups/cgroup.subtree_control",
        "echo 20000 100000 > /groups/limited/cpu.max", "echo {} > /groups/limited/cgroup.freeze", 1, 0),
}


@pytest.mark.parametrize("version", [2, 1])
def test_throttling_and_freezing_are_noted(guest, version):
    mount, limit, set_state, frozen, thawed = CGROUPS[version]
    guest.run(f"""
        mkdir -p /groups; {mount}; mkdir -p /groups/limited/inner; {limit}
        ip link set lo up
        stuck 600000 spinning > log & pid=$!
        wait_for grep -q spinning log
        echo $pid > pid; echo $pid > /groups/limited/inner/cgroup.procs
        cp /groups/limited/cpu.stat before
        perfreel record -N --explain -p $pid --duration 6s
        cp /groups/limited/cpu.stat after
        {set_state.format(frozen)}; sleep 1
        perfreel record -N --explain -p $pid --duration 100ms -o frozen.data
        {set_state.format(thawed)}; kill $pid; wait
        rmdir /groups/limited/inner /groups/limited
        [ {version} = 1 ] || echo -cpu > /groups/cgroup.subtree_control
        umount /groups
    """)
    throttled = samples("perf.data", "perfreel:throttle")
    assert {(note.pid, note.fields["cgroup"], note.fields["quota"]) for note in throttled} == {
        (int(open("pid").read()), "/limited", "20000000")}
    before, after = (int(dict(line.split() for line in open(name))["nr_throttled"]) for name in ("before", "after"))
    assert 10 <= sum(int(note.fields["periods"]) for note in throttled) <= after - before
    assert {(note.fields["kind"], note.fields.get("frozen")) for note in notes("frozen.data")} == {("stopped", "1")}


def test_a_wait_for_a_disk_names_its_device(guest):
    guest.run("""
        mkdir -p /groups; mount -t cgroup2 none /groups; echo +io > /groups/cgroup.subtree_control
        mkdir /groups/slow; echo "$(cat /sys/block/vda/dev) riops=2" > /groups/slow/io.max
        perfreel record -N --explain -- sh -c 'echo $$ > /groups/slow/cgroup.procs
            exec dd if=/dev/vda of=/dev/null bs=4096 count=8 iflag=direct'
        rmdir /groups/slow; umount /groups
    """)
    waits = [note.fields for note in notes() if note.fields.get("path") == "/dev/vda"]
    assert waits and {(fields["kind"], fields["device"]) for fields in waits} == {("disk", "vda")}


def test_a_cgroups_threads_are_read_and_no_others_unless_all_are_recorded(guest):
    guest.run("""
        ip link set lo up
        mkdir /sys/fs/cgroup/job/target elsewhere
        sh -c 'echo $$ > /sys/fs/cgroup/job/target/cgroup.procs; exec stuck 600000 on_mutex guilty' > log & inside=$!
        (cd elsewhere; exec stuck 600000 on_flock guilty > log) & outside=$!
        wait_for grep -q on_mutex log; wait_for grep -q on_flock elsewhere/log; sleep 1
        record_until() {
            file=$1 count=$2 threads=$3; shift 3
            perfreel record -N --explain --span stall -o $file "$@" & recorder=$!
            until [ $(perfreel script -i $file --event perfreel:wait -G -F comm 2>/dev/null | sort -u |
                      grep -cE $threads) = $count ]; do sleep 2; done
            kill $recorder; wait $recorder
        }
        record_until perf.data 5 'stuck|partner|holder|on_mutex|guilty' -G job/target
        record_until all.data 2 'on_mutex|on_flock' -a
        kill $inside $outside; wait; sleep 1; rmdir /sys/fs/cgroup/job/target
    """, timeout=400)
    inside, outside = (thread_ids(open(name).read()) for name in ("log", "elsewhere/log"))
    assert {note.tid for note in notes()} == set(inside.values())

    def locked(path):
        return {span.tid for span in stored(path) if span.label == "lock" and span.open_end}
    assert locked("perf.data") == {inside["on_mutex"]}
    assert locked("all.data") & {*inside.values(), *outside.values()} == {inside["on_mutex"], outside["on_flock"]}
