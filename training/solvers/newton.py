"""Penalised Newton's method. Each iteration is one pass over the rows, for any number of models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from logitserve.model.features import Floats
from logitserve.model.terms import ModelTerm
from logitserve.training.data.dataset import Batch, add_lists
from logitserve.training.data.folds import FoldRule
from logitserve.training.solvers.linear_algebra import Cholesky
from logitserve.training.solvers.loss import CrossEntropy, assemble_blocks
from logitserve.training.solvers.matrix import Gram, MatrixEncoder
from logitserve.training.solvers.parametrization import Structure, apply_congruence, build_transform, expand_penalties
from logitserve.training.solvers.rows import Rows, compute_row_weights, iterate_designs

# Tolerances for the last step, which leaves an error of about its square. The Newton decrement gᵀH⁻¹g is twice the
# fall in the cost that a step expects.
_STEP_TOLERANCE = 1e-7
_EXACT_DECREMENT, _LOOSE_DECREMENT = (1e-15, 1e-19), (1e-2, 1e-3)  # absolute, and relative to the cost
_COST_TOLERANCE = 1e-11  # Near the optimum, costs differ by less than their rounding.
# A step that raises the cost is retried with Levenberg–Marquardt damping, which then fades.
_DAMPING_FACTOR, _UNDAMPED_DECREMENT = 3.0, 0.1
# A fold's model borrows the Hessian of the first model for this many passes, and then computes its own.
_SHARED_HESSIAN_PASSES = 3


@dataclass(frozen=True)
class Derivatives:
    """Sums over rows, with respect to the weights of an encoder's columns."""

    loss: float
    gradient: Floats
    hessian_blocks: list[Gram]  # empty unless requested
    total_weight: float

    def __add__(self, other: Self) -> Derivatives:
        blocks = add_lists(self.hessian_blocks, other.hessian_blocks)
        return Derivatives(
            self.loss + other.loss, self.gradient + other.gradient, blocks, self.total_weight + other.total_weight
        )


class NewtonSolver:
    """The state of one model, which is fitted on the training rows of `fold`, or on every row for None.

    Unless `is_exact`, it stops once it is close enough for a starting point, or for held-out metrics.
    """

    def __init__(self, start: Structure, fold: int | None = None, *, is_exact: bool) -> None:
        self.start, self.theta, self.fold = start, start.theta, fold
        self.penalties = expand_penalties(start.blocks, start.theta.shape[1])
        self.hessian = np.empty((0, 0))  # of the loss alone, before the last step
        self.iteration_count = 0
        self.is_converged = False
        self._is_exact = is_exact
        self._cost, self._gradient, self._origin = np.inf, np.empty(0), start.theta  # before the last step
        self._damping = 0.0

    def update(self, loss: float, gradient: Floats, hessian: Floats) -> None:
        """Move `theta`, given the loss and its derivatives there."""
        self.iteration_count += 1
        shrinkage = self.penalties * self.theta.ravel()
        cost = loss + float(shrinkage @ self.theta.ravel()) / 2
        if cost <= self._cost * (1 + _COST_TOLERANCE):
            self._damping /= _DAMPING_FACTOR
            self._cost, self._gradient = cost, gradient.ravel() + shrinkage
            self._origin, self.hessian = self.theta, hessian
            step = self._take_step()
            absolute, relative = _EXACT_DECREMENT if self._is_exact else _LOOSE_DECREMENT
            decrement = -self._gradient @ step
            is_small = decrement < absolute + relative * cost or np.abs(step).max() < _STEP_TOLERANCE
            self.is_converged = bool(is_small) and not (self._is_exact and self._damping)
            if decrement < _UNDAMPED_DECREMENT:
                self._damping = 0.0
        else:
            # A few rows that are predicted surely and wrongly have a gradient but no curvature, so the step overshot
            # along their columns. Damping shortens it there, where halving would also shorten it everywhere else.
            step = (self.theta - self._origin).ravel()
            self._damping -= _DAMPING_FACTOR * float(self._gradient @ step / (step @ step))
            self._take_step()

    def _take_step(self) -> Floats:
        step = -Cholesky(self.hessian, self.penalties + self._damping).solve(self._gradient)
        self.theta = self._origin + step.reshape(self.theta.shape)
        return step


def iterate_passes(
    solvers: Sequence[NewtonSolver], encoder: MatrixEncoder, terms: Sequence[ModelTerm], rows: Rows
) -> Iterator[None]:
    """Update the solvers until all have converged, and yield after each pass. `encoder` encodes `terms`."""
    transforms = {solver: build_transform(solver.start.blocks, terms) for solver in solvers}
    transposes = {solver: transform.T.tocsr() for solver, transform in transforms.items()}
    while active := [solver for solver in solvers if not solver.is_converged]:
        can_share = active[0].fold is None and active[0].iteration_count < _SHARED_HESSIAN_PASSES
        requests = [
            (transforms[solver] @ solver.theta, solver.fold, solver is active[0] or not can_share) for solver in active
        ]
        results = rows.reduce(partial(_compute_derivatives, encoder, rows.fold_rule, requests), add_lists)
        for solver, result in zip(active, results, strict=True):
            source = result if result.hessian_blocks else results[0]
            hessian = assemble_blocks([gram.to_array() for gram in source.hessian_blocks])
            hessian = apply_congruence(transposes[solver], hessian, solver.theta.shape[1])
            hessian *= result.total_weight / source.total_weight
            solver.update(result.loss, transposes[solver] @ result.gradient, hessian)
        yield


def _compute_derivatives(
    encoder: MatrixEncoder,
    fold_rule: FoldRule | None,
    requests: Sequence[tuple[Floats, int | None, bool]],
    batch: Batch,
) -> list[Derivatives]:
    """A request gives the weights of a model, its fold, and whether it needs its Hessian."""
    folds: Any = None
    if fold_rule is not None and any(fold is not None for _, fold, _ in requests):
        batch, folds = fold_rule.assign_folds(batch)
    row_weights = compute_row_weights(batch)
    all_weights = np.hstack([weights for weights, _, _ in requests])
    score_count = all_weights.shape[1] // len(requests)
    totals: list[Derivatives] = []
    for rows, design in iterate_designs(encoder, batch.values):
        results = []
        all_scores = design.multiply(all_weights).T.reshape(len(requests), score_count, len(design.dense))
        for scores, (_, fold, needs_hessian) in zip(all_scores, requests, strict=True):
            weights = row_weights[rows]
            if fold_rule is not None and fold is not None:
                weights = weights * fold_rule.find_training_rows(folds[rows], fold)
            loss = CrossEntropy(scores.T, batch.labels[rows], weights)
            blocks = loss.compute_hessian_blocks(design) if needs_hessian else []
            results.append(Derivatives(loss.value, loss.compute_gradient(design), blocks, float(weights.sum())))
        totals = add_lists(totals, results) if totals else results
    return totals
