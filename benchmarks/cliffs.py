"""What a harmless change to a model costs: `python -m benchmarks.cliffs [NAME…] [--seed N]`.

Each variant is timed in a process of its own, from its text and arrays to the answer at the default options. A cliff is
one that keeps the class and the method of its base, and takes more than three times as long.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

import plainopt as po
from benchmarks.harness import SOLVED, engines, preloaded, print_row, scaled, within

CLIFF = 3
FACTOR = 1000  # Of a scaled objective.
BASE, THIN, SCALED = "base", "a tenth filled", "a scaled objective"


@dataclass(frozen=True)
class Variant:
    """A model in parts, or with `build` one that is made in Python."""

    data: dict
    variable: str
    cost: str
    rest: str = ""  # The constraints.
    more: str = ""  # Further variables.
    build: Callable | None = None  # (model, **data).
    twin: str | None = None  # The variant that has the same solution.

    def __call__(self):
        if self.build:
            self.build(model := po.Model(), **self.data)
            return model.solve()
        params = "".join(f"param {name}\n" for name in self.data)
        text = f"{params}var {self.variable}\n{self.more}\nminimize {self.cost}\n{self.rest}"
        return po.parse(text).solve(self.data)

    def given(self, twin=None, **data):
        return replace(self, data=self.data | data, twin=twin)


class Answer(NamedTuple):
    objective: float
    status: str
    kind: str
    method: str


def common(base):
    """The changes that suit any model. Its data are whole numbers, so that no change of type rounds them."""

    def converted(convert):
        return base.given(BASE, **{name: convert(value) for name, value in base.data.items() if np.ndim(value)})

    variants = {
        BASE: base,
        "a bound that does not bind": replace(base, variable=f"{base.variable} <= 1e4", twin=BASE),
        SCALED: replace(base, cost=f"{FACTOR} * ({base.cost})", twin=BASE),
        "float32": converted(np.float32),
        "integers": converted(np.int64),
    }
    if any(np.ndim(value) > 1 for value in base.data.values()):
        variants["Fortran order"] = converted(np.asfortranarray)
    if ">= 0" not in base.variable:
        variants["non-negativity"] = replace(base, variable=f"{base.variable} >= 0")
    if "mu" in base.data:
        variants["a weak penalty"] = base.given(mu=base.data["mu"] / 100)
        variants["a strong penalty"] = base.given(mu=base.data["mu"] * 5)
    return variants


@dataclass(frozen=True)
class Regression:
    loss: str  # Of the predictions {z} and the responses {b}, entry by entry.
    term: Callable  # The same in Python.
    penalty: str = ""  # The name of a function of x.
    labels: bool = False
    whole: str = "sum({loss})"  # The usual spelling of the sum.

    def data(self, rng, m, n, filled=1.0):
        A = np.round(3 * rng.normal(size=(m, n))) * (rng.random((m, n)) < filled)
        x = np.zeros(n)
        x[rng.choice(n, min(n, 10), replace=False)] = rng.normal(size=min(n, 10))
        z = rng.normal(A @ x, 3)
        b = np.where(z > 0, 1.0, -1.0) if self.labels else np.round(z + 30 * (rng.random(m) < 0.05))
        if not self.penalty:
            return {"A": A, "b": b}
        # An l1 penalty is set against the size of the gradient at 0, where a LASSO's would leave no weight.
        return {"A": A, "b": b, "mu": 0.05 * float(abs(b @ A).max()) if self.penalty == "norm1" else 1.0}

    def variant(self, data, fit=None):
        fit = fit or self.fit("A @ x")
        return Variant(data, f"x[{data['A'].shape[1]}]", f"{fit} + mu * {self.penalty}(x)" if self.penalty else fit)

    def fit(self, z):
        return self.whole.format(loss=self.loss.format(z=z, b="b"), z=z)

    def loop(self, model, A, b, mu=None):
        x = model.var("x", A.shape[1])
        fit = sum(self.term(row @ x, response) for row, response in zip(A, b))
        model.minimize(fit + mu * getattr(po, self.penalty)(x) if self.penalty else fit)

    def __call__(self, rng, scale):
        m, n = scaled(scale, 1000, 200)
        data, thin = self.data(rng, m, n), self.variant(self.data(rng, m, n, 0.1))
        base, terms = self.variant(data), self.loss.format(z="A[i, :] @ x", b="b[i]")
        weighted = self.variant(data, f"sum(w * ({self.loss.format(z='A @ x', b='b')}))")
        return common(base) | {
            "an intercept": replace(self.variant(data, self.fit("A @ x + c")), more="var c"),
            "row weights": weighted.given(w=rng.uniform(0.5, 2, m)),
            THIN: thin,
            "the same, stored sparse": thin.given(THIN, A=sparse.csr_array(thin.data["A"])),
            "wide": self.variant(self.data(rng, n, m)),
            "tall": self.variant(self.data(rng, 10 * m, max(2, n // 10))),
            "a comprehension": replace(self.variant(data, f"sum({terms} for i in range({m}))"), twin=BASE),
            "a Python loop": replace(base, build=self.loop, twin=BASE),
        }


def rof(rng, scale):
    def picture(m, n):
        blocks = rng.integers(50, 200, (m // 16 + 1, n // 16 + 1))
        B = np.round(rng.normal(np.kron(blocks, np.ones((16, 16)))[:m, :n], 15))
        return Variant({"B": B, "mu": 50.0}, f"U[{m}, {n}]", "sum_squares(U - B) + mu * tv(U)")

    def loop(model, B, mu):
        U = model.var("U", B.shape)
        model.minimize(sum(po.sum_squares(U[i, :] - row) for i, row in enumerate(B)) + mu * po.tv(U))

    (n,) = scaled(scale, 64)
    base, terms = picture(n, n), f"sum((U[i, j] - B[i, j])^2 for i in range({n}), j in range({n}))"
    return common(base) | {
        "row weights": replace(base, cost="sum(w * (U - B)^2) + mu * tv(U)").given(w=rng.uniform(0.5, 2, (n, n))),
        "wide": picture(n // 4, 4 * n),
        "tall": picture(4 * n, n // 4),
        "a comprehension": replace(base, cost=f"{terms} + mu * tv(U)", twin=BASE),
        "a Python loop": replace(base, build=loop, twin=BASE),
    }


def curve(rng, scale):
    def loop(model, t, y):
        """Over 100 batches. Nobody would wait for a Python expression for each of so many points."""
        a, k = model.var("a", start=1), model.var("k", start=1)
        batches = zip(np.array_split(t, 100), np.array_split(y, 100))
        model.minimize(sum(po.sum_squares(100 * a * po.exp(-k * times / m) - seen) for times, seen in batches))

    (m,) = scaled(scale, 100_000, least=200)
    t, r = np.arange(m, dtype=float), f"100a * exp(-k * t / {m}) - y"
    y = np.round(rng.normal(250 * np.exp(-3 * t / m), 5))
    base, term = Variant({"t": t, "y": y}, "a, k start 1", f"sum_squares({r})"), f"100a * exp(-k * t[i] / {m}) - y[i]"
    return common(base) | {
        "an intercept": replace(base, cost=f"sum_squares({r} + c)", more="var c start 0"),
        "row weights": replace(base, cost=f"sum(w * ({r})^2)").given(w=rng.uniform(0.5, 2, m)),
        "a comprehension": replace(base, cost=f"sum(({term})^2 for i in range({m}))", twin=BASE),
        "a Python loop": replace(base, build=loop, twin=BASE),
    }


def transport(rng, scale):
    def network(m, n):
        need = rng.integers(50, 150, n).astype(float)
        have = np.ceil(rng.uniform(1.1, 1.5, m) * need.sum() / m)
        data = {"C": rng.integers(1, 100, (m, n)).astype(float), "have": have, "need": need}
        return Variant(data, f"X[{m}, {n}] >= 0", "sum(C * X)", "sum(X, axis=1) <= have; sum(X, axis=0) >= need")

    def loop(model, C, have, need):
        X = model.var("X", C.shape, lower=0)
        model.minimize(sum(C[i, j] * X[i, j] for i in range(m) for j in range(n)))
        model.subject_to({i: sum(X[i, j] for j in range(n)) <= have[i] for i in range(m)})
        model.subject_to({j: sum(X[i, j] for i in range(m)) >= need[j] for j in range(n)})

    m, n = scaled(scale, 80, 120)
    base, I, J = network(m, n), f"i in range({m})", f"j in range({n})"
    limits = f"sum(X[i, j] for {J}) <= have[i] for {I}\nsum(X[i, j] for {I}) >= need[j] for {J}"
    return common(base) | {
        "a fixed cost": replace(base, cost="sum(C * X) + 100"),
        "row weights": replace(base, cost="sum(w[:, None] * C * X)").given(w=rng.uniform(0.5, 2, m)),
        "wide": network(m // 8, 8 * n),
        "tall": network(8 * m, n // 8),
        "a comprehension": replace(base, cost=f"sum(C[i, j] * X[i, j] for {I}, {J})", rest=limits, twin=BASE),
        "a Python loop": replace(base, build=loop, twin=BASE),
    }


squares = partial(Regression, "0.5 ({z} - {b})^2", lambda z, b: 0.5 * (z - b) ** 2, whole="0.5 sum_squares({z} - b)")
logistic = partial(Regression, "log(1 + exp(-{b} * ({z})))", lambda z, b: po.log(1 + po.exp(-b * z)), labels=True)
BASES = {  # Each takes a generator and a scale, and gives the variants by name, the base first.
    "lasso": squares("norm1"),
    "ridge": squares("sum_squares"),
    "logistic_l2": logistic("sum_squares"),
    "logistic_l1": logistic("norm1"),
    "huber": Regression("huber({z} - {b}, 4)", lambda z, b: po.huber(z - b, 4)),
    "svm": Regression("max(1 - {b} * ({z}), 0)", lambda z, b: po.max(1 - b * z, 0), "sum_squares", labels=True),
    "lad": Regression("abs({z} - {b})", lambda z, b: po.abs(z - b), whole="norm1({z} - b)"),
    "rof": rof,
    "curve": curve,
    "transport": transport,
}


def variants(name, seed=0, scale=1):
    """By name. Calling one solves it."""
    return BASES[name](np.random.default_rng(seed), scale)


def answer(variant):
    result = variant()
    objective = math.nan if result.objective is None else result.objective
    return Answer(objective, str(result.status), str(result.kind), str(result.method))


def prepare(name, change, seed):
    return variants(name, seed, 0)[change], partial(answer, variants(name, seed)[change])


def fault(change, mine, twin):
    if not mine.answer:
        return mine.failure or "over"
    if mine.answer.status not in SOLVED:
        return f"status {mine.answer.status}"
    if twin and twin.answer:
        expected = twin.answer.objective * (FACTOR if change == SCALED else 1)
        if not math.isclose(mine.answer.objective, expected, rel_tol=1e-5):
            return f"objective {mine.answer.objective:.7g}, not {expected:.7g}"
    return ""


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BASES)}; all by default")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds the data")
    parser.add_argument("--limit", type=float, default=5, metavar="SECONDS", help="for one run; 5 by default")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BASES]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(BASES)}")

    context, cliffs, switches, faults = preloaded("benchmarks", *engines()), [], [], []
    print_row("model", "variant", "ms", "over the base", "class", "method", "fault")
    print_row("---", "---", "--:", "--:", "---", "---", "---")
    for name in arguments.names or BASES:
        timings = {}
        for change, variant in variants(name, arguments.seed, 0).items():
            mine = timings[change] = within(arguments.limit, context, prepare, name, change, arguments.seed)
            base, found = timings[BASE], fault(change, mine, timings.get(variant.twin))
            ratio = mine.seconds / base.seconds if mine.answer and base.answer else None
            route = mine.answer[2:] if mine.answer else ("", "")
            print_row(name, change, mine, f"{ratio:.2f}×" if ratio else "", *route, found)
            if found:
                faults.append(f"{name}, {change}: {found}")
            if ratio and ratio > CLIFF:
                kept = route == base.answer[2:]
                (cliffs if kept else switches).append((ratio, f"{name}, {change}: {ratio:.1f}× ({', '.join(route)})"))
    for title, lines in (
        (f"over {CLIFF}× with the class and the method of the base", [line for _, line in sorted(cliffs)[::-1]]),
        (f"over {CLIFF}× with another class or method", [line for _, line in sorted(switches)[::-1]]),
        ("over the limit, unsolved or wrong", faults),
    ):
        print(f"\n{len(lines)} {title}.", *lines, sep="\n- ")


if __name__ == "__main__":
    main()
