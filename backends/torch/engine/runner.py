"""Runs the user's nn.Module outside training: for checks, features, tracing and export."""

import logging
import warnings
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from backends.common import own
from backends.common.process import attribute, environment
from backends.torch.engine.native import SET_BY_INDUCTOR
from backends.torch.engine.own import Harness, seeded
from backends.torch.engine.runtime import Runtime
from backends.torch.engine.state import own_layouts, read, write
from zoo.seam import Array, Arrays, Blueprint, LayerCall
from zoo.settings.options import Options
from zoo.system.extras import needs


class Runner(own.Runner):
    def __init__(self, blueprint: Blueprint, threads: int) -> None:
        self.runtime = Runtime(Options.model_construct(dtype=blueprint.dtype, threads=threads))
        super().__init__(blueprint)
        self.layouts = own_layouts(self.harness.module)

    def build(self, seed: int) -> Harness:
        with Runtime(Options.model_construct(threads=1)):  # orthogonal init depends on threads
            return Harness(self.blueprint, seed)

    def read(self, harness: Harness) -> Arrays:
        tensors = harness.tensors.items()
        return {name: np.array(read(x, self.layouts[name]), order="C") for name, x in tensors}

    def write(self, weights: Arrays) -> None:
        for name, x in weights.items():
            write(self.harness.tensors[name], x, self.layouts[name])

    def call(self, obs: Arrays, training: bool = False, seed: int | None = None) -> Array:
        with self.runtime, torch.no_grad(), nullcontext() if seed is None else seeded(seed):
            return self.harness(*self.runtime.tensors(obs), training).numpy(force=True)

    def examine(self, obs: Arrays) -> tuple[bool, bool]:
        def notes() -> list[Any]:
            held = [item for x in self.harness.module.modules() for item in vars(x).items()]
            return [x for key, x in held if isinstance(x, int | float) and key != "training"]

        with self.runtime, torch.random.fork_rng([]), torch.enable_grad():
            generator, before = torch.get_rng_state(), notes()
            features = self.harness(*self.runtime.tensors(obs), True)
            if features.requires_grad:
                features.sum().backward()
            return not torch.equal(generator, torch.get_rng_state()), notes() == before

    def gradients(self, obs: Arrays, direction: Array) -> Arrays:
        weights = {name: self.harness.tensors[name] for name in self.harness.trained}
        with self.runtime, torch.enable_grad():
            loss = (self.harness(*self.runtime.tensors(obs), False) * torch.tensor(direction)).sum()
            if not loss.requires_grad:
                return {}
            found = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
        return {name: read(g, self.layouts[name]) for name, g in zip(weights, found, strict=True)}

    def layer_calls(self, obs: Arrays) -> list[LayerCall]:
        calls: list[LayerCall] = []
        running: list[tuple[Array | None, float]] = []  # each layer's input and rate of dropout

        def before(module: nn.Module, arguments: Any, keywords: Any) -> None:
            running.append((_first([*arguments, *keywords.values()]), _dropout_rate(module)))

        def after(path: str, module: nn.Module, arguments: Any, result: Any) -> None:
            given, rate = running.pop()
            calls.append(LayerCall(path, type(module).__name__, given, _first(result), rate))

        def dropped(call: LayerCall) -> None:
            if not any(rate for _, rate in running):  # otherwise the enclosing layer reports it
                calls.append(call)

        with ExitStack() as hooks:
            for path, module in self.harness.module.named_modules():
                is_layer = isinstance(module, nn.MultiheadAttention) or not any(
                    True for _ in module.children()
                )
                if path and is_layer and not isinstance(module, torch.jit.ScriptModule):
                    hooks.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                    hooks.enter_context(module.register_forward_hook(partial(after, path)))
            with _FunctionalDropout(dropped):
                self.call(obs)
        return calls

    def onnx(self, weights: Arrays, opset: int) -> Any:
        needs("onnxscript", "onnx-torch")
        example = {
            key: x.astype(np.float32) if x.dtype.kind == "f" else x
            for key, x in self.blueprint.example.items()
        }
        single = Runner(replace(self.blueprint, dtype="float32", example=example), 1)
        single.write(weights)
        batch = torch.export.Dim("batch")
        with (
            warnings.catch_warnings(action="ignore"),  # torch's internal deprecation warnings
            attribute(logging.root.manager, "disable", logging.WARNING),
            environment(**SET_BY_INDUCTOR),
            seeded(0),
        ):
            program = torch.onnx.export(
                _Exported(single.harness).eval(),
                tuple(map(torch.tensor, example.values())),
                dynamic_shapes={"inputs": tuple({0: batch} for _ in example)},
                input_names=list(example),
                opset_version=opset,
                verbose=False,
            )
        assert program is not None
        return program.model_proto


def _dropout_rate(module: nn.Module) -> float:
    if isinstance(module, nn.MultiheadAttention | nn.RNNBase):
        return float(module.dropout)
    rate = getattr(module, "p", None) if "Dropout" in type(module).__name__ else None
    return rate if isinstance(rate, float) else 0.0


class _FunctionalDropout(TorchFunctionMode):
    """Reports the calls of F.dropout and its variants, which no module's hook sees."""

    def __init__(self, report: Callable[[LayerCall], None]) -> None:
        self.report = report

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        result = func(*args, **kwargs)
        if "dropout" in name:
            rate = args[1] if len(args) > 1 else kwargs.get("p", 0.5)
            given = _first([*args, *kwargs.values()])
            self.report(LayerCall(f"F.{name}", "function", given, _first(result), float(rate)))
        return result


class _Exported(nn.Module):
    def __init__(self, harness: Harness) -> None:
        super().__init__()
        self.harness, self.own = harness, harness.module

    def forward(self, *inputs: Tensor) -> Tensor:
        obs = dict(zip(self.harness.blueprint.example, inputs, strict=True))
        return self.own(self.harness.inputs(obs)).float()


def _first(x: Any) -> Array | None:
    x = x[0] if isinstance(x, tuple | list) and x else x
    return np.array(x.numpy(force=True)) if isinstance(x, Tensor) and not x.is_nested else None
