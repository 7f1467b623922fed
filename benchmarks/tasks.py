"""What workers cost: `python -m benchmarks.tasks`. The cluster has two processes on this machine's loopback."""

import os
import time
import timeit
from functools import partial

import numpy as np
from distributed import Client, LocalCluster
from loky import get_reusable_executor

import plainopt as po
from benchmarks.fits import PEAKS
from benchmarks.harness import print_row
from benchmarks.sweeps import make_fits

SWEEPS = (2, 250), (100, 250), (1000, 250), (10_000, 250), (400, 5000), (100, 100_000)  # Fits, and points in each.
KEEPING_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "64000000", "MALLOC_MMAP_THRESHOLD_": "32000000"}


def curves(fits, points):
    return make_fits(np.random.default_rng(0), fits / 10_000, points)


def sweep(fits, data, **where):
    return po.parse(PEAKS).sweep({"y": data["y"][:fits]}, {"t": data["t"], "guess": data["guess"]}, **where)


def milliseconds(run, repeats=5):
    run()
    return 1e3 * min(timeit.repeat(run, "gc.enable()", number=1, repeat=repeats))


def column(**where):
    return [milliseconds(partial(sweep, fits, curves(fits, points), **where), 3) for fits, points in SWEEPS]


def empty_task(executor):
    return milliseconds(lambda: executor.submit(int).result(), 30)


def on_a_cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        executor = client.get_executor(pure=False)
        return [empty_task(executor), *column(workers=2, executor=executor)]


def main():
    data = curves(2, 250)
    sweep(2, data)
    began = time.perf_counter()
    sweep(2, data, workers=2)
    print(f"Starting two local workers: {time.perf_counter() - began:.2f} s\n")
    # The clusters come last: Dask puts its settings for the allocator into this process's environment.
    columns = [[0, *column()], [empty_task(get_reusable_executor(2)), *column(workers=2)], on_a_cluster()]
    os.environ.update(KEEPING_MEMORY)
    columns.append(on_a_cluster())
    print_row("ms", "this process", "two local workers", "a cluster of two", "the same, keeping freed memory")
    print_row("---", *["--:"] * 4)
    names = ["an empty task", *(f"{fits:,} fits of {points:,} points" for fits, points in SWEEPS)]
    for name, *times in zip(names, *columns):
        print_row(name, *(f"{each:,.{int(each < 10)}f}" if each else "" for each in times))


if __name__ == "__main__":
    main()
