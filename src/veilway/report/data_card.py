"""What a release tells its recipient: a data card, and the same as a Frictionless Data Package (version 1).

Both are public. They are made from the manifest, the method's scope and the published tables, and see nothing else.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from veilway.manifest import Manifest
from veilway.report.page import templates
from veilway.synthesis.scope import Scope

_TITLES = {"weeks": "weeks of visits", "trips": "GPS trips"}
_ROWS = {"weeks": "a visit", "trips": "a GPS fix of a trip", "trip-table": "a trip"}
_PLACE = "among the publisher's stations, venues or zones"
_COLUMNS = {
    "user": "A synthetic person's random id. It joins to nothing outside this release.",
    "trajectory": "A synthetic trip's random id.",
    "week": "The number of the person's week. It is no calendar date.",
    "day": "The day of the week, from 0 for Monday to 6.",
    "hour": "The hour of the day in local time, from 0 to 23.",
    "time": "The time of the fix, in ISO 8601 with the local offset.",
    "lat": "Latitude in degrees (WGS84).",
    "lon": "Longitude in degrees (WGS84).",
    "category": "The kind of place.",
    "place": f"The place's id {_PLACE}.",
    "utc_offset_s": "Local time minus UTC, in seconds.",
    **{
        f"{end}_{part}": meaning
        for end in ("start", "end")
        for part, meaning in {
            "time": f"When the trip {end}s, in ISO 8601 with the local offset.",
            "utc_offset_s": f"Local time minus UTC where the trip {end}s, in seconds.",
            "lat": f"The latitude of the trip's {end}, in degrees (WGS84).",
            "lon": f"The longitude of the trip's {end}, in degrees (WGS84).",
            "place": f"The id of the place where the trip {end}s, {_PLACE}.",
        }.items()
    },
    "date": "The local date.",
    "weekday": "The day of the week.",
    "period": "The part of the day.",
    "road": "The road's id on the map.",
    "direction": "The direction of travel, along the map's line or against it.",
    "from_node": "The id on the map of the junction where the road begins.",
    "to_node": "The id on the map of the junction where the road ends.",
}
_MEANS = {"duration_s": "duration in seconds", "distance_m": "distance in metres", "speed_kmh": "speed in km/h"}
_NEVER = (
    "Anything about one person, vehicle, address or trip. A row that resembles a real one does so by chance.",
    "What is rare. Small groups, quiet places and unusual hours are lost in the noise, or made up by it.",
    "Relations between columns that are not listed above. Any that you find come from the model, not from the data.",
    "Tests of significance that take rows for observations. More synthetic rows do not mean more evidence.",
)
_UNNAMED_MAP = (
    "Positions follow a road map that the publisher supplied. If it comes from OpenStreetMap, the credit is "
    "© OpenStreetMap contributors, under the Open Database License (ODbL)."
)


@dataclass(frozen=True)
class PublishedTable:
    path: str  # within public/
    rows: int
    schema: Mapping[str, pl.DataType]  # in the file's order


@dataclass(frozen=True, kw_only=True)
class DataCard:
    manifest: Manifest
    scope: Scope
    data: PublishedTable
    aggregates: tuple[PublishedTable, ...] = ()
    attributions: tuple[str, ...] = ()  # the map's and the publisher's own

    @property
    def title(self) -> str:
        return f"Synthetic {_TITLES.get(self.manifest.output or '', 'trips')}"

    @property
    def period(self) -> str:
        dates, zone = self.manifest.get("dates"), self.manifest.get("timezone")
        if not dates:
            text = "The data has no calendar dates: it shows a typical week of the period that was recorded."
        elif self.manifest.get("dates_are_nominal"):
            text = f"The dates {dates[0]} to {dates[1]} are nominal: they stand for a typical week of the real period."
        else:
            text = f"From {dates[0]} to {dates[1]}, both included."
        return text + (f" Local time is {zone}." if zone else "")

    @property
    def credits(self) -> list[str]:
        return list(self.attributions) or [_UNNAMED_MAP] * (self.manifest.output == "trips")

    def to_markdown(self) -> str:
        environment = templates().overlay(autoescape=False, finalize=_as_text, keep_trailing_newline=True, cache_size=0)
        return environment.get_template("data_card.md").render(
            card=self,
            manifest=self.manifest,
            resources=self._resources(),
            cannot_answer=[*self.scope.cannot_answer, *_NEVER * self.manifest.guaranteed],
        )

    def to_data_package(self) -> dict[str, Any]:
        return {
            "profile": "tabular-data-package",
            "name": self.title.lower().replace(" ", "-"),
            "title": self.title,
            "description": f"The data is synthetic. {self.period} {self.manifest.guarantee} See README.md.",
            "keywords": ["synthetic", "mobility"],
            **({"sources": [{"title": credit} for credit in self.credits]} if self.credits else {}),
            "resources": self._resources(),
        }

    def _resources(self) -> list[dict[str, Any]]:
        return [
            {
                "profile": "tabular-data-resource",
                "name": f"table-{number}" if number else "data",
                "path": table.path,
                "description": (
                    f"{table.rows:,} rows. Each is a cell of counts that were measured on the real data, with noise. "
                    "Counting the synthetic trips gives the same counts, without their intervals."
                    if number
                    else f"{table.rows:,} synthetic rows. Each is {_ROWS.get(self.manifest.output or '', 'a record')}."
                ),
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "dialect": {"delimiter": ",", "quoteChar": '"', "doubleQuote": True, "header": True},
                "schema": {
                    "fields": [
                        {"name": name, "type": _field_type(kind), "description": self._meaning(name, table)}
                        for name, kind in table.schema.items()
                    ]
                },
            }
            for number, table in enumerate([self.data, *self.aggregates])
        ]

    def _meaning(self, column: str, table: PublishedTable) -> str:
        if table is not self.data:
            if column == "count":
                return "The estimated count in the cell."
            if f"{column}_low" in table.schema:
                return f"The estimated mean {_MEANS.get(column, f'of {column}')} in the cell."
            name, _, end = column.rpartition("_")
            if end in ("low", "high") and name in table.schema:
                return f"The {end} end of the 90% interval of {name}."
        if self.manifest.output == "weeks":
            if column == "trajectory":
                return "A synthetic week's random id."
            if column == "time":
                return "The time of the visit, in ISO 8601 with the local offset. Its minutes are drawn at random."
            if column == "week" and self.manifest.get("dates"):
                return "The date of the week's Monday."
        elif column == "user" and self.manifest.output == "trips":
            return "The trip's id again. No two trips are linked to one person or vehicle."
        return _COLUMNS.get(column, "An attribute of the trip, named and coded as in the publisher's own records.")


def _field_type(kind: pl.DataType) -> str:
    if kind.is_numeric():
        return "integer" if kind.is_integer() else "number"
    return {pl.Datetime: "datetime", pl.Date: "date", pl.Boolean: "boolean"}.get(kind.base_type(), "string")


def _as_text(value: object) -> str:
    """A value as one line of Markdown that holds no markup. An underscore within a word is none."""
    return re.sub(r"[\\`*\[\]<>|&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(value).split()))
