from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from small_roads import NOON_US, PLANE, roads_of, trips_of, wkt

import veilway
from veilway.errors import OptionError
from veilway.example import road_edges
from veilway.geo import Plane, distance_m
from veilway.roads.matching import match
from veilway.roads.network import Positions, read_roads

STREET = [[(x, 0), (x + 200, 0)] for x in range(0, 1000, 200)]


def named(matches):
    return [road + direction[0] for road, direction, *_ in matches.roads.ids[matches.edges].rows()]


def seconds(times_us):
    return (times_us - NOON_US) / 1e6


@pytest.mark.parametrize("plane", [PLANE, Plane(78.2, 15.6), Plane(-16.8, 179.998)])
def test_metres_and_times_of_each_road_driven(plane):
    trips = trips_of([[(150, 5), (250, -5), (650, 3)]], interval_s=20, plane=plane)
    matches = match(roads_of(*STREET, plane=plane), trips)
    assert named(matches) == ["1f", "2f", "3f", "4f"]
    assert matches.enter_m == pytest.approx([150, 0, 0, 0], abs=0.1)
    assert matches.leave_m == pytest.approx([200, 200, 200, 50], abs=0.1)
    assert seconds(matches.enter_us) == pytest.approx([0, 10, 27.5, 37.5], abs=0.02)
    assert seconds(matches.leave_us) == pytest.approx([10, 27.5, 37.5, 40], abs=0.02)
    assert matches.resumes.tolist() == [True, False, False, False]
    assert matches.fixes.distance_m == pytest.approx([5, 5, 3], abs=0.1)


def test_direction_tells_carriageways_apart_where_the_nearest_road_does_not():
    roads = roads_of([(0, 0), (1000, 0)], [(1000, 15), (0, 15)], oneway=["yes", "yes"])
    assert named(match(roads, trips_of([[(x, 12) for x in range(100, 900, 100)]]))) == ["1f"]


def test_a_fix_beside_a_side_street_does_not_turn_into_it():
    roads = roads_of(*STREET, [(400, 0), (400, 300)])
    assert named(match(roads, trips_of([[(250, 0), (400, 25), (550, 0)]]))) == ["2f", "3f"]


def test_a_u_turn_in_the_middle_of_a_street():
    trips = trips_of([[(250, 0), (400, 90), (400, 200), (400, 80), (550, 0)]])
    matches = match(roads_of(*STREET, [(400, 0), (400, 900)]), trips)
    assert named(matches) == ["2f", "6f", "6b", "3f"]
    assert matches.driven_m == pytest.approx([150, 200, 200, 150], abs=0.1)


def test_jitter_at_a_standstill_is_a_wait():
    trips = trips_of([[(50, 0), (150, 0), (143, 4), (152, -3), (125, 0), (150, 0), (250, 0)]])
    matches = match(roads_of(*STREET), trips)
    assert named(matches) == ["1f", "2f"]
    assert seconds(matches.leave_us) == pytest.approx([82.5, 90], abs=0.02)
    assert matches.fixes.along_m == pytest.approx([50, 150, 150, 150, 150, 150, 50], abs=0.1)


@pytest.mark.parametrize("outlier", [(350, 200), (350, 500), (350, 9000)], ids=["no road", "a road", "a jump"])
def test_an_outlier_is_passed_over(outlier):
    roads = roads_of(*STREET, [(400, 0), (400, 500), (300, 500)])
    matches = match(roads, trips_of([[(50, 0), (150, 0), (250, 0), outlier, (450, 0), (550, 0)]]))
    assert (named(matches), matches.resumes.sum()) == (["1f", "2f", "3f"], 1)
    assert (matches.fixes.edge < 0).tolist() == [False, False, False, True, False, False]
    assert matches.fixes.lat[3] == matches.trips.lat[3]


def test_no_road_is_made_up_for_a_stretch_off_the_map():
    fixes = [(50, 0), (150, 0), *((x, 200) for x in range(250, 800, 100)), (850, 0), (950, 0)]
    matches = match(roads_of(*STREET), trips_of([fixes]))
    assert (named(matches), matches.resumes.tolist()) == (["1f", "5f"], [True, True])
    assert matches.driven_m == pytest.approx([100, 100], abs=0.1)


@pytest.mark.parametrize(("silence_s", "expected"), [(60, ["1f", "2f", "3f", "4f", "5f"]), (3600, ["1f", "5f"])])
def test_only_a_short_silence_is_bridged(silence_s, expected):
    trips = trips_of([[(50, 0), (150, 0), (850, 0), (950, 0)]])
    trips = replace(trips, time_us=trips.time_us + np.array([0, 0, silence_s, silence_s]) * 10**6)
    assert named(match(roads_of(*STREET), trips)) == expected


def test_trips_that_drive_no_road():
    roads = roads_of(*STREET)
    trips = trips_of([[(50, 5), (50, 5)], [(50, 500), (150, 500)]])
    matches = match(roads, trips)
    assert (matches.offsets.tolist(), (matches.fixes.edge >= 0).tolist()) == ([0, 0, 0], [True, True, False, False])
    assert match(roads, trips_of([[(50, 5)]])).fixes.distance_m == pytest.approx([5], abs=0.1)
    assert match(roads, trips.take(np.arange(0))).offsets.tolist() == [0]


def test_wild_trips_give_unbroken_stretches_that_no_other_trip_changes():
    roads, rng = read_roads(road_edges()), np.random.default_rng(0)
    steps = rng.normal(0, 1, (12, 3000, 2)) * rng.choice([0, 5, 80, 400], (12, 3000, 1), p=[0.1, 0.3, 0.55, 0.05])
    trips = trips_of(np.abs(steps.cumsum(axis=1) % 8000 - 4000) - 2000, plane=roads.plane)
    matches = match(roads, trips)
    later = np.flatnonzero(~matches.resumes)
    assert len(later) > 1000
    left = roads.locate(Positions(matches.edges, matches.leave_m).take(later - 1))
    assert distance_m(*left, *roads.locate(Positions(matches.edges, matches.enter_m).take(later))).max() < 0.001
    assert np.array_equal(matches.leave_us[later - 1], matches.enter_us[later])
    assert np.all((matches.driven_m > 0) & (matches.leave_us >= matches.enter_us))
    for trip in (0, 5, 11):
        alone = match(roads, trips.take(np.array([trip])))
        for name in ("edges", "enter_m", "leave_m", "enter_us", "leave_us"):
            assert np.array_equal(getattr(alone, name), getattr(matches, name)[matches.trip == trip])


def test_prepare_gives_matched_fixes_and_routes(tmp_path):
    roads = pl.DataFrame({"id": list("ABCDE"), "wkt": [wkt(*line) for line in STREET], "maxspeed": 30})
    trips = trips_of([[(x, 5) for x in range(650, 0, -100)], [(x, 900) for x in range(0, 700, 100)]], interval_s=10)
    fixes = veilway.prepare(trips.to_frame(), into="trips", roads=roads)
    assert fixes.data["road"].to_list() == [*"DCCBBAA", *[None] * 7]
    assert fixes.data["moved_m"].to_list() == [5.0] * 7 + [None] * 7
    assert "off the map: 7." in fixes.summary()

    made = veilway.prepare(trips.to_frame(), tmp_path / "routes.csv", into="routes", roads=roads, timezone="Asia/Tokyo")
    routes = pl.read_csv(tmp_path / "routes.csv")
    assert routes.select("road", "direction", "distance_m", "speed_kmh", "speed_limit_kmh").rows() == [
        (road, "backward", metres, 36, 30) for road, metres in zip("DCBA", (50, 200, 200, 150), strict=True)
    ]
    assert routes["time"][0] == "2024-01-01T21:00:00+09:00"
    assert routes["duration_s"].to_list() == pytest.approx([5, 20, 20, 15], abs=0.01)
    assert made.dropped["trips that drive no road of the map"] == 1
    assert veilway.prepare(trips.take(np.array([1])).to_frame(), into="routes", roads=roads).data.is_empty()
    with pytest.raises(OptionError, match="needs a map"):
        veilway.prepare(trips.to_frame(), into="routes")


@pytest.mark.parametrize(("interval_s", "expected"), [(15, ["1f", "2f", "3f"]), (3, ["1f", "3f"])])
def test_a_route_that_there_was_no_time_to_drive_is_a_break(interval_s, expected):
    roads = roads_of([(-500, 0), (0, 0)], [(0, 0), (0, 180), (90, 180), (90, 0)], [(90, 0), (600, 0)])
    fixes = [(x, 0) for x in (-310, -210, -110, -10, 190, 290, 390, 490)]
    assert named(match(roads, trips_of([fixes], interval_s=interval_s))) == expected


def test_a_very_long_trip_keeps_its_whole_path_through_outliers_and_absences():
    ring = [(0, 0), (400, 0), (400, 400), (0, 400), (0, 0)]
    roads = roads_of(*([a, b] for a, b in pairwise(ring)))
    lap = [(100, 3), (300, -3), (403, 100), (397, 300), (300, 403), (200, 900), (100, 397), (3, 300), (-3, 100)]
    away = [(-300 - 100 * step, 50) for step in range(8)]
    laps = [*lap * 3, *away, *away[::-1]]
    once, often = (match(roads, trips_of([laps * times + lap], interval_s=30)) for times in (1, 1000))
    assert named(once) == ["1f", "2f", "3f", "4f"] * 4
    assert named(often) == ["1f", "2f", "3f", "4f"] * 3001
    assert (once.resumes.sum(), often.resumes.sum()) == (2, 1001)
