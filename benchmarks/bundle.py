"""Ladybug, from Agarwal and others, Bundle Adjustment in the Large (2010). It has one size and no seed.

The data are not part of the project: PLAINOPT_REFERENCE names the folder that holds bal/problem-49-7776-pre.txt.
"""

import os
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

import plainopt as po
from benchmarks.harness import DEFAULT, EXAMPLES, Contender, Row, end_to_end

REFERENCE = os.environ.get("PLAINOPT_REFERENCE")
MODEL = (EXAMPLES / "smooth" / "bundle_adjustment.opt").read_text(encoding="utf-8")
BEST = 13_344.24
COOKBOOK = 13_409  # Where the SciPy Cookbook's run stops. It needs far longer to get near BEST.


def read_scene(rng, scale):
    numbers = np.array(Path(REFERENCE, "bal", "problem-49-7776-pre.txt").read_text().split(), float)
    cameras, _, sightings = numbers[:3].astype(int)
    seen, cameras, points = np.split(numbers[3:], [4 * sightings, 4 * sightings + 9 * cameras])
    camera, point, x, y = seen.reshape(-1, 4).T
    obs = {"camera": camera.astype(int), "point": point.astype(int), "x": x, "y": y}
    return {"obs": obs, "cameras": cameras.reshape(-1, 9), "points": points.reshape(-1, 3)}


def residual(unknowns, data):
    obs, (cameras, points) = data["obs"], np.split(unknowns, [data["cameras"].size])
    c, X = cameras.reshape(-1, 9)[obs["camera"]], points.reshape(-1, 3)[obs["point"]]
    angle = np.linalg.norm(c[:, :3], axis=1, keepdims=True)
    axis, cos = c[:, :3] / angle, np.cos(angle)
    along = np.sum(axis * X, axis=1, keepdims=True) * axis
    P = cos * X + np.sin(angle) * np.cross(axis, X) + (1 - cos) * along + c[:, 3:6]
    p = -P[:, :2] / P[:, 2:]
    r2 = np.sum(p**2, axis=1)
    return (p * (c[:, 6] * (1 + c[:, 7] * r2 + c[:, 8] * r2**2))[:, None] - np.c_[obs["x"], obs["y"]]).ravel()


def cost(data, unknowns):
    return np.sum(residual(unknowns, data) ** 2) / 2


def cookbook(data, tolerance):
    """Needs SciPy 1.16, for the callback."""

    def stop(intermediate_result):
        if intermediate_result.cost <= COOKBOOK:
            raise StopIteration

    obs, start = data["obs"], np.r_[data["cameras"].ravel(), data["points"].ravel()]
    camera, point = 9 * obs["camera"][:, None], data["cameras"].size + 3 * obs["point"][:, None]
    columns = np.c_[camera + np.arange(9), point + np.arange(3)].repeat(2, axis=0)
    pattern = sparse.csr_array((np.ones(columns.size), columns.ravel(), 12 * np.arange(len(columns) + 1)))
    return least_squares(
        residual, start, jac_sparsity=pattern, x_scale="jac", max_nfev=100, args=(data,), callback=stop
    ).x


def first_iterations(data, count):
    """The default run, cut short. With no count it goes on to the end."""
    return end_to_end(po.parse(MODEL).solve(data, max_iterations=count).variables.values())


LADYBUG = Row(
    read_scene,
    cost,
    Contender("plainopt, until within 0.1%", first_iterations, ladder=range(1, 50)),
    [Contender("least_squares with a pattern", cookbook, 5, DEFAULT, accuracy=COOKBOOK / BEST - 1)],
    accuracy=1e-3,
    best=BEST,
    megabytes=1000,
    once=True,
)
ROWS = {"ladybug": LADYBUG} if REFERENCE else {}
