#!/usr/bin/env python3
"""Checks the structure of src/ against the README.md in each of its folders.

A file includes only folders that its README allows, and only their public headers. No files depend on each other in a
circle, by includes or by calls. No struct, union or enum is defined twice.

    scripts/check_layers.py [FOLDER]
"""
import graphlib
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

COMMENT_OR_LITERAL = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'', re.DOTALL)
# As clang-format writes them: a definition starts in the first column, and a function's brace has a line of its own.
FUNCTION = re.compile(r"^(?!static|typedef)\w[^;{}()=]*?\b(reel_\w+)\([^;{}]*\)\n\{", re.MULTILINE)
VARIABLE = re.compile(r"^(?!static|typedef|extern)\w[^;{}()=\n]*?\b(reel_\w+)(?:\[\w*\])* =", re.MULTILINE)
BODY = re.compile(r"^\{$.*?^\}|= \{.*?\};", re.MULTILINE | re.DOTALL)


@dataclass
class Folder:
    may_include: list[str]
    public: list[str] | None  # None if every header is.


@dataclass
class File:
    path: Path  # Under src/.
    includes: list[Path]
    code: str  # Without comments and literals.

    @property
    def module(self) -> str:
        """A header and the source of the same name count as one file."""
        return str(self.path.with_suffix(""))

    def definitions(self) -> set[str]:
        return {*FUNCTION.findall(self.code), *VARIABLE.findall(self.code)} if self.path.suffix == ".c" else set()

    def uses(self) -> set[str]:
        return set(re.findall(r"(?<!struct )(?<!enum )\breel_\w+", "".join(BODY.findall(self.code))))


def read_folder(readme: Path) -> Folder:
    items = dict(re.findall(r"^- ([\w ]+): (.*(?:\n  .*)*)", readme.read_text(), re.MULTILINE))

    def names(title: str) -> list[str]:
        return re.findall(r"`([^`]+)`", items.get(title, ""))
    is_open = items.get("Other public headers", "").startswith("all")
    return Folder(names("May include"), None if is_open else names("Entry header") + names("Other public headers"))


def read_file(root: Path, path: Path) -> File:
    text = path.read_text()
    includes = [Path(name) for name in re.findall(r'^#include "([^"]+/[^"]+)"', text, re.MULTILINE)]
    return File(path.relative_to(root), includes, COMMENT_OR_LITERAL.sub("", text))


def cycles(graph: dict[str, set[str]]) -> Iterator[list[str]]:
    """Some circles of a graph, in the direction of its edges; none only if it has none. They are taken out of it."""
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        for node, successor in zip(circle, circle[1:]):
            graph[node].discard(successor)
        yield circle


def folder_faults(root: Path, folders: dict[str, Folder], files: list[File]) -> Iterator[str]:
    for name in sorted({str(file.path.parent) for file in files} - folders.keys()):
        yield f"{name}: has no README.md"
    for name, folder in folders.items():
        for other in set(folder.may_include) - folders.keys():
            yield f"{name}/README.md: there is no folder {other}"
        for header in folder.public or []:
            if not (root / name / header).exists():
                yield f"{name}/README.md: there is no header {header}"
    for circle in cycles({name: set(folder.may_include) for name, folder in folders.items()}):
        yield f"folders may include each other in a circle: {' -> '.join(circle)}"


def include_faults(folders: dict[str, Folder], files: list[File]) -> Iterator[str]:
    def reachable(name: str) -> set[str]:
        return {name}.union(*map(reachable, folders[name].may_include))

    allowed = {name: reachable(name) for name in folders}
    for file in files:
        for header in file.includes:
            own, other = str(file.path.parent), str(header.parent)
            if other not in allowed[own]:
                yield f"{file.path}: {own} may not include {header}"
            elif other != own and (public := folders[other].public) is not None and header.name not in public:
                yield f"{file.path}: {header} is private; see {other}/README.md"


def cycle_faults(files: list[File]) -> Iterator[str]:
    by_path = {file.path: file for file in files}
    definer = {name: file.module for file in files for name in file.definitions()}
    reasons: dict[tuple[str, str], str] = {}
    for file in files:
        defined = file.definitions()
        for header in filter(None, map(by_path.get, file.includes)):
            # A source has to include the header that declares its functions. That is no use of the header's source.
            if defined.isdisjoint(re.findall(r"\breel_\w+", header.code)):
                reasons[file.module, header.module] = f"{file.path.name} includes"
        for name in sorted(file.uses() & definer.keys()):
            reasons[file.module, definer[name]] = f"uses {name} of"
    graph = defaultdict(set)
    for user, used in sorted(reasons):
        if user != used:
            graph[user].add(used)
    for circle in cycles(graph):
        yield "a cycle: " + circle[0] + "".join(f" ({reasons[edge]}) {edge[1]}" for edge in zip(circle, circle[1:]))


def type_faults(files: list[File]) -> Iterator[str]:
    homes = defaultdict(list)
    for file in files:
        for tag in re.findall(r"\b(?:struct|union|enum) (reel_\w+) \{", file.code):
            homes[tag].append(str(file.path))
    for tag, paths in homes.items():
        if len(paths) > 1:
            yield f"{tag} is defined more than once: {', '.join(paths)}"


def faults(root: Path) -> list[str]:
    folders = {str(path.parent.relative_to(root)): read_folder(path) for path in sorted(root.glob("*/**/README.md"))}
    files = [read_file(root, path) for path in sorted(root.rglob("*.[ch]"))]
    return list(folder_faults(root, folders, files)) or [*include_faults(folders, files), *cycle_faults(files),
                                                         *type_faults(files)]


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "src")) or None)
