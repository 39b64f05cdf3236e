"""script against perf, on the files of the corpus that the quick tests leave out."""
import pytest

from harness import corpus_cases
from script_text import check_against_perf, is_small


@pytest.mark.parametrize("case", corpus_cases(lambda case: not is_small(case)))
def test_the_large_files_of_the_corpus_agree_with_perf(case):
    check_against_perf(case)
