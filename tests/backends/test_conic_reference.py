"""The quadratic programs of Maros and Mészáros, and SDPLIB, with default options."""

import csv
import re

import numpy as np
import pytest
from reference import folder
from scipy import io, sparse

import plainopt as po

QUADRATIC = """
param P[n, n]; param q[n]; param r; param A[m, n]; param l[m]; param u[m]
var x[n]
minimize 0.5 x' @ P @ x + q' @ x + r
subject to l <= A @ x <= u
"""
QUADRATICS = """HS21 HS35 HS118 HS268 GENHS28 LOTSCHD QAFIRO QADLITTL QPCBLEND QSCAGR7 DUAL1 DUALC1 PRIMALC1 CVXQP1_S
CVXQP1_M AUG3DCQP CONT-050"""
SEMIDEFINITES = "truss1 truss3 truss4 control1 control2 theta1 hinf1 hinf4 qap5 infp1 infd1 mcp100"


def answer(collection, name):
    with (folder(collection) / "answers.csv").open() as file:
        return next(row for row in csv.DictReader(file) if row["name"] == name)


@pytest.mark.parametrize("name", QUADRATICS.split())
def test_maros_meszaros(name):
    file = io.loadmat(folder("maros-meszaros") / f"{name}.mat")
    data = {key: file[key].astype(float) for key in "PA"} | {key: file[key].astype(float).ravel() for key in "qlu"}
    data |= {key: np.where(np.abs(data[key]) > 1e19, np.inf * sign, data[key]) for key, sign in (("l", -1), ("u", 1))}
    result = po.parse(QUADRATIC).solve(data | {"r": float(file["r"].item())})
    assert result.status == "optimal"
    published = 0 if name == "HS268" else float(answer("maros-meszaros", name)["published"])
    assert result.objective == pytest.approx(published, rel=1e-6, abs=1e-6 * (not published))


def blocks(path):
    """The costs, and for each block the matrix whose columns are F₀, F₁, … flattened."""
    lines = [re.sub(r"[,(){}]", " ", line).split() for line in path.read_text().splitlines() if line[:1] not in '"*']
    m, sizes, costs = int(lines[0][0]), list(map(int, lines[2])), np.array(lines[3], float)
    matrices = [sparse.lil_array((size * size, m + 1)) for size in sizes]
    for *places, value in filter(None, lines[4:]):
        k, block, i, j = map(int, places)
        size = sizes[block - 1]
        matrices[block - 1][[(i - 1) * size + j - 1, (j - 1) * size + i - 1], k] = float(value)
    return costs, sizes, [matrix.tocsr() for matrix in matrices]


@pytest.mark.parametrize("name", SEMIDEFINITES.split())
def test_sdplib(name):
    costs, sizes, matrices = blocks(folder("sdplib") / f"{name}.dat-s")
    text, data = "param c[m]; var x[m]; minimize c' @ x; subject to\n", {"c": costs}
    for k, (size, matrix) in enumerate(zip(sizes, matrices)):
        text += f"param F{k}; param G{k}; reshape(F{k} @ x, {size}, {size}) >> G{k}\n"
        data |= {f"F{k}": matrix[:, 1:], f"G{k}": matrix[:, [0]].toarray().reshape(size, size)}
    result, expected = po.parse(text).solve(data), answer("sdplib", name)
    if status := {"primal infeasible": "infeasible", "dual infeasible": "unbounded"}.get(expected["status"]):
        assert result.status == status
    else:
        assert result.status in ("optimal", *["feasible"] * name.startswith("hinf"))
        assert result.objective == pytest.approx(float(expected["published"]), rel=1e-4 if "hinf" in name else 1.5e-6)
