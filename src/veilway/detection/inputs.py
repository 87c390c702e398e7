"""What the `detect` commands read: trips with their labels and their manifest, and a protection."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import polars as pl

from veilway.arrays import Ints
from veilway.detection.detector import Detector
from veilway.detection.protection import NONE, UNPROTECTED, Protection
from veilway.detection.simulation import KINDS, NORMAL
from veilway.errors import InputError, OptionError
from veilway.io.artefacts.companions import find_manifest, manifest_with, read_distinct, read_key
from veilway.manifest import Manifest
from veilway.obfuscation.method import DEFAULT_RADIUS_M
from veilway.obfuscation.methods import METHODS, method_named
from veilway.options import Data, ReadOptions, comma_numbers
from veilway.preparation.pipeline import as_trips, empty_input_error
from veilway.privacy.planar import check_radius
from veilway.progress import log
from veilway.tables import Points

UNLABELLED = -1
_ENOUGH_TO_COMPARE = 50  # trips; fewer say too little about how a whole file was made

Radius = float | str | Sequence[float]


def protection_from(method: str, radius: Radius | None, *, route: bool, has_roads: bool) -> Protection:
    """The protection that the options name. Several radii stand for the range that they span."""
    if method == NONE:
        if radius is not None or route:
            raise OptionError("--radius and --route describe a protection. Name its method with --protection.")
        return UNPROTECTED
    if method not in METHODS:
        raise OptionError(f"--protection {method} is not known. Use {NONE}, {', '.join(METHODS)}.")
    method_named(method, route=route, has_roads=has_roads)
    given = DEFAULT_RADIUS_M if radius is None else radius
    radii_m = comma_numbers(given, flag="--radius", expected="metres, as 300, or the least and the most: 100,1000")
    check_radius(np.array(radii_m))
    return Protection(method, min(radii_m), max(radii_m), route)


def obfuscation_of(data: Data) -> Manifest | None:
    """The manifest that came with obfuscated trips, as a file beside them or on the result of `obfuscate`."""
    manifest = manifest_with(data)
    if manifest.obfuscation is None:
        return None
    if manifest.method is None:
        path = find_manifest(data)
        raise InputError(f"The manifest {path} lacks a method or a radius in metres. Copy it from the release again.")
    return manifest


def refuse_obfuscated(data: Data, fix: str) -> None:
    if (manifest := obfuscation_of(data)) is not None:
        raise InputError(f"These trips' manifest shows that {manifest.method} has already obfuscated them. {fix}")


def check_manifest(detector: Detector, manifest: Manifest) -> None:
    detector.protection.check_covers(manifest)
    if bool(manifest.obfuscation and manifest.obfuscation.snapped) != (detector.roads is not None):
        log.warning(
            "Only one of the trips and the model was made with --roads. Scores are truer when both or neither are."
        )


def doubt_about(detector: Detector, trips: Points) -> str | None:
    """A warning for trips without a manifest that do not look like those that the model was trained for."""
    if trips.n_trajectories < _ENOUGH_TO_COMPARE:
        return None
    if detector.protection.method == NONE:
        if detector.looks_noisier(trips):
            return "These trips look far noisier than the model's. If they are obfuscated, train with --protection."
    elif not detector.looks_protected(trips):
        return f"These trips look unprotected, but the model expects {detector.protection.options()}."
    return None


def read_trips(data: Data, **reading: Unpack[ReadOptions]) -> Points:
    """Trips as they stand, with any `kind` column. Noise and speeding look like jumps, so none is dropped."""
    trips = as_trips(data, extra=["kind"], drop_jumps=False, **reading)
    if not trips.n_rows:
        raise empty_input_error("trip")
    return trips


def calibration_trips(data: Data, protection: Protection, reading: ReadOptions) -> Points:
    """The trips of --calibrate, less labelled anomalies. Obfuscated ones are read as Veilway wrote them."""
    if (manifest := obfuscation_of(data)) is not None:
        protection.check_covers(manifest)
    elif protection.method != NONE:
        raise InputError(
            "--calibrate needs trips as they will be scored, and these have no manifest that shows a protection. "
            "Give a file from `veilway obfuscate`, with its manifest beside it."
        )
    trips = read_trips(data, **(reading if manifest is None else {}))
    return trips.keep_trajectories(kinds_of(trips) <= NORMAL)


def kinds_of(trips: Points) -> Ints:
    """Each trip's index into `KINDS`, or `UNLABELLED`, from whichever of its rows carry a `kind`."""
    if "kind" not in trips.extra:
        return np.full(trips.n_trajectories, UNLABELLED)
    rows = {"trajectory": trips.row_trajectory, "kind": pl.Series(trips.extra["kind"], dtype=pl.String)}
    labels = pl.DataFrame(rows).unique()
    return _look_up(trips.trajectory_ids, labels.with_columns(trajectory=trips.trajectory_ids[labels["trajectory"]]))


def kinds_through(trips: Points, labels: Data, key: Data | None) -> Ints:
    """The kinds of trips from a table of `trajectory` and `kind`. Without a key, its ids must be the trips' own."""
    fix = "Give the labelled trips that were obfuscated, or just those two columns."
    table, ids = read_distinct(labels, ("trajectory", "kind"), role="table of labels", fix=fix), trips.trajectory_ids
    if key is not None:
        pairs = read_key(key)
        ids = ids.replace_strict(pairs["released_trajectory"], pairs["trajectory"], default=None)
    kinds = _look_up(ids, table)
    if (kinds == UNLABELLED).all():
        raise InputError(
            "No trip has a kind in --labels. Give the labelled file that was obfuscated as --labels, and the key that "
            "`veilway obfuscate --key` wrote with it as --key."
        )
    return kinds


def _look_up(ids: pl.Series, labels: pl.DataFrame) -> Ints:
    labels = labels.with_columns(pl.col("kind").str.strip_chars().str.to_lowercase())
    labels = labels.filter(pl.col("kind") != "").drop_nulls().unique().sort("trajectory")
    if (unknown := labels.filter(~pl.col("kind").is_in(KINDS))).height:
        raise InputError(
            f"The column kind holds {unknown['kind'][0]!r}. Label trips {', '.join(KINDS)} or leave the cell empty; "
            "if the column is not a label, rename it."
        )
    if (mixed := labels.filter(pl.col("trajectory").is_duplicated())).height:
        raise InputError(f"The rows of trip {mixed['trajectory'][0]} are of different kinds. Give each trip one kind.")
    codes = labels["kind"].cast(pl.Enum(KINDS)).to_physical()
    return ids.replace_strict(labels["trajectory"], codes, default=UNLABELLED, return_dtype=pl.Int64).to_numpy()
