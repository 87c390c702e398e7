"""Neighbouring inputs, many times each: no event may be much likelier under one than under the other."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from small_roads import metres, trips_of

from veilway.io.tables.read import read
from veilway.obfuscation.adaptive import D1, D2, D_MAX
from veilway.obfuscation.method import END, INNER
from veilway.obfuscation.methods import METHODS, protect

RADIUS_M = 300.0
RUNS = 120_000


def events(released, fix, shift):
    """Sorts outputs, in radii, by all that could tell a fix at the origin from one `shift` to the east."""
    east, north = released[:, fix].T
    features = [np.digitize(np.hypot(east, north), [1, D_MAX]), east > shift / 2]
    if fix == 1:
        here, there = (np.digitize(np.hypot(*(released[:, 0] - (x, 0)).T), [D1, D2]) for x in (0, shift))
        features[1] = np.sign(here - there) + 1
    return np.bincount(np.ravel_multi_index(features, (3, 3)), minlength=9)


def breaks_the_bound(method, fix, shift, source, *, claimed=1.0):
    role = INNER if fix == 1 else END
    unread = int(method in ("waypoint", "waypoint-in-place"))  # fixes before the first that is read, and after the last
    counts = []
    for east in (0, shift):
        xy = np.zeros((RUNS, 3 + 2 * unread, 2))
        xy[:, unread + fix, 0] = east * RADIUS_M
        released = protect(trips_of(xy, interval_s=120), method=method, radius_m=RADIUS_M, source=source)
        counts.append(events(metres(released)[:, unread:] / RADIUS_M, fix, shift))
    # The paper's scheme is held to the bound of its repair, which is looser than the one that it claims.
    epsilon = METHODS[method.removesuffix("-paper")].epsilon_per_km(role, RADIUS_M)
    odds = np.exp(claimed * epsilon * shift * RADIUS_M / 1000)
    return stats.binom.sf(np.max(counts, axis=0) - 1, np.sum(counts, axis=0), odds / (1 + odds)).min() < 1e-6


@pytest.mark.parametrize("method", list(METHODS))
@pytest.mark.parametrize(("fix", "shift"), [(0, 0.5), (1, 0.05)], ids=["an end", "an inner fix"])
def test_the_density_ratio_is_bounded_for_all_but_the_papers_scheme(method, fix, shift, source):
    assert breaks_the_bound(method, fix, shift, source) == (method == "adaptive-paper")


def test_the_check_would_catch_half_the_stated_epsilon(source):
    assert breaks_the_bound("waypoint-in-place", 0, 0.5, source, claimed=0.5)


@pytest.mark.parametrize("method", ["waypoint-with-ends", "adaptive", "laplace"])
@pytest.mark.parametrize("north_m", [-0.5, 0.5])
def test_fixes_of_one_instant_do_not_show_which_lay_farther_north(method, north_m, source):
    trips = trips_of(np.tile([(0, north_m), (5000, 0), (20_000, 0)], (2000, 1, 1)), interval_s=30)
    to_the_minute = read(replace(trips, time_us=trips.time_us // 60_000_000 * 60_000_000).to_frame())
    east_m = metres(protect(to_the_minute, method=method, radius_m=30.0, source=source))[..., 0]
    assert (east_m[:, 0] < 2500).mean() == pytest.approx(0.5, abs=0.05)
    assert east_m[:, 2].min() > 19_000
