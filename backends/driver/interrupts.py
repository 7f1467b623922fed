"""What Ctrl-C does to the jobs that are under way."""

from __future__ import annotations

import math
import signal
import threading
import time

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


class _Thread(threading.local):
    listener: Listener | None = None


_thread = _Thread()


class listening:
    """Only the main thread gets signals, and a program's own handler is left in place."""

    def __init__(self, *jobs: Job) -> None:
        self._jobs, self._is_first, self._is_installed = jobs, _thread.listener is None, False

    def __enter__(self) -> Listener:
        self._listener = listener = _thread.listener = _thread.listener or Listener()
        listener.jobs += self._jobs
        for job in self._jobs if listener.pressed < math.inf else ():
            job.deadline = -math.inf
        if self._is_first and threading.current_thread() is threading.main_thread():
            self._is_installed = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if self._is_installed:
                signal.signal(signal.SIGINT, listener)
        return listener

    def __exit__(self, *_: object) -> None:
        del self._listener.jobs[len(self._listener.jobs) - len(self._jobs) :]
        if self._is_first:
            _thread.listener = None
        if self._is_installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
