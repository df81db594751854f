"""Cheap approximations of the Bayes factors of curves and interactions, which decide the ones to test."""

from collections.abc import Sequence

import numpy as np

from logitserve.model.features import Floats
from logitserve.optimization.loss import CrossEntropy

_MAX_DIRECTIONS = 5
_PENALTIES = np.geomspace(0.5, 1e4, 8)
_BIN_COUNT = 32
_FREQUENCIES = np.arange(1, 9)
# The leading principal components of a random walk over the bins, which is the prior of a curve.
_CURVE_COMPONENTS = np.cos(np.outer((np.arange(_BIN_COUNT) + 0.5) / _BIN_COUNT, np.pi * _FREQUENCIES)) / _FREQUENCIES


def screen_curve(column: Floats, loss: CrossEntropy) -> float:
    """The log Bayes factor of a curve in the rank of `column`, were its components uncorrelated with the model."""
    bins = np.searchsorted(np.sort(column)[np.arange(1, _BIN_COUNT) * len(column) // _BIN_COUNT], column)
    curvatures = np.bincount(bins, loss.compute_mean_curvature(), _BIN_COUNT)
    components = _CURVE_COMPONENTS - curvatures @ _CURVE_COMPONENTS / curvatures.sum()
    gradients = np.array([np.bincount(bins, residuals, _BIN_COUNT) for residuals in loss.residuals.T]) @ components
    evidence = _compute_evidence(np.square(gradients).sum(axis=0), curvatures @ components**2, loss.score_count)
    return float(evidence.sum(axis=1).max())


def screen_pairs(margins: Sequence[Floats], loss: CrossEntropy) -> Floats:
    """Fields × fields: the log Bayes factor of the products of two `margins`' columns, were they all uncorrelated."""
    row_weights = loss.compute_mean_curvature()
    components = [_compute_principal_components(margin, row_weights) for margin in margins]
    columns, starts = np.concatenate(components), np.cumsum([0, *map(len, components[:-1])])
    squares = np.square(columns)
    information = (squares * row_weights) @ squares.T
    gradient_squares = sum(np.square((columns * residuals) @ columns.T) for residuals in loss.residuals.T)
    evidence = _compute_evidence(np.asarray(gradient_squares), information, loss.score_count)
    return np.asarray(np.add.reduceat(np.add.reduceat(evidence, starts, axis=1), starts, axis=2).max(axis=0))


def _compute_evidence(gradient_squares: Floats, information: Floats, score_count: int) -> Floats:
    """The log Bayes factor of each single column, with a first axis for `_PENALTIES`."""
    penalties = _PENALTIES.reshape(-1, *[1] * information.ndim)
    evidence: Floats = gradient_squares / (information + penalties) - score_count * np.log1p(information / penalties)
    return evidence / 2


def _compute_principal_components(margin: Floats, row_weights: Floats) -> Floats:
    """The leading ones, as rows. Rows that the model already predicts surely have little weight."""
    centred = margin - row_weights @ margin / row_weights.sum()
    directions = np.linalg.eigh((centred.T * row_weights) @ centred)[1][:, -_MAX_DIRECTIONS:]
    components: Floats = directions.T @ centred.T
    return components
