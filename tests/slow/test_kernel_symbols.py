"""A recording of another kernel, with its own address for its text and its modules, resolves here."""
import collections

from harness import perf
from programs import profile, stacks

SCRIPT = """
perfreel record -e cpu-clock -F 300 -g -o perf.data -- dd if=/dev/vda of=/dev/null bs=4k count=2000 iflag=direct
perfreel archive perf.data -o all.data
cp /proc/kallsyms kallsyms
rm -r .debug
"""


def in_kernel(path, *options, **tool):
    return collections.Counter((frame.address, frame.symbol) for frames in stacks(path, *options, **tool)
                               for frame in frames if "kernel" in frame.dso or "virtio" in frame.dso)


def test_modules_resolve_from_an_archive_and_from_a_list(guest):
    guest.run(SCRIPT)
    assert {name for _, name in in_kernel("perf.data")} == {"[unknown]"}
    names = profile("all.data", "--children", keys="dso,sym")
    assert ("[virtio_blk]", "virtio_queue_rq") in names and ("[kernel.kallsyms]", "vfs_read") in names
    ours = in_kernel("all.data")
    assert ours == in_kernel("perf.data", "--kallsyms", "kallsyms")
    assert ours == in_kernel("perf.data", "--kallsyms", "kallsyms", tool=perf)
