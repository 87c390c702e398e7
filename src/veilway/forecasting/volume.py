"""Whether each person goes out in the coming week, and how often: regressions on their weekly counts of visits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from veilway.arrays import Floats, Ints, offsets_of
from veilway.forecasting.history import WELL_COVERED, coverage
from veilway.forecasting.regression import fitted_weights, prior_weights
from veilway.forecasting.week_effects import BACKTEST_FADE, week_effects
from veilway.tables import Weeks

FEATURES = 14
_FADES = np.array([[0.75], [0.4], [0.95]])  # the weight of a week against the next
_FLOOR = 0.02  # keeps the logarithm of an idle person's rate finite
_LEAST_WATCHED = 0.25  # weeks; a visit in a week that is hardly covered must not give a huge rate
_TRAINING_WEEKS = 30_000
_RIDGE = 30
_BACKTEST_WEEKS = 8
_BACKTEST_PRIOR = 5  # visits; a backtest of fewer says little


@dataclass(frozen=True, eq=False)
class Volume:
    weights: Floats  # of the number of visits
    active_weights: Floats  # of whether there is any

    @classmethod
    def untrained(cls) -> Self:
        return cls(prior_weights(FEATURES), prior_weights(FEATURES))

    def fitted(self, weeks: Weeks) -> Self:
        """Fitted to `weeks`, with these weights as the prior."""
        first_week, rng = weeks.week[weeks.user_offsets[:-1]], np.random.default_rng(0)
        share = _TRAINING_WEEKS / max(1, (weeks.week.max() - first_week).clip(max=len(np.unique(weeks.week))).sum())
        examples = []
        for features, visits, covered, effect in _walk(weeks):
            if covered:
                kept = rng.random(len(visits)) < share
                examples.append((features[:, kept], visits[kept], *np.outer([covered, effect], np.ones(kept.sum()))))
        if not examples:
            return self
        features, visits, covers, effects = (np.concatenate(parts, axis=-1) for parts in zip(*examples, strict=True))
        fit, exposure = partial(fitted_weights, features, ridge=_RIDGE), covers * effects
        return type(self)(
            fit(visits / exposure, exposure, family="poisson", prior=self.weights),
            fit(visits > 0, 1.0 * (covers >= WELL_COVERED), family="logistic", prior=self.active_weights),
        )

    def expected(self, history: Weeks) -> tuple[Floats, Floats]:
        """Each person's expected visits, and the chance that they make any.

        How people lapse differs between tables, so the trained weights are only a prior. They are fitted again on
        `history`, and the visits are scaled by their error on the latest weeks.
        """
        from scipy.special import expit

        model, made, named = self.fitted(history), 0.0, 0.0
        for features, visits, covered, effect in _walk(history, latest=_BACKTEST_WEEKS):
            rate, fade = effect * np.exp(model.weights @ features), BACKTEST_FADE**covered
            made, named = fade * made + visits.sum(), fade * named + covered * rate.sum()
        return rate * (made + _BACKTEST_PRIOR) / (named + _BACKTEST_PRIOR), expit(model.active_weights @ features)


def apportioned(expected: Floats) -> Ints:
    """Whole numbers with the same total, by the largest remainder method."""
    whole = np.floor(expected).astype(np.int64)
    whole[np.argsort(whole - expected, kind="stable")[: round(expected.sum() - whole.sum())]] += 1
    return whole


def _walk(weeks: Weeks, *, latest: int | None = None) -> Iterator[tuple[Floats, Floats, float, float]]:
    """For each week, or the `latest` ones: the features and visits of those seen before it, its coverage and effect.

    The features count visits with the weeks' effects divided out. Last comes the coming week, with a coverage of 0.
    """
    position, covered = coverage(weeks)
    order, offsets = np.argsort(position, kind="stable"), offsets_of(np.bincount(position, minlength=len(covered) + 1))
    made, active, watched = np.zeros((3, len(_FADES), weeks.n_users))
    idle = np.zeros(weeks.n_users)
    # Rates from part of a week are too high for those who happen to be in it, so they are not learnt from.
    first = min(len(covered), 1 if covered[0] >= WELL_COVERED else 2)
    first = first if latest is None else max(first, len(covered) - latest)
    for week, (share, effect) in enumerate(zip([*covered, 0.0], week_effects(weeks, position, covered), strict=True)):
        here, visits, known = order[offsets[week] : offsets[week + 1]], np.zeros(weeks.n_users), active[-1] > 0
        visits[weeks.owner[here]] = weeks.sizes[here]
        if week >= first:
            features = _features(made[:, known], active[:, known], watched[:, known], idle[known])
            yield features, visits[known], share, effect
        # A week that the table hardly covers says little of who was absent, and ages the past as little.
        fades = _FADES**share
        made, active = fades * made + visits / effect, fades * active + (visits > 0)
        watched = fades * watched + np.where(visits > 0, max(share, _LEAST_WATCHED), share * known)
        idle = np.where(visits > 0, 0, idle + share)


def _features(made: Floats, active: Floats, watched: Floats, idle: Floats) -> Floats:
    """[feature, person], from fading sums of visits, of weeks with a visit and of weeks watched."""
    rates, presence = np.log(_FLOOR + made / watched), np.log(_FLOOR + np.minimum(active / watched, 1))
    novelty, away = 1 / watched[-1].clip(min=1), np.log1p(idle)
    # Everybody's novelty fades together. So it and the rates are centred, or what a few newcomers teach would shift
    # the whole total.
    centred = rates - np.log(_FLOOR + np.mean(made[0] / watched[0]))
    return np.vstack(
        [
            rates[0],
            rates[1:] - rates[0],
            presence,
            away,
            np.minimum(idle, 1),
            novelty - np.average(novelty, weights=np.exp(rates[0])),
            novelty * centred[0],
            novelty * away,
            away * centred[-1],
            away * presence[-1],
            np.ones(len(idle)),
        ]
    )
