"""A hidden Markov model on the roads. It knows which fixes carry noise, and the density of that and of the shift."""

import math

import numpy as np

from veilway.arrays import Bools, Floats, Ints, compiled
from veilway.auditing.attacks.reconstruction.chain import (
    END,
    START,
    Chain,
    count_chain,
    drives,
    is_followed,
    steps_of,
)
from veilway.auditing.attacks.reconstruction.forward_backward import posterior
from veilway.auditing.attacks.reconstruction.smoother import motion_of, smoothed
from veilway.auditing.attacks.reconstruction.task import (
    NoisyTracks,
    outcome_of,
    shadow_training_set,
    task_of,
)
from veilway.auditing.attacks.reconstruction.trip_ends import is_busy, likeliest
from veilway.auditing.evidence import Evidence, MissingEvidence
from veilway.auditing.outcome import Outcome
from veilway.engine.batches import in_parallel
from veilway.motion.cells import COLUMN
from veilway.motion.tracks import Tracks
from veilway.tables import Points

_CELLS_A_REACH = 9
_SEARCHED_DEVIATIONS = 3.5
_SEARCHED_SHIFTS = 2.2
_MOST_CELLS_AWAY = 20
_END_CHOICES = 200
_SHIFTS = 32


def attack(evidence: Evidence[Points]) -> Outcome:
    task = task_of(evidence)
    if evidence.roads is None:
        raise MissingEvidence("needs --roads")
    shadow, rough = shadow_training_set(evidence), smoothed(task.seen, motion_of(evidence))
    known = shadow.seen.moved(*shadow.truth.T)
    ends = np.concatenate([known.xy[known.ends], rough[0][task.seen.ends]], axis=1)
    usual_reach_m = float(np.median(_reach_m(task.seen, rough[1])[np.isfinite(task.seen.noise_m)]))
    cell_m = max(usual_reach_m / _CELLS_A_REACH, 30.0)
    chain = count_chain(known, drives(evidence.roads, task.plane, known, ends, evidence.rng), cell_m, evidence.rng)
    is_quiet = chain.kind >= START
    is_quiet[is_quiet] = ~is_busy(chain.xy[is_quiet], task.plane, [evidence.need_background()])
    guess, quiet_guess = decoded(chain, task.seen, *rough, is_quiet)
    return outcome_of(task, guess, evidence.rng, quiet_guess)


def decoded(
    chain: Chain, seen: NoisyTracks, rough: Floats, deviation_m: Floats, is_quiet: Bools
) -> tuple[Floats, Floats]:
    """Each fix's position, and each trip's ends were they at quiet states.

    States are sought around the smoother's answer, which stands where there are none.
    """
    offsets, trip, time_s = steps_of(seen.duration_s)
    centre = seen.at(rough, trip, time_s)
    reach_m = seen.at(_reach_m(seen, deviation_m)[:, None], trip, time_s)[:, 0] + chain.cell_m
    reach_m = np.minimum(reach_m, _MOST_CELLS_AWAY * chain.cell_m) * is_followed(seen.duration_s)[trip]
    # A fix counts toward the nearest step, moved by as much as the smoother says that the vehicle moved in between.
    share = seen.time_s / np.maximum(seen.duration_s, 1e-6)[seen.trip]
    step = offsets[seen.trip] + np.rint(share * (np.diff(offsets) - 1)[seen.trip]).astype(np.int64)
    noised = np.isfinite(seen.noise_m)
    fixes = np.column_stack([seen.xy + centre[step] - rough, 2 / np.hypot(seen.noise_m, chain.cell_m / 2)])[noised]
    fix_offsets = np.searchsorted(step[noised], np.arange(len(trip) + 1))

    found, quiet = centre.copy(), centre.copy()
    unit_shifts = _equally_likely_shifts(_SHIFTS if seen.shift_m.any() else 1)

    def decode(index: int) -> None:
        first, stop, shifts = *offsets[index : index + 2], (seen.shift_m[index] * unit_shifts).astype(np.float32)
        near, states = _states_near(chain, centre[first:stop], reach_m[first:stop])
        belief = posterior(chain, near, states, fixes, fix_offsets[first : stop + 1], shifts)
        _move_to_medians(found[first:stop], chain.xy, near, states, belief)
        for end, span in ((first, slice(0, near[1])), (stop - 1, slice(near[-2], near[-1]))):
            for guesses, weights in ((found, belief[span]), (quiet, belief[span] * is_quiet[states[span]])):
                if weights.any():
                    best = np.argsort(weights)[-_END_CHOICES:]
                    guesses[end] = likeliest(chain.xy[states[span][best]][None], weights[best][None])[0]

    list(in_parallel(decode, range(len(seen))))
    steps = Tracks(found[:, 0], found[:, 1], time_s, offsets, seen.owner, seen.departure_s)
    return rough + steps.at(found - centre, seen.trip, seen.time_s), quiet[steps.ends]


def _reach_m(seen: NoisyTracks, deviation_m: Floats) -> Floats:
    """How far from the smoother's answer each fix is sought."""
    return np.asarray(np.hypot(_SEARCHED_DEVIATIONS * deviation_m, _SEARCHED_SHIFTS * seen.shift_m[seen.trip]))


def _equally_likely_shifts(count: int) -> Floats:
    """[x or y, shift]: points that stand for equal shares of planar Laplace noise of mean 1, on Vogel's spiral."""
    from scipy.special import gammaincinv

    length = gammaincinv(2, (np.arange(count) + 0.5) / count) / 2
    bearing = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.asarray(length * np.array([np.cos(bearing), np.sin(bearing)]))


@compiled
def _states_near(chain: Chain, centre: Floats, reach_m: Floats) -> tuple[Ints, Ints]:
    """(offsets, states) in reach at each step of a trip: starts at the first, ends at the last, neither between."""
    offsets = np.zeros(len(centre) + 1, np.int64)
    states, count = np.empty(len(centre) * (2 * _MOST_CELLS_AWAY + 2) ** 2 * START, np.int32), 0
    for step in range(len(centre)):
        x, y, reach = centre[step, 0], centre[step, 1], reach_m[step]
        low, high = (START, START) if step == 0 else (END, END) if step == len(centre) - 1 else (0, START - 1)
        south, north = math.floor((y - reach) / chain.cell_m), math.floor((y + reach) / chain.cell_m)
        for column in range(math.floor((x - reach) / chain.cell_m), math.floor((x + reach) / chain.cell_m) + 1):
            origin = column * COLUMN
            for s in range(
                np.searchsorted(chain.cell, origin + south), np.searchsorted(chain.cell, origin + north + 1)
            ):
                if low <= chain.kind[s] <= high and (chain.xy[s, 0] - x) ** 2 + (chain.xy[s, 1] - y) ** 2 < reach**2:
                    states[count] = s
                    count += 1
        offsets[step + 1] = count
    return offsets, states[:count]


@compiled
def _move_to_medians(found: Floats, xy: Floats, near: Ints, states: Ints, belief: Floats) -> None:
    """The geometric median of each step's belief, which has the least expected error, by Weiszfeld's iteration."""
    for step in range(len(found)):
        for _ in range(5):
            x = y = total = 0.0
            for i in range(near[step], near[step + 1]):
                if belief[i] > 1e-4:
                    sx, sy = xy[states[i], 0], xy[states[i], 1]
                    pull = belief[i] / math.sqrt((sx - found[step, 0]) ** 2 + (sy - found[step, 1]) ** 2 + 400)
                    x, y, total = x + pull * sx, y + pull * sy, total + pull
            if total > 0:
                found[step, 0], found[step, 1] = x / total, y / total
