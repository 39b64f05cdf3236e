"""Names in the runtimes and versions that the quick tests do without: newer CPythons, a JVM, and Go's other layouts."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, need, run
from programs import perfreel_record, profile
from python_frames import RECORD, SCRIPT, check_blocked, check_calls_are_not_torn, check_running, own_stacks

JAVA = """
public class App {
    static long total;
    static void innerWork() { for (int i = 0; i < 200000; i++) total = (total + (long) i * i) % 1000003; }
    public static void main(String[] arguments) throws Exception {
        for (int round = 0; System.in.available() == 0; round++) {
            innerWork();
            if (round == 200) System.out.println("warm");
        }
    }
}
"""


def cpython(version):
    """From conda-forge, into $PERFREEL_PYTHONS or the build folder."""
    folder = Path(os.environ.get("PERFREEL_PYTHONS", BUILD / "pythons"), version)
    if not folder.exists():
        run(need("micromamba"), "create", "-qy", "-p", folder, "-c", "conda-forge", f"python={version}", timeout=900)
    return [folder / "bin" / "python3"]


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_cpython_has_its_own_frames(version):
    for scene in ("spin", "thread", "fork"):
        check_running(cpython(version), scene)
    check_blocked(cpython(version))
    check_calls_are_not_torn(cpython(version))


def test_an_older_cpython_gets_native_frames_and_one_line():
    notes = perfreel_record(*RECORD, "--", *cpython("3.10"), SCRIPT, "spin").stderr
    assert notes.count("native frames only") == 1 and not own_stacks()


def test_the_documented_recipe_names_java_methods():
    Path("App.java").write_text(JAVA)
    run(need("javac"), "App.java")
    command = ["java", "-XX:+PreserveFramePointer", "-XX:-Inline", "App"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as java:
        try:
            java.stdout.readline()
            perfreel_record(*RECORD, "-p", java.pid, "--", "sleep", "1")
            run(need("jcmd"), java.pid, "Compiler.perfmap")
            assert profile("perf.data").most_common(1)[0][0] == "void App.innerWork()"
        finally:
            java.communicate(b"\n")
            Path(f"/tmp/perf-{java.pid}.map").unlink(missing_ok=True)


@pytest.mark.parametrize("mode, link", [("pie", ""), ("exe", "-linkmode=external"), ("pie", "-linkmode=external"),
                                        ("pie", "-linkmode=external -extldflags=-fuse-ld=lld")])
def test_a_stripped_go_program_is_named_however_it_was_linked(mode, link):
    Path("main.go").write_text("package main\n\nvar total int\n\n//go:noinline\n"
                               "func inner() { for i := 0; i < 200000000; i++ { total += i } }\n"
                               "func main() { inner() }\n")
    run(need("go"), "build", f"-buildmode={mode}", f"-ldflags=-s -w {link}", "-o", "app", "main.go", timeout=600,
        env={**os.environ, "GOPROXY": "off", "GOCACHE": str(BUILD / "go-cache")})
    assert not re.search(r"main\.inner", run("nm", "app", status=None).stdout)
    perfreel_record("-e", "cpu-clock:u", "--", "./app")
    assert profile("perf.data").most_common(1)[0][0] == "main.inner"
