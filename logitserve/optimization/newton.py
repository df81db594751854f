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
_REUSE_TOLERANCE_FACTOR = 0.01  # A step with an old Hessian leaves a larger error.
_COST_TOLERANCE = 1e-11  # Near the optimum, costs differ by less than their rounding.
# A step that raises the cost is retried with Levenberg–Marquardt damping, which then fades.
_DAMPING_FACTOR, _UNDAMPED_DECREMENT = 3.0, 0.1


class NewtonSolver:
    """Minimises loss(θ) + ½ Σ `penalties` · θ², subject to `constraints` · θ ≥ 0.

    The caller evaluates the loss at `theta` and passes it to `update`, so one pass over the rows can serve several
    solvers. Unless `is_exact`, it stops once it is close enough for a starting point, or for held-out metrics.

    A Hessian costs as much as many gradients. So each one, or the estimate `hessian`, serves for `reuse_count` further
    steps, with the corrections of L-BFGS. An exact solver always ends on a new Hessian.
    """

    def __init__(
        self,
        theta: Floats,
        penalties: Floats,
        *,
        is_exact: bool,
        constraints: Floats | None = None,
        hessian: Floats | None = None,
        reuse_count: int = 0,
    ) -> None:
        self.theta, self.penalties = theta, penalties
        self.hessian = np.empty((0, 0)) if hessian is None else hessian  # of the loss alone
        self.origin = theta  # where the last step started: the best θ that has been evaluated
        self.iteration_count = self.hessian_count = 0
        self.is_converged = False
        self._is_exact, self._reuse_count = is_exact, reuse_count
        self._remaining_uses = 0 if hessian is None else reuse_count
        self._constraints = np.empty((0, theta.size)) if constraints is None else constraints
        self._cost, self._gradient = np.inf, np.empty(0)  # at `origin`
        self._damping = 0.0
        self._inverse: _InverseHessian | None = None

    @property
    def needs_hessian(self) -> bool:
        return self._remaining_uses <= 0

    def update(self, loss: float, gradient: Floats, hessian: Floats | None) -> None:
        """Move `theta`, given the loss and its derivatives there. `hessian` may be None unless `needs_hessian`."""
        self.iteration_count += 1
        self.hessian_count += hessian is not None
        shrinkage, last_step = self.penalties * self.theta.ravel(), (self.theta - self.origin).ravel()
        cost, gradient = loss + float(shrinkage @ self.theta.ravel()) / 2, gradient.ravel() + shrinkage
        if cost > self._cost * (1 + _COST_TOLERANCE):
            # A few rows that are predicted surely and wrongly have a gradient but no curvature, so the step overshot
            # along their columns. Damping shortens it there, where halving would also shorten it everywhere else.
            self._damping -= _DAMPING_FACTOR * float(self._gradient @ last_step / (last_step @ last_step))
            self._inverse = None
            self._take_step()
            return
        if hessian is not None:
            self.hessian, self._remaining_uses, self._inverse = hessian, self._reuse_count, None
            self._damping /= _DAMPING_FACTOR
        else:
            self._remaining_uses -= 1
            if self._inverse is not None:
                self._inverse.add_correction(last_step, gradient - self._gradient)
        self._gradient, self.origin = gradient, self.theta
        step = self._take_step()
        # The cost of an infeasible start may be under the constrained minimum.
        if self.iteration_count > 1 or (self._constraints @ self.origin.ravel() >= 0).all():
            self._cost = cost
            self._check_convergence(step, has_new_hessian=hessian is not None)

    def _check_convergence(self, step: Floats, *, has_new_hessian: bool) -> None:
        absolute, relative = _EXACT_DECREMENT if self._is_exact else _LOOSE_DECREMENT
        decrement, tolerance = -self._gradient @ step, absolute + relative * self._cost
        if not has_new_hessian:
            tolerance *= _REUSE_TOLERANCE_FACTOR
        if decrement < tolerance or np.abs(step).max() < _STEP_TOLERANCE:
            self.is_converged = not self._is_exact or (has_new_hessian and not self._damping)
            self._remaining_uses = 0
        if decrement < _UNDAMPED_DECREMENT:
            self._damping = 0.0

    def _take_step(self) -> Floats:
        self._inverse = self._inverse or _InverseHessian(Cholesky(self.hessian, self.penalties + self._damping))
        step = -self._inverse.multiply(self._gradient)
        if ((slacks := self._constraints @ (self.origin.ravel() + step)) < 0).any():
            directions = self._inverse.multiply(self._constraints.T)
            step += directions @ _solve_multipliers(self._constraints @ directions, slacks)
        self.theta = self.origin + step.reshape(self.theta.shape)
        return step


class _InverseHessian:
    """The inverse of a factorised Hessian, corrected by how each later step changed the gradient (L-BFGS)."""

    def __init__(self, factor: Cholesky) -> None:
        self._factor = factor
        self._corrections: list[tuple[Floats, Floats]] = []

    def add_correction(self, step: Floats, gradient_change: Floats) -> None:
        if (curvature := step @ gradient_change) > 0:
            self._corrections.append((step / np.sqrt(curvature), gradient_change / np.sqrt(curvature)))

    def multiply(self, right: Floats) -> Floats:
        projections = []
        for step, change in reversed(self._corrections):
            projections.append(step @ right)
            right = right - np.multiply.outer(change, projections[-1])
        product = self._factor.solve(right)
        for step, change in self._corrections:
            product += np.multiply.outer(step, projections.pop() - change @ product)
        return product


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
        hessian = loss.compute_hessian(design) if solver.needs_hessian else None
        solver.update(loss.value, loss.compute_gradient(design), hessian)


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
