"""report --stdio against perf 6.1 on the larger files of the corpus."""
import pytest

from harness import corpus_cases
from report_text import check_corpus_file, is_comparable


@pytest.mark.parametrize("case", corpus_cases(lambda row: is_comparable(row) and int(row["samples"]) >= 200))
def test_large_corpus_files(case):
    check_corpus_file(case)
