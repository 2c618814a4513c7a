"""Loops that would be slow if they were written out in Python."""

from collections.abc import Callable, Iterator

import torch.nn.functional as F
from torch import Tensor

from backends.torch.engine.runtime import Tensors


def scan_backwards(recursion: Callable[..., Tensor], term: Tensor, factor: Tensor) -> Tensor:
    """x[t] = recursion(term[t], factor[t], x[t + 1]) over [T, N], from x[T] = 0.

    A parallel scan. The recursion must be linear in its first and last arguments, so that two steps
    combine into one with a new term and factor. Each pass doubles the reach: log2(T) passes
    suffice.
    """
    reach = 1
    while reach < len(term):
        later_term, later_factor = (F.pad(x[reach:], (0, 0, 0, reach)) for x in (term, factor))
        term, factor = recursion(term, factor, later_term), factor * later_factor
        reach *= 2
    return term


def minibatches(samples: Tensors, order: Tensor, cuts: list[slice]) -> Iterator[Tensors]:
    """Yield the rows order[cut] of the samples for each cut, from a single gather."""
    sizes = [cut.stop - cut.start for cut in cuts]
    columns = [x[order].split(sizes) for x in samples.values()]
    for minibatch in zip(*columns, strict=True):
        yield dict(zip(samples, minibatch, strict=True))
