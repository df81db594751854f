"""The coordinates θ in which a model is fitted, and the map from them to the weights of its terms.

In these coordinates every penalty is a ridge, ½ λ ‖θ‖², with one λ for each block.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from logitserve.model.design import compute_slices
from logitserve.model.encoding import Direction
from logitserve.model.features import Floats
from logitserve.model.terms import ModelTerm


@dataclass(frozen=True, eq=False)
class Block:
    """Parameters with one penalty. They add `transform` · θ to the weights of `term`, which other blocks may share."""

    term: ModelTerm
    transform: Floats
    penalty: float

    @property
    def size(self) -> int:
        return int(self.transform.shape[1])


@dataclass(frozen=True)
class Structure:
    """The blocks of a model, and a starting point for θ."""

    blocks: Sequence[Block]
    theta: Floats
    omitted_variance: float = 0.0  # the expected mean square, in a score, of the terms that selection rejected
    hessian: Floats | None = None  # an estimate for the sample, which can start the solver
    directions: Mapping[str, Direction] = field(default_factory=dict)  # by field


def list_terms(blocks: Sequence[Block]) -> list[ModelTerm]:
    return list(dict.fromkeys(block.term for block in blocks))


def build_transform(blocks: Sequence[Block], terms: Sequence[ModelTerm]) -> Any:
    """The sparse matrix from θ, the intercept and then each block, to the weights of the intercept and `terms`."""
    term_slices = dict(zip(terms, compute_slices(terms), strict=True))
    parts: list[tuple[Any, Any, Any]] = [([1.0], [0], [0])]
    parameter_count = 1
    for block in blocks:
        rows, columns = np.nonzero(block.transform)
        parts.append((block.transform[rows, columns], rows + term_slices[block.term].start, columns + parameter_count))
        parameter_count += block.size
    entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    shape = (1 + sum(term.column_count for term in terms), parameter_count)
    return sparse.csr_array((entries, (rows, columns)), shape=shape)


def compute_term_weights(blocks: Sequence[Block], theta: Floats) -> dict[ModelTerm, Floats]:
    terms = list_terms(blocks)
    weights = build_transform(blocks, terms) @ theta
    return {term: weights[columns] for term, columns in zip(terms, compute_slices(terms), strict=True)}


def expand_penalties(blocks: Sequence[Block], score_count: int) -> Floats:
    """The λ of each element of θ. The intercept has none."""
    sizes = np.array([1, *(block.size for block in blocks)]) * score_count
    return np.array([0.0, *(block.penalty for block in blocks)]).repeat(sizes)


def apply_congruence(transform: Any, matrix: Floats, score_count: int) -> Floats:
    """(T ⊗ I) · matrix · (T ⊗ I)ᵀ for a symmetric matrix, indexed by column and then by score."""
    for _ in range(2):
        product = transform @ matrix.reshape(transform.shape[1], -1)
        matrix = product.reshape(transform.shape[0] * score_count, -1).T
    return matrix
