"""The covariance of each row's logits: xᵀΣx for the weights, plus the uncertainty of imputed values."""

import numpy as np

from logitserve.model.artifact import Covariance, ModelArtifact
from logitserve.model.design import CELLS_PER_CHUNK, Design, LinearMap, split_rows
from logitserve.model.encoding import Encoder
from logitserve.model.examples import decode_example
from logitserve.model.features import Floats, Integers

_BLOCK_ROW_COUNT = 16
_MAX_BLOCKED_CELLS = 2000  # With a larger matrix, the padding of a single row would cost too much.


class LogitCovariance:
    """Reads only the entries of Σ at a row's non-zeros, so the cost does not grow with the number of columns.

    Every result is multiplied by `factor`.
    """

    def __init__(self, model: ModelArtifact, covariance: Covariance, encoder: Encoder, factor: float) -> None:
        logit_count, column_count, dense_columns = len(model.weights), encoder.column_count, encoder.dense_columns
        self._pair_count = logit_count**2
        self._imputed_features = encoder.imputed_features
        self._imputation = factor * _compute_imputation_covariance(model, encoder)[:, None]

        matrix = covariance.to_matrix()
        matrix *= factor
        # blocks[j, k] is the covariance of the weights of logit j with those of logit k.
        blocks = matrix.reshape(logit_count, column_count, logit_count, -1).transpose(0, 2, 1, 3)
        by_column = blocks[..., dense_columns].transpose(2, 0, 1, 3)
        self._dense = _BlockedProduct(by_column[dense_columns].reshape(len(dense_columns), -1))
        self._sparse = _SparseProducts(blocks, by_column, encoder.sparse_count) if encoder.sparse_count else None
        self.cells_per_row = self._pair_count * len(dense_columns) ** 2 // 8  # BLAS is faster than a gather.
        self.cells_per_row += 0 if self._sparse is None else self._sparse.cells_per_row

    def compute(self, design: Design, variables_with_missing: Floats | None) -> Floats:
        """(Logits × logits) × rows, for a row-major `design`."""
        dense = design.dense
        products = self._dense.multiply(dense)
        sparse_part = None if self._sparse is None else self._sparse.compute(design, products)
        covariance: Floats = np.vecdot(products.reshape(len(dense), self._pair_count, -1).swapaxes(0, 1), dense)
        if sparse_part is not None:
            covariance += sparse_part
        if variables_with_missing is not None and self._imputed_features.size:
            is_missing = np.isnan(variables_with_missing[:, self._imputed_features])
            covariance += np.vecdot(self._imputation, is_missing.astype(float, order="C"))
        return covariance


class _SparseProducts:
    """The part of xᵀΣx that involves the sparse entries.

    The entries are taken cyclically, and each is paired with the half that follow it, so each pair occurs once.
    """

    def __init__(self, blocks: Floats, by_column: Floats, entry_count: int) -> None:
        logit_count, _, column_count, _ = blocks.shape
        self._column_count = np.array(column_count)
        self._cross = np.ascontiguousarray((by_column + by_column.swapaxes(1, 2)).reshape(column_count, -1))
        self._pairs = np.add(blocks, blocks.swapaxes(2, 3), order="C").reshape(logit_count**2, -1)
        self._pairs[:, :: column_count + 1] /= 2  # Σ[a, b] + Σ[b, a], but Σ[a, a] alone
        self._partners = (np.arange(entry_count // 2 + 1)[:, None] + np.arange(entry_count)) % entry_count
        sizes = entry_count * self._cross.shape[1], logit_count**2 * self._partners.size
        self.cells_per_row = sum(sizes)
        self._rows_per_chunk = max(1, CELLS_PER_CHUNK // max(sizes))

    def compute(self, design: Design, dense_products: Floats) -> Floats:
        """The sparse block's own quadratic form. Its products with the dense block are added to `dense_products`."""
        entries, indices = design.entries, design.indices
        sums = np.empty((len(self._pairs), *entries.shape))
        for rows in split_rows(len(entries), self._rows_per_chunk):
            dense_products[rows] += np.vecmat(entries[rows], self._cross.take(indices[rows], 0))
            sums[:, rows] = self._sum_partners(entries[rows].T.copy(), indices[rows].T.copy()).swapaxes(1, 2)
        form: Floats = np.vecdot(sums, entries)
        return form

    def _sum_partners(self, entries: Floats, indices: Integers) -> Floats:
        """With a row for each entry, `take` copies contiguous blocks, and the sum is never along the last axis."""
        cells = indices.take(self._partners, 0)
        cells += indices * self._column_count
        addends = self._pairs.take(cells, 1)
        addends *= entries.take(self._partners, 0)
        if len(entries) % 2 == 0:  # Opposite entries are each other's partners.
            addends[:, -1] *= 0.5
        sums: Floats = np.add.reduce(addends, 1)
        return sums


class _BlockedProduct:
    """`rows @ matrix`, rounded alike whatever the number of rows.

    One matrix product is twice as fast as a product for each row, but its rounding depends on its shape. So the rows
    are multiplied in blocks of a fixed size, and the last block is padded.
    """

    def __init__(self, matrix: Floats) -> None:
        self._matrix = np.ascontiguousarray(matrix)
        self._first_block = np.arange(_BLOCK_ROW_COUNT)
        self._is_blocked = matrix.size <= _MAX_BLOCKED_CELLS
        self._is_blocked = self._is_blocked and self._is_rounding_uniform()

    def multiply(self, rows: Floats) -> Floats:
        products: Floats
        row_count = len(rows)
        if not self._is_blocked:
            products = np.vecmat(rows, self._matrix)
        elif row_count <= _BLOCK_ROW_COUNT:  # `dot` makes the same BLAS call as `@`, with less overhead.
            products = rows.take(self._first_block, 0, None, "clip").dot(self._matrix)[:row_count]
        else:
            if padding := -row_count % _BLOCK_ROW_COUNT:
                rows = np.concatenate((rows, rows[:padding]))
            blocks = rows.reshape(-1, _BLOCK_ROW_COUNT, rows.shape[1])
            products = (blocks @ self._matrix).reshape(len(rows), -1)[:row_count]
        return products

    def _is_rounding_uniform(self) -> bool:
        """Whether the installed BLAS library gives a row the same result at every index of a block."""
        rows = np.sin(np.arange(1, 1 + 8 * len(self._matrix))).reshape(8, 1, -1)
        alone = np.array([self.multiply(row) for row in rows])
        repeated = self.multiply(rows[:, 0].repeat(_BLOCK_ROW_COUNT, axis=0))
        return bool((repeated.reshape(8, _BLOCK_ROW_COUNT, -1) == alone).all())


def _compute_imputation_covariance(model: ModelArtifact, encoder: Encoder) -> Floats:
    """(Logits × logits) × imputers: what the error of each imputer adds.

    It is the mean square change in the logits of the example row, when the number moves from its mean by one residual
    standard deviation in each direction. For a straight line that is exactly slope² × residual variance.
    """
    example, imputers = decode_example(model), model.encoding.imputers
    given, rows = (np.tile(row, (3 * len(imputers), 1)) for row in (encoder.derive(example), encoder.impute(example)))
    for start, index, imputer in zip(range(0, len(rows), 3), encoder.imputed_features, imputers, strict=True):
        rows[start : start + 3, index] = imputer.mean + np.sqrt(imputer.residual_variance) * np.array([0, -1, 1])
    linear_map, logit_count = LinearMap(np.array(model.weights), encoder.dense_columns), len(model.weights)
    logits = linear_map.apply(encoder.builder.build(given, rows)).reshape(logit_count, len(imputers), 3)
    changes = logits[..., 1:] - logits[..., :1]
    return np.ascontiguousarray(np.einsum("jis,kis->jki", changes, changes).reshape(logit_count**2, -1) / 2)
