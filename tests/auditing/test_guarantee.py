import math

import numpy as np
import pytest
from audited import fresh, groups, moved, rider_groups, trip_groups

from veilway.auditing.assembly import evidence_of
from veilway.auditing.attacks import membership
from veilway.auditing.attacks.alignment import _pooled
from veilway.auditing.attacks.gallery import released_gallery
from veilway.auditing.canaries import CANARIES, canaries_like
from veilway.auditing.guarantee import FALSE_ALARM, RECONSTRUCTION_TESTS, SLACK, beats_epsilon, reconstructs
from veilway.privacy.gate import false_stop_chance


def randomised_response(epsilon, rng, *, people=4000, share_in=0.5):
    """Each person's membership, told truly with the highest odds that epsilon allows."""
    is_in = rng.random(people) < share_in
    said = (is_in == (rng.random(people) < 1 / (1 + np.exp(-epsilon)))).astype(float)
    return [(said[is_in], said[~is_in])]


@pytest.mark.parametrize("share_in", [0.5, 0.8])
def test_a_mechanism_that_uses_all_its_epsilon_raises_no_alarm(share_in):
    rng = np.random.default_rng(0)
    assert not any(beats_epsilon(randomised_response(1, rng, share_in=share_in), 1, rng) for _ in range(100))


@pytest.mark.parametrize("share_in", [0.5, 0.8])
def test_a_mechanism_that_spends_twice_its_epsilon_is_caught(share_in):
    rng = np.random.default_rng(0)
    assert beats_epsilon(randomised_response(2, rng, share_in=share_in), 1, rng)


def test_equal_scores_are_not_ranked_by_the_truth():
    assert not beats_epsilon([(np.zeros(2000), np.zeros(2000))], 0.01, np.random.default_rng(0))


def test_perfect_guesses_about_a_few_people_prove_nothing():
    assert not beats_epsilon([(np.ones(20), np.zeros(20))], 2, np.random.default_rng(0))


@pytest.mark.parametrize("delta", [0, 1e-8, 1e-5])
def test_the_chances_of_all_tests_add_up_to_less_than_the_manifest_states(delta):
    chance = FALSE_ALARM + delta / SLACK
    for together, share, level in RECONSTRUCTION_TESTS:
        sets = math.comb(CANARIES, together) / math.comb(math.ceil(share * CANARIES), together)
        chance += sets * (level**together + delta / (1 - level))
    assert 0.8 * false_stop_chance(delta) < chance < false_stop_chance(delta)


@pytest.mark.parametrize("tables", [groups, trip_groups, rider_groups])
def test_canaries_refute_a_copy_even_if_it_is_moved_but_not_other_canaries(tables):
    real, rng = tables()[0], np.random.default_rng(0)
    canaries, strangers = canaries_like(real, rng), canaries_like(real, rng)
    copy = fresh(canaries.among(real, rng))
    assert copy.n_trajectories == real.n_trajectories + CANARIES
    assert reconstructs(canaries.log_luck(copy), 16)
    assert reconstructs(canaries.log_luck(moved(copy, jitter_m=3000)), 8)
    assert not reconstructs(canaries.log_luck(strangers.among(real, rng)), 0)


def test_at_two_stations_the_places_of_canaries_prove_nothing():
    real, rng = rider_groups()[0].take(np.arange(20)), np.random.default_rng(0)
    assert not canaries_like(real, rng).log_luck(real).any()


@pytest.mark.parametrize("tables", [groups, rider_groups])
def test_in_a_rehearsal_no_fixed_seed_picks_rows_by_the_side_that_they_are_on(tables, monkeypatch):
    real, _, holdout = tables()
    evidence = evidence_of(real, fresh(moved(real, north_m=1234)), holdout=holdout, coin=0.5)
    seeds, default_rng = [], np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: seeds.append(seed) or default_rng(seed))
    membership.attack(evidence)
    assert released_gallery(evidence).shift.lat and set(seeds) == {None}


def test_in_a_rehearsal_either_side_may_give_the_row_that_centres_the_alignment():
    real, _, holdout = groups()
    sides = [real, moved(holdout, north_m=500_000)]
    assert {_pooled(sides, None).lat[0] > real.lat.max() for _ in range(40)} == {False, True}
