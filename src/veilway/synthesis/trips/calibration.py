"""Routes, speeds and ends bent until synthetic trips give the noisy answers, in rounds of assignment on a sample.

This is indirect inference (Gourieroux et al. 1993). It sees no real trip. Each round shrinks the noisy tables towards
the sample's own, so the bending stops by itself once what is left looks like noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from veilway.arrays import Floats, Ints, groups_of
from veilway.estimation.fitting import sums_by
from veilway.estimation.priors import Neighbours, denoise
from veilway.estimation.shrinkage import shrunk_means
from veilway.estimation.survey import Measurement
from veilway.roads.network import ROAD_CLASSES
from veilway.synthesis.trips.model import ByTime, TripsModel
from veilway.synthesis.trips.pilot import Pilot, tilted
from veilway.synthesis.trips.shapes import slowness, trait
from veilway.synthesis.trips.streets import as_tracks
from veilway.synthesis.trips.traffic import Grid, Steps, Table

_ROUNDS, _LEAST_ROUNDS, _EDGE_ROUNDS = 8, 3, 2_000_000  # a round searches the whole map, so a large one gets fewer
_FULL_STEPS = 3
_MOST_TRIPS, _MOST_KM = 30_000, 100_000  # of a sample
_GPS_ERROR_M = 6.0
# How far a log cost moves against the log of its traffic, and a log pace with its error. Several tables move one road.
_GAINS = {"class": (0.15, 0.3), "place": (0.2, 0.7), "time": (0.1, 0.5)}
_APPEAL_GAIN, _STANDING_GAINS = 0.5, np.array([0.12, 1.2, 0.12])
_LEEWAY = 2.0  # standard errors, by which the model of demand may be corrected


@dataclass(frozen=True, kw_only=True, eq=False)
class TrafficObservations:
    """Noisy answers, with the cells that they were measured in."""

    total: float  # trips
    grid: Grid | None = None
    tables: Mapping[str, Table] = field(default_factory=dict)
    traffic: Mapping[str, Measurement] = field(default_factory=dict)  # by table
    delays: Mapping[str, Measurement] = field(default_factory=dict)
    edges: Mapping[str, Floats] = field(default_factory=dict)  # of the bins of each trait
    traits: Mapping[str, Measurement] = field(default_factory=dict)
    end_classes: Measurement | None = None
    slowness: Measurement | None = None


class TrafficCalibration:
    """It changes the arrays of the pilot's `Driving` in place."""

    def __init__(self, pilot: Pilot, seen: TrafficObservations) -> None:
        self.pilot, self.seen, self.rng = pilot, seen, np.random.default_rng(0)
        edges = None if seen.grid is None else Steps(seen.grid, as_tracks(pilot.model.roads))
        self.of_edges = {name: table.of_edges(edges) for name, table in seen.tables.items() if edges is not None}
        self.places = {
            name: Neighbours(one.tiles.coordinates_m()) for name, one in seen.tables.items() if one.tiles is not None
        }
        self.by_time = {
            name: ByTime(
                table.period,
                _main_cells(self.of_edges[name]),
                *np.zeros((2, table.shape[2], prod(table.shape[:2])), dtype=np.float32),
            )
            for name, table in seen.tables.items()
            if table.shape[2] > 1
        }
        self.driving = replace(pilot.model.driving, by_time=[*pilot.model.driving.by_time, *self.by_time.values()])
        self.model = replace(pilot.model, driving=self.driving)
        self.tilts: dict[str, Floats] = {}  # the logs of the factors on the demand so far
        self.usual: dict[str, Floats] = {}  # each table's traffic, averaged over the later samples

    @property
    def scale(self) -> float:
        """The real trips that each of the sample's stands for."""
        return self.seen.total / len(self.pilot.tracks)

    def run(self) -> TripsModel:
        """Samples grow and steps shorten, as in the method of successive averages, so sampling error averages out."""
        rounds = (
            int(np.clip(_EDGE_ROUNDS // self.model.roads.n_edges, _LEAST_ROUNDS, _ROUNDS)) if self.seen.tables else 1
        )
        most = min(2.5 * self.seen.total, _MOST_TRIPS, 1000 * _MOST_KM / (self.pilot.tracks.length_m.mean() + 1))
        for number in range(rounds):
            if number:
                count = int(max(most * (number + 1) / _ROUNDS, min(most, 3000), 1000))
                self.pilot = Pilot.of(self.model, self.pilot.basemap, count, self.rng)
            step = min(_FULL_STEPS / (number + 1), 1)
            if self.seen.grid is not None:
                self._fit_tables(self.seen.grid, step, memory=max(1 - 2 / (number + 1), 0))
            # Until the costs are about right, routes are too long, and would drive out the detours.
            if self.seen.traits and number >= min(2, rounds - 2):
                self._fit_styles(step)
            if self.seen.end_classes is not None:
                self._fit_end_classes(self.seen.end_classes, step)
            if self.seen.slowness is not None:
                self._fit_standing(self.seen.slowness, step)
        return self.model

    def _fit_tables(self, grid: Grid, step: float, memory: float) -> None:
        # GPS error puts some of a main road's real fixes nearest to a side street, so it must do the same here.
        tracks = self.pilot.tracks
        error_m = self.rng.normal(0, _GPS_ERROR_M, (2, len(tracks)))[:, tracks.trip]
        steps = Steps(grid, tracks.moved(tracks.x + error_m[0], tracks.y + error_m[1]))
        for name, table in self.seen.tables.items():
            _, cell, *values = table.vectors(steps)
            traffic, delay, squares = (
                sums_by(cell, one, prod(table.shape)).reshape(table.shape) * self.scale
                for one in (*values, values[1] ** 2)
            )
            cost_gain, pace_gain = _GAINS[
                "class" if table.tiles is None else "time" if name in self.by_time else "place"
            ]
            excess: Floats = np.zeros(table.shape)
            if name in self.seen.traffic:
                self.usual[name] = traffic + memory * (self.usual.get(name, traffic) - traffic)
                excess = self._excess(name, traffic)
                self._add(name, "log_cost", -step * cost_gain * excess, traffic)
            if name in self.seen.delays:
                slower = self._slower(name, traffic * np.exp(excess), delay * np.exp(excess), squares)
                self._add(name, "log_pace", step * pace_gain * slower, traffic)
            if name == "place":
                self._fit_ends(steps, _centred(excess, traffic).ravel(), step)

    def _add(self, name: str, what: str, change: Floats, weights: Floats) -> None:
        """The level stays, since only differences choose a route or share out a trip's time. So does a place's."""
        change = _centred(change, weights, 2 if name in self.by_time else None).reshape(-1, change.shape[2])
        if name in self.by_time:
            getattr(self.by_time[name], what)[...] += change.T
        else:
            getattr(self.driving, what)[...] += self.of_edges[name] @ change[:, 0]

    def _excess(self, name: str, found: Floats) -> Floats:
        """The log of the traffic that is wanted in each cell, over that which the sample has."""
        table, measured = self.seen.tables[name], self.seen.traffic[name]
        has_road = (self.of_edges[name].sum(axis=0) > 0).reshape(*table.shape[:2], 1)
        base = self.usual[name] + (0.02 * found.mean() + self.scale / 5) * (has_road + 0.1)
        periods = self.model.demand.layout.time_centres(table.shape[2])
        wanted = denoise(measured, base, [self.places.get(name), None, periods]).mean
        floor = self.scale + measured.sigma / 10
        return np.asarray(np.log((wanted + floor) / (found + floor)).clip(-1.5, 1.5))

    def _slower(self, name: str, traffic: Floats, delay: Floats, squares: Floats) -> Floats:
        """The share by which each cell's pace should grow, shrunk from the margins down to single cells."""
        table, measured, times = self.seen.tables[name], self.seen.delays[name], self.model.demand.layout.times
        left, time = (measured.values - delay).ravel(), np.maximum(traffic + delay, traffic / 5).ravel()
        variance, change = measured.sigma**2 + self.scale * squares.ravel(), np.zeros(len(left))
        places, ways, periods = table.shape
        margins = [(places, 1, 1), (places, 1, periods), (16, 1, 1), (4, 1, 1), (1, 1, 1)]
        few = min(periods, 6)
        for run, directions, count in dict.fromkeys(
            [*margins, (16, ways, few), (4, ways, periods), (1, ways, few), (1, ways, periods)]
        ):
            # Tiles lie in Z-order, so a run of them is compact.
            place = np.arange(places) // (run if table.tiles is not None or run == places else 1)
            axes = np.ix_(place, np.arange(ways) % directions, times.merged(count, periods))
            pool = np.ravel_multi_index(axes, table.shape).ravel()
            sums = sums_by(pool, left - change * time), sums_by(pool, variance), sums_by(pool, time) + 1e-9
            change += shrunk_means(*sums)[pool]
        return change.clip(-0.7, 0.7).reshape(table.shape)

    def _fit_ends(self, steps: Steps, excess: Floats, step: float) -> None:
        """Traffic shows where trips start and end too (Spiess 1990), the more so the noisier those were measured."""
        demand, tracks, pieces = self.model.demand, steps.tracks, steps.pieces
        self.driving.log_appeal[...] += step * _APPEAL_GAIN * (self.of_edges["place"] @ excess)
        if "ends" not in demand.precision:
            return
        layout, factors = demand.layout, []
        score = np.append(excess, 0)[self.seen.tables["place"].places(steps)]
        done = (tracks.time_s - tracks.gap_s / 2)[pieces.step] / tracks.duration_s[pieces.trip]
        variance = demand.precision["ends"].sigma ** 2 * np.bincount(layout.zone)
        for side, nearness in enumerate([1 - done, done]):
            zone = layout.zone[self.pilot.driven.journeys[side]][pieces.trip]
            metres = tracks.step_m[pieces.step] * pieces.share * nearness**2
            mean = sums_by(zone, metres * score, len(variance)) / (
                sums_by(zone, metres, len(variance)) + self.driving.span_m
            )
            error = np.sqrt(variance) / (sums_by(layout.zone, layout.ends[side]) + 1e-9)
            factors.append(self._tilt(f"side {side}", step * mean * np.minimum(_LEEWAY * error, 1) ** 2, error))
        self.model = replace(self.model, demand=tilted(demand, np.array(factors)))

    def _tilt(self, name: str, change: Floats, error: Floats) -> Floats:
        """Factors on counts of trips that have a relative `error`. All rounds together keep within the leeway."""
        before, most = self.tilts.get(name, 0 * change), np.minimum(_LEEWAY * error, 3)
        self.tilts[name] = np.clip(before + change, -most, most)
        return np.asarray(np.exp(self.tilts[name] - before))

    def _fit_end_classes(self, measured: Measurement, step: float) -> None:
        road_class, edge = self.model.roads.road_class, self.pilot.driven.end_edge
        found = np.bincount(road_class[edge[edge >= 0]], minlength=len(ROAD_CLASSES)) * self.scale / 2
        wanted, floor = np.maximum(measured.values[:-1], 0) * (found > 0), 3 * measured.sigma + self.scale
        self.driving.log_appeal[...] += step * np.log((wanted + floor) / (found + floor))[road_class]

    def _fit_standing(self, measured: Measurement, step: float) -> None:
        gap = measured.values / self.seen.total - slowness(self.pilot.tracks).mean(axis=0)
        trust = 1 / (1 + (measured.sigma / self.seen.total / 0.1) ** 2)
        standing = self.driving.standing
        standing[...] = np.clip(standing + step * trust * gap * _STANDING_GAINS, 0, [0.2, 0.6, 0.2])

    def _fit_styles(self, step: float) -> None:
        """The styles' chances, by expectation-maximisation on the sample. Distances give way if they are noisy."""
        seen, driven, styles, demand = self.seen, self.pilot.driven, self.driving.styles, self.model.demand
        group = self.driving.band(demand.layout.distance_m(driven.journeys)) * styles.shape[1] + driven.style
        bins, wanted = dict[str, Ints](), {}
        for name, measured in seen.traits.items():
            bins[name] = np.digitize(trait(self.pilot.tracks, name), seen.edges[name])
            base = (np.bincount(bins[name], minlength=len(measured.values)) + 1) * self.scale
            wanted[name] = denoise(measured, base, [np.arange(len(base), dtype=float)[:, None]]).mean
        counts = np.bincount(group, minlength=styles.size).reshape(styles.shape) + 5 * styles
        sigma = demand.precision["distances"].sigma if "distances" in demand.precision else 0.0
        error = 3 * sigma / (counts.sum(axis=1) * self.scale)  # a band spans several of the demand's
        by_style, by_band, most = np.ones(styles.shape), np.ones(len(styles)), np.exp(np.minimum(_LEEWAY * error, 1))
        for name, own in [*bins.items()] * 8:
            found = sums_by(own, (by_style * by_band[:, None]).ravel()[group], len(wanted[name])) + 1
            more = np.clip(wanted[name] / wanted[name].sum() * found.sum() / found, 0.25, 4)[own] - 1
            gains = sums_by(group, more, styles.size).reshape(styles.shape)
            # A style that is rare in a band follows the same style in the others.
            by_style *= 1 + (gains + 20 * gains.sum(axis=0) / (counts.sum(axis=0) + 1)) / (counts + 20)
            grown = (by_style * counts).sum(axis=1) / counts.sum(axis=1)
            by_style, by_band = (
                by_style / grown[:, None],
                np.clip(by_band * grown ** (name != "circuities"), 1 / most, most),
            )
        styles[...] = styles * by_style**step + 1e-4
        styles /= styles.sum(axis=1, keepdims=True)
        centres_m = demand.layout.zone_centres_m(len(demand.layout.zones))
        by_pair = self._tilt("bands", step * np.log(by_band), error)[self.driving.band(cdist(centres_m, centres_m))]
        self.model = replace(self.model, demand=tilted(demand, np.ones((2, len(centres_m))), by_pair))


def _main_cells(shares: Any) -> Ints:
    """Each row's largest entry. SciPy's `argmax` loops over the rows in Python."""
    row, largest, cell = groups_of(shares.indptr), np.zeros(shares.shape[0]), np.zeros(shares.shape[0], dtype=np.int32)
    np.maximum.at(largest, row, shares.data)
    is_largest = shares.data == largest[row]
    cell[row[is_largest]] = shares.indices[is_largest]
    return cell


def _centred(values: Floats, weights: Floats, axis: int | None = None) -> Floats:
    mean = np.sum(values * weights, axis, keepdims=True) / (weights.sum(axis, keepdims=True) + 1e-9)
    return np.asarray(values - mean)
