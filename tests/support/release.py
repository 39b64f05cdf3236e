"""The last release: its program, its checkout, and the command lines that it documents."""
import functools
import re

from harness import ROOT, run


@functools.lru_cache
def release_build():
    return ROOT / run(ROOT / "scripts" / "build-release", timeout=1800).stdout.strip()


def release_file(name):
    return release_build().parent / name


def release_perfreel():
    return release_build() / "perfreel"


def released(*arguments, **options):
    return run(release_perfreel(), *arguments, **options)


def released_commands():
    return sorted(path.stem.removeprefix("cmd_") for path in release_file("src/cli").glob("cmd_*.c"))


@functools.lru_cache
def documented_lines():
    """Each line of a code block in the manual, or of the examples in --help, that runs perfreel."""
    pages = [release_file("README.md"), *sorted(release_file("docs").glob("*.md"))]
    blocks = [block for page in pages for block in re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.M | re.S)]
    blocks += [released(command, "--help").stdout.partition("Examples:")[2] for command in released_commands()]
    lines = re.findall(r"^ *(?:\$ )?(?:sudo )?((?:perf .*\| )?perfreel [a-z]+\b.*?)(?: +# .*)?$",
                       "\n".join(blocks).replace("\\\n", ""), re.M)
    return list(dict.fromkeys(lines))
