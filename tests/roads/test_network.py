import numpy as np
import pytest
import shapely
from small_roads import PLANE, roads_of

from veilway.arrays import groups_of
from veilway.errors import InputError
from veilway.geo import Plane, distance_m
from veilway.privacy.planar import planar_laplace
from veilway.roads.network import Network, Positions, read_roads


def test_lines_are_cut_where_they_share_a_vertex_but_not_where_they_only_cross():
    junction = roads_of([(-100, 0), (0, 0), (100, 0)], [(0, -100), (0, 0), (0, 100)])
    bridge = roads_of([(-100, 0), (100, 0)], [(0, -100), (0, 100)])
    assert (junction.n_nodes, junction.n_edges, bridge.n_nodes, bridge.n_edges) == (5, 8, 4, 4)
    assert junction.length_m == pytest.approx(100, abs=0.01)
    assert np.array_equal(junction.head[junction.twin], junction.tail)


def test_a_road_listed_in_both_directions_is_one_road():
    bend = [(0, 0), (100, 0), (100, 0), (100, 100)]
    roads = roads_of(bend, bend[::-1], oneway=[False, False])
    assert (roads.n_nodes, roads.twin.tolist(), roads.offsets.tolist()) == (2, [1, 0], [0, 3, 6])


def test_two_roads_between_the_same_junctions_stay_apart():
    roads = roads_of([(0, 0), (50, 50), (100, 0)], [(100, 0), (0, 0)], oneway=["yes", "yes"])
    assert roads.twin.tolist() == [-1, -1]


def test_a_loop_is_an_edge_each_way():
    roads = roads_of([(0, 0), (100, 0), (100, 100), (0, 0)], oneway=["no"])
    assert (roads.n_nodes, roads.twin.tolist()) == (1, [1, 0])


def test_parts_are_numbered_from_the_longest_and_a_road_with_no_way_back_has_none():
    lines = [(0, 900), (100, 900)], [(0, 0), (500, 0)], [(500, 0), (600, 0)]
    roads = roads_of(*lines, oneway=["no", "no", "yes"])
    assert set(zip(roads.ids["road"], roads.part, strict=True)) == {("1", 1), ("2", 0), ("3", -1)}
    with pytest.raises(InputError, match="cannot be routed"):
        _ = roads_of(lines[0], oneway=["yes"]).part


def test_a_group_of_points_keeps_to_the_part_nearest_to_it():
    mainland, island, yard = [(0, 0), (3000, 0)], [(0, 900), (1000, 900)], [(490, 30), (510, 30)]
    roads = roads_of(mainland, island, yard, [(1000, 900), (1000, 990)], oneway=["no", "no", "no", "yes"])
    groups = [(500, 29), (2000, 5)], [(0, 890), (1000, 980)], [(0, 400), (900, 890), (0, 9000)], [(500, 29)]
    lat, lon = PLANE.to_degrees(*np.concatenate(groups).T.astype(float))
    snapped = roads.snap_together(lat, lon, np.array([0, 2, 4, 7, 8]), within_m=1000)
    assert snapped.distance_m == pytest.approx([29, 5, 10, 80, 500, 10, np.inf, 1], abs=0.1)


def test_ids_are_stored_and_a_network_stored_without_them_is_numbered():
    roads = roads_of([(0, 0), (300, 0)], osmid=["007"], u=["a"], v=["b"])
    arrays = roads.to_arrays()
    again = Network.from_arrays(arrays).keep_edges(np.array([False, True]))
    assert again.ids.rows() == [("007", "backward", "b", "a")]
    assert "OpenStreetMap" in again.attribution
    del arrays["road_ids"], arrays["attribution"]
    assert Network.from_arrays(arrays).ids["road"].to_list() == ["1", "2"]


def test_keeping_one_direction_makes_a_road_one_way():
    assert roads_of([(0, 0), (500, 0)]).keep_edges(np.array([False, True])).twin.tolist() == [-1]


def test_arrays_make_the_same_network():
    roads = Network.from_arrays(roads_of([(0, 0), (300, 0), (300, 400)], oneway=["yes"]).to_arrays())
    lat, lon = roads.locate(Positions(np.zeros(3, dtype=int), np.array([150.0, 400.0, 9999.0])))
    assert (
        pytest.approx(np.array([(150, 0), (300, 100), (300, 400)]), abs=0.01) == np.array(PLANE.to_metres(lat, lon)).T
    )


def test_snapping_finds_the_inside_of_a_segment_and_leaves_far_points():
    roads = roads_of([(0, 0), (1000, 0)], [(300, 90), (310, 90)], oneway=["yes", "yes"])
    lat, lon = PLANE.to_degrees(np.array([300.0, -30.0, 500.0]), np.array([40.0, -40.0, -1001.0]))
    snapped = roads.snap(lat, lon, within_m=1000)
    assert snapped.distance_m == pytest.approx([40, 50, np.inf], abs=0.01)
    assert snapped.along_m[:2] == pytest.approx([300, 0], abs=0.01)
    assert (snapped.edge[2], snapped.lat[2], snapped.lon[2]) == (-1, lat[2], lon[2])


def assert_snaps_like_shapely(roads, lat, lon, *, abs_m):
    lines = shapely.linestrings(*roads.plane.to_metres(roads.lat, roads.lon), indices=groups_of(roads.offsets))
    points = shapely.points(*roads.plane.to_metres(lat, lon))
    _, expected_m = shapely.STRtree(lines).query_nearest(points, return_distance=True, all_matches=False)
    snapped = roads.snap(lat, lon)
    assert np.abs(snapped.distance_m - expected_m).max() < abs_m
    assert np.abs(distance_m(lat, lon, snapped.lat, snapped.lon) - expected_m).max() < abs_m
    assert distance_m(*roads.locate(snapped), snapped.lat, snapped.lon).max() < 0.001


@pytest.mark.parametrize("plane", [PLANE, Plane(78.2, 15.6), Plane(-16.8, 180.0)])
@pytest.mark.parametrize("count", [1, 8, 9, 65, 700])
def test_snapping_agrees_with_shapely(plane, count):
    rng = np.random.default_rng(count)
    lines = rng.uniform(-300, 300, (count, 1, 2)) + rng.normal(0, 15, (count, 2, 2))
    lat, lon = plane.to_degrees(*rng.uniform(-400, 400, (2, 500)))
    assert_snaps_like_shapely(roads_of(*lines, plane=plane), lat, lon, abs_m=0.3)


def test_snapping_is_exact_far_from_the_middle_of_a_large_map():
    south, north = [[(x, -2e6), (x + 100, -2e6)] for x in (0, 200, 400)], Plane(65.0, -8.61)
    corner = [
        np.array(PLANE.to_metres(*north.to_degrees(*np.array(line, dtype=float).T))).T
        for line in ([(100, -50), (100, 50)], [(-50, 105), (50, 105)])
    ]
    assert roads_of(*south, *corner).snap(np.array([65.0]), np.array([-8.61])).distance_m == pytest.approx(
        100, abs=0.05
    )


def test_porto_snaps_like_shapely(shared, source):
    roads = read_roads(shared / "data/porto/city_edges.csv")
    assert (roads.twin < 0).sum() == 3765
    assert_snaps_like_shapely(roads, *planar_laplace(roads.lat[::20], roads.lon[::20], 300.0, source), abs_m=0.5)


@pytest.mark.parametrize("plane", [PLANE, Plane(78.2, 15.6), Plane(-16.8, 179.998)])
def test_off_the_map_is_exactly_out_of_reach(plane):
    x, y = np.random.default_rng(0).uniform(-500, 500, (2, 20_000))
    is_off = roads_of([(-900, 0), (900, 0)], plane=plane).is_off_map(*plane.to_degrees(x, y))
    assert np.array_equal(is_off, np.abs(y) > 200)
