"""Where on the roads a trip starts and ends, given its sites."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from veilway.arrays import Bools, Floats, Ints, groups_of, offsets_of
from veilway.estimation.drawing import sample_within
from veilway.estimation.fitting import sums_by
from veilway.estimation.tiles import Tiles
from veilway.geo import Area
from veilway.places.places import Places
from veilway.roads import OFF_MAP_M
from veilway.roads.network import SOME_PART, Network, Positions, Snapped
from veilway.synthesis.demand.model import DemandModel, positions_in

_SPACING_M, _MOST_POINTS = 25.0, 1024  # of a site's points
_KERB_M = 40.0  # a point counts less the farther it is from a road, so a road's chance goes with its length


@dataclass(frozen=True, eq=False)
class Ends:
    """Rows 2i and 2i + 1 are the start and the end of trip i."""

    at: Positions  # where the route joins and leaves the roads; a trip's two lie in one connected part
    lat: Floats
    lon: Floats
    on_road: Bools

    def take(self, rows: Ints) -> "Ends":
        return Ends(self.at.take(rows), self.lat[rows], self.lon[rows], self.on_road[rows])

    def of_trips(self, trips: Ints) -> "Ends":
        return self.take(np.column_stack([2 * trips, 2 * trips + 1]).ravel())


@dataclass(frozen=True, eq=False)
class Kerbs:
    """Points that are scattered over each site, each with its nearest place on a road."""

    roads: Network
    site: Ints
    lat: Floats
    lon: Floats
    nearest: Snapped
    spacing_m: Floats | None  # None at public places, where an end keeps its point

    @classmethod
    def of(cls, demand: DemandModel, roads: Network) -> "Kerbs":
        return cls._over(demand.layout.sites, demand.area, roads)

    @classmethod
    @lru_cache(maxsize=1)  # a fit and its draw ask for the same
    def _over(cls, sites: Tiles | Places, area: Area | None, roads: Network) -> "Kerbs":
        if isinstance(sites, Tiles):
            counts = np.clip((sites.sides_m() / _SPACING_M) ** 2, 8, _MOST_POINTS).astype(np.int64)
        else:
            counts = np.full(len(sites), np.clip(500_000 // len(sites), 8, _MOST_POINTS) if sites.are_zones else 1)
        site = groups_of(offsets_of(counts))
        lat, lon = positions_in(sites, area, site, np.random.default_rng(0))
        spacing_m = (sites.sides_m() / np.sqrt(counts))[site] if isinstance(sites, Tiles) else None
        return cls(roads, site, lat, lon, roads.snap(lat, lon, part=SOME_PART), spacing_m)

    @cached_property
    def is_near(self) -> Bools:
        return self.nearest.distance_m <= OFF_MAP_M

    @cached_property
    def _nearness(self) -> Floats:
        return np.where(self.is_near, np.exp(-self.nearest.distance_m / _KERB_M), 0)

    @cached_property
    def covered(self) -> Floats:
        """The share of each site that is on the map."""
        return np.asarray(np.bincount(self.site, self.is_near) / np.bincount(self.site))

    def off_map_odds(self, ends: Floats, wanted: float) -> Floats:
        """For each site, how likely an end is off the map there, against on it, so that `wanted` of `ends` are off.

        Noise leaves a little in many sites, and an airport much in a few. So the sites that hold least give way first.
        """
        covered = self.covered
        mass = ends * (1 - covered)
        tried: list[Floats] = [mass**2 / (mass**2 + least**2) for least in ends.sum() * np.geomspace(1e-7, 1e3, 100)]
        found = [mass @ (odds / np.where(covered > 0, covered + (1 - covered) * odds, 1)) for odds in tried]
        return tried[int(np.abs(np.array(found) - wanted).argmin())]

    def weights(self, appeal: Floats, off_map_odds: Floats) -> Floats:
        """Each point's chance within its site, given the appeal of each edge."""
        near = appeal[self.nearest.edge] * self._nearness
        near *= (sums_by(self.site, self.is_near * 1.0) / (sums_by(self.site, near) + 1e-300))[self.site]
        return np.where(self.is_near, near, off_map_odds[self.site] + 1e-12)

    def draw(self, site: Ints, weights: Floats, rng: np.random.Generator) -> Ends:
        """Ends at the given sites, two for each trip."""
        roads, point = self.roads, sample_within(self.site, weights, site, rng)
        at, lat, lon, on_road = self.nearest.take(point), self.lat[point], self.lon[point], self.is_near[point]
        if self.spacing_m is not None:
            shift_m = (rng.random(len(point)) - 0.5) * self.spacing_m[point]
            at.along_m[:] = np.clip(at.along_m + shift_m, 0, roads.length_m[at.edge])
        # Ends in two parts of the map share the part that is nearest to both.
        torn = np.repeat(roads.part[at.edge[::2]] != roads.part[at.edge[1::2]], 2)
        joined = roads.snap_together(lat[torn], lon[torn], 2 * np.arange(torn.sum() // 2 + 1))
        at.edge[torn], at.along_m[torn], on_road[torn] = joined.edge, joined.along_m, joined.distance_m <= OFF_MAP_M
        if self.spacing_m is not None:
            lat[on_road], lon[on_road] = roads.locate(at.take(on_road))
        return Ends(at, lat, lon, on_road)
