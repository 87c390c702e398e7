from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import gamma, kstest, uniform
from small_roads import eastward, metres, roads_of, trips_of

from veilway.errors import OptionError
from veilway.geo import Plane, distance_m
from veilway.obfuscation.method import UNREAD
from veilway.obfuscation.methods import METHODS, protect
from veilway.privacy.secure import RandomSource


def moved_m(trips, **options):
    released = protect(trips, **options)
    return distance_m(trips.lat, trips.lon, released.lat, released.lon).reshape(trips.n_trajectories, -1)


@pytest.mark.parametrize("method", list(METHODS))
@pytest.mark.parametrize("size", [0, 1, 2])
def test_trips_of_no_one_and_two_fixes(method, size, source):
    trips = trips_of(eastward(3, max(size, 1))).keep_trajectories(np.full(3, size > 0))
    roads = roads_of([(-5000, 50), (5000, 50)])
    released = protect(trips, method=method, radius_m=30.0, roads=roads, route=method == "waypoint", source=source)
    assert np.array_equal(released.offsets, trips.offsets)
    assert released.extra["on_road"].tolist() == [True] * (3 * size)
    assert np.all(roads.snap(released.lat, released.lon).distance_m < 0.1)


@pytest.mark.parametrize("radius_m", [0, -300, np.nan, np.inf, 1e9, np.array([300, np.nan])])
def test_a_radius_that_would_not_protect_is_refused(radius_m):
    with pytest.raises(OptionError, match="--radius"):
        protect(trips_of(eastward(2, 3)), method="laplace", radius_m=radius_m)


def test_each_trip_gets_its_own_radius(source):
    moved = moved_m(trips_of(eastward(2, 5000)), method="laplace", radius_m=np.array([50, 800]), source=source)
    assert moved.mean(axis=1) == pytest.approx([50, 800], rel=0.04)


def test_the_papers_levels_follow_the_distance_from_the_last_report(source):
    trips = trips_of(np.zeros((20_000, 3, 2)))
    away = np.linalg.norm(metres(protect(trips, method="adaptive-paper", radius_m=100.0, source=source)), axis=2) / 100
    level = np.digitize(away[:, 0], [1, 2])
    # The means of 2.25, 1.5 and 1 radii, once draws past 5 are replaced.
    assert [away[level == k, 1].mean() for k in range(3)] == pytest.approx([1.975, 1.457, 0.998], rel=0.04)
    assert away[:, [0, 2]].mean(axis=0) == pytest.approx(1.975, rel=0.02)
    assert away.max() < 5.02


def test_the_repair_keeps_the_levels_and_never_draws_again(source):
    still, fast = (
        moved_m(trips_of(eastward(8000, 3, step_m=step_m)), method="adaptive", radius_m=100.0, source=source)
        for step_m in (0, 5000)
    )
    assert fast.mean(axis=0) == pytest.approx([225, 100, 225], rel=0.04)
    assert 140 < still[:, 1].mean() < 175
    assert still.max() > 1000


def test_the_outer_waypoints_get_more_noise_and_the_ends_stand_at_them(source):
    trips = trips_of(eastward(5000, 33))
    moved = moved_m(trips, method="waypoint-in-place", radius_m=200.0, source=source).mean(axis=0)
    assert moved[[8, 16, 24]] == pytest.approx([300, 200, 300], rel=0.04)
    released = metres(protect(trips, method="waypoint", radius_m=200.0, source=source))
    assert (released[:, :8] == released[:, 8:9]).all() and (released[:, 25:] == released[:, 24:25]).all()


def test_the_default_shifts_each_trip_as_a_whole_and_costs_no_more():
    trips, radius_m = trips_of(eastward(6000, 33)), np.tile([50.0, 200.0], 3000)
    in_place, shifted = (
        metres(protect(trips, method=method, radius_m=radius_m, source=RandomSource(np.random.default_rng(0).bytes)))
        for method in ("waypoint-in-place", "waypoint")
    )
    shift_m = shifted - in_place
    assert np.abs(shift_m - shift_m[:, :1]).max() < 4  # the grid is about a metre
    radii = shift_m[:, 0] / radius_m[:, None]
    assert kstest(np.linalg.norm(radii, axis=1), gamma(2, scale=1.5).cdf).pvalue > 1e-3
    assert kstest(np.arctan2(*radii.T), uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3
    assert METHODS["waypoint"].treatments == METHODS["waypoint-in-place"].treatments


@pytest.mark.parametrize("route", [False, True])
def test_a_shift_takes_no_trip_off_the_map(route, source):
    trips, roads = trips_of(eastward(2000, 33)), roads_of([(-50_000, 0), (50_000, 0)])
    released = protect(trips, method="waypoint", radius_m=100, roads=roads, route=route, source=source)
    assert released.extra["on_road"].mean() > 0.9995  # 0.4% of the shifts go over 1 km north or south


@pytest.mark.parametrize(("interval_s", "size"), [(1, 601), (15, 41), (60, 11)])
@pytest.mark.parametrize(
    ("method", "times_s"), [("waypoint", [120, 240, 360, 480]), ("waypoint-with-ends", [0, 120, 240, 360, 480, 600])]
)
def test_waypoints_go_by_the_clock_at_any_sampling_interval(interval_s, size, method, times_s):
    trips = trips_of(eastward(1, size), interval_s=interval_s)
    assert (np.flatnonzero(METHODS[method].roles(trips)) * interval_s).tolist() == times_s
    assert METHODS[method].trip_epsilon_per_km(trips, 500.0) == pytest.approx([4 * (len(times_s) - 2) + 2 * 4 / 1.5])


def test_a_trip_too_short_for_waypoints_is_its_middle_fix_with_heavy_noise(source):
    trips = trips_of(eastward(4000, 15))
    released = metres(protect(trips, method="waypoint-in-place", radius_m=100.0, source=source))
    assert (released == released[:, :1]).all()
    assert np.linalg.norm(released - metres(trips), axis=2)[:, 7].mean() == pytest.approx(300, rel=0.04)
    assert METHODS["waypoint"].trip_epsilon_per_km(trips, 100.0) == pytest.approx(2 / 0.3)


@pytest.mark.parametrize("route", [False, True])
def test_fixes_between_waypoints_are_never_read(route):
    trips, roads = trips_of(eastward(4, 30)), roads_of([(-900, 0), (1500, 400), (4000, 0)])
    hidden = replace(trips, lat=np.where(METHODS["waypoint"].roles(trips) != UNREAD, trips.lat, np.nan))
    first, second = (
        protect(
            one,
            method="waypoint",
            radius_m=300,
            roads=roads,
            route=route,
            source=RandomSource(np.random.default_rng(0).bytes),
        )
        for one in (trips, hidden)
    )
    assert np.array_equal(first.lat, second.lat) and np.array_equal(first.lon, second.lon)


def test_fixes_are_filled_in_by_time_across_the_antimeridian(source):
    plane, seconds = Plane(-16.8, 180.0), np.array([0, 10, 10, 70, 100])
    trips = trips_of([[(-500, 0), (0, 9000), (0, 9000), (0, 9000), (500, 0)]], plane=plane)
    released = protect(
        replace(trips, time_us=seconds * 10**6), method="waypoint-with-ends", radius_m=1.0, source=source
    )
    assert metres(released, plane)[0] == pytest.approx(np.stack([seconds * 10 - 500, seconds * 0], axis=1), abs=8)


def test_fixes_at_one_instant_stay_finite(source):
    assert moved_m(trips_of(eastward(2, 5), interval_s=0), method="waypoint", radius_m=10, source=source).max() < 500


def test_routing_goes_round_the_block_that_snapping_cuts_through(source):
    roads = roads_of([(0, 0), (0, 400), (800, 400), (800, 0)], [(800, 0), (0, 0)], oneway=["yes", "yes"])
    trips = trips_of(eastward(1, 5, step_m=200) + np.array([0, 40]))
    snapped, routed = (
        metres(protect(trips, method="waypoint-with-ends", radius_m=1, roads=roads, route=route, source=source))[0]
        for route in (False, True)
    )
    assert snapped[2] == pytest.approx([400, 0], abs=8)
    assert routed == pytest.approx(np.array([(0, 40), (20, 400), (400, 400), (780, 400), (800, 40)]), abs=8)


@pytest.mark.parametrize("route", [False, True])
def test_the_reach_is_the_larger_of_a_kilometre_and_three_radii(route, source):
    roads, north_m = roads_of([(-50_000, 0), (50_000, 0)]), np.linspace(0, 4000, 300)
    trips = trips_of(np.stack([0 * north_m, north_m], axis=1)[:, None])
    for radius_m, reach_m in [(10, 1000), (600, 1800)]:
        released = protect(
            trips, method="waypoint-in-place", radius_m=radius_m, roads=roads, route=route, source=source
        )
        off_m, on_road = np.abs(metres(released)[:, 0, 1]), released.extra["on_road"]
        assert off_m[on_road].max() < 0.1
        assert reach_m <= off_m[~on_road].min() < reach_m + 100
