"""Logistic regression by gradient descent, as a scikit-learn estimator."""

import warnings
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from logitserve.model.features import Floats
from logitserve.model.predictor import compute_probabilities, softmax
from logitserve.optimization.descent import Objective, iterate_adaptive_steps, iterate_fixed_steps
from logitserve.optimization.loss import make_contrasts
from logitserve.training.data.estimator_inputs import encode_labels, validate_sample_weight
from logitserve.training.options import DEFAULT_L2

_CHUNK_ROWS = 4096


class GradientDescentClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Minimises the summed log-loss + (l2 / 2)·‖coef‖², with the intercept unpenalised.

    Parameters
    ----------
    l2 : the strength of the penalty; `alpha` in scikit-learn. 0 is plain maximum likelihood.
    learning_rate : None whitens the columns and adapts the step size. A number is a fixed step size, on the mean
        cost over standardised columns.
    max_iter : the maximum number of steps. None means 50,000 adaptive steps, or 2,000 fixed ones.
    tol : stop once no element of the gradient is larger than this.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_ : as in `LogisticRegression`, in the units of X.
    cost_history_ : the mean cost at the start and after each step.
    theta_history_ : the parameters at those times, intercept first, in the units of X:
        (steps + 1, features + 1) for two classes, and (steps + 1, classes, features + 1) for more.
    converged_ : whether the gradient fell below `tol`. If not, `fit` warns.
    diverged_ : whether fixed steps were raising the cost.
    """

    def __init__(
        self,
        l2: float = DEFAULT_L2,
        learning_rate: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-11,
    ) -> None:
        self.l2 = l2
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        if not 0 <= self.l2 < np.inf:
            raise ValueError(f"l2 must be finite and at least 0, got l2={self.l2}.")
        if self.learning_rate is not None and not 0 < self.learning_rate < np.inf:
            raise ValueError(f"learning_rate must be None or above 0, got learning_rate={self.learning_rate}.")
        columns, targets = validate_data(self, X, y, dtype=np.float64)
        self.classes_, labels = encode_labels(targets)
        row_weights = validate_sample_weight(sample_weight, labels)

        ridge, shares = self.l2 / row_weights.sum(), row_weights / row_weights.sum()
        design, transform = _precondition_design(columns, shares, ridge, whiten=self.learning_rate is None)
        objective = Objective(design, labels, shares, penalty=ridge * transform[1:].T @ transform[1:])
        thetas, costs = self._run_descent(objective, np.zeros((design.shape[1], len(self.classes_) - 1)))

        history = (transform @ np.array(thetas)).transpose(0, 2, 1)
        if len(self.classes_) > 2:
            history = make_contrasts(len(self.classes_)) @ history
        self.intercept_, self.coef_ = history[-1, :, 0].copy(), history[-1, :, 1:].copy()
        self.theta_history_ = history[:, 0] if len(self.classes_) == 2 else history
        self.cost_history_ = np.array(costs)
        self.n_iter_ = len(costs) - 1
        self.diverged_ = self.learning_rate is not None and not self.converged_ and _is_diverging(costs)
        if not self.converged_:
            outcome = "diverged: lower learning_rate" if self.diverged_ else "has not converged: raise max_iter"
            warnings.warn(f"After {self.n_iter_} steps, gradient descent {outcome}.", ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        logits: Floats = validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_.T + self.intercept_
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> Floats:
        logits = self.decision_function(X)
        return compute_probabilities(logits[:, None]) if logits.ndim == 1 else softmax(logits)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def _run_descent(self, objective: Objective, start: Floats) -> tuple[list[Floats], list[float]]:
        if self.learning_rate is None:
            iterates, max_steps = iterate_adaptive_steps(objective, start), 50_000
        else:
            iterates, max_steps = iterate_fixed_steps(objective, start, self.learning_rate), 2_000
        thetas, costs = [], []
        for theta, cost, gradient in islice(iterates, 1 + (max_steps if self.max_iter is None else self.max_iter)):
            thetas.append(theta)
            costs.append(cost)
            self.converged_ = bool(np.abs(gradient).max() <= self.tol)
            if self.converged_:
                break
        return thetas, costs


def _precondition_design(X: Floats, shares: Floats, ridge: float, *, whiten: bool) -> tuple[Floats, Floats]:
    """A design of ones and rescaled columns, and the matrix that takes its parameters to those of X.

    Standardising gives each column variance 1. Whitening also removes their correlations, which make the cost
    ill-conditioned. Constant and duplicate columns span nothing new, so they get no direction of their own.
    """
    row_count, mean = len(X), shares @ X
    chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, row_count, _CHUNK_ROWS)]
    covariance = np.zeros((len(mean), len(mean)))
    for rows in chunks:
        centred = X[rows] - mean
        centred *= np.sqrt(shares[rows, None])
        covariance += centred.T @ centred
    is_varying = np.sqrt(covariance.diagonal()) > 1e-13 * np.abs(mean) * np.sqrt(row_count)
    if whiten:
        covariance += 4 * ridge * np.eye(len(mean))  # The penalty curves the cost too, and the data by only ¼.
    basis = np.eye(len(mean))[:, is_varying] / np.sqrt(covariance.diagonal()[is_varying])
    if whiten:
        eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ covariance @ basis)
        is_spanned = eigenvalues > 1e-14 * eigenvalues.sum()
        basis = basis @ eigenvectors[:, is_spanned] / np.sqrt(eigenvalues[is_spanned])

    design = np.empty((row_count, 1 + basis.shape[1]))
    design[:, 0] = 1
    for rows in chunks:
        np.matmul(X[rows] - mean, basis, out=design[rows, 1:])
    transform = np.zeros((1 + len(mean), design.shape[1]))
    transform[0, 0], transform[0, 1:], transform[1:, 1:] = 1, -mean @ basis, basis
    return design, transform


def _is_diverging(costs: list[float]) -> bool:
    """A stable step size always lowers the cost. These steps overflowed, ended above the start, or still oscillate."""
    last_costs = np.array(costs[-10:])
    return len(costs) == 1 or costs[-1] > costs[0] or bool((np.diff(last_costs) > 1e-9 * last_costs[1:]).any())
