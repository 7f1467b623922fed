"""Problems from Hock and Schittkowski, Test Examples for Nonlinear Programming Codes (1981), by their numbers.

Each is written twice, in .opt and in Python, so that neither the answer nor its check rests on the other's reading.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import exp, inf, log, sin, sqrt
from scipy.optimize import Bounds, minimize

ACCURACY = 1e-6


def unconstrained(*x):
    return []


@dataclass
class Problem:
    """Minimise `objective` where every entry of `zero` is 0 and none of `nonnegative` is below it."""

    start: list
    optimum: float
    goal: str
    constraints: str
    objective: Callable
    zero: Callable = unconstrained
    nonnegative: Callable = unconstrained
    lower: float | list = -inf
    upper: float | list = inf

    @property
    def names(self):
        return [f"x{k + 1}" for k in range(len(self.start))]

    @property
    def text(self):
        lines = [
            f"var {name}{f' >= {low}' * bool(low > -inf)}{f' <= {high}' * bool(high < inf)} start {start}"
            for name, low, high, start in np.broadcast(self.names, self.lower, self.upper, self.start)
        ]
        return "\n".join([*lines, f"minimize {self.goal}", f"subject to {self.constraints}"])

    def violation(self, x):
        inequalities = np.r_[self.nonnegative(*x), x - self.lower, self.upper - x]
        return max(0, *np.abs(self.zero(*x)), *-inequalities)

    def is_solved_at(self, x):
        allowed = self.optimum + ACCURACY * (abs(self.optimum) or 1)
        return self.violation(x) <= ACCURACY * max(1, np.abs(x).max()) and self.objective(*x) <= allowed

    def point(self, result):
        return np.array([result[name] for name in self.names])

    def is_solved_by(self, result):
        return result.status in ("optimal", "locally_optimal") and self.is_solved_at(self.point(result))

    def slsqp(self):
        kinds = {"eq": self.zero, "ineq": self.nonnegative}
        constraints = [{"type": k, "fun": lambda x, c=c: c(*x)} for k, c in kinds.items() if c is not unconstrained]
        with np.errstate(all="ignore"):
            return minimize(
                lambda x: self.objective(*x),
                self.start,
                method="SLSQP",
                bounds=Bounds(self.lower, self.upper),
                constraints=constraints,
                options={"ftol": 1e-9, "maxiter": 1000},  # Its defaults stop short of ACCURACY.
            )


def rosenbrock(a, b):
    return 100 * (b - a**2) ** 2 + (1 - a) ** 2


SPHERE = "x1^2 + x2^2 + x3^2 + x4^2 + x5^2 == 10; x2 * x3 == 5x4 * x5; x1^3 + x2^3 == -1"


def sphere(a, b, c, d, e):
    return [a**2 + b**2 + c**2 + d**2 + e**2 - 10, b * c - 5 * d * e, a**3 + b**3 + 1]


def transformer(a, b, c, d, e, f, weights):
    first, second = a * d * (a + b + c), b * c * (a + 1.57 * b + d)
    return np.dot(weights, [first, second, first * e**2, second * f**2])


def reactor(a, b, c, d, e, f, g, h):
    return 0.4 * (a / g) ** 0.67 + 0.4 * (b / h) ** 0.67 + 10 - a - b


PROBLEMS = {
    6: Problem(
        [-1.2, 1],
        0,
        "(1 - x1)^2",
        "10(x2 - x1^2) == 0",
        lambda a, b: (1 - a) ** 2,
        zero=lambda a, b: [10 * (b - a**2)],
    ),
    7: Problem(
        [2, 2],
        -sqrt(3),
        "log(1 + x1^2) - x2",
        "(1 + x1^2)^2 + x2^2 == 4",
        lambda a, b: log(1 + a**2) - b,
        zero=lambda a, b: [(1 + a**2) ** 2 + b**2 - 4],
    ),
    10: Problem(
        [-10, 10],
        -1,
        "x1 - x2",
        "-3x1^2 + 2x1 * x2 - x2^2 + 1 >= 0",
        lambda a, b: a - b,
        nonnegative=lambda a, b: [-3 * a**2 + 2 * a * b - b**2 + 1],
    ),
    11: Problem(
        [4.9, 0.1],
        -8.498464223,
        "(x1 - 5)^2 + x2^2 - 25",
        "x2 >= x1^2",
        lambda a, b: (a - 5) ** 2 + b**2 - 25,
        nonnegative=lambda a, b: [b - a**2],
    ),
    12: Problem(
        [0, 0],
        -30,
        "0.5x1^2 + x2^2 - x1 * x2 - 7x1 - 7x2",
        "4x1^2 + x2^2 <= 25",
        lambda a, b: a**2 / 2 + b**2 - a * b - 7 * a - 7 * b,
        nonnegative=lambda a, b: [25 - 4 * a**2 - b**2],
    ),
    14: Problem(
        [2, 2],
        9 - 2.875 * sqrt(7),
        "(x1 - 2)^2 + (x2 - 1)^2",
        "line: x1 - 2x2 == -1; ellipse: x1^2 / 4 + x2^2 <= 1",
        lambda a, b: (a - 2) ** 2 + (b - 1) ** 2,
        zero=lambda a, b: [a - 2 * b + 1],
        nonnegative=lambda a, b: [1 - a**2 / 4 - b**2],
    ),
    15: Problem(
        [-2, 1],
        306.5,
        "100(x2 - x1^2)^2 + (1 - x1)^2",
        "x1 * x2 >= 1; x1 + x2^2 >= 0",
        rosenbrock,
        nonnegative=lambda a, b: [a * b - 1, a + b**2],
        upper=[0.5, inf],
    ),
    18: Problem(
        [2, 2],
        5,
        "0.01x1^2 + x2^2",
        "product: x1 * x2 >= 25; circle: x1^2 + x2^2 >= 25",
        lambda a, b: a**2 / 100 + b**2,
        nonnegative=lambda a, b: [a * b - 25, a**2 + b**2 - 25],
        lower=[2, 0],
        upper=50,
    ),
    19: Problem(
        [20.1, 5.84],
        -6961.81381,
        "(x1 - 10)^3 + (x2 - 20)^3",
        "(x1 - 5)^2 + (x2 - 5)^2 >= 100; (x2 - 5)^2 + (x1 - 6)^2 <= 82.81",
        lambda a, b: (a - 10) ** 3 + (b - 20) ** 3,
        nonnegative=lambda a, b: [(a - 5) ** 2 + (b - 5) ** 2 - 100, 82.81 - (b - 5) ** 2 - (a - 6) ** 2],
        lower=[13, 0],
        upper=100,
    ),
    20: Problem(
        [-2, 1],
        81.5 - 25 * sqrt(3),
        "100(x2 - x1^2)^2 + (1 - x1)^2",
        "x1 + x2^2 >= 0; x1^2 + x2 >= 0; x1^2 + x2^2 >= 1",
        rosenbrock,
        nonnegative=lambda a, b: [a + b**2, a**2 + b, a**2 + b**2 - 1],
        lower=[-0.5, -inf],
        upper=[0.5, inf],
    ),
    22: Problem(
        [2, 2],
        1,
        "(x1 - 2)^2 + (x2 - 1)^2",
        "x1 + x2 <= 2; x2 >= x1^2",
        lambda a, b: (a - 2) ** 2 + (b - 1) ** 2,
        nonnegative=lambda a, b: [2 - a - b, b - a**2],
    ),
    23: Problem(
        [3, 1],
        2,
        "x1^2 + x2^2",
        "x1 + x2 >= 1; x1^2 + x2^2 >= 1; 9x1^2 + x2^2 >= 9; x1^2 >= x2; x2^2 >= x1",
        lambda a, b: a**2 + b**2,
        nonnegative=lambda a, b: [a + b - 1, a**2 + b**2 - 1, 9 * a**2 + b**2 - 9, a**2 - b, b**2 - a],
        lower=-50,
        upper=50,
    ),
    26: Problem(
        [-2.6, 2, 2],
        0,
        "(x1 - x2)^2 + (x2 - x3)^4",
        "(1 + x2^2) * x1 + x3^4 == 3",
        lambda a, b, c: (a - b) ** 2 + (b - c) ** 4,
        zero=lambda a, b, c: [(1 + b**2) * a + c**4 - 3],
    ),
    27: Problem(
        [2, 2, 2],
        0.04,
        "0.01(x1 - 1)^2 + (x2 - x1^2)^2",
        "x1 + x3^2 + 1 == 0",
        lambda a, b, c: (a - 1) ** 2 / 100 + (b - a**2) ** 2,
        zero=lambda a, b, c: [a + c**2 + 1],
    ),
    29: Problem(
        [1, 1, 1],
        -16 * sqrt(2),
        "-x1 * x2 * x3",
        "x1^2 + 2x2^2 + 4x3^2 <= 48",
        lambda a, b, c: -a * b * c,
        nonnegative=lambda a, b, c: [48 - a**2 - 2 * b**2 - 4 * c**2],
    ),
    32: Problem(
        [0.1, 0.7, 0.2],
        1,
        "(x1 + 3x2 + x3)^2 + 4(x1 - x2)^2",
        "x1 + x2 + x3 == 1; 6x2 + 4x3 - x1^3 >= 3",
        lambda a, b, c: (a + 3 * b + c) ** 2 + 4 * (a - b) ** 2,
        zero=lambda a, b, c: [1 - a - b - c],
        nonnegative=lambda a, b, c: [6 * b + 4 * c - a**3 - 3],
        lower=0,
    ),
    33: Problem(
        [0, 0, 3],
        sqrt(2) - 6,
        "(x1 - 1) * (x1 - 2) * (x1 - 3) + x3",
        "x3^2 >= x1^2 + x2^2; x1^2 + x2^2 + x3^2 >= 4",
        lambda a, b, c: (a - 1) * (a - 2) * (a - 3) + c,
        nonnegative=lambda a, b, c: [c**2 - a**2 - b**2, a**2 + b**2 + c**2 - 4],
        lower=0,
        upper=[inf, inf, 5],
    ),
    39: Problem(
        [2, 2, 2, 2],
        -1,
        "-x1",
        "x2 - x1^3 - x3^2 == 0; x1^2 - x2 - x4^2 == 0",
        lambda a, b, c, d: -a,
        zero=lambda a, b, c, d: [b - a**3 - c**2, a**2 - b - d**2],
    ),
    40: Problem(
        [0.8] * 4,
        -0.25,
        "-x1 * x2 * x3 * x4",
        "x1^3 + x2^2 == 1; x1^2 * x4 == x3; x4^2 == x2",
        lambda a, b, c, d: -a * b * c * d,
        zero=lambda a, b, c, d: [a**3 + b**2 - 1, a**2 * d - c, d**2 - b],
    ),
    42: Problem(
        [1, 1, 1, 1],
        28 - 10 * sqrt(2),
        "(x1 - 1)^2 + (x2 - 2)^2 + (x3 - 3)^2 + (x4 - 4)^2",
        "fixed: x1 == 2; circle: x3^2 + x4^2 == 2",
        lambda a, b, c, d: (a - 1) ** 2 + (b - 2) ** 2 + (c - 3) ** 2 + (d - 4) ** 2,
        zero=lambda a, b, c, d: [a - 2, c**2 + d**2 - 2],
    ),
    43: Problem(
        [0, 0, 0, 0],
        -44,
        "x1^2 + x2^2 + 2x3^2 + x4^2 - 5x1 - 5x2 - 21x3 + 7x4",
        "first: x1^2 + x2^2 + x3^2 + x4^2 + x1 - x2 + x3 - x4 <= 8; second: x1^2 + 2x2^2 + x3^2 + 2x4^2 - x1 - x4"
        " <= 10; third: 2x1^2 + x2^2 + x3^2 + 2x1 - x2 - x4 <= 5",
        lambda a, b, c, d: a**2 + b**2 + 2 * c**2 + d**2 - 5 * a - 5 * b - 21 * c + 7 * d,
        nonnegative=lambda a, b, c, d: [
            8 - a**2 - b**2 - c**2 - d**2 - a + b - c + d,
            10 - a**2 - 2 * b**2 - c**2 - 2 * d**2 + a + d,
            5 - 2 * a**2 - b**2 - c**2 - 2 * a + b + d,
        ],
    ),
    46: Problem(
        [0.5**0.5, 1.75, 0.5, 2, 2],
        0,
        "(x1 - x2)^2 + (x3 - 1)^2 + (x4 - 1)^4 + (x5 - 1)^6",
        "x1^2 * x4 + sin(x4 - x5) == 1; x2 + x3^4 * x4^2 == 2",
        lambda a, b, c, d, e: (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
        zero=lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 1, b + c**4 * d**2 - 2],
    ),
    47: Problem(
        [2, 2**0.5, -1, 2 - 2**0.5, 0.5],
        0,
        "(x1 - x2)^2 + (x2 - x3)^3 + (x3 - x4)^4 + (x4 - x5)^4",
        "x1 + x2^2 + x3^3 == 3; x2 - x3^2 + x4 == 1; x1 * x5 == 1",
        lambda a, b, c, d, e: (a - b) ** 2 + (b - c) ** 3 + (c - d) ** 4 + (d - e) ** 4,
        zero=lambda a, b, c, d, e: [a + b**2 + c**3 - 3, b - c**2 + d - 1, a * e - 1],
    ),
    56: Problem(
        [1, 1, 1, 0.50973968, 0.50973968, 0.50973968, 0.98511078],
        -3.456,
        "-x1 * x2 * x3",
        "x1 == 4.2 sin(x4)^2; x2 == 4.2 sin(x5)^2; x3 == 4.2 sin(x6)^2; x1 + 2x2 + 2x3 == 7.2 sin(x7)^2",
        lambda a, b, c, d, e, f, g: -a * b * c,
        zero=lambda a, b, c, d, e, f, g: [
            a - 4.2 * sin(d) ** 2,
            b - 4.2 * sin(e) ** 2,
            c - 4.2 * sin(f) ** 2,
            a + 2 * b + 2 * c - 7.2 * sin(g) ** 2,
        ],
    ),
    60: Problem(
        [2, 2, 2],
        0.03256820025,
        "(x1 - 1)^2 + (x1 - x2)^2 + (x2 - x3)^4",
        "x1 * (1 + x2^2) + x3^4 == 4 + 3 sqrt(2)",
        lambda a, b, c: (a - 1) ** 2 + (a - b) ** 2 + (b - c) ** 4,
        zero=lambda a, b, c: [a * (1 + b**2) + c**4 - 4 - 3 * sqrt(2)],
        lower=-10,
        upper=10,
    ),
    63: Problem(
        [2, 2, 2],
        961.7151721,
        "1000 - x1^2 - 2x2^2 - x3^2 - x1 * x2 - x1 * x3",
        "8x1 + 14x2 + 7x3 == 56; x1^2 + x2^2 + x3^2 == 25",
        lambda a, b, c: 1000 - a**2 - 2 * b**2 - c**2 - a * b - a * c,
        zero=lambda a, b, c: [8 * a + 14 * b + 7 * c - 56, a**2 + b**2 + c**2 - 25],
        lower=0,
    ),
    64: Problem(
        [1, 1, 1],
        6299.842428,
        "5x1 + 50000 / x1 + 20x2 + 72000 / x2 + 10x3 + 144000 / x3",
        "4 / x1 + 32 / x2 + 120 / x3 <= 1",
        lambda a, b, c: 5 * a + 50000 / a + 20 * b + 72000 / b + 10 * c + 144000 / c,
        nonnegative=lambda a, b, c: [1 - 4 / a - 32 / b - 120 / c],
        lower=1e-5,
    ),
    65: Problem(
        [-5, 5, 0],
        0.9535288567,
        "(x1 - x2)^2 + (x1 + x2 - 10)^2 / 9 + (x3 - 5)^2",
        "x1^2 + x2^2 + x3^2 <= 48",
        lambda a, b, c: (a - b) ** 2 + (a + b - 10) ** 2 / 9 + (c - 5) ** 2,
        nonnegative=lambda a, b, c: [48 - a**2 - b**2 - c**2],
        lower=[-4.5, -4.5, -5],
        upper=[4.5, 4.5, 5],
    ),
    66: Problem(
        [0, 1.05, 2.9],
        0.5181632741,
        "0.2x3 - 0.8x1",
        "x2 >= exp(x1); x3 >= exp(x2)",
        lambda a, b, c: 0.2 * c - 0.8 * a,
        nonnegative=lambda a, b, c: [b - exp(a), c - exp(b)],
        lower=0,
        upper=[100, 100, 10],
    ),
    71: Problem(
        [1, 5, 5, 1],
        17.0140173,
        "x1 * x4 * (x1 + x2 + x3) + x3",
        "sphere: x1^2 + x2^2 + x3^2 + x4^2 == 40; product: x1 * x2 * x3 * x4 >= 25",
        lambda a, b, c, d: a * d * (a + b + c) + c,
        zero=lambda a, b, c, d: [a**2 + b**2 + c**2 + d**2 - 40],
        nonnegative=lambda a, b, c, d: [a * b * c * d - 25],
        lower=1,
        upper=5,
    ),
    73: Problem(
        [1, 1, 1, 1],
        29.894378,
        "24.55x1 + 26.75x2 + 39x3 + 40.5x4",
        "x1 + x2 + x3 + x4 == 1; 2.3x1 + 5.6x2 + 11.1x3 + 1.3x4 >= 5; 12x1 + 11.9x2 + 41.8x3 + 52.1x4 - 1.645 "
        "sqrt(0.28x1^2 + 0.19x2^2 + 20.5x3^2 + 0.62x4^2) >= 21",
        lambda a, b, c, d: 24.55 * a + 26.75 * b + 39 * c + 40.5 * d,
        zero=lambda a, b, c, d: [a + b + c + d - 1],
        nonnegative=lambda a, b, c, d: [
            2.3 * a + 5.6 * b + 11.1 * c + 1.3 * d - 5,
            12 * a
            + 11.9 * b
            + 41.8 * c
            + 52.1 * d
            - 21
            - 1.645 * sqrt(0.28 * a**2 + 0.19 * b**2 + 20.5 * c**2 + 0.62 * d**2),
        ],
        lower=0,
    ),
    74: Problem(
        [0, 0, 0, 0],
        5126.4981,
        "3x1 + 1e-6 * x1^3 + 2x2 + (2e-6 / 3) * x2^3",
        "-0.55 <= x4 - x3 <= 0.55; 1000 sin(-x3 - 0.25) + 1000 sin(-x4 - 0.25) + 894.8 == x1; 1000 sin(x3 - 0.25)"
        " + 1000 sin(x3 - x4 - 0.25) + 894.8 == x2; 1000 sin(x4 - 0.25) + 1000 sin(x4 - x3 - 0.25) + 1294.8 == 0",
        lambda a, b, c, d: 3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3,
        zero=lambda a, b, c, d: [
            1000 * (sin(-c - 0.25) + sin(-d - 0.25)) + 894.8 - a,
            1000 * (sin(c - 0.25) + sin(c - d - 0.25)) + 894.8 - b,
            1000 * (sin(d - 0.25) + sin(d - c - 0.25)) + 1294.8,
        ],
        nonnegative=lambda a, b, c, d: [d - c + 0.55, c - d + 0.55],
        lower=[0, 0, -0.55, -0.55],
        upper=[1200, 1200, 0.55, 0.55],
    ),
    77: Problem(
        [2] * 5,
        0.24150513,
        "(x1 - 1)^2 + (x1 - x2)^2 + (x3 - 1)^2 + (x4 - 1)^4 + (x5 - 1)^6",
        "x1^2 * x4 + sin(x4 - x5) == 2 sqrt(2); x2 + x3^4 * x4^2 == 8 + sqrt(2)",
        lambda a, b, c, d, e: (a - 1) ** 2 + (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
        zero=lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 2 * sqrt(2), b + c**4 * d**2 - 8 - sqrt(2)],
    ),
    78: Problem(
        [-2, 1.5, 2, -1, -1],
        -2.91970041,
        "x1 * x2 * x3 * x4 * x5",
        SPHERE,
        lambda a, b, c, d, e: a * b * c * d * e,
        zero=sphere,
    ),
    79: Problem(
        [2] * 5,
        0.0787768209,
        "(x1 - 1)^2 + (x1 - x2)^2 + (x2 - x3)^2 + (x3 - x4)^4 + (x4 - x5)^4",
        "x1 + x2^2 + x3^3 == 2 + 3 sqrt(2); x2 - x3^2 + x4 == 2 sqrt(2) - 2; x1 * x5 == 2",
        lambda a, b, c, d, e: (a - 1) ** 2 + (a - b) ** 2 + (b - c) ** 2 + (c - d) ** 4 + (d - e) ** 4,
        zero=lambda a, b, c, d, e: [a + b**2 + c**3 - 2 - 3 * sqrt(2), b - c**2 + d + 2 - 2 * sqrt(2), a * e - 2],
    ),
    80: Problem(
        [-2, 2, 2, -1, -1],
        0.0539498478,
        "exp(x1 * x2 * x3 * x4 * x5)",
        SPHERE,
        lambda a, b, c, d, e: exp(a * b * c * d * e),
        zero=sphere,
        lower=[-2.3, -2.3, -3.2, -3.2, -3.2],
        upper=[2.3, 2.3, 3.2, 3.2, 3.2],
    ),
    81: Problem(
        [-2, 2, 2, -1, -1],
        0.0539498478,
        "exp(x1 * x2 * x3 * x4 * x5) - 0.5(x1^3 + x2^3 + 1)^2",
        SPHERE,
        lambda a, b, c, d, e: exp(a * b * c * d * e) - (a**3 + b**3 + 1) ** 2 / 2,
        zero=sphere,
        lower=[-2.3, -2.3, -3.2, -3.2, -3.2],
        upper=[2.3, 2.3, 3.2, 3.2, 3.2],
    ),
    93: Problem(
        [5.54, 4.4, 12.02, 11.82, 0.702, 0.852],
        135.075961,
        "(0.0204 + 0.0607x5^2) * x1 * x4 * (x1 + x2 + x3) + (0.0187 + 0.0437x6^2) * x2 * x3 * (x1 + 1.57x2 + x4)",
        "0.001x1 * x2 * x3 * x4 * x5 * x6 >= 2.07; 0.00062x1 * x4 * x5^2 * (x1 + x2 + x3) + 0.00058x2 * x3 * x6^2"
        " * (x1 + 1.57x2 + x4) <= 1",
        lambda a, b, c, d, e, f: transformer(a, b, c, d, e, f, [0.0204, 0.0187, 0.0607, 0.0437]),
        nonnegative=lambda a, b, c, d, e, f: [
            a * b * c * d * e * f / 1000 - 2.07,
            1 - transformer(a, b, c, d, e, f, [0, 0, 0.00062, 0.00058]),
        ],
        lower=0,
    ),
    100: Problem(
        [1, 2, 0, 4, 0, 1, 1],
        680.6300573,
        "(x1 - 10)^2 + 5(x2 - 12)^2 + x3^4 + 3(x4 - 11)^2 + 10x5^6 + 7x6^2 + x7^4 - 4x6 * x7 - 10x6 - 8x7",
        "2x1^2 + 3x2^4 + x3 + 4x4^2 + 5x5 <= 127; 7x1 + 3x2 + 10x3^2 + x4 - x5 <= 282; 23x1 + x2^2 + 6x6^2 - 8x7 "
        "<= 196; 4x1^2 + x2^2 - 3x1 * x2 + 2x3^2 + 5x6 - 11x7 <= 0",
        lambda a, b, c, d, e, f, g: (
            (a - 10) ** 2
            + 5 * (b - 12) ** 2
            + c**4
            + 3 * (d - 11) ** 2
            + 10 * e**6
            + 7 * f**2
            + g**4
            - 4 * f * g
            - 10 * f
            - 8 * g
        ),
        nonnegative=lambda a, b, c, d, e, f, g: [
            127 - 2 * a**2 - 3 * b**4 - c - 4 * d**2 - 5 * e,
            282 - 7 * a - 3 * b - 10 * c**2 - d + e,
            196 - 23 * a - b**2 - 6 * f**2 + 8 * g,
            -4 * a**2 - b**2 + 3 * a * b - 2 * c**2 - 5 * f + 11 * g,
        ],
    ),
    104: Problem(
        [6, 3, 0.4, 0.2, 6, 6, 1, 0.5],
        3.9511634396,
        "0.4x1^0.67 * x7^-0.67 + 0.4x2^0.67 * x8^-0.67 + 10 - x1 - x2",
        "0.0588x5 * x7 + 0.1x1 <= 1; 0.0588x6 * x8 + 0.1x1 + 0.1x2 <= 1; 4x3 / x5 + 2x3^-0.71 / x5 + "
        "0.0588x3^-1.3 * x7 <= 1; 4x4 / x6 + 2x4^-0.71 / x6 + 0.0588x4^-1.3 * x8 <= 1; 1 <= 0.4x1^0.67 * x7^-0.67"
        " + 0.4x2^0.67 * x8^-0.67 + 10 - x1 - x2 <= 4.2",
        reactor,
        nonnegative=lambda a, b, c, d, e, f, g, h: [
            1 - 0.0588 * e * g - 0.1 * a,
            1 - 0.0588 * f * h - 0.1 * a - 0.1 * b,
            1 - 4 * c / e - 2 / (c**0.71 * e) - 0.0588 * g / c**1.3,
            1 - 4 * d / f - 2 / (d**0.71 * f) - 0.0588 * h / d**1.3,
            reactor(a, b, c, d, e, f, g, h) - 1,
            4.2 - reactor(a, b, c, d, e, f, g, h),
        ],
        lower=0.1,
        upper=10,
    ),
    106: Problem(
        [5000, 5000, 5000, 200, 350, 150, 225, 425],
        7049.330923,
        "x1 + x2 + x3",
        "0.0025(x4 + x6) <= 1; 0.0025(x5 + x7 - x4) <= 1; 0.01(x8 - x5) <= 1; x1 * x6 - 833.33252x4 - 100x1 + "
        "83333.333 >= 0; x2 * x7 - 1250x5 - x2 * x4 + 1250x4 >= 0; x3 * x8 - 1250000 - x3 * x5 + 2500x5 >= 0",
        lambda a, b, c, d, e, f, g, h: a + b + c,
        nonnegative=lambda a, b, c, d, e, f, g, h: [
            1 - (d + f) / 400,
            1 - (e + g - d) / 400,
            1 - (h - e) / 100,
            a * f - 833.33252 * d - 100 * a + 83333.333,
            b * g - 1250 * e - b * d + 1250 * d,
            c * h - 1250000 - c * e + 2500 * e,
        ],
        lower=[100, 1000, 1000, 10, 10, 10, 10, 10],
        upper=[10000] * 3 + [1000] * 5,
    ),
    108: Problem(
        [1] * 9,
        -sqrt(3) / 2,
        "-0.5(x1 * x4 - x2 * x3 + x3 * x9 - x5 * x9 + x5 * x8 - x6 * x7)",
        "x3^2 + x4^2 <= 1; x9^2 <= 1; x5^2 + x6^2 <= 1; x1^2 + (x2 - x9)^2 <= 1; (x1 - x5)^2 + (x2 - x6)^2 <= 1; "
        "(x1 - x7)^2 + (x2 - x8)^2 <= 1; (x3 - x5)^2 + (x4 - x6)^2 <= 1; (x3 - x7)^2 + (x4 - x8)^2 <= 1; x7^2 + "
        "(x8 - x9)^2 <= 1; x1 * x4 >= x2 * x3; x3 * x9 >= 0; x5 * x9 <= 0; x5 * x8 >= x6 * x7",
        lambda a, b, c, d, e, f, g, h, i: -(a * d - b * c + c * i - e * i + e * h - f * g) / 2,
        nonnegative=lambda a, b, c, d, e, f, g, h, i: [
            1 - c**2 - d**2,
            1 - i**2,
            1 - e**2 - f**2,
            1 - a**2 - (b - i) ** 2,
            *(1 - (p - r) ** 2 - (q - s) ** 2 for p, q in [(a, b), (c, d)] for r, s in [(e, f), (g, h)]),
            1 - g**2 - (h - i) ** 2,
            a * d - b * c,
            c * i,
            -e * i,
            e * h - f * g,
        ],
        lower=[-inf] * 8 + [0],
    ),
    113: Problem(
        [2, 3, 5, 5, 1, 2, 7, 3, 6, 10],
        24.3062091,
        "x1^2 + x2^2 + x1 * x2 - 14x1 - 16x2 + (x3 - 10)^2 + 4(x4 - 5)^2 + (x5 - 3)^2 + 2(x6 - 1)^2 + 5x7^2 + "
        "7(x8 - 11)^2 + 2(x9 - 10)^2 + (x10 - 7)^2 + 45",
        "4x1 + 5x2 - 3x7 + 9x8 <= 105; 10x1 - 8x2 - 17x7 + 2x8 <= 0; 8x1 - 2x2 - 5x9 + 2x10 >= -12; 3(x1 - 2)^2 +"
        " 4(x2 - 3)^2 + 2x3^2 - 7x4 <= 120; 5x1^2 + 8x2 + (x3 - 6)^2 - 2x4 <= 40; 0.5(x1 - 8)^2 + 2(x2 - 4)^2 + "
        "3x5^2 - x6 <= 30; x1^2 + 2(x2 - 2)^2 - 2x1 * x2 + 14x5 - 6x6 <= 0; 3x1 - 6x2 - 12(x9 - 8)^2 + 7x10 >= 0",
        lambda a, b, c, d, e, f, g, h, i, j: (
            a**2
            + b**2
            + a * b
            - 14 * a
            - 16 * b
            + 45
            + np.dot([1, 4, 1, 2, 5, 7, 2, 1], np.square([c - 10, d - 5, e - 3, f - 1, g, h - 11, i - 10, j - 7]))
        ),
        nonnegative=lambda a, b, c, d, e, f, g, h, i, j: [
            105 - 4 * a - 5 * b + 3 * g - 9 * h,
            -10 * a + 8 * b + 17 * g - 2 * h,
            8 * a - 2 * b - 5 * i + 2 * j + 12,
            -3 * (a - 2) ** 2 - 4 * (b - 3) ** 2 - 2 * c**2 + 7 * d + 120,
            -5 * a**2 - 8 * b - (c - 6) ** 2 + 2 * d + 40,
            -0.5 * (a - 8) ** 2 - 2 * (b - 4) ** 2 - 3 * e**2 + f + 30,
            -(a**2) - 2 * (b - 2) ** 2 + 2 * a * b - 14 * e + 6 * f,
            3 * a - 6 * b - 12 * (i - 8) ** 2 + 7 * j,
        ],
    ),
}
