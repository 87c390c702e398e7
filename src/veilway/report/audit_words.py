"""An audit in plain words, for the terminal and for the report's first screen."""

from collections.abc import Sequence

from veilway.auditing.utility.measure import Measure
from veilway.auditing.utility.off_map import OffMap
from veilway.auditing.verdict import Finding, Judgement
from veilway.io.columns import printable
from veilway.manifest import NO_MANIFEST, Manifest
from veilway.roads import OFF_MAP_M

_LOST, _KEPT = 0.25, 0.75  # shares of a link's strength
_AS_CLOSE = 1.15  # times the distance between two real halves
_HEADLINES = {
    "pass": "Passed: no attack that was tried learned more than the limit allows",
    "fail": "Failed: an attack learned more than is allowed",
    "inconclusive": "Inconclusive: no leak was shown, and none was ruled out",
}
_QUESTIONS = {
    "linking": "Can a released trajectory be put to the right person?",
    "matching": "Do a few known visits give away someone's other places?",
    "membership": "Can someone in the data be told from someone who is not?",
    "home": "Do daytime visits give away where someone lives?",
    "rare-ends": "Does the release show where rare trips start or end?",
    "copies": "Is anyone in the release whole, as they were or in disguise?",
    "spare-columns": "Do the release's other columns hold real coordinates?",
    "unique-trips": "Does a known trip match one released row and no other?",
    "known-end": "Does one end of a trip give away the other?",
    "rider": "Does one trip of a rider lead to another of theirs?",
    "lone-cells": "Does a cell show one person's own count?",
    "differencing": "Does one table less another leave one person's count?",
    "known-others": "Can someone who knows everyone else be sure that a person is counted?",
    "reconstruction": "Can a trip's true start or end be recovered?",
}


def headline(judgement: Judgement) -> str:
    if judgement.guarantee_broken:
        return "Failed: the stated guarantee is broken"
    return _HEADLINES[judgement.verdict]


def question(kind: str, name: str) -> str:
    return _QUESTIONS.get(name) or _QUESTIONS.get(kind, "An attack of your own.")


def percent(share: float) -> str:
    """A risk below zero is a control that did better by chance, and reads as none."""
    return f"{max(share, 0):.1%}"


def figure(value: float | None) -> str:
    return "none" if value is None else f"{value:,.0f}" if abs(value) >= 10 else f"{value:.4f}"


def interval(finding: Finding) -> str:
    return " to ".join(map(percent, finding.risk_interval))


def reason(judgement: Judgement) -> str:
    """Why the verdict is what it is."""
    worst, limit = judgement.worst, f"{judgement.max_risk * 100:g}%"
    exposed = [f"{judgement.exposed:,} of the real people or trips can be found in it whole."] * bool(judgement.exposed)
    if judgement.guarantee_broken:
        return " ".join(["The release shows more than its stated epsilon allows: the guarantee is broken.", *exposed])
    if worst is None:
        return " ".join(["No attack could run.", *judgement.objections])
    name = f"{worst.kind} ({worst.name})" if worst.name != worst.kind else worst.kind
    low, high = map(percent, worst.risk_interval)
    if judgement.verdict == "fail":
        average = [f"The risk from {name} is at least {low}; the limit is {limit}."]
        return " ".join([*exposed, *average * (worst.risk_interval[0] > judgement.max_risk), *judgement.objections])
    bound = f"The risk from the attacks that ran is at most {high}, from {name}; the limit is {limit}."
    skipped = ["Some attacks could not run, which rules out a pass."] * bool(judgement.skipped)
    return " ".join([bound, *skipped, *judgement.objections, *["That rules out a pass."] * bool(judgement.objections)])


def promise(manifest: Manifest) -> str:
    if manifest is NO_MANIFEST:
        return "Nothing: no manifest came with this release, so no guarantee is known."
    stated = manifest.guarantee or "Its manifest does not put this into words."
    return stated if manifest.guaranteed else f"Nothing is proven about this method. {stated}"


def not_promised(manifest: Manifest) -> list[str]:
    return [*manifest.not_covered, "An audit tries known attacks. It cannot prove safety."]


def advice(judgement: Judgement, manifest: Manifest) -> list[str]:
    """What to do next. It never says to run again for a better verdict, which would itself leak."""
    guaranteed = manifest.hides_membership
    if judgement.guarantee_broken:
        return [
            "Check that the holdout is a random part of the same people, and that none of it went into the release.",
            "If it is, the method or its manifest has a bug. Keep the release private and report it.",
        ]
    if judgement.verdict == "pass" and manifest.obfuscation is not None:
        return ["Share these trips once, under a contract. Do not publish them: each is one real trip, with its time."]
    if judgement.verdict == "pass":
        return ["Publish the release once. Further releases of the same people add to the risk."]
    if judgement.verdict == "fail":
        failed = {finding.kind for finding in judgement.attacks if finding.verdict(judgement.max_risk) == "fail"}
        if guaranteed:
            return [
                "The audit could not refute the stated guarantee, which does not confirm it.",
                "If it is true, its epsilon allows more than your limit. Choose a smaller --epsilon in future.",
            ]
        if any(finding.name == "lone-cells" for finding in judgement.attacks):
            return [
                "Do not publish this: its counts give people away. Hiding the small ones does not change that.",
                "For a table that can be published, use the aggregate command, which has a guarantee.",
            ]
        return [
            *(["A larger --radius makes trip ends harder to recover."] if "reconstruction" in failed else []),
            "Do not publish this: it follows real people too closely. New ids or a little noise do not change that.",
            "For data that can be published, use the release command: its default method has a guarantee.",
        ]
    needs = dict.fromkeys(skipped.reason for skipped in judgement.skipped if skipped.reason.startswith("needs"))
    steps = [f"To run every attack, the audit {need}." for need in needs]
    if any(finding.verdict(judgement.max_risk) == "inconclusive" for finding in judgement.attacks):
        steps.append("An interval spans the limit. That is usual with a few hundred people; more people narrow it.")
    rests = "The release rests on the proof of its guarantee, which the audit did not refute and cannot confirm."
    return [*steps, rests if guaranteed else "Do not treat this as a pass."]


def off_map(shares: OffMap | None) -> list[str]:
    if shares is None:
        return []
    return [
        f"Off the map: {shares.fixes:.1%} of the real fixes lie over {OFF_MAP_M:g} m from any road of it, "
        f"and {shares.trips:.1%} of the trips have such a fix."
    ]


def strength(kept: float | None) -> str:
    return "" if kept is None else f"{max(kept, 0):.0%}"


def link_result(link: Measure) -> str:
    is_close = link.reference is not None and link.value <= _AS_CLOSE * link.reference
    if link.name == "daily_volumes":
        return "right" if is_close else "off"
    if link.kept is None:
        return "too faint in the real data to tell"
    if link.kept < _KEPT:
        return "lost" if link.kept < _LOST else "weakened"
    return "kept" if is_close else "kept, with errors in detail"


def usefulness(utility: Sequence[Measure]) -> list[str]:
    """The links that the release has lost or weakened, since its margins do not show that."""
    links = [one for one in utility if one.kept is not None]
    if not links:
        return []
    found = [f"{sum((one.kept or 0) >= _KEPT for one in links)} of {len(links)} links in the real data are kept."]
    for result in ("weakened", "lost"):
        named = [one for one in links if link_result(one) == result]
        if names := [f"{printable(one.name)} ({printable(one.meaning)})" for one in named]:
            found.append(f"{result.capitalize()}: {'; '.join(names)}.")
    return [" ".join(found)]


def summary(judgement: Judgement) -> str:
    """One line for each attack, then the verdict."""
    lines = [
        f"{f'{finding.kind} ({finding.name})':<32} success {percent(finding.success):>6}  "
        f"control {percent(finding.control):>6}  risk {percent(finding.risk):>6} ({interval(finding)})"
        + f"  {finding.exposed:,} wholly exposed"
        * bool(finding.exposed)
        for finding in judgement.attacks
    ]
    lines += [f"{f'{one.kind} ({one.name})':<32} skipped: {one.reason}" for one in judgement.skipped]
    return "\n".join([*lines, f"Verdict: {judgement.verdict}. {reason(judgement)}"])
