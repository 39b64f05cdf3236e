"""The recorder under floods of samples and of task records."""
import os
import signal
import time
from pathlib import Path

import pytest

from harness import need_recording, perfreel, workload
from recorder import LSEEK, ChurnLog, Recorder, lseek_numbers, samples_by_perf, stamped

CLOCK = ("-e", "cpu-clock", "-F", "2000")


@pytest.fixture(autouse=True)
def can_record():
    need_recording()


def test_repeated_snapshots_under_load_lose_nothing():
    count = 1_000_000
    with Recorder("-e", LSEEK, "--window", "30s", "--budget", "1G", "--", workload("numbered"), count,
                  450_000) as recorder:
        recorder.wait_until_running()
        for _ in range(5):
            time.sleep(0.3)
            recorder.process.send_signal(signal.SIGUSR2)
        recorder.wait()
    assert lseek_numbers("perf.data") == list(range(count)), recorder.messages
    assert len(stamped()) >= 2
    for path in stamped()[:2]:
        numbers = lseek_numbers(path)
        assert numbers == list(range(len(numbers)))


@pytest.mark.parametrize("mode", [(), ("--window", "1m")], ids=str)
def test_task_state_recovers_after_lost_task_records(mode):
    # The stopped recorder's task rings overflow, and then miss the start of the workload and much that it does.
    one_cpu = f"taskset -c {min(os.sched_getaffinity(0))}"
    command = (f"kill -STOP $PPID; {one_cpu} {workload('mayflies')} 12000; "
               f"{one_cpu} {workload('churn')} 1.5 & sleep 0.5; kill -CONT $PPID; wait")
    done = perfreel("record", *CLOCK, *mode, "-m", "1M", "--", "sh", "-c", command)
    assert "described tasks" in done.stderr
    Path("log").write_text(done.stdout)
    log, samples = ChurnLog(), samples_by_perf("perf.data")
    confirmed, misnamed, unnamed = log.judge(samples)
    assert not misnamed and unnamed
    assert {"parent_work", "forked_work", "red_work", "odd_work"} <= set(confirmed)
    assert not log.judge([sample for sample in samples if sample[2] > log.last_time - 0.3e9])[2]
