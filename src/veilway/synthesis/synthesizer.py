"""The one shape of a synthesis method, as `synthesize`, `release` and `tradeoff` use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar, cast

import polars as pl
import psutil

from veilway.engine.batches import Batches
from veilway.errors import OptionError
from veilway.io.artefacts.models import ModelFile
from veilway.manifest import Manifest
from veilway.options import Data, PathLike, reading_among
from veilway.synthesis.options import SynthesisOptions
from veilway.synthesis.scope import Scope
from veilway.tables import Points, Weeks

if TYPE_CHECKING:
    from veilway.places.places import Places
    from veilway.privacy.budget import BudgetFile
    from veilway.roads.network import Network

Table = TypeVar("Table", Points, Weeks)


@dataclass(frozen=True, kw_only=True, eq=False)
class SynthesisOutput(Generic[Table]):
    """One run of a method. The key is private, and so is the model of a method without a guarantee."""

    table: Table
    manifest: Manifest
    model: ModelFile
    key: pl.DataFrame | None = None
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # noisy aggregates under the same guarantee
    scope: Scope = field(default_factory=Scope)
    budget: "BudgetFile | None" = None  # as it stood once this run was charged


class Synthesizer(ABC, Generic[Table]):
    """A method with its options. Making one checks the options, before any data is read."""

    NAME: ClassVar[str]  # as a message calls it
    OPTIONS: ClassVar[frozenset[str]]  # beyond the method, the model, the seed and those for reading
    SWEPT: ClassVar[tuple[str, float]]  # the option that `tradeoff` sweeps, and the middle of its sweep
    UNIT_BYTES: ClassVar[int] = 10_000  # the peak memory that one of `count` takes to draw and write, for usual data
    COMMON: ClassVar[frozenset[str]] = frozenset()  # options that a family of methods takes, beyond `OPTIONS`
    makes_trips: ClassVar[bool] = False
    one_to_one: ClassVar[bool] = False
    roads: "Network | None" = None
    places: "Places | None" = None

    def __init__(self, options: SynthesisOptions) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self.options = cast(SynthesisOptions, given)
        self.reading = reading_among(given)
        self.refuse_all_but(self.OPTIONS | self.COMMON, f"does not go with {self.NAME}")
        self.check_count(self.UNIT_BYTES)

    def check_count(self, unit_bytes: float, fitted: float = 0) -> None:
        """Refuse a draw that would not fit in memory: of `count` or, without one, of the `fitted` number.

        Ask again once there is a model. Its sizes are noisy, so a refusal tells nothing more than the model does.
        """
        count = self.options.get("count")
        if count is not None and not (isinstance(count, Real) and count >= 1 and count % 1 == 0):
            raise OptionError(f"--count is {count}. Give a whole number, 1 or more.")
        memory = psutil.virtual_memory().total
        if (count or fitted) > (most := int(float(f"{memory / unit_bytes:.2g}"))):
            asked = f"--count {count}" if count else f"The model's count, {fitted:,.0f},"
            raise OptionError(
                f"{asked} is past the limit of {most:,}: each takes about {unit_bytes / 1e3:,.1f} kB, and this machine "
                f"has {memory / 1e9:.0f} GB. Give a smaller --count, and with --save-model draw as often as you need."
            )

    def refuse_all_but(self, allowed: frozenset[str], reason: str) -> None:
        for name in self.options.keys() - allowed - self.reading.keys() - {"method", "into", "model", "seed"}:
            raise OptionError(f"--{name.removesuffix('_s').replace('_', '-')} {reason}. Leave it out.")

    def add_tables(self, tables: Sequence[str | Sequence[str]]) -> None:
        """Have `make` also measure tables of counts, by these columns."""
        raise OptionError(f"--table does not go with {self.NAME}. Use `veilway aggregate` with the same --budget.")

    @classmethod
    def simulator(cls, manifest: Manifest, *, seed: int, device: str) -> Callable[[Table], Table] | None:
        """A one-to-one method as an attacker runs it on what they know. Trajectories keep their order and ids."""
        return None

    @abstractmethod
    def prepare(self, data: Data) -> Batches[Table]:
        """The input as the table that the method works on, with one user for each unit of privacy."""

    @abstractmethod
    def make(self, real: Batches[Table] | None) -> SynthesisOutput[Table]:
        """Fit to `real` and draw, or use the saved model. `real` is None only where the model needs no data."""

    def make_public(self, real: Batches[Table] | None, *, output: PathLike | None) -> SynthesisOutput[Table]:
        """`make`, for a result that may be shared. Only this is charged to a budget: rehearsals and sweeps are not."""
        return self.make(real)
