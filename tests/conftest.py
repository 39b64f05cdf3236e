"""Every test runs in its own folder, with a home of its own, so that no build-id cache is shared."""
import pytest


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PERFREEL_RUNTIME_DIR", str(tmp_path / "run"))
    # A sanitizer's report must not look like the exit status 1 that some tests expect.
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        monkeypatch.setenv(name, "exitcode=99")
