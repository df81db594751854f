"""What `--terms scorecard` adds to a fit: a direction for each number before it, and fewer steps after it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitserve.model.encoding import Direction
from logitserve.model.features import Floats, Integers
from logitserve.model.terms import ModelTerm, Steps
from logitserve.training.solvers.parametrization import Block, Structure, compute_term_weights
from logitserve.training.solvers.preprocessing import Preprocessor

_MAX_MERGED_DIFFERENCE = 0.035  # in log-odds: one point, where 20 points double the odds


def learn_directions(structure: Structure, preprocessor: Preprocessor) -> Structure:
    """Give each step function that has none the direction in which a monotone one is closest to it."""
    from scipy.optimize import isotonic_regression

    directions: dict[str, Direction] = {}
    for term, heights in compute_term_weights(structure.blocks, structure.theta[:, 0]).items():
        if isinstance(term, Steps):
            counts = _count_rows(term, preprocessor)
            fits = [isotonic_regression(heights, weights=counts, increasing=each).x for each in (True, False)]
            rising_error, falling_error = np.square(heights - np.array(fits)) @ counts
            directions[term.field] = "increasing" if rising_error <= falling_error else "decreasing"
    return replace(structure, directions=directions | dict(structure.directions))


def merge_steps(blocks: Sequence[Block], theta: Floats, preprocessor: Preprocessor) -> list[Block]:
    """The same parameters, with each run of nearly equal steps as one step at their mean.

    The covariance is then that of the mean, so it still includes the uncertainty of steps that met their bound.
    """
    merges: dict[ModelTerm, tuple[Steps, Floats]] = {}
    for term, heights in compute_term_weights(blocks, theta[:, 0]).items():
        if isinstance(term, Steps):
            starts = _find_run_starts(heights)
            counts = np.add.reduceat(np.diag(_count_rows(term, preprocessor)), starts)
            steps = Steps(field=term.field, cuts=tuple(term.cuts[start - 1] for start in starts[1:]))
            merges[term] = steps, counts / counts.sum(axis=1, keepdims=True)
    merged = []
    for block in blocks:
        if block.term in merges:
            steps, shares = merges[block.term]
            block = Block(steps, shares @ block.transform, block.penalty)
        merged.append(block)
    return merged


def _count_rows(term: Steps, preprocessor: Preprocessor) -> Floats:
    """Of each step. A step that the config gave may be empty, and must still have a weight."""
    return preprocessor.get_distribution(term.field).count_steps(term.cuts) + 1e-9


def _find_run_starts(heights: Floats) -> Integers:
    starts = [0]
    for index, height in enumerate(heights):
        if abs(height - heights[starts[-1]]) > _MAX_MERGED_DIFFERENCE:
            starts.append(index)
    return np.array(starts)
