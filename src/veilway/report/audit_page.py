"""The audit's report: verdict, promise, attacks, maps and distributions, on one offline page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from veilway.auditing.attacks.linking import positions
from veilway.auditing.audit import Audit
from veilway.auditing.evidence import Evidence
from veilway.auditing.utility.comparison import Comparison, Distribution
from veilway.auditing.utility.features import DURATION_EDGES_S, TRIP_METRE_EDGES
from veilway.auditing.verdict import Judgement
from veilway.preparation.week_traits import LENGTH_EDGES, METRE_EDGES, PACE_EDGES_H, SHARE_EDGES
from veilway.report import audit_words
from veilway.report.figures import BLUE, DAYS, GREEN, GREY, ORANGE, drawing, svg
from veilway.report.flows import daily_volumes, flow_maps
from veilway.report.maps import Circles, Heatmap, Lines, View, draw_map, road_lines, trip_lines
from veilway.report.page import render
from veilway.tables import Points

SAMPLE_TRIPS = 6
MAX_CATEGORIES = 12
_WEEK_BINS: dict[str, tuple[Any, str]] = {
    "jump": (METRE_EDGES / 1000, "km"),
    "gyration": (METRE_EDGES / 1000, "km"),
    "length": (LENGTH_EDGES, ""),
    "pace": (PACE_EDGES_H, ""),
    "returning": (SHARE_EDGES, ""),
    "distinct": (SHARE_EDGES, ""),
}
_TRIP_BINS: dict[str, tuple[Any, str]] = {
    "length": (TRIP_METRE_EDGES / 1000, "km"),
    "diameter": (TRIP_METRE_EDGES / 1000, "km"),
    "duration": (DURATION_EDGES_S / 60, "minutes"),
}


def audit_page(audit: Audit) -> str:
    evidence, comparison = audit.evidence, audit.comparison
    has_real, bins = evidence.real.n_rows > 0, _TRIP_BINS if evidence.of_trips else _WEEK_BINS
    return render(
        "audit.html",
        title="Privacy audit of a mobility release",
        judgement=audit,
        evidence=evidence,
        words=audit_words,
        density_maps=density_maps(evidence) if has_real else [],
        trip_map=has_real and evidence.of_trips and not evidence.of_trip_tables and trip_map(audit, evidence),
        flow_maps=audit.links and flow_maps(audit.links),
        daily_volumes=audit.volumes and daily_volumes(audit.volumes),
        distributions=comparison and _distributions(comparison, bins),
    )


def density_maps(evidence: Evidence[Any]) -> list[Markup]:
    """The real and the released points, in one frame."""
    view = View.around(evidence.real.lat, evidence.real.lon)
    circles = [Circles(table.lat, table.lon) for table in (evidence.real, evidence.released)]
    at_stations = all(one.is_legible for one in circles)
    return [
        draw_map([one if at_stations else Heatmap(one.lat, one.lon)], label=label, view=view)
        for label, one in zip(("Real", "Released"), circles, strict=True)
    ]


def trip_map(judgement: Judgement, evidence: Evidence[Points]) -> Markup:
    """A few trips as real, released and recovered. Without a key, the released ones are unrelated to the real."""
    real, released = evidence.real, evidence.released
    rebuilt = [finding for finding in judgement.attacks if finding.recovered is not None]
    best = max(rebuilt, key=lambda finding: finding.success, default=None)
    source = np.full(released.n_trajectories, -1) if evidence.key is None else evidence.key.trajectory
    on_top: list[Lines] = []
    if best is not None and best.recovered is not None:
        recovered = best.recovered.take(np.arange(min(SAMPLE_TRIPS, best.recovered.n_trajectories)))
        originals = positions(recovered.trajectory_ids, among=real.trajectory_ids)
        copies = np.flatnonzero(np.isin(source, originals))
        on_top.append(trip_lines(recovered, label=f"recovered ({best.name})", colour=GREEN, dashed=True))
    elif (source >= 0).any():
        copies = np.flatnonzero(source >= 0)[:SAMPLE_TRIPS]
        originals = source[copies]
    else:
        originals, copies = (
            np.unique(np.linspace(0, table.n_trajectories - 1, SAMPLE_TRIPS).astype(int)) for table in (real, released)
        )
    shown = real.take(np.sort(originals))
    layers = [
        *([] if evidence.roads is None else [road_lines(evidence.roads)]),
        trip_lines(released.take(copies), label="released", colour=ORANGE, width=1.5),
        trip_lines(shown, label="real", colour=BLUE, width=3.5),
        *on_top,
    ]
    return draw_map(layers, label="Sample trips", view=View.around(shown.lat, shown.lon))


def _distributions(comparison: Comparison, bins: dict[str, tuple[Any, str]]) -> Markup:
    drawn = [one for one in comparison.distributions if one.name in {*bins, "day", "hour", "start_hour", "category"}]
    drawn.sort(key=lambda one: one.name == "category")  # its long labels go on the last row
    columns = 3 if len(drawn) > 4 else 2
    rows = -(-len(drawn) // columns)
    with drawing(10, 2.3 * rows + 0.6) as figure:
        for index, distribution in enumerate(drawn):
            _overlay(figure.add_subplot(rows, columns, index + 1), distribution, comparison.categories, bins)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
        return svg(figure, "Distributions of the real and the released data, overlaid")


def _overlay(axes: Axes, one: Distribution, categories: Sequence[str], bins: dict[str, tuple[Any, str]]) -> None:
    edges, unit = bins.get(one.name, ((), ""))
    slots = max(len(edges) + 1, one.values.max(initial=0) + 1)
    real, released = (
        np.bincount(one.values, 100 * counts / max(counts.sum(), 1), slots) for counts in (one.real, one.released)
    )
    if one.name == "category":
        top = np.argsort(-np.maximum(real, released))[:MAX_CATEGORIES]
        real, released = real[top], released[top]
        labels = [categories[code][:16] if code < len(categories) else "(none)" for code in top]
        axes.set_xticks(np.arange(len(top)) + 0.5, labels, rotation=40, ha="right")
    elif one.name == "day":
        axes.set_xticks(np.arange(7) + 0.5, DAYS)
    elif len(edges):
        every = 2 if len(edges) > 6 else 1
        axes.set_xticks(np.arange(1, len(edges) + 1)[::every], [f"{edge:.3g}" for edge in edges[::every]])
    else:
        axes.set_xticks(range(0, 25, 6))
    axes.stairs(real, fill=True, facecolor=f"{BLUE}55", edgecolor=GREY, label="real")
    axes.stairs(released, color=ORANGE, linewidth=2, label="released")
    axes.set_title(one.meaning + (f" ({unit})" if unit else ""), y=1)
    axes.locator_params(axis="y", nbins=3)
    axes.yaxis.set_major_formatter("{x:g}%")
