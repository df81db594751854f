"""The two in-memory alternatives to the Newton solver: our gradient descent, and scikit-learn."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.features import Floats, Integers
from logitserve.optimization.loss import make_contrasts
from logitserve.training.gradient_descent import GradientDescentClassifier
from logitserve.training.options import TrainingConfig


@dataclass(frozen=True)
class TrainerResult:
    theta: Floats
    iteration_count: int
    is_converged: bool
    cost_history: Floats | None


def run_trainer(columns: Floats, labels: Integers, row_weights: Floats, config: TrainingConfig) -> TrainerResult:
    """`columns` has no column for the intercept."""
    estimator = _create_estimator(config)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.simplefilter("always", LinAlgWarning)
        estimator.fit(columns, labels, sample_weight=row_weights)
    if getattr(estimator, "diverged_", False):
        raise InputError(
            t"Gradient descent diverged: with {Option('learning_rate', config.learning_rate)} the cost rises. "
            t"Lower it, or omit it for an adaptive step size."
        )
    theta = np.vstack([estimator.intercept_, estimator.coef_.T])
    return TrainerResult(
        theta if theta.shape[1] == 1 else theta @ make_contrasts(theta.shape[1]),
        int(np.max(estimator.n_iter_)),
        not any(issubclass(warning.category, ConvergenceWarning | LinAlgWarning) for warning in caught),
        getattr(estimator, "cost_history_", None),
    )


def _create_estimator(config: TrainingConfig) -> Any:
    assert config.penalty is not None
    if config.solver == "gd":
        return GradientDescentClassifier(config.penalty, config.learning_rate, config.iterations)
    # scikit-learn's default solver and tolerance stop well short of the optimum.
    max_iter = config.iterations or 200
    return LogisticRegression(alpha=config.penalty, solver="newton-cholesky", tol=1e-10, max_iter=max_iter)
