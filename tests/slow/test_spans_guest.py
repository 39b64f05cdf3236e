"""The presets and probes that need a kernel of their own: block, irq, sched-stat and kprobes."""
from harness import perfreel
from spandata import counts, latency, stored

MS = 1_000_000
DIRECT_READS = "dd if=/dev/vda of=/dev/null bs=4096 count=40 skip=100 iflag=direct"


def groups(*arguments):
    return {tuple(group["key"].values()): group for group in latency(*arguments)["groups"]}


def test_a_process_gets_its_own_block_requests_although_they_complete_elsewhere(guest):
    guest.run(f"""
        sh -c 'while [ ! -e done ]; do dd if=/dev/vda of=/dev/null bs=512 count=5 skip=9000 iflag=direct; sleep 0.2
            done' 2>/dev/null &
        perfreel record -N --span block -- {DIRECT_READS}
        touch done; wait
    """)
    spans = stored("perf.data")
    assert [span.key2 for span in spans] == list(range(800, 800 + 8 * 40, 8))
    assert all(span.is_whole and span.value == 4096 and span.label.startswith("R") and span.stack for span in spans)
    assert set(groups("--by", "comm")) == {("dd",)}
    again = "io = block:block_rq_issue(dev, sector) if bytes == 4096 -> block:block_rq_complete(dev, sector)"
    assert latency("--span", again)["total_ns"] == sum(span.period for span in spans)


def test_writes_and_flushes_are_matched(guest):
    writes = "dd if=/dev/zero of=/dev/vda bs=4096 count=10 oflag=direct conv=fsync"
    guest.run(f"perfreel record -N -a --span block -- {writes}")
    table = latency()
    assert table["open_at_end"] == 0 and sum(span.value for span in stored("perf.data") if "W" in span.label) == 40960


def test_each_disk_interrupt_is_a_span(guest):
    count = "awk '/virtio.*req/ { for (i = 2; i <= 9; i++) n += $i } END { print n }' /proc/interrupts"
    script = f"{count} > before; {DIRECT_READS}; {count} > after"
    guest.run(f"cat > script <<'END'\n{script}\nEND\nperfreel record -N -a --span irq -- sh script")
    by_name = groups("--by", "name")
    expected = int(open("after").read()) - int(open("before").read())
    assert sum(group["count"] for (name,), group in by_name.items() if "req" in name) == expected >= 40
    assert any(name.startswith("softirq:") for name, in by_name)


def test_sched_stat_has_sleeps_and_waits_for_the_disk(guest):
    guest.run(f"""
        echo 1 > /proc/sys/kernel/sched_schedstats
        perfreel record -N --span sched-stat --span offcpu -- sh -c 'waits naps; {DIRECT_READS}'
    """)
    by_kind = groups("--span", "sched-stat", "--by", "comm,name")
    assert by_kind["waits", "sleep"]["count"] >= 400
    assert sum(span.label == "sleep" and 190 * MS < span.period for span in stored("perf.data", "span:sched-stat")) >= 5
    waited = groups("--span", "offcpu", "--by", "comm,state")["dd", "D"]
    for kind in ("blocked", "iowait"):
        assert 0 < by_kind["dd", kind]["count"] <= waited["count"]
        assert by_kind["dd", kind]["total_ns"] < 2 * waited["total_ns"]


def test_inject_s_without_schedstats_still_finds_the_sleeps(guest):
    guest.run("""
        echo 0 > /proc/sys/kernel/sched_schedstats
        perfreel record -N -a -g -e sched:sched_switch,sched:sched_stat_sleep -- waits naps
    """)
    perfreel("inject", "-s", "-o", "spans.data")
    assert latency("spans.data", "--comm", "waits", "--min-duration", "195ms")["count"] >= 5


def test_a_kernel_function_is_timed_by_its_probes(guest):
    guest.run("perfreel record -N --span 'x = kprobe:do_nanosleep -> kretprobe:do_nanosleep' -- waits naps")
    assert counts(latency()) == (505, 0, 0)
    assert sum(span.period >= 200 * MS for span in stored("perf.data")) >= 5


def test_a_trace_of_all_cpus_is_in_order_and_leaves_itself_out(guest):
    lines = guest.run("perfreel trace -a -- waits ticks").stdout.splitlines()
    moments = [float(line.split()[0]) for line in lines]
    assert moments == sorted(moments) and sum("waits/" in line and "getppid" in line for line in lines) == 20
    assert not any(" perfreel/" in line and "write(" in line for line in lines)
