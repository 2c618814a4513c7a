"""Keeps the learner's tensors in sync with a user's changes to the networks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from backends.common.watch import ABSENT, Holder, Watch, refusal
from backends.torch.engine.runtime import Tensors


class ModuleWatch(Watch):
    def __init__(self, networks: dict[str, nn.Module]) -> None:
        super().__init__(networks)
        self.modules = {
            path: module
            for name, network in networks.items()
            for path, module in network.named_modules(prefix=name)
        }
        self.training_modes = self._modes()

    def pin(self, tables: list[Tensors]) -> None:
        """Fix each tensor's storage from now on. `tables` are other dicts of the same tensors."""
        self.tables = tables
        self.slots = {
            f"{path}.{key}": (module, key)
            for path, module in self.modules.items()
            for key, _ in [*module.named_parameters("", False), *module.named_buffers("", False)]
        }
        self.tensors = {name: getattr(*slot) for name, slot in self.slots.items()}
        self.memory = {name: tensor.detach() for name, tensor in self.tensors.items()}

    def holders(self) -> Iterator[tuple[str, Any, Holder]]:
        for path, module in self.modules.items():
            yield path, module, vars(module)
            for value in vars(module).values():
                if isinstance(value, dict):  # its children, weights, buffers and hooks
                    yield path, None, value

    def matters(self, layer: Any, key: Any, old: Any, new: Any) -> bool:
        if isinstance(old, Tensor) and isinstance(new, Tensor):
            return False  # `_take_in_new_values` handles these
        if layer is None:
            return True
        if old is ABSENT or new is ABSENT:
            return hasattr(type(layer), key) and not key.startswith("_")  # it shadows a method
        return key != "training" and not key.startswith("_")

    def trainable(self) -> dict[str, bool]:
        return {name: tensor.requires_grad for name, tensor in self.tensors.items()}

    def check_nothing_was_frozen(self) -> None:
        super().check_nothing_was_frozen()
        for name, tensor in self.tensors.items() if self.handed_out else ():
            if getattr(tensor, "_backward_hooks", None):
                raise refusal(f"A hook was put on the gradient of {name}")

    def before_call(self) -> None:
        super().before_call()
        self._take_in_new_values()
        self.users_modes = self._modes()  # the user's train/eval modes, restored after the call
        self._set_modes(self.training_modes)

    def after_call(self) -> None:
        self._set_modes(self.users_modes)
        super().after_call()

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        self._set_modes([False] * len(self.modules))
        try:
            yield
        finally:
            self._set_modes(self.training_modes)

    def _modes(self) -> list[bool]:
        return [module.training for module in self.modules.values()]

    def _set_modes(self, modes: list[bool]) -> None:
        for module, training in zip(self.modules.values(), modes, strict=True):
            vars(module)["training"] = training  # a module's own __setattr__ is slow

    def _take_in_new_values(self) -> None:
        """If a tensor was replaced or given new storage, copy its values to the pinned storage."""
        now = {name: getattr(*slot) for name, slot in self.slots.items()}
        moved = [
            name
            for name, x in now.items()
            if x is not self.tensors[name] or not _is_view(x, self.memory[name])
        ]
        for name in moved:
            new, old = now[name], self.memory[name]
            for quality in ("shape", "dtype", "device"):
                if getattr(new, quality) != getattr(old, quality):
                    raise refusal(f"The {quality} of {name} was changed to {getattr(new, quality)}")
            for other, x in now.items():
                if (x is new) != (self.tensors[other] is self.tensors[name]):
                    raise refusal(f"{name} was tied to {other}, or untied from it")
        values = [now[name].detach().clone() for name in moved]  # they may alias each other
        for name, value in zip(moved, values, strict=True):
            now[name].data = self.memory[name].copy_(value)
        replaced = {id(self.tensors[name]): now[name] for name in moved}
        for table in [*self.tables, self.tensors] if replaced else ():
            table.update({key: replaced.get(id(x), x) for key, x in table.items()})


class Forwards:
    """A reusable context in which these layers compute `forward(layer, x)` instead."""

    def __init__(self, layers: list[nn.Module], forward: Callable[..., Tensor]) -> None:
        ordinary = [layer for layer in layers if "forward" not in vars(layer)]
        self.replacements = [(vars(layer), partial(forward, layer)) for layer in ordinary]

    def __enter__(self) -> None:
        for attributes, forward in self.replacements:
            attributes["forward"] = forward

    def __exit__(self, *error: object) -> None:
        for attributes, _ in self.replacements:
            del attributes["forward"]


def _is_view(tensor: Tensor, memory: Tensor) -> bool:
    return (
        tensor.device == memory.device and tensor.dtype == memory.dtype and tensor.is_set_to(memory)
    )
