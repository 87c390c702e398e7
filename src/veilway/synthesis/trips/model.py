"""Trips on roads: the model of demand, and how its trips drive. It holds only noisy answers and part of the map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from veilway.arrays import Floats, Ints, codes_of, offsets_of
from veilway.engine.batches import in_parallel
from veilway.estimation.drawing import choose, spread_uniforms, systematic_sample
from veilway.estimation.layout import Journeys
from veilway.estimation.survey import Precision
from veilway.io.tables.timezones import offsets_in
from veilway.period import Dates
from veilway.places.places import Places
from veilway.roads.network import Network
from veilway.roads.routing import Router
from veilway.synthesis.demand import model as demand
from veilway.synthesis.demand.model import DURATION, DemandModel, Draft
from veilway.synthesis.trips.driving import DrivenFixes, Drives
from veilway.synthesis.trips.ends import Kerbs
from veilway.synthesis.trips.route_choice import TURN_S, RouteChoice
from veilway.synthesis.trips.streets import stretches
from veilway.synthesis.trips.table import RoadTrips
from veilway.tables import HOURS_A_WEEK, MICROSECONDS, numbered

_TRIPS_A_PART = 40_000
_WAYPOINTS = 4000
# Costs against the router's bounds on them, by the log of trips times edges. Lower is quicker, and heeds costs less.
_THOROUGHNESS = (8.5, 9.5), (1.05, 0.85)


@dataclass(frozen=True, eq=False)
class ByTime:
    """How costs and paces change through the week, as logs of factors by period and cell."""

    period: Ints  # for each hour of the week
    cell: Ints  # for each edge
    log_cost: Floats
    log_pace: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Driving:
    log_cost: Floats  # for each edge: of the seconds that a metre is felt to take
    log_pace: Floats  # of the seconds that it takes
    log_appeal: Floats  # of its weight as a place to start or end, within a site
    by_time: Sequence[ByTime] = ()
    off_map_odds: Floats  # for each site
    span_m: float  # a typical distance between a trip's ends
    band_edges_m: Floats  # of that distance. Band 0 is for trips that end at the site where they began.
    styles: Floats  # the chance of each style of route in each band
    standing: Floats  # the shares of a trip's time that are spent at its start, on the way, and at its end
    interval_s: int
    is_regular: bool = True  # whether the last fix too comes at a tick of the clock

    def band(self, apart_m: Floats) -> Ints:
        return np.searchsorted(self.band_edges_m, apart_m)


class Driven(NamedTuple):
    order: Ints  # of the journeys that were given
    journeys: Journeys
    style: Ints
    end_edge: Ints  # for each start and end in turn; -1 off the map
    fixes: DrivenFixes


class Basemap:
    """What follows from a model's roads and sites, and stays the same however it is calibrated."""

    def __init__(self, demand: DemandModel, roads: Network) -> None:
        self.kerbs, self.stretch = Kerbs.of(demand, roads), stretches(roads)


@dataclass(frozen=True, kw_only=True, eq=False)
class TripsModel:
    demand: DemandModel
    roads: Network
    driving: Driving
    precision: Mapping[str, Precision] = field(default_factory=dict)  # of each table that was measured on the roads
    privacy: Mapping[str, Any] = field(default_factory=dict)  # the unit, the ledger, and what was given as public

    KIND: ClassVar[str] = "synthesis/private/trips"

    def sample(
        self, count: int | None, rng: np.random.Generator, *, dates: Dates | None = None, interval_s: int | None = None
    ) -> RoadTrips:
        """`count` trips, or as many as those days had."""
        return self.table(self.demand.draft(count, dates, rng), rng, interval_s)

    def table(self, draft: Draft, rng: np.random.Generator, interval_s: int | None = None) -> RoadTrips:
        """Each trip is its own user."""
        demand, sites = self.demand, self.demand.layout.sites
        order, journeys, _, _, fixes = self.drive(Basemap(demand, self.roads), draft.journeys, rng, interval_s)
        offsets, ids, local_s = offsets_of(fixes.sizes), numbered(len(order)), draft.local_s[order]
        seconds = (
            np.repeat(local_s - offsets_in(demand.timezone, local_s, on_clock=True), fixes.sizes) + fixes.elapsed_s
        )
        attributes = demand.columns(journeys, rng, duration_s=fixes.elapsed_s[offsets[1:] - 1].astype(float))
        place = np.full(len(seconds), -1, dtype=np.int32)
        place[offsets[:-1]], place[offsets[1:] - 1] = journeys.start, journeys.end
        return RoadTrips(
            user_ids=ids,
            trajectory_ids=ids,
            owner=np.arange(len(ids)),
            offsets=offsets,
            lat=fixes.lat,
            lon=fixes.lon,
            place=place if isinstance(sites, Places) else None,
            place_ids=tuple(sites.ids) if isinstance(sites, Places) else (),
            time_us=seconds * MICROSECONDS,
            utc_offset_s=offsets_in(demand.timezone, seconds),
            on_road=fixes.on_road,
            attributes=pl.DataFrame(list(attributes.values())),
        )

    def drive(
        self, basemap: Basemap, journeys: Journeys, rng: np.random.Generator, interval_s: int | None = None
    ) -> Driven:
        """The journeys' routes and fixes, in a new order. Threads take a part each, and each part is a fair sample."""
        driving, layout, count = self.driving, self.demand.layout, len(journeys.start)
        weights = basemap.kerbs.weights(np.exp(driving.log_appeal), driving.off_map_odds)
        ends = basemap.kerbs.draw(np.column_stack(journeys[:2]).ravel(), weights, rng)
        timing = replace(self.demand, links={DURATION: self.demand.links[DURATION]})
        drawn_s = timing.columns(journeys, rng)[DURATION].to_numpy()
        apart_m = layout.distance_m(journeys)
        band, by_distance, style = driving.band(apart_m), np.argsort(apart_m, kind="stable"), np.empty(count, np.int64)
        style[by_distance] = choose(driving.styles, band[by_distance], spread_uniforms(count, rng))
        choice, period = self._route_choice(basemap, weights, rng)

        def drive(trips: Ints, rng: np.random.Generator) -> DrivenFixes:
            own, hour = ends.of_trips(trips), journeys.hour[trips]
            routes = choice.routes(own, period[hour], style[trips], rng)
            log_pace = driving.log_pace[routes.edges]
            for one in driving.by_time:
                log_pace += one.log_pace[np.repeat(one.period[hour], np.diff(routes.offsets)), one.cell[routes.edges]]
            drives, tick_s = (
                Drives(self.roads, own, routes, np.exp(log_pace)),
                driving.interval_s if driving.is_regular else 1,
            )
            duration_s = np.maximum(np.round(drives.durations_s(drawn_s[trips], apart_m[trips]) / tick_s), 1) * tick_s
            return drives.fixes(duration_s.astype(np.int64), driving.standing, interval_s or driving.interval_s, rng)

        parts = np.array_split(rng.permutation(count), 2 * -(-count // (2 * _TRIPS_A_PART)) if count > 1000 else 1)
        parts = [np.sort(part) for part in parts]
        driven = in_parallel(lambda job: drive(*job), zip(parts, rng.spawn(len(parts)), strict=True))
        fixes, order = DrivenFixes.concatenate(driven), np.concatenate(parts)
        end_edge = np.where(ends.on_road, ends.at.edge, -1).reshape(-1, 2)[order].ravel()
        return Driven(order, Journeys(*(one[order] for one in journeys)), style[order], end_edge, fixes)

    def _route_choice(self, basemap: Basemap, weights: Floats, rng: np.random.Generator) -> tuple[RouteChoice, Ints]:
        """Also, for each hour of the week, its period among those in which costs differ."""
        driving, roads = self.driving, self.roads
        timed = [one for one in driving.by_time if one.log_cost.any()]
        period = codes_of(np.zeros(HOURS_A_WEEK), *(one.period for one in timed))

        thoroughness = np.interp(np.log10(self.demand.layout.hours.sum() * roads.n_edges), *_THOROUGHNESS)

        def factor(number: int) -> Floats:
            hour = np.argmax(period == number)
            return np.asarray(
                thoroughness * np.prod([np.exp(one.log_cost[one.period[hour]])[one.cell] for one in timed], axis=0)
            )

        router = Router(roads, roads.length_m * np.exp(driving.log_cost), turn_cost=TURN_S)
        sites = systematic_sample(np.sqrt(self.demand.layout.ends.sum(axis=0)), _WAYPOINTS, 0.5)
        waypoints = basemap.kerbs.draw(sites, weights, rng)
        return RouteChoice(router, basemap.stretch, factor, waypoints, driving.span_m), period


CLASSES = (*demand.CLASSES, TripsModel, Driving, ByTime, Network)
