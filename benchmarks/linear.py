"""Linear programs from labelled tables.

The peers' libraries are imported where they are used, so that the other rows run without them.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

import plainopt as po
from benchmarks.harness import DEFAULT, EXAMPLES, Contender, Row, solved
from plainopt.backends.highs.program import Solver, linear_program
from plainopt.backends.numerics.job import Job
from plainopt.dsl.core.values import Values

TRANSPORT = (EXAMPLES / "planning" / "transport.opt").read_text(encoding="utf-8")
ROUTES_PER_SHOP = SHOPS_PER_PLANT = 10


def make_network(rng, scale, routes=200_000):
    """The tables, and the same problem as a matrix: `least` <= `A` @ ship <= `most`."""
    import pandas as pd

    m = max(2 * ROUTES_PER_SHOP, int(routes * scale) // (ROUTES_PER_SHOP * SHOPS_PER_PLANT))
    n = m * SHOPS_PER_PLANT
    shop = np.repeat(np.arange(n), ROUTES_PER_SHOP)
    strides = rng.integers(1, m // ROUTES_PER_SHOP + 1, (n, ROUTES_PER_SHOP))  # Less than a lap, so no route repeats.
    plant = (shop + strides.cumsum(axis=1).ravel()) % m
    demand, cost = rng.integers(10, 100, n).astype(float), rng.uniform(1, 20, len(shop)).round(2)
    capacity = np.ceil(np.bincount(plant, demand[shop] / ROUTES_PER_SHOP, m) * rng.uniform(1.2, 2, m))
    plants, shops = (np.array([f"{kind} {k}" for k in range(count)]) for kind, count in (("plant", m), ("shop", n)))
    entries = np.ones(2 * len(cost)), np.c_[plant, m + shop].ravel(), 2 * np.arange(len(cost) + 1)
    return {
        "tables": {
            "plants": pd.DataFrame({"plant": plants, "capacity": capacity}),
            "shops": pd.DataFrame({"shop": shops, "demand": demand}),
            "routes": pd.DataFrame({"plant": plants[plant], "shop": shops[shop], "cost": cost}),
        },
        "cost": cost,
        "A": sparse.csc_array(entries, (m + n, len(cost))),
        "least": np.r_[np.full(m, -np.inf), demand],
        "most": np.r_[capacity, np.full(n, np.inf)],
    }


def make_shuffled(rng, scale):
    """The routes in no order, which is the worst case for matching their labels."""
    data = make_network(rng, scale, routes=1_000_000)
    order = rng.permutation(len(data["cost"]))
    data["tables"]["routes"] = data["tables"]["routes"].iloc[order].reset_index(drop=True)
    return data | {"cost": data["cost"][order], "A": data["A"][:, order]}


def cost_if_feasible(data, ship):
    totals = data["A"] @ ship
    violation = max(-ship.min(), (data["least"] - totals).max(), (totals - data["most"]).max())
    return data["cost"] @ ship if violation <= 1e-6 else np.inf


def solve_tables(data, tolerance):
    return solved(po.parse(TRANSPORT), data["tables"])["ship"]


def ready_made(data, tolerance):
    import highspy

    A, n, highs = data["A"], len(data["cost"]), highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.passModel(
        n, A.shape[0], A.nnz, int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), 0.0,
        data["cost"], np.zeros(n), np.full(n, np.inf), data["least"], data["most"],
        A.indptr, A.indices, A.data, np.zeros(n, np.int32),
    )  # fmt: skip
    highs.run()
    return np.array(highs.getSolution().col_value)


def with_pulp(data, tolerance):
    import pulp

    plants, shops, routes = data["tables"].values()
    problem = pulp.LpProblem()
    ship = [problem.add_variable(f"ship{k}", 0) for k in range(len(routes))]
    problem += pulp.LpAffineExpression(zip(ship, routes.cost.tolist()))
    terms = defaultdict(list)
    for x, plant, shop in zip(ship, routes.plant.tolist(), routes.shop.tolist()):
        terms[plant].append((x, 1))
        terms[shop].append((x, 1))
    for plant, capacity in plants.itertuples(index=False):
        problem += pulp.LpAffineExpression(terms[plant]) <= capacity
    for shop, demand in shops.itertuples(index=False):
        problem += pulp.LpAffineExpression(terms[shop]) >= demand
    problem.solve(pulp.HiGHS(msg=False))
    return np.array([x.varValue for x in ship])


def build_tables(data, tolerance):
    model = po.parse(TRANSPORT)
    values = Values(model.inputs(data["tables"]))
    plan, options = model.planned(values, {})
    return Solver(linear_program(Job(plan.structure, values, options))).highs


def build_with_linopy(data, tolerance):
    import linopy

    plants, shops, routes = data["tables"].values()
    routes, model = routes.rename_axis("route"), linopy.Model()
    ship = model.add_variables(lower=0, coords=[routes.index], name="ship")
    # Grouping sorts the labels, and the limits have to be in the same order.
    capacity, demand = plants.set_index("plant").capacity.sort_index(), shops.set_index("shop").demand.sort_index()
    model.add_constraints(ship.groupby(routes.plant).sum() <= capacity, name="supply")
    model.add_constraints(ship.groupby(routes.shop).sum() >= demand, name="demand")
    model.add_objective((ship * routes.cost).sum())
    return model.to_highspy(set_names=False)


def mismatch(data, highs):
    """How far HiGHS's copy is from the matrix, in figures that the order and the signs of its rows do not change."""

    def summary(A, cost, least, most):
        limits = np.abs(np.where(np.isfinite(most), most, least))
        return np.array([*A.shape, A.nnz, limits @ abs(A) @ cost])

    highs.ensureColwise()
    lp = highs.getLp()
    A = sparse.csc_array((lp.a_matrix_.value_, lp.a_matrix_.index_, lp.a_matrix_.start_), (lp.num_row_, lp.num_col_))
    expected = summary(data["A"], data["cost"], data["least"], data["most"])
    return np.abs(summary(A, lp.col_cost_, lp.row_lower_, lp.row_upper_) / expected - 1).max()


ROWS = {
    "transport": Row(
        make_network,
        cost_if_feasible,
        Contender("plainopt", solve_tables, ladder=DEFAULT),
        [
            Contender("HiGHS on a matrix", ready_made, 0.75, DEFAULT),
            Contender("PuLP with HiGHS", with_pulp, 5, DEFAULT),
        ],
    ),
    "routes": Row(
        partial(make_network, routes=1_000_000),
        mismatch,
        Contender("plainopt, no solve", build_tables, ladder=DEFAULT),
        [Contender("linopy, no solve", build_with_linopy, 2, DEFAULT)],
        best=0,
        megabytes=400,
    ),
}
ROWS["routes_shuffled"] = replace(ROWS["routes"], make=make_shuffled)
