"""A learner's threads and device, and conversion to and from NumPy."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backends.common.process import attribute, default_environment
from zoo.errors import BackendError
from zoo.seam import Arrays
from zoo.settings.options import Options

Tensors = dict[str, Tensor]


def has_gpu() -> bool:
    return torch.cuda.is_available()


@contextmanager
def exact_gpu() -> Iterator[None]:
    """Use full float32 instead of TF32, and deterministic kernels."""
    cudnn = torch.backends.cudnn
    strict = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    with ExitStack() as held:
        held.enter_context(default_environment(CUBLAS_WORKSPACE_CONFIG=":4096:8"))
        for kernels in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):  # type: ignore[attr-defined]
            held.enter_context(attribute(kernels, "fp32_precision", "ieee"))
        held.enter_context(attribute(cudnn, "benchmark", False))
        held.enter_context(attribute(torch.utils.deterministic, "fill_uninitialized_memory", False))
        held.callback(torch.use_deterministic_algorithms, strict, warn_only=warn_only)
        # A user's layer with no deterministic kernel gives a warning, and still trains.
        torch.use_deterministic_algorithms(True, warn_only=warn_only or not strict)
        yield


class Runtime:
    """Device, dtype and threads. As a context, it applies the learner's process-wide settings."""

    def __init__(self, options: Options) -> None:
        if options.device == "cuda" and not has_gpu():
            raise BackendError(
                "device is 'cuda', but PyTorch sees no GPU. Install its CUDA build, or use 'cpu'."
            )
        self.device = torch.device("cuda" if options.device == "cuda" else "cpu")
        self.on_cpu = self.device.type == "cpu"  # so NumPy can share the tensors' memory
        self.dtype: torch.dtype = getattr(torch, options.dtype)
        self.float_type = np.dtype(options.dtype)
        self.threads = options.threads or 1
        self._outer_threads: list[int] = []
        self._held = ExitStack()

    def __enter__(self) -> None:
        if self.device.type == "cuda" and not self._outer_threads:
            self._held.enter_context(exact_gpu())
        self._outer_threads.append(torch.get_num_threads())
        if self._outer_threads[-1] != self.threads:  # the number of threads changes the rounding
            torch.set_num_threads(self.threads)

    def __exit__(self, *error: object) -> None:
        if (threads := self._outer_threads.pop()) != self.threads:
            torch.set_num_threads(threads)
        if not self._outer_threads:
            self._held.close()

    def tensors(self, *arguments: Mapping[str, Any]) -> list[Tensors]:
        """On a CPU these share the arrays' memory."""
        host = [{key: self._tensor(x) for key, x in arrays.items()} for arrays in arguments]
        return host if self.on_cpu else self._send(host)

    def _tensor(self, value: Any) -> Tensor:
        array = np.asarray(value)
        dtype = self.float_type if array.dtype.kind == "f" else None
        return torch.from_numpy(np.asarray(array, dtype, order="C"))

    def _send(self, host: list[Tensors]) -> list[Tensors]:
        """Copy to the GPU in one transfer. Per-step flags stay on the CPU, for Python to read."""
        places = [
            (own, key)
            for own in host
            for key, x in own.items()
            if x.ndim > 1 or x.dtype != torch.bool
        ]
        places.sort(key=lambda place: -place[0][place[1]].element_size())  # so that all are aligned
        raw = [own[key].reshape(-1).view(torch.uint8) for own, key in places]
        sent = torch.cat(raw).to(self.device).split([len(x) for x in raw])
        for (own, key), piece in zip(places, sent, strict=True):
            own[key] = piece.view(own[key].dtype).view(own[key].shape)
        return host

    def arrays(self, tensors: Tensors) -> Arrays:
        """Results are all floats, so from a GPU they come back as one vector."""
        if not self.on_cpu:
            vector = torch.cat([x.reshape(-1) for x in tensors.values()]).cpu()
            pieces = zip(
                tensors.items(), vector.split([x.numel() for x in tensors.values()]), strict=True
            )
            tensors = {key: piece.view(x.shape) for (key, x), piece in pieces}
        return {key: tensor.numpy(force=True) for key, tensor in tensors.items()}
