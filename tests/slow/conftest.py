"""Every slow test runs in its own folder. Those that ask for `guest` share one QEMU guest."""
import shutil

import pytest

from qemu import Guest


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PERFREEL_RUNTIME_DIR", str(tmp_path / "run"))


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    machine = Guest(folder)
    yield machine
    machine.close()
    shutil.rmtree(folder)
