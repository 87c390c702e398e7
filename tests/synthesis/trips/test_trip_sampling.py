from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import pytest
import shapely
from small_roads import PLANE, roads_of, trips_of
from trip_city import city_model, city_roads, city_trips, fitted, sampled

from veilway.auditing.evidence import Evidence
from veilway.auditing.utility.comparison import compare
from veilway.errors import OptionError
from veilway.example import road_edges
from veilway.geo import Plane, distance_m
from veilway.motion.tracks import Tracks
from veilway.period import Dates
from veilway.roads.network import read_roads
from veilway.tables import MICROSECONDS, calendar


@cache
def city_sample():
    return sampled(city_model())


def distances(real, synthetic):
    return {one.name: (one.value, one.reference) for one in compare(Evidence(real=real, released=synthetic)).measures}


def test_trips_resemble_the_real_ones():
    found = distances(city_trips(), city_sample())
    assert city_sample().n_trajectories == pytest.approx(600, abs=30)
    assert found["origin_destination"][0] < found["origin_destination"][1]
    assert found["density"][0] < 0.1
    assert max(found[name][0] for name in ("length", "diameter", "duration", "start_hour")) < 0.025


def test_every_route_obeys_one_way_streets():
    """Checked against the map's own lines with Shapely, a fix every two seconds."""
    trips, edges = sampled(city_model(), 150, interval_s=2), road_edges()
    lines, fixes = shapely.from_wkt(edges["geometry"].to_list()), shapely.points(trips.lon, trips.lat)
    (_, line), off_road = shapely.STRtree(lines).query_nearest(fixes, all_matches=False, return_distance=True)
    assert off_road.max() < 2e-6
    along = shapely.line_locate_point(lines[line], fixes, normalized=True)
    same_block = (line[1:] == line[:-1]) & (np.diff(trips.row_trajectory) == 0)
    one_way, forward = edges["oneway"].to_numpy()[line[1:]], np.diff(along)
    assert (same_block & one_way).sum() > 1000
    assert forward[same_block & one_way].min() > -0.001
    assert forward[same_block & ~one_way].min() < -0.01
    assert Tracks.of(trips, city_roads().plane).speed_ms.max() < 43  # no leap from one road to another


def test_fixes_are_evenly_timed_on_the_inputs_own_days():
    trips = city_sample()
    assert set(Tracks.of(trips, city_roads().plane).gap_s) == {0, 15}
    days, real_days = (one.local_s[one.offsets[:-1]] // 86_400 for one in (trips, city_trips()))
    assert np.isin(days, real_days).mean() > 0.9
    assert trips.on_road.all()


def test_given_dates_may_cross_a_change_of_the_clocks():
    trips = sampled(city_model(), 400, dates=Dates.parse("2024-03-30,2024-04-01"))
    days = trips.local_s[trips.offsets[:-1]].astype("datetime64[s]").astype(date)
    assert {str(day.date()) for day in days} == {"2024-03-30", "2024-03-31", "2024-04-01"}
    assert set(trips.utc_offset_s) == {3600, 7200}
    assert set(Tracks.of(trips, city_roads().plane).gap_s) == {0, 15}


@pytest.mark.parametrize("text", ["2024-03-01", "2024-03-02,2024-03-01", "1/3/24,2/3/24", "0001-01-01,9999-01-01"])
def test_bad_dates_are_refused(text):
    with pytest.raises(OptionError, match="--dates"):
        Dates.parse(text)


def test_weekends_keep_their_own_hours_and_those_hours_their_speeds():
    real = city_trips()
    first = real.offsets[:-1][real.row_trajectory]
    day = calendar(real.local_s[first])[1]
    start_s = (4 + day) * 86_400 + np.where(day >= 5, 22, 8) * 3600
    elapsed_us = (real.time_us - real.time_us[first]) * np.where(day >= 5, 1, 2)
    real = replace(real, time_us=start_s * MICROSECONDS + elapsed_us, utc_offset_s=real.utc_offset_s * 0)
    tracks = Tracks.of(sampled(fitted(real)), city_roads().plane)
    _, day, hour = calendar(tracks.departure_s)
    assert np.mean(hour[day >= 5] == 22) > 0.7
    assert np.mean(hour[day < 5] == 8) > 0.8
    speed = tracks.length_m / tracks.duration_s
    assert np.median(speed[hour == 22]) > 1.4 * np.median(speed[hour == 8])


def test_one_fix_a_minute_on_a_map_without_classes_or_limits():
    real = city_trips(interval_s=60)
    model = fitted(real, read_roads(road_edges().select("geometry", "oneway")))
    found = distances(real, sampled(model))
    assert model.driving.interval_s == 60
    assert found["density"][0] < 0.12
    assert max(found[name][0] for name in ("length", "diameter", "duration")) < 0.025


def test_the_longer_of_two_roads_is_taken_where_drivers_take_it_even_across_the_antimeridian():
    plane = Plane(lat=-16.8, lon=179.99)
    short, long = [(0, 0), (3000, 0)], [(0, 0), (0, 400), (3000, 400), (3000, 0)]
    roads = roads_of([(-500, 0), (0, 0)], short, long, [(3000, 0), (3500, 0)], plane=plane)
    path = shapely.LineString([(-400, 0), *long, (3400, 0)])
    trip = shapely.get_coordinates(path.interpolate(np.linspace(0, 1, 40), normalized=True))
    trips = sampled(fitted(trips_of([trip] * 400, plane=plane), roads))
    x, y = plane.to_metres(trips.lat, trips.lon)
    assert np.mean(y[(x > 1000) & (x < 2000)] > 300) > 0.9
    assert np.median(x[trips.offsets[:-1]]) < 0 < 3000 < np.median(x[trips.offsets[1:] - 1])


def test_vehicles_that_never_move_on_a_map_of_one_road():
    parked = trips_of([np.full((5, 2), [300.0, 0])] * 300)
    trips = sampled(fitted(parked, roads_of([(0, 0), (1000, 0)])))
    assert np.median(distance_m(trips.lat, trips.lon, parked.lat[0], parked.lon[0])) < 100


def line(start, end, count=400, size=20):
    """Straight trips, each shifted east by up to 500 m."""
    return np.linspace(start, end, size) + np.linspace((0, 0), (500, 0), count)[:, None]


def test_an_island_is_driven_on_though_the_mainland_is_larger():
    roads = roads_of([(0, 0), (9000, 0)], [(0, 3000), (2500, 3000)])
    trips = sampled(fitted(trips_of(np.r_[line((0, 0), (2000, 0), 200), line((0, 3000), (2000, 3000), 400)]), roads))
    y = PLANE.to_metres(trips.lat, trips.lon)[1]
    on_island = np.add.reduceat(np.abs(y - 3000) < 1, trips.offsets[:-1]) == trips.sizes
    assert on_island.mean() == pytest.approx(2 / 3, abs=0.08)


def test_an_end_off_the_map_stays_there_and_is_marked():
    real = trips_of(np.r_[line((100, 0), (2000, 0), size=40), line((100, 0), (8000, 0), 200, 40)])
    trips = sampled(fitted(real, roads_of([(0, 0), (3000, 0)])))
    (x, y), last = PLANE.to_metres(trips.lat, trips.lon), trips.offsets[1:] - 1
    assert np.mean(np.hypot(x[last] - 8250, y[last]) < 600) == pytest.approx(1 / 3, abs=0.05)
    assert not trips.on_road[x > 3001].any()
    assert np.abs(y[trips.on_road]).max() < 1
    assert trips.on_road[trips.offsets[:-1]].mean() > 0.97


def test_trips_that_return_to_their_start_go_somewhere_first():
    out_and_back = np.concatenate([line((0, 0), (1000, 0)), line((1000, 0), (0, 0))], axis=1)
    real = trips_of(np.r_[out_and_back, line((0, 0), (2000, 0), size=40)])
    tracks = Tracks.of(sampled(fitted(real, roads_of([(0, 0), (2500, 0)]))), PLANE)
    returns = np.abs(tracks.x[tracks.last] - tracks.x[tracks.first]) < 700
    assert returns.mean() == pytest.approx(0.5, abs=0.1)
    assert np.median(tracks.length_m[returns]) == pytest.approx(2000, rel=0.4)


def test_a_road_that_is_slow_one_way_is_slow_only_there_and_that_way():
    slow_end = np.concatenate([line((0, 0), (1900, 0), 1500, 10), line((2000, 0), (4000, 0), 1500, 30)], axis=1)
    roads = roads_of(*([(x, 0), (x + 250, 0)] for x in range(0, 4500, 250)))
    tracks = Tracks.of(sampled(fitted(trips_of(np.r_[slow_end, line((4000, 0), (0, 0), 1500, 40)]), roads)), PLANE)

    def speed(low_m, high_m, way):
        steps = (low_m < tracks.x) & (tracks.x < high_m) & ((tracks.x[tracks.last] > 2000) == way)[tracks.trip]
        return tracks.step_m[steps].sum() / tracks.gap_s[steps].sum()

    assert speed(700, 1700, True) / speed(2700, 3700, True) == pytest.approx(3, rel=0.3)
    assert speed(700, 1700, False) / speed(2700, 3700, False) == pytest.approx(1, rel=0.3)
