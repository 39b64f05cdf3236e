"""Where probes would go in every function of large programs, against objdump. Nothing is planted.

Run with -s to see the share of the functions that is refused.
"""
import bisect
import collections
import random
import re
from pathlib import Path

import pytest

from harness import BUILD, need, perfreel, run
from programs import build

RETURN = re.compile(r"((repz|bnd) )?ret|br\s+x30")
JUMP = re.compile(r"(bnd )?jmp|br?\s")


def library(compiler, name):
    path = Path(run(need(compiler), f"-print-file-name={name}").stdout.strip())
    return path if path.is_file() else pytest.skip(f"{name} is not installed")


def postgres():
    return max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None) or pytest.skip("needs PostgreSQL")


def instructions_of(path, objdump):
    listing = run(need(objdump), "-dw", "--no-show-raw-insn", path, timeout=600).stdout
    return {int(address, 16): text for address, text in re.findall(r"^ *([0-9a-f]+):\t(.*)", listing, re.M)}


def check_sites(path, objdump="objdump"):
    """Gives the share of the named functions that is refused, leaving out those that never return."""
    instructions = instructions_of(path, objdump)
    returns = sorted(address for address, text in instructions.items() if RETURN.match(text))
    verdicts, missed = collections.Counter(), []
    for line in run(BUILD / "probe_sites", path, timeout=900).stdout.splitlines():
        start, end, name, *words = line.split()
        if words[0] == "refused":
            verdicts[re.sub(r" at 0x.*|.*certainty: ", "", " ".join(words[1:]))] += name != "-"
            continue
        verdicts["probed"] += name != "-"
        verdicts["probed, with a tail call that is not followed"] += name != "-" and any(w[0] == "t" for w in words)
        sites = {int(word[1:], 16): word[0] for word in words}
        for address, kind in sites.items():
            assert address in instructions, f"{name}: {address:x} is on no instruction's boundary"
            assert kind != "r" or RETURN.match(instructions[address]), f"{name}: {instructions[address]}"
        own = returns[bisect.bisect_left(returns, int(start, 16)):bisect.bisect_left(returns, int(end, 16))]
        missed += [f"{name} {address:x}" for address in own if address not in sites and name != "-"]
    print(f"\n{path}:", *(f"\n  {count:6} {verdict}" for verdict, count in verdicts.most_common()))
    # arm64's swapcontext has a return that only the restored context leads to.
    assert all(each.startswith("swapcontext ") for each in missed), missed[:20]
    refused = sum(count for verdict, count in verdicts.items() if not re.match("probed|the function never", verdict))
    return refused / (refused + verdicts["probed"])


@pytest.mark.parametrize("find", [lambda: library("cc", "libc.so.6"), lambda: library("g++", "libstdc++.so.6"),
                                  postgres], ids=["libc", "libstdc++", "postgres"])
def test_every_site_is_on_an_instruction_boundary(find):
    assert check_sites(find()) < 0.01


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_every_site_in_arm64_code_is_a_return_or_a_jump(name):
    assert check_sites(library("aarch64-linux-gnu-gcc", name), "aarch64-linux-gnu-objdump") < 0.01


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_arm64_jump_table_is_told_from_a_tail_call(level):
    program = build("app", level, "-pthread", source="timed_calls.c", compiler="aarch64-linux-gnu-gcc")
    assert check_sites(program, "aarch64-linux-gnu-objdump") == 0
    [work] = [line.split()[3:] for line in run(BUILD / "probe_sites", program).stdout.splitlines() if " work " in line]
    instructions = instructions_of(program, "aarch64-linux-gnu-objdump")
    tail_calls = [instructions[int(word[1:], 16)] for word in work if word[0] == "t"]
    assert len(tail_calls) == (level == "-O2") and all(JUMP.match(text) for text in tail_calls)


def test_a_damaged_program_gets_an_answer_or_a_refusal():
    whole = build("app", "-O2", "-g", source="arguments.c").read_bytes()
    chance = random.Random(1)
    for _ in range(150):
        damaged = bytearray(whole)
        for _ in range(chance.choice([3, 30, 300])):
            damaged[chance.randrange(len(damaged))] = chance.choice([0, 0xff, chance.randrange(256)])
        Path("damaged").write_bytes(damaged)
        assert run(BUILD / "probe_sites", "damaged", status=None, timeout=20).returncode in (0, 1)
        for listing in ("uprobe:./damaged", "usdt:./damaged"):
            assert perfreel("list", listing, status=None, timeout=20).returncode in (0, 1, 2)
