"""Replaces the KeyError from an incomplete hand-made batch with an error naming what is missing."""

import linecache
import re
import traceback
from collections.abc import Collection, Iterable

from zoo.errors import OptionError, describe
from zoo.seam import Shapes
from zoo.settings.options import OnPolicyOptions, Options

REPLAY_KEYS = ("obs.", "next.", "reward", "discount", "weight")
ROLLOUT_KEYS = ("obs.", "tail.", "reward", "terminated", "ended", "next_index")


def check_rates(rates: Collection[str], needed: Iterable[str]) -> None:
    """Call this before the update, or it could fail after only some optimisers have stepped."""
    if missing := [name for name in needed if name not in rates]:
        raise OptionError(
            f"The rates lack {_listed(missing)}. This learner needs a number for each of "
            f"{_listed(needed)}."
        )


def explain(
    error: Exception, batch: Collection[str], options: Options, shapes: Shapes, extra: Iterable[str]
) -> None:
    """Raise a clearer error if a missing key caused this one.

    A key that ends in a dot, such as "obs.", stands for every part of that observation.
    """
    keys = [*(ROLLOUT_KEYS if isinstance(options, OnPolicyOptions) else REPLAY_KEYS), *extra]
    parts = [f"image{index}" for index in range(len(shapes.images))]
    parts += ["vector"] if shapes.vector else []
    actions = {"discrete": shapes.branches, "continuous": shapes.continuous}
    needed = [key + part for key in keys for part in (parts if key.endswith(".") else [""])]
    needed += [key for key, present in actions.items() if present]
    missing = [key for key in needed if key not in batch]
    unknown = str(error.args[0]) if isinstance(error, KeyError) and error.args else None
    if unknown and unknown not in missing and _read_from_batch(error, unknown, batch):
        missing.append(unknown)  # a key that only this algorithm reads
    if missing:
        raise OptionError(
            f"The keys of the batch lack {_listed(missing)}. It has {_listed(batch)}; "
            "zoo.seam describes every key."
        ) from error
    if unknown:
        hint = " Off-policy, train_step must return 'td_error' among its metrics."
        raise OptionError(
            f"The update raised {describe(error)}.{hint if unknown == 'td_error' else ''}"
        ) from error


def _read_from_batch(error: Exception, key: str, batch: Collection[str]) -> bool:
    """Whether the line that raised looks the key up in the batch, and not in some other dict."""
    frame, number = list(traceback.walk_tb(error.__traceback__))[-1]
    line = linecache.getline(frame.f_code.co_filename, number)
    names = re.findall(rf"(\w+)\[.{re.escape(key)}.\]", line)
    held = [frame.f_locals.get(name) for name in names]
    return any(isinstance(x, dict) and x and x.keys() <= set(batch) for x in held)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "nothing"
