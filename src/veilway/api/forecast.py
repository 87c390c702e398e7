"""`veilway forecast`: train a forecaster of next week's visits, use it, and score it."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Annotated, Literal, Unpack

import numpy as np

from veilway.api.forecast_results import Forecast, ForecastEvaluation, ForecastModel, TrainingWeeks
from veilway.errors import OptionError, TooLittleDataError
from veilway.forecasting.baselines import BASELINES
from veilway.forecasting.evaluation import Predict, held_out, people_to_score, tally, training_weeks
from veilway.forecasting.forecaster import Forecaster, load_forecaster, method_named
from veilway.forecasting.habit import Habit
from veilway.forecasting.history import has_calendar, on_one_calendar, without_gaps
from veilway.forecasting.next_place import next_place_hits
from veilway.io.artefacts.models import write_model
from veilway.io.atomic import check_outputs
from veilway.io.tables.read import read_released
from veilway.io.tables.write import check_table_format, write_json, write_table
from veilway.options import Data, Device, File, Force, Json, Option, Output, PathLike, ReadOptions, Seed, command
from veilway.preparation.pipeline import as_weeks
from veilway.preparation.stays import STAY_COLUMNS
from veilway.progress import log, track
from veilway.tables import Weeks, mondays

Method = Annotated[Literal["habit", "lstm"], Option("lstm is the paper's network.")]
Preset = Annotated[
    Literal["default", "paper"], Option("lstm: paper has a coordinate head and the authors' training settings.")
]
Shortlist = Annotated[
    int | None, Option("habit: each person's N likeliest slots, in place of the expected week.", metavar="N")
]


@command
def forecast_train(
    data: File,
    output: Output = None,
    *,
    method: Method = "habit",
    preset: Preset = "default",
    seed: Seed = None,
    device: Device = "cpu",
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> ForecastModel:
    """Train a forecaster on weeks or raw points. `method` is "habit", or "lstm" for the paper's network."""
    train = _trainer(method, preset, seed=seed, device=device)
    check_outputs([output], inputs=[data], force=force)
    weeks = _some_weeks(data, **reading)
    forecaster = train(on_one_calendar(weeks))
    if output is not None:
        write_model(forecaster.to_file(), output, private=True)
    return ForecastModel(
        forecaster=forecaster, method=method, people=weeks.n_users, weeks=weeks.n_trajectories, output=_path(output)
    )


@command
def forecast_predict(
    data: File,
    output: Output = None,
    *,
    model: Annotated[ForecastModel | PathLike, Option("A model from `forecast train`.", metavar="FILE")],
    shortlist: Shortlist = None,
    device: Device = "cpu",
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> Forecast:
    """The week after the table's last, for everybody. The model may come from other people and other categories."""
    check_table_format(output)
    check_outputs([output], inputs=[data, model], force=force)
    forecaster = model.forecaster if isinstance(model, ForecastModel) else load_forecaster(model, device=device)
    _check_shortlist(shortlist, is_habit=isinstance(forecaster, Habit))
    history = on_one_calendar(_some_weeks(data, **reading))
    coming = _predictor(forecaster, shortlist)(history).visits
    if output is not None:
        write_table(coming, output, private=True, extra=["probability"])
    week = history.week.max(keepdims=True) + 1
    return Forecast(
        data=coming.to_frame().with_columns(probability=coming.extra["probability"]),
        people=history.n_users,
        active=coming.n_users,
        week=mondays(week)[0] if history.dated else int(week[0]),
        is_shortlist=shortlist is not None,
        output=_path(output),
    )


@command
def forecast_evaluate(
    data: File,
    *,
    method: Method = "habit",
    preset: Preset = "default",
    train_on: Annotated[
        Data | None, Option("Also score a model trained on this, such as a release.", metavar="FILE")
    ] = None,
    shortlist: Shortlist = None,
    json: Json = None,
    seed: Seed = None,
    device: Device = "cpu",
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> ForecastEvaluation:
    """Score a method and the baselines on the last third of the weeks, after training on the rest.

    `train_on` adds the same method trained on another table, such as a synthetic release, and a test of that table's
    flows. For a fair test, make the release from the weeks that `forecast_split` gives.
    """
    train = _trainer(method, preset, seed=seed, device=device)
    _check_shortlist(shortlist, is_habit=method == "habit")
    check_outputs([json], inputs=[data, train_on], force=force)
    rng = np.random.default_rng(seed)
    weeks = _some_weeks(data, **reading)
    scored = people_to_score(weeks, rng)
    past = training_weeks(weeks)
    tables: dict[str, Weeks] = {method: past if has_calendar(weeks) else without_gaps(past)}
    next_place = {}
    if train_on is not None:
        released = _some_weeks(read_released(train_on, extra=STAY_COLUMNS, **reading))
        tables["train_on"] = on_one_calendar(released)
        log.info("The test is fair only if --train-on was made without the held-out weeks: see `forecast split`.")
        try:
            next_place = next_place_hits(released, past, weeks.keep_trajectories(held_out(weeks)), rng)
        except TooLittleDataError as error:
            log.warning(f"{error} It is left out.")
    forecasters = {name: _predictor(train(table), shortlist) for name, table in tables.items()}
    if train_on is not None:
        forecasters["untrained_habit"] = _predictor(Habit.untrained(), shortlist)
    everyone = (forecasters | BASELINES).items()
    tallies = {name: tally(scored, predict) for name, predict in track(everyone, "Forecasting", total=len(everyone))}
    forecast_weeks = tallies[method]["count_error"].out_of
    result = ForecastEvaluation(
        method=method,
        people=int(np.count_nonzero(forecast_weeks)),
        weeks=int(forecast_weeks.sum()),
        scores={name: {measure: t.score(rng) for measure, t in sums.items()} for name, sums in tallies.items()},
        next_place={name: hits.score(rng) for name, hits in next_place.items()},
        kept={
            name: hits.share_of(next_place["real"]).score(rng) for name, hits in next_place.items() if name != "real"
        },
        output=_path(json),
    )
    if json is not None:
        write_json(result.to_json(), json, private=True)
    return result


@command
def forecast_split(
    data: File, output: Output = None, *, force: Force = False, **reading: Unpack[ReadOptions]
) -> TrainingWeeks:
    """All but the last third of the weeks: what a synthesizer may see before a `train_on` test."""
    check_table_format(output)
    check_outputs([output], inputs=[data], force=force)
    weeks = _some_weeks(data, **reading)
    kept = training_weeks(weeks)
    if output is not None:
        write_table(kept, output, private=True)
    left_out = weeks.n_trajectories - kept.n_trajectories
    return TrainingWeeks(data=kept.to_frame(), kept=kept.n_trajectories, held_out=left_out, output=_path(output))


def _some_weeks(data: Data, **reading: Unpack[ReadOptions]) -> Weeks:
    weeks = as_weeks(data, **reading)
    if not weeks.n_rows:
        raise TooLittleDataError(
            "The input holds no visits. If it is dense GPS, run `veilway prepare --into stays` with looser thresholds."
        )
    return weeks


def _trainer(method: str, preset: str, *, seed: int | None, device: str) -> Callable[[Weeks], Forecaster]:
    if preset != "default" and method != "lstm":
        raise OptionError(f"--preset {preset} sets the paper's network. Add --method lstm, or leave it out.")
    return partial(method_named(method, device=device).train, seed=seed, device=device, preset=preset)


def _check_shortlist(shortlist: int | None, *, is_habit: bool) -> None:
    if shortlist is not None and not (is_habit and isinstance(shortlist, Integral) and shortlist >= 1):
        raise OptionError(f"--shortlist {shortlist}: give a whole number, 1 or more, and only with the method habit.")


def _predictor(forecaster: Forecaster, shortlist: int | None) -> Predict:
    return partial(forecaster.predict, shortlist=shortlist) if isinstance(forecaster, Habit) else forecaster.predict


def _path(output: PathLike | None) -> Path | None:
    return None if output is None else Path(output)
