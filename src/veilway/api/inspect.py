"""`veilway.inspect`: how an input is read, and what is in it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Unpack

import numpy as np

from veilway.api.results import Result
from veilway.auditing.uniqueness import fewest_candidates
from veilway.engine.batches import shape_of, whole
from veilway.io.atomic import check_outputs
from veilway.io.columns import ROLES, listed, printable
from veilway.io.formats.source import Source
from veilway.io.tables.geometry import crs_name
from veilway.io.tables.parse import unusable_limit
from veilway.io.tables.profile import TableProfile
from veilway.io.tables.read_batches import engine_for, held, scan
from veilway.io.tables.schema import POSITIONS, ColumnRequest, Schema
from veilway.io.tables.timezones import offset_name
from veilway.io.tables.write import check_table_format, write_table
from veilway.options import File, Force, Option, PathLike, PlaceId, PlacesFile, ReadOptions, Spark, command
from veilway.places.read import read_places
from veilway.tables import Points, Trajectories, TripTable, Weeks


@dataclass(frozen=True, kw_only=True)
class InspectedSource:
    """A file, a table, or several files of one shape."""

    name: str
    format: str
    columns: Mapping[str, str]  # the column for each role
    read_as: Mapping[str, str]  # how each role's cells were understood
    ignored: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Uniqueness:
    """What an attacker who knows the places of two of a person's rows can do."""

    known_places: int = 2
    unique_users: int
    unique_share: float
    mean_risk: float  # a person's risk is one over the fewest people who match


@dataclass(frozen=True, kw_only=True)
class Inspection(Result):
    """Exact facts about the real data, so it is private."""

    kind: str  # "points", "weeks" or "trip-table"
    rows: int  # those that are used
    rows_read: int
    users: int  # 0 for a trip table that names none
    trajectories: int | None  # None for points that are not cut into trips
    categories: int | None
    sources: Sequence[InspectedSource]
    timezone: str
    utc_offsets: Sequence[str]
    extent: Mapping[str, float]  # west is greater than east across the antimeridian
    first: str | None  # time, or Monday of the week; None where there are no dates
    last: str | None
    unusable: Mapping[str, int]  # rows, by reason
    repeats: int
    over_limit: bool  # whether there are so many unusable rows that other commands stop
    notes: Sequence[str]
    risk: Uniqueness | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> str:
        """What the command prints."""
        counts = {"rows": self.rows, "users": self.users}
        counts |= {"trajectories": self.trajectories or 0, "categories": self.categories or 0}
        lines = [
            f"A {self.kind.removesuffix('-table')} table: "
            + ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
        ]
        for source in self.sources:
            lines += ["", f"{source.name}: {source.format}"]
            width = max(len(printable(column)) for column in source.columns.values())
            for role, column in source.columns.items():
                lines.append(f"  {role:<12} {printable(column):<{width}}  {source.read_as[role]}")
            lines += [f"  {'ignored':<12} {listed(source.ignored)}"] if source.ignored else []
        facts = {
            "Time zone": self.timezone + (f" ({listed(self.utc_offsets)})" if self.utc_offsets else ""),
            "Extent": ",".join(f"{edge:.5f}" for edge in self.extent.values()) + " (west, south, east, north)",
            "Period": f"{self.first} to {self.last}" if self.first else "no dates",
            "Unusable": f"{sum(self.unusable.values()):,} of {self.rows_read:,} rows",
        }
        if self.risk is not None:
            facts["Risk"] = (
                f"2 known places single out {self.risk.unique_users:,} of {self.users:,} users "
                f"({self.risk.unique_share:.1%}); mean risk {self.risk.mean_risk:.3f}"
            )
        lines += ["", *(f"{name:<13} {fact}" for name, fact in facts.items()), "", *self.notes]
        return "\n".join([*lines, "These figures are exact, so keep them private. Do not take --area from the extent."])


@command
def inspect(
    data: File,
    *,
    places: PlacesFile = None,
    place_id: PlaceId = None,
    risk: Annotated[bool, Option("Count the people whom two known places single out.")] = False,
    unusable: Annotated[PathLike | None, Option("Write the unusable rows to this file.", metavar="FILE")] = None,
    spark: Spark = None,
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> Inspection:
    """Show how each column of `data` is read, the time zone, the extent, and the rows that cannot be used.

    Unlike other commands it goes on however many rows are unusable.
    """
    check_table_format(unusable, places=False)
    check_outputs([unusable], inputs=[data, places], force=force)
    request, engine = ColumnRequest(places=read_places(places, place_id)), engine_for(data, spark)
    found = scan(held(data), reading, request, engine=engine, keep_unusable=unusable is not None)
    shape, counts, faults = shape_of(found.tables), found.counts, found.counts.unusable
    notes = [f"Unusable: {fault}." for fault in faults.listed()] + counts.notes
    if shape.origin is not None and shape.origin.user_doubt:
        notes.append(f"{shape.origin.user_doubt}. A guarantee for people needs --columns user=NAME.")
    over_limit = faults.is_over(unusable_limit(reading), counts.rows_read)
    if over_limit:
        notes.append(f"Over {unusable_limit(reading):.0%} is unusable, so other commands stop: raise --max-unusable.")
    if unusable is not None:
        write_table(faults.rows(), unusable, private=True)
        notes.append(f"Wrote the unusable rows to {unusable}, which is private.")
    profile, is_trip_table = found.tables.total(TableProfile.of), isinstance(shape, TripTable)
    first, last = profile.period(shape)
    return Inspection(
        kind="trip-table" if is_trip_table else "points" if isinstance(shape, Points) else "weeks",
        rows=counts.kept,
        rows_read=counts.rows_read,
        users=0 if is_trip_table and not shape.has_users else profile.users,
        trajectories=profile.trajectories if isinstance(shape, Weeks) or shape.has_trips else None,
        categories=None if shape.category is None else len(set(profile.categories)),
        sources=[_described(source, layout) for source, layout in found.parts],
        timezone=profile.timezone(shape, reading.get("timezone")),
        utc_offsets=[offset_name(offset) for offset in sorted(set(profile.utc_offsets_s))],
        extent=profile.extent,
        first=first,
        last=last,
        unusable=dict(faults.counts.most_common()),
        repeats=counts.repeats,
        over_limit=over_limit,
        notes=notes,
        risk=_uniqueness(whole(found.tables)) if risk else None,
    )


def _described(source: Source, layout: Schema) -> InspectedSource:
    how = dict.fromkeys(POSITIONS, f"coordinates in {crs_name(layout.crs)}") | {
        "time": str(layout.times),
        "date": "the date of the time",
        "week": "dates" if layout.times else "numbers",
        "day": f"day of the week, Monday is {layout.monday}",
        "hour": "local hour",
        "offset_s": "local time minus UTC, in seconds",
        "offset_min": "local time minus UTC, in the unit that its size shows",
        layout.duration_role: f"the trip's duration, in units of {layout.duration_unit_s:g} s",
    }
    how |= dict.fromkeys(("place", "tract"), "ids of --places")
    roles = [role for role in ROLES if role in layout.columns]
    return InspectedSource(
        name=source.name,
        format=source.format,
        columns={role: layout.columns[role].strip() for role in roles},
        read_as={role: how.get(role.removeprefix("start_").removeprefix("end_"), "text, as typed") for role in roles},
        ignored=[column for column in source.columns if column not in layout.used],
    )


def _uniqueness(table: Trajectories) -> Uniqueness:
    fewest = fewest_candidates(table)
    unique = int((fewest == 1).sum())
    return Uniqueness(unique_users=unique, unique_share=unique / table.n_users, mean_risk=float(np.mean(1 / fewest)))
