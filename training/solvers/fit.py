"""The result of one fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from logitserve.model.contributions import list_source_fields
from logitserve.model.encoding import Direction, Encoder, Encoding
from logitserve.model.features import Feature, Floats, Integers
from logitserve.model.predictor import compute_probabilities
from logitserve.model.terms import Interaction, MissingIndicator, ModelTerm, SpecialCodes
from logitserve.optimization.linear_algebra import Cholesky
from logitserve.optimization.loss import make_logit_map
from logitserve.optimization.matrix import MatrixEncoder
from logitserve.training.data.dataset import Batch
from logitserve.training.data.prevalence import ClassSampling
from logitserve.training.solvers.directions import snap_to_bounds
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
    preprocessing: Encoding  # with no terms
    blocks: Sequence[Block]
    theta: Floats
    hessian: Floats  # of the summed loss with respect to θ, without the penalty
    iteration_count: int
    is_converged: bool = True
    cost_history: Floats | None = None
    omitted_variance: float = 0.0  # as in `Structure`
    directions: Mapping[str, Direction] = field(default_factory=dict)

    @cached_property
    def encoding(self) -> Encoding:
        """It has each variable's terms together, before the interactions, and only the derived variables in use."""
        indices = {each.name: index for index, each in enumerate([*self.features, *self.preprocessing.derived])}
        terms = sorted(list_terms(self.blocks), key=partial(_rank_term, indices))
        used = {name for term in terms for name in term.fields}
        unused = {each.name for each in self.preprocessing.derived} - used
        update = {
            "terms": terms,
            "derived": [each for each in self.preprocessing.derived if each.name not in unused],
            "imputers": [each for each in self.preprocessing.imputers if each.field not in unused],
            "directions": {name: direction for name, direction in self.directions.items() if name in used},
        }
        return self.preprocessing.model_copy(update=update)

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

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of the inverse of the penalised Hessian."""
        variances: Floats = np.einsum("ij,ij->j", self.covariance_root, self.covariance_root)
        return variances

    @property
    def block_starts(self) -> Integers:
        """The index of each block's first element in the flattened θ."""
        starts: Integers = np.cumsum([1, *(block.size for block in self.blocks)])[:-1] * self.theta.shape[1]
        return starts

    @property
    def degrees_of_freedom(self) -> float:
        """The effective number of parameters, without the intercepts."""
        return self.theta[1:].size - float(self.penalties @ self.variances)

    def compute_block_degrees(self) -> Floats:
        """The effective number of parameters of each block."""
        return np.add.reduceat(1 - self.penalties * self.variances, self.block_starts)

    def compute_field_degrees(self) -> dict[str, float]:
        """The effective number of parameters that depend on each feature. An interaction counts for both."""
        variables = {each.name: each for each in [*self.features, *self.preprocessing.derived]}
        degrees = dict.fromkeys((feature.name for feature in self.features), 0.0)
        for block, count in zip(self.blocks, self.compute_block_degrees().tolist(), strict=True):
            for name in {name for margin in block.term.margins for name in list_source_fields(margin, variables)}:
                degrees[name] += count
        return {name: round(count, 2) for name, count in degrees.items()}

    @cached_property
    def model(self) -> PointModel:
        weights = make_logit_map(self.theta.shape[1] + 1) @ (self.transform @ self.theta).T
        weights = snap_to_bounds(weights, self.encoding.terms, self.directions)
        return PointModel(MatrixEncoder(Encoder(self.features, self.encoding)), weights)


def _rank_term(indices: Mapping[str, int], term: ModelTerm) -> tuple[int, bool]:
    if isinstance(term, Interaction):
        return len(indices), False
    return indices[term.field], isinstance(term, SpecialCodes | MissingIndicator)
