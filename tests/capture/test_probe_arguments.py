"""A probe's arguments, from the registers to each place that shows them."""
import json
import re
from pathlib import Path

import pytest

from exports import csv_rows, export
from harness import need, perf, perfreel, perfreel_json, run
from pagedata import view
from probing import call_span, fields_of, need_uprobes
from programs import build
from running import cause, snapshots

UNREADABLE = "(unreadable)"
HOSTILE = "=1+1 \"</script>\033[2J\n"
TEXTS = ["first", "", UNREADABLE, UNREADABLE, "last", "m" * 300, "x" * 512, HOSTILE]
SPAN = call_span("./app:serve", "{sql=arg1:string, key=arg2:s32}", "{key=retval:s32}")


@pytest.fixture(autouse=True)
def program():
    need_uprobes()
    if run(need("cc"), "-E", "-x", "c", "-", input="#include <sys/sdt.h>\n", status=None).returncode:
        pytest.skip("sys/sdt.h is not installed")
    build("app", "-O2", "-g", source="arguments.c")


def record(*arguments, mode=()):
    return perfreel("record", "-N", *arguments, "--", "./app", *mode)


def test_strings_numbers_and_members_are_read_and_perf_prints_them():
    record("-e", "uprobe:./app:serve{text=arg1:string, number=+0(arg3):u64, age=+0(+8(arg3)):s16}",
           "-e", "uprobe:./app:serve{name=+0(+8(+8(arg3))):string, city=+0x10(+8(arg3)):string}",
           "-e", "uretprobe:./app:serve{small=retval:s8, raw=retval:x16},uretprobe:./app:greeting{retval:string}")
    entries = fields_of("uprobe:./app:serve")
    assert [each["text"] for each in entries] == TEXTS
    assert entries[0] == {"text": "first", "number": 4711, "age": 36, "name": "Ada", "city": "London"}
    # What cannot be read is never left over from an earlier hit.
    assert [(each["number"], each["age"], each["name"], each["city"]) for each in entries[1:]] == [
        (0 if index % 2 else 5, 0, UNREADABLE, UNREADABLE) for index in range(7)]
    for tool in (perf, perfreel):
        lines = [line.strip() for line in tool("script", "-F", "trace").stdout.splitlines()]
        assert sorted(lines[0].split()) == ["age=36", 'city="London"', 'name="Ada"', "number=4711", 'text="first"']
        assert lines[1] == "small=-100 raw=0xff9c" and lines[-1] == 'retval="hello"'


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_parameters_go_by_name_and_markers_by_their_notes(level):
    build("app", level, "-g", source="arguments.c")
    record("-e", "uprobe:./app:many{tiny, count, n=last},uprobe:./app:serve{text},uretprobe:./app:serve{retval}",
           "-e", "usdt:./app:shop:sale{who=arg1:string, arg2, arg3, arg4:s64}")
    assert fields_of("uprobe:./app:many") == [{"tiny": -3, "count": 65535, "n": -9}]
    assert [each["text"] for each in fields_of("uprobe:./app:serve")] == TEXTS
    assert fields_of("uretprobe:./app:serve")[0]["retval"] == -100
    assert sorted(tuple(each.values()) for each in fields_of("usdt:./app:shop:sale")) == [
        ("Ada", -7, -12, 42), ("London", 3, -12, 1)]


def test_list_shows_what_a_probe_offers():
    events = perfreel_json("list", "uprobe:./app:serve", "uretprobe:./app:serve", "usdt:./app")["events"]
    assert [event["detail"] for event in events[:2]] == ["text:string, delay:s32, order:x64", "retval:s32"]
    assert re.fullmatch(r"arg1:u64, arg2:s\d+, arg3:s32, arg4:\w+", events[2]["detail"])


@pytest.mark.parametrize("probe, message", [
    ("uprobe:./app:serve{txt}", "it offers text:string, delay:s32"),
    ("uprobe:./app:many{price}", "neither an integer nor a pointer"),
    ("uprobe:./app:_start{text}", "no debug information"),
    ("uretprobe:./app:serve{text}", "the entry's probe"),
    ("usdt:./app:shop:sale{arg5}", "no argument 'arg5'"),
])
def test_a_wrong_field_is_explained(probe, message):
    assert message in perfreel("record", "-e", probe, "--", "true", status=None).stderr


def test_nothing_is_read_unless_it_is_asked_for():
    record("-e", "uprobe:./app:serve", "-e", "uprobe:./app:serve{text=arg1:string(arg2)}", mode=["slow"])
    assert b"hello" not in Path("perf.data").read_bytes(), "the text that follows in memory"
    record("-e", "dummy", "--span", call_span("./app:serve"), mode=["slow"])
    assert b"SELECT" not in Path("perf.data").read_bytes()


def test_a_span_keeps_the_fields_of_both_ends_wherever_it_goes():
    record("-e", "dummy", "--span", SPAN)
    expected = [{"sql": text, "key": delay, "end_key": -delay} for text, delay in zip(TEXTS, [100, *range(7)])]
    assert fields_of("span:req") == expected
    perfreel("cut", "--event", "span:req", "-o", "alone.data")
    assert fields_of("span:req", "-i", "alone.data") == expected
    assert fields_of("span:other", "--span", SPAN.replace("req", "other")) == expected
    assert fields_of("span:req", "-i", "alone.data", "--where", 'sql ~ "l*" && end_key == -3') == [expected[4]]
    [table] = perfreel_json("latency", "-i", "alone.data", "--by", "sql")["spans"]
    assert len(table["groups"]) == len(set(TEXTS))
    assert len(perf("script", "-i", "alone.data", "-G", "-F", "event").stdout.split()) == len(TEXTS)

    for command in (["script", "-F", "trace"], ["latency"]):
        text = perfreel(*command, "-i", "alone.data").stdout
        assert 'sql="first" key=100 end_key=-100' in text and "\033" not in text
    assert all(row["detail"].startswith("sql=") for row in csv_rows(export("csv", "-i", "alone.data")))
    page = view("-i", "alone.data")
    assert r'sql=\"first\" key=100' in json.dumps(page.data) and "=1+1" not in page.html

    record("-e", "dummy", "-o", "later.data", "--span", call_span("./app:serve", "{delay}"))
    perfreel("merge", "-o", "both.data", "alone.data", "later.data")
    assert fields_of("span:req", "-i", "both.data") == expected + [{"delay": each["key"]} for each in expected]


def test_fields_serve_as_keys_and_in_conditions():
    record("-e", "dummy", "--span", "req = uprobe:./app:serve{n = arg2:s32}(n) if n > 4 -> "
                                    "uretprobe:./app:serve{r=retval:s32}(-r)")
    assert fields_of("span:req") == [{"n": n, "r": -n} for n in (100, 5, 6)]


@pytest.mark.parametrize("trigger", ['req > 100ms if sql ~ "SELECT*"', "req > 100ms if end_key < -1000",
                                     'uprobe:./app:serve{sql=arg1:string} if sql ~ "SEL*"'])
def test_a_snapshots_cause_shows_the_fields(trigger):
    record("--window", "5s", "--span", SPAN, "--trigger", trigger, mode=["slow"])
    [snapshot] = snapshots()
    assert "SELECT slow" in cause(snapshot)["detail"]
