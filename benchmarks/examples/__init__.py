"""Every example beside the library that a user would otherwise call: `python -m benchmarks.examples --help`.

To profile one: `cProfile.runctx("run()", {"run": runner("lasso", "large", "solve")}, {})`.
"""

from benchmarks.examples import convex, images, linear, nonconvex, planning, smooth
from benchmarks.examples.entry import ENTRIES
from benchmarks.examples.roads import runner

__all__ = ["ENTRIES", "convex", "images", "linear", "nonconvex", "planning", "runner", "smooth"]
