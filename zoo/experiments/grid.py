"""A sweep's settings, from keywords or a file, as one job for each combination."""

import hashlib
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from zoo.algorithms import registry
from zoo.errors import OptionError, ZooError
from zoo.experiments import scores
from zoo.experiments.definitions import MAIN, Defined
from zoo.experiments.jobs import Job
from zoo.experiments.planner import Planner
from zoo.experiments.statistics import FEWEST_SEEDS
from zoo.seam import part, prefixed
from zoo.settings.arguments import nested, overlaid
from zoo.settings.config import SPELLINGS, TABLES, PathLike, blaming, merged, or_none, read_config
from zoo.settings.options import suggest_option, validate, whole_number
from zoo.training.own import finding

SEEDS = FEWEST_SEEDS["equivalent"]
MOST_RUNS = 100_000
LONGEST_NAME = 120
ARGUMENTS = tuple(f"{table}." for table in TABLES)  # as in vary = {"env_kwargs.size": [3, 5]}
PLURALS = {"algorithm": "algorithms", "env": "envs", "backend": "backends"}


def names(given: Any, what: str) -> list[str]:
    """Parse names from a list or a comma-separated string."""
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise OptionError(f"{what} must be names, such as ids or module:Class, not {given!r}.")
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def algorithm_names(given: Any) -> list[str]:
    """Each worker imports the algorithm, its spec and its learners by name."""
    for one in given if isinstance(given, list | tuple) else [given]:
        if isinstance(one, type) or str(one).startswith(f"{MAIN}:"):
            name = getattr(one, "__name__", str(one).rpartition(":")[2])
            module = getattr(one, "__module__", MAIN)
            fix = f"Name it as '{module}:{name}'."
            if module == MAIN:
                fix = (
                    "Move it, with its spec and learners, to a file such as mine.py (in a "
                    f"notebook, start the cell with %%writefile mine.py) and pass 'mine:{name}'."
                )
            raise OptionError(f"Workers have to import the algorithm {name} from a module. {fix}")
    return [*map(registry.algorithm_name, names(given, "algorithms"))]


def env_names(given: Any) -> list[str]:
    """The environments' names. A class or function gets a name too."""
    found: list[str] = []
    for env in given if isinstance(given, list | tuple) else [given]:
        if not callable(env) and not isinstance(env, str):
            raise OptionError(
                f"Each run makes its own environment: pass an id, class or function, not {env!r}."
            )
        found += [Defined.of(env)] if callable(env) else names(env, "envs")
    for name in found:
        if len({id(getattr(other, "maker", None)) for other in found if other == name}) > 1:
            raise OptionError(f"Two environments are called {name}. Give each a name of its own.")
    return found


def seed_list(seeds: Any, first: Any) -> list[int]:
    if isinstance(seeds, Sequence) and not isinstance(seeds, str) and 0 < len(seeds) <= MOST_RUNS:
        return list(dict.fromkeys(whole_number("Each seed", seed, 0) for seed in seeds))
    start, count = whole_number("first_seed", first, 0), whole_number("seeds", seeds, 1)
    if count > MOST_RUNS:
        raise OptionError(f"seeds is a count, of at most {MOST_RUNS:,}, not {count:,}.")
    return list(range(start, start + count))


def folder_name(*parts: str) -> str:
    """A name that is safe on any file system. If sanitising changes it, a hash keeps it unique."""
    whole = "_".join(parts)
    safe = re.sub(r"[^\w.=,+-]+", "-", whole, flags=re.ASCII)[:LONGEST_NAME]
    return safe if safe == whole else f"{safe}-{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def shown(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(x, int) for x in value):
        return ",".join(map(str, value))
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)


def briefly(value: Any) -> str:
    """A short form for labels. A schedule sampled from a function has hundreds of points."""
    if len(text := shown(value)) <= LONGEST_NAME:
        return text
    return f"{text[:20]}...{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def layered(
    config: PathLike | None, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Merge `given` over the config file. Also returns the file name for each setting from it."""
    settings, origins = merged(config, given)
    for one, several in PLURALS.items():
        if one in origins:
            if several in origins:
                raise OptionError(f"{config}: give {one} or {several}, not both.")
            value, origin = settings.pop(one), origins.pop(one)
            if several not in settings:
                settings[several], origins[several] = value, origin
    if config is not None and "vary" in (in_file := read_config(config)):
        with blaming(config):
            from_file = _varied(in_file["vary"])
        fixed = [key for key in given if key not in TABLES]
        for table in TABLES:
            if isinstance(given.get(table), dict):
                fixed += [f"{table}.{key}" for key in given[table]]
        from_file = {key: x for key, x in from_file.items() if key not in fixed}
        overriding = _varied(given.get("vary", {}))
        settings["vary"] = from_file | overriding
        origins |= dict.fromkeys(from_file.keys() - overriding.keys(), str(config))
    return settings, origins


@dataclass
class Grid:
    jobs: list[Job] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # combinations that cannot run, and why


def plan(
    out: Path,
    settings: Mapping[str, Any],
    origins: Mapping[str, str],
    planner: Planner | None = None,
) -> Grid:
    """Plan the jobs seed by seed, so that a sweep stopped early is still balanced."""
    planner = planner or Planner(out)
    options = dict(settings)
    with blaming(origins.get("algorithms")):
        algorithms = algorithm_names(options.pop("algorithms", ()))
    with blaming(origins.get("envs")):
        envs = env_names(options.pop("envs", ()))
    if not algorithms or not envs:
        raise OptionError("Name an algorithm and an environment, such as ppo and CartPole-v1.")
    with blaming(origins.get("backends")):
        chosen: Sequence[str | None] = names(options.pop("backends", ()), "backends") or [None]
        for name in filter(None, chosen):
            registry.choose_backend(name)
    with blaming(origins.get("seeds") or origins.get("first_seed")):
        seeds = seed_list(options.pop("seeds", SEEDS), options.pop("first_seed", 0))
    with blaming(origins.get("episodes")):
        episodes = whole_number("episodes", options.pop("episodes", scores.EPISODES), 1)
    vary = _varied(options.pop("vary", {}))
    in_file = {"config": options.pop("config")} if "config" in options else {}  # RL Zoo's
    _check_names(algorithms, [*options, *(x for x in vary if not x.startswith(ARGUMENTS))], origins)

    grid = Grid()
    runs: dict[str, Job] = {}  # one for each combination
    for algorithm, env, asked in itertools.product(algorithms, envs, chosen):
        model = registry.algorithm(algorithm).options_type
        fixed = {key: x for key, x in options.items() if key in model.model_fields}
        own = {key: x for key, x in vary.items() if key.split(".")[0] in model.model_fields}
        for values in itertools.product(*own.values()):
            if len(runs) * len(seeds) >= MOST_RUNS:
                raise OptionError(f"This sweep has over {MOST_RUNS:,} runs. Split it.")
            picked = dict(zip(own, values, strict=True))
            given = _over(fixed, picked)
            valid = validate(model, given, origins)
            typed = picked | valid.model_dump(mode="json")
            for key, x in given.items():  # classes and functions, in the form that reaches a worker
                if callable(x) or key in ("encoder", "wrappers"):
                    given[key] = getattr(valid, key)
            wanted = finding.backend_for(valid.encoder, asked)
            backend = (
                registry.backend_name(wanted)
                if wanted
                else registry.choose_backend(None, algorithm)
            )
            name = folder_name(algorithm, env, backend, *(f"{k}={shown(typed[k])}" for k in own))
            try:
                runs[name] = planner.job(
                    out / name, (algorithm, env, backend), in_file | given, episodes
                )
            except ZooError as error:
                grid.refused[str(out / name)], refusal = str(error), error
    if not runs:
        raise refusal
    if not planner.allow_env_change:
        planner.earlier.check_environments(runs.values())
    for seed, job in itertools.product(seeds, runs.values()):
        where, seeded = job.directory / f"seed{seed}", job.options | {"seed": seed}
        grid.jobs.append(replace(job, directory=where, options=seeded))
    return grid


def _over(fixed: dict[str, Any], picked: dict[str, Any]) -> dict[str, Any]:
    """Arguments of the environment or the encoder that are varied join those that are fixed."""
    given = fixed | {key: x for key, x in picked.items() if not key.startswith(ARGUMENTS)}
    for name in TABLES:
        tables = fixed.get(name, {}), picked.get(name, {})
        if all(isinstance(table, dict) for table in tables):
            given[name] = overlaid(overlaid(*tables), nested(part(picked, name)))
    return given


def _varied(vary: Any) -> dict[str, list[Any]]:
    if not isinstance(vary, Mapping):
        raise OptionError("vary must give a list of values for each option.")
    found: dict[str, list[Any]] = {}
    for key, values in vary.items():
        if (table := key.replace("-", "_")) in TABLES and isinstance(values, Mapping):
            found |= _varied(prefixed(table, dict(values)))
            continue
        if not isinstance(values, list | tuple) or not values:
            raise OptionError(f"vary needs a list of values for {key}, not {values!r}.")
        option, dot, argument = key.partition(".")
        name = option.replace("-", "_")
        name = SPELLINGS.get(name, name) + dot + argument
        # In an environment's argument, "none" stays a string.
        found[name] = list(values) if dot else [or_none(x) for x in values]
    return found


def _check_names(algorithms: list[str], given: list[str], origins: Mapping[str, str]) -> None:
    """Each option applies to the algorithms that have it, and at least one must."""
    known = {
        key for name in algorithms for key in registry.algorithm(name).options_type.model_fields
    }
    for name in given:
        with blaming(origins.get(name)):
            if name == "seed":
                raise OptionError("An experiment sets each run's seed. Use seeds and first_seed.")
            if name not in known:
                hint = suggest_option(
                    name, [*known, *PLURALS.values(), "seeds", "episodes", "vary"]
                )
                raise OptionError(f"{' or '.join(algorithms)} has no option {name!r}.{hint}")
