"""The obfuscation that a detector is trained to see through."""

from dataclasses import dataclass

import numpy as np

from veilway.arrays import Floats
from veilway.errors import OptionError
from veilway.manifest import Manifest
from veilway.obfuscation.methods import METHODS, method_of, protect
from veilway.privacy.secure import RandomSource
from veilway.roads.network import Network
from veilway.tables import Points

NONE = "none"
_RADIUS_TOLERANCE = 1.1


@dataclass(frozen=True)
class Protection:
    method: str = NONE
    least_m: float = 0.0
    most_m: float = 0.0
    routed: bool = False

    @property
    def is_fleet(self) -> bool:
        """Whether drivers choose their own radii."""
        return self.least_m < self.most_m

    @property
    def shift_radii(self) -> float:
        return 0.0 if self.method == NONE else METHODS[self.method].shift_radii

    def radii_m(self, count: int, rng: np.random.Generator) -> Floats:
        """Radii spread evenly over the orders of magnitude of the range, with its two ends well represented."""
        if not self.is_fleet:
            return np.full(count, self.least_m)
        return self.least_m * (self.most_m / self.least_m) ** np.clip(rng.uniform(-0.1, 1.1, count), 0, 1)

    def applied(self, trips: Points, roads: Network | None, rng: np.random.Generator) -> tuple[Points, Floats]:
        """Trips obfuscated for practice, with their radii. They are never released, so the noise may follow a seed."""
        radii_m = self.radii_m(trips.n_trajectories, rng)
        if self.method != NONE:
            source = RandomSource(rng.bytes)
            trips = protect(trips, method=self.method, radius_m=radii_m, roads=roads, route=self.routed, source=source)
        return trips, radii_m

    def options(self) -> str:
        """The options of `detect train` that give this protection."""
        if self.method == NONE:
            return "--protection none"
        radius = f"{self.least_m:g},{self.most_m:g}" if self.is_fleet else f"{self.least_m:g}"
        return f"--protection {self.method} --radius {radius}" + " --route" * self.routed

    def check_covers(self, manifest: Manifest) -> None:
        """Refuse trips whose manifest shows another protection: their scores would mean nothing."""
        method = method_of(manifest)
        assert method is not None and manifest.obfuscation is not None
        radius_m, routed = manifest.obfuscation.radius_m, manifest.obfuscation.routed
        if radius_m is None:
            fits, needed = self.is_fleet, f"--protection {method} --radius LEAST,MOST" + " --route" * routed
        else:
            fits = self.least_m / _RADIUS_TOLERANCE <= radius_m <= self.most_m * _RADIUS_TOLERANCE
            needed = Protection(method, radius_m, radius_m, routed).options()
        if not (fits and method == self.method and routed == self.routed):
            raise OptionError(
                f"The trips' manifest shows another protection than the model's, `{self.options()}`. "
                f"Train one with `veilway detect train TRIPS {needed}`"
                + (" (the least and the most of the drivers' radii, in metres)." if radius_m is None else "")
            )


UNPROTECTED = Protection()
