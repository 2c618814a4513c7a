"""The object that users hold: learn, predict, evaluate, save."""

import numbers
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np

from zoo.algorithms.exploration import uniform_action
from zoo.envs.making import Env
from zoo.envs.source import EnvLike
from zoo.envs.supply import trust_flags
from zoo.errors import OptionError, suggest
from zoo.export.video import recording, render_without_a_screen
from zoo.seam import Array, Arrays, Learner
from zoo.settings import presets
from zoo.settings.config import PathLike, as_path
from zoo.settings.options import Options
from zoo.settings.streams import stream
from zoo.specs import distributions
from zoo.storage.directory import RunDirectory
from zoo.storage.history import History
from zoo.system.extras import needs
from zoo.system.files import writing, written_whole
from zoo.training.evaluation import Evaluation, global_random_state_kept, play
from zoo.training.learning import Callback, Training
from zoo.training.session import Run


def whole_number(name: str, value: Any, least: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or value % 1 != 0
        or value < least
    ):
        raise OptionError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


class Agent:
    """Made by `zoo.make` or `zoo.load`. Only `learn` and `learner` need a framework."""

    def __init__(self, run: Run) -> None:
        self._run, self._policy = run, run.policy
        self._rng = stream(run.recipe.options.seed, "predict")
        self.algorithm, self.backend = run.recipe.algorithm, run.recipe.backend
        self.env_name = run.recipe.env_name
        self.observation_space = run.recipe.observation_space
        self.action_space = run.recipe.action_space

    @property
    def options(self) -> Options:
        """Every option, as resolved. Some are None until the first `learn` settles them."""
        return self._run.recipe.options

    @property
    def steps(self) -> int:
        """Environment steps in the run's whole life."""
        return self._run.steps

    @property
    def requested_steps(self) -> int:
        """Where the next `learn` counts from: `steps`, less the last call's excess."""
        return self._run.steps - self._run.overshoot

    @property
    def steps_left(self) -> int:
        """To the end of total_steps: what `learn()` takes by default."""
        total = self.options.total_steps or self._run.recipe.least_steps or presets.DEFAULT_STEPS
        return max(total - self.requested_steps, 0)

    @property
    def learner(self) -> Learner:
        """The backend's learner; its `model` is the real nn.Module or keras.Model."""
        return self._run.learner

    @property
    def reward_threshold(self) -> float | None:
        """The return at which Gymnasium calls the environment solved, if it names one."""
        return getattr(self._run.supply.source.given.unwrapped.spec, "reward_threshold", None)

    @property
    def _history(self) -> History:
        run = self._run
        return run.saved.history() if run.saved and "loop" not in vars(run) else run.loop.history

    @property
    def episodes(self) -> Array:
        """One row of step, return, length for each finished training episode."""
        return self._history.episodes.rows()

    @property
    def metrics(self) -> dict[str, float]:
        """The latest row of metrics.csv; empty before the first."""
        table = self._history.metrics
        return (
            dict(zip(table.columns, table.rows(len(table) - 1)[0].tolist(), strict=True))
            if table
            else {}
        )

    def learn(
        self,
        steps: int | None = None,
        callback: Callback | Sequence[Callback] | None = None,
        progress: bool = False,
    ) -> Self:
        """Take that many more environment steps; by default, all that are left of total_steps.

        Each callback gets the agent after every step of the environments, and stops the call by
        returning False. Steps come n_envs at a time; any excess counts towards the next call.
        """
        run = self._run
        if steps is None:
            steps = self.steps_left
        steps = whole_number("steps", steps, 0)
        if callback is None:
            callback = []
        callbacks = callback if isinstance(callback, Sequence) else [callback]
        if not all(map(callable, callbacks)):
            raise OptionError(f"callback must be a function or a list of them, not {callback!r}.")
        if run.learning:
            raise OptionError("A callback cannot call learn: that call is still running.")
        if steps:
            Training(self, run, steps)(callbacks, progress)
        return self

    def _actor(self, deterministic: bool, rng: np.random.Generator) -> Callable[[Arrays], Arrays]:
        if not isinstance(deterministic, bool | np.bool_):
            raise OptionError(
                f"deterministic must be True or False, not {deterministic!r}. "
                "Pass other arguments, such as action_mask, by name."
            )
        policy, algorithm = self._policy, self._policy.algorithm
        weights = policy.current(algorithm.acting_weights)

        def act(obs: Arrays) -> Arrays:
            outputs = policy.infer_with(weights, obs)
            return (
                algorithm.greedy(outputs) if deterministic else algorithm.sample(outputs, obs, rng)
            )

        return act

    def predict(self, obs: Any, deterministic: bool = True, action_mask: Any = None) -> Any:
        """An action inside the action space, or a batch of them for a batch of observations."""
        encoded, batched = self._policy.from_user(obs, action_mask)
        action = self._actor(deterministic, self._rng)(encoded)
        return (
            self._policy.actions.batched(action)
            if batched
            else self._policy.actions.for_each(action)[0]
        )

    def value(self, obs: Any, action_mask: Any = None) -> Any:
        """The state's value in the environment's reward units: a float, or an array for a batch.

        Scaling and normalisation are undone. `reward_shift` and `reward_clip` are not.
        """
        policy = self._policy
        encoded, batched = policy.from_user(obs, action_mask)
        values = policy.value_with(policy.current(list(policy.algorithm.weight_shapes)), encoded)
        return values if batched else float(values[0])

    def outputs(self, obs: Any, action_mask: Any = None) -> dict[str, Any]:
        """What the network thinks, for one observation or a batch.

        "probabilities" (VPG, PPO) and "q" (Branching DQN, in reward units; -inf where masked) are
        lists with an array for each branch. "mean" and "std" are flat, in the environment's units.
        """
        policy, branches = self._policy, self._policy.actions.branches
        encoded, batched = policy.from_user(obs, action_mask)
        raw = policy.infer_with(policy.current(policy.algorithm.acting_weights), encoded)
        rows = slice(None) if batched else 0
        found: dict[str, Any] = {}
        if "logits" in raw:
            logits = distributions.split(raw["logits"], branches)
            found["probabilities"] = [np.exp(distributions.log_softmax(x))[rows] for x in logits]
        if "q" in raw:
            found["q"] = [
                q[rows] * policy.reward_unit() for q in distributions.split(raw["q"], branches)
            ]
        if "mean" in raw:
            centre, radius = policy.actions.affine()
            found["mean"] = (centre + radius * raw["mean"])[rows]
            if "std" in raw:
                found["std"] = (radius * raw["std"])[rows]
        return found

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
    ) -> Evaluation:
        """Play whole episodes, seeded seed, seed + 1, ... This never changes training.

        `watch` is given the environment after each reset and step. `video` is an .mp4 or .gif
        file to record the episodes in. `uniform` plays at random instead, for a baseline.
        """
        episodes = whole_number("episodes", episodes, 1)
        if seed is None:
            seed = int(stream(self.options.seed, "evaluation").integers(2**31))
        seed = whole_number("seed", seed, 0)
        if max_steps is not None:
            max_steps = whole_number("max_steps", max_steps, 1)
        if env is None:
            self._run.free_the_environment()
        watchers = [watch] if watch else []

        def show(played: Env) -> None:
            for watcher in watchers:
                watcher(played)

        with global_random_state_kept(), ExitStack() as stack:
            if video is not None:
                render_without_a_screen()
                watchers.append(stack.enter_context(recording(as_path(video, "A video"))))
            played, cap = stack.enter_context(self._run.supply.lent(env, video is not None))
            cap = max_steps or self.options.eval_max_steps or cap
            rng, encode = stream(seed, "actions"), self._policy.encode
            act = self._actor(deterministic, rng)
            if uniform:
                act = partial(uniform_action, self._policy.algorithm.shapes, rng=rng)
            seeds = list(range(seed, seed + episodes))
            return play(played, self._policy.reader, lambda raw: act(encode(raw)), seeds, cap, show)

    def weights(self) -> Arrays:
        """Copies of the weights, target weights and normalisers: the same in both backends."""
        return self._policy.export()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Take all that `weights()` gives. Optimiser moments and replay stay as they are."""
        own, given = self.weights(), {name: np.asarray(value) for name, value in weights.items()}
        for name in [*given, *own]:
            if name not in own:
                raise OptionError(f"The agent has no weight {name!r}.{suggest(name, own)}")
            if name not in given:
                raise OptionError(
                    f"{name!r} is missing. To change some, pass agent.weights() | changes."
                )
            if given[name].shape != own[name].shape:
                raise OptionError(f"{name!r} has shape {given[name].shape}, not {own[name].shape}.")
            if given[name].dtype.kind not in "iuf" or not np.isfinite(given[name]).all():
                raise OptionError(f"{name!r} must hold finite numbers.")
        self._policy.load(given)

    def record_to(self, path: PathLike) -> None:
        """From now on, `learn` keeps logs and checkpoints in this run directory."""
        directory = RunDirectory(path, self._run.recipe, self._run.ancestors)
        directory.check_may_write(self.steps)
        self._run.directory = directory

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a run directory. Only `overwrite` replaces a save that this agent is not from."""
        run = self._run
        directory = RunDirectory(path, run.recipe, run.ancestors)
        if run.directory and run.directory.path.resolve() == directory.path.resolve():
            directory = run.directory
        with directory.held(run.steps, overwrite):
            run.save(directory)
            directory.draw(run.loop.history)

    def export(self, path: PathLike) -> None:
        """Write `predict` as an ONNX model, from raw observations to the environment's actions."""
        file = as_path(path, "A model")
        needs("onnx", "onnx")
        from zoo.export.model import onnx_model

        with written_whole(file, ".onnx") as unfinished, writing(file):
            unfinished.write_bytes(onnx_model(self._policy, self._run.recipe))

    def command(self, verb: str, path: PathLike) -> str:
        """The `zoo resume` or `zoo eval` command for this run, once it is saved at `path`."""
        return shlex.join(["zoo", verb, str(path), *trust_flags(self._run.recipe)])

    def close(self) -> None:
        """Close the environments and any subprocesses. A later `learn` makes them again."""
        if self._run.learning:
            raise OptionError("A callback cannot close the agent. Return False to stop learning.")
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent {self.algorithm} on {self.env_name}, {self.backend}, {self.steps:,} steps>"
