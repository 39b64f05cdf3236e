"""Installs outside the checkout, from a clone and from its Debian packages, and runs the main job and the examples."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, need, need_recording, perf, run, workload


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    run("git", "clone", "-q", f"file://{ROOT}", clone)
    run("cmake", "-S", clone, "-B", clone / "build", "-DBUILD_TESTING=OFF")
    run("cmake", "--build", clone / "build", "-j", os.cpu_count(), timeout=3600)
    return clone / "build"


@pytest.fixture(scope="module")
def packages(built):
    need("dpkg-shlibdeps")
    run("cpack", "-G", "DEB", cwd=built, timeout=600)
    return {path.name.split("_")[0]: path for path in built.glob("*.deb")}


@pytest.fixture(scope="module", params=["cmake", "packages"])
def prefix(request, built, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    if request.param == "cmake":
        run("cmake", "--install", built, "--prefix", root / "usr")
    else:
        for package in request.getfixturevalue("packages").values():
            run("dpkg-deb", "-x", package, root)
    return root / "usr"


def build_example(prefix, name, *options):
    environment = dict(os.environ, PKG_CONFIG_PATH=next(prefix.rglob("perfreel.pc")).parent)
    words = run("pkg-config", "--cflags", "--libs", *options, "perfreel", env=environment).stdout.split()
    library = next(prefix.rglob("libperfreel.a"))
    if "--static" in options:
        words[words.index("-lperfreel")] = library
    run("cc", "-O1", "-fno-omit-frame-pointer", "-Wall", "-Wextra", "-Werror", "-o", name,
        prefix / "share/doc/libperfreel-dev/examples" / f"{name}.c", *words, f"-Wl,-rpath,{library.parent}")
    return f"./{name}"


def test_packages_name_their_dependencies(packages):
    def depends(name):
        return run("dpkg-deb", "-f", packages[name], "Depends").stdout
    assert sorted(packages) == ["libperfreel-dev", "libperfreel0", "perfreel"]
    assert all(library in depends("perfreel") for library in ("libdw1", "libzstd1", "libsqlite3-0"))
    assert "libdw1" in depends("libperfreel0") and "libperfreel0 (=" in depends("libperfreel-dev")
    run("apt-get", "install", "--simulate", *packages.values())


def test_no_package_is_made_without_the_manual():
    run("cmake", "-S", ROOT, "-B", "bare", "-DSCDOC=OFF")
    assert "install scdoc" in run("cpack", "-G", "DEB", cwd="bare", status=1).stderr


def test_the_command_records_snapshots_and_reports(prefix):
    need_recording()
    program = prefix / "bin/perfreel"
    command = [program, "record", "-g", "--window", "1m", "--", "sh", "-c", f"{workload('calls')}; echo; read x"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGUSR2)
        snapshot = next(line for line in recorder.stderr if "Dump" in line).split()[-2]
        recorder.communicate("\n")
    assert json.loads(run(program, "report", "--json", snapshot).stdout)["events"][0]["rows"][0]["sym"] == "spin"


def test_manual_completion_and_unit_are_there(prefix):
    assert "--window" in (prefix / "share/man/man1/perfreel-record.1").read_text()
    assert "perfreel-report" in (prefix / "share/man/man1/perfreel.1").read_text()
    for path in ("man/man3/libperfreel.3", "bash-completion/completions/perfreel", "zsh/vendor-completions/_perfreel"):
        assert (prefix / "share" / path).is_file()
    unit = (prefix / "lib/systemd/system/perfreel.service").read_text()
    assert f"ExecStart={prefix}/bin/perfreel " in unit or "ExecStart=/usr/bin/perfreel " in unit


@pytest.mark.parametrize("options", [[], ["--static"]])
def test_a_short_program_saves_a_snapshot_of_itself_that_perf_reads(prefix, options):
    need_recording()
    assert len((ROOT / "examples/snapshot_self.c").read_text().splitlines()) < 40
    assert run(build_example(prefix, "snapshot_self", *options)).stderr == ""
    symbols = perf("script", "-i", "slow.data", "-G", "-F", "ip,sym").stdout.splitlines()
    assert sum("handle_request" in line for line in symbols) > len(symbols) / 2
    stacks = run(build_example(prefix, "print_stacks", *options), "slow.data").stdout.splitlines()
    assert len(stacks) == len(symbols) and any("snapshot_self handle_request" in line for line in stacks)


@pytest.mark.parametrize("target", ["perfreel::perfreel", "perfreel::static"])
def test_cmake_finds_the_library_and_perf_reads_what_it_writes(prefix, target):
    Path("CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.18)\nproject(user C)\nfind_package(perfreel 0.1 REQUIRED)\n"
        f"add_executable(user {ROOT}/examples/write_samples.c)\ntarget_link_libraries(user {target})\n")
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    run("build/user")
    lines = perf("script", "-i", "sent.data", "-F", "comm,period,event").stdout.splitlines()
    assert [line.split() for line in lines] == [["server", str(period), "bytes-sent:"] for period in range(1, 11)]
