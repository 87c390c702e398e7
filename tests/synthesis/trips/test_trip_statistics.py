"""What one trip adds to each table, against values worked out by hand."""

import numpy as np
import pytest
from small_roads import PLANE, eastward, roads_of, trips_of

from veilway.estimation.tiles import Tiles
from veilway.motion.tracks import Tracks
from veilway.roads.network import ROAD_CLASSES
from veilway.synthesis.trips.shapes import INTERVALS_S, interval_votes, slowness, trait
from veilway.synthesis.trips.traffic import Counted, Grid, Steps, Table, thinned, tiles_for

ALWAYS = np.zeros(168, dtype=int)
WORLD = Tiles(np.array([0]), np.array([0]))


def added(table, xy, roads=None, *, interval_s=10):
    """The traffic and the delays, on a grid whose typical speed is 10 m/s."""
    grid = Grid.of(roads or roads_of([(0, 0), (500, 0)]), [table], 50, 0.1)
    _, cell, traffic, delay = table.vectors(
        *Steps.parts_of(Counted(trips_of([xy], interval_s=interval_s), False), grid)
    )
    return [np.bincount(cell, values, np.prod(table.shape)) for values in (traffic, delay)]


def test_a_step_is_shared_between_two_directions_and_keeps_its_length():
    traffic, delay = added(Table(WORLD, 4, ALWAYS), [(0, 0), (-300, 400)], interval_s=75)
    assert traffic == pytest.approx([0, 0.6, 0.8, 0], abs=1e-3)
    assert delay == pytest.approx(traffic * (750 - 500) / 500, abs=1e-3)


def test_a_long_wait_is_clipped_and_faces_the_trips_end():
    traffic, delay = added(Table(WORLD, 4, ALWAYS), [(0, 0)] * 50 + [(0, -100)])
    assert traffic == pytest.approx([0, 0, 0, 1], abs=1e-3)
    assert delay == pytest.approx([0, 0, 0, 1], abs=1e-3)


def test_metres_go_to_the_class_of_the_nearest_road():
    roads = roads_of([(0, 0), (320, 0)], [(320, 0), (700, 0)], highway=["primary", "service"])
    traffic, _ = added(Table(None, 1, ALWAYS), [(0, 0), (150, 0), (300, 0), (700, 0)], roads)
    assert traffic[[ROAD_CLASSES.index("primary"), ROAD_CLASSES.index("service")]] == pytest.approx(
        [0.6, 0.8], abs=1e-3
    )


def test_tiles_are_small_where_the_weight_is():
    codes = np.arange(64) << 42
    tiles = tiles_for(codes, np.where(np.arange(64) < 4, 100.0, 1e-3), 5)
    assert tiles.index(codes).tolist() == [0, 1, 2, 3] + [4] * 4 + [5] * 8 + [6] * 16 + [7] * 32


def test_a_loop_is_roundabout_and_a_straight_trip_is_not():
    tracks = Tracks.of(trips_of([[(0, 0), (500, 0), (0, 0)], [(0, 0), (500, 0), (1000, 0)]]), PLANE)
    assert trait(tracks, "circuities") == pytest.approx([1100 / 100 - 0.9, 0.1], abs=1e-3)


def test_slowness_tells_where_in_a_trip_the_vehicle_stood():
    xy = eastward(1, 11)
    xy[0, 0] = xy[0, 1]
    assert slowness(Tracks.of(trips_of(xy), PLANE))[0] == pytest.approx([1, 0, 0], abs=1e-2)


def test_a_trip_votes_for_its_interval_and_says_whether_it_ends_on_a_tick():
    votes = np.r_[
        interval_votes(trips_of(eastward(1, 5), interval_s=30)), interval_votes(trips_of(eastward(1, 2), interval_s=57))
    ]
    assert (INTERVALS_S[votes // 2].tolist(), (votes % 2).tolist()) == ([30, 60], [1, 0])


def test_dense_fixes_are_thinned_but_the_ends_stay():
    assert thinned(Tracks.of(trips_of(eastward(1, 26), interval_s=1), PLANE)).time_s.tolist() == [0, 10, 20, 25]
