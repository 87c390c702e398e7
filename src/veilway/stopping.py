"""Ctrl-C and SIGTERM: a run ends soon, and leaves nothing half made."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

GRACE_S = 1.0  # for a run to unwind by itself

uninterrupted = threading.RLock()  # the process is never ended while this is held
_pending: dict[object, Callable[[], object]] = {}


@contextmanager
def tidying(tidy: Callable[[], object]) -> Iterator[None]:
    """Call `tidy` when the block ends, or before the process is ended inside it. It may fail with an `OSError`."""
    _pending[token := object()] = tidy
    try:
        yield
    finally:
        with uninterrupted, suppress(OSError):
            _pending.pop(token)()


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Let SIGTERM clean up as Ctrl-C does, unless the program has its own plan for it."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """End the process `GRACE_S` after either signal, if it is still there.

    Python raises nothing while the main thread is in compiled code, and at its exit it waits for every worker thread.
    """
    heard, told = socket.socketpair()
    told.setblocking(False)
    threading.Thread(target=_watch, args=(heard,), daemon=True).start()
    with told, unwinding_on_sigterm(), ExitStack() as stack:
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(told.fileno()))
        yield


def _watch(heard: socket.socket) -> None:
    with heard:
        while number := heard.recv(1):
            if number[0] in (signal.SIGINT, signal.SIGTERM):
                time.sleep(GRACE_S)
                uninterrupted.acquire()
                for tidy in reversed([*_pending.values()]):
                    with suppress(Exception):
                        tidy()
                os._exit(128 + number[0])
