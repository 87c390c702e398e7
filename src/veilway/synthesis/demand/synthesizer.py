"""The default method, `private`, for trip tables; and what trips on roads share with it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from veilway.aggregation.request import TableRequest
from veilway.engine.batches import Batches, shape_of
from veilway.errors import OptionError
from veilway.estimation.domains import Column, selections_for
from veilway.estimation.survey import Survey
from veilway.io.artefacts.models import read_model
from veilway.io.artefacts.packing import pack, unpack
from veilway.io.columns import listed
from veilway.io.tables.read_batches import open_batches
from veilway.manifest import Manifest
from veilway.options import Data, comma_list
from veilway.period import Dates
from veilway.places.places import Places
from veilway.places.read import read_places
from veilway.preparation.pipeline import Input, as_points, trip_table_of
from veilway.preparation.units import PrivacyUnit, unit_of
from veilway.privacy.ledger import Ledger
from veilway.privacy.promise import private_manifest
from veilway.progress import log
from veilway.synthesis.demand.fit import fit_demand, open_survey
from veilway.synthesis.demand.model import CLASSES, DURATION, DemandModel
from veilway.synthesis.demand.records import TripRecords, in_scope
from veilway.synthesis.demand.scope import scope_of
from veilway.synthesis.demand.tables import (
    MeasuredTable,
    agreeing,
    check_tables,
    frames_of,
    measure_tables,
    table_share,
    with_agreeing_attributes,
)
from veilway.synthesis.options import SynthesisOptions
from veilway.synthesis.private import PrivateSynthesizer
from veilway.synthesis.synthesizer import SynthesisOutput
from veilway.tables import Points, TripTable

_MOST_ATTRIBUTES = 12


class DemandSynthesizer(PrivateSynthesizer[Points]):
    """A method that fits the model of demand."""

    OPTIONS = frozenset({"epsilon", "delta", "unit", "area", "attributes", "count", "dates", "spark"})
    SAMPLING = frozenset({"count", "dates"})
    makes_trips = True
    requests: Sequence[TableRequest] = ()

    def __init__(self, options: SynthesisOptions) -> None:
        super().__init__(options)
        self.unit = options.get("unit")
        self.dates = None if (dates := options.get("dates")) is None else Dates.parse(dates)
        self.attributes = [Column.parse(one) for one in comma_list(options.get("attributes"))]
        self.names = [column.name for column in self.attributes]
        if len({*self.names, DURATION}) <= len(self.names) or len(self.names) > _MOST_ATTRIBUTES:
            raise OptionError(f"--attributes takes up to {_MOST_ATTRIBUTES} different columns.")

    def add_tables(self, tables: Sequence[str | Sequence[str]]) -> None:
        if self.options.keys() & {"model", "count"}:
            raise OptionError("--table counts the real trips, so it does not go with --model or --count.")
        self.requests = list(dict.fromkeys(TableRequest.parse(one, flag="--table") for one in tables))
        self.places = read_places(self.options.get("places"), self.options.get("place_id"))
        check_tables(self.requests, self.names, self.places, self.dates)

    def measure_tables(
        self, survey: Survey[TripRecords], real: Batches[TripTable], demand: DemandModel
    ) -> list[MeasuredTable]:
        """With what `table_share` left of the ledger."""
        by_person = self.unit != "trip"
        return (
            measure_tables(survey, real, demand, self.requests, by_person=by_person, dates=self.dates)
            if self.requests
            else []
        )

    def read(self, data: Data) -> tuple[Batches[Input], PrivacyUnit]:
        """The input as it stands, and its unit of privacy."""
        self.places = self.places or read_places(self.options.get("places"), self.options.get("place_id"))
        unit, spark = self.options.get("unit"), self.options.get("spark")
        tables = open_batches(data, self.reading, places=self.places, attributes=self.names, unit=unit, spark=spark)
        shape = as_points(shape_of(tables))
        found = unit_of(shape, unit)
        self.unit, self.unit_column = found.name, found.column
        if shape.unused_columns:
            log.info(
                f"These columns are left out: {listed(shape.unused_columns)}. To carry one, name it in --attributes."
            )
        return tables, found

    def within_scope(self, trips: Batches[Points]) -> Batches[Points]:
        """The trips that the release is of, so that the audit compares it with those and no others."""
        area, dates = self.area, None if "model" in self.options else self.dates
        if area is None and dates is None:
            return trips
        return trips.map(lambda batch: batch.keep_trajectories(in_scope(TripTable.of(batch), area=area, dates=dates)))

    def survey(self, trips: Batches[TripTable]) -> Survey[TripRecords]:
        """Opens the ledger."""
        ledger = self.open_ledger(selections=selections_for(self.attributes))
        return open_survey(trips, ledger, unit=self.unit or "person", area=self.area, dates=self.dates)

    def fit_demand(self, survey: Survey[TripRecords], **how: Any) -> DemandModel:
        return fit_demand(
            survey,
            places=self.places,
            area=self.area,
            dates=self.dates,
            attributes=self.attributes,
            timezone=self.reading.get("timezone"),
            **how,
        )

    def privacy(self, ledger: Ledger) -> dict[str, Any]:
        """What a model must remember for its manifests."""
        area = None if self.area is None else asdict(self.area)
        return {"unit": self.unit or "person", "unit_column": self.unit_column, **ledger.to_json(), "area": area}

    def manifest(
        self, demand: DemandModel, privacy: Mapping[str, Any], *, output: str, public: list[str], **details: Any
    ) -> Manifest:
        schedule, unit = demand.schedule_on(self.dates), privacy["unit"]
        dates = self.dates or schedule.dates
        public = [*public, *["the places"] * isinstance(demand.layout.sites, Places)]
        return private_manifest(
            privacy,
            unit=unit,
            output=output,
            public=[*public, *["where one trip ends and the next begins"] * (unit == "trip")],
            dates=[str(dates.first), str(dates.last)],
            dates_are_nominal=schedule.is_nominal,
            timezone=demand.timezone,
            attributes=[name for name in demand.links if name != DURATION],
            **details,
        )


@dataclass(frozen=True, eq=False)
class TripTableModel:
    demand: DemandModel
    privacy: Mapping[str, Any]

    KIND: ClassVar[str] = "synthesis/private/trip-table"


class PrivateTripTable(DemandSynthesizer):
    NAME = "private synthesis of a trip table"
    OPTIONS = DemandSynthesizer.OPTIONS | {"places", "place_id"}
    UNIT_BYTES = 500

    def prepare(self, data: Data) -> Batches[Points]:
        tables, unit = self.read(data)
        return self.within_scope(trip_table_of(tables, self.names)).map(unit.as_users)

    def make(self, real: Batches[Any] | None) -> SynthesisOutput[Points]:
        if (path := self.options.get("model")) is not None:
            return self.draw(unpack(read_model(path, kinds=[TripTableModel.KIND]), [TripTableModel, *CLASSES]))
        assert real is not None
        survey = self.survey(real)
        demand = self.fit_demand(survey, leave=table_share(survey, self.requests, self.places, self.dates))
        tables = self.measure_tables(survey, real, demand)
        return self.draw(TripTableModel(demand, self.privacy(survey.ledger)), tables)

    def draw(self, model: TripTableModel, tables: Sequence[MeasuredTable] = ()) -> SynthesisOutput[Points]:
        log.info("Drawing trips.")
        demand, rng = model.demand, np.random.default_rng(self.options.get("seed"))
        self.check_count(self.UNIT_BYTES, demand.schedule_on(self.dates).trips.sum())
        draft = agreeing(demand, demand.draft(self.options.get("count"), self.dates, rng), tables, rng)
        trips = with_agreeing_attributes(demand.shuffled(draft, rng), tables, rng)
        del draft
        return SynthesisOutput[Points](
            table=trips,
            tables=frames_of(tables, trips),
            manifest=self.manifest(model.demand, model.privacy, output="trip-table", public=[]),
            model=pack(model.KIND, model),
            scope=scope_of(model.demand),
        )
