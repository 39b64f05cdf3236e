"""Each fuzz target survives its seeds, and every input that once found a fault."""
import pytest

import fuzzing
from harness import BUILD, run


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_seeds_and_findings_are_survived(target):
    environment = fuzzing.environment()
    paths = fuzzing.write_seeds(target, "seeds")
    assert paths
    run(BUILD / "tests" / f"fuzz_{target}", *paths, env=environment, text=False)
