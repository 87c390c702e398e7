import geopandas
import numpy as np
import polars as pl
import pytest
import shapely

import veilway
from veilway.errors import InputError
from veilway.io.tables.read import read
from veilway.places.places import Places
from veilway.places.read import read_places

SQUARES = [shapely.box(8.50 + at, 47.36, 8.51 + at + wider, 47.37) for at, wider in ((0, 0), (0.02, 0), (0.04, 0.02))]
ZONES = geopandas.GeoDataFrame({"OBJECTID": [1, 2, 3], "LocationID": [7.0, 9.0, 7.0]}, geometry=SQUARES, crs=4326)
STATIONS = pl.DataFrame({"station_id": ["007", "7", "5.10"], "lat": [47.36, 47.37, 47.38], "lon": [8.5] * 3})


@pytest.mark.parametrize("name", ["zones.shp", "zones.gpkg", "zones.geojson", "zones.parquet", "zones.csv"])
def test_zones_come_dissolved_and_in_degrees(tmp_path, name):
    path = tmp_path / name
    if name.endswith("csv"):
        ZONES.to_csv(path)
    else:
        (ZONES.to_crs(2056).to_parquet if name.endswith("parquet") else ZONES.to_crs(2056).to_file)(path)
    zones = read_places(path)
    assert zones.index_of(pl.Series([9, 7, 8, None])).tolist() == [1, 0, -1, -1]
    lon = np.array([8.505, 8.525, 8.545, 8.515])
    assert zones.locate(np.full(4, 47.365), lon).tolist() == [0, 1, 0, -1]
    assert zones.locate(zones.lat, zones.lon).tolist() == [0, 1]


def test_positions_are_even_over_a_zone_and_survive_a_model_file():
    zones = Places.from_arrays(read_places(ZONES).to_arrays())
    lat, lon = zones.positions(np.zeros(4000, dtype=int), np.random.default_rng(0))
    assert zones.ids.to_list() == ["7", "9"] and (zones.locate(lat, lon) == 0).all()
    assert np.mean(lon > 8.53) == pytest.approx(0.75, abs=0.03)


def test_ids_are_text_but_a_number_is_one_id_however_it_is_typed():
    stations = read_places(STATIONS)
    assert stations.index_of(pl.Series(["007", "7", "7.0", "07", "5.1"])).tolist() == [0, 1, 1, -1, 2]
    assert read_places(STATIONS.with_columns(station_id=pl.Series(["1.0", "2.0", "3.0"]))).ids.to_list() == [*"123"]
    assert stations.index_of(pl.Series([7.0])).tolist() == stations.index_of(pl.Series([7])).tolist() == [1]


def test_unclear_places_are_refused():
    with pytest.raises(InputError, match="station_id, zone_id with --place-id"):
        read_places(STATIONS.with_columns(zone_id=1))
    with pytest.raises(InputError, match="id 1 to points that lie apart"):
        read_places(STATIONS.with_columns(zone_id=1), "zone_id")


def test_an_id_holds_unless_the_position_is_elsewhere():
    stations, named = read_places(STATIONS), np.array([1, 1, -1, 1, -1])
    lat = np.array([47.3705, 47.38, 47.361, np.nan, 40])
    assert stations.reconciled(named, lat, np.full(5, 8.5)).tolist() == [1, 2, 0, 1, -1]


def test_check_ins_get_their_place_by_position_or_by_id():
    checkins = pl.DataFrame({"user": ["a"] * 2, "time": ["2023-05-01 08:00", "2023-05-01 09:00"]})
    by_id = veilway.prepare(checkins.with_columns(venue_id=pl.Series(["7", "007"])), into="weeks", places=STATIONS)
    assert by_id.data.select("place", "lat").rows() == [("7", 47.37), ("007", 47.36)]
    checkins = checkins.with_columns(lat=47.365, lon=pl.Series([8.525, 8.515]))
    assert read(checkins, places=read_places(ZONES)).to_frame()["place"].to_list() == ["9", None]
    weeks = veilway.prepare(checkins, into="weeks", places=ZONES)
    assert weeks.data["place"].to_list() == ["9"] and weeks.dropped["visits outside every place"] == 1


def test_many_points_get_the_zones_that_the_polygons_give():
    disc = shapely.Point(8.5, 47.4).buffer(0.05)
    ring, sliver = disc.difference(disc.buffer(-0.02)), shapely.box(8.4, 47.4, 8.6, 47.40001)
    shapes = np.array([sliver, ring, shapely.union_all(SQUARES), shapely.Point(8.5, 47.4).buffer(1e-5)])
    rng, corners = np.random.default_rng(0), shapely.get_coordinates(shapes)
    near = corners[rng.integers(len(corners), size=100_000)] + rng.normal(0, 1e-4, (100_000, 2))
    lon, lat = np.vstack([rng.uniform([8.3, 47.3], [8.7, 47.5], (100_000, 2)), near, corners]).T
    inside = np.array([shapely.intersects_xy(shape, lon, lat) for shape in shapes])
    zones = Places(ids=pl.Series(list("abcd")), lat=np.zeros(4), lon=np.zeros(4), shapes=shapes)
    assert np.array_equal(zones.locate(lat, lon), np.where(inside.any(axis=0), inside.argmax(axis=0), -1))
