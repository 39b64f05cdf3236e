"""The README's first command, both where it may record and where it may not."""
import os
import re
import shlex
from pathlib import Path

from harness import BUILD, PERFREEL, ROOT, need_recording, perfreel, perfreel_json, run

RECORDING = ROOT / "demo/stall.data"


def demo(build):
    return run(ROOT / "scripts/demo", "out", env=dict(os.environ, PERFREEL_BUILD=str(build))).stdout


def assert_shows_the_stall(text):
    sentence = re.search(r"^worker .* stalled .*", text.partition("== Its cause")[2], re.M)[0]
    assert "a mutex held by flusher" in sentence and "rebuild_index" in text
    assert Path("out/stall.html").read_text().lower().startswith("<!doctype html")


def test_the_demo_catches_the_stall():
    need_recording()
    assert_shows_the_stall(demo(BUILD))
    [beside] = Path("out").glob("perf.data.*.txt")
    assert "held by flusher" in beside.read_text()


def test_where_recording_is_forbidden_it_says_so_and_shows_the_bundled_one():
    stand_in = Path("locked/perfreel")
    stand_in.parent.mkdir()
    stand_in.write_text(f"""#!/bin/sh
        case $1 in
        doctor) printf 'Heading\\n\\nno   your own processes\\n       the cause\\n       the remedy\\n'; exit 1 ;;
        record) exit 1 ;;
        *) exec {shlex.quote(str(PERFREEL))} "$@" ;;
        esac""")
    stand_in.chmod(0o755)
    text = demo(stand_in.parent.resolve())
    assert "the remedy" in text
    assert_shows_the_stall(text)


def test_the_bundled_recording_has_its_names_and_only_its_own_tasks_and_paths():
    rows = perfreel_json("report", "-i", RECORDING, "--children", "--symfs", ".")["events"][0]["rows"]
    assert {"rebuild_index", "flush"} <= {row["sym"] for row in rows if row["dso"] == "server"}
    assert {row["comm"] for row in rows} <= {"server", "worker", "flusher"}
    assert "sched:" not in perfreel("evlist", RECORDING).stdout
    paths = re.findall(r"r-xp (/\S+)", perfreel("dump", "-i", RECORDING).stdout)
    assert {os.path.dirname(path) for path in paths} == {"/mnt"}
