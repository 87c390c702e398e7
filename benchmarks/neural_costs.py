"""What the networks cost at their default settings, on Foursquare's weeks. Run it on an otherwise idle machine."""

import time
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from benchmarks.arguments import Data, Runs
from benchmarks.cost import COST, of_call
from benchmarks.datasets import foursquare
from benchmarks.neural_jobs import GeoLife, accuracy, geolife_weeks, linking, movement_m
from veilway.auditing.attacks.marc_network import Marc
from veilway.auditing.utility.comparison import pearson
from veilway.synthesis.trajgan.model import Trajgan
from veilway.synthesis.trajgan.options import TrajganOptions
from veilway.tables import Weeks

MANY_CATEGORIES = 50_000


def step(train: Weeks, test: Weeks, seed: int) -> str:
    """One thread's time for every 256 weeks trained on, set-up and validation included."""
    Trajgan.fit(test, TrajganOptions(epochs=1, batch_size=256))  # loads what PyTorch loads late
    start = time.process_time()
    Trajgan.fit(train, TrajganOptions(epochs=5, batch_size=256), seed=seed)
    return (
        f"{(time.process_time() - start) / (5 * 0.95 * train.n_trajectories / 256):.3f} CPU s for a step of 256 weeks"
    )


def trajgan(train: Weeks, test: Weeks, seed: int) -> str:
    synthetic = Trajgan.fit(train, TrajganOptions(), seed=seed).transform(test)
    moved_m, _, shift_m = movement_m(test, synthetic)
    hour, day = pearson(test.hour, synthetic.hour), pearson(test.day, synthetic.day)
    return (
        f"moved {moved_m:.0f} m, net shift {shift_m:.0f} m, correlation visit by visit: hour {hour:.4f}, day {day:.4f}"
    )


def marc(train: Weeks, test: Weeks, seed: int) -> str:
    return f"ACC@1 {accuracy(linking(train, test), Marc.fit([train], seed=seed).scores(test))[0]:.3f}"


def categories(train: Weeks, test: Weeks, seed: int) -> str:
    """The training weeks, with a category drawn for each visit from a great many."""
    category = np.random.default_rng(seed).permutation(MANY_CATEGORIES)[: train.n_rows]
    many = replace(train, category=category, category_names=tuple(f"{code:05}" for code in range(MANY_CATEGORIES)))
    synthetic = Trajgan.fit(many, TrajganOptions(), seed=seed).transform(many)
    kept = (synthetic.to_frame()["category"] == many.to_frame()["category"]).mean()
    return (
        f"{len(synthetic.category_names):,} categories, {kept:.1%} kept, moved {movement_m(many, synthetic)[0]:.0f} m"
    )


CHECKS = {check.__name__: check for check in (step, trajgan, marc, categories)}


def main(data: Data, check: Literal[*CHECKS], seeds: Runs = 1, geolife: GeoLife = None):
    train, test = geolife_weeks(geolife)[:2] if geolife else foursquare(data)
    for seed in range(seeds):
        found, cost = of_call(partial(CHECKS[check], train, test, seed))
        print(f"{check}, seed {seed}: {found}; {cost} ({COST})")


COMMANDS = [main]
