"""How vehicles move on the map: a Markov chain, counted from known trips and from drives simulated on the roads.

A state is a square of the city that a road passes through, with a heading and a pace. Starts and ends are states too.
"""

import math
from typing import NamedTuple

import numpy as np

from veilway.arrays import Bools, Floats, Ints, groups_of, offsets_of, ranges
from veilway.geo import Plane
from veilway.motion.cells import cell_keys
from veilway.motion.tracks import Tracks
from veilway.roads.network import ROAD_CLASSES, Network
from veilway.roads.routing import Router

STEP_S = 30.0
MOST_STEPS = 480
HEADINGS = 8
STANDING, START, END = 2 * HEADINGS, 2 * HEADINGS + 1, 2 * HEADINGS + 2

_PACES_M_S = (1.5, 11.0)
_DRIVES_A_TRIP = 4
_DRIVE_WEIGHT = 0.04  # against 1 for a trip that really took place
_SCATTER_M = 200.0
_READINGS = 4
_END_CELL_M = 80.0
_MOST_PARTS = 4  # along a side, so that a cell has no more states of ends than of moves


class Chain(NamedTuple):
    """States are sorted by cell. State s moves to successor[offsets[s]:offsets[s + 1]]."""

    cell_m: float
    cell: Ints
    kind: Ints
    xy: Floats
    share: Floats  # of all visits
    offsets: Ints
    successor: Ints
    chance: Floats


def steps_of(duration_s: Floats, phase: Floats | float = 0.5) -> tuple[Ints, Ints, Floats]:
    """(offsets, trip, time_s) of instants about `STEP_S` apart, from each trip's start to its end."""
    sizes = 1 + np.clip(duration_s / STEP_S + phase, 1, MOST_STEPS).astype(np.int64)
    offsets = offsets_of(sizes)
    trip = groups_of(offsets)
    return offsets, trip, ranges(0 * sizes, sizes) * (duration_s / (sizes - 1))[trip]


def is_followed(duration_s: Floats) -> Bools:
    """Whether `steps_of` cuts a trip into steps of the usual length."""
    return (duration_s >= STEP_S) & (duration_s <= STEP_S * MOST_STEPS)


def drives(roads: Network, plane: Plane, known: Tracks, ends: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """(offsets, xy) of drives by the quickest routes between places near `ends`, [start or end, trip, xy]."""
    speed_m_s = _class_speeds(roads, plane, known)[roads.road_class]
    places = np.repeat(ends, _DRIVES_A_TRIP, axis=1)
    places += rng.normal(0, _SCATTER_M, places.shape)
    router = Router(roads, roads.length_m / speed_m_s)
    pairs = places.swapaxes(0, 1).reshape(-1, 2)
    stops = roads.snap_together(*plane.to_degrees(*pairs.T), np.arange(0, len(pairs) + 1, 2))
    routes = router.between(stops.take(np.s_[::2]), stops.take(np.s_[1::2]))
    offsets, drive, _ = steps_of(routes.cost * rng.lognormal(0, 0.2, len(routes.cost)))
    progress = np.cumsum(rng.gamma(2.5, size=len(drive)))  # stop and go
    first, last = progress[offsets[:-1]][drive], progress[offsets[1:] - 1][drive]
    driven_m = np.append(0, routes.leave_m - routes.enter_m)
    odometer_m, clock_s = np.cumsum(driven_m), np.cumsum(driven_m / np.append(1, speed_m_s[routes.edges]))
    begun = routes.offsets[drive]
    reached_m = np.interp(
        clock_s[begun] + routes.cost[drive] * (progress - first) / (last - first), clock_s, odometer_m
    )
    lat, lon = roads.locate(routes.at(drive, reached_m - odometer_m[begun]))
    return offsets, np.stack(plane.to_metres(lat, lon), axis=1)


def _class_speeds(roads: Network, plane: Plane, known: Tracks) -> Floats:
    """Distance over time on each class of road, drawn toward the overall speed where a class was seldom driven."""
    step = np.flatnonzero(np.diff(known.trip) == 0)
    metres, seconds = np.linalg.norm(known.xy[step + 1] - known.xy[step], axis=1), np.diff(known.time_s)[step]
    road_class = roads.road_class[roads.snap(*plane.to_degrees(*known.xy[step].T)).edge]
    usual, prior_s = (metres.sum() + 700) / (seconds.sum() + 100), 600
    totals = [np.bincount(road_class, amount, len(ROAD_CLASSES)) for amount in (metres, seconds)]
    return np.asarray((totals[0] + usual * prior_s) / (totals[1] + prior_s))


def count_chain(known: Tracks, simulated: tuple[Ints, Floats], cell_m: float, rng: np.random.Generator) -> Chain:
    paths = [(*simulated, _DRIVE_WEIGHT)]
    followed = np.flatnonzero(is_followed(known.duration_s))
    for _ in range(_READINGS):  # each known trip is read at several offsets in time, so that it leaves no gaps
        offsets, trip, time_s = steps_of(known.duration_s[followed], rng.random(len(followed)))
        shifted_s = time_s + STEP_S * rng.uniform(-0.5, 0.5, len(followed))[trip]
        shifted_s[offsets[:-1]], shifted_s[offsets[1:] - 1] = 0, np.inf
        paths.append((offsets, known.at(known.xy, followed[trip], shifted_s), 1 / _READINGS))
    xy = np.concatenate([path[1] for path in paths])
    kind = np.concatenate([_kinds(*path[:2]) for path in paths])
    weight = np.concatenate([np.full(len(path[1]), path[2]) for path in paths])
    # An end counts as found only when it is guessed closely, so ends are told apart within a large cell.
    parts = min(math.ceil(cell_m / _END_CELL_M), _MOST_PARTS)
    part = np.floor(xy / cell_m % 1 * parts).astype(np.int64) @ (parts, 1) * (kind >= START)
    keys = (cell_keys(xy[:, 0], xy[:, 1], cell_m) * (END + 1) + kind) * parts**2 + part
    names, state = np.unique(keys, return_inverse=True)
    names //= parts**2
    visits = np.bincount(state, weight)
    moving = np.flatnonzero(kind != END)
    moves, move = np.unique(state[moving] * len(names) + state[moving + 1], return_inverse=True)
    origin, successor = np.divmod(moves, len(names))
    return Chain(
        cell_m=cell_m,
        cell=names // (END + 1),
        kind=names % (END + 1),
        xy=np.stack([np.bincount(state, weight * axis) / visits for axis in xy.T], axis=1),
        share=visits / visits.sum(),
        offsets=offsets_of(np.bincount(origin, minlength=len(names))),
        successor=successor.astype(np.int32),
        chance=(np.bincount(move, weight[moving]) / visits[origin]).astype(np.float32),
    )


def _kinds(offsets: Ints, xy: Floats) -> Ints:
    """Each step's heading and pace on arrival."""
    dx, dy = np.diff(xy, axis=0, prepend=xy[:1]).T
    pace = np.digitize(np.hypot(dx, dy) / STEP_S, _PACES_M_S)
    heading = np.rint(np.arctan2(dy, dx) * HEADINGS / (2 * np.pi)).astype(np.int64) % HEADINGS
    kind = np.where(pace == 0, STANDING, (pace - 1) * HEADINGS + heading)
    kind[offsets[:-1]], kind[offsets[1:] - 1] = START, END
    return kind
