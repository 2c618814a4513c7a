"""The base learner: its NumPy interface (`zoo.seam.Learner`) and the replay-batch loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

import keras
import tensorflow as tf

from backends.common import inputs, process
from backends.common.own import step_seed
from backends.common.watch import Watched, refuse_to_copy
from backends.tensorflow.engine import precision
from backends.tensorflow.engine.compiler import Graphs, control_flow
from backends.tensorflow.engine.own import harnesses
from backends.tensorflow.engine.runtime import Runtime, Tensor, Tensors, never_one_image
from backends.tensorflow.engine.state import read, trainable, unflatten, variables, write
from backends.tensorflow.engine.watch import LayerWatch
from backends.tensorflow.optim import Adam
from zoo.seam import Array, Arrays, Rates, Setup, part, prefixed
from zoo.settings.options import Options

__all__ = ["Learner", "Tensor", "Tensors", "control_flow", "trainable"]

OptionsT = TypeVar("OptionsT", bound=Options)


class Learner(ABC, Generic[OptionsT]):
    """Subclasses define `network`, `loss_gradients` and `train_step`."""

    network: type[keras.Model]  # `infer` calls it; it also has `value`
    has_target = False
    target_network: type[keras.Model] | None = None  # if only a part of `network` has a target
    # Batch keys that it needs, beyond those that every algorithm gets.
    extra_keys: tuple[str, ...] = ()
    # Scheduled values that it needs, beyond each optimiser's learning rate.
    extra_rates: tuple[str, ...] = ()
    # The names of train_step's scalar metrics, which a graph loop must know in advance.
    metrics: tuple[str, ...]
    loops_over_minibatches = False
    steps_to_repay_compiling = 4_000
    # `worth_compiling` counts each step as 1 + weights * batch size / work_worth_a_step steps.
    work_worth_a_step = 10_000_000

    model, target = Watched(), Watched()
    __reduce_ex__ = refuse_to_copy

    def __init__(self, setup: Setup[OptionsT]) -> None:
        self.options, self.shapes = setup.options, setup.shapes
        self.runtime = Runtime(setup.options)
        self.threads = self.runtime.threads
        process.warm_allocator()
        with tf.device(self.runtime.device), process.generators_kept():
            networks = {"model": self.network(setup)}
            if self.has_target:
                networks["target"] = (self.target_network or self.network)(setup)
            self.watch = LayerWatch(networks, setup)
            with self.watch:
                self.variables, self.trained = variables(self.model), trainable(self.model)
                self.target_variables = variables(self.target) if self.has_target else {}
                self.harnesses = harnesses(self.model)
                for harness in harnesses(self.target) if self.has_target else ():
                    harness.learns = False
                self.optimizers = {adam.name: adam for adam in self.make_optimizers()}
        memory = {name: variable.value for name, variable in self.watch.variables.items()}
        for name, adam in self.optimizers.items():
            own = {"m": adam.m, "v": adam.v, "count": adam.count}
            memory |= {f"adam.{key}/{name}": variable for key, variable in own.items()}
        self.graphs = Graphs(self.runtime, memory)
        self.mixed: list[keras.Layer] = []
        if self.options.precision == "mixed":
            self.mixed = precision.mixed_layers(self.watch.layers(), self.runtime.on_cpu)

    @abstractmethod
    def make_optimizers(self) -> list[Adam]: ...

    @abstractmethod
    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        """One minibatch's metrics, and the gradient of each weight."""

    @abstractmethod
    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        """One gradient step; returns its metrics."""

    @control_flow
    def train(self, batches: Tensors, rates: Tensors) -> Tensors:
        """One step for each of the [G, B] batches."""
        steps = batches["reward"].shape[0]
        if steps == 1:
            metrics = self.train_step({key: x[0] for key, x in batches.items()}, rates)
            return metrics | {"td_error": metrics["td_error"][None]}
        total = tf.zeros(len(self.metrics), self.runtime.dtype)
        td_error = tf.TensorArray(self.runtime.dtype, size=steps)
        for g in tf.range(steps):
            metrics = self.train_step({key: tf.gather(x, g) for key, x in batches.items()}, rates)
            total += self.stacked(metrics)
            td_error = td_error.write(g, metrics["td_error"])
        return self.average(total, steps) | {"td_error": td_error.stack()}

    def advantages(self, rollout: Tensors) -> Tensors:
        raise NotImplementedError("only on-policy learners estimate advantages")

    def run(
        self, key: Any, function: Callable[..., Tensors], *arguments: Mapping[str, Any], **how: bool
    ) -> Arrays:
        """Call a function of tensors as a graph, cached under `key`."""
        with self.runtime, self.watch:
            return self.graphs.run(key, function, *arguments, **how)

    def _learn(self, key: Any, function: Callable[..., Tensors], *arguments: Any) -> Arrays:
        """As `run`, for an update or a part of one."""

        def traced(*tensors: Tensors) -> Tensors:
            with precision.in_bfloat16(self.mixed):
                return function(*tensors)

        self.watch.check_nothing_was_frozen()
        self._seed()
        return self.run(key, traced, *arguments, compilable=True)

    def _seed(self) -> None:
        """Seed dropout in the user's encoder."""
        if self.shapes.own and self.shapes.own.draws:
            counts = [adam.count for adam in self.optimizers.values()]
            for index, harness in enumerate(self.harnesses):
                harness.reseed(step_seed(self.shapes.own.blueprint, [index, *counts]))

    def infer(self, obs: Arrays) -> Arrays:
        return self._evaluate("infer", lambda obs: self.model.call(obs), obs)

    def value(self, obs: Arrays) -> Array:
        return self._evaluate("value", lambda obs: {"value": self.model.value(obs)}, obs)["value"]

    def _evaluate(self, key: str, function: Callable[..., Tensors], obs: Arrays) -> Arrays:
        """A user's encoder may need a static batch size, so it is traced once per size."""
        rows = len(next(iter(obs.values())))
        outputs = self.run(key, function, never_one_image(obs), any_rows=not self.shapes.own)
        return {name: x[:rows] for name, x in outputs.items()}

    def estimate(self, rollout: Arrays) -> Arrays:
        return self._learn("estimate", self.advantages, rollout)

    def gradients(self, batch: Arrays, rates: Rates) -> Arrays:
        def named(batch: Tensors, rates: Tensors) -> Tensors:
            metrics, gradients = self.loss_gradients(batch, rates)
            return metrics | prefixed("grad", gradients)

        before = self.export_state()  # a loss moves batch norm's running statistics
        results = self._learn("gradients", named, batch, rates)
        self.import_state(before)
        return results

    def step(self, batch: Arrays, rates: Rates) -> Arrays:
        return self._learn("step", self.train_step, batch, rates)

    def update(self, batch: Arrays, rates: Rates, returning: Sequence[str] = ()) -> Arrays:
        def train(batch: Tensors, rates: Tensors) -> Tensors:
            return self.train(batch, rates) | {name: self.variables[name] for name in returning}

        inputs.check_rates(rates, [*self.optimizers, *self.extra_rates])
        try:
            return self._learn(("update", *returning), train, batch, rates)
        except Exception as error:
            inputs.explain(error, batch, self.options, self.shapes, self.extra_keys)
            raise

    def state(self) -> Tensors:
        """Every tensor that training changes, by canonical name."""
        state = self.variables | prefixed("target", self.target_variables)
        for name, adam in self.optimizers.items():
            state |= prefixed("adam.m", unflatten(adam.m, adam.weights))
            state |= prefixed("adam.v", unflatten(adam.v, adam.weights))
            state[f"adam.count.{name}"] = adam.count
        return state

    def snapshot(self, names: Sequence[str]) -> Arrays:
        weights = self.variables | prefixed("target", self.target_variables)
        with self.watch:
            return {name: read(weights[name]) for name in names}

    def export_state(self) -> Arrays:
        def floats() -> Tensors:  # as one graph: reading them one by one costs more than a step
            return {name: x for name, x in self.state().items() if x.dtype.is_floating}

        counts = {f"adam.count.{name}": read(adam.count) for name, adam in self.optimizers.items()}
        weights = self.variables | prefixed("target", self.target_variables)
        whole = {name: read(x) for name, x in weights.items() if not x.dtype.is_floating}
        return self.run("state", floats) | counts | whole

    def import_state(self, state: Arrays) -> None:
        def load(given: Tensors) -> Tensors:
            for name, tensor in (
                self.variables | prefixed("target", self.target_variables)
            ).items():
                write(tensor, given[name])
            for name, adam in self.optimizers.items():
                write(adam.m, adam.as_vector(part(given, "adam.m")))
                write(adam.v, adam.as_vector(part(given, "adam.v")))
                write(adam.count, given[f"adam.count.{name}"])
            return {"done": tf.zeros([], self.runtime.dtype)}

        self.run("load", load, dict(sorted(state.items())))

    def active(self) -> AbstractContextManager[Any]:
        return self.runtime

    def worth_compiling(self, gradient_steps: float, batch_size: int = 1) -> bool:
        loops = self.loops_over_minibatches or getattr(self.options, "gradient_steps", 1) != 1
        large = self.shapes.pixels or self.shapes.own
        if self.runtime.on_cpu and (loops or large) and self.watch.has_convolutions():
            # XLA's CPU convolutions are slower than oneDNN's, and many times so inside a loop.
            return False
        work = batch_size * sum(weight.shape.num_elements() for weight in self.trained.values())
        return gradient_steps * (1 + work / self.work_worth_a_step) >= self.steps_to_repay_compiling

    @property
    def compiled(self) -> bool:
        return self.graphs.xla

    def compile(self) -> bool:
        if not self.shapes.own or self.shapes.own.compilable:
            self.graphs.use_xla()
        return self.compiled

    def stacked(self, metrics: Tensors) -> Tensor:
        return tf.stack([metrics[key] for key in self.metrics])

    def average(self, total: Tensor, steps: Tensor | int) -> Tensors:
        means = tf.unstack(total / tf.cast(steps, total.dtype))
        return dict(zip(self.metrics, means, strict=True))
