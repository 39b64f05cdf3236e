"""script.py SCENE [SECONDS]: spins or sleeps below a known chain of calls. Tests find its lines by their comments."""
import os
import sys
import threading
import time


class Größe:
    def __init__(self, action):
        action()  # init


def spin():
    total, end = 0, time.process_time() + SECONDS
    while time.process_time() < end:
        for number in range(20000): total += number * number  # noqa: E701; spin


def nap():
    print("asleep", flush=True)
    time.sleep(SECONDS)  # nap


def steps(action):
    yield Größe(action)  # steps


def by_way_of_c(action):
    return list(map(lambda _: next(steps(action)), [0]))  # map


def first():
    return leaf_of_first()  # first


def second():
    return leaf_of_second()  # second


def leaf_of_first():
    return 1


def leaf_of_second():
    return 2


def alternate():
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        for _ in range(1000):
            first()  # to first
            second()  # to second


SCENE, SECONDS = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 0.3
if SCENE == "thread":
    threading.Thread(target=by_way_of_c, args=[spin]).start()
elif SCENE == "alternate":
    alternate()
elif SCENE == "fork" and os.fork():
    os.wait()
else:
    by_way_of_c(nap if SCENE == "nap" else spin)  # main
