"""The audit of a synthesis method on the data at hand: a rehearsal with a control group, and the gate on publishing."""

import copy
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from veilway.auditing.assembly import evidence_of
from veilway.auditing.audit import Audit, with_utility
from veilway.auditing.canaries import canaries_like
from veilway.auditing.evidence import Evidence
from veilway.auditing.failures import Failures
from veilway.auditing.guarantee import reconstructs
from veilway.auditing.sampling import sample_people
from veilway.auditing.split import split
from veilway.auditing.utility.volumes import daily_counts
from veilway.auditing.verdict import Judgement, Requested, choose_attacks, judge
from veilway.engine.batches import Batches, in_batches, whole
from veilway.errors import TooLittleDataError
from veilway.privacy.secure import SECURE
from veilway.progress import log, quiet
from veilway.synthesis.synthesizer import SynthesisOutput, Synthesizer, Table

MOST_ROWS = 1_000_000  # of real data in the audit of a release
MOST_REHEARSED_ROWS = 400_000
LEAST_REHEARSED_PEOPLE = 3000  # with fewer, a sample might be refused where the whole is not
COIN = 2 / 3
_TRIES = 3


def audited(
    synthesizer: Synthesizer[Table],
    everyone: Batches[Table],
    made: SynthesisOutput[Table],
    *,
    attacks: Requested,
    max_risk: float,
    train_models: bool = False,
    forgiving: bool = False,
) -> Audit:
    """Attack a rehearsal, which some people were left out of, and measure the utility of the release itself.

    Nothing of the rehearsal is published. With `forgiving`, no step raises: the notes say what could not be done.
    """
    run = _Protocol(synthesizer, attacks, max_risk, Failures(forgiving))
    final = run.failures.attempt("The audit", lambda: run.evidence_about(made, everyone))
    if final is None:
        empty = Evidence(real=made.table.take(np.arange(0)), released=made.table, manifest=made.manifest)
        return Audit(attacks=(), skipped=(), max_risk=max_risk, evidence=empty, notes=tuple(run.failures.notes))
    judgement = None
    if synthesizer.options.get("model") is None:
        judgement = run.failures.attempt("The rehearsal", lambda: run.rehearsed(final))
    if judgement is None:  # nobody was held out by a coin, so no test of the guarantee has a known chance of error
        judgement = replace(run.judged(final), guarantee_broken=False)
    real_days = run.failures.attempt("Counting each day's rows", lambda: everyone.total(daily_counts))
    return with_utility(
        judgement, final, train_models=train_models, real_days=real_days, notes=run.notes, failures=run.failures
    )


def may_publish(audit: Audit) -> bool:
    """A method with a guarantee is stopped only by a bug, since a gate on anything less would itself leak."""
    return not audit.guarantee_broken if audit.evidence.manifest.guaranteed else audit.verdict == "pass"


@dataclass
class _Protocol:
    synthesizer: Synthesizer[Any]
    attacks: Requested
    max_risk: float
    failures: Failures
    notes: list[str] = field(default_factory=list)

    def evidence_about(self, made: SynthesisOutput[Any], everyone: Batches[Any]) -> Evidence[Any]:
        """A one-to-one release is audited whole, since its key names everyone."""
        share = 1 if self.synthesizer.one_to_one else MOST_ROWS / max(everyone.total(attrgetter("n_rows")), 1)
        if share < 1:
            everyone = everyone.map(lambda batch: batch.keep_users(SECURE.uniform(batch.n_users) < share))
            self.notes.append(f"The audit saw a random {share:.1%} of the people, with about {MOST_ROWS:,} rows.")
        return self._evidence(whole(everyone), made)

    def judged(self, evidence: Evidence[Any]) -> Judgement:
        run = partial(judge, max_risk=self.max_risk, failures=self.failures)
        found = self.failures.attempt("The attacks", lambda: run(evidence, choose_attacks(self.attacks)))
        return found or Judgement(attacks=(), skipped=(), max_risk=self.max_risk)

    def rehearsed(self, final: Evidence[Any]) -> Judgement | None:
        """Near the smallest population that the budget allows, noise alone can make a method refuse."""
        real = final.real if self.synthesizer.one_to_one else _bounded(final.real)
        for attempt in range(_TRIES):
            try:
                evidence, leaks = self._rehearse(real, gated=final.manifest.hides_membership)
            except TooLittleDataError:
                continue
            judgement = self.judged(evidence)
            self.notes.append(
                f"The attacks ran on a rehearsal, made from {evidence.real.n_trajectories:,} of the real "
                f"{'trips' if evidence.of_trips else 'weeks'}. Utility is measured on the release itself."
            )
            # Only the first try may stop a release, so that the gate's chance is not multiplied.
            return replace(judgement, guarantee_broken=(leaks or judgement.guarantee_broken) and not attempt)
        self.notes.append("There were too few people for a rehearsal, so the release was attacked without a holdout.")
        return None

    def _rehearse(self, real: Any, *, gated: bool) -> tuple[Evidence[Any], bool]:
        """The evidence about one rehearsal, and whether it reproduced more of its canaries than epsilon allows."""
        rng, synthesizer = np.random.default_rng(SECURE.words(4)), copy.copy(self.synthesizer)
        inside = rng.random(real.n_users) < COIN
        if inside.all() or not inside.any():
            raise TooLittleDataError("One side of the rehearsal is empty.")
        log.info("Rehearsing on two thirds of the data, so that the rest can serve as a control.")
        parts = split(real, inside=inside, background=synthesizer.one_to_one)
        canaries = canaries_like(real, rng) if gated else None
        if count := synthesizer.options.get("count"):  # so that the cost follows the rehearsal's size
            synthesizer.options = synthesizer.options | {"count": min(count, 2 * real.n_users)}
        with quiet():
            made = synthesizer.make(in_batches(canaries.among(parts.members, rng) if canaries else parts.members))
        evidence = self._evidence(parts.members, made, background=parts.background, holdout=parts.holdout, coin=COIN)
        return evidence, bool(canaries and reconstructs(canaries.log_luck(made.table), made.manifest.epsilon or 0))

    def _evidence(self, real: Any, made: SynthesisOutput[Any], **known: Any) -> Evidence[Any]:
        options = self.synthesizer.options
        known |= {"roads": self.synthesizer.roads, "seed": options.get("seed"), "device": options.get("device", "cpu")}
        return evidence_of(real, made.table, key=made.key, manifest=made.manifest, **known)


def _bounded(real: Table) -> Table:
    """Fewer people and, if that is not enough, the earlier trajectories of each."""
    rows = max(MOST_REHEARSED_ROWS, LEAST_REHEARSED_PEOPLE * real.n_rows // real.n_users)
    real = sample_people(real, rows, np.random.default_rng())
    kept = MOST_REHEARSED_ROWS / real.n_rows * np.diff(real.user_offsets)
    return real.keep_trajectories(real.n_earlier < kept[real.owner])
