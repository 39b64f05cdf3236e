"""Makes the pages that the tests in web/test drive, and runs those in Chromium and in Firefox."""
import os
from pathlib import Path

import pytest

import incidents
import perfdata
import scenes
from harness import PERFREEL, ROOT, mkrec, need, perfreel, run


def make_page(name, scene=None, *options):
    if scene:
        scene.save(f"{name}.data")
    Path(f"{name}.kallsyms").write_bytes(Path("kallsyms").read_bytes() if scene else b"")
    perfreel("view", f"{name}.data", "--kallsyms", f"{name}.kallsyms", "-o", f"{name}.html", *options)


def phases(*parts, start=scenes.START):
    """A sample each millisecond: for each part, that many of that stack."""
    scene = scenes.Scene(["main", "parse", "render", "lock", "a" * 60 + "!"])
    scene.comm(0, 1, "app")
    for index, stack in enumerate(stack for count, stack in parts for _ in range(count)):
        scene.call(start + index * 10**6, stack, period=10**6)
    return scene


def pool(*more):
    """Three threads of one name, each with 100 samples; and a sample of the main thread for each stack in `more`."""
    scene = phases(*((1, stack) for stack in more))
    for tid in (2, 3, 4):
        scene.comm(0, 1, "worker", tid)
        for index in range(100):
            scene.call(scenes.START + index * 10**6, [0, 1], tid=tid, period=10**6)
    return scene


def plain(*samples):
    recording = perfdata.Recording()
    for time, fields in samples:
        recording.sample(time, **fields)
    return recording


@pytest.mark.parametrize("browser", ["chromium", "firefox-esr"])
def test_the_page_in_a_browser(browser):
    need(browser)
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
    joined = phases((100, [0, 1]))
    joined.comm(0, 2, "guest")
    for index in range(50):
        joined.call(scenes.START + index * 10**6, [0, 4], pid=2, period=10**6)
    make_page("joined", joined, "--baseline", "before.data")
    pool().save("pool-before.data")
    make_page("pool", pool([0, 3]), "--baseline", "pool-before.data")
    phases((100, [0, 1]), start=scenes.START + 10**9).save("later.data")
    make_page("apart", phases((100, [0, 1])), "later.data", "--baseline", "before.data", "--baseline", "later.data")
    make_page("merged", scenes.sleepers(7, turns=2000)[0], "--max-size", "256K")
    perfreel("view", incidents.hot_cpu("hot.data"), "-o", "hot.html")
    incidents.requests("requests.data", (200, "lock"), (100, "hog"), journal="<img/src=x>")
    perfreel("view", "requests.data", "-o", "requests.html", *incidents.REQUEST)
    perfreel("view", incidents.restless("restless.data"), "-o", "restless.html", "--max-size", "256K",
             *incidents.REQUEST)
    Path("snapshots").mkdir()
    for index, cause in enumerate(["lock", "hog", "lock"]):
        incidents.requests(f"snapshots/perf.data.{index}", (100 + index, cause), start=(index + 1) * 10**9)
    perfreel("view", "snapshots", "-o", "snapshots.html", *incidents.REQUEST)
    triggered = scenes.triggered()
    triggered.lost(scenes.START + 2, 3)
    make_page("triggered", triggered)
    make_page("hostile", scenes.hostile())
    make_page("idle", plain(*((1000 + index, {"pid": index // 3}) for index in range(4))))
    make_page("extreme", plain((0, {"period": 0}), (1, {"period": 2**64 - 1}), (2**63, {"pid": 2**32 - 1})))
    make_page("empty", plain())
    done = run(need("node"), "--test", "--test-concurrency=1", *sorted((ROOT / "web" / "test").glob("*.test.js")),
               status=None, timeout=900, env={**os.environ, "PERFREEL": str(PERFREEL), "BROWSER_UNDER_TEST": browser})
    assert done.returncode == 0, done.stdout + done.stderr
