"""Hypothesis strategies for every kind of space."""

import numpy as np
from gymnasium import spaces
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def quick(examples):
    """The same examples on every run."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


seeds = st.integers(0, 2**31)
shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
DTYPES = ["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "uint64", "bool"]


@st.composite
def boxes(draw, bounded=False):
    shape, dtype = draw(shapes), np.dtype(draw(st.sampled_from(DTYPES)))
    rng = np.random.default_rng(draw(seeds))
    if dtype.kind == "b":
        return spaces.Box(0, 1, shape, dtype)
    low = rng.uniform(0 if dtype.kind == "u" else -50, 50, shape)
    high = low + rng.uniform(0, 50, shape) * (rng.random(shape) < 0.9)
    if dtype.kind == "f" and not bounded:
        far = draw(st.sampled_from([np.inf, float(np.finfo(dtype).max)]))
        low = np.where(rng.random(shape) < 0.3, -far, low)
        high = np.where(rng.random(shape) < 0.3, far, high)
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), shape, dtype)


@st.composite
def multi_discretes(draw):
    shape, rng = draw(shapes.filter(len)), np.random.default_rng(draw(seeds))
    dtype = draw(st.sampled_from([np.int8, np.int32, np.int64]))
    return spaces.MultiDiscrete(rng.integers(1, 5, shape), dtype, start=rng.integers(-9, 9, shape))


choices = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 6), start=st.integers(-9, 9)),
    multi_discretes(),
    st.builds(spaces.MultiBinary, st.integers(1, 4) | shapes.filter(lambda shape: len(shape) > 1)),
)
images = st.builds(
    lambda height, width, layout: spaces.Box(0, 255, layout(height, width), np.uint8),
    st.integers(4, 14),
    st.integers(4, 14),
    st.sampled_from([lambda h, w: (h, w), lambda h, w: (h, w, 3), lambda h, w: (1, h, w)]),
)


def nested(leaves):
    def around(parts):
        lists = st.lists(parts, min_size=1, max_size=3)
        named = lists.map(lambda found: spaces.Dict(list(zip("zak", found, strict=False))))
        return lists.map(spaces.Tuple) | named

    return st.recursive(leaves, around, max_leaves=4)


observation_spaces = nested(boxes(bounded=True) | choices | images)
action_spaces = nested(boxes() | choices)
