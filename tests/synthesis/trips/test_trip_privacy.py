from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from small_roads import trips_of
from trip_city import RepeatableLedger, city_trips, fitted, roads_with, sampled, together

from veilway.engine.batches import in_batches
from veilway.example import road_edges
from veilway.example.city import PLANE
from veilway.geo import distance_m
from veilway.io.artefacts.packing import pack
from veilway.privacy.bounds import QUANTA
from veilway.synthesis.trips.calibration import TrafficCalibration


class Replaying(RepeatableLedger):
    """Gives another run's answers, so that the same tables are asked of any data."""

    def __init__(self, original):
        super().__init__()
        self.original = original

    def answer(self, name, totals):
        return self.original.exact[name]


@cache
def original(unit):
    ledger = RepeatableLedger()
    return ledger, fitted(city_trips(2000, interval_s=30), ledger=ledger, unit=unit)


@pytest.fixture
def exact_totals(monkeypatch):
    def totals(trips, unit, **options):
        ledger = Replaying(original(unit)[0])
        with monkeypatch.context() as patch:
            patch.setattr(TrafficCalibration, "run", lambda self: self.model)
            fitted(trips, ledger=ledger, unit=unit, **options)
        return ledger.exact

    return totals


def others():
    return city_trips(2000, interval_s=30).take(np.arange(60))


def strange(unit, kind):
    """One unit that is in the city's days, but parked, leaping about the city, or partly far off the map."""
    rng, count = np.random.default_rng(0), 1 if unit == "trip" else 200
    xy = {"parked": np.zeros((40, 2)), "leaping": rng.uniform(-5000, 5000, (400, 2))}.get(kind)
    xy = np.array([[0, 0], [2e6, 0], [2e6, 0], [900, 900]]) if xy is None else xy
    trips = trips_of([xy] * count, interval_s=11, owner=np.zeros(count, dtype=int), plane=PLANE)
    return replace(trips, time_us=others().time_us[0] + trips.elapsed_us)


@pytest.mark.parametrize("unit", ["person", "trip"])
def test_one_unit_moves_each_statistic_by_at_most_one(unit, exact_totals):
    without, largest = exact_totals(others(), unit), dict.fromkeys(original(unit)[0].exact, 0)
    for kind in ("parked", "leaping", "far"):
        for name, totals in exact_totals(together(strange(unit, kind), others()), unit).items():
            moved = sum(int(step) ** 2 for step in totals - without[name] if step)
            assert moved <= QUANTA**2, (kind, name)
            largest[name] = max(largest[name], moved)
    assert min(largest[name] for name in largest if name.startswith("traffic")) > (0.9 * QUANTA) ** 2


@pytest.mark.parametrize("unit", ["person", "trip"])
def test_totals_are_the_same_in_any_batches(unit, exact_totals):
    np.testing.assert_equal(
        exact_totals(others(), unit, batched=partial(in_batches, rows=300)), exact_totals(others(), unit)
    )


def test_traffic_is_measured_in_parts_that_keep_each_person_whole(exact_totals, monkeypatch):
    whole = exact_totals(others(), "person")
    monkeypatch.setattr("veilway.synthesis.trips.traffic._ROWS_A_PART", 50)
    np.testing.assert_equal(exact_totals(others(), "person"), whole)


def test_the_model_depends_on_the_data_through_the_noisy_answers_alone():
    ledger, model = original("trip")
    unrelated = city_trips(40, interval_s=60, seed=1)
    unrelated = replace(unrelated, time_us=unrelated.time_us + 10**14, utc_offset_s=unrelated.utc_offset_s * 0)
    replayed, expected = pack("", fitted(unrelated, ledger=Replaying(ledger))), pack("", model)
    assert replayed.settings == expected.settings
    np.testing.assert_equal(dict(replayed.arrays), dict(expected.arrays))


@pytest.mark.parametrize("unit", ["person", "trip"])
def test_the_budget_is_spent(unit):
    assert 0 <= original(unit)[0].share_left < 1e-6


@cache
def with_a_canary():
    """The city, a long road out of it, and one person who drives between two places far along it again and again."""
    corner = road_edges()["geometry"][0].split("(")[1].split(",")[0]
    lon, lat = map(float, corner.split())
    roads = roads_with(f"LINESTRING ({corner}, {lon - 0.8} {lat})")
    there = np.column_stack(PLANE.to_metres(np.full(30, lat), np.linspace(lon - 0.7, lon - 0.76, 30)))
    canary = trips_of([there, there[::-1]] * 365, interval_s=30, owner=np.zeros(730, dtype=int), plane=PLANE)
    canary = replace(canary, time_us=others().time_us[0] + canary.elapsed_us)
    return together(city_trips(2000, interval_s=30), canary), roads, (lat, lon - 0.73)


@pytest.mark.parametrize(("unit", "shows"), [("person", False), ("trip", True)])
def test_a_canary_shows_only_when_the_unit_is_the_trip(unit, shows):
    trips, roads, place = with_a_canary()
    synthetic = sampled(fitted(trips, roads, unit=unit), 500)
    nearest_m = distance_m(synthetic.lat, synthetic.lon, *place).min()
    assert nearest_m < 2000 if shows else nearest_m > 20_000
