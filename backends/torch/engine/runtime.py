"""Where tensors live: threads, the device, and the trip to and from NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.errors import BackendError
from zoo.seam import Arrays
from zoo.settings.options import Options

Tensors = dict[str, Tensor]


def has_gpu() -> bool:
    return torch.cuda.is_available()


class Runtime:
    def __init__(self, options: Options) -> None:
        if options.device == "cuda" and not has_gpu():
            raise BackendError(
                "device is 'cuda', but PyTorch sees no GPU. Install its CUDA build, or use 'cpu'."
            )
        self.device = torch.device("cuda" if options.device == "cuda" else "cpu")
        self.on_cpu = self.device.type == "cpu"  # where NumPy can look at the tensors' memory
        self.dtype: torch.dtype = getattr(torch, options.dtype)
        self.float_type = np.dtype(options.dtype)
        self.threads = options.threads or 1

    def tensors(self, *arguments: Mapping[str, Any]) -> list[Tensors]:
        """On a CPU these share the arrays' memory."""
        if torch.get_num_threads() != self.threads:  # process-wide, and it changes the rounding
            torch.set_num_threads(self.threads)
        host = [{key: self._tensor(x) for key, x in arrays.items()} for arrays in arguments]
        return host if self.on_cpu else self._send(host)

    def _tensor(self, value: Any) -> Tensor:
        array = np.asarray(value)
        dtype = self.float_type if array.dtype.kind == "f" else None
        return torch.from_numpy(np.asarray(array, dtype, order="C"))

    def _send(self, host: list[Tensors]) -> list[Tensors]:
        """In one transfer, as bytes. Flags for whole steps stay here, where Python reads them."""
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
