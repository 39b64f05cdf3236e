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
    assert float(re.search(r"([\d.]+)% .* rebuild_index$", text, re.M)[1]) > 30
    assert Path("out/stall.html").read_text().lower().startswith("<!doctype html")


def test_the_demo_catches_the_stall():
    need_recording()
    assert_shows_the_stall(demo(BUILD))
    assert len(list(Path("out").glob("perf.data.*"))) == 1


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


def test_the_bundled_recording_has_all_its_names_and_only_its_own_paths():
    rows = perfreel_json("report", "-i", RECORDING, "--children", "--symfs", ".")["events"][0]["rows"]
    assert {row["dso"] for row in rows} == {"server"} and "[unknown]" not in {row["sym"] for row in rows}
    paths = re.findall(r"r-xp (/\S+)", perfreel("dump", "-i", RECORDING).stdout)
    assert {os.path.dirname(path) for path in paths} == {"/mnt"}
