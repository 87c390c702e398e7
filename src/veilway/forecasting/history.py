"""Cutting a table into what is known and what is to come, and the words that measures and forecasters share."""

from dataclasses import replace

import numpy as np

from veilway.arrays import Floats, Ints, groups_of, offsets_of, ranges
from veilway.tables import Weeks

SLOT_HOURS = 3
SLOTS_A_DAY = 24 // SLOT_HOURS
SLOTS_A_WEEK = 7 * SLOTS_A_DAY
WELL_COVERED = 0.75
COVERAGE_PRIOR = 30  # visits; in a smaller table, a quiet week is more likely chance than a gap in the records

_LONGEST_SILENCE = 26  # weeks; a longer one of the whole table counts as this
_USUAL_WEEKS = 8
_COVERED_FROM = 0.4  # of the table's usual visits


def places_of(weeks: Weeks) -> Ints:
    """A number for each visit that is equal where coordinates agree to six decimals."""
    north, east = np.rint((weeks.lat + 90) * 1e6), np.rint((weeks.lon + 180) * 1e6)
    return np.asarray(north.astype(np.int64) * 360_000_001 + east.astype(np.int64))


def categories_of(weeks: Weeks) -> Ints:
    """Each visit's category. A table without categories has one."""
    return np.zeros(weeks.n_rows, dtype=np.int64) if weeks.category is None else weeks.category.astype(np.int64)


def has_calendar(weeks: Weeks) -> bool:
    """Whether week numbers mean the same for everybody, and are not just each person's own count from 0."""
    counted = not weeks.dated and np.array_equal(weeks.week, weeks.n_earlier)
    return not counted or bool(2 * np.sum(weeks.week == weeks.week.max()) >= weeks.n_users)


def without_gaps(weeks: Weeks) -> Weeks:
    """Each person's weeks renumbered to follow one another, up to the table's last."""
    return replace(weeks, week=weeks.week.max() - weeks.n_later)


def on_one_calendar(weeks: Weeks) -> Weeks:
    """What forecasters take. Where people count their own weeks, nobody can be seen to have lapsed."""
    return weeks if has_calendar(weeks) else without_gaps(weeks)


def coverage(weeks: Weeks) -> tuple[Ints, Floats]:
    """Each trajectory's position in the table's run of weeks; and how much of each week the table covers, up to 1.

    A week falls short if it has far fewer visits than those before it, or if the table starts or stops within it.
    """
    calendar, index = np.unique(weeks.week, return_inverse=True)
    position = offsets_of(np.minimum(np.diff(calendar), _LONGEST_SILENCE))[index]
    visits = np.bincount(position, weeks.sizes)
    whole = visits.copy()
    for week in range(1, len(visits)):
        whole[week] = _COVERED_FROM * np.median(visits[:week][visits[:week] > 0][-_USUAL_WEEKS:])
    row_position = position[weeks.row_trajectory]
    start, stop = weeks.clock[row_position == 0].min(), weeks.clock[row_position == len(visits) - 1].max()
    later = weeks.clock[row_position > 0]
    whole[0] *= (len(later) + 1) / (np.sum(later >= start) + 1)
    whole[-1] = max(whole[-1], visits[-1] / np.mean(weeks.clock <= stop))
    return position, np.minimum((visits + COVERAGE_PRIOR) / (whole + COVERAGE_PRIOR), 1)


def histories(weeks: Weeks, targets: Ints, *, most: int | None = None) -> Weeks:
    """For each target week, a person who has the weeks before it (the latest `most`). No target may be a first week."""
    known = weeks.n_earlier[targets]
    if most is not None:
        known = np.minimum(known, most)
    return replace(
        weeks.take(ranges(targets - known, known)),
        user_ids=weeks.user_ids.gather(weeks.owner[targets]),
        owner=groups_of(offsets_of(known)),
    )
