"""What the public map alone says: which part is needed, how fast each road is likely to be, and how it runs."""

import numpy as np

from veilway.arrays import Bools, Floats, Ints, codes_of
from veilway.errors import InputError
from veilway.estimation.layout import Layout
from veilway.estimation.tiles import Tiles
from veilway.geo import Area
from veilway.motion.cells import cell_keys
from veilway.motion.tracks import Tracks
from veilway.roads import OFF_MAP_M
from veilway.roads.network import ROAD_CLASSES, Network

# Speeds in traffic, stops included. Only their ratios matter, and only until the noisy answers say otherwise.
_USUAL_KMH = {"motorway": 60, "trunk": 45, "primary": 32, "secondary": 29, "tertiary": 25, "unclassified": 21}
_USUAL_KMH |= {"residential": 18, "living_street": 12, "service": 12}
_SHARE_OF_LIMIT, _UNKNOWN_KMH = 0.5, 21
_STRETCH_M = 400.0


def usual_pace(roads: Network) -> Floats:
    """Seconds a metre on each edge: by its class, else by its speed limit."""
    by_class = np.array([_USUAL_KMH.get(name, np.nan) for name in ROAD_CLASSES])[roads.road_class]
    by_limit = np.clip(np.nan_to_num(_SHARE_OF_LIMIT * roads.speed_limit_kmh, nan=_UNKNOWN_KMH), 5, 70)
    return 3.6 / np.where(np.isnan(by_class), by_limit, by_class)


def is_fast(roads: Network) -> Bools:
    """Motorways and the like, where few trips start or end."""
    return np.asarray(roads.road_class <= ROAD_CLASSES.index("trunk"))


def as_tracks(roads: Network) -> Tracks:
    """Each edge as a trip through its vertices."""
    none = np.zeros(roads.n_edges, dtype=np.int64)
    return Tracks(*roads.plane.to_metres(roads.lat, roads.lon), np.zeros(len(roads.lat)), roads.offsets, none, none)


def stretches(roads: Network) -> Ints:
    """Edges of one class that run the same way near each other, which a driver likes or dislikes together."""
    x, y = roads.plane.to_metres(roads.node_lat, roads.node_lon)
    octant = np.round(np.arctan2(y[roads.head] - y[roads.tail], x[roads.head] - x[roads.tail]) * 4 / np.pi) % 8
    return codes_of(
        cell_keys(x, y, _STRETCH_M)[roads.tail], octant.astype(np.int8) * len(ROAD_CLASSES) + roads.road_class
    )


def within(roads: Network, area: Area | None) -> Network:
    if area is None:
        return roads
    inside = np.logical_and.reduceat(area.contains(roads.lat, roads.lon), roads.offsets[:-1])
    if not inside.any():
        raise InputError("No road of the map lies in --area. Give it as west,south,east,north, or leave it out.")
    return roads.keep_edges(inside)


def box_around(roads: Network) -> Area:
    x, y = roads.plane.to_metres(roads.lat, roads.lon)
    margin_m = np.array([-OFF_MAP_M, OFF_MAP_M])
    (south, north), (west, east) = roads.plane.to_degrees(
        *(np.array([one.min(), one.max()]) + margin_m for one in (x, y))
    )
    return Area(float(west), max(float(south), -90), float(east), min(float(north), 90))


def around(roads: Network, layout: Layout, margin_m: float) -> Network:
    """The roads that touch the box around the sites. The whole map if that would cut a connection in it."""
    sites = layout.sites
    centres = roads.plane.to_metres(*(sites.centres() if isinstance(sites, Tiles) else (sites.lat, sites.lon)))
    reach_m = margin_m + (sites.sides_m() if isinstance(sites, Tiles) else 0)
    inside: Bools = np.ones(len(roads.lat), dtype=bool)
    for vertex, centre in zip(roads.plane.to_metres(roads.lat, roads.lon), centres, strict=True):
        inside &= ((centre - reach_m).min() <= vertex) & (vertex <= (centre + reach_m).max())
    keep = np.logical_or.reduceat(inside, roads.offsets[:-1]) & (roads.part >= 0)
    if not (roads.twin[keep] >= 0).any():
        return roads
    near = roads.keep_edges(keep)
    return near if np.mean(near.part == 0) > 0.9 * np.bincount(roads.part[keep]).max() / keep.sum() else roads
