"""What routing adds to the measuring of demand. Each table is planned from the map and earlier noisy answers.

Real trips are touched only inside the queries' `entries`, whose clipped totals go straight to the ledger.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from veilway.arrays import Ints
from veilway.engine.batches import Batches
from veilway.errors import TooLittleDataError
from veilway.estimation.survey import Entries, Measurement, Query, Survey
from veilway.geo import Area
from veilway.progress import log
from veilway.roads import OFF_MAP_M
from veilway.roads.network import ROAD_CLASSES, Network
from veilway.synthesis.demand.fit import region_of
from veilway.synthesis.demand.model import DemandModel
from veilway.synthesis.demand.records import TripRecords
from veilway.synthesis.trips.calibration import TrafficCalibration, TrafficObservations
from veilway.synthesis.trips.guide import measure_guide
from veilway.synthesis.trips.model import TripsModel
from veilway.synthesis.trips.pilot import Pilot, uncalibrated
from veilway.synthesis.trips.shapes import INTERVALS_S, TRAITS, edges_for, interval_votes, slowness, trait
from veilway.synthesis.trips.streets import as_tracks, box_around
from veilway.synthesis.trips.traffic import Counted, Grid, Pieces, Steps, Table, tiles_for
from veilway.tables import Points, TripTable

# Pairs are for a weak signal and a strong one, by the trips over the noise that the whole budget buys.
_SIGNALS = 1000, 50_000
_GUIDE_SHARE = 0.36, 0.05  # of what is left once the region is found
_LATER_SHARE = 0.29, 0.21  # of what is left after that
_LATER_PARTS = {
    "traffic by place and direction": (6, 16),
    "traffic by place, direction and time": (0, 20),
    "traffic by class of road": (2, 0.5),
    "delays by place and direction": (2, 9),
    "delays by place, direction and time": (0, 4),
    "delays by place and time": (0, 16),
    "delays by class of road": (1.5, 0.5),
    "lengths": (12, 0.4),
    "diameters": (16, 0.4),
    "circuities": (2, 0.4),
    "slowness": (1, 0.2),
}
_DEFAULT_INTERVAL_S = 15


def fit_trips(
    survey: Survey[TripRecords],
    trips: Batches[Points],
    roads: Network,
    fit_demand: Callable[..., DemandModel],
    *,
    by_person: bool,
    has_routes: bool = True,
    has_places: bool = False,
    area: Area | None = None,
    leave: float = 0.0,
) -> TripsModel:
    """Spend the survey's ledger but for the part `leave`. `trips` are the survey's, in order, with all their fixes."""
    ledger = survey.ledger
    end_classes = _measure_end_classes(real := survey.on(trips.map(partial(Counted, by_person=by_person))), roads)
    off = end_classes.values[-1]
    off_map = float(min(off / survey.total, 1)) if off > 2 * end_classes.sigma else 0.0
    region = None if has_places else region_of(survey, area or (None if off_map else box_around(roads)))
    kept = leave * ledger.share_left

    def demand_leaving(part: float, **found: Any) -> DemandModel:
        return fit_demand(survey, leave=part + (1 - part) * kept / ledger.share_left, **found)

    if not has_routes:
        demand = demand_leaving(0, region=region)
        model = uncalibrated(demand, roads, off_map=off_map, interval_s=_DEFAULT_INTERVAL_S, is_regular=False)
        return TrafficCalibration(
            Pilot.first(model), TrafficObservations(total=survey.total, end_classes=end_classes)
        ).run()

    log.info("Measuring the traffic.")
    signal = np.log(survey.signal_to_noise())
    guide_share, later_share, *parts = (
        float(np.interp(signal, np.log(_SIGNALS), pair))
        for pair in (_GUIDE_SHARE, _LATER_SHARE, *_LATER_PARTS.values())
    )
    later = {name: part for name, part in zip(_LATER_PARTS, parts, strict=True) if part > 0.1}
    interval_s, is_regular = _measure_interval(real)
    piece_m, seen = max(60.0, 2.0 * interval_s), TrafficObservations(total=survey.total, end_classes=end_classes)
    if region is None:
        later["traffic by place"] = sum(later.values()) * guide_share / later_share
        demand = demand_leaving(later_share + guide_share * (1 - later_share))
    else:
        share = (ledger.share_left - kept) * guide_share
        guide = measure_guide(real, region, roads, piece_m=piece_m, off_map=off_map, share=share)
        seen = replace(seen, tables={"place": guide.table}, traffic={"place": guide.traffic})
        demand = demand_leaving(later_share, region=region, guide=guide.ends)

    log.info("Measuring speeds and routes.")
    pilot = Pilot.first(uncalibrated(demand, roads, off_map=off_map, interval_s=interval_s, is_regular=is_regular))
    each = (ledger.share_left - kept) * (1 - 1e-9) / sum(later.values())
    shares = {name: part * each for name, part in later.items()}
    seen = _measure(real, _planned(seen, survey, pilot, shares, piece_m), shares)

    log.info("Fitting routes and speeds to the noisy answers.")
    precision = {name: one for name, one in survey.precision.items() if name.startswith(("traffic by", "delays by"))}
    return replace(TrafficCalibration(pilot, seen).run(), precision=precision)


class _EndClasses(NamedTuple):
    unit: Ints
    cell: Ints

    def sizes(self) -> Ints:
        return np.bincount(self.unit) // 2


def _measure_end_classes(survey: Survey[Counted], roads: Network) -> Measurement:
    """Half a trip for the class of the road at each of its ends. The last cell is for ends that are off the map."""

    def classes(batch: Counted) -> _EndClasses:
        ends = TripTable.of(batch.trips)
        edge = roads.snap(ends.lat, ends.lon, within_m=OFF_MAP_M).edge
        return _EndClasses(
            batch.unit(ends.row_trajectory), np.where(edge < 0, len(ROAD_CLASSES), roads.road_class[edge])
        )

    share = survey.share_for(survey.units / 70, least=0.002, most=0.03)
    query = Query[_EndClasses]((len(ROAD_CLASSES) + 1,), lambda batch: Entries(*batch, 0.5), share)
    measured = survey.on(survey.batches.map(classes).persist()).ask("ends by class of road", query)
    (*on_map, off_map), sigma = measured.values, measured.sigma
    if max(on_map) < 3.5 * sigma and off_map > max(0.7 * survey.total, 3.5 * sigma):
        raise TooLittleDataError(
            f"By a noisy count, hardly any trip starts or ends within {OFF_MAP_M:g} m of a road. Check that the map "
            "covers the trips, or use --into trip-table, which needs none."
        )
    return measured


def _measure_interval(survey: Survey[Counted]) -> tuple[int, bool]:
    """The commonest time between fixes, and whether trips end on a tick of that clock."""

    def entries(batch: Counted) -> Entries:
        return Entries(batch.unit(np.arange(batch.trips.n_trajectories)), interval_votes(batch.trips))

    share = survey.share_for(survey.units / 12, least=0.001, most=0.1)
    votes = survey.ask("intervals between fixes", Query((len(INTERVALS_S), 2), entries, share, equal=True)).values
    winner = votes.sum(axis=1).argmax()
    return int(INTERVALS_S[winner]), bool(votes[winner].argmax())


def _planned(
    seen: TrafficObservations, survey: Survey[Any], pilot: Pilot, shares: Mapping[str, float], piece_m: float
) -> TrafficObservations:
    """Cells as small as the signal can fill, and the smallest where the pilot drives most."""
    roads, times, codes, weights = pilot.model.roads, pilot.model.demand.layout.times, [], []
    for tracks, part in [(pilot.tracks, 1.0), (as_tracks(roads), 0.15)]:
        pieces = Pieces.of(tracks, roads.plane, 100.0)
        metres = tracks.step_m[pieces.step] * pieces.share + 1e-3
        codes.append(pieces.code)
        weights.append(part * metres / metres.sum())
    order, tables = np.argsort(np.concatenate(codes)), dict(seen.tables)
    tiles = partial(tiles_for, np.concatenate(codes)[order], np.concatenate(weights)[order])
    for name, share in shares.items():
        kind, _, by = name.partition(" by ")
        if by == "class of road":
            tables[by] = Table(None, 1, times.groups(1))
        elif by and by not in tables:
            # A speed is a ratio of small differences, so its cells must be fuller.
            cells = survey.cells_for(share) * (1 if kind == "traffic" else 1 / 6)
            directions = 4 if "direction" in by else 1
            periods = int(np.clip(cells**0.35, 2, 48)) if "time" in by else 1
            tables[by] = Table(tiles(max(cells / directions / periods, 1)), directions, times.groups(periods))
    bins = {name: int(np.clip(0.8 * np.sqrt(survey.cells_for(shares[name])), 4, 32)) for name in TRAITS}
    pace = float(pilot.tracks.duration_s.sum() / (pilot.tracks.length_m.sum() + 1))
    return replace(
        seen,
        grid=Grid.of(roads, tables.values(), piece_m, pace),
        tables=tables,
        edges={name: edges_for(trait(pilot.tracks, name), count) for name, count in bins.items()},
    )


def _measure(survey: Survey[Counted], plan: TrafficObservations, shares: Mapping[str, float]) -> TrafficObservations:
    def binned(batch: Steps, name: str) -> Entries:
        unit = batch.unit(np.arange(len(batch.tracks)))
        return Entries(unit, np.digitize(trait(batch.tracks, name), plan.edges[name]))

    def slow(batch: Steps) -> Entries:
        trip, phase = np.divmod(np.arange(3 * len(batch.tracks)), 3)
        return Entries(batch.unit(trip), phase, slowness(batch.tracks).ravel())

    queries = {name: Query((len(plan.edges[name]) + 1,), partial(binned, name=name), shares[name]) for name in TRAITS}
    queries["slowness"] = Query((3,), slow, shares["slowness"], np.sqrt(3))
    for by, table in plan.tables.items():
        for name, entries in [(f"traffic by {by}", table.traffic), (f"delays by {by}", table.delays)]:
            queries |= {name: Query(table.shape, entries, shares[name])} if name in shares else {}
    assert plan.grid is not None
    noisy = survey.in_parts(partial(Steps.parts_of, grid=plan.grid)).measure(queries)
    traffic, delays = (
        {by: noisy[name] for by in plan.tables if (name := f"{kind} by {by}") in noisy}
        for kind in ("traffic", "delays")
    )
    traits = {name: noisy[name] for name in TRAITS}
    return replace(plan, traffic={**plan.traffic, **traffic}, delays=delays, traits=traits, slowness=noisy["slowness"])
