"""What Ctrl-C does to the jobs that are under way."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from plainopt.backends.numerics.job import Job

ECHO = 0.3  # Seconds within which a signal counts once, since a wrapper such as `timeout` sends it twice.


class Listener:
    """Ctrl-C uses up the time of the jobs that are under way. It raises only while `abrupt`, or if pressed again."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.abrupt, self.pressed = False, math.inf

    def __call__(self, *_: object) -> None:
        for job in self.jobs:
            job.deadline = -math.inf
        now, is_first = time.perf_counter(), self.pressed == math.inf
        self.pressed = min(self.pressed, now)
        if (is_first and self.abrupt) or now > self.pressed + ECHO:
            raise KeyboardInterrupt


@contextmanager
def listening(*jobs: Job) -> Iterator[Listener]:
    """Only the main thread gets signals, and a program's own handler is left in place."""
    usual = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    listener = usual if isinstance(usual, Listener) else Listener()
    listener.jobs += jobs
    for job in jobs if listener.pressed < math.inf else ():
        job.deadline = -math.inf
    try:
        if usual is signal.default_int_handler:
            signal.signal(signal.SIGINT, listener)
        yield listener
    finally:
        del listener.jobs[len(listener.jobs) - len(jobs) :]
        if usual is signal.default_int_handler:
            signal.signal(signal.SIGINT, usual)
