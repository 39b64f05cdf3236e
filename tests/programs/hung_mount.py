"""Mounts a FUSE file system with one file, stops answering for it, and maps the file. It spins until its input ends."""
import ctypes
import errno
import mmap
import os
import select
import struct
import sys

LOOKUP, GETATTR, OPEN, INIT = 1, 3, 14, 26


def attributes(node):
    return struct.pack("=6Q10I", node, 4096, 8, 0, 0, 0, 0, 0, 0, 0o40755 if node == 1 else 0o100755, 1, 0, 0, 0, 0, 0)


def answer(device):
    _, operation, unique, node = struct.unpack_from("=IIQQ", os.read(device, 1 << 20))
    body = {INIT: struct.pack("=4I2HI", 7, 22, 0, 0, 0, 0, 4096), OPEN: bytes(16),
            LOOKUP: struct.pack("=4Q2I", 2, 0, 3600, 3600, 0, 0) + attributes(2),
            GETATTR: struct.pack("=Q2I", 3600, 0, 0) + attributes(node)}.get(operation, b"")
    os.write(device, struct.pack("=IiQ", 16 + len(body), 0 if body else -errno.ENOSYS, unique) + body)


os.mkdir("mount")
server = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={server},rootmode=40000,user_id=0,group_id=0".encode()
if ctypes.CDLL(None).mount(b"hung", b"mount", b"fuse", 0, options):
    sys.exit("cannot mount")
opened, tell = os.pipe()
if os.fork():
    while opened not in select.select([server, opened], [], [])[0]:
        answer(server)
    sys.stdin.read()
    os.close(server)
    os.wait()
else:
    os.close(server)
    file = os.open("mount/file", os.O_RDONLY)
    os.fstat(file)
    os.write(tell, b"!")
    code = mmap.mmap(file, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
    print(os.getpid(), flush=True)
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        sum(range(100000))
