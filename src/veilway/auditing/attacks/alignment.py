"""Whether a release was moved, turned or mirrored as a whole, or put off in time.

Each is found from densities, by cross-correlation, without any true label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import fftfreq, irfft2, rfft2, rfftfreq
from scipy.ndimage import uniform_filter1d

from veilway.arrays import Floats, Ints
from veilway.auditing.attacks.visits import Visits, clock_at
from veilway.auditing.evidence import Evidence, Table
from veilway.geo import Plane, wrap_lon
from veilway.motion.cells import cell_keys
from veilway.tables import HOURS_A_WEEK, MICROSECONDS, Points, Weeks

MAX_ROWS = 500_000
_CELLS, _CELL_M = 512, 100.0
_DISTRICT_M = 2000.0
_CLEARLY = 1.1  # how much better than none a shift or a turn must fit
_ANGLES, _TURNED_ROWS = 120, 20_000
_SLOT_S, _MOST_SLOTS = 300, 200_000

ComplexMetres = NDArray[np.complexfloating[Any, Any]]


@dataclass(frozen=True)
class Shift:
    """What was added to real visits to give released ones."""

    lat: float = 0.0
    lon: float = 0.0
    hours: int = 0

    def __neg__(self) -> "Shift":
        return Shift(-self.lat, -self.lon, -self.hours)

    def move(self, visits: Visits) -> Visits:
        clock = (visits.clock + self.hours) % HOURS_A_WEEK
        return Visits(visits.lat + self.lat, wrap_lon(visits.lon + self.lon), clock, visits.offsets)


def find_shift(known: Sequence[Points | Weeks], released: Points | Weeks, seed: int | None = 0) -> Shift:
    """The shift that lays the known visits on the released ones; none unless it is clearly better than none."""
    before, after = _pooled(known, seed), _pooled([released], seed)
    return Shift(*_shift_in_space(before, after), _shift_in_time(before.clock, after.clock))


def upright(evidence: Evidence[Table]) -> Table:
    """The release, turned and mirrored back if that clearly lays it better on everyone who might be in it."""
    return evidence.remembered(
        "upright", lambda: _upright(evidence.candidates, evidence.released, evidence.alignment_seed)
    )


def _upright(known: Sequence[Table], released: Table, seed: int | None) -> Table:
    before, after = _pooled(known, seed, _TURNED_ROWS), _pooled([released], seed, _TURNED_ROWS)
    home, plane = (Plane.around(visits.lat, visits.lon) for visits in (before, after))
    mine, theirs = _complex(home, before), _complex(plane, after)

    def fitter(cells: int, cell_m: float) -> Callable[[bool, float], float]:
        pattern = _spectrum(mine, cells, cell_m).conj() * _band(cells)

        def fit(mirrored: bool, angle: float) -> float:
            spectrum = _spectrum(_turned(theirs, mirrored, angle), cells, cell_m)
            return float(irfft2(spectrum * pattern).max())

        return fit

    # A coarse grid tries every angle, and the fine one settles the best of them.
    coarse, fine = fitter(96, max(float(np.median(np.abs(mine))) / 10, _CELL_M)), fitter(_CELLS, _CELL_M)
    step = 2 * np.pi / _ANGLES
    mirrored, angle = max(product((False, True), step * np.arange(_ANGLES)), key=lambda way: coarse(*way))
    if not (mirrored or angle):
        return released
    for _ in range(3):
        angle = max(angle + step * np.array([0, -0.25, 0.25, -0.5, 0.5]), key=lambda near: fine(mirrored, near))
        step /= 4
    if fine(mirrored, angle) <= _CLEARLY * fine(False, 0):
        return released
    back = _turned(_complex(plane, released), mirrored, angle)
    lat, lon = home.to_degrees(back.real, back.imag)
    return replace(released, lat=lat, lon=lon)


def _complex(plane: Plane, table: Visits | Points | Weeks) -> ComplexMetres:
    x, y = plane.to_metres(table.lat, table.lon)
    return np.asarray(x + 1j * y)


def _turned(position_m: ComplexMetres, mirrored: bool, angle: float) -> ComplexMetres:
    return np.asarray((position_m.conj() if mirrored else position_m) * np.exp(1j * angle))


def find_delay_s(known: Sequence[Points], released: Points) -> int:
    """What was added to the dates and times of all trips: the peak of the cross-correlation of their starts."""
    from scipy.signal import correlate  # takes half a second to load

    firsts, bursts = [], []
    for tables in known, [released]:
        slot = np.concatenate([one.time_us[one.offsets[:-1]] for one in tables]) // (_SLOT_S * MICROSECONDS)
        slot = slot[np.abs(slot - np.median(slot)) <= _MOST_SLOTS] if len(slot) > 2 else slot[:1]
        counts = np.sqrt(np.bincount(slot - slot.min()))
        firsts.append(slot.min())
        bursts.append(counts - uniform_filter1d(counts, 24, mode="constant"))  # the daily rhythm fits any day
    fit = correlate(bursts[1], bursts[0])
    delay = np.arange(len(fit)) - (len(bursts[0]) - 1) + firsts[1] - firsts[0]
    least = max(8 * fit.std(), 1.5 * fit[np.abs(delay) <= 3].max(initial=0))
    return int(delay[fit.argmax()]) * _SLOT_S if fit.max() > least else 0


def shares_period(evidence: Evidence[Any]) -> bool:
    """Whether dates may be compared. A holdout from another month would make any release's dates look like a leak."""

    def work_out() -> bool:
        from scipy.stats import ks_2samp  # takes half a second to load

        firsts = [
            table.week[table.user_offsets[:-1]]
            if isinstance(table, Weeks)
            else table.time_us[table.user_row_offsets[:-1]]
            for table in evidence.candidates
        ]
        if min(map(len, firsts)) < 3:
            return True
        found = ks_2samp(*firsts, method="asymp")
        return not (found.pvalue < 1e-4 and found.statistic > 0.1)

    return evidence.holdout is None or evidence.coin is not None or evidence.remembered("period", work_out)


def _pooled(tables: Sequence[Points | Weeks], seed: int | None, most: int = MAX_ROWS) -> Visits:
    """Each row has the same chance, whichever table it is in."""
    rng, share = np.random.default_rng(seed), most / sum(table.n_rows for table in tables)
    samples = [(table, np.flatnonzero(rng.random(table.n_rows) < share)) for table in tables]
    columns = zip(*[(table.lat[rows], table.lon[rows], clock_at(table, rows)) for table, rows in samples], strict=True)
    lat, lon, clock = map(np.concatenate, columns)
    if seed is None:  # `Plane.around` starts from the first row, which would always be of the first table
        order = rng.permutation(len(lat))
        lat, lon, clock = lat[order], lon[order], clock[order]
    return Visits(lat, lon, clock, np.array([0, len(lat)]))


def _shift_in_time(before: Ints, after: Ints) -> int:
    one, other = (np.bincount(clock, minlength=HOURS_A_WEEK) / len(clock) for clock in (before, after))
    misfit = np.array([np.square(np.roll(one, hours) - other).sum() for hours in range(HOURS_A_WEEK)])
    return int(misfit.argmin()) if misfit.min() < misfit[0] / 2 else 0


def _shift_in_space(before: Visits, after: Visits) -> tuple[float, float]:
    """The peak of the two densities' cross-correlation, on a grid that wraps around and so fits any extent."""
    plane = Plane.around(before.lat, before.lon)
    positions = [np.array(plane.to_metres(visits.lat, visits.lon)) for visits in (before, after)]
    one, other = (_spectrum(x + 1j * y, _CELLS, _CELL_M) for x, y in positions)
    fit = irfft2(other * one.conj() * _band(_CELLS))
    peak = np.array(np.unravel_index(fit.argmax(), fit.shape))
    lag_m = np.zeros(2)
    if fit.max() > _CLEARLY * fit[0, 0]:
        around = np.roll(fit, 1 - peak, axis=(0, 1))[:3, :3]
        lag_m = (peak + np.array([_vertex(*around[:, 1]), _vertex(*around[1])])) * _CELL_M

    # The grid leaves the lag open by whole turns. It is the one nearest to nothing, or to the medians' difference.
    turn_m = _CELLS * _CELL_M
    guesses = np.zeros(2), np.median(positions[1], axis=1) - np.median(positions[0], axis=1)
    lags = [lag_m + np.round((guess - lag_m) / turn_m) * turn_m for guess in guesses]
    released_districts = np.unique(cell_keys(positions[1][0], positions[1][1], _DISTRICT_M))
    x, y = positions[0]
    best = max(lags, key=lambda lag: np.isin(cell_keys(x + lag[0], y + lag[1], _DISTRICT_M), released_districts).mean())
    lat, lon = plane.to_degrees(*best)
    return (float(lat - plane.lat), float(lon - plane.lon)) if best.any() else (0.0, 0.0)


def _spectrum(position_m: ComplexMetres, cells: int, cell_m: float) -> ComplexMetres:
    column, row = (np.floor(metres / cell_m).astype(np.int64) % cells for metres in (position_m.real, position_m.imag))
    counts = np.bincount(column * cells + row, minlength=cells**2).reshape(cells, cells)
    return np.asarray(rfft2(np.sqrt(counts, dtype=np.float32)))  # the root keeps one busy venue from deciding


def _band(cells: int) -> Floats:
    """A filter that passes detail from one cell across to ten."""
    frequency = np.hypot(fftfreq(cells)[:, None], rfftfreq(cells))
    return np.asarray(np.exp(-2 * (np.pi * frequency) ** 2) - np.exp(-2 * (10 * np.pi * frequency) ** 2), np.float32)


def _vertex(left: float, middle: float, right: float) -> float:
    """Where the parabola through three values peaks, counted from the middle one."""
    bend = left - 2 * middle + right
    return (left - right) / (2 * bend) if bend < 0 else 0.0
