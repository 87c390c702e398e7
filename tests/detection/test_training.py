from dataclasses import replace

import numpy as np
import pytest

from veilway.detection import training
from veilway.detection.protection import Protection
from veilway.detection.scoring import score
from veilway.detection.simulation import NORMAL, SPEEDING
from veilway.detection.training import TrainingSettings, train
from veilway.detection.transfer import transfer
from veilway.errors import OptionError, TooLittleDataError
from veilway.manifest import Manifest

LIGHT = TrainingSettings(generators=("splice", "deletion"), examples=1, hubs=100)


def test_no_example_is_measured_against_a_history_that_holds_a_piece_of_it(pool, monkeypatch):
    histories, shared = [], []
    extractor = training._SharedGeometry.extractor

    def remember(self, history, noise_estimator):
        histories.append(history.lat + 1j * history.lon)
        return extractor(self, history, noise_estimator)

    def compare(self, trips, roads, rng):
        if histories:
            shared.append(np.isin(trips.lat + 1j * trips.lon, histories[-1]).sum())
        return trips, np.zeros(trips.n_trajectories)

    monkeypatch.setattr(Protection, "applied", compare)
    monkeypatch.setattr(training._SharedGeometry, "extractor", remember)
    unique = replace(pool.trips, lat=pool.trips.lat + 1e-11 * np.arange(pool.trips.n_rows))
    train(unique, replace(LIGHT, examples=4800), seed=0)
    assert len(shared) >= 6
    assert not any(shared)


def test_labels_teach_an_anomaly_that_no_generator_makes(pool):
    """Here the dishonest trips are those whose clock runs slow."""
    trips = pool.trips
    is_odd = np.arange(400) % 4 == 0
    start_us = trips.time_us[trips.offsets[:-1]][trips.row_trajectory]
    odd = replace(trips, time_us=start_us + (trips.time_us - start_us) * np.where(is_odd, 3, 1)[trips.row_trajectory])
    seen = np.arange(400) < 300
    kinds = np.where(is_odd, SPEEDING, NORMAL)[seen]
    found = [
        score(train(odd.keep_trajectories(seen), LIGHT, kinds=labels, seed=0).detector, odd)["score"]
        for labels in (kinds, None)
    ]
    assert found[0].filter(is_odd & ~seen).mean() > 0.8
    assert found[1].filter(is_odd & ~seen).mean() < 0.4


def test_too_few_trips_are_refused(pool):
    with pytest.raises(TooLittleDataError, match="at least 50"):
        train(pool.trips.take(np.arange(49)), LIGHT)


def test_trips_at_a_third_of_the_real_speed_train_a_worse_detector(pool):
    slow = replace(pool.trips, time_us=pool.trips.time_us * 3 - 2 * pool.trips.time_us[0])
    found = transfer(slow, pool.trips, seed=0)
    assert found.reference_auc > 0.9
    assert found.auc < found.reference_auc - 0.05


@pytest.mark.parametrize(
    ("model", "manifest", "advice"),
    [
        (Protection(), {"method": "laplace", "radius_m": 100}, "--protection laplace --radius 100`"),
        (Protection("laplace", 100, 100), {"method": "waypoint", "radius_m": 100}, "--protection waypoint"),
        (Protection("laplace", 100, 300), {"method": "laplace", "radius_m": 1000}, "--radius 1000`"),
        (Protection("laplace", 100, 100), {"method": "laplace", "radius_m": None}, "--radius LEAST,MOST"),
        (Protection("waypoint", 100, 100), {"method": "waypoint", "radius_m": 100, "routed": True}, "--route`"),
    ],
)
def test_another_protection_is_refused_with_the_right_options(model, manifest, advice):
    with pytest.raises(OptionError, match=advice):
        model.check_covers(Manifest.from_json({"format_version": 1, **manifest}))


def test_trips_left_over_from_a_sample_set_the_threshold(pool, monkeypatch):
    monkeypatch.setattr(training, "MOST_TRIPS", 180)
    calibration = train(pool.trips, LIGHT, seed=0).detector.calibration
    assert len(calibration.normal_scores) == pytest.approx(60 + 180, abs=3)
