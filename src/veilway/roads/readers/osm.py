"""The drivable ways of an OpenStreetMap file: PBF, or XML that may be compressed.

Osmium copies the ways to its line format, OPL, which Polars reads by columns. No way passes through Python.
"""

from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import osmium
import polars as pl

from veilway.arrays import run_offsets
from veilway.io.formats.archives import File
from veilway.io.formats.source import reading
from veilway.io.formats.streams import extension, open_bytes
from veilway.roads.readers.lines import OPENSTREETMAP, RoadLines
from veilway.roads.readers.tags import DRIVABLE, TAGS, apply_rules
from veilway.stopping import tidying

_OPL = "opl,add_metadata=false,locations_on_ways=true"


def read_osm(path: File) -> RoadLines:
    errors = (RuntimeError, osmium.InvalidLocationError)
    with reading(path, "an OpenStreetMap file", *errors), tidying((scratch := TemporaryDirectory()).cleanup):
        folder = Path(scratch.name)
        if isinstance(path, Path) and path.suffix.lower() == ".pbf":
            plain = path.absolute()  # an absolute path is never taken for a URL, which osmium would download
        else:
            plain = folder / "map"
            with open_bytes(path) as packed, plain.open("wb") as unpacked:
                copyfileobj(packed, unpacked)
        file = osmium.io.File(str(plain), "pbf" if extension(path) == ".pbf" else "osm")
        return _lines_of(_ways(file, folder), file)


def _ways(file: osmium.io.File, folder: Path) -> pl.DataFrame:
    """The `road`, `tags` and `nodes` of ways. Nodes are read in a pass of their own: Overpass lists them last."""
    locator = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locator.ignore_errors()
    with osmium.io.Reader(file, osmium.osm.NODE) as reader:
        osmium.apply(reader, locator)
    highways = osmium.filter.TagFilter(*(("highway", name) for name in DRIVABLE))
    paths = folder / "given", folder / "located"
    given, located = (osmium.SimpleWriter(osmium.io.File(str(path), _OPL)) for path in paths)
    with osmium.io.Reader(file, osmium.osm.WAY) as reader, given, located:
        osmium.apply(reader, highways, given, locator, located)
    schema = dict.fromkeys(("road", "tags", "nodes"), pl.String)
    own, looked_up = (
        pl.scan_csv(path, has_header=False, separator=" ", quote_char=None, schema=schema, raise_if_empty=False)
        for path in paths
    )
    # Overpass's `out geom` and osmium's add-locations-to-ways put positions on the ways, and leave the nodes out.
    has_positions = own.select(pl.col("nodes").str.contains(r"x[-\d]").any()).collect().item()
    return (own if has_positions else looked_up).collect()


def _lines_of(ways: pl.DataFrame, file: osmium.io.File) -> RoadLines:
    tags = (pl.col("tags").str.extract(f"(?:^T|,){key}=([^,]*)").alias(key) for key in TAGS)
    rules = apply_rules(ways.select(tags).select(pl.all().str.replace_many(["%20%", "%2c%"], [" ", ","])))
    nodes = (
        ways.select(way=pl.int_range(pl.len()), node=pl.col("nodes").str.strip_prefix("Nn").str.split(",n"))
        .filter(rules["forward"] | rules["backward"])
        .explode("node")
        .select("way", pl.col("node").str.replace("y", "x", literal=True).str.split_exact("x", 2).struct.unnest())
        .cast({"field_0": pl.Int64, "field_1": pl.Float64, "field_2": pl.Float64}, strict=False)
    )
    way, vertex, lon, lat = (column.to_numpy(writable=True) for column in nodes.with_columns(pl.nth(1).fill_null(0)))
    if (vertex < 0).any():
        drafted = _drafted_nodes(file)
        for row in np.flatnonzero(vertex < 0):
            lon[row], lat[row] = drafted.get(vertex[row], (lon[row], lat[row]))

    # An extract that is cut at its border names nodes that it does not hold. A way is broken there, not bridged.
    held = np.abs(lat) < 90
    offsets = run_offsets(way[held], np.cumsum(~held)[held])
    way = way[held][offsets[:-1]]
    return RoadLines(
        offsets=offsets,
        lat=lat[held],
        lon=lon[held],
        vertex=vertex[held],
        rules=rules[way],
        ids=ways.select(pl.col("road").str.strip_prefix("w"))[way],
        attribution=OPENSTREETMAP,
    )


def _drafted_nodes(file: osmium.io.File) -> dict[int, tuple[float, float]]:
    """Nodes that an editor has not uploaded yet. They have negative ids, which osmium's index does not hold."""
    nodes: Any = osmium.FileProcessor(file, osmium.osm.NODE)
    return {node.id: (node.lon, node.lat) for node in nodes if node.id < 0 and node.location.valid()}
