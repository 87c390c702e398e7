"""Tables whose speed limits are miles an hour, but lost the unit when they were exported."""

from importlib.resources import files

import numpy as np
import polars as pl

from veilway.arrays import Floats
from veilway.io.tables.timezones import zones_at
from veilway.progress import log
from veilway.roads.readers.columns import RoadColumns
from veilway.roads.readers.tags import KMH_PER_UNIT

_COUNTRIES = ("US", "GB", "PR", "GU", "VI", "AS", "MP", "IM", "JE", "GG")  # whose signs are in miles an hour
_ON_SIGNS = np.arange(0.0, 90.0, 5.0)


def with_limits_in_kmh(rules: pl.DataFrame, columns: RoadColumns, lat: Floats, lon: Floats) -> pl.DataFrame:
    """Bare limits are miles an hour if the map's country signs in those, and all are numbers that such signs show.

    Limits that were converted to km/h, such as 48 and 56, are not.
    """
    given = columns.text("maxspeed", "speed_limit").drop_nulls()
    limits = pl.selectors.ends_with("_limit_kmh")
    values = rules.select(limits).unpivot()["value"].drop_nulls()
    is_bare = len(given) and len(values) and not given.str.contains("(?i)mph|km|kph|knots").any()
    if not (is_bare and values.is_in(_ON_SIGNS).all() and _signs_in_miles(lat[:1], lon[:1])):
        return rules
    log.info("Read the map's speed limits as miles an hour. If they are km/h, name the column maxspeed_kmh.")
    return rules.with_columns(limits * KMH_PER_UNIT["mph"])


def _signs_in_miles(lat: Floats, lon: Floats) -> bool:
    zone = zones_at(lat, lon)[0][0]
    rows = (line.split("\t") for line in files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8").splitlines())
    return any(row[0] in _COUNTRIES and row[2] == zone for row in rows)
