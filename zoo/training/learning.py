"""One call of `learn`: step the loop and, between steps, evaluate, log and save."""

import math
import numbers
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from zoo.envs import fingerprint, supply
from zoo.envs.randomness import PrivateGlobals, spare_normal_kept
from zoo.errors import OptionError, RunError, ZooError, ZooWarning
from zoo.seam import State
from zoo.settings.schedules import crossed
from zoo.settings.streams import stream
from zoo.storage.history import SUCCESS
from zoo.system import startup
from zoo.system.machine import one_numpy_thread
from zoo.system.output import tolerant_output
from zoo.system.progress import ProgressDisplay
from zoo.system.signals import deferred_signals
from zoo.training import run_length, status, steering
from zoo.training.acting import policy_actor
from zoo.training.evaluation import evaluate
from zoo.training.session import Session, Stage
from zoo.training.tensors import as_arrays

SECONDS_BETWEEN_REPORTS = 0.25
SECONDS_BETWEEN_CHECKPOINTS = 60.0
CHECKPOINT_SHARE = 0.02  # the most run time to spend on saving; slow saves are done less often


def learn(run: Session, goal: int, callbacks: Sequence[Callable[[], Any]], progress: bool) -> None:
    """Train until step `goal`, or until a callback or a stopping rule says to stop."""
    with ExitStack() as stack:
        if run.directory:
            stack.enter_context(run.directory.held(run.steps))
        stack.enter_context(tolerant_output())
        stack.enter_context(spare_normal_kept())
        # Isolate `random` even if the environment was not seen using it, as it may do so rarely.
        seed = int(stream(run.plan.options.seed, f"random from {run.steps}").integers(2**31))
        stack.enter_context(private := PrivateGlobals(seed, numpy=False))
        run.aim_at(goal)
        private.reseed(seed)  # imports during the first call may have drawn from it
        stack.enter_context(one_numpy_thread())  # acting only multiplies small matrices
        stack.enter_context(run.learner().active())
        startup.end()
        caught = stack.enter_context(deferred_signals())
        display = None
        if progress:
            plan = run.plan
            print(status.summary(plan, run.policy.algorithm), file=sys.stderr)
            title = f"{plan.algorithm} {plan.env_name} [{plan.backend}]"
            display = stack.enter_context(ProgressDisplay(title, run.steps, goal))
        Learning(run, goal, display, private).go(callbacks, caught)


def log(run: Session, name: str, value: Any) -> None:
    """Record a user's value. Outside `learn`, its row is added without waiting for log_freq."""
    if not isinstance(name, str) or name in ("", "step"):
        raise OptionError(f"A logged value's name must be text other than 'step', not {name!r}.")
    array = np.asarray(as_arrays(value), object)
    if array.size != 1 or not isinstance(array.item(), numbers.Real | np.bool_):
        raise OptionError(f"agent.log takes one number for {name!r}, not {value!r}.")
    history = run.ready().history
    history.note_value(name, float(array.item()))
    if run.stage is not Stage.LEARNING:
        history.add_logged(run.steps)


class Learning:
    def __init__(
        self, run: Session, goal: int, display: ProgressDisplay | None, private: PrivateGlobals
    ) -> None:
        self.run, self.goal, self.display, self.globals = run, goal, display, private
        self.loop, self.history, self.directory = run.ready(), run.history, run.directory
        self.options, self.total = run.plan.options, run_length.default_length(run.plan)
        # The steps at which this call and the whole run end, at or just past their goals.
        self.end, self.last = (
            run_length.last_step(run.policy.algorithm, x) for x in (goal, self.total)
        )
        self.eval_freq = self.options.eval_freq
        if self.eval_freq and run.plan.has_eval_env and run.envs.given.eval_env is None:
            self.eval_freq = 0  # another environment's scores would displace the best policy
            message = "The run goes on without evaluations, as zoo.load was not given its eval_env."
            warnings.warn(message, ZooWarning, stacklevel=4)
        self.clock = self.next_report = self.next_checkpoint = time.monotonic()
        self.row_due = False  # add a row of logged values once the callbacks have run for this step
        self.refusal: OptionError | None = None  # raised between steps, once the run is saved

    def go(self, callbacks: Sequence[Callable[[], Any]], caught: list[int]) -> None:
        run = self.run
        self._attach()
        self._forget_a_stale_best()
        run.stage, run.overshoot = Stage.LEARNING, 0
        try:
            run.policy.changed()
            self._checkpoint()
            raised = self._steps(callbacks, caught)
        except RunError:
            raise  # a problem with the directory: the agent is intact, and can be saved elsewhere
        except BaseException:
            # The state in mid-step cannot be resumed from, so keep the last checkpoint.
            with suppress(Exception):
                self.loop.collector.close()
            with suppress(RunError):
                self._report()
            raise
        finally:
            run.stage = Stage.READY
        if not caught:
            self.history.add_logged(self.loop.steps)
        self._checkpoint(draw=True)
        self._report()
        if raised:
            raise raised

    def _attach(self) -> None:
        """Open the environments if needed, and restore their episodes in progress."""
        envs, pool = self.run.envs, self.loop.collector.pool
        if pool is None or envs.disturbed:
            source = envs.source()
            pool = pool or supply.training_pool(
                source, self.options.n_envs, self.run.policy.checker
            )
            try:
                self.loop.attach(pool, source.facts)
            except BaseException:
                self.loop.collector.pool = None
                pool.close()
                raise
            envs.disturbed = False

    def _steps(
        self, callbacks: Sequence[Callable[[], Any]], caught: list[int]
    ) -> BaseException | None:
        """Run the steps. An error between steps is returned, so that the run can be saved first."""
        loop, envs, plan = self.loop, self.run.envs, self.run.plan
        total = run_length.schedule_length(plan, self.run.policy.algorithm)
        next_duty = 0
        while loop.steps < self.end and not caught:
            if envs.disturbed:
                self._attach()
            before = loop.steps
            try:
                loop.step(total)
            except ZooError as error:
                failure = type(error)(f"Step {before + loop.n_envs:,}: {error}")
                raise failure from error.__cause__ or (
                    error if hasattr(error, "__notes__") else None
                )
            if loop.steps >= next_duty:
                next_duty = self._duties(before, None if plan.open_ended else self.last)
                if self.refusal:
                    return self.refusal
            if time.monotonic() >= self.next_report:
                self._report()
                if self.options.checkpoint_freq is None and self.clock >= self.next_checkpoint:
                    self._checkpoint(draw=True)
            try:
                if callbacks and self._call_back(callbacks):
                    break
            except BaseException as error:
                return error
        return None

    def _call_back(self, callbacks: Sequence[Callable[[], Any]]) -> bool:
        """Run the callbacks. Any falsy result other than None (NumPy's False too) means stop."""
        self.globals.swap()  # the user's code draws from the user's generators
        try:
            answers = [callback() for callback in callbacks]
        finally:
            self.globals.swap()
            self.run.policy.note_user_writes()
        if self.row_due:
            self.row_due = False
            self.history.add_logged(self.loop.steps)
        return any(answer is not None and not answer for answer in answers)

    def _duties(self, before: int, last: int | None) -> int:
        """Evaluate, log and checkpoint if due. Returns the next step at which one may be due."""
        options, history, steps = self.options, self.history, self.loop.steps
        finishes = last is not None and before < last <= steps
        if self.eval_freq and (finishes or crossed(before, steps, self.eval_freq)):
            self._evaluate()
            if self.run.stopped:
                self.goal, self.end, finishes = min(self.goal, steps), steps, True
        if finishes or crossed(before, steps, options.log_freq):
            self._tick()
            self.row_due = True
            history.add_progress(steps)
            if history.updates:
                history.add_metrics(steps, self.run.policy.algorithm.report(history.take_means()))
        if crossed(before, steps, options.checkpoint_freq or 0):
            self._checkpoint()
        intervals = options.log_freq, self.eval_freq, options.checkpoint_freq, last
        return min((steps // interval + 1) * interval for interval in intervals if interval)

    def _scored_on(self) -> State:
        """What must match for scores to be comparable: environment, metric and step limit."""
        envs = self.run.envs
        source = envs.evaluation_source() if self.eval_freq else envs.source()
        if self.eval_freq:
            source.check_can_evaluate()
        found = source.fingerprint()
        latest = {name: values[-1:] for name, values in found["arguments"].items()}
        rules = {name: getattr(self.options, name) for name in ("eval_max_steps", "eval_metric")}
        return {"fingerprint": found | {"arguments": latest}} | rules

    def _forget_a_stale_best(self) -> None:
        run, now = self.run, self._scored_on()  # raises if the eval_env cannot be made
        if run.best is None:
            return
        then = run.best["scored_on"]
        comparable = bool(self.eval_freq) or not run.plan.has_eval_env
        rules = then["eval_max_steps"], then.get("eval_metric", "return")
        if rules != (now["eval_max_steps"], now["eval_metric"]) or (
            comparable and fingerprint.difference(then["fingerprint"], now["fingerprint"])
        ):
            run.best = None

    def _evaluate(self) -> None:
        run, history, steps = self.run, self.history, self.loop.steps
        seed = int(stream(self.options.seed, "periodic evaluation").integers(2**31))
        actor = policy_actor(run.policy, True, stream(seed, "actions"))
        result = evaluate(run, actor, range(seed, seed + self.options.eval_episodes), together=True)
        keys = (*steering.recorded_keys(self.options), SUCCESS)
        info = {key: result.info[key] for key in keys if key in result.info}
        history.add_evaluation(steps, result.returns, result.lengths, info)
        if run.envs.disturbed:
            self._attach()
        self._forget_a_stale_best()
        metric = steering.Metric.named(self.options.eval_metric)
        score = metric.sign * float(metric.in_evaluations(history)[-1])
        if math.isnan(score):
            self.refusal = steering.unknown_metric(run.plan, history, result.reported)
            return
        if run.best is None:
            history.first_comparable = len(history.evaluations) - 1
        if run.best is None or score >= run.best["score" if "score" in run.best else "mean"]:
            run.best = {
                "steps": steps,
                "mean": result.mean,
                "score": score,  # eval_metric, signed so that higher is better
                "weights": run.policy.export(),
                "environment": run.environment_state(),
                "scored_on": self._scored_on(),
            }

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
            self.display.goal = self.goal
            self.display.show(self.loop.steps, steering.news(self.options, self.history))

    def _checkpoint(self, draw: bool = False) -> None:
        run, steps = self.run, self.loop.steps
        # Until the last rollout is finished, count the run as one step short of its goal.
        reached = self.goal if steps >= self.end else self.goal - 1
        run.overshoot = max(steps - reached, 0)
        self._tick()
        run.note_compiling()
        if not run.envs.disturbed:
            run.note_environment()
        if self.directory:
            header = run.header()
            self.directory.save(header, run.parts(), self.history)
            if draw:
                self.directory.draw(header, self.history)
        took = time.monotonic() - self.clock
        self.next_checkpoint = self.clock + max(
            SECONDS_BETWEEN_CHECKPOINTS, took / CHECKPOINT_SHARE
        )
