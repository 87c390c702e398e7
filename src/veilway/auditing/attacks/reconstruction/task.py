"""What the reconstruction attacks share: the trips to recover, trips to learn from, and the scoring."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl

from veilway.arrays import Bools, Floats, Ints
from veilway.auditing.attacks.reconstruction.trip_ends import RECOVERED_M, is_busy
from veilway.auditing.evidence import Evidence, MissingEvidence
from veilway.auditing.outcome import Outcome
from veilway.auditing.sampling import sample_indices
from veilway.geo import Plane, distance_m
from veilway.manifest import Manifest, ObfuscationSettings
from veilway.motion.tracks import Tracks
from veilway.obfuscation.method import Method
from veilway.obfuscation.methods import METHODS, method_of, protect
from veilway.privacy.secure import RandomSource
from veilway.tables import Points

MOST_TARGETS = 2000
MOST_SHADOW_TRIPS = 6000
MOST_ROWS = 250_000
LAPLACE_VARIANCE = 0.75  # along an axis, of planar Laplace noise whose mean length is 1
_SHOWN = 6


@dataclass(frozen=True, eq=False)
class NoisyTracks(Tracks):
    """Trips as an attacker who knows the method sees them."""

    noise_m: Floats  # the mean of each fix's own noise; infinite where the method filled it in
    shift_m: Floats  # the mean of the noise that each trip's fixes share

    @classmethod
    def under(cls, method: Method, trips: Points, plane: Plane, radius_m: Floats) -> Self:
        noise_m = method.noise_radii(trips) * radius_m[trips.row_trajectory]
        tracks = Tracks.of(trips, plane)
        columns = {field.name: getattr(tracks, field.name) for field in fields(tracks)}
        return cls(**columns, noise_m=noise_m, shift_m=method.shift_radii * radius_m)

    def with_shift(self, deviation_m: Floats) -> Floats:
        """Each fix's standard deviation along an axis, from what it would be if the trip's shift were known."""
        return np.sqrt(deviation_m**2 + LAPLACE_VARIANCE * self.shift_m[self.trip] ** 2)

    @property
    def whole_noise_m(self) -> Floats:
        """About how far each noised fix is moved on average."""
        return np.hypot(self.noise_m, self.shift_m[self.trip])


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    plane: Plane
    released: Points  # a sample of the release
    seen: NoisyTracks  # the same, in the plane
    radius_m: Floats  # for each of its trips
    # For scoring alone.
    truth: Floats
    is_quiet: Bools  # [start or end, trip]
    person: Ints
    real_ids: pl.Series


@dataclass(frozen=True, eq=False)
class ShadowTrainingSet:
    """The attacker's own trips, before and after the method."""

    seen: NoisyTracks
    truth: Floats
    is_quiet: Bools  # [start or end, trip], as far as the attacker can tell


def task_of(evidence: Evidence[Points]) -> Task:
    return evidence.remembered("reconstruction", lambda: _task(evidence))


def shadow_training_set(evidence: Evidence[Points]) -> ShadowTrainingSet:
    return evidence.remembered("shadow training set", lambda: _shadow_training_set(evidence))


def _shadow_training_set(evidence: Evidence[Points]) -> ShadowTrainingSet:
    task, mechanism, known = task_of(evidence), METHODS[_method(evidence.manifest)], evidence.need_background()
    known = known.take(_sample(known, evidence.rng.permutation(known.n_trajectories), MOST_SHADOW_TRIPS))
    radius_m = evidence.rng.choice(task.radius_m, known.n_trajectories)
    settings = evidence.manifest.obfuscation or ObfuscationSettings(radius_m=None)
    roads = evidence.roads if settings.snapped else None
    noisy = protect(
        known,
        method=_method(evidence.manifest),
        radius_m=radius_m,
        roads=roads,
        route=settings.routed and roads is not None,
        source=RandomSource(evidence.rng.bytes),  # an attacker's practice protects nobody, so it may repeat
    )
    seen = NoisyTracks.under(mechanism, noisy, task.plane, radius_m)
    truth = Tracks.of(known, task.plane).xy
    is_quiet = ~is_busy(truth[seen.ends.ravel()], task.plane, [evidence.need_background()]).reshape(2, -1)
    return ShadowTrainingSet(seen, truth, is_quiet)


def _method(manifest: Manifest) -> str:
    """Trips from another tool, or without a manifest, are taken to have noise on every fix."""
    return str(method_of(manifest)) if manifest.method in METHODS else "laplace"


def _sample(trips: Points, order: Ints, most: int) -> Ints:
    """The first trips in `order`, as many as fit the limits, and at least one. One that can never fit comes last."""
    order = order[np.argsort(trips.sizes[order] > MOST_ROWS, kind="stable")]
    fitting = np.searchsorted(np.cumsum(trips.sizes[order]), MOST_ROWS, side="right")
    return np.sort(order[: np.clip(fitting, 1, most)])


def _task(evidence: Evidence[Points]) -> Task:
    key, mechanism, released = evidence.need_key(), METHODS[_method(evidence.manifest)], evidence.released
    known = np.flatnonzero(key.trajectory >= 0)
    if len(known) == 0:
        raise MissingEvidence("needs a key that matches a released trip to a real one")
    # Whole pseudonyms are sampled, so that averaging has all of a person's trips.
    order = known[np.argsort(evidence.rng.permutation(released.n_users)[released.owner[known]], kind="stable")]
    chosen = _sample(released, order, MOST_TARGETS)
    released, source, person = released.take(chosen), key.trajectory[chosen], key.person[chosen]
    real = replace(evidence.real, owner=np.zeros_like(evidence.real.owner)).take(source)
    plane = Plane.around(released.lat, released.lon)
    seen = NoisyTracks.under(mechanism, released, plane, np.ones(released.n_trajectories))
    truth = _aligned(Tracks.of(real, plane), seen)

    # The attacker is told the radius. Where no manifest gives it, or gives too large a one, it is measured.
    noised = np.isfinite(seen.noise_m)
    moved_m = np.linalg.norm(seen.xy - truth, axis=1)[noised] / seen.whole_noise_m[noised]
    driver = np.unique(person, return_inverse=True)[1]
    row_driver = driver[seen.trip[noised]]
    radius_m = (np.bincount(row_driver, moved_m) / np.bincount(row_driver))[driver]
    stated = evidence.manifest.obfuscation if evidence.manifest.method in METHODS else None
    if stated is not None and stated.radius_m is not None:
        radius_m[:] = min(stated.radius_m, 1.25 * moved_m.mean())
    radius_m = np.clip(radius_m, 1.0, 20_000.0)
    return Task(
        plane=plane,
        released=released,
        seen=replace(seen, noise_m=seen.noise_m * radius_m[seen.trip], shift_m=seen.shift_m * radius_m),
        radius_m=radius_m,
        truth=truth,
        is_quiet=_is_quiet(evidence, plane, truth[seen.ends]),
        person=person,
        real_ids=real.trajectory_ids,
    )


def _is_quiet(evidence: Evidence[Points], plane: Plane, ends: Floats) -> Bools:
    """Where the data names nobody, one person's home cannot be told from a taxi rank, so every end counts as quiet."""
    if not evidence.real.has_users:
        return np.ones(ends.shape[:2], dtype=bool)
    tables = [table for table in (evidence.real, evidence.background) if table is not None and table.has_users]
    return ~is_busy(ends.reshape(-1, 2), plane, tables).reshape(2, -1)


def _aligned(real: Tracks, seen: NoisyTracks) -> Floats:
    """The true position behind each released fix: row for row or, where rows were dropped, by share of the time."""
    share = seen.time_s / np.maximum(seen.duration_s, 1e-6)[seen.trip]
    truth = real.at(real.xy, seen.trip, share * real.duration_s[seen.trip])
    whole = np.diff(real.offsets) == np.diff(seen.offsets)
    truth[whole[seen.trip]] = real.xy[whole[real.trip]]
    return truth


def outcome_of(task: Task, guess: Floats, rng: np.random.Generator, quiet_guess: Floats | None = None) -> Outcome:
    """Score a position for each released fix. The trials are the ends at quiet places, or all where none is.

    `quiet_guess` is [start or end, trip, xy]: guesses that pass over busy places. It counts where it does better.
    The control scores each trip's ends against the guess for another.
    """
    ends, others = task.seen.ends, _strangers(task.person, rng)

    def error_m(guessed: Floats, true: Floats) -> Floats:
        return distance_m(*task.plane.to_degrees(*guessed.T), *task.plane.to_degrees(*true.T)).T

    def found(guessed: Floats) -> Bools:
        return error_m(guessed, task.truth[ends]) <= RECOVERED_M

    judged = task.is_quiet if task.is_quiet.any() else ~task.is_quiet
    aimed = max(
        guess[ends], guess[ends] if quiet_guess is None else quiet_guess, key=lambda one: found(one)[judged].sum()
    )
    errors_m = error_m(guess, task.truth)
    figures = {
        "mean_error_m": errors_m.mean(),
        "mean_end_error_m": errors_m[ends].mean(),
        "ends_found": found(guess[ends]).mean(),
        "quiet_share": task.is_quiet.mean(),
    }
    if task.is_quiet.any():
        figures["quiet_ends_found"] = found(aimed)[task.is_quiet].mean()
    if not task.is_quiet.all():
        figures["busy_ends_found"] = found(guess[ends])[~task.is_quiet].mean()
    lat, lon = task.plane.to_degrees(*guess.T)
    rebuilt = replace(task.released, lat=lat, lon=lon, trajectory_ids=task.real_ids)
    return Outcome(
        person=np.tile(task.person, (2, 1))[judged],
        success=found(aimed)[judged],
        control=(found(aimed[:, others]) & (others != np.arange(len(others))))[judged],
        figures=figures,
        note=_note(task),
        recovered=rebuilt.take(sample_indices(rebuilt.n_trajectories, _SHOWN, rng)),
    )


def _note(task: Task) -> str:
    if task.is_quiet.all() or not task.is_quiet.any():
        return ""
    return (
        f"Reconstruction is judged by the {task.is_quiet.mean():.0%} of trip ends at quiet places, such as homes. The "
        "others are at busy ones, such as stations and taxi ranks, which anyone can guess."
    )


def _strangers(person: Ints, rng: np.random.Generator) -> Ints:
    """For each trip another one, of another person where that can be: a person's own trips share their ends."""
    order = np.lexsort((rng.random(len(person)), person))
    other = np.empty_like(order)
    other[order] = np.roll(order, len(order) // 2)
    return other
