"""Zones as a raster, which tells most points their zone without a test against any polygon."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from veilway.arrays import Floats, Ints

ON_A_BORDER = -2
_CELLS = 2048  # along the longer side


@dataclass(frozen=True, eq=False)
class Raster:
    west: float
    south: float
    side: float
    zone: Ints  # by column and row. The outermost cells lie outside every zone, and stand for all that is beyond.

    @classmethod
    def of(cls, shapes: NDArray[Any], zones_around: Callable[[Floats, Floats], Ints]) -> Self:
        """Cells that touch and that no border crosses are in the same zones, so one point answers for them all."""
        from scipy.ndimage import label  # slow to load

        west, south, east, north = shapely.total_bounds(shapes)
        side = max(east - west, north - south) / _CELLS
        size = int((east - west) / side) + 5, int((north - south) / side) + 5
        blank = cls(west - 2 * side, south - 2 * side, side, np.empty(size, dtype=np.int32))
        # Every point of a border is within a quarter of a side of one of these.
        x, y = shapely.get_coordinates(shapely.segmentize(shapely.boundary(shapes), side / 2)).T
        is_clear = np.ones(size, dtype=bool)
        for right, up in product((-0.3 * side, 0.3 * side), repeat=2):
            is_clear[blank._cells(x + right, y + up)] = False
        region, count = label(is_clear)
        one_cell = np.zeros(count + 1, dtype=np.int64)
        one_cell[region.ravel()] = np.arange(region.size)
        column, row = np.divmod(one_cell[1:], size[1])
        zones = zones_around(blank.west + (column + 0.5) * side, blank.south + (row + 0.5) * side)
        return replace(blank, zone=np.r_[ON_A_BORDER, zones].astype(np.int32)[region])

    def at(self, x: Floats, y: Floats) -> Ints:
        """Each point's zone, -1 for none, or `ON_A_BORDER`."""
        return self.zone[self._cells(x, y)]

    def _cells(self, x: Floats, y: Floats) -> tuple[Ints, ...]:
        steps = (x - self.west) / self.side, (y - self.south) / self.side
        return tuple(
            np.fmin(np.fmax(one, 0), size - 1).astype(np.int64)
            for one, size in zip(steps, self.zone.shape, strict=True)
        )
