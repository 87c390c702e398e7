"""Map matching with a hidden Markov model (Newson and Krumm 2009): which roads each trip drove, and when.

A trip's match depends on its own fixes and the map alone, so a bound on what it adds to a statistic still holds.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise

import numpy as np

from veilway.arrays import Bools, Floats, Ints, compiled, groups_of, offsets_of, run_offsets
from veilway.engine.batches import in_parallel
from veilway.geo import distance_m
from veilway.roads.network import Network, Positions, Snapped
from veilway.roads.viterbi import (
    ALONG,
    BEFORE,
    EDGE,
    ENTERED,
    FIX,
    N_NUMBERS,
    RESUMED,
    YOUNG_ENTRIES,
    SearchGraph,
    coordinates,
    likeliest_path,
)
from veilway.tables import MICROSECONDS, Points

_FIXES_A_TASK = 30_000
_search_graph = lru_cache(maxsize=1)(SearchGraph.of)


@dataclass(frozen=True, kw_only=True, eq=False)
class Matches:
    """Trip i drove edges[offsets[i]:offsets[i + 1]], each from `enter_m` to `leave_m`. It may have driven none.

    Within a stretch, each edge starts where the last one ended, or is its twin after a U-turn.
    """

    roads: Network
    trips: Points
    offsets: Ints
    edges: Ints
    enter_m: Floats
    leave_m: Floats
    enter_us: Ints  # UTC, at an even speed between fixes. A wait at a junction counts for the edge that leads to it.
    leave_us: Ints
    resumes: Bools  # whether the edge starts an unbroken stretch: the trip's first, or one after a gap or off the map
    positions: Positions  # of each fix; edge -1 for an outlier or a fix off the map

    @property
    def driven_m(self) -> Floats:
        return self.leave_m - self.enter_m

    @cached_property
    def trip(self) -> Ints:
        """Who drove each of `edges`."""
        return groups_of(self.offsets)

    @cached_property
    def fixes(self) -> Snapped:
        """Each fix at its matched position, or where it was if it has none."""
        lat, lon, on_road = self.trips.lat.copy(), self.trips.lon.copy(), self.positions.edge >= 0
        lat[on_road], lon[on_road] = self.roads.locate(self.positions.take(on_road))
        moved_m = np.where(on_road, distance_m(lat, lon, self.trips.lat, self.trips.lon), np.inf)
        return Snapped(self.positions.edge, self.positions.along_m, moved_m, lat, lon)


def match(roads: Network, trips: Points) -> Matches:
    """Match every trip, on threads."""
    tasks = run_offsets(trips.offsets[:-1] // _FIXES_A_TASK) if trips.n_rows else np.zeros(2, dtype=np.int64)
    parts = in_parallel(partial(_match_some, roads, _search_graph(roads), trips), pairwise(tasks))
    sizes, edges, metres, times_us, resumes, fix_edge, fix_along_m = map(np.concatenate, zip(*parts, strict=True))
    return Matches(
        roads=roads,
        trips=trips,
        offsets=offsets_of(sizes),
        edges=edges,
        enter_m=metres[:, 0],
        leave_m=metres[:, 1],
        enter_us=times_us[:, 0],
        leave_us=times_us[:, 1],
        resumes=resumes,
        positions=Positions(fix_edge, fix_along_m),
    )


_Columns = tuple[Ints, Ints, Floats, Ints, Bools, Ints, Floats]


def _match_some(roads: Network, graph: SearchGraph, trips: Points, task: tuple[int, int]) -> _Columns:
    offsets = trips.offsets[task[0] : task[1] + 1].astype(np.int64)
    rows, offsets = slice(offsets[0], offsets[-1]), offsets - offsets[0]
    lat, time_us = trips.lat[rows].astype(np.float64), trips.time_us[rows].astype(np.int64)
    fixes = *coordinates(roads, lat, trips.lon[rows].astype(np.float64)), np.cos(np.radians(lat))
    used, path, along_m, starts = _paths(*fixes, time_us / MICROSECONDS, offsets, graph)
    return _timed(*fixes, time_us, offsets, used, path, along_m, starts, roads.length_m)


@compiled
def _paths(
    x: Floats, y: Floats, squeeze: Floats, time_s: Floats, offsets: Ints, graph: SearchGraph
) -> tuple[Bools, Ints, Floats, Ints]:
    """Which fixes were used, and the trips' paths: rows of (edge, fix), metres along each edge, and offsets."""
    edges, links, vertices, boxes, segments, segment_edge = graph
    used, cheapest, starts = np.empty(len(x), np.bool_), np.full(len(edges), np.inf), np.zeros(len(offsets), np.int64)
    path, along_m = np.empty((4 * len(x), 2), np.int64), np.empty(4 * len(x))
    trip, room = 0, 2 * YOUNG_ENTRIES + 4 * len(x)  # memory that is never written costs nothing
    while trip < len(offsets) - 1:  # again with more room, whenever a trip needs it
        trail, numbers, room = np.empty((room, 3), np.int64), np.empty((room, N_NUMBERS)), 4 * room
        keys, heap = np.empty(len(trail) + 1), np.empty(len(trail) + 1, np.int64)
        while trip < len(offsets) - 1:
            a, b = offsets[trip], offsets[trip + 1]
            last = likeliest_path(
                x[a:b], y[a:b], squeeze[a:b], time_s[a:b], used[a:b],
                edges, links, vertices, boxes, segments, segment_edge, cheapest, trail, numbers, keys, heap,
            )  # fmt: skip
            if last == -2:
                break
            end, entry = starts[trip], last
            while entry >= 0:
                end, entry = end + 1, trail[entry, BEFORE]
            if end > len(path):
                path = np.concatenate((path, np.empty((end, 2), np.int64)))
                along_m = np.concatenate((along_m, np.empty(end)))
            for row in range(end - 1, starts[trip] - 1, -1):
                path[row, 0], path[row, 1], along_m[row] = trail[last, EDGE], trail[last, FIX], numbers[last, ALONG]
                last = trail[last, BEFORE]
            starts[trip + 1], trip = end, trip + 1
    return used, path, along_m, starts


@compiled
def _timed(
    x: Floats,
    y: Floats,
    squeeze: Floats,
    time_us: Ints,
    offsets: Ints,
    used: Bools,
    path: Ints,
    along_m: Floats,
    starts: Ints,
    length_m: Floats,
) -> _Columns:
    """Paths as the edges driven with their metres and times, and the fixes' positions on them."""
    sizes, most = np.zeros(len(offsets) - 1, np.int64), starts[-1]
    edges, resumes, ends_m = np.empty(most, np.int64), np.zeros(most, np.bool_), np.empty(most)
    metres, times_us = np.empty((most, 2)), np.empty((most, 2), np.int64)
    fix_edge, fix_along_m, odometer_m = np.full(len(x), -1), np.zeros(len(x)), np.zeros(len(x))
    rows = 0
    for trip in range(len(sizes)):
        at = starts[trip]
        while at < starts[trip + 1]:  # a stretch: RESUMED, a fix, then fixes and the edges between them
            at += 1
            first_row, first_fix = rows, offsets[trip] + path[at, 1]
            driven_m, from_m, last_fix = 0.0, along_m[at], first_fix
            while at < starts[trip + 1] and path[at, 1] != RESUMED:
                edge, ends = path[at, 0], at + 1 == starts[trip + 1] or path[at + 1, 1] == RESUMED
                if path[at, 1] >= 0:
                    last_fix = offsets[trip] + path[at, 1]
                    fix_edge[last_fix], fix_along_m[last_fix] = edge, along_m[at]
                    odometer_m[last_fix] = driven_m + (along_m[at] - from_m)
                if ends or path[at + 1, 1] < 0:
                    to_m = length_m[edge] if not ends and path[at + 1, 1] == ENTERED else along_m[at]
                    if to_m > from_m:
                        driven_m += to_m - from_m
                        edges[rows], metres[rows, 0], metres[rows, 1], ends_m[rows] = edge, from_m, to_m, driven_m
                        rows += 1
                    from_m = 0.0 if ends else along_m[at + 1]
                at += 1
            while last_fix + 1 < offsets[trip + 1] and not used[last_fix + 1]:
                last_fix += 1

            # A fix that was too near to be used follows the one before it, by as much as it lies toward the next.
            anchor = onward = before = first_fix
            timed = first_row
            for fix in range(first_fix, last_fix + 1):
                if used[fix]:
                    anchor = fix
                elif fix_edge[anchor] >= 0:
                    onward = max(onward, fix)
                    while onward < last_fix and not (used[onward] and fix_edge[onward] >= 0):
                        onward += 1
                    dx, dy = (x[onward] - x[anchor]) * squeeze[fix], y[onward] - y[anchor]
                    ahead_m = (x[fix] - x[anchor]) * squeeze[fix] * dx + (y[fix] - y[anchor]) * dy
                    ahead_m = odometer_m[anchor] + ahead_m / (math.sqrt(dx * dx + dy * dy) + 1e-9)
                    odometer_m[fix] = max(min(ahead_m, odometer_m[onward]), odometer_m[before])
                    fix_edge[fix], fix_along_m[fix] = fix_edge[anchor], fix_along_m[anchor]
                if fix_edge[fix] < 0 or rows == first_row:
                    continue
                while timed < rows - 1 and ends_m[timed] < odometer_m[fix]:
                    share = (ends_m[timed] - odometer_m[before]) / (odometer_m[fix] - odometer_m[before])
                    passed_us = time_us[before] + int(share * (time_us[fix] - time_us[before]))
                    times_us[timed, 1] = times_us[timed + 1, 0] = passed_us
                    timed += 1
                fix_edge[fix], before = edges[timed], fix
                fix_along_m[fix] = max(metres[timed, 1] - (ends_m[timed] - odometer_m[fix]), 0.0)
            if rows > first_row:
                rows = timed + 1  # a last edge too short to move the odometer was not driven
                resumes[first_row] = True
                times_us[first_row, 0], times_us[timed, 1] = time_us[first_fix], time_us[last_fix]
            sizes[trip] += rows - first_row
    return sizes, edges[:rows], metres[:rows], times_us[:rows], resumes[:rows], fix_edge, fix_along_m
