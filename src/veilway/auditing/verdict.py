"""Run the attacks on a release, and judge it."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from veilway.auditing.attacks.methods import ATTACKS
from veilway.auditing.evidence import Attack, Evidence, MissingEvidence
from veilway.auditing.failures import Failures
from veilway.auditing.guarantee import beats_epsilon, reconstructs
from veilway.auditing.objections import objections
from veilway.auditing.outcome import Outcome, measure_risk
from veilway.errors import OptionError
from veilway.options import comma_list
from veilway.progress import log
from veilway.tables import Points

_FAILED = "stopped on an error"

Verdict = Literal["pass", "fail", "inconclusive"]
# Names of attacks that run on request, or the user's own attacks.
Requested = str | Iterable[str | Attack | Callable[[Evidence[Any]], Outcome]]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What one attack achieved."""

    kind: str
    name: str
    success: float
    control: float
    risk: float
    risk_interval: tuple[float, float]
    people: int  # how many were attacked
    exposed: int = 0  # how many are given away whole
    figures: Mapping[str, float] = field(default_factory=dict)
    note: str = ""
    recovered: Points | None = field(default=None, repr=False)

    def verdict(self, max_risk: float) -> Verdict:
        low, high = self.risk_interval
        return "fail" if low > max_risk or self.exposed else "pass" if high < max_risk else "inconclusive"


@dataclass(frozen=True)
class Skipped:
    """An attack that applies to the release but could not run."""

    kind: str
    name: str
    reason: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Judgement:
    attacks: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    max_risk: float
    guarantee_broken: bool = False  # an attack did better than the manifest's epsilon allows
    objections: tuple[str, ...] = ()  # what rules out a pass although no attack shows a leak

    @property
    def verdict(self) -> Verdict:
        verdicts = {finding.verdict(self.max_risk) for finding in self.attacks}
        if "fail" in verdicts or self.guarantee_broken:
            return "fail"
        return "pass" if verdicts == {"pass"} and not (self.skipped or self.objections) else "inconclusive"

    @property
    def exposed(self) -> int:
        """How many people, or trips, the release gives away whole."""
        return max((finding.exposed for finding in self.attacks), default=0)

    @property
    def worst(self) -> Finding | None:
        """The attack that decides: on a failure the one with the highest lower bound, else the highest upper bound."""
        end = 0 if self.verdict == "fail" else 1
        return max(self.attacks, key=lambda finding: finding.risk_interval[end], default=None)


def check_max_risk(max_risk: float) -> None:
    if not 0 < max_risk < 1:
        raise OptionError(f"--max-risk {max_risk} is not between 0 and 1. Give a share, such as 0.1.")


def checked_request(attacks: Requested, *, max_risk: float) -> Requested:
    """Refuse, before any work, what `judge` could not run. The attacks come back in a form that can be read again."""
    check_max_risk(max_risk)
    choose_attacks(attacks := comma_list(attacks))
    return attacks


def choose_attacks(requested: Requested) -> list[Attack]:
    """The attacks that always run, and those asked for."""
    always = [ATTACKS[name] for name, entry in ATTACKS.entries.items() if not entry.neural]
    chosen = {attack.name: attack for attack in always if not attack.on_request}
    for item in comma_list(requested):
        if isinstance(item, str):
            chosen[item] = ATTACKS[item]
            continue
        attack = item if isinstance(item, Attack) else Attack(getattr(item, "__name__", "custom"), "custom", item)
        if attack.name in chosen or attack.name in ATTACKS:
            raise OptionError(f"Two attacks are named {attack.name}. Name yours with Attack(name, kind, function).")
        chosen[attack.name] = attack
    return list(chosen.values())


def judge(
    evidence: Evidence[Any], attacks: Iterable[Attack], *, max_risk: float, failures: Failures | None = None
) -> Judgement:
    seed = int(evidence.rng.integers(2**63))
    results = []
    for attack in attacks:
        # A stream of its own, so that adding an attack changes no other's trials.
        rng = np.random.default_rng([seed, zlib.crc32(attack.name.encode())])
        run = partial(_run, attack, replace(evidence, rng=rng))
        found = (failures or Failures()).attempt(f"The attack {attack.name}", run)
        results += [
            (attack, one, rng) for one in ([Skipped(attack.kind, attack.name, _FAILED)] if found is None else found)
        ]
    evidence.memo.clear()

    ran = [(attack, one, rng) for attack, one, rng in results if isinstance(one, Outcome)]
    return Judgement(
        attacks=tuple(_finding(attack, outcome, len(ran), rng) for attack, outcome, rng in ran),
        skipped=tuple(one for _, one, _ in results if isinstance(one, Skipped)),
        max_risk=max_risk,
        guarantee_broken=_refutes(evidence, {attack.name: outcome for attack, outcome, _ in ran}),
        objections=tuple(objections(evidence)),
    )


def _run(attack: Attack, evidence: Evidence[Any]) -> list[Outcome | Skipped]:
    """Nothing where the attack does not apply."""
    if not attack.applies(evidence):
        if attack.on_request:
            log.info(f"The attack {attack.name} does not apply to this release.")
        return []
    log.info(f"Attacking: {attack.kind} ({attack.name})")
    try:
        return [attack.run(evidence)]
    except MissingEvidence as missing:
        return [Skipped(attack.kind, attack.name, str(missing))]


def _refutes(evidence: Evidence[Any], by_attack: Mapping[str, Outcome]) -> bool:
    """Whether the attacks did better than the manifest's epsilon allows."""
    if not evidence.manifest.hides_membership or (epsilon := evidence.manifest.epsilon) is None:
        return False
    # A user's own attack is told who was in, so nothing bounds its false alarms, and it has no say in a gate.
    outcomes = [one for name, one in by_attack.items() if evidence.coin is None or name in ATTACKS]
    scores = [outcome.membership_scores for outcome in outcomes if outcome.membership_scores is not None]
    # The odds of real people's copies are estimated. A rehearsal, whose gate needs a proof, has canaries instead.
    copies = [one.log_luck for one in outcomes if one.exposed and one.log_luck is not None and evidence.coin is None]
    return beats_epsilon(scores, epsilon, evidence.rng, coin=evidence.coin) or any(
        reconstructs(log_luck, epsilon) for log_luck in copies
    )


def _finding(attack: Attack, outcome: Outcome, attacks: int, rng: np.random.Generator) -> Finding:
    risk = measure_risk(outcome, attacks=attacks, rng=rng)
    return Finding(
        kind=attack.kind,
        name=attack.name,
        success=risk.success,
        control=risk.control,
        risk=risk.risk,
        risk_interval=risk.interval,
        people=risk.people,
        exposed=outcome.exposed,
        figures={name: float(value) for name, value in outcome.figures.items()},
        note=outcome.note,
        recovered=outcome.recovered,
    )
