"""What `veilway.audit` returns."""

import math
from dataclasses import dataclass
from typing import Any

from veilway.api.results import Report
from veilway.auditing.audit import Audit
from veilway.io.columns import printable
from veilway.report import audit_words


@dataclass(frozen=True, kw_only=True, eq=False)
class AuditResult(Audit, Report):
    """The verdict, each attack and the utility measures. All of it comes from real data, so it is private."""

    @property
    def failed(self) -> bool:
        return self.verdict == "fail"

    def summary(self) -> str:
        """What the command prints."""
        advice = audit_words.advice(self, self.evidence.manifest) if self.verdict == "fail" else []
        found = [*audit_words.usefulness(self.utility), *audit_words.off_map(self.off_map)]
        return "\n".join([audit_words.summary(self), *advice, *found, *self.notes])

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "max_risk": self.max_risk,
            "guarantee_broken": self.guarantee_broken,
            "exposed": self.exposed,
            "objections": list(self.objections),
            "skipped": list(dict.fromkeys(one.kind for one in self.skipped)),
            "skipped_attacks": [vars(one) for one in self.skipped],
            "attacks": [
                {
                    **{name: _finite(value) for name, value in finding.figures.items()},
                    **{name: getattr(finding, name) for name in ("kind", "name", "success", "control", "risk")},
                    "risk_interval": list(finding.risk_interval),
                    "people": finding.people,
                    "exposed": finding.exposed,
                }
                for finding in self.attacks
            ],
            "utility": [
                {"name": one.name, "value": _finite(one.value), "reference": _finite(one.reference)}
                | ({} if one.unlinked is None else {"unlinked": _finite(one.unlinked), "kept": _finite(one.kept)})
                for one in self.utility
            ],
            "off_map": self.off_map and vars(self.off_map),
            "notes": list(self.notes),
        }

    def to_html(self) -> str:
        """The report, as one offline page."""
        from veilway.report.audit_page import audit_page  # loads Matplotlib

        return audit_page(self)

    def to_pandas(self) -> Any:
        """The attacks, one row each."""
        import pandas

        return pandas.DataFrame(self.to_json()["attacks"])


@dataclass(frozen=True, kw_only=True, eq=False)
class AggregateAuditResult(AuditResult):
    """The audit of aggregate tables, whose errors are its utility."""

    def summary(self) -> str:
        errors = ", ".join(f"{printable(one.name)} {one.value:.1%}" for one in self.utility)
        return f"{super().summary()}\nDistance from the real counts: {errors}."

    def to_html(self) -> str:
        from veilway.report.aggregate_audit_page import aggregate_audit_page  # loads Matplotlib

        return aggregate_audit_page(self)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
