"""The result of one fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitserve.model.encoding import Encoder, Encoding, Imputer
from logitserve.model.features import Feature, Floats
from logitserve.model.predictor import compute_probabilities
from logitserve.optimization.linear_algebra import Cholesky
from logitserve.optimization.loss import make_logit_map
from logitserve.optimization.matrix import MatrixEncoder
from logitserve.training.data.dataset import Batch
from logitserve.training.data.prevalence import ClassSampling
from logitserve.training.solvers.parametrization import Block, build_transform, expand_penalties, list_terms
from logitserve.training.solvers.training_set import compute_row_weights, iterate_designs


@dataclass(frozen=True)
class PointModel:
    """All that is needed to compute probabilities. It is small enough to send to a worker."""

    encoder: MatrixEncoder
    weights: Floats  # the log-odds of each later class against the first × the encoder's columns

    def compute_logits(self, values: Floats) -> Floats:
        return np.concatenate([design.multiply(self.weights.T) for _, design in iterate_designs(self.encoder, values)])

    def compute_probabilities(self, values: Floats) -> Floats:
        return compute_probabilities(self.compute_logits(values))

    def adjust_to_population(self, sampling: ClassSampling | None) -> PointModel:
        return self if sampling is None else replace(self, weights=sampling.shift_intercept(self.weights))

    def compute_column_means(self, batch: Batch) -> Floats:
        row_weights = compute_row_weights(batch)
        chunks = iterate_designs(self.encoder, batch.values)
        sums = np.sum([design.multiply_transposed(row_weights[rows]) for rows, design in chunks], axis=0)
        means: Floats = sums / sums[0]
        return means


@dataclass(frozen=True)
class Fit:
    features: Sequence[Feature]
    imputers: list[Imputer]
    blocks: Sequence[Block]
    theta: Floats
    hessian: Floats  # of the summed loss with respect to θ, without the penalty
    iteration_count: int
    is_converged: bool = True
    cost_history: Floats | None = None
    omitted_variance: float = 0.0  # as in `Structure`

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(terms=list_terms(self.blocks), imputers=self.imputers)

    @cached_property
    def transform(self) -> Any:
        return build_transform(self.blocks, self.encoding.terms)

    @cached_property
    def penalties(self) -> Floats:
        return expand_penalties(self.blocks, self.theta.shape[1])

    @cached_property
    def covariance_root(self) -> Floats:
        """R, where RᵀR is the inverse of the penalised Hessian."""
        return Cholesky(self.hessian, self.penalties).invert_factor()

    @property
    def degrees_of_freedom(self) -> float:
        """The effective number of parameters, without the intercepts."""
        variances = np.einsum("ij,ij->j", self.covariance_root, self.covariance_root)
        return self.theta[1:].size - float(self.penalties @ variances)

    @cached_property
    def model(self) -> PointModel:
        weights = make_logit_map(self.theta.shape[1] + 1) @ (self.transform @ self.theta).T
        return PointModel(MatrixEncoder(Encoder(self.features, self.encoding)), weights)
