"""One call of `learn`: step the loop and, between steps, evaluate, log and save."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from zoo.errors import RunError, ZooError, ZooWarning
from zoo.settings.schedules import crossed
from zoo.settings.streams import stream
from zoo.system.machine import one_numpy_thread
from zoo.system.progress import ProgressDisplay
from zoo.system.signals import deferred_signals
from zoo.system.tables import number
from zoo.training.evaluation import global_random_state_kept
from zoo.training.session import Run

if TYPE_CHECKING:
    from zoo.agent import Agent

Callback = Callable[["Agent"], Any]
SECONDS_BETWEEN_REPORTS = 0.25
SECONDS_BETWEEN_CHECKPOINTS = 60.0
CHECKPOINT_SHARE = 0.02  # of the run's time, at most; slow saves are spaced further apart


class Training:
    def __init__(self, agent: Agent, run: Run, steps: int) -> None:
        self.agent, self.run, self.steps = agent, run, steps
        self.directory, self.goal = run.directory, agent.requested_steps + steps
        self.display: ProgressDisplay | None = None

    def __call__(self, callbacks: Sequence[Callback], progress: bool) -> None:
        run = self.run
        with ExitStack() as stack:
            if self.directory:
                stack.enter_context(self.directory.held(run.steps))
            self._prepare()
            # Acting is many tiny products; the backend has threads of its own.
            stack.enter_context(one_numpy_thread())
            caught = stack.enter_context(deferred_signals())
            self._prepare_environments()
            stack.callback(setattr, run, "learning", False)
            run.learning, run.overshoot = True, 0
            run.policy.changed()
            self._checkpoint()
            if progress:
                title = f"{run.recipe.algorithm} {run.recipe.env_name} [{run.recipe.backend}]"
                self.display = stack.enter_context(ProgressDisplay(title, run.steps, self.goal))
            try:
                raised = self._steps(callbacks, caught)
            except RunError:
                raise  # the directory's fault: the agent is sound, and may be saved elsewhere
            except BaseException:
                # In mid-step the state is not one to resume from, so the last checkpoint stands.
                self.loop.collector.close()
                with suppress(RunError):
                    self._report()
                raise
            run.overshoot = max(self.loop.steps - self.goal, 0)
            self._checkpoint(draw=True)
            self._report()
            if raised:
                raise raised

    def _prepare(self) -> None:
        """A missing environment or a damaged replay is refused before a framework loads."""
        run = self.run
        run.supply.source  # noqa: B018
        self.loop, self.history = run.loop, run.loop.history
        run.settle(self.steps)
        self.options = run.recipe.options
        self.eval_freq = self.options.eval_freq
        if self.eval_freq and run.recipe.has_eval_env and run.supply.eval_env is None:
            self.eval_freq = 0  # another environment's scores would displace the best policy
            message = "The run goes on without evaluations, as zoo.load was not given its eval_env."
            warnings.warn(message, ZooWarning, stacklevel=4)
        if run.saved:
            run.best  # noqa: B018  (the last part still unread)
            run.saved.close()  # an open file keeps its disk space after the next save removes it
        self.clock = self.next_report = self.next_checkpoint = time.monotonic()

    def _prepare_environments(self) -> None:
        if self.loop.collector.pool is None:
            pool = self.run.supply.pool(self.run.policy.reader)
            try:
                self.loop.attach(pool)
            except BaseException:
                pool.close()
                raise
        if self.eval_freq:
            with global_random_state_kept():
                self.run.supply.evaluation  # noqa: B018  (if it cannot be made, say so now)

    def _steps(self, callbacks: Sequence[Callback], caught: list[int]) -> BaseException | None:
        """Returns what a callback raised: that comes between steps, where the run can be saved."""
        loop, total = self.loop, self.options.total_steps
        assert total is not None
        next_duty = 0
        while loop.steps < self.goal and not caught:
            before = loop.steps
            try:
                loop.step(total)
            except ZooError as error:
                failure = type(error)(f"Step {before + loop.n_envs:,}: {error}")
                raise failure from error.__cause__ or (
                    error if hasattr(error, "__notes__") else None
                )
            if loop.steps >= next_duty:
                next_duty = self._duties(before, total)
            if time.monotonic() >= self.next_report:
                self._report()
                if self.options.checkpoint_freq is None and self.clock >= self.next_checkpoint:
                    self._checkpoint(draw=True)
            try:
                if callbacks and any([_stops(callback(self.agent)) for callback in callbacks]):
                    break
            except BaseException as error:
                return error
        return None

    def _duties(self, before: int, total: int) -> int:
        """Do what falls due by the step count, and return the step at which more may."""
        options, history, steps = self.options, self.history, self.loop.steps
        finishes = before < total <= steps
        if finishes or crossed(before, steps, options.log_freq):
            self._tick()
            history.add_progress(steps)
            if history.updates:
                history.add_metrics(steps, self.run.policy.algorithm.report(history.take_means()))
        if self.eval_freq and (finishes or crossed(before, steps, self.eval_freq)):
            self._evaluate()
        if crossed(before, steps, options.checkpoint_freq or 0):
            self._checkpoint()
        intervals = options.log_freq, self.eval_freq, options.checkpoint_freq, total
        return min((steps // interval + 1) * interval for interval in intervals if interval)

    def _evaluate(self) -> None:
        run, steps = self.run, self.loop.steps
        seed = int(stream(self.options.seed, "periodic evaluation").integers(2**31))
        result = self.agent.evaluate(self.options.eval_episodes, seed=seed)
        self.history.evaluations.append(
            steps, result.mean, result.std, float(result.lengths.mean())
        )
        if run.best is None or result.mean >= run.best["mean"]:
            run.best = {"steps": steps, "mean": result.mean, "weights": run.policy.export()}

    def _tick(self) -> None:
        now = time.monotonic()
        self.history.seconds += now - self.clock
        self.clock = now

    def _report(self) -> None:
        self._tick()
        self.next_report = self.clock + SECONDS_BETWEEN_REPORTS
        if self.directory:
            self.directory.log(self.history)
        if self.display:
            recent = self.history.recent_return()
            self.display.show(
                self.loop.steps, f"return {'-' if recent is None else number(recent)}"
            )

    def _checkpoint(self, draw: bool = False) -> None:
        self._tick()
        if self.directory:
            self.run.save(self.directory)
            if draw:
                self.directory.draw(self.history)
        took = time.monotonic() - self.clock
        self.next_checkpoint = self.clock + max(
            SECONDS_BETWEEN_CHECKPOINTS, took / CHECKPOINT_SHARE
        )


def _stops(answer: Any) -> bool:
    """False stops, and so does NumPy's False; None goes on."""
    return answer is not None and not answer
