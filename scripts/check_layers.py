#!/usr/bin/env python3
"""Fails if a file under src/ includes a header of a layer that its own layer may not use."""
import re
import sys
from pathlib import Path

# What each layer uses directly. It may also use all that those use.
USES: dict[str, list[str]] = {
    "base": [],
    "format": ["base"],
    "store": ["format"],
    "capture": ["format"],
    "tasks": ["format"],
    "order": ["store", "tasks"],
    "symbols": ["order"],
    "filter": ["order"],
    "flight": ["capture", "filter", "symbols"],
    "analysis": ["filter", "symbols"],
    "export": ["analysis"],
    "daemon": ["flight"],
    "api": ["flight"],
    "cli": ["export", "daemon"],
}


def reachable(layer: str) -> set[str]:
    return {layer}.union(*map(reachable, USES[layer]))


def faults(source: Path) -> list[str]:
    found = []
    for path in sorted(source.rglob("*.[ch]")):
        layer = path.relative_to(source).parts[0]
        if layer not in USES:
            found.append(f"{path}: {layer} is not a known layer")
            continue
        for used in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
            if used not in reachable(layer):
                found.append(f"{path}: {layer} may not include {used}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parents[1] / "src")) or None)
