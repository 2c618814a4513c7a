"""Particular spaces: what they become, and which are refused."""

import numpy as np
import pytest
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Sequence,
    Text,
    Tuple,
)

import zoo
from tests.envs.tiny import Doors, Walk, make
from tests.spaces.test_properties import Sampler
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.spaces.observations import NATURE_CNN, ObservationCodec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
VECTOR, MOST = Box(-1, 1, (2,)), float(np.finfo(np.float32).max)


def encoded(space, obs, stacked=False):
    codec = ObservationCodec(space, "float32", stacked, 0)
    return {key: x[0] for key, x in codec.encode(codec.from_user(obs)[0]).items()}


@pytest.mark.parametrize(
    ("stacked", "layout"),
    [
        (False, lambda x: x),
        (False, lambda x: x.transpose(2, 0, 1)),
        (True, lambda x: x.transpose(2, 0, 1)),
        (True, lambda x: x.reshape(40, 50, 2, 3).transpose(2, 0, 1, 3)),
        (True, lambda x: x.reshape(40, 50, 2, 3).transpose(2, 3, 0, 1)),
    ],
)
def test_every_layout_gives_the_same_image(stacked, layout):
    image = np.random.default_rng(0).integers(256, size=(40, 50, 6), dtype=np.uint8)
    obs = layout(image)
    assert np.array_equal(encoded(Box(0, 255, obs.shape, np.uint8), obs, stacked)["image0"], image)


def test_every_size_of_image_has_an_encoder_that_fits():
    for side in range(1, 90):
        codec = ObservationCodec(Box(0, 255, (side, 100), np.uint8), "float32", False, 0)
        image = codec.images["0"][1]
        assert image.flat_size > 0 and image.shape == (side, 100, 1)
        assert (image.convs == NATURE_CNN) == (side >= 36)


def test_boxes_come_first_then_bits_then_one_hots():
    space = Tuple(
        [MultiDiscrete([2, 3], start=[5, -1]), MultiBinary(2), Box(0, 255, (1,), np.uint8), VECTOR]
    )
    vector = encoded(space, ([6, -1], [1, 0], [51], [0.5, -0.25]))["vector"]
    assert vector.tolist() == pytest.approx([0.2, 0.5, -0.25, 1, 0, 0, 1, 1, 0, 0])


def test_stacked_choices_stay_one_hot():
    agent = make("ppo", Sampler(MultiDiscrete([2, 3], start=[1, 1]), VECTOR), frame_stack=2)
    assert agent.observation_space == MultiDiscrete([[2, 3]] * 2, start=[[1, 1]] * 2)
    assert agent.weights()["actor.hidden.0.weight"].shape[0] == 10


def test_unbounded_dimensions_are_not_rescaled_but_start_inside():
    box = Box(np.float32([-np.inf, -MOST, 5, -np.inf, 2]), np.float32([np.inf, MOST, np.inf, 9, 6]))
    action = ActionCodec(box).for_each({"continuous": np.full((1, 5), 0.5)})[0]
    assert action.tolist() == [0.5, 0.5, 5.5, 0.5, 5.0]


@pytest.mark.parametrize(
    ("algorithm", "space", "message"),
    [
        *(
            (algorithm, box, "an unbounded Box.*Use vpg or ppo, or give the Box finite bounds")
            for algorithm in ("naf", "td3", "bdq", "sac")
            for box in (Box(0, np.inf), Box(-MOST, MOST), Box(-np.inf, np.inf, dtype=np.int32))
        ),
        ("td3", Discrete(2), "td3 cannot take discrete actions.*Use vpg or ppo or bdq"),
        ("naf", Tuple([Discrete(2), VECTOR]), "naf cannot take discrete actions"),
        ("ppo", Dict(say=Text(3)), r"action\['say'\], a Text space. Wrap"),
        ("ppo", Dict(), "has an empty part"),
        ("ppo", Box(2**60, 2**61, dtype=np.int64), "too far from 0"),
    ],
)
def test_action_spaces_that_are_refused(algorithm, space, message):
    with pytest.raises(zoo.SpaceError, match=message):
        make(algorithm, Sampler(VECTOR, space))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Tuple([VECTOR, Sequence(VECTOR)]), r"observation\[1\], a Sequence space. Wrap"),
        (Discrete(10**9), "over 1,000,000 columns"),
        (Box(0, 1, (0,)), "is empty"),
        (Dict({(0, 1): VECTOR}), "Make them strings"),
    ],
)
def test_observation_spaces_that_are_refused(space, message):
    with pytest.raises(zoo.SpaceError, match=message):
        make("ppo", Sampler(space, VECTOR))


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ([1.0, 2.0, 3.0], r"has shape \(3,\), but its space says \(2,\)"),
        ([[1.0, 2.0], [3.0]], "unequal shapes"),
        (["a", "b"], "Return numbers"),
        ([0.0, np.nan], r"is nan at index \[1\]"),
        ((np.zeros(2), {}), r"This is \(observation, info\)"),
    ],
)
def test_predict_refuses_what_is_not_an_observation(obs, message):
    with pytest.raises(zoo.ZooError, match=message):
        make("ppo", Walk).predict(obs)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_action_that_has_overflowed_is_never_handed_on(value):
    for hand_on in (ActionCodec(VECTOR).for_each, ActionCodec(VECTOR).batched):
        with pytest.raises(zoo.NonFiniteError, match="action is not finite"):
            hand_on({"continuous": np.array([[0.0, value]])})


def test_the_forms_of_a_mask():
    codec = ActionCodec(Dict(a=Discrete(3), b=VECTOR, c=MultiBinary(2)), bins=2)
    expected = [0, 1, 1, 1, 0, 1, 1] + [1] * 4
    for mask in (
        {"a": [0, 1, 1], "c": np.int8([0, 2])},
        {"a": [False, True, True], "b": None, "c": [[1, 0], [1, 1]]},
        np.float32(expected[:7]),
    ):
        assert codec.mask(mask).tolist() == expected
    assert codec.mask(None).all() and codec.mask({"a": None, "c": None}).all()
    assert codec.mask([0, 0, 0, 1, 0, 1, 1], may_be_empty=True).tolist()[:5] == [1, 1, 1, 1, 0]
    for wrong in ([1, 1], [2] * 7, {"a": [1, 1, 1], "c": [3, 0]}, "1111111", [0.5] * 7):
        with pytest.raises(zoo.SpaceError, match="must hold 7 flags"):
            codec.mask(wrong)


def test_outputs_describe_what_predict_draws():
    space = Dict(gear=Discrete(3, start=1), speed=Box(10, 30, (1,)))
    agent = make("ppo", Sampler(VECTOR, space), head_scale=0.5, log_std_init=-3)
    obs = np.float32([1, -1])
    outputs, drawn = agent.outputs(obs), agent.predict([obs] * 20_000, deterministic=False)
    shares = np.bincount(drawn["gear"])[1:] / 20_000
    assert shares == pytest.approx(outputs["probabilities"][0], abs=0.015)
    assert drawn["speed"].mean() == pytest.approx(outputs["mean"][0], abs=0.015)
    assert drawn["speed"].std() == pytest.approx(outputs["std"][0], abs=0.015)
    assert agent.predict(obs)["speed"] == pytest.approx(outputs["mean"])


@pytest.mark.parametrize(
    ("algorithm", "key", "masked"), [("vpg", "probabilities", 0.0), ("bdq", "q", -np.inf)]
)
def test_predict_and_outputs_obey_a_mask(algorithm, key, masked):
    agent, masks = make(algorithm, Doors), np.eye(4, dtype=bool)
    for deterministic in (True, False):
        assert agent.predict([0] * 4, deterministic, masks).tolist() == [1, 2, 3, 4]
    scores = agent.outputs([0] * 4, masks)[key][0]
    assert np.array_equal(scores == masked, ~masks)
    with pytest.raises(zoo.SpaceError, match="one mask an observation"):
        agent.predict([0, 0], action_mask=masks)
