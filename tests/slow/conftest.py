"""The tests that ask for `guest` share one QEMU guest."""
import shutil

import pytest

from qemu import Guest


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    machine = Guest(folder)
    yield machine
    machine.close()
    shutil.rmtree(folder)
