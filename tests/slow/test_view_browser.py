"""Makes the pages that web/test/page.test.js drives in Chromium, and runs it."""
import os
from pathlib import Path

import pytest

import perfdata
import scenes
from harness import PERFREEL, ROOT, mkrec, need, perfreel, run


def make_page(name, scene=None, *options):
    if scene:
        scene.save(f"{name}.data")
    Path(f"{name}.kallsyms").write_bytes(Path("kallsyms").read_bytes() if scene else b"")
    perfreel("view", f"{name}.data", "--kallsyms", f"{name}.kallsyms", "-o", f"{name}.html", *options)


def phases(*parts):
    """A sample each millisecond: for each part, that many of that stack."""
    scene = scenes.Scene(["main", "parse", "render", "lock"])
    scene.comm(0, 1, "app")
    for index, stack in enumerate(stack for count, stack in parts for _ in range(count)):
        scene.call(scenes.START + index * 10**6, stack, period=10**6)
    return scene


def plain(*samples):
    recording = perfdata.Recording()
    for time, fields in samples:
        recording.sample(time, **fields)
    return recording


def test_the_page_in_chromium():
    need("chromium")
    if not (ROOT / "web" / "node_modules" / "playwright-core").exists():
        pytest.skip("run 'npm ci' in web/ first")
    mkrec("machine.data", "-c", "8", "-s", "100", "-g", "12")
    make_page("machine")
    perfreel("export", "machine.data", "--span", "offcpu", "-o", "machine.jsonl")
    mkrec("wide.data", "-s", "40")
    make_page("wide")
    make_page("coarse", scenes.crowd(1, 60_000, functions=6), "--max-size", "256K")
    make_page("crowd", scenes.crowd(2, 3000, processes=5, functions=20))
    phases((100, [0, 1])).save("before.data")
    make_page("phases", phases((600, [0, 1]), (100, [0, 1, 3]), (150, [0, 2]), (150, [0, 2, 3])),
              "--baseline", "before.data")
    triggered = scenes.triggered()
    triggered.lost(scenes.START + 2, 3)
    make_page("triggered", triggered)
    make_page("hostile", scenes.hostile())
    make_page("idle", plain(*((1000 + index, {"pid": index // 3}) for index in range(4))))
    make_page("extreme", plain((0, {"period": 0}), (1, {"period": 2**64 - 1}), (2**63, {"pid": 2**32 - 1})))
    make_page("empty", plain())
    done = run(need("node"), "--test", ROOT / "web" / "test" / "page.test.js", status=None, timeout=900,
               env={**os.environ, "PERFREEL": str(PERFREEL)})
    assert done.returncode == 0, done.stdout + done.stderr
