"""Arithmetic on the vectors of an embedding model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

BATCH = 128


def unit(vector: Sequence[float]) -> NDArray[np.float32]:
    array = np.asarray(vector, "<f4")
    return np.asarray(array / (np.linalg.norm(array) or 1), "<f4")
