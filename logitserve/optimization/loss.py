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

from logitserve.model.features import Floats, Integers
from logitserve.optimization.matrix import DesignMatrix, Gram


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

    def multiply_curvature(self, scores: Floats) -> Floats:
        """Each row of `scores` times that row's matrix of second derivatives."""
        if self.score_count == 1:
            return scores * self.compute_mean_curvature()[:, None]
        logits = self._contrasts @ scores.T
        weighted = self._probabilities * (logits - np.vecdot(self._probabilities, logits, axis=0))
        product: Floats = (self._contrasts.T @ weighted * self._row_weights).T
        return product

    def compute_gradient(self, design: DesignMatrix) -> Floats:
        return design.multiply_transposed(self.residuals)

    def compute_hessian(self, design: DesignMatrix) -> Floats:
        return assemble_blocks([gram.to_array() for gram in self.compute_hessian_blocks(design)])

    def compute_hessian_blocks(self, design: DesignMatrix) -> list[Gram]:
        return [design.compute_gram(curvatures) for curvatures in self.iterate_curvatures()]

    def compute_cross_hessian(self, design: DesignMatrix, columns: Floats) -> Floats:
        """The block of the Hessian between the parameters of `design` and those of further `columns`."""
        weighted = (columns * curvatures[:, None] for curvatures in self.iterate_curvatures())
        return assemble_blocks([design.multiply_transposed(each) for each in weighted])


def assemble_blocks(blocks: Sequence[Floats]) -> Floats:
    """Σ block ⊗ (qⱼ − qₖ)(qⱼ − qₖ)ᵀ, given a block for each pair of classes j < k."""
    if len(blocks) == 1:
        return blocks[0]
    class_count, (row_count, column_count) = 1 + math.isqrt(2 * len(blocks)), blocks[0].shape
    laplacian = np.zeros((row_count, class_count, column_count, class_count))
    for (j, k), block in zip(combinations(range(class_count), 2), blocks, strict=True):
        laplacian[:, j, :, k] = laplacian[:, k, :, j] = -block
    classes, contrasts = np.arange(class_count), make_contrasts(class_count)
    laplacian[:, classes, :, classes] = -laplacian.sum(axis=1).transpose(2, 0, 1)
    product = (laplacian.reshape(-1, class_count) @ contrasts).reshape(row_count, class_count, -1)
    matrix: Floats = (contrasts.T @ product).reshape(row_count * (class_count - 1), -1)
    return matrix
