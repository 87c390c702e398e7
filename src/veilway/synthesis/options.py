"""The options of `synthesize`, `release` and `tradeoff`. One that is absent or None takes its default."""

from collections.abc import Sequence
from typing import Annotated, Literal

from veilway.options import (
    DEFAULT_DELTA,
    DEFAULT_EPSILON,
    Budget,
    Option,
    PathLike,
    PlaceId,
    PlacesFile,
    PublicArea,
    PublicDates,
    ReadOptions,
    Roads,
    Seed,
    Spark,
    Unit,
)
from veilway.synthesis.trajgan.options import TrajganOptions


def _trajgan(text: str, default: object = None) -> Option:
    return Option(f"(trajgan) {text}", default=default, rare=True)


class SharedOptions(ReadOptions, total=False):
    """Those that `tradeoff` holds fixed. A method refuses any that it does not use."""

    into: Annotated[
        Literal["weeks", "trips", "trip-table"] | None,
        Option("What to make.", default="trips with --roads, else trip-table for a trip table, else weeks"),
    ]
    delta: Annotated[float | None, Option("The chance that epsilon does not hold.", default=DEFAULT_DELTA)]
    unit: Annotated[Unit | None, Option("Whom the guarantee protects. trip suits taxis.", default="person")]
    area: PublicArea
    categories: Annotated[
        str | Sequence[str] | None,
        Option("(weeks) The public category names; else they are selected privately.", metavar="A,B,..."),
    ]
    roads: Roads
    places: PlacesFile
    place_id: PlaceId
    attributes: Annotated[
        str | Sequence[str] | None,
        Option(
            "(trips) Columns to carry through. Give public values as fare=0..200 or pay=cash|card.", metavar="A,B,..."
        ),
    ]
    model: Annotated[
        PathLike | None, Option("Draw from a saved model. --dates then gives the days to draw.", metavar="FILE")
    ]
    count: Annotated[int | None, Option("People or trips to make.", default="the noisy count")]
    interval_s: Annotated[
        int | None, Option("(trips) Seconds between fixes.", flag="--interval", default="as in the data")
    ]
    dates: PublicDates
    seed: Seed
    spark: Spark
    preset: Annotated[
        Literal["default", "paper"] | None, _trajgan("paper takes the loss of Fontana et al.'s code.", "default")
    ]
    adversarial_weight: Annotated[
        float | None, _trajgan("Weight of fooling the discriminator.", TrajganOptions.adversarial_weight)
    ]
    day_weight: Annotated[float | None, _trajgan("Weight of keeping the day.", TrajganOptions.day_weight)]
    hour_weight: Annotated[float | None, _trajgan("Weight of keeping the hour.", TrajganOptions.hour_weight)]
    category_weight: Annotated[
        float | None, _trajgan("Weight of keeping the category.", TrajganOptions.category_weight)
    ]
    linker_weight: Annotated[float | None, _trajgan("Weight of fooling a linker.", TrajganOptions.linker_weight)]
    loosen: Annotated[float | None, _trajgan("Share of days, hours and categories to redraw.", TrajganOptions.loosen)]
    free_length: Annotated[bool | None, _trajgan("Let a week's number of visits change.")]
    epochs: Annotated[int | None, _trajgan("Most passes over the data.", "by its size")]
    batch_size: Annotated[int | None, _trajgan("Weeks in a training step.", TrajganOptions.batch_size)]
    pseudonyms: Annotated[bool | None, _trajgan("Link each person's weeks by a fresh id.")]
    device: Annotated[str | None, _trajgan("Where the network runs: cpu or cuda.", "cpu")]


class SynthesisOptions(SharedOptions, total=False):
    method: Annotated[
        Literal["private", "trajgan"] | None, Option("trajgan has no privacy guarantee.", default="private")
    ]
    epsilon: Annotated[float | None, Option("The privacy loss to allow; smaller is safer.", default=DEFAULT_EPSILON)]
    budget: Budget
    spatial_weight: Annotated[
        float | None, _trajgan("Weight of staying near the real place.", TrajganOptions.spatial_weight)
    ]
