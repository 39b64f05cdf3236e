"""Peak memory, where it must not follow a count."""
from pathlib import Path

import pytest
from harness import PERFREEL, SANITIZED, need, need_recording, run
from perfdata import Recording

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory would be measured")

# The children share the parent's memory, and come in batches so that a busy machine need not schedule each in turn.
FORKS = """
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
enum { BATCH = 250 };
static int quit(void *nothing) { return 0; }
int main(int count, char **words)
{
    static _Alignas(16) char stacks[BATCH + 1][4096];
    for (int left = atoi(words[1]); left > 0; left -= BATCH) {
        for (int i = 1; i <= BATCH; i++)
            if (clone(quit, stacks[i], CLONE_VM | CLONE_FS | CLONE_FILES | SIGCHLD, NULL) < 0)
                return 1;
        while (wait(NULL) > 0)
            continue;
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
    assert peak_mb("record", "-e", "cpu-clock", "--", "./forks", 250_000) < 90  # Remembering them takes 140.
    assert Path("perf.data").stat().st_size > 250_000 * 100  # A FORK and an EXIT for each.
