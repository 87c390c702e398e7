"""The nearest point of the nearest segment, from a tree of boxes whose size is proportional to the map's.

Distances are measured in the plane that touches the Earth at each query, so a map may be as large as a country.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from veilway.arrays import Bools, Floats, Ints, compiled
from veilway.geo import METRES_PER_DEGREE, Plane, wrap_lon

FAN = 8  # children of a box: enough to measure them all in one pass of vector instructions
ANY_ROAD, SOME_PART = -2, -1  # in place of a part's number: no restriction, and any part at all
_NOWHERE = 1e9  # degrees; the place of the padding that fills a last box


@dataclass(frozen=True, eq=False)
class SegmentTree:
    """A complete tree: box b holds boxes FAN * b + 1 to FAN * b + FAN, and each lowest box holds FAN segments."""

    lon: float  # x is degrees east of this meridian, so that a map may cross the antimeridian
    boxes: Floats  # [box, (west, south, east, north), child]
    segments: Floats  # [lowest box, (x, y, dx, dy), child]
    along_m: Floats  # [segment, (start, end)]
    edge: Ints

    @classmethod
    def over(cls, lat: Floats, lon: Floats, along_m: Floats, edge: Ints) -> Self:
        """`lat`, `lon` and `along_m` have a row for the segments' starts and a row for their ends."""
        plane = Plane.around(lat[0], lon[0])
        order = _tiled(*np.mean(plane.to_metres(lat, lon), axis=1))
        x, y = wrap_lon(lon[:, order] - plane.lon), lat[:, order]
        bounds = _grouped(np.array([x.min(axis=0), y.min(axis=0), x.max(axis=0), y.max(axis=0)]))
        levels: list[Floats] = []
        while not levels or len(bounds) > 1:
            upper = np.where(bounds[:, 2:] == _NOWHERE, -np.inf, bounds[:, 2:]).max(axis=2)
            bounds = _grouped(np.concatenate([bounds[:, :2].min(axis=2), upper], axis=1).T)
            levels.insert(0, bounds)
        boxes = np.full(((FAN ** len(levels) - 1) // (FAN - 1), 4, FAN), _NOWHERE)
        for depth, level in enumerate(levels):
            first = (FAN**depth - 1) // (FAN - 1)
            boxes[first : first + len(level)] = level
        segments = _grouped(np.array([x[0], y[0], x[1] - x[0], y[1] - y[0]]))
        return cls(plane.lon, boxes, segments, along_m[:, order].T.copy(), edge[order])

    def nearest(
        self, lat: Floats, lon: Floats, within_m: Floats | float, wanted: Ints | int, part: Ints
    ) -> tuple[Ints, Floats, Floats, Floats, Floats]:
        """(edge, along_m, distance_m, lat, lon) for each point, among the edges whose `part` is its `wanted` one."""
        lat, lon = np.array(lat, dtype=np.float64), np.array(lon, dtype=np.float64)
        reach = np.minimum(np.broadcast_to(within_m, lat.shape) / METRES_PER_DEGREE, 1000.0)
        wanted = np.full(lat.shape, wanted, dtype=np.int64)
        tree = self.lon, self.boxes, self.segments, self.along_m, self.edge
        found = _move_to_nearest(lat, lon, reach, wanted, part, *tree)
        return *found, lat, lon

    def out_of_reach(self, lat: Floats, lon: Floats, within_m: float) -> Bools:
        """Whether `nearest` would find nothing. A point is not searched for if its cell's centre is well in reach."""
        side, no_parts = within_m / 2 / METRES_PER_DEGREE, np.empty(0, np.int64)
        row, column = np.round(lat / side), np.round(lon / side)
        _, first, cell = np.unique(row * 2**26 + column, return_index=True, return_inverse=True)
        is_out = self.nearest(row[first] * side, column[first] * side, within_m / 2, ANY_ROAD, no_parts)[0][cell] < 0
        is_out[is_out] = self.nearest(lat[is_out], lon[is_out], within_m, ANY_ROAD, no_parts)[0] < 0
        return is_out


def _tiled(x: Floats, y: Floats) -> Ints:
    """An order in which each aligned run of 2 ** k places is compact: halve along the longer side, again and again."""
    order = np.arange(len(x))
    span = 1 << (len(x) - 1).bit_length()
    while span > FAN:
        whole = len(x) // span * span
        for runs in (order[:whole].reshape(-1, span), order[None, whole:]):
            if runs.shape[1] > span // 2:
                xs, ys = x[runs], y[runs]
                along = np.where((np.ptp(xs, axis=1) > np.ptp(ys, axis=1))[:, None], xs, ys)
                runs[:] = np.take_along_axis(runs, np.argpartition(along, span // 2, axis=1), axis=1)
        span //= 2
    return order


def _grouped(rows: Floats) -> Floats:
    """[4, n] as [group, 4, FAN]."""
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % FAN)), constant_values=_NOWHERE)
    return np.ascontiguousarray(padded.reshape(4, -1, FAN).swapaxes(0, 1))


@compiled
def _move_to_nearest(
    lat: Floats,
    lon: Floats,
    reach: Floats,
    wanted: Ints,
    part: Ints,
    meridian: float,
    boxes: Floats,
    segments: Floats,
    along: Floats,
    edge: Ints,
) -> tuple[Ints, Floats, Floats]:
    """The loops over FAN have no branch to mispredict, and constant shapes and unsigned indexes keep them short."""
    found, along_m, distance_m = np.full(len(lat), -1), np.zeros(len(lat)), np.full(len(lat), np.inf)
    waiting, waiting_gap, gaps = np.empty(16 * FAN, np.int64), np.empty(16 * FAN), np.empty(FAN)
    shares = np.empty(FAN)
    boxes, segments, lowest = boxes.reshape(-1, 4, FAN), segments.reshape(-1, 4, FAN), len(boxes)
    for i in range(len(lat)):
        x, y = lon[i] - meridian, lat[i]
        x -= 360 * np.floor((x + 180) / 360)
        squeeze = np.cos(np.radians(y))
        best, nearest, share = reach[i] ** 2, -1, 0.0
        waiting[0], waiting_gap[0], top = 0, 0.0, 1
        while top:
            top -= 1
            box, gap = waiting[np.uint64(top)], waiting_gap[np.uint64(top)]
            while gap < best and box < lowest:
                row = np.uint64(box)
                for k in range(FAN):
                    dx = max(boxes[row, 0, k] - x, x - boxes[row, 2, k], 0.0) * squeeze
                    dy = max(boxes[row, 1, k] - y, y - boxes[row, 3, k], 0.0)
                    gaps[k] = dx * dx + dy * dy
                closest, gap = _least(gaps)
                for k in range(FAN):  # always written, but kept only if in reach
                    waiting[np.uint64(top)], waiting_gap[np.uint64(top)] = FAN * box + 1 + k, gaps[k]
                    top += (gaps[k] < best) & (k != closest)
                box = FAN * box + 1 + closest
            if gap < best:
                row = np.uint64(box - lowest)
                for k in range(FAN):
                    px, py = (x - segments[row, 0, k]) * squeeze, y - segments[row, 1, k]
                    dx, dy = segments[row, 2, k] * squeeze, segments[row, 3, k]
                    shares[k] = min(max(np.divide(px * dx + py * dy, dx * dx + dy * dy + 1e-300), 0.0), 1.0)
                    gaps[k] = (px - shares[k] * dx) ** 2 + (py - shares[k] * dy) ** 2
                if wanted[i] != ANY_ROAD:
                    for k in range(min(FAN, len(edge) - FAN * (box - lowest))):
                        its = part[edge[FAN * (box - lowest) + k]]
                        if its < 0 or (wanted[i] != SOME_PART and its != wanted[i]):
                            gaps[k] = np.inf
                closest, gap = _least(gaps)
                if gap < best:
                    best, nearest, share = gap, FAN * (box - lowest) + closest, shares[closest]
        if nearest >= 0:
            leaf, k = divmod(nearest, FAN)
            x = meridian + segments[leaf, 0, k] + share * segments[leaf, 2, k]
            lat[i], lon[i] = segments[leaf, 1, k] + share * segments[leaf, 3, k], x - 360 * np.floor((x + 180) / 360)
            found[i], distance_m[i] = edge[nearest], np.sqrt(best) * METRES_PER_DEGREE
            along_m[i] = along[nearest, 0] + share * (along[nearest, 1] - along[nearest, 0])
    return found, along_m, distance_m


@compiled
def _least(gaps: Floats) -> tuple[int, float]:
    least, where = gaps[0], 0
    for k in range(1, FAN):
        least = min(least, gaps[k])
    for k in range(1, FAN):
        where = max(where, k * (gaps[k] == least))
    return where, least


@compiled
def edges_near(
    x_m: float, y_m: float, squeeze: float, reach_m: float, boxes: Floats, segments: Floats, edge: Ints, near: Ints
) -> int:
    """Fill `near` with the distinct edges in reach of one point, given in a tree's degrees as metres; count them."""
    x, y, reach = x_m / METRES_PER_DEGREE, y_m / METRES_PER_DEGREE, (reach_m / METRES_PER_DEGREE) ** 2
    waiting, top, count = np.empty(16 * FAN, np.int64), 1, 0
    waiting[0] = 0
    while top:
        top -= 1
        box = waiting[top]
        for k in range(FAN):
            if box < len(boxes):
                dx = max(boxes[box, 0, k] - x, x - boxes[box, 2, k], 0.0) * squeeze
                dy = max(boxes[box, 1, k] - y, y - boxes[box, 3, k], 0.0)
                waiting[top] = FAN * box + 1 + k
                top += dx * dx + dy * dy < reach
                continue
            leaf = box - len(boxes)
            px, py = (x - segments[leaf, 0, k]) * squeeze, y - segments[leaf, 1, k]
            dx, dy = segments[leaf, 2, k] * squeeze, segments[leaf, 3, k]
            share = min(max((px * dx + py * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
            if (px - share * dx) ** 2 + (py - share * dy) ** 2 < reach and count < len(near):
                near[count], known = edge[FAN * leaf + k], 0
                while near[known] != near[count]:
                    known += 1
                count += known == count
    return count
