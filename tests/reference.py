"""The public test sets, which are not part of the project. PLAINOPT_REFERENCE names their folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

GAUSS = "b1 * exp(-b2 * x) + b3 * exp(-(x - b4)^2 / b5^2) + b6 * exp(-(x - b7)^2 / b8^2)"
LANCZOS = "b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)"
CUBICS = "(b1 + b2 * x + b3 * x^2 + b4 * x^3) / (1 + b5 * x + b6 * x^2 + b7 * x^3)"
NONLINEAR = {
    "Bennett5": "b1 * (b2 + x)^(-1 / b3)",
    "BoxBOD": "b1 * (1 - exp(-b2 * x))",
    "Chwirut1": "exp(-b1 * x) / (b2 + b3 * x)",
    "Chwirut2": "exp(-b1 * x) / (b2 + b3 * x)",
    "DanWood": "b1 * x^b2",
    "ENSO": "b1 + b2 * cos(2pi * x / 12) + b3 * sin(2pi * x / 12) + b5 * cos(2pi * x / b4) + b6 * sin(2pi * x / b4)"
    " + b8 * cos(2pi * x / b7) + b9 * sin(2pi * x / b7)",
    "Eckerle4": "(b1 / b2) * exp(-0.5 ((x - b3) / b2)^2)",
    "Gauss1": GAUSS,
    "Gauss2": GAUSS,
    "Gauss3": GAUSS,
    "Hahn1": CUBICS,
    "Kirby2": "(b1 + b2 * x + b3 * x^2) / (1 + b4 * x + b5 * x^2)",
    "Lanczos1": LANCZOS,
    "Lanczos2": LANCZOS,
    "Lanczos3": LANCZOS,
    "MGH09": "b1 * (x^2 + x * b2) / (x^2 + x * b3 + b4)",
    "MGH10": "b1 * exp(b2 / (x + b3))",
    "MGH17": "b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5)",
    "Misra1a": "b1 * (1 - exp(-b2 * x))",
    "Misra1b": "b1 * (1 - (1 + b2 * x / 2)^-2)",
    "Misra1c": "b1 * (1 - (1 + 2b2 * x)^-0.5)",
    "Misra1d": "b1 * b2 * x / (1 + b2 * x)",
    "Nelson": "b1 - b2 * x[:, 0] * exp(-b3 * x[:, 1])",
    "Rat42": "b1 / (1 + exp(b2 - b3 * x))",
    "Rat43": "b1 / (1 + exp(b2 - b3 * x))^(1 / b4)",
    "Roszman1": "b1 - b2 * x - atan(b3 / (x - b4)) / pi",
    "Thurber": CUBICS,
}
LINEAR = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{k}" for k in range(1, 6))]


def folder(name):
    root = os.environ.get("PLAINOPT_REFERENCE")
    if not root or not (Path(root) / name).is_dir():
        pytest.skip(f"PLAINOPT_REFERENCE names no folder with the {name} problems")
    return Path(root) / name


class Certified(NamedTuple):
    names: list
    starts: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    x: np.ndarray
    y: np.ndarray


def certified(path):
    lines = path.read_text().splitlines()
    rows = [line.replace("=", " ").split() for line in lines[:60] if re.match(r"\s*(b\d+ *=|B\d+ +-?\d)", line)]
    table = np.array([row[1:] for row in rows], float)
    data = np.array([line.split() for line in lines[60:] if line.strip()], float)
    x = data[:, 1] if data.shape[1] == 2 else data[:, 1:]
    return Certified([row[0] for row in rows], table[:, :-2].T, table[:, -2], table[:, -1], x, data[:, 0])


def nonlinear_model(name, problem, start):
    variables = "\n".join(f"var {b} start {value!r}" for b, value in zip(problem.names, start.tolist()))
    observed = "log(y)" if name == "Nelson" else "y"
    return f"param x; param y\n{variables}\nminimize sum_squares({NONLINEAR[name]} - {observed})"


def linear_model(problem):
    if problem.x.ndim == 2:
        terms = ["B0", *(f"{b} * x[:, {k}]" for k, b in enumerate(problem.names[1:]))]
    else:
        terms = [f"{b} * x^{b[1:]}" for b in problem.names]
    return f"param x; param y; var {', '.join(problem.names)}\nminimize sum_squares({' + '.join(terms)} - y)"


def digits(found, truth, most=11):
    """How many the worst entry has right."""
    error = np.abs(np.array(found) - truth) / np.where(truth == 0, 1, np.abs(truth))
    return float(min(-np.log10(max(error.max(), 1e-99)), most)) if np.isfinite(error).all() else 0.0
