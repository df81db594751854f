"""Our gradient descent beside scikit-learn's solvers, each run until its coefficients are right to 1e-6."""

import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.workspace import Table
from logitserve.model.features import Booleans, Floats
from logitserve.training.gradient_descent import GradientDescentClassifier
from logitserve.training.options import DEFAULT_L2

_ACCURACY = 1e-6
_REPEAT_COUNT = 3


def simulate_rows(rows: int, correlation: float) -> tuple[Floats, Booleans]:
    """Twenty standard normal columns, every pair with this correlation."""
    rng = np.random.default_rng(0)
    X = np.sqrt(1 - correlation) * rng.normal(size=(rows, 20)) + np.sqrt(correlation) * rng.normal(size=(rows, 1))
    return X, rng.logistic(size=rows) < X @ rng.normal(scale=0.5, size=20)


def _create_estimator(solver: str, tol: float) -> Any:
    if solver == "ours":
        return GradientDescentClassifier(tol=tol)
    return LogisticRegression(alpha=DEFAULT_L2, solver=solver, tol=tol, max_iter=10_000)


def _time_fit(estimator: Any, X: Floats, y: Booleans) -> tuple[float, Floats]:
    start = time.perf_counter()
    estimator.fit(X, y)
    return time.perf_counter() - start, np.append(estimator.coef_, estimator.intercept_)


def _find_loosest_estimator(solver: str, X: Floats, y: Booleans, optimum: Floats) -> Any:
    """The solver at the loosest tolerance that is accurate enough, or at the tightest if none is."""
    for tol in 10.0 ** -np.arange(4, 12):
        if np.abs(_time_fit(_create_estimator(solver, tol), X, y)[1] - optimum).max() <= _ACCURACY:
            break
    return _create_estimator(solver, tol)


def run_benchmark() -> Iterator[Table]:
    table = [["1,000,000 × 20", "Solver", "Seconds", "Largest error", "Ours is"]]
    for title, correlation in (("independent", 0.0), ("correlation 0.99", 0.99)):
        X, y = simulate_rows(1_000_000, correlation)
        _, optimum = _time_fit(_create_estimator("newton-cholesky", 1e-13), X, y)
        solvers = {name: _find_loosest_estimator(name, X, y, optimum) for name in ("ours", "lbfgs", "newton-cholesky")}
        solvers["ours, default tolerance"] = GradientDescentClassifier()
        runs = [{name: _time_fit(solver, X, y) for name, solver in solvers.items()} for _ in range(_REPEAT_COUNT)]
        seconds = {name: median(run[name][0] for run in runs) for name in solvers}
        for name in solvers:
            error, ratio = np.abs(runs[0][name][1] - optimum).max(), f"{seconds[name] / seconds['ours']:.2f}x"
            row = [title if name == "ours" else "", name, f"{seconds[name]:.2f}", f"{error:.0e}"]
            table.append([*row, "" if name.startswith("ours") else ratio])
    yield table
