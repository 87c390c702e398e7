"""Worst-case linking against fidelity: LSTM-TrajGAN's settings beside plain noise and the private method.

Each method releases the test weeks. The attacker knows the training weeks and the method, and is given the generator.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import veilway
from benchmarks.arguments import Data, Runs
from benchmarks.datasets import NEW_YORK, foursquare
from benchmarks.neural_jobs import IMAGES, Jobs, Out, Resume, accuracy, linking, run_all
from benchmarks.printing import print_table
from veilway.auditing.attacks.density_linker import density_scores
from veilway.auditing.attacks.habit_linker import habit_scores
from veilway.auditing.attacks.marc import COPIES
from veilway.auditing.attacks.marc_network import Marc
from veilway.auditing.evidence import Evidence
from veilway.auditing.utility.comparison import MEANINGS, compare
from veilway.geo import distance_m, unit_vectors
from veilway.io.tables.read import read
from veilway.privacy.planar import planar_laplace
from veilway.privacy.secure import SECURE
from veilway.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, drawing
from veilway.synthesis.trajgan.model import Trajgan
from veilway.synthesis.trajgan.options import TrajganOptions
from veilway.tables import Weeks

# Each family's label, colour and values.
FAMILIES = {
    "spatial": ("TrajGAN, by spatial weight", BLUE, (10, 1, 0.1, 0)),
    "linker": ("TrajGAN against a linker, by share loosened", ORANGE, (0, 0.75)),
    "noise": ("Laplace noise, by mean in km", PURPLE, (0.3, 3, 30)),
    "private": ("Private method, by epsilon", GREEN, (2, 8)),
}
AGAINST_LINKER = TrajganOptions(spatial_weight=1, linker_weight=1, free_length=True)
LINKERS = ("density", "density, protected", "no coordinates", "MARC, protected")
MARC_BELOW = 0.5  # MARC costs more than all the rest, so it is trained only where the other linkers mostly fail
FOLDS = 3


def with_noise(weeks: Weeks, radius_m: float) -> Weeks:
    lat, lon = planar_laplace(weeks.lat, weeks.lon, radius_m, SECURE)
    return replace(weeks, lat=lat, lon=lon)


def stand_ins(real: Weeks, released: Weeks) -> Weeks:
    """Under each real week's ids, the released week nearest to it, by the mean of both directed Chamfer distances."""
    ours, theirs = (unit_vectors(weeks.lat, weeks.lon) for weeks in (real, released))
    starts, nearest = released.offsets[:-1], []
    for week in np.split(ours, real.offsets[1:-1]):
        apart = cdist(week, theirs)
        there = np.minimum.reduceat(apart, starts, axis=1).mean(axis=0)
        nearest.append(np.argmin(there + np.add.reduceat(apart.min(axis=0), starts) / released.sizes))
    ids = {name: getattr(real, name) for name in ("user_ids", "trajectory_ids", "owner", "week")}
    return replace(released.unlinked().take(np.array(nearest)), **ids)


def measure_private(train: Weeks, test: Weeks, epsilon: float, seed: int) -> dict[str, float]:
    """No synthetic week has an owner, so each real week is represented by the one nearest to it.

    That choice alone gives away where a person goes. The control is the same for people left out of the release.
    """

    def release(weeks: Weeks) -> Weeks:
        public = {"delta": 1e-5, "area": NEW_YORK, "categories": test.category_names, "count": test.n_users}
        return read(veilway.synthesize(weeks, epsilon=epsilon, **public).data)

    def linked(weeks: Weeks) -> dict[str, float]:
        task = linking(train, weeks)
        scores = {"density": density_scores(task, rng)[0], "no coordinates": habit_scores(task, rng)}
        return {name: accuracy(task, each)[0] for name, each in scores.items()}

    rng, released = np.random.default_rng(seed), release(test)
    fold = rng.permutation(test.n_users) % FOLDS
    left_out = [stand_ins(test.keep_users(fold == k), release(test.keep_users(fold != k))) for k in range(FOLDS)]
    found, control = linked(stand_ins(test, released)), linked(Weeks.concatenate(left_out))
    return found | {"worst": max(found.values()), "control": max(control.values())} | fidelity(test, released)


def measure(data: Path, family: str, value: float, seed: int, device: str) -> dict[str, float]:
    train, test = foursquare(data)
    if family == "private":
        return measure_private(train, test, value, seed)
    if family == "noise":
        protect = partial(with_noise, radius_m=1000 * value)
    else:
        options = TrajganOptions(spatial_weight=value) if family == "spatial" else replace(AGAINST_LINKER, loosen=value)
        protect = Trajgan.fit(train, options, seed=seed, device=device).transform
    released, copies, rng = protect(test), [protect(train) for _ in range(COPIES)], np.random.default_rng(seed)
    task = linking(train, released)
    scores = (
        density_scores(task, rng)[0],
        density_scores(replace(task, known=copies[0]), rng)[0],
        habit_scores(task, rng),
    )
    found = {name: accuracy(task, each)[0] for name, each in zip(LINKERS, scores, strict=False)}
    if max(found.values()) < MARC_BELOW:
        found[LINKERS[-1]] = accuracy(task, Marc.fit(copies, seed=seed, device=device).scores(released))[0]
    found["worst"] = max(found.values())
    if family != "linker":
        found["moved_m"] = distance_m(test.lat, test.lon, released.lat, released.lon).mean()
    return found | fidelity(test, released)


def fidelity(real: Weeks, released: Weeks) -> dict[str, float]:
    """The audit's Jensen-Shannon divergences: their mean, the one for space, and the same for two real halves."""
    rows = {row.name: row for row in compare(Evidence(real=real, released=released)).measures if row.name in MEANINGS}
    return {
        "mean divergence": np.mean([row.value for row in rows.values()]),
        "space": rows["space"].value,
        "halves: mean divergence": np.mean([row.reference for row in rows.values()]),
        "halves: space": rows["space"].reference,
    }


def plot(points: dict[tuple[str, float], dict[str, float]], path: Path) -> None:
    titles = {"mean divergence": "Mean of 13 divergences", "space": "Divergence of the density, in 2 km cells"}
    with drawing(9, 4.4) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, (name, title) in zip(panels, titles.items(), strict=True):
            for family, (label, colour, values) in FAMILIES.items():
                line = [(points[family, value][name], points[family, value]["worst"]) for value in values]
                axes.plot(*zip(*line, strict=True), "o-", color=colour, label=label, markersize=4)
                for value, at, after in zip(values, line, [*line[1:], (1, 1)], strict=True):
                    offset = (5, 5) if family in ("noise", "private") else (-11, -6) if value < 1 else (-7, -10)
                    if np.hypot(*np.subtract(at, after) * (3, 1)) > 0.04:  # or the labels would overlap
                        axes.annotate(
                            f"{value:g}", at, offset, textcoords="offset points", color=colour, size=8, ha="center"
                        )
            axes.axvline(points["spatial", 10][f"halves: {name}"], color=GREY, ls=":", label="Two real halves")
            axes.set(xlabel=f"{title} (bits; lower is better)", xlim=(0, None), ylim=(-0.03, 1.05))
        panels[0].set_ylabel("Worst-case linking, ACC@1 (lower is better)")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.savefig(path, dpi=100)


def main(data: Data, out: Out = IMAGES, seeds: Runs = 1, device: str = "cpu", jobs: Jobs = 1, resume: Resume = None):
    settings = [(family, value) for family, (*_, values) in FAMILIES.items() for value in values]
    trainings = {
        (*setting, seed): partial(measure, data, *setting, seed, device)
        for setting in settings
        for seed in range(seeds)
    }
    found = run_all(trainings, jobs, resume)
    points, rows, columns = {}, [], [*LINKERS, "worst", "control", "mean divergence", "space"]
    for setting in settings:
        runs = [found[*setting, seed] for seed in range(seeds)]
        names = dict.fromkeys(name for run in runs for name in run)
        point = points[setting] = {name: np.mean([run[name] for run in runs if name in run]) for name in names}
        moved = f"{point['moved_m']:,.0f}" if "moved_m" in point else ""
        rows.append([setting[0], f"{setting[1]:g}", moved, *map(point.get, columns)])
    header = ["family", "value", "moved (m)", *columns]
    print_table(f"Means of {seeds} seeds", header, rows)
    print({name: round(float(value), 3) for name, value in points["spatial", 10].items() if name.startswith("halves")})
    out.mkdir(parents=True, exist_ok=True)
    plot(points, out / "trajgan-sweep.png")


COMMANDS = [main]
