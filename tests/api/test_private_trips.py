import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from small_roads import PLANE, eastward, trips_of, wkt
from trip_city import city_trips

import veilway
from veilway.errors import InputError, OptionError, TooLittleDataError
from veilway.example import road_edges, simulate_checkins, simulate_trips
from veilway.geo import Area, distance_m
from veilway.io.tables.write import write_table
from veilway.tables import TripTable

BUDGET = ["--epsilon", "8"]
DATES = "2024-04-02,2024-04-06"


@pytest.fixture
def files(tmp_path):
    write_table(city_trips(400, interval_s=30), tmp_path / "trips.csv")
    road_edges().write_csv(tmp_path / "roads.csv")
    return tmp_path / "trips.csv", "--roads", tmp_path / "roads.csv"


def test_a_release_is_attacked(cli, files, tmp_path):
    run = cli("release", *files, *BUDGET, "--unit", "trip", "-o", tmp_path / "out")
    assert run.status == 0, run.err
    data = pl.read_csv(tmp_path / "out/public/data.csv", infer_schema=False)
    assert data.columns == ["user", "trajectory", "time", "lat", "lon", "on_road"]
    assert (data["user"] == data["trajectory"]).all()
    assert data["trajectory"].is_sorted()
    manifest = json.loads((tmp_path / "out/public/manifest.json").read_text())
    assert (manifest["unit"], manifest["output"], manifest["dates_are_nominal"]) == ("trip", "trips", False)
    audit = json.loads((tmp_path / "out/private/audit.json").read_text())
    assert {attack["name"] for attack in audit["attacks"]} >= {"membership", "known-visits", "rare-ends"}
    assert not audit["skipped"]
    measures = {"density", "origin_destination", "length", "diameter", "patterns", "start_hour", "duration"}
    assert {row["name"] for row in audit["utility"]} >= measures


def test_a_saved_model_is_sampled_without_data_or_map(cli, files, tmp_path):
    model, first, again = tmp_path / "model", tmp_path / "first.csv", tmp_path / "again.csv"
    drawing = ["--seed", "1", "--count", "30", "--interval", "10", "--dates", DATES]
    assert (
        cli("synthesize", *files, *BUDGET, "--unit", "trip", *drawing, "--save-model", model, "-o", first).status == 0
    )
    assert cli("synthesize", "--model", model, *drawing, "-o", again).status == 0
    tables = [pl.read_csv(path) for path in (first, again)]
    assert tables[0]["trajectory"].n_unique() == 30
    assert (
        tables[0].drop("user", "trajectory").sort(pl.all()).equals(tables[1].drop("user", "trajectory").sort(pl.all()))
    )
    assert not set(tables[0]["trajectory"]) & set(tables[1]["trajectory"])  # no seed reaches the ids
    manifests = [json.loads(path.with_suffix(".csv.manifest.json").read_text()) for path in (first, again)]
    assert manifests[0] == manifests[1]
    assert (manifests[0]["interval_s"], manifests[0]["dates"]) == (10, DATES.split(","))
    assert "--epsilon" in cli("synthesize", "--model", model, *BUDGET, "-o", tmp_path / "other.csv").err


def test_the_unit_is_the_person_where_the_data_has_one():
    result = veilway.synthesize(city_trips(2000), roads=road_edges(), epsilon=8, count=10)
    assert result.manifest["unit"] == "person"


def test_a_result_in_python_keeps_local_time():
    result = veilway.synthesize(
        city_trips(400), roads=road_edges(), unit="trip", epsilon=8, timezone="Asia/Tokyo", count=5
    )
    assert set(result.to_pandas()["utc_offset_s"]) == {9 * 3600}


def test_without_people_the_unit_is_the_trip_and_cannot_be_the_person():
    anonymous = city_trips(400, interval_s=30).to_frame().drop("user")
    assert veilway.synthesize(anonymous, roads=road_edges(), epsilon=8, count=10).manifest["unit"] == "trip"
    with pytest.raises(InputError, match='columns="user='):
        veilway.synthesize(anonymous, roads=road_edges(), unit="person")


def test_trips_without_roads_are_told_about_the_option(cli, files, tmp_path):
    assert "--roads" in cli("synthesize", files[0], "--epsilon", "0.1", "-o", tmp_path / "weeks.csv").err


def test_a_map_of_another_place_is_named_as_a_cause():
    elsewhere = pl.DataFrame({"geometry": ["LINESTRING (2.30 48.85, 2.31 48.85)"]})
    with pytest.raises(TooLittleDataError, match="map covers"):
        veilway.synthesize(city_trips(), roads=elsewhere, epsilon=8, unit="trip")


@pytest.mark.parametrize(
    "option", [{"unit": "car"}, {"interval_s": 0}, {"interval_s": 2.5}, {"dates": "May"}, {"categories": "a,b"}]
)
def test_bad_options_are_refused_before_anything_is_read(option):
    with pytest.raises(OptionError):
        veilway.synthesize("absent.csv", roads="absent.pbf", **option)


def test_fixes_of_no_named_vehicle_or_trip_are_refused():
    fixes = city_trips(400, interval_s=30).to_frame().drop("user", "trajectory")
    with pytest.raises(veilway.VeilwayError, match="cannot be told apart"):
        veilway.synthesize(fixes, roads=road_edges(), unit="trip")


def test_nothing_is_made_outside_the_area():
    area = Area(9.97, 52.19, 10.08, 52.24)
    data = veilway.synthesize(city_trips(), roads=road_edges(), unit="trip", epsilon=8, area=area).data
    assert area.contains(data["lat"].to_numpy(), data["lon"].to_numpy()).all()


def test_the_terminal_says_what_share_is_off_the_map(cli, tmp_path):
    write_table(trips_of(np.r_[eastward(300, 10), eastward(100, 10, step_m=300)]), tmp_path / "trips.csv")
    (tmp_path / "roads.csv").write_text(f'geometry\n"{wkt((0, 0), (1050, 0))}"\n')
    options = ["--roads", tmp_path / "roads.csv", *BUDGET, "--unit", "trip", "-o", tmp_path / "out.csv"]
    run = cli("synthesize", tmp_path / "trips.csv", *options)
    assert "Private: 12.50% of the fixes, in 25.00% of the trips" in " ".join(run.err.split())
    assert not pl.read_csv(tmp_path / "out.csv")["on_road"].all()


@pytest.mark.parametrize("as_table", [False, True])
def test_attributes_and_places_are_carried_from_fixes_or_from_a_trip_table(as_table, tmp_path):
    real = trips_of(np.r_[eastward(300, 11), eastward(300, 11, step_m=300)])
    frame = (TripTable.of(real) if as_table else real).to_frame()
    frame = frame.with_columns(fare=pl.when(pl.col("trajectory").cast(int) < 300).then(5).otherwise(12))
    lat, lon = PLANE.to_degrees(np.array([0, 1000, 3000.0]), np.full(3, 30.0))
    places = pl.DataFrame({"id": ["west", "middle", "east"], "lat": lat, "lon": lon})
    options = {"roads": pl.DataFrame({"geometry": [wkt((0, 0), (3000, 0))]}), "unit": "trip", "epsilon": 50}
    result = veilway.release(frame, tmp_path / "out", places=places, attributes="fare", table=["end_place"], **options)
    assert not [note for note in result.audit.notes if "could not be done" in note]
    ends = pl.read_csv(tmp_path / "out/public/data.csv").group_by("trajectory").last()
    assert dict(ends.filter(pl.col("place") != "west").group_by("place").agg(pl.median("fare")).rows()) == {
        "middle": 5,
        "east": 12,
    }
    assert ends.filter(place="east")["lon"].to_numpy() == pytest.approx(lon[2], abs=1e-6)
    assert dict(result.tables["end_place"].filter(pl.col("count") > 0).select("end_place", "count").rows()) == dict(
        ends["place"].value_counts().rows()
    )
    assert result.data.height > 8 * ends.height


@pytest.mark.parametrize("options", [{"roads": road_edges()}, {"into": "trip-table"}])
def test_a_few_hundred_trips_across_a_city_are_enough(options):
    real = simulate_trips(trips=300)
    made = veilway.synthesize(real, unit="trip", **options).table
    assert made.n_trajectories == pytest.approx(300, abs=60)
    assert np.median(distance_m(made.lat, made.lon, np.median(real.lat), np.median(real.lon))) < 6000


@pytest.mark.parametrize("into", ["weeks", "trips", "trip-table"])
def test_a_noisy_size_that_memory_cannot_hold_is_refused(files, tmp_path, monkeypatch, into):
    model, given = tmp_path / "model", {"roads": files[2]} if into == "trips" else {}
    options = {"into": into, "epsilon": 8, **given} | ({} if into == "weeks" else {"unit": "trip"})
    data = simulate_checkins(people=300, weeks=2) if into == "weeks" else files[0]
    veilway.synthesize(data, count=5, save_model=model, **options)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=100_000))
    with pytest.raises(OptionError, match=r"The model's count, \d+, is past the limit"):
        veilway.synthesize(model=model)
    assert veilway.synthesize(model=model, count=2).table.n_users == 2
