"""Where tasks run: in local processes, or on any executor such as a Dask cluster's."""

from __future__ import annotations

import gc
import math
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed, wait
from contextlib import contextmanager, suppress
from itertools import pairwise, starmap
from numbers import Integral
from typing import Any, TypeVar

from plainopt.grammar.errors import ModelError

Item = TypeVar("Item")

LONGEST_CHUNK, SHORTEST_SHARE = 2000, 1 / 16  # The latter of a worker's part of the whole.
MOST_BYTES = 10**9  # Of shared data in all chunks together, unless that leaves a worker idle.
UNKNOWN_COUNT = 16  # The workers that an executor is taken to have, if nobody says.
IDLE, GRACE, CONNECTING = 10, 3.0, 10  # Seconds.
BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def workers_of(count: Any, executor: Any) -> Workers | None:
    """None for this process alone."""
    if count is not None and (isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1):
        raise ModelError(f"`workers` cannot be {count!r}.", "It is a whole number from 1.")
    if executor is None:
        return Workers(int(count or 1), None) if int(count or 1) > 1 else None
    if not isinstance(executor, Executor):
        raise ModelError(
            f"`executor` cannot be a {type(executor).__name__}.",
            "Pass an executor of `concurrent.futures`; a Dask client has one, `client.get_executor()`.",
        )
    return Workers(int(count or UNKNOWN_COUNT), executor)


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise ModelError("A cluster needs Dask.", 'Install it from the clone: `pip install ".[cluster]"`.') from None
    try:
        client: Any = Client(address, timeout=CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        mend = "Start one with `dask scheduler`, and give the address that it prints."
        raise ModelError(f"No Dask scheduler answers at {address} ({error}).", mend) from None
    with client:
        try:
            client.wait_for_workers(1, CONNECTING)
        except TimeoutError:
            raise ModelError(f"The scheduler at {address} has no worker.", f"Run `dask worker {address}`.") from None
        yield Workers(sum(client.nthreads().values()), client.get_executor(pure=False))


class Workers:
    def __init__(self, count: int, executor: Executor | None) -> None:
        self.is_local, self._executor = executor is None, executor
        if self.is_local:
            from loky import cpu_count

            self.cores = cpu_count()
            count = min(count, max(self.cores, 2))
        self.count = count

    def chunks(self, total: int, shared_bytes: int) -> list[range]:
        """Ever shorter, so that few need the shared data and compile the model, and yet all workers end together."""
        affordable = max(MOST_BYTES // shared_bytes, self.count)
        least = math.ceil(total * max(SHORTEST_SHARE / self.count, 1 / affordable))
        longest, edges = max(LONGEST_CHUNK, math.ceil(total / affordable)), [0]
        while left := total - edges[-1]:
            edges.append(edges[-1] + min(max(left // (2 * self.count), least), longest, left))
        return list(starmap(range, pairwise(edges)))

    def _started(self) -> Any:
        """loky's processes, unlike the standard ones, do not run the user's script again, and stay for a next call."""
        from loky import get_reusable_executor

        threads = dict.fromkeys(BLAS, str(max(self.cores // self.count, 1)))
        return get_reusable_executor(self.count, timeout=IDLE, initializer=_at_rest, env=threads)

    def run(
        self, task: Callable[..., Iterator[Item]], arguments: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, list[Item] | ModelError]]:
        """What each call yields, by its number, as they end. Ctrl-C is raised after all that was finished."""
        executor = self._executor or self._started()
        pending: dict[Future[list[Item]], int] = {}
        try:
            for number, own in enumerate(arguments):
                pending[executor.submit(_gathered, task, own, self.is_local)] = number
            for future in as_completed(pending):
                yield pending.pop(future), _delivery(future)
        except KeyboardInterrupt:
            self._stop(executor, pending)
            for future in [future for future in pending if future.done() and not future.cancelled()]:
                if not future.exception():
                    yield pending.pop(future), future.result()
            raise
        finally:
            self._stop(executor, pending)

    def _stop(self, executor: Any, pending: dict[Future[Any], int]) -> None:
        """Local workers are told, again and again since some have a further call queued, and hand in what they have."""
        running = [future for future in pending if not (future.done() or future.cancel())]
        if not (running and self.is_local):
            return
        deadline = time.monotonic() + GRACE
        with suppress(KeyboardInterrupt):
            while running and time.monotonic() < deadline:
                for pid in list(executor._processes) if os.name == "posix" else ():  # Windows' console tells them.
                    with suppress(OSError):
                        os.kill(pid, signal.SIGINT)
                running = list(wait(running, 0.1).not_done)
        if running:
            executor.shutdown(kill_workers=True)


def _delivery(future: Future[list[Item]]) -> list[Item] | ModelError:
    try:
        return future.result()
    except ModelError as error:
        return error
    except Exception as fault:
        cause = f"A worker failed ({type(fault).__name__}: {str(fault).partition(chr(10))[0]})."
        return ModelError(cause, "See that each has enough memory, and the same plainopt and Python as this process.")


def _at_rest() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    os.dup2(2, 1)  # What a solver prints must not get into the parent's JSON.


def _gathered(task: Callable[..., Iterator[Item]], arguments: tuple[Any, ...], is_local: bool) -> list[Item]:
    items: list[Item] = []
    with suppress(KeyboardInterrupt):
        try:
            if is_local:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            for item in task(*arguments):
                items.append(item)
        finally:
            if is_local:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
    return items
