"""The forward-backward algorithm over one trip, jointly over its states and the shift that all its fixes share."""

import math

import numpy as np

from veilway.arrays import Floats, Ints, compiled, inner
from veilway.auditing.attacks.reconstruction.chain import Chain

_STRAY = 0.01  # the chance of a move that the chain has never seen
_NEGLIGIBLE = 1e-6
_LEAST = 1e-7  # a floor under likelihoods, which keeps their products within single precision


@compiled
def posterior(chain: Chain, near: Ints, states: Ints, fixes: Floats, fix_offsets: Ints, shifts: Floats) -> Floats:
    """The belief in each of `states`, which `near` groups by step. The equally likely `shifts` are summed out.

    `fixes` has the columns x, y and epsilon. Only states that are not negligible are carried on, as in a beam search.
    """
    lanes, least = shifts.shape[1], np.float32(_LEAST)
    joint, fit = np.empty((len(states), lanes), np.float32), np.empty((len(states), lanes), np.float32)
    beam, place = np.zeros(len(near), np.int64), np.empty(len(states), np.int64)  # by step; each row's in `states`
    at, row = np.full(len(chain.kind), -1, np.int32), np.empty(len(chain.kind), np.int32)
    widest = np.diff(near).max()
    arriving, seen = np.empty((widest, lanes), np.float32), np.ones((widest, lanes), np.float32)
    mass, totals = np.full(lanes, 1 / lanes, np.float32), np.empty(widest)
    for step in range(len(near) - 1):
        first, count, kept = near[step], near[step + 1] - near[step], beam[step]
        for i in range(count):
            at[states[first + i]] = first + i
            stray = np.float32(_STRAY * chain.share[states[first + i]])
            for k in range(lanes):
                arriving[i, k] = stray * mass[k]
        for j in range(beam[max(step - 1, 0)], kept):
            state = states[place[j]]
            for move in range(chain.offsets[state], chain.offsets[state + 1]):
                to, chance = at[chain.successor[move]] - first, chain.chance[move]
                if to >= 0:
                    for k in range(lanes):
                        arriving[np.uint32(to), k] += chance * joint[np.uint32(j), k]
        is_seen = fix_offsets[step] < fix_offsets[step + 1]
        if is_seen:
            _fill_likelihoods(
                seen, chain, states[first : first + count], fixes[fix_offsets[step] : fix_offsets[step + 1]], shifts
            )
            for i in range(count):
                for k in range(lanes):
                    arriving[i, k] *= seen[i, k]
        for i in range(count):
            totals[i] = _total(arriving, i)
        whole = totals[:count].sum()
        mass[:] = least
        for i in range(count):
            if totals[i] > _NEGLIGIBLE * whole:
                for k in range(lanes):
                    joint[np.uint32(kept), k] = arriving[i, k] * np.float32(1 / whole)
                    fit[np.uint32(kept), k] = seen[i, k] if is_seen else np.float32(1)
                    mass[k] += arriving[i, k] * np.float32(1 / whole)
                place[kept] = first + i
                kept += 1
        beam[step + 1] = kept

    # Going back, `fit` becomes each state's fit to the fixes from its step on.
    belief, onward = np.zeros(len(states)), np.ones(lanes, np.float32)
    row[:] = -1
    for step in range(len(near) - 2, -1, -1):
        first, stop = beam[step], beam[step + 1]
        last = beam[min(step + 2, len(near) - 1)]
        mass[:] = least if stop < last else 1
        for j in range(stop, last):
            row[states[place[j]]] = j
            stray = np.float32(_STRAY * chain.share[states[place[j]]])
            for k in range(lanes):
                mass[k] += stray * fit[np.uint32(j), k]
        whole = 0.0
        for j in range(first, stop):
            state = states[place[j]]
            for k in range(lanes):
                onward[k] = mass[k]
            for move in range(chain.offsets[state], chain.offsets[state + 1]):
                to, chance = row[chain.successor[move]], chain.chance[move]
                if stop <= to < last:
                    for k in range(lanes):
                        onward[k] += chance * fit[np.uint32(to), k]
            for k in range(lanes):
                fit[np.uint32(j), k] *= onward[k]
                joint[np.uint32(j), k] *= onward[k]
            belief[place[j]] = _total(joint, j)
            whole += belief[place[j]]
        for j in range(first, stop):
            belief[place[j]] /= whole
            for k in range(lanes):
                fit[np.uint32(j), k] *= np.float32(1 / whole)
    return belief


@inner
def _total(rows: Floats, i: int) -> np.float32:
    total = np.float32(0)
    for k in range(rows.shape[1]):
        total += rows[i, k]
    return total


@inner
def _fill_likelihoods(into: Floats, chain: Chain, states: Ints, fixes: Floats, shifts: Floats) -> None:
    """The likelihood of one step's fixes under each state and shift, as a share of the highest."""
    best = np.float32(-np.inf)
    for i in range(len(states)):
        for k in range(shifts.shape[1]):
            into[i, k] = 0
        for fix in range(len(fixes)):
            x, y = chain.xy[states[i], 0] - fixes[fix, 0], chain.xy[states[i], 1] - fixes[fix, 1]
            for k in range(shifts.shape[1]):
                dx, dy = np.float32(x) + shifts[0, k], np.float32(y) + shifts[1, k]
                into[i, k] -= np.float32(fixes[fix, 2]) * math.sqrt(dx * dx + dy * dy)
        for k in range(shifts.shape[1]):
            best = max(best, into[i, k])
    for i in range(len(states)):
        for k in range(shifts.shape[1]):
            gap = into[i, k] - best
            into[i, k] = math.exp(gap) if gap > math.log(_LEAST) else _LEAST
