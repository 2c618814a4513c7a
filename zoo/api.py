"""`make` and `load`, which create an agent or restore a saved one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from zoo.agent import Agent
from zoo.algorithms import registry
from zoo.envs import trust
from zoo.envs.environments import Environments, Given
from zoo.envs.source import EnvLike
from zoo.errors import OptionError, RunError
from zoo.settings.config import PathLike, as_path
from zoo.settings.options import Options, validate
from zoo.settings.plan import Plan
from zoo.storage.checkpoint import Checkpoint, manifest_path
from zoo.training import planning, sizes, starting, steering
from zoo.training.policy import Policy
from zoo.training.session import Session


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
    an instance. The option `encoder` is your own nn.Module or keras.Layer class.
    `config` is a TOML file of options, which may also name the first three arguments, or an
    RL Zoo YAML file.
    """
    if isinstance(options.get("init_from"), Agent):
        raise OptionError("init_from takes a run directory. Write one with agent.save(path).")
    plan, source = planning.resolve(algorithm, env, backend, config, options)
    envs = Environments(plan, Given(env, plan.options.wrappers, eval_env), source)
    try:
        steering.check(plan)
        if plan.options.init_from is None:
            policy, statistics = Policy(plan), None
        else:
            plan, policy, statistics = starting.from_run(plan)
        sizes.check_fits(policy, source)
        run = Session(plan, policy, envs, environment=statistics)
        if plan.options.device == "cuda":
            run.learner()  # fail early if there is no GPU
        return _agent(run, out)
    except BaseException:
        envs.close()
        raise


def load(
    path: PathLike,
    backend: str | None = None,
    *,
    env: EnvLike | None = None,
    wrappers: Sequence[str] | None = None,
    eval_env: EnvLike | None = None,
    algorithm: str | None = None,
    encoder: Any = None,
    encoder_kwargs: dict[str, Any] | None = None,
    allow_env_change: bool = False,
    best: bool = False,
    out: PathLike | None = None,
    **options: Any,
) -> Agent:
    """Load the agent in a run directory, in either backend. `learn` resumes it exactly.

    Nothing that the checkpoint names is ever imported: pass `env` unless it was a registered id,
    any `wrappers`, and `algorithm` and `encoder` if they are your own. `encoder_kwargs` default to
    the saved ones. An environment other than the one that the run was trained on raises an error,
    unless you pass `allow_env_change`.
    `best` loads the weights from the best evaluation; training them further starts a new run. With
    `out=path`, `learn` keeps logs and checkpoints there. The replay buffer is not read until
    `learn`.
    """
    saved = Checkpoint(as_path(path, "A run"))
    with _understood(saved):
        recipe = saved.header["recipe"]
        name = registry.algorithm_name(recipe["algorithm"])
        # The algorithm's own options cannot be read until its module is trusted.
        code = {key: x for key, x in recipe["options"].items() if key in ("encoder", "wrappers")}
        outline = Plan.from_json(recipe | {"options": code}, Options)
    flags = trust.algorithm_flags(name) if algorithm is None else []
    flags += trust.encoder_flags(outline) if encoder is None else []
    if flags:  # list every missing flag in one error
        playing = trust.env_flags(outline) if env is None else []
        playing += trust.wrapper_flags(outline) if wrappers is None else []
        raise trust.Untrusted(flags + playing)
    if algorithm is not None:
        name, trained_by = registry.algorithm_name(algorithm), name
        if name.rpartition(":")[2] != trained_by.rpartition(":")[2]:
            raise OptionError(f"{path} was trained by {trained_by}, not by {name}.")
        registry.algorithm(name)  # import it here, so a failure is not blamed on the checkpoint
    with _understood(saved):
        plan = planning.stored(recipe | {"algorithm": name})
    plan = planning.resumed(planning.with_encoder(plan, encoder, encoder_kwargs), backend, options)
    if wrappers is not None:
        wrappers = validate(Options, {"wrappers": wrappers}).wrappers
    envs = Environments(plan, Given(env, wrappers, eval_env, allow_env_change))
    steering.check(plan)
    with _understood(saved, sound=OptionError if encoder else ()):
        run = Session(plan, Policy(plan), envs, saved)
    if best:
        run.take_best()
    return _agent(run, out)


@contextmanager
def _understood(saved: Checkpoint, sound: Any = ()) -> Iterator[None]:
    """Report errors from interpreting a manifest as a RunError.

    Checksums catch corruption, but not a manifest that another program wrote. Exceptions of type
    `sound` are caused by the user's arguments, and pass through unchanged.
    """
    try:
        yield
    except sound:
        raise
    except (KeyError, TypeError, ValueError, OptionError) as error:
        raise RunError(
            f"{manifest_path(saved.run)} is not in the format that this version expects "
            f"({type(error).__name__}: {error}). Restore it from a copy, or upgrade parity-zoo."
        ) from error


def _agent(run: Session, out: PathLike | None) -> Agent:
    agent = Agent(run)
    if out is not None:
        agent.record_to(out)
    return agent
