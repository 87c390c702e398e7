"""`veilway.release`: synthesize, attack, and publish only what may be published."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Unpack

import numpy as np

from veilway.api.audit import MAX_RISK, Attacks, MaxRisk, TrainModels
from veilway.api.audit_result import AuditResult
from veilway.api.release_folder import write_private, write_public
from veilway.api.synthesize import Key, SaveModel, Synthesis, check_companions, draft_companions
from veilway.auditing.protocol import audited, may_publish
from veilway.auditing.verdict import checked_request
from veilway.errors import OptionError
from veilway.io.atomic import Drafts
from veilway.io.tables.read_batches import engine_for
from veilway.manifest import Manifest
from veilway.options import File, Force, Option, Output, as_settings, command, declared_options
from veilway.synthesis.methods import synthesizer_for
from veilway.synthesis.options import SynthesisOptions


@dataclass(frozen=True, kw_only=True, eq=False)
class Release(Synthesis):
    """A release and its audit. If it was not `published`, `data` has no rows."""

    published: bool
    audit: AuditResult = field(repr=False)
    folder: Path | None
    earlier: tuple[Path, ...] = ()  # where `force` put what was there

    @property
    def failed(self) -> bool:
        return not self.published

    def summary(self) -> str:
        lines = [super().summary(), self.audit.summary()]
        if not self.published:
            reason = (
                "an attack beat the guarantee" if self.manifest.guaranteed else "it has no guarantee and did not pass"
            )
            lines.append(f"Nothing was published: {reason}.")
        if self.folder is not None:
            lines += [f"May be published: {self.folder / 'public'}"] * self.published
            lines.append(f"Keep private: {self.folder / 'private'} (open report.html; record.html has no real trip)")
        if self.earlier:
            lines.append(f"The earlier release is kept: {', '.join(map(str, self.earlier))}")
        return "\n".join(lines)


@command
def release(
    data: File,
    output: Output = None,
    *,
    table: Annotated[
        str | Sequence[str | Sequence[str]] | None,
        Option("(trips) Also publish counts by these columns. It may be repeated.", metavar="COLUMNS", repeat=True),
    ] = None,
    max_risk: MaxRisk = MAX_RISK,
    attacks: Attacks = (),
    train_models: TrainModels = False,
    attribution: Annotated[str | None, Option("Credit for the data or the map, for the data card.")] = None,
    key: Key = None,
    save_model: SaveModel = None,
    force: Force = False,
    **options: Unpack[SynthesisOptions],
) -> Release:
    """Make a synthetic release, audit the method on this data, and write `public/` and `private/` under `output`.

    A method with a guarantee is published unless an attack beats what epsilon allows; one without, only on a pass.
    With `force`, an earlier release is kept whole, as `earlier-N-public` and `earlier-N-private`.
    """
    synthesizer = synthesizer_for(options, data)
    if table:
        synthesizer.add_tables([table] if isinstance(table, str) else table)
    if options.get("pseudonyms"):
        raise OptionError(
            "The audit links weeks one at a time, so it cannot clear weeks that share a pseudonym. "
            "Leave out --pseudonyms, or use `synthesize` and do not publish the result."
        )
    attacks = checked_request(attacks, max_risk=max_risk)
    folder = None if output is None else Path(output).expanduser()
    parts = [] if folder is None else [folder / "public", folder / "private"]
    for path in filter(None, [key, save_model]):
        if any(Path(path).expanduser().resolve().is_relative_to(part.resolve()) for part in parts):
            raise OptionError(f"{path} lies in a folder that the release writes whole. Choose a path outside it.")
    check_companions(synthesizer, [], folders=parts, data=data, key=key, save_model=save_model, force=force)

    real = synthesizer.prepare(data)
    made = synthesizer.make_public(real, output=output)
    judging: dict[str, Any] = {"max_risk": max_risk, "attacks": attacks, "train_models": train_models}
    result = AuditResult(**vars(audited(synthesizer, real, made, forgiving=made.manifest.guaranteed, **judging)))
    published = may_publish(result)
    with Drafts(keep_earlier=True) as drafts:
        if folder is not None:
            # public/ is the first to leave and the last to arrive, so it never stands beside another's audit.
            public, private = drafts.of(folder / "public"), drafts.of(folder / "private", private=True)
            credits = [None if synthesizer.roads is None else synthesizer.roads.attribution, attribution]
            sha256 = write_public(public, made, attributions=credits) if published else {}
            given = {"data": data, "output": output, **options, "max_risk": max_risk, "attacks": attacks}
            given |= {
                "train_models": train_models or None,
                "table": table,
                "attribution": attribution,
                "key": key,
                "save_model": save_model,
            }
            settings = _settings(given, made.manifest)
            write_private(private, made, result, published=published, settings=settings, sha256=sha256)
        if published:
            draft_companions(made, drafts, key=key, save_model=save_model)
    engine = engine_for(data, options.get("spark"))
    whole = Release.of(
        made, published=published, audit=result, folder=folder, earlier=tuple(drafts.kept), engine=engine
    )
    return whole if published else replace(whole, table=made.table.take(np.arange(0)), key=None, tables={})


def _settings(given: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """What was given and the defaults that decide the guarantee, as a file for `config` to make the next release."""
    used = {"method": manifest.method}
    if manifest.guaranteed and given.get("model") is None:
        used |= {name: manifest[name] for name in ("unit", "epsilon", "delta")}
    return as_settings(given | used, declared_options(release))
