"""The default method, `private`, for weeks."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import polars as pl

from veilway.engine.batches import Batches, shape_of
from veilway.errors import OptionError
from veilway.estimation.domains import OTHER
from veilway.io.artefacts.models import read_model
from veilway.io.artefacts.packing import pack, unpack
from veilway.io.tables.read_batches import open_batches
from veilway.options import Data, comma_list
from veilway.period import Dates
from veilway.places.places import Places
from veilway.places.read import read_places
from veilway.preparation.pipeline import weeks_of
from veilway.preparation.stays import STAY_COLUMNS
from veilway.preparation.units import unit_of
from veilway.privacy.promise import private_manifest
from veilway.privacy.relabel import relabel
from veilway.progress import log
from veilway.synthesis.options import SynthesisOptions
from veilway.synthesis.private import PrivateSynthesizer
from veilway.synthesis.synthesizer import SynthesisOutput
from veilway.synthesis.weeks import format_1
from veilway.synthesis.weeks.categories import MOST_CATEGORIES
from veilway.synthesis.weeks.fit import fit_weeks, within_scope
from veilway.synthesis.weeks.model import CLASSES, WeeksModel
from veilway.synthesis.weeks.population import draw_population
from veilway.synthesis.weeks.scope import scope_of
from veilway.tables import Points, Weeks

_VISIT_BYTES = 200


class PrivateWeeks(PrivateSynthesizer[Weeks]):
    NAME = "private synthesis of weeks"
    OPTIONS = frozenset(
        {"epsilon", "delta", "unit", "area", "categories", "places", "place_id", "dates", "count", "spark"}
    )
    SAMPLING = frozenset({"count", "dates"})

    def __init__(self, options: SynthesisOptions) -> None:
        super().__init__(options)
        if options.get("unit") not in (None, "person"):
            raise OptionError(
                "For weeks, --unit is person. --unit trip is for trips: give --into trip-table or --roads."
            )
        self.categories = _names(options.get("categories"))
        self.dates = None if (dates := options.get("dates")) is None else Dates.parse(dates)

    def prepare(self, data: Data) -> Batches[Weeks]:
        places = read_places(self.options.get("places"), self.options.get("place_id"))
        if places is not None and places.category is not None:
            is_kept = (
                places.category.is_not_null() if self.categories is None else places.category.is_in(self.categories)
            )
            places = replace(places, category=places.category.zip_with(is_kept.fill_null(False), pl.Series([OTHER])))
        self.places, spark = places, self.options.get("spark")
        tables = open_batches(data, self.reading, extra=STAY_COLUMNS, places=places, spark=spark)
        shape = shape_of(tables)
        if isinstance(shape, Points) and shape.has_trips and "into" not in self.options:
            log.info("The input has trips, but this makes weeks. For trips, give --into trip-table or --roads.")
        self.unit_column = unit_of(shape, "person", of_trips=False).column
        # The audit compares the release with the visits that it is of, and no others.
        dates = None if "model" in self.options else self.dates
        return weeks_of(tables).map(partial(within_scope, area=self.area, dates=dates))

    def make(self, real: Batches[Weeks] | None) -> SynthesisOutput[Weeks]:
        if (path := self.options.get("model")) is not None:
            file = read_model(path, kinds=[WeeksModel.KIND, format_1.KIND])
            return self.draw(format_1.migrate(file) if file.kind == format_1.KIND else unpack(file, CLASSES))
        assert real is not None
        return self.draw(self.measure(real))

    def measure(self, weeks: Batches[Weeks]) -> WeeksModel:
        shape, are_public = shape_of(weeks), self.places is not None and self.places.category is not None
        has_categories = shape.category is not None and not are_public
        if self.categories is not None and not (has_categories or are_public):
            raise OptionError("--categories was given, but the input has no category column. Name it with --columns.")
        if self.dates is not None and not shape.dated:
            log.info("The input's weeks have no dates, so none is left out, and they are spread evenly over --dates.")
        ledger = self.open_ledger(selections=int(has_categories and self.categories is None))
        model = fit_weeks(
            weeks,
            ledger,
            has_categories=has_categories,
            is_dated=shape.dated,
            places=self.places,
            area=self.area,
            dates=self.dates,
            categories=self.categories,
        )
        area = None if self.area is None else asdict(self.area)
        privacy = {"unit_column": self.unit_column, **ledger.to_json(), "area": area}
        return replace(model, timezone=self.reading.get("timezone"), privacy=privacy)

    def draw(self, model: WeeksModel) -> SynthesisOutput[Weeks]:
        log.info("Fitting synthetic people to the noisy measurements.")
        self.check_count(model.sizes.mean_visits * _VISIT_BYTES, model.sizes.people)
        drawn, rng = (
            model if self.dates is None else model.on(self.dates),
            np.random.default_rng(self.options.get("seed")),
        )
        table = draw_population(drawn, int(self.options.get("count") or model.sizes.people), rng)
        details = {}
        if (calendar := drawn.calendar) is not None:
            dates = [str(calendar.dates.first), str(calendar.dates.last)]
            details = {"dates": dates, "dates_are_nominal": calendar.volumes is None, "timezone": model.timezone}
        public = ["any area or categories given", *["the places"] * isinstance(model.sites, Places)]
        return SynthesisOutput(
            table=relabel(table, pseudonyms=True)[0],
            manifest=private_manifest(model.privacy, unit="person", output="weeks", public=public, **details),
            model=pack(model.KIND, model),
            scope=scope_of(drawn),
        )


def _names(categories: str | Sequence[str] | None) -> list[str] | None:
    if categories is None:
        return None
    distinct = list(dict.fromkeys(filter(None, map(str, comma_list(categories)))))
    if not 1 <= len(distinct) <= MOST_CATEGORIES:
        raise OptionError(f"--categories takes from 1 to {MOST_CATEGORIES} names, with commas between them.")
    return distinct
