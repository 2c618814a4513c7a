"""All the state of one run, each piece built or read from its checkpoint when first needed."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from zoo.algorithms import registry
from zoo.algorithms.base import OffPolicy, OnPolicy
from zoo.envs.supply import Supply
from zoo.errors import ZooWarning
from zoo.seam import Arrays, Learner, State
from zoo.storage.checkpoint import Checkpoint, token_of
from zoo.storage.directory import RunDirectory
from zoo.system.machine import cores, one_numpy_thread, reuse_freed_memory
from zoo.training.loop import Loop
from zoo.training.off_policy import OffPolicyLoop
from zoo.training.on_policy import OnPolicyLoop
from zoo.training.planning import Recipe
from zoo.training.policy import Policy

LARGE = 20_000_000  # weights times minibatch size; below it, threads or a GPU only add delay
MOST_THREADS = 4


class Run:
    def __init__(self, recipe: Recipe, supply: Supply, saved: Checkpoint | None = None) -> None:
        self.recipe, self.supply, self.saved = recipe, supply, saved
        self.policy = Policy(recipe)
        self.directory: RunDirectory | None = None
        self.ancestors = {token_of(saved.header)} if saved else set()
        self.overshoot: int = saved.header["overshoot"] if saved else 0  # of the last `learn`
        self.compiled = self.learning = False
        # Runs that follow one another may share this, and so trace and compile only once.
        self.spare_learners: dict[str, Learner] = {}
        if saved:
            self.policy.load(saved.read("latest"))
        else:
            with one_numpy_thread():  # a QR factorisation's rounding depends on the thread count
                start = self.policy.algorithm.initial_state()
            self.policy.stored = {name: start[name] for name in self.policy.names}
            self._optimizer = {name: x for name, x in start.items() if name.startswith("adam.")}

    @property
    def steps(self) -> int:
        if "loop" in vars(self):
            return self.loop.steps
        return self.saved.header["steps"] if self.saved else 0

    @cached_property
    def _optimizer(self) -> Arrays:
        """Adam's state until there is a learner to hold it."""
        assert self.saved is not None
        return self.saved.read("optimizer")

    @cached_property
    def best(self) -> State | None:
        """The step, score and weights of the best periodic evaluation."""
        return self.saved.read("best") if self.saved and "best" in self.saved else None

    @cached_property
    def loop(self) -> Loop:
        algorithm = self.policy.algorithm
        if isinstance(algorithm, OnPolicy):
            loop: Loop = OnPolicyLoop(self.policy, algorithm)
        else:
            assert isinstance(algorithm, OffPolicy)
            loop = OffPolicyLoop(self.policy, algorithm)
        if self.saved:
            loop.restore(self.saved.read("training"), self.saved.shards())
        return loop

    def _is_large(self) -> bool:
        algorithm = self.policy.algorithm
        work = algorithm.size() * algorithm.minibatch_size()
        return bool(algorithm.shapes.images) or work >= LARGE

    def _new_learner(self) -> Learner:
        recipe, large, asked = self.recipe, self._is_large(), self.recipe.options.threads
        if large:
            reuse_freed_memory()
        threads, device = (
            asked or (min(cores(), MOST_THREADS) if large else 1),
            recipe.options.device,
        )
        if device == "auto":
            device = "cuda" if large and registry.has_gpu(recipe.backend) else "cpu"
        options = recipe.options.model_copy(update={"device": device, "threads": threads})
        setup = replace(self.policy.algorithm.setup, options=options)
        key = repr((recipe.algorithm, recipe.backend, setup.shapes, dict(options) | {"seed": 0}))
        if key not in self.spare_learners:
            self.spare_learners[key] = registry.learner(recipe.algorithm, recipe.backend, setup)
        learner = self.spare_learners[key]
        recipe.settle(threads=learner.threads or cores())
        if asked and asked != recipe.options.threads:
            warnings.warn(
                f"{recipe.backend} has already fixed its threads at {recipe.options.threads}, so "
                f"the run has those and not {asked}, and may round otherwise. Use a new process.",
                ZooWarning,
                stacklevel=4,
            )
        return learner

    @property
    def learner(self) -> Learner:
        if self.policy.learner is None:
            learner = self._new_learner()
            learner.import_state(self._optimizer | self.policy.stored)
            self.policy.learner, self.policy.stored, self._optimizer = learner, {}, {}
        return self.policy.learner

    def settle(self, steps: int) -> None:
        """Fix what the first `learn` decides: the run's length, evaluations and compilation."""
        recipe, learner = self.recipe, self.learner
        total = recipe.options.total_steps or max(recipe.least_steps, steps)
        recipe.settle(total_steps=total)
        if recipe.options.eval_freq is None:
            recipe.settle(eval_freq=max(total // 10, 1000) if self.supply.can_evaluate() else 0)
        if recipe.options.compile is None:
            gradient_steps = total * self.policy.algorithm.gradient_steps_per_step()
            self.compiled = learner.worth_compiling(gradient_steps) and learner.compile()
            recipe.settle(compile=self.compiled)
        elif recipe.options.compile and not self.compiled:
            self.compiled = learner.compile()
            if not self.compiled:
                recipe.settle(compile=False)
                message = (
                    "There is no C++ compiler or no Python.h here, so the run is not compiled."
                )
                warnings.warn(message, ZooWarning, stacklevel=2)

    def save(self, directory: RunDirectory) -> None:
        """The caller holds the directory."""
        header = {"steps": self.steps, "overshoot": self.overshoot}
        directory.save(header, self._parts(), self.loop.history)

    def _parts(self) -> Iterator[tuple[str, State]]:
        learner = self.policy.learner
        state = learner.export_state() if learner else self._optimizer
        yield "latest", self.policy.export()
        if self.best:
            yield "best", self.best
        yield "optimizer", {name: x for name, x in state.items() if name.startswith("adam.")}
        yield "training", self.loop.state()
        for number, shard in enumerate(self.loop.shards()):
            yield f"replay-{number}", shard

    def free_the_environment(self) -> None:
        """Between calls of `learn`, lend the only one. The next call restores its episode."""
        if not self.learning and "loop" in vars(self) and self.supply.has_only_one():
            self.loop.collector.close()

    def close(self) -> None:
        if "loop" in vars(self):
            self.loop.collector.close()
        self.supply.close()
