"""The default method, `private`, for trips on a road map: the model of demand, and routing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from veilway.arrays import Ints
from veilway.engine.batches import Batches, shape_of
from veilway.errors import OptionError
from veilway.geo import Area
from veilway.io.artefacts.models import read_model
from veilway.io.artefacts.packing import pack, unpack
from veilway.options import Data, PathLike
from veilway.period import Dates
from veilway.preparation.pipeline import trips_of
from veilway.privacy.relabel import relabel
from veilway.progress import log
from veilway.roads import OFF_MAP_M
from veilway.roads.network import Network, read_roads
from veilway.synthesis.demand.records import in_scope
from veilway.synthesis.demand.synthesizer import DemandSynthesizer
from veilway.synthesis.demand.tables import MeasuredTable, agreeing, frames_of, table_share, with_agreeing_attributes
from veilway.synthesis.options import SynthesisOptions
from veilway.synthesis.synthesizer import SynthesisOutput
from veilway.synthesis.trips.fit import fit_trips
from veilway.synthesis.trips.migration import FIRST_KIND, migrated
from veilway.synthesis.trips.model import CLASSES, TripsModel
from veilway.synthesis.trips.scope import scope_of
from veilway.synthesis.trips.streets import within
from veilway.tables import Points, TripTable

_LONGEST_INTERVAL_S = 3600
_FIX_BYTES = 210
_OWN_COLUMNS = frozenset({"user", "trajectory", "time", "lat", "lon", "place", "on_road", "utc_offset_s"})


class PrivateTrips(DemandSynthesizer):
    NAME = "private synthesis of trips"
    OPTIONS = DemandSynthesizer.OPTIONS | {"roads", "interval_s", "places", "place_id"}
    SAMPLING = DemandSynthesizer.SAMPLING | {"roads", "interval_s"}
    UNIT_BYTES = 2000
    roads: Network

    def __init__(self, options: SynthesisOptions) -> None:
        super().__init__(options)
        if self.options.get("interval_s", 1) not in range(1, _LONGEST_INTERVAL_S + 1):
            raise OptionError(f"--interval takes whole seconds, from 1 to {_LONGEST_INTERVAL_S}.")
        for name in _OWN_COLUMNS.intersection(self.names):
            raise OptionError(f"Trips have a column {name} of their own. Rename it to carry it in --attributes.")
        self.model = None if (path := options.get("model")) is None else load(path)
        if self.model is not None:
            self.roads = self.model.roads
            if "roads" in self.options:
                log.info("A model holds its own part of the map, so --roads is not read.")

    def prepare(self, data: Data) -> Batches[Points]:
        if self.model is not None:
            self.options["unit"] = self.model.privacy["unit"]
        elif (roads := self.options.get("roads")) is not None:
            self.roads = read_roads(roads)
        tables, unit = self.read(data)
        trips = cast(Batches[Points], tables) if isinstance(shape_of(tables), TripTable) else trips_of(tables)
        fixes, off_fixes, count, off_trips = trips.total(partial(_count_off_map, roads=self.roads))
        if off_fixes:
            log.info(
                f"Private: {off_fixes / fixes:.2%} of the fixes, in {off_trips / count:.2%} of the trips, are over "
                f"{OFF_MAP_M:g} m from every road. An end that is off the map stays there, with on_road false."
            )
        return self.within_scope(trips).map(unit.as_users)

    def make(self, real: Batches[Any] | None) -> SynthesisOutput[Points]:
        if self.model is not None:
            return self.draw(self.model)
        assert real is not None
        roads, has_routes = within(self.roads, self.area), not isinstance(shape_of(real), TripTable)
        trips = real.map(partial(_usable, area=self.area, dates=self.dates))
        ends = (
            trips.map(partial(TripTable.of, attributes=self.names)) if has_routes else cast(Batches[TripTable], trips)
        )
        survey = self.survey(ends)
        model = fit_trips(
            survey,
            trips,
            roads,
            self.fit_demand,
            by_person=self.unit != "trip",
            has_routes=has_routes,
            has_places=self.places is not None,
            area=self.area,
            leave=table_share(survey, self.requests, self.places, self.dates),
        )
        tables = self.measure_tables(survey, ends, model.demand)
        return self.draw(replace(model, privacy=self.privacy(survey.ledger)), tables)

    def draw(self, model: TripsModel, tables: Sequence[MeasuredTable] = ()) -> SynthesisOutput[Points]:
        log.info("Driving the trips.")
        interval_s = int(self.options.get("interval_s") or model.driving.interval_s)
        trip_bytes = self.UNIT_BYTES + _FIX_BYTES * model.demand.mean_duration_s / interval_s
        self.check_count(trip_bytes, model.demand.schedule_on(self.dates).trips.sum())
        rng = np.random.default_rng(self.options.get("seed"))
        draft = agreeing(model.demand, model.demand.draft(self.options.get("count"), self.dates, rng), tables, rng)
        table = model.table(draft, rng, interval_s)
        ends = with_agreeing_attributes(replace(TripTable.of(table), attributes=table.attributes), tables, rng)
        manifest = self.manifest(
            model.demand,
            model.privacy,
            output="trips",
            public=["the road map"],
            interval_s=interval_s,
            attribution=model.roads.attribution,
        )
        return SynthesisOutput[Points](
            table=relabel(replace(table, attributes=ends.attributes))[0],
            tables=frames_of(tables, ends),
            manifest=manifest,
            model=pack(model.KIND, model),
            scope=scope_of(model),
        )


def load(path: PathLike) -> TripsModel:
    file = read_model(path, kinds=[TripsModel.KIND, FIRST_KIND])
    return migrated(file) if file.kind == FIRST_KIND else cast(TripsModel, unpack(file, CLASSES))


def _usable(trips: Points, area: Area | None, dates: Dates | None) -> Points:
    keep = in_scope(TripTable.of(trips), area=area, dates=dates) & (trips.sizes > 1)
    return trips if keep.all() else trips.keep_trajectories(keep)


def _count_off_map(trips: Points, roads: Network) -> Ints:
    """Exact counts, for the terminal alone: fixes, those off the map, trips, and those with a fix off it."""
    is_off = roads.is_off_map(trips.lat, trips.lon)
    return np.array([trips.n_rows, is_off.sum(), trips.n_trajectories, len(np.unique(trips.row_trajectory[is_off]))])
