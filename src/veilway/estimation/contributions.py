"""How many records units have, from a noisy histogram, and the clipping that suits them.

A unit of size n is taken to add a vector of norm n ** exponent to a table.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from veilway.arrays import Floats, Ints
from veilway.estimation.shrinkage import shrink

SIZE_BINS = 24  # each twice as wide as the last
_BUSY_SHARE = 1 / 8  # of a table's cells, that hold enough for their noise to survive shrinkage
_CLASS_DIFFERENCE = 0.3  # the relative difference, in a usual cell, between heavy units' shares and light ones'
_SLOWEST_DECAY = 0.25  # from one bin to the next, where they cannot be seen
_ORDINARY_SIZE = 500  # beyond it, the prior of a usual unit's size falls with the square of that size
_STEPS = 8  # sizes that stand for one bin


def size_bin(sizes: Ints) -> Ints:
    return np.asarray(np.minimum(np.frexp(sizes)[1] - 1, SIZE_BINS - 1))


def _least_reach(curves: Floats, misfit: Floats) -> int:
    """The bin that the heaviest tenth of the units reach, with a posterior chance of nine in ten.

    Where sizes spread widely, no one bin stands out from the noise, though together they hold most of the records.
    """
    reach = np.argmax(np.cumsum(curves, axis=1) >= 0.9 * curves.sum(axis=1, keepdims=True), axis=1)
    return int(np.quantile(reach, 0.1, weights=np.exp(misfit.min() - misfit), method="inverted_cdf"))


def _last_clear(z_scores: Floats, bins: Floats, mode: int, least: int) -> int:
    """The last bin that surely holds units. Noise has many empty bins to try, so one beyond a gap must stand higher."""
    last = max(int(np.argmax(bins[: mode + 3])), least)
    for at in range(last + 1, len(bins)):
        if z_scores[at] > (3.5 if at - last <= 2 else 5.5):
            last = at
    return last


@dataclass(frozen=True, eq=False)
class Contributions:
    size: Floats  # ascending
    units: Floats  # how many have each size

    @classmethod
    def single(cls, units: float) -> Self:
        return cls(np.ones(1), np.array([units]))

    @classmethod
    def estimate(cls, noisy: Floats, sigma: float, units: float) -> Self:
        """The log-normal curve that fits the bins best is their prior.

        One spurious unit in a far bin would outweigh hundreds, so past the last bin that is clear
        the bins fall at least as fast as they fell before.
        """
        edges = np.log(np.r_[1e-9, 2.0 ** np.arange(1, SIZE_BINS) - 0.5, np.inf])
        middle, spread = (axis.reshape(-1, 1) for axis in np.meshgrid(np.arange(0, 16, 0.1), np.geomspace(0.05, 3, 24)))
        curves = units * np.diff(ndtr((edges - middle) / spread), axis=1)
        unlikely = 2 * np.maximum(middle[:, 0] - np.log(_ORDINARY_SIZE), 0)  # or noise in far bins would draw the curve
        misfit = np.square(curves - noisy).sum(axis=1) / (2 * sigma**2) + unlikely
        curve = curves[np.argmin(misfit)]
        bins = np.where(noisy > 4 * sigma, noisy, shrink(noisy, sigma, curve + 1e-9, 1.0))
        last = _last_clear(noisy / sigma, bins, int(np.argmax(curve)), _least_reach(curves, misfit))
        decay = bins[last] / max(bins[max(last - 1, 0)], bins[last])
        faint = float(shrink(np.append(noisy, 0)[last + 1], sigma, 0.55 * decay * bins[last], 1 if decay == 1 else 3))
        faint = min(faint, bins[last] * decay)
        # Noise would hide the rest of a heavy tail, so it is taken to go on falling as it just has.
        bins = np.append(bins[: last + 1], faint * min(faint / bins[last], _SLOWEST_DECAY) ** np.arange(3))
        # Within a bin, the density runs as it does from the bin before to the bin after.
        slope = np.gradient(np.log(bins + 0.01 * bins.max() + sigma / 10))
        step = (np.arange(_STEPS) + 0.5) / _STEPS
        within = np.exp(np.outer(slope, step))
        low = 2.0 ** np.arange(len(bins))[:, None]
        size = np.clip(np.round((low - 0.5) * ((2 * low - 0.5) / (low - 0.5)) ** step), low, 2 * low - 1)
        return cls(size.ravel(), (bins[:, None] * within / within.sum(axis=1, keepdims=True)).ravel())

    @property
    def total(self) -> float:
        return float(self.units @ self.size)

    def beyond(self, cap: float) -> float:
        """The records that a cap on each unit leaves out."""
        return float(self.units @ np.maximum(self.size - cap, 0))

    def heavy_size(self) -> float:
        """The cap that would leave out a twentieth of the records."""
        return float(min(self.size, key=lambda cap: abs(self.beyond(cap) - self.total / 20)))

    def best_cap(self, sigma: float) -> float:
        """For the sum of the sizes. What lies beyond it is estimated from the histogram, and taken to be half right."""
        return float(min(self.size, key=lambda cap: np.hypot(self.beyond(cap) / 2, sigma * cap)))

    def best_clip(self, exponent: float, cells: int, sigma: float) -> float:
        """The norm under which noise and clipping together leave the least squared error."""

        busy = max(min(cells, self.signal(exponent) / sigma / 3) * _BUSY_SHARE, 1)

        def error(clip: float) -> float:
            dispersion, bias = self.clipping_error(exponent, clip)
            noise = (sigma * clip / self.share_kept(exponent, clip)) ** 2
            return busy * noise + dispersion * self.total + (bias * self.total) ** 2 / cells

        return float(min(np.unique(self.size) ** exponent, key=error))

    def share_kept(self, exponent: float, clip: float) -> float:
        return float(self.units @ (self.size * self._weights(exponent, clip))) / self.total

    def typical_size(self, exponent: float, clip: float) -> float:
        """The size of a unit that is just clipped, or the mean size if that is larger."""
        return float(max(clip ** (1 / exponent), self.total / self.units.sum()))

    def clipping_error(self, exponent: float, clip: float) -> tuple[float, float]:
        """Scaled back up, a clipped table counts light units too much and heavy ones too little.

        Their own habits then add a variance to a cell for each record in it, and what sets the heavy apart from the
        light as a class adds a relative error.
        """
        error = self._weights(exponent, clip) / self.share_kept(exponent, clip) - 1
        moved = float(self.units @ (np.abs(error) * self.size)) / self.total / 2
        return float(self.units @ (error * self.size**exponent) ** 2) / self.total, _CLASS_DIFFERENCE * moved

    def habit_dispersion(self) -> float:
        """`clipping_error`'s variance for a table that tells next to nothing of units' own habits."""
        return self.clipping_error(0.65, 1.0)[0]

    def signal(self, exponent: float) -> float:
        """The total of a table in which each unit is scaled to length 1."""
        return float(self.units @ self.size ** (1 - exponent))

    def log_size_scale(self) -> tuple[float, float]:
        """The log of a large unit's size, and the number of units when each counts by its log size up to that."""
        scale = max(float(np.log(self.units @ self.size**2 / self.total)), np.log(2))
        return scale, max(float(self.units @ np.minimum(np.log(self.size) / scale, 1)), 1.0)

    def _weights(self, exponent: float, clip: float) -> Floats:
        return np.minimum(clip / self.size**exponent, 1)
