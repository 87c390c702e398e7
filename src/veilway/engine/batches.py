"""Data in batches, which may lie in memory, in a temporary file or on a Spark cluster.

A job is written once, as pure functions of one batch. Nobody is in two batches of a table.
"""

import math
import os
import pickle
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from itertools import chain
from operator import add, call
from typing import Any, Generic, Self, TypeVar

import numpy as np
import polars as pl

from veilway.arrays import run_offsets
from veilway.errors import OutputError
from veilway.progress import log
from veilway.tables import Trajectories

Batch = TypeVar("Batch")
Batch_co = TypeVar("Batch_co", covariant=True)
Piece = TypeVar("Piece")
Result = TypeVar("Result")
Table = TypeVar("Table", bound=Trajectories)

ROWS_A_BATCH = 1_000_000
ROWS_IN_MEMORY = 5_000_000  # a larger input goes to temporary files
_MOST_THREADS = 8  # each holds a batch and its working arrays


@dataclass(frozen=True)
class Sums:
    """Facts about a batch that add up, field by field, to the facts about all."""

    def __add__(self, other: Self) -> Self:
        return replace(self, **{one.name: getattr(self, one.name) + getattr(other, one.name) for one in fields(self)})


class Batches(ABC, Generic[Batch_co]):
    """One or more batches in a fixed order, which can be visited many times."""

    @abstractmethod
    def map(self, function: Callable[[Batch_co], Result]) -> "Batches[Result]":
        """Each batch transformed, anew at every visit."""

    @abstractmethod
    def persist(self) -> "Batches[Batch_co]":
        """The same batches, computed once and stored. A cluster may still lose one, and compute it again."""

    @abstractmethod
    def pinned(self, fingerprint: Callable[[Batch_co], bytes]) -> "Batches[Batch_co]":
        """The same batches, of which any that is computed again must have the fingerprint that it has now."""

    @abstractmethod
    def regroup(
        self, split: Callable[[Batch_co], Mapping[int, Piece]], join: Callable[[int, list[Piece]], Result], parts: int
    ) -> "Batches[Result]":
        """New batches. `split` cuts each old one into pieces for parts 0 to `parts` - 1, and `join` gets each part's
        number and its pieces, in the order of the old batches. A part without a piece makes no batch.
        """

    @abstractmethod
    def __iter__(self) -> Iterator[Batch_co]:
        """The batches in order, with only a few in memory at a time."""

    @abstractmethod
    def to_table(self: "Batches[pl.DataFrame]") -> Any:
        """Frames end to end, as a Polars frame or, on a cluster, a Spark DataFrame."""

    def collect(self, function: Callable[[Batch_co], Result]) -> list[Result]:
        """A small result for each batch."""
        return list(self.map(function))

    def total(self, function: Callable[[Batch_co], Result]) -> Result:
        """The sum of `function` over the batches."""
        return reduce(add, self.map(function))

    def first(self, function: Callable[[Batch_co], Result]) -> Result:
        """`function` of the first batch alone."""
        return next(iter(self.map(function)))

    def parts_for(self, rows: int) -> int:
        """Past 400 batches they grow with the root of the rows, so that `regroup` never makes tiny pieces."""
        parts = math.ceil(rows / ROWS_A_BATCH)
        parts += parts % 2 * (parts > 1)  # so that no thread of two or four is left to finish alone
        return max(min(parts, 20 * math.isqrt(parts)), 1)


@dataclass(frozen=True)
class Local(Batches[Batch_co]):
    """Batches on this machine, worked on by all of its cores."""

    loaders: Sequence[Callable[[], Batch_co]]
    spills: bool = False  # whether what is stored goes to a temporary file

    def map(self, function: Callable[[Batch_co], Result]) -> "Local[Result]":
        return Local([partial(_apply, function, load) for load in self.loaders], self.spills)

    def persist(self) -> "Local[Batch_co]":
        return Local(self.collect(self._store()), self.spills)

    def pinned(self, fingerprint: Callable[[Batch_co], bytes]) -> "Local[Batch_co]":
        return self  # the input was read once, and nothing stored is ever lost

    def regroup(
        self, split: Callable[[Batch_co], Mapping[int, Piece]], join: Callable[[int, list[Piece]], Result], parts: int
    ) -> "Local[Result]":
        store, by_part = self._store(), defaultdict(list)
        for pieces in self.map(lambda batch: {part: store(piece) for part, piece in split(batch).items()}):
            for part, load in pieces.items():
                by_part[part].append(load)

        def joined(part: int) -> Result:
            return join(part, [load() for load in by_part[part]])

        return Local([partial(joined, part) for part in sorted(by_part)], self.spills)

    def __iter__(self) -> Iterator[Batch_co]:
        return in_parallel(call, self.loaders) if len(self.loaders) > 1 else map(call, self.loaders)

    def to_table(self: "Batches[pl.DataFrame]") -> pl.DataFrame:
        return pl.concat(self)

    def first(self, function: Callable[[Batch_co], Result]) -> Result:
        return function(self.loaders[0]())

    def _store(self) -> Callable[[Any], Callable[[], Any]]:
        return _Spill().store if self.spills else _hold


def in_memory(batches: Iterable[Batch]) -> Local[Batch]:
    return Local([_hold(batch) for batch in batches])


def stored(batches: Iterable[Batch], *, rows: Callable[[Batch], int]) -> Local[Batch]:
    """Batches that pass by only once. They stay in memory unless they have over `ROWS_IN_MEMORY` rows in all."""
    batches, held, count = iter(batches), [], 0
    for batch in batches:
        held.append(batch)
        if (count := count + rows(batch)) > ROWS_IN_MEMORY:
            log.info(f"The input is large, so it goes through temporary files in {tempfile.gettempdir()}.")
            early = (held.pop(0) for _ in range(len(held)))  # each is freed once it is stored
            return Local(list(map(_Spill().store, chain(early, batches))), spills=True)
    return in_memory(held)


def in_batches(table: Table, rows: int | None = None) -> Local[Table]:
    """A table cut between people into batches of about `rows` rows, so that working arrays stay small."""
    if table.n_rows <= (rows := rows or ROWS_A_BATCH):
        return in_memory([table])
    edges = run_offsets(table.offsets[table.user_offsets[table.owner]] // rows)
    return Local([partial(table.take, part) for part in map(np.arange, edges[:-1], edges[1:])])


def whole(tables: Batches[Table]) -> Table:
    """All the batches as one table in memory."""
    parts = list(tables)
    return type(parts[0]).concatenate(parts)


def shape_of(tables: Batches[Table]) -> Table:
    """A table without rows, which tells what kind of table each batch is and which columns it has."""
    return tables.first(lambda table: table.take(np.arange(0)))


def in_parallel(function: Callable[[Batch], Result], items: Iterable[Batch]) -> Iterator[Result]:
    """`map` on threads, which works only a few items ahead of whoever takes the results."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:  # after an error or Ctrl-C, nothing more is begun and nothing is waited for
        pool.shutdown(wait=False, cancel_futures=True)


def _apply(function: Callable[[Batch], Result], load: Callable[[], Batch]) -> Result:
    return function(load())


def _hold(batch: Batch) -> Callable[[], Batch]:
    return lambda: batch


class _Spill:
    """A temporary file that has no name and is its owner's alone. So nothing else can write what is unpickled here,
    and its space is freed with the last batch in it, or when the process ends, even by a kill.
    """

    def __init__(self) -> None:
        self.file, self.lock = tempfile.TemporaryFile(buffering=0), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def store(self, batch: Batch) -> Callable[[], Batch]:
        arrays: list[pickle.PickleBuffer] = []  # they go to the file and come back without a copy
        blocks = [memoryview(pickle.dumps(batch, 5, buffer_callback=arrays.append)), *(one.raw() for one in arrays)]
        with self.lock:
            try:
                start = self.file.seek(0, os.SEEK_END)
                for left in blocks:
                    while left:
                        left = left[self.file.write(left) :]
            except OSError as error:
                raise OutputError(
                    f"Could not keep the input in {tempfile.gettempdir()}: {error.strerror}. An input of over "
                    f"{ROWS_IN_MEMORY:,} rows needs about 100 bytes a row there. Name a roomier folder in TMPDIR."
                ) from error
        return partial(self._load, start, [len(block) for block in blocks])

    def _load(self, start: int, sizes: Sequence[int]) -> Any:
        blocks = [np.empty(size, dtype=np.uint8).data for size in sizes]
        with self.lock:
            self.file.seek(start)
            for left in blocks:
                while left:
                    left = left[self.file.readinto(left) :]
        return pickle.loads(blocks[0], buffers=blocks[1:])
