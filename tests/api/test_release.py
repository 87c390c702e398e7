import json
import re
import shutil

import polars as pl
import pytest

import veilway
from veilway.api.audit_result import AuditResult
from veilway.engine.batches import whole
from veilway.example import AREA, simulate_checkins, simulate_rides, stations
from veilway.io.artefacts.models import ModelFile
from veilway.io.tables.write import write_table
from veilway.preparation.pipeline import as_weeks
from veilway.privacy.promise import private_manifest
from veilway.privacy.relabel import relabel
from veilway.synthesis.synthesizer import SynthesisOutput
from veilway.synthesis.weeks.synthesizer import PrivateWeeks


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "weeks.csv"
    write_table(as_weeks(simulate_checkins(people=300, weeks=2)), path)
    return path


@pytest.fixture(scope="module")
def earlier(weeks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier") / "out"
    assert veilway.release(weeks, folder, epsilon=4, area=AREA).published
    return folder


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_release_has_a_public_and_an_owner_only_part(earlier):
    assert files(earlier / "public") == ["README.md", "data.csv", "datapackage.json", "manifest.json"]
    assert files(earlier / "private") == ["audit.json", "record.html", "report.html", "settings.toml"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in [earlier / "private", *(earlier / "private").iterdir()])
    audit = json.loads((earlier / "private/audit.json").read_text())
    assert {attack["kind"] for attack in audit["attacks"]} == {"matching", "membership", "home", "copying"}
    assert audit["skipped"] == []
    assert pl.read_csv(earlier / "public/data.csv")["user"].n_unique() == pytest.approx(300, abs=130)


def test_an_earlier_release_is_not_replaced_without_force(cli, weeks, earlier):
    before = (earlier / "public/data.csv").read_bytes()
    run = cli("release", weeks, "-o", earlier)
    assert run.status == 2 and "--force" in run.err
    assert (earlier / "public/data.csv").read_bytes() == before


def test_a_method_that_breaks_its_guarantee_is_withheld_and_the_older_release_withdrawn(
    cli, weeks, earlier, tmp_path, monkeypatch
):
    def copy(self, real):
        manifest = private_manifest({"epsilon": 0.1, "delta": 1e-8}, unit="person", output="weeks", public=[])
        return SynthesisOutput(
            table=relabel(whole(real), pseudonyms=True)[0], manifest=manifest, model=ModelFile("copy", {}, {})
        )

    monkeypatch.setattr(PrivateWeeks, "make", copy)
    folder = shutil.copytree(earlier, tmp_path / "out")
    run = cli("release", weeks, "-o", folder, "--force", "--save-model", tmp_path / "model")
    assert run.status == 3 and "Nothing was published" in run.out
    assert not (folder / "public").exists() and not (tmp_path / "model").exists()
    assert (folder / "earlier-1-public/data.csv").read_bytes() == (earlier / "public/data.csv").read_bytes()
    assert veilway.release(weeks).data.is_empty()


def test_a_guaranteed_release_is_not_gated_on_the_verdict(weeks, monkeypatch):
    monkeypatch.setattr(AuditResult, "verdict", "fail")
    assert veilway.release(weeks, epsilon=4, area=AREA, count=10).published


def test_a_model_may_not_be_saved_inside_the_release(cli, weeks, tmp_path):
    assert cli("release", weeks, "-o", tmp_path, "--save-model", tmp_path / "public/model").status == 2


def test_pseudonymous_weeks_are_never_released(weeks):
    pytest.importorskip("torch")
    with pytest.raises(veilway.VeilwayError, match="pseudonyms=True"):
        veilway.release(weeks, method="trajgan", pseudonyms=True)


def test_a_trip_table_is_described_in_trips_and_stations(tmp_path):
    rides = simulate_rides(riders=1500, days=7)
    made = veilway.release(rides, tmp_path, places=stations(), unit="trip", epsilon=8)
    rehearsed = int(re.search(r"made from ([\d,]+) of the real trips", made.summary())[1].replace(",", ""))
    assert rehearsed == pytest.approx(len(rides) * 2 / 3, rel=0.1)
    card = (tmp_path / "public/README.md").read_text(encoding="utf-8")
    assert "The mean cell holds about" in card and not re.search(r"about \d\d? m wide", card)
    assert "<circle" in (tmp_path / "private/report.html").read_text(encoding="utf-8")
