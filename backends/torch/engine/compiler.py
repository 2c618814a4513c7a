"""Puts machine code in place of a gradient step, for as long as that builds and proves right."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backends.common import first_step
from backends.common.process import environment, generators_kept
from backends.torch.engine import cuda_graph, inductor
from backends.torch.engine.flat import RECORDING
from backends.torch.engine.runtime import Tensors
from zoo.seam import Arrays

Step = Callable[[Tensors, Tensors], Tensors]
Kernel = Callable[[list[Tensor]], Sequence[Tensor]]

SET_BY_INDUCTOR = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"])


def can_compile(device: torch.device) -> bool:
    try:
        with environment(**SET_BY_INDUCTOR), generators_kept():
            return device.type == "cuda" or inductor.is_installed()
    except Exception:  # no compiler, a cache that cannot be made, or another version of Inductor
        return False


class Compiled:
    """`step`, compiled once for each set of shapes. It changes the same `memory` in place.

    If that fails, `give_up` is told why, and the plain step is taken from an untouched state.
    """

    def __init__(self, step: Step, memory: Tensors, give_up: Callable[[Exception], None]) -> None:
        self.step, self.memory, self.give_up = step, memory, give_up
        self.kernels: dict[tuple[Any, ...], tuple[Kernel, list[str]]] = {}

    def __call__(self, batch: Tensors, rates: Tensors) -> Tensors:
        inputs = [*batch.values(), *rates.values()]
        signature = (*batch, *rates, *[(x.shape, x.dtype) for x in inputs])
        if signature not in self.kernels:
            with self._undone(inputs[0].device):
                names = list(self.step(batch, rates))  # an error here is not the compiler's
            try:
                self.kernels[signature] = (
                    self._build(list(batch), list(rates), inputs, names),
                    names,
                )
            except Exception as error:
                self.give_up(error)
                return self.step(batch, rates)
        kernel, names = self.kernels[signature]
        return dict(zip(names, kernel(inputs), strict=True))

    def _build(
        self, batch: list[str], rates: list[str], inputs: list[Tensor], names: list[str]
    ) -> Kernel:
        device = inputs[0].device

        def flat_step(*inputs: Tensor) -> list[Tensor]:
            given = iter(inputs)
            metrics = self.step(*({key: next(given) for key in keys} for keys in (batch, rates)))
            return [metrics[name] for name in names]

        def trial(kernel: Kernel, state: Arrays, given: Arrays) -> Arrays:
            with self._undone(device):
                for name, x in state.items():
                    self.memory[name].copy_(torch.tensor(x))
                outputs = kernel([torch.tensor(x, device=device) for x in given.values()])
                return _arrays(dict(zip(names, outputs, strict=True)) | self.memory)

        with (
            self._undone(device),
            environment(**SET_BY_INDUCTOR),
            _recording(),
        ):  # tracing really takes the step
            build = cuda_graph.build if device.type == "cuda" else inductor.build
            kernel = build(flat_step, [x.clone() for x in inputs])
        fast, plain = partial(trial, kernel), partial(trial, lambda given: flat_step(*given))
        given = {str(index): x for index, x in enumerate(inputs)}
        first_step.check(fast, plain, _arrays(self.memory), _arrays(given))
        return kernel

    @contextmanager
    def _undone(self, device: torch.device) -> Iterator[None]:
        before = {name: x.clone() for name, x in self.memory.items()}
        try:
            with (
                generators_kept(),
                torch.random.fork_rng([device] if device.type == "cuda" else []),
            ):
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


def _arrays(tensors: Tensors) -> Arrays:
    return {name: np.array(x.numpy(force=True)) for name, x in tensors.items()}
