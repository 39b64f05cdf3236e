"""Unwinds arm64 code that samples itself under an emulator."""
import re
import struct
from pathlib import Path

import pytest

import perfdata
from harness import need, run
from programs import ARCH, SOURCES, add_map, build, build_id, recording, stacks

REGS_USER, STACK_USER = 1 << 12, 1 << 13
REGISTERS, LINK, PC = 33, 30, 32


def samples_of(path):
    data = Path(path).read_bytes()
    at = 0
    while at < len(data):
        *registers, size = struct.unpack_from(f"<{REGISTERS + 1}Q", data, at)
        at += 8 * (REGISTERS + 1) + size
        yield registers, data[at - size:at]


def sampled(more, mask, *flags):
    build("app", "-O2", "-static", *flags, SOURCES / "sample_self.c", source="deep_calls.c",
          compiler="aarch64-linux-gnu-gcc")
    run(need("qemu-aarch64"), "-cpu", "max,pauth-impdef=on", "app", "1.5", "samples")
    made = recording(more=more | perfdata.CALLCHAIN)
    made.features[ARCH] = perfdata.string("aarch64")
    attr = made.attr()
    made.attr = lambda: attr[:80] + struct.pack("<QI", mask, 16384) + attr[92:]
    add_map(made, 1, 0x400000, Path("app").stat().st_size, Path("app").resolve(), 0, build_id("app"))
    return made


def add_sample(made, pc, chain, tail):
    made.sample(1, ip=pc, chain=chain)
    made.records.append(perfdata.record(perfdata.SAMPLE, made.records.pop()[8:] + tail, perfdata.USER))


def lines_through_qsort():
    """The emulator's signal trampoline lies in no map that we know, so stacks through it end there."""
    lines = ["".join(frame.symbol + " " for frame in frames) for frames in stacks("perf.data")]
    return [line for line in lines if line.startswith("leaf ") and "on_signal" not in line]


@pytest.mark.parametrize("flags", ["-fomit-frame-pointer", "-mbranch-protection=standard"])
def test_stacks_are_whole(flags):
    made = sampled(REGS_USER | STACK_USER, 2**REGISTERS - 1, flags)
    for registers, stack in samples_of("samples"):
        size = struct.pack("<Q", len(stack))
        add_sample(made, registers[PC], (), struct.pack(f"<{REGISTERS + 1}Q", 2, *registers) + size + stack + size)
    made.save()
    lines = lines_through_qsort()
    whole = r"leaf compare (\S+ )+realigned with_alloca (recurse ){5}main (\S+ )+_start "
    assert len(lines) > 50 and [line for line in lines if not re.fullmatch(whole, line)] == []


def test_a_leaf_gets_its_caller_from_the_link_register():
    made = sampled(REGS_USER, 1 << LINK)
    for registers, _ in samples_of("samples"):
        add_sample(made, registers[PC], (perfdata.CONTEXT_USER, registers[PC]), struct.pack("<2Q", 2, registers[LINK]))
    made.save()
    assert set(lines_through_qsort()) == {"leaf compare "}


def test_plt_entries_are_named_as_objdump_names_them():
    build("app", "-no-pie", compiler="aarch64-linux-gnu-gcc")
    stubs = re.findall(r"^([0-9a-f]+) <(\w+@plt)>:", run("aarch64-linux-gnu-objdump", "-d", "app").stdout, re.M)
    made = recording()
    add_map(made, 1, 0x400000, 0x1000, Path("app").resolve(), 0, build_id("app"))
    for address, _ in stubs:
        made.sample(1, ip=int(address, 16) + 12)
    assert [frames[0].symbol for frames in stacks(made.save())] == [name for _, name in stubs] != []
