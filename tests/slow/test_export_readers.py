"""The exports in the tools that they are for: go tool pprof, the Firefox Profiler's loader and ClickHouse."""
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

import exports
import perfdata
import scenes
import spandata
from exports import export
from harness import BUILD, mkrec, need, perfreel, perfreel_json, run
from npm_tools import newer_node, npm_tool

SERVER_CONFIG = """<yandex>
  <listen_host>127.0.0.1</listen_host><tcp_port>{port}</tcp_port>
  <path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path><users_config>users.xml</users_config>
  <logger><level>warning</level><console>1</console></logger>
  <mark_cache_size>5368709120</mark_cache_size><timezone>UTC</timezone>
</yandex>"""
USERS_CONFIG = """<yandex>
  <profiles><default/></profiles><quotas><default/></quotas>
  <users><default>
    <password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
  </default></users>
</yandex>"""


def own_costs(*arguments):
    costs = Counter()
    for row in perfreel_json("report", *arguments)["events"][0]["rows"]:
        costs[exports.label(row["sym"], row["dso"])] += row["period"]
    return +costs


@pytest.mark.parametrize("index, selection", [("cpu_clock", ["--event", "cpu-clock"]),
                                              ("span_offcpu", ["--span", "offcpu"])])
def test_go_tool_pprof_shows_the_costs_that_report_gives(index, selection):
    mkrec("perf.data", "-c", "4", "-s", "200", "-g", "8")
    top = run(need("go"), "tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", "-symbolize=none",
              f"-sample_index={index}", export("pprof", "--span", "offcpu")).stdout
    shown = {name: int(cost) for cost, name in re.findall(r"^ *(\d+)ns +\S+% +\S+% +\S+ +\S+% +(.+)$", top, re.M)}
    assert shown == own_costs(*selection)


def test_the_firefox_profiler_shows_the_costs_that_report_gives(tmp_path, monkeypatch):
    """profiler-cli is the Firefox Profiler's own code behind a command line."""
    tool = npm_tool("profiler-cli")
    monkeypatch.setenv("PATH", f"{newer_node()}:{os.environ['PATH']}")
    monkeypatch.setenv("PROFILER_CLI_SESSION_DIR", str(tmp_path))
    scene, _ = scenes.sleepers(1, threads=1)
    selection = [scene.save(), "--span", "offcpu", *scene.options]
    export("firefox", *selection).rename("profile.json")
    try:
        # On a loaded machine the command gives up waiting for its own daemon, which starts all the same.
        run(tool, "load", "profile.json", status=None)
        wait_for(lambda: run(tool, "thread", "select", "t-0", status=None).returncode == 0)
        functions = json.loads(run(tool, "thread", "functions", "--json").stdout)["functions"]
    finally:
        run(tool, "stop", "--all", status=None)
    assert +Counter({one["name"]: round(one["selfSamples"] * 1e6) for one in functions}) == own_costs(*selection)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def clickhouse(tmp_path, monkeypatch):
    """Starts a server on loopback, and gives a function that runs a query."""
    server = shutil.which("clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin") or need("clickhouse-server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    Path("config.xml").write_text(SERVER_CONFIG.format(port=port, folder=tmp_path))
    Path("users.xml").write_text(USERS_CONFIG)
    monkeypatch.setenv("CLICKHOUSE_HOST", "127.0.0.1")
    monkeypatch.setenv("CLICKHOUSE_PORT", str(port))

    def query(text, **options):
        return run(need("clickhouse-client"), "--host", "127.0.0.1", "--port", port, "--query", text, **options)

    with open("server.log", "w") as log:
        process = subprocess.Popen([server, f"--config-file={tmp_path}/config.xml"], stdout=log, stderr=log)
    try:
        wait_for(lambda: process.poll() is not None or query("SELECT 1", status=None).returncode == 0)
        assert process.poll() is None, Path("server.log").read_text()
        yield query
    finally:
        process.kill()
        process.wait()


def rows_of(query, text):
    return json.loads(query(text + " FORMAT JSON").stdout)["data"]


def test_the_documented_hook_loads_a_fleet_and_the_queries_span_its_hosts(clickhouse, monkeypatch):
    table, by_function, by_host = exports.documented("clickhouse")[:3]
    clickhouse(table)
    Path("hook").write_text(exports.documented("bash")[0])
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    waits, costs = {}, Counter()
    for seed, host in enumerate(["web1", "web2", "db');--"]):
        scene, waits[host] = scenes.sleepers(seed)
        scene.features[3] = perfdata.string(host)
        perfreel("inject", scene.save(), "--span", "offcpu", "-o", "whole.data")
        costs += own_costs("whole.data", "--event", "cpu-clock")
        for stretch in ("0%,60%", "40%,100%", "0%,60%"):  # Snapshots that overlap, and a hook that runs again.
            perfreel("cut", "whole.data", "--time", stretch, "-o", "snapshot.data")
            run("bash", "hook", "snapshot.data")
    assert [(row["hosts"], int(row["ns"])) for row in rows_of(clickhouse, by_function)] == \
        [("3", cost) for _, cost in costs.most_common()]
    assert {row["host"]: (int(row["waits"]), int(row["worst_ns"])) for row in rows_of(clickhouse, by_host)} == \
        {host: (len(own), max(wait.end - wait.start for wait in own)) for host, own in waits.items()}
    assert clickhouse("SELECT DISTINCT time FROM samples").stdout == "2023-11-14 22:13:20\n"


def test_the_documented_query_ranks_a_fleets_causes(clickhouse):
    table, ranking = exports.documented("clickhouse")[3:]
    clickhouse(table)
    second = 10**9
    for host, state in ("web1", "D"), ("web2", "D"), ("web2", "D"), ("db", "R"):  # One hook runs twice.
        made = spandata.Traced("sched:sched_switch", "sched:sched_waking")
        made.comm(1, 7, "server")
        made.comm(1, 8, "hog")
        made.switch(second, 7, 8, state)
        if state == "D":
            made.wake(3 * second - 1, 8, 7, common_flags=8)
        made.switch(3 * second, 8, 7)
        rows = perfreel("export", "--format", "jsonl", "--causes", "--host", host, made.save()).stdout
        clickhouse("INSERT INTO causes FORMAT JSONEachRow", input=rows)
    assert [(row["kind"], row["comm"], int(row["cases"]), int(row["total_ns"]))
            for row in rows_of(clickhouse, ranking)] == \
        [("disk", "server", 2, 4 * second), ("cpu-wait", "hog", 1, 2 * second)]


def test_a_span_that_crosses_midnight_stays_one_row(clickhouse, monkeypatch):
    clickhouse(exports.documented("clickhouse")[0])
    Path("hook").write_text(exports.documented("bash")[0])
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    second, day = 10**9, 86400 * 10**9
    made = spandata.Traced("sched:sched_switch", "sched:sched_waking")
    made.features[29] = struct.pack("<IIQQ", 1, 1, 19700 * day, 0)  # The wall clock.
    made.switch(second, 7, 0, cpu=0)
    made.wake(2 * second, 8, 7, cpu=0)
    made.switch(day + 3 * second, 0, 7, cpu=1)  # A day later it is past midnight, in any time zone.
    perfreel("inject", made.save(), "--span", "offcpu", "--span", "wakeup", "-o", "whole.data")
    for stretch in (",3", "3,"):
        perfreel("cut", "whole.data", "--time", stretch, "-o", "snapshot.data")
        run("bash", "hook", "snapshot.data")
    rows = rows_of(clickhouse, "SELECT event, complete FROM samples FINAL WHERE event LIKE 'span:%' ORDER BY event")
    assert rows == [{"event": "span:offcpu", "complete": 1}, {"event": "span:wakeup", "complete": 1}]


def test_clickhouse_reads_hostile_rows_and_payloads_alike_from_csv_and_json(clickhouse):
    clickhouse(exports.documented("clickhouse")[0])
    scene = scenes.hostile()
    scene.save("hostile.data")
    mkrec("perf.data", "-c", "4", "-s", "20", "-g", "4")
    inputs = ["hostile.data", "perf.data", *scene.options]
    rows = exports.json_rows(export("jsonl", *inputs))
    columns = ", ".join(f"{name} {'Int64' if isinstance(value, int) else 'String'}"
                        for name, value in rows[0].items() if name != "fields")
    clickhouse(f"CREATE TABLE plain ({columns}) ENGINE = Memory")
    clickhouse("INSERT INTO plain FORMAT CSVWithNames", input=export("csv", *inputs).read_text())
    for name in ("hostile.data", "perf.data"):
        Path("hook").write_text(exports.documented("bash")[0])
        run("bash", "hook", name, env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"})
    truth = f"{len(rows)}\t{sum(row['period'] for row in rows)}\t{len({row['comm'] for row in rows})}\n"
    for table in ("plain", "samples"):
        assert clickhouse(f"SELECT count(), sum(period), uniqExact(comm) FROM {table}").stdout == truth
