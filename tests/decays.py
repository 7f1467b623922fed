"""The fit that the tests of `newton` share."""

import numpy as np

import plainopt as po

DECAY = "param t; param y; var a start 1; var k start 0.1; minimize sum_squares(a * exp(-k * t) - y)"


def solved(text, data=None, **options):
    return po.parse(text).solve(data, **options)


def decay(count, noise=0.05):
    t = np.linspace(0, 6, count)
    return {"t": t, "y": 2.5 * np.exp(-0.7 * t) + noise * np.random.default_rng(0).normal(size=count)}
