"""Solves each nonconvex model on 20 seeded sets of data, and prints how often it finds the planted answer."""

import argparse
import time

from benchmarks.recovery import CASES

SEEDS = 20

parser = argparse.ArgumentParser(prog="python -m benchmarks.recovery", description=__doc__)
parser.add_argument("names", nargs="*", metavar="MODEL", help=f"any of {', '.join(CASES)}; all by default")
parser.add_argument("--first", type=int, default=0, metavar="N", help="the first seed")
arguments = parser.parse_args()
if unknown := [name for name in arguments.names if name not in CASES]:
    parser.error(f"there is no model {unknown[0]}; choose from {', '.join(CASES)}")

print("| model | found | goal | ms a seed |\n| --- | --: | --: | --: |")
for name in arguments.names or CASES:
    began = time.perf_counter()
    found = sum(CASES[name].recovers(name, arguments.first + k) for k in range(SEEDS))
    print(f"| {name} | {found} | {CASES[name].goal} | {1e3 * (time.perf_counter() - began) / SEEDS:,.0f} |", flush=True)
