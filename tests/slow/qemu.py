"""A QEMU guest with Debian's kernel and 8 CPUs, for what must not be done to the machine that runs the tests.

It boots once. Each script then runs as root under BusyBox, in a folder that is copied back to the current one.
Files travel as tar archives on a virtual disk, and a serial line says when one is ready.
"""
import io
import os
import platform
import re
import select
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, PERFREEL, SANITIZED, need, run

CPUS = 8
KERNEL_PACKAGE = "linux-image-cloud-amd64"
MODULES = ("virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "virtio_blk")
BOOT_SECONDS = 300
DISK_BYTES = 1 << 30

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
chmod 1777 /tmp
for module in /modules/*; do insmod $module; done
export PATH=/usr/local/bin:{workloads}:/bin HOME=/job
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/job
stty -F /dev/ttyS1 raw -echo
exec 3<>/dev/ttyS1
echo ready >&3
while read -r seconds <&3; do
    sysctl -qw kernel.perf_event_paranoid=2 kernel.kptr_restrict=0 kernel.sched_schedstats=0 \\
        kernel.perf_event_mlock_kb=516 kernel.perf_cpu_time_max_percent=25 kernel.perf_event_max_sample_rate=100000 \\
        kernel.perf_cpu_time_max_percent=0
    for cpu in /sys/devices/system/cpu/cpu[1-9]*; do echo 1 >$cpu/online; done
    mkdir -m 777 /job
    tar -xf /dev/vdb -C /
    (cd /job && echo 0 >/sys/fs/cgroup/job/cgroup.procs && exec timeout -s KILL $seconds sh -e /script) \\
        </dev/null >/job/.stdout 2>/job/.stderr 3>&-
    status=$?
    echo 1 >/sys/fs/cgroup/job/cgroup.kill
    tar -cf /dev/vdb -C /job .
    sync
    rm -rf /job
    echo $status >&3
done
"""

HELPERS = {
    "as_user": '#!/bin/sh\nexec su -m -s /bin/sh nobody -c \'exec "$0" "$@"\' -- "$@"\n',
    "wait_for": '#!/bin/sh\nuntil "$@" >/dev/null 2>&1; do sleep 0.1; done\n',
}


def _kernel_folder():
    """The unpacked kernel package. It is downloaded once, and never installed."""
    cache = Path(os.environ.get("PERFREEL_GUEST_KERNEL", BUILD / "guest-kernel"))
    if not list(cache.glob("boot/vmlinuz-*")):
        depends = run(need("apt-cache"), "depends", KERNEL_PACKAGE, status=None).stdout
        package = re.search(r"Depends: (linux-image-\S+)", depends) or pytest.skip(f"apt lacks {KERNEL_PACKAGE}")
        with tempfile.TemporaryDirectory() as folder:
            run("apt-get", "download", package[1], cwd=folder, timeout=600)
            run("dpkg-deb", "-x", *Path(folder).glob("*.deb"), cache, timeout=600)
    return cache


def _with_libraries(programs):
    listing = run("ldd", *programs, status=None).stdout
    return {*map(str, programs), *re.findall(r"(/\S+) \(0x", listing)}


def _put(root, path, content):
    target = root / str(path).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content.encode() if isinstance(content, str) else content.read_bytes())
    target.chmod(0o755)


def _make_initramfs(folder, kernel):
    root = folder / "root"
    for name in ("proc", "sys", "dev", "tmp"):
        (root / name).mkdir(parents=True)
    # Programs keep their paths, so that a recording made in the guest resolves outside it.
    workloads = sorted((BUILD / "workloads").glob("*"))
    busybox = Path(need("busybox"))
    for path in _with_libraries([PERFREEL, busybox, *workloads]) - {str(busybox)}:
        _put(root, path, Path(path))
    _put(root, "bin/busybox", busybox)
    _put(root, "init", INIT.format(workloads=BUILD / "workloads"))
    _put(root, "etc/passwd", "root:x:0:0::/job:/bin/sh\nnobody:x:65534:65534::/job:/bin/sh\n")
    _put(root, "etc/group", "root:x:0:\nnogroup:x:65534:\n")
    for name, text in HELPERS.items():
        _put(root, f"usr/local/bin/{name}", text)
    (root / "usr/local/bin/perfreel").symlink_to(PERFREEL)
    for number, name in enumerate(MODULES):
        for module in kernel.glob(f"**/{name}.ko*"):
            _put(root, f"modules/{number}-{module.name}", module)
    names = b"\0".join(bytes(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = run(need("cpio"), "-o0", "-H", "newc", "-R", "0:0", input=names, cwd=root, text=False).stdout
    (folder / "initramfs").write_bytes(archive)
    shutil.rmtree(root)


class Guest:
    """On its PATH are perfreel, the workloads, BusyBox, `as_user COMMAND` and `wait_for COMMAND`.

    /dev/vda is a disk to play with. tracefs is not mounted. Before each script, all CPUs are online and the
    perf, kptr_restrict and schedstats settings are the usual ones, with perf_event_paranoid at 2.
    """

    def __init__(self, folder):
        if platform.machine() != "x86_64" or SANITIZED:
            pytest.skip("the guest runs x86-64 programs that are built without sanitizers")
        self.folder, self.process = folder, None
        self.emulator = need("qemu-system-x86_64")
        self.kernel = _kernel_folder()
        _make_initramfs(folder, self.kernel)

    def _boot(self):
        disks = []
        for name in ("scratch", "exchange"):
            with open(self.folder / name, "wb") as disk:
                disk.truncate(DISK_BYTES)
            disks += ["-drive", f"file={self.folder / name},format=raw,if=virtio,cache=unsafe"]
        self.process = subprocess.Popen(
            [need("setpriv"), "--pdeathsig", "KILL",
             self.emulator, "-accel", "tcg", "-smp", str(CPUS), "-m", "1536", "-nic", "none",
             "-display", "none",
             "-nodefaults", "-no-reboot", "-serial", f"file:{self.folder / 'console'}", "-serial", "stdio", *disks,
             "-kernel", max(self.kernel.glob("boot/vmlinuz-*")), "-initrd", self.folder / "initramfs",
             "-append", "console=ttyS0 quiet panic=-1 nowatchdog mitigations=off no_timer_check cryptomgr.notests"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._answer(BOOT_SECONDS)

    def _answer(self, seconds):
        line = self.process.stdout.readline() if select.select([self.process.stdout], [], [], seconds)[0] else b""
        if not line:
            self.close()
            pytest.fail("the guest gave no answer:\n" + (self.folder / "console").read_text(errors="replace")[-3000:])
        return line.strip()

    def _send(self, script, files, programs):
        with open(self.folder / "exchange", "r+b") as disk, \
                tarfile.open(fileobj=disk, mode="w", dereference=True) as archive:
            entry = tarfile.TarInfo("script")
            entry.size = len(script.encode())
            archive.addfile(entry, io.BytesIO(script.encode()))
            for path in files:
                archive.add(path, f"job/{Path(path).name}")
            for path in _with_libraries(programs) if programs else ():
                archive.add(path, path.lstrip("/"))

    def _receive(self):
        with tarfile.open(self.folder / "exchange") as archive:
            for entry in archive:
                if entry.isfile() and ".." not in Path(entry.name).parts:
                    path = Path(entry.name.lstrip("/"))
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(archive.extractfile(entry).read())

    def run(self, script, files=(), programs=(), status=0, timeout=180):
        """Runs a script with `sh -e`, and checks its exit status unless that is None.

        `files` are copied into its folder, and `programs` to their own absolute paths along with their libraries.
        """
        if not self.process:
            self._boot()
        self._send(script, files, programs)
        self.process.stdin.write(b"%d\n" % timeout)
        code = int(self._answer(timeout + BOOT_SECONDS))
        self._receive()
        out, err = (Path(name).read_text(errors="backslashreplace") for name in (".stdout", ".stderr"))
        assert status is None or code == status, f"the script gave {code}:\n{out[-2000:]}\n{err[-4000:]}"
        return subprocess.CompletedProcess(script, code, out, err)

    def close(self):
        if self.process:
            with self.process:
                self.process.kill()
            self.process = None
