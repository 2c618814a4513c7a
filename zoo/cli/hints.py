"""Error messages for unknown flags. They give the same advice as for unknown Python keywords."""

import re
from collections.abc import Collection, Sequence

from zoo.algorithms import registry
from zoo.errors import OptionError, suggest
from zoo.settings.options import validate
from zoo.settings.sb3_names import pointer


def _option(flag: str) -> str:
    return flag.removeprefix("--").removeprefix("no-").replace("-", "_")


def algorithms_with(flag: str) -> list[str]:
    """The built-in algorithms that have this option."""
    types = {name: registry.algorithm(name).options_type for name in registry.ALGORITHMS}
    return [name for name, kind in types.items() if _option(flag) in kind.model_fields]


def nearest(flag: str, known: Collection[str]) -> str:
    if "--steps" in known and ("timesteps" in flag or flag == "--total-steps"):
        return pointer(flag) or " Use --steps."
    return pointer(flag) or suggest(flag, known)


def fixed_in_a_saved_run(flag: str, command: str) -> str:
    if _option(flag) == "total_steps" and command == "zoo resume":
        return f"Unknown option {flag}. Use --steps."
    if _option(flag) == "eval_episodes" and command == "zoo eval":
        return f"Unknown option {flag}. Use --episodes."
    return (
        f"`{command}` cannot change a saved run's {flag}. To start a new run from its weights: "
        f"zoo train ALGO ENV --init-from DIR {flag} ..."
    )


def of_other_algorithms(flag: str, owners: Sequence[str], chosen: Sequence[str]) -> str:
    if not chosen:
        return f"{flag} is an option of {', '.join(owners)}. Name the algorithm first."
    kind, advice = registry.algorithm(chosen[0]).options_type, ""
    try:
        validate(kind, {_option(flag): None})
    except OptionError as error:
        advice = str(error).partition(".")[2]

    def as_flag(found: re.Match[str]) -> str:
        return f"--{found[0].replace('_', '-')}" if found[0] in kind.model_fields else found[0]

    advice = re.sub(r"(?<=')\w+(?=')|\w+_\w+", as_flag, advice)
    return f"{' or '.join(chosen)} has no option {flag}, which is for {', '.join(owners)}.{advice}"
