"""Says what a hand-made batch lacks, in place of the KeyError that it would cause."""

from collections.abc import Collection, Iterable

from zoo.errors import OptionError
from zoo.seam import Shapes
from zoo.settings.options import OnPolicyOptions, Options

REPLAY_KEYS = ("obs.", "next.", "reward", "discount", "weight")
ROLLOUT_KEYS = ("obs.", "tail.", "reward", "terminated", "ended", "next_index")


def check_rates(rates: Collection[str], needed: Iterable[str]) -> None:
    """Before anything runs, or one optimiser could step and the next not."""
    if missing := [name for name in needed if name not in rates]:
        raise OptionError(
            f"The rates lack {_listed(missing)}. This learner needs a number for each of "
            f"{_listed(needed)}."
        )


def explain(
    error: Exception, batch: Collection[str], options: Options, shapes: Shapes, extra: Iterable[str]
) -> None:
    """Raise a clearer error if this one comes of missing keys. "obs." is a whole observation."""
    keys = [*(ROLLOUT_KEYS if isinstance(options, OnPolicyOptions) else REPLAY_KEYS), *extra]
    parts = [f"image{index}" for index in range(len(shapes.images))]
    parts += ["vector"] if shapes.vector else []
    actions = {"discrete": shapes.branches, "continuous": shapes.continuous}
    needed = [key + part for key in keys for part in (parts if key.endswith(".") else [""])]
    needed += [key for key, present in actions.items() if present]
    missing = [key for key in needed if key not in batch]
    if isinstance(error, KeyError) and error.args:  # perhaps a key that only this algorithm reads
        key = str(error.args[0])
        if not any(key == name.rpartition(".")[2] for name in [*missing, *batch]):
            missing.append(key)
    if missing:
        raise OptionError(
            f"The batch or the rates lack {_listed(missing)}. The batch has {_listed(batch)}; "
            "zoo.seam describes every key."
        ) from error


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "nothing"
