"""Where the program's words go: results to stdout, and steps to stderr, under a status line that keeps moving."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from veilway.errors import OutputError
from veilway.progress import display, log
from veilway.stopping import tidying


class _Steps(logging.Handler):
    def __init__(self, status: Progress) -> None:
        super().__init__()
        self.status, self.task = status, status.add_task("Working", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        step = self.format(record)
        self.status.update(self.task, description=step.partition("\n")[0])
        say(step)


@contextmanager
def working() -> Iterator[None]:
    """Print each step. On a terminal, a spinner also shows the time so far and the last step, however long it takes."""
    console = Console(stderr=True)
    step = TextColumn("{task.description}", style="dim", markup=False, table_column=Column(no_wrap=True, ratio=1))
    status = Progress(
        *(SpinnerColumn("line"), TimeElapsedColumn(), step),
        console=console,
        expand=True,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_interactive,
    )
    steps, level, outer = _Steps(status), log.level, display.set(status)
    log.addHandler(steps)
    log.setLevel(logging.INFO)
    try:
        with status, tidying(lambda: console.show_cursor(True)):
            yield
    finally:
        log.removeHandler(steps)
        log.setLevel(level)
        display.reset(outer)


def say(text: str) -> None:
    """Print to stderr. A run does not stop because nobody can hear it."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, file=sys.stderr)


@contextmanager
def printing() -> Iterator[None]:
    """Let stdout take any character, and report a failure to write it as an error of ours."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        try:
            print(end="", flush=True)
        except OSError as error:
            with suppress(OSError):
                sys.stdout.close()  # or Python would try again as it exits
            if not isinstance(error, BrokenPipeError):  # the reader has seen enough, as `head` has
                raise OutputError(f"Could not write to standard output: {error.strerror}.") from error
