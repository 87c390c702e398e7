"""Averaging: a person's many trips from one place scatter around it, and the middle of the scatter is the place."""

from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from veilway.auditing.attacks.reconstruction.smoother import motion_of, smoothed
from veilway.auditing.attacks.reconstruction.task import outcome_of, task_of
from veilway.auditing.evidence import Evidence
from veilway.auditing.outcome import Outcome
from veilway.tables import Points

_WINDOW_RADII = 1.5
_FEWEST_VISITS = 4
_SHIFTS = 12
_MEAN_MISS = (np.pi / 2) ** 0.5  # of a two-dimensional Gaussian, in deviations along an axis


def attack(evidence: Evidence[Points]) -> Outcome:
    task = task_of(evidence)
    guess, deviation_m = smoothed(task.seen, motion_of(evidence))
    # Released ends are averaged, not the smoothed ones, which on one commute all lean the same way. Where the ends
    # were not read, the smoother's are all there is: they scatter around a place that is left in many directions.
    is_read = np.isfinite(task.seen.noise_m)
    seen, spread_m = (
        np.where(is_read[:, None], task.seen.xy, guess),
        np.where(is_read, task.seen.whole_noise_m, task.seen.with_shift(deviation_m) * _MEAN_MISS),
    )
    for first, stop in pairwise(task.released.user_offsets):
        rows = np.unique(task.seen.ends[:, first:stop])
        ends, noise_m = seen[rows], spread_m[rows]
        places = ends
        for _ in range(_SHIFTS):  # mean shift: each end climbs to the densest spot nearby
            apart = cdist(places, ends) / noise_m
            weights = np.exp(-0.5 * (apart / _WINDOW_RADII) ** 2) / np.hypot(apart, 0.3) / noise_m**2
            places = weights @ ends / weights.sum(axis=1, keepdims=True)
        repeated = np.sum(apart < _WINDOW_RADII, axis=1) >= _FEWEST_VISITS
        guess[rows[repeated]] = places[repeated]
    return outcome_of(task, guess, evidence.rng)
