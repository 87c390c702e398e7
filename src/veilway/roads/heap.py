"""A binary min-heap in two arrays, for compiled searches. Unsigned indexes spare Numba's test for negative ones."""

import numpy as np

from veilway.arrays import Floats, Ints, inner

_ONE = np.uint64(1)


@inner
def push(keys: Floats, nodes: Ints, size: int, key: float, node: int) -> int:
    """Add to a binary heap of `size` entries, and return its new size."""
    hole = np.uint64(size)
    while hole and keys[(hole - _ONE) >> _ONE] > key:
        parent = (hole - _ONE) >> _ONE
        keys[hole], nodes[hole], hole = keys[parent], nodes[parent], parent
    keys[hole], nodes[hole] = key, node
    return size + 1


@inner
def drop_first(keys: Floats, nodes: Ints, size: int) -> int:
    """Sink the hole at the top to a leaf, then fill it with the last entry."""
    last, hole, child = np.uint64(size - 1), np.uint64(0), _ONE
    while child < last:
        child += np.uint64(keys[child + _ONE] < keys[child])
        keys[hole], nodes[hole], hole = keys[child], nodes[child], child
        child += child + _ONE
    push(keys, nodes, np.int64(hole), keys[last], nodes[last])  # type: ignore[arg-type]
    return size - 1
