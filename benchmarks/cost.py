"""Wall time, CPU time and peak memory of a process or a call. The peers' environment imports this: keep it light."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

COST = "wall s / CPU s / peak MB"
_BYTES_A_UNIT = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def text(self, digits=2):
        return f"{self.wall_s:.{digits}f} / {self.cpu_s:.{digits}f} / {self.peak_mb:,.0f}"

    __str__ = text


class Failed(Exception):
    """A process ended badly."""


def of_process(command, *, accept=(0,), **environment):
    """A child's peak memory starts from its parent's, so the caller must stay small."""
    with tempfile.TemporaryFile("w+") as said:
        start = time.perf_counter()
        words, environment = list(map(str, command)), os.environ | environment
        child = subprocess.Popen(words, stdout=said, stderr=said, env=environment, cwd=Path(__file__).parents[1])
        _, status, usage = os.wait4(child.pid, 0)
        wall_s, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode not in accept:
            said.seek(0)
            raise Failed(f"Exit status {child.returncode} from {' '.join(words)}\n{said.read()[-2000:]}")
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _BYTES_A_UNIT / 1e6)


def of_veilway(*words, **options):
    """The whole command, from start-up to its last file."""
    return of_process([sys.executable, "-m", "veilway", *words], **options)


def of_call(work):
    """The result of `work()` and its cost. The peak is the whole process's so far."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    result = work()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_A_UNIT / 1e6
    return result, Cost(time.perf_counter() - wall_s, time.process_time() - cpu_s, peak_mb)


@contextmanager
def busy_cores():
    """One process for each core that does nothing but run."""
    with ExitStack() as running:
        for _ in range(os.cpu_count()):
            process = running.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            running.callback(process.kill)
        yield


def median(costs):
    return Cost(*(sorted(column)[len(costs) // 2] for column in zip(*costs, strict=True)))


def apart(module, function, *arguments, python=sys.executable):
    """Call a function of this package in a fresh process. Arguments and result travel as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        call = json.dumps([module, function, arguments], default=str)
        of_process([python, "-m", __name__, call, result])
        return json.loads(result.read_text())


if __name__ == "__main__":
    module, function, arguments = json.loads(sys.argv[1])
    returned = getattr(import_module(f"benchmarks.{module}"), function)(*arguments)
    Path(sys.argv[2]).write_text(json.dumps(returned))
