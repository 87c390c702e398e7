"""Public places: stations or venues, which are points, or zones, which are polygons."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray

from veilway.arrays import Floats, Ints, offsets_of
from veilway.geo import distance_m, unit_vectors
from veilway.io.tables import values
from veilway.places.raster import ON_A_BORDER, Raster

_GPS_SCATTER_M = 300
_ROWS_FOR_A_RASTER = 200_000  # fewer are located sooner than one is made
_FARTHEST_M = 50_000  # from its nearest point; farther, and the places are those of another city


@dataclass(frozen=True, kw_only=True, eq=False)
class Places:
    ids: pl.Series  # text, each once
    lat: Floats  # of the point, or of a point inside the zone
    lon: Floats
    shapes: NDArray[Any] | None = None  # for zones: a Shapely polygon or multipolygon each, in WGS84
    category: pl.Series | None = None  # text

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def are_zones(self) -> bool:
        return self.shapes is not None

    def index_of(self, ids: pl.Series) -> Ints:
        """The place that each id names, or -1. Failing the same text, 7.0 names 7, as a table of floats writes it."""

        def unpadded(names: pl.Series) -> pl.Series:
            return names.str.replace(r"^(\d+)\.0+$|^(\d+\.\d*[1-9])0+$", "$1$2")

        distinct = ids.unique().drop_nulls()
        names = values.text(distinct)
        exact, loose = ({name: at for at, name in enumerate(own)} for own in (self.ids, unpadded(self.ids)))
        found = [exact.get(name, loose.get(bare, -1)) for name, bare in zip(names, unpadded(names), strict=True)]
        return ids.replace_strict(distinct, found, default=-1, return_dtype=pl.Int32).fill_null(-1).to_numpy()

    def reconciled(self, place: Ints, lat: Floats, lon: Floats) -> Ints:
        """Each row's place, from the one that its id names (or -1) and its position (or NaN).

        The id holds unless the position is plainly elsewhere, as when it comes from another list of places. A position
        that is far from every point has none.
        """
        place, rows = place.copy(), np.flatnonzero(~np.isnan(lat))
        named = rows[place[rows] >= 0]
        is_elsewhere = self._apart_m(place[named], lat[named], lon[named]) > self._reach_m[place[named]]
        place[named[is_elsewhere]] = -1
        rows = rows[place[rows] < 0]
        place[rows] = self.locate(lat[rows], lon[rows])
        if not self.are_zones:
            place[rows[self._apart_m(place[rows], lat[rows], lon[rows]) > _FARTHEST_M]] = -1
        return place

    def _apart_m(self, place: Ints, lat: Floats, lon: Floats) -> Floats:
        return distance_m(self.lat[place], self.lon[place], lat, lon)

    @cached_property
    def _reach_m(self) -> Floats:
        """How far from a place's own point a row that names it may lie."""
        reach_m = np.zeros(len(self))
        if self.shapes is not None:
            corners, zone = shapely.get_coordinates(self.shapes, return_index=True)
            np.maximum.at(reach_m, zone, self._apart_m(zone, corners[:, 1], corners[:, 0]))
        return np.maximum(reach_m, _GPS_SCATTER_M)

    def locate(self, lat: Floats, lon: Floats) -> Ints:
        """The nearest point, or the zone around each position: the first of several, and -1 for none."""
        if self.shapes is None:
            return np.asarray(self._tree.query(unit_vectors(lat, lon))[1], dtype=np.int32)
        if len(lat) < _ROWS_FOR_A_RASTER:
            return self._zones_around(lat, lon)
        found = self._raster.at(lon, lat)
        unsure = np.flatnonzero(found == ON_A_BORDER)
        found[unsure] = self._zones_around(lat[unsure], lon[unsure])
        return found

    @cached_property
    def _raster(self) -> Raster:
        assert self.shapes is not None
        return Raster.of(self.shapes, lambda x, y: self._zones_around(y, x))

    def _zones_around(self, lat: Floats, lon: Floats) -> Ints:
        assert self.shapes is not None
        found, by_lon = np.full(len(lat), -1, dtype=np.int32), np.argsort(lon)
        lat, lon = lat[by_lon], lon[by_lon]
        for zone, (west, south, east, north) in reversed(list(enumerate(shapely.bounds(self.shapes)))):
            first, stop = np.searchsorted(lon, west), np.searchsorted(lon, east, side="right")
            rows = first + np.flatnonzero((south <= lat[first:stop]) & (lat[first:stop] <= north))
            # A prepared geometry builds its index as it is used, so threads cannot share one.
            shapely.prepare(shape := copy(self.shapes[zone]) if len(rows) else None)
            found[by_lon[rows[shapely.intersects_xy(shape, lon[rows], lat[rows])]]] = zone
        return found

    def positions(self, place: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """(lat, lon) of each given place: a point's own, or one drawn evenly from inside a zone."""
        if self.shapes is None:
            return self.lat[place], self.lon[place]
        corners, offsets, area = self._triangles
        drawn = area[offsets[place]] + rng.random(len(place)) * (area[offsets[place + 1]] - area[offsets[place]])
        triangle = np.clip(np.searchsorted(area, drawn, side="right") - 1, offsets[place], offsets[place + 1] - 1)
        lon, lat = np.einsum("nc,ncd->dn", rng.dirichlet(np.ones(3), len(place)), corners[triangle])
        return lat, lon

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """For a model file."""
        table = pl.DataFrame({"id": self.ids, "lat": self.lat, "lon": self.lon})
        if self.shapes is not None:
            table = table.with_columns(shape=pl.Series(shapely.to_wkb(self.shapes).tolist(), dtype=pl.Binary))
        if self.category is not None:
            table = table.with_columns(category=self.category)
        return {"places": np.frombuffer(table.write_ipc(None).getvalue(), dtype=np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Any) -> Self:
        table = pl.read_ipc(arrays["places"].tobytes())
        return cls(
            ids=table["id"],
            lat=table["lat"].to_numpy(),
            lon=table["lon"].to_numpy(),
            shapes=shapely.from_wkb(table["shape"].to_numpy()) if "shape" in table else None,
            category=table.get_column("category", default=None),
        )

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # slow to load, and most commands have no places

        return KDTree(unit_vectors(self.lat, self.lon))

    @cached_property
    def _triangles(self) -> tuple[Floats, Ints, Floats]:
        """The zones cut into triangles: their corners, each zone's offsets into them, and their running area."""
        triangles, zone = shapely.get_parts(shapely.constrained_delaunay_triangles(self.shapes), return_index=True)
        corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
        return corners, offsets_of(np.bincount(zone, minlength=len(self))), np.r_[0, shapely.area(triangles).cumsum()]
