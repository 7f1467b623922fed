"""examples/planning. All roads start from the same tables, which in Python are first turned into matrices."""

import numpy as np
import pandas as pd

from benchmarks.examples.data import incidence
from benchmarks.examples.entry import convex


def labels(word, count):
    return [f"{word}{number}" for number in range(count)]


def table(key, rows, columns, values):
    return pd.DataFrame({key: rows} | dict(zip(columns, values)))


def network(rng, k):
    plants, shops = labels("plant", 3 * k), labels("shop", 4 * k)
    routes = pd.MultiIndex.from_product([plants, shops], names=["plant", "shop"]).to_frame(index=False)[1:]
    return {
        "plants": table("plant", plants, ["capacity", "rent"], rng.integers([300, 700], [400, 1200], (3 * k, 2)).T),
        "shops": table("shop", shops, ["demand"], [rng.integers(120, 220, 4 * k)]),
        "routes": routes.assign(cost=rng.integers(2, 10, len(routes))).reset_index(drop=True),
    }


def staff(rng, k):
    n = 4 * k
    return {"hours": table("person", labels("person", n), labels("task", n), rng.integers(2, 12, (n, n)))}


def menu(rng, k):
    nutrients, content = labels("nutrient", 3 * k), rng.uniform(0, 100, (3 * k, 6 * k))
    columns = [rng.uniform(0.3, 2.4, 6 * k), rng.integers(2, 9, 6 * k), *content]
    return {
        "foods": table("food", labels("food", 6 * k), ["price", "most", *nutrients], columns),
        "needs": table("nutrient", nutrients, ["least"], [1.5 * content.sum(axis=1)]),
    }


def seasons(rng, k):
    goods, months = labels("货", 2 * k), labels("月", 4 * k)
    cost, hours, storage, opening = rng.integers([40, 1, 3, 10], [120, 4, 7, 30], (2 * k, 4)).T
    demand = rng.integers(40, 150, (4 * k, 2 * k))
    # The least steady supply of hours that could meet the demand without the opening stock.
    enough = np.max(np.cumsum(demand @ hours) / np.arange(1, 4 * k + 1))
    return {
        "产品表": table("产品", goods, ["成本", "工时", "仓储费", "期初库存"], [cost, hours, storage, opening]),
        "月份表": table("月份", months, ["可用工时"], [np.full(4 * k, np.ceil(enough))]),
        "需求": table("产品", goods, months, demand),
    }


@convex(staff)
def assignment(m, hours):
    cost = hours.iloc[:, 1:].to_numpy()
    does = m.var("does", cost.shape, binary=True)
    m.minimize(m.sum(m.multiply(cost, does)))
    m.subject_to(m.sum(does, axis=1) == 1, m.sum(does, axis=0) == 1)


@convex(menu)
def diet(m, foods, needs):
    servings = m.var("servings", len(foods), lower=0, upper=foods.most.to_numpy())
    m.minimize(foods.price.to_numpy() @ servings)
    m.subject_to(foods[needs.nutrient].to_numpy().T @ servings >= needs.least.to_numpy())


def shipping(m, plants, shops, routes, supply):
    ship = m.var("ship", len(routes), lower=0)
    leaves = incidence(pd.Index(plants.plant).get_indexer(routes.plant), len(plants))
    arrives = incidence(pd.Index(shops.shop).get_indexer(routes.shop), len(shops))
    m.subject_to(leaves @ ship <= supply, arrives @ ship >= shops.demand.to_numpy())
    return routes.cost.to_numpy() @ ship


@convex(network)
def facility_location(m, plants, shops, routes):
    opened = m.var("open", len(plants), binary=True)
    supply = m.multiply(plants.capacity.to_numpy(), opened)
    m.minimize(plants.rent.to_numpy() @ opened + shipping(m, plants, shops, routes, supply))


@convex(network)
def transport(m, plants, shops, routes):
    m.minimize(shipping(m, plants, shops, routes, plants.capacity.to_numpy()))


@convex(seasons)
def production_plan(m, **tables):
    goods, months, demand = (each.iloc[:, 1:].to_numpy() for each in tables.values())
    cost, hours, storage, opening = goods.T
    made, stock = m.var("made", demand.shape, lower=0), m.var("stock", demand.shape, lower=0)
    m.minimize(m.sum(cost @ made + storage @ stock))
    m.subject_to(
        stock[:, 0] == opening + made[:, 0] - demand[:, 0],
        stock[:, 1:] == stock[:, :-1] + made[:, 1:] - demand[:, 1:],
        hours @ made <= months[:, 0],
    )
