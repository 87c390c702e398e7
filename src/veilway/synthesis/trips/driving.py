"""Routes driven in time: a duration that suits each, changing speeds, waits, and a fix at every tick of the clock."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from veilway.arrays import Bools, Floats, Ints, groups_of, offsets_of, ranges
from veilway.geo import distance_m, wrap_lon
from veilway.roads.network import Network
from veilway.roads.routing import Routes
from veilway.synthesis.trips.ends import Ends

TOP_SPEED_M_S = 42.0
_OFF_MAP_M_S = 12.0
_METRES_A_WAIT = 500.0
_EDGE_SPREAD = 0.25  # of the log pace, from one edge of a route to the next
_TRIPS_A_BAND, _MOST_BANDS = 100, 40
_DRIVES_AT_ONCE = 4000  # each has some thirty working values for every edge


class DrivenFixes(NamedTuple):
    sizes: Ints
    lat: Floats
    lon: Floats
    elapsed_s: Ints
    on_road: Bools

    @classmethod
    def concatenate(cls, parts: Iterable["DrivenFixes"]) -> "DrivenFixes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Drives:
    """A drive is a straight leg to the roads, a route, and a straight leg from them. Most legs have no length."""

    roads: Network
    ends: Ends
    routes: Routes
    pace: Floats  # seconds a metre on each edge of each route

    @cached_property
    def _is_routed(self) -> Bools:
        """A trip goes straight if both its ends are off the map, and nearer to each other than to the roads."""
        ends = self.ends
        legs_m = distance_m(*self.roads.locate(ends.at), ends.lat, ends.lon).reshape(-1, 2).sum(axis=1)
        straight_m = distance_m(ends.lat[::2], ends.lon[::2], ends.lat[1::2], ends.lon[1::2])
        return np.asarray((legs_m < straight_m) | ends.on_road[::2] | ends.on_road[1::2])

    @cached_property
    def _joins(self) -> tuple[Floats, Floats]:
        """Where each leg meets the roads or, without a route, the other leg."""
        (lat, lon), straight = self.roads.locate(self.ends.at), np.flatnonzero(~np.repeat(self._is_routed, 2))
        lat[straight], lon[straight] = self.ends.lat[straight // 2 * 2], self.ends.lon[straight // 2 * 2]
        return lat, lon

    @cached_property
    def _sections(self) -> tuple[Ints, Floats, Floats]:
        """Each drive's legs and edges in order: their offsets, metres and usual seconds."""
        routes, legs_m = self.routes, distance_m(*self._joins, self.ends.lat, self.ends.lon)
        offsets = routes.offsets + 2 * np.arange(len(routes.offsets))
        legs, is_edge = np.column_stack([offsets[:-1], offsets[1:] - 1]).ravel(), np.ones(offsets[-1], dtype=bool)
        metres, pace, is_edge[legs] = np.empty(offsets[-1]), np.full(offsets[-1], 1 / _OFF_MAP_M_S), False
        metres[is_edge] = (routes.leave_m - routes.enter_m) * np.repeat(self._is_routed, np.diff(routes.offsets))
        metres[legs], pace[is_edge] = legs_m, self.pace
        return offsets, metres, metres * pace

    def durations_s(self, drawn_s: Floats, apart_m: Floats) -> Floats:
        """The drawn durations, dealt anew among trips whose ends are as far apart, so that slow routes take longer.

        A trip's rank is its route's usual time, plus as much of what that leaves unexplained in its own drawn duration
        as keeps the spread. So the effects of place and time that the model of demand has found remain.
        """
        offsets, metres, usual_s = self._sections
        route, drawn = np.log(np.add.reduceat(usual_s, offsets[:-1]) + 30), np.log(drawn_s + 30)
        dealt_s, bands = drawn_s.astype(np.float64), min(len(drawn) // _TRIPS_A_BAND, _MOST_BANDS)
        for trips in np.array_split(np.argsort(apart_m), bands) if bands else []:
            x, y = route[trips] - route[trips].mean(), drawn[trips] - drawn[trips].mean()
            rest = y - x * (x @ y) / (x @ x + 1e-12)
            score = x + rest * np.sqrt(max(y @ y - x @ x, y @ y / 4) / (rest @ rest + 1e-12))
            dealt_s[trips[np.argsort(score)]] = np.sort(drawn_s[trips])
        return np.maximum(dealt_s, np.add.reduceat(metres, offsets[:-1]) / TOP_SPEED_M_S + 1)

    def fixes(self, duration_s: Ints, standing: Floats, interval_s: int, rng: np.random.Generator) -> DrivenFixes:
        """`standing` holds the usual shares of a trip's time spent at its start, on the way, and at its end."""
        count = len(duration_s)
        parts = np.array_split(np.arange(count), count // _DRIVES_AT_ONCE + 1)
        return DrivenFixes.concatenate(
            self._take(trips)._fixes(duration_s[trips], standing, interval_s, rng) for trips in parts
        )

    def _take(self, trips: Ints) -> "Drives":
        routes, steps = self.routes.take(trips), self.routes.steps(trips)
        return Drives(self.roads, self.ends.of_trips(trips), routes, self.pace[steps])

    def _fixes(self, duration_s: Ints, standing: Floats, interval_s: int, rng: np.random.Generator) -> DrivenFixes:
        offsets, metres, usual_s = self._sections
        first, last, drive = offsets[:-1], offsets[1:] - 1, groups_of(offsets)
        least_s = metres / TOP_SPEED_M_S
        spare_s = np.maximum(duration_s - np.add.reduceat(least_s, first), 0)
        evenness = np.array([[1.0], [4.0], [1.0]])
        shares = standing[:, None] * rng.gamma(evenness, 1 / evenness, (3, len(first)))
        shares /= np.maximum(shares.sum(axis=0) / 0.9, 1)

        def spread(weights: Floats, share: Floats) -> Floats:
            return np.asarray(weights * (share * spare_s / np.add.reduceat(weights, first))[drive])

        change = np.exp(_EDGE_SPREAD * rng.standard_normal(len(drive), dtype=np.float32))
        slack_s = np.maximum(usual_s * change - least_s, usual_s / 10) + 1e-9
        stops = rng.random(len(drive), dtype=np.float32) * _METRES_A_WAIT < metres
        waits = slack_s / (metres + 1) * (stops * rng.standard_exponential(len(drive), dtype=np.float32) + 1e-6)
        moving_s, waiting_s = least_s + spread(slack_s, 1 - shares.sum(axis=0)), spread(waits, shares[1])
        waiting_s[last] += shares[2] * spare_s

        # One clock and one odometer run through all drives: along each section, then standing at its end.
        clock_s = np.r_[0, np.cumsum(np.column_stack([moving_s, waiting_s]))]
        odometer_m = np.r_[0, np.repeat(np.cumsum(metres), 2)]
        sizes = np.maximum(np.round(duration_s / interval_s), 1).astype(np.int64) + 1
        rows, trip = offsets_of(sizes), np.repeat(np.arange(len(first)), sizes)
        elapsed_s = ranges(0 * sizes, sizes) * interval_s
        elapsed_s[rows[1:] - 1] = duration_s
        tick_s = clock_s[2 * first][trip] + np.maximum(elapsed_s - (shares[0] * spare_s)[trip], 0)
        along_m = np.interp(tick_s, clock_s, odometer_m) - odometer_m[2 * first + 2][trip]
        return self._placed(sizes, along_m, elapsed_s)

    def _placed(self, sizes: Ints, along_m: Floats, elapsed_s: Ints) -> DrivenFixes:
        """Fixes at distances from where their routes begin."""
        (offsets, metres, _), ends, rows = self._sections, self.ends, offsets_of(sizes)
        trip, is_routed = groups_of(rows), self._is_routed
        lat, lon = self.roads.locate(self.routes.at(trip, along_m))
        past_m = along_m - (self.routes.length_m * is_routed)[trip]
        leg = np.flatnonzero((along_m < -0.01) | (past_m > 0.01) | ~is_routed[trip])
        is_last = past_m[leg] > 0
        end, leg_m = 2 * trip[leg] + is_last, metres[offsets[trip[leg] + is_last] - is_last]
        share = np.clip(np.where(is_last, past_m[leg], -along_m[leg]) / (leg_m + 1e-9), 0, 1)
        join_lat, join_lon = (one[end] for one in self._joins)
        lat[leg] = join_lat + share * (ends.lat[end] - join_lat)
        lon[leg] = wrap_lon(join_lon + share * wrap_lon(ends.lon[end] - join_lon))
        on_road, outer = np.ones(len(lat), dtype=bool), np.column_stack([rows[:-1], rows[1:] - 1]).ravel()
        lat, lon, on_road[leg] = lat.round(6), lon.round(6), ends.on_road[end]
        is_kept = metres[np.column_stack([offsets[:-1], offsets[1:] - 1]).ravel()] > 0
        lat[outer[is_kept]], lon[outer[is_kept]] = ends.lat[is_kept], ends.lon[is_kept]
        on_road[outer] = ends.on_road
        return DrivenFixes(sizes, lat, lon, elapsed_s, on_road)
