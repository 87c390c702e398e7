"""The likeliest way that a trip took over the roads: Viterbi's algorithm on the model of Newson and Krumm (2009).

Costs are negative log-likelihoods, in metres of main road. A transition is exponential in the cost of its route, so a
whole Viterbi step is one A* search from all of the last fix's states at once, and each edge that it reaches near the
next fix is a state of that one. A beam bounds the search. Two further kinds of state make the model robust: an earlier
state may pass over a fix as an outlier, and a trip may leave the map and come back anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from veilway.arrays import Bools, Floats, Ints, compiled, inner
from veilway.geo import METRES_PER_DEGREE, wrap_lon
from veilway.roads.heap import drop_first, push
from veilway.roads.network import ROAD_CLASSES, Network
from veilway.roads.snapping import edges_near

REACH_M = 75.0  # a fix farther than this from a road is not on it
LONGEST_GAP_S = 600.0  # after a longer silence, the route is unknown
FASTEST_M_S = 70.0
STANDING_M = 20.0  # a fix this near the last one that was used says nothing of the route

# Emission: Gaussian up to about GPS_ERROR_M, with the exponential tails that reflections off buildings give.
GPS_ERROR_M = 10.0
_EMISSION = 6.0  # for each metre off the road, in the tail
_MINOR_ROAD = {"tertiary": 1.1, "unclassified": 1.3, "residential": 1.3, "living_street": 1.6, "service": 1.8}
_RIGHT_ANGLE, _U_TURN = 20.0, 100.0
_OUTLIER, _OUTLIER_A_SECOND = 150.0, 12.0  # the longer the interval, the farther a real excursion can go
_LEAVING, _OFF_MAP_A_METRE, _OFF_MAP_A_FIX = 400.0, 3.0, 250.0
_BEAM = 120.0
_MOST_OUTLIERS = 2  # in a row
YOUNG_ENTRIES = 8192  # after so many, those that lead to no state are dropped

# In place of a fix's number: an edge driven onto at its tail, by a U-turn on its twin, or from off the map.
ENTERED, TURNED, RESUMED = -1, -2, -3
# The columns of a search's entries: whole numbers in `trail`, and the rest in `numbers`.
EDGE, BEFORE, FIX = range(3)
_COST, ALONG, _X, _Y, _OUTLIERS, _RANGE = range(N_NUMBERS := 6)  # _RANGE: the metres that there is still time to drive
_FIRST_VERTEX, _LAST_VERTEX, _FIRST_ONWARD, _END_ONWARD, _TWIN = range(5)
_PRICE, _LENGTH, _HEAD_X, _HEAD_Y, _IN_X, _IN_Y, _OUT_X, _OUT_Y, _WEST, _SOUTH, _EAST, _NORTH = range(12)


class SearchGraph(NamedTuple):
    """A network laid out for the search. x and y are degrees from its middle meridian and the equator, in metres."""

    edges: Floats  # a row for each, with the columns above
    links: Ints  # likewise, for whole numbers
    vertices: Floats  # x, y, and metres along the edge
    boxes: Floats  # this and the next two are the network's `SegmentTree`
    segments: Floats
    segment_edge: Ints

    @classmethod
    def of(cls, roads: Network) -> "SearchGraph":
        x, y = coordinates(roads, roads.lat, roads.lon)
        first, last = roads.offsets[:-1], roads.offsets[1:] - 1
        along_m = roads.odometer_m - np.repeat(roads.odometer_m[first], np.diff(roads.offsets))
        price = np.array([_MINOR_ROAD.get(name, 1.0) for name in ROAD_CLASSES])[roads.road_class]
        columns = [price, roads.length_m, x[last], y[last]]
        for start in (first, last - 1):
            dx, dy = (x[start + 1] - x[start]) * np.cos(np.radians(roads.lat[start])), y[start + 1] - y[start]
            columns += list(np.array([dx, dy]) / np.maximum(np.hypot(dx, dy), 1e-9))
        columns += [bound.reduceat(axis, first) for bound in (np.minimum, np.maximum) for axis in (x, y)]
        links = first, last, roads.out_offsets[roads.head], roads.out_offsets[roads.head + 1], roads.twin
        return cls(
            np.column_stack(columns),
            np.column_stack(links).astype(np.int32),
            np.column_stack([x, y, along_m]),
            roads.tree.boxes,
            roads.tree.segments,
            roads.tree.edge,
        )


def coordinates(roads: Network, lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    """(x, y). A difference in x is shrunk by the cosine of each fix's own latitude, so a map may span a country."""
    return wrap_lon(lon - roads.tree.lon) * METRES_PER_DEGREE, lat * METRES_PER_DEGREE


@compiled
def likeliest_path(
    x: Floats,
    y: Floats,
    squeeze: Floats,
    time_s: Floats,
    used: Bools,
    edges: Floats,
    links: Ints,
    vertices: Floats,
    boxes: Floats,
    segments: Floats,
    segment_edge: Ints,
    cheapest: Floats,
    trail: Ints,
    numbers: Floats,
    keys: Floats,
    heap: Ints,
) -> int:
    """The last entry of one trip's path in `trail`; -1 if no fix is on the map, and -2 if `trail` is too short.

    `used` is set for the fixes that were searched for. `cheapest` is infinite for each edge, and is left so.
    """
    entries, old, room = 0, 0, len(trail) - 16
    states, n_states = np.empty(256 + 2, np.int64), 0
    found, near = np.empty(128, np.int64), np.empty(512, np.int64)
    off_map, left_at = -_OFF_MAP_A_FIX, -1  # the cost of being off the map, and the last state before
    best, best_state, previous = np.inf, -1, 0
    for fix in range(len(x)):
        px, py, shrink = x[fix], y[fix], squeeze[fix]
        step_m = math.sqrt(((px - x[previous]) * shrink) ** 2 + (py - y[previous]) ** 2)
        gap_s = time_s[fix] - time_s[max(fix - 1, 0)]
        used[fix] = step_m > STANDING_M or fix == 0 or fix == len(x) - 1
        if not used[fix]:
            continue
        previous = fix
        if best + _LEAVING < off_map + _OFF_MAP_A_FIX:
            off_map, left_at = best + _LEAVING - _OFF_MAP_A_FIX, best_state
        off_map += _OFF_MAP_A_FIX + _OFF_MAP_A_METRE * step_m
        if gap_s > LONGEST_GAP_S and step_m > REACH_M:
            n_states = 0

        size = 0
        for k in range(n_states):
            state = states[k]
            apart_m = math.sqrt(((px - numbers[state, _X]) * shrink) ** 2 + (py - numbers[state, _Y]) ** 2)
            numbers[state, _RANGE] = REACH_M + FASTEST_M_S * (time_s[fix] - time_s[trail[state, FIX]])
            if apart_m < numbers[state, _RANGE] + REACH_M:
                size = push(keys, heap, size, numbers[state, _COST] + apart_m, state)
        last_best, best, best_state, n_found = best_state, np.inf, -1, 0
        limit, first_entry, may_resume = off_map + _OFF_MAP_A_FIX + _BEAM, entries, True
        while entries < room:
            if size == 0 or keys[0] >= limit:
                if not (may_resume and off_map < limit):
                    break
                size, may_resume = 0, False
                count = edges_near(px, py, shrink, REACH_M, boxes, segments, segment_edge, near)
                for k in range(2 * count):
                    edge = links[near[k // 2], _TWIN] if k % 2 else near[k // 2]
                    if edge >= 0 and entries < room:
                        trail[entries, EDGE], trail[entries, BEFORE], trail[entries, FIX] = edge, left_at, RESUMED
                        numbers[entries, _COST], numbers[entries, ALONG], numbers[entries, _RANGE] = (
                            off_map,
                            0.0,
                            np.inf,
                        )
                        size, entries = push(keys, heap, size, off_map, entries), entries + 1
                continue
            key, entry = keys[0], heap[0]
            size = drop_first(keys, heap, size)
            edge, kind, cost, from_m = (
                trail[entry, EDGE],
                trail[entry, FIX],
                numbers[entry, _COST],
                numbers[entry, ALONG],
            )
            if kind == ENTERED and cost > cheapest[edge]:
                continue
            price, range_m = 0.0 if kind == RESUMED else edges[edge, _PRICE], numbers[entry, _RANGE]

            # The edge's nearest point that is not behind. Jitter that seems to go back is standing still.
            dx = max(edges[edge, _WEST] - px, px - edges[edge, _EAST], 0.0) * shrink
            dy = max(edges[edge, _SOUTH] - py, py - edges[edge, _NORTH], 0.0)
            slack_m = (limit - cost) / _EMISSION + GPS_ERROR_M
            least = min(REACH_M**2, slack_m**2 - GPS_ERROR_M**2)
            if dx * dx + dy * dy < least:
                at, share = -1, 0.0
                for v in range(links[edge, _FIRST_VERTEX], links[edge, _LAST_VERTEX]):
                    if vertices[v + 1, 2] < from_m:
                        continue
                    ax, ay = (px - vertices[v, 0]) * shrink, py - vertices[v, 1]
                    dx, dy = (vertices[v + 1, 0] - vertices[v, 0]) * shrink, vertices[v + 1, 1] - vertices[v, 1]
                    t = min(max((ax * dx + ay * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
                    if vertices[v, 2] < from_m:
                        t = max(t, (from_m - vertices[v, 2]) / (vertices[v + 1, 2] - vertices[v, 2]))
                    squared = (ax - t * dx) ** 2 + (ay - t * dy) ** 2
                    if squared < least:
                        least, at, share = squared, v, t
                if at >= 0:
                    along_m = vertices[at, 2] + share * (vertices[at + 1, 2] - vertices[at, 2])
                    along_m = min(max(along_m, from_m), edges[edge, _LENGTH])
                    emission = _EMISSION * (math.sqrt(GPS_ERROR_M**2 + least) - GPS_ERROR_M)
                    total, slot = cost + price * (along_m - from_m) + emission, 0
                    while slot < n_found and trail[found[slot], EDGE] != edge:
                        slot += 1
                    is_best_here = slot < len(found) and (slot == n_found or total < numbers[found[slot], _COST])
                    if is_best_here and total < limit and along_m - from_m <= range_m:
                        trail[entries, EDGE], trail[entries, BEFORE], trail[entries, FIX] = edge, entry, fix
                        numbers[entries, _COST], numbers[entries, ALONG], numbers[entries, _OUTLIERS] = (
                            total,
                            along_m,
                            0,
                        )
                        numbers[entries, _X] = vertices[at, 0] + share * (vertices[at + 1, 0] - vertices[at, 0])
                        numbers[entries, _Y] = vertices[at, 1] + share * (vertices[at + 1, 1] - vertices[at, 1])
                        if total < best:
                            best, best_state, limit = total, entries, min(limit, total + _BEAM)
                        found[slot], n_found, entries = entries, max(n_found, slot + 1), entries + 1
            if kind == RESUMED:
                continue

            twin, total = links[edge, _TWIN], cost + 2 * _RIGHT_ANGLE + _U_TURN
            if kind >= 0 and twin >= 0 and key + total - cost < limit:
                trail[entries, EDGE], trail[entries, BEFORE], trail[entries, FIX] = twin, entry, TURNED
                numbers[entries, _COST], numbers[entries, ALONG] = total, max(edges[twin, _LENGTH] - from_m, 0.0)
                numbers[entries, _RANGE] = range_m
                size, entries = push(keys, heap, size, key + total - cost, entries), entries + 1
            cost, range_m = cost + price * (edges[edge, _LENGTH] - from_m), range_m - (edges[edge, _LENGTH] - from_m)
            ahead_m = math.sqrt(((px - edges[edge, _HEAD_X]) * shrink) ** 2 + (py - edges[edge, _HEAD_Y]) ** 2)
            if cost + ahead_m >= limit or ahead_m > range_m + REACH_M:
                continue
            for onto in range(links[edge, _FIRST_ONWARD], links[edge, _END_ONWARD]):
                cosine = edges[edge, _OUT_X] * edges[onto, _IN_X] + edges[edge, _OUT_Y] * edges[onto, _IN_Y]
                total = cost + _RIGHT_ANGLE * (1 - cosine) + _U_TURN * (onto == twin)
                if total + ahead_m < limit and total < cheapest[onto] and entries < room:
                    trail[entries, EDGE], trail[entries, BEFORE], trail[entries, FIX] = onto, entry, ENTERED
                    numbers[entries, _COST], numbers[entries, ALONG], cheapest[onto] = total, 0.0, total
                    numbers[entries, _RANGE] = range_m
                    size, entries = push(keys, heap, size, total + ahead_m, entries), entries + 1
        for entry in range(first_entry, entries):
            cheapest[trail[entry, EDGE]] = np.inf
        if entries >= room:
            return -2

        # The best earlier states pass over this fix, and all of them do where it has no road.
        kept = 0
        for k in range(n_states):
            state = states[k]
            outliers = numbers[state, _OUTLIERS]
            if outliers < _MOST_OUTLIERS and (state == last_best or outliers or not n_found) and kept < len(found):
                numbers[state, _COST] += _OUTLIER + _OUTLIER_A_SECOND * gap_s
                numbers[state, _OUTLIERS], states[kept], kept = outliers + 1, state, kept + 1
        n_states = kept
        for k in range(n_found):
            if numbers[found[k], _COST] < limit:
                states[n_states], n_states = found[k], n_states + 1
        if entries > old + YOUNG_ENTRIES:
            states[n_states], states[n_states + 1] = best_state, left_at
            old = entries = _collected(trail, numbers, old, entries, states[: n_states + 2], heap)
            best_state, left_at = states[n_states], states[n_states + 1]

    best, best_state = off_map + _OFF_MAP_A_FIX, left_at
    for k in range(n_states):
        state = states[k]
        apart_m = math.sqrt(((x[-1] - numbers[state, _X]) * squeeze[-1]) ** 2 + (y[-1] - numbers[state, _Y]) ** 2)
        if numbers[state, _COST] + apart_m < best:
            best, best_state = numbers[state, _COST] + apart_m, state
    return best_state


@inner
def _collected(trail: Ints, numbers: Floats, first: int, stop: int, roots: Ints, moved: Ints) -> int:
    """Close up entries `first` to `stop`, keeping those on the way to `roots`, which are renumbered; give the new stop.

    So a trip takes memory for its path, and not for every search along it. `moved` is scratch space.
    """
    for entry in range(first, stop):
        moved[entry - first] = -1
    for entry in roots:
        while entry >= first and moved[entry - first] < 0:
            moved[entry - first], entry = 0, trail[entry, BEFORE]
    kept = first
    for entry in range(first, stop):
        if moved[entry - first] == 0:
            before = trail[entry, BEFORE]  # which is earlier, and so has been moved
            trail[kept, EDGE], trail[kept, FIX] = trail[entry, EDGE], trail[entry, FIX]
            trail[kept, BEFORE] = before if before < first else moved[before - first]
            for column in range(N_NUMBERS):
                numbers[kept, column] = numbers[entry, column]
            moved[entry - first], kept = kept, kept + 1
    for k in range(len(roots)):
        if roots[k] >= first:
            roots[k] = moved[roots[k] - first]
    return kept
