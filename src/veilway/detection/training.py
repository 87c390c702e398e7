"""Training: simulate anomalies, protect them afresh, measure them, and learn.

The trips are split into folds before anything is simulated. Anomalies borrow from their own fold alone, and each is
measured against a history of the other folds, so no example meets a piece of itself. The classifier is never fitted to
the first fold, which stops its training and sets the calibration and the threshold.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from veilway.arrays import Bools, Floats, Ints
from veilway.detection.calibration import Calibration, balancing_weights
from veilway.detection.classifier import METHODS, Examples
from veilway.detection.denoising import GPS_ERROR_M, NoiseEstimator, without_spikes
from veilway.detection.detector import Detector, FeatureExtractor, log_step_quantiles
from veilway.detection.distances import MOST_HUBS, Hubs
from veilway.detection.eligibility import LEAST_FIXES, LEAST_SECONDS, check_on_map, is_long_enough
from veilway.detection.examples import LabelledTrips, rounds_for, simulated_batches
from veilway.detection.features import TrafficModel, TripFeatures
from veilway.detection.generators.pool import TripPool
from veilway.detection.intervals import Intervals, log_quantities
from veilway.detection.protection import NONE, UNPROTECTED, Protection
from veilway.detection.scoring import USUAL_MEASURES, score
from veilway.detection.simulation import ANOMALIES, NORMAL, none_made
from veilway.detection.speeds import UsualSpeeds
from veilway.errors import TooLittleDataError
from veilway.geo import Plane
from veilway.motion.tracks import Tracks
from veilway.progress import log, track
from veilway.roads.network import Network
from veilway.tables import Points

LEAST_TRIPS = 50
MOST_TRIPS = 40_000  # beyond either, a random sample is used
MOST_ROWS = 3_000_000
_TRIPS_A_FOLD = 500  # smaller folds hold too few trips that cross, for splicing
_LEAST_INTERVAL_S = 5.0
_MOST_LABELLED_WEIGHT = 20.0
_VARIED_WEIGHT = 0.1
_INTERVAL_EXAMPLES = 2500


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    method: str = "boosted"
    generators: tuple[str, ...]
    protection: Protection = UNPROTECTED
    false_alarm_rate: float = 0.01
    examples: int | None = None  # by default, as many as the method can use
    hubs: int = MOST_HUBS
    device: str = "cpu"


@dataclass(frozen=True, eq=False)
class Training:
    detector: Detector
    trips: int  # real ones used
    labelled: int  # anomalies among them
    held_out_scores: Floats
    held_out_kinds: Ints


def train(
    trips: Points,
    settings: TrainingSettings,
    *,
    kinds: Ints | None = None,
    roads: Network | None = None,
    seed: int | None = None,
) -> Training:
    """A detector from unprotected trips. Those that `kinds` calls anomalies are examples; the rest are history."""
    rng, classifier_type = np.random.default_rng(seed), METHODS[settings.method]
    trips, kinds, spare = _usable(trips, np.full(trips.n_trajectories, NORMAL) if kinds is None else kinds, rng)
    normal = trips.keep_trajectories(kinds == NORMAL)
    if roads is not None:
        check_on_map(normal, roads)
    geometry = _SharedGeometry(normal, roads, settings.hubs)

    def protected(plain: Points) -> tuple[Points, Floats]:
        return settings.protection.applied(plain, roads, rng)

    def summarise(measured: TripFeatures) -> tuple[Floats, Floats]:
        return classifier_type.inputs(measured), np.array([measured.features[name] for name in USUAL_MEASURES])

    sample, radii_m = protected(normal)
    noisy = Tracks.of(sample, geometry.plane)
    noise_estimator = NoiseEstimator.fixed(settings.protection.least_m)
    if settings.protection.is_fleet:
        noise_estimator = NoiseEstimator.learn(noisy.coarsened(geometry.interval_s), radii_m)

    folds = int(np.clip(normal.n_trajectories // _TRIPS_A_FOLD, 3, 5))
    fold_of = np.empty(len(kinds), dtype=np.int64)
    fold_of[np.lexsort((rng.random(len(kinds)), kinds))] = np.arange(len(kinds)) % folds
    rounds = rounds_for(normal, settings.examples or classifier_type.EXAMPLES)
    all_inputs, usual, notes = [], [], []
    pairs: list[tuple[Floats, Floats]] = []  # for the intervals: one fold fits them, and another calibrates
    for fold in track(range(folds), "Simulating anomalies"):
        extractor = geometry.extractor(normal.keep_trajectories(fold_of[kinds == NORMAL] != fold), noise_estimator)
        own = fold_of == fold
        for batch in _batches(trips.keep_trajectories(own), kinds[own], geometry, settings, rounds, rng):
            for inputs, measures in extractor.map_features(protected(batch.trips)[0], summarise):
                all_inputs.append(inputs)
                usual.append(measures)
            if settings.protection.method != NONE and len(pairs) == fold < 2:
                pairs.append(_before_and_after(batch, extractor, protected, rng))
            notes.append(
                np.column_stack(np.broadcast_arrays(batch.kinds, fold == 0, batch.is_varied, batch.is_labelled))
            )

    examples, is_typical = _examples(np.vstack(all_inputs), np.vstack(notes), normal.n_trajectories)
    classifier = classifier_type.fit(examples, seed=int(rng.integers(2**31)), device=settings.device)
    checks = examples.held_out & is_typical
    log_odds = classifier.log_odds(examples.inputs[checks])
    calibration = Calibration.fit(log_odds, examples.kinds[checks])
    percentiles = np.percentile(np.hstack(usual)[:, is_typical & (examples.kinds == NORMAL)], np.arange(101), axis=1)
    detector = Detector(
        method=settings.method,
        generators=settings.generators,
        protection=settings.protection,
        false_alarm_rate=settings.false_alarm_rate,
        extractor=geometry.extractor(normal, noise_estimator),
        classifier=classifier,
        calibration=calibration,
        usual=dict(zip(USUAL_MEASURES, percentiles.T, strict=True)),
        step_quantiles=np.array([log_step_quantiles(Tracks.of(normal, geometry.plane)), log_step_quantiles(noisy)]),
        intervals=Intervals.fit(*pairs) if pairs else None,
        roads=roads,
    )
    if spare.n_trajectories:
        log.info(f"Setting the threshold on {spare.n_trajectories:,} more of them.")
        detector = calibrated_on(detector, protected(spare)[0], beside=calibration.normal_scores)
    labelled = int((kinds != NORMAL).sum())
    return Training(detector, len(kinds), labelled, calibration.scores(log_odds)[0], examples.kinds[checks])


def calibrated_on(detector: Detector, ordinary: Points, *, beside: Floats | tuple[()] = ()) -> Detector:
    """The detector with its threshold set on protected normal trips, and on the scores `beside` theirs."""
    scores = np.sort(np.concatenate([beside, score(detector, ordinary)["score"].drop_nulls()]))
    if len(scores) == 0:
        raise TooLittleDataError(
            "No trip of --calibrate can be scored: all are labelled anomalies, too short, or outside the training "
            "trips' area. Give ordinary trips of the same city."
        )
    return replace(detector, calibration=replace(detector.calibration, normal_scores=scores))


class _SharedGeometry:
    """What all folds share, none of which says how any one trip was driven."""

    def __init__(self, trips: Points, roads: Network | None, most_hubs: int) -> None:
        self.plane = Plane.around(trips.lat, trips.lon)
        self.pool = TripPool(trips, self.plane, roads)
        self.interval_s = max(float(np.median(Tracks.of(trips, self.plane).interval_s)), _LEAST_INTERVAL_S)
        self.hubs = Hubs.covering(self._tracks(trips), most=most_hubs)
        self.road_excess_m = None if roads is None else self.hubs.road_excess_m(roads, self.plane)

    def extractor(self, history: Points, noise_estimator: NoiseEstimator) -> FeatureExtractor:
        tracks = self._tracks(history)
        speeds = UsualSpeeds.learn(tracks)
        excess_m, pace_s_m = self.hubs.driven(tracks, speeds)
        if self.road_excess_m is not None:
            excess_m = np.where(np.isnan(self.road_excess_m), excess_m, self.road_excess_m)
        return FeatureExtractor(
            self.plane,
            self.interval_s,
            noise_estimator,
            TrafficModel(self.hubs, speeds, self.pool.limits, excess_m, pace_s_m),
        )

    def _tracks(self, trips: Points) -> Tracks:
        tracks = Tracks.of(trips, self.plane).coarsened(self.interval_s)
        return without_spikes(tracks, np.full(len(tracks), GPS_ERROR_M))


def _batches(
    trips: Points,
    kinds: Ints,
    geometry: _SharedGeometry,
    settings: TrainingSettings,
    rounds: int,
    rng: np.random.Generator,
) -> Iterator[LabelledTrips]:
    is_noisy = settings.protection.method != NONE
    pool = TripPool(trips.keep_trajectories(kinds == NORMAL), geometry.plane, geometry.pool.roads, whole=geometry.pool)
    yield from simulated_batches(pool, settings.generators, rounds=rounds, gets_noise=is_noisy, rng=rng)
    if (known := kinds != NORMAL).any():
        yield from [LabelledTrips(trips.keep_trajectories(known), kinds[known], is_labelled=True)] * (
            rounds if is_noisy else 1
        )


def _before_and_after(
    batch: LabelledTrips,
    extractor: FeatureExtractor,
    protected: Callable[[Points], tuple[Points, Floats]],
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Some examples' features after the protection, and their `log_quantities` before it."""
    some = np.sort(rng.permutation(len(batch.kinds))[:_INTERVAL_EXAMPLES])
    trips = batch.trips.take(some)
    parts = replace(extractor, noise_estimator=NoiseEstimator.fixed(0.0)).map_features(trips, attrgetter("features"))
    true = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    usual_pace = float(np.median(true["over_usual"][batch.kinds[some] == NORMAL]))
    return np.vstack(extractor.map_features(protected(trips)[0], attrgetter("matrix"))), log_quantities(
        true, usual_pace
    )


def _examples(inputs: Floats, notes: Ints, real_trips: int) -> tuple[Examples, Bools]:
    """Weighted examples, and which of them are like the fleet's own trips."""
    kinds, (held_out, is_varied, is_labelled) = notes[:, 0], notes[:, 1:].T.astype(bool)
    weights = np.ones(len(kinds))
    for kind in ANOMALIES:
        of_kind = kinds == kind
        if not ((of_kind & held_out & ~is_varied).any() and (of_kind & ~held_out).any()):
            raise none_made(kind, real_trips)
        if (known := of_kind & is_labelled).any():  # together they count as much as the simulated, up to a limit each
            weights[known] = np.clip((of_kind & ~known).sum() / known.sum(), 1, _MOST_LABELLED_WEIGHT)
    # Variations weigh the same in every kind, or few fixes and long gaps would become evidence again.
    share = _VARIED_WEIGHT * is_varied.any()
    for rows, total in ((is_varied, share), (~is_varied, 1 - share)):
        weights[rows] = total * len(kinds) * balancing_weights(kinds[rows], weights[rows]) / max(rows.sum(), 1)
    return Examples(inputs, kinds, weights, held_out), ~is_varied


def _usable(trips: Points, kinds: Ints, rng: np.random.Generator) -> tuple[Points, Ints, Points]:
    """The trips to learn from, their kinds, and some of the ordinary trips that are left over."""
    keep = is_long_enough(trips)
    if (count := int((keep & (kinds == NORMAL)).sum())) < LEAST_TRIPS:
        raise TooLittleDataError(
            f"Training needs at least {LEAST_TRIPS} ordinary trips of {LEAST_FIXES} fixes and {LEAST_SECONDS} seconds "
            f"or more, and the input has {count}. Give more trips: a few thousand do well."
        )
    if not keep.all():
        log.info(f"Left out {(~keep).sum():,} trips that are too short to judge.")
    share = max(min(MOST_TRIPS / count, MOST_ROWS / trips.sizes[keep].sum()), LEAST_TRIPS / count)
    left_out = rng.permutation(np.flatnonzero(keep & (kinds == NORMAL)))[round(share * count) :]
    if len(left_out):
        keep[left_out] = False
        log.info(f"Training on a random {count - len(left_out):,} of {count:,} ordinary trips.")
    trips = replace(trips, extra={})
    return trips.keep_trajectories(keep), kinds[keep], trips.take(np.sort(left_out[: round(share * count)]))
