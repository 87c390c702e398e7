"""How well detours and speeding are found in obfuscated trips.

Models learn from Porto's training trips, and are tested on anomalies simulated from its test trips, which go through
`veilway.obfuscate` as a release would.
"""

import logging
import os
from copy import copy
from dataclasses import replace
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import shapely

import veilway
from benchmarks.arguments import Data, Plot, Runs
from benchmarks.cost import COST, of_call, of_veilway
from benchmarks.datasets import porto, san_francisco, thinned
from benchmarks.printing import print_frame
from veilway.arrays import ranges
from veilway.detection.scoring import score
from veilway.geo import Plane, distance_m
from veilway.io.tables.read import read
from veilway.motion.tracks import Tracks
from veilway.obfuscation.methods import protect
from veilway.roads.network import read_roads
from veilway.roads.routing import Router

NOISE_M = (0, 100, 1000)  # mean displacement


class City:
    def __init__(self, data, load=porto):
        logging.getLogger("veilway").setLevel(logging.ERROR)
        self.train, self.test, self.roads = load(data)

    def displacement_m(self, method, radius_m):
        some = self.train.take(np.arange(0, self.train.n_trajectories, 1 + self.train.n_trajectories // 10_000))
        moved = protect(some, method=method, radius_m=radius_m, roads=self.roads)
        return distance_m(moved.lat, moved.lon, some.lat, some.lon).mean()

    def protection(self, noise_m):
        """The options of `detect_train` for adaptive-paper at a mean displacement."""
        if not noise_m:
            return {}
        radius_m = noise_m
        for _ in range(4):
            radius_m *= noise_m / self.displacement_m("adaptive-paper", radius_m)
        return {"protection": "adaptive-paper", "radius": round(radius_m)}

    def model(self, seed, **options):
        return veilway.detect_train(self.train, roads=self.roads, seed=seed, **options)

    def evaluate(self, model, seed, *, generators="paper", protection="none", radius=None, limits=True):
        labelled = veilway.detect_simulate(
            self.test, roads=self.roads if limits else None, generators=generators, seed=seed
        )
        if protection == "none":
            return veilway.detect_evaluate(labelled, model=model)
        released = veilway.obfuscate(labelled, roads=self.roads, method=protection, radius=radius)
        return veilway.detect_evaluate(released, model=model, labels=labelled, key=released.key)


def figures(performance, **labels):
    rates = performance.overall
    return {
        **labels,
        "accuracy": rates.accuracy,
        "auc": rates.auc,
        **{kind: alone.auc for kind, alone in performance.by_kind.items()},
        "pr_auc": rates.pr_auc,
        "recall": rates.recall,
        "flagged_normal": performance.flagged_normal,
    }


def show(rows, *labels):
    """The mean of the runs, and the spread of their AUC."""
    table = pl.DataFrame(rows).group_by(labels, maintain_order=True)
    means = table.agg(pl.all().mean(), auc_sd=pl.col("auc").std(), runs=pl.len())
    print_frame(f"By {' and '.join(labels)}", means, digits=4)


def accuracy(data: Data, runs: Runs = 5, plot: Plot = None):
    """The default detector and the rule, at each level of noise."""
    city, curves = City(data), {}
    for noise_m in NOISE_M:
        rows, options = [], city.protection(noise_m)
        print(f"{noise_m} m: {options}")
        for seed in range(runs):
            model = city.model(seed, **options)
            paper = city.evaluate(model, seed, **options)
            for name, performance in (("boosted", paper.models[0]), ("rule", paper.rule)):
                rows.append(figures(performance, noise_m=noise_m, detector=name))
                curves.setdefault((noise_m, name), []).append(performance.overall.curve)
        show(rows, "noise_m", "detector")
    if plot:
        draw(curves, plot)


def draw(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4.4), layout="constrained")
    axes = figure.subplots()
    for (noise_m, name), runs in curves.items():
        style = {"color": f"C{NOISE_M.index(noise_m)}", "linestyle": "-" if name == "boosted" else ":"}
        axes.plot(*np.mean(runs, axis=0), label=f"{name}, {noise_m:,} m of noise", **style)
    axes.set(xlabel="Share of normal trips flagged", ylabel="Share of anomalies found")
    axes.set(xlim=(0, 1), ylim=(0, 1.01), title="Simulated anomalies in Porto taxi trips")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def cnn(data: Data, runs: Runs = 5):
    """The paper's network, at each level of noise."""
    city, rows = City(data), []
    logging.basicConfig(format="%(message)s")
    logging.getLogger("veilway").setLevel(logging.INFO)
    for noise_m in NOISE_M:
        options = city.protection(noise_m)
        for seed in range(runs):
            model = city.model(seed, method="cnn", **options)
            performance = city.evaluate(model, seed, **options).models[0]
            rows.append(figures(performance, noise_m=noise_m, detector=model.detector.classifier.describe()))
    show(rows, "noise_m", "detector")


def cross(data: Data, runs: Runs = 5):
    """Trained on one generator's anomalies, and tested on the other's."""
    city, rows = City(data), []
    for noise_m in NOISE_M:
        options = city.protection(noise_m)
        for seed in range(runs):
            for trained in ("paper", "smooth"):
                model = city.model(seed, generators=trained, **options)
                for tested in ("paper", "smooth"):
                    performance = city.evaluate(model, seed, generators=tested, **options).models[0]
                    rows.append(figures(performance, noise_m=noise_m, trained=trained, tested=tested))
    show(rows, "noise_m", "trained", "tested")


def history(data: Data, runs: Runs = 5):
    """San Francisco's later days, after training on as few trips as Porto has, and on 17 days."""
    city, rows = City(data, san_francisco), []
    brief, start_us = copy(city), city.train.time_us[city.train.offsets[:-1]]
    some = np.flatnonzero((start_us - start_us.min()) / 86_400e6 // 1.5 == 6)  # a day and a half, from day 9
    brief.train = city.train.take(some[np.linspace(0, len(some) - 1, 3830).astype(np.int64)])
    for noise_m, seed in product(NOISE_M, range(runs)):
        options = city.protection(noise_m)
        for name, where in (("a day and a half", brief), ("17 days", city)):
            model = where.model(seed, **options)
            for limits in (True, False):
                performance = city.evaluate(model, seed, limits=limits, **options).models[0]
                rows.append(figures(performance, noise_m=noise_m, history=name, limits=limits))
    show(rows, "noise_m", "history", "limits")


def hand_off(data: Data, runs: Runs = 5):
    """The default protection, with detectors trained on real trips and on a private synthetic release of them."""
    city, rows, options = City(data), [], {"protection": "waypoint", "radius": 300}
    service = copy(city)
    for seed in range(runs):
        service.train = veilway.synthesize(city.train, roads=city.roads, unit="trip", seed=seed)
        sample = {"calibrate": veilway.obfuscate(city.train, roads=city.roads)}
        for name, where, more in (("real", city, {}), ("synthetic", service, {}), ("calibrated", service, sample)):
            model = where.model(seed, **options, **more)
            for draw in range(4 * seed, 4 * seed + 4):
                performance = city.evaluate(model, draw, **options).models[0]
                rows.append(figures(performance, trained_on=name, length_in_range=coverage(city, model, draw)))
    show(rows, "trained_on")


def coverage(city, model, seed):
    """How often the range in a reason holds the trip's true length."""
    trips = read(veilway.detect_simulate(city.test, roads=city.roads, seed=seed).data)
    reasons = score(model.detector, protect(trips, method="waypoint", radius_m=300, roads=city.roads))["reason"]
    low, high = reasons.str.extract_groups(r"\(([\d.]+) to ([\d.]+) km").struct.unnest().cast(float)
    true_km = pl.Series(Tracks.of(trips, city.roads.plane).length_m / 1000)
    return ((low <= true_km) & (true_km <= high)).mean()


def settings(data: Data, runs: Runs = 5):
    """One model for a range of radii; no map; a fix a minute."""
    city = City(data)
    low, high = (city.protection(noise_m) for noise_m in NOISE_M[1:])
    rows = []
    for seed in range(runs):

        def add(name, where, model, seed=seed, **options):
            rows.append(figures(where.evaluate(model, seed, **options).models[0], setting=name))

        fleet = city.model(seed, protection="adaptive-paper", radius=(low["radius"], high["radius"]))
        add("one model for both radii, 100 m", city, fleet, **low)
        add("one model for both radii, 1,000 m", city, fleet, **high)
        bare, sparse = copy(city), copy(city)
        bare.roads = None
        add("no map, 100 m", bare, bare.model(seed, **low), **low)
        sparse.train, sparse.test = thinned(city.train, 4), thinned(city.test, 4)
        add("a fix a minute, 100 m", sparse, sparse.model(seed, **low), **low)
    show(rows, "setting")


def timing(data: Data):
    """The cost of training and of scoring."""

    def timed(name, work):
        result, cost = of_call(work)
        print(f"{name}: {cost} ({COST}) on {os.cpu_count()} cores")
        return result, cost.wall_s

    city = City(data)
    copies = np.repeat(np.arange(city.test.n_trajectories), 60)
    for options in ({}, {"protection": "waypoint", "radius": 300}):
        model, _ = timed(f"training, {options.get('protection', 'none')}", lambda o=options: city.model(0, **o))
        trips = city.test.take(copies)
        if options:
            trips = replace(protect(trips, method="waypoint", radius_m=300, roads=city.roads), extra={})
        _, seconds = timed(f"scoring {len(copies):,} trips", lambda m=model, t=trips: score(m.detector, t))
        print(f"{len(copies) / seconds:,.0f} trips a second")


def write_large_map(folder, trips, side):
    """roads.csv, a grid with a junction every 100 m, and trips.csv, with trips all over it. Returns its edges."""
    plane, rng = Plane(52.0, 10.0), np.random.default_rng(0)
    lat, lon = plane.to_degrees(*np.mgrid[:side, :side] * 100.0 + rng.normal(0, 10, (2, side, side)))
    nodes = np.stack([lon, lat], axis=-1)
    pairs = [np.stack([grid[:-1], grid[1:]], axis=2).reshape(-1, 2, 2) for grid in (nodes, nodes.swapaxes(0, 1))]
    lines = pl.DataFrame(
        {"geometry": shapely.to_wkt(shapely.linestrings(np.concatenate(pairs))).tolist(), "maxspeed": 50}
    )
    roads, starts = read_roads(lines), rng.uniform(0, 100 * side, (2, trips))
    ends = (roads.snap(*plane.to_degrees(*xy)) for xy in (starts, rng.normal(starts, 3000)))
    routes = Router(roads).between(*ends)
    step_m = rng.uniform(90, 160, trips)
    sizes = (routes.length_m / step_m).astype(np.int64) + 2
    trip, fix = np.repeat(np.arange(trips), sizes), ranges(0 * sizes, sizes)
    lat, lon = roads.locate(routes.at(trip, fix * step_m[trip]))
    fixes = pl.DataFrame({"trajectory": trip, "time": 1_700_000_000 + 150 * trip + 15 * fix, "lat": lat, "lon": lon})
    lines.write_csv(f"{folder}/roads.csv")
    fixes.write_csv(f"{folder}/trips.csv")
    return roads.n_edges


def large_map(trips: int = 4000, side: int = 501):
    """The whole `detect train` on a grid of a million edges, 50 km wide, with trips all over it."""
    with TemporaryDirectory() as folder:
        edges = write_large_map(folder, trips, side)
        cost = of_veilway(
            "detect", "train", f"{folder}/trips.csv", "--roads", f"{folder}/roads.csv", "-o", f"{folder}/model"
        )
    print(f"{trips:,} trips on {edges:,} edges: {cost} ({COST})")


COMMANDS = [accuracy, history, cnn, cross, hand_off, settings, timing, large_map]
