"""The option `frame_padding`: what fills a frame stack at the start of an episode."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from zoo.errors import OptionError
from zoo.seam import Array


def _name_or_numbers(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(json.loads(value) if isinstance(value, str) and "[" in value else value)
    except ValidationError:
        raise ValueError(
            "expected 'first', 'zeros', or a list of numbers for each part of the observation"
        ) from None


Padding = Annotated[
    Literal["first", "zeros"] | tuple[tuple[float, ...], ...], WrapValidator(_name_or_numbers)
]


def padding_frame(
    padding: Padding, parts: Sequence[tuple[tuple[int, ...], Any]]
) -> list[Array] | None:
    """Padding for each (shape, dtype) part of a frame, or None to repeat the first frame."""
    if padding == "first":
        return None
    numbers = [(0.0,)] * len(parts) if isinstance(padding, str) else padding
    sizes = [int(np.prod(shape)) for shape, _ in parts]
    if len(numbers) != len(parts) or any(
        len(x) not in (1, size) for x, size in zip(numbers, sizes, strict=True)
    ):
        raise OptionError(
            f"frame_padding needs a list for each part of the observation, whose sizes are {sizes}."
        )
    pairs = zip(numbers, parts, strict=True)
    return [np.resize(np.array(x, dtype), shape) for x, (shape, dtype) in pairs]
