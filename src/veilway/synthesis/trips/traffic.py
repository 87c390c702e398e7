"""Traffic and speed, as tables to which each trip adds a vector of length at most 1, from its own fixes alone.

The same code describes synthetic trips, so whatever it distorts, such as the corners that sparse fixes cut, it distorts
alike on both sides. No map matching is needed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from veilway.arrays import Floats, Ints, compiled, groups_of, offsets_of
from veilway.engine.batches import in_batches
from veilway.estimation.survey import Entries
from veilway.estimation.tiles import Tiles, z_order
from veilway.geo import Plane
from veilway.motion.tracks import Tracks
from veilway.roads.network import ROAD_CLASSES, Network
from veilway.tables import HOURS_A_WEEK, Points, calendar

FINEST_DEPTH = 39  # tiles of 38 by 76 m: a few times the error of GPS
SHORTEST_STEP_S, _MOST_FIXES = 10, 200
_MOST_PIECES = 16
_ROWS_A_PART = 60_000  # arrays of their pieces are small enough to be reused, where larger ones are each mapped anew
_DRIFT_M = 10.0  # towards a trip's end, which gives a vehicle that stands a direction
_SNAPPED_FIXES = 6  # of a trip


class Pieces(NamedTuple):
    """Short straight parts of trips, in order."""

    trip: Ints
    code: Ints  # of its middle, in Z-order on the map's plane
    step: Ints  # the row that its step leads into
    share: Floats  # of that step

    @classmethod
    def of(cls, tracks: Tracks, plane: Plane, longest_m: float) -> Self:
        counts = np.clip(np.round(tracks.step_m / longest_m), 1, _MOST_PIECES).astype(np.int64)
        counts[tracks.first] = 0
        offsets = offsets_of(counts)
        step = groups_of(offsets)
        share = 1 / counts[step]
        back = (offsets[step + 1] - np.arange(len(step)) - 0.5) * share
        code = z_order(
            *plane.to_degrees(tracks.x[step] - back * tracks.dx[step], tracks.y[step] - back * tracks.dy[step])
        )
        return cls(tracks.trip[step], code, step, share.astype(np.float32))


def thinned(tracks: Tracks) -> Tracks:
    """No more fixes than show a route. Denser ones would cost time, and add mostly the jitter of GPS."""
    tick = tracks.time_s // np.maximum(tracks.duration_s / _MOST_FIXES, SHORTEST_STEP_S)[tracks.trip]
    keep = tracks.steps(tick) > 0
    keep[tracks.ends] = True
    return tracks if keep.all() else tracks.keep_rows(keep)


def tiles_for(codes: Ints, weights: Floats, count: float) -> Tiles:
    """About `count` tiles of about equal weight, which hold all the ascending codes. Fewer nest in more."""
    ladder, tiles = np.r_[0, np.cumsum(weights / weights.sum())], Tiles.holding(codes[[0, -1]], 0)
    while True:
        first = np.searchsorted(codes, tiles.first)
        last = np.searchsorted(codes, tiles.stop)
        splits = (ladder[last] - ladder[first] > 1.6 / count) & (tiles.depth < FINEST_DEPTH)
        tiles = tiles.keep(last > first)
        if not splits.any():
            return tiles
        tiles = tiles.split(splits[last > first].astype(np.int64))[0]


@dataclass(frozen=True, eq=False)
class Grid:
    """What every table of one fit shares. It follows from the map and from noisy answers."""

    roads: Network
    cuts: Ints  # the codes at which some table's tile begins or ends
    piece_m: float
    pace: float  # a typical one, in seconds a metre

    @classmethod
    def of(cls, roads: Network, tables: Iterable["Table"], piece_m: float, pace: float) -> Self:
        cuts = [np.r_[one.tiles.first, one.tiles.stop] for one in tables if one.tiles is not None]
        return cls(roads, np.unique(np.concatenate([[0], *cuts])), piece_m, pace)


class Counted(NamedTuple):
    """Real trips, and whether a person's count together."""

    trips: Points
    by_person: bool

    def sizes(self) -> Ints:
        return np.diff(self.trips.user_offsets)

    def unit(self, trip: Ints) -> Ints:
        return self.trips.owner[trip] if self.by_person else trip


@dataclass(frozen=True, eq=False)
class Steps:
    """Trips, real or synthetic, on a grid."""

    grid: Grid
    tracks: Tracks
    by_person: bool = False
    last_vectors: dict["Table", "Vectors"] = field(default_factory=dict)  # traffic and delays are asked for in turn

    @classmethod
    def parts_of(cls, batch: Counted, grid: Grid) -> Iterator[Self]:
        for load in in_batches(batch.trips, _ROWS_A_PART).loaders:
            yield cls(grid, thinned(Tracks.of(load(), grid.roads.plane)), batch.by_person)

    def sizes(self) -> Ints:
        return np.bincount(self.tracks.owner)

    def unit(self, trip: Ints) -> Ints:
        return self.tracks.owner[trip] if self.by_person else trip

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces.of(self.tracks, self.grid.roads.plane, self.grid.piece_m)

    @cached_property
    def tile(self) -> Ints:
        return _last_cuts(self.grid.cuts, self.pieces.code)

    @cached_property
    def hour(self) -> Ints:
        _, day, hour = calendar(self.tracks.departure_s)
        return day * 24 + hour

    @cached_property
    def delay_m(self) -> Floats:
        """How much farther each step would have gone at the typical pace."""
        return self.tracks.gap_s / self.grid.pace - self.tracks.step_m

    @cached_property
    def directions(self) -> tuple[Ints, Floats]:
        """Each step as its parts along two of east, west, north and south. No street then lies on a boundary."""
        tracks = self.tracks
        whole = np.diff(tracks.xy[tracks.ends], axis=0)[0]
        drift = whole * _DRIFT_M / (np.linalg.norm(whole, axis=1, keepdims=True) + 1)
        move, stands = np.column_stack([tracks.dx, tracks.dy]), np.flatnonzero(tracks.step_m < 2 * _DRIFT_M)
        move[stands] += drift[tracks.trip[stands]]
        return (move < 0) + np.array([0, 2]), np.abs(move) / (np.hypot(*move.T)[:, None] + 1e-9)


class Vectors(NamedTuple):
    """Each trip's cells, with its metres and its delay there, both over the length of its vector of metres."""

    trip: Ints
    cell: Ints
    traffic: Floats
    delay: Floats


@dataclass(frozen=True, eq=False)
class Table:
    """Cells by place, direction and period of the week. Places are groups of tiles or, without any, classes of road."""

    tiles: Tiles | None
    directions: int  # 1 or 4
    period: Ints  # for each hour of the week

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return len(ROAD_CLASSES if self.tiles is None else self.tiles), self.directions, int(self.period.max()) + 1

    def vectors(self, steps: Steps) -> Vectors:
        tracks, (_, _, periods) = steps.tracks, self.shape
        if self.tiles is None:
            stride = (tracks.sizes // _SNAPPED_FIXES + 1)[tracks.trip]
            step: Ints = np.flatnonzero(
                (np.arange(len(stride)) - tracks.first[tracks.trip] - 1) % stride == stride // 2
            )
            step, roads = step[tracks.gap_s[step] > 0], steps.grid.roads
            edge = roads.snap(*roads.plane.to_degrees(tracks.x[step], tracks.y[step]), within_m=50).edge
            trip, place, share = (
                tracks.trip[step],
                np.where(edge < 0, -1, roads.road_class[edge]),
                np.ones(len(step), np.float32),
            )
        else:
            (trip, _, step, share), place = steps.pieces, self.places(steps)
        rows = len(tracks.x), 1
        direction, part = steps.directions if self.directions > 1 else (np.zeros(rows, np.int64), np.ones(rows))
        found = _added_up(
            trip,
            place.astype(np.int32, copy=False),
            step,
            share,
            direction,
            part,
            tracks.step_m,
            steps.delay_m,
            self.shape[0],
            self.directions,
        )
        return Vectors(found[0], found[1] * periods + self.period[steps.hour][found[0]], *found[2:])

    def traffic(self, steps: Steps) -> Entries:
        steps.last_vectors.clear()
        found = steps.last_vectors[self] = self.vectors(steps)
        return Entries(steps.unit(found.trip), found.cell, found.traffic)

    def delays(self, steps: Steps) -> Entries:
        found = steps.last_vectors.get(self) or self.vectors(steps)
        return Entries(steps.unit(found.trip), found.cell, found.delay)

    def places(self, steps: Steps) -> Ints:
        """The place of each piece, or -1."""
        assert self.tiles is not None
        return self.tiles.index(steps.grid.cuts)[steps.tile]

    def of_edges(self, edges: Steps) -> Any:
        """A sparse matrix of the share of each edge that lies in each place and direction."""
        roads, shape = edges.grid.roads, (edges.grid.roads.n_edges, prod(self.shape[:2]))
        if self.tiles is None:
            return csr_array((np.ones(shape[0]), (np.arange(shape[0]), roads.road_class)), shape)
        edge, cell, length, _ = replace(self, period=np.zeros(HOURS_A_WEEK, np.int64)).vectors(edges)
        return csr_array((length**2, cell, offsets_of(np.bincount(edge, minlength=shape[0]))), shape)


@compiled
def _last_cuts(cuts: Ints, codes: Ints) -> Ints:
    """The last cut that is at most each code. The first cut is 0.

    Unlike `searchsorted`, it takes each step of the bisection for many codes at once, so none waits for a branch.
    """
    found = np.zeros(len(codes), np.uint32)
    for first in range(0, len(codes), 256):
        at, own, left = found[first : first + 256], codes[first : first + 256], len(cuts)
        while left > 1:
            half = np.uint32(left // 2)
            for i in range(len(own)):
                at[i] += half * np.uint32(cuts[np.uint32(at[i] + half)] <= own[i])
            left -= left // 2
    return found


@compiled
def _added_up(
    trip: Ints,
    place: Ints,
    step: Ints,
    share: Floats,
    direction: Ints,
    part: Floats,
    metres: Floats,
    delay: Floats,
    places: int,
    directions: int,
) -> tuple[Ints, Ints, Floats, Floats]:
    """The pieces of each trip added up by cell and scaled, with no delay longer than 1."""
    most = len(trip) * part.shape[1]
    owner, cell, traffic, late = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most), np.empty(most)
    row_of, filled, first = np.full(places * directions, -1), 0, 0
    for i in range(len(trip)):
        for k in range(part.shape[1] * (place[i] >= 0)):
            own = place[i] * directions + direction[step[i], k]
            if row_of[own] < first:
                row_of[own], owner[filled], cell[filled] = filled, trip[i], own
                traffic[filled], late[filled], filled = 0.0, 0.0, filled + 1
            traffic[row_of[own]] += metres[step[i]] * share[i] * part[step[i], k]
            late[row_of[own]] += delay[step[i]] * share[i] * part[step[i], k]
        if i + 1 == len(trip) or trip[i + 1] != trip[i]:
            traffic_squares, late_squares = 1.0, 1.0
            for row in range(first, filled):
                traffic_squares, late_squares = traffic_squares + traffic[row] ** 2, late_squares + late[row] ** 2
            for row in range(first, filled):
                traffic[row] /= np.sqrt(traffic_squares)
                late[row] /= np.sqrt(max(traffic_squares, late_squares))
            first = filled
    return owner[:filled], cell[:filled], traffic[:filled], late[:filled]
