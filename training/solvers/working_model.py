"""A model under construction, with a quadratic approximation of its cost, whose minimum solves (H + Λ) θ = b.

Penalties are learnt, and blocks are tested, added and removed, on that approximation. Where rows are clustered or
weighted, the evidence for each block is divided by its design effect.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitserve.model.features import Floats
from logitserve.optimization.linear_algebra import Cholesky
from logitserve.optimization.loss import CrossEntropy
from logitserve.optimization.matrix import DesignMatrix
from logitserve.optimization.newton import MAX_ITERATIONS, NewtonSolver, minimize_loss
from logitserve.training.solvers.design_effect import SamplingUnits
from logitserve.training.solvers.parametrization import Block
from logitserve.training.solvers.training_set import TrainingSet, compute_row_weights

_PENALTY_GRID = np.geomspace(0.05, 1e6, 40)
# With more rows than this, as counts can give, the penalties grow in proportion, or separation would stall the fit.
_MAX_UNSCALED_ROWS = 1e7
_MAX_REFITS, _MAX_PENALTY_UPDATES = 25, 4
_COST_TOLERANCE = 0.5
_MAX_CURVATURE_DRIFT = 0.05  # H is recomputed once the rows' curvatures have changed by this share.
# Single precision halves the time of a large search. With more rows, its rounding errors could exceed a penalty.
_SINGLE_PRECISION_ROWS = 4000, 50_000
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 0.01, 0.05  # of a block's degrees of freedom
# Hyperpriors, as degrees of freedom and a variance. They matter only where a block has few degrees of its own.
_LINEAR_PRIOR_DEGREES = 8.0  # centred on the variance that all linear blocks share
_SHARED_PRIOR_DEGREES, _SHARED_PRIOR_VARIANCE = 0.5, 0.05
_CURVE_PRIOR_DEGREES, _CURVE_PRIOR_VARIANCE = 1.0, 0.06
_INITIAL_PENALTY = 4.0


@dataclass(frozen=True)
class Candidate:
    """A block that has been tested against the working model, with the penalty that its evidence favours."""

    block: Block
    columns: Floats
    cross_hessian: Floats
    hessian: Floats
    gradient: Floats
    design_effect: float
    added_count: int = 0  # the blocks, added since the last fit, that `cross_hessian` covers
    log_bayes_factor: float = 0.0
    mean_square: float = 0.0  # the posterior mean square of what it would add to a row's score


class WorkingModel:
    """It starts with the linear `blocks`, whose columns are `design`. They stay first, and are never removed."""

    _right_side: Floats  # b

    def __init__(self, design: DesignMatrix, blocks: list[Block], theta: Floats, rows: TrainingSet) -> None:
        is_single = _SINGLE_PRECISION_ROWS[0] <= len(rows.sample) and rows.row_count <= _SINGLE_PRECISION_ROWS[1]
        self._design = design.astype(np.float32 if is_single else np.float64)
        self._added_columns: list[Floats] = []  # They join `_design` at the next fit, in one copy.
        self.blocks, self._theta = list(blocks), theta
        self._labels, self._row_weights = rows.sample.labels, compute_row_weights(rows.sample)
        self._linear_count, self._score_count = len(blocks), theta.shape[1]
        self._penalty_grid = _PENALTY_GRID * max(1, rows.row_count / _MAX_UNSCALED_ROWS)
        self._units = SamplingUnits.from_rows(rows)
        self._penalties, self._design_effects = np.full(len(blocks), _INITIAL_PENALTY), np.ones(len(blocks))
        self._hessian_loss = self._evaluate_loss()  # the loss whose curvatures gave H
        self.hessian = self._hessian_loss.compute_hessian(self._design)
        self._approximate_loss()
        if self._units is not None:
            self._design_effects = self._estimate_linear_design_effects(self._units)

    @property
    def theta(self) -> Floats:
        return self._solution.reshape(-1, self._score_count)

    def fit(self) -> None:
        """Alternate penalty updates and refits, until a refit would hardly lower the cost."""
        if self._added_columns:
            self._design, self._added_columns = self._design.append_columns(*self._added_columns), []
        for _ in range(_MAX_REFITS):
            solver = NewtonSolver(
                self._theta, self._expand_penalties(), is_exact=False, hessian=self.hessian, reuse_count=MAX_ITERATIONS
            )
            minimize_loss(solver, self._design, self._labels, self._row_weights)
            self._theta = solver.origin
            self._approximate_loss()
            self._learn_penalties()
            step = self._solution - self._theta.ravel()
            if step @ (self.hessian @ step + self._expand_penalties() * step) / 2 < _COST_TOLERANCE:
                break

    def test_block(self, block: Block, columns: Floats) -> Candidate:
        """The Laplace approximation of the evidence for adding `block`, maximised over its penalty."""
        own = DesignMatrix(columns).astype(self._design.dense.dtype)
        cross = self._hessian_loss.compute_cross_hessian(self._design, own.dense)
        hessian, design_effect = self._hessian_loss.compute_hessian(own), 1.0
        if self._units is not None:
            variance = self._units.estimate_gradient_variances(columns, self.loss.residuals).sum()
            design_effect = _compute_design_effect(variance, np.trace(hessian))
        gradient = self.loss.compute_gradient(own).ravel()
        return self.retest_candidate(Candidate(block, own.dense, cross, hessian, gradient, design_effect))

    def retest_candidate(self, candidate: Candidate) -> Candidate:
        """Test `candidate` beside the blocks that have been added since its test. No fit may have come between."""
        cross, design_effect = candidate.cross_hessian, candidate.design_effect
        new_columns = self._added_columns[candidate.added_count :]
        new_rows = (
            self._hessian_loss.compute_cross_hessian(DesignMatrix(each), candidate.columns) for each in new_columns
        )
        cross = np.vstack([cross, *new_rows])
        whitened = self._factor.whiten(cross)
        information, directions = np.linalg.eigh(candidate.hessian - whitened.T @ whitened)
        information = np.maximum(information, 0)
        scores = (candidate.gradient + (self._solution - self._theta.ravel()) @ cross) @ directions
        grid = self._penalty_grid[:, None]
        evidence = (scores**2 / (information + grid) / design_effect - np.log1p(information / grid)).sum(axis=1) / 2
        penalty = float(self._penalty_grid[evidence.argmax()])
        variances = 1 / (information + penalty)
        sum_of_squares = information @ ((scores * variances) ** 2 + design_effect * variances)
        return replace(
            candidate,
            block=replace(candidate.block, penalty=penalty),
            cross_hessian=cross,
            added_count=len(self._added_columns),
            log_bayes_factor=float(evidence.max()),
            mean_square=float(sum_of_squares / np.trace(self.hessian[: self._score_count, : self._score_count])),
        )

    def add_block(self, candidate: Candidate) -> None:
        """`candidate` must have been tested against the model as it is now. `fit` must precede any removal."""
        cross = candidate.cross_hessian
        self.blocks.append(candidate.block)
        self._added_columns.append(candidate.columns)
        self.hessian = np.block([[self.hessian, cross], [cross.T, candidate.hessian]])
        self._right_side = np.append(self._right_side, self._theta.ravel() @ cross - candidate.gradient)
        self._theta = np.vstack([self._theta, np.zeros((candidate.block.size, self._score_count))])
        self._penalties = np.append(self._penalties, candidate.block.penalty)
        self._design_effects = np.append(self._design_effects, candidate.design_effect)
        self._solve_system()

    def remove_block(self, index: int) -> None:
        parameters = slice(*self._get_boundaries()[index : index + 2])
        columns = slice(parameters.start // self._score_count, parameters.stop // self._score_count)
        del self.blocks[index]
        self._design = self._design.delete_columns(columns)
        self.hessian = np.delete(np.delete(self.hessian, parameters, axis=0), parameters, axis=1)
        self._right_side = np.delete(self._right_side, parameters)
        self._theta = np.delete(self._theta, columns, axis=0)
        self._penalties = np.delete(self._penalties, index)
        self._design_effects = np.delete(self._design_effects, index)
        self._solve_system()

    def compute_log_bayes_factors(self, first_index: int) -> Floats:
        """For each block from `first_index` on: the evidence for it against θ = 0, by the Savage–Dickey ratio."""
        root, boundaries = self._factor.invert_factor(), self._get_boundaries()
        factors = []
        for index in range(first_index, len(self.blocks)):
            parameters = slice(*boundaries[index : index + 2])
            covariance, theta = root[:, parameters].T @ root[:, parameters], self._solution[parameters]
            fit = theta @ np.linalg.solve(covariance, theta) / self._design_effects[index]
            factors.append((fit + np.linalg.slogdet(self._penalties[index] * covariance)[1]) / 2)
        return np.array(factors)

    def copy_blocks(self) -> list[Block]:
        """`blocks`, with the penalties that were learnt."""
        return [replace(block, penalty=float(each)) for block, each in zip(self.blocks, self._penalties, strict=True)]

    def _get_boundaries(self) -> Any:
        """The index of the first parameter of each block, and then the number of parameters."""
        return np.cumsum([1, *(block.size for block in self.blocks)]) * self._score_count

    def _sum_blocks(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._get_boundaries()[:-1])

    def _expand_penalties(self) -> Floats:
        return np.append(0, self._penalties).repeat(np.diff(self._get_boundaries(), prepend=0))

    def _evaluate_loss(self) -> CrossEntropy:
        return CrossEntropy(self._design.multiply(self._theta), self._labels, self._row_weights)

    def _approximate_loss(self) -> None:
        self.loss = self._evaluate_loss()
        old, new = self._hessian_loss.compute_mean_curvature(), self.loss.compute_mean_curvature()
        if np.abs(new - old).sum() > _MAX_CURVATURE_DRIFT * new.sum():
            self._hessian_loss, self.hessian = self.loss, self.loss.compute_hessian(self._design)
        self._right_side = self.hessian @ self._theta.ravel() - self.loss.compute_gradient(self._design).ravel()

    def _solve_system(self) -> None:
        self._factor = Cholesky(self.hessian, self._expand_penalties())
        self._solution = self._factor.solve(self._right_side)

    def _learn_penalties(self) -> None:
        """Fellner–Schall updates: a block's prior variance becomes ‖θ‖² over its effective degrees of freedom."""
        sizes, linear = np.diff(self._get_boundaries()), slice(self._linear_count)
        previous_degrees = np.full(len(sizes), np.inf)
        self._solve_system()
        for _ in range(_MAX_PENALTY_UPDATES):
            root = self._factor.invert_factor()
            degrees = np.maximum(sizes - self._penalties * self._sum_blocks(np.einsum("ij,ij->j", root, root)), 1e-9)
            if np.allclose(previous_degrees, degrees, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE):
                return
            previous_degrees, squares = degrees, self._sum_blocks(self._solution**2)
            variances = _shrink_variance(squares, degrees, _CURVE_PRIOR_VARIANCE, _CURVE_PRIOR_DEGREES)
            shares = self._score_count / sizes[linear]  # A category counts as one field, whatever its levels.
            shared = _shrink_variance(
                shares @ squares[linear], shares @ degrees[linear], _SHARED_PRIOR_VARIANCE, _SHARED_PRIOR_DEGREES
            )
            variances[linear] = _shrink_variance(squares[linear], degrees[linear], shared, _LINEAR_PRIOR_DEGREES)
            self._penalties = np.clip(self._design_effects / variances, self._penalty_grid[0], self._penalty_grid[-1])
            self._solve_system()

    def _estimate_linear_design_effects(self, units: SamplingUnits) -> Floats:
        count, intercept_rows = self._score_count, self.hessian[: self._score_count]
        variances = units.estimate_gradient_variances(self._design.to_csr(), self.loss.residuals).repeat(count) / count
        means = Cholesky(intercept_rows[:, :count], np.zeros(count)).solve(intercept_rows)
        centred_curvatures = self.hessian.diagonal() - np.vecdot(intercept_rows, means, axis=0)
        effects: Floats = _compute_design_effect(self._sum_blocks(variances), self._sum_blocks(centred_curvatures))
        return effects


def _compute_design_effect(empirical_variance: Any, model_variance: Any) -> Any:
    return np.maximum(1, empirical_variance / (np.abs(model_variance) + 1e-9))


def _shrink_variance(squares: Any, degrees: Any, prior_variance: float, prior_degrees: float) -> Any:
    return (squares + prior_degrees * prior_variance) / (degrees + prior_degrees)
