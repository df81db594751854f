"""The cross-entropy loss, with its gradient and Hessian. Every solver minimises this one.

With a design matrix X, parameters θ and scores z = Xθ, the probabilities are p = sigmoid(z) for two classes and
p = softmax(z Qᵀ) for more, where Q is `make_contrasts(class_count)`. With row weights w and one-hot labels y,

    loss(θ)     = −Σ w · log p(the row's class)
    gradient(θ) = Xᵀ (w · (p − y)) Q
    Hessian(θ)  = Σ w · x xᵀ ⊗ Qᵀ (diag(p) − p pᵀ) Q

The last factor is the sum of pⱼ pₖ (qⱼ − qₖ)(qⱼ − qₖ)ᵀ over the pairs of classes, where qⱼ is a row of Q. So the
Hessian takes one Gram matrix for each pair, with weights that are never negative.

θ has one row for each column of X and one column for each score. Hessians index it row after row.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from logitserve.model.design import split_rows
from logitserve.model.features import Floats, Integers
from logitserve.optimization.matrix import DesignMatrix, Gram

_PRODUCT_CHUNK_ROWS = 512


@cache
def make_contrasts(class_count: int) -> Floats:
    """Classes × scores. For more than two classes its columns are orthonormal and sum to 0.

    So ‖θ‖² is the softmax penalty, which treats all classes alike, without softmax's redundant parameter.
    """
    if class_count == 2:
        return np.array([[0.0], [1.0]])
    return np.linalg.qr(np.eye(class_count)[:, 1:] - 1 / class_count)[0]


def make_logit_map(class_count: int) -> Floats:
    """Takes scores to the log-odds of each later class against the first."""
    contrasts = make_contrasts(class_count)
    logit_map: Floats = contrasts[1:] - contrasts[0]
    return logit_map


class CrossEntropy:
    """The loss at `scores` (rows × scores). `residuals` is its gradient with respect to them."""

    def __init__(self, scores: Floats, labels: Integers, row_weights: Floats) -> None:
        self.score_count = scores.shape[1]
        self._row_weights = row_weights
        if self.score_count == 1:
            # Every exponent is at most 0, so the loss stays exact where a probability rounds to 0 or 1.
            signs = 1.0 - 2.0 * labels
            errors = scores[:, 0] * signs
            powers = np.exp(-np.abs(errors))
            larger = 1 / (1 + powers)
            losses = np.maximum(errors, 0) - np.log(larger)
            self.residuals: Floats = (row_weights * signs * larger * np.maximum(powers, errors > 0))[:, None]
            self._variances = powers * larger * larger
        else:
            self._contrasts = make_contrasts(self.score_count + 1)
            logits = self._contrasts @ scores.T
            logits -= logits.max(axis=0)
            self._probabilities = np.exp(logits)
            totals = self._probabilities.sum(axis=0)
            self._probabilities /= totals
            losses = np.log(totals) - logits[labels, np.arange(len(labels))]
            means = self._contrasts.T @ self._probabilities
            self.residuals = (means.T - self._contrasts[labels]) * row_weights[:, None]
        self.value = float(row_weights @ losses)

    def iterate_curvatures(self) -> Iterator[Floats]:
        """For each pair of classes j < k: w · pⱼ · pₖ."""
        if self.score_count == 1:
            yield self._row_weights * self._variances
            return
        for first, second in combinations(self._probabilities, 2):
            yield self._row_weights * first * second

    def iterate_residual_products(self) -> Iterator[Floats]:
        """What takes the place of the curvatures in the sum of each row's gradient times its transpose."""
        if self.score_count == 1:
            yield np.square(self.residuals[:, 0])
            return
        for first, second in combinations(self._contrasts @ self.residuals.T, 2):
            yield -first * second

    def compute_mean_curvature(self) -> Floats:
        """For each row, the second derivative of its loss with respect to a score, averaged over the scores."""
        if self.score_count == 1:
            return next(self.iterate_curvatures())
        traces = np.vecdot(self._probabilities, 1 - self._probabilities, axis=0)
        curvatures: Floats = self._row_weights * traces / self.score_count
        return curvatures

    def compute_gradient(self, design: DesignMatrix) -> Floats:
        return design.multiply_transposed(self.residuals)

    def compute_hessian(self, design: DesignMatrix) -> Floats:
        return assemble_blocks([gram.to_array() for gram in self.compute_hessian_blocks(design)])

    def compute_hessian_blocks(self, design: DesignMatrix) -> list[Gram]:
        if not self._has_more_pairs_than_columns(design):
            return [design.compute_gram(curvatures) for curvatures in self.iterate_curvatures()]
        columns, count = design.to_array(), design.column_count
        firsts, seconds = np.triu_indices(count)
        blocks = np.empty((math.comb(self.score_count + 1, 2), count, count))
        blocks[:, firsts, seconds] = blocks[:, seconds, firsts] = self._sum_products(columns, firsts, columns, seconds)
        return [Gram(block) for block in blocks]

    def compute_cross_hessian(self, design: DesignMatrix, columns: Floats) -> Floats:
        """The block of the Hessian between the parameters of `design` and those of further `columns`."""
        if not self._has_more_pairs_than_columns(design):
            weighted = (columns * each.astype(columns.dtype)[:, None] for each in self.iterate_curvatures())
            return assemble_blocks([design.multiply_transposed(each) for each in weighted])
        shape = design.column_count, columns.shape[1]
        firsts, seconds = np.indices(shape).reshape(2, -1)
        return assemble_blocks(
            list(self._sum_products(design.to_array(), firsts, columns, seconds).reshape(-1, *shape))
        )

    def _has_more_pairs_than_columns(self, design: DesignMatrix) -> bool:
        """If so, multiplying the columns by each other takes less time than weighting them for each pair of classes."""
        return math.comb(self.score_count + 1, 2) > design.column_count

    def _sum_products(self, left: Floats, left_indices: Integers, right: Floats, right_indices: Integers) -> Floats:
        """Pairs of classes × pairs of columns: the sum over the rows of the curvature times both columns."""
        firsts, seconds = np.triu_indices(self.score_count + 1, 1)
        sums = np.zeros((len(firsts), len(left_indices)))
        for rows in split_rows(len(left), _PRODUCT_CHUNK_ROWS):
            roots = (self._probabilities[:, rows] * np.sqrt(self._row_weights[rows])).astype(left.dtype)
            products = left[rows].T[left_indices] * right[rows].T[right_indices]
            sums += (roots[firsts] * roots[seconds]) @ products.T
        return sums


def assemble_blocks(blocks: Sequence[Floats]) -> Floats:
    """Σ block ⊗ (qⱼ − qₖ)(qⱼ − qₖ)ᵀ, given a block for each pair of classes j < k."""
    if len(blocks) == 1:
        return blocks[0]
    class_count, (row_count, column_count) = 1 + math.isqrt(2 * len(blocks)), blocks[0].shape
    classes, (firsts, seconds) = np.arange(class_count), np.triu_indices(class_count, 1)
    laplacian = np.zeros((class_count, class_count, row_count * column_count))
    laplacian[firsts, seconds] = laplacian[seconds, firsts] = -np.reshape(blocks, (len(blocks), -1))
    laplacian[classes, classes] = -laplacian.sum(axis=0)
    contrasts = make_contrasts(class_count).T
    product = contrasts @ (contrasts @ laplacian.reshape(class_count, -1)).reshape(-1, *laplacian.shape[1:])
    matrix: Floats = product.reshape(class_count - 1, class_count - 1, row_count, column_count).transpose(2, 0, 3, 1)
    return matrix.reshape(row_count * (class_count - 1), -1)
