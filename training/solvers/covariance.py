"""The covariance of a fit's weights: the inverse of the penalised Hessian, or a sandwich around it."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Literal, Self

import numpy as np

from logitserve.evaluation.metrics import FEW_CLUSTERS, compute_student_factor
from logitserve.model.features import Floats, Integers
from logitserve.optimization.loss import CrossEntropy, assemble_blocks, make_logit_map
from logitserve.optimization.matrix import MatrixEncoder
from logitserve.training.data.dataset import Batch
from logitserve.training.solvers.fit import Fit
from logitserve.training.solvers.parametrization import apply_congruence
from logitserve.training.solvers.training_set import (
    TrainingSet,
    build_group_indicator,
    compute_row_weights,
    iterate_designs,
)

_LOG_PENALTY_VARIANCE = 4.0  # for one degree of freedom: 2 from sampling, and as much for the bias of the hyperprior
_MAX_GROUP_CELLS = 1 << 24  # Beyond this, the groups' gradients are summed in several passes.


@dataclass(frozen=True)
class Uncertainty:
    covariance: Floats  # of `Fit.model.weights`, taken row after row
    type: Literal["model", "robust", "cluster"]
    group_count: int | None


@dataclass(frozen=True)
class GroupSums:
    """Sums by group key. Parts are merged only once they outgrow the first, which amortises the sorting."""

    parts: tuple[tuple[Integers, Floats], ...]

    def __add__(self, other: Self) -> GroupSums:
        total = GroupSums(self.parts + other.parts)
        sizes = [len(keys) for keys, _ in total.parts]
        return GroupSums((total.merge_parts(),)) if sum(sizes[1:]) > sizes[0] else total

    def merge_parts(self) -> tuple[Integers, Floats]:
        keys, sums = map(np.concatenate, zip(*self.parts, strict=True))
        unique, indicator = build_group_indicator(keys)
        return unique, indicator @ sums


def estimate_uncertainty(fit: Fit, rows: TrainingSet, *, is_clustered: bool, has_learnt_penalties: bool) -> Uncertainty:
    group_count = len(rows.reduce(_collect_groups).merge_parts()[0]) if is_clustered else None
    root = fit.covariance_root
    if is_clustered or rows.sample.weights is not None:
        needs_floor = group_count is not None and (
            has_learnt_penalties or group_count < FEW_CLUSTERS or group_count <= fit.theta.size
        )
        covariance = root.T @ _compute_relative_sandwich(fit, rows, group_count, needs_floor=needs_floor) @ root
    else:
        covariance = root.T @ root
    if has_learnt_penalties and fit.blocks:
        covariance += _compute_selection_covariance(fit)
    if is_clustered:
        return Uncertainty(_convert_covariance(covariance, fit), "cluster", group_count)
    return Uncertainty(_convert_covariance(covariance, fit), "model" if rows.sample.weights is None else "robust", None)


def _compute_relative_sandwich(fit: Fit, rows: TrainingSet, group_count: int | None, *, needs_floor: bool) -> Floats:
    """The sandwich, in coordinates where the model's own covariance is the identity."""
    score_count, root = fit.theta.shape[1], fit.covariance_root
    meat = apply_congruence(fit.transform.T, _sum_gradient_products(fit, rows, group_count), score_count)
    if group_count is not None:
        meat *= _compute_cluster_correction(group_count, rows.row_count, fit.degrees_of_freedom + score_count)
    relative: Floats = root @ (meat + np.diag(fit.penalties)) @ root.T  # The penalty adds the prior's part.
    if needs_floor:  # No combination of weights gets less variance than the model gives it.
        eigenvalues, eigenvectors = np.linalg.eigh(relative)
        relative = (eigenvectors * np.maximum(eigenvalues, 1)) @ eigenvectors.T
    return relative


def _compute_selection_covariance(fit: Fit) -> Floats:
    """What the choice of penalties and terms adds to the covariance of θ.

    Each log λ is uncertain, in inverse proportion to its block's degrees of freedom, and moves θ by −λ V θ.
    The terms that were rejected have no columns, so their expected mean square goes to the intercepts.
    """
    score_count, root, penalties = fit.theta.shape[1], fit.covariance_root, fit.penalties
    degrees = fit.compute_block_degrees()
    shifts = root.T @ np.add.reduceat(root * (penalties * fit.theta.ravel()), fit.block_starts, axis=1)
    covariance: Floats = (shifts * (_LOG_PENALTY_VARIANCE / np.maximum(degrees, 1))) @ shifts.T
    covariance[:score_count, :score_count] += fit.omitted_variance * np.eye(score_count)
    return covariance


def _compute_cluster_correction(group_count: int, row_count: float, parameter_count: float) -> float:
    """Stata's and statsmodels' factor. With few groups, a normal interval also gets the width of Student's t."""
    factor = group_count / (group_count - 1) * (row_count - 1) / max(row_count - parameter_count, 1)
    if group_count < FEW_CLUSTERS:
        factor *= compute_student_factor(group_count - 1)
    return factor


def _convert_covariance(covariance: Floats, fit: Fit) -> Floats:
    """From θ to the weights, which are indexed by class and then by column."""
    column_count, score_count = fit.transform.shape[0], fit.theta.shape[1]
    covariance = apply_congruence(fit.transform, covariance, score_count)
    if score_count == 1:
        return covariance
    blocks = covariance.reshape(column_count, score_count, column_count, score_count)
    logit_map = make_logit_map(score_count + 1)
    converted: Floats = np.einsum("aj,cjdk,bk->acbd", logit_map, blocks, logit_map, optimize=True)
    return converted.reshape(covariance.shape)


def _sum_gradient_products(fit: Fit, rows: TrainingSet, group_count: int | None) -> Floats:
    """Σ g gᵀ over the gradients g of the groups, or else of the rows."""
    encoder, weights = fit.model.encoder, fit.transform @ fit.theta
    if group_count is None:
        return rows.reduce(partial(_sum_row_products, encoder, weights))
    shard_count = 1 + group_count * weights.size // _MAX_GROUP_CELLS
    total = np.zeros((weights.size, weights.size))
    for shard in range(shard_count):
        _, gradients = rows.reduce(partial(_sum_group_gradients, encoder, weights, shard, shard_count)).merge_parts()
        total += gradients.T @ gradients
    return total


def _sum_row_products(encoder: MatrixEncoder, weights: Floats, batch: Batch) -> Floats:
    row_weights = compute_row_weights(batch)
    if batch.counts is not None:  # A count of c is c independent rows, whose squares sum to c g², not (c g)².
        row_weights = row_weights / np.sqrt(batch.counts)
    total = np.zeros((weights.size, weights.size))
    for rows, design in iterate_designs(encoder, batch.values):
        loss = CrossEntropy(design.multiply(weights), batch.labels[rows], row_weights[rows])
        total += assemble_blocks([design.compute_gram(each).to_array() for each in loss.iterate_residual_products()])
    return total


def _sum_group_gradients(
    encoder: MatrixEncoder, weights: Floats, shard: int, shard_count: int, batch: Batch
) -> GroupSums:
    if shard_count > 1:
        batch = batch.take(batch.groups % shard_count == shard)
    row_weights, chunks = compute_row_weights(batch), []
    for rows, design in iterate_designs(encoder, batch.values):
        residuals = CrossEntropy(design.multiply(weights), batch.labels[rows], row_weights[rows]).residuals
        keys, indicator = build_group_indicator(batch.groups[rows])
        gradients = np.stack([design.combine_rows(indicator.multiply(each).tocsr()) for each in residuals.T], axis=2)
        chunks.append(GroupSums(((keys, gradients.reshape(len(keys), weights.size)),)))
    return reduce(add, chunks)


def _collect_groups(batch: Batch) -> GroupSums:
    keys = np.unique(batch.groups)
    return GroupSums(((keys, np.zeros((len(keys), 0))),))
