"""Routes between given ends, by stochastic assignment (Burrell 1968): drivers differ in the costs that they perceive.

Some also go by way of a third place, which is how a trip comes to be far longer than need be, or to be a loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree

from veilway.arrays import Floats, Ints, offsets_of, run_offsets
from veilway.roads.network import Network, Positions
from veilway.roads.routing import Router, Routes
from veilway.synthesis.trips.ends import Ends

# A style of route: how widely the logs of perceived costs vary, and how far out of the way it goes, in typical trips.
PERCEPTION_ERRORS = np.array([0.15, 0.5])
DETOURS = np.array([0, 0, 0.1, 0.3, 0.7, 1.5, 3.5])
USUAL_STYLES = np.array([0.45, 0.43, 0.05, 0.035, 0.02, 0.01, 0.005])
TURN_S = 12.0
_AIMS = 4
_TRIPS_A_DRIVER, _MOST_DRIVERS, _DRIVER_EDGES = 50, 128, 4_000_000  # each driver needs a cost for every edge


@dataclass(frozen=True, eq=False)
class RouteChoice:
    router: Router
    stretch: Ints  # for each edge; a stretch's edges are misjudged alike
    factor: Callable[[int], Floats]  # on the router's costs, in a period of the week
    waypoints: Ends
    span_m: float

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(_xy(self.router.roads, self.waypoints))

    def routes(self, ends: Ends, period: Ints, style: Ints, rng: np.random.Generator) -> Routes:
        """Trips of one period and one perception error are dealt among drivers, who each see their own costs."""
        roads, count, stretches = self.router.roads, len(style), self.stretch.max() + 1
        waypoint = self._waypoints(ends, DETOURS[style] * self.span_m * rng.lognormal(0, 0.25, count), rng)
        stops = Positions(
            *(np.r_[getattr(ends.at, name), getattr(self.waypoints.at, name)] for name in ("edge", "along_m"))
        )
        error = np.minimum(style, 1)
        kind = period * len(PERCEPTION_ERRORS) + error
        drivers = np.bincount(kind) / count * min(count / _TRIPS_A_DRIVER, _MOST_DRIVERS, _DRIVER_EDGES / roads.n_edges)
        driver = (rng.random(count) * np.maximum(np.round(drivers), 1)[kind]).astype(np.int64)
        order, parts, factor = np.lexsort((driver, kind)), [], lru_cache(1)(self.factor)
        for trips in np.split(order, run_offsets(kind[order], driver[order])[1:-1]):
            # Each leg runs from one stop to the next: the start, perhaps a waypoint, and the end.
            by, has_waypoint = 2 * count + waypoint[trips], waypoint[trips] >= 0
            legs = np.column_stack([np.ones(len(trips), dtype=bool), has_waypoint])
            first = np.column_stack([2 * trips, by])[legs]
            last = np.column_stack([np.where(has_waypoint, by, 2 * trips + 1), 2 * trips + 1])[legs]
            spread = PERCEPTION_ERRORS[error[trips[0]]]
            perceived = np.exp(spread * rng.standard_normal(stretches, dtype=np.float32)).take(self.stretch)
            router = self.router.perturbed(perceived * factor(int(period[trips[0]])))
            parts.append(router.between(stops.take(first), stops.take(last)).joined(offsets_of(1 + has_waypoint)))
        return Routes.concatenate(parts).take(np.argsort(order))

    def _waypoints(self, ends: Ends, extra_m: Floats, rng: np.random.Generator) -> Ints:
        """For each trip, a waypoint near the ellipse of the places that are `extra_m` out of its way, or -1."""
        roads, trips = self.router.roads, np.flatnonzero(extra_m > 0)
        start, end = (_xy(roads, ends.take(2 * trips + side)) @ np.array([[1], [1j]]) for side in (0, 1))
        half_m = np.abs(end - start) / 2
        major_m, angle = half_m + extra_m[trips, None] / 2, rng.uniform(0, 2 * np.pi, (len(trips), _AIMS))
        on_ellipse = major_m * np.cos(angle) + 1j * np.sqrt(major_m**2 - half_m**2) * np.sin(angle)
        aim = (start + end) / 2 + on_ellipse * np.exp(1j * np.angle(end - start))
        miss_m, found = self._tree.query(np.stack([aim.real, aim.imag], axis=-1))
        miss_m[roads.part[self.waypoints.at.edge[found]] != roads.part[ends.at.edge[2 * trips, None]]] = np.inf
        waypoint = np.full(len(extra_m), -1)
        waypoint[trips] = np.where(miss_m.min(axis=1) < np.inf, found[np.arange(len(trips)), miss_m.argmin(axis=1)], -1)
        return waypoint


def _xy(roads: Network, ends: Ends) -> Floats:
    return np.column_stack(roads.plane.to_metres(*roads.locate(ends.at)))
