"""Roads from a table with a line on each row, whichever file or frame it came from."""

from typing import Any

import numpy as np
import polars as pl
import shapely

from veilway.arrays import Bools, Ints, run_offsets
from veilway.errors import InputError
from veilway.progress import log
from veilway.roads.readers.columns import RoadColumns
from veilway.roads.readers.lines import RoadLines, degrees_in
from veilway.roads.readers.miles import with_limits_in_kmh
from veilway.roads.readers.tags import apply_rules

# Lines in WKT, in WKB as PostGIS prints it, or in GeoJSON.
_LINE_TEXT = r'(?i)^\s*(SRID=\d+;)?\s*(MULTI)?LINESTRING|^010[25]0000[0-9a-f]{40}|^\{.*"(Multi)?LineString"'
_SRID = r"(?i)^\s*SRID=(\d+);"
_LISTED_BOTH_WAYS = 0.1  # a table of undirected lines has next to no line that another runs back along


def lines_of_table(table: pl.DataFrame, *, geometry: str | None = None, crs: str | None = None) -> RoadLines:
    """Where the format does not name the `geometry`, it is the first column of lines."""
    columns, cells = RoadColumns(table), table[geometry] if geometry else _geometry_column(table)
    tags = columns.tags()
    shapes = _shapes(cells)
    crs = crs or _declared_crs(columns, cells, shapes)
    kind = shapely.get_type_id(shapes)
    single = np.flatnonzero(kind == shapely.GeometryType.LINESTRING)
    several = np.flatnonzero(kind == shapely.GeometryType.MULTILINESTRING)
    parts, whole = shapely.get_parts(shapes[several], return_index=True)  # it copies, so single lines are spared it
    parts, row = np.concatenate([shapes[single], parts]), np.concatenate([single, several[whole]])

    rules = apply_rules(tags)
    is_road = (rules["forward"] | rules["backward"]).to_numpy()[row]
    if (shapeless := (kind < 0).sum()) > 0:
        log.warning(f"Left out {shapeless:,} of the map's {len(kind):,} rows, whose shape is missing or unreadable.")
    if not is_road.all():
        log.info(f"Left out {(~is_road).sum():,} of the map's {len(row):,} lines, which are not roads open to cars.")
    xy, part = shapely.get_coordinates(parts[is_road], return_index=True)
    offsets = run_offsets(part)
    row = row[is_road][part[offsets[:-1]]]
    lat, lon = degrees_in(crs, xy[:, 0], xy[:, 1])
    vertex = np.rint(lat * 1e7).astype(np.int64) * 2**32 + np.rint(lon % 360 * 1e7).astype(np.int64)

    rules = with_limits_in_kmh(rules[row], columns, lat, lon)
    if tags["oneway"].null_count() == len(tags) and _runs_back(vertex, offsets).sum() > _LISTED_BOTH_WAYS * len(row):
        rules = rules.with_columns(backward=False)
    return RoadLines(
        offsets=offsets,
        lat=lat,
        lon=lon,
        vertex=vertex,
        rules=rules,
        ids=columns.ids()[row],
        attribution=columns.attribution,
    )


def _geometry_column(table: pl.DataFrame) -> pl.Series:
    for column in table:
        if column.dtype == pl.Binary or (column.dtype == pl.String and column.str.contains(_LINE_TEXT).any()):
            return column
    raise InputError(
        f"The map has no column of lines; its columns are {', '.join(table.columns)}. "
        "Give each road as WKT, such as LINESTRING (-8.61 41.14, -8.60 41.15)."
    )


def _shapes(cells: pl.Series) -> Any:
    parse = shapely.from_wkb
    if cells.dtype == pl.String:
        cells = cells.str.replace(_SRID, "").str.strip_chars().replace("", None)
        initial = str(cells.drop_nulls().first())[0]
        parse = {"0": parse, "{": shapely.from_geojson}.get(initial, shapely.from_wkt)
    try:
        return parse(cells.to_numpy())
    except shapely.errors.ShapelyError as error:
        raise InputError(f"The map's column {cells.name} holds a broken line ({error}). Mend or drop it.") from error


def _declared_crs(columns: RoadColumns, cells: pl.Series, shapes: Any) -> str | None:
    named = {*columns.text("crs", "srid", "epsg").unique(), *map(str, np.unique(shapely.get_srid(shapes)))}
    if cells.dtype == pl.String:
        named |= {*cells.str.extract(_SRID).unique()}
    systems = sorted({f"EPSG:{name}" if name.isdigit() else name.strip() for name in named - {None, "0", "-1"}} - {""})
    if len(systems) > 1:
        raise InputError(f"The map mixes the coordinate systems {', '.join(systems)}. Convert it to one.")
    return systems[0] if systems else None


def _runs_back(vertex: Ints, offsets: Ints) -> Bools:
    """Whether another line starts as each line ends, in reverse: the mark of a list of directed edges."""
    starts = pl.DataFrame({"a": vertex[offsets[:-1]], "b": vertex[offsets[:-1] + 1]}).to_struct()
    ends = pl.DataFrame({"a": vertex[offsets[1:] - 1], "b": vertex[offsets[1:] - 2]}).to_struct()
    return ends.is_in(starts.implode()).to_numpy()
