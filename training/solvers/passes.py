"""Passes over the rows. Each sums the loss and its derivatives for the Newton solvers of any number of models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from logitserve.model.features import Floats
from logitserve.model.terms import ModelTerm
from logitserve.optimization.loss import CrossEntropy, assemble_blocks
from logitserve.optimization.matrix import Gram, MatrixEncoder
from logitserve.optimization.newton import NewtonSolver
from logitserve.training.data.dataset import Batch, add_lists
from logitserve.training.data.folds import FoldRule
from logitserve.training.solvers.directions import build_constraints
from logitserve.training.solvers.parametrization import Structure, apply_congruence, build_transform, expand_penalties
from logitserve.training.solvers.training_set import TrainingSet, compute_row_weights, iterate_designs

# A fold's model borrows the Hessian of the first model for this many passes, and then computes its own.
_SHARED_HESSIAN_PASSES = 3
_PARAMETERS_PER_REUSE = 40  # A Hessian takes as long as one gradient for about every this many parameters.
_MAX_REUSES = 25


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


class ModelSolver(NewtonSolver):
    """The solver of one model, which is fitted on the training rows of `fold`, or on every row for None."""

    def __init__(self, start: Structure, fold: int | None = None, *, is_exact: bool, is_streamed: bool = False) -> None:
        # Reading a stream costs about as much as a Hessian, so there the number of passes matters most.
        reuse_count = 0 if is_streamed else min(start.theta.size // _PARAMETERS_PER_REUSE, _MAX_REUSES)
        penalties = expand_penalties(start.blocks, start.theta.shape[1])
        super().__init__(
            start.theta,
            penalties,
            is_exact=is_exact,
            constraints=build_constraints(start),
            hessian=start.hessian,
            reuse_count=reuse_count,
        )
        self.start, self.fold = start, fold


def iterate_passes(
    solvers: Sequence[ModelSolver], encoder: MatrixEncoder, terms: Sequence[ModelTerm], rows: TrainingSet
) -> Iterator[None]:
    """Update the solvers until all have converged, and yield after each pass. `encoder` encodes `terms`."""
    transforms = {solver: build_transform(solver.start.blocks, terms) for solver in solvers}
    transposes = {solver: transform.T.tocsr() for solver, transform in transforms.items()}
    while active := [solver for solver in solvers if not solver.is_converged]:
        can_share = active[0].fold is None and active[0].iteration_count < _SHARED_HESSIAN_PASSES
        requests = [
            (transforms[each] @ each.theta, each.fold, each.needs_hessian and (each is active[0] or not can_share))
            for each in active
        ]
        results = rows.reduce(partial(_compute_derivatives, encoder, rows.fold_rule, requests), add_lists)
        for solver, result in zip(active, results, strict=True):
            hessian = None
            if solver.needs_hessian:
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
