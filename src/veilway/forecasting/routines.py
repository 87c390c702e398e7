"""What a history says about each of a person's routines: the evidence that the habit forecaster weighs.

A routine is a category or a place that a person has visited. A cell is a routine at a time of the week: a 3-hour slot
for a category, a day for a place. No feature names a category or a place, so a model carries over to any table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from veilway.arrays import Bools, Floats, Ints, codes_of, groups_of, ranks_within, run_offsets
from veilway.forecasting.history import SLOT_HOURS, SLOTS_A_DAY, categories_of, places_of
from veilway.tables import HOURS_A_WEEK, Weeks, hours_apart

_CATEGORIES, _PLACES = 16, 40  # the most routines of a person that are weighed
_FLOOR = 0.01  # visits a week; keeps the logarithm of an empty cell finite
_FADES = (0.5, 0.85, 0.98)  # the weight of a week against the next: a short, a middling and a long memory


def hour_kernel(spread_h: float) -> Floats:
    """How much a visit at each hour says about each other hour of the day. Rows add up to 1."""
    weights = np.exp(-hours_apart(np.arange(24)[:, None], np.arange(24), cycle=24) / spread_h)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _kernels(hours_to_cells: list[Floats]) -> Floats:
    """[kernel, hour of the week, cell]: the same day, days of its sort, and all days, each with each view of hours."""
    weekend = np.arange(7) >= 5
    alike = (weekend[:, None] == weekend) / np.where(weekend, 2, 5)
    days = [np.eye(7), alike, np.full((7, 7), 1 / 7)]
    return np.stack([np.kron(day, hours) for day in days for hours in hours_to_cells]).astype(np.float32)


_IN_SLOT = np.repeat(np.eye(SLOTS_A_DAY), SLOT_HOURS, axis=0)
_SLOT_KERNELS = _kernels([_IN_SLOT, hour_kernel(1.5) @ _IN_SLOT, np.full_like(_IN_SLOT, 1 / SLOTS_A_DAY)])
_DAY_KERNELS = _kernels([np.ones((24, 1))])


# For each kernel, the memories and the person's other routines; then the blend, trust and their products.
SLOT_FEATURES, PLACE_FEATURES = ((len(_FADES) + 1) * len(kernels) + 28 for kernels in (_SLOT_KERNELS, _DAY_KERNELS))


@dataclass(frozen=True, eq=False)
class Routines:
    """Routines in order of person."""

    history: Weeks
    kernels: Floats
    keys_of: Callable[[Weeks], list[Ints]]  # a person's visits with equal keys are one routine
    of_row: Ints  # each visit's routine, or -1 for one too rare to forecast
    last_row: Ints  # each routine's latest visit

    @classmethod
    def of_categories(cls, history: Weeks) -> Self:
        return cls._grouped(history, _SLOT_KERNELS, lambda weeks: [categories_of(weeks)]).strongest(_CATEGORIES)

    @classmethod
    def of_places(cls, history: Weeks) -> Self:
        """The strongest places, and the strongest of each category, so that every slot has somewhere to be."""
        places = cls._grouped(history, _DAY_KERNELS, lambda weeks: [categories_of(weeks), places_of(weeks)])
        return places.strongest(_PLACES, each_category=True)

    @classmethod
    def _grouped(cls, history: Weeks, kernels: Floats, keys_of: Callable[[Weeks], list[Ints]]) -> Self:
        of_row = codes_of(history.row_user, *keys_of(history))
        last_row = np.zeros(of_row.max() + 1, dtype=np.int64)
        np.maximum.at(last_row, of_row, np.arange(history.n_rows))
        return cls(history, kernels, keys_of, of_row, last_row)

    def strongest(self, most: int, *, each_category: bool = False) -> Self:
        strength = np.bincount(self.of_row, week_weights(self.history, _FADES[1])[self.history.row_trajectory])
        kept = ranks_within(self.person, -strength) < most
        if each_category:
            kept |= ranks_within(groups_of(run_offsets(self.person, self.category)), -strength) == 0
        return replace(self, of_row=np.where(kept, np.cumsum(kept) - 1, -1)[self.of_row], last_row=self.last_row[kept])

    @cached_property
    def category(self) -> Ints:
        return categories_of(self.history)[self.last_row]

    @cached_property
    def person(self) -> Ints:
        return self.history.row_user[self.last_row]

    @property
    def n_cells(self) -> int:
        return int(self.kernels.shape[2])

    def cell_at(self, clock: Ints) -> Ints:
        return clock * self.n_cells // HOURS_A_WEEK

    @cached_property
    def _counted(self) -> Ints:
        """A routine's first visit in each cell of each week. Whether it happened is forecast, not how often."""
        week_cell = self.history.row_trajectory * self.n_cells + self.cell_at(self.history.clock)
        rows = np.flatnonzero(self.of_row >= 0)
        return rows[np.unique(week_cell[rows] * len(self.last_row) + self.of_row[rows], return_index=True)[1]]

    def known_share(self) -> Floats:
        """The share of each person's coming visits that will be of these categories, by Good-Turing estimation."""
        visits = np.bincount(self.of_row[self.of_row >= 0])
        has_all = np.bincount(self.person) >= len(self.history.category_names)
        repeated = np.bincount(self.person, visits * ((visits > 1) | has_all[self.person]))
        return np.asarray((repeated + 1) / (np.diff(self.history.user_row_offsets) + 1))

    def rates(self, fade: float = _FADES[1]) -> Floats:
        """[routine, hour of the week]: visits a week."""
        rows = self._counted
        weights = week_weights(self.history, fade)[self.history.row_trajectory[rows]]
        index = self.of_row[rows] * HOURS_A_WEEK + self.history.clock[rows]
        rates = np.bincount(index, weights, len(self.last_row) * HOURS_A_WEEK)
        return rates.reshape(-1, HOURS_A_WEEK).astype(np.float32)

    def features(self, usual: Floats) -> Floats:
        """[feature, routine, cell]. `usual` is when the population does each routine, as shares of the week's hours."""
        history, person = self.history, self.person
        starts = run_offsets(person)[:-1]
        views: list[Floats] = []
        for fade in _FADES:
            rates = self.rates(fade)
            own = rates @ self.kernels
            views += list(own)
        # From here on, `rates` and `own` are those of the long memory.
        total = rates.sum(axis=1, keepdims=True)
        overall = np.add.reduceat(own, starts, axis=1)
        activity = np.add.reduceat(total, starts)
        views += list(overall[:, person] * (total / activity[person]))
        views.append(total * (usual @ self.kernels[0]))
        views.append(activity[person] / self.n_cells)
        n_weeks = np.diff(history.user_offsets)[person, None]
        blend = np.log(_FLOOR + np.mean(views[len(own) : 3 * len(own)], axis=0) + views[-2] / n_weeks)
        logs = [np.log(_FLOOR + view) for view in views]

        # How far this person's history can be trusted: how long it is, and how often a cell came round again.
        cell = self.of_row[self._counted] * self.n_cells + self.cell_at(history.clock[self._counted])
        counts = np.bincount(cell, minlength=len(person) * self.n_cells).reshape(-1, self.n_cells)
        again, chances = (counts * (counts - 1)).sum(axis=1), counts.sum(axis=1) * (n_weeks[:, 0] - 1)
        steady = ((np.bincount(person, again) + 1) / (np.bincount(person, chances) + 10))[person]
        steady_here = (again + 10 * steady) / (chances + 10)
        idle = history.n_later[history.row_trajectory[self.last_row]]
        trust = [1 / np.sqrt(n_weeks), *(np.log(x)[:, None] for x in (steady, steady_here, 1 + idle))]
        contrasts = [blend, logs[2 * len(own)] - blend, logs[len(own) - 1] - logs[3 * len(own) - 1], logs[-2] - blend]
        # Logarithms of rates flatten out just where a cell that comes back week after week should stand out.
        repeats = [counts > 0, np.log1p(counts), 4 * np.maximum(counts - 1, 0) / n_weeks]
        columns = [blend, *logs, *repeats, *trust, *(t * c for t in trust for c in contrasts), blend**2, np.ones(1)]
        features = np.empty((len(columns), *blend.shape), dtype=np.float32)
        for feature, column in zip(features, columns, strict=True):
            feature[...] = column
        return features

    def happened(self, coming: Weeks) -> Bools:
        """[routine, cell]: whether it is in the person's coming week. `coming` has one week for each person."""
        known = [self.person, *(key[self.last_row] for key in self.keys_of(self.history))]
        code = codes_of(*map(np.concatenate, zip(known, [coming.row_trajectory, *self.keys_of(coming)], strict=True)))
        seen = np.zeros((code.max() + 1, self.n_cells), dtype=bool)
        seen[code[len(self.person) :], self.cell_at(coming.clock)] = True
        return seen[code[: len(self.person)]]


def week_weights(history: Weeks, fade: float) -> Floats:
    """Weights that fade into the past and add up to 1 for each person."""
    weights = fade ** history.n_later.astype(float)
    return np.asarray(weights / np.bincount(history.owner, weights)[history.owner])
