"""Does the work on one file in a process of its own.

HDF5 can crash on a damaged file, and on closing one that it could not write. That must neither stop the other files nor
leave a part of one behind.
"""

import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from .output import FAILURES, cause_of
from .values import Progress

Result = TypeVar("Result")

# A fork costs milliseconds, and is safe since this process starts neither the library's threads nor CUDA.
_PROCESSES = multiprocessing.get_context("fork")
_PROGRESS_SECONDS = 0.2


def isolated(work: Callable[[Progress], Result], advance: Progress = lambda _: None) -> Result:
    """Gives what `work` returns, or raises its failure. What it reports as done is passed on to `advance`."""
    done, shown = _PROCESSES.RawValue(ctypes.c_int64), 0
    ours, theirs = _PROCESSES.Pipe(duplex=False)
    child = _PROCESSES.Process(target=_run, args=(work, done, theirs, ours))
    child.start()
    theirs.close()
    try:
        while not ours.poll(_PROGRESS_SECONDS):
            step = done.value - shown
            advance(step)
            shown += step
        result: Result
        result, failure = ours.recv()
    except EOFError:
        child.join()
        status = child.exitcode or 0
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise RuntimeError(f"the work ended early ({cause}); the file may be damaged, or memory short") from None
    finally:
        child.kill()
        child.join()
        ours.close()
    if failure:
        raise RuntimeError(failure)
    return result


def _run(work: Callable[[Progress], Any], done: Any, parent: Connection, parents_end: Connection) -> None:
    starter = os.getppid()

    def advance(size: int) -> None:
        if os.getppid() != starter:
            # The command was killed, so nobody waits for the result.
            os._exit(2)
        done.value += size

    parents_end.close()
    # The parent answers these, and ends this process.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)
    try:
        parent.send((work(advance), None))
    except FAILURES as error:
        parent.send((None, cause_of(error)))
        # The error still holds the unfinished file, so it is never closed.
        os._exit(2)
