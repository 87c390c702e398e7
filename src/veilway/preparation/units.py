"""Whom a guarantee protects. Every method that states one asks here, and only headers and options decide."""

from dataclasses import dataclass, replace

from veilway.engine.batches import Table
from veilway.errors import InputError, OptionError
from veilway.io.columns import printable
from veilway.options import Unit
from veilway.progress import log
from veilway.tables import Points, Trajectories


@dataclass(frozen=True)
class PrivacyUnit:
    name: Unit
    column: str | None  # the input's column that tells units apart; None where each row is one

    def __str__(self) -> str:
        return f"each {self.name}" + (f", as told apart by {printable(self.column)}" if self.column else "")

    def as_users(self, table: Table) -> Table:
        """The table with a user for each unit. Cut traces into trips first."""
        return table if self.name == "person" else replace(table.unlinked(), has_users=False)


def unit_of(shape: Trajectories, unit: Unit | None, *, of_trips: bool = True) -> PrivacyUnit:
    """The unit for a table as it was read, said aloud, or a refusal that names the columns in doubt.

    Without `unit` it is a person, and a trip only where no column could be a person's id. `of_trips` says whether the
    method has trips at all.
    """
    chosen = _chosen(shape, unit, of_trips=of_trips and isinstance(shape, Points))
    why = "No column says whose a trip is, so the" if chosen.name != (unit or "person") else "The"
    log.info(f"{why} guarantee is for {chosen}{', and not for each person' * (chosen.name == 'trip')}.")
    return chosen


def require_people(shape: Trajectories) -> None:
    """Refuse a table whose users are a guess, before a release names them as people."""
    _chosen(shape, "person", of_trips=False)


def person_column(shape: Trajectories) -> str | None:
    """The column that surely names people, if one does."""
    origin = shape.origin
    if origin is None:
        return "user" if shape.has_users else None
    return origin.user_column if shape.has_users and not (origin.user_doubt or origin.shared_vehicles) else None


def _chosen(shape: Trajectories, unit: Unit | None, *, of_trips: bool) -> PrivacyUnit:
    origin, column = shape.origin, person_column(shape)
    if unit == "trip" and not of_trips:
        raise OptionError("For weeks, --unit is person. --unit trip is for trips and trip tables.")
    if unit != "trip" and column is not None:
        return PrivacyUnit("person", column)
    if unit != "trip" and origin is not None and origin.user_doubt:
        ways = ["--columns user=NAME", *["user=file or user=folder if each is one person's"] * origin.user_is_path]
        ways += ["--unit trip to protect each trip and not each person"] * of_trips
        raise InputError(f"{origin.user_doubt}. Who is a person is never guessed. Give {', or '.join(ways)}.")
    if unit == "person" or not of_trips:
        raise InputError("No column says whose a row is, so people cannot be told apart. Give --columns user=NAME.")
    assert isinstance(shape, Points)
    if not (shape.has_trips or shape.has_users):
        raise InputError(
            "No column says whose a fix is or which trip it is on, so vehicles cannot be told apart. "
            "Name one: --columns user=NAME or trajectory=NAME."
        )
    return PrivacyUnit("trip", origin.trip_column if origin else None)
