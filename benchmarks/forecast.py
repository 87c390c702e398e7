"""Next-week forecasts, and stay points beside trackintel's."""

import numpy as np
import polars as pl

import veilway
from benchmarks.arguments import Data, Runs, folder, some_of
from benchmarks.datasets import FOURSQUARE_RELEASE
from benchmarks.printing import print_frame, print_table
from veilway.forecasting.evaluation import held_out, rounds, training_weeks
from veilway.forecasting.history import SLOT_HOURS
from veilway.forecasting.next_place import next_place_hits
from veilway.geo import distance_m
from veilway.preparation.pipeline import as_weeks

RELEASE = {"foursquare": FOURSQUARE_RELEASE}
FILES = {
    "new_york": "checkins/new_york_weeks.csv.gz",
    "phoenix": "checkins/phoenix_weeks.csv.gz",
    "guadalajara": "guadalajara/arrival_weeks.csv.gz",
}
TABLES = ("foursquare", *FILES)
SHOWN = ("log_loss", "geo_bleu", "slot_f1", "place_f1", "visit_ratio")
BINS = (0.05, 0.1, 0.2, 0.4, 0.6)


def load(data, names):
    for name in names:
        if name == "foursquare":
            yield name, as_weeks(pl.read_csv([data / f"foursquare_weeks/{n}.csv" for n in ("train", "test")]))
        else:
            yield name, as_weeks(data / FILES[name])


def scores(data: Data, tables: some_of(TABLES) = TABLES, method: str = "habit"):
    """A forecaster beside the baselines, on held-out weeks."""
    for name, weeks in load(data, tables):
        result = veilway.forecast_evaluate(weeks, method=method, seed=0)
        lines = []
        for forecaster, measures in result.scores.items():
            interval = f"{measures['geo_bleu'].low:.3f} to {measures['geo_bleu'].high:.3f}"
            lines.append([forecaster, *(measures[one].value for one in SHOWN), interval])
        title = f"{name}: {result.weeks} weeks of {result.people} people"
        print_table(title, ["forecaster", *SHOWN, "geo_bleu interval"], lines)


def calibration(data: Data, tables: some_of(TABLES) = TABLES, earlier: int = 0):
    """The rows' probabilities against how often they came true, and the error of each week's total.

    --earlier N ends each table N weeks earlier, so that other weeks are held out.
    """
    for name, whole in load(data, tables):
        weeks = whole.keep_trajectories(whole.week <= whole.week.max() - earlier)
        model = veilway.forecast_train(training_weeks(weeks), seed=0).forecaster
        rows, errors = [], []
        for one in rounds(weeks):
            named = model.predict(one.history).visits
            ours, real = (table.to_frame().with_columns(slot=table.clock // SLOT_HOURS) for table in (named, one.real))
            cell = [column for column in ("user", "slot", "category") if column in real.columns]
            ours = ours.with_columns(probability=named.extra["probability"])
            rows.append(ours.join(real.select(*cell, hit=1).unique(), on=cell, how="left").select("probability", "hit"))
            errors.append(named.n_rows / one.real.n_rows - 1)
        bins = pl.concat(rows).fill_null(0).group_by(bin=pl.col("probability").cut(BINS))
        found = bins.agg(pl.len(), pl.mean("probability", "hit")).sort("probability")
        gap = np.average((found["probability"] - found["hit"]).abs(), weights=found["len"])
        print_frame(
            f"{name}: calibration error {gap:.3f}; median error of a total {np.median(np.abs(errors)):.0%}", found
        )
        print("\nErrors of the totals, week by week:", *(f"{error:+.0%}" for error in errors))


def release(data: Data, tables: some_of(TABLES) = TABLES, runs: Runs = 1):
    """The next-place test of a private release of the training weeks, on the real held-out weeks."""
    rows, rng = [], np.random.default_rng(0)
    for name, weeks in load(data, tables):
        past, coming = training_weeks(weeks), weeks.keep_trajectories(held_out(weeks))
        releases = (as_weeks(veilway.synthesize(past, **RELEASE.get(name, {})).data) for _ in range(runs))
        found = [next_place_hits(released, past, coming, rng) for released in releases]
        real, untrained, ours = (
            [run[key].score(rng).value for run in found] for key in ("real", "untrained", "train_on")
        )
        rows.append([name, *map(np.median, (real, ours, untrained))])
    print_table("Next place: medians", ["data", "real", "release", "untrained"], rows)


def stays(geolife: folder("GeoLife's Data folder."), people: int = 12):
    """Stay points beside trackintel's."""
    import geopandas
    import trackintel

    everyone = sorted(person for person in geolife.iterdir() if person.is_dir())
    fixes = theirs_count = ours_count = same = 0
    farthest_m = 0.0
    for person in everyone[:: len(everyone) // people][:people]:
        points = veilway.prepare(person, timezone="UTC")
        ours = veilway.prepare(points.table, into="stays").data
        table = points.data.rename({"user": "user_id", "time": "tracked_at"}).to_pandas()
        table = geopandas.GeoDataFrame(table, geometry=geopandas.points_from_xy(table.lon, table.lat), crs=4326)
        _, found = trackintel.Positionfixes(table).generate_staypoints()
        fixes, theirs_count, ours_count = fixes + len(table), theirs_count + len(found), ours_count + len(ours)
        if len(found):
            lasted_s = (found.finished_at - found.started_at).dt.total_seconds()
            columns = {"time": found.started_at, "duration_s": lasted_s, "y": found.geometry.y, "x": found.geometry.x}
            theirs = pl.DataFrame(columns).cast({"time": ours["time"].dtype})
            both = ours.join(theirs, on=["time", "duration_s"])
            same += len(both)
            farthest_m = distance_m(*both.select("lat", "lon", "y", "x").to_numpy().T).max(initial=farthest_m)
    print(f"{fixes:,} fixes: trackintel finds {theirs_count:,} stays and Veilway {ours_count:,}.")
    print(f"{same:,} have the same start and end, and their centres are at most {farthest_m:.2g} m apart.")


COMMANDS = [scores, calibration, release, stays]
