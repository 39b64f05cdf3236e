"""Made-up recordings of slow requests, whose causes are known, for the page."""
import perfdata
from spandata import Traced

MS = 10**6
START = 1000 * MS
WORKER, JOURNAL, HOG = 11, 12, 13
REQUEST = ["--span", "request = test:begin -> test:end"]


def request(out, start, length, cause):
    """The worker runs on CPU 1. For all but its first and last millisecond, it is held up by `cause`, if any."""
    held, freed = start + MS, start + length - MS
    out.hit(start, "begin", WORKER, cpu=1)
    if cause == "lock":
        out.switch(held, WORKER, 0, cpu=1)
        out.wake(freed, JOURNAL, WORKER, cpu=2, target_cpu=1)
        out.switch(freed, 0, WORKER, "R", cpu=1)
    elif cause == "hog":
        out.wake(held, JOURNAL, HOG, cpu=2, target_cpu=1)
        out.switch(held, WORKER, HOG, "R", cpu=1)
        out.switch(freed, HOG, WORKER, cpu=1)
    out.hit(start + length, "end", WORKER, cpu=1)


def requests(path, *slow, start=START, journal="journal"):
    """Five quick requests, and then one for each (milliseconds, cause). The journal thread always runs, on CPU 2."""
    out = Traced("sched:sched_switch", "sched:sched_waking", "test:begin", "test:end")
    for tid, name in ((WORKER, "worker"), (JOURNAL, journal), (HOG, "hog")):
        out.comm(1, tid, name)
    out.switch(start, 0, WORKER, "R", cpu=1)
    out.switch(start + 1, 0, JOURNAL, "R", cpu=2)
    out.switch(start + 2, HOG, 0, cpu=3)
    time = start + MS
    for length, cause in [(3, None)] * 5 + list(slow):
        request(out, time, length * MS, cause)
        time += (length + 1) * MS
    out.switch(time, WORKER, 0, cpu=1)
    out.switch(time + 1, JOURNAL, 0, cpu=2)
    return out.save(path)


def restless(path):
    """One request, whose thread is renamed. The hog takes CPU 1 from it for 50 ms, and then CPU 2 300 times."""
    out = Traced("sched:sched_switch", "sched:sched_waking", "test:begin", "test:end")
    out.comm(1, WORKER, "shell")
    out.comm(1, HOG, "hog")
    out.switch(START, 0, WORKER, "R", cpu=1)
    out.hit(START + MS, "begin", WORKER, cpu=1)
    out.switch(START + 9 * MS, WORKER, HOG, "R", cpu=1)
    out.switch(START + 59 * MS, HOG, WORKER, cpu=1)
    out.comm(START + 59 * MS + 1, WORKER, "worker")
    for turn in range(300):
        time = START + 60 * MS + turn * 10_000
        out.switch(time, WORKER, HOG, "R", cpu=2)
        out.switch(time + 1000, HOG, WORKER, cpu=2)
    out.hit(START + 70 * MS, "end", WORKER, cpu=2)
    return out.save(path)


def hot_cpu(path):
    """1,024 CPUs, each busy for a hundredth of the time, but for CPU 517, which one thread fills."""
    out = perfdata.Recording()
    out.comm(0, 7, "spinner")
    out.comm(0, 8, "quiet")
    for tick in range(100):
        for cpu in sorted({*range(tick, 1024, 100), 517}):
            out.sample(START + tick * MS, cpu=cpu, pid=7 if cpu == 517 else 8, period=MS)
    return out.save(path)
