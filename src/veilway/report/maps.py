"""Maps that zoom and pan offline. One SVG unit is one metre, and each layer's size is bounded whatever it is given."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.colors import LogNorm, to_hex
from matplotlib.image import imsave
from numpy.typing import NDArray

from veilway.arrays import Bools, Floats, Ints, groups_of
from veilway.geo import Plane, distance_m
from veilway.report.figures import BLUE, GREY
from veilway.report.page import templates
from veilway.tables import Trajectories

if TYPE_CHECKING:
    from veilway.roads.network import Network

MAX_VERTICES = 40_000  # a layer; about 0.4 MB
MAX_DENSITY_POINTS = 500_000
REGION_M = 100_000
DENSITY_CELLS = 200
MAX_CIRCLES = 2000
_CIRCLES_COVER = 0.04  # of the view, all together
_DENSITY_SHARES = LogNorm(1e-6, 1e-2, clip=True)  # fixed, so that two maps can be compared
_DENSITY_COLOURS = colormaps["viridis_r"]


@dataclass(frozen=True)
class View:
    """The square that a map opens on."""

    plane: Plane
    width_m: float

    @classmethod
    def around(cls, lat: Floats, lon: Floats) -> Self:
        """Nearly all the points of the busiest region."""
        lat, lon = _thinned(lat, lon, MAX_DENSITY_POINTS)
        _, first, count = np.unique(np.round(lat) * 1000 + np.round(lon), return_index=True, return_counts=True)
        busiest = first[count.argmax()]
        near = distance_m(lat, lon, lat[busiest], lon[busiest]) < 2 * REGION_M
        plane = Plane.around(lat[near], lon[near])
        low, high = np.quantile(plane.to_metres(lat[near], lon[near]), [0.005, 0.995], axis=1)
        middle = plane.to_degrees(*(low + high) / 2)
        return cls(Plane(*map(float, middle)), max(1.15 * float((high - low).max()), 1000.0))

    def project(self, lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
        """Metres right and down from the middle."""
        x, y = self.plane.to_metres(lat, lon)
        return x, -y


@dataclass(frozen=True, eq=False)
class Lines:
    """Line i joins the points `offsets[i]:offsets[i + 1]`."""

    lat: Floats
    lon: Floats
    offsets: Ints
    label: str = ""
    colour: str = BLUE
    width: float = 2
    dashed: bool = False

    def draw(self, view: View) -> Markup:
        x, y = view.project(self.lat, self.lon)
        line, rows = groups_of(self.offsets), np.arange(len(x))
        if len(rows) > MAX_VERTICES:
            ends = (rows == self.offsets[line]) | (rows == self.offsets[line + 1] - 1)
            rows = rows[ends | (rows % -(-2 * len(rows) // MAX_VERTICES) == 0)]
            # If that is still too many, the lines nearest the middle stay.
            remoteness = np.hypot(x, y)[self.offsets[line[rows]]]
            rows = rows[np.sort(np.argsort(remoteness, kind="stable")[:MAX_VERTICES])]
        starts = np.diff(line[rows], prepend=-1) != 0
        return _path(x[rows], y[rows], starts, colour=self.colour, width=self.width, dashed=self.dashed)

    def swatch(self) -> str:
        return f"border-top: 3px {'dashed' if self.dashed else 'solid'} {self.colour}"


@dataclass(frozen=True, eq=False)
class Dots:
    lat: Floats
    lon: Floats
    label: str = ""
    colour: str = BLUE
    width: float = 7

    def draw(self, view: View) -> Markup:
        x, y = view.project(*_thinned(self.lat, self.lon, MAX_VERTICES // 2))
        starts = np.tile([True, False], len(x))  # a line of no length with round caps is a dot
        return _path(np.repeat(x, 2), np.repeat(y, 2), starts, colour=self.colour, width=self.width)

    def swatch(self) -> str:
        return f"width: 8px; height: 8px; border-radius: 50%; background: {self.colour}"


@dataclass(frozen=True, eq=False)
class Heatmap:
    """The share of the points that falls in each cell of the view."""

    lat: Floats
    lon: Floats
    label: str = "few to many points"

    def draw(self, view: View) -> Markup:
        x, y = view.project(*_thinned(self.lat, self.lon, MAX_DENSITY_POINTS))
        half = view.width_m / 2
        counts, *_ = np.histogram2d(y, x, bins=DENSITY_CELLS, range=[(-half, half)] * 2)
        png = io.BytesIO()
        pixels = _DENSITY_COLOURS(_DENSITY_SHARES(np.ma.masked_equal(counts, 0) / len(x)), bytes=True)
        pixels[counts == 0] = 0
        imsave(png, pixels, format="png", origin="upper", metadata={"Software": ""})
        image = Markup('<image x="{0:.0f}" y="{0:.0f}" width="{1:.0f}" height="{1:.0f}" href="{2}"/>')
        return image.format(-half, view.width_m, "data:image/png;base64," + base64.b64encode(png.getvalue()).decode())

    def swatch(self) -> str:
        stops = ", ".join(to_hex(_DENSITY_COLOURS(share)) for share in np.linspace(0.2, 1, 5))
        return f"width: 60px; height: 8px; background: linear-gradient(to right, {stops})"


@dataclass(frozen=True, eq=False)
class Circles:
    """Points that stand at a few stations, which a heat map would show as specks. Area is the share of the points."""

    lat: Floats
    lon: Floats
    label: str = "area shows the share of the points"

    @cached_property
    def sites(self) -> tuple[NDArray[np.complex128], Ints]:
        lat, lon = _thinned(self.lat, self.lon, MAX_DENSITY_POINTS)
        return np.unique(lat + 1j * lon, return_counts=True)

    @property
    def is_legible(self) -> bool:
        return len(self.sites[0]) <= MAX_CIRCLES

    def draw(self, view: View) -> Markup:
        sites, counts = self.sites
        radii_m = view.width_m * np.sqrt(_CIRCLES_COVER * counts / counts.sum() / np.pi)
        circle = Markup('<circle cx="{:.0f}" cy="{:.0f}" r="{:.1f}" fill="{}" fill-opacity="0.5"/>')
        placed = zip(*view.project(sites.real, sites.imag), radii_m, strict=True)
        return Markup().join(circle.format(x, y, radius_m, BLUE) for x, y, radius_m in placed)

    def swatch(self) -> str:
        return f"width: 12px; height: 12px; border-radius: 50%; background: {BLUE}80"


def trip_lines(trips: Trajectories, *, label: str, colour: str, width: float = 2, dashed: bool = False) -> Lines:
    return Lines(trips.lat, trips.lon, trips.offsets, label, colour, width, dashed)


def road_lines(roads: "Network") -> Lines:
    """The road network as a backdrop, each two-way road once."""
    once = roads.twin < np.arange(roads.n_edges)
    sizes = np.diff(roads.offsets)
    rows = np.repeat(once, sizes)
    return Lines(roads.lat[rows], roads.lon[rows], np.r_[0, np.cumsum(sizes[once])], "roads", GREY, 0.5)


def draw_map(layers: Sequence[Lines | Dots | Heatmap | Circles], *, label: str, view: View | None = None) -> Markup:
    """Layers from the bottom up. Without a view, the map opens on the top one."""
    view = view or View.around(layers[-1].lat, layers[-1].lon)
    bar_m = 10 ** np.floor(np.log10(view.width_m / 3))
    template = templates().get_template("map.html")
    return Markup(template.render(layers=layers, label=label, view=view, bar_m=bar_m))


def _thinned(lat: Floats, lon: Floats, most: int) -> tuple[Floats, Floats]:
    step = max(1, -(-len(lat) // most)) | 1  # odd, since a trip table's starts and ends alternate
    return lat[::step], lon[::step]


def _path(x: Floats, y: Floats, starts: Bools, *, colour: str, width: float, dashed: bool = False) -> Markup:
    steps = np.diff(np.round([x, y]).astype(np.int64), prepend=0)
    moves = "".join(f"{'m' if start else 'l'}{dx} {dy}" for start, dx, dy in zip(starts, *steps.tolist(), strict=True))
    path = Markup('<path d="{}" stroke="{}" stroke-width="{}" stroke-dasharray="{}"/>')
    return path.format(moves, colour, width, "5 5" if dashed else "none")
