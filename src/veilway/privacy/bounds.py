"""Sums to which no unit (a person or a trip) can add a vector longer than 1, even after rounding to integers.

Sums are in quanta, `QUANTA` to the unit of length. They are integers, so sums over separate batches of units add up
to exactly the sum over all of them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from veilway.arrays import Floats, Ints, offsets_of

QUANTA = 2**16
# Far above the rounding error of a sum of squares, so that a scaled vector is shorter than 1 in exact arithmetic too.
_MARGIN = 1 - 2**-20
_GRID = 2.0**26


def _quantise(values: Floats, lengths: Floats) -> NDArray[np.int64]:
    """Values of vectors of the given lengths, shortened to at most 1, in quanta."""
    with np.errstate(invalid="ignore"):
        scaled = values * (_MARGIN * QUANTA / np.maximum(lengths, 1))
    # Rounding towards zero never lengthens a vector. A vector that is not finite counts as zero.
    return np.trunc(np.where(np.isfinite(scaled), scaled, 0)).astype(np.int64)


def l2_clipped_sum(vectors: Floats) -> Ints:
    """The sum of a matrix's rows, one for each unit, each first shortened to length 1 if it is longer."""
    vectors = vectors.astype(np.float64, copy=False)
    return np.asarray(_quantise(vectors, np.linalg.norm(vectors, axis=1, keepdims=True)).sum(axis=0))


def l2_clipped_sparse_sum(unit: Ints | None, cell: Ints, n_cells: int, values: Floats | float = 1.0) -> Ints:
    """`l2_clipped_sum` of the sparse matrix in which entry i adds `values[i]` to row `unit[i]`, column `cell[i]`.

    Without `unit`, each entry is a row of its own. Entries of cell -1 are left out.
    """
    if unit is None:
        values = np.asarray(values, dtype=np.float64)
        quanta, cell = np.broadcast_to(_quantise(values, np.abs(values)), cell.shape), cell.astype(np.int64) + 1
        totals = np.zeros(n_cells + 1, dtype=np.int64)
        np.add.at(totals, cell, quanta)
        return totals[1:]
    vectors = _vectors(unit, cell, n_cells, values, int(unit.max(initial=0)) + 1)
    quanta = _quantise(vectors.data, _lengths(vectors)[vectors.indices])
    return np.asarray(np.diff(offsets_of(quanta)[vectors.indptr]))


def l2_norms(unit: Ints, cell: Ints, n_cells: int, values: Floats | float, *, n_units: int) -> Floats:
    """The length of each row of that matrix, before clipping."""
    return _lengths(_vectors(unit, cell, n_cells, values, n_units))


def _lengths(vectors: Any) -> Floats:
    return np.sqrt(np.bincount(vectors.indices, vectors.data**2, vectors.shape[0]))


def _vectors(unit: Ints, cell: Ints, n_cells: int, values: Floats | float, n_units: int) -> Any:
    """The matrix by columns. Entries mostly come unit by unit, and then no column needs sorting."""
    kept = cell >= 0 if cell.min(initial=0) < 0 else slice(None)
    # On this grid sums are exact, so a row does not depend on the order in which other rows leave its entries.
    values = np.broadcast_to(np.round(np.asarray(values, dtype=np.float64) * _GRID) / _GRID, cell.shape)
    return coo_array((values[kept], (unit[kept], cell[kept])), shape=(n_units, n_cells)).tocsc()
