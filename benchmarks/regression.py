"""Convex regression and classification: a loss of A @ x, and a penalty on x.

A is stored as the fastest peer likes it, by columns for coordinate descent, and every contender gets that array.
scikit-learn's Lasso, celer and skglm average the loss over the rows, so their weight is ours divided by m.
"""

from functools import partial

import numpy as np
from scipy import sparse, special
from scipy.optimize import linprog
from scipy.signal import lfilter

from benchmarks.harness import DEFAULT, Contender, Row, at_scale, by_cvxpy, down_to, on_one_thread, ours, scaled
from benchmarks.smooth import lbfgs

RIDGE = """
param A[m, n]; param b[m]; param mu
var x[n]
minimize 0.5 sum_squares(A @ x - b) + mu * sum_squares(x)
"""
LASSO = """
param A[m, n]; param b[m]; param mu
var x[n]
minimize 0.5 sum_squares(A @ x - b) + mu * norm1(x)
"""
GROUP_LASSO = """
param A[m, n]; param b[m]; param g[n]; param mu
var x[n]
minimize 0.5 sum_squares(A @ x - b) + mu * group_norm(x, g)
"""
LOGISTIC_L2 = """
param A[m, n]; param b[m]; param mu
var x[n]
minimize sum(log(1 + exp(-b * (A @ x)))) + mu * sum_squares(x)
"""
LOGISTIC_L1 = """
param A[m, n]; param b[m]; param mu
var x[n]
minimize sum(log(1 + exp(-b * (A @ x)))) + mu * norm1(x)
"""
SVM = """
param A[m, n]; param b[m]; param mu
var x[n], y
minimize 0.5 sum_squares(x) + mu * sum(max(1 - b * (A @ x + y), 0))
"""
HUBER = """
param A[m, n]; param b[m]; param d
var x[n]
minimize sum(huber(A @ x - b, d))
"""
LAD = """
param A[m, n]; param b[m]
var x[n]
minimize norm1(A @ x - b)
"""
GROUP = 10  # The columns in a group.
FILLED = 10  # The entries in a column of a sparse matrix.
LASSO_SHARE, LOGISTIC_SHARE = 0.05, 0.1  # Of the least weight at which x = 0.


def correlated(rng, m, n, neighbours=0.6):
    """Columns of unit variance, each an autoregression on the one before."""
    shocks = rng.normal(size=(n, m))
    shocks[1:] *= np.sqrt(1 - neighbours**2)
    return np.asfortranarray(lfilter([1], [1, -neighbours], shocks, axis=0).T)


def response(rng, A, used=1.0, group=1, noise=0.1):
    """Of unit variance but for the noise, from weights of which only the share `used` are not zero."""
    groups = A.shape[1] // group
    chosen = rng.permutation(groups) < max(1, used * groups)
    signal = A @ (chosen.repeat(group) * rng.normal(size=A.shape[1]))
    return signal / signal.std() + rng.normal(0, noise, len(signal))


def labels(rng, A, used=1.0):
    """The classes overlap: about one label in seven is on the wrong side of the planted plane."""
    return np.sign(response(rng, A, used, noise=0.5))


def make_ridge(rng, scale):
    A = rng.normal(size=scaled(scale, 3000, 800))
    return {"A": A, "b": response(rng, A), "mu": 1.0}


def lasso_data(rng, A, used):
    b = response(rng, A, used)
    return {"A": A, "b": b, "mu": LASSO_SHARE * np.abs(b @ A).max()}


def make_lasso(rng, scale):
    return lasso_data(rng, correlated(rng, *scaled(scale, 500, 3000)), used=0.02)


def make_sparse_lasso(rng, scale, shape=(2500, 15_000)):
    m, n = scaled(scale, *shape, least=2 * FILLED)
    rows, starts = rng.integers(m, size=FILLED * n, dtype=np.int32), FILLED * np.arange(n + 1, dtype=np.int32)
    A = sparse.csc_array((rng.normal(size=len(rows)), rows, starts), (m, n))
    A.sum_duplicates()
    return lasso_data(rng, A, used=0.01)


def make_group_lasso(rng, scale):
    m, groups = scaled(scale, 500, 3000 // GROUP)
    A = correlated(rng, m, groups * GROUP)
    b = response(rng, A, used=0.04, group=GROUP)
    mu = LASSO_SHARE * group_lengths(b @ A).max() / np.sqrt(GROUP)
    return {"A": A, "b": b, "g": np.arange(groups).repeat(GROUP), "mu": mu}


def make_classes(rng, scale, shape, mu):
    A = rng.normal(size=scaled(scale, *shape))
    return {"A": A, "b": labels(rng, A), "mu": mu}


def make_logistic_l1(rng, scale):
    A = np.asfortranarray(rng.normal(size=scaled(scale, 800, 2000)))
    b = labels(rng, A, used=0.02)
    return {"A": A, "b": b, "mu": LOGISTIC_SHARE * np.abs(b @ A).max() / 2}


def make_outliers(rng, scale, columns, **settings):
    """A tenth of the responses are far off."""
    A = np.asfortranarray(rng.normal(size=(*scaled(scale, 6000, least=40), *scaled(scale, columns))))
    noise = np.where(rng.random(len(A)) < 0.1, 3, 0.1)
    return {"A": A, "b": response(rng, A, noise=noise), **settings}


def residual(data, x):
    return data["A"] @ x - data["b"]


def group_lengths(x):
    return np.linalg.norm(x.reshape(-1, GROUP), axis=1)


def half_squares(data, x):
    return np.sum(residual(data, x) ** 2) / 2


def log_loss(data, x):
    return np.logaddexp(0, -data["b"] * (data["A"] @ x)).sum()


def squares(x):
    return x @ x


def norm1(x):
    return np.abs(x).sum()


def group_norm(x):
    return np.sqrt(GROUP) * group_lengths(x).sum()


def penalised(loss, penalty, data, x):
    return loss(data, x) + data["mu"] * penalty(x)


def svm_objective(data, answer):
    x, y = answer[:-1], answer[-1]
    return x @ x / 2 + data["mu"] * np.maximum(1 - data["b"] * (data["A"] @ x + y), 0).sum()


def huber_objective(data, x):
    return special.huber(data["d"], residual(data, x)).sum()


def lad_objective(data, x):
    return norm1(residual(data, x))


def mean_weight(data):
    return data["mu"] / len(data["b"])


def fitted(estimator, data, **settings):
    """Without scikit-learn's pass over the data in search of NaN."""
    from sklearn import config_context

    with config_context(assume_finite=True, skip_parameter_validation=True):
        return estimator.fit(data["A"], data["b"], **settings)


def sklearn_ridge(solver, data, tolerance):
    from sklearn.linear_model import Ridge

    model = Ridge(2 * data["mu"], fit_intercept=False, copy_X=False, solver=solver, tol=tolerance or 0)
    return fitted(model, data).coef_


def sklearn_lasso(data, tolerance):
    from sklearn.linear_model import Lasso

    model = Lasso(mean_weight(data), fit_intercept=False, copy_X=False, tol=tolerance, max_iter=10**5)
    return fitted(model, data, check_input=False).coef_


def sklearn_logistic_l2(data, tolerance):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=1 / (2 * data["mu"]), fit_intercept=False, tol=tolerance, max_iter=10**4)
    return fitted(model, data).coef_[0]


def liblinear_logistic_l1(data, tolerance):
    from sklearn.linear_model import LogisticRegression

    settings = {"l1_ratio": 1, "solver": "liblinear", "fit_intercept": False, "random_state": 0}
    return fitted(LogisticRegression(C=1 / data["mu"], tol=tolerance, **settings), data).coef_[0]


def sklearn_svm(data, tolerance):
    from sklearn.svm import SVC

    model = fitted(SVC(kernel="linear", C=data["mu"], tol=tolerance), data)
    return np.r_[model.coef_[0], model.intercept_]


def celer_lasso(data, tolerance):
    from celer import Lasso

    return fitted(Lasso(mean_weight(data), fit_intercept=False, tol=tolerance), data).coef_


def celer_group_lasso(data, tolerance):
    from celer import GroupLasso

    return fitted(GroupLasso(GROUP, np.sqrt(GROUP) * mean_weight(data), fit_intercept=False, tol=tolerance), data).coef_


def by_skglm(solver, datafit, penalty, data, tolerance):
    """Its solvers, called directly, skip the checks and copies of its estimators."""
    return solver(tol=tolerance, fit_intercept=False).solve(data["A"], data["b"], datafit, penalty)[0]


def skglm_lasso(data, tolerance):
    from skglm import datafits, penalties, solvers

    return by_skglm(solvers.AndersonCD, datafits.Quadratic(), penalties.L1(mean_weight(data)), data, tolerance)


def skglm_logistic_l1(data, tolerance):
    from skglm import datafits, penalties, solvers

    return by_skglm(solvers.ProxNewton, datafits.Logistic(), penalties.L1(mean_weight(data)), data, tolerance)


def skglm_huber(data, tolerance):
    """With no penalty every column is used, so the working set starts with them all."""
    from skglm import datafits, penalties, solvers

    solver = partial(solvers.AndersonCD, p0=data["A"].shape[1])
    return by_skglm(solver, datafits.Huber(data["d"]), penalties.L1(0.0), data, tolerance)


def huber_gradient(x, data):
    r = residual(data, x)
    slope = np.clip(r, -data["d"], data["d"])
    return slope @ (r - slope / 2), slope @ data["A"]


def lbfgs_huber(data, tolerance):
    return lbfgs(huber_gradient, {**data, "guess": np.zeros(data["A"].shape[1])}, tolerance)


def highs_lad(data, tolerance):
    """The dual has a row for each unknown, and x is minus its multipliers."""
    A, b = data["A"], data["b"]
    settings = {"bounds": (-1, 1), "method": "highs-ipm", "options": {"presolve": False}}
    return -linprog(-b, A_eq=A.T, b_eq=np.zeros(A.shape[1]), **settings).eqlin.marginals


def cvxpy_ridge(cp, A, b, mu):
    x = cp.Variable(A.shape[1])
    return [x], cp.sum_squares(A @ x - b) / 2 + mu * cp.sum_squares(x)


def cvxpy_lasso(cp, A, b, mu):
    x = cp.Variable(A.shape[1])
    return [x], cp.sum_squares(A @ x - b) / 2 + mu * cp.norm1(x)


def cvxpy_group_lasso(cp, A, b, g, mu):
    x = cp.Variable(A.shape[1])
    lengths = cp.norm(cp.reshape(x, (-1, GROUP), order="C"), 2, axis=1)
    return [x], cp.sum_squares(A @ x - b) / 2 + mu * np.sqrt(GROUP) * cp.sum(lengths)


def cvxpy_logistic(penalty, cp, A, b, mu):
    x = cp.Variable(A.shape[1])
    return [x], cp.sum(cp.logistic(cp.multiply(-b, A @ x))) + mu * getattr(cp, penalty)(x)


def cvxpy_svm(cp, A, b, mu):
    x, y = cp.Variable(A.shape[1]), cp.Variable()
    return [x, y], cp.sum_squares(x) / 2 + mu * cp.sum(cp.pos(1 - cp.multiply(b, A @ x + y)))


def cvxpy_huber(cp, A, b, d):
    """Its huber is twice ours."""
    x = cp.Variable(A.shape[1])
    return [x], cp.sum(cp.huber(A @ x - b, d)) / 2


def cvxpy_lad(cp, A, b):
    x = cp.Variable(A.shape[1])
    return [x], cp.norm1(A @ x - b)


def lasso_row(make, **goals):
    peers = {"skglm": skglm_lasso, "scikit-learn": sklearn_lasso, "celer": celer_lasso}
    contenders = [Contender(name, run, goals.get(name)) for name, run in peers.items()]
    return Row(make, lasso_objective, ours(LASSO), [*contenders, by_cvxpy(cvxpy_lasso)])


lasso_objective = partial(penalised, half_squares, norm1)
ROWS = {
    "ridge": Row(
        make_ridge,
        partial(penalised, half_squares, squares),
        ours(RIDGE),
        [
            Contender("scikit-learn, CG", partial(sklearn_ridge, "sparse_cg"), 1.2),
            Contender("scikit-learn, Cholesky", partial(sklearn_ridge, "cholesky"), ladder=DEFAULT),
            by_cvxpy(cvxpy_ridge),
        ],
    ),
    "lasso": lasso_row(make_lasso, skglm=1.5),
    "sparse_lasso": lasso_row(make_sparse_lasso, **{"scikit-learn": 1}),
    "group_lasso": Row(
        make_group_lasso,
        partial(penalised, half_squares, group_norm),
        ours(GROUP_LASSO),
        [Contender("celer", celer_group_lasso, 3), by_cvxpy(cvxpy_group_lasso)],
    ),
    "logistic_l2": Row(
        partial(make_classes, shape=(6000, 200), mu=0.5),  # scikit-learn's C = 1.
        partial(penalised, log_loss, squares),
        ours(LOGISTIC_L2),
        [
            Contender("scikit-learn, one thread", partial(on_one_thread, sklearn_logistic_l2), 1.5),
            by_cvxpy(partial(cvxpy_logistic, "sum_squares")),
        ],
    ),
    "logistic_l1": Row(
        make_logistic_l1,
        partial(penalised, log_loss, norm1),
        ours(LOGISTIC_L1),
        [
            Contender("skglm", skglm_logistic_l1, 2),
            Contender("scikit-learn", liblinear_logistic_l1, ladder=down_to(1e-7)),
            by_cvxpy(partial(cvxpy_logistic, "norm1")),
        ],
    ),
    "svm": Row(
        partial(make_classes, shape=(4000, 80), mu=1.0),
        svm_objective,
        ours(SVM),
        [Contender("scikit-learn", sklearn_svm, 10, down_to(1e-6)), by_cvxpy(cvxpy_svm)],
    ),
    "huber": Row(
        partial(make_outliers, columns=200, d=0.15),
        huber_objective,
        ours(HUBER),
        [
            Contender("skglm", skglm_huber, 4),
            Contender("L-BFGS-B, one thread", partial(on_one_thread, lbfgs_huber)),
            by_cvxpy(cvxpy_huber),
        ],
    ),
    "lad": Row(
        partial(make_outliers, columns=100),
        lad_objective,
        ours(LAD),
        [Contender("HiGHS on the dual", highs_lad, 10, DEFAULT), by_cvxpy(cvxpy_lad)],
    ),
    "huge_lasso": at_scale(partial(make_sparse_lasso, shape=(10**5, 10**6)), lasso_objective, LASSO),
}
