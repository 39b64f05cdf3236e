"""scripts/check_layers.py finds each kind of fault in a small tree."""
from pathlib import Path

import pytest

from harness import ROOT, run

TREE = {
    "low/README.md": "- Entry header: `low.h`\n- Other public headers: none\n- May include: nothing\n",
    "low/low.h": "struct reel_thing {\n};\nvoid reel_low(void);\nvoid reel_part(void);\n",
    "low/low.c": '#include "low/low.h"\nvoid reel_low(void)\n{\n\treel_part();\n}\n',
    "low/part.c": '#include "low/low.h"\nvoid reel_part(void)\n{\n\t// reel_low();\n}\n',
    "low/inner.h": "",
    "high/README.md": "- Entry header: `high.h`\n- May include: `high/sub`\n",
    "high/high.h": '#include "low/low.h"\n',
    "high/sub/README.md": "- Entry header: `sub.h`\n- May include: `low`\n",
    "high/sub/sub.h": "",
}


def check(changes, status):
    for name, text in {**TREE, **changes}.items():
        path = Path("src", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return run(ROOT / "scripts" / "check_layers.py", "src", status=status).stderr


def test_a_sound_tree_passes():
    assert check({}, 0) == ""


@pytest.mark.parametrize("name, text, fault", [
    ("high/sub/sub.h", '#include "high/high.h"\n', "high/sub may not include high/high.h"),
    ("high/high.h", '#include "low/inner.h"\n', "low/inner.h is private"),
    ("low/part.c", TREE["low/part.c"].replace("// ", ""), "(uses reel_low of) low/low"),
    ("high/high.h", "struct reel_thing {\n};\n", "reel_thing is defined more than once"),
    ("other/file.c", "", "other: has no README.md"),
    ("low/README.md", "- Entry header: `low.h`\n- May include: `high`\n", "in a circle"),
])
def test_a_fault_is_named(name, text, fault):
    assert fault in check({name: text}, 1)
