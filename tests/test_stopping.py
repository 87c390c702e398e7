"""Ctrl-C and SIGTERM, sent to a program that is deep in compiled code."""

import signal
import subprocess
import sys
import threading

import pytest

from veilway.engine.batches import in_parallel

# `inspect` is replaced by a job that drafts an output and then hashes for hours, which no signal interrupts.
BUSY = """
import hashlib, sys
from veilway.cli import main
from veilway.engine.batches import in_parallel
from veilway.io.atomic import locked, staged

def busy(_):
    sys.stdout.write("busy\\n"), sys.stdout.flush()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

def job():
    with locked("new/b.csv"), locked("a.csv"), staged("a.csv") as draft:
        draft.write_text("half")
        list((in_parallel if on_workers else map)(busy, range(9)))

on_workers = sys.argv.pop() == "workers"
main._loaded = lambda name: job
main.main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("number", "where"), [(signal.SIGTERM, "workers"), (signal.SIGINT, "main")])
def test_a_busy_program_ends_and_leaves_the_earlier_output(file, tmp_path, number, where):
    path = file("earlier", "a.csv")
    command = [sys.executable, "-c", BUSY, "inspect", where]
    heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 - a background job inherits SIG_IGN
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, preexec_fn=heeding) as run:
        try:
            assert run.stdout.readline() == b"busy\n"
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.2)
            run.send_signal(number)
            assert run.wait(60) == 128 + number
        finally:
            run.kill()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_an_interrupted_map_waits_for_no_worker():
    release, finished = threading.Event(), []

    def work(item):
        if not item:
            raise KeyboardInterrupt
        finished.append(release.wait(30))

    with pytest.raises(KeyboardInterrupt):
        list(in_parallel(work, range(100)))
    assert finished == []
    release.set()
