"""`veilway detect`: find detours and speeding in trips that may be obfuscated."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Unpack

import numpy as np
import polars as pl

from veilway.api.detect_results import DetectionEvaluation, DetectionModel, Scores, Simulation
from veilway.api.results import write_report
from veilway.detection import scoring
from veilway.detection.calibration import check_false_alarm_rate
from veilway.detection.classifier import METHODS
from veilway.detection.detector import MODEL_KINDS, Detector
from veilway.detection.evaluation import Performance, compare
from veilway.detection.inputs import (
    Radius,
    calibration_trips,
    check_manifest,
    doubt_about,
    kinds_of,
    kinds_through,
    obfuscation_of,
    protection_from,
    read_trips,
    refuse_obfuscated,
)
from veilway.detection.labelling import labelled_trips
from veilway.detection.protection import NONE
from veilway.detection.rejoining import read_scores, rejoined
from veilway.detection.simulation import NORMAL, generators_of, kind_counts
from veilway.detection.training import TrainingSettings, calibrated_on, train
from veilway.engine.batches import Batches, in_memory
from veilway.errors import OptionError
from veilway.io.artefacts.companions import find_manifest, manifest_with, read_key
from veilway.io.artefacts.models import read_model, write_model
from veilway.io.atomic import Drafts, check_outputs
from veilway.io.tables.read_batches import open_batches
from veilway.io.tables.write import check_table_format, write_frames, write_table, write_text
from veilway.options import (
    Data,
    Device,
    File,
    Force,
    Json,
    Option,
    Output,
    PathLike,
    ReadOptions,
    Roads,
    Seed,
    Spark,
    command,
)
from veilway.preparation.pipeline import as_trips, empty_input_error, trips_of
from veilway.progress import log
from veilway.roads.network import read_roads
from veilway.tables import Points

Model = DetectionModel | PathLike

Generators = Annotated[
    Literal["paper", "smooth", "all"],
    Option("paper: splices and deletions. smooth: no such marks; needs --roads. all: those that can run."),
]

_MOST_MAPS = 200


@command
def detect_simulate(
    data: File,
    output: Output = None,
    *,
    roads: Roads = None,
    generators: Generators = "paper",
    seed: Seed = None,
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> Simulation:
    """Labelled trips from real ones, each used once: half normal, a quarter detours and a quarter speeding.

    `generators` is "paper" for the splices and deletions of Ma et al., "smooth" for two that leave no such marks and
    need `roads`, or "all". Detours borrow from other trips of `data`, so split training from test trips first.
    """
    names = generators_of(generators, has_roads=roads is not None)
    check_table_format(output)
    check_outputs([output], inputs=[data, roads], force=force)
    refuse_obfuscated(data, "Simulate from the real trips, and obfuscate the result.")
    network = None if roads is None else read_roads(roads)
    trips = as_trips(data, extra=["kind"], **reading)
    labelled, kinds, too_short = labelled_trips(trips, names, roads=network, seed=seed)
    if output is not None:
        write_table(labelled, output, private=True, extra=["kind"])
    return Simulation(
        data=labelled.to_frame()
        .drop("user", "user_unconfirmed", strict=False)
        .with_columns(kind=pl.Series(labelled.extra["kind"], dtype=pl.String)),
        counts=kind_counts(kinds),
        generators=names,
        too_short=too_short,
        output=output,
    )


@command
def detect_train(
    data: File,
    output: Output = None,
    *,
    method: Annotated[Literal["boosted", "cnn"], Option("cnn is the paper's network.")] = "boosted",
    roads: Roads = None,
    protection: Annotated[str, Option("The method of `obfuscate` that scored trips will have had.")] = NONE,
    radius: Annotated[
        Radius | None,
        Option(
            "Its radius; where drivers choose their own, the range: 100,1000.", metavar="M", default=300, repeat=True
        ),
    ] = None,
    route: Annotated[bool, Option("Scored trips will have been obfuscated with --route.")] = False,
    generators: Generators = "all",
    false_alarm_rate: Annotated[float, Option("The share of normal trips to flag.")] = 0.01,
    calibrate: Annotated[
        Data | None, Option("Set the threshold on these ordinary trips, protected as scored ones are.", metavar="FILE")
    ] = None,
    seed: Seed = None,
    device: Device = "cpu",
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> DetectionModel:
    """Train a detector on unprotected trips, for trips that will arrive with the named `protection`.

    Anomalies are simulated; trips that a `kind` column calls detour or speeding are learnt from too. `radius` is one
    radius in metres, or the least and the most in a fleet whose drivers choose their own. `method` is "boosted", or
    "cnn" for the paper's network. With synthetic `data`, give real obfuscated trips as `calibrate`.
    """
    METHODS[method].check_device(device)
    check_false_alarm_rate(false_alarm_rate)
    settings = TrainingSettings(
        method=method,
        generators=generators_of(generators, has_roads=roads is not None),
        protection=protection_from(protection, radius, route=route, has_roads=roads is not None),
        false_alarm_rate=false_alarm_rate,
        device=device,
    )
    check_outputs([output], inputs=[data, roads, calibrate, find_manifest(calibrate)], force=force)
    refuse_obfuscated(data, "Train on real or synthetic trips, and name the protection with --protection and --radius.")
    ordinary = None if calibrate is None else calibration_trips(calibrate, settings.protection, reading)
    network = None if roads is None else read_roads(roads)
    trips = read_trips(data, **reading)
    training = train(trips, settings, kinds=np.maximum(kinds_of(trips), NORMAL), roads=network, seed=seed)
    detector = training.detector if ordinary is None else calibrated_on(training.detector, ordinary)
    if output is not None:
        write_model(detector.to_file(), output, private=True)
    return DetectionModel(
        detector=detector,
        is_calibrated_on_synthetic=ordinary is None and bool(manifest_with(data).synthetic),
        trips=training.trips,
        labelled=training.labelled,
        held_out=Performance.of(method, training.held_out_scores, training.held_out_kinds),
        output=output,
    )


@command
def detect_score(
    data: File,
    output: Output = None,
    *,
    model: Annotated[Model | None, Option("A model from `detect train`.", metavar="FILE")] = None,
    key: Annotated[
        Data | None,
        Option("The key that `obfuscate` wrote: name the real trips. Without --model, FILE is scores.", metavar="FILE"),
    ] = None,
    false_alarm_rate: Annotated[
        float | None, Option("The share of normal trips to flag.", default="the model's")
    ] = None,
    html: Annotated[PathLike | None, Option("Also write a page of the most suspicious trips.", metavar="FILE")] = None,
    top: Annotated[int, Option("How many trips the page shows.")] = 20,
    seed: Annotated[int | None, Option("Changes nothing: scoring is not random.")] = None,
    device: Device = "cpu",
    spark: Spark = None,
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> Scores:
    """Each trip's score, whether it is flagged, its likely kind and a reason.

    The score is the probability of an anomaly were half of all trips anomalies. `false_alarm_rate` replaces the
    model's. `html` is where to write a page of the `top` most suspicious trips. A Spark DataFrame, or a master in
    `spark`, runs it on a cluster. Without `model`, `data` is a service's scores, which `key` leads back to the trips.
    """
    if false_alarm_rate is not None:
        check_false_alarm_rate(false_alarm_rate)
    if not 1 <= top <= _MOST_MAPS:
        raise OptionError(f"--top {top} is out of range. The page shows from 1 to {_MOST_MAPS} trips.")
    if model is None and (key is None or html is not None or false_alarm_rate is not None):
        raise OptionError("Scoring trips needs --model. Without it, --key alone joins scores back to the real trips.")
    check_table_format(output, places=False)
    check_outputs([output, html], inputs=[data, model, key, find_manifest(data)], force=force)
    pairs, page = None if key is None else read_key(key), None
    if model is None:
        result = Scores.of(in_memory([read_scores(data)]))
    else:
        detector = _detector(model, device)
        trips, result = _scored(detector, data, reading, spark, false_alarm_rate or detector.false_alarm_rate)
        page = None if html is None else _page(detector, trips, result, top, pairs)
    if pairs is not None:
        result = replace(result, scores=result.scores.map(partial(rejoined, key=pairs)).persist())
    with Drafts() as drafts:
        if output is not None:
            write_frames(result.frames, drafts.of(output), private=True)
        if html is not None and page is not None:
            write_text(page, drafts.of(html), private=True)
    return replace(result, written=[path for path in (output, html) if path is not None])


def _scored(
    detector: Detector, data: Data, reading: ReadOptions, spark: str | None, rate: float
) -> tuple[Batches[Points], Scores]:
    if (manifest := obfuscation_of(data)) is not None:
        check_manifest(detector, manifest)
    trips = trips_of(open_batches(data, reading, spark=spark), drop_jumps=False)
    if manifest is None and (doubt := trips.first(partial(doubt_about, detector))):
        log.warning(doubt)
    scores = trips.map(
        lambda batch: scoring.score(detector, batch, false_alarm_rate=rate).select(scoring.SCORE_COLUMNS)
    )
    result = Scores.of(scores.persist(), false_alarm_rate=rate, threshold=detector.calibration.threshold(rate))
    if not result.counts:
        raise empty_input_error("trip")
    return trips, result


@command
def detect_evaluate(
    data: Annotated[
        Data, Option("Trips with a kind, or obfuscated ones with --labels and --key.", metavar="FILE", positional=True)
    ],
    output: Annotated[PathLike | None, Option("Write a page with the ROC curves.", metavar="FILE")] = None,
    *,
    model: Annotated[
        Model | Sequence[Model],
        Option("A model from `detect train`. Repeat it to compare.", metavar="FILE", repeat=True),
    ],
    labels: Annotated[
        Data | None, Option("The labelled trips behind them, or trajectory,kind.", metavar="FILE")
    ] = None,
    key: Annotated[Data | None, Option("The key that `obfuscate` wrote.", metavar="FILE")] = None,
    protect: Annotated[
        bool | None,
        Option(
            "Apply the model's protection first.",
            flag="--protect/--no-protect",
            default="unless the trips are obfuscated",
        ),
    ] = None,
    json: Json = None,
    seed: Seed = None,
    device: Device = "cpu",
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> DetectionEvaluation:
    """Score one or more models, and a plain length-and-speed rule, on labelled trips. `output` is a page of ROC curves.

    Unprotected trips are first given the models' protection. Obfuscated ones are scored as they stand, and take their
    kinds from `labels` through `key`. A manifest or a key shows that trips are obfuscated, and otherwise their look
    does; `protect` settles it.
    """
    models = [model] if isinstance(model, DetectionModel | str | os.PathLike) else list(model)
    if key is not None and labels is None:
        raise OptionError("--key leads back to the labelled trips that were obfuscated. Give those as --labels.")
    check_outputs([output, json], inputs=[data, labels, key, find_manifest(data), *models], force=force)
    detectors, manifest = [_detector(one, device) for one in models], obfuscation_of(data)
    if len({detector.protection for detector in detectors}) != 1:
        raise OptionError("Models are compared on the same trips, so give one or more with the same protection.")
    first, is_known = detectors[0], manifest is not None or key is not None
    if protect and is_known:
        raise OptionError("--protect would obfuscate these trips a second time. Leave it out.")
    if manifest is not None:
        check_manifest(first, manifest)
    trips = read_trips(data, **reading)
    kinds = kinds_of(trips) if labels is None else kinds_through(trips, labels, key)
    if protect is None:
        protect = not (is_known or first.looks_protected(trips))
    result = DetectionEvaluation(**vars(compare(detectors, trips, kinds, protect=protect, seed=seed)))
    return replace(result, written=write_report(result, output, json))


def _detector(model: Model, device: str) -> Detector:
    if isinstance(model, DetectionModel):
        return model.detector
    return Detector.from_file(read_model(model, kinds=MODEL_KINDS), device=device)


def _page(detector: Detector, trips: Batches[Points], scores: Scores, top: int, key: pl.DataFrame | None) -> str:
    from veilway.report.detection import suspicious_page  # loads Matplotlib

    shown, ranked = scoring.most_suspicious(trips, scores.frames, top)
    ranked = ranked if key is None else rejoined(ranked, key)
    denoised = None if detector.protection.method == NONE or not ranked.height else detector.extractor.denoised(shown)
    return suspicious_page(shown, denoised, ranked, roads=detector.roads, facts=scores.summary().splitlines())
