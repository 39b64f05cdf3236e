"""Other projects' tools from npm, for the slow tests. Each is installed once, in $PERFREEL_NPM or the build folder."""
import os
from pathlib import Path

from harness import BUILD, need, run

FOLDER = Path(os.environ.get("PERFREEL_NPM", BUILD / "npm"))
USERS_HOME = str(Path.home())  # Each test has a home of its own, without the settings of npm.
PACKAGES = {"0x": "0x@6.0.0", "profiler-cli": "@firefox-devtools/profiler-cli@0.10.0"}


def npm_tool(name):
    program = FOLDER / "node_modules" / ".bin" / name
    if not program.exists():
        run(need("npm"), "install", "--prefix", FOLDER, "--no-audit", "--no-fund", "--ignore-scripts", PACKAGES[name],
            env=dict(os.environ, HOME=USERS_HOME), timeout=900)
    return program


def newer_node():
    """The folder with the programs of Node.js 24, from conda-forge."""
    folder = FOLDER / "node24"
    if not folder.exists():
        run(need("micromamba"), "create", "-qy", "-p", folder, "-c", "conda-forge", "nodejs=24",
            env=dict(os.environ, HOME=USERS_HOME), timeout=900)
    return folder / "bin"
