"""What a release from the model of demand can answer, in the words of its data card."""

import numpy as np

from veilway.estimation.tiles import Tiles
from veilway.synthesis.demand.model import DURATION, DemandModel
from veilway.synthesis.scope import Answerable, Scope, noise_text
from veilway.tables import HOURS_A_WEEK

_QUESTIONS = {
    "days": "How many trips were made on each day?",
    "hours of the week": "At what hours do trips start?",
    "ends": "Where do trips start and end?",
    "pairs of zones": "How many trips go from one part of the city to another?",
    "starts by time": "Where do trips start, or end, at each time of the week?",
    "pairs by time": "How do the flows between parts of the city change with the time of the week?",
}


def scope_of(model: DemandModel) -> Scope:
    answers = [
        Answerable(question, _resolution(model, name), _noise(model, name))
        for name, question in _QUESTIONS.items()
        if name in model.precision
    ]
    for name, link in model.links.items():
        finest = max(
            (one.resolution.starts for one in link.groupings if one.resolution and one.resolution.ends > 1), default=1
        )
        answers.append(
            Answerable(
                "How long do trips take?" if name == DURATION else f"How does {name} vary?",
                f"By distance, by time of the week, and by pairs of {_zones(model, finest)}",
                "Small groups of trips are pulled towards what is usual for their distance",
            )
        )
    cannot_answer = (
        "Return journeys, shifts or trips a rider: each trip is drawn alone.",
        "Counts that are not several times their noise. Those follow a smooth model of the trips around them.",
        "The flow between two particular places on one particular day.",
    )
    return Scope(tuple(answers), cannot_answer)


def _noise(model: DemandModel, name: str) -> str:
    """For a table of zones, with the mean count beside it: a reader cannot tell otherwise whether that is much."""
    shape, sigma = model.precision[name]
    if len(shape) < 3:
        return noise_text(sigma, "trips")
    mean = float(f"{model.schedule.trips.sum() / np.prod(shape):.2g}")
    return f"{noise_text(sigma, 'trips')}. The mean cell holds about {mean:,g}"


def _resolution(model: DemandModel, name: str) -> str:
    shape, sites = model.precision[name].shape, model.layout.sites
    if name == "ends":
        if not isinstance(sites, Tiles):
            return f"Each of the {len(sites):,} places"
        side_m = np.exp(np.average(np.log(sites.sides_m()), weights=model.layout.ends.sum(axis=0)))
        return f"Cells of about {_metres(side_m)} for the usual trip, and larger where trips are few"
    if len(shape) == 1:
        return "Single days" if name == "days" else "Single hours of the week"
    starts, ends, times = shape
    when = f", by {times} parts of the week of about {HOURS_A_WEEK / times:.0f} hours each" * (times > 1)
    return f"{'Pairs of ' * (ends > 1)}{_zones(model, starts)}{when}"


def _zones(model: DemandModel, count: int) -> str:
    layout = model.layout
    if count == len(layout.sites) and not isinstance(layout.sites, Tiles):
        return f"the {count:,} places"
    if 3 * count > len(layout.sites) and not isinstance(layout.sites, Tiles):  # a group of one place has no width
        return f"{count:,} groups of the {len(layout.sites):,} places"
    off_centre_m = np.linalg.norm(layout.site_m - layout.zone_centres_m(count)[layout.zones.groups(count)], axis=1)
    # The mean distance from the middle of a square is 0.38 of its side.
    return f"{count:,} zones, about {_metres(np.average(off_centre_m, weights=layout.ends.sum(axis=0)) / 0.38)} wide"


def _metres(length_m: float) -> str:
    return f"{float(f'{length_m:.2g}'):,.0f} m"
