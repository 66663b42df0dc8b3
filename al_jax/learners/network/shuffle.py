"""Shuffled epochs as a pure function of the step, with no state, sort or loop on the data.

The swap-or-not shuffle (Hoang, Morris and Rogaway, 2012) gives one position of a permutation at a
time, and its length may be a traced value. The same code runs on NumPy and JAX arrays.
"""

from typing import Any

import numpy as np

ROUNDS = 24


def batch_rows(seed: Any, steps: Any, size: int, count: Any) -> Any:
    """The rows, below `count`, of the batches of `size` at `steps`: [len(steps), size].

    `steps` is a uint32 vector; `seed` and `count` are uint32 scalars.
    """
    xp = steps.__array_namespace__()
    positions = steps[:, None] * np.uint32(size) + xp.arange(size, dtype=xp.uint32)
    return shuffled(seed, positions, count)


def shuffled(seed: Any, positions: Any, count: Any) -> Any:
    """What stands at `positions` in an endless series of permutations of `count` rows.

    All three are uint32, and broadcast together.
    """
    xp = positions.__array_namespace__()
    rows, key = positions % count, _scramble(_scramble(positions // count + 1) ^ seed)
    for _ in range(ROUNDS):
        key = _scramble(key + np.uint32(0x9E3779B9))
        partners = (key % count + count - rows) % count
        rows = xp.where(_scramble(key ^ xp.maximum(rows, partners)) & 1, partners, rows)
    return rows.astype(xp.int32)


def _scramble(x: Any) -> Any:
    """MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
