"""The default forecaster: logistic regression on a person's fading routines, scaled to their expected visits."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from veilway.arrays import Bools, Floats, Ints, codes_of, offsets_of, ranges, run_offsets
from veilway.errors import InputError
from veilway.forecasting import volume
from veilway.forecasting.forecaster import ComingWeek, SlotChances
from veilway.forecasting.history import SLOT_HOURS, SLOTS_A_DAY, SLOTS_A_WEEK, categories_of, histories
from veilway.forecasting.regression import fitted_weights, prior_weights
from veilway.forecasting.routines import PLACE_FEATURES, SLOT_FEATURES, Routines
from veilway.forecasting.volume import Volume, apportioned
from veilway.io.artefacts.models import ModelFile
from veilway.tables import HOURS_A_WEEK, Weeks

_MEMORY_WEEKS = 52
_TRAINING_WEEKS = 3000  # a few dozen weights gain nothing from more
_BATCH_PEOPLE = 500
_BATCH_ROWS = 1_000_000
_MISS_SHARE = 0.2  # most cells do not happen, so only this share of those is fitted, with the weight to match
_RIDGE = 100
_POPULATION_VISITS = 200  # a category with this many visits leans half on its own hours, half on everyone's


@dataclass(frozen=True, eq=False)
class Habit:
    slot_weights: Floats
    place_weights: Floats
    category_names: tuple[str, ...]
    usual_hours: Floats  # [category, hour of the week]: the population's shares; the last row is for any category
    volume: Volume

    @classmethod
    def untrained(cls) -> Self:
        """What the method does with no training data at all. Most of its score comes from each person's history."""
        flat = np.full((1, HOURS_A_WEEK), 1 / HOURS_A_WEEK)
        return cls(prior_weights(SLOT_FEATURES), prior_weights(PLACE_FEATURES), (), flat, Volume.untrained())

    @classmethod
    def train(cls, weeks: Weeks, *, seed: int | None, device: str, preset: str = "default") -> Self:
        rng = np.random.default_rng(seed)
        names, usual = _usual_hours(weeks)
        unfitted = replace(cls.untrained(), category_names=names, usual_hours=usual)
        targets = np.sort(rng.permutation(np.flatnonzero(weeks.n_earlier > 0))[:_TRAINING_WEEKS])
        if not len(targets):
            return unfitted
        known_rows = (
            weeks.offsets[targets] - weeks.offsets[targets - np.minimum(weeks.n_earlier[targets], _MEMORY_WEEKS)]
        )
        slots, places = [], []
        for batch in _batches(known_rows):
            history, coming = histories(weeks, targets[batch], most=_MEMORY_WEEKS), weeks.take(targets[batch])
            slots.append(unfitted._examples(Routines.of_categories(history), coming, rng))
            places.append(unfitted._examples(Routines.of_places(history), coming, rng))
        return cls(_fitted(slots), _fitted(places), names, usual, unfitted.volume.fitted(weeks))

    def predict(self, history: Weeks, *, shortlist: int | None = None) -> ComingWeek:
        """The expected week; or, with `shortlist`, that many of each person's likeliest slots."""
        from veilway.forecasting.itinerary import likeliest_slots  # loads Numba

        expected, chances = self.outlook(history)
        history = _remembered(history)
        if shortlist is None:
            visits = apportioned(expected)
            slots = np.rint(visits * _slots_a_visit(history)).astype(np.int64)
        else:
            on_offer = SLOTS_A_WEEK * np.bincount(chances.person)
            visits = slots = np.minimum(on_offer, min(shortlist, on_offer.max()))
        found: list[Ints] = [np.empty((3, 0), dtype=np.int64)]
        for batch in _batches(np.diff(history.user_row_offsets)):
            people = batch.start + np.flatnonzero(visits[batch])
            if len(people):
                pairs = slice(*np.searchsorted(chances.person, [batch.start, batch.stop]))
                person = chances.person[pairs] - batch.start
                pair, slot = likeliest_slots(chances.chance[pairs], person, slots=slots[batch], visits=visits[batch])
                found.append(self._placed(history, batch.start + person[pair], chances.category[pairs][pair], slot))
        at, day, hour = np.hstack(found)
        return ComingWeek.of(history, at=at, day=day, hour=hour, chances=chances)

    def outlook(self, history: Weeks) -> tuple[Floats, SlotChances]:
        """Each person's expected number of visits, and the chances of their slots."""
        expected, active = self.volume.expected(history)
        history, parts = _remembered(history), []
        slots = expected / active * _slots_a_visit(history)  # in a week with a visit
        for batch in _batches(np.diff(history.user_row_offsets)):
            routines = Routines.of_categories(history.take(np.arange(*history.user_offsets[[batch.start, batch.stop]])))
            chance = self._chances(routines, self.slot_weights)
            # The regression knows nothing of lapsing or of the week's effect, so its hazards are scaled to `slots`.
            ratios = slots[batch] * routines.known_share() / np.bincount(routines.person, chance.sum(axis=1))
            ratio, out = (each[routines.person, None].astype(np.float32) for each in (ratios, active[batch]))
            chance = out * (1 - (1 - chance) ** ratio)
            parts.append((batch.start + routines.person, routines.category, chance))
        return expected, SlotChances(*map(np.concatenate, zip(*parts, strict=True)))

    def to_file(self) -> ModelFile:
        arrays = {name: getattr(self, name) for name in ("slot_weights", "place_weights", "usual_hours")}
        arrays["volume_weights"] = np.stack([self.volume.weights, self.volume.active_weights])
        return ModelFile("forecasting/habit", {"category_names": list(self.category_names)}, arrays)

    @classmethod
    def from_file(cls, file: ModelFile, *, device: str) -> Self:
        names = tuple(file.settings["category_names"])
        slots, places, usual = (file.arrays[name] for name in ("slot_weights", "place_weights", "usual_hours"))
        # Veilway 0.1.0 stored no model of the number of visits.
        counts = file.arrays.get("volume_weights", np.tile(prior_weights(volume.FEATURES), (2, 1)))
        shapes = [(SLOT_FEATURES,), (PLACE_FEATURES,), (len(names) + 1, HOURS_A_WEEK), (2, volume.FEATURES)]
        if [array.shape for array in (slots, places, usual, counts)] != shapes:
            raise InputError("The habit model's arrays do not fit this version of Veilway. Train the model again.")
        return cls(slots, places, names, usual, Volume(*counts))

    def _usual(self, routines: Routines) -> Floats:
        """When the population does each routine. Categories are matched by name."""
        row_of = {name: row for row, name in enumerate(self.category_names)}
        rows = np.array([row_of.get(name, -1) for name in routines.history.category_names] or [-1])
        return np.asarray(self.usual_hours[rows[routines.category]])

    def _examples(self, routines: Routines, coming: Weeks, rng: np.random.Generator) -> tuple[Floats, Bools]:
        happened = routines.happened(coming)
        sampled = happened | (rng.random(happened.shape) < _MISS_SHARE)
        return routines.features(self._usual(routines))[:, sampled], happened[sampled]

    def _chances(self, routines: Routines, weights: Floats) -> Floats:
        scores = np.tensordot(weights.astype(np.float32), routines.features(self._usual(routines)), axes=1)
        return np.asarray((1 + np.tanh(scores / 2)) / 2)

    def _placed(self, history: Weeks, person: Ints, category: Ints, slot: Ints) -> Ints:
        """Three rows: for each visit, a row of the history at its place, its day and its hour."""
        from veilway.forecasting.itinerary import place_visits

        people, person = np.unique(person, return_inverse=True)
        weeks = ranges(history.user_offsets[people], history.user_offsets[people + 1] - history.user_offsets[people])
        places = Routines.of_places(history.take(weeks))
        chances = self._chances(places, self.place_weights)
        place, hour = place_visits(person, category, slot, places=places, chances=chances, usual=self._usual(places))
        rows = ranges(history.offsets[weeks], history.sizes[weeks])
        return np.stack([rows[places.last_row[place]], slot // SLOTS_A_DAY, hour])


def _remembered(history: Weeks) -> Weeks:
    return history.keep_trajectories(history.n_later < _MEMORY_WEEKS)


def _slots_a_visit(history: Weeks) -> Floats:
    """For each person, the share of visits that are the first in their slot and category."""
    cell = codes_of(history.row_trajectory, history.clock // SLOT_HOURS, categories_of(history))
    return np.bincount(history.row_user, 1 / np.bincount(cell)[cell]) / np.diff(history.user_row_offsets)


def _batches(rows: Ints) -> list[slice]:
    """Runs of people, bounded in number and in rows, so that memory does not grow with the table."""
    edges = run_offsets(np.arange(len(rows)) // _BATCH_PEOPLE, offsets_of(rows)[:-1] // _BATCH_ROWS)
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _usual_hours(weeks: Weeks) -> tuple[tuple[str, ...], Floats]:
    """The categories common enough to have hours of their own, and the shares of the week's hours."""
    overall = np.bincount(weeks.clock, minlength=HOURS_A_WEEK) + 1.0
    overall /= overall.sum()
    if weeks.category is None:
        return (), overall[None].astype(np.float32)
    common = np.bincount(weeks.category, minlength=len(weeks.category_names)) >= _POPULATION_VISITS / 10
    index = (np.cumsum(common) - 1)[weeks.category] * HOURS_A_WEEK + weeks.clock
    counts = np.bincount(index[common[weeks.category]], minlength=common.sum() * HOURS_A_WEEK)
    hours = np.vstack([counts.reshape(-1, HOURS_A_WEEK) + _POPULATION_VISITS * overall, overall])
    names = tuple(weeks.category_names[code] for code in np.flatnonzero(common))
    return names, (hours / hours.sum(axis=1, keepdims=True)).astype(np.float32)


def _fitted(examples: list[tuple[Floats, Bools]]) -> Floats:
    features, happened = (np.concatenate(parts, axis=-1) for parts in zip(*examples, strict=True))
    counts, prior = np.where(happened, 1, 1 / _MISS_SHARE), prior_weights(len(features))
    return fitted_weights(features, happened, counts, family="logistic", prior=prior, ridge=_RIDGE)
