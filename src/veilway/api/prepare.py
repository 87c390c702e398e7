"""`veilway prepare`: a messy file as clean points, trips, routes, stays or weeks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Literal, Unpack

import polars as pl

from veilway.api.results import BatchedResult
from veilway.engine.batches import Batches, shape_of, whole
from veilway.errors import OptionError
from veilway.io.atomic import check_outputs
from veilway.io.columns import listed
from veilway.io.tables.read_batches import open_batches
from veilway.io.tables.write import check_table_format, with_utc_offsets, write_batches
from veilway.options import (
    Data,
    File,
    Force,
    Option,
    Output,
    PlaceId,
    PlacesFile,
    ReadOptions,
    Roads,
    Spark,
    comma_list,
    command,
)
from veilway.places.poi import read_poi
from veilway.places.read import read_places
from veilway.preparation.pipeline import Input, PreparationCounts, cut_into_trips, into_trip_table, prepared
from veilway.preparation.rules import PRESETS, Dropped, StayRules, TripRules, WeekRules, describe
from veilway.preparation.stays import STAY_COLUMNS
from veilway.preparation.steps import check_categories, into_points, into_stays, into_weeks
from veilway.tables import Points, TripTable, Weeks


@dataclass(frozen=True, kw_only=True, eq=False)
class Prepared(BatchedResult):
    """A prepared table, and what was dropped to make it."""

    tables: Batches[Input] = field(repr=False)
    into: str
    tally: PreparationCounts
    output: Path | None

    @property
    def frames(self) -> Batches[pl.DataFrame]:
        return self.tables.map(_frame)

    @cached_property
    def table(self) -> Points | Weeks:
        return whole(self.tables)

    @property
    def dropped(self) -> Dropped:
        return self.tally.dropped

    def summary(self) -> str:
        tally = self.tally
        made = {
            "trips": f"{tally.trajectories:,} trips with {tally.rows:,} fixes",
            "weeks": f"{tally.trajectories:,} weeks with {tally.rows:,} visits",
            "routes": f"{tally.trajectories:,} routes over {tally.rows:,} roads",
            "trip-table": f"a table of {tally.trajectories:,} trips",
        }.get(self.into, f"{tally.rows:,} {self.into}")
        shape = shape_of(self.tables)
        people = f" of {tally.people:,} people" * (shape.has_users or self.into != "trip-table")
        lines = [f"Made {made}{people} from {tally.rows_given:,} rows.", *describe(self.dropped)]
        if self.into == "trip-table" and shape.unused_columns:
            lines.append(f"Left out the columns {listed(shape.unused_columns)}. --attributes keeps those it names.")
        if tally.off_road:
            lines.append(f"Fixes matched to no road, as outliers or off the map: {tally.off_road:,}.")
        if not tally.rows:
            lines.append("Nothing met the rules, so the table is empty. `veilway prepare --help` lists the thresholds.")
        if self.output is not None:
            lines.append(f"Wrote {self.output}. It holds real data, so keep it private.")
        return "\n".join(lines)


@command
def prepare(
    data: File,
    output: Output = None,
    *,
    into: Annotated[
        Literal["points", "trips", "routes", "trip-table", "stays", "weeks"] | None,
        Option("The table to make.", default="trip-table for a trip table, else points"),
    ] = None,
    roads: Roads = None,
    places: PlacesFile = None,
    place_id: PlaceId = None,
    attributes: Annotated[
        str | Sequence[str] | None, Option("Trip table: further columns to keep.", metavar="A,B,...")
    ] = None,
    stay_radius_m: Annotated[
        float, Option("Stays and stops: metres that a person may move.", flag="--stay-radius")
    ] = StayRules.stay_radius_m,
    stay_minutes: Annotated[float, Option("Stays and stops: the shortest.")] = StayRules.stay_minutes,
    gap_minutes: Annotated[float, Option("A longer silence ends a stay or a trip.")] = StayRules.gap_minutes,
    open_stays: Annotated[bool, Option("Stays: keep those that end in a gap or with the data.")] = False,
    place_radius_m: Annotated[
        float, Option("Stays: metres within which they are one place.", flag="--place-radius")
    ] = StayRules.place_radius_m,
    poi: Annotated[
        Data | None,
        Option("Stays: points of interest with a category. Else a place is home, work or other.", metavar="FILE"),
    ] = None,
    occupancy: Annotated[
        str | None, Option("Trips: keep the runs in which this column shows a passenger.", metavar="COLUMN")
    ] = None,
    recut: Annotated[bool, Option("Trips: cut the file's own trips at gaps and stops too.")] = False,
    max_speed_kmh: Annotated[
        float, Option("Trips: km/h above which a fix is a jump; inf keeps all.", flag="--max-speed")
    ] = TripRules.max_speed_kmh,
    min_fixes: Annotated[int, Option("Trips: drop shorter ones.")] = TripRules.min_fixes,
    kind: Annotated[
        Literal["auto", "gps", "checkins"], Option("Weeks: what the rows are; auto decides for each person.")
    ] = "auto",
    preset: Annotated[
        Literal["default", "paper"], Option("Weeks: paper asks for 10 visits a week and 10 weeks a person.")
    ] = "default",
    drop_categories: Annotated[
        str | Sequence[str] | None, Option("Weeks: categories to leave out.", metavar="A,B,...")
    ] = None,
    repeat_minutes: Annotated[
        float, Option("Weeks: a sooner return to a place is dropped.")
    ] = WeekRules.repeat_minutes,
    min_visits: Annotated[int | None, Option("Weeks: drop those with fewer visits.")] = None,
    min_weeks: Annotated[int | None, Option("Weeks: drop people with fewer.")] = None,
    spark: Spark = None,
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> Prepared:
    """Turn a file or a table `into` a clean one. The result is real data, and private."""
    as_read, into = into is None, into or "points"
    stay_rules = StayRules(
        stay_radius_m=stay_radius_m,
        stay_minutes=stay_minutes,
        gap_minutes=gap_minutes,
        open_stays=open_stays,
        place_radius_m=place_radius_m,
    )
    trip_rules = TripRules(
        stops=stay_rules, occupancy=occupancy, recut=recut, max_speed_kmh=max_speed_kmh, min_fixes=min_fixes
    )
    week_rules = WeekRules(
        drop_categories=tuple(filter(None, (str(name).strip() for name in comma_list(drop_categories)))),
        repeat_minutes=repeat_minutes,
        min_visits=PRESETS[preset].min_visits if min_visits is None else min_visits,
        min_weeks=PRESETS[preset].min_weeks if min_weeks is None else min_weeks,
    )
    _check_used(
        into,
        ["trips", "routes", "trip-table", "stays", "weeks"],
        "The options for stays and stops",
        stay_rules != StayRules(),
    )
    _check_used(into, ["stays", "weeks"], "--poi", poi is not None)
    _check_used(into, ["trip-table"], "--attributes", attributes is not None)
    _check_used(
        into,
        ["trips", "routes", "trip-table"],
        "The options for trips",
        replace(trip_rules, stops=StayRules()) != TripRules(),
    )
    _check_used(into, ["weeks"], "The options for weeks", week_rules != WeekRules() or kind != "auto")
    _check_used(into, ["trips", "routes"], "--roads", roads is not None)
    if into == "routes" and roads is None:
        raise OptionError("--into routes needs a map. Give one with --roads.")
    check_table_format(output, trips=True)
    check_outputs([output], inputs=[data, poi, places, roads], force=force)

    venues, public = None if poi is None else read_poi(poi), read_places(places, place_id)
    carried = list(dict.fromkeys(map(str, comma_list(attributes))))
    steps: dict[str, Callable[[Input], tuple[Input, PreparationCounts]]] = {
        "points": into_points,
        "trips": partial(cut_into_trips, rules=trip_rules),
        "trip-table": partial(into_trip_table, rules=trip_rules, attributes=carried),
        "stays": partial(into_stays, rules=stay_rules, places=venues),
        "weeks": partial(into_weeks, stay_rules=stay_rules, rules=week_rules, kind=kind, places=venues),
    }
    if roads is not None:
        from veilway.api.matching import matching_step  # loads Numba

        steps[into] = matching_step(roads, trip_rules, into)
    extra = STAY_COLUMNS if into in ("stays", "weeks") else () if occupancy is None else (occupancy,)
    given = open_batches(data, reading, extra=extra, places=public, attributes=carried, spark=spark)
    if as_read and isinstance(shape_of(given), TripTable):
        into = "trip-table"
    tables, tally = prepared(given, steps[into])
    del given  # which frees its temporary file
    if week_rules.drop_categories:
        check_categories(week_rules.drop_categories, tables)
    if output is not None:
        write_batches(tables, output, private=True)
    return Prepared(tables=tables, into=into, tally=tally, output=None if output is None else Path(output))


def _frame(table: Input) -> pl.DataFrame:
    return with_utc_offsets(table.to_frame(), table)


def _check_used(into: str, tables: Sequence[str], options: str, given: bool) -> None:
    if given and into not in tables:
        raise OptionError(f"{options} would do nothing with --into {into}. Use --into {' or '.join(tables)}.")
