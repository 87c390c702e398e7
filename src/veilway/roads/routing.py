"""Cheapest routes for many pairs: A* with landmarks and the triangle inequality (Goldberg and Harrelson 2005)."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilway.arrays import Floats, Ints, compiled, offsets_of, ranges
from veilway.geo import wrap_lon
from veilway.roads.frontier import NONE, drop_first, entry_of, push
from veilway.roads.network import Network, Positions, steps_at

_FEWEST_LANDMARKS, _MOST_LANDMARKS = 4, 16
_NODE_VISITS = 1_000_000  # each landmark costs a search of the whole map, so a large map gets fewer
_BOUNDS_USED = 6  # of the two for each landmark: those that are tightest at a route's start
# What a search knows of a node, side by side in memory. `so_far` is negative once the node is settled.
_NODE = np.dtype([("so_far", "f8"), ("left", "f8"), ("via", "i4"), ("reached", "i4")], align=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class Routes:
    """Route i drives edges[offsets[i]:offsets[i + 1]], each from `enter_m` to `leave_m`."""

    cost: Floats
    offsets: Ints
    edges: Ints
    enter_m: Floats
    leave_m: Floats

    @cached_property
    def _odometer_m(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self.leave_m - self.enter_m)])

    @cached_property
    def length_m(self) -> Floats:
        return np.diff(self._odometer_m[self.offsets])

    def at(self, route: Ints, distance_m: Floats) -> Positions:
        """The positions at distances along routes, which must have an edge. A distance past an end gives that end."""
        step, share = steps_at(self._odometer_m, self.offsets[route], self.offsets[route + 1], distance_m)
        enter_m = self.enter_m[step]
        return Positions(self.edges[step], enter_m + share * (self.leave_m[step] - enter_m))

    def steps(self, routes: Ints) -> Ints:
        """Where the edges of these routes are, end to end."""
        return ranges(self.offsets[routes], np.diff(self.offsets)[routes])

    def take(self, routes: Ints) -> "Routes":
        sizes, steps = np.diff(self.offsets)[routes], self.steps(routes)
        driven = {name: getattr(self, name)[steps] for name in ("edges", "enter_m", "leave_m")}
        return Routes(cost=self.cost[routes], offsets=offsets_of(sizes), **driven)

    @staticmethod
    def concatenate(parts: Sequence["Routes"]) -> "Routes":
        names = ("cost", "edges", "enter_m", "leave_m")
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Routes(offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])), **columns)

    def joined(self, offsets: Ints) -> "Routes":
        """Routes offsets[i]:offsets[i + 1] end to end, as route i."""
        cost = np.diff(np.concatenate([[0.0], np.cumsum(self.cost)])[offsets])
        return Routes(
            cost=cost, offsets=self.offsets[offsets], edges=self.edges, enter_m=self.enter_m, leave_m=self.leave_m
        )


class Router:
    """Routes within each part of a network, for one cost of each edge: its length, unless another is given.

    A right-angled turn adds `turn_cost`. The search keeps one way to each junction, so routes are then nearly cheapest.
    """

    def __init__(self, roads: Network, cost: Floats | None = None, *, turn_cost: float = 0.0) -> None:
        self.roads, self._turn_cost = roads, float(turn_cost)
        self._headings = _headings(roads) if turn_cost else np.zeros((0, 4), dtype=np.float32)
        self.cost = np.array(roads.length_m if cost is None else cost, dtype=np.float64)
        if self.cost.shape != (roads.n_edges,) or not np.all(np.isfinite(self.cost) & (self.cost >= 0)):
            raise ValueError("A router needs one finite cost of 0 or more for each edge.")
        self._within_parts = np.where(roads.part >= 0, self.cost, np.inf)
        self._potentials = _potentials(roads, self._within_parts)

    def perturbed(self, factor: Floats) -> "Router":
        """Each edge's cost times a positive factor. It is quick, since the bounds are kept; where they no longer hold,
        routes are nearly cheapest.
        """
        other = copy(self)
        other.cost, other._within_parts = self.cost * factor, self._within_parts * factor
        return other

    def between(self, start: Positions, end: Positions) -> Routes:
        """Routes that may leave and arrive in either direction of a two-way road. Each has at least one edge."""
        roads, pairs = self.roads, np.arange(len(start.edge))
        if np.any((roads.part[start.edge] != roads.part[end.edge]) | (roads.part[start.edge] < 0)):
            raise ValueError("A route's ends must lie in one strongly connected part: use `snap_together`.")
        (first, enter_m), (last, leave_m) = self._both_ways(start), self._both_ways(end)
        to_junction = self._cost_of(first, roads.length_m[first] - enter_m)
        cost, used, sizes, inner = self._search(
            roads.head[first], to_junction, roads.tail[last], self._cost_of(last, leave_m)
        )
        # Two places on one road may need no junction at all.
        direct = np.zeros(len(pairs), dtype=bool)
        for out, into in np.ndindex(2, 2):
            ahead_m = leave_m[:, into] - enter_m[:, out]
            straight = self._cost_of(first[:, out], ahead_m)
            better = (first[:, out] == last[:, into]) & (ahead_m >= 0) & (straight <= cost)
            cost[better], used[better], direct[better] = straight[better], (out, into), True
        inner, sizes = inner[np.repeat(~direct, sizes)], sizes * ~direct

        offsets = offsets_of(sizes + 2 - direct)
        edges = np.empty(offsets[-1], dtype=np.int64)
        edges[ranges(offsets[:-1] + 1, sizes)] = inner
        edges[offsets[:-1]], edges[offsets[1:] - 1] = first[pairs, used[:, 0]], last[pairs, used[:, 1]]
        entered, left = np.zeros(len(edges)), roads.length_m[edges]
        entered[offsets[:-1]], left[offsets[1:] - 1] = enter_m[pairs, used[:, 0]], leave_m[pairs, used[:, 1]]
        return Routes(cost=cost, offsets=offsets, edges=edges, enter_m=entered, leave_m=left)

    def _both_ways(self, places: Positions) -> tuple[Ints, Floats]:
        """Each place on its edge and on that edge's twin; on a one-way road, the same twice."""
        twin = self.roads.twin[places.edge]
        other = np.where(twin < 0, places.edge, twin)
        along_m = np.where(twin < 0, places.along_m, self.roads.length_m[other] - places.along_m)
        edges = np.stack([places.edge, other], axis=1)
        return edges, np.clip(np.stack([places.along_m, along_m], axis=1), 0, self.roads.length_m[edges])

    def _cost_of(self, edges: Ints, driven_m: Floats) -> Floats:
        return self.cost[edges] * driven_m / np.maximum(self.roads.length_m[edges], 1e-9)

    def _search(self, start: Ints, before: Floats, end: Ints, after: Floats) -> tuple[Floats, Ints, Ints, Ints]:
        roads = self.roads
        start, end = np.array(start, dtype=np.int64, order="C"), np.array(end, dtype=np.int64, order="C")
        if start.size and not (min(start.min(), end.min()) >= 0 and max(start.max(), end.max()) < roads.n_nodes):
            raise IndexError("A route's end is not a node of this network.")
        graph = roads.out_offsets, roads.tail, roads.head, self._within_parts
        return _a_star(start, before, end, after, *graph, self._potentials, self._headings, self._turn_cost)


def _headings(roads: Network) -> Floats:
    """For each edge, unit vectors (east, north) along its first step and along its last."""
    vertex = np.column_stack([roads.offsets[:-1], roads.offsets[1:] - 2])
    east = wrap_lon(roads.lon[vertex + 1] - roads.lon[vertex]) * np.cos(np.radians(roads.lat[vertex]))
    steps = np.stack([east, roads.lat[vertex + 1] - roads.lat[vertex]], axis=2)
    return np.asarray(steps / (np.linalg.norm(steps, axis=2, keepdims=True) + 1e-30), dtype=np.float32).reshape(-1, 4)


def _potentials(roads: Network, cost: Floats) -> Floats:
    """Columns p with p[t] - p[v] <= the cost from v to t in one part, by the triangle inequality.

    Each part has its own landmarks, which lie far apart. `cost` is infinite between parts, so one search serves all.
    """
    from scipy.sparse.csgraph import dijkstra

    outward = roads.graph(cost)
    inward = outward.T.tocsr()
    inside = np.flatnonzero(roads.part >= 0)
    nodes = np.zeros(roads.n_nodes, dtype=np.int64) - 1
    nodes[roads.tail[inside]] = roads.part[inside]
    part, nodes = nodes[nodes >= 0], np.flatnonzero(nodes >= 0)
    count = min(max(_NODE_VISITS // roads.n_nodes, _FEWEST_LANDMARKS), _MOST_LANDMARKS)
    potentials, apart = np.zeros((roads.n_nodes, 2 * count)), np.zeros(len(nodes))
    for number in range(-1, count):  # the first round only finds the rim
        farthest, landmarks = np.zeros(part.max() + 1), np.empty(part.max() + 1, dtype=np.int64)
        np.maximum.at(farthest, part, apart)
        is_farthest = apart == farthest[part]
        landmarks[part[is_farthest]] = nodes[is_farthest]
        away, back = (dijkstra(graph, indices=landmarks, min_only=True)[nodes] for graph in (outward, inward))
        potentials[nodes, 2 * number], potentials[nodes, 2 * number + 1] = away, -back
        apart = np.minimum(apart, away + back) if number > 0 else away + back
    return potentials


@compiled
def _a_star(
    start: Ints,
    before: Floats,
    end: Ints,
    after: Floats,
    out_offsets: Ints,
    tail: Ints,
    head: Ints,
    edge_cost: Floats,
    potentials: Floats,
    headings: Floats,
    turn_cost: float,
) -> tuple[Floats, Ints, Ints, Ints]:
    """For each row, the cheapest way from any of its starts to any of its ends, with the costs `before` and `after`.

    Returns the costs, which start and end were used, the number of edges, and the edges end to end.
    """
    count, choices = start.shape
    cost, used, sizes = np.full(count, np.inf), np.zeros((count, 2), np.int64), np.zeros(count, np.int64)
    paths, filled = np.empty(1024, np.int64), 0
    # Stamping nodes with the row saves clearing them, so a short route is cheap on a large map.
    state = np.empty(len(potentials), _NODE)
    state["reached"][:] = -1
    heap, node_bits = np.empty(len(head) + choices + 3, np.int64), (2 << int(np.log2(len(potentials)))) - 1
    goal, tightness = np.empty(potentials.shape[1]), np.empty(potentials.shape[1])
    bounds, bound_goal = np.empty(_BOUNDS_USED, np.uint64), np.empty(_BOUNDS_USED)
    for row in range(count):
        goal[:] = np.inf
        for k in range(choices):
            for column in range(len(goal)):
                goal[column] = min(goal[column], potentials[end[row, k], column] + after[row, k])
        for column in range(len(goal)):
            tightness[column] = goal[column] - potentials[start[row, 0], column]
        for k in range(_BOUNDS_USED):
            bounds[k] = tightness.argmax()
            bound_goal[k], tightness[bounds[k]] = goal[bounds[k]], -np.inf
        size, best, enough = 0, np.inf, entry_of(np.inf, 0, node_bits)
        for k in range(choices):
            at = state[start[row, k]]
            if at.reached != row or before[row, k] < at.so_far:
                at.reached, at.so_far, at.via, at.left = row, before[row, k], -1 - k, 0.0
                for b in range(_BOUNDS_USED):
                    at.left = max(at.left, bound_goal[b] - potentials[start[row, k], bounds[b]])
                size = push(heap, size, entry_of(at.so_far + at.left, start[row, k], node_bits))
        while size and heap[0] < enough:
            node = heap[0] & node_bits
            size = drop_first(heap, size)
            while node >= 0:  # a neighbour that would be first in the heap is settled next, without entering it
                at = state[np.uint64(node)]
                so_far, came = at.so_far, at.via
                if so_far < 0:
                    break
                at.so_far = -1.0
                for k in range(choices):
                    if node == end[row, k] and so_far + after[row, k] < best:
                        best, used[row, 1] = so_far + after[row, k], k
                        enough = entry_of(best, 0, node_bits)
                east, north = np.float32(0), np.float32(0)
                turn = turn_cost if came >= 0 else 0.0
                if turn > 0:
                    east, north = headings[np.uint64(came), 2], headings[np.uint64(came), 3]
                first, stop = np.uint64(out_offsets[np.uint64(node)]), np.uint64(out_offsets[np.uint64(node + 1)])
                least = NONE
                for edge in range(first, stop):
                    ahead, total = np.uint64(head[edge]), so_far + edge_cost[edge]
                    if turn > 0:
                        total += turn * max(1 - (east * headings[edge, 0] + north * headings[edge, 1]), 0.0)
                    to = state[ahead]
                    if to.reached != row:
                        left = 0.0
                        for b in range(_BOUNDS_USED):
                            left = max(left, bound_goal[b] - potentials[ahead, bounds[b]])
                        to.reached, to.left = row, left
                    elif total >= to.so_far:
                        continue
                    to.so_far, to.via = total, edge
                    entry = entry_of(total + to.left, head[edge], node_bits)
                    entry, least = max(entry, least), min(entry, least)
                    if entry != NONE:
                        size = push(heap, size, entry)
                node = least & node_bits if least < (min(heap[0], enough) if size else enough) else -1
                if node < 0 and least != NONE:
                    size = push(heap, size, least)
        cost[row] = best

        edge = state[end[row, used[row, 1]]].via
        while edge >= 0:
            sizes[row], edge = sizes[row] + 1, state[tail[edge]].via
        used[row, 0] = -1 - edge
        filled += sizes[row]
        if filled > len(paths):
            paths = np.concatenate((paths, np.empty(filled, np.int64)))
        edge = state[end[row, used[row, 1]]].via
        for back in range(sizes[row]):
            paths[filled - 1 - back], edge = edge, state[tail[edge]].via
    return cost, used, sizes, paths[:filled]
