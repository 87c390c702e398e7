"""`veilway.obfuscate`: noise on vehicle trips."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Annotated, Any, Unpack

import polars as pl

from veilway.api.results import BatchedResult
from veilway.engine.batches import Batches
from veilway.io.atomic import Drafts, check_outputs
from veilway.io.tables.read_batches import open_batches
from veilway.io.tables.write import check_table_format, manifest_path, write_frames, write_json
from veilway.obfuscation.method import DEFAULT_RADIUS_M, ObfuscationMethod
from veilway.obfuscation.methods import METHODS, method_named
from veilway.obfuscation.run import Obfuscated, kept_columns, obfuscated
from veilway.options import File, Force, Option, Output, PathLike, ReadOptions, Roads, Spark, command
from veilway.preparation.pipeline import trips_of
from veilway.privacy.planar import check_radius
from veilway.progress import log
from veilway.roads import OFF_MAP_M
from veilway.roads.network import read_roads


@dataclass(frozen=True, kw_only=True, eq=False)
class Obfuscation(Obfuscated, BatchedResult):
    """`data` and `manifest` are meant to be shared. Everything else is private."""

    @property
    def frames(self) -> Batches[pl.DataFrame]:
        return self.parts.map(itemgetter(0))

    @cached_property
    def key(self) -> Any:
        """The real trip behind each released one, in the same kind of table as `data`."""
        return self.parts.map(itemgetter(1)).to_table()

    def summary(self) -> str:
        assert self.manifest.obfuscation is not None
        radius_m = self.manifest.obfuscation.radius_m
        radius = "each driver's own radius" if radius_m is None else f"a radius of {radius_m:g} m"
        size = f"{self.trips:,} trips ({self.fixes:,} fixes)"
        lines = [
            f"Obfuscated {size} by {self.manifest.method} at {radius}.",
            "No map was given, so the fixes are not on roads."
            if self.off_road is None
            else f"Off the map, over {OFF_MAP_M:g} m from any road: {self.fixes_off_map / self.fixes:.1%} of the real "
            f"fixes, in {self.trips_off_map / self.trips:.1%} of the trips. {self.off_road:,} noisy fixes had no road "
            "in reach: they stay where they fell, with on_road false.",
            f"Guarantee: {self.manifest.guarantee}",
        ]
        if shift := METHODS[str(self.manifest.method)].shift_radii:
            lines.insert(1, f"Each trip was also shifted as a whole, by {shift:g} radii on average.")
        if kept := self.manifest.details["unprotected_columns"]:
            lines.append(f"Passed through with no protection: {', '.join(kept)}.")
        if self.manifest.guaranteed:
            person = self.worst_person_epsilon_per_km
            lines.append(
                f"Private, and not in the manifest: epsilon for a km totals {self.worst_trip_epsilon_per_km:,.1f} for "
                + ("the worst trip." if person is None else f"the worst trip and {person:,.1f} for the worst person.")
            )
        return "\n".join([*lines, self.manifest.not_covered[0]])


@command
def obfuscate(
    data: File,
    output: Output = None,
    *,
    roads: Roads = None,
    method: Annotated[
        ObfuscationMethod,
        Option("waypoint hides trip ends best; waypoint-in-place moves trips less. adaptive-paper has no guarantee."),
    ] = "waypoint",
    radius: Annotated[
        float,
        Option("The mean noise of one noised fix, in metres. waypoint also shifts each trip by three times that."),
    ] = DEFAULT_RADIUS_M,
    radius_column: Annotated[str | None, Option("A column with each driver's own radius.", metavar="NAME")] = None,
    route: Annotated[bool, Option("Drive between waypoints, for a drivable path. Slower.")] = False,
    pseudonyms: Annotated[bool, Option("Link each vehicle's trips by a fresh id.")] = False,
    exact_times: Annotated[bool, Option("Do not round start times to 15 minutes.")] = False,
    keep: Annotated[
        str | Sequence[str] | None,
        Option("Columns to pass through with no protection, such as a fare.", metavar="COLUMNS", repeat=True),
    ] = None,
    key: Annotated[
        PathLike | None, Option("Also write the private map from fresh ids to real ones.", metavar="FILE")
    ] = None,
    seed: Annotated[int | None, Option("Changes nothing: no seed reaches privacy noise or ids.")] = None,
    spark: Spark = None,
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> Obfuscation:
    """Hide where vehicles drove, with one released fix for each real one. The manifest is written beside `output`.

    With `roads`, fixes are put on the nearest road. Trips get fresh ids, and nothing names the vehicle.
    """
    method_named(method, route=route, has_roads=roads is not None)
    check_radius(radius)
    kept = kept_columns(keep, reading)
    check_table_format(output)
    check_table_format(key, places=False)
    check_outputs([output, output and manifest_path(output), key], inputs=[data, roads], force=force)
    network = None if roads is None else read_roads(roads)
    # Dropping jumps would make the number of released fixes depend on true positions.
    extra = list(dict.fromkeys([*kept, radius_column])) if radius_column else kept
    made = obfuscated(
        trips_of(open_batches(data, reading, extra=extra, spark=spark), drop_jumps=False),
        method=method,
        radius=radius_column or float(radius),
        roads=network,
        route=route,
        pseudonyms=pseudonyms,
        exact_times=exact_times,
        keep=kept,
    )
    result = Obfuscation(**vars(made))
    _write(result, output, key)
    return result


def _write(result: Obfuscation, output: PathLike | None, key: PathLike | None) -> None:
    """All the files are written before any is put in place, so that a failure leaves no mix of two releases."""
    with Drafts() as drafts:
        if output is not None:
            write_frames(result.frames, drafts.of(output))
            write_json(result.manifest.to_json(), drafts.of(manifest_path(output)))
        if key is not None:
            write_frames(result.parts.map(itemgetter(1)), drafts.of(key), private=True)
    if output is not None:
        log.info(f"Wrote {output} and its manifest, {manifest_path(output)}.")
    if key is not None:
        log.info(f"Wrote the key to {key}. It is private: it names the real trip behind each released one.")
