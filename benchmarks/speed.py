"""Time every feature, beside the peers. Exit status 1 if a job fails, or a peer's answer differs from Veilway's."""

import os
import platform
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from benchmarks.arguments import Data, some_of
from benchmarks.cost import COST, Cost, Failed, apart, busy_cores, median
from benchmarks.printing import print_table
from benchmarks.timings import jobs, races
from benchmarks.timings.commands import GIANT, LARGE, SMALL, Workshop

WORK = Path("out/benchmarks")


@dataclass
class Run:
    data: Path
    work: Path
    wanted: list[str]
    workshop: Workshop
    faults: list[str] = field(default_factory=list)

    def table(self, title, columns, subjects, cells):
        """Print a row as soon as it is measured. A job that fails does not stop the others."""
        subjects = [one for one in subjects if any(part in one.name for part in self.wanted)]

        def row(subject):
            try:
                return [subject.name, *map(str, cells(subject))]
            except Failed as failure:
                self.faults.append(f"{subject.name}: {failure}")
                return [subject.name, "failed", *[""] * (len(columns) - 1)]

        if subjects:
            print_table(title, ["job", *columns], map(row, subjects))


def startup(run):
    def cells(start):
        """From a bare process, since this one's memory would be the least that a child could show."""
        return [median([apart("cost", "of_process", [sys.executable, *start.words]) for _ in range(7)])]

    run.table("Start-up", [COST], jobs.STARTS, cells)


def peers(run):
    def cells(race):
        python = races.install_peers(run.work / "peers")
        rows, ours, theirs, agree, phrase = races.hold(race, run.data, run.work / "races", python)
        ours, theirs = Cost(*ours), Cost(*theirs)
        if not agree:
            run.faults.append(f"{race.name}: {race.peer} gives another answer: {phrase}.")
        ratio = theirs.cpu_s / ours.cpu_s
        ratios = f"{theirs.wall_s / ours.wall_s:.1f} / {ratio:.1f}"
        return [f"{rows:,}", ours.text(3), race.peer, theirs.text(3), ratios, phrase]

    columns = ["rows", f"Veilway: {COST}", "peer", COST, "times faster: wall / CPU", "answers"]
    run.table("Beside the peers", columns, races.RACES, cells)


def first(run):
    def cells(job):
        with tempfile.TemporaryDirectory() as empty:
            return [run.workshop.command(job, SMALL, NUMBA_CACHE_DIR=empty)]

    run.table("First run, with nothing compiled", [COST], jobs.first_runs(run.data), cells)


def commands(run, title="Commands and functions", listed=jobs.CORE):
    def cells(job):
        (rows, call), (many_rows, large_call) = run.workshop.function(job, [SMALL, LARGE])
        command, large_command = (run.workshop.command(job, size) for size in (SMALL, LARGE))
        growth = f"{many_rows / rows:.1f} / {large_call.cpu_s / call.cpu_s:.1f}"
        growth += f" / {large_command.peak_mb / command.peak_mb:.1f}"
        return [f"{many_rows:,}", command, large_command, call, large_call, growth]

    columns = ["rows at 10x", "command, 1x", "command, 10x", "function, 1x", "function, 10x"]
    run.table(f"{title} ({COST})", [*columns, "growth: rows / CPU / memory"], listed, cells)


def neural(run):
    if find_spec("torch"):
        commands(run, "With PyTorch", jobs.NEURAL)
    else:
        print("\nPyTorch is not installed, so the networks were not timed.")


def million(run):
    title = "One person or trip with a million points, added to the 1x input"
    run.table(title, [f"command: {COST}"], jobs.WITH_GIANT, lambda job: [run.workshop.command(job, GIANT)])


def real(run):
    run.table(
        "Real data", [f"command: {COST}"], jobs.on_real_data(run.data), lambda job: [run.workshop.command(job, SMALL)]
    )


def shared(run):
    def cells(job):
        size = SMALL if job in jobs.NEURAL else LARGE
        run.workshop.command(job, SMALL)  # compiles
        alone = run.workshop.command(job, size)
        with busy_cores():
            beside = run.workshop.command(job, size)
        return [f"{alone.wall_s:.1f}", f"{beside.wall_s:.1f}", f"{beside.wall_s / alone.wall_s:.1f}"]

    listed = jobs.CORE + (jobs.NEURAL if find_spec("torch") else ())
    run.table("Beside one busy process for each core", ["alone: wall s", "beside: wall s", "times"], listed, cells)


SECTIONS = {section.__name__: section for section in (startup, peers, first, commands, million, real, neural, shared)}


def main(
    data: Data,
    section: some_of(SECTIONS) = tuple(SECTIONS),
    job: Annotated[list[str], Option(help="Only jobs with this in their name.")] = ("",),
    work: Annotated[Path, Option(resolve_path=True, help="For inputs, outputs and the peers.")] = WORK,
):
    start, run = time.perf_counter(), Run(data, work, job, Workshop(work))
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}.")
    for name in section:
        SECTIONS[name](run)
    print(f"\nThe run took {(time.perf_counter() - start) / 60:.1f} minutes.")
    sys.exit("\n\n".join(run.faults) or None)


COMMANDS = [main]
