"""Runs each libFuzzer target from its seeds, for PERFREEL_FUZZ_SECONDS (15). A finding is left in the build folder."""
import os

import pytest

import fuzzing
from harness import BUILD, ROOT, need, run

FUZZ_BUILD = BUILD.with_name(BUILD.name + "-fuzz")
SECONDS = int(os.environ.get("PERFREEL_FUZZ_SECONDS", 15))


@pytest.fixture(scope="module")
def fuzzers():
    run("cmake", "-S", ROOT, "-B", FUZZ_BUILD, f"-DCMAKE_C_COMPILER={need('clang')}",
        "-DPERFREEL_SANITIZE=fuzzer-no-link,address,undefined")
    run("cmake", "--build", FUZZ_BUILD, "-j", os.cpu_count(), "--target",
        *(f"fuzz_{target}" for target in fuzzing.TARGETS), timeout=3600)
    return FUZZ_BUILD / "tests"


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_fuzzing_finds_nothing(fuzzers, target):
    environment = fuzzing.environment()
    fuzzing.write_seeds(target, "corpus")
    done = run(fuzzers / f"fuzz_{target}", "corpus", "-seed=1", f"-max_total_time={SECONDS}", "-timeout=10",
               "-rss_limit_mb=2048", "-close_fd_mask=3", f"-artifact_prefix={FUZZ_BUILD}/{target}-",
               env=environment, timeout=SECONDS + 300)
    assert "Done " in done.stderr
