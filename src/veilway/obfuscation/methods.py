"""The table of methods, and the one function that applies any of them to a batch of trips."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veilway.arrays import Floats, Ints
from veilway.errors import OptionError
from veilway.manifest import Manifest
from veilway.obfuscation import placing
from veilway.obfuscation.method import UNREAD, Fixes, Method
from veilway.preparation.traces import steps_us
from veilway.privacy.planar import check_radius, shifted_together
from veilway.privacy.secure import SECURE, RandomSource
from veilway.registry import Entry, Registry
from veilway.roads.network import Network
from veilway.tables import Points

METHODS = Registry[Method](
    "--method",
    {
        "waypoint": Entry("obfuscation.waypoint:WAYPOINT"),
        "waypoint-in-place": Entry("obfuscation.waypoint:WAYPOINT_IN_PLACE"),
        "waypoint-with-ends": Entry("obfuscation.waypoint:WAYPOINT_WITH_ENDS"),
        "adaptive": Entry("obfuscation.adaptive:ADAPTIVE"),
        "adaptive-paper": Entry("obfuscation.adaptive:ADAPTIVE_PAPER"),
        "laplace": Entry("obfuscation.laplace:LAPLACE"),
    },
)


def method_named(name: str, *, route: bool = False, has_roads: bool = False) -> Method:
    method = METHODS[name]
    if route and not (has_roads and name.startswith("waypoint")):
        raise OptionError("--route drives between waypoints, so it needs --roads and --method waypoint.")
    return method


def method_of(manifest: Manifest) -> str | None:
    """Today's name for the method of a release."""
    return as_named_now(manifest.method) if manifest.format_version is None and manifest.method else manifest.method


def as_named_now(name: str) -> str:
    """A method as Veilway 0.1.0 named it, when `waypoint` still read a trip's ends."""
    return "waypoint-with-ends" if name == "waypoint" else name


def protect(
    trips: Points,
    *,
    method: str,
    radius_m: Floats | float,
    roads: Network | None = None,
    route: bool = False,
    keep: Sequence[str] = (),
    source: RandomSource = SECURE,
) -> Points:
    """The same rows with protected positions. `radius_m` is one value, or one for each trip.

    With roads, the extra column `on_road` says which fixes had a road in reach. Ids and times are still the real ones.
    Other extra columns are dropped, but for those in `keep`.
    """
    mechanism = method_named(method, route=route, has_roads=roads is not None)
    check_radius(radius_m)
    order = _ties_shuffled(trips, source)
    extra = {name: trips.extra[name][order] for name in keep}
    if trips.n_rows == 0:
        return replace(trips, extra=extra if roads is None else {**extra, "on_road": np.zeros(0, dtype=bool)})
    radius_m = np.broadcast_to(np.asarray(radius_m, dtype=np.float64), trips.n_trajectories)
    role = mechanism.roles(trips)
    chosen = role != UNREAD
    read, trip = order[chosen], trips.row_trajectory[chosen]
    fixes = Fixes(trips.lat[read], trips.lon[read], radius_m[trip], role[chosen])
    noisy = mechanism.noise(fixes, source)

    # No true position is read past this line.
    lat, lon = noisy
    reach_m = placing.reach_m(radius_m)
    if mechanism.shift_radii:
        lat, lon, shift_m = shifted_together(lat, lon, trip, mechanism.shift_radii * radius_m, source)
        noisy, reach_m = (lat, lon), reach_m + shift_m  # a shift puts no road out of reach
    if route or not chosen.all():
        legs = placing.legs_of(trips.time_us, trips.offsets, chosen)
        lat, lon = placing.interpolated(*noisy, *legs)
    if roads is not None:
        snapped = roads.snap(lat, lon, within_m=np.repeat(reach_m, trips.sizes))
        lat, lon, extra["on_road"] = snapped.lat, snapped.lon, snapped.edge >= 0
        if route:
            is_last = np.diff(trip, append=-1) != 0
            rows, driven_lat, driven_lon = placing.driven(roads, *noisy, reach_m[trip], is_last, *legs)
            lat[rows], lon[rows], extra["on_road"][rows] = driven_lat, driven_lon, True
    lat, lon = placing.rounded(lat, lon)
    return replace(trips, lat=lat, lon=lon, extra=extra)


def _ties_shuffled(trips: Points, source: RandomSource) -> Ints:
    """All rows, with the fixes that share an instant in random order.

    The reader sorts such fixes by position, so their order would tell which lay farther north, however slightly.
    """
    is_new_instant = steps_us(trips) != 0
    if is_new_instant.all():
        return np.arange(trips.n_rows)
    return np.lexsort((source.words(trips.n_rows), np.cumsum(is_new_instant)))
