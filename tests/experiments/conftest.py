import pytest

from zoo.experiments import pool
from zoo.experiments.jobs import Trainer


class Here:
    """A worker in this process, for tests that are not about processes."""

    def __init__(self, threads):
        trainer = Trainer()
        self.advance, self.close, self.interrupt = (
            trainer.advance,
            trainer.close,
            lambda force: None,
        )


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(pool, "LocalWorker", Here)
    monkeypatch.setattr(pool, "cores", lambda: 1)
    monkeypatch.setattr("zoo.storage.directory.curve_png", lambda title, episodes: b"")
