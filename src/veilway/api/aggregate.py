"""`veilway.aggregate`: a private table of counts and means, with its manifest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Unpack

from veilway.aggregation.accuracy import TableComparison
from veilway.aggregation.job import AggregationJob
from veilway.aggregation.request import TableRequest
from veilway.aggregation.run import PrivateTable
from veilway.api.results import TableResult
from veilway.errors import OptionError
from veilway.io.atomic import Drafts, check_outputs
from veilway.io.formats.features import free_name
from veilway.io.tables.write import manifest_path, write_json, write_text
from veilway.io.tables.write_aggregate import check_aggregate_format, has_shapes, write_aggregate
from veilway.manifest import Manifest
from veilway.options import (
    DEFAULT_DELTA,
    DEFAULT_EPSILON,
    Budget,
    File,
    Force,
    Option,
    Output,
    PathLike,
    PlaceId,
    PlacesFile,
    PublicArea,
    PublicDates,
    ReadOptions,
    Roads,
    Spark,
    Unit,
    command,
)
from veilway.progress import log


@dataclass(frozen=True, kw_only=True, eq=False)
class Aggregate(TableResult):
    """The table and its manifest, which may both be published. The page of `to_html` is private."""

    manifest: Manifest = field(repr=False)
    cells: PrivateTable = field(repr=False)
    compare: Callable[[], TableComparison] | None = field(default=None, repr=False)  # with the real records

    def summary(self) -> str:
        counted = (
            f"{self.data.height:,} cells with about {self.data['count'].sum():,} {self.manifest.details['counts']}"
        )
        return f"{counted}. Each figure has a 90% interval.\n{self.manifest.guarantee}"

    def to_html(self) -> str:
        """One offline page of true against published figures. It is private."""
        if self.compare is None:
            raise OptionError(
                "A stored or copied result has no real data to compare with. Use `report=` when it is made."
            )
        from veilway.report.aggregate_page import aggregate_page  # loads Matplotlib

        return aggregate_page(self.compare(), self.manifest)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only what may be published."""
        return {**vars(self), "compare": None}

    def to_geopandas(self) -> Any:
        """The table as a GeoDataFrame of its places, zones or roads. A pair of places is the line between them."""
        if not has_shapes(self.manifest["by"]):
            raise OptionError("This table has no places or roads, and so no shapes. Use to_pandas().")
        import geopandas

        column = free_name("geometry", self.data.columns)
        return geopandas.GeoDataFrame(
            self.to_pandas().assign(**{column: self.cells.shapes()}), geometry=column, crs=4326
        )


@command
def aggregate(
    data: File,
    output: Output = None,
    *,
    by: Annotated[
        str | Sequence[str],
        Option("start_place, end_place, place, road, date, weekday, hour, period or attributes.", metavar="COLUMNS"),
    ],
    mean: Annotated[
        str | Sequence[str] | None,
        Option("Also the mean of duration_s, distance_m, speed_kmh or a column of numbers.", metavar="X", repeat=True),
    ] = None,
    people: Annotated[bool, Option("Also count the distinct people in each cell.")] = False,
    places: PlacesFile = None,
    place_id: PlaceId = None,
    resolution: Annotated[
        int | None, Option("Without --places: the H3 resolution, 0 to 12.", default="chosen privately")
    ] = None,
    roads: Roads = None,
    epsilon: Annotated[
        float | None, Option("The privacy loss to allow; smaller is safer.", default=DEFAULT_EPSILON)
    ] = None,
    delta: Annotated[float | None, Option("The chance that epsilon does not hold.", default=DEFAULT_DELTA)] = None,
    unit: Annotated[Unit | None, Option("Whom the guarantee protects.", default="person")] = None,
    area: PublicArea = None,
    dates: PublicDates = None,
    budget: Budget = None,
    report: Annotated[
        PathLike | None, Option("Also write a private page of true against published figures.", metavar="FILE")
    ] = None,
    spark: Spark = None,
    force: Force = False,
    **reading: Unpack[ReadOptions],
) -> Aggregate:
    """Count trips, visits or passages along roads with differential privacy. The manifest is written beside `output`.

    Every figure comes with a 90% interval. Every cell is answered, up to a million of them.
    """
    request = TableRequest.parse(by, mean, people=people)
    check_aggregate_format(output, by=request.names, means=[column.name for column in request.means])
    job = AggregationJob.of(
        request,
        {"epsilon": epsilon, "delta": delta, "budget": budget, "dates": dates, "timezone": reading.get("timezone")},
        places=places,
        place_id=place_id,
        resolution=resolution,
        roads=roads,
        area=area,
    )
    check_outputs([output, output and manifest_path(output), report], inputs=[data, places, roads, budget], force=force)
    records, plan, found = job.read(data, reading, unit=unit, spark=spark)
    table, manifest = job.run(records, plan, found, output=output)
    compare = partial(TableComparison.of, table, records, request)
    result = Aggregate(data=table.to_frame(), manifest=manifest, cells=table, compare=compare)
    if output is not None:
        with Drafts() as drafts:
            write_aggregate(table, drafts.of(output))
            write_json(manifest.to_json(), drafts.of(manifest_path(output)))
        log.info(f"Wrote {output} and {manifest_path(output)}.")
    if report is not None:
        try:
            write_text(result.to_html(), report, private=True)
            log.info(f"The report {report} is private: it shows true figures.")
        except Exception as error:  # the budget is spent, and no trait of the real data may decide the table's fate
            log.warning(f"The table is complete, but its report could not be made: {error!r}")
    return result
