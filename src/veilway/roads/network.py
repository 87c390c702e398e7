"""A directed road network, held as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from io import BytesIO
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilway.arrays import Bools, Floats, Ints, compiled, groups_of, offsets_of, ranges, ranks_within, run_offsets
from veilway.errors import InputError
from veilway.geo import Plane, distance_m, wrap_lon
from veilway.options import Data
from veilway.roads import OFF_MAP_M
from veilway.roads.readers.lines import RoadLines
from veilway.roads.readers.tags import ROAD_CLASSES as ROAD_CLASSES
from veilway.roads.snapping import ANY_ROAD, SegmentTree
from veilway.roads.snapping import SOME_PART as SOME_PART

_ARRAYS = ("tail", "head", "twin", "road_class", "speed_limit_kmh", "offsets", "lat", "lon")


@dataclass(frozen=True, eq=False)
class Positions:
    """Places on the network."""

    edge: Ints
    along_m: Floats  # from the edge's tail

    def take(self, index: NDArray[Any] | slice) -> "Positions":
        return Positions(self.edge[index], self.along_m[index])


@dataclass(frozen=True, eq=False)
class Snapped(Positions):
    """The nearest places on the network. A point with no road in reach has edge -1, and stays where it is."""

    distance_m: Floats
    lat: Floats
    lon: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """Directed edges between junctions, sorted by tail. A two-way road is two edges."""

    tail: Ints
    head: Ints
    twin: Ints  # the same road the other way, or -1
    road_class: Ints  # index into ROAD_CLASSES
    speed_limit_kmh: Floats  # NaN where the map gives none
    offsets: Ints  # edge e is drawn through vertices offsets[e]:offsets[e + 1]
    lat: Floats
    lon: Floats
    ids: pl.DataFrame  # text, for each edge: the map's own road, direction, from_node, to_node and perhaps key
    attribution: str | None = None  # the credit that the map's licence asks for

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Text is stored as bytes: the ids in Parquet, and the attribution in UTF-8."""
        self.ids.write_parquet(ids := BytesIO())
        texts = {"road_ids": ids.getvalue(), "attribution": (self.attribution or "").encode()}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return arrays | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        columns: dict[str, Any] = {name: arrays[name] for name in _ARRAYS}
        if "road_ids" not in arrays:  # Veilway 0.1.0 stored none, so each edge goes by its number
            number = pl.int_range(1, len(arrays["tail"]) + 1, eager=True).to_frame("road")
            ids = number.with_columns(direction=pl.lit("forward"), from_node=None, to_node=None)
            return cls(**columns, ids=ids.cast(pl.String))
        ids = pl.read_parquet(arrays["road_ids"].tobytes())
        return cls(**columns, ids=ids, attribution=arrays["attribution"].tobytes().decode() or None)

    @property
    def n_edges(self) -> int:
        return len(self.tail)

    @cached_property
    def n_nodes(self) -> int:
        return int(max(self.tail.max(), self.head.max())) + 1

    @cached_property
    def out_offsets(self) -> Ints:
        """Node v is the tail of edges out_offsets[v]:out_offsets[v + 1]."""
        return offsets_of(np.bincount(self.tail, minlength=self.n_nodes))

    @cached_property
    def plane(self) -> Plane:
        """A plane that comes from the map alone, so it is as public as the map."""
        return Plane.around(self.lat, self.lon)

    @cached_property
    def _node_vertex(self) -> Ints:
        vertex = np.empty(self.n_nodes, dtype=np.int64)
        vertex[self.tail], vertex[self.head] = self.offsets[:-1], self.offsets[1:] - 1
        return vertex

    @cached_property
    def node_lat(self) -> Floats:
        return self.lat[self._node_vertex]

    @cached_property
    def node_lon(self) -> Floats:
        return self.lon[self._node_vertex]

    @cached_property
    def odometer_m(self) -> Floats:
        """The distance to each vertex, were all edges driven one after another."""
        steps = distance_m(self.lat[:-1], self.lon[:-1], self.lat[1:], self.lon[1:])
        steps[self.offsets[1:-1] - 1] = 0
        return np.concatenate([[0.0], np.cumsum(steps)])

    @cached_property
    def length_m(self) -> Floats:
        return self.odometer_m[self.offsets[1:] - 1] - self.odometer_m[self.offsets[:-1]]

    @cached_property
    def roads(self) -> Ints:
        """One edge for each road: of a two-way road's edges, the lower-numbered."""
        return np.flatnonzero((self.twin < 0) | (self.twin >= np.arange(self.n_edges)))

    @cached_property
    def tree(self) -> SegmentTree:
        counts = np.diff(self.offsets)[self.roads] - 1
        first, edge = ranges(self.offsets[self.roads], counts), np.repeat(self.roads, counts)
        along_m = self.odometer_m[[first, first + 1]] - self.odometer_m[self.offsets[edge]]
        return SegmentTree.over(self.lat[[first, first + 1]], self.lon[[first, first + 1]], along_m, edge)

    def snap(
        self, lat: Floats, lon: Floats, *, within_m: Floats | float = np.inf, part: Ints | int | None = None
    ) -> Snapped:
        """The exact nearest point of the nearest road: of the whole map, of a given `part`, or of `SOME_PART`."""
        if part is None:
            return Snapped(*self.tree.nearest(lat, lon, within_m, ANY_ROAD, np.empty(0, np.int64)))
        return Snapped(*self.tree.nearest(lat, lon, within_m, part, self.part))

    def is_off_map(self, lat: Floats, lon: Floats) -> Bools:
        """Whether no road lies within `OFF_MAP_M`."""
        return self.tree.out_of_reach(lat, lon, OFF_MAP_M)

    def snap_together(self, lat: Floats, lon: Floats, offsets: Ints, *, within_m: Floats | float = np.inf) -> Snapped:
        """Each group of points on one part, so that routes join them: the part with the least total distance.

        A group chooses among the largest part and those nearest to its points. A point out of reach counts `within_m`.
        """
        group, within_m = groups_of(offsets), np.broadcast_to(within_m, lat.shape)
        snapped = self.snap(lat, lon, within_m=within_m, part=SOME_PART)
        found, n_groups, n_parts = snapped.edge >= 0, len(offsets) - 1, self.part.max() + 1
        choices = np.unique(group[found] * n_parts + self.part[snapped.edge[found]])
        torn = np.bincount(choices // n_parts, minlength=n_groups) > 1
        chooser, part = np.divmod(
            np.union1d(choices[torn[choices // n_parts]], np.flatnonzero(torn) * n_parts), n_parts
        )
        turn, least_m = ranks_within(chooser, part), np.full(n_groups, np.inf)
        for now in (turn == number for number in np.unique(turn)):
            sizes = np.diff(offsets)[chooser[now]]
            rows = ranges(offsets[chooser[now]], sizes)
            reach_m = np.minimum(within_m[rows], least_m[group[rows]])  # a farther point cannot be of a better choice
            trial = self.snap(lat[rows], lon[rows], within_m=reach_m, part=np.repeat(part[now], sizes))
            total_m = np.add.reduceat(np.minimum(trial.distance_m, within_m[rows]), offsets_of(sizes)[:-1])
            better = np.repeat(total_m < least_m[chooser[now]], sizes)
            least_m[chooser[now]] = np.minimum(total_m, least_m[chooser[now]])
            for column in fields(Snapped):
                getattr(snapped, column.name)[rows[better]] = getattr(trial, column.name)[better]
        return snapped

    def locate(self, positions: Positions) -> tuple[Floats, Floats]:
        """(lat, lon) of positions."""
        first, last = self.offsets[positions.edge], self.offsets[positions.edge + 1] - 1
        vertex, share = steps_at(self.odometer_m, first, last, positions.along_m)
        lat, lon = self.lat[vertex], self.lon[vertex]
        return lat + share * (self.lat[vertex + 1] - lat), wrap_lon(lon + share * wrap_lon(self.lon[vertex + 1] - lon))

    def graph(self, cost: Floats) -> Any:
        """The network as SciPy's csgraph takes it. Parallel edges stay apart, and a search uses the cheapest."""
        from scipy.sparse import csr_array

        index = self.head.astype(np.int32), self.out_offsets.astype(np.int32)
        return csr_array((cost, *index), shape=(self.n_nodes, self.n_nodes))

    @cached_property
    def part(self) -> Ints:
        """Each edge's strongly connected part, numbered from the longest; -1 for an edge with no way back to it."""
        from scipy.sparse.csgraph import connected_components

        links = self.graph(np.ones(self.n_edges))
        links.sum_duplicates()
        _, part = connected_components(links, connection="strong")
        inside = part[self.tail] == part[self.head]
        if not inside.any():
            raise InputError("No road of the map leads back to itself, so it cannot be routed on. Use a larger map.")
        longest_first = np.argsort(-np.bincount(part[self.tail], (1 + self.length_m) * inside), kind="stable")
        return np.where(inside, np.argsort(longest_first)[part[self.tail]], -1)

    def keep_edges(self, keep: Bools) -> "Network":
        """The marked edges, of which there must be one, in order. Nodes are renumbered, and the plane is new."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        twin = self.twin[kept]
        tail, head = _renumbered(self.tail[kept], self.head[kept])
        sizes = np.diff(self.offsets)[kept]
        vertices = ranges(self.offsets[kept], sizes)
        return Network(
            tail=tail,
            head=head,
            twin=np.where((twin >= 0) & keep[twin], np.searchsorted(kept, twin), -1),
            road_class=self.road_class[kept],
            speed_limit_kmh=self.speed_limit_kmh[kept],
            offsets=offsets_of(sizes),
            lat=self.lat[vertices],
            lon=self.lon[vertices],
            ids=self.ids[kept],
            attribution=self.attribution,
        )


def read_roads(roads: Data) -> Network:
    """The network in a map file, or in a frame of lines (WKT, WKB or GeoPandas)."""
    from veilway.roads.readers.files import read_road_lines

    return roads if isinstance(roads, Network) else join_lines(read_road_lines(roads))


def join_lines(lines: RoadLines) -> Network:
    """Cut lines where they meet, and make an edge for each way that a piece may be driven."""
    line = groups_of(lines.offsets)
    places, place = np.unique(lines.vertex, return_inverse=True)
    rows = np.flatnonzero((np.diff(line, prepend=-1) != 0) | (np.diff(place, prepend=-1) != 0))
    line, place, count = line[rows], place[rows], len(places)
    steps = np.flatnonzero(line[:-1] == line[1:])
    if len(steps) == 0:
        raise InputError("The map holds no drivable road. Give a file with the streets of the area, as lines.")

    # A junction is a line's end, or a place with other than two neighbours. A road listed twice adds no neighbour.
    here, there = place[steps], place[steps + 1]
    pairs = np.sort(np.minimum(here, there) * count + np.maximum(here, there))
    is_junction = np.bincount(np.concatenate(np.divmod(pairs[run_offsets(pairs)[:-1]], count)), minlength=count) != 2
    is_junction[place[(np.diff(line, prepend=-1) != 0) | (np.diff(line, append=-1) != 0)]] = True
    cuts = np.flatnonzero(is_junction[place])
    is_piece = line[cuts[:-1]] == line[cuts[1:]]
    low, high = cuts[:-1][is_piece], cuts[1:][is_piece]
    rules = {column.name: column.to_numpy() for column in lines.rules}
    forward, backward = rules["forward"][line[low]], rules["backward"][line[low]]
    first, last = np.concatenate([low[forward], high[backward]]), np.concatenate([high[forward], low[backward]])

    # No piece forks, so its first step names it. Sorting those names drops repeats and orders edges by tail.
    names, once = np.unique(place[first] * count + place[first + np.sign(last - first)], return_index=True)
    first, last = first[once], last[once]
    way, sizes = np.sign(last - first), np.abs(last - first) + 1
    back = place[last] * count + place[last - way]
    twin = np.minimum(np.searchsorted(names, back), len(names) - 1)
    tail, head = _renumbered(place[first], place[last])
    vertices = rows[np.abs(ranges(first * way, sizes))]  # -9, -8, -7 walks backward from 9
    return Network(
        tail=tail,
        head=head,
        twin=np.where(names[twin] == back, twin, -1),
        road_class=rules["road_class"][line[first]],
        speed_limit_kmh=np.where(
            way > 0, *(rules[f"{side}_limit_kmh"][line[first]] for side in ("forward", "backward"))
        ),
        offsets=offsets_of(sizes),
        lat=lines.lat[vertices],
        lon=lines.lon[vertices],
        ids=_edge_ids(lines, line[first], way > 0, rows[first], rows[last]),
        attribution=lines.attribution,
    )


def _edge_ids(lines: RoadLines, line: Ints, forward: Bools, first: Ints, last: Ints) -> pl.DataFrame:
    """The ids of edges that run along their `line`, or against it, from vertex `first` to vertex `last`."""
    ids, along = lines.ids[line], pl.Series(forward)
    if "from_node" in ids.columns:
        start, end = ids["from_node"].zip_with(along, ids["to_node"]), ids["to_node"].zip_with(along, ids["from_node"])
    else:
        start, end = pl.Series(lines.vertex[first]), pl.Series(lines.vertex[last])
    direction = pl.Series(["backward", "forward"]).gather(forward.view(np.int8))
    named = ids.select("road", direction=direction, from_node=start, to_node=end)
    return named.hstack(ids.drop(named.columns, strict=False)).cast(pl.String)


def _renumbered(tail: Ints, head: Ints) -> tuple[Ints, Ints]:
    """Nodes numbered without gaps, in the order that they have."""
    number = np.cumsum(np.bincount(np.concatenate([tail, head])) > 0) - 1
    return number[tail], number[head]


@compiled
def steps_at(odometer: Floats, first: Ints, last: Ints, distance: Floats) -> tuple[Ints, Floats]:
    """The step, of those from `first` to `last`, that lies `distance` past `first`, and the share of it behind."""
    step, share = np.empty(len(first), np.int64), np.zeros(len(first))
    for i in range(len(first)):
        low, high, reading = first[i], last[i], odometer[first[i]] + distance[i]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if odometer[middle] <= reading else (low, middle)
        step[i] = low
        if odometer[high] > odometer[low]:
            share[i] = min(max((reading - odometer[low]) / (odometer[high] - odometer[low]), 0.0), 1.0)
    return step, share
