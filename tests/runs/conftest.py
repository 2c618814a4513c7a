import shutil
import signal

import pytest

from tests.runs.common import small
from zoo.storage import directory


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    """A curve costs more than one of these runs. The session's fixtures draw real ones."""
    monkeypatch.setattr(directory, "curve_png", lambda title, episodes: b"")


@pytest.fixture(autouse=True)
def _ctrl_c_works():
    """A shell starts its background jobs with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="session")
def _halfway(tmp_path_factory):
    path = tmp_path_factory.mktemp("halfway")
    small(out=path).learn(200)
    return path


@pytest.fixture
def run(_halfway, tmp_path):
    """A TD3 run directory at step 200 of 400, evaluated once."""
    return shutil.copytree(_halfway, tmp_path / "run")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The same run's directory, had it never stopped."""
    path = tmp_path_factory.mktemp("unbroken")
    small(out=path).learn()
    return path
