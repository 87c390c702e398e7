"""A Kalman smoother: a vehicle's velocity changes slowly, and independent noise does not."""

from dataclasses import replace

import numpy as np

from veilway.arrays import Floats
from veilway.auditing.attacks.reconstruction.task import (
    LAPLACE_VARIANCE,
    NoisyTracks,
    ShadowTrainingSet,
    outcome_of,
    shadow_training_set,
    task_of,
)
from veilway.auditing.evidence import Evidence
from veilway.auditing.outcome import Outcome
from veilway.motion.kalman import MotionModel, kalman_smooth
from veilway.tables import Points

_REWEIGHTINGS = 3
_FITTED_ROWS = 20_000
_TOWN_TRAFFIC = MotionModel(speed_ms=6.0, memory_s=100.0)


def attack(evidence: Evidence[Points]) -> Outcome:
    task = task_of(evidence)
    return outcome_of(task, smoothed(task.seen, motion_of(evidence))[0], evidence.rng)


def motion_of(evidence: Evidence[Points]) -> MotionModel:
    if evidence.background is None:
        return _TOWN_TRAFFIC
    return evidence.remembered("motion", lambda: _fitted(shadow_training_set(evidence)))


def _fitted(shadow: ShadowTrainingSet) -> MotionModel:
    """The motion under which the smoother errs least on the attacker's own trips."""
    seen = shadow.seen
    trips = np.searchsorted(seen.first, _FITTED_ROWS)
    rows = seen.offsets[trips]
    columns = {name: getattr(seen, name)[:rows] for name in ("x", "y", "time_s", "noise_m")}
    few = replace(seen, offsets=seen.offsets[: trips + 1], shift_m=seen.shift_m[:trips], **columns)
    choices = [
        MotionModel(speed, memory) for speed in np.geomspace(1.5, 24, 9) for memory in (30.0, 100.0, 300.0, 1000.0)
    ]
    return min(choices, key=lambda each: np.linalg.norm(smoothed(few, each)[0] - shadow.truth[:rows], axis=1).mean())


def smoothed(seen: NoisyTracks, motion: MotionModel) -> tuple[Floats, Floats]:
    """Each fix's likely position, and its standard deviation along an axis if the trip were not shifted.

    Laplace noise is a mixture of Gaussians. Reweighting by residual uses that, and trusts a far-flung fix less.
    """
    path, variance, _ = kalman_smooth(seen, LAPLACE_VARIANCE * seen.noise_m**2, motion)
    for _ in range(_REWEIGHTINGS):
        residual_m = np.sqrt((seen.x - path.x) ** 2 + (seen.y - path.y) ** 2 + variance)
        path, variance, _ = kalman_smooth(seen, residual_m * seen.noise_m / 2, motion)
    return path.xy, np.sqrt(variance)
