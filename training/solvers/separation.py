"""Whether plain maximum likelihood has one finite optimum. Solvers do not notice when it has none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.features import Floats, Integers
from logitserve.model.names import format_list
from logitserve.training.solvers.parametrization import Block

_REMEDY = t"Omit {Option('l2', 0)}, or exclude a column with {Option('drop')}."


class NoFiniteFitError(InputError):
    """Without a penalty, these rows have no unique, finite optimum."""


def check_collinearity(gram: Floats, blocks: Sequence[Block]) -> None:
    """`gram` is a weighted Gram matrix of the columns of the intercept and `blocks`."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 1e-20))
    eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
    columns = np.flatnonzero(np.abs(eigenvectors[:, eigenvalues < 1e-11]).max(axis=1, initial=0) > 1e-4)
    if columns.size:
        fields = _format_fields(columns, blocks)
        raise NoFiniteFitError(
            t"With {Option('l2', 0)} there is no single fit, because of collinearity in: {fields}. {_REMEDY}"
        )


def check_separation(design: Any, labels: Integers, class_count: int, blocks: Sequence[Block]) -> None:
    """`design` is the sparse matrix of the columns of the intercept and `blocks`."""
    if (columns := _find_separating_columns(design, labels, class_count)).size:
        raise NoFiniteFitError(
            t"With {Option('l2', 0)} there is no finite fit, because of separation: {_format_fields(columns, blocks)} "
            t"can tell some or all rows of a class from the rest without an error. {_REMEDY}"
        )


def _format_fields(columns: Integers, blocks: Sequence[Block]) -> str:
    owners = [(), *(block.term.fields for block in blocks for _ in range(block.size))]
    return format_list(list(dict.fromkeys(field for column in columns for field in owners[column])))


def _find_separating_columns(design: Any, labels: Integers, class_count: int) -> Integers:
    """The columns of a direction that favours some rows' own class and no row's other classes.

    Along it the likelihood rises without bound. A linear program finds it: maximise the summed margins, own score
    minus other score, with none of them negative. Few rows decide the result, so the program starts with a sample of
    the constraints and adds those that its solution violates.
    """
    from scipy.optimize import linprog

    row_count, column_count = design.shape
    one_hot = np.eye(class_count)[labels]
    mean_margin = ((class_count * one_hot - 1).T @ design)[1:].ravel() / row_count
    batch_size = 10 * column_count * class_count
    is_active = np.zeros((row_count, class_count), dtype=bool)
    is_active[:: max(1, row_count * class_count // batch_size)] = True
    while True:
        rows, other_classes = np.nonzero(is_active & (one_hot == 0))
        signs = (one_hot[rows] - np.eye(class_count)[other_classes])[:, 1:]
        constraints = sparse.hstack([design[rows].multiply(-sign[:, None]) for sign in signs.T])
        solution = linprog(-mean_margin, A_ub=constraints, b_ub=np.zeros(len(rows)), bounds=(-1, 1)).x
        direction = np.vstack([np.zeros(column_count), solution.reshape(-1, column_count)])
        scores = design @ direction.T
        margins = scores[np.arange(row_count), labels][:, None] - scores
        violated = np.flatnonzero((margins < -1e-7) & ~is_active)
        if not violated.size:
            return np.flatnonzero((margins.max() > 1e-4) & (np.abs(direction).max(axis=0) > 1e-6))
        is_active.flat[violated[np.argsort(margins.flat[violated])[:batch_size]]] = True
