import gc
import os

import pytest

from tests.parity.planting import Plantable
from zoo.experiments import planner, scheduling
from zoo.experiments.jobs import Trainer
from zoo.parity.pair import Pair

ABOUT_THE_SURVEY = {"envs", "test_changed_environment", "test_changes", "test_variants"}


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
def short_survey(monkeypatch):
    """The random steps that test a user's environment take longer than most tests' training."""
    monkeypatch.setattr("zoo.envs.survey.SECONDS_A_TRACE", 0.005)


@pytest.fixture(autouse=True)
def survey_in_full_only_where_it_is_the_subject(request):
    if not {request.path.parent.name, request.path.stem} & ABOUT_THE_SURVEY:
        request.getfixturevalue("short_survey")


@pytest.fixture
def in_process(monkeypatch, short_survey):
    monkeypatch.setattr(scheduling, "LocalRunner", Here)
    monkeypatch.setattr(planner, "is_data", lambda env: True)
    monkeypatch.setattr(scheduling, "cores", lambda: 1)
    monkeypatch.setattr("zoo.storage.directory.curve_png", lambda title, episodes: b"")


def pytest_configure(config):
    """All workers and subprocesses share one cache of compiled steps, which is not the user's."""
    os.environ["ZOO_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "compiled")
    # Two workers fill the machine, so an idle BLAS thread should sleep at once and not spin.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
    gc.set_threshold(50_000)  # with both frameworks loaded, frequent collections are slow


@pytest.fixture(scope="session")
def pair():
    """Both backends' processes. They keep their learners, so its tests share an xdist_group."""
    with Pair(Plantable) as both:
        yield both
