from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from diaries import visits
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from veilway.errors import InputError, TooLittleDataError
from veilway.example import simulate_checkins
from veilway.forecasting import habit
from veilway.forecasting.baselines import BASELINES
from veilway.forecasting.evaluation import tally, training_weeks
from veilway.forecasting.habit import Habit
from veilway.forecasting.history import coverage, without_gaps
from veilway.forecasting.next_place import next_place_hits
from veilway.forecasting.regression import fitted_weights
from veilway.forecasting.routines import Routines
from veilway.forecasting.volume import Volume, apportioned
from veilway.forecasting.week_effects import week_effects
from veilway.preparation.pipeline import as_weeks


def trained(weeks):
    return Habit.train(weeks, seed=0, device="cpu")


def scores(weeks, predict):
    return {name: sums.total.sum() / sums.out_of.sum() for name, sums in tally(weeks, predict).items()}


@pytest.fixture(scope="module")
def city():
    return as_weeks(simulate_checkins(people=80, weeks=9, seed=0))


@pytest.fixture(scope="module")
def model(city):
    return trained(city)


def test_it_carries_over_to_other_people(model):
    others = as_weeks(simulate_checkins(people=200, weeks=6, seed=1))
    ours, theirs = scores(others, model.predict), [scores(others, baseline) for baseline in BASELINES.values()]
    assert ours["log_loss"] < min(one["log_loss"] for one in theirs)
    assert ours["geo_bleu"] > scores(others, BASELINES["last_week"])["geo_bleu"]
    assert ours["visit_ratio"] == pytest.approx(1, abs=0.1)


def test_probabilities_are_those_that_made_the_data():
    """Each person is out in 7 weeks of 10, and then keeps each of two appointments 8 times in 10."""
    rng = np.random.default_rng(0)
    out = [(p, week) for p in range(200) for week in range(20) if rng.random() < 0.7]
    weeks = visits([(f"p{p}", w, day, 3 * (p % 8), 0) for p, w in out for day in (p % 3, 6) if rng.random() < 0.8])
    coming = trained(weeks).predict(weeks).visits
    assert coming.extra["probability"].mean() == pytest.approx(0.56, abs=0.05)
    assert coming.n_rows == pytest.approx(200 * 2 * 0.56, rel=0.1)


@pytest.mark.parametrize("stub", [[], [("stays 0", 12, 0, 0, 0)]])
def test_who_has_lapsed_has_no_visit_and_a_week_cut_short_lapses_nobody(model, stub):
    until = {"stays": 12, "left": 3}
    rows = [(f"{k} {p}", w, 2 * d, 9, 0) for k in until for p in range(40) for w in range(until[k]) for d in range(3)]
    coming = model.predict(visits(rows + stub)).visits
    assert sum(name.startswith("left") for name in coming.user_ids) == 0
    assert (coming.n_users, set(coming.week)) == (40, {12 + len(stub)})
    assert coming.n_rows == pytest.approx(120, rel=0.15)


def crowd(busy, *, joins=0, first_day=0):
    """300 people whose mean is 6 visits a week times `busy`. Every second one is first seen in the week `joins`."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.multiply.outer(np.outer(np.linspace(2, 10, 300), busy), np.full(7, 1 / 7)))
    counts[::2, :joins] = counts[:, 0, :first_day] = 0
    return visits([(f"p{p}", w, day, 9 + i, 0) for (p, w, day), n in np.ndenumerate(counts) for i in range(n)])


@pytest.mark.parametrize(
    ("busy", "more", "coming"),
    [
        ([1.3, 0.7] * 5, {}, 1),
        ([1] * 6 + [0.5] * 3, {}, 0.5),
        ([1] * 7, {"joins": 6}, 1),
        ([1] * 2, {"first_day": 5}, 1),
        ([1] * 3, {"first_day": 4}, 1),
    ],
    ids=["swings pass", "a step lasts", "newcomers", "starts on Saturday", "starts on Friday"],
)
def test_the_total_is_the_one_that_made_the_data(busy, more, coming):
    history = crowd(busy, **more)
    assert Volume.untrained().expected(history)[0].sum() == pytest.approx(1800 * coming, rel=0.1)


def test_a_weeks_effect_is_what_people_have_in_common():
    def effects(weeks):
        return week_effects(weeks, *coverage(weeks))[:-1]

    assert effects(crowd([1, 1.3, 0.7, 1])) == pytest.approx([1, 1.3, 0.7, 1], abs=0.05)
    alone = visits([("a", week, day, 9, 0) for week, days in enumerate([4, 7, 1, 4]) for day in range(7 - days, 7)])
    assert effects(alone) == pytest.approx(1)


def test_the_chances_follow_the_total():
    """After the step, the mean person's chance of a visit on a day is 1 - exp(-rate / 7), over rates from 1 to 5."""
    history = crowd([1] * 6 + [0.5] * 3)
    _, chances = trained(history).outlook(history)
    assert chances.chance[:, 3::8].mean() == pytest.approx(1 - np.exp(-np.linspace(1, 5) / 7).mean(), rel=0.1)


def test_a_category_seen_once_leaves_room_for_new_ones_while_there_are_any():
    seen = {"a": "xxxy", "b": "xxyz"}
    history = visits([(user, 0, day, 9, 0, name) for user, names in seen.items() for day, name in enumerate(names)])
    assert Routines.of_categories(history).known_share() == pytest.approx([4 / 5, 1])


def test_whole_numbers_keep_the_total():
    assert apportioned(np.array([0.3, 0.4, 0.3, 2.1, 0.9])).tolist() == [0, 1, 0, 2, 1]


@pytest.mark.parametrize(("family", "peer"), [("logistic", LogisticRegression), ("poisson", PoissonRegressor)])
def test_regression_agrees_with_scikit_learn(family, peer):
    rng = np.random.default_rng(0)
    features, counts = rng.normal(size=(3, 500)), rng.uniform(1, 3, 500)
    outcome = rng.poisson(np.exp([0.3, -0.5, 0] @ features)).clip(max=1 if family == "logistic" else None)
    unshrunk = {"C": 1e9} if family == "logistic" else {"alpha": 0}
    expected = peer(fit_intercept=False, **unshrunk).fit(features.T, outcome, counts).coef_.ravel()
    found = fitted_weights(features, outcome, counts, family=family, prior=np.ones(3), ridge=1e-6)
    assert found == pytest.approx(expected, abs=0.01)


def test_it_follows_a_change_of_routine():
    old, new = (0, 9, 0, "old"), (4, 20, 900, "new")
    history = visits([("a", week, *(old if week < 7 else new)) for week in range(12)])
    coming = Habit.untrained().predict(history).visits
    assert coming.to_frame().select("week", "day", "category").rows() == [(12, 4, "new")]


def test_it_learns_from_its_training_data():
    """People who alternate between two days: a fading memory alone says last week's day, and is always wrong."""
    weeks = visits([(f"p{p}", w, 3 * ((p + w) % 2), 9, 0) for p in range(150) for w in range(9)])
    assert scores(weeks, trained(training_weeks(weeks)).predict)["slot_f1"] > 0.9


@pytest.mark.parametrize("category", [(), ("unheard of",)])
def test_one_visit_of_history_is_enough_whatever_the_categories(model, category):
    history = visits([("a", 0, 2, 14, 500, *category)])
    coming = model.predict(history, shortlist=1).visits
    assert (coming.lat.tolist(), coming.category_names) == (history.lat.tolist(), category)


def test_it_trains_without_two_weeks_of_anyone_and_without_categories(city):
    assert trained(visits([("a", 0, 2, 14, 500)])).predict(city).visits.n_rows == pytest.approx(
        city.n_rows / 9, rel=0.1
    )


def test_a_forecast_does_not_depend_on_the_batches(city, model, monkeypatch):
    together = model.predict(city).visits.to_frame()
    monkeypatch.setattr(habit, "_BATCH_PEOPLE", 7)
    assert model.predict(city).visits.to_frame().equals(together)


def test_every_visit_is_at_one_of_the_persons_own_places_of_that_category(city, model):
    coming = model.predict(city).visits.to_frame()
    assert coming.join(city.to_frame(), on=["user", "lat", "lon", "category"], how="anti").is_empty()


def test_a_model_with_other_arrays_is_refused(model):
    file = model.to_file()
    with pytest.raises(InputError, match="Train the model again"):
        Habit.from_file(replace(file, arrays={**file.arrays, "slot_weights": np.zeros(3)}), device="cpu")


def test_the_next_place_needs_a_release_with_the_real_flows():
    def town(far):
        """From any of 200 stations a kilometre apart, people go two stations on, twice, and then `far` more."""
        stops = enumerate((0, 2, 4, 4 + far))
        return visits([(f"p{p}", 0, 0, i, 1000 * (p % 200 + stop) + 400) for i, stop in stops for p in range(1000)])

    def hit_rates(released):
        sums = next_place_hits(released, town(9), town(9), np.random.default_rng(0))
        return {name: one.total.sum() / one.out_of.sum() for name, one in sums.items()}

    assert hit_rates(town(9)) == pytest.approx({"real": 1, "train_on": 1, "untrained": 2 / 3}, abs=0.03)
    assert hit_rates(town(40))["train_on"] == pytest.approx(2 / 3, abs=0.05)


def test_the_next_place_test_needs_enough_people(city):
    few = city.keep_users(np.arange(city.n_users) < 5)
    with pytest.raises(TooLittleDataError):
        next_place_hits(city, few, few, np.random.default_rng(0))


def test_it_beats_last_week_on_foursquare(shared):
    weeks = as_weeks(pl.read_csv([shared / f"data/foursquare_weeks/{part}.csv" for part in ("train", "test")]))
    theirs = scores(weeks, BASELINES["last_week"])
    assert theirs["slot_f1"] == pytest.approx(0.166, abs=0.0005)
    assert scores(weeks, trained(without_gaps(training_weeks(weeks))).predict)["geo_bleu"] > theirs["geo_bleu"]
