"""Raw rows and a layout to typed rows. Each row is read, or set aside with a reason, on its own."""

import numpy as np
import polars as pl

from veilway.arrays import groups_of, offsets_of
from veilway.io.tables import values
from veilway.io.tables.dates import WEEKDAYS
from veilway.io.tables.faults import Faults, Rows
from veilway.io.tables.geometry import polylines
from veilway.io.tables.schema import Schema
from veilway.io.tables.times import localize, parse_times
from veilway.tables import MICROSECONDS, NO_TRIP, calendar

EXTRA = "extra:"  # begins the name of each further column
NO_CATEGORY = "unknown"
_POLYLINE_INTERVAL_S = 15  # as Porto's taxis report


def parse_rows(raw: pl.DataFrame, layout: Schema) -> Rows:
    faults = Faults(raw, layout)
    cells: dict[str, pl.Series] = {}
    for role in ("user", "trajectory"):
        if role in layout.columns:
            cells[role] = values.names(layout.cells(raw, role), escaped=layout.escaped)
            if (
                role == "trajectory"
                and "user" in cells
                and layout.kind == "points"
                and "polyline" not in layout.columns
            ):
                cells[role] = cells[role].fill_null(NO_TRIP)
            faults.need(cells[role], role)
    if "category" in layout.columns:
        cells["category"] = values.names(layout.cells(raw, "category"), escaped=layout.escaped).fill_null(NO_CATEGORY)
    for name, column in layout.extra.items():
        cells[EXTRA + name] = values.names(raw[column], escaped=layout.escaped).fill_null("")
    if layout.kind == "points":
        cells |= layout.clock(raw).to_dict()
        faults.need(cells["clock"], "time")
    else:
        cells |= _calendar(raw, layout, faults)
    frame = pl.DataFrame(cells)
    if "polyline" in layout.columns:
        frame, x, y = _spread(frame, polylines(layout.cells(raw, "polyline")), faults)
        lat, lon, place = faults.located(xy=(x, y))
    else:
        lat, lon, place = faults.located()
    frame = frame.with_columns(lat=lat, lon=lon, **{} if place is None else {"place": place})
    if not faults.is_usable.all():
        frame, lat, lon = frame.filter(faults.is_usable), lat[faults.is_usable], lon[faults.is_usable]
    unusable = faults.listed()
    if layout.kind == "weeks":
        return Rows(frame, unusable, 0)
    stated = frame.get_column("stated", default=None)
    time_us, offset_s, is_unsure = localize(frame, lat, lon, timezone=layout.timezone, stated=stated)
    frame = frame.drop("clock", "offset", "stated", strict=False)
    times = [pl.Series("time_us", time_us), pl.Series("utc_offset_s", offset_s)]
    return Rows(frame.hstack(times), unusable, int(np.count_nonzero(is_unsure)))


def _calendar(raw: pl.DataFrame, layout: Schema, faults: Faults) -> dict[str, pl.Series]:
    days, hours = layout.cells(raw, "day"), layout.cells(raw, "hour")
    day = values.whole_numbers(days, low=layout.monday, high=layout.monday + 6) - layout.monday
    if day.has_nulls():
        words = values.text(days).str.to_lowercase().str.strip_suffix(".")
        day = day.fill_null(words.replace_strict(WEEKDAYS, default=None, return_dtype=pl.Int64))
    hour = values.whole_numbers(hours, low=0, high=23)
    if hour.has_nulls():
        on_clock = values.text(hours).str.extract(r"^(\d\d?):[0-5]\d(?::[0-5]\d)?$")
        hour = hour.fill_null(values.whole_numbers(on_clock, low=0, high=23))
    cells = {"day": faults.need(day, "day"), "hour": faults.need(hour, "hour")}
    if "week" in layout.columns and layout.times is None:
        cells["week"] = faults.need(values.whole_numbers(layout.cells(raw, "week"), low=-(10**9), high=10**9), "week")
    elif layout.times is not None:
        clock = faults.need(parse_times(layout.cells(raw, "week"), layout.times)["clock"], "week")
        cells["week"] = pl.Series(calendar(clock.fill_null(0).to_numpy() // MICROSECONDS)[0])
    return cells


def _spread(trips: pl.DataFrame, lines: pl.Series, faults: Faults) -> tuple[pl.DataFrame, pl.Series, pl.Series]:
    """A row for each fix of each trip, and their x and y. The trip's time is that of its first fix."""
    sizes = faults.need(lines, "polyline").list.len().fill_null(0).to_numpy()
    faults.add("empty trip", "polyline", sizes == 0)
    offsets = offsets_of(np.where(faults.is_usable, sizes, 0))
    fixes = lines.filter(faults.is_usable).explode()
    faults.at = groups_of(offsets)
    faults.is_usable = np.ones(len(faults.at), dtype=bool)
    if "trajectory" not in trips.columns:
        trips = trips.with_columns(trajectory=(pl.col("clock") // MICROSECONDS).cast(pl.String).cast(pl.Categorical))
    # Two rows under one id are two trips, unless they are the same in every way. `twin` tells them apart.
    trips = trips.with_columns(twin=lines.hash() ^ trips["clock"].hash())[faults.at]
    elapsed_us = (np.arange(len(faults.at)) - offsets[faults.at]) * (_POLYLINE_INTERVAL_S * MICROSECONDS)
    x, y = (fixes.list.get(axis, null_on_oob=True) for axis in (0, 1))
    return trips.with_columns(pl.col("clock") + pl.Series(elapsed_us)), x, y
