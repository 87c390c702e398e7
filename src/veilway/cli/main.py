"""The `veilway` program: its commands, where messages go, and its exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Annotated, Any, NoReturn

import typer

import veilway
from veilway.cli.shell import shell
from veilway.cli.terminal import printing, say, working
from veilway.errors import VeilwayError
from veilway.stopping import stopping_promptly

# `forecast train` runs `veilway.forecast_train`, and takes its options from there.
COMMANDS = {
    "demo": "Show the whole product on a simulated city. It needs no download.",
    "inspect": "Show how a file is read and what is in it. The result is private.",
    "prepare": "Turn a messy file into a clean table. The output is real data: keep it private.",
    "release": "Make synthetic data to publish, and audit it. It writes public/ and private/ in the folder --output. "
    "Exit status 3 if nothing is published.",
    "synthesize": "Make synthetic data, without an audit. It is a trip table, trips on roads, or weeks.",
    "aggregate": "Make a table of counts and means to publish. It is differentially private, with 90% intervals.",
    "obfuscate": "Put noise on real trips, for a service. The result hides where they went, but is not to publish.",
    "audit": "Attack a release and measure what it is still good for. Exit status 3 if it fails.",
    "tradeoff": "Plot risk against utility at several settings. The report shows real data: keep it private.",
    "budget new": "Start a budget file. It holds one privacy loss that several releases share.",
    "budget show": "Show what a budget file has spent, and what is left.",
    "forecast train": "Train a forecaster. The model is as private as its data.",
    "forecast predict": "Write everybody's coming week. It holds real ids and places: keep it private.",
    "forecast evaluate": "Score a method and the baselines. They forecast the last third of the weeks.",
    "forecast split": "Write the weeks that `evaluate` trains on. A fair --train-on is made from these alone.",
    "detect simulate": "Make labelled trips from real ones. Half stay normal, a quarter detour and a quarter speed.",
    "detect train": "Train a detector on unprotected trips. They need no labels. Keep the model private.",
    "detect score": "Write each trip's score, flag, likely kind and reason.",
    "detect evaluate": "Measure detectors on labelled trips. A plain rule on length and speed is shown beside them.",
}
_GROUPS = {
    "budget": "Keep account of the privacy loss over several releases.",
    "forecast": "Forecast each person's next week of visits.",
    "detect": "Find detours and speeding in trips, obfuscated or not.",
}
_PRINT_JSON = {"inspect", "budget show"}


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """The program, with only the command that `arguments` name loaded. So `--help` loads no numerical library."""
    style: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, **style)
    app.callback(help=veilway.__doc__)(_options)
    groups = {name: typer.Typer(help=summary, **style) for name, summary in _GROUPS.items()}
    for name, summary in COMMANDS.items():
        words = name.split()
        run = _loaded(name) if list(arguments[: len(words)]) == words else lambda: None
        groups.get(words[0], app).command(words[-1], help=summary)(run)
    for name, group in groups.items():
        app.add_typer(group, name=name)
    return app


def _loaded(name: str) -> Callable[..., None]:
    with working():  # the libraries take seconds to load on a cold machine
        return shell(getattr(veilway, name.replace(" ", "_")), prints_json=name in _PRINT_JSON)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"veilway {veilway.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Those that come before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Exit status: 0 done, 2 bad input or usage, 3 the audit failed, 130 interrupted."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as `command` does, for a BLAS that loads after it has begun
    atexit.register(gc.freeze)  # or Python's last collection walks every object of the libraries
    stopping = stopping_promptly() if arguments is None else nullcontext()  # a caller's process is not ours to end
    arguments = sys.argv[1:] if arguments is None else arguments
    arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
    try:
        with printing(), stopping:
            # Given the arguments, Typer leaves them alone. If it fetched them itself, it would expand globs on Windows.
            app_for(arguments)(arguments, prog_name="veilway")
    except VeilwayError as error:
        _stop(error.message)
    except OSError as error:
        _stop(f"{error}.")
    except MemoryError:
        _stop("This machine ran out of memory.")
    except KeyboardInterrupt:  # while the libraries load; after that, Typer gives the same status
        sys.exit(130)


def _stop(message: str) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(2)
