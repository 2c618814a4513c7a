"""The user-facing `Agent`: learn, predict, evaluate, save."""

import inspect
import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Never, NoReturn, Self

from zoo.envs.making import Env
from zoo.envs.source import EnvLike
from zoo.envs.trust import trust_flags
from zoo.errors import OptionError, ZooWarning
from zoo.export import formats
from zoo.export.video import recording, render_without_a_screen
from zoo.seam import Arrays, Learner
from zoo.settings.arguments import nested
from zoo.settings.config import PathLike, as_path
from zoo.settings.options import whole_number
from zoo.settings.sb3_names import refuse_arguments
from zoo.settings.streams import stream
from zoo.storage.directory import RunDirectory
from zoo.training import acting, evaluation, learning, run_length, saving, starting
from zoo.training.copies import Copies
from zoo.training.episode_actor import EpisodeActor
from zoo.training.evaluation import Evaluation
from zoo.training.session import Session, Stage
from zoo.training.status import Status

Callback = Callable[["Agent"], Any]


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    except ValueError:  # some built-in functions have no signature
        pass
    return True


class Agent(Status):
    """Made by `zoo.make` or `zoo.load`. Only `learn`, `learner` and `encoder` need a framework."""

    def __init__(self, run: Session) -> None:
        super().__init__(run)
        self._policy = run.policy
        self._rng = stream(run.plan.options.seed, "predict")
        self.algorithm, self.backend = run.plan.algorithm, run.plan.backend
        self.env_name = run.plan.env_name
        self.observation_space = run.policy.observations.space
        self.action_space = run.policy.actions.space

    @property
    def learner(self) -> Learner:
        """The backend's learner; its `model` takes encoded observations, unlike `to_torch()`'s."""
        return self._run.hand_out_learner()

    @property
    def envs(self) -> Copies:
        """The training environments: call(name, *args), get_attr(name), set_attr(name, value)."""
        return Copies(self._run)

    def log(self, name: str, value: float) -> None:
        """Record a number of your own, usually from a callback, in logged.csv and TensorBoard.

        Each row holds the mean of the values that were logged under that name over log_freq steps.
        """
        learning.log(self._run, name, value)

    def learn(
        self,
        steps: int | None = None,
        callback: Callback | Sequence[Callback] | None = None,
        progress: bool = False,
        **unknown: Never,
    ) -> Self:
        """Train for `steps` more environment steps; by default, until total_steps.

        Each callback is called with the agent after every step of the environments, and can stop
        training by returning False. Steps are taken n_envs at a time; any excess counts towards the
        next call. Going past total_steps extends the run. If you call this in a loop, set
        total_steps to the sum of the calls, so that schedules and evaluations span them all.
        """
        refuse_arguments("learn", unknown)
        run = self._run
        if steps is None and not (steps := self.steps_left):
            done = f"stopped, since {run.stopped}" if run.stopped else "has reached its end"
            message = (
                f"At step {self.steps:,} this run {done}, so learn() has nothing left to do. "
                "To train it further, pass the number of steps: agent.learn(10_000)."
            )
            warnings.warn(message, ZooWarning, stacklevel=2)
        steps = whole_number("steps", steps, 0)
        if callback is None:
            callback = []
        callbacks = callback if isinstance(callback, Sequence) else [callback]
        for each in callbacks:
            if not _takes_one_argument(each):
                raise OptionError(
                    "callback must be a function or a list of them, each taking the agent alone, "
                    f"not {each!r}. In place of Stable-Baselines3's locals and BaseCallback, "
                    "write callback(agent) and read agent.last_step, agent.steps and agent.metrics."
                )
        if run.stage is Stage.LEARNING:
            raise OptionError("A callback cannot call learn: that call is still running.")
        if steps:
            bound = [partial(each, self) for each in callbacks]
            learning.learn(run, self.requested_steps + steps, bound, progress)
        return self

    def check_plan(self) -> None:
        """Raise an error, as `learn` would, if the run is too short to take a gradient step."""
        run_length.check_has_update(
            self._policy.algorithm, run_length.default_length(self._run.plan)
        )

    def predict(
        self, obs: Any, deterministic: bool = True, action_mask: Any = None, **unknown: Never
    ) -> Any:
        """An action inside the action space, or a batch of them for a batch of observations.

        A policy that was trained with action masks needs `action_mask`. A recurrent policy (the
        `memory` option) raises an error: use `actor` instead.
        """
        refuse_arguments("predict", unknown)
        policy = self._policy
        acting.check_has_no_memory(policy, "predict")
        act = acting.policy_actor(policy, deterministic, self._rng)
        encoded, batched = policy.from_user(obs, action_mask)
        acting.check_has_mask(policy, action_mask)
        action, _ = act(encoded, {})
        return policy.actions.batched(action) if batched else policy.actions.for_each(action)[0]

    def actor(self, deterministic: bool = True, n_envs: int | None = None) -> EpisodeActor:
        """A function for your own loop, which keeps the memory and the frame stack between calls.

        Call `act.reset()` at each episode's start, and `act(obs, action_mask=None)` at each step.
        With `n_envs` it takes batches of that size, and `act.reset(flags)` resets the environments
        whose next observation starts an episode.
        """
        if n_envs is not None:
            n_envs = whole_number("n_envs", n_envs, 1)
        return EpisodeActor(self._policy, deterministic, self._rng, n_envs)

    def value(self, obs: Any, action_mask: Any = None) -> Any:
        """The state's value in the environment's reward units: a float, or an array for a batch.

        Scaling and normalisation are undone. `reward_shift` and `reward_clip` are not.
        """
        policy = self._policy
        acting.check_has_no_memory(policy, "value")
        encoded, batched = policy.from_user(obs, action_mask)
        values = policy.value(encoded)
        return values if batched else float(values[0])

    def outputs(self, obs: Any, action_mask: Any = None) -> dict[str, Any]:
        """The network's outputs, for one observation or a batch.

        "probabilities" (VPG, PPO) and "q" (Branching DQN, in reward units; -inf where masked) are
        lists with an array for each branch. "mean" and "std" are flat, in the environment's units.
        """
        acting.check_has_no_memory(self._policy, "outputs")
        return acting.interpreted(self._policy, *self._policy.from_user(obs, action_mask))

    def evaluate(
        self,
        episodes: int = 10,
        deterministic: bool = True,
        seed: int | None = None,
        env: EnvLike | None = None,
        max_steps: int | None = None,
        watch: Callable[[Env], None] | None = None,
        video: PathLike | None = None,
        uniform: bool = False,
        env_kwargs: Mapping[str, Any] | None = None,
    ) -> Evaluation:
        """Run whole episodes, with seeds seed, seed + 1, ... This never affects training.

        `watch` is called with the environment after each reset and step. `video` is an .mp4 or .gif
        file to record the episodes in. `uniform` takes random actions instead, for a baseline.
        `env_kwargs` change only the arguments, or entries of a dict argument, that they name.
        """
        episodes = whole_number("episodes", episodes, 1)
        if seed is None:
            seed = int(stream(self.options.seed, "evaluation").integers(2**31))
        seed = whole_number("seed", seed, 0)
        if max_steps is not None:
            max_steps = whole_number("max_steps", max_steps, 1)
        if not isinstance(env_kwargs, Mapping | None):
            raise OptionError(f"env_kwargs must be a dict of arguments, not {env_kwargs!r}.")
        if watch is not None and not _takes_one_argument(watch):
            raise OptionError(f"watch must be a function of the environment alone, not {watch!r}.")
        env_kwargs = nested(env_kwargs or {})
        rng, watchers = stream(seed, "actions"), [watch] if watch else []
        actor = acting.policy_actor(self._policy, deterministic, rng)
        if uniform:
            actor = acting.uniform_actor(self._policy, rng)
        with ExitStack() as stack:
            if video is not None:
                render_without_a_screen()
                watchers.append(stack.enter_context(recording(as_path(video, "A video"))))
            seeds, drawn = range(seed, seed + episodes), video is not None
            together = deterministic and not uniform  # such an actor draws no random numbers
            return evaluation.evaluate(
                self._run, actor, seeds, env, max_steps, watchers, drawn, together, env_kwargs
            )

    def weights(self) -> Arrays:
        """Copies of the weights, target weights and normalisers: the same in both backends."""
        return self._policy.export()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Load a dictionary from `weights()`. Optimiser state and the replay buffer are unchanged.

        Weights from a different encoder class are matched to this one's by order and shape.
        """
        self._policy.load(starting.checked(self._policy, weights))
        self._run.plan = replace(self._run.plan, origin="set_weights")

    def record_to(self, path: PathLike) -> None:
        """From now on, `learn` keeps logs and checkpoints in this run directory."""
        directory = RunDirectory(path, self._run.plan.id, self._run.ancestors)
        directory.check_may_write(self.steps)
        self._run.directory = directory

    def save(self, path: PathLike, overwrite: bool = False, policy_only: bool = False) -> None:
        """Write a run directory. Replacing another agent's save needs `overwrite`.

        `policy_only` is for sharing. It leaves out the replay buffer, the episodes in progress, the
        logs, and the paths and arguments of the environment and the encoder. Such a policy can act,
        but its run cannot be resumed.
        """
        save = saving.save_policy if policy_only else saving.save_run
        save(self._run, path, overwrite)

    def export(self, path: PathLike, format: str | None = None) -> None:
        """Write `predict` as a model, from raw observations to the environment's actions.

        `format` is onnx, pt2, keras, savedmodel (a folder) or tflite; by default, the file
        suffix decides.
        """
        formats.export(self._policy, self._run.plan, as_path(path, "A model"), format)

    def to_torch(self) -> Any:
        """A new nn.Module that computes what `predict` does, whichever backend trained it."""
        return formats.native_model(self._policy, self._run.plan, "torch")

    def to_keras(self) -> Any:
        """A new keras.Model that computes what `predict` does, whichever backend trained it."""
        return formats.native_model(self._policy, self._run.plan, "tensorflow")

    def command(self, verb: str, path: PathLike) -> str:
        """The `zoo resume` or `zoo eval` command for this run, once it is saved at `path`."""
        plan, env = self._run.plan, self._run.envs.given.env
        if plan.env_id is None and isinstance(env, str):  # it was trained on an object, now named
            plan = replace(plan, env_id=env)
        return shlex.join(["zoo", verb, str(path), *trust_flags(plan)])

    def close(self) -> None:
        """Close the environments and any subprocesses. A later `learn` makes them again."""
        if self._run.stage is Stage.LEARNING:
            raise OptionError("A callback cannot close the agent. Return False to stop learning.")
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise OptionError(
            "An agent cannot be copied or pickled, since it holds environments and compiled code. "
            "For an independent one, use agent.save(path) and zoo.load(path)."
        )

    def __repr__(self) -> str:
        return f"<Agent {self.algorithm} on {self.env_name}, {self.backend}, {self.steps:,} steps>"
