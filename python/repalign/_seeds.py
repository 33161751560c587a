"""Random numbers that users can repeat."""

import numbers

import numpy as np

from repalign._errors import require


def random_state(seed: int) -> np.random.RandomState:
    """Its streams are the same in every version of NumPy."""
    require(
        isinstance(seed, numbers.Integral) and 0 <= seed < 2**32,
        f"seed must be from 0 to 2³² − 1, not {seed!r}",
    )
    return np.random.RandomState(seed)
