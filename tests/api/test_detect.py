import json
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import veilway
from veilway.detection.scoring import score
from veilway.detection.training import TrainingSettings
from veilway.example import road_edges, simulate_trips
from veilway.example.city import PLANE
from veilway.io.tables.read import read
from veilway.io.tables.write import write_table
from veilway.motion.tracks import Tracks
from veilway.roads.network import read_roads

pytestmark = pytest.mark.usefixtures("few_examples")


@pytest.fixture(scope="module")
def few_examples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("veilway.api.detect.TrainingSettings", partial(TrainingSettings, examples=4500, hubs=250))
        yield


@pytest.fixture(scope="module")
def past():
    return simulate_trips(trips=600, seed=0)


@pytest.fixture(scope="module")
def future():
    return simulate_trips(trips=400, seed=1)


@pytest.fixture(scope="module")
def labelled(future):
    return veilway.detect_simulate(future, seed=0)


@pytest.fixture(scope="module")
def plain(past, few_examples, tmp_path_factory):
    return veilway.detect_train(past, tmp_path_factory.mktemp("detect") / "plain.model", roads=road_edges(), seed=0)


@pytest.fixture(scope="module")
def fleet(past, few_examples):
    return veilway.detect_train(past, protection="laplace", radius=(50, 300), seed=0)


def with_truth(scores, labelled):
    return scores.join(labelled.data.select("trajectory", truth="kind").unique(), on="trajectory")


def test_anomalies_are_found_and_explained(plain, labelled):
    scores = veilway.detect_score(labelled, model=plain).data
    assert scores.columns == ["trajectory", "score", "flagged", "kind", "reason"]
    scores = with_truth(scores, labelled)
    assert roc_auc_score(scores["truth"] != "normal", scores["score"]) > 0.97
    assert scores.filter(truth="normal")["flagged"].mean() < 0.05
    assert (scores["kind"] == scores["truth"]).mean() > 0.9
    assert ((scores["kind"] == "normal") == ~scores["flagged"]).all()
    speeds = scores.filter(kind="speeding")["reason"].str.extract_groups(r"(\d+) km/h where the limit is (\d+) km/h")
    speed, limit = speeds.struct.unnest().cast(int)
    assert speed.null_count() == 0 and (speed > limit).mean() > 0.95
    assert set(limit) <= set(read_roads(road_edges()).speed_limit_kmh)
    for kind, words, low, high in (("detour", "shortest route", 1.6, 3), ("speeding", "usual speed", 1.4, 2)):
        figures = scores.filter(truth=kind)["reason"].str.extract(rf"^([\d.]+) times the {words}").cast(float)
        assert low < figures.median() < high


def test_a_saved_model_and_a_smaller_batch_give_the_same_scores(plain, future):
    whole = veilway.detect_score(future, model=plain).data
    part = veilway.detect_score(future.take(np.arange(100, 130)), model=plain.output).data
    assert part["score"].to_numpy() == pytest.approx(whole["score"][100:130].to_numpy(), abs=1e-6)
    assert plain.output.stat().st_mode & 0o077 == 0


def test_short_and_foreign_trips_are_not_scored(plain, future):
    trips = future.take(np.arange(5))
    place, trip = np.arange(trips.n_rows) - trips.offsets[trips.row_trajectory], trips.row_trajectory
    frozen_us = np.where(trip == 2, trips.time_us[trips.offsets[2]], trips.time_us)
    trips = replace(trips, lat=trips.lat + (trip == 3), time_us=frozen_us).keep_rows((trip > 1) | (place <= trip))
    scores = score(plain.detector, trips)
    assert scores["kind"].to_list()[:4] == ["too_short"] * 3 + ["outside_area"]
    assert scores["score"].is_null().to_list() == [True] * 4 + [False]
    assert not scores["flagged"][:4].any()
    assert score(plain.detector, trips.take(np.arange(0))).height == 0


def test_lost_fixes_and_faster_sampling_are_not_taken_for_fraud(plain, future):
    patchy = future.keep_rows(np.random.default_rng(0).random(future.n_rows) < 0.5)
    for trips in (patchy, simulate_trips(trips=150, interval_s=2, seed=2)):
        assert score(plain.detector, trips)["score"].mean() < 0.2


def test_a_higher_false_alarm_rate_flags_about_that_share(plain, future):
    assert 0.08 < veilway.detect_score(future, model=plain, false_alarm_rate=0.2).data["flagged"].mean() < 0.32


@pytest.mark.parametrize(("radius", "least_auc"), [(50, 0.93), (300, 0.85)])
def test_one_model_serves_different_radii(fleet, labelled, radius, least_auc):
    released = veilway.obfuscate(labelled, method="laplace", radius=radius)
    found = veilway.detect_evaluate(released, model=fleet, labels=labelled, key=released.key)
    assert not found.protected_here
    assert found.models[0].overall.auc > max(least_auc, found.rule.overall.auc)


@pytest.mark.usefixtures("repeatable_obfuscation")
def test_ranges_hold_the_true_length_and_widen_with_the_noise(fleet, labelled):
    trips = read(labelled.data)
    true_km = dict(zip(trips.trajectory_ids, Tracks.of(trips, PLANE).length_m / 1000, strict=True))
    widths = []
    for radius in (50, 300):
        released = veilway.obfuscate(labelled, method="laplace", radius=radius)
        scores = veilway.detect_score(released, model=fleet, key=released.key).data
        low, high = scores["reason"].str.extract_groups(r"\(([\d.]+) to ([\d.]+) km").struct.unnest().cast(float)
        assert 0.84 < ((low <= (km := scores["trajectory"].replace_strict(true_km))) & (km <= high)).mean() < 0.99
        widths.append((high / low).median())
    assert widths[0] < widths[1] < 2


def test_evaluate_protects_plain_trips_but_never_twice(fleet, labelled):
    assert veilway.detect_evaluate(labelled, model=fleet, seed=0).protected_here
    released = veilway.obfuscate(labelled, method="laplace", radius=150)
    kinds = released.key.join(labelled.data.select("trajectory", "kind").unique(), on="trajectory")
    by_hand = released.data.join(kinds.select("kind", trajectory="released_trajectory"), on="trajectory")
    assert not veilway.detect_evaluate(by_hand, model=fleet).protected_here


def test_labels_may_be_a_table_of_two_columns(plain, labelled):
    labels = labelled.data.select("trajectory", pl.col("kind").str.to_uppercase()).unique().sort("trajectory")
    found = veilway.detect_evaluate(labelled.data.drop("kind"), model=plain, labels=labels.head(300))
    assert (sum(found.counts.values()), found.left_out) == (300, 100)
    with pytest.raises(veilway.VeilwayError, match="No trip has a kind"):
        veilway.detect_evaluate(
            labelled, model=plain, labels=labels.with_columns(trajectory="x" + pl.col("trajectory"))
        )


def test_scoring_warns_of_trips_that_look_otherwise_protected(plain, fleet, future, caplog):
    veilway.detect_score(future, model=plain)
    assert not caplog.text
    veilway.detect_score(future, model=fleet)
    assert "look unprotected" in caplog.text
    veilway.detect_score(veilway.obfuscate(future, method="laplace", radius=500).data, model=plain)
    assert "far noisier" in caplog.text


def test_the_page_shows_an_id_as_text(plain, labelled, tmp_path):
    hostile = labelled.data.with_columns(trajectory="<script>" + pl.col("trajectory"))
    scores = veilway.detect_score(hostile, model=plain, html=tmp_path / "top.html", top=3).data
    page = (tmp_path / "top.html").read_text()
    worst = scores.sort("score")["trajectory"][-1].removeprefix("<script>")
    assert f"1. Trip &lt;script&gt;{worst}<" in page
    assert page.count('<figure class="map">') == 3
    assert page.count("<script>") == 1


def test_the_commands_from_simulation_to_evaluation(cli, plain, future, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(future, "trips.csv")
    assert (
        "200 normal, 100 detour, 100 speeding"
        in cli("detect", "simulate", "trips.csv", "-o", "kinds.csv", "--seed", 0).out
    )
    assert cli("obfuscate", "kinds.csv", "-o", "noisy.csv", "--radius", 100, "--key", "key.csv").status == 0

    refused = cli("detect", "score", "noisy.csv", "--model", plain.output, "-o", "scores.csv")
    assert refused.status == 2
    assert "--protection waypoint --radius 100" in refused.err
    assert "already obfuscated" in cli("detect", "train", "noisy.csv", "-o", "model").err
    assert not (tmp_path / "scores.csv").exists()

    assert (
        "private" in cli("detect", "train", "trips.csv", "-o", "model", "--protection", "waypoint", "--radius", 100).out
    )
    assert cli("detect", "score", "noisy.csv", "--model", "model", "-o", "scores.csv", "--html", "top.html").status == 0
    assert pl.read_csv("scores.csv").height == 400
    assert "add --labels and --key" in cli("detect", "evaluate", "noisy.csv", "--model", "model").err
    options = ["--labels", "kinds.csv", "--key", "key.csv", "--json", "found.json", "-o", "found.html"]
    assert cli("detect", "evaluate", "noisy.csv", "--model", "model", *options).status == 0
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["auc"] > 0.75
    assert list(found["by_kind"]) == ["detour", "speeding"]
    assert found["baselines"][0]["name"] == "length and speed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "forest"}, "boosted, cnn"),
        ({"protection": "blur"}, "protection blur"),
        ({"radius": 100}, "Name its method with protection"),
        ({"protection": "laplace", "radius": "wide"}, "Give metres"),
        ({"protection": "laplace", "radius": "100,nan"}, "radius must be"),
        ({"false_alarm_rate": 1}, "For 1%, give 0.01"),
        ({"device": "cuda"}, 'method="cnn"'),
    ],
)
def test_bad_options_are_refused_before_reading(options, message):
    with pytest.raises(veilway.VeilwayError, match=message):
        veilway.detect_train("absent.csv", **options)


@pytest.mark.parametrize(
    ("kind", "message"),
    [(pl.lit("taxi"), "holds 'taxi'"), (pl.col("kind").reverse().shift(3), "different kinds")],
)
def test_bad_labels_are_refused(labelled, kind, message):
    with pytest.raises(veilway.VeilwayError, match=message):
        veilway.detect_train(labelled.data.with_columns(kind=kind))


def test_the_hand_off_from_operator_to_service_and_back(cli, labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(simulate_trips(trips=1500, seed=5), "past.csv")
    write_table(road_edges(), "roads.csv")
    labelled.data.with_columns(trajectory="00" + pl.col("trajectory"), user="driver " + pl.col("trajectory")).write_csv(
        "today.csv"
    )
    for command in (
        "synthesize past.csv --roads roads.csv --unit trip -o synthetic.csv",
        "obfuscate today.csv --roads roads.csv --radius 100 -o noisy.csv --key key.csv",
        "obfuscate past.csv --roads roads.csv --radius 100 -o sample.csv",
        # The service reads the shared files and the map, and nothing else.
        "detect train synthetic.csv --roads roads.csv --protection waypoint --radius 100 --calibrate sample.csv "
        "--false-alarm-rate 0.04 -o service.model --seed 0",
        "detect score sample.csv --model service.model -o ordinary.csv",
        "detect score noisy.csv --model service.model -o scores.csv",
        "detect score scores.csv --key key.csv -o joined.csv",
        "detect score noisy.csv --model service.model --key key.csv -o direct.csv --html top.html",
    ):
        assert (run := cli(*command.split())).status == 0, run.err
    joined, direct = (
        pl.read_csv(name, schema_overrides={"trajectory": pl.String}) for name in ("joined.csv", "direct.csv")
    )
    assert joined.sort("trajectory").equals(direct.sort("trajectory"))
    ordinary = pl.read_csv("ordinary.csv").drop_nulls("score")
    assert ordinary["flagged"].sum() == pytest.approx(0.04 * ordinary.height, abs=2)
    assert joined.height == 400 and (joined["user"] == "driver " + joined["trajectory"].str.slice(2)).all()
    assert f"1. Trip {joined['trajectory'][0]}<" in (tmp_path / "top.html").read_text()
    found = with_truth(joined.drop_nulls("score").with_columns(pl.col("trajectory").str.slice(2)), labelled)
    assert roc_auc_score(found["truth"] != "normal", found["score"]) > 0.7

    assert cli("obfuscate", "today.csv", "-o", "again.csv", "--key", "other.csv").status == 0
    assert "these very trips" in cli("detect", "score", "scores.csv", "--key", "other.csv", "-o", "no.csv").err
    assert "Without --model" in cli("detect", "score", "noisy.csv", "--key", "key.csv", "-o", "no.csv").err
    assert "needs --model" in cli("detect", "score", "noisy.csv", "-o", "no.csv").err
    assert not (tmp_path / "no.csv").exists()


def test_calibration_needs_ordinary_trips_under_the_same_protection(past, monkeypatch):
    monkeypatch.setattr("veilway.api.detect.TrainingSettings", partial(TrainingSettings, examples=1, hubs=50))
    real = simulate_trips(trips=30, seed=7)
    with pytest.raises(veilway.InputError, match="no manifest that shows a protection"):
        veilway.detect_train(past, protection="laplace", calibrate=real)
    with pytest.raises(veilway.OptionError, match="--protection waypoint --radius 300"):
        veilway.detect_train(past, protection="laplace", calibrate=veilway.obfuscate(real))
    with pytest.raises(veilway.TooLittleDataError, match="No trip of calibrate can be scored"):
        veilway.detect_train(past, calibrate=real.to_frame().with_columns(kind=pl.lit("detour")))


def test_the_cnn_learns_and_survives_its_file(past, labelled, plain, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("veilway.api.detect.TrainingSettings", partial(TrainingSettings, examples=1, hubs=50))
    cnn = veilway.detect_train(past, tmp_path / "cnn.model", method="cnn", seed=0)
    found = veilway.detect_evaluate(labelled, model=[cnn, cnn.output, plain])
    assert found.models[0].overall == found.models[1].overall
    assert found.models[0].overall.auc > 0.8
