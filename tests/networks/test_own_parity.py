"""`zoo parity` on the user's two encoders."""

import pytest

import zoo
from tests.networks.own_tasks import Items, Mixed
from zoo.errors import OptionError, ZooWarning
from zoo.parity import api, encoders, tasks
from zoo.parity.pair import Pair
from zoo.parity.report import Report

RICH = {"torch": "tests.networks.own_torch:Rich", "tensorflow": "tests.networks.own_keras:Rich"}


@pytest.fixture(scope="module")
def pair():
    with Pair() as both:
        yield both


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("epsilon", "norm (LayerNorm) in PyTorch and ln (LayerNormalization) in Keras"),
        ("slope", "leaky (LeakyReLU) in PyTorch and slope (LeakyReLU) in Keras"),
        ("order", "the input of see (Linear) in PyTorch and d.see (Dense) in Keras: the values"),
        ("momentum", "batch.running_mean in PyTorch and b.running_mean in Keras"),
        ("bias", "the weights. Some weights have no counterpart: in PyTorch, out.bias"),
    ],
)
def test_the_first_layer_that_differs_is_named(pair, fault, named):
    own = {"encoder": RICH, "encoder_kwargs": {"fault": fault}}
    result = encoders.check(pair, tasks.Task("ppo", Mixed, None, {}), own)
    assert not result.passed and result.where.startswith(named), result.where


def test_a_faithful_pair_passes(pair):
    task, own = tasks.Task("ppo", Mixed, None, {}), {"encoder": RICH, "encoder_kwargs": {}}
    report = Report(list(api.run(pair, task, ["encoder"], own=own)))
    assert report.passed, str(report)


def dropped(pair, **kwargs):
    classes = {backend: name.replace("Rich", "Dropped") for backend, name in RICH.items()}
    own = {"encoder": classes, "encoder_kwargs": kwargs}
    return encoders.check(pair, tasks.Task("ppo", Items, None, {}), own)


@pytest.mark.filterwarnings("error::zoo.errors.ZooWarning")
def test_dropout_is_compared_by_place_and_rate(pair):
    assert dropped(pair, place=1).passed and dropped(pair, place=2).passed  # around the ReLU
    for place in (0, 3):
        result = dropped(pair, place=place)
        assert not result.passed
        assert result.where.startswith("the place of dropout: F.dropout comes after a (Linear)")
    assert dropped(pair, place=2, rate=0.5).where.startswith("the rates of dropout")


def test_dropout_that_cannot_be_seen_is_reported(pair):
    with pytest.warns(ZooWarning, match="not compared: the Keras encoder"):
        dropped(pair, place=None)


def test_one_class_is_not_enough():
    with pytest.raises(OptionError, match="a class for each"):
        zoo.check_parity("ppo", Mixed, encoder=RICH["torch"])
