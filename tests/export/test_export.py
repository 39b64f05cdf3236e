"""Every export holds the same periods for the same threads and stacks."""
import re
import sqlite3
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import exports
import perfdata
import scenes
from exports import export
from harness import PERFREEL, corpus_cases, mkrec, need, perfreel, perfreel_json, run

FORMATS = ["folded", "pprof", "perfetto", "firefox", "sqlite", "csv", "jsonl"]
SPANS = ["--span", "offcpu", "--span", "wakeup"]


def read(name, main_event, *arguments):
    """The companions of spans are left out, as only some formats have them as rows of their own."""
    path = export(name, *arguments)
    sums = {
        "folded": lambda: exports.read_folded(path, main_event),
        "pprof": lambda: exports.read_pprof(path),
        "perfetto": lambda: exports.read_perfetto(path),
        "firefox": lambda: exports.read_firefox(path, main_event),
        "sqlite": lambda: exports.read_sqlite(path),
        "csv": lambda: exports.sum_rows(exports.csv_rows(path)),
        "jsonl": lambda: exports.sum_rows(exports.json_rows(path)),
    }[name]()
    return {key: period for key, period in sums.items() if not key[0].startswith("waker")}


def as_in(name, main_event, sums):
    if name == "pprof":
        return {(re.sub(r"\W", "_", key[0]), *key[1:]): period for key, period in sums.items()}
    return {key: period for key, period in sums.items() if name != "folded" or key[0] == main_event}


def small_machine():
    return mkrec("perf.data", "-c", "4", "-s", "40", "-g", "8")


@pytest.mark.parametrize("name", FORMATS)
def test_known_stacks_arrive_whole(name):
    scene = scenes.Scene(["main", "parse", "render"], events=("ticks", "faults"))
    scene.comm(0, 1, "app")
    scene.comm(0, 2, "helper")
    truth = Counter()
    for index in range(50):
        event, pid, stack = index % 2, 1 + index % 3 // 2, [[0], [0, 1], [0, 2, 2, 1], [0, 2], [2]][index % 5]
        scene.call(scenes.START + index, stack, pid=pid, event=event, period=1000 + index, cpu=index % 4)
        names = tuple(["main", "parse", "render"][function] for function in stack)
        truth[scene.events[event], ["app", "helper"][pid - 1], names] += 1000 + index
    assert read(name, "ticks", scene.save(), *scene.options) == as_in(name, "ticks", truth)


@pytest.mark.parametrize("name", FORMATS)
def test_own_costs_of_samples_and_spans_are_those_of_report(name):
    small_machine()
    truth, own = Counter(), Counter()
    for event in perfreel_json("report")["events"] + perfreel_json("report", *SPANS)["events"]:
        for row in event["rows"] if not event["name"].startswith("waker:") else ():
            truth[event["name"], row["comm"], exports.label(row["sym"], row["dso"])] += row["period"]
    for (event, comm, stack), period in read(name, "span:offcpu", *SPANS).items():
        own[event, comm, stack[-1] if stack else "[unknown]"] += period
    assert own == as_in(name, "span:offcpu", +truth)


@pytest.mark.parametrize("name", FORMATS)
def test_counters_become_samples_of_their_own(name):
    scene = scenes.counted()
    truth = {("leader", "app", ("first",)): 30, ("leader", "app", ("second",)): 30,
             ("member", "app", ("first",)): 5, ("member", "app", ("second",)): 7}
    assert read(name, "leader", scene.save(), *scene.options) == as_in(name, "leader", truth)
    alone = read(name, "member", "--event", "member", *scene.options)
    assert sorted(alone.values()) == [5, 7]


@pytest.mark.parametrize("name", FORMATS)
def test_hostile_names_break_no_reader_and_reach_no_terminal(name):
    scene = scenes.hostile()
    sums = read(name, "main", scene.save(), *scene.options)
    assert sum(sums.values()) == (len(scenes.HOSTILE) + 3) * len(scenes.HOSTILE) // (2 if name == "folded" else 1)
    assert {len(stack) for _, _, stack in sums} == {2}
    frames = {frame for _, _, stack in sums for frame in stack}
    assert {"</script><script>alert(1)</script>", 'a"b,c\\', "\\x1b[2J\\xff\\xfe"} < frames
    if name != "firefox":
        assert all(text.isprintable() or "\u2028" in text for event, comm, _ in sums for text in (event, comm))


def test_no_cell_is_a_formula_wherever_a_spreadsheet_splits_the_row():
    scene = scenes.hostile()
    path = export("csv", scene.save(), *scene.options)
    rows = exports.csv_rows(path)
    assert "'=cmd|'/c_calc'!A1" in {row["function"] for row in rows} & {row["comm"] for row in rows}
    pieces = {piece.lstrip(' "') for row in rows for cell in row.values() for piece in cell.split(";")}
    assert {piece for piece in pieces if piece.startswith(tuple("=+-@\t\r"))} == {"-1"}
    assert len(path.read_text().split("\n")) == len(rows) + 2


def test_sql_in_names_is_only_text():
    scene = scenes.hostile()
    database = sqlite3.connect(export("sqlite", scene.save(), *scene.options))
    for table, column in (("tasks", "comm"), ("functions", "name")):
        assert database.execute(f"SELECT count(*) FROM {table} WHERE {column} = ?",
                                [scenes.HOSTILE[3].decode()]).fetchall() == [(1,)]


@pytest.mark.parametrize("name, rows", [("csv", exports.csv_rows), ("jsonl", exports.json_rows)])
def test_rows_have_host_and_wall_clock_and_the_documented_columns(name, rows):
    scene = scenes.triggered()
    found = rows(export(name, scene.save(), "--span", "offcpu", *scene.options))
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`[^|]*)\|", exports.section("CSV"), re.MULTILINE)))
    assert list(found[0]) == documented
    assert (found[0]["host"], found[0]["wall"]) == ("fixture", "2023-11-14T22:13:20.000000001Z")
    assert all(int(row["wall_ns"]) - int(row["time_ns"]) == scenes.WALL - scenes.START for row in found)
    assert [int(row["time_ns"]) for row in found] == sorted(int(row["time_ns"]) for row in found)
    spans = {(int(row["tid"]), int(row["start_ns"]), int(row["duration_ns"])) for row in found if int(row["complete"])}
    assert spans == {(wait.tid, wait.start, wait.end - wait.start) for wait in scenes.sleepers(1)[1]}
    assert [row["detail"] for row in found if row["event"] == "perfreel:mark"] == ["deploy <b>"]
    assert {row["host"] for row in rows(export(name, "--host", "db7"))} == {"db7"}


def test_payload_fields_are_those_that_script_prints():
    small_machine()
    printed = perfreel("script", "--event", "sched:sched_switch", "-F", "trace", "-G").stdout
    truth = [int(pid) for pid in re.findall(r"next_pid=(\d+)", printed)]
    rows = exports.json_rows(export("jsonl", "--event", "sched:sched_switch"))
    assert [row["fields"]["next_pid"] for row in rows] == truth and len(truth) == 160
    assert all(f"next_pid={pid} " in row["detail"] for row, pid in zip(rows, truth))
    query = "SELECT json_extract(fields, '$.next_pid') FROM samples WHERE fields LIKE '%next_pid%'"
    assert [pid for pid, in sqlite3.connect(export("sqlite")).execute(query)] == truth


def test_the_documented_queries_run_and_spans_match_latency():
    truth = small_machine()
    path = export("sqlite", *SPANS)
    queries = exports.documented("sql")
    assert len(queries) >= 4
    for query in queries:
        assert run(need("sqlite3"), path, input=query).stdout
    query = "SELECT count(*), sum(duration_ns), count(waker_stack) FROM spans JOIN events ON id = event " \
            "WHERE name = 'span:wakeup' AND complete"
    assert sqlite3.connect(path).execute(query).fetchone() == \
        (truth["wakeup_spans"], truth["wakeup_ns"], truth["wakeup_spans"])


def scheduling(*arguments):
    bundles = [bundle for packet in exports.decode_perfetto(export("perfetto", *arguments))
               for bundle in packet["ftrace_events"]]
    return [bundle["event"][0] for bundle in bundles]


def test_perfetto_gets_the_true_wake_up_delays_from_its_scheduler_events():
    truth = small_machine()
    woken, delay = {}, 0
    for event in scheduling():
        for waking in event["sched_waking"]:
            woken[waking["pid"][0]] = event["timestamp"][0]
        for switch in event["sched_switch"]:
            delay += event["timestamp"][0] - woken.pop(switch["next_pid"][0])
    assert delay == truth["wakeup_ns"]


def test_perfetto_gets_scheduling_from_switch_records():
    scene, waits = scenes.sleepers(2, turns=20)
    switches = {event["timestamp"][0]: event["sched_switch"][0] for event in scheduling(scene.save())}
    assert len(switches) == 2 * len(waits)
    for wait in waits:
        assert (switches[wait.start]["prev_pid"], switches[wait.start]["prev_state"], switches[wait.end]["next_pid"]) \
            == ([wait.tid], [0 if wait.preempted else 1], [wait.tid])


def test_overlapping_spans_of_one_thread_get_tracks_of_their_own_in_perfetto():
    scene = scenes.Scene(["main"], events=("begin", "end"))
    scene.comm(0, 1, "app")
    for cpu in range(3):
        scene.call(scenes.START + cpu, [0], cpu=cpu)
        scene.call(scenes.START + 10 + cpu, [0], cpu=cpu, event=1)
    span = [scene.save(), "--span", "lap = begin(@cpu) -> end(@cpu)", "--event", "span:lap"]
    assert read("perfetto", "", *span) == read("jsonl", "", *span) != {}
    tracks = [track for packet in exports.decode_perfetto(Path("out.perfetto")) for track in packet["track_descriptor"]]
    assert max(Counter(parent for track in tracks for parent in track["parent_uuid"]).values()) == 3


def test_a_lone_cpu_profile_has_the_usual_pprof_types_and_its_wall_clock():
    scene = scenes.crowd(1, 10)
    profile = exports.decode_pprof(export("pprof", scene.save()))
    texts = profile["string_table"]
    assert [(texts[kind["type"][0]], texts[kind["unit"][0]]) for kind in profile["sample_type"]] == \
        [("samples", "count"), ("cpu", "nanoseconds")]
    assert profile["time_nanos"] == [scenes.WALL]


def test_folded_says_which_event_it_chose_and_can_count_samples():
    small_machine()
    done = perfreel("export", "--format", "folded", "--count")
    assert "cpu-clock" in done.stderr and sum(int(line.split()[-1]) for line in done.stdout.splitlines()) == 160


@pytest.mark.parametrize("name", FORMATS)
def test_output_is_the_same_on_any_number_of_threads(name):
    mkrec("perf.data", "-c", "16", "-s", "600", "-g", "2")
    selected = [*SPANS, "--event", "cpu-clock,span:wakeup"]
    assert export(name, "-j", 1, *selected).read_bytes() == export(name, "-j", 4, *selected).read_bytes()


@pytest.mark.parametrize("name", FORMATS)
def test_an_empty_recording_gives_an_empty_export(name):
    assert read(name, "cpu-clock", perfdata.Recording().save()) == {}


def test_rows_flow_while_a_pipe_is_still_open():
    scene = scenes.crowd(1, 10)
    for index in range(3):
        scene.round()
        scene.call(scenes.START + 10**9 + index, [0])
    command = [PERFREEL, "export", "--format", "jsonl", "-i", "-"]
    with subprocess.Popen(["timeout", "60", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(scene.as_pipe())
        process.stdin.flush()
        assert process.stdout.readline().startswith(b'{"host":"fixture"')
        process.stdin.close()
        assert len(process.stdout.readlines()) == 12
    assert process.returncode == 0


def test_wrong_usage_and_failures_leave_no_output():
    scene = scenes.counted()
    assert "folded, pprof" in perfreel("export", scene.save(), status=2).stderr
    assert "'xml'" in perfreel("export", "--format", "xml", status=2).stderr
    perfreel("export", "--format", "csv", "-o", "perf.data", status=1)
    assert "No space" in perfreel("export", "--format", "sqlite", "-o", "/dev/full", status=1).stderr
    Path("cut.data").write_bytes(scene.as_pipe()[:-5])
    perfreel("export", "cut.data", "--strict", "-o", "rows.csv", status=1)
    assert sorted(path.name for path in Path().iterdir()) == ["cut.data", "kallsyms", "perf.data"]
    perfreel("export", "-o", "rows.csv")
    assert len(exports.csv_rows("rows.csv")) == 5


@pytest.mark.parametrize("case", corpus_cases(lambda row: row["path"].startswith("vm/s")))
def test_real_recordings_give_equal_totals(case):
    totals = [Counter(), Counter()]
    for name, total in zip(("sqlite", "csv"), totals):
        for (event, _, _), period in read(name, "", case["file"]).items():
            total[event] += period
    events = perfreel_json("report", case["file"])["events"]
    assert totals[0] == totals[1] == {event["name"]: event["period"] for event in events if event["period"]}
