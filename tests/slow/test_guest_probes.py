"""Kernel probes with arguments and under concurrency, and probes in programs, on Debian's kernel in the QEMU guest."""
import re
from pathlib import Path

from harness import perf, perfreel_json
from probing import call_span, fields_of, rows_of
from programs import build
from spandata import counts, latency

SLEEP = "nap = kprobe:hrtimer_nanosleep -> kretprobe:hrtimer_nanosleep"


def test_no_return_is_lost_when_many_threads_are_inside(guest):
    guest.run(f"perfreel record -N -m 1M -e dummy --call-graph no --span '{SLEEP}' -- sleepers 200 3 1000")
    assert counts(latency()) == (600, 0, 0)


def test_returns_that_the_kernel_has_no_room_for_are_reported_and_make_no_span(guest):
    guest.run(f"perfreel record -N -m 4M -e dummy --call-graph no --span '{SLEEP}' -- sleepers 4200 1 30000",
              timeout=600)
    # The guest's other tasks sleep too, and take some of the room.
    assert 4200 - 4096 <= perfreel_json("info")["lost"] < 200
    assert len(rows_of("kprobe:hrtimer_nanosleep")) == 4200
    assert [row for row in rows_of("span:nap") if not row["complete"]] == []


def test_kernel_arguments_are_read_by_position_and_by_name(guest):
    guest.run("""
        perfreel record -N -m 256K -e dummy --call-graph no --span 'open = kprobe:do_sys_openat2{dfd, filename,
            flags=+0(arg3):x64} -> kretprobe:do_sys_openat2{retval}' -- cat /etc/passwd /no/such/file || true
        perfreel list kprobe:do_sys_openat2 >listed
        perfreel trace -e 'open*,rename*' -o traced -- mv listed moved
    """)
    assert [(each["dfd"], each["filename"], each["flags"] & 3, each["retval"]) for each in fields_of("span:open")] == [
        (-100, "/etc/passwd", 0, 3), (-100, "/no/such/file", 0, -2)]
    assert 'dfd=-100 filename="/no/such/file"' in perf("script", "-f", "-F", "event,trace").stdout
    assert "dfd:s32, filename:string, how:x64" in Path("moved").read_text()
    assert re.search(r'old: "listed", (dfd: AT_FDCWD, )?new: "moved"', Path("traced").read_text())


def test_returns_and_strings_in_programs_work_on_this_kernel_too(guest):
    programs = [build("app", "-O2", source="arguments.c"), build("timed", "-O2", "-pthread", source="timed_calls.c")]
    done = guest.run(f"""
        perfreel record -N -m 256K -e 'uprobe:./app:serve{{text=arg1:string}}' -- ./app
        perfreel record -N -m 1M -o timed.data -e dummy --span '{call_span("./timed:work")}' -- ./timed || echo $?
        mount -t tracefs none /sys/kernel/tracing
        cat /sys/kernel/tracing/dynamic_events >left
        umount /sys/kernel/tracing
    """, files=programs)
    assert [each["text"] for each in fields_of("uprobe:./app:serve")][:7] == [
        "first", "", "(unreadable)", "(unreadable)", "last", "m" * 300, "x" * 512]
    assert done.stdout.endswith("\n7\n") and Path("left").read_text() == ""
    assert counts(latency("timed.data")) == (len(Path("times").read_text().splitlines()), 0, 0)
