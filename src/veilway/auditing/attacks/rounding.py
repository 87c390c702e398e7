"""How a trip table was rounded, so that an attacker can round what they know alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from veilway.arrays import Floats, Ints
from veilway.auditing.attacks.gallery import restored
from veilway.auditing.attacks.visits import hashed
from veilway.auditing.evidence import Evidence
from veilway.geo import Plane
from veilway.tables import MICROSECONDS, TripTable

DAY_S = 86_400
LEADS = (0.5, 0, 1 - 1e-6)  # rounding to the nearest step, down, or up
_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Rounded:
    """Trips as the release would show them. The axis after the first is the start and the end."""

    table: TripTable
    xy: Floats
    place: Ints
    time_s: Ints

    @property
    def row(self) -> Ints:
        return hashed(*self.place.T, *self.time_s.T)


@dataclass(frozen=True, eq=False)
class Rounding:
    released: TripTable
    plane: Plane
    places: KDTree
    step_s: Ints  # for each end
    lead: float = 0.5  # the share of a step that is added before rounding down

    @classmethod
    def of(cls, released: TripTable, known: Sequence[TripTable], seed: int | None) -> Self:
        plane, time_s = Plane.around(released.lat, released.lon), released.time_us.reshape(-1, 2) // MICROSECONDS
        places = np.unique(released.lat + 1j * released.lon)
        step_s = np.gcd(np.gcd.reduce(time_s - time_s[0]), DAY_S)
        rounding = cls(released, plane, KDTree(np.column_stack(plane.to_metres(places.real, places.imag))), step_s)
        rng, share = np.random.default_rng(seed), _SAMPLE / sum(one.n_trajectories for one in known)
        shown, samples = (
            rounding(released).row,
            [one.keep_trajectories(rng.random(one.n_trajectories) < share) for one in known],
        )
        ways = (replace(rounding, lead=lead) for lead in LEADS)
        return max(ways, key=lambda way: sum(np.isin(way(sample).row, shown).sum() for sample in samples))

    def __call__(self, trips: TripTable) -> Rounded:
        xy = np.column_stack(self.plane.to_metres(trips.lat, trips.lon))
        has_ids = trips.place is not None and trips.place_ids == self.released.place_ids
        place = np.asarray(trips.place if has_ids else self.places.query(xy)[1], dtype=np.int64)
        phase_s = self.released.time_us[:2] // MICROSECONDS
        time_s = trips.time_us.reshape(-1, 2) // MICROSECONDS - phase_s + (self.lead * self.step_s).astype(np.int64)
        return Rounded(trips, xy.reshape(-1, 2, 2), place.reshape(-1, 2), time_s // self.step_s * self.step_s + phase_s)


def rounded_release(evidence: Evidence[Any]) -> tuple[Rounding, Rounded]:
    """The rounding that the release shows, and the release under it."""

    def work_out() -> tuple[Rounding, Rounded]:
        rounding = Rounding.of(restored(evidence), evidence.candidates, evidence.alignment_seed)
        return rounding, rounding(rounding.released)

    return evidence.remembered("rounding", work_out)
