"""Monotone effects. A direction is a sign for each increment of a term's weights, which is a linear constraint on θ."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from logitserve.model.design import compute_slices
from logitserve.model.encoding import Direction
from logitserve.model.features import Floats
from logitserve.model.terms import Linear, ModelTerm, Spline, Steps
from logitserve.training.solvers.parametrization import Structure, build_transform, list_terms

_SIGNS = {"increasing": 1.0, "decreasing": -1.0}
_ROUNDING_ERROR = 1e-9


def build_constraints(structure: Structure) -> Floats | None:
    """The matrix G for which G · θ ≥ 0 holds exactly where the directions do. There are two classes."""
    terms = list_terms(structure.blocks)
    if not (directed := list(_iterate_directed_terms(terms, structure.directions))):
        return None
    transform, rows = build_transform(structure.blocks, terms), []
    for term, columns, sign in directed:
        weights = transform[columns].toarray()
        rows.append(sign * (weights if isinstance(term, Linear) else np.diff(weights, axis=0)))
    return np.vstack(rows)


def snap_to_bounds(weights: Floats, terms: Sequence[ModelTerm], directions: Mapping[str, Direction]) -> Floats:
    """`weights`, in which each increment at its bound is exactly 0. The solver leaves a rounding error there."""
    snapped = weights.copy()
    for term, columns, sign in _iterate_directed_terms(terms, directions):
        start = 0.0 if isinstance(term, Linear) else weights[0, columns.start]
        increments = np.diff(weights[0, columns], prepend=start)
        snapped[0, columns] = start + np.cumsum(np.where(sign * increments > _ROUNDING_ERROR, increments, 0))
    return snapped


def _iterate_directed_terms(
    terms: Sequence[ModelTerm], directions: Mapping[str, Direction]
) -> Iterator[tuple[ModelTerm, slice, float]]:
    for term, columns in zip(terms, compute_slices(terms), strict=True):
        if isinstance(term, Linear | Spline | Steps) and term.field in directions:
            yield term, columns, _SIGNS[directions[term.field]]
