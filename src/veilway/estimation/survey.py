"""Measuring: tables to which each unit adds a vector that is clipped in L2 norm, answered through the ledger."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod
from operator import add
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from veilway.arrays import Floats, Ints
from veilway.engine.batches import Batches
from veilway.errors import TooLittleDataError
from veilway.estimation.contributions import SIZE_BINS, Contributions, size_bin
from veilway.privacy.bounds import l2_clipped_sparse_sum, l2_norms
from veilway.privacy.ledger import Ledger

Batch = TypeVar("Batch")
Other = TypeVar("Other")

FEWEST_UNITS_IN_SIGMAS = 35  # of the noise that the whole budget buys
_TALLY = 0.15  # the part of the clipping norm that a usual unit spends on showing how much clipping kept
_FULL_DETAIL = 50_000  # cells; beyond them a table grows more slowly than the signal, since noise takes time to draw


class Entries(NamedTuple):
    """What a batch adds to a table: entry i adds `value[i]` to the flat `cell[i]`, for `unit[i]`. Cell -1 is none."""

    unit: Ints | None  # None where each entry is a unit of its own
    cell: Ints
    value: Floats | float = 1.0


@dataclass(frozen=True, eq=False)
class Query(Generic[Batch]):
    """A unit's entries must follow from its own rows, public facts and earlier noisy answers alone."""

    shape: tuple[int, ...]
    entries: Callable[[Batch], Entries]
    share: float  # of the whole budget
    norm: float = 1.0  # the most that one record adds, in L2 norm. More is clipped.
    equal: bool = False  # whether units count alike however many records they have, so that the table counts units
    least_clip: float = 0.0  # in records, where heavy units are likely to differ from the rest all in one direction


@dataclass(frozen=True, eq=False)
class Measurement:
    """A noisy table, scaled back up by as much as clipping took from it."""

    values: Floats
    sigma: float
    clipping_dispersion: float = 0.0  # the variance that clipping adds to a cell, for each record in it
    clipping_bias: float = 0.0  # the relative error that it adds

    def margin(self, axis: int) -> tuple[Floats, Floats]:
        """The sums over all other axes, and their variances."""
        sums = np.moveaxis(self.values, axis, 0).reshape(self.values.shape[axis], -1)
        total = sums.sum(axis=1)
        # A unit's cells in one row are all clipped alike, so those errors add up faster than independent ones.
        return total, sums.shape[1] * self.sigma**2 + 2 * self.clipping_dispersion * np.maximum(total, 0)

    def reshape(self, *shape: int) -> Self:
        return replace(self, values=self.values.reshape(shape))


class Precision(NamedTuple):
    """How finely and how closely a table was measured."""

    shape: tuple[int, ...]
    sigma: float


class Survey(Generic[Batch]):
    """The real data behind a ledger. Opening it counts the units and their records, and refuses too few.

    `sizes` gives the number of records of each unit of a batch. Without it, each unit is one record, and `count` gives
    their number. A unit with no record must not be listed. Counting takes at most `counting_share` of the budget,
    or 7/4 of that where the units are so few that their sizes would be lost in the noise.
    """

    def __init__(
        self,
        batches: Batches[Batch],
        ledger: Ledger,
        *,
        count: Callable[[Batch], int],
        sizes: Callable[[Batch], Ints] | None = None,
        names: tuple[str, str] = ("people", "trips"),
        counting_share: float = 0.12,
    ) -> None:
        self.batches, self.ledger, self._sizes, self._counting_share = batches, ledger, sizes, counting_share
        self._parts: Callable[[Batch], Iterable[Any]] = lambda batch: [batch]
        self.precision: dict[str, Precision] = {}  # by table, of its last round
        self.units = self._count_units(count, names[0])
        self.contributions = Contributions.single(self.units)
        self.total, self.total_sigma = self.units, self.units_sigma
        self._exponent = 0.75  # of a unit's size, that its norm was last found to grow with
        if sizes is not None:
            self._count_records(sizes, names[1])

    def on(self, batches: Batches[Other]) -> "Survey[Other]":
        """The same units and ledger, with each batch transformed. It must keep its units, in their order."""
        other: Survey[Any] = copy(self)
        other.batches = batches
        return other

    def in_parts(self, parts: Callable[[Batch], Iterable[Other]]) -> "Survey[Other]":
        """For measuring each batch a few whole units at a time, where a unit's entries take much memory."""
        other: Survey[Any] = copy(self)
        other._parts = parts
        return other

    def counting(self, sizes: Callable[[Batch], Ints], name: str, *, share: float) -> Self:
        """The same units and ledger, with another kind of record, such as weeks in place of visits.

        `share` stands for `counting_share`, of which records take at most 2/3, or 17/12 with few units.
        """
        other = copy(self)
        other._sizes, other._counting_share = sizes, share
        other._count_records(sizes, name)
        return other

    def share_for(self, sigma: float, *, least: float, most: float) -> float:
        """The share of the budget that buys noise of `sigma` units, kept within limits."""
        return float(np.clip((self.ledger.sigma(1) / max(sigma, 1e-9)) ** 2, least, most))

    def signal_to_noise(self, share: float = 1.0) -> float:
        """The total of a table over the noise of one of its cells."""
        return self.contributions.signal(self._exponent) / self.ledger.sigma(share)

    def cells_for(self, share: float) -> int:
        """How many cells a table can have before its average cell sinks below the noise, or below one record."""
        cells = min(self.signal_to_noise(share), self.total)
        return max(int(min(cells, _FULL_DETAIL * (cells / _FULL_DETAIL) ** 0.55)), 2)

    def ask(self, name: str, query: Query[Batch]) -> Measurement:
        return self.measure({name: query})[name]

    def measure(self, queries: Mapping[str, Query[Batch]]) -> dict[str, Measurement]:
        """Several tables in one pass over the data, or two where clipping norms must be chosen first."""
        weighed = {name: one for name, one in queries.items() if self._sizes is not None and not one.equal}
        exponents, spent = self._exponents(weighed) if weighed else ({}, 0.0)
        plans, shares = {}, {name: one.share * (1 - spent * (name in weighed)) for name, one in queries.items()}
        for name, query in queries.items():
            plans[name] = _Plan(query, query.norm)
            if name in weighed:
                clip = self.contributions.best_clip(exponents[name], prod(query.shape), self.ledger.sigma(shares[name]))
                clip = max(clip, min(query.least_clip, self.contributions.heavy_size() / 3))
                typical = self.contributions.typical_size(exponents[name], clip)
                plans[name] = _Plan(query, clip * query.norm, _TALLY * clip * query.norm / typical, self._sizes)
        totals = self._total(partial(_totals, plans=tuple(plans.values())))
        answers = {}
        for (name, plan), exact in zip(plans.items(), _cut(totals, plans), strict=True):
            noisy = self.ledger.measure(name, exact, share=shares[name], clip=plan.clip) * plan.clip
            sigma, kept, errors = self.ledger.sigma(shares[name]) * plan.clip, 1.0, (0.0, 0.0)
            if name in weighed:
                clip = plan.clip / plan.query.norm
                tallied, error = noisy[-1] / plan.tally / self.total, sigma / plan.tally / self.total
                expected = self.contributions.share_kept(exponents[name], clip)
                kept = max(expected + (tallied - expected) / (1 + (error / (0.1 * expected)) ** 2), expected / 2)
                noisy, errors = noisy[:-1], self.contributions.clipping_error(exponents[name], clip)
            answers[name] = Measurement(noisy.reshape(plan.query.shape) / kept, sigma / kept, *errors)
            self.precision[name.partition(", round")[0]] = Precision(tuple(plan.query.shape), sigma / kept)
        return answers

    def _total(self, function: Callable[[Any], Ints]) -> Ints:
        parts = self._parts
        return self.batches.total(lambda batch: reduce(add, map(function, parts(batch))))

    def _count_units(self, count: Callable[[Batch], int], name: str) -> float:
        """A rough count, measured again more closely where it is small enough for the error to matter."""
        ledger, share = self.ledger, 0.002
        exact = self.batches.total(lambda batch: l2_clipped_sparse_sum(None, np.zeros(count(batch), np.int8), 1))
        units = float(ledger.measure(name, exact, share=share)[0])
        if (more := self.share_for(units / 100, least=0, most=self._counting_share / 3) - share) > share:
            closer = float(ledger.measure(f"{name}, more closely", exact, share=more)[0])
            units, share = (units * share + closer * more) / (share + more), share + more
        self.units_sigma = ledger.sigma(share)
        if units < (fewest := max(FEWEST_UNITS_IN_SIGMAS * ledger.sigma(1), 2)):
            raise TooLittleDataError(
                f"Too few {name} for epsilon {ledger.epsilon:g}: the noisy count is {max(units, 0):.0f}, and below "
                f"about {fewest:.0f} the result would be mostly noise. Add more {name}, or raise --epsilon."
            )
        ledger.check_delta(units)
        return units

    def _count_records(self, sizes: Callable[[Batch], Ints], name: str) -> None:
        """A histogram of the units' sizes, and then their sum under the cap that it suggests."""
        ledger = self.ledger
        share = self.share_for(self.units / 250, least=0.002, most=self._counting_share / 4)
        # Every size follows from where the histogram's peak is, so few units get what it takes to see that.
        share = max(share, self.share_for(self.units / 12, least=0, most=self._counting_share))
        exact = self.batches.total(lambda batch: l2_clipped_sparse_sum(None, size_bin(sizes(batch)), SIZE_BINS))
        noisy = ledger.measure(f"{name} a person", exact, share=share)
        self.contributions = Contributions.estimate(noisy, ledger.sigma(share), self.units)
        cap = self.contributions.best_cap(ledger.sigma(most := self._counting_share * 5 / 12))
        # What lies beyond the cap is a guess, so a little noise is borne to leave less there.
        cap = max(cap, min(0.02 * self.contributions.total / ledger.sigma(most), 1.5 * cap))
        share = self.share_for(self.contributions.total / cap / 100, least=0.002, most=most)

        def capped(batch: Batch) -> Ints:
            return l2_clipped_sparse_sum(None, np.zeros(len(sizes(batch)), np.int8), 1, sizes(batch) / cap)

        total = cap * float(ledger.measure(name, self.batches.total(capped), share=share, clip=cap)[0])
        beyond = self.contributions.beyond(cap)
        self.total = max(total + beyond, self.units)
        self.total_sigma = float(np.hypot(cap * ledger.sigma(share), beyond / 2))

    def _exponents(self, queries: Mapping[str, Query[Batch]]) -> tuple[dict[str, float], float]:
        """For each table, the power of a unit's size that its norm grows with: 1 for a creature of habit, 1/2 for one
        who never repeats. Also the part of the tables' shares that this took.
        """
        assert self._sizes is not None
        scale, weight = self.contributions.log_size_scale()
        whole = sum(query.share for query in queries.values())
        share = self.share_for(0.03 * weight / np.sqrt(len(queries)), least=whole / 500, most=whole / 20)
        exact = self._total(partial(_log_norms, queries=tuple(queries.values()), sizes=self._sizes, scale=scale))
        noisy = self.ledger.measure(f"norms for {next(iter(queries))}", exact, share=share)
        # Each is measured as its distance from 3/4, which is also the guess where noise hides it.
        spread = (4 * weight / np.sqrt(len(queries)) * 0.15) ** 2
        shifts = noisy * np.sqrt(len(queries)) / (4 * weight) * spread / (spread + self.ledger.sigma(share) ** 2)
        exponents = np.clip(0.75 + shifts, 0.4, 1)
        self._exponent = float(exponents.min())
        return dict(zip(queries, exponents.tolist(), strict=True)), share / whole


@dataclass(frozen=True, eq=False)
class _Plan:
    query: Query[Any]
    clip: float
    tally: float = 0.0  # what each record adds to one further cell, whose total tells how much clipping kept
    sizes: Callable[[Any], Ints] | None = None


def _totals(batch: Any, plans: tuple[_Plan, ...]) -> Ints:
    """Every table, end to end. They are integers, so those of separate batches add up exactly."""
    parts = []
    for plan in plans:
        (unit, cell, value), cells = plan.query.entries(batch), prod(plan.query.shape)
        if plan.sizes is not None:
            assert unit is not None
            sizes = plan.sizes(batch)
            value = np.concatenate([np.broadcast_to(value, cell.shape), plan.tally * sizes])
            unit, cell = np.concatenate([unit, np.arange(len(sizes))]), np.append(cell, np.full(len(sizes), cells))
        parts.append(l2_clipped_sparse_sum(unit, cell, cells + (plan.sizes is not None), value / plan.clip))
    return np.concatenate(parts)


def _cut(totals: Ints, plans: Mapping[str, _Plan]) -> list[Ints]:
    lengths = [prod(plan.query.shape) + (plan.sizes is not None) for plan in plans.values()]
    return np.split(totals, np.cumsum(lengths)[:-1])


def _log_norms(batch: Any, queries: tuple[Query[Any], ...], sizes: Callable[[Any], Ints], scale: float) -> Ints:
    log_size = np.log(sizes(batch))
    shifts = []
    for query in queries:
        unit, cell, value = query.entries(batch)
        assert unit is not None
        norms = l2_norms(unit, cell, prod(query.shape), value, n_units=len(log_size)) / query.norm
        exponent = np.log(np.maximum(norms, 1)) / np.maximum(log_size, 1e-9)
        shifts.append(4 * (exponent - 0.75) * np.minimum(log_size / scale, 1) / np.sqrt(len(queries)))
    unit, query_of = np.divmod(np.arange(len(log_size) * len(queries)), len(queries))
    return l2_clipped_sparse_sum(unit, query_of, len(queries), np.column_stack(shifts).ravel())
