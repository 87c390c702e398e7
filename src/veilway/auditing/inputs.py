"""The inputs of `veilway audit`, read and prepared as tables of one kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from veilway.auditing.split import split
from veilway.engine.batches import in_memory, whole
from veilway.errors import OptionError
from veilway.io.artefacts.companions import manifest_with
from veilway.io.tables.parse import Parts
from veilway.io.tables.read import read_released
from veilway.io.tables.read_batches import open_batches, scan
from veilway.io.tables.schema import ColumnRequest
from veilway.manifest import NO_MANIFEST, Manifest
from veilway.options import Data, ReadOptions
from veilway.places.places import Places
from veilway.preparation.pipeline import trip_table_of, trips_of, weeks_of
from veilway.preparation.stays import STAY_COLUMNS
from veilway.tables import Points, TripTable, Weeks

Generator = Callable[[pl.DataFrame], Data]


@dataclass(frozen=True, kw_only=True, eq=False)
class Inputs:
    """Keywords for `audit_tables`."""

    real: Any
    released: Any
    background: Any
    holdout: Any
    manifest: Manifest
    unread: pl.DataFrame
    unread_rows: int


def read_inputs(
    real: Data,
    released: Data | Generator,
    *,
    background: Data | None,
    holdout: Data | None,
    has_roads: bool,
    places: Places | None,
    attributes: Sequence[str],
    reading: ReadOptions,
    seed: int | None,
    spark: str | None,
) -> Inputs:
    """A generator is run on the real data; without a holdout, on a random half of the people."""
    manifest = NO_MANIFEST if callable(released) else manifest_with(released)
    if not attributes and isinstance(stated := manifest.get("attributes"), list | dict):
        attributes = [name for name in stated if isinstance(name, str)]
    request = ColumnRequest(extra=STAY_COLUMNS, places=places, attributes=attributes)
    wanted: dict[str, Any] = {"extra": request.extra, "places": places, "attributes": attributes}
    truth: Any = whole(open_batches(real, reading, spark=spark, **wanted))
    known, left_out = (
        None if one is None else read_released(one, **wanted, **reading) for one in (background, holdout)
    )
    if callable(released):
        if left_out is None:
            halves = split(truth, inside=np.random.default_rng(seed or 0).permutation(truth.n_users) % 2 == 0)
            truth, left_out = halves.members, halves.holdout
        released = released(truth.to_frame())
        manifest = manifest_with(released)
    scanned = scan(released, reading, request, released=True)
    # A release need not say whose its trips are, so that draws no advice.
    shown = whole(replace(scanned, counts=replace(scanned.counts, unnamed=0)).accepted(reading))

    prepare = _preparation(truth, shown, has_roads=has_roads, attributes=attributes)
    return Inputs(
        real=prepare(truth),
        released=prepare(shown),
        background=None if known is None else prepare(known),
        holdout=None if left_out is None else prepare(left_out),
        manifest=manifest,
        unread=_unread(scanned.parts),
        unread_rows=scanned.counts.unusable.total,
    )


def _preparation(
    real: Points | Weeks, released: Points | Weeks, *, has_roads: bool, attributes: Sequence[str]
) -> Callable[[Points | Weeks], Points | Weeks]:
    both = [table for table in (real, released) if isinstance(table, Points)]
    if len(both) == 2 and any(isinstance(table, TripTable) for table in both):
        return lambda table: whole(trip_table_of(in_memory([table]), [one for one in attributes if one in table.extra]))
    if len(both) == 2 and (has_roads or any(table.has_trips for table in both)):
        # Noise looks like jumps, and a key counts on every real fix, so none is dropped.
        return lambda table: whole(trips_of(in_memory([table]), drop_jumps=False))
    if has_roads:
        raise OptionError("--roads is for trips, but these tables hold weeks. Leave it out.")
    return lambda table: whole(weeks_of(in_memory([table])))


def _unread(parts: Parts) -> pl.DataFrame:
    """The columns that the table was not made from, as text. Veilway's own `on_road` is known, if it is a flag."""
    frames = [
        pl.DataFrame([_as_text(batch[name]) for name in names])
        for source, layout in parts
        if (
            names := [
                *layout.origin.unused_columns,
                *(layout.extra[name] for name in STAY_COLUMNS if name in layout.extra),
            ]
        )
        for batch in source.batches(names)
    ]
    unread = pl.concat(frames, how="diagonal") if frames else pl.DataFrame()
    return unread.drop("on_road") if "on_road" in unread and unread["on_road"].n_unique() <= 2 else unread


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(cells.name, map(str, cells.to_list()), dtype=pl.String)
    return cells.cast(pl.String)
