"""All the state of one run, and the stages that it goes through."""

import warnings
import zlib
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

from zoo.algorithms.base import OffPolicy, OnPolicy
from zoo.algorithms.compiling import compile_as_asked
from zoo.envs.environments import Environments
from zoo.errors import RunError, ZooWarning
from zoo.seam import Arrays, Learner, State
from zoo.settings.plan import Plan, new_id
from zoo.storage.checkpoint import Checkpoint, token_of
from zoo.storage.directory import RunDirectory
from zoo.storage.history import History
from zoo.system.machine import one_numpy_thread
from zoo.training import hardware, run_length, sizes, steering
from zoo.training.loop import Loop
from zoo.training.off_policy import OffPolicyLoop
from zoo.training.on_policy import OnPolicyLoop
from zoo.training.policy import Policy

FEWEST_STEPS_BETWEEN_EVALUATIONS = 1000


class Stage(Enum):
    POLICY = auto()  # only the weights are loaded: enough to predict, evaluate and export
    READY = auto()  # the loop and replay buffer are built, and any checkpoint is fully read
    LEARNING = auto()  # inside `learn`


def _weight_names(encoder: State | None) -> list[object]:
    return encoder["weights"] if encoder else []


class Session:
    def __init__(
        self,
        plan: Plan,
        policy: Policy,
        envs: Environments,
        saved: Checkpoint | None = None,
        environment: State | None = None,
    ) -> None:
        """A new run starts from the policy's weights, if any, and the saved `environment` state."""
        self.plan, self.policy, self.envs, self.saved = plan, policy, envs, saved
        self._has_new_names = _weight_names(plan.encoder) != _weight_names(policy.encoder_record)
        self.plan = replace(plan, encoder=policy.encoder_record)
        self.stage = Stage.POLICY
        self.directory: RunDirectory | None = None
        self.ancestors = {token_of(saved.header)} if saved else set()
        # Steps that the last `learn` took beyond its goal.
        self.overshoot: int = saved.header["overshoot"] if saved else 0
        self.spare_learners: dict[str, Learner] = {}
        self.best: State | None = None  # the best periodic evaluation, with its weights
        self._loop: Loop | None = None
        self._history: History | None = None  # of a loaded run, until there is a loop
        self._optimizer: Arrays = {}  # Adam's state, until there is a learner to hold it
        self._environment = environment or {}  # see `environment_state`
        self._compiled_for: int | None = None  # the run length at the last decision on compiling
        self._handed_out: tuple[int, list[int]] = -1, []  # the step, and the weights' checksums
        if saved:
            latest = saved.policy(best=False)
            policy.load(policy.from_checkpoint(latest["weights"]))
            self._environment = latest["environment"]
        else:
            with one_numpy_thread():  # a QR factorisation's rounding depends on the thread count
                start = policy.algorithm.initial_state()
            policy.stored = policy.stored or {name: start[name] for name in policy.names}
            self._optimizer = {name: x for name, x in start.items() if name.startswith("adam.")}

    @property
    def steps(self) -> int:
        if self._loop is not None:
            return self._loop.steps
        return self.saved.header["steps"] if self.saved else 0

    @property
    def history(self) -> History:
        if self._loop is not None:
            return self._loop.history
        if self._history is None:
            self._history = self.saved.history() if self.saved else History()
        return self._history

    @property
    def stopped(self) -> str | None:
        """Why the run has stopped before its end, if it has."""
        if not steering.may_stop(self.plan.options):
            return None
        return steering.reason_to_stop(self.plan.options, self.history, self.steps)

    def environment_state(self) -> State:
        """The first training environment's state that survives resets. Evaluation starts there."""
        if self._loop is None or self._loop.collector.pool is None:
            return self._environment
        return self._loop.collector.lasting_states()[0]

    def take_best(self) -> None:
        """Load the best policy, under a new run id so that it cannot overwrite the saved run."""
        assert self.saved is not None
        best = self._saved_best()
        self.policy.load(best["weights"])
        self._environment = best["environment"]
        origin = f"the best policy, from step {best['steps']:,}"
        self.plan = replace(self.plan, id=new_id(), origin=origin)

    def _saved_best(self) -> State:
        assert self.saved is not None
        best = self.saved.policy(best=True)
        return best | {"weights": self.policy.from_checkpoint(best["weights"])}

    def ready(self) -> Loop:
        """Enter Stage.READY. A corrupt replay buffer raises here, before a framework is loaded."""
        if self._loop is None:
            saved, algorithm = self.saved, self.policy.algorithm
            if saved and "training" not in saved:
                raise RunError(
                    f"{saved.run} holds a policy alone, so its run cannot go on. To start a new "
                    "run from its weights, pass it as init_from (--init-from)."
                )
            if isinstance(algorithm, OnPolicy):
                loop: Loop = OnPolicyLoop(self.policy, algorithm)
            else:
                assert isinstance(algorithm, OffPolicy)
                loop = OffPolicyLoop(self.policy, algorithm)
            loop.collector.lasting = [self._environment] * loop.n_envs  # as init_from gave it
            if saved:
                training = saved.read("training")
                if (
                    self._has_new_names
                    and getattr(self.plan.options, "exploration", "") == "parameter"
                ):
                    training["exploration"] = {}  # the saved noise is for another encoder's weights
                loop.restore(training, saved.shards())
                self.best = self._saved_best() if "best" in saved else None
                self._read_optimizer()
                saved.close()  # an open file keeps its disk space after the next save removes it
            self._loop, self._history, self.stage = loop, None, Stage.READY
        return self._loop

    def _read_optimizer(self) -> None:
        if self.saved and not self._optimizer and self.policy.learner is None:
            if "optimizer" in self.saved:
                self._optimizer = self.policy.from_checkpoint(self.saved.read("optimizer"))
            else:
                start = self.policy.algorithm.initial_state()
                self._optimizer = {k: x for k, x in start.items() if k.startswith("adam.")}

    def learner(self) -> Learner:
        """The learner, created on first use because that imports a framework."""
        policy = self.policy
        if policy.learner is None:
            self._read_optimizer()
            learner, self.plan = hardware.new_learner(
                self.plan, policy.algorithm, self.spare_learners
            )
            learner.import_state(self._optimizer | policy.stored)
            policy.learner, policy.stored, self._optimizer = learner, {}, {}
        return policy.learner

    def hand_out_learner(self) -> Learner:
        """The learner, for the user. Its weights are checksummed, as the user may modify them."""
        self.policy.handed_out, learner = True, self.learner()
        if self.stage is not Stage.LEARNING and self._handed_out[0] != self.steps:
            self._handed_out = self.steps, self._checksums()
        return learner

    def _checksums(self) -> list[int]:
        return [zlib.crc32(x.tobytes()) for x in self.policy.current(self.policy.names).values()]

    def _note_written_weights(self) -> None:
        """Record if the user modified the weights: such a run is not comparable to other seeds."""
        step, checksums = self._handed_out
        if step == self.steps and not self.plan.origin and checksums != self._checksums():
            self.plan = replace(self.plan, origin="weights written to learner.model")

    def aim_at(self, goal: int) -> None:
        """Prepare to train until step `goal`: decide the run length, evaluations and compiling."""
        self._note_written_weights()
        plan = run_length.reaching(self.plan, self.policy.algorithm, goal)
        source = self.envs.source()
        if self._loop is None:
            sizes.check_fits(self.policy, source)
        self.ready()
        self.plan = plan
        self.note_environment()
        self._decide_evaluations()
        self._decide_compiling(self.learner())

    def note_environment(self) -> None:
        """Record the current environment in the plan, since the next resume must match it."""
        source, plan = self.envs.source(), self.plan
        found = source.fingerprint()
        if self.envs.change:
            plan = replace(plan, origin=f"another environment, until step {self.steps:,}")
            self.envs.change = None
            if self.best and not self.best["scored_on"]["fingerprint"]:
                self.best = None
        elif not found["trace"] and plan.fingerprint and plan.fingerprint["trace"]:
            found = plan.fingerprint
        elif plan.fingerprint is None and not source.has_spaces_of(plan):
            found = None  # type: ignore[assignment]
        plan = plan.with_options(
            env_kwargs=source.options.env_kwargs, wrappers=source.options.wrappers
        )
        has_eval_env = plan.has_eval_env or self.envs.given.eval_env is not None
        self.plan = replace(
            plan,
            env_id=source.id,
            env_name=source.name,
            fingerprint=found,
            has_eval_env=has_eval_env,
        )

    def _decide_evaluations(self) -> None:
        """By default, evaluate ten times per run, unless that needs the training environment."""
        plan = self.plan
        if plan.options.eval_freq is None or "eval_freq" in plan.automatic:
            interval = max(run_length.default_length(plan) // 10, FEWEST_STEPS_BETWEEN_EVALUATIONS)
            if plan.open_ended:  # the length grows with each call; keep the interval stable
                interval = 2 ** interval.bit_length()
            apart = plan.has_eval_env or self.envs.source().evaluates_apart
            needed = steering.may_stop(plan.options)
            self.plan = plan.decided(eval_freq=interval if apart or needed else 0)

    def _decide_compiling(self, learner: Learner) -> None:
        plan, total = self.plan, run_length.default_length(self.plan)
        asked, is_open = plan.options.compile, "compile" in plan.automatic
        if self._compiled_for == total or (self._compiled_for and learner.compiled):
            return
        planned_for = self._compiled_for or self._saved_length()
        if is_open and not asked and total != planned_for:
            asked = None  # decide again: compiling may pay off in a longer run
        compiled = compile_as_asked(learner, self.policy.algorithm, asked, total)
        self._compiled_for = total
        self.plan = plan.decided(compile=compiled) if asked is None else plan
        if asked and not compiled:
            self.plan = plan.with_options(compile=False)
            message = "There is no C++ compiler or no Python.h here, so the run is not compiled."
            if (own := self.policy.algorithm.shapes.own) and not own.compilable:
                message = "Compiling would change what the encoder computes, so it is skipped."
            warnings.warn(message, ZooWarning, stacklevel=5)

    def _saved_length(self) -> int | None:
        return self.saved.header["recipe"]["options"]["total_steps"] if self.saved else None

    def note_compiling(self) -> None:
        """A compiled step that has failed is not tried again on resume."""
        if self._compiled_for and self.plan.options.compile and not self.learner().compiled:
            automatic = tuple(name for name in self.plan.automatic if name != "compile")
            self.plan = replace(self.plan.with_options(compile=False), automatic=automatic)

    def header(self) -> State:
        self.note_compiling()
        self._note_written_weights()
        counts = {"steps": self.steps, "overshoot": self.overshoot, "stopped": self.stopped}
        return {"recipe": self.plan.to_json()} | counts

    def parts(self) -> Iterator[tuple[str, State]]:
        """Everything that a checkpoint holds, beside the header."""
        loop, learner = self.ready(), self.policy.learner
        state = learner.export_state() if learner else self._optimizer
        yield "latest", self.policy.export()
        if environment := self.environment_state():
            yield "environment", environment
        if self.best:
            yield "best", self.best
        yield "optimizer", {name: x for name, x in state.items() if name.startswith("adam.")}
        yield "training", loop.state()
        for number, shard in enumerate(loop.shards()):
            yield f"replay-{number}", shard

    def close(self) -> None:
        try:
            if self._loop is not None:
                self._environment = self.environment_state()
                self._loop.collector.close()
        finally:
            self.envs.close()
