"""The fitted model of demand. It is made from noisy answers alone, so it may be published and sampled many times."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from veilway.arrays import Floats, Ints
from veilway.estimation.domains import Categories, Numbers
from veilway.estimation.flows import Flows
from veilway.estimation.hierarchy import Hierarchy
from veilway.estimation.layout import Journeys, Layout, Resolution
from veilway.estimation.survey import Precision
from veilway.estimation.tiles import Tiles
from veilway.geo import Area
from veilway.io.tables.timezones import offsets_in
from veilway.period import Dates
from veilway.places.places import Places
from veilway.privacy.secure import SECURE
from veilway.synthesis.demand.links import DISTANCE, Binned, CategoryLink, Grouping, Link, NumberLink, distance_bins
from veilway.synthesis.demand.schedule import Schedule
from veilway.tables import MICROSECONDS, TripTable, numbered

DURATION = "trip duration"


class Draft(NamedTuple):
    """Where and when trips are, before they have a duration. Positions come in pairs: a start, then its end."""

    journeys: Journeys
    local_s: Ints  # of departure, since 1970 on the local clock
    lat: Floats
    lon: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class DemandModel:
    layout: Layout
    flows: Flows
    schedule: Schedule
    links: Mapping[str, Link]  # the duration's, then each attribute's
    timezone: str  # the user's, or that of the busiest site
    area: Area | None = None
    precision: Mapping[str, Precision] = field(default_factory=dict)  # of each table that was measured

    @property
    def mean_duration_s(self) -> float:
        link = self.links[DURATION]
        assert isinstance(link, NumberLink)
        return float(np.average(link.domain.edges[1:] + link.domain.edges[:-1], weights=link.domain.counts[1:]) / 2)

    def schedule_on(self, dates: Dates | None) -> Schedule:
        return self.schedule if dates is None else self.schedule.on(dates)

    def sample(self, count: int | None, dates: Dates | None, rng: np.random.Generator) -> TripTable:
        """`count` trips, or as many as those days had. They come in the order of their zones, each its own user."""
        draft = self.draft(count, dates, rng)
        return self.table(draft, self.columns(draft.journeys, rng))

    def draft(self, count: int | None, dates: Dates | None, rng: np.random.Generator) -> Draft:
        journeys = self.journeys(count, dates, rng)
        local_s = self.schedule_on(dates).draw(self.layout, journeys, rng)
        return Draft(journeys, local_s, *self.positions(np.column_stack(journeys[:2]).ravel(), rng))

    def shuffled(self, draft: Draft, rng: np.random.Generator) -> TripTable:
        """The finished trips in the order of fresh ids. The draft is shuffled in place, which spares a copy."""
        columns, order = self.columns(draft.journeys, rng), SECURE.permutation(len(draft.local_s))
        for column in (*draft.journeys, draft.local_s, draft.lat.reshape(-1, 2), draft.lon.reshape(-1, 2)):
            column[:] = column[order]
        columns = {name: column.gather(order) for name, column in columns.items()}
        return self.table(draft, columns, SECURE.fresh_ids(len(order)))

    def table(
        self, draft: Draft, columns: Mapping[str, pl.Series] | None = None, ids: pl.Series | None = None
    ) -> TripTable:
        """Without `columns`, the trips take no time."""
        (journeys, local_s, lat, lon), count, columns = draft, len(draft.local_s), dict(columns or {})
        departure_s = local_s - offsets_in(self.timezone, local_s, on_clock=True)
        duration_s = columns.pop(DURATION).to_numpy() if columns else 0
        time = np.column_stack([departure_s, departure_s + duration_s]).ravel()
        del departure_s
        utc_offset_s = np.concatenate(
            [offsets_in(self.timezone, part) for part in np.array_split(time, count // 10**6 + 1)]
        )
        time *= MICROSECONDS
        sites, ids = self.layout.sites, numbered(count) if ids is None else ids
        return TripTable(
            user_ids=ids,
            trajectory_ids=ids,
            owner=np.arange(count),
            offsets=2 * np.arange(count + 1),
            lat=lat,
            lon=lon,
            place=None if isinstance(sites, Tiles) else np.column_stack(journeys[:2]).ravel().astype(np.int32),
            place_ids=() if isinstance(sites, Tiles) else tuple(sites.ids),
            time_us=time,
            utc_offset_s=utc_offset_s,
            attributes=pl.DataFrame(list(columns.values())),
            has_users=False,
        )

    def journeys(self, count: int | None, dates: Dates | None, rng: np.random.Generator) -> Journeys:
        schedule = self.schedule_on(dates)
        return self.flows.draw(self.layout, schedule.hours, int(count or max(round(schedule.trips.sum()), 1)), rng)

    def columns(
        self, journeys: Journeys, rng: np.random.Generator, *, duration_s: Floats | None = None
    ) -> dict[str, pl.Series]:
        """The duration, unless it is given, and then each attribute."""
        trips, columns = Binned(None, journeys, {DISTANCE: distance_bins(self.layout, journeys)}), {}
        for name, link in self.links.items():
            if name == DURATION and duration_s is not None:
                assert isinstance(link, NumberLink)
                trips = trips.including(name, link.domain.index(duration_s))
                continue
            bins, values = link.draw(self.layout, trips, rng)
            trips, columns[name] = trips.including(name, bins), pl.Series(name, values, nan_to_null=True)
            if isinstance(link, NumberLink) and link.domain.decimals == 0:
                columns[name] = columns[name].cast(pl.Int64)
        return columns

    def departures_s(self, journeys: Journeys, dates: Dates | None, rng: np.random.Generator) -> Ints:
        """Seconds since 1970, UTC."""
        local_s = self.schedule_on(dates).draw(self.layout, journeys, rng)
        return local_s - offsets_in(self.timezone, local_s, on_clock=True)

    def positions(self, site: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return positions_in(self.layout.sites, self.area, site, rng)


def positions_in(
    sites: Tiles | Places, area: Area | None, site: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    lat, lon = sites.positions(site, rng)
    if not isinstance(sites, Tiles):
        return lat, lon
    lat, lon = lat.round(6), lon.round(6)
    return (lat, lon) if area is None else area.clamp(lat, lon)


# All that a stored model is built from.
CLASSES: tuple[type, ...] = (
    DemandModel,
    Layout,
    Tiles,
    Places,
    Hierarchy,
    Flows,
    Schedule,
    Area,
    Precision,
    Resolution,
)
CLASSES += (NumberLink, CategoryLink, Numbers, Categories, Grouping)
