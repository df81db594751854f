"""A cheap ranking of all pairs of fields, by an approximate Bayes factor for their interaction."""

from collections.abc import Sequence

import numpy as np

from logitserve.model.features import Floats
from logitserve.optimization.loss import CrossEntropy

_MAX_DIRECTIONS = 5
_PENALTIES = np.geomspace(0.5, 1e4, 8)


def screen_pairs(margins: Sequence[Floats], loss: CrossEntropy) -> Floats:
    """Fields × fields: the log Bayes factor of the products of two `margins`' columns, were they all uncorrelated."""
    row_weights = loss.compute_mean_curvature()
    components = [_compute_principal_components(margin, row_weights) for margin in margins]
    columns, starts = np.concatenate(components), np.cumsum([0, *map(len, components[:-1])])
    squares, evidence = np.square(columns), np.zeros((len(_PENALTIES), len(margins), len(margins)))
    information = (squares * row_weights) @ squares.T
    gradient_squares = sum(np.square((columns * residuals) @ columns.T) for residuals in loss.residuals.T)
    for index, penalty in enumerate(_PENALTIES):
        cells = gradient_squares / (information + penalty) - loss.score_count * np.log1p(information / penalty)
        evidence[index] = np.add.reduceat(np.add.reduceat(cells, starts), starts, axis=1) / 2
    return np.asarray(evidence.max(axis=0))


def _compute_principal_components(margin: Floats, row_weights: Floats) -> Floats:
    """The leading ones, as rows. Rows that the model already predicts surely have little weight."""
    centred = margin - row_weights @ margin / row_weights.sum()
    directions = np.linalg.eigh((centred.T * row_weights) @ centred)[1][:, -_MAX_DIRECTIONS:]
    components: Floats = directions.T @ centred.T
    return components
