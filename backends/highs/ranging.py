"""How far each cost and each limit can move before the optimal basis changes."""

from __future__ import annotations

import numpy as np

from plainopt.backends.highs.program import Solver
from plainopt.dsl.core.matrix import Array

MOST_WORK = 5e7  # Rows times columns and rows: ranging solves a system for each column.


def affordable(solver: Solver) -> bool:
    rows, columns = len(solver.program.most), len(solver.program.costs)
    return rows * (rows + columns) <= MOST_WORK


def ranges(solver: Solver) -> tuple[Array, Array] | None:
    """`[low, high]` of each cost, and of the change of each row's limit."""
    highs, program = solver.highs, solver.program
    if not program.values.any():  # HiGHS has no basis then. Each unknown sits on the bound that its cost favours.
        x = solver.point()
        low, high = np.where(x == program.upper, -np.inf, 0), np.where(x == program.lower, np.inf, 0)
        costs, activity, basic = np.c_[low, high], np.zeros(len(program.most)), np.ones(len(program.most), bool)
        limits = np.zeros((len(basic), 2))
    else:
        status, found = highs.getRanging()
        if status.name != "kOk" or not found.valid:
            return None
        n = len(program.costs)
        costs = np.c_[found.col_cost_dn.value_[:n], found.col_cost_up.value_[:n]] * (
            solver.worth / solver.units[:, None]
        )
        costs[program.lower == program.upper] = -np.inf, np.inf
        limits = (
            np.c_[found.row_bound_dn.value_, found.row_bound_up.value_] * solver.sizes[:, None] - program.most[:, None]
        )
        activity = np.array(highs.getSolution().row_value) * solver.sizes
        basic = np.array([status.name == "kBasic" for status in highs.getBasis().row_status])
    # A limit that does not bind can grow for ever, and shrink by its slack. HiGHS answers another question there.
    slack = np.c_[np.minimum(activity - program.most, 0), np.where(np.isfinite(program.least), 0, np.inf)]
    return costs, np.where(basic[:, None], slack, limits)
