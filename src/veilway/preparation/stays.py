"""The table of stays: who was where, from when, for how long."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from veilway.arrays import Bools, Floats
from veilway.errors import InputError
from veilway.io.tables import values
from veilway.preparation.rules import StayRules
from veilway.tables import MICROSECONDS, Points

# The columns by which a stays file is known when it is read again.
STAY_COLUMNS = ("duration_s", "place_lat", "place_lon")
_LONGEST_S = 100 * 365 * 86400


@dataclass(frozen=True, kw_only=True, eq=False)
class Stays(Points):
    """One row a stay, at its own centre and starting time. All of a person's stays at a place share its coordinates."""

    duration_s: Floats
    place_lat: Floats
    place_lon: Floats

    ROW_FIELDS = (*Points.ROW_FIELDS, *STAY_COLUMNS)

    @classmethod
    def of(cls, traces: Points) -> Self:
        """The rows of a stays file as they stand; any other row as a stay of no length at a place of its own."""
        shared: dict[str, Any] = {field.name: getattr(traces, field.name) for field in fields(Points)} | {"extra": {}}
        if not is_stays_file(traces):
            return cls(**shared, duration_s=np.zeros(traces.n_rows), place_lat=traces.lat, place_lon=traces.lon)
        limits = zip(STAY_COLUMNS, (_LONGEST_S, 90, 180), strict=True)
        shared |= {name: _numbers(traces, name, limit) for name, limit in limits}
        return cls(**shared)

    def to_frame(self) -> pl.DataFrame:
        further = {name: getattr(self, name) for name in STAY_COLUMNS}
        return super().to_frame().hstack([pl.Series(name, column) for name, column in further.items()])


def is_stays_file(points: Points) -> bool:
    return set(STAY_COLUMNS) <= set(points.extra)


def to_stays(traces: Points, rules: StayRules, *, tracked: Bools | None = None) -> Stays:
    """The stays in one trace a person, clustered into places. People not marked `tracked` keep their rows."""
    if tracked is None:
        tracked = np.ones(traces.n_users, dtype=bool)
    if not tracked.any():
        return Stays.of(traces)
    # Imported here so that check-ins never wait for Numba.
    from veilway.preparation.places import place_centres
    from veilway.preparation.staypoints import find_stay_points

    found = find_stay_points(traces, rules)
    person = np.searchsorted(traces.offsets, found.first, side="right") - 1
    wanted = tracked[person]
    first, lat, lon = found.first[wanted], found.lat[wanted], found.lon[wanted]
    duration_s = (found.end_us[wanted] - traces.time_us[first]) / MICROSECONDS
    place_lat, place_lon = place_centres(person[wanted], lat, lon, duration_s, radius_m=rules.place_radius_m)

    keep = np.repeat(~tracked, traces.sizes)
    keep[first] = True
    stays = Stays.of(replace(traces, extra={}).keep_rows(keep))
    rows = np.searchsorted(np.flatnonzero(keep), first)
    measured = {"lat": lat, "lon": lon, "duration_s": duration_s, "place_lat": place_lat, "place_lon": place_lon}
    columns = {name: getattr(stays, name).copy() for name in measured}
    for name, column in measured.items():
        columns[name][rows] = column
    return replace(stays, **columns)


def _numbers(traces: Points, name: str, limit: float) -> Floats:
    numbers = values.numbers(pl.Series(traces.extra[name], dtype=pl.String)).to_numpy()
    wrong = np.flatnonzero(~(np.isfinite(numbers) & (np.abs(numbers) <= limit)))
    if len(wrong):
        raise InputError(
            f"The column {name} of a stays table holds {traces.extra[name][wrong[0]]!r} for the user "
            f"{traces.user_ids[int(traces.row_user[wrong[0]])]}. Correct it, or run `prepare --into stays` again."
        )
    return numbers
