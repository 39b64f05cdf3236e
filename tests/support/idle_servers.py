"""Servers as Debian ships them, each idle on a socket in the present folder."""
import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import need, run
from running import until

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
PYTHON = """
import concurrent.futures, socketserver, threading, time
pool = concurrent.futures.ThreadPoolExecutor(4)
list(pool.map(time.sleep, [0.01] * 4))
threading.Thread(target=time.sleep, args=[3600]).start()
socketserver.ThreadingUnixStreamServer("ready", socketserver.StreamRequestHandler).serve_forever()
"""
NODE = """
require("fs").stat(".", () => require("http").createServer((_, reply) => reply.end()).listen("ready"));
"""
JAVA = """
import java.net.*;
import java.nio.channels.*;
import java.util.concurrent.*;
class Idle {
    public static void main(String[] arguments) throws Exception {
        ((ThreadPoolExecutor)Executors.newFixedThreadPool(4)).prestartAllCoreThreads();
        Executors.newScheduledThreadPool(1).scheduleAtFixedRate(() -> {}, 0, 300, TimeUnit.MILLISECONDS);
        ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(UnixDomainSocketAddress.of("ready")).accept();
    }
}
"""
GO = """package main
import ("net"; "net/http"; "time")
func main() {
    go func() { for range time.Tick(300 * time.Millisecond) {} }()
    listener, _ := net.Listen("unix", "ready")
    http.Serve(listener, nil)
}
"""
NGINX = """daemon off; worker_processes 2; pid nginx.pid; error_log stderr; events {}
http { access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
       scgi_temp_path .; server { listen unix:ready; return 200; } }
"""


def postgres(folder):
    if not POSTGRES:
        pytest.skip("PostgreSQL is not installed")
    user = pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    as_user = [need("setpriv"), "--reuid", user.pw_uid, "--regid", user.pw_gid, "--clear-groups"]
    run(*as_user, POSTGRES.with_name("initdb"), "-N", "-A", "trust", "-U", "postgres", "data", cwd=folder)
    (folder / "ready").symlink_to(".s.PGSQL.5432")
    return [*as_user, POSTGRES, "-D", "data", "-k", folder, "-h", "", "-F"]


def nginx(folder):
    (folder / "nginx.conf").write_text(NGINX)
    return [need("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"]


def java(folder):
    (folder / "Idle.java").write_text(JAVA)
    return [need("java"), "Idle.java"]


def go(folder):
    (folder / "idle.go").write_text(GO)
    run(need("go"), "build", "-o", "idle", "idle.go", cwd=folder, timeout=600)
    return ["./idle"]


COMMANDS = {
    "postgres": postgres,
    "redis": lambda _: [need("redis-server"), "--port", 0, "--unixsocket", "ready", "--save", ""],
    "nginx": nginx,
    "python": lambda _: [need("/usr/bin/python3"), "-c", PYTHON],
    "node": lambda _: [need("node"), "-e", NODE],
    "java": java,
    "go": go,
}


def family(pid):
    """The process and its descendants."""
    children = [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children")
                for child in path.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def psql(folder, *statements):
    return [need("psql"), "-h", str(folder), "-U", "postgres", "-qAt", *(f"-c{text}" for text in statements)]


@contextlib.contextmanager
def idle_server(name):
    """Gives the pid and the folder, once it listens."""
    folder = Path(tempfile.mkdtemp(dir="/tmp"))  # An unprivileged server must reach it, and a socket's path is short.
    try:
        command = [str(word) for word in COMMANDS[name](folder)]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                              start_new_session=True) as process:
            try:
                until((folder / "ready").exists, f"{name} to listen")
                if name == "postgres":
                    until(lambda: run(*psql(folder, "select 1"), status=None).returncode == 0, "PostgreSQL to answer")
                yield process.pid, folder
            finally:
                process.send_signal(signal.SIGQUIT if name == "postgres" else signal.SIGTERM)
    finally:
        shutil.rmtree(folder)
