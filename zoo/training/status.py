"""The agent's read-only properties: its settings, progress and history."""

from typing import Any

from zoo.algorithms.base import Algorithm, OnPolicy
from zoo.seam import Array, Arrays, State
from zoo.settings.options import Options
from zoo.settings.plan import Plan
from zoo.training import run_length
from zoo.training.last_step import Step, last_step
from zoo.training.session import Session, Stage


def summary(plan: Plan, algorithm: Algorithm[Any]) -> str:
    """The one-line summary that is printed when training starts."""
    options, total = algorithm.options, run_length.default_length(plan)
    first, between = algorithm.update_times()
    updates = run_length.update_count(algorithm, total)
    each = round(algorithm.gradient_steps_per_step() * between)
    if isinstance(algorithm, OnPolicy):
        rhythm = f"rollouts of {options.n_envs:,} x {options.n_steps:,} = {between:,} steps"
    else:
        rhythm = f"an update every {between:,} from step {first:,}"
    preset = f"the preset for {plan.preset}" if plan.preset else "no preset"
    if options.preset == "sb3":
        preset = "Stable-Baselines3's defaults"
    if getattr(options, "her", False):
        preset += " and with hindsight replay"
    return (
        f"{plan.algorithm} on {plan.env_name}, with {preset}: {total:,} steps, "
        f"{rhythm}, {updates:,} update{'s' * (updates != 1)} of "
        f"{each:,} gradient step{'s' * (each != 1)}."
    )


class Status:
    def __init__(self, run: Session) -> None:
        self._run = run

    @property
    def options(self) -> Options:
        """Every option, as resolved. Some are None until the first `learn` decides them."""
        return self._run.plan.options

    @property
    def summary(self) -> str:
        """The preset, if any, and the rollout size and number of updates that the options give."""
        return summary(self._run.plan, self._run.policy.algorithm)

    @property
    def fingerprint(self) -> State:
        """A JSON summary of its environment, which is used to detect changes to it."""
        return self._run.envs.source().fingerprint()

    @property
    def steps(self) -> int:
        """Environment steps since the run began, including those before any resume."""
        return self._run.steps

    @property
    def requested_steps(self) -> int:
        """Where the next `learn` counts from: `steps`, minus any taken beyond those requested."""
        return self._run.steps - self._run.overshoot

    @property
    def steps_left(self) -> int:
        """The steps until total_steps, which `learn()` takes by default; 0 after an early stop."""
        if self.stopped:
            return 0
        return max(run_length.default_length(self._run.plan) - self.requested_steps, 0)

    @property
    def stopped(self) -> str | None:
        """Why `stop_at` or `stop_patience` has ended the run at this step, or None."""
        return self._run.stopped

    @property
    def origin(self) -> str | None:
        """Where its weights came from, if not from its own training alone."""
        return self._run.plan.origin

    @property
    def reward_threshold(self) -> float | None:
        """The return at which Gymnasium considers the environment solved, if it defines one."""
        return self._run.envs.source().facts.reward_threshold

    @property
    def episodes(self) -> Array:
        """One row of step, return, length for each finished training episode; read-only."""
        return self._run.history.episodes.rows()[:, :3]

    @property
    def episode_info(self) -> Arrays:
        """For each key of `log_info`, and is_success: its last value in each of `episodes`."""
        return self._run.history.episodes.after(3)

    @property
    def evaluations(self) -> Array:
        """One row of step, mean return, return std, mean length for each periodic evaluation."""
        return self._run.history.evaluations.rows()[:, :4]

    @property
    def evaluation_info(self) -> Arrays:
        """For each key of `log_info`, and success_rate: its mean in each of `evaluations`."""
        return self._run.history.evaluations.after(4)

    @property
    def last_step(self) -> Step | None:
        """For callbacks: obs, actions, rewards, terminated, truncated, next_obs and infos.

        Each has a row for each training environment. It is None until `learn` has taken a step.
        """
        return None if self._run.stage is Stage.POLICY else last_step(self._run.ready())

    @property
    def metrics(self) -> dict[str, float]:
        """The latest row of metrics.csv; empty before the first."""
        return self._run.history.metrics.latest()
