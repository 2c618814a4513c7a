import pytest

from zoo.experiments import planner, scheduling
from zoo.experiments.jobs import Trainer


class Here:
    """A worker in this process, for tests that are not about processes."""

    def __init__(self, job, gpu):
        trainer = Trainer()
        self.advance, self.close, self.interrupt = (
            trainer.advance,
            trainer.close,
            lambda force: None,
        )


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(scheduling, "LocalRunner", Here)
    monkeypatch.setattr(planner, "is_data", lambda env: True)
    monkeypatch.setattr("zoo.envs.survey.SECONDS_A_TRACE", 0.005)
    monkeypatch.setattr(scheduling, "cores", lambda: 1)
    monkeypatch.setattr("zoo.storage.directory.curve_png", lambda title, episodes: b"")
