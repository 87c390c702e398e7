"""Outputs that appear whole or not at all."""

import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from veilway.errors import OutputError
from veilway.io.paths import expand
from veilway.options import PathLike, hold
from veilway.stopping import tidying, uninterrupted, unwinding_on_sigterm


def check_outputs(
    outputs: Iterable[PathLike | None], *, inputs: Iterable[object], force: bool, folders: Sequence[Path] = ()
) -> None:
    """Refuse, before any work, outputs that would replace an input, each other, or (without `force`) any file.

    `outputs` are files, and `folders` are outputs too.
    The running command then has them to itself until it ends: another run to the same output is refused.
    """
    named = [Path(source).expanduser() for source in inputs if isinstance(source, str | os.PathLike)]
    searched = [source.resolve() for source in named if os.path.isdir(source)]  # noqa: PTH112 - never raises
    files = {file.resolve() for source in named for file in expand(source)[1]}
    holders = {*searched, *files, *(parent for path in (*searched, *files) for parent in path.parents)}
    seen: set[Path] = set()
    for output in [*folders, *filter(None, outputs)]:
        with _writing(output):
            path = _target(output)
            if path.exists() and any(path.samefile(holder) for holder in holders):
                raise OutputError(f"Writing {output} would replace an input. Choose another output.")
            if any(path.is_relative_to(folder) for folder in searched):
                raise OutputError(f"{output} lies in a folder that is read as input. Choose an output outside it.")
            if path in seen:
                raise OutputError(f"{output} is named for two outputs. Give each its own path.")
            if path.is_dir() and output not in folders:
                raise OutputError(f"{output} already exists as a folder, which a file never replaces. Name a file.")
            nearest = next(parent for parent in path.parents if parent.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise OutputError(f"Could not write {output}: {nearest} is not a folder that you may write in.")
            hold(locked(output))
            if path.exists() and not force:
                raise OutputError(f"{output} already exists. Choose another output, or add --force to replace it.")
        seen.add(path)


@contextmanager
def locked(path: PathLike, *, wait_s: float = 0) -> Iterator[None]:
    """Keep other runs from `path`, by a lock beside it. A killed run's lock is free, and goes with the next run."""
    with unwinding_on_sigterm(), ExitStack() as held:
        with _writing(path):
            target = _target(path)
            for folder in reversed([parent for parent in target.parents if not parent.exists()]):
                held.enter_context(tidying(folder.rmdir))  # only if it is still empty
            target.parent.mkdir(parents=True, exist_ok=True)
            lock = target.with_name(f".veilway-{zlib.crc32(os.fsencode(os.path.normcase(target.name))):08x}.lock")
            try:
                held.enter_context(FileLock(lock, timeout=wait_s))
            except Timeout:
                raise OutputError(f"Another run is writing {path}. Let it finish, or choose another path.") from None
            held.enter_context(tidying(lock.unlink))  # while it is held: whoever opened it meanwhile then retries
        yield


@contextmanager
def staged(path: PathLike, *, private: bool = False) -> Iterator[Path]:
    """A path of the same name to make a file at. It moves to `path` only if the block succeeds."""
    with Drafts() as drafts:
        yield drafts.of(path, private=private)


class _Draft(NamedTuple):
    named: PathLike
    draft: Path
    target: Path
    private: bool


class Drafts(ExitStack):
    """Outputs that belong together. All are written before any is put in place, and a failure undoes every move.

    What they replace steps aside, first first, and then they arrive, last first. So even a kill leaves no mix of two
    runs. With `keep_earlier`, what stepped aside stays for good, as `earlier-N-NAME`.
    """

    def __init__(self, *, keep_earlier: bool = False) -> None:
        super().__init__()
        self.keep_earlier = keep_earlier
        self.kept: list[Path] = []
        self._drafts: list[_Draft] = []

    def of(self, path: PathLike, *, private: bool = False) -> Path:
        """Where to make the file or folder for `path`. It lies in a hidden folder that only its owner can enter.

        If nothing is made there, what is at `path` is withdrawn and nothing takes its place.
        """
        self.enter_context(_writing(path))
        self.enter_context(unwinding_on_sigterm())
        target = _target(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".veilway-", dir=target.parent, ignore_cleanup_errors=True)
        self.enter_context(tidying(folder.cleanup))
        draft = Path(folder.name, Path(path).name or target.name)
        self._drafts.append(_Draft(path, draft, target, private))
        return draft

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> Any:
        if failure is None:
            self.enter_context(uninterrupted)
            self.callback(self._commit)
        return super().__exit__(failure, *details)

    def _commit(self) -> None:
        for one in self._drafts:
            with _writing(one.named):
                if one.target.is_dir() and not self.keep_earlier:
                    raise IsADirectoryError("it is a folder")
                _seal(one.draft, private=one.private)
        if len(self._drafts) == 1 and not self.keep_earlier:
            self._drafts[0].draft.replace(self._drafts[0].target)
        else:
            self._swap()
        for folder in {one.target.parent for one in self._drafts}:
            _sync_folder(folder)

    def _swap(self) -> None:
        # An earlier output is only ever renamed within its folder. That keeps its relative links, needs no right to
        # write in it, and leaves it where no cleaning up can reach.
        present = [one for one in self._drafts if one.target.exists()]
        number = _next_number([one.target for one in self._drafts])
        aside = [(one.named, one.target, _earlier(one.target, number)) for one in present]
        moves = aside + [(one.named, one.draft, one.target) for one in reversed(self._drafts) if one.draft.exists()]
        try:
            for named, source, destination in moves:
                with _writing(named):
                    source.rename(destination)
        except BaseException:
            # The disk says which moves were made: a signal can come between a move and any note of it.
            for _, source, destination in reversed(moves):
                if destination.exists() and not source.exists():
                    destination.rename(source)
            raise
        for _, _, earlier in aside:
            if self.keep_earlier:
                self.kept.append(earlier)
            else:
                with suppress(OSError):
                    earlier.unlink()


def _earlier(target: Path, number: int) -> Path:
    return target.with_name(f"earlier-{number}-{target.name}")


def _next_number(targets: Sequence[Path]) -> int:
    """One above the highest in use. If a kill left some outputs aside and some in place, the rest join the first."""
    names = (entry.name for target in targets for entry in target.parent.glob("earlier-*"))
    numbers = {int(found[1]) for name in names if (found := re.match(r"earlier-([0-9]+)-", name))}
    taken = (number for number in numbers if any(os.path.lexists(_earlier(target, number)) for target in targets))
    last = max(taken, default=0)
    is_free = not any(os.path.lexists(_earlier(target, last)) for target in targets if target.exists())
    return last if last and is_free and not targets[0].exists() else last + 1


def _target(path: PathLike) -> Path:
    target = Path(path).expanduser()
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OutputError(f"{path} is a device or a pipe, which cannot be written whole. Name a file.")
    return target.resolve()


def _seal(draft: Path, *, private: bool) -> None:
    for part in (draft, *draft.rglob("*")):
        if private:
            part.chmod(0o700 if part.is_dir() else 0o600)
        if part.is_file():
            with part.open("ab") as file:
                os.fsync(file.fileno())  # a full disk may only show now


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut. Windows and some shares cannot sync a folder."""
    with suppress(OSError), ExitStack() as opened:
        opened.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        os.fsync(descriptor)


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"Could not write {path}: {error.strerror or error}.") from error
