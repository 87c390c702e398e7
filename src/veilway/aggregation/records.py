"""What a table counts: trips, visits or passages along roads. A record follows from its unit's rows alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from veilway.aggregation.request import ENDS, MEASURES, TableRequest
from veilway.arrays import Bools, Floats, Ints, groups_of, run_offsets
from veilway.engine.batches import Batches, shape_of
from veilway.errors import InputError, OptionError
from veilway.estimation.domains import as_numbers
from veilway.geo import Area, distance_m
from veilway.io.tables.trip_rows import ATTRIBUTE
from veilway.period import DAY_S, Dates
from veilway.places.places import Places
from veilway.preparation.pipeline import Input, as_visits, trip_table_of
from veilway.preparation.rules import StayRules
from veilway.preparation.units import PrivacyUnit
from veilway.tables import MICROSECONDS, Points, TripTable, Weeks, monday_days, weekday_of

if TYPE_CHECKING:
    from veilway.roads.network import Network

_KMH = 3.6
_FIXES_AT_ONCE = 100_000  # a fix a minute may stand for several edges, each with a dozen working values


@dataclass(frozen=True, kw_only=True, eq=False)
class Records:
    unit: Ints | None  # ascending from 0, without gaps; None where each record is a unit
    day: Ints  # since 1970 on the local clock; for weeks without dates, a day with the right weekday
    hour: Ints
    codes: Mapping[str, Ints] = field(default_factory=dict)  # indexes of public places or edges
    positions: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)  # (lat, lon)
    values: Mapping[str, Floats] = field(default_factory=dict)
    texts: Mapping[str, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.day)

    def sizes(self) -> Ints:
        return np.ones(len(self), dtype=np.int64) if self.unit is None else np.bincount(self.unit)

    def within(self, area: Area | None, dates: Dates | None) -> Self:
        """Those at a public place, inside the public area and on the public dates."""
        keep: Bools = np.ones(len(self), dtype=bool)
        for code in self.codes.values():
            keep &= code >= 0
        for lat, lon in self.positions.values() if area else ():
            keep &= area is None or area.contains(lat, lon)
        if dates is not None:
            keep &= (self.day >= dates.first_day) & (self.day < dates.first_day + len(dates))
        rows: Any = slice(None) if keep.all() else np.flatnonzero(keep)
        return replace(
            self,
            unit=None if self.unit is None else groups_of(run_offsets(self.unit[rows])),
            day=self.day[rows],
            hour=self.hour[rows],
            codes={name: code[rows] for name, code in self.codes.items()},
            positions={
                name: (lat[rows], lon[rows]) for name, (lat, lon) in self.positions.items() if name not in self.codes
            },
            values={name: value[rows] for name, value in self.values.items()},
            texts={name: text[rows] for name, text in self.texts.items()},
        )


def kind_of(shape: Input, request: TableRequest) -> str:
    """What the table counts, from the request and the input's headers."""
    if "road" in request.names:
        return "passages"
    has_trips = isinstance(shape, Points) and shape.has_trips
    if "place" in request.names and isinstance(shape, TripTable):
        raise OptionError("A trip has two places. Group by start_place or end_place.")
    measured = any(column.name in MEASURES for column in request.means)
    if "place" in request.names or not (has_trips or measured or set(ENDS) & set(request.names)):
        if any(column.name in MEASURES[1:] for column in request.means):
            raise OptionError("A visit has no distance or speed. Group by start_place, end_place or road.")
        if "date" in request.names and isinstance(shape, Weeks) and not shape.dated:
            raise InputError("These weeks have no dates. Group by weekday instead.")
        return "visits"
    return "trips" if isinstance(shape, Points) else "moves"


def records_of(
    tables: Batches[Input], request: TableRequest, unit: PrivacyUnit, *, places: Places | None, roads: "Network | None"
) -> Batches[Records]:
    """For passages, the tables must be cut into trips already."""
    kind = kind_of(shape := shape_of(tables), request)
    if kind == "passages":
        assert roads is not None
        return cast(Batches[Points], tables).map(unit.as_users).map(partial(_passages, request=request, roads=roads))
    if kind == "visits":
        return tables.map(partial(_visits, request=request, places=places, unit=unit))
    if kind == "moves":
        if request.means:
            raise OptionError("Weeks tell only the hour of a visit, so the moves between visits have no --mean.")
        return tables.map(partial(_moves, request=request))
    assert isinstance(shape, Points)
    trips = trip_table_of(tables, request.attributes)
    return trips.map(partial(trip_records, request=request, by_person=unit.name == "person"))


def trip_records(trips: TripTable, request: TableRequest, *, by_person: bool) -> Records:
    fields = [name for name in ("lat", "lon", "time_us", "utc_offset_s", "place") if getattr(trips, name) is not None]
    ends = {f"{end}_{name}": getattr(trips, name)[at::2] for at, end in enumerate(("start", "end")) for name in fields}
    rows = pl.DataFrame(ends).hstack([column.alias(ATTRIBUTE + column.name) for column in trips.attributes])
    rows = rows.select(trip_columns(request, places=trips.place is not None, positions=True))
    return records_of_rows(rows.with_columns(user=trips.owner) if by_person else rows, request, by_person=by_person)


def trip_columns(request: TableRequest, *, places: bool, positions: bool) -> list[pl.Expr]:
    """The little that a table needs of parsed trips."""
    local_s = pl.col("start_time_us") // MICROSECONDS + pl.col("start_utc_offset_s")
    columns = [(local_s // DAY_S).cast(pl.Int32).alias("day"), (local_s // 3600 % 24).cast(pl.Int8).alias("hour")]
    columns += [pl.col(ENDS)] * places + [pl.col(ATTRIBUTE + name) for name in request.attributes]
    if measured := any(column.name in MEASURES for column in request.means):
        columns.append(((pl.col("end_time_us") - pl.col("start_time_us")) / MICROSECONDS).alias("duration_s"))
    return columns + [pl.col("start_lat", "start_lon", "end_lat", "end_lon")] * (positions or measured or not places)


def records_of_rows(rows: pl.DataFrame, request: TableRequest, *, by_person: bool) -> Records:
    """From `trip_columns`. A trip's distance is the straight one between its ends."""
    unit, values, positions = None, {}, {}
    if by_person:
        rows = rows.with_columns(pl.col("user").to_physical()).sort("user")
        unit = groups_of(run_offsets(rows["user"].to_numpy()))
    if "start_lat" in rows.columns:
        positions = {end: (rows[f"{end[:-5]}lat"].to_numpy(), rows[f"{end[:-5]}lon"].to_numpy()) for end in ENDS}
    if "duration_s" in rows.columns:
        values = _measures(rows["duration_s"].to_numpy(), distance_m(*positions[ENDS[0]], *positions[ENDS[1]]))
    return Records(
        unit=unit,
        day=rows["day"].to_numpy(),
        hour=rows["hour"].to_numpy(),
        codes={name: rows[name].to_numpy() for name in ENDS if name in rows.columns},
        positions=positions,
        **_columns(request, values, {name: rows[ATTRIBUTE + name].alias(name) for name in request.attributes}),
    )


def _visits(table: Input, request: TableRequest, places: Places | None, unit: PrivacyUnit) -> Records:
    """Check-ins and the rows of weeks as they are, and the stays in dense GPS."""
    values = {}
    if isinstance(table, Points):
        table = unit.as_users(table)
        if not set(request.attributes) - {"category"}:
            table = as_visits(table, StayRules())[0]
            values = {"duration_s": table.duration_s}
    day, hour = _clock(table)
    texts = _row_texts(table, request, np.arange(table.n_rows))
    return Records(
        unit=table.row_user,
        day=day,
        hour=hour,
        codes={}
        if places is None
        else {"place": places.locate(table.lat, table.lon) if table.place is None else table.place},
        positions={"place": (table.lat, table.lon)},
        **_columns(request, values, texts),
    )


def _moves(weeks: Weeks, request: TableRequest) -> Records:
    """From each visit to the next of its week, at the time of arriving."""
    arrival = np.flatnonzero(np.diff(weeks.row_trajectory, prepend=-1) == 0)
    rows, (day, hour) = dict(zip(ENDS, (arrival - 1, arrival), strict=True)), _clock(weeks)
    return Records(
        unit=weeks.row_user[arrival],
        day=day[arrival],
        hour=hour[arrival],
        codes={} if weeks.place is None else {name: weeks.place[row] for name, row in rows.items()},
        positions={name: (weeks.lat[row], weeks.lon[row]) for name, row in rows.items()},
        **_columns(request, {}, _row_texts(weeks, request, arrival)),
    )


def _passages(trips: Points, request: TableRequest, roads: "Network") -> Records:
    """Each run of a trip along one directed road of the map."""
    from veilway.roads.matching import match  # loads Numba

    road_of = road_of_edge(roads).astype(np.int32)

    def runs_of(some: Ints) -> tuple[NDArray[Any], ...]:
        matches = match(roads, trips.take(some))
        runs = run_offsets(matches.trip, road_of[matches.edges], np.cumsum(matches.resumes))
        metres = np.bincount(groups_of(runs), matches.driven_m, len(runs) - 1).astype(float)
        first, last = runs[:-1][metres > 0], runs[1:][metres > 0] - 1
        trip, enter_us = some[matches.trip[first]], matches.enter_us[first]
        day, second = np.divmod(enter_us // MICROSECONDS + trips.utc_offset_s[trips.offsets[trip]], DAY_S)
        whole = (one.astype(np.int32) for one in (trip, matches.edges[first], day, second // 3600))
        return *whole, metres[metres > 0], (matches.leave_us[last] - enter_us) / MICROSECONDS

    parts = np.array_split(np.arange(trips.n_trajectories), trips.n_rows // _FIXES_AT_ONCE + 1)
    trip, edge, day, hour, metres, seconds = map(np.concatenate, zip(*map(runs_of, parts), strict=True))
    corner, trip_row = roads.offsets[:-1], trips.offsets[trip]
    return Records(
        unit=trips.owner[trip],
        day=day,
        hour=hour,
        codes={"road": road_of[edge]},
        positions={"road": (roads.lat[corner][edge], roads.lon[corner][edge])},
        **_columns(request, _measures(seconds, metres), _row_texts(trips, request, trip_row)),
    )


def road_of_edge(roads: "Network") -> Ints:
    """Edges that share all of the map's ids are one directed road. Roads are numbered by their first edge."""
    first = roads.ids.with_row_index(" edge").select(pl.col(" edge").min().over(roads.ids.columns)).to_series()
    return (first.rank("dense") - 1).cast(pl.Int64).to_numpy()


def _clock(table: Input) -> tuple[Ints, Ints]:
    if isinstance(table, Weeks):
        return monday_days(table.week)[table.row_trajectory] + table.day, table.hour
    return table.local_s // DAY_S, table.local_s // 3600 % 24


def _measures(seconds: Floats, metres: Floats) -> dict[str, Floats]:
    speed = np.divide(_KMH * metres, seconds, out=np.full(len(seconds), np.nan), where=seconds > 0)
    return {"duration_s": seconds, "distance_m": metres, "speed_kmh": speed}


def _row_texts(table: Input, request: TableRequest, rows: Ints) -> dict[str, pl.Series]:
    texts = {name: pl.Series(column[rows], dtype=pl.String) for name, column in table.extra.items()}
    if table.category is not None:
        texts["category"] = pl.Series(table.category_names, dtype=pl.String).gather(table.category[rows])
    if missing := [name for name in request.attributes if name not in texts]:
        raise InputError(f"The input has no column {missing[0]}. `veilway inspect` lists its columns.")
    return texts


def _columns(request: TableRequest, values: Mapping[str, Floats], texts: Mapping[str, pl.Series]) -> dict[str, Any]:
    if missing := [one.name for one in request.means if one.name not in values and one.name not in texts]:
        raise InputError(f"These rows have no {missing[0]}, so it has no --mean.")
    return {
        "values": {
            one.name: values[one.name] if one.name in values else as_numbers(texts[one.name].cast(pl.String))
            for one in request.means
        },
        "texts": {name: texts[name].cast(pl.String) for name in request.names if name in texts},
    }


def weekdays(records: Records) -> Ints:
    return weekday_of(records.day)
