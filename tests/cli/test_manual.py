"""The help, the docs, the completion and the library's exports agree with the program."""
import os
import re

import pytest

from harness import BUILD, PERFREEL, ROOT, need, perfreel, run

COMMANDS = sorted(path.stem.removeprefix("cmd_").replace("_", "-")
                  for path in (ROOT / "src/cli").glob("cmd_*.c"))
PAGES = [ROOT / "README.md", ROOT / "DEVELOPERS.md", *sorted((ROOT / "docs").glob("*.md"))]


def flags(command):
    return re.findall(r"^  (?:-\w, |    )(--[a-z0-9-]+)", perfreel(command, "--help").stdout, re.M)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_docs_have_every_flag(command):
    assert re.search(rf"^Examples:\n(.*\n)*.*perfreel {command}", perfreel(command, "--help").stdout, re.M)
    manual = "".join(page.read_text() for page in PAGES)
    assert [flag for flag in flags(command) if not re.search(re.escape(flag) + r"(?![\w-])", manual)] == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []


def test_the_library_exports_what_its_header_declares():
    declared = set(re.findall(r"^PERFREEL_API[^(]*\b(perfreel_\w+)\(", (ROOT / "include/perfreel.h").read_text(), re.M))
    for options in (["-D", BUILD / "libperfreel.so"], ["-g", BUILD / "libperfreel.a"]):
        assert set(re.findall(r" [TDBRW] (\w+)", run(need("nm"), "--defined-only", *options).stdout)) == declared
    used = run("nm", "-D", "--undefined-only", BUILD / "libperfreel.so").stdout
    assert not re.findall(r" (exit|printf|puts|fprintf|perror|stderr|stdout)\b", used)


def test_bash_completes_commands_and_flags():
    def complete(*words):
        script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _perfreel; echo "${COMPREPLY[@]}"'
        return run("bash", "-c", script, ROOT / "packaging/completion/perfreel.bash", PERFREEL, *words).stdout.split()
    assert sorted(complete("")) == COMMANDS
    assert complete("report", "--") == flags("report")
    assert complete("record", "--span", "of") == ["offcpu"]


def test_zsh_completes_commands_and_flags():
    def complete(*words):
        script = '_describe() { print -l -- ${choices%%:*} }; words=("$@"); CURRENT=$#; PREFIX=$words[-1]; . $FILE'
        environment = dict(os.environ, FILE=ROOT / "packaging/completion/_perfreel")
        return run(need("zsh"), "-c", script, "zsh", PERFREEL, *words, env=environment).stdout.split()
    assert sorted(complete("")) == COMMANDS
    assert complete("report", "--") == flags("report")
