"""Structured priors: what a cell is expected to hold, from a simpler model and from the cells around it.

Each cell's prior is made without its own noisy value, as in Besag's auto-models, so the noisy table itself can show
which neighbourhoods predict well, and how far to trust them.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import lsq_linear
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import ndtri

from veilway.arrays import Floats, Ints
from veilway.estimation.fitting import with_margins
from veilway.estimation.posterior import Estimate, posterior
from veilway.estimation.shrinkage import shrink
from veilway.estimation.survey import Measurement


class Neighbours:
    """An axis that keeps its kernels, for a table that is denoised again and again."""

    def __init__(self, coordinates: Floats) -> None:
        self.size, self.kernel = len(coordinates), cache(partial(kernel, coordinates))


# Where the rows along one axis of a table lie, such as zones' centres. None for categories, which have no neighbours.
Axis: TypeAlias = Floats | Neighbours | None
_ALL = "all"

_RIDGE = 25.0  # the prior precision of a feature's slope
_FOLDS, _MOST_FACTORS, _WIDEST_FACTORED = 4, 10, 400
_NEIGHBOURHOODS = ((2, 8), (8, 32))  # the neighbour that sets a kernel's width, and the most that it reaches


def denoise(measured: Measurement, base: Floats, axes: Sequence[Axis], *, mirrored: bool = False) -> Estimate:
    """Counts shrunk towards `base`, once that is bent to follow the cells' neighbours.

    With `mirrored`, the first two axes are alike, and the reverse of a pair is a neighbour too.
    """
    return posterior(measured.values, measured.sigma, neighbour_prior(measured, base, axes, mirrored=mirrored))


def scaled_to(measured: Measurement, base: Floats) -> Floats:
    """A base whose total is not known, scaled to the noisy table. Its fuller cells have more say."""
    say = np.sqrt(base)
    seen = max(np.sum(say * measured.values), measured.sigma * np.linalg.norm(say))
    return np.asarray(base * seen / np.sum(say * base))


def neighbour_prior(measured: Measurement, base: Floats, axes: Sequence[Axis], *, mirrored: bool = False) -> Floats:
    noisy, sigma = measured.values, measured.sigma
    scatter = _relative_variance(noisy, sigma, base)
    weight = base / (sigma**2 + base + scatter * base**2)
    sums = np.stack([weight * noisy, weight * base], axis=-1)
    pools = [_pooled(sums, kernels) - sums for kernels in _neighbourhoods(axes, base.shape)]
    if mirrored:
        pools.append(sums.swapaxes(0, 1) * (1 - np.eye(len(base))).reshape(base.shape[:2] + (1,) * (base.ndim - 1)))
    features = [np.ones(base.size), np.log(base.ravel() / base.mean() + 1e-3) / 8]
    for pool in pools:
        seen, precision = pool[..., 0].ravel(), np.maximum(pool[..., 1].ravel(), 1e-9)
        features.append(np.log(shrink(seen / precision, precision**-0.5, 1.0, 1 / scatter)))
    if base.ndim > 1 and min(len(base), base[0].size) >= 2 * _FOLDS and base[0].size <= _WIDEST_FACTORED:
        for axis in range(1 + mirrored):
            rows, expected = (table.swapaxes(0, axis).reshape(len(base), -1) for table in (noisy, base))
            features.append(_low_rank(rows, expected, sigma, scatter).reshape(base.shape).swapaxes(0, axis).ravel())
    return log_linear_prior(measured.reshape(-1), base.ravel(), np.array(features), free=2).reshape(base.shape)


def copula_prior(measured: Measurement, rows: Floats, columns: Floats) -> Floats:
    """For a table of two ordered axes with known margins, the Gaussian copula that fits best."""
    first, second = (ndtri(np.clip(mid_ranks(margin), 1e-6, 1 - 1e-6)) for margin in (rows, columns))
    tables = (
        with_margins(np.outer(rows, columns) * np.exp(-slope / 2 * (first[:, None] - second) ** 2), rows, columns)
        for slope in (0, 0.2, 0.5, 1, 1.5, 2.2, 3.2, 5, 8, 12)
    )
    return np.asarray(
        min(tables, key=lambda table: np.square(table - measured.values).sum())
        + 1e-3 * np.outer(rows, columns) / rows.sum()
    )


def line(positions: Ints | int) -> Floats:
    """An axis along one line: at these positions, or at so many equal steps."""
    return np.asarray(np.arange(positions) if isinstance(positions, int) else positions, dtype=float)[:, None]


def mid_ranks(weights: Floats) -> Floats:
    """For each bin along the last axis, the share that lies before its middle."""
    return np.asarray((np.cumsum(weights, axis=-1) - weights / 2) / (weights.sum(axis=-1, keepdims=True) + 1e-300))


def kernel(coordinates: Floats, width: int = 2, reach: int = 8) -> Any:
    """A sparse Gaussian kernel with 1 on its diagonal, as wide at each point as its `width`-th neighbour is far."""
    count = len(coordinates)
    distance, neighbour = KDTree(coordinates).query(coordinates, np.arange(min(reach + 1, count)) + 1)
    neighbour[:, 0] = np.arange(count)  # also among points that coincide
    weights = np.exp(-((distance / np.maximum(distance[:, [min(width, count - 1)]], 1e-12)) ** 2))
    weights[:, 1:] *= neighbour[:, 1:] != neighbour[:, :1]
    return csr_array((weights.ravel(), neighbour.ravel(), np.arange(count + 1) * weights.shape[1]), (count, count))


def along(matrix: Any, table: Floats, axis: int) -> Floats:
    """A matrix applied to one axis of a table."""
    moved = np.moveaxis(table, axis, 0)
    return np.asarray(np.moveaxis((matrix @ moved.reshape(len(moved), -1)).reshape(-1, *moved.shape[1:]), 0, axis))


def _neighbourhoods(axes: Sequence[Axis], shape: tuple[int, ...]) -> Iterator[dict[int, Any]]:
    """Near and wide kernels over every set of ordered axes, and each whole axis."""
    known = [Neighbours(axis) if isinstance(axis, np.ndarray) else axis for axis in axes]
    ordered = {index: axis for index, axis in enumerate(known) if axis is not None}
    for width, reach in _NEIGHBOURHOODS:
        kernels = {index: axis.kernel(width, reach) for index, axis in ordered.items() if axis.size > width}
        for count in range(1, len(kernels) + 1):
            yield from ({index: kernels[index] for index in chosen} for chosen in combinations(kernels, count))
    if len(shape) > 1:
        yield from ({index: _ALL} for index, length in enumerate(shape) if length > 1)


def _pooled(sums: Floats, kernels: dict[int, Any]) -> Floats:
    for axis, matrix in kernels.items():
        sums = sums.sum(axis, keepdims=True) if matrix is _ALL else along(matrix, sums, axis)
    return sums


def _low_rank(noisy: Floats, base: Floats, sigma: float, scatter: float) -> Floats:
    """Each cell's log ratio to the base, predicted from the rest of its row by factor analysis of the other rows.

    The most negative eigenvalue of the covariance shows how large noise makes one, and so which factors are real.
    """
    base = base + 1e-9 * sigma
    residual, noise = noisy / base - 1, (sigma / base) ** 2
    weight, precision = 1 / (noise + 1 / base + scatter), 1 / (noise + 1 / base + scatter / 3)
    scale, predicted = np.sqrt(weight.mean(axis=0)), np.zeros(base.shape)
    for fold in range(_FOLDS):
        own = np.arange(len(base)) % _FOLDS == fold
        seen, weights = (weight * residual)[~own], weight[~own]
        covariance = (seen.T @ seen - np.diag((weights**2 * noise[~own]).sum(axis=0))) / (weights.T @ weights + 1e-300)
        values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
        strength = np.maximum(values[-_MOST_FACTORS:] + min(values[0], 0), 0)
        factors = vectors[:, -_MOST_FACTORS:] * np.sqrt(strength) / scale[:, None]
        weighted = precision[own][:, :, None] * factors
        gain = weighted @ np.linalg.inv(factors.T @ weighted + np.eye(factors.shape[1]))
        leverage = (gain * factors).sum(axis=2)
        fitted = (residual[own][:, None] @ gain)[:, 0] @ factors.T
        predicted[own] = (fitted - leverage * residual[own]) / np.maximum(1 - leverage, 1e-3)
    return np.log(shrink(1 + predicted, 0.25, 1.0, 1.0))


def _relative_variance(noisy: Floats, sigma: float, base: Floats) -> float:
    """How far true counts lie from the base, as a squared coefficient of variation, by weighted moments."""
    weight = 1 / (sigma**2 + base + base**2) ** 2 * base**2
    excess = np.sum(weight * ((noisy - base) ** 2 - sigma**2)) / max(np.sum(weight * base**2), 1e-300)
    return float(np.clip(excess, 0.03, 4))


def log_linear_prior(measured: Measurement, base: Floats, features: Floats, *, free: int | None = None) -> Floats:
    """The base times a log-linear function of the features, by ridge-penalised Gauss-Newton steps.

    The first row of `features` is the intercept's ones. The others are scaled so that slopes are mostly below 1/2.
    With `free`, only the first so many slopes may be negative.
    """
    noisy, sigma = measured.values, measured.sigma
    scatter = _relative_variance(noisy, sigma, base)
    slopes, prior, ridge = np.zeros(len(features)), base, np.r_[1.0, np.full(len(features) - 1, _RIDGE)]
    for _ in range(6):
        weight = prior / (sigma**2 + prior + scatter * prior**2)
        information = (features * (weight * prior)) @ features.T + np.diag(ridge)
        root = np.linalg.cholesky(information)
        pull = np.linalg.solve(root, features @ (weight * (noisy - prior)) - ridge * slopes)
        least = np.where(np.arange(len(slopes)) < (free or len(slopes)), -np.inf, -slopes)
        step = lsq_linear(root.T, pull, (least, np.inf), method="bvls").x
        slopes += step / max(np.abs(step).max() / 0.5, 1)
        prior = base * np.exp(np.clip(slopes @ features, -8, 8))
        scatter = _relative_variance(noisy, sigma, prior)
    return prior
