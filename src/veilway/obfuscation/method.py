"""The shape of a method: which fixes it reads, how it noises them, and what that costs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from veilway.arrays import Floats, Ints
from veilway.privacy.planar import PlanarCharge, planar_laplace
from veilway.privacy.secure import RandomSource
from veilway.tables import Points

DEFAULT_RADIUS_M = 300.0
ObfuscationMethod = Literal[
    "waypoint", "waypoint-in-place", "waypoint-with-ends", "adaptive", "adaptive-paper", "laplace"
]
NOWHERE = (np.nan, np.nan)

# A fix's role: never read, the first or last of a trip that is read, another that is read, or the only one.
UNREAD, END, INNER, LONE = range(4)


class Fixes(NamedTuple):
    """True fixes to be noised, trip after trip."""

    lat: Floats
    lon: Floats
    radius_m: Floats
    role: Ints
    before: tuple[float, float] = NOWHERE  # the last noisy position, where the first fix continues a trip


def every_fix(trips: Points) -> Ints:
    role = np.full(trips.n_rows, INNER, dtype=np.int8)
    role[trips.offsets[:-1]] = role[trips.offsets[1:] - 1] = END
    return role


class Treatment(NamedTuple):
    """What a method does to the fixes of one role."""

    radii: float  # their mean noise
    charges: tuple[PlanarCharge, ...] = ()  # none where there is no guarantee

    @classmethod
    def planar_laplace(cls, name: str, radii: float) -> "Treatment":
        return cls(radii, (PlanarCharge.for_position(name, radii=radii),))


@dataclass(frozen=True, kw_only=True)
class Method:
    description: str
    treatments: Mapping[int, Treatment]  # by role
    roles: Callable[[Points], Ints] = every_fix  # from times alone
    adaptive_noise: Callable[[Fixes, RandomSource], tuple[Floats, Floats]] | None = None  # else planar Laplace
    shift_radii: float = 0.0  # the mean length of one further draw, which all of a trip's noisy fixes share

    @property
    def guaranteed(self) -> bool:
        return all(treatment.charges for treatment in self.treatments.values())

    def noise(self, fixes: Fixes, source: RandomSource) -> tuple[Floats, Floats]:
        if self.adaptive_noise is not None:
            return self.adaptive_noise(fixes, source)
        return planar_laplace(fixes.lat, fixes.lon, fixes.radius_m * self._radii[fixes.role], source)

    def noise_radii(self, trips: Points) -> Floats:
        """What anyone who knows the method knows: each fix's own noise in radii, infinite where it is filled in."""
        return self._radii[self.roles(trips)]

    def epsilon_per_km(self, role: int, radius_m: float) -> float:
        """The worst-case loss for one fix."""
        if role not in self.treatments:
            return 0.0
        charges = self.treatments[role].charges
        return sum(charge.epsilon_per_km(radius_m) for charge in charges) if charges else np.inf

    def trip_epsilon_per_km(self, trips: Points, radius_m: Floats | float) -> Floats:
        """Each trip's total. It follows from the trip's times and radius, not from its positions."""
        at_one_metre = np.array([self.epsilon_per_km(role, 1.0) for role in range(LONE + 1)])
        return np.add.reduceat(at_one_metre[self.roles(trips)], trips.offsets[:-1]) / radius_m

    @property
    def _radii(self) -> Floats:
        return np.array([self.treatments.get(role, Treatment(np.inf)).radii for role in range(LONE + 1)])
