"""A model, and data with a planted answer that it should find again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import plainopt as po
from benchmarks.harness import EXAMPLES


@dataclass(frozen=True)
class Case:
    """It bears the name of its model in `examples/nonconvex`."""

    make: Callable  # A generator to the data and the truth.
    is_found: Callable  # (result, data, truth) to whether the truth is recovered, up to the model's symmetry.
    goal: int = 19  # Of 20 seeds.

    def recovers(self, name, seed):
        data, truth = self.make(np.random.default_rng(seed))
        result = po.solve(EXAMPLES / "nonconvex" / f"{name}.opt", data, seed=seed)
        return result.status in ("optimal", "locally_optimal", "feasible") and bool(self.is_found(result, data, truth))
