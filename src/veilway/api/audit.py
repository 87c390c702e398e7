"""`veilway.audit`: attack a release, and measure what it is still good for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from veilway.api.audit_result import AggregateAuditResult, AuditResult
from veilway.api.results import write_report
from veilway.auditing.aggregates.audit import audit_aggregates
from veilway.auditing.aggregates.published import is_aggregate
from veilway.auditing.audit import audit_tables
from veilway.auditing.inputs import Generator, read_inputs
from veilway.auditing.verdict import Requested, checked_request
from veilway.errors import OptionError
from veilway.io.artefacts.companions import find_manifest, read_key
from veilway.io.atomic import check_outputs
from veilway.options import (
    Data,
    Device,
    Force,
    Json,
    Option,
    PathLike,
    PlaceId,
    PlacesFile,
    ReadOptions,
    Roads,
    Seed,
    Spark,
    comma_list,
    command,
)
from veilway.places.read import read_places
from veilway.progress import log

if TYPE_CHECKING:
    from veilway.roads.network import Network


Attacks = Annotated[Requested, Option("Add attacks that run only on request, such as marc.", metavar="NAMES")]
MaxRisk = Annotated[float, Option("The highest risk to accept, from 0 to 1.")]
TrainModels = Annotated[bool, Option("Also train a forecaster or a detector on the release, and test it on real data.")]
MAX_RISK = 0.1


@command
def audit(
    real: Annotated[Data, Option("The data that the release was made from.", metavar="REAL", positional=True)],
    released: Annotated[Data | Generator, Option("The release, by any tool.", metavar="RELEASED", positional=True)],
    output: Annotated[PathLike | None, Option("Where to write the HTML report.", metavar="FILE")] = None,
    *,
    background: Annotated[
        Data | None, Option("What the attacker knows: other trajectories of the same people.", metavar="FILE")
    ] = None,
    holdout: Annotated[
        Data | None, Option("People, chosen at random, who were left out of the release.", metavar="FILE")
    ] = None,
    key: Annotated[
        Data | None, Option("The private map from the release's ids to the real ones.", metavar="FILE")
    ] = None,
    same_ids: Annotated[bool, Option("The release kept the real ids.")] = False,
    table: Annotated[
        Data | list[Data] | None,
        Option("Another aggregate table of the same data, to attack with the first.", metavar="FILE", repeat=True),
    ] = None,
    roads: Roads = None,
    places: PlacesFile = None,
    place_id: PlaceId = None,
    attributes: Annotated[
        str | Sequence[str] | None,
        Option(
            "Further columns of a trip table, or keys of an aggregate.", metavar="A,B,...", default="the manifest's"
        ),
    ] = None,
    attacks: Attacks = (),
    max_risk: MaxRisk = MAX_RISK,
    json: Json = None,
    seed: Seed = None,
    device: Device = "cpu",
    spark: Spark = None,
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> AuditResult:
    """Attack any tool's release of `real`, and compare the two.

    The release may be rows of trips or visits, or an aggregate table: keys as `aggregate` names them, and a `count`.

    `attacks` may hold your own: functions from `Evidence` to `Outcome`.

    `released` may be your own generator: a function from a Polars frame to a table. It is run on `real`; without a
    `holdout`, on a random half of the people, and the others are the holdout.
    """
    attacks = checked_request(attacks, max_risk=max_risk)
    if key is not None and same_ids:
        raise OptionError("--key and --same-ids both say which trajectory is whose. Give one of them.")
    shown: list[Any] = [released, *(table if isinstance(table, list) else [] if table is None else [table])]
    inputs = [real, *shown, background, holdout, key, roads, places, *map(find_manifest, shown)]
    check_outputs([output, json], inputs=inputs, force=force)
    if is_aggregate(released, comma_list(attributes)):
        if attacks or same_ids or background is not None or key is not None:
            raise OptionError("--attacks, --background, --key and --same-ids are not for aggregate tables.")
        found = audit_aggregates(
            real,
            shown,
            holdout=holdout,
            places=read_places(places, place_id),
            roads=_network(roads),
            attributes=comma_list(attributes),
            reading=reading,
            max_risk=max_risk,
            seed=seed,
            spark=spark,
        )
        return _written(AggregateAuditResult(**vars(found)), output, json)
    if len(shown) > 1:
        raise OptionError("--table goes with a release that is an aggregate too: one with a key and a count.")
    key_frame = None if key is None else read_key(key)
    tables = read_inputs(
        real,
        released,
        background=background,
        holdout=holdout,
        has_roads=roads is not None,
        places=read_places(places, place_id),
        attributes=comma_list(attributes),
        reading=reading,
        seed=seed,
        spark=spark,
    )
    found = audit_tables(
        **vars(tables),
        key=key_frame,
        same_ids=same_ids,
        roads=_network(roads),
        attacks=attacks,
        max_risk=max_risk,
        train_models=True,
        seed=seed,
        device=device,
    )
    return _written(AuditResult(**vars(found)), output, json)


def _written(result: AuditResult, output: PathLike | None, json: PathLike | None) -> AuditResult:
    for path in write_report(result, output, json):
        log.info(f"Wrote {path}. It is private: it is made from the real data.")
    return result


def _network(roads: Data | None) -> "Network | None":
    if roads is None:
        return None
    from veilway.roads.network import read_roads  # loads Numba

    return read_roads(roads)
