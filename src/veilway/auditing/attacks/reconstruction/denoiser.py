"""A learned denoiser: boosted trees that correct the smoother, trained on the attacker's own trips under the method."""

import numpy as np

from veilway.arrays import Floats
from veilway.auditing.attacks.reconstruction.smoother import motion_of, smoothed
from veilway.auditing.attacks.reconstruction.task import (
    NoisyTracks,
    ShadowTrainingSet,
    outcome_of,
    shadow_training_set,
    task_of,
)
from veilway.auditing.attacks.reconstruction.trip_ends import likeliest
from veilway.auditing.evidence import Evidence
from veilway.auditing.outcome import Outcome
from veilway.auditing.sampling import sample_indices
from veilway.motion.cells import cell_keys
from veilway.motion.kalman import MotionModel
from veilway.tables import Points

_LAGS_S = (-300, -120, -45, 45, 120, 300)
_TRAINING_ROWS = 60_000
_TREES = 120
_MOST_DEVIATIONS = 2.5  # clipping the targets keeps a few wild misses from steering the trees
_NEIGHBOURS = 48


def attack(evidence: Evidence[Points]) -> Outcome:
    task, shadow = task_of(evidence), shadow_training_set(evidence)
    guess, deviation_m = denoised(task.seen, shadow, motion_of(evidence), evidence.rng)
    quiet_guess = guess[task.seen.ends]
    for side, (ends, usual) in enumerate(zip(task.seen.ends, shadow.truth[shadow.seen.ends], strict=True)):
        quiet_guess[side] = _at_usual_places(guess[ends], deviation_m[ends], usual[shadow.is_quiet[side]])
        guess[ends] = _at_usual_places(guess[ends], deviation_m[ends], usual)
    return outcome_of(task, guess, evidence.rng, quiet_guess)


def denoised(
    seen: NoisyTracks, shadow: ShadowTrainingSet, motion: MotionModel, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each fix's position, and the smoother's deviation there."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    rough, deviation_m, features = _features(shadow.seen, motion)
    rows = sample_indices(len(rough), _TRAINING_ROWS, rng)
    missed = np.clip((shadow.truth - rough) / deviation_m[:, None], -_MOST_DEVIATIONS, _MOST_DEVIATIONS)[rows]
    guess, deviation_m, asked = _features(seen, motion)

    def correction(axis: int) -> Floats:
        trees = HistGradientBoostingRegressor(
            max_iter=_TREES,
            learning_rate=0.12,
            min_samples_leaf=150,
            max_bins=127,
            early_stopping=False,
            random_state=0,
        )
        with threadpool_limits(1, "openmp"):  # OpenMP's threads wait for each other, which a busy machine makes slow
            return np.asarray(trees.fit(features[rows], missed[:, axis]).predict(asked))

    return guess + np.column_stack([correction(0), correction(1)]) * deviation_m[:, None], deviation_m


def _features(seen: NoisyTracks, motion: MotionModel) -> tuple[Floats, Floats, Floats]:
    """The smoother's answer and deviation, and what else is known of each fix, in units of that deviation."""
    rough, deviation_m = smoothed(seen, motion)
    deviation_m = seen.with_shift(deviation_m)
    rivals = [smoothed(seen, motion._replace(speed_ms=motion.speed_ms * factor))[0] for factor in (0.3, 3.0)]
    around = [seen.at(rough, seen.trip, seen.time_s + lag_s) for lag_s in _LAGS_S]
    shifts = [(xy - rough) / deviation_m[:, None] for xy in (seen.xy, *rivals, *around)]
    left_s = seen.duration_s[seen.trip] - seen.time_s
    return rough, deviation_m, np.column_stack([rough, deviation_m, seen.time_s, left_s, *shifts]).astype(np.float32)


def _at_usual_places(guess: Floats, deviation_m: Floats, usual: Floats) -> Floats:
    """Trips start and end where others did. Each guess moves to the likeliest such place nearby, if there is one."""
    from scipy.spatial import KDTree

    if len(usual) == 0:
        return guess
    # Known ends are pooled on a grid, so that one busy place cannot fill all of a guess's neighbours.
    cell_m = max(float(np.median(deviation_m)) / 2.5, 25.0)
    _, place, count = np.unique(cell_keys(usual[:, 0], usual[:, 1], cell_m), return_inverse=True, return_counts=True)
    places = np.stack([np.bincount(place, axis) / count for axis in usual.T], axis=1)
    apart_m, near = KDTree(places).query(guess, range(1, min(_NEIGHBOURS, len(places)) + 1))
    weights = count[near] * np.exp(-0.5 * (apart_m / deviation_m[:, None]) ** 2)
    return likeliest(np.concatenate([guess[:, None], places[near]], axis=1), np.c_[np.full(len(guess), 0.3), weights])
