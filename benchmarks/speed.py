"""Speed at the paper's size, on news1, as ratios to SciPy and scikit-learn."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from benchmarks.common import data
from benchmarks.common.running import fastest, print_table, timed
from benchmarks.common.shifts import Pair
from benchmarks.common.tasks import Draw, draw
from kccadaml import KernelLogisticRegression
from kccadaml.core.arrays import Array
from kccadaml.datasets.options import NewsgroupOptions
from kccadaml.datasets.tasks import newsgroup_domains
from kccadaml.kernels.solver import TOLERANCE
from kccadaml.members.kcca_daml.step5_adapt import (
    adapted_weights,
    blend_in_blocks,
    make_source_loss,
    solve_dual,
)

Row = tuple[str, float, float]


def news1() -> Draw:
    groups = ["comp.windows.x", "rec.autos"], ["comp.os.ms-windows.misc", "rec.motorcycles"]
    options = NewsgroupOptions(source_groups=groups[0], target_groups=groups[1])
    built = newsgroup_domains(data.posts(), options)
    return draw(Pair(built.X, built.y, built.domain >= 0), labels_a_class=75, seed=0)


def grid_against_scipy(task: Draw) -> Row:
    """Both start at w_DAML. SciPy's test, on the gradient's largest entry, is the looser one."""
    fit = task.steps()
    gram, layout = fit.geometry.gram, fit.geometry.layout
    grid, kcca = fit.grid, fit.kcca
    K, y = gram.design[layout.source].astype(float), layout.source_y
    shares = kcca.trust[-1] * layout.source_row_weights / layout.source_row_weights.sum()

    def ours() -> Array:
        loss = make_source_loss(gram, layout)
        blocks = blend_in_blocks(kcca, -1, grid, loss)
        return np.concatenate([adapted_weights(gram, loss, block) for block in blocks])[:, 0]

    def objective(w: Array, anchor: Array, lam: float) -> tuple[float, Array]:
        scores, step = K @ w, w - anchor
        value = shares @ (np.logaddexp(0, scores) - y * scores) + lam * step @ step
        return value, (shares * (expit(scores) - y)) @ K + 2 * lam * step

    def one_cell(a: float, lam: float) -> Array:
        ends = kcca.target_weights[-1, 0].astype(float), kcca.kcca_weights[-1, 0]
        anchor, options = ends[0] + a * (ends[1] - ends[0]), {"gtol": TOLERANCE, "ftol": 0}
        found = minimize(objective, anchor, (anchor, lam), "L-BFGS-B", True, options=options)
        return np.asarray(found.x)

    seconds, weights = fastest(ours)
    theirs, expected = timed(lambda: list(map(one_cell, grid.cell_a, grid.cell_lam)))
    print(f"Largest difference from SciPy's weights: {np.abs(weights - expected).max():.0e}")
    loss, (rows, width) = make_source_loss(gram, layout), K.shape
    blocks = blend_in_blocks(kcca, -1, grid, loss)
    products = sum((solve_dual(gram, loss, block).iterations + 1).sum() for block in blocks)
    # K K' is symmetric, so costs half; then the iterations, and the weights.
    operations = rows**2 * width + 2 * rows**2 * products + 2 * rows * width * len(grid)
    square = np.ones((3000, 3000), np.float32)
    peak = 2 * len(square) ** 3 / fastest(lambda: square @ square)[0]
    print(f"The grid runs at {operations / seconds / peak:.0%} of the matrix-product peak.")
    return "165 cells, against L-BFGS-B cell by cell", seconds, theirs


def search_svc(task: Draw) -> None:
    kernel, rows = rbf_kernel(task.X, task.X[task.y >= 0], gamma=0.5), task.y >= 0
    search = GridSearchCV(SVC(kernel="precomputed"), {"C": [0.1, 1, 10, 100]}, cv=3)
    search.fit(kernel[rows], task.y[rows])


def logistic_against_sklearn(task: Draw) -> Row:
    """scikit-learn gets K's Cholesky factor as features, which makes the objective the same."""
    X, y, C = task.X[task.domain > 0], task.y[task.domain > 0], 50.0

    def value(scores: Array, squared_norm: float) -> float:
        return float(np.sum(np.logaddexp(0, scores) - y * scores) + squared_norm / (2 * C))

    def features() -> Array:
        return np.linalg.cholesky(rbf_kernel(X, gamma=0.5) + 1e-10 * np.eye(len(y)))

    seconds, model = fastest(lambda: KernelLogisticRegression(C=C, gamma=0.5).fit(X, y))
    b = model.dual_coef_[0]
    ours = value(model.decision_function(X), b @ rbf_kernel(X, gamma=0.5) @ b)
    preparing, Z = fastest(features)
    times = {}
    for solver in ("lbfgs", "newton-cg", "newton-cholesky"):  # sag and saga are far slower
        for tol in 10.0 ** -np.arange(3, 11):
            peer: Any = LogisticRegression(C=C, solver=solver, tol=tol, max_iter=5000).fit(Z, y)
            if value(peer.decision_function(Z), np.sum(peer.coef_**2)) <= ours * (1 + 1e-6):
                times[solver] = preparing + fastest(partial(peer.fit, Z, y))[0]
                break
    solver = min(times, key=times.__getitem__)
    return f"KernelLogisticRegression, against {solver} to the same value", seconds, times[solver]


def main() -> None:
    task = news1()
    default = fastest(task.fit)[0]
    rows = [
        grid_against_scipy(task),
        (
            "A fit on 165 cells, against one on 2",
            default,
            fastest(lambda: task.fit(a=[1, 1.1], lam=1))[0],
        ),
        (
            "A default fit, against a 4-setting, 3-fold SVC search",
            default,
            fastest(lambda: search_svc(task))[0],
        ),
        logistic_against_sklearn(task),
    ]
    print_table(
        ["Work", "Our seconds", "Its seconds", "Ours ÷ its", "Its ÷ ours"],
        [[name, ours, theirs, ours / theirs, theirs / ours] for name, ours, theirs in rows],
    )


if __name__ == "__main__":
    main()
