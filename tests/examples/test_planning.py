"""The planning examples, against the same problems written as matrices."""

from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from examples.gallery import DATA, answer, near
from scipy.optimize import linear_sum_assignment, linprog

# pandas calls the workbook reader in a way that the reader has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells:DeprecationWarning:pandas")
plants, shops, routes = (pd.read_csv(DATA / f"{name}.csv") for name in ("plants", "shops", "routes"))


def sheets(name):
    return pd.read_excel(DATA / f"{name}.xlsx", sheet_name=None, index_col=0, engine="calamine").values()


def shipping_cost(opened):
    leaves = np.array([routes.plant == plant for plant in plants.plant], float)
    arrives = np.array([routes.shop == shop for shop in shops.shop], float)
    found = linprog(routes.cost, np.r_[leaves, -arrives], np.r_[plants.capacity * np.array(opened), -shops.demand])
    return found.fun if found.success else np.inf


def test_transport():
    result = answer("transport")
    assert [result.objective, routes.cost @ result["ship"]] == near([shipping_cost(1)] * 2)


def test_facility_location():
    cost, opened = min((plants.rent @ each + shipping_cost(each), each) for each in product([0, 1], repeat=3))
    assert [answer("facility_location").objective, *answer("facility_location")["open"]] == near([cost, *opened])


def test_diet():
    foods, needs = sheets("diet")
    truth = linprog(foods.price, -foods[needs.index].T, -needs.least, bounds=[(0, most) for most in foods.most])
    assert answer("diet")["servings"] == near(truth.x)


def test_assignment():
    hours = pd.read_csv(DATA / "hours.csv", index_col=0).to_numpy()
    result = answer("assignment")
    assert result.objective == near(hours[linear_sum_assignment(hours)].sum())
    assert result["does"] @ result["does"].T == near(np.eye(4))


def test_production_plan():
    goods, months, demand = (sheet.to_numpy() for sheet in sheets("生产计划"))
    cost, hours, storage, opening = goods.T
    made = cp.Variable(demand.shape, nonneg=True)
    stock = opening[:, None] + cp.cumsum(made - demand, axis=1)
    problem = cp.Problem(cp.Minimize(cp.sum(cost @ made + storage @ stock)), [stock >= 0, hours @ made <= months[:, 0]])
    assert answer("production_plan").objective == near(problem.solve(canon_backend="SCIPY"))
    assert answer("production_plan")["产量"] == near(made.value, 1e-3)
