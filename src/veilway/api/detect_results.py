"""What the `detect` commands return."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import polars as pl

from veilway.api.results import BatchedResult, Report, Result, TableResult
from veilway.detection.detector import Detector
from veilway.detection.evaluation import FALSE_ALARMS, RARE_SHARE, DetectorComparison, Performance, Rates
from veilway.detection.protection import NONE
from veilway.detection.scoring import OUTSIDE_AREA, TOO_SHORT
from veilway.detection.simulation import KINDS
from veilway.engine.batches import Batches
from veilway.options import PathLike


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulation(TableResult):
    """Points with a `kind`."""

    counts: Mapping[str, int]
    generators: tuple[str, ...]
    too_short: int
    output: PathLike | None

    def summary(self) -> str:
        total = sum(self.counts.values())
        lines = [f"Made {total:,} trips by {', '.join(self.generators)}: {_counted(self.counts)}."]
        if min(self.counts.values()) < total // 4:
            lines.append("Too few trips allowed an anomaly to make a quarter of each kind. More trips would.")
        if self.too_short:
            lines.append(f"Left out {self.too_short:,} trips that are too short to judge.")
        if self.output is not None:
            lines.append(f"Wrote {self.output}. It holds real positions, so keep it private.")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True, eq=False)
class DetectionModel(Result):
    """A trained detector, which `detect_score` and `detect_evaluate` take as their `model`."""

    detector: Detector = field(repr=False)
    trips: int
    labelled: int  # anomalies among the trips
    held_out: Performance = field(repr=False)
    is_calibrated_on_synthetic: bool
    output: PathLike | None

    def summary(self) -> str:
        detector, rates = self.detector, self.held_out.overall
        labelled = f", and {self.labelled:,} of the trips are labelled anomalies" if self.labelled else ""
        lines = [
            f"Trained {detector.classifier.describe()} on {self.trips:,} trips, for {detector.protection.options()}.",
            f"Anomalies were simulated by {', '.join(detector.generators)}{labelled}.",
            f"On the held-out trips that set its calibration: AUC {rates.auc:.3f}, accuracy {rates.accuracy:.1%}.",
        ]
        if (checked := len(detector.calibration.normal_scores)) * detector.false_alarm_rate < 1:
            lines.append(
                f"{checked} normal trips are too few to set a false-alarm rate of "
                f"{_percent(detector.false_alarm_rate)}: expect about {1 / (checked + 1):.1%}."
            )
        if self.is_calibrated_on_synthetic:
            lines.append(
                "The threshold was set on synthetic trips, so real ones will raise more false alarms. "
                "Give a file of real ones, obfuscated as they will be scored, as --calibrate."
            )
        if self.output is not None:
            lines.append(f"Wrote {self.output}. It holds where and how fast the trips went, so keep it private.")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores(BatchedResult):
    """`trajectory, score, flagged, kind, reason`, one row a trip; with a key, also `user, released_trajectory`."""

    scores: Batches[pl.DataFrame] = field(repr=False)
    counts: Counter[tuple[str, bool]]  # of trips, by their kind and whether they are flagged
    false_alarm_rate: float | None = None  # both None for scores that were only joined to a key
    threshold: float | None = None
    written: Sequence[PathLike] = ()

    @classmethod
    def of(cls, scores: Batches[pl.DataFrame], **fields: Any) -> Self:
        counts = scores.total(lambda frame: Counter(frame.select("kind", "flagged").iter_rows()))
        return cls(scores=scores, counts=counts, **fields)

    @property
    def frames(self) -> Batches[pl.DataFrame]:
        return self.scores

    def summary(self) -> str:
        short, outside = self.counts[TOO_SHORT, False], self.counts[OUTSIDE_AREA, False]
        scored, kinds = self.counts.total() - short - outside, {kind: self.counts[kind, True] for kind in KINDS[1:]}
        flagged = f"flagged {sum(kinds.values()):,}: {_counted(kinds)}"
        if self.false_alarm_rate is None:
            lines = [f"Joined {scored:,} scores to their real trips. The service {flagged}. A flag is not proof."]
        else:
            lines = [
                f"Scored {scored:,} trips and {flagged}.",
                f"The threshold, {self.threshold:.4f}, is set for {_percent(self.false_alarm_rate)} false alarms, "
                f"so about {self.false_alarm_rate * scored:,.0f} would be flagged if all were honest. "
                "A flag is not proof.",
            ]
        if short or outside:
            lines.append(f"Not scored: {short:,} too short to judge, {outside:,} outside the model's area.")
        return "\n".join([*lines, *_wrote(self.written)])


@dataclass(frozen=True, kw_only=True, eq=False)
class DetectionEvaluation(DetectorComparison, Report):
    """How well each model, and the plain rule, tells the labelled anomalies from the normal trips."""

    written: Sequence[PathLike] = ()

    def to_json(self) -> dict[str, Any]:
        """The first model's figures, with those of the rule and of any other models under `baselines`."""
        return {
            **self.models[0].to_json(),
            "baselines": [performance.to_json() for performance in (*self.models[1:], self.rule)],
            "trips": self.counts,
            "left_out": self.left_out,
            "protection": {**asdict(self.protection), "applied_here": self.protected_here},
        }

    def to_html(self) -> str:
        from veilway.report.detection import evaluation_page  # loads Matplotlib

        return evaluation_page([*self.models, self.rule], facts=self._facts())

    def summary(self) -> str:
        lines = [*self._facts(), "", f"{'':<20}{'AUC':>7}{'accuracy':>10}{'PR-AUC':>8}{'recall':>8}{'precision':>11}"]
        for performance in (*self.models, self.rule):
            lines.append(_row(performance.name, performance.overall))
            lines += [_row(f"  {kind} alone", rates) for kind, rates in performance.by_kind.items()]
        note = (
            "Accuracy is balanced: at a score of 0.5, and for the rule at its best threshold.\n"
            f"Recall and precision are at {FALSE_ALARMS:.0%} false alarms. "
            f"PR-AUC and precision take {RARE_SHARE:.0%} of trips to be anomalies."
        )
        return "\n".join([*lines, "", note, *_wrote(self.written)])

    def to_pandas(self) -> Any:
        """The figures, one row for each model and kind of anomaly."""
        rows = (
            {"name": performance.name, "kind": kind, **vars(rates)}
            for performance in (*self.models, self.rule)
            for kind, rates in {"all": performance.overall, **performance.by_kind}.items()
        )
        return pl.DataFrame(rows).drop("roc").to_pandas()

    def _facts(self) -> list[str]:
        facts = [f"Evaluated {sum(self.counts.values()):,} trips: {_counted(self.counts)}."]
        if self.left_out:
            facts.append(f"Left out {self.left_out:,} that have no label, are too short or are outside the area.")
        if self.protected_here:
            facts.append(f"They were first obfuscated as in training: {self.protection.options()}.")
        elif self.protection.method != NONE:
            facts.append("They were scored as they stand, as already obfuscated.")
        facts += [
            f"At its own threshold, {model.name} flags {model.flagged_normal:.1%} of the normal trips and "
            f"{model.flagged_anomalies:.1%} of the anomalies."
            for model in self.models
        ]
        return [*facts, "If these anomalies are simulated, real fraud may be harder to find."]


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _row(name: str, rates: Rates) -> str:
    return (
        f"{name:<20}{rates.auc:7.3f}{rates.accuracy:10.1%}{rates.pr_auc:8.3f}{rates.recall:8.1%}{rates.precision:11.1%}"
    )


def _wrote(paths: Sequence[PathLike]) -> list[str]:
    return [f"Wrote {path}. It is computed from individual trips, so keep it private." for path in paths]
