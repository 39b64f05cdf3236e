"""Reads the text of `perf report --stdio` into a form that does not depend on the order of equal costs."""
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import perf, perfreel


def tree_paths(lines):
    """A graph's lines as the multiset of its paths, each step being (value, name)."""
    paths, path = Counter(), []  # The path's steps also have their columns.
    for line in lines:
        text = line.lstrip(" |")
        if not text:
            continue
        column, value = len(line) - len(text), ""
        if fork := re.match(r"--([\d.]+%?)--", text):
            value, text, column = fork[1], text[fork.end():], column + 10
            path = [step for step in path if step[0] < column]
        path.append((column, value, text.removeprefix("---").replace("[...] (inlined)", "[...]")))
        if text.startswith("---"):
            path[-1] = (column + 3, *path[-1][1:])
        paths[tuple(step[1:] for step in path)] += 1
    return paths


def tables(text):
    """For each table: its comment lines, and its rows with the lines under each."""
    found = []
    for part in text.split("# Samples: ")[1:]:
        lines = ("# Samples: " + part).split("\n")
        rows = []
        for line in lines:
            if re.match(r" {3,5}\d+\.\d\d%", line):
                rows.append((line, []))
            elif line and line[0] != "#":
                rows[-1][1].append(line)
        found.append(([line for line in lines if line.startswith("# ") and "Tip:" not in line], rows))
    return found


def canonical(text):
    return [(comments, [row.split()[0] for row, _ in rows],
             sorted((row, sorted(tree_paths(lines).items())) for row, lines in rows))
            for comments, rows in tables(text)]


def same_as_perf(*options, keeps_widths=True):
    if not perf("--version").stdout.startswith("perf version 6.1."):
        pytest.skip("the installed perf is not 6.1")
    texts = [reader("report", "--stdio", "-f", *options).stdout for reader in (perfreel, perf)]
    if not keeps_widths:
        texts = [re.sub(r"(?<=[^ |\n]) +", " ", re.sub(r"\.{3,}", "", text)).replace(" \n", "\n") for text in texts]
    assert canonical(texts[0]) == canonical(texts[1]) != [], options


def is_comparable(case):
    """perf makes up event names for other tools' files, decodes AUX data, and names tasks by later records."""
    return ("6.1" in case["perf_agrees"] and int(case["samples"])
            and not re.search("simpleperf|hiperf|auxtrace|write_backward", case["traits"])
            and "canned" not in case["path"])


def check_corpus_file(case):
    """Neither tool gets this machine's files: perf would take names from them whatever the build."""
    Path("kallsyms").write_text("0000000000000001 T none\n")
    options = ("-i", case["file"], "--symfs", ".", "--kallsyms", "kallsyms", "--no-branch-stack", "--no-inline")
    # We still find Debian's debug files by build id, and perf looks frames during an exec up in the old maps.
    is_debians = case["path"].startswith("vm/")
    keys = "comm,dso" if is_debians else "comm,dso,sym"
    same_as_perf(*options, "-s", keys, "--no-children", "-n", "-g", "none", keeps_widths=False)
    if "callchain" in case["traits"] and not is_debians:
        same_as_perf(*options, "-s", "comm,dso")
        same_as_perf(*options, "--no-children")
