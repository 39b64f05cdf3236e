"""Reads each export back, with the format's own tools where there are any, as periods by (event, thread, stack)."""
import ast
import csv
import gzip
import json
import re
import sqlite3
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from harness import ROOT, need, perfreel, run

PPROF_SCHEMA = Path("/usr/share/gocode/src/github.com/google/pprof/proto/profile.proto")


def export(name, *arguments):
    perfreel("export", "--format", name, "-o", f"out.{name}", *arguments)
    return Path(f"out.{name}")


def documented(language):
    """The blocks of code in that language in docs/export.md."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / "export.md").read_text(), re.DOTALL)


def section(title):
    """The part of docs/export.md under the heading that starts so."""
    return re.search(rf"^## {title}.*?(?=^## |\Z)", (ROOT / "docs" / "export.md").read_text(), re.S | re.M)[0]


def decode(schema, message, content):
    """protoc's reading of a message, as nested dicts of lists. A field that the schema lacks fails the test."""
    done = run(need("protoc"), f"-I{schema.parent}", f"--decode={message}", schema, input=content, text=False)
    assert not done.stderr
    nest = [defaultdict(list)]
    for line in done.stdout.decode().splitlines():
        name, _, value = line.strip().partition(" ")
        assert not name[0].isdigit(), line
        if name == "}":
            nest.pop()
        elif value == "{":
            nest.append(defaultdict(list))
            nest[-2][name].append(nest[-1])
        elif value[0] == '"':
            nest[-1][name[:-1]].append(ast.literal_eval("b" + value).decode())
        else:
            nest[-1][name[:-1]].append(int(value) if value[-1].isdigit() else value)
    return nest[0]


def label(name, dso):
    return name if name != "[unknown]" else dso if dso.startswith("[") else f"[{dso}]"


def read_folded(path, event):
    lines = [line.rsplit(" ", 1) for line in path.read_text().split("\n")[:-1]]
    sums = {(event, stack.split(";")[0], tuple(stack.split(";")[1:])): int(weight) for stack, weight in lines}
    assert len(sums) == len(lines)
    return sums


def decode_pprof(path):
    if not PPROF_SCHEMA.exists():
        pytest.skip("golang-github-google-pprof-dev is not installed")
    return decode(PPROF_SCHEMA, "perftools.profiles.Profile", gzip.decompress(path.read_bytes()))


def read_pprof(path):
    profile, sums = decode_pprof(path), Counter()
    texts = profile["string_table"]
    assert texts[0] == ""
    names = {function["id"][0]: texts[function["name"][0]] for function in profile["function"]}
    places = {place["id"][0]: names[place["line"][0]["function_id"][0]] for place in profile["location"]}
    types = [texts[kind["type"][0]] for kind in profile["sample_type"]]
    for sample in profile["sample"]:
        labels = {texts[one["key"][0]]: texts[sum(one["str"])] for one in sample["label"]}
        assert len(sample["value"]) == len(types)
        for kind, value in list(zip(types, sample["value"]))[1::2]:
            sums[kind, labels["comm"], tuple(places[one] for one in reversed(sample["location_id"]))] += value
    return +sums


def decode_perfetto(path):
    return decode(Path(__file__).with_name("perfetto.proto"), "Trace", path.read_bytes())["packet"]


def perfetto_samples(packets, names):
    sequences, totals = {}, Counter()
    for packet in packets:
        sequence = sum(packet["trusted_packet_sequence_id"])
        for defaults in packet["trace_packet_defaults"]:
            assert packet["sequence_flags"] == [1]
            sequences[sequence] = {"event": defaults["perf_sample_defaults"][0]["timebase"][0]["name"][0]}
        for interned in packet["interned_data"]:
            sequences[sequence].update({(kind, one["iid"][0]): one for kind in interned for one in interned[kind]})
        for sample in packet["perf_sample"]:
            known, counter = sequences[sequence], (sequence, sample["cpu"][0])
            frames = [known["frames", one] for one in known["callstacks", sample["callstack_iid"][0]]["frame_ids"]]
            assert all(("mappings", frame["mapping_id"][0]) in known for frame in frames)
            assert all("rel_pc" in frame for frame in frames)  # The schema demands it with a mapping.
            stack = tuple(known["function_names", frame["function_name_id"][0]]["str"][0] for frame in frames)
            yield (known["event"], names[sample["tid"][0]], stack), sample["timebase_count"][0] - totals[counter]
            totals[counter] = sample["timebase_count"][0]


def read_perfetto(path):
    packets, sums, begun, ended = decode_perfetto(path), Counter(), {}, Counter()
    tracks = {track["uuid"][0]: track for packet in packets for track in packet["track_descriptor"]}
    names = {thread["tid"][0]: thread["thread_name"][0] for track in tracks.values() for thread in track["thread"]}
    for key, period in perfetto_samples(packets, names):
        sums[key] += period
    for time, event in ((packet["timestamp"][0], event) for packet in packets for event in packet["track_event"]):
        uuid = event["track_uuid"][0]
        if event["type"] == ["TYPE_SLICE_BEGIN"]:
            assert uuid not in begun and time >= ended[uuid], "slices on one track overlap"
            begun[uuid] = time, {note["name"][0]: note["string_value"][0] for note in event["debug_annotations"]}
        elif event["type"] == ["TYPE_SLICE_END"]:
            (start, notes), ended[uuid] = begun.pop(uuid), time
            thread = tracks[tracks[uuid]["parent_uuid"][0]]["thread"][0]["thread_name"][0]
            sums[tracks[uuid]["name"][0], thread, tuple(notes["stack"].split(";") if "stack" in notes else ())] += \
                time - start
    assert not begun
    return +sums


def read_firefox(path, event):
    sums = Counter()
    for thread in json.loads(path.read_text())["threads"]:
        for table in (value for value in thread.values() if isinstance(value, dict)):
            assert all(len(column) == table["length"] for column in table.values() if isinstance(column, list))
        stacks = {None: ()}
        for index, (prefix, frame) in enumerate(zip(thread["stackTable"]["prefix"], thread["stackTable"]["frame"])):
            name = thread["stringArray"][thread["funcTable"]["name"][thread["frameTable"]["func"][frame]]]
            stacks[index] = stacks[prefix] + (name,)
        samples, markers = thread["samples"], thread["markers"]
        assert samples["time"] == sorted(samples["time"])
        for stack, weight in zip(samples["stack"], samples["weight"]):
            scale = 10**6 if samples["weightType"] == "tracing-ms" else 1
            sums[event, thread["name"], stacks[stack]] += round(weight * scale)
        for name, data in zip((thread["stringArray"][name] for name in markers["name"]), markers["data"]):
            if name != event:
                sums[name, thread["name"], stacks[data.get("cause", {}).get("stack")]] += data["period"]
    return +sums


def read_sqlite(path):
    assert run(need("sqlite3"), path, "PRAGMA integrity_check; PRAGMA foreign_key_check").stdout == "ok\n"
    database, stacks, sums = sqlite3.connect(path), defaultdict(tuple), Counter()
    for stack, name, dso in database.execute(
            "SELECT stack, name, dso FROM frames JOIN functions ON id = function ORDER BY depth DESC"):
        stacks[stack] += (label(name, dso),)
    for table in ("samples", "spans"):
        for event, comm, stack, period in database.execute(
                f"SELECT e.name, comm, stack, period FROM {table} JOIN events e ON e.id = event "
                "JOIN tasks t ON t.id = task"):
            sums[event, comm, stacks[stack]] += period
    return +sums


def csv_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, strict=True))


def json_rows(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def sum_rows(rows):
    sums = Counter()
    for row in rows:
        stack = row["stack"] if isinstance(row["stack"], list) else row["stack"].split(";") if row["stack"] else ()
        sums[row["event"], row["comm"], tuple(stack)] += int(row["period"])
    return +sums
