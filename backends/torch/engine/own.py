"""Builds the user's own nn.Module, and calls it on encoded observations in the right mode."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from backends.common.own import host_seeded, not_a_tensor
from backends.torch.engine.runtime import Tensors
from zoo.errors import OptionError
from zoo.seam import Blueprint


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global random generators, and restore them afterwards."""
    gpus = [device] if device and device.type == "cuda" else []
    with host_seeded(seed), torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def _refuse_unregistered(encoder: nn.Module) -> None:
    """PyTorch does not look for weights inside a plain list, tuple, set or dict."""
    seen = {id(x) for x in (*encoder.parameters(), *encoder.buffers())}

    def hides_weights(x: Any) -> bool:
        if id(x) in seen:
            return False
        if isinstance(x, nn.Module):
            return any(id(w) not in seen for w in (*x.parameters(), *x.buffers()))
        if isinstance(x, dict | list | tuple | set):
            seen.add(id(x))  # it may contain itself
            return any(map(hides_weights, x.values() if isinstance(x, dict) else x))
        return isinstance(x, nn.Parameter)

    for path, module in encoder.named_modules(prefix="self"):
        for key, held in vars(module).items():
            if isinstance(held, dict | list | tuple | set) and hides_weights(held):
                raise OptionError(
                    f"The encoder {type(encoder).__name__} keeps weights in a plain "
                    f"{type(held).__name__}, {path}.{key}, where they would be neither trained nor "
                    "saved. Use nn.ModuleList or nn.ModuleDict, or nn.ParameterList for parameters."
                )


class Harness:
    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self.blueprint, self.dtype = blueprint, getattr(torch, blueprint.dtype)
        example = {key: torch.tensor(x) for key, x in blueprint.example.items()}
        with seeded(seed), torch.enable_grad():
            built = blueprint.kind(blueprint.seeded_space(seed), **copy.deepcopy(blueprint.kwargs))
            self.module: nn.Module = built.to("cpu", self.dtype)
            _refuse_unregistered(self.module)
            parts = dict(self.module.named_modules())
            # Modules that the constructor put in eval mode, such as a frozen backbone, stay in it.
            self.fixed = [x for x in parts.values() if self.module.training and not x.training]
            with torch.no_grad():
                self(example, training=False)  # lazy modules make their weights now
            self._freeze_the_detached(example)
        norms = {path: x for path, x in parts.items() if "Norm" in type(x).__name__}
        for norm in norms.values():  # as in Keras, a frozen batch norm's statistics are frozen too
            if (own := list(norm.parameters())) and not any(w.requires_grad for w in own):
                self.fixed.append(norm)
        self.tensors = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        self.trained = {name for name, w in self.module.named_parameters() if w.requires_grad}
        self.in_norms = {name for name in self.tensors if name.rpartition(".")[0] in norms}

    def _freeze_the_detached(self, example: Tensors) -> None:
        """Freeze weights used under no_grad: they get no gradient and must not decay."""
        free = [w for w in self.module.parameters() if w.requires_grad]
        usual = self(example, training=False)
        gradients: Any = [None] * len(free)
        if free and usual.requires_grad:
            gradients = torch.autograd.grad(usual.sum(), free, allow_unused=True)
        for weight in [w for w, g in zip(free, gradients, strict=True) if g is None]:
            values = weight.data
            weight.data = values + torch.randn_like(values)
            is_used = not torch.equal(self(example, training=False), usual)
            weight.data = values
            weight.requires_grad_(not is_used)

    def inputs(self, obs: Tensors) -> Any:
        """The inputs, copied as the module may change them in place. Images are [B, C, H, W]."""
        leaves = []
        for part in self.blueprint.parts:
            x = obs[part.source]
            if part.source == "vector":
                x = x[:, part.start : part.start + math.prod(part.shape)].reshape(-1, *part.shape)
                leaves.append(x.clone(memory_format=torch.contiguous_format))
            else:
                leaves.append(x.permute(0, 3, 1, 2).contiguous().to(self.dtype) / part.divisor)
        return self.blueprint.assemble(iter(leaves))

    def __call__(self, obs: Tensors, training: bool) -> Tensor:
        self.module.train(training)
        for module in self.fixed:
            module.training = False
        buffers = dict(self.module.named_buffers())
        features = self.module(self.inputs(obs))
        if not isinstance(features, Tensor):
            raise not_a_tensor(self.blueprint, features)
        for name, new in list(self.module.named_buffers()) if buffers else ():
            old = buffers.get(name, new)
            # After `self.mean = ...`, copy into the old buffer, whose memory the learner tracks.
            if new is not old:
                path, _, key = name.rpartition(".")
                setattr(self.module.get_submodule(path), key, old.copy_(new.detach()))
        return features.to(self.dtype)
