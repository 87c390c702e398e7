"""What an attack is handed, and the one shape that every attack has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import polars as pl

from veilway.arrays import Ints
from veilway.auditing.outcome import Outcome
from veilway.manifest import NO_MANIFEST, Manifest
from veilway.tables import Points, TripTable, Weeks

if TYPE_CHECKING:
    from veilway.roads.network import Network

Table = TypeVar("Table", Points, Weeks)
Found = TypeVar("Found")


class MissingEvidence(Exception):
    """An attack applies but cannot run. The message says what it needs. This rules out a pass."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Key:
    """The truth about each trajectory of a one-to-one release, as indexes into the real table; -1 where unknown."""

    trajectory: Ints
    person: Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence(Generic[Table]):
    """All that is known about one release. Its tables are of one kind: weeks, trips or trip tables."""

    real: Table
    released: Table
    background: Table | None = None  # other trajectories of the same people, known to the attacker
    holdout: Table | None = None  # people, or trips, that were left out of the release's input
    unit: str = "person"  # or "trip": what was put in or held out whole
    coin: float | None = None  # each one's chance of being put in, where the audit itself tossed for it
    key: Key | None = None
    unread: pl.DataFrame = field(default_factory=pl.DataFrame)  # the release's other columns, as text
    unread_rows: int = 0  # rows of the release that could not be used
    roads: "Network | None" = None
    manifest: Manifest = field(default_factory=lambda: NO_MANIFEST)
    device: str = "cpu"  # where an attack's network runs
    notes: tuple[str, ...] = ()  # what the user should know about how the inputs were taken
    seed: int = 0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    # What one attack works out and the next can use, such as an index of the release.
    memo: dict[str, Any] = field(default_factory=dict)

    @property
    def of_trips(self) -> bool:
        return isinstance(self.real, Points)

    @property
    def of_trip_tables(self) -> bool:
        return isinstance(self.real, TripTable)

    @property
    def candidates(self) -> list[Table]:
        """Everyone who might be in the release, with each trip a person of its own where trips are the unit."""
        tables = [table for table in (self.real, self.holdout) if table is not None]
        return [table.unlinked() for table in tables] if self.unit == "trip" else tables

    @property
    def one_to_one(self) -> bool:
        """Whether each released trajectory was made from one real one."""
        return self.key is not None or self.manifest.one_to_one

    @property
    def alignment_seed(self) -> int | None:
        """For samples of the `candidates`. A rehearsal has none: a fixed seed picks rows by their position, which
        follows from the coins, and the gate's proof needs scores that learn of the coins from the release alone.
        """
        return 0 if self.coin is None else None

    def remembered(self, name: str, work_out: Callable[[], Found]) -> Found:
        """`work_out()`, which runs for the first attack that asks."""
        if name not in self.memo:
            self.memo[name] = work_out()
        found: Found = self.memo[name]
        return found

    def need_key(self) -> Key:
        if self.key is None:
            raise MissingEvidence("needs --key or --same-ids")
        return self.key

    def need_background(self) -> Table:
        if self.background is None:
            raise MissingEvidence("needs --background")
        return self.background

    def need_holdout(self) -> Table:
        if self.holdout is None:
            raise MissingEvidence("needs --holdout")
        return self.holdout


@dataclass(frozen=True)
class Attack:
    """One line of the table of attacks."""

    name: str
    kind: str  # linking, matching, membership, home, reconstruction, copying or singling-out
    run: Callable[[Any], Outcome]  # of the `Evidence`
    applies: Callable[[Any], bool] = lambda evidence: True
    on_request: bool = False  # whether it runs only when named in --attacks
