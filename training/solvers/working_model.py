"""A model under construction. Between Newton steps it is a weighted least-squares problem, (H + Λ) θ = b.

Penalties are learnt, and blocks are tested, added and removed, on that problem. Where rows are clustered or
weighted, the evidence for each block is divided by its design effect.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitserve.model.features import Floats
from logitserve.optimization.linear_algebra import Cholesky
from logitserve.optimization.loss import CrossEntropy
from logitserve.optimization.matrix import DesignMatrix
from logitserve.training.solvers.design_effect import SamplingUnits
from logitserve.training.solvers.parametrization import Block
from logitserve.training.solvers.training_set import TrainingSet, compute_row_weights

_PENALTY_GRID = np.geomspace(0.05, 1e6, 40)
# With more rows than this, as counts can give, the penalties grow in proportion, or separation would stall the fit.
_MAX_UNSCALED_ROWS = 1e7
_MAX_NEWTON_STEPS, _MAX_HALVINGS, _MAX_PENALTY_UPDATES = 25, 30, 4
_COST_TOLERANCE = 0.5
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
    log_bayes_factor: float
    mean_square: float  # the posterior mean square of what it would add to a row's score
    columns: Floats
    cross_hessian: Floats
    hessian: Floats
    design_effect: float


class WorkingModel:
    """It starts with the linear `blocks`, whose columns are `design`. They stay first, and are never removed."""

    _hessian: Floats  # H
    _right_side: Floats  # b

    def __init__(self, design: DesignMatrix, blocks: list[Block], theta: Floats, rows: TrainingSet) -> None:
        self._design, self.blocks, self._theta = design, list(blocks), theta
        self._labels, self._row_weights = rows.sample.labels, compute_row_weights(rows.sample)
        self._linear_count, self._score_count = len(blocks), theta.shape[1]
        self._penalty_grid = _PENALTY_GRID * max(1, rows.row_count / _MAX_UNSCALED_ROWS)
        self._units = SamplingUnits.from_rows(rows)
        self._penalties, self._design_effects = np.full(len(blocks), _INITIAL_PENALTY), np.ones(len(blocks))
        self._linearize_loss(design.multiply(theta))
        if self._units is not None:
            self._design_effects = self._estimate_linear_design_effects(self._units)

    @property
    def theta(self) -> Floats:
        return self._solution.reshape(-1, self._score_count)

    def fit(self) -> None:
        """Alternate penalty updates and Newton steps, until a step hardly lowers the cost."""
        for _ in range(_MAX_NEWTON_STEPS):
            self._learn_penalties()
            if self._take_step() < _COST_TOLERANCE:
                break
        self._learn_penalties()

    def test_block(self, block: Block, columns: Floats) -> Candidate:
        """The Laplace approximation of the evidence for adding `block`, maximised over its penalty."""
        own = DesignMatrix(columns)
        cross, hessian = self.loss.compute_cross_hessian(self._design, columns), self.loss.compute_hessian(own)
        whitened = self._factor.whiten(cross)
        information, directions = np.linalg.eigh(hessian - whitened.T @ whitened)
        information = np.maximum(information, 0)
        scores = (own.multiply_transposed(self._response).ravel() - self._solution @ cross) @ directions
        design_effect = 1.0
        if self._units is not None:
            variance = self._units.estimate_gradient_variances(columns, self.loss.residuals).sum()
            design_effect = _compute_design_effect(variance, np.trace(hessian))
        grid = self._penalty_grid[:, None]
        evidence = (scores**2 / (information + grid) / design_effect - np.log1p(information / grid)).sum(axis=1) / 2
        penalty = float(self._penalty_grid[evidence.argmax()])
        variances = 1 / (information + penalty)
        sum_of_squares = information @ ((scores * variances) ** 2 + design_effect * variances)
        mean_square = float(sum_of_squares / np.trace(self._hessian[: self._score_count, : self._score_count]))
        block = replace(block, penalty=penalty)
        return Candidate(block, float(evidence.max()), mean_square, columns, cross, hessian, design_effect)

    def add_block(self, candidate: Candidate) -> None:
        """`candidate` must have been tested against the model as it is now."""
        cross = candidate.cross_hessian
        self.blocks.append(candidate.block)
        self._design = self._design.append_columns(candidate.columns)
        self._hessian = np.block([[self._hessian, cross], [cross.T, candidate.hessian]])
        self._right_side = np.append(self._right_side, candidate.columns.T @ self._response)
        self._theta = np.vstack([self._theta, np.zeros((candidate.block.size, self._score_count))])
        self._penalties = np.append(self._penalties, candidate.block.penalty)
        self._design_effects = np.append(self._design_effects, candidate.design_effect)
        self._solve_system()

    def remove_block(self, index: int) -> None:
        parameters = slice(*self._get_boundaries()[index : index + 2])
        columns = slice(parameters.start // self._score_count, parameters.stop // self._score_count)
        del self.blocks[index]
        self._design = self._design.delete_columns(columns)
        self._hessian = np.delete(np.delete(self._hessian, parameters, axis=0), parameters, axis=1)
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

    def _linearize_loss(self, scores: Floats, loss: CrossEntropy | None = None) -> None:
        self.loss = loss or CrossEntropy(scores, self._labels, self._row_weights)
        self._response = self.loss.multiply_curvature(scores) - self.loss.residuals
        self._hessian = self.loss.compute_hessian(self._design)
        self._right_side = self._design.multiply_transposed(self._response).ravel()

    def _solve_system(self) -> None:
        self._factor = Cholesky(self._hessian, self._expand_penalties())
        self._solution = self._factor.solve(self._right_side)

    def _take_step(self) -> float:
        """Move to the solution of the working problem, or part of the way. Returns the fall in the cost."""
        penalties = self._expand_penalties()

        def evaluate(theta: Floats) -> tuple[float, Floats, CrossEntropy]:
            scores = self._design.multiply(theta)
            loss = CrossEntropy(scores, self._labels, self._row_weights)
            return loss.value + float(penalties @ theta.ravel() ** 2) / 2, scores, loss

        start_cost, theta = evaluate(self._theta)[0], self.theta
        for _ in range(_MAX_HALVINGS):
            cost, scores, loss = evaluate(theta)
            if cost <= start_cost + 1e-6:
                break
            theta = (theta + self._theta) / 2
        self._theta = theta
        self._linearize_loss(scores, loss)
        return start_cost - cost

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
        count, intercept_rows = self._score_count, self._hessian[: self._score_count]
        variances = units.estimate_gradient_variances(self._design.to_csr(), self.loss.residuals).repeat(count) / count
        means = Cholesky(intercept_rows[:, :count], np.zeros(count)).solve(intercept_rows)
        centred_curvatures = self._hessian.diagonal() - np.vecdot(intercept_rows, means, axis=0)
        effects: Floats = _compute_design_effect(self._sum_blocks(variances), self._sum_blocks(centred_curvatures))
        return effects


def _compute_design_effect(empirical_variance: Any, model_variance: Any) -> Any:
    return np.maximum(1, empirical_variance / (np.abs(model_variance) + 1e-9))


def _shrink_variance(squares: Any, degrees: Any, prior_variance: float, prior_degrees: float) -> Any:
    return (squares + prior_degrees * prior_variance) / (degrees + prior_degrees)
