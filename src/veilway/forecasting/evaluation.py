"""The protocol: hold out the last third of the weeks, and forecast each from all the weeks before it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from veilway.arrays import Bools, Floats, Ints
from veilway.bootstrap import resampled_totals
from veilway.errors import TooLittleDataError
from veilway.forecasting.forecaster import ComingWeek
from veilway.forecasting.history import WELL_COVERED, coverage, has_calendar, histories, without_gaps
from veilway.forecasting.measures import feature_accuracy, place_f1, slot_f1, slot_log_loss
from veilway.tables import Weeks

Predict: TypeAlias = Callable[[Weeks], ComingWeek]

MOST_PEOPLE = 5000  # beyond this, a sample of people is scored, and the intervals are those of the sample
_RESAMPLES = 1000


@dataclass(frozen=True)
class Score:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """A measure, person by person."""

    total: Floats
    out_of: Floats

    def share_of(self, other: "ScoreSums") -> "ScoreSums":
        """This total as a share of another's on the same weeks."""
        return ScoreSums(self.total, other.total)

    def score(self, rng: np.random.Generator) -> Score:
        """The mean, with an interval from resampling people."""
        drawn = resampled_totals([self.total, self.out_of], resamples=_RESAMPLES, rng=rng)
        total, out_of = np.column_stack([[self.total.sum(), self.out_of.sum()], drawn])
        means = np.divide(total, out_of, out=np.zeros_like(total), where=out_of > 0)
        low, high = np.quantile(means[1:], [0.025, 0.975])
        return Score(float(means[0]), float(low), float(high))


@dataclass(frozen=True, eq=False)
class Round:
    """One week to forecast."""

    history: Weeks
    people: Ints  # the history's people, as indices into the whole table's
    real: Weeks  # the week of those who made a visit
    active: Ints  # who they are, as indices into the history's people


def held_out(weeks: Weeks) -> Bools:
    """The last third of the table's weeks, rounded down; or of each person's, where people count their own."""
    if not has_calendar(weeks):
        return weeks.n_later < (np.diff(weeks.user_offsets) // 3)[weeks.owner]
    calendar = np.unique(weeks.week)
    return np.asarray(weeks.week > calendar[-1 - len(calendar) // 3])


def training_weeks(weeks: Weeks) -> Weeks:
    return weeks.keep_trajectories(~held_out(weeks))


def people_to_score(weeks: Weeks, rng: np.random.Generator) -> Weeks:
    """Everybody, or a sample."""
    return weeks.keep_users(rng.permutation(weeks.n_users) < MOST_PEOPLE)


def rounds(weeks: Weeks) -> Iterator[Round]:
    """On a calendar, everybody seen before a week is forecast, whether or not they turn up."""
    held = held_out(weeks)
    if not has_calendar(weeks):
        for distance in np.unique(weeks.n_later[held]):
            targets = np.flatnonzero(held & (weeks.n_later == distance))
            history = without_gaps(histories(weeks, targets))
            yield Round(history, weeks.owner[targets], weeks.take(targets), np.arange(len(targets)))
        return
    position, covered = coverage(weeks)
    for week in np.unique(weeks.week[held & (covered[position] >= WELL_COVERED)]):
        people, targets = (
            np.unique(weeks.owner[weeks.week < week]),
            np.flatnonzero((weeks.week == week) & (weeks.n_earlier > 0)),
        )
        history = weeks.keep_trajectories(weeks.week < week)
        yield Round(history, people, weeks.take(targets), np.searchsorted(people, weeks.owner[targets]))


def tally(weeks: Weeks, predict: Predict) -> dict[str, ScoreSums]:
    tallies: dict[str, ScoreSums] = {}
    for one in rounds(weeks):
        for name, (total, out_of) in _measured(predict(one.history), one).items():
            sums = tallies.setdefault(name, ScoreSums(np.zeros(weeks.n_users), np.zeros(weeks.n_users)))
            sums.total[one.people] += total
            sums.out_of[one.people] += out_of
    if not tallies:
        raise TooLittleDataError("There is no whole week to score in the last third. Give 3 weeks or more.")
    return tallies


def _measured(coming: ComingWeek, one: Round) -> dict[str, tuple[Floats, Floats]]:
    """For each measure, each person's total and what it is out of.

    A week with visits on only one side scores 0, and one with none on either side is not counted.
    """
    from veilway.forecasting.geo_bleu import geo_bleu  # loads Numba

    def by_person(people: Ints, values: Floats | Ints) -> Floats:
        return np.bincount(people, values, len(one.people)).astype(float)

    both, ours, theirs = np.intersect1d(coming.people, one.active, return_indices=True)
    pair = coming.visits.take(ours), one.real.take(theirs)
    named, made = by_person(coming.people, coming.visits.sizes), by_person(one.active, one.real.sizes)
    once, either = np.ones(len(one.people)), np.sign(named + made)
    return {
        "log_loss": (slot_log_loss(coming, one.real, one.active, n_people=len(once)), once),
        **{each.__name__: (by_person(both, each(*pair)), either) for each in (geo_bleu, slot_f1, place_f1)},
        **{f"{name}_accuracy": (by_person(both, hits), made) for name, hits in feature_accuracy(*pair).items()},
        "count_error": (np.abs(named - made), once),
        "visit_ratio": (named, made),
    }
