"""An index that finds, for a few known visits, the trajectory of a table that comes closest to them all.

The table's rows are sorted twice: by hour of the week, strip of latitude and longitude, and by strip and longitude
alone. A visit's neighbours are a window of each order, so a search costs the same in a crowd as anywhere else.
Each neighbour votes for its trajectory. The first order finds jittered copies; the second, copies with other times.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from veilway.arrays import Floats, Ints, run_offsets
from veilway.auditing.attacks.alignment import Shift, find_delay_s, find_shift, upright
from veilway.auditing.attacks.visits import Visits, clock_at
from veilway.auditing.evidence import Evidence
from veilway.auditing.sampling import sample_within_groups
from veilway.geo import METRES_PER_DEGREE, wrap_lon
from veilway.tables import MICROSECONDS, Points, Weeks

_ROWS_AT_ONCE = 1_000_000
_FENCE = 4  # only every fourth sorted key is kept
_NARROWEST, _WIDEST = 16, 400  # rows in a window
_FAR_M = 50_000.0
_ALIGNED_ON = 1000  # trajectories


class _Order:
    """A table's rows, sorted by (hour if `timed`, strip of latitude, longitude)."""

    def __init__(self, table: Points | Weeks, *, strip_m: float, timed: bool, window: int) -> None:
        self.table, self.strip_degrees, self.timed, self.window = table, strip_m / METRES_PER_DEGREE, timed, window
        keys = np.empty(table.n_rows, dtype=np.int64)
        for start in range(0, table.n_rows, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            keys[rows] = self._keys(table.lat[rows], table.lon[rows], clock_at(table, rows))
        order = np.argsort(keys)
        self.fences = keys[order[::_FENCE]]
        del keys
        self.rows = order.astype(np.min_scalar_type(table.n_rows))

    def _keys(self, lat: Floats, lon: Floats, clock: Ints) -> Ints:
        strip = ((lat + 91) / self.strip_degrees).astype(np.int64)
        return np.asarray((clock * self.timed) << 52 | strip << 32 | ((lon + 180) * 1e7).astype(np.int64))

    def neighbours(self, visits: Visits) -> tuple[Ints, Floats]:
        """(rows, metres away), a line for each visit, from the two nearest strips. Infinity marks no neighbour."""
        lat, lon, clock = visits.lat[:, None], visits.lon[:, None], visits.clock[:, None]
        keys = self._keys(lat + np.array([-0.5, 0.5]) * self.strip_degrees, lon, clock)
        first = np.searchsorted(self.fences, keys) * _FENCE - (self.window + _FENCE) // 2
        at = (first[:, :, None] + np.arange(self.window)).clip(0, len(self.rows) - 1).reshape(len(lat), -1)
        rows = self.rows[at].astype(np.int64)
        east = wrap_lon(self.table.lon[rows] - lon) * np.cos(np.radians(lat))
        away_m = np.sqrt(east**2 + (self.table.lat[rows] - lat) ** 2) * METRES_PER_DEGREE
        if self.timed:
            away_m[clock_at(self.table, rows) != clock] = np.inf
        return rows, away_m


@dataclass(frozen=True, eq=False)
class Match:
    """For each group of known visits."""

    trajectory: Ints  # the closest, or -1
    votes: Floats
    nearest_m: Floats  # for each visit: how far the nearest row is at the same hour, and at any hour


class Gallery:
    """A table to search. `shift` is what was added to the real visits that it may have come from."""

    def __init__(self, table: Points | Weeks, shift: Shift | None = None) -> None:
        self.table, self.shift = table, shift or Shift()
        # A larger table has more visits in the same hour and street, so the window widens to keep its reach in metres.
        window = int(np.clip(table.n_rows // 15_000, _NARROWEST, _WIDEST))
        self._orders = [
            _Order(table, strip_m=1000, timed=True, window=window),
            _Order(table, strip_m=200, timed=False, window=_NARROWEST),
        ]
        self._trajectory = np.repeat(np.arange(table.n_trajectories, dtype=np.int32), table.sizes)

    def visits(self, rows: Ints, offsets: Ints) -> Visits:
        """Some of the table's rows, moved back by the shift."""
        return (-self.shift).move(Visits.at(self.table, rows, offsets))

    def closest(self, known: Visits, *, but_person: Ints | None = None) -> Match:
        """The trajectory with the most votes from each group, leaving out one person for each if asked."""
        trajectory, most, nearest_m = np.full(len(known.sizes), -1), np.zeros(len(known.sizes)), []
        for group, candidate, votes, nearest in self.ballots(known, but_person=but_person):
            np.maximum.at(most, group, votes)
            winner = votes == most[group]
            trajectory[group[winner]] = candidate[winner]
            nearest_m.append(nearest)
        return Match(trajectory, most, np.concatenate(nearest_m))

    def ballots(self, known: Visits, *, but_person: Ints | None = None) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
        """Batches of (group, trajectory, its votes from that group), each with the batch's `Match.nearest_m`."""
        batches = len(known.lat) * self._orders[0].window // 200_000 + 1
        for groups in np.array_split(np.arange(len(known.sizes)), min(batches, len(known.sizes))):
            visits = self.shift.move(known.take(groups))
            found: list[tuple[Ints, Floats]] = []
            for order in self._orders:
                rows, away_m = order.neighbours(visits)
                trajectory = self._trajectory[rows]
                if but_person is not None:
                    away_m[self.table.owner[trajectory] == but_person[groups][visits.group, None]] = np.inf
                nearest = np.argsort(away_m, axis=1)[:, : order.window]
                found.append((np.take_along_axis(trajectory, nearest, 1), np.take_along_axis(away_m, nearest, 1)))
            group, candidate, votes = self._tally(visits, found)
            yield (
                groups[group],
                candidate,
                votes,
                np.column_stack([away_m[:, 0] for _, away_m in found]).clip(0, _FAR_M),
            )

    def _tally(self, visits: Visits, found: list[tuple[Ints, Floats]]) -> tuple[Ints, Ints, Floats]:
        """A visit gives each trajectory one vote an order: the log of how unlikely so near a rank is by chance."""
        trajectories, voters, ranks = self.table.n_trajectories, len(found) * int(visits.sizes.max()), _WIDEST + 1
        codes = []
        for index, (trajectory, away_m) in enumerate(found):
            voter = visits.place_in_group() * len(found) + index
            code = ((visits.group[:, None] * trajectories + trajectory) * voters + voter[:, None]) * ranks
            codes.append((code + _ranks(away_m))[away_m < _FAR_M])
        ballot, rank = np.divmod(np.sort(np.concatenate(codes)), ranks)
        best = run_offsets(ballot)[:-1]
        pair, vote = ballot[best] // voters, np.log1p(trajectories / rank[best])
        starts = run_offsets(pair)[:-1]
        return *np.divmod(pair[starts], trajectories), np.add.reduceat(vote, starts)


def _ranks(sorted_m: Floats) -> Ints:
    """How many of each line are no farther. All the visitors of one busy venue share the last of their ranks."""
    width = sorted_m.shape[1]
    ends_tie = np.ones(sorted_m.shape, dtype=bool)
    ends_tie[:, :-1] = sorted_m[:, 1:] != sorted_m[:, :-1]
    return np.minimum.accumulate(np.where(ends_tie, np.arange(1, width + 1), width)[:, ::-1], axis=1)[:, ::-1]


def released_gallery(evidence: Evidence[Any]) -> Gallery:
    """The release, aligned with everyone who might be in it. It is built once for all attacks."""
    return evidence.remembered("released", lambda: _aligned_gallery(evidence))


def restored(evidence: Evidence[Any]) -> Any:
    """Released trips with any turn, mirror, shift and delay of the whole undone."""

    def work_out() -> Points:
        gallery = released_gallery(evidence)
        trips, shift = cast(Points, gallery.table), gallery.shift
        time_us = trips.time_us - find_delay_s(evidence.candidates, trips) * MICROSECONDS
        return replace(trips, lat=trips.lat - shift.lat, lon=wrap_lon(trips.lon - shift.lon), time_us=time_us)

    return evidence.remembered("restored", work_out)


def _aligned_gallery(evidence: Evidence[Any]) -> Gallery:
    released = upright(evidence)
    gallery = Gallery(released, find_shift(evidence.candidates, released, evidence.alignment_seed))
    if gallery.shift.lat or gallery.shift.lon:
        gallery.shift = _refined_shift(gallery, evidence.candidates, evidence.alignment_seed)
    return gallery


def _refined_shift(gallery: Gallery, candidates: list[Points | Weeks], seed: int | None) -> Shift:
    """Densities place a noisy release only roughly. The offsets between matched visits place it closely."""
    rng, share = np.random.default_rng(seed), _ALIGNED_ON / sum(table.n_trajectories for table in candidates)
    gaps = []
    for table in candidates:
        if not len(sample := np.flatnonzero(rng.random(table.n_trajectories) < share)):
            continue
        known = Visits.at(table, *sample_within_groups(table.offsets, sample, 10, rng))
        matched = gallery.closest(known).trajectory.clip(0)
        shown = gallery.visits(*sample_within_groups(gallery.table.offsets, matched, 100, rng))
        mine, theirs, apart_m = known.pairs(shown)
        gap = np.column_stack([shown.lat[theirs] - known.lat[mine], wrap_lon(shown.lon[theirs] - known.lon[mine])])
        gaps.append(gap[(known.clock[mine] == shown.clock[theirs]) & (apart_m < 3000)])
    lat, lon = np.median(np.vstack([*gaps, [0, 0]]), axis=0)
    return Shift(gallery.shift.lat + lat, gallery.shift.lon + lon, gallery.shift.hours)
