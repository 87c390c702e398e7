"""What `release` publishes, and what it does when a part of its audit fails."""

import json

import numpy as np
import pytest
from audited import fresh, groups, rider_groups
from polars.exceptions import PanicException

import veilway
from veilway.auditing import protocol
from veilway.auditing.canaries import CANARIES
from veilway.engine.batches import whole
from veilway.errors import InputError, TooLittleDataError
from veilway.io.artefacts.models import ModelFile
from veilway.io.tables.write import write_table
from veilway.privacy.promise import private_manifest
from veilway.synthesis.demand.synthesizer import PrivateTripTable
from veilway.synthesis.synthesizer import SynthesisOutput
from veilway.synthesis.weeks.synthesizer import PrivateWeeks

GUARANTEED = private_manifest({"epsilon": 8.0, "delta": 1e-8}, unit="person", output="weeks", public=[])
UNPROVEN = veilway.Manifest(method="own", output="weeks", unit="person", guarantee="There is none.")


def few(table, people=60):
    return table.keep_users(np.arange(table.n_users) < people)


@pytest.fixture
def method(monkeypatch):
    """Put a function of the input in the place of the private methods. Returns the inputs that it gets."""

    def use(generate, manifest=GUARANTEED):
        def make(self, real):
            inputs.append(whole(real))
            table = fresh(generate(inputs[-1]), pseudonyms=True)
            return SynthesisOutput(table=table, manifest=manifest, model=ModelFile("own", {}, {}))

        inputs = []
        for synthesizer in PrivateWeeks, PrivateTripTable:
            monkeypatch.setattr(synthesizer, "make", make)
        return inputs

    return use


def strangers(table):
    return few(groups()[1])


@pytest.mark.parametrize("tables", [groups, rider_groups])
def test_a_generator_that_returns_its_input_is_stopped_however_few_the_people(method, tables):
    method(lambda table: table)
    result = veilway.release(few(tables()[0], 30))
    assert not result.published and result.audit.guarantee_broken


def test_other_riders_at_the_same_stations_are_published(method):
    method(lambda table: rider_groups()[1])
    assert veilway.release(rider_groups()[0]).published


def test_the_manifest_states_the_chance_of_the_gate():
    assert any("chance of at most 2e-06" in sentence for sentence in GUARANTEED.not_covered)


@pytest.mark.parametrize(("max_risk", "verdict"), [(0.5, "pass"), (0.01, "inconclusive")])
def test_a_method_without_a_guarantee_is_published_on_a_pass_alone(method, tmp_path, max_risk, verdict):
    method(lambda table: groups()[1], UNPROVEN)
    result = veilway.release(groups()[0], tmp_path / "out", max_risk=max_risk)
    assert (result.audit.verdict, result.published) == (verdict, verdict == "pass")
    assert (tmp_path / "out/public/data.csv").exists() == result.published


@pytest.mark.parametrize(
    ("error", "tries", "note"),
    [(TooLittleDataError, 3, "too few people for a rehearsal"), (InputError, 1, "rehearsal could not be done")],
)
def test_without_a_rehearsal_the_release_itself_is_attacked(method, error, tries, note):
    def refuses_rehearsals(table):
        if len(inputs) > 1:
            raise error("No.")
        return strangers(table)

    inputs = method(refuses_rehearsals)
    result = veilway.release(few(groups()[0]))
    assert (result.published, len(inputs), result.audit.verdict) == (True, 1 + tries, "inconclusive")
    assert [one.name for one in result.audit.skipped] == ["membership"] and result.audit.attacks
    assert note in result.summary()


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("auditing.protocol.evidence_of", MemoryError),
        ("auditing.protocol.canaries_like", ValueError),
        ("auditing.attacks.membership.draw_trials", IndexError),
        ("auditing.verdict.measure_risk", ZeroDivisionError),
        ("auditing.audit.compare", PanicException),
        ("auditing.audit.compare_links", InputError),
        ("auditing.audit.compare_volumes", OSError),
        ("auditing.audit.off_map", KeyError),
        ("auditing.audit.forecast_measures", RuntimeError),
        ("report.audit_page.flow_maps", OverflowError),
        ("api.release_folder.record_page", TypeError),
        ("api.audit_result.AuditResult.to_json", RecursionError),
    ],
)
def test_no_failure_of_the_audit_withholds_a_guaranteed_release(method, monkeypatch, tmp_path, step, error):
    def fail(*arguments, **keywords):
        raise error("planted")

    method(strangers)
    monkeypatch.setattr(f"veilway.{step}", fail)
    result = veilway.release(few(groups()[0]), tmp_path / "out", train_models="forecast" in step)
    assert result.published and result.summary() and (tmp_path / "out/public/data.csv").exists()
    notes = json.loads((tmp_path / "out/private/audit.json").read_text())["notes"]
    failed = [note for note in notes if "could not be done" in note]
    assert failed and all("planted" in note for note in failed)


def test_a_failed_attack_does_not_let_a_copy_through(method, monkeypatch):
    method(lambda table: table)
    monkeypatch.setattr(protocol, "judge", lambda *arguments, **keywords: 1 / 0)
    assert not veilway.release(few(groups()[0])).published


def test_models_are_trained_only_on_request(method):
    method(strangers)
    for asked in False, True:
        utility = veilway.release(few(groups()[0]), train_models=asked).audit.utility
        assert ("forecast_kept" in [measure.name for measure in utility]) == asked


def test_the_rehearsal_is_bounded_but_keeps_enough_people(method, monkeypatch):
    monkeypatch.setattr(protocol, "MOST_REHEARSED_ROWS", 1000)
    monkeypatch.setattr(protocol, "LEAST_REHEARSED_PEOPLE", 100)
    inputs = method(lambda table: rider_groups()[1])
    audit = veilway.release(rider_groups()[0]).audit
    assert 40 < inputs[1].n_users - CANARIES < 90 and inputs[1].n_rows < 1000
    assert {one.name: one.value for one in audit.utility}["total"] == 0


def test_trip_tables_with_attributes_are_released_audited_and_swept(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real, others, holdout = rider_groups()
    write_table(type(real).concatenate([real, others]), "real.csv")
    write_table(holdout, "holdout.csv")
    options = ["--attributes", "fare", "--unit", "trip"]
    assert "could not be done" not in cli("release", "real.csv", "-o", "out", *options).out
    assert cli("audit", "real.csv", "out/public/data.csv", "--holdout", "holdout.csv", "--json", "a.json").status == 0
    assert cli("tradeoff", "real.csv", "--epsilon", "4,", *options, "-o", "t.html", "--json", "t.json").status == 0
    released, audited, swept = (
        json.loads((tmp_path / name).read_text()) for name in ("out/private/audit.json", "a.json", "t.json")
    )
    for audit in released, audited, swept["settings"][0]["audit"]:
        assert {one["name"]: one for one in audit["utility"]}["fare_with_distance"]["kept"] > 0.5
        assert {"known-end", "unique-trips", "copies"} <= {one["name"] for one in audit["attacks"]}
        assert not audit["objections"]


def test_an_attack_of_the_user_s_own_counts_in_the_verdict_but_cannot_withhold_a_guaranteed_release(method):
    def knows_the_sides(evidence):
        inside, outside = np.ones(evidence.real.n_users), np.zeros(evidence.holdout.n_users)
        people = np.arange(len(inside))
        return veilway.Outcome(person=people, success=inside, control=0.0, membership_scores=(inside, outside))

    method(strangers, private_manifest({"epsilon": 0.5, "delta": 1e-8}, unit="person", output="weeks", public=[]))
    result = veilway.release(groups()[0], attacks=[knows_the_sides])
    assert (result.published, result.audit.verdict, result.audit.guarantee_broken) == (True, "fail", False)


def test_the_membership_test_alone_stops_a_copy_that_leaves_out_the_canaries(method):
    manifest = private_manifest({"epsilon": 0.5, "delta": 1e-8}, unit="person", output="weeks", public=[])
    method(lambda table: table.keep_users(~table.user_ids.str.starts_with("canary").to_numpy()), manifest)
    assert not veilway.release(groups()[0]).published
