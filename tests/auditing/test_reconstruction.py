import json
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from small_roads import eastward, metres, roads_of, trips_of

import veilway
from veilway.auditing.attacks.reconstruction import ATTACKS, task
from veilway.auditing.attacks.reconstruction.chain import Chain
from veilway.auditing.attacks.reconstruction.forward_backward import posterior
from veilway.auditing.evidence import Evidence, Key, MissingEvidence
from veilway.example import road_edges, simulate_trips
from veilway.geo import distance_m
from veilway.manifest import Manifest
from veilway.obfuscation.methods import protect
from veilway.roads.network import read_roads

BY_NAME = {attack.name: attack for attack in ATTACKS}


@pytest.fixture(scope="module")
def city():
    trips, known = simulate_trips(trips=40, seed=1), simulate_trips(trips=150, seed=2)
    return {"real": trips, "background": known, "roads": read_roads(road_edges())}


def evidence_of(real, released, manifest=None, **known):
    key = Key(trajectory=np.arange(real.n_trajectories), person=real.owner)
    return Evidence(
        real=real,
        released=released,
        key=key,
        manifest=Manifest.from_json({"format_version": 1, **(manifest or {})}),
        **known,
    )


@pytest.mark.parametrize("name", BY_NAME)
def test_the_real_trips_are_recovered_whatever_the_manifest_claims(name, city):
    outcome = BY_NAME[name].run(
        evidence_of(released=city["real"], manifest={"method": "laplace", "radius_m": 900}, **city)
    )
    assert outcome.success.mean() > 0.95 and outcome.control.mean() < 0.1
    assert outcome.figures["mean_error_m"] < 20


@pytest.mark.parametrize("name", BY_NAME)
def test_other_peoples_trips_give_nothing_away(name, city):
    outcome = BY_NAME[name].run(evidence_of(released=simulate_trips(trips=40, seed=3), **city))
    assert outcome.success.mean() < 0.05


@pytest.mark.parametrize("name", ["smoother", "denoiser", "road-hmm"])
def test_noise_on_every_fix_averages_away(name, city, source):
    manifest, real = {"method": "laplace", "radius_m": 300}, city["real"]
    released = protect(real, **manifest, source=source)
    outcome = BY_NAME[name].run(evidence_of(released=released, manifest=manifest, **city))
    assert outcome.figures["mean_error_m"] < 0.5 * distance_m(real.lat, real.lon, released.lat, released.lon).mean()
    assert set(outcome.recovered.trajectory_ids) <= set(real.trajectory_ids)


def test_the_road_model_beats_the_smoother_on_a_route_that_it_knows(city, source):
    manifest, real = {"method": "waypoint", "radius_m": 300}, city["real"]
    evidence = evidence_of(
        real, protect(real, **manifest, source=source), manifest, roads=city["roads"], background=real
    )
    errors = [BY_NAME[name].run(evidence).figures["mean_error_m"] for name in ("road-hmm", "smoother")]
    assert errors[0] < 0.7 * errors[1]


def test_the_posterior_is_that_of_every_path_and_shift_written_out():
    rng, count, steps = np.random.default_rng(0), 4, 4
    xy, moves = rng.uniform(0, 600, (count, 2)), rng.dirichlet(np.ones(count), count)
    share, shifts = rng.dirichlet(np.ones(count)), rng.normal(0, 200, (2, 3)).astype(np.float32)
    fixes, fix_step = np.c_[rng.uniform(0, 600, (3, 2)), [1 / 150, 1 / 100, 1 / 150]], [1, 1, 3]
    expected = np.zeros((steps, count))
    for *path, shift in product(*[range(count)] * steps, shifts.T):
        chance = share[path[0]] * np.prod([moves[a, b] + 0.01 * share[b] for a, b in pairwise(path)])
        missed_m = np.linalg.norm(xy[path][fix_step] + shift - fixes[:, :2], axis=1)
        expected[range(steps), path] += chance * np.exp(-missed_m @ fixes[:, 2])

    each, offsets = np.tile(np.arange(count, dtype=np.int32), steps), count * np.arange(steps + 1)
    chain = Chain(
        100.0,
        each[:count].astype(int),
        each[:count].astype(int),
        xy,
        share,
        offsets,
        each,
        moves.ravel().astype(np.float32),
    )
    belief = posterior(chain, offsets, each, fixes, np.searchsorted(fix_step, np.arange(steps + 1)), shifts)
    assert belief.reshape(steps, count) == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=1e-5)


def test_the_road_model_undoes_a_shift_that_a_known_route_gives_away(source):
    """Everybody turns the same corner, so its place in a released trip shows the shift."""
    corner = np.r_[eastward(1, 41, step_m=150)[0], np.c_[np.full(40, 6000), 150 * np.arange(1, 41)]]
    real, manifest = trips_of(np.tile(corner, (60, 1, 1))), {"method": "waypoint", "radius_m": 150}
    released = protect(real, **manifest, source=source)
    evidence = evidence_of(real, released, manifest, roads=roads_of([(0, 0), (6000, 0), (6000, 6000)]), background=real)
    errors_m = [BY_NAME[name].run(evidence).figures["mean_error_m"] for name in ("road-hmm", "smoother")]
    assert errors_m[0] < 150 and errors_m[1] > 400


def test_a_commute_gives_home_away_once_trips_are_linked(source):
    homes = np.repeat([(0, 0), (0, 9000)], 150, axis=0)[:, None]
    real = trips_of(eastward(300, 33, step_m=150) + homes, owner=np.arange(300) // 150)
    manifest = {"method": "waypoint-with-ends", "radius_m": 300}
    evidence = evidence_of(real, protect(real, **manifest, source=source), manifest)
    assert BY_NAME["averaging"].applies(evidence)
    assert BY_NAME["averaging"].run(evidence).success.mean() > 0.9
    assert BY_NAME["smoother"].run(evidence).success.mean() < 0.15
    assert not BY_NAME["averaging"].applies(replace(evidence, released=trips_of(metres(real))))


@pytest.mark.parametrize(("method", "radius_m"), [("waypoint-in-place", 300), ("waypoint", 120)])
def test_a_home_that_is_left_in_every_direction_is_found_though_it_was_never_read(method, radius_m, source):
    bearing = np.random.default_rng(0).uniform(0, 2 * np.pi, (300, 1, 1))
    real = trips_of(
        eastward(300, 60, step_m=70)[..., :1] * np.dstack([np.cos(bearing), np.sin(bearing)]), owner=[0] * 300
    )
    manifest = {"method": method, "radius_m": radius_m}
    evidence = evidence_of(real, protect(real, **manifest, source=source), manifest)
    assert BY_NAME["averaging"].run(evidence).success[:300].mean() > 0.5
    assert BY_NAME["smoother"].run(evidence).success[:300].mean() < 0.1


@pytest.mark.parametrize(("drivers", "has_users", "quiet_share"), [(60, True, 0.5), (9, True, 1), (60, False, 1)])
def test_only_a_place_that_many_people_share_is_left_out_of_the_verdict(drivers, has_users, quiet_share):
    """All trips leave one rank, each for a place of its own. The release shows the rank and hides the others."""
    xy = eastward(60, 2, step_m=3000) * np.arange(1, 61)[:, None, None] / 10
    real = replace(trips_of(xy, owner=np.arange(60) * drivers // 60), has_users=has_users)
    outcome = BY_NAME["smoother"].run(evidence_of(real, trips_of(0 * xy), {"method": "laplace", "radius_m": 5}))
    assert outcome.figures["quiet_share"] == quiet_share
    assert outcome.figures["ends_found"] == 0.5
    assert outcome.success.mean() == outcome.figures["quiet_ends_found"] == quiet_share - 0.5
    assert outcome.figures.get("busy_ends_found") == (1 if quiet_share < 1 else None)


def test_the_attacker_knows_which_waypoint_made_a_file(city, source):
    released = protect(city["real"], method="waypoint-with-ends", radius_m=300, source=source)
    for version, is_read in ((None, True), (1, False)):
        manifest = {"format_version": version, "method": "waypoint", "radius_m": 300}
        seen = task.task_of(evidence_of(city["real"], released, manifest)).seen
        assert (np.isfinite(seen.noise_m[seen.ends]) == is_read).all()


@pytest.mark.parametrize("name", BY_NAME)
def test_trips_of_one_fix(name, city, source):
    real = city["real"].keep_rows(np.diff(city["real"].row_trajectory, prepend=-1) > 0)
    released = protect(real, method="laplace", radius_m=10, source=source)
    outcome = BY_NAME[name].run(evidence_of(real, released, roads=city["roads"], background=real))
    assert outcome.success.mean() > 0.9


@pytest.mark.parametrize(("name", "lacking"), [("denoiser", "background"), ("road-hmm", "roads"), ("smoother", "key")])
def test_an_attack_names_what_it_lacks(name, lacking, city):
    with pytest.raises(MissingEvidence, match=f"--{lacking}"):
        BY_NAME[name].run(replace(evidence_of(released=city["real"], **city), **{lacking: None}))


def test_an_audit_reads_the_manifest_and_fails_a_small_radius(cli, city, tmp_path):
    real, released, key, result = (tmp_path / name for name in ("real.csv", "out.csv", "key.csv", "audit.json"))
    city["real"].to_frame().drop("user").write_csv(real)
    veilway.obfuscate(real, released, radius=10, key=key, method="laplace")
    run = cli("audit", real, released, "--key", key, "--json", result)
    assert run.status == 3
    assert "real.csv: No column names the user" in run.err and "out.csv: No column" not in run.err
    audit = json.loads(result.read_text())
    (found,) = (attack for attack in audit["attacks"] if attack["kind"] == "reconstruction")
    assert found["success"] > 0.95 and found["mean_error_m"] > 0 and "reconstruction" in audit["skipped"]


def test_an_endless_trip_does_not_crowd_the_others_out_of_the_sample(city, monkeypatch):
    monkeypatch.setattr(task, "MOST_ROWS", 1000)
    short = city["real"].take(np.arange(5))
    real = short.concatenate([short, simulate_trips(trips=1, interval_s=0.1, seed=4)])
    assert short.n_rows < 1000 < real.sizes[-1]
    for seed in range(8):
        evidence = evidence_of(real, real, {"method": "laplace", "radius_m": 300}, rng=np.random.default_rng(seed))
        assert task.task_of(evidence).released.n_trajectories == 5
