"""Threaded test: names that outlive their files, through the recorder's cache and through archives."""
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PERFREEL, need, need_recording, perf, perfreel, run
from programs import (MODULE, SOURCES, TEXT, Spinner, add_kernel_samples, build, build_id, in_container, perf_record,
                      perfreel_record, profile, recording, stacks, write_kallsyms)
from recorder import stamped, wait_until

NO_ID = "-Wl,--build-id=none"
RECORD = ("-e", "cpu-clock", "-F", "2000")
# Says that spinner has spun, and keeps it waiting until the line after that is run.
START = "rm -f go; mkfifo go; {} 0 <go | (read -r _; {}) 3>go"


def record(script, *options):
    return perfreel_record(*RECORD, *options, "--", "sh", "-ec", script)


def own_names(path, *options, tool=perfreel, dso="app"):
    """The function that each sample in the program has, in time order and without repeats."""
    tops = [frames[0] for frames in stacks(path, *options, tool=tool) if frames and dso in Path(frames[0].dso).name]
    assert len(tops) > 50
    names = [frame.symbol for frame in tops if frame.symbol not in ("main", "_start", "_init", "_fini")
             and not re.search("@plt|clones|frame_dummy|dtors", frame.symbol)]
    return [name for index, name in enumerate(names) if name not in names[index - 1:index] or not index]


def cached():
    return {path.parent.parent.name + "/" + path.name for path in Path(".debug").rglob("*")
            if path.is_file() and not path.is_symlink()}


@pytest.mark.parametrize("flags", ["-g", NO_ID])
@pytest.mark.parametrize("redeploy", [START.format("./app", "mv next app"), "./app 0.3; cp next app"])
def test_each_build_of_a_replaced_program_has_its_own_names(redeploy, flags):
    build("app", flags, "-DSPIN=old_build")
    build("next", flags, "-DSPIN=new_build")
    record(f"{redeploy}; ./app 0.1; sleep 0.4; rm app")  # On a busy machine, the recorder opens it late.
    assert own_names("perf.data") == ["old_build", "new_build"]
    if flags != NO_ID:
        assert own_names("perf.data", tool=perf) == ["old_build", "new_build"]


def test_a_snapshot_names_a_program_that_was_deleted_while_it_ran():
    need_recording()
    build("app")
    command = [PERFREEL, "record", *RECORD, "--window", "60s", "--no-final-snapshot", "--no-socket", "--", "./app", "0"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, text=True, stdin=pipe, stdout=pipe, stderr=pipe) as recorder:
        recorder.stdout.readline()
        os.remove("app")
        recorder.send_signal(signal.SIGUSR2)
        snapshot = next(found[1] for line in recorder.stderr if (found := re.search(r"Dump (\S+) ]", line)))
        assert "app/elf" in cached()
        recorder.communicate()
    assert own_names(snapshot) == own_names(snapshot, tool=perf) == ["spin"]


@pytest.mark.parametrize("flags", ["-g", NO_ID])
def test_a_container_has_its_own_file_at_the_hosts_path(flags):
    build("bin/app", flags, "-DSPIN=on_the_host")
    build("image", flags, "-DSPIN=in_the_container")
    record(in_container("mount -t tmpfs none bin; mv image bin/app; bin/app 0.3") + "; bin/app 0.1")
    assert own_names("perf.data") == ["in_the_container", "on_the_host"]
    if flags != NO_ID:
        assert own_names("perf.data", tool=perf) == ["in_the_container", "on_the_host"]


def test_a_program_in_a_memfd_resolves():
    build("app")
    Path("start.py").write_text("import os\nfd = os.memfd_create('app')\nos.write(fd, open('app', 'rb').read())\n"
                                "os.remove('app')\nos.execve(fd, ['app', '0.3'], {})\n")
    record(f"{sys.executable} start.py")
    assert own_names("perf.data") == ["spin"]


def test_only_files_with_samples_are_cached():
    build("app")
    build("idle", "-DSPIN=idle", "-shared", "-fPIC", "-nostartfiles")
    record("LD_PRELOAD=./idle ./app 0.1; dd if=/dev/zero of=/dev/null bs=1M count=500")
    assert {"app/elf", "[kernel.kallsyms]/kallsyms"} <= cached() and "idle/elf" not in cached()


def test_the_vdso_is_cached():
    record(f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.2: [time.time() for _ in range(999)]'")
    assert "[vdso]/vdso" in cached()


def test_the_cache_can_be_turned_off():
    build("app")
    record("./app 0.1", "--no-buildid-cache")
    assert not Path(".debug").exists() and own_names("perf.data") == ["spin"]


def build_large(name):
    """Static, so that its samples need no other file."""
    os.truncate(build(name, f"-DSPIN={name}", "-static"), 9 << 20)


def record_with_limit(name, limit, *options):
    return perfreel_record("-e", "cpu-clock:u", "--buildid-cache-limit", limit, *options, "--", f"./{name}",
                           "0.05").stderr


def test_the_cache_keeps_what_a_recording_needs_for_as_long_as_that_exists():
    for name in ("first", "second", "third"):
        build_large(name)
        notes = record_with_limit(name, "12M", "-o", f"{name}.data")
        os.remove(name)
    assert "more than its limit" in notes
    assert [profile(f"{name}.data").most_common(1)[0][0] for name in ("first", "third")] == ["first", "third"]
    os.remove("second.data")
    build_large("fourth")
    record_with_limit("fourth", "12M")
    assert {"first/elf", "third/elf"} <= cached() and "second/elf" not in cached()


def test_a_debug_file_is_kept_with_its_program():
    run("objcopy", "--only-keep-debug", build("app", "-g"), "app.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app")
    record("./app 0.1")
    shutil.copyfile(build("app", "-g", "-DSPIN=upgraded"), "app.debug")
    assert own_names("perf.data") == ["spin"]
    assert profile("perf.data", keys="srcline").most_common(1)[0][0].startswith("spinner.c:")


@pytest.mark.parametrize("order", [("stripped", "whole"), ("whole", "stripped")])
def test_of_two_files_of_one_build_the_cache_keeps_the_one_with_symbols(order):
    run("strip", build("whole"), "-o", "stripped")
    for name in order:
        record(f"mv {name} app; ./app 0.1; rm app")
    assert own_names("perf.data") == ["spin"]


def test_an_unlinked_library_is_reached_after_the_main_thread_has_exited():
    if os.geteuid():
        pytest.skip("only root may open a deleted file through /proc")
    build("main", "-pthread", source="leaderless.c")
    build("library", "-shared", "-fPIC", source="leaderless.c")
    record("./main library")
    assert own_names("perf.data", dso="library") == ["in_library"]


@pytest.mark.parametrize("attaches", [False, True])
def test_recording_goes_on_while_the_mount_of_a_mapped_file_hangs(attaches):
    need_recording()
    if not os.access("/dev/fuse", os.W_OK) or run(need("unshare"), "-m", "true", status=None).returncode:
        pytest.skip("FUSE cannot be mounted here")
    workload = ["unshare", "-m", sys.executable, SOURCES / "hung_mount.py"]
    command = [PERFREEL, "record", *RECORD, "--switch-output=200ms", "--no-socket"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(workload if attaches else [*command, "--", *workload], **pipes) as started:
        pid = int(started.stdout.readline())
        recorder = subprocess.Popen([*command, "-p", str(pid)]) if attaches else started
        try:
            before = len(stamped())
            wait_until(lambda: len(stamped()) > before + 2, "more files")
        finally:
            started.stdin.close()
            recorder.wait()
    assert recorder.returncode == 0 and sum(sum(profile(path).values()) for path in stamped()[before:]) > 10


def test_the_cache_keeps_to_its_limit_and_removes_only_its_own_files():
    perf("buildid-cache", "--add", build("theirs", "-DSPIN=theirs"))
    for name in ("first", "second", "third"):
        build_large(name)
    for name in ("first", "second", "first"):
        assert "limit" not in record_with_limit(name, "22M")
        os.remove("perf.data")
    assert "being removed" in record_with_limit("third", "22M")
    assert {"theirs/elf", "first/elf", "third/elf"} <= cached() and "second/elf" not in cached()
    assert "--buildid-cache-limit" in record_with_limit("second", "4M")
    assert "second/elf" not in cached()
    assert [link for link in Path(".debug").rglob("*") if link.is_symlink() and not link.exists()] == []


# Archives


def everything(path, *options):
    return perfreel("script", "-i", path, "--inline", "--source-lines", *options).stdout


@pytest.mark.parametrize("recorder, flags", [(perfreel_record, f"-g {NO_ID}"), (perf_record, "-g")])
def test_an_archive_resolves_without_the_originals_or_a_cache(recorder, flags):
    build("bin/app", "-O2", *flags.split(), source="deep_calls.c", compiler="gcc")
    run("objcopy", "--only-keep-debug", "bin/app", "bin/app.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=bin/app.debug", "bin/app")
    recorder(*RECORD, "--call-graph", "dwarf", "--", "bin/app", "0.1")
    expected = everything("perf.data")
    assert "inner_inline" in expected and "with_alloca" in expected
    perfreel("archive")
    shutil.rmtree("bin")
    shutil.rmtree(".debug")
    assert "with_alloca" not in everything("perf.data")
    assert everything("perf.data.archive") == expected
    if NO_ID not in flags:
        perfreel("archive", "--unpack", "perf.data.archive")
        assert own_names("perf.data.archive", "--no-inline", tool=perf).count("leaf")


def test_an_archive_resolves_on_another_machine():
    program = Spinner(build("root/app"))
    made = program.add_to(recording("elsewhere"), path="/app")
    add_kernel_samples(made)
    write_kallsyms(TEXT, MODULE)
    perfreel("archive", made.save(), "--symfs", "root", "--kallsyms", "kallsyms", "-o", "all.data")
    perfreel("archive", "all.data", "-o", "again.data")
    for path in ("all.data", "again.data"):
        assert profile(path) == {"spin": 1, "main": 1, "schedule": 1, "pcm_read": 1}


def test_a_module_with_a_build_id_keeps_its_own_list():
    made = recording("elsewhere")
    add_kernel_samples(made, b"k" * 20, b"m" * 20)
    write_kallsyms(TEXT, MODULE)
    perfreel("archive", made.save(), "--kallsyms", "kallsyms", "-o", "all.data")
    perfreel("archive", "--unpack", "all.data")
    assert profile("perf.data") == {"schedule": 1, "pcm_read": 1}
    rebuilt = add_kernel_samples(recording("elsewhere"), b"k" * 20, b"n" * 20)
    assert profile(rebuilt.save()) == {"schedule": 1, "[unknown]": 1}


def test_a_damaged_archive_costs_only_names():
    program = Spinner(build("app"))
    perfreel("archive", program.add_to(recording(), build_id("app")).save(), "-o", "all.data")
    os.remove("app")
    data = bytearray(Path("all.data").read_bytes())
    data[data.index(b"\x28\xb5\x2f\xfd") + 500] ^= 1
    Path("all.data").write_bytes(data)
    assert profile("all.data") == {"[unknown]": 2}
    assert "damaged" in perfreel("archive", "--unpack", "all.data", status=1).stderr


def test_unpacking_stays_inside_the_cache():
    program = Spinner(build("app"))
    made = program.add_to(recording(), build_id("app"), path=f"/../../..{program.path}")
    perfreel("archive", made.save(), "-o", "all.data")
    perfreel("archive", "--unpack", "all.data", "--buildid-dir", "a/b/c/cache")
    copies = [path for path in Path().rglob("elf") if ".build-id" not in path.parts]
    assert [path.parts[:4] for path in copies] == [("a", "b", "c", "cache")]


def test_an_archive_needs_a_file():
    recording().save()
    assert "regular file" in perfreel("archive", "-o", "-", status=2).stderr
    assert "holds no files" in perfreel("archive", "--unpack", status=1).stderr
