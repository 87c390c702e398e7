"""Great-circle distances for compiled loops."""

import math

from veilway.arrays import inner
from veilway.geo import METRES_PER_DEGREE


@inner
def is_within(lat1: float, lon1: float, lat2: float, lon2: float, distance_m: float) -> bool:
    """Whether two points are nearer than that, by the haversine formula. Bounds settle most pairs without it."""
    north, east, reach = lat2 - lat1, lon2 - lon1, distance_m * (1 / METRES_PER_DEGREE)
    if north * north + east * east < reach * reach:  # no degree is longer than one of latitude
        return True
    if abs(north) >= reach:
        return False
    if reach < 0.1 and abs(east) < 1 and abs(lat1) < 80:  # here the square on a local plane is right to within 1%
        square = math.radians(lat1) ** 2
        cosine = 1 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720 - square * (1 / 40320))))  # to 1e-5
        flat = north * north + cosine * cosine * east * east
        if abs(flat - reach * reach) > 0.02 * reach * reach:
            return flat < reach * reach
    cosines = math.cos(math.radians(lat1)) * math.cos(math.radians(lat2))
    haversine = math.sin(math.radians(north / 2)) ** 2 + cosines * math.sin(math.radians(east / 2)) ** 2
    return haversine < math.sin(math.radians(min(reach, 180.0) / 2)) ** 2
