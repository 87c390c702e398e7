"""The frontier of a route search: a 4-ary min-heap of single integers, so that it compares and moves without a branch.

An entry is the bits of a cost of 0 or more, which order as the costs do, with a node's number in place of the lowest.
On a map of a million nodes that leaves a cost nine digits. Map matching needs them all, and so has `heap`.
"""

import numpy as np

from veilway.arrays import Ints, inner

NONE = 2**63 - 1  # after every entry
_ONE, _TWO, _FAN = np.uint64(1), np.uint64(2), np.uint64(4)


@inner
def entry_of(cost: float, node: int, node_bits: int) -> int:
    return np.float64(cost).view(np.int64) & ~node_bits | node  # type: ignore[return-value]


@inner
def push(heap: Ints, size: int, entry: int) -> int:
    """Add to a heap of `size` entries, and return its new size."""
    hole = np.uint64(size)
    while hole and heap[(hole - _ONE) // _FAN] > entry:
        parent = (hole - _ONE) // _FAN
        heap[hole], hole = heap[parent], parent
    heap[hole] = entry
    return size + 1


@inner
def drop_first(heap: Ints, size: int) -> int:
    """Sink the hole at the top to a leaf, then fill it with the last entry. `heap` needs three places to spare."""
    last, hole, child = np.uint64(size - 1), np.uint64(0), _ONE
    entry = heap[last]
    for k in range(4):
        heap[last + np.uint64(k)] = NONE
    while child < last:
        a, b, c, d = heap[child], heap[child + _ONE], heap[child + _TWO], heap[child + _TWO + _ONE]
        left, right = min(a, b), min(c, d)
        child += np.uint64(b < a) * np.uint64(left <= right) + (_TWO + np.uint64(d < c)) * np.uint64(right < left)
        heap[hole], hole = min(left, right), child
        child = _FAN * child + _ONE
    if last:
        push(heap, np.int64(hole), entry)  # type: ignore[arg-type]
    return size - 1
