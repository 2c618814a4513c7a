"""Batched NumPy inference that rounds exactly as it would for each row alone.

BLAS sums a matrix-matrix product in a different order than a vector-matrix product. Only the last
digit differs, but in a chaotic task that is enough to change the episode.
"""

from typing import Any

import numpy as np

from zoo.seam import Arrays


class RowWise(np.ndarray):
    """An array whose matmul runs row by row. Results keep this type, so it reaches every layer."""

    def __matmul__(self, weight: Any) -> Any:
        return np.matmul(self[..., None, :], weight)[..., 0, :]

    def __array_function__(self, *call: Any) -> Any:
        """Keep the type through functions such as `np.where`, which return a plain array."""
        result = super().__array_function__(*call)
        return result.view(RowWise) if type(result) is np.ndarray else result


def row_wise(obs: Arrays) -> Arrays:
    """Mark a batch of vectors as row-wise. Batches with images are left alone, for speed."""
    is_batch = "vector" in obs and len(obs["vector"]) > 1 and "image0" not in obs
    return obs | {"vector": obs["vector"].view(RowWise)} if is_batch else obs


def plain(arrays: Arrays) -> Arrays:
    return {key: np.asarray(x) for key, x in arrays.items()}
