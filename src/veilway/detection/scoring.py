"""Scoring: a pure function of a detector and a batch of trips, in which no trip affects another's result."""

import numpy as np
import polars as pl

from veilway.arrays import Floats
from veilway.detection.detector import Detector
from veilway.detection.eligibility import LEAST_FIXES, LEAST_SECONDS, is_long_enough
from veilway.detection.features import TripFeatures
from veilway.detection.intervals import QUANTITIES
from veilway.detection.reasons import REASON_MEASURES, km, reason
from veilway.detection.simulation import KINDS, NORMAL
from veilway.engine.batches import Batches, whole
from veilway.tables import Points

TOO_SHORT, OUTSIDE_AREA = "too_short", "outside_area"
SCORE_COLUMNS = ("trajectory", "score", "flagged", "kind", "reason")
USUAL_MEASURES = ("over_usual", "over_straight", "speed_ms")

_MEASURES = tuple(dict.fromkeys([*USUAL_MEASURES, "noise_m", *REASON_MEASURES]))
_MARGIN_M = 2000.0
_LONG_SHIFT = 4  # times the mean; 3 in 1,000 are longer


def score(detector: Detector, trips: Points, *, false_alarm_rate: float | None = None) -> pl.DataFrame:
    """`SCORE_COLUMNS` and `rule`, the plain rule's score, for each trip in order. One not judged has no scores."""
    measures = _measure(detector, trips)
    threshold = detector.calibration.threshold(false_alarm_rate or detector.false_alarm_rate)
    is_short, remoteness_m = ~pl.col("is_long_enough"), pl.col("remoteness_m")
    moved_m = (2 + _LONG_SHIFT * detector.protection.shift_radii) * pl.col("noise_m")
    is_outside = remoteness_m > _MARGIN_M + detector.extractor.city.hubs.cell_m + moved_m
    is_judged = ~(is_short | is_outside)
    flagged = is_judged & (pl.col("score") > threshold)
    kind = pl.when(flagged).then("anomaly").otherwise(NORMAL)
    short = f"too short to judge: it needs {LEAST_FIXES} fixes and {LEAST_SECONDS} seconds"
    outside = pl.format("outside the model's area: it goes {} km from where any training trip did", km(remoteness_m))
    return measures.select(
        "trajectory",
        # The last digits of a matrix product depend on the batch's size and on the number of threads.
        score=pl.when(is_judged).then("score").round(9),
        flagged=flagged,
        kind=pl.when(is_short)
        .then(pl.lit(TOO_SHORT))
        .when(is_outside)
        .then(pl.lit(OUTSIDE_AREA))
        .otherwise(kind.replace_strict(dict(enumerate(KINDS)), return_dtype=pl.String)),
        reason=pl.when(is_short).then(pl.lit(short)).when(is_outside).then(outside).otherwise(reason(detector, kind)),
        rule=pl.when(is_judged).then("rule"),
    )


def most_suspicious(trips: Batches[Points], scores: Batches[pl.DataFrame], top: int) -> tuple[Points, pl.DataFrame]:
    """The trips that score highest, and their scores, highest first."""

    def highest(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.drop_nulls("score").sort("score", descending=True, maintain_order=True).head(top)

    ranked = highest(pl.concat(scores.collect(highest)))
    ids = ranked["trajectory"]
    shown = whole(
        trips.map(lambda batch: batch.keep_trajectories(batch.trajectory_ids.is_in(ids.implode()).to_numpy()))
    )
    order = np.array([shown.trajectory_ids.index_of(name) for name in ids], dtype=np.int64)
    return shown.unlinked().take(order), ranked


def _measure(detector: Detector, trips: Points) -> pl.DataFrame:
    def summarise(measured: TripFeatures) -> Floats:
        log_odds = detector.classifier.log_odds(detector.classifier.inputs(measured))
        bounds = () if detector.intervals is None else detector.intervals.around(measured.matrix)
        measures = (measured.features[name] for name in _MEASURES)
        return np.column_stack([log_odds, measured.remoteness_m, *measures, *bounds])

    ends = () if detector.intervals is None else ("low", "high")
    names = ("remoteness_m", *_MEASURES, *(f"{name}_{end}" for end in ends for name in QUANTITIES))
    table = np.vstack([np.empty((0, 2 + len(names))), *detector.extractor.map_features(trips, summarise)])
    measures = dict(zip(names, table[:, 2:].T, strict=True))
    scores, anomaly = detector.calibration.scores(table[:, :2])
    rule = np.maximum(*(_rank(measures[name], detector.usual[name]) for name in ("over_straight", "speed_ms")))
    verdicts = {"score": scores, "anomaly": anomaly, "rule": rule, "is_long_enough": is_long_enough(trips)}
    return pl.DataFrame({"trajectory": trips.trajectory_ids, **measures, **verdicts})


def _rank(values: Floats, percentiles: Floats) -> Floats:
    """The percentile among normal trips, which goes on rising past the 99th so that extreme trips do not tie."""
    beyond = np.maximum(values / max(percentiles[99], 1e-9) - 1, 0)
    return np.asarray(np.interp(values, percentiles[:100], np.arange(100)) + beyond)
