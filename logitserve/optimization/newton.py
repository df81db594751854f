"""Newton's method for the ridge-penalised loss, with optional linear constraints."""

import numpy as np

from logitserve.model.features import Floats, Integers
from logitserve.optimization.linear_algebra import Cholesky
from logitserve.optimization.loss import CrossEntropy
from logitserve.optimization.matrix import DesignMatrix

MAX_ITERATIONS = 100
# Tolerances for the last step, which leaves an error of about its square. The Newton decrement gᵀH⁻¹g is twice the
# fall in the cost that a step expects.
_STEP_TOLERANCE = 1e-7
_EXACT_DECREMENT, _LOOSE_DECREMENT = (1e-15, 1e-19), (1e-2, 1e-3)  # absolute, and relative to the cost
_COST_TOLERANCE = 1e-11  # Near the optimum, costs differ by less than their rounding.
# A step that raises the cost is retried with Levenberg–Marquardt damping, which then fades.
_DAMPING_FACTOR, _UNDAMPED_DECREMENT = 3.0, 0.1


class NewtonSolver:
    """Minimises loss(θ) + ½ Σ `penalties` · θ², subject to `constraints` · θ ≥ 0.

    The caller evaluates the loss at `theta` and passes it to `update`, so one pass over the rows can serve several
    solvers. Unless `is_exact`, it stops once it is close enough for a starting point, or for held-out metrics.
    """

    def __init__(self, theta: Floats, penalties: Floats, *, is_exact: bool, constraints: Floats | None = None) -> None:
        self.theta, self.penalties = theta, penalties
        self.hessian = np.empty((0, 0))  # of the loss alone, before the last step
        self.iteration_count = 0
        self.is_converged = False
        self._is_exact = is_exact
        self._constraints = np.empty((0, theta.size)) if constraints is None else constraints
        self._cost, self._gradient, self._origin = np.inf, np.empty(0), theta  # before the last step
        self._damping = 0.0

    def update(self, loss: float, gradient: Floats, hessian: Floats) -> None:
        """Move `theta`, given the loss and its derivatives there."""
        self.iteration_count += 1
        shrinkage = self.penalties * self.theta.ravel()
        cost = loss + float(shrinkage @ self.theta.ravel()) / 2
        if cost > self._cost * (1 + _COST_TOLERANCE):
            # A few rows that are predicted surely and wrongly have a gradient but no curvature, so the step overshot
            # along their columns. Damping shortens it there, where halving would also shorten it everywhere else.
            step = (self.theta - self._origin).ravel()
            self._damping -= _DAMPING_FACTOR * float(self._gradient @ step / (step @ step))
            self._take_step()
            return
        self._damping /= _DAMPING_FACTOR
        self._gradient, self._origin, self.hessian = gradient.ravel() + shrinkage, self.theta, hessian
        step = self._take_step()
        if self.iteration_count == 1 and (self._constraints @ self._origin.ravel() < 0).any():
            return  # The cost of an infeasible start may be under the constrained minimum.
        self._cost, decrement = cost, -self._gradient @ step
        absolute, relative = _EXACT_DECREMENT if self._is_exact else _LOOSE_DECREMENT
        is_small = decrement < absolute + relative * cost or np.abs(step).max() < _STEP_TOLERANCE
        self.is_converged = bool(is_small) and not (self._is_exact and self._damping)
        if decrement < _UNDAMPED_DECREMENT:
            self._damping = 0.0

    def _take_step(self) -> Floats:
        factor = Cholesky(self.hessian, self.penalties + self._damping)
        step = -factor.solve(self._gradient)
        if ((slacks := self._constraints @ (self._origin.ravel() + step)) < 0).any():
            directions = factor.solve(self._constraints.T)
            step += directions @ _solve_multipliers(self._constraints @ directions, slacks)
        self.theta = self._origin + step.reshape(self.theta.shape)
        return step


def _solve_multipliers(coupling: Floats, slacks: Floats) -> Floats:
    """The Lagrange multipliers μ ≥ 0 of a constrained step, which minimise ½ μᵀ · `coupling` · μ + `slacks`ᵀ μ."""
    from scipy.optimize import nnls

    factor = Cholesky(coupling, np.zeros(len(slacks)))
    multipliers: Floats = nnls(factor.whiten(coupling), -factor.whiten(slacks), maxiter=30 * len(slacks))[0]
    return multipliers


def minimize_loss(
    solver: NewtonSolver, design: DesignMatrix, labels: Integers, row_weights: Floats, offsets: Floats | float = 0.0
) -> None:
    """Run `solver` on rows in memory, whose scores are `design` · θ + `offsets`."""
    while not solver.is_converged and solver.iteration_count < MAX_ITERATIONS:
        loss = CrossEntropy(design.multiply(solver.theta) + offsets, labels, row_weights)
        solver.update(loss.value, loss.compute_gradient(design), loss.compute_hessian(design))


def fit_logistic(
    columns: Floats, labels: Integers, row_weights: Floats, offsets: Floats | float = 0.0
) -> tuple[Floats, Floats] | None:
    """The maximum-likelihood coefficients of `columns` for labels 0 and 1, and the inverse of their Hessian.

    `offsets` are added to the rows' log-odds. Returns None if the solver does not converge.
    """
    column_count, scale = columns.shape[1], row_weights.mean()
    solver = NewtonSolver(np.zeros((column_count, 1)), np.zeros(column_count), is_exact=True)
    minimize_loss(solver, DesignMatrix(columns), labels, row_weights / scale, np.reshape(offsets, (-1, 1)))
    if not solver.is_converged:
        return None
    return solver.theta[:, 0], np.linalg.pinv(solver.hessian * scale, hermitian=True)
