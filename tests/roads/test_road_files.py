import bz2
import gzip
import json
import re
import zipfile

import numpy as np
import osmium
import polars as pl
import pytest
import shapely
from pyproj import Transformer

from veilway.errors import InputError
from veilway.roads.network import ROAD_CLASSES, read_roads
from veilway.roads.readers.tags import speed_limit_kmh

NODES = {1: (-8.61, 41.15), 2: (-8.609, 41.15), 3: (-8.609, 41.151), 4: (-8.608, 41.151)}
TAGS = {"highway": ["primary", "residential"], "oneway": ["yes", "no"], "maxspeed": ["30 mph", None]}
LINES = [[NODES[1], NODES[2]], [NODES[2], NODES[3], NODES[4]]]
PROJECTED = [np.array(Transformer.from_crs(4326, 3763, always_xy=True).transform(*np.transpose(x))).T for x in LINES]


def osm(*ways, sign=1, ways_first=False):
    nodes = "".join(f'<node id="{sign * n}" lon="{x}" lat="{y}"/>' for n, (x, y) in NODES.items())
    text = "".join(
        f'<way id="{number}">'
        + "".join(f'<nd ref="{sign * n}"/>' for n in refs)
        + "".join(f'<tag k="{k}" v="{v}"/>' for k, v in tags.items())
        + "</way>"
        for number, (refs, tags) in enumerate(ways, 1)
    )
    return f'<osm version="0.6">{text + nodes if ways_first else nodes + text}</osm>'.encode()


WAYS = ([1, 2], {name: values[0] for name, values in TAGS.items()}), ([2, 3, 4], {"highway": "residential"})


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def wkts(lines):
    return [shapely.LineString(line).wkt for line in lines]


def in_form(form, folder, *ways):
    if form == "osm":
        return written(folder / "map.osm", osm(*ways))
    lines, tags = [[NODES[node] for node in nodes] for nodes, _ in ways], [tags for _, tags in ways]
    if form == "hstore":
        packed = [",".join(f'"{key}"=>"{value}"' for key, value in row.items()) for row in tags]
        return pl.DataFrame({"wkt": wkts(lines), "other_tags": packed})
    if form == "graphml":
        keys = "".join(f'<key id="{key}" attr.name="{key}"/>' for key in {"x", "y"}.union(*tags))
        nodes = [
            f'<node id="{n}"><data key="x">{x}</data><data key="y">{y}</data></node>' for n, (x, y) in NODES.items()
        ]
        data = ["".join(f'<data key="{key}">{value}</data>' for key, value in row.items()) for row in tags]
        edges = [f'<edge source="{a}" target="{b}">{text}</edge>' for ((a, b), _), text in zip(ways, data, strict=True)]
        graph = f'<graph edgedefault="undirected">{"".join(nodes + edges)}</graph>'
        return written(folder / "map.graphml", f"<graphml>{keys}{graph}</graphml>")
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "LineString", "coordinates": line},
            "properties": {"tags": row} if form == "nested" else row,
        }
        for line, row in zip(lines, tags, strict=True)
    ]
    return written(folder / "map.geojson", json.dumps({"type": "FeatureCollection", "features": features}))


def assert_is_the_map(roads):
    order = np.argsort(roads.length_m)
    assert roads.length_m[order] == pytest.approx([83.7, 194.9, 194.9], abs=0.1)
    assert [ROAD_CLASSES[code] for code in roads.road_class[order]] == ["primary", "residential", "residential"]
    assert roads.speed_limit_kmh[order] == pytest.approx([48.28, np.nan, np.nan], abs=0.01, nan_ok=True)
    assert (roads.n_nodes, roads.twin[order[0]]) == (3, -1)
    assert roads.node_lon[roads.tail[order[0]]] == pytest.approx(-8.61, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("map.osm", osm(*WAYS)),
        ("MAP.XML", osm(*WAYS)),
        ("map.osm.gz", gzip.compress(osm(*WAYS), mtime=0)),
        ("map.osm.bz2", bz2.compress(osm(*WAYS))),
        ("overpass.osm", osm(*WAYS, ways_first=True)),
        ("editor.osm", osm(*WAYS, sign=-1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_osm_xml(tmp_path, name, content):
    assert_is_the_map(read_roads(written(tmp_path / name, content)))


def test_osm_pbf(tmp_path):
    with osmium.SimpleWriter(tmp_path / "map.osm.pbf") as writer:
        for item in osmium.FileProcessor(written(tmp_path / "map.osm", osm(*WAYS))):
            writer.add(item)
    assert_is_the_map(read_roads(tmp_path / "map.osm.pbf"))


@pytest.mark.parametrize(
    ("tags", "tails"),
    [
        ({"highway": "motorway"}, [1]),
        ({"highway": "motorway", "oneway": "no"}, [1, 2]),
        ({"highway": "tertiary", "junction": "roundabout"}, [1]),
        ({"highway": "primary_link", "oneway": "-1"}, [2]),
        ({"highway": "service", "access": "no", "motorcar": "yes"}, [1, 2]),
        ({"highway": "footway"}, []),
        ({"highway": "residential", "access": "private"}, []),
        ({"highway": "service", "service": "parking_aisle"}, []),
        ({"highway": "service", "area": "yes"}, []),
        ({"highway": "primary", "motor_vehicle": "no"}, []),
        ({"highway": "street_lamp"}, []),
        ({"railway": "rail"}, []),
        ({"natural": "coastline"}, []),
        ({"highway": "primary", "oneway": "yes", "railway": "tram"}, [1]),
    ],
)
@pytest.mark.parametrize("form", ["osm", "geojson", "nested", "hstore", "graphml"])
def test_every_format_has_the_same_rules_of_the_road(tmp_path, form, tags, tails):
    roads = read_roads(in_form(form, tmp_path, ([1, 2], tags), ([3, 4], {"highway": "residential"})))
    south = roads.tail[roads.node_lat[roads.tail] < 41.1505]
    assert sorted(roads.node_lon[south]) == [NODES[node][0] for node in tails]


def test_a_way_is_broken_at_a_node_that_the_extract_lacks(tmp_path):
    tags = {"highway": "primary", "maxspeed": "50", "maxspeed:backward": "70"}
    roads = read_roads(written(tmp_path / "map.osm", osm(([1, 2, 99, 3, 4], tags))))
    assert (roads.n_edges, sorted(roads.speed_limit_kmh)) == (4, [50, 50, 70, 70])
    assert roads.length_m == pytest.approx(83.7, abs=0.1)


def test_projected_graphml_whose_straight_edges_have_no_geometry(tmp_path):
    keys = "".join(f'<key id="{n}_" attr.name="{n}"/>' for n in ("crs", "x", "y", "highway", "maxspeed", "geometry"))
    places = (*PROJECTED[0], PROJECTED[1][-1])
    nodes = [
        f'<node id="{n}"><data key="x_">{x}</data><data key="y_">{y}</data></node>' for n, (x, y) in enumerate(places)
    ]
    edges = [
        '<edge source="0" target="1"><data key="highway_">[\'primary\', \'trunk\']</data>'
        "<data key=\"maxspeed_\">['30 mph', '40 mph']</data></edge>",
        *(
            f'<edge source="{a}" target="{b}"><data key="highway_">residential</data>'
            f'<data key="geometry_">{shape}</data></edge>'
            for a, b, shape in zip((1, 2), (2, 1), wkts([PROJECTED[1], PROJECTED[1][::-1]]), strict=True)
        ),
    ]
    graph = f'<graph edgedefault="directed">{"".join(nodes + edges)}<data key="crs_">epsg:3763</data></graph>'
    text = f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}{graph}</graphml>'
    assert_is_the_map(read_roads(written(tmp_path / "map.graphml", text)))


@pytest.mark.parametrize("crs", [None, "urn:ogc:def:crs:EPSG::3763"])
def test_geojson_with_other_things_in_it(tmp_path, crs):
    first, second = (np.array(line).tolist() for line in (PROJECTED if crs else LINES))
    features = [
        ({"type": "LineString", "coordinates": first}, {"highway": ["primary"], "oneway": True, "maxspeed": "30 mph"}),
        ({"type": "MultiLineString", "coordinates": [second]}, {"highway": "residential"}),
        ({"type": "LineString", "coordinates": [first[0], second[-1]]}, {"highway": "steps"}),
        ({"type": "Point", "coordinates": first[0]}, None),
        (None, {}),
    ]
    document = {
        "crs": crs and {"type": "name", "properties": {"name": crs}},
        "features": [{"geometry": shape, "properties": tags} for shape, tags in features],
    }
    assert_is_the_map(read_roads(written(tmp_path / "map.geojson", json.dumps(document))))


@pytest.mark.parametrize("name", ["map.gpkg", "map.shp", "map.parquet", None])
def test_projected_layers_and_frames(tmp_path, name):
    geopandas = pytest.importorskip("geopandas")
    frame = geopandas.GeoDataFrame(TAGS, geometry=shapely.from_wkt(wkts(PROJECTED)), crs=3763)
    if name == "map.gpkg":
        frame.set_geometry(frame.centroid).to_file(tmp_path / name, layer="nodes")
    if name:
        (frame.to_parquet if name.endswith("parquet") else frame.to_file)(tmp_path / name)
    assert_is_the_map(read_roads(tmp_path / name if name else frame))


@pytest.mark.parametrize(
    ("columns", "separator"),
    [
        ({"shape": wkts(LINES)}, ","),
        ({"WKT": [f"SRID=3763;{line}" for line in wkts(PROJECTED)]}, "\t"),
        ({"Geo Shape": [shapely.to_geojson(shapely.LineString(line)) for line in LINES]}, ";"),
        ({"geom": shapely.to_wkb(shapely.from_wkt(wkts(PROJECTED)), hex=True).tolist(), "srid": [3763] * 2}, ","),
        ({"geom": wkts(PROJECTED), "CRS": ["EPSG:3763"] * 2}, ";"),
    ],
)
def test_csv_with_wkt(tmp_path, columns, separator):
    pl.DataFrame(columns | TAGS).write_csv(tmp_path / "map.csv", separator=separator)
    assert_is_the_map(read_roads(tmp_path / "map.csv"))


def test_geofabrik_spellings():
    lines = wkts([LINES[0][::-1], LINES[1]])
    tags = {"fclass": TAGS["highway"], "oneway": ["T", "B"], "maxspeed_mph": [30, 0]}
    assert_is_the_map(read_roads(pl.DataFrame({"geometry": lines, **tags})))


SEATTLE, VANCOUVER, LEEDS = (-122.33, 47.61), (-123.12, 49.28), (-1.55, 53.8)


@pytest.mark.parametrize(
    ("corner", "column", "limits", "expected_kmh"),
    [
        (SEATTLE, "maxspeed", [25.0, 50.0], [40.2336, 80.4672]),
        (LEEDS, "speed_limit", ["25", "50"], [40.2336, 80.4672]),
        (VANCOUVER, "maxspeed", [25, 50], [25, 50]),
        (SEATTLE, "maxspeed_kmh", [25, 50], [25, 50]),
        (SEATTLE, "maxspeed", [40, 56], [40, 56]),  # converted from 25 and 35 mph
        (SEATTLE, "maxspeed", ["30", "50 mph"], [30, 80.4672]),  # a table that names one unit names them all
        (SEATTLE, "maxspeed_mph", [25, 50], [40.2336, 80.4672]),
    ],
)
def test_bare_limits_are_miles_where_the_signs_are(corner, column, limits, expected_kmh):
    lines = wkts([np.subtract(line, NODES[1]) + corner for line in LINES])
    roads = read_roads(pl.DataFrame({"geometry": lines, column: limits}))
    assert np.unique(roads.speed_limit_kmh) == pytest.approx(expected_kmh)


def test_geofabrik_one_ways_without_a_two_way_road():
    table = pl.DataFrame({"geometry": wkts(LINES), "fclass": "primary", "oneway": ["F", "T"], "osm_id": [7.0, 8.0]})
    assert sorted(read_roads(table).ids.select("road", "direction").rows()) == [("7", "forward"), ("8", "backward")]


def test_an_agency_keeps_roads_of_its_own_classes_and_those_of_none():
    table = pl.DataFrame({"geometry": wkts(LINES), "Road Class": ["Arterial", None], "route": ["A1", "A2"]})
    assert (read_roads(table).n_edges, read_roads(table).attribution) == (4, None)
    assert read_roads(table.with_columns(pl.Series("Road Class", ["Local", "Railroad"]))).n_edges == 2


@pytest.mark.parametrize(
    ("rules", "directions"),
    [
        ([("denied", {"heading": "backward"})], ["forward"]),
        ([("denied", {"heading": "forward", "mode": ["bicycle"]})], ["backward", "forward"]),
        ([("denied", {"heading": "forward"}), ("allowed", {"heading": "forward", "mode": ["bus"]})], ["backward"]),
        ([("denied", {"during": "Su 08:00-12:00"})], ["backward", "forward"]),
        ([("denied", None), ("allowed", {"using": ["at_destination"]})], ["backward", "forward"]),
        ([("denied", {"heading": "backward"}), ("allowed", {"using": ["at_destination"]})], ["forward"]),
        ([("allowed", {"recognized": ["as_private"]})], []),
        ([("denied", {"mode": ["motor_vehicle"]})], []),
    ],
)
def test_overture_rules(tmp_path, rules, directions):
    limit = {"max_speed": {"value": 30, "unit": "mph"}}
    rows = [
        {"id": "a", "access_restrictions": [{"access_type": kind, "when": when} for kind, when in rules]},
        {"id": "b", "speed_limits": [limit]},
        {"id": "c", "subtype": "rail", "class": "unknown"},
    ]
    rows = [{"subtype": "road", "class": "primary"} | row for row in rows]
    ways = list(zip(([1, 2], [3, 4], [2, 3]), rows, strict=True))
    frame = pl.DataFrame(rows).with_columns(wkt=pl.Series(wkts([[NODES[n] for n in nodes] for nodes, _ in ways])))
    for roads in map(read_roads, (frame, in_form("geojson", tmp_path, *ways))):
        assert sorted(roads.ids.filter(pl.col("road") != "b")["direction"]) == directions
        assert roads.speed_limit_kmh[roads.ids["road"] == "b"] == pytest.approx([48.28] * 2, abs=0.01)
        assert "Overture" in roads.attribution


def test_osm_ids_name_the_way_and_the_junctions_at_its_ends(tmp_path):
    ways = ([1, 2, 3], {"highway": "motorway"}), ([2, 4], {"highway": "primary", "oneway": "-1"})
    roads = read_roads(written(tmp_path / "map.osm", osm(*ways)))
    assert roads.ids.rows() == [("1", "forward", "1", "2"), ("1", "forward", "2", "3"), ("2", "backward", "4", "2")]
    assert "OpenStreetMap" in roads.attribution


def test_overpass_ways_that_carry_their_own_positions(tmp_path):
    text = re.sub(r"<node .*?/>", "", osm(*WAYS).decode())
    for node, (x, y) in NODES.items():
        text = text.replace(f'<nd ref="{node}"', f'<nd ref="{node}" lat="{y}" lon="{x}"')
    assert_is_the_map(read_roads(written(tmp_path / "map.osm", text)))


def test_osm_in_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("city/map.osm", osm(*WAYS))
        archive.writestr("city/notes.xml", "<notes/>")
    assert_is_the_map(read_roads(tmp_path / "export.zip"))


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        *(("misread/mixed.geojson", 4), ("misread/mixed.osm", 4), ("misread/overture.parquet", 3)),
        *(("misread/geofabrik_FT.shp", 2), ("refused/roads.zip", 2), ("refused/roads_semicolon.csv", 4)),
        *(("refused/roads_native.parquet", 4), ("refused/roads_two_geoms.parquet", 4), ("refused/out_geom.osm", 2)),
    ],
)
def test_awkward_maps(shared, name, edges):
    assert read_roads(shared / "inputs" / name).n_edges == edges


def test_speed_limits_as_they_are_typed():
    typed = pl.Series(["50", "48,5", "5e+01", "20MPH", "50;70", "DE:zone30", "none", "0", None])
    assert pl.select(speed_limit_kmh(pl.lit(typed))).to_series().to_numpy() == pytest.approx(
        [50, 48.5, 50, 32.18688, 50, 30, *[np.nan] * 3], nan_ok=True
    )


def test_a_list_of_directed_edges_needs_no_oneway_column():
    assert read_roads(pl.DataFrame({"geometry": wkts([*LINES, LINES[1][::-1]])})).n_edges == 3
    assert read_roads(pl.DataFrame({"geometry": wkts(LINES)})).n_edges == 4


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("map.osm", osm(([1, 2], {"highway": "footway"})), "no drivable road"),
        ("map.osm", osm(*WAYS)[:-30], "cut short"),
        ("map.pbf", b"not a map", "not an OpenStreetMap file"),
        ("map.graphml", b"\x80\x04\x95 a pickle", "not GraphML"),
        ("map.graphml", "<a>" * 500, "deep"),
        ("map.graphml", '<graphml><graph><node id="1"/></graph></graphml>', "needs x and y"),
        ("map.geojson", '{"features": []}', "no column of lines|no rows"),
        ("map.geojson", "[1, 2]", "not a JSON object"),
        ("map.shp", "some text", "not what its extension says"),
        ("map.gpkg", b"SQLite format 3\0 and no more", "cut short"),
        ("map.csv", "lat,lon\n41,-8\n", "no column of lines"),
        ("map.csv", 'id,wkt\n1,"LINESTRING (1 2, 3"\n', "broken line"),
        ("map.csv", f'id,wkt\n1,"{wkts(PROJECTED)[0]}"\n', "not degrees"),
        ("map.csv", f'crs,wkt\nnonsense,"{wkts(PROJECTED)[0]}"\n', "unknown"),
    ],
    ids=range(14),
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_bad_map_is_refused_by_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_roads(written(tmp_path / name, content))


def test_a_real_extract(shared):
    roads = read_roads(shared / "data/formats/West-Oakland.osm.bz2")
    assert 0 < (roads.twin < 0).sum() < (roads.part == 0).sum()
