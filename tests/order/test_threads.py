"""Threaded test: on an input of many buckets, reading commands give the same bytes on one thread and on four."""
import subprocess

import pytest

from harness import mkrec, perfreel

COMMANDS = ["report", "report --children", "script", "timehist", "latency --span offcpu", "view -o - --max-size 1M",
            "export --format folded", "export --format jsonl", "cut --pipe -z -o -"]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "perf.data"
    mkrec(path, "-c", "16", "-s", "200", "-g", "4")
    return path


@pytest.mark.parametrize("command", COMMANDS)
def test_the_output_does_not_depend_on_the_threads(command, recording):
    alone, shared = (perfreel(*command.split(), "-i", recording, "-j", count, text=False).stdout for count in (1, 4))
    assert alone == shared and len(alone) > 100


def test_a_compressed_pipe_gives_what_its_file_does(recording):
    perfreel("cut", recording, "--pipe", "-z", "-o", "piped")
    options = ("script", "--ns", "-F", "time,cpu", "-j", 4)
    with subprocess.Popen(["cat", "piped"], stdout=subprocess.PIPE) as writer:
        assert perfreel(*options, "-", stdin=writer.stdout).stdout == perfreel(*options, recording).stdout
