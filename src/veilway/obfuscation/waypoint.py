"""Noise on a few fixes. Noise on all of them would cost more budget, and an attacker would average it away."""

from dataclasses import replace
from functools import partial

import numpy as np

from veilway.arrays import Ints, compiled
from veilway.obfuscation.method import END, INNER, LONE, UNREAD, Method, Treatment
from veilway.tables import MICROSECONDS, Points

SPACING_S = 120
UNREAD_ENDS_S = 120
END_RADII = 1.5
LONE_RADII = 3.0
SHIFT_RADII = 3.0


def _waypoints(trips: Points, *, unread_ends_s: int) -> Ints:
    return _leg_starts(trips.time_us, trips.offsets, SPACING_S * MICROSECONDS, unread_ends_s * MICROSECONDS)


@compiled
def _leg_starts(time_us: Ints, offsets: Ints, spacing_us: int, unread_us: int) -> Ints:
    """Cut what is read of each trip into equal legs of about the spacing: each leg's first fix, and the very last."""
    role = np.full(len(time_us), UNREAD, np.int8)
    for trip in range(len(offsets) - 1):
        start, stop = offsets[trip], offsets[trip + 1]
        first, last = start, stop - 1
        while first < stop and time_us[first] - time_us[start] < unread_us:
            first += 1
        while last >= first and time_us[stop - 1] - time_us[last] < unread_us:
            last -= 1
        if last < first:
            role[start + np.abs(2 * time_us[start:stop] - time_us[start] - time_us[stop - 1]).argmin()] = LONE
            continue
        duration_us = time_us[last] - time_us[first]
        legs, reached = round(duration_us / spacing_us), 0
        role[first] = role[last] = END
        if legs > 1:
            for row in range(first + 1, last):
                leg = min(int(float(time_us[row] - time_us[first]) * legs / duration_us), legs - 1)
                role[row], reached = INNER if leg > reached else UNREAD, leg
    return role


WAYPOINT_IN_PLACE = Method(
    description=f"A trip's first and last {UNREAD_ENDS_S} seconds are never read. Between them, one fix about every "
    f"{SPACING_S} seconds, chosen by the clock, gets planar Laplace noise: {END_RADII:g} radii for the first and the "
    f"last, and 1 radius for the others. A trip with no fix there has its middle one noised by {LONE_RADII:g} radii. "
    "All other fixes are filled in from the noisy ones.",
    roles=partial(_waypoints, unread_ends_s=UNREAD_ENDS_S),
    treatments={
        END: Treatment.planar_laplace("the first and the last waypoint of a trip", END_RADII),
        INNER: Treatment.planar_laplace("each other waypoint", 1.0),
        LONE: Treatment.planar_laplace("the middle fix of a trip too short for waypoints", LONE_RADII),
    },
)

# A trip's place gives its ends away, while its shape and pace show fraud. A shift hides the one and keeps the others.
WAYPOINT = replace(
    WAYPOINT_IN_PLACE,
    description=f"{WAYPOINT_IN_PLACE.description} The whole trip is then shifted, by {SHIFT_RADII:g} radii on average.",
    shift_radii=SHIFT_RADII,
)

# What Veilway 0.1.0 called waypoint. Files and detectors of that version are read as this.
WAYPOINT_WITH_ENDS = Method(
    description=f"A trip's ends get planar Laplace noise of 1.5 radii, and one fix about every {SPACING_S} "
    "seconds, chosen by the clock, gets 1 radius. The others are never read: they are filled in from the noisy ones.",
    roles=partial(_waypoints, unread_ends_s=0),
    treatments={
        END: Treatment.planar_laplace("each end of a trip", 1.5),
        INNER: Treatment.planar_laplace("each other waypoint", 1.0),
    },
)
