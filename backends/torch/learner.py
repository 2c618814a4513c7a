"""The base learner: its NumPy interface (`zoo.seam.Learner`) and the replay-batch loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import nn

from backends.common import first_step, inputs, process
from backends.common.own import step_seed
from backends.common.watch import Watched, refuse_to_copy
from backends.torch.engine import compiler, cuda_graph, precision, products
from backends.torch.engine.own import seeded
from backends.torch.engine.runtime import Runtime, Tensors
from backends.torch.engine.state import (
    canonical,
    layouts,
    read,
    trainable,
    unflatten,
    variables,
    write,
)
from backends.torch.engine.watch import Forwards, ModuleWatch
from backends.torch.optim import Adam
from zoo.seam import Array, Arrays, Rates, Setup, prefixed
from zoo.settings.options import Options

__all__ = ["Learner", "Tensors", "average", "detached", "trainable"]

OptionsT = TypeVar("OptionsT", bound=Options)


class Learner(ABC, Generic[OptionsT]):
    """Subclasses define `network`, `loss_gradients` and `train_step`."""

    network: type[nn.Module]  # `infer` calls it; it also has `value`
    has_target = False
    target_network: type[nn.Module] | None = None  # if only a part of `network` has a target
    # Batch keys that it needs, beyond those that every algorithm gets.
    extra_keys: tuple[str, ...] = ()
    # Scheduled values that it needs, beyond each optimiser's learning rate.
    extra_rates: tuple[str, ...] = ()
    compiled_steps: tuple[str, ...] = ("train_step",)  # methods with no branch on a tensor's value
    steps_to_repay_compiling = 5_000
    # `worth_compiling` counts each step as 1 + weights * batch size / work_worth_a_step steps.
    work_worth_a_step = 10_000_000

    model, target = Watched(), Watched()
    __reduce_ex__ = refuse_to_copy

    def __init__(self, setup: Setup[OptionsT]) -> None:
        self.options, self.shapes = setup.options, setup.shapes
        self.runtime = Runtime(setup.options)
        self.threads = self.runtime.threads
        process.warm_allocator()
        with self.runtime, process.generators_kept(), torch.random.fork_rng(devices=[]):
            place = self.runtime.device, self.runtime.dtype
            model = self.network(setup).to(*place)
            networks = {"model": model}
            if self.has_target:  # a deep copy's closures would still call the original
                target = (self.target_network or self.network)(setup).to(*place)
                networks["target"] = target.requires_grad_(False).eval()
        self.layouts = layouts(model)
        self.watch = ModuleWatch(networks)
        with self.watch:
            self.variables, self.trained = variables(model), trainable(model)
            self.target_variables = variables(self.target) if self.has_target else {}
            self.optimizers = {adam.name: adam for adam in self.make_optimizers()}
        own_weights = [adam.weights for adam in self.optimizers.values()]
        self.watch.pin([self.variables, self.trained, self.target_variables, *own_weights])
        modules = self.watch.modules.values()
        self.mixed: list[nn.Module] = []
        if self.options.precision == "mixed":
            self.mixed = precision.mixed_layers(modules, self.runtime.device)
        self._learning = Forwards(self.mixed, precision.forward)
        self._acting = Forwards(products.wide_layers(model.modules()), products.linear)
        self._acting_graphs: dict[frozenset[str], Callable[[Tensors], Tensors]] = {}
        self.compiled = self.compiler_failed = False
        self.views = self._read(self.state()) if self.runtime.on_cpu else {}

    @abstractmethod
    def make_optimizers(self) -> list[Adam]: ...

    @abstractmethod
    def loss_gradients(self, batch: Tensors, rates: Tensors) -> tuple[Tensors, Tensors]:
        """One minibatch's metrics, and the gradient of each weight."""

    @abstractmethod
    def train_step(self, batch: Tensors, rates: Tensors) -> Tensors:
        """One gradient step; returns its metrics."""

    def train(self, batches: Tensors, rates: Tensors) -> Tensors:
        """One step for each of the [G, B] batches."""
        steps = [
            self.train_step({key: x[g] for key, x in batches.items()}, rates)
            for g in range(len(batches["reward"]))
        ]
        td_error = torch.stack([metrics.pop("td_error") for metrics in steps])
        return average(steps) | {"td_error": td_error}

    def advantages(self, rollout: Tensors) -> Tensors:
        raise NotImplementedError("only on-policy learners estimate advantages")

    def run(self, function: Callable[..., Tensors], *arguments: Any) -> Arrays:
        """Call a function of tensors on dictionaries of arrays."""
        with self.runtime, self.watch:
            return self.runtime.arrays(function(*self.runtime.tensors(*arguments)))

    def _learn(self, function: Callable[..., Tensors], *arguments: Any) -> Arrays:
        """As `run`, for an update or a part of one."""
        with self.runtime, self.watch, torch.enable_grad(), self._seeded(), self._learning:
            self.watch.check_nothing_was_frozen()
            return self.runtime.arrays(function(*self.runtime.tensors(*arguments)))

    def _read(self, tensors: Tensors) -> Arrays:
        return {name: read(x, self.layouts.get(name)) for name, x in tensors.items()}

    def _canonical(self, tensors: Tensors) -> Tensors:
        return {name: canonical(x, self.layouts.get(name)) for name, x in tensors.items()}

    def _seeded(self) -> AbstractContextManager[None]:
        """Seed dropout in the user's encoder."""
        if not (self.shapes.own and self.shapes.own.draws):
            return nullcontext()
        counts = [adam.count for adam in self.optimizers.values()]
        return seeded(step_seed(self.shapes.own.blueprint, counts), self.runtime.device)

    @torch.no_grad()
    def infer(self, obs: Arrays) -> Arrays:
        with self.watch, self.watch.evaluating(), self._acting:
            return self.run(self._forward, obs)

    def _forward(self, obs: Tensors) -> Tensors:
        """In a compiled run on a GPU, acting in all the environments is a CUDA graph too."""
        has_graphs = self.compiled and not (self.runtime.on_cpu or self.shapes.own)
        if not has_graphs or len(next(iter(obs.values()))) != self.options.n_envs:
            return self.model(obs)
        if (keys := frozenset(obs)) not in self._acting_graphs:  # `predict` may give no mask
            self._acting_graphs[keys] = cuda_graph.replayed(self.model, obs)
        return self._acting_graphs[keys](obs)

    @torch.no_grad()
    def value(self, obs: Arrays) -> Array:
        with self.watch, self.watch.evaluating(), self._acting:
            return self.run(lambda obs: {"value": self.model.value(obs)}, obs)["value"]

    def estimate(self, rollout: Arrays) -> Arrays:
        return self._learn(self.advantages, rollout)

    def gradients(self, batch: Arrays, rates: Rates) -> Arrays:
        def named(batch: Tensors, rates: Tensors) -> Tensors:
            metrics, gradients = self.loss_gradients(batch, rates)
            return metrics | prefixed("grad", self._canonical(gradients))

        before = self.export_state()  # a loss moves batch norm's running statistics
        results = self._learn(named, batch, rates)
        self.import_state(before)
        return results

    def step(self, batch: Arrays, rates: Rates) -> Arrays:
        return self._learn(self.train_step, batch, rates)

    def update(self, batch: Arrays, rates: Rates, returning: Sequence[str] = ()) -> Arrays:
        def train(batch: Tensors, rates: Tensors) -> Tensors:
            if self.compiled and not self.compiler.kernels:
                self.compiler.rehearse(lambda: self.train(batch, rates))
            to_fetch = () if self.runtime.on_cpu else returning
            metrics = self.train(batch, rates)
            return metrics | self._canonical({name: self.variables[name] for name in to_fetch})

        inputs.check_rates(rates, [*self.optimizers, *self.extra_rates])
        with self.watch:
            try:
                results = self._learn(train, batch, rates)
            except Exception as error:
                inputs.explain(error, batch, self.options, self.shapes, self.extra_keys)
                raise
            return results | self.snapshot(returning) if self.runtime.on_cpu else results

    def state(self) -> Tensors:
        """Every tensor that training changes, by canonical name."""
        state = self.variables | prefixed("target", self.target_variables)
        for name, adam in self.optimizers.items():
            state |= prefixed("adam.m", unflatten(adam.m, adam.weights))
            state |= prefixed("adam.v", unflatten(adam.v, adam.weights))
            state[f"adam.count.{name}"] = adam.count
        return state

    def snapshot(self, names: Sequence[str]) -> Arrays:
        # Once the user has the model, share_memory() could make the cached views stale.
        if self.runtime.on_cpu and not self.watch.handed_out:
            return {name: self.views[name] for name in names}
        with self.watch:
            weights = self.variables | prefixed("target", self.target_variables)
            return self._read({name: weights[name] for name in names})

    def export_state(self) -> Arrays:
        with self.watch:
            return {name: np.array(x, order="C") for name, x in self._read(self.state()).items()}

    def import_state(self, state: Arrays) -> None:
        with self.watch:
            for name, tensor in self.state().items():
                write(tensor, state[name], self.layouts.get(name))

    def active(self) -> AbstractContextManager[Any]:
        return self.runtime

    def worth_compiling(self, gradient_steps: float, batch_size: int = 1) -> bool:
        work = batch_size * sum(weight.numel() for weight in self.trained.values())
        return gradient_steps * (1 + work / self.work_worth_a_step) >= self.steps_to_repay_compiling

    def compile(self) -> bool:
        if self.shapes.own and not self.shapes.own.compilable:
            return False
        if self.compiled or self.compiler_failed or not compiler.can_compile(self.runtime.device):
            return self.compiled
        moments = {name: x for name, x in self.state().items() if name.startswith("adam.")}
        memory = self.watch.memory | moments
        steps = {name: getattr(self, name) for name in self.compiled_steps}
        self.compiler = compiler.Compiled(steps, memory, self.runtime.device, self._give_up)
        for name in steps:
            setattr(self, name, partial(self.compiler.run, name))
        self.compiled = True
        return True

    def _give_up(self, error: Exception) -> None:
        for name in self.compiler.steps:
            delattr(self, name)  # restores the plain method
        self.compiled, self.compiler_failed = False, True
        first_step.warn_of_fallback("The compiled step", error)


def detached(metrics: Tensors) -> Tensors:
    return {key: metric.detach() for key, metric in metrics.items()}


def average(steps: list[Tensors]) -> Tensors:
    if len(steps) == 1:
        return steps[0]
    return {key: torch.stack([metrics[key] for metrics in steps]).mean() for key in steps[0]}
