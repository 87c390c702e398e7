"""`veilway.demo`: every job on the simulated city, and an index page of the results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from veilway.api.audit import audit
from veilway.api.detect import detect_evaluate, detect_score, detect_simulate, detect_train
from veilway.api.forecast import forecast_evaluate
from veilway.api.obfuscate import obfuscate
from veilway.api.release import Release, release
from veilway.api.results import Result, as_frame_html
from veilway.example.checkins import simulate_checkins
from veilway.example.city import road_edges
from veilway.example.rides import simulate_rides, stations
from veilway.example.trips import simulate_trips
from veilway.io.atomic import check_outputs
from veilway.io.tables.write import write_table, write_text
from veilway.options import Force, Option, PathLike, Seed, command
from veilway.progress import log, quiet
from veilway.report.audit_page import density_maps, trip_map
from veilway.report.audit_words import percent
from veilway.report.demo import Stop, demo_page

_BESIDE_LIMIT = {"pass": "safely under", "fail": "over", "inconclusive": "but the drivers are too few to be sure of"}
_AS_PUBLICATION = {
    "pass": "The whole audit passes.",
    "fail": "The whole audit, which asks whether the trips could be published, fails: each is still one real trip.",
    "inconclusive": "The whole audit, which asks whether the trips could be published, is inconclusive.",
}


@dataclass(frozen=True)
class Demo(Result):
    index: Path
    stops: tuple[Stop, ...]

    def summary(self) -> str:
        lines = [f"{stop.title}: {stop.finding}" for stop in self.stops]
        return "\n".join([*lines, f"All of the data is simulated. Open {self.index}"])

    def _repr_html_(self) -> str:
        return as_frame_html(demo_page(self.stops))


@command
def demo(
    output: Annotated[PathLike, Option("The folder to write.", metavar="PATH")] = "veilway-demo",
    *,
    people: int = 5000,
    seed: Seed = None,
    force: Force = False,
) -> Demo:
    """Simulate a city, run each job on it, and write the results and `index.html` in the folder `output`."""
    folder, seed = Path(output).expanduser(), seed or 0
    check_outputs(
        [folder / "index.html"], folders=[folder / part for part in ("input", *_STOPS)], inputs=[], force=force
    )
    log.info(f"Simulating a city of {people:,} people, with its roads, taxis and bike share.")
    write_table(road_edges(), folder / "input/roads.csv")
    write_table(simulate_checkins(people=people, weeks=4, seed=seed), folder / "input/checkins.csv")
    write_table(simulate_checkins(people=people // 15, weeks=9, seed=seed + 1), folder / "input/panel.csv")
    write_table(simulate_trips(trips=people // 2, seed=seed), folder / "input/trips.csv")
    write_table(simulate_trips(trips=people // 6, seed=seed + 1), folder / "input/fleet_history.csv")
    write_table(simulate_trips(trips=people // 5, seed=seed + 2), folder / "input/fleet.csv")
    write_table(stations(), folder / "input/stations.csv")
    write_table(simulate_rides(riders=people, days=91, seed=seed), folder / "input/rides.csv")
    stops = []
    for number, (name, (doing, stop)) in enumerate(_STOPS.items(), 1):
        log.info(f"{number} of {len(_STOPS)}: {doing}.")
        with quiet():
            stops.append(stop(folder / "input", folder / name, seed))
    write_text(demo_page(stops), folder / "index.html")
    return Demo(folder / "index.html", tuple(stops))


def _rides(given: Path, folder: Path, seed: int) -> Stop:
    april, pairs = "2024-04-01,2024-04-30", "start_place,end_place"
    made = release(
        given / "rides.csv",
        folder,
        places=given / "stations.csv",
        dates=april,
        attributes="fare",
        table=pairs,
        seed=seed,
        force=True,
    )
    extra = {
        "Data card": "public/README.md",
        "Table": f"public/tables/{pairs.replace(',', '-')}.csv",
        "Record": "private/record.html",
    }
    return Stop(
        title="Publish a month of bike-share trips",
        story="A synthetic trip table, and an origin-destination table with error bars, under one guarantee.",
        finding=_released(made),
        commands=[
            f"veilway release input/rides.csv --places input/stations.csv --dates {april} --attributes fare "
            f"--table {pairs} -o rides"
        ],
        links=_release_links(folder) | {label: f"{folder.name}/{file}" for label, file in extra.items()},
        figures=density_maps(made.audit.evidence),
    )


def _checkins(given: Path, folder: Path, seed: int) -> Stop:
    made = release(given / "checkins.csv", folder, seed=seed, force=True)
    return Stop(
        title="Publish check-ins",
        story="Synthetic people, fitted to noisy statistics, with differential privacy for each real person.",
        finding=_released(made),
        commands=["veilway release input/checkins.csv -o checkins"],
        links=_release_links(folder),
        figures=density_maps(made.audit.evidence),
    )


def _trips(given: Path, folder: Path, seed: int) -> Stop:
    made = release(given / "trips.csv", folder, roads=given / "roads.csv", unit="trip", seed=seed, force=True)
    return Stop(
        title="Publish trips",
        story="Synthetic trips that drive on the public road map, with differential privacy for each real trip.",
        finding=_released(made),
        commands=["veilway release input/trips.csv --roads input/roads.csv --unit trip -o trips"],
        links=_release_links(folder),
        figures=density_maps(made.audit.evidence),
    )


def _obfuscation(given: Path, folder: Path, seed: int) -> Stop:
    real, roads, noisy, key = given / "fleet.csv", given / "roads.csv", folder / "noisy.csv", folder / "key.csv"
    obfuscate(real, noisy, roads=roads, key=key, force=True)
    background = given / "fleet_history.csv"
    result = audit(
        real, noisy, folder / "report.html", key=key, roads=roads, background=background, seed=seed, force=True
    )
    recovering = [finding for finding in result.attacks if finding.kind == "reconstruction"]
    best = max(recovering, key=lambda finding: finding.success)
    return Stop(
        title="Obfuscate trips, and attack them",
        story="Each trip loses its first and last two minutes, gets noise, is shifted as a whole and is put back on "
        "the roads. That hides where someone drove, not whether or when, so such trips may go to a service but may "
        "not be published.",
        finding=f"The best attacker is {min(one.figures['mean_error_m'] for one in recovering):,.0f} m out on average. "
        f"Of the trip ends at quiet places, such as homes, it finds {percent(best.success)} within 100 m, "
        f"{_BESIDE_LIMIT[best.verdict(result.max_risk)]} the limit of {percent(result.max_risk)}. "
        + _AS_PUBLICATION[result.verdict],
        commands=[
            "veilway obfuscate input/fleet.csv --roads input/roads.csv --key obfuscation/key.csv "
            "-o obfuscation/noisy.csv",
            "veilway audit input/fleet.csv obfuscation/noisy.csv --key obfuscation/key.csv --roads input/roads.csv "
            "--background input/fleet_history.csv -o obfuscation/report.html",
        ],
        links={"Audit report": "obfuscation/report.html", "Manifest": "obfuscation/noisy.csv.manifest.json"},
        figures=[figure for figure in [trip_map(result, result.evidence)] if figure],
    )


def _detection(given: Path, folder: Path, seed: int) -> Stop:
    roads, labelled, noisy = given / "roads.csv", folder / "labelled.csv", folder / "noisy.csv"
    history = given / "fleet_history.csv"
    model = detect_train(
        history, folder / "model", roads=roads, protection="waypoint", radius=100, seed=seed, force=True
    )
    detect_simulate(given / "fleet.csv", labelled, seed=seed, force=True)
    key = obfuscate(labelled, noisy, roads=roads, radius=100, force=True).key
    detect_score(noisy, folder / "scores.csv", model=model, html=folder / "suspicious.html", top=6, force=True)
    result = detect_evaluate(noisy, folder / "evaluation.html", model=model, labels=labelled, key=key, force=True)
    return Stop(
        title="Find detours and speeding",
        story="A detector sees only obfuscated trips, half of which were given a simulated detour or speeding.",
        finding=f"AUC {result.models[0].overall.auc:.2f}, against {result.rule.overall.auc:.2f} for a rule on length "
        "and speed.",
        commands=[
            "veilway detect train input/fleet_history.csv --roads input/roads.csv --protection waypoint --radius 100 "
            "-o detection/model",
            "veilway detect score detection/noisy.csv --model detection/model --html detection/suspicious.html "
            "-o detection/scores.csv",
        ],
        links={"Most suspicious trips": "detection/suspicious.html", "ROC curves": "detection/evaluation.html"},
    )


def _forecast(given: Path, folder: Path, seed: int) -> Stop:
    result = forecast_evaluate(given / "panel.csv", json=folder / "scores.json", seed=seed, force=True)
    scores = {name: measures["log_loss"].value for name, measures in result.scores.items()}
    ours, ratio = scores.pop(result.method), result.scores[result.method]["visit_ratio"].value
    return Stop(
        title="Forecast next week",
        story="The last weeks are predicted from the earlier ones, with a probability for each visit.",
        finding=(
            f"It forecast {ratio:.0%} of the visits that happened. Its log loss is {ours:.1f}, "
            f"against {min(scores.values()):.1f} for the best of {len(scores)} baselines (lower is better)."
        ),
        commands=["veilway forecast evaluate input/panel.csv --json forecast/scores.json"],
        links={"Scores": "forecast/scores.json"},
    )


def _released(made: Release) -> str:
    risk = max(finding.risk_interval[1] for finding in made.audit.attacks)
    return f"{made.description} Verdict: {made.audit.verdict}; no attack's risk is above {percent(risk)}."


def _release_links(folder: Path) -> dict[str, str]:
    files = {"Audit report": "private/report.html", "Manifest": "public/manifest.json", "Data": "public/data.csv"}
    return {label: f"{folder.name}/{file}" for label, file in files.items()}


# For each folder of results: what is said while it is made, and what makes it.
_STOPS = {
    "rides": ("releasing a trip table", _rides),
    "checkins": ("releasing check-ins", _checkins),
    "trips": ("releasing trips", _trips),
    "obfuscation": ("obfuscating trips and attacking them", _obfuscation),
    "detection": ("detecting detours and speeding", _detection),
    "forecast": ("forecasting next week", _forecast),
}
