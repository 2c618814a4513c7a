"""Which encoder each kind of grid gets, and that it learns and exports with it."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary
from gymnasium.vector.utils import batch_space

from tests.envs.tiny import make
from tests.export.test_onnx import MOTORS, assert_equals_predict, scrambled, session_of
from tests.spaces.test_learning import Quiz
from zoo.envs.spaces.observations import ObservationCodec

CODES = Box(0, 255, (7, 7, 3), np.uint8)
BOOLEANS = Box(0, 1, (10, 10, 4), bool)
CHOICES = ("auto", "pixels", "grid", "flat")
FLAT, GRID, SMALL, NATURE = None, (1, 1), (2, 255), (3, 255)  # convolutions, and the divisor


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (CODES, [FLAT, SMALL, GRID, FLAT]),
        (BOOLEANS, [GRID, FLAT, GRID, FLAT]),
        (Box(0, 1, (10, 10, 10), np.uint8), [GRID, FLAT, GRID, FLAT]),
        (MultiBinary([6, 7]), [GRID, FLAT, GRID, FLAT]),
        (Box(0, 1, (64, 64), bool), [(3, 1), FLAT, (3, 1), FLAT]),
        (Box(0, 2, (3, 3), np.int64), [FLAT, FLAT, GRID, FLAT]),
        (Box(0, 255, (26, 26, 3), np.uint8), [SMALL, SMALL, SMALL, FLAT]),
        (Box(0, 255, (84, 84), np.uint8), [NATURE, NATURE, NATURE, FLAT]),
        (MultiBinary(50), [FLAT] * 4),
        (MultiBinary([2, 20]), [FLAT] * 4),
        (Box(-1, 1, (8, 8), np.int8), [FLAT] * 4),
        (Box(0, 2048, (8, 8), np.int64), [FLAT] * 4),
        (Box(0, 1, (8, 8, 3)), [FLAT] * 4),
    ],
)
def test_each_choice_on_each_space(space, frames, expected):
    stacked = batch_space(space, frames) if frames > 1 else space
    for choice, wanted in zip(CHOICES, expected, strict=True):
        codec = ObservationCodec(stacked, "float32", frames > 1, 0, choice)
        image = codec.images["0"][1] if codec.images else None
        assert (image and (len(image.convs), image.divisor)) == wanted, choice
        assert codec.pixels == (wanted not in (FLAT, GRID))
        (x,) = codec.encode(codec.from_user(stacked.sample())[0]).values()
        assert x.size == np.prod(stacked.shape)
        assert not image or (x.dtype, x.shape[1:3]) == (np.uint8, space.shape[:2])


def marked(space, background, mark):
    """Two observations that differ only in where one cell is."""
    cues = np.full((2, *space.shape), background, space.dtype)
    cues[0, 1, 1], cues[1, -2, 3] = mark, mark
    return space, list(cues)


@pytest.mark.parametrize(
    ("seen", "options"),
    [
        (marked(CODES, 1, 2), {}),
        (marked(CODES, 1, 5), {"image_encoder": "grid"}),
        (marked(BOOLEANS, False, True), {}),
        (marked(Box(0, 255, (12, 12, 3), np.uint8), 200, 230), {}),
    ],
    ids=["codes", "codes, convolved", "booleans", "faint pixels"],
)
def test_one_cell_is_enough_to_learn_from(seen, options):
    quiz = Quiz(*seen, Discrete(2), [0, 1])
    agent = make("ppo", quiz, "torch", n_steps=16, **options).learn(1024)
    chances = [agent.outputs(cue)["probabilities"][0][i] for i, cue in enumerate(quiz.cues)]
    assert min(chances) > 0.8


@pytest.mark.parametrize("algorithm", ["ppo", "naf", "td3", "bdq", "sac"])
@pytest.mark.parametrize(
    ("space", "options"),
    [
        (BOOLEANS, {"frame_stack": 2}),
        (CODES, {"dtype": "float64"}),
        (Box(0, 9, (5, 6), np.int64), {"image_encoder": "grid"}),
    ],
)
def test_grids_export_with_layer_norm(algorithm, space, options, tmp_path):
    agent = scrambled(
        algorithm, space, MOTORS, layer_norm=True, **{"image_encoder": "auto"} | options
    )
    assert_equals_predict(agent, session_of(agent, tmp_path))
