"""A batch that a NumPy network rounds exactly as it would each row alone.

BLAS adds up a product of matrices in another order than a product of a row and a matrix. The
difference is in the last digit, but a chaotic task turns that into another episode.
"""

from typing import Any

import numpy as np

from zoo.seam import Arrays


class RowWise(np.ndarray):
    """Whatever is computed from one is one too, so every layer's product comes here."""

    def __matmul__(self, weight: Any) -> Any:
        return np.matmul(self[..., None, :], weight)[..., 0, :]

    def __array_function__(self, *call: Any) -> Any:
        """Such as `np.where`, which would return a plain array."""
        result = super().__array_function__(*call)
        return result.view(RowWise) if type(result) is np.ndarray else result


def row_wise(obs: Arrays) -> Arrays:
    """Images are left as they are: their products are what a batch is meant to speed up."""
    is_batch = "vector" in obs and len(obs["vector"]) > 1 and "image0" not in obs
    return obs | {"vector": obs["vector"].view(RowWise)} if is_batch else obs


def plain(arrays: Arrays) -> Arrays:
    return {key: np.asarray(x) for key, x in arrays.items()}
