"""CPU hotplug, permissions, cgroups and kprobes, on Debian's kernel in the QEMU guest."""
import json
import re
from pathlib import Path

import pytest

from harness import perf
from sampled import count_by, samples

CALL = "syscalls:sys_enter_getppid"
KPROBE = "kprobe:__x64_sys_getppid"
EXEC = "kprobe:__x64_sys_execve"
SWITCH = 'cpu() { echo $2 >/sys/devices/system/cpu/cpu$1/online; }\n'


def hops(path="perf.data"):
    return [row for row in samples(path) if row.comm == "hopper"]


def record_script(guest, options, script, before=""):
    """The script is the recorded command, and can read the recorder's messages in the file `log`."""
    Path("inner").write_text(SWITCH + script)
    guest.run(f"{SWITCH}{before}\nperfreel record -N -m 256K {options} -- sh -e inner 2>log || {{ cat log; false; }}",
              files=["inner"])
    return Path("log").read_text()


@pytest.mark.parametrize("options", [f"-a -e {CALL}", f"-e {KPROBE}"])
def test_a_cpu_is_recorded_again_when_it_returns(guest, options):
    log = record_script(guest, options, """
        hopper 10 2 3
        cpu 3 0
        wait_for grep 'CPU 3 went offline' log
        hopper 100 2
        cpu 3 1; cpu 5 1
        wait_for grep 'CPU 3 is back' log
        wait_for grep 'CPU 5 is back' log
        hopper 1000 3 5
    """, before="cpu 5 0")
    assert count_by("cpu", hops()) == {2: 110, 3: 1010, 5: 1000}
    assert log.count("is back") == 2


def test_a_cpu_that_leaves_and_returns_unseen_is_reopened(guest):
    record_script(guest, f"-a -e {{{CALL},syscalls:sys_exit_getppid}}:S", """
        hopper 10 4
        kill -STOP $PPID; cpu 4 0; cpu 4 1; kill -CONT $PPID
        wait_for grep 'CPU 4 is back' log
        hopper 100 4
    """)
    # The counter starts again with the new descriptor, which must not show as a step.
    assert count_by("period", [row for row in hops() if row.event == CALL]) == {1: 110}


def test_a_task_is_followed_to_a_cpu_that_was_offline(guest):
    record_script(guest, f"-e {CALL}", "cpu 6 1; hopper 10 6; cpu 6 0; cpu 6 1; hopper 100 6 7", before="cpu 6 0")
    assert count_by("cpu", hops()) == {6: 110, 7: 100}


def test_chosen_cpus_name_a_program_that_started_elsewhere(guest):
    record_script(guest, f"-C 1,6-7 -e {CALL}", "taskset -c 0 hopper 10 0 1 2 6 7")
    assert count_by("cpu", hops()) == {1: 10, 6: 10, 7: 10}
    assert all("getppid" in row.symbol for row in hops())


def test_a_cgroup_keeps_its_own_tasks(guest):
    record_script(guest, f"-G job/inner -e {CALL}", """
        hopper 10 1
        sh -c 'echo 0 >/sys/fs/cgroup/job/inner/cgroup.procs; exec hopper 100 2'
    """, before="mkdir -p /sys/fs/cgroup/job/inner")
    assert count_by("cpu", hops()) == {2: 100}


def test_kprobes_follow_the_target_and_leave_nothing(guest):
    guest.run(f"""
        mount -t debugfs none /sys/kernel/debug
        sleep 600 | probed forever >/dev/null &
        perfreel record -N -m 256K -e {KPROBE},kretprobe:__x64_sys_getppid,{EXEC} -- probed 20
        perfreel record -N -m 256K -o killed.data -e {KPROBE} -- sh -c \\
            'cat /sys/kernel/debug/kprobes/list >during; kill -KILL $PPID' || true
        cat /sys/kernel/debug/kprobes/list >after
        perfreel record -e kprobe:no_such_function -- true 2>refusal || true
        cat /sys/kernel/debug/kprobes/list >swept
        umount /sys/kernel/debug
        perfreel list --raw-dump 'kprobe:__x64_sys_getpp*' >listed
    """)
    rows = samples()
    assert count_by("event", rows) == {KPROBE: 100, "kretprobe:__x64_sys_getppid": 100, EXEC: 1}
    assert list(count_by("tid", rows).values()) == [40, 40, 40, 40, 41]
    assert "getppid" in Path("during").read_text() and "DISABLED" not in Path("during").read_text()
    assert "DISABLED" in Path("after").read_text() and Path("swept").read_text() == ""
    assert "/proc/kallsyms" in Path("refusal").read_text()
    assert Path("listed").read_text() == KPROBE + "\n"


def test_kernel_and_module_code_get_their_names(guest):
    guest.run("""
        perfreel record -N -m 256K -e kprobe:virtqueue_add_sgs -g -- \\
            dd if=/dev/vda of=/dev/null bs=4k count=5 iflag=direct
        perfreel script >ours
        cp /proc/kallsyms kallsyms
    """)
    ours, theirs = Path("ours").read_text(), perf("script", "-f", "--kallsyms", "kallsyms").stdout
    assert len(re.findall(r" virtqueue_add_sgs\+0x\w+ \(\[virtio_ring\]\)", ours)) == 5
    assert theirs.count("([virtio_ring])") == 5 and theirs.count(" vfs_read+0x") == ours.count(" vfs_read+0x") == 5


@pytest.mark.parametrize("level, allowed", [(3, 0), (2, 1), (1, 2), (0, 3), (-1, 4)])
def test_each_paranoid_level_allows_what_doctor_says(guest, level, allowed):
    attempts = {"own_processes": "-e cpu-clock:u", "kernel_mode": "-e cpu-clock:k", "all_cpus": "-a -e cpu-clock",
                "tracepoints": "-e sched:sched_switch"}
    script = "".join(f"as_user perfreel record -N -F 100 -o {name}.data {options} -- sleep 0.1 2>{name} "
                     f"&& echo yes || echo no\n" for name, options in attempts.items())
    done = guest.run(f"""
        sysctl -qw kernel.perf_event_paranoid={level}
        mount -t tracefs -o mode=755,gid=65534 none /sys/kernel/tracing
        as_user perfreel doctor --json >doctor || true
        {script}
        umount /sys/kernel/tracing
    """)
    expected = [index < allowed for index in range(len(attempts))]
    assert [word == "yes" for word in done.stdout.split()] == expected
    checks = json.loads(Path("doctor").read_text())["checks"]
    assert [checks[name]["ok"] for name in attempts] == expected
    if allowed < len(attempts):
        assert f"perf_event_paranoid={level - 1}" in Path(list(attempts)[allowed]).read_text()


def test_hidden_kernel_addresses_and_a_low_rate_limit_are_noted(guest):
    done = guest.run("""
        sysctl -qw kernel.kptr_restrict=2 kernel.perf_cpu_time_max_percent=25 kernel.perf_event_max_sample_rate=250
        perfreel record -N -F 1000 -- true
    """)
    assert "kptr_restrict" in done.stderr and "250 times a second" in done.stderr
