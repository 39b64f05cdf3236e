"""perfreel daemon --check."""
import os
import re
import shlex
from pathlib import Path

import pytest

from harness import ROOT, need, need_recording, perfreel, run, workload

CLEAN = """[daemon]
base = /srv/reel
disk-budget = 2G

[session-cpu]
run = -a -g --window 30s --span 'rq = sched:sched_waking(pid) -> sched:sched_switch(next_pid)'
trigger = rq > 50ms if @comm == "db"
cooldown = 1m
"""


def check(content, status=0):
    Path("reel.conf").write_bytes(content if isinstance(content, bytes) else content.encode())
    return perfreel("daemon", "--check", "--config", "reel.conf", status=status)


def arguments(content):
    return [shlex.split(line)[3:] for line in check(content).stdout.splitlines()[1:]]


def test_keys_become_options_ahead_of_run():
    assert check(CLEAN).stdout.startswith("base /srv/reel, disk budget 2.00 GiB\n")
    assert arguments(CLEAN) == [['--trigger=rq > 50ms if @comm == "db"', "--cooldown=1m", "-a", "-g", "--window", "30s",
                                 "--span", "rq = sched:sched_waking(pid) -> sched:sched_switch(next_pid)"]]


SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "no last newline": CLEAN.rstrip(),
    "indented": "".join(f"\t{line}  \n" for line in CLEAN.splitlines()),
    "tabs": CLEAN.replace("run = -a -g ", "run\t=\t-a\t-g\t"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "quoted": CLEAN.replace("/srv/reel", '"/srv/reel"').replace("1m", "'1m'")
                   .replace("= -a", '= "-a').replace("'\nt", "'\"\nt"),
    "comments": "; first\n" + CLEAN.replace("\n", "  # it's a note\n").replace("2G ", "2G ; or more"),
    "long lines": "#" + "x" * 5000 + "\n" + CLEAN.replace("-a ", "-a" + " " * 5000),
    "continued": CLEAN.replace("-g ", "-g \\\n# why\n    "),
    "capitals": CLEAN.replace("daemon", "Daemon").replace("disk-budget", "Disk_Budget"),
    "among perf's settings": '[colors]\n\ttop = red, default\n[tui "x"]\n\treport\n' + CLEAN,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form):
    assert check(SAVED[form]).stdout == check(CLEAN).stdout


def test_utf_16_without_a_mark_is_refused_with_its_cause():
    assert "byte-order mark" in check(CLEAN.encode("utf-16-le"), status=1).stderr


def test_explain_is_a_switch_and_wait_rules_repeat():
    head = "[daemon]\nbase=/b\n[session-a]\nrun = -p 1\n"
    assert arguments(f"{head}explain = Yes\nwait = lock=f\nwait = work=g") == [
        ["--explain", "--wait=lock=f", "--wait=work=g", "-p", "1"]]
    assert arguments(f"{head}explain = no") == [["-p", "1"]]
    assert ":5: explain: expected yes or no" in check(f"{head}explain = maybe", status=1).stderr


def test_nothing_in_a_value_is_cut_silently():
    command = "echo " + "y" * 3000 + " ; sync # this stays"
    head = "[daemon]\nbase=/b\n[session-a]\n"
    assert arguments(f"{head}run = --on-snapshot '{command}' -a") == [["--on-snapshot", command, "-a"]]
    assert arguments(f'{head}on-snapshot = "{command}"') == [[f"--on-snapshot={command}"]]
    assert "reel.conf:4: on-snapshot: ' ;'" in check(f"{head}on-snapshot = {command}", status=1).stderr
    assert "reel.conf:4: what follows" in check(f"{head}run = -a ; -g").stderr


@pytest.mark.parametrize("old, new, complaint", [
    ("2G", "two", ":3: disk-budget"),
    ("disk-budget", "disk-buget", ":3: there is no setting 'disk-buget' in this section; did you mean 'disk-budget'?"),
    ("[session-cpu]", "[sesion-cpu]", ":6: 'run' is in [sesion-cpu]"),
    ("[session-cpu]", "[session-cpu", ":5: expected [SECTION]"),
    ("[session-cpu]", "[session-../cpu]", ":5: a recorder's name"),
    ("[session-cpu]", "[session-idle]\n[session-cpu]", ":5: the recorder 'idle' needs"),
    ("1m\n", "1m\n[session-cpu]\n", ":9: there are two recorders"),
    ("--window", "--widow", ":6: unknown option --widow"),
    ("--window", "\u2013window", ":6: run: '\u2013' is a typographic mark"),
    ("-g ", "-g\n  ", ":7: "),
    ("-g", "--help", ":6: asking for help"),
    ("-g", "-gh", ":6: "),
    ("-g", "-o -", ":6: "),
    ("pid)'", "pid)", ":6: run: the quote"),
    ("cooldown = 1m", "on-snapshot = if true", ":8: --on-snapshot"),
    ("50ms", "50", ":7: trigger"),
    ("cooldown = 1m", "trigger = exit", ":8: trigger 'exit' has no command"),
    ("= 1m", "= soon", ":8: --cooldown"),
    ("1m\n", "1m\ncooldown = 2m\n", ":9: cooldown: it is set twice"),
    ("base = /srv/reel", "", "names no folder"),
])
def test_a_problem_is_reported_with_its_line(old, new, complaint):
    assert complaint in check(CLEAN.replace(old, new), status=1).stderr


def test_a_line_without_a_key_does_not_take_the_last_one():
    one_mark_inside_another = b"\xef\xbb\xef\xbb\xbf\xbf\n"
    assert ":9: expected KEY = VALUE" in check(CLEAN.encode() + one_mark_inside_another, status=1).stderr


def test_an_event_that_does_not_exist_is_a_problem():
    need_recording()
    assert "reel.conf:6: " in check(CLEAN.replace("sched_waking", "sched_walking"), status=1).stderr


@pytest.mark.parametrize("rule", ["sched:sched_switch if {} == 1", "rate(sched:sched_switch if {} == 1) > 9/s"])
def test_a_field_that_a_tracepoint_lacks_is_a_problem(rule):
    need_recording()
    check(f"{CLEAN}trigger = {rule.format('@cpu == 0 && next_pid')}")
    assert "no field 'nxt_pid'" in check(f"{CLEAN}trigger = {rule.format('nxt_pid')}", status=1).stderr


def test_every_problem_is_reported_at_once():
    complaints = check(CLEAN.replace("2G", "x").replace("cooldown", "cool"), status=1).stderr
    assert "reel.conf:3:" in complaints and "reel.conf:8:" in complaints


def test_a_file_that_anyone_can_write_is_refused():
    check(CLEAN)
    os.chmod("reel.conf", 0o666)
    assert "chmod" in check(CLEAN, status=1).stderr


@pytest.mark.parametrize("name", ["perfreel.conf", "scheduler-monitor.conf"])
def test_the_shipped_configurations_are_valid(name):
    text = (ROOT / "packaging" / name).read_text()
    assert arguments(text)
    uncommented = re.sub(r"^#(?![ g])", "", text, flags=re.MULTILINE)
    uncommented = uncommented.replace("/opt/shop/server", str(workload("incidents")))
    assert len(arguments(uncommented)) == text.count("[session-")


def test_systemd_accepts_the_unit():
    unit = (ROOT / "packaging" / "perfreel.service").read_text().replace("/usr/bin/perfreel", need("true"))
    Path("perfreel.service").write_text(unit)
    done = run(need("systemd-analyze"), "verify", "--man=no", "./perfreel.service")
    assert "perfreel.service" not in done.stderr
    settings = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line and not line.startswith("#"))
    assert "CAP_SYS_NICE" in settings["CapabilityBoundingSet"].split() and "bpf" in settings["SystemCallFilter"].split()


@pytest.mark.parametrize("lines, right", [
    ("span = rq = sched:sched_waking(pid) -> sched:sched_switch({})", "next_pid"),
    ("trigger = offcpu > 1s if {} == 1", "waker_pid"),
    ("trigger = uprobe:PROGRAM:handle{{ms=arg1}} if {} > 1", "ms"),
    ("""run = -e sched:sched_switch --filter 'prev_comm == "a && b" && (cpu == 0 || !({} & 1))' -- true""", "next_pid"),
])
def test_a_misspelt_field_is_found_wherever_it_stands(lines, right):
    need_recording()
    head = "[daemon]\nbase = base\n[session-a]\n" + ("" if lines.startswith("run") else "run = -- true\n")
    lines = lines.replace("PROGRAM", str(workload("incidents")))
    check(head + lines.format(right))
    assert "misspelt" in check(head + lines.format("misspelt"), status=1).stderr


def test_a_small_size_needs_its_unit():
    assert "as in 256M" in check(CLEAN.replace("2G", "256"), status=1).stderr
    assert "as in 500M" in perfreel("record", "--switch-max-size", "500", "--", "true", status=2).stderr
    assert check(CLEAN.replace("2G", str(2 << 30))).stdout == check(CLEAN).stdout


@pytest.mark.parametrize("cgroup", ["", ", /"])
def test_a_rule_on_pressure_that_the_kernel_keeps_at_zero_is_refused(cgroup):
    rule = f"pressure(cpu full{cgroup}) > 5%"
    assert "never fire" in check(f"{CLEAN}trigger = {rule}", status=1).stderr
    need_recording()
    assert "never fire" in perfreel("record", "--trigger", rule, "--", "true", status=2).stderr


def test_a_cgroup_need_not_exist_yet():
    assert arguments("[daemon]\nbase = base\n[session-a]\nrun = -e cpu-clock -G not/started.service\n")
