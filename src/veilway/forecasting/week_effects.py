"""What a week does to everybody at once (a holiday, the weather, patchy records), and its forecast.

A person's quiet week says much about their next. A quiet week of the whole table may not, so the two are kept apart.
"""

import numpy as np

from veilway.arrays import Floats, Ints
from veilway.forecasting.history import COVERAGE_PRIOR, WELL_COVERED
from veilway.tables import Weeks

BACKTEST_FADE = 0.8  # the weight of a week's error against the next week's
_GAINS = np.array([0.2, 0.35, 0.5, 0.7, 0.9])  # of exponential smoothing: from a long memory to nearly none


def week_effects(weeks: Weeks, position: Ints, covered: Floats) -> Floats:
    """How busy each week was for its coverage, around 1; and last, the coming week. The arguments are `coverage`'s."""
    returned = np.bincount(position, weeks.sizes * (weeks.n_earlier > 0), len(covered)) + COVERAGE_PRIOR * covered
    visits = np.bincount(position, weeks.sizes) + COVERAGE_PRIOR * covered
    # The usual inflow of newcomers makes up for those who lapse. A wave of them makes nobody else busier.
    inflow = np.log(visits / returned)[1:]
    excess = np.cumsum([0, *(inflow - np.median(inflow))]) if len(inflow) else 0
    effects = (visits / covered / np.exp(excess)) ** _common_share(weeks, position, covered)
    effects /= np.average(effects, weights=covered)
    return np.append(effects, smoothed_forecast(effects, covered))


def smoothed_forecast(series: Floats, weights: Floats) -> float:
    """The next value, by exponential smoothing at several gains, averaged by the likelihood of their latest errors."""
    from scipy.special import kl_div

    level, seen = np.full(len(_GAINS), series[0]), weights[0]
    deviance, tested = np.zeros(len(_GAINS)), 0.0
    for value, weight in zip(series[1:], weights[1:], strict=True):
        fade = BACKTEST_FADE**weight
        deviance, tested = fade * deviance + weight * kl_div(value, level) / level.mean(), fade * tested + weight
        seen = seen * (1 - _GAINS) ** weight + weight
        level += weight * (value - level) / seen
    deviance += 1e-9
    return float(np.average(level, weights=(deviance.min() / deviance) ** (tested / 2)))


def _common_share(weeks: Weeks, position: Ints, covered: Floats) -> float:
    """The share of the variance of the total's weekly changes that independent people would not give.

    Among few people it is near 0: their total moves only because each of them does.
    """
    sizes, known = weeks.sizes.astype(float), weeks.n_earlier > 0
    before = np.where(known & (np.diff(position, prepend=0) == 1), np.roll(sizes, 1), 0)
    visits, squares, returned, returned_squares, products = (
        np.bincount(position, each) for each in (sizes, sizes**2, known * sizes, known * sizes**2, before * sizes)
    )
    weight = (np.minimum(covered[1:], covered[:-1]) >= WELL_COVERED) / (visits[1:] + visits[:-1] + 1)
    together = weight @ (returned[1:] - visits[:-1]) ** 2
    apart = weight @ (returned_squares[1:] - 2 * products[1:] + squares[:-1])
    return float(1 - apart / together) if together > apart else 0.0
