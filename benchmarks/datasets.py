"""The research data, and the public facts about it that a release may state."""

import numpy as np

from veilway.io.tables.read import read
from veilway.roads.network import read_roads

NEW_YORK = "-74.30,40.50,-73.65,41.00"
FOURSQUARE_RELEASE = {"epsilon": 4, "delta": 1e-5, "area": NEW_YORK, "categories": list("0123456789")}


def foursquare(data):
    """The papers' training weeks and test weeks."""
    return read(data / "foursquare_weeks/train.csv"), read(data / "foursquare_weeks/test.csv")


def porto(data):
    """Training trips, test trips and roads."""
    folder = data / "porto"
    return read(folder / "city_train.csv.gz"), read(folder / "city_test.csv.gz"), read_roads(folder / "roads.osm.pbf")


def san_francisco(data):
    """The first 17 days' trips, every fourth trip of the last 7, and roads."""
    folder = data / "san_francisco"
    trips, roads = read(folder / "fares.parquet"), folder / "roads.csv.gz"
    is_later = trips.time_us[trips.offsets[:-1]] >= trips.time_us.min() + 17 * 86_400 * 10**6
    return trips.keep_trajectories(~is_later), trips.take(np.flatnonzero(is_later)[::4]), read_roads(roads)


def thinned(trips, stride):
    """One fix in every `stride` of each trip."""
    return trips.keep_rows((np.arange(trips.n_rows) - trips.offsets[trips.row_trajectory]) % stride == 0)
