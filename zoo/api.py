"""The ways to get an agent."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from zoo.agent import Agent
from zoo.algorithms import registry
from zoo.algorithms.base import OffPolicy, OnPolicy
from zoo.envs.source import EnvLike
from zoo.envs.supply import Supply
from zoo.errors import OptionError, RunError, ZooWarning
from zoo.settings.config import PathLike, as_path
from zoo.settings.options import validate
from zoo.storage.checkpoint import Checkpoint, manifest_path
from zoo.training.off_policy import check_replay_fits
from zoo.training.on_policy import check_rollout_fits
from zoo.training.planning import Recipe, resolve
from zoo.training.session import Run

# What a loaded run may change and still be the same run.
ADJUSTABLE = (
    "device",
    "threads",
    "compile",
    "vec_env",
    "eval_freq",
    "eval_max_steps",
    "checkpoint_freq",
)


def make(
    algorithm: str | None = None,
    env: EnvLike | None = None,
    backend: str | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    eval_env: EnvLike | None = None,
    **options: Any,
) -> Agent:
    """A new agent. With `out`, `learn` keeps logs and checkpoints in that run directory.

    `env` is a Gymnasium id, `module:Id`, `module:Class`, a function that makes an environment, or
    an instance. `config` is a TOML file of options, which may also name the first three arguments.
    """
    recipe, source = resolve(algorithm, env, backend, config, options)
    supply = Supply(recipe, env, recipe.options.wrappers, eval_env)
    supply.source = source
    run = Run(recipe, supply)
    if isinstance(run.policy.algorithm, OffPolicy):
        check_replay_fits(run.policy, run.policy.algorithm)
    elif isinstance(run.policy.algorithm, OnPolicy):
        check_rollout_fits(run.policy.algorithm)
    if recipe.options.device == "cuda":
        run.learner  # noqa: B018  (refuse an absent device now)
    return _agent(run, out)


def load(
    path: PathLike,
    backend: str | None = None,
    *,
    env: EnvLike | None = None,
    wrappers: Sequence[str] | None = None,
    eval_env: EnvLike | None = None,
    best: bool = False,
    out: PathLike | None = None,
    **options: Any,
) -> Agent:
    """The agent in a run directory, in either backend. `learn` continues it exactly.

    The replay is not read until then, and nothing that the checkpoint names is ever imported: pass
    `env` unless it was a registered id, and any `wrappers`. `best` takes the weights of the best
    evaluation, which makes it a run of its own. With `out=path`, `learn` goes on writing there.
    """
    saved = Checkpoint(as_path(path, "A run"))
    with _understood(saved):
        recipe = Recipe.from_json(saved.header["recipe"])
    trained_with = recipe.options.wrappers
    usable = [name for name in registry.BACKENDS if registry.installed(name)]
    if backend is not None or (usable and recipe.backend not in usable):
        trained_on, recipe.backend = recipe.backend, registry.choose_backend(backend or usable[0])
        if recipe.backend != trained_on:
            recipe.settle(compile=None)  # it costs and repays differently there
    if fixed := [name for name in options if name not in ADJUSTABLE]:
        raise OptionError(f"A saved run cannot change {fixed[0]}; only {', '.join(ADJUSTABLE)}.")
    given = {} if wrappers is None else {"wrappers": wrappers}
    recipe.options = validate(type(recipe.options), dict(recipe.options) | options | given)

    supply = Supply(recipe, env, None if wrappers is None else recipe.options.wrappers, eval_env)
    if recipe.options.wrappers != trained_with:
        message = f"The run was trained with the wrappers {list(trained_with)}, not these."
        warnings.warn(message, ZooWarning, stacklevel=2)
    with _understood(saved):
        run = Run(recipe, supply, saved)
    if best:
        if run.best is None:
            raise RunError(
                f"{path} has no best policy, since it was never evaluated (see eval_freq)."
            )
        run.policy.load(run.best["weights"])
        recipe.fork()
    return _agent(run, out)


@contextmanager
def _understood(saved: Checkpoint) -> Iterator[None]:
    """Checksums catch damage, but not a manifest that some other program wrote."""
    try:
        yield
    except (KeyError, TypeError, ValueError, OptionError) as error:
        raise RunError(
            f"{manifest_path(saved.run)} is not as this version writes it "
            f"({type(error).__name__}: {error}). Restore it from a copy, or upgrade parity-zoo."
        ) from error


def _agent(run: Run, out: PathLike | None) -> Agent:
    agent = Agent(run)
    if out is not None:
        agent.record_to(out)
    return agent
