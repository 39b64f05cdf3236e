"""Compiles the programs in tests/programs in many ways, and makes recordings that point into them."""
import collections
import functools
import hashlib
import os
import platform
import re
import struct
import tempfile
from pathlib import Path

import pytest

import perfdata
from harness import ROOT, need, need_recording, perf, perfreel, perfreel_json, run

SOURCES = ROOT / "tests" / "programs"
HAS_BUILD_ID = 0x4000
BUILD_ID_FEATURE, HOSTNAME, OSRELEASE, ARCH = 2, 3, 4, 6
KERNEL_PID, TEXT, MODULE = 2**32 - 1, 0xffffffff9a000000, 0xffffffffc0100000
BASE = 0x10000000
Frame = collections.namedtuple("Frame", "address symbol dso")


@functools.lru_cache
def _compiled(compiler, source, flags):
    # GNU ld leaves names out of a build id, so builds that differ only in those would share one.
    identifier = hashlib.sha1(repr((compiler, source, flags)).encode()).hexdigest()
    with tempfile.TemporaryDirectory() as folder:
        run(need(compiler), "-O1", "-D_GNU_SOURCE", f"-Wl,--build-id=0x{identifier}", SOURCES / source, *flags,
            "-o", f"{folder}/out")
        return Path(folder, "out").read_bytes()


def build(output, *flags, source="spinner.c", compiler="cc"):
    path = Path(output).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_compiled(compiler, source, flags))
    path.chmod(0o755)
    return path


def build_id(path):
    return bytes.fromhex(re.search(r"Build ID: (\w+)", run(need("readelf"), "-n", path).stdout)[1])


def function_addresses(program):
    """An address within each function of a position-independent program that is mapped whole at BASE."""
    return {name: BASE + int(address, 16) + 1
            for address, name in re.findall(r"^(\w+) [Tt] (\S+)$", run("nm", program).stdout, re.M)}


def recording(host=None, more=0):
    """An empty recording that claims to be from this machine, unless it is given another host name."""
    made = perfdata.Recording(more=more)
    made.features = {HOSTNAME: perfdata.string(host or platform.node()), ARCH: perfdata.string(platform.machine())}
    return made


def add_map(made, pid, start, length, path, offset=0, identity=None, misc=perfdata.USER):
    """`identity` is a build id, a file's stat result, or None."""
    fields = bytes(24)
    if isinstance(identity, bytes):
        fields, misc = struct.pack("<B3x20s", len(identity), identity), misc | HAS_BUILD_ID
    elif identity:
        fields = struct.pack("<IIQQ", os.major(identity.st_dev), os.minor(identity.st_dev), identity.st_ino, 0)
    body = struct.pack("<IIQQQ", pid, pid, start, length, offset) + fields + struct.pack("<II", 5, 2)
    made.add(perfdata.MMAP2, body + perfdata.padded(str(path)), 0, pid, pid, misc)


def list_build_id(made, path, identifier):
    body = struct.pack("<i20sB3x", -1, identifier, len(identifier)) + perfdata.padded(str(path))
    made.features[BUILD_ID_FEATURE] = made.features.get(BUILD_ID_FEATURE, b"") + perfdata.record(0, body, 0x8002)


class Spinner:
    """Runs a build of spinner.c once, to learn where the loader puts it."""

    def __init__(self, path):
        self.path = path
        addresses, *maps = run(path).stdout.splitlines()
        self.spin, self.main = (int(word, 16) for word in addresses.split())
        span, _, offset = next(line for line in maps if " r-xp " in line and line.endswith(str(path))).split()[:3]
        self.start, self.end = (int(word, 16) for word in span.split("-"))
        self.offset = int(offset, 16)

    def add_to(self, made, identity=None, pid=1, path=None, addresses=None):
        add_map(made, pid, self.start, self.end - self.start, path or self.path, self.offset, identity)
        for address in addresses or (self.spin + 1, self.main + 1):
            made.sample(1, pid, ip=address)
        return made


def add_kernel_samples(made, identity=None, module_identity=None):
    """One in the kernel and one in a module, which write_kallsyms names."""
    add_map(made, KERNEL_PID, TEXT, 0x10000, "[kernel.kallsyms]_text", TEXT, identity, perfdata.KERNEL)
    add_map(made, KERNEL_PID, MODULE, 0x4000, "/lib/modules/6.1/snd-pcm.ko.xz", 0, module_identity, perfdata.KERNEL)
    for address in (TEXT + 0x110, MODULE + 0x50):
        made.sample(1, ip=address, misc=perfdata.KERNEL)
    return made


def write_kallsyms(text, module):
    Path("kallsyms").write_text(f"{text:x} T _text\n{text + 0x100:x} T schedule\n{text + 0x200:x} T _etext\n"
                                f"{module:x} t pcm_open\t[snd_pcm]\n{module + 0x40:x} t pcm_read\t[snd_pcm]\n")


def perf_record(*arguments):
    need_recording()
    return perf("record", "--no-bpf-event", "-o", "perf.data", *arguments)


def perfreel_record(*arguments):
    need_recording()
    return perfreel("record", "-o", "perf.data", *arguments)


def in_container(script):
    """A command that runs the script in new mount and pid namespaces."""
    if run(need("unshare"), "-mpf", "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    Path("inside.sh").write_text(script)
    return "unshare --mount --pid --fork --mount-proc sh -e inside.sh"


def profile(path, *options, keys="sym"):
    """Samples by name, or by tuple of names."""
    counts = collections.Counter()
    for row in perfreel_json("report", "-i", path, "--sort", keys, *options)["events"][0]["rows"]:
        names = tuple(row[key] for key in keys.split(","))
        counts[names if len(names) > 1 else names[0]] += row["samples"]
    return counts


def stacks(path, *options, tool=perfreel):
    """Each sample's frames, innermost first, as `script` prints them."""
    text = tool("script", "-i", path, "-F", "tid,ip,sym,dso", *options).stdout
    samples = []
    for line in text.splitlines():
        if line.strip() and not line.startswith("\t"):
            samples.append([])
            line = line.strip().partition(" ")[2]
        frame = re.fullmatch(r"\s*([0-9a-f]+) (.*?) \(([^()]*(?: \(deleted\))?)\)", line)
        if frame:
            samples[-1].append(Frame(int(frame[1], 16), frame[2], frame[3]))
    return samples
