"""What obfuscation costs and what it hides."""

import numpy as np
import polars as pl

from benchmarks.arguments import Data, Plot
from benchmarks.datasets import porto
from benchmarks.printing import print_frame
from veilway.auditing.attacks import reconstruction
from veilway.auditing.evidence import Evidence, Key
from veilway.auditing.utility.comparison import compare
from veilway.example import road_edges, simulate_trips
from veilway.manifest import Manifest
from veilway.obfuscation.methods import METHODS, protect
from veilway.roads.network import read_roads

RADII_M = {
    "waypoint": (100, 300),
    "waypoint-in-place": (100, 300, 1100),
    "waypoint-with-ends": (100, 300, 1100),
    "laplace": (100, 300, 1450),
    "adaptive": (300, 650),
    "adaptive-paper": (300, 670),
}


def measure(known, trips, roads, method, radius_m, *, route=False):
    """One release, attacked and compared with the truth."""
    manifest = {"format_version": 1, "method": method, "radius_m": radius_m, "snapped": True, "routed": route}
    evidence = Evidence(
        real=trips,
        released=protect(trips, method=method, radius_m=radius_m, roads=roads, route=route),
        background=known,
        roads=roads,
        key=Key(trajectory=np.arange(trips.n_trajectories), person=trips.owner),
        manifest=Manifest.from_json(manifest),
    )
    outcomes = {attack.name: attack.run(evidence) for attack in reconstruction.ATTACKS if attack.applies(evidence)}
    errors_m = {name: outcome.figures["mean_error_m"] for name, outcome in outcomes.items()}
    return {
        "method": method + " --route" * route,
        "radius_m": radius_m,
        "epsilon": METHODS[method].trip_epsilon_per_km(trips, radius_m).mean(),
        **errors_m,
        "best_error_m": min(errors_m.values()),
        **{
            name: max(outcome.figures.get(name, np.nan) for outcome in outcomes.values())
            for name in ("quiet_share", "quiet_ends_found", "busy_ends_found")
        },
        **{row.name: row.value for row in compare(evidence).measures},
    }


def attacks(data: Data, plot: Plot = None):
    """Each method and radius on Porto's trips, against every reconstruction attack."""
    city = porto(data)
    rows = [measure(*city, method, radius_m) for method, radii_m in RADII_M.items() for radius_m in radii_m]
    rows = pl.DataFrame([*rows, measure(*city, "waypoint", 300, route=True)])
    print_frame("Porto", rows)
    if plot:
        draw(rows, plot)


def draw(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for method, marker in zip(RADII_M, "oPDs^v", strict=True):
        curve = rows.filter(method=method)
        axes.plot(curve["displacement_m"], curve["best_error_m"], marker=marker, label=method)
    axes.set(xlim=0, ylim=0, title="Porto taxi trips: higher is safer, left is more useful")
    axes.set(xlabel="Mean displacement (m)", ylabel="Best attacker's mean error (m)")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def sampling():
    """The simulated city, sampled every second and every minute."""
    roads, rows = read_roads(road_edges()), []
    for interval_s in (1, 60):
        known, trips = (simulate_trips(trips=300, interval_s=interval_s, seed=seed) for seed in (0, 1))
        for method in ("waypoint", "laplace"):
            rows.append({"interval_s": interval_s, **measure(known, trips, roads, method, 300)})
    print_frame(
        "By sampling interval",
        pl.DataFrame(rows).select("interval_s", "method", "epsilon", "displacement_m", "best_error_m"),
    )


COMMANDS = [attacks, sampling]
