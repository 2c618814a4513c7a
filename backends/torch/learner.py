"""The NumPy face of a learner (see `zoo.seam.Learner`), and the loop over replay batches."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import nn

from backends.torch.engine import compiler
from backends.torch.engine.runtime import Runtime, Tensors
from backends.torch.engine.state import canonical, read, trainable, unflatten, variables, write
from backends.torch.optim import Adam
from zoo.seam import Array, Arrays, Rates, Setup, prefixed
from zoo.settings.options import Options

OptionsT = TypeVar("OptionsT", bound=Options)


class Learner(ABC, Generic[OptionsT]):
    """An algorithm gives its network, `loss_gradients` and `train_step`."""

    network: type[nn.Module]  # its forward is `infer`; it also has `value`
    has_target = False
    steps_to_repay_compiling = 15_000
    compiled_steps: tuple[str, ...] = ("train_step",)  # methods with no branch on a tensor's value

    def __init__(self, setup: Setup[OptionsT]) -> None:
        self.options, self.shapes = setup.options, setup.shapes
        self.runtime = Runtime(setup.options)
        self.threads = self.runtime.threads
        with torch.random.fork_rng(devices=[]):  # layers draw weights; leave the user's stream be
            self.model: Any = self.network(setup).to(self.runtime.device, self.runtime.dtype)
        self.variables, self.trained = variables(self.model), trainable(self.model)
        self.target_variables: Tensors = {}
        if self.has_target:
            self.target: Any = copy.deepcopy(self.model).requires_grad_(False).eval()
            self.target_variables = variables(self.target)
        self.optimizers = {adam.name: adam for adam in self.make_optimizers()}
        self.compiled = False
        self.views = {name: read(x) for name, x in self.state().items() if self.runtime.on_cpu}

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

    @torch.no_grad()
    def infer(self, obs: Arrays) -> Arrays:
        self.model.eval()
        outputs = self.model(*self.runtime.tensors(obs))
        self.model.train()
        return self.runtime.arrays(outputs)

    @torch.no_grad()
    def value(self, obs: Arrays) -> Array:
        self.model.eval()
        value = self.model.value(*self.runtime.tensors(obs))
        self.model.train()
        return value.numpy(force=True)

    def estimate(self, rollout: Arrays) -> Arrays:
        return self.runtime.arrays(self.advantages(*self.runtime.tensors(rollout)))

    @torch.enable_grad()
    def gradients(self, batch: Arrays, rates: Rates) -> Arrays:
        before = self.export_state()  # a loss moves batch norm's running statistics
        metrics, gradients = self.loss_gradients(*self.runtime.tensors(batch, rates))
        self.import_state(before)
        named = {name: read(gradient) for name, gradient in gradients.items()}
        return self.runtime.arrays(metrics) | prefixed("grad", named)

    @torch.enable_grad()
    def step(self, batch: Arrays, rates: Rates) -> Arrays:
        return self.runtime.arrays(self.train_step(*self.runtime.tensors(batch, rates)))

    @torch.enable_grad()
    def update(self, batch: Arrays, rates: Rates, carry: Sequence[str] = ()) -> Arrays:
        metrics = self.train(*self.runtime.tensors(batch, rates))
        if self.runtime.on_cpu:
            return self.runtime.arrays(metrics) | self.snapshot(carry)
        return self.runtime.arrays(metrics | {key: canonical(self.variables[key]) for key in carry})

    def state(self) -> Tensors:
        """Every tensor that training changes, by canonical name."""
        state = self.variables | prefixed("target", self.target_variables)
        for name, adam in self.optimizers.items():
            state |= prefixed("adam.m", unflatten(adam.m, adam.weights))
            state |= prefixed("adam.v", unflatten(adam.v, adam.weights))
            state[f"adam.count.{name}"] = adam.count
        return state

    def snapshot(self, names: Sequence[str]) -> Arrays:
        if not self.runtime.on_cpu:
            state = self.state()
            return {name: read(state[name]) for name in names}
        return {name: self.views[name] for name in names}

    def export_state(self) -> Arrays:
        return {name: np.array(read(x), order="C") for name, x in self.state().items()}

    def import_state(self, state: Arrays) -> None:
        for name, tensor in self.state().items():
            write(tensor, state[name])

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def worth_compiling(self, gradient_steps: float, batch_size: int = 1) -> bool:
        return gradient_steps >= self.steps_to_repay_compiling

    def compile(self) -> bool:
        if not compiler.can_compile(self.runtime.device):
            return False
        for name in self.compiled_steps:
            if not isinstance(step := getattr(self, name), compiler.Compiled):
                setattr(self, name, compiler.Compiled(step, self.state()))
        self.compiled = True
        return True


def detached(metrics: Tensors) -> Tensors:
    return {key: metric.detach() for key, metric in metrics.items()}


def average(steps: list[Tensors]) -> Tensors:
    if len(steps) == 1:
        return steps[0]
    return {key: torch.stack([metrics[key] for metrics in steps]).mean() for key in steps[0]}
