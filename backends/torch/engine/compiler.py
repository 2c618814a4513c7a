"""Replaces gradient steps with compiled code, falling back if the build or its check fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backends.common import first_step
from backends.common.process import generators_kept
from backends.torch.engine import cuda_graph, native
from backends.torch.engine.flat import RECORDING
from backends.torch.engine.native import Kernel
from backends.torch.engine.recording import record
from backends.torch.engine.runtime import Tensors
from zoo.seam import Arrays

Step = Callable[..., Tensors]  # takes dictionaries of tensors, such as a batch and the rates
Signature = tuple[Any, ...]  # the step's name, and its arguments' keys, shapes and types


def can_compile(device: torch.device) -> bool:
    return device.type == "cuda" or native.is_installed()


@dataclass
class Call:
    """A step with example arguments and the results that they gave."""

    step: Step
    arguments: list[Tensors]
    results: Tensors

    @property
    def inputs(self) -> list[Tensor]:
        return [x for argument in self.arguments for x in argument.values()]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        given = iter(inputs)
        results = self.step(*({key: next(given) for key in keys} for keys in self.arguments))
        return [results[name] for name in self.results]


class Compiled:
    """Compiles each of `steps` once per set of shapes. The steps update `memory` in place.

    On failure, `give_up` is called with the error, and the plain step runs from the unchanged
    state.
    """

    def __init__(
        self,
        steps: dict[str, Step],
        memory: Tensors,
        device: torch.device,
        give_up: Callable[[Exception], None],
    ) -> None:
        self.steps, self.memory, self.device, self.give_up = steps, memory, device, give_up
        self.kernels: dict[Signature, tuple[Kernel, list[str]]] = {}
        self.wanted: dict[Signature, Call] = {}
        self.rehearsing = self.inside_step = False

    def run(self, name: str, *arguments: Tensors) -> Tensors:
        if self.inside_step:  # a step called from another step is compiled as part of it
            return self.steps[name](*arguments)
        inputs = [x.contiguous() for argument in arguments for x in argument.values()]
        signature = (name, *map(tuple, arguments), *[(x.shape, x.dtype) for x in inputs])
        if (found := self.kernels.get(signature)) is None:
            results = self._want(signature, arguments)
            if self.rehearsing:
                return dict(results)
            if not self._build_wanted():
                return self.steps[name](*arguments)
            found = self.kernels[signature]
        return dict(zip(found[1], found[0](inputs), strict=True))

    def rehearse(self, update: Callable[[], Any]) -> None:
        """Dry-run an update to find the steps and shapes it needs, and build them in parallel."""
        self.rehearsing = True
        try:
            with self._undone():
                update()
        except BaseException:
            self.wanted = {}
            raise
        finally:
            self.rehearsing = False
        called = {signature[0] for signature in self.wanted}
        for signature, call in list(self.wanted.items())[-1:]:
            for name in [name for name in self.steps if name not in called]:  # e.g. a delayed actor
                with suppress(Exception):  # if its arguments differ, it is built when first called
                    self._want((name, *signature[1:]), tuple(call.arguments))
        self._build_wanted()

    def _want(self, signature: Signature, arguments: tuple[Tensors, ...]) -> Tensors:
        if signature not in self.wanted:
            step = self.steps[signature[0]]
            copies = [{key: _copy(x) for key, x in argument.items()} for argument in arguments]
            with self._undone(), self._plainly():  # an error here is the step's own: let it raise
                self.wanted[signature] = Call(step, copies, step(*copies))
        return self.wanted[signature].results

    def _build_wanted(self) -> bool:
        wanted, self.wanted = self.wanted, {}
        try:
            with self._plainly():
                kernels = self._build(list(wanted.values())) if wanted else []
                for (signature, call), kernel in zip(wanted.items(), kernels, strict=True):
                    self._check(call, kernel)
                    self.kernels[signature] = kernel, list(call.results)
        except Exception as error:
            self.give_up(error)
            return False
        return True

    def _build(self, calls: list[Call]) -> list[Kernel]:
        with self._undone(), _recording():  # recording executes the steps
            if self.device.type == "cuda":
                return [cuda_graph.build(x, [*map(_copy, x.inputs)]) for x in calls]
            return native.build([record(x, [*map(_copy, x.inputs)]) for x in calls])

    def _check(self, call: Call, kernel: Kernel) -> None:
        def trial(kernel: Kernel, state: Arrays, given: Arrays) -> Arrays:
            with self._undone():
                for name, x in state.items():
                    self.memory[name].copy_(torch.tensor(x))
                outputs = kernel([torch.tensor(x, device=self.device) for x in given.values()])
                return _arrays(dict(zip(call.results, outputs, strict=True)) | self.memory)

        fast, plain = partial(trial, kernel), partial(trial, lambda given: call(*given))
        given = {str(index): x for index, x in enumerate(call.inputs)}
        first_step.check(fast, plain, _arrays(self.memory), _arrays(given))

    @contextmanager
    def _plainly(self) -> Iterator[None]:
        self.inside_step = True
        try:
            yield
        finally:
            self.inside_step = False

    @contextmanager
    def _undone(self) -> Iterator[None]:
        before = {name: x.clone() for name, x in self.memory.items()}
        gpus = [self.device] if self.device.type == "cuda" else []
        try:
            with generators_kept(), torch.random.fork_rng(gpus):
                yield
        finally:
            for name, x in self.memory.items():
                x.copy_(before[name])


@contextmanager
def _recording() -> Iterator[None]:
    token = RECORDING.set(True)
    try:
        yield
    finally:
        RECORDING.reset(token)


def _copy(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _arrays(tensors: Tensors) -> Arrays:
    return {name: np.array(x.numpy(force=True)) for name, x in tensors.items()}
