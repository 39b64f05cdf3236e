"""Peak memory, where it must not follow a count."""
from pathlib import Path

import pytest
from harness import PERFREEL, SANITIZED, need, need_recording, run
from perfdata import Recording

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory would be measured")

FORKS = """
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words)
{
    for (int left = atoi(words[1]); left; left--) {
        if (!vfork())
            _exit(0);
        wait(NULL);
    }
}
"""


def peak_mb(*arguments):
    run(need("time"), "-f", "%M", "-o", "peak", PERFREEL, *arguments, timeout=600)
    return int(Path("peak").read_text()) / 1000


def test_a_map_costs_a_few_hundred_bytes():
    made = Recording()
    for number in range(200_000):
        start = 2**46 - 8192 * number
        made.mmap(2 * number + 1, 1, start, 4096, "//anon")
        made.sample(2 * number + 2, ip=start)
    assert peak_mb("report", made.save()) < 120


def test_a_recorder_does_not_remember_the_forks_in_its_file():
    need_recording()
    run(need("cc"), "-x", "c", "-o", "forks", "-", input=FORKS)
    plain, windowed = (peak_mb("record", "-e", "cpu-clock", *options, "--", "./forks", 250_000)
                       for options in ([], ["--window", "1s"]))
    assert plain < 2 * windowed
