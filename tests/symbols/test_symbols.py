"""Names from ELF files and kallsyms: the right one, or none and a reason."""
import functools
import http.server
import os
import random
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

import perfdata
from harness import PERFREEL, need, perf, perfreel, run
from programs import (MODULE, TEXT, Spinner, add_kernel_samples, add_map, build, build_id, list_build_id, perf_record,
                      profile, recording, stacks, write_kallsyms)

NAMED = {"spin": 1, "main": 1}
UNNAMED = {"[unknown]": 2}
NO_ID = "-Wl,--build-id=none"


def notes(path, *options):
    return perfreel("report", "-i", path, *options).stderr


def split_off_debug(program, debug):
    Path(debug).parent.mkdir(parents=True, exist_ok=True)
    run(need("objcopy"), "--only-keep-debug", program, debug)
    run("strip", program)


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-static", "-pie -fuse-ld=lld", "-no-pie -fuse-ld=lld",
                                   "-Wl,-z,noseparate-code", "-fuse-ld=lld -Wl,-z,max-page-size=0x200000"])
def test_each_layout_resolves(flags):
    if "lld" in flags:
        need("ld.lld")
    assert profile(Spinner(build("app", *flags.split())).add_to(recording()).save()) == NAMED


@pytest.mark.parametrize("flags", ["", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld"])
def test_plt_entries_are_named_as_objdump_names_them(flags):
    if "lld" in flags:
        need("ld.lld")
    if "ibt" in flags and os.uname().machine != "x86_64":
        pytest.skip("these flags are for x86-64")
    program = Spinner(build("app", "-no-pie", *flags.split()))
    stubs = re.findall(r"^([0-9a-f]+) <(\w+@plt)>:", run("objdump", "-d", "app").stdout, re.M)
    made = program.add_to(recording(), addresses=[int(address, 16) + 4 for address, _ in stubs])
    assert len(stubs) > 5
    assert [frames[0].symbol for frames in stacks(made.save())] == [name for _, name in stubs]


@pytest.mark.parametrize("place", ["app.debug", ".debug/app.debug"])
@pytest.mark.parametrize("flags", ["-g", NO_ID])
def test_a_debug_link_is_followed_only_to_the_same_build(place, flags):
    program = Spinner(build("app", flags))
    split_off_debug("app", place)
    run("objcopy", f"--add-gnu-debuglink={place}", "app")
    path = program.add_to(recording()).save()
    assert profile(path) == NAMED
    split_off_debug(build("other", flags, "-DSPIN=wrong"), place)
    assert profile(path) == UNNAMED
    assert re.search("stripped.*: app ", notes(path))


def test_mini_debug_info_is_read():
    program = Spinner(build("app"))
    split_off_debug("app", "mini")
    run(need("xz"), "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "app")
    assert profile(program.add_to(recording()).save()) == NAMED


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_debug_file_alone_is_enough(linker):
    need(f"ld.{linker}")
    program, identifier = Spinner(build("app", f"-fuse-ld={linker}")), build_id("app")
    split_off_debug("app", f"root/usr/lib/debug/.build-id/{identifier.hex()[:2]}/{identifier.hex()[2:]}.debug")
    os.remove("app")
    assert profile(program.add_to(recording(), identifier).save(), "--symfs", "root") == NAMED


@pytest.mark.parametrize("identity", ["map", "feature", "inode"])
def test_another_build_at_the_path_gives_no_names(identity):
    program, identifier, made = Spinner(build("app")), build_id("app"), recording()
    if identity == "feature":
        list_build_id(made, program.path, identifier)
    path = program.add_to(made, {"map": identifier, "feature": None, "inode": os.stat("app")}[identity]).save()
    assert profile(path) == NAMED
    os.renames("app", f"root/{program.path}")
    build("app", "-DSPIN=never_ran")
    assert profile(path) == UNNAMED
    assert re.search(f"{program.path}.*not the one that was recorded.*--symfs", notes(path), re.S)
    assert profile(path, "--symfs", "root") == NAMED


def test_a_file_that_was_written_over_since_gives_no_names():
    path = Spinner(build("app", NO_ID)).add_to(recording(), os.stat("app")).save()
    assert profile(path) == NAMED
    shutil.copyfile(build("other", NO_ID, "-DSPIN=never_ran"), "app")
    assert profile(path) == UNNAMED


def test_a_file_may_be_cut_short_while_it_is_in_use():
    program = Spinner(build("app"))
    path = program.add_to(recording(), build_id("app"), addresses=[program.spin] * 100_000 + [program.main]).save()
    with subprocess.Popen([PERFREEL, "script", "-j", "1", "-i", path], stdout=subprocess.PIPE, text=True) as script:
        assert "spin" in script.stdout.readline()
        os.truncate("app", 0)
        last = script.stdout.readlines()[-1:]
    assert script.returncode == 0 and "main" in last[0]


def test_a_listed_build_id_is_not_believed_of_two_files():
    old, old_inode = Spinner(build("app")), os.stat("app")
    os.rename("app", "old")
    new = Spinner(build("app", "-DSPIN=new"))
    made = new.add_to(old.add_to(recording(), old_inode), os.stat("app"), pid=2)
    list_build_id(made, new.path, build_id("app"))
    assert profile(made.save()) == {"[unknown]": 2, "new": 1, "main": 1}


def test_perfs_recording_of_a_program_that_was_replaced_meanwhile_gives_no_names():
    build("app")
    build("next", "-DSPIN=never_ran")
    perf_record("-e", "cpu-clock:u", "--", "sh", "-c", "./app 0.05; mv next app")
    names = profile("perf.data", keys="dso,sym")
    assert names["app", "[unknown]"] > 50 and not names["app", "never_ran"]


def test_a_file_from_another_host_needs_a_build_id():
    program = Spinner(build("app"))
    for identity in (None, os.stat("app")):
        path = program.add_to(recording("elsewhere"), identity).save()
        assert profile(path) == UNNAMED
        assert "another machine" in notes(path)
        assert profile(path, "--symfs", "/") == NAMED
    assert profile(program.add_to(recording("elsewhere"), build_id("app")).save()) == NAMED


def test_a_recording_that_names_no_host_gets_names_only_from_a_file_that_fits():
    def anonymous():
        made = recording()
        made.features = {}
        return made
    program = Spinner(build("app"))
    assert profile(program.add_to(anonymous(), os.stat("app")).save()) == NAMED
    assert profile(program.add_to(anonymous()).save()) == NAMED
    program.end += 0x40000
    assert profile(program.add_to(anonymous()).save()) == UNNAMED
    made = anonymous()
    add_map(made, 1, 0x7f0000000000, 0x2000, "[vdso]")
    for offset in range(0, 0x2000, 16):
        made.sample(1, 1, ip=0x7f0000000000 + offset)
    assert set(profile(made.save())) == {"[unknown]"}


def test_a_file_that_is_known_by_its_path_alone_must_be_older_than_the_recording():
    path = Spinner(build("app")).add_to(recording()).save()
    os.utime(path, (1, 1))
    assert profile(path) == UNNAMED


def test_perfs_cache_is_used():
    program = Spinner(build("app"))
    path = program.add_to(recording(), build_id("app")).save()
    perf("--buildid-dir", Path("cache").resolve(), "buildid-cache", "--add", "app")
    os.remove("app")
    assert profile(path) == UNNAMED
    assert profile(path, "--buildid-dir", "cache") == NAMED


def test_debuginfod_is_asked_only_on_request(monkeypatch):
    if "libdebuginfod.so.1" not in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("libdebuginfod1 is not installed")
    program, identifier, requests = Spinner(build("app")), build_id("app"), []
    split_off_debug("app", f"server/buildid/{identifier.hex()}/debuginfo")
    path = program.add_to(recording(), identifier).save()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory="server")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path("downloads").resolve()))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert profile(path, "--inline") == UNNAMED and not requests
        assert profile(path, "--debuginfod") == NAMED and requests
        server.shutdown()
    monkeypatch.delenv("DEBUGINFOD_URLS")
    assert "DEBUGINFOD_URLS" in perfreel("report", "-i", path, "--debuginfod", status=2).stderr


def test_a_fifo_is_never_opened():
    """Not as a mapped file, a debug link, a supplement or a perf map: a writer would be woken, or we would hang."""
    program, made = Spinner(build("app", "-g")), recording()
    for name in ("fifo", "root/tmp/perf-1.map"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(name)
    fifo = Path("fifo").resolve()
    Path("link").write_bytes(b"fifo\0\0\0\0crc!")
    Path("supplement").write_bytes(bytes(fifo) + b"\0" + b"i" * 20)
    run("objcopy", "--add-section", ".gnu_debugaltlink=supplement", "app")
    run("objcopy", "--strip-all", "--add-section", ".gnu_debuglink=link", "app", "linked")
    program.add_to(made, build_id("app"))
    program.add_to(made, b"x" * 20, pid=2, path=fifo)
    program.add_to(made, os.stat("linked"), pid=3, path=Path("linked").resolve())
    add_map(made, 1, 0x1000, 0x1000, "//anon")
    made.sample(1, ip=0x1000)
    opened = []
    writer = threading.Thread(target=lambda: opened.append(os.open(fifo, os.O_WRONLY)), daemon=True)
    writer.start()
    assert len(stacks(made.save(), "--inline", "--symfs", "root")) == 7
    assert not opened
    reader = os.open(fifo, os.O_RDONLY)
    writer.join()
    for descriptor in (reader, *opened):
        os.close(descriptor)


def test_a_malformed_file_costs_only_its_own_names():
    program, made, chance = Spinner(build("app", "-g", "-O2", NO_ID)), recording(), random.Random(1)
    original = program.path.read_bytes()
    for number in range(400):
        damaged = bytearray(original[:chance.randrange(len(original))] if number % 10 == 0 else original)
        start = chance.choice([0, len(damaged) * 2 // 3, len(damaged) * 7 // 8])
        for _ in range(chance.choice([1, 8, 60]) if damaged else 0):
            at = min(start + int(chance.expovariate(1 / 1500)), len(damaged) - 1)
            damaged[at] = chance.choice([0, 0xff, chance.randrange(256)])
        Path(f"bad{number}").write_bytes(damaged)
        program.add_to(made, pid=number + 2, path=Path(f"bad{number}").resolve())
    path = program.add_to(made).save()
    names = profile(path, keys="dso,sym")
    assert names["app", "spin"] == names["app", "main"] == 1 and sum(names.values()) == 802
    perfreel("script", "-i", path, "--inline", "--source-lines")


def kernel_recording(identity=None, host="elsewhere"):
    return add_kernel_samples(recording(host), identity).save()


@pytest.mark.parametrize("text, module, name", [(TEXT, MODULE, "pcm_read"), (TEXT, MODULE - 0x20, "[unknown]"),
                                                (TEXT - 0x19000000, MODULE, "[unknown]")])
def test_the_kernel_is_relocated_and_modules_must_be_where_they_were(text, module, name):
    write_kallsyms(text, module)
    assert profile(kernel_recording(), "--kallsyms", "kallsyms", keys="dso,sym") == {
        ("[kernel.kallsyms]", "schedule"): 1, ("[snd_pcm]", name): 1}


@pytest.mark.parametrize("identity, host", [(None, "elsewhere"), (b"k" * 20, None), (None, None)])
def test_another_kernel_gets_no_names_from_this_one(identity, host):
    path = kernel_recording(identity, host)
    assert profile(path) == UNNAMED
    assert "--kallsyms" in notes(path)


def test_a_vmlinux_of_the_recorded_build_is_used():
    Path("vmlinux.s").write_text(".text\n_text: .fill 0x100\nschedule: .fill 0x100\n")
    os.mkdir("root")
    run("cc", "-nostdlib", "-static", "-Wl,--build-id,-e,0", "vmlinux.s", "-o", "root/vmlinux")
    identifier = build_id("root/vmlinux")
    os.renames("root/vmlinux", f"root/usr/lib/debug/.build-id/{identifier.hex()[:2]}/{identifier.hex()[2:]}.debug")
    assert profile(kernel_recording(identifier), "--symfs", "root") == {"schedule": 1, "[unknown]": 1}


def test_a_bpf_program_is_named_while_it_is_loaded():
    made = recording()
    for time, name, removed in ((10, "bpf_prog_1_first", 0), (20, "bpf_prog_1_first", 1), (30, "bpf_prog_2_next", 0)):
        body = MODULE.to_bytes(8, "little") + bytes([0x80, 0, 0, 0, 1, 0, removed, 0]) + perfdata.padded(name)
        made.add(17, body, time)
        made.sample(time + 5, ip=MODULE + 8, misc=perfdata.KERNEL)
    assert [frames[0].symbol for frames in stacks(made.save())] == ["bpf_prog_1_first", "[unknown]", "bpf_prog_2_next"]


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6"])
def test_a_whole_library_is_named_as_perf_names_it(library):
    path = Path(run("cc", f"-print-file-name={library}").stdout.strip()).resolve()
    text = re.search(r"\.text +PROGBITS +\w+ (\w+) (\w+)", run("readelf", "-SW", path).stdout)
    offset, size = int(text[1], 16), int(text[2], 16)
    made = recording()
    add_map(made, 1, 0x7f0000000000, offset + size, path)
    for address in range(offset, offset + size, 97):
        made.sample(1, ip=0x7f0000000000 + address)
    ours, theirs = stacks(made.save()), stacks("perf.data", tool=perf)
    assert len(ours) == len(theirs) > 1000
    assert {(a[0].symbol, b[0].symbol) for a, b in zip(ours, theirs) if a != b} == set()


def test_rust_names_are_demangled():
    compiler = shutil.which("rustc") or pytest.skip("rustc is not installed")
    Path("app.rs").write_text("mod work { #[inline(never)] pub fn spin() { for i in 0..100_000_000u64 {"
                              " std::hint::black_box(i); } } }\nfn main() { work::spin() }")
    home = {"HOME": os.path.expanduser(f"~{os.environ.get('USER', 'root')}")}
    if run(compiler, "-O", "app.rs", env={**os.environ, **home}, status=None).returncode:
        pytest.skip("rustc does not work here")
    perf_record("-e", "cpu-clock:u", "./app")
    assert profile("perf.data").most_common(1)[0][0] == "app::work::spin"
    assert profile("perf.data", "--no-demangle").most_common(1)[0][0].startswith(("_ZN3app4work4spin", "_R"))
