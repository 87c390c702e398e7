"""Noise on positions, and what it costs.

The loss is in geo-indistinguishability: moving a fix by d kilometres changes the odds of any output by at most a factor
of exp(epsilon * d). Losses add up over draws. docs/obfuscation.md has the proofs.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from veilway.arrays import Floats, Ints, compiled
from veilway.errors import OptionError
from veilway.geo import EARTH_RADIUS_M
from veilway.privacy.secure import RandomSource
from veilway.progress import log

# A noisy position is rounded to about a metre, so that its last bits say nothing of the position that it came from.
CELLS_PER_DEGREE = 100_000
MIN_RADIUS_M = 0.001
_GPS_ERROR_M = 10.0
MAX_RADIUS_M = 100_000.0  # keeps every draw far from the antipode, where the proof would not hold


def check_radius(radius_m: Floats | float, *, name: str = "--radius") -> None:
    if not np.all((radius_m >= MIN_RADIUS_M) & (radius_m <= MAX_RADIUS_M)):
        raise OptionError(
            f"{name} must be a number of metres from {MIN_RADIUS_M:g} to {MAX_RADIUS_M:,.0f}, such as 300. "
            "It is the mean noise of one fix."
        )


def warn_if_slight(radius_m: Floats | float) -> None:
    if np.min(radius_m) < _GPS_ERROR_M:
        log.warning(f"A radius under {_GPS_ERROR_M:g} m hides no more than GPS error does. Its unit is the metre.")


@dataclass(frozen=True)
class PlanarCharge:
    """What one draw costs. At a radius of r metres, that is `per_radius` / r for each metre."""

    name: str
    mechanism: str
    per_radius: float

    @classmethod
    def for_position(cls, name: str, *, radii: float) -> Self:
        """Planar Laplace noise whose mean length is `radii` radii."""
        return cls(name, "planar Laplace", 2 / radii)

    @classmethod
    def for_distance(cls, name: str, *, radii: float) -> Self:
        """Laplace noise with a scale of `radii` radii, on the distance from a fix to a public place."""
        return cls(name, "Laplace", 1 / radii)

    def epsilon_per_km(self, radius_m: Any) -> Any:
        return 1000 * self.per_radius / radius_m

    def to_json(self, radius_m: float | None) -> dict[str, Any]:
        return {
            "name": self.name,
            "mechanism": self.mechanism,
            "epsilon_per_radius": self.per_radius,
            "epsilon_per_km": None if radius_m is None else self.epsilon_per_km(radius_m),
        }


class Budget:
    """One vehicle's allowance. Once it has refused a charge it refuses all, however small."""

    def __init__(self, epsilon_per_km: float) -> None:
        if not 0 < epsilon_per_km < math.inf:
            raise OptionError(f"The budget must be a positive, finite epsilon per kilometre, not {epsilon_per_km}.")
        self.total, self.spent, self.exhausted = epsilon_per_km, 0.0, False

    def pay(self, epsilon_per_km: float) -> bool:
        # The slack is for rounding in the sum, so that a budget of exactly ten fixes buys ten.
        self.exhausted = self.exhausted or self.spent + epsilon_per_km > self.total * (1 + 1e-12)
        if not self.exhausted:
            self.spent = min(self.spent + epsilon_per_km, self.total)
        return not self.exhausted


def draw_lengths(count: int, source: RandomSource, *, at_most: float = math.inf) -> Floats:
    """Lengths of planar Laplace noise with mean 1: Gamma(2, 1/2), as the sum of two exponentials.

    With `at_most`, longer ones are drawn again. That voids the guarantee.
    """
    lengths = np.log(source.uniform(count) * source.uniform(count)) / -2
    too_long = np.flatnonzero(lengths > at_most)
    if len(too_long):
        lengths[too_long] = draw_lengths(len(too_long), source, at_most=at_most)
    return lengths


def draw_bearings(count: int, source: RandomSource) -> Floats:
    return (source.uniform(count) - 0.5) * (2 * np.pi)


def draw_laplace(count: int, source: RandomSource) -> Floats:
    """Laplace noise of scale 1, as the difference of two exponentials. Only comparisons with it may be released."""
    return np.log(source.uniform(count) / source.uniform(count))


@compiled
def displaced(lat: float, lon: float, length_m: float, bearing: float) -> tuple[float, float]:
    """The grid point nearest to the end of a walk along a great circle. No map projection is involved."""
    phi, arc = math.radians(lat), length_m / EARTH_RADIUS_M
    sin_phi, cos_phi, sin_arc, cos_arc = math.sin(phi), math.cos(phi), math.sin(arc), math.cos(arc)
    north, east = sin_arc * math.cos(bearing), sin_arc * math.sin(bearing)
    outward, up = cos_phi * cos_arc - sin_phi * north, sin_phi * cos_arc + cos_phi * north
    row = round(math.degrees(math.atan2(up, math.sqrt(outward * outward + east * east))) * CELLS_PER_DEGREE)
    column = round((lon + math.degrees(math.atan2(east, outward))) * CELLS_PER_DEGREE)
    # Whole numbers have no negative zero, and 180 becomes -180: either would tell which side the fix came from.
    column = (column + 180 * CELLS_PER_DEGREE) % (360 * CELLS_PER_DEGREE) - 180 * CELLS_PER_DEGREE
    return row / CELLS_PER_DEGREE, column / CELLS_PER_DEGREE


def planar_laplace(lat: Floats, lon: Floats, radius_m: Floats | float, source: RandomSource) -> tuple[Floats, Floats]:
    """Each position with noise of its own, whose mean length is `radius_m`."""
    return _moved(lat, lon, draw_lengths(len(lat), source) * radius_m, draw_bearings(len(lat), source))


def shifted_together(
    lat: Floats, lon: Floats, group: Ints, radius_m: Floats, source: RandomSource
) -> tuple[Floats, Floats, Floats]:
    """(lat, lon, each group's shift in metres): a group's positions share one draw, whose mean length is `radius_m`.

    That keeps their shape, so it gives no guarantee. It is for positions that are already noisy.
    """
    length_m, bearing = draw_lengths(len(radius_m), source) * radius_m, draw_bearings(len(radius_m), source)
    return *_moved(lat, lon, length_m[group], bearing[group]), length_m


def _moved(lat: Floats, lon: Floats, length_m: Floats, bearing: Floats) -> tuple[Floats, Floats]:
    lat, lon = np.array(lat, dtype=np.float64), np.array(lon, dtype=np.float64)
    _displace_all(lat, lon, length_m, bearing)
    return lat, lon


@compiled
def _displace_all(lat: Floats, lon: Floats, length_m: Floats, bearing: Floats) -> None:
    for i in range(len(lat)):
        lat[i], lon[i] = displaced(lat[i], lon[i], length_m[i], bearing[i])
