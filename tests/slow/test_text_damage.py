"""info, script and dump on recordings with random bytes changed: text or an error, and never a crash."""
import json
import random
import re

import pytest

from harness import corpus, perfreel

EVERYTHING = ["--header", "-F", "+misc,+period,+ip,+sym,+dso",
              *(f"--show-{kind}-events" for kind in ("task", "mmap", "switch", "lost", "namespace", "bpf"))]
CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")


@pytest.mark.parametrize("name", [
    "vm/lost.data", "quipper/perf.data.branch-4.14", "quipper/perf.data.ctx_switch_namespaces-4.14",
    "quipper/perf.data.piped.header_feautres_group_desc-6.8", "simpleperf/perf_with_add_counter.data",
    "simpleperf/perf_with_tracepoint_event.data", "linux-perf-data/sleep.data",
])
def test_damage_gives_text_or_an_error(name):
    chance, whole, printed = random.Random(name), corpus(name).read_bytes(), 0
    for _ in range(40):
        data = bytearray(whole)
        for _ in range(chance.choice((3, 30))):
            # Attrs lie at the start, and features at the end.
            reach = min(chance.choice((1000, 20000, len(data))), len(data))
            data[chance.choice((1, -1)) * chance.randrange(reach)] = chance.choice((0, 255, 27, chance.randrange(256)))
        with open("perf.data", "wb") as file:
            file.write(data)
        for command in (["script", *EVERYTHING], ["dump"], ["info", "-v"], ["info", "--json", "--where", "@period"]):
            done = perfreel(*command, status=None, text=False)
            assert done.returncode in (0, 1), done.stderr.decode(errors="replace")[-3000:]
            assert not CONTROL.search(done.stdout)
            if "--json" in command and not done.returncode:
                printed += bool(json.loads(done.stdout)["events"])
    assert printed > 10
