"""What workers cost: `python -m benchmarks.tasks`. The cluster has two processes on this machine's loopback."""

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


def curves(fits, points):
    return make_fits(np.random.default_rng(0), fits / 10_000, points)


def sweep(fits, data, **where):
    return po.parse(PEAKS).sweep({"y": data["y"][:fits]}, {"t": data["t"], "guess": data["guess"]}, **where)


def milliseconds(run, repeats=5):
    run()
    return 1e3 * min(timeit.repeat(run, "gc.enable()", number=1, repeat=repeats))


def main():
    data = curves(2, 250)
    sweep(2, data)
    began = time.perf_counter()
    sweep(2, data, workers=2)
    print(f"Starting two local workers: {time.perf_counter() - began:.2f} s\n")
    print("| | this process | two local workers | a cluster of two |\n| --- | --: | --: | --: |")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        executor = client.get_executor(pure=False)
        empty = [milliseconds(lambda e=e: e.submit(int).result(), 30) for e in (get_reusable_executor(2), executor)]
        print(f"| an empty task, ms | | {empty[0]:.1f} | {empty[1]:.1f} |")
        for fits, points in SWEEPS:
            data = curves(fits, points)
            places = {}, {"workers": 2}, {"workers": 2, "executor": executor}
            times = [milliseconds(partial(sweep, fits, data, **where), 3) for where in places]
            print_row(f"{fits:,} fits of {points:,} points, ms", *(f"{each:,.0f}" for each in times))


if __name__ == "__main__":
    main()
