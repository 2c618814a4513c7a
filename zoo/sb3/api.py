"""From a trained Stable-Baselines3 model to an agent."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

from zoo.agent import Agent
from zoo.algorithms import registry
from zoo.envs import fingerprint
from zoo.envs.environments import UNSEEN, Environments, Given
from zoo.envs.spaces import tree
from zoo.envs.wrapping import stacked_space
from zoo.errors import EnvError, OptionError, SpaceError
from zoo.sb3 import settings
from zoo.sb3.inputs import Inputs
from zoo.sb3.pipeline import Pipeline, as_given, as_registered, is_a
from zoo.sb3.weights import Converter
from zoo.settings.arguments import overlaid
from zoo.settings.config import PathLike
from zoo.settings.options import validate
from zoo.settings.plan import Plan
from zoo.settings.sb3 import defaults
from zoo.settings.sb3.translation import Translation
from zoo.training import planning, starting, steering
from zoo.training.own import finding
from zoo.training.policy import Policy
from zoo.training.session import Session
from zoo.training.translating import in_our_terms

EXAMPLES = 16
TOLERANCE = 1e-2  # of an action; a GPU's convolutions keep only three digits


def from_sb3(
    model: Any,
    env: Any = None,
    backend: str | None = None,
    *,
    out: PathLike | None = None,
    eval_env: Any = None,
    **options: Any,
) -> Agent:
    """An agent that acts as a trained PPO, MaskablePPO, A2C, TD3, SAC or DQN model does.

    The model's VecNormalize, VecFrameStack and VecTransposeImage become part of the agent, which
    takes the environment's own observations. For a model that was loaded without them, pass the
    wrapped VecEnv, or just the VecNormalize, as `env`. Any other `env` is the one to
    evaluate and train on, as in `zoo.make`. `options` override the model's settings.
    """
    if other := options.keys() & {"encoder", "init_from", "config", "preset", "memory"}:
        raise OptionError(f"from_sb3 takes the networks from the model, so leave out {min(other)}.")
    theirs = settings.class_name(model)
    name = settings.ALGORITHMS[theirs]
    options |= settings.own_extractor(model)
    translation = Translation(name, options)
    vec_env, env = (env, None) if is_a(env, "VecEnv") else (model.get_env(), env)
    pipeline = Pipeline.of(vec_env, translation)
    settings.translate(model, pipeline, translation)
    translation.check(f"This {theirs} model", "So it cannot be converted as it is.")
    carried = translation.options
    if env is None and pipeline.envs:
        carried |= {"atari": False, "n_envs": len(pipeline.envs)}
        if registered := as_registered(pipeline.envs):
            env = registered[0]
            options = options | {
                "env_kwargs": overlaid(registered[1], options.get("env_kwargs", {}))
            }
    if env is None:
        plan, envs = _unopened(name, backend, model, pipeline, carried | options, eval_env)
    else:
        if not isinstance(env, str | type) and not callable(env):
            del carried["n_envs"]  # use the number of instances given
        plan, source = planning.resolve(name, env, backend, None, carried | options)
        envs = Environments(plan, Given(env, plan.options.wrappers, eval_env), source)
    try:
        steering.check(plan)
        plan = replace(
            plan, origin=f"a Stable-Baselines3 {theirs}, at step {model.num_timesteps:,}"
        )
        agent = Agent(Session(plan, _policy(model, plan, pipeline), envs))
        if out is not None:
            agent.record_to(out)
        return agent
    except BaseException:
        envs.close()
        raise


def _unopened(
    name: str,
    backend: str | None,
    model: Any,
    pipeline: Pipeline,
    given: dict[str, Any],
    eval_env: Any,
) -> tuple[Plan, Environments]:
    """Build the plan without touching the model's environments until the agent needs one."""
    given, _ = in_our_terms(name, None, given, {})
    if given.get("wrappers") or given.get("env_kwargs") or given.get("atari"):
        raise OptionError("To change the environment, pass its id or class as env too.")
    space = pipeline.space or model.observation_space
    preset = defaults.preset(name, False, isinstance(space, spaces.Dict), given)
    options = validate(registry.algorithm(name).options_type, preset | given | {"atari": False})
    if options.frame_stack > 1:
        space = stacked_space(space, options.frame_stack)
    env, env_name, task = _no_environment, UNSEEN, None
    if pipeline.envs:
        env = as_given(pipeline.envs[: options.n_envs])
        env_name = type(pipeline.envs[0].unwrapped).__name__
        task = fingerprint.outline(pipeline.envs[0], fingerprint.arguments(pipeline.envs[0]))
        if options.frame_stack > 1:  # applying it now would reset the model's environment
            task["wrappers"].insert(0, FrameStackObservation.__name__)
    plan = Plan(
        name,
        registry.choose_backend(finding.backend_for(options.encoder, backend), name),
        None,
        env_name,
        tree.to_json(space),
        tree.to_json(model.action_space),
        options.action_masks,
        options,
        None,
    )
    # The fingerprint is for whoever loads the agent. These instances need no check.
    return replace(plan, fingerprint=task), Environments(plan, Given(env, (), eval_env))


def _no_environment() -> NoReturn:
    raise EnvError(
        "The model had no environment in this process. Pass one as env to zoo.from_sb3, or to "
        "zoo.load once the agent is saved."
    )


def _policy(model: Any, plan: Plan, pipeline: Pipeline) -> Policy:
    policy = Policy(plan)
    if (record := policy.encoder_record) and any(record["shared_axes"].values()):
        apart: dict[str, list[int]] = {key: [] for key in record["shared_axes"]}
        policy = Policy(replace(plan, encoder=record | {"shared_axes": apart}))  # as VecNormalize
    space = policy.actions.space
    if space != model.action_space:
        raise SpaceError(f"The model acts in {model.action_space}, but the environment in {space}.")
    if np.any(getattr(space, "start", 0)):
        raise SpaceError(f"Stable-Baselines3 ignores the start of {space}. Make it 0.")
    inputs = Inputs(policy, model.observation_space, pipeline)
    weights = Converter(model, policy, inputs).convert(plan.algorithm)
    shapes = policy.algorithm.model.state_shapes()
    policy.stored = {name: np.zeros(shapes[name]) for name in policy.names}
    policy.load(starting.checked(policy, weights))
    _check_acts_alike(model, policy, inputs)
    return policy


def _check_acts_alike(model: Any, policy: Policy, inputs: Inputs) -> None:
    """Check the actions match: the model's layers may have been replaced, or options overridden."""
    raw, theirs = inputs.examples(EXAMPLES)
    if "mask" in raw:
        raw["mask"][...] = True
    action = policy.algorithm.greedy(policy.network()(policy.encode(raw)))
    found, expected = policy.actions.batched(action), model.predict(theirs, deterministic=True)[0]
    alike = np.isclose(found, expected, rtol=TOLERANCE * (found.dtype.kind == "f"), atol=TOLERANCE)
    if (~alike).reshape(EXAMPLES, -1).any(axis=1).sum() > 1:  # rounding may break a tie
        raise OptionError(
            "The agent would not act as the model does. Either the model's layers were changed "
            "after it was made, or an option that you passed changes the network."
        )
