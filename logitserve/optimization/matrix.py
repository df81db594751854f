"""Products with a design matrix whose wide terms stay sparse. Only such a matrix imports scipy, which is slow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from logitserve.model.design import Design
from logitserve.model.encoding import Encoder
from logitserve.model.features import Floats, Integers

# Up to this many columns for each non-zero, dense BLAS is faster than sparse products.
_MAX_DENSE_RATIO = 10


@dataclass(frozen=True)
class Gram:
    """The blocks of XᵀWX for a `DesignMatrix`. They are far cheaper to add, and to transfer, than the whole matrix."""

    dense: Floats
    cross: Floats | None = None
    sparse: Any = None
    order: Integers | None = None

    def __add__(self, other: Self) -> Gram:
        if self.cross is None or other.cross is None:
            return Gram(self.dense + other.dense)
        return Gram(self.dense + other.dense, self.cross + other.cross, self.sparse + other.sparse, self.order)

    def to_array(self) -> Floats:
        if self.cross is None or self.order is None:
            return self.dense
        dense_columns, sparse_columns = np.split(np.argsort(self.order), [len(self.dense)])
        matrix, cells = np.zeros((len(self.order), len(self.order))), self.sparse.tocoo()
        matrix[np.ix_(dense_columns, dense_columns)] = self.dense
        matrix[np.ix_(sparse_columns, dense_columns)] = self.cross
        matrix[np.ix_(dense_columns, sparse_columns)] = self.cross.T
        matrix[sparse_columns[cells.row], sparse_columns[cells.col]] = cells.data
        return matrix


@dataclass(frozen=True)
class DesignMatrix:
    """Column i of the matrix is column `order[i]` of `dense` followed by `sparse`; without `order`, it is `dense`.

    Products take the precision of `dense`, which may be single, and are returned in double precision.
    """

    dense: Floats
    sparse: Any = None
    order: Integers | None = None

    @property
    def column_count(self) -> int:
        return self.dense.shape[1] if self.order is None else len(self.order)

    @cached_property
    def _row_major_dense(self) -> Floats:
        """scipy would otherwise make this copy for each product."""
        return np.ascontiguousarray(self.dense)

    def multiply(self, right: Floats) -> Floats:
        """X · right, in column-major order."""
        stored = right if self.order is None else right[np.argsort(self.order)]
        dense_part, sparse_part = stored[: self.dense.shape[1]], stored[self.dense.shape[1] :]
        product = np.asarray(dense_part.T.astype(self.dense.dtype) @ self.dense.T, dtype=float).T
        if self.order is not None:
            product += self.sparse @ sparse_part
        return product

    def multiply_transposed(self, right: Floats) -> Floats:
        """Xᵀ · right."""
        product = np.asarray(self.dense.T @ right.astype(self.dense.dtype, copy=False), dtype=float)
        return product if self.order is None else np.concatenate([product, self.sparse.T @ right])[self.order]

    def compute_gram(self, row_weights: Floats) -> Gram:
        """Xᵀ · diag(row_weights) · X."""
        row_weights = row_weights.astype(self.dense.dtype, copy=False)
        if row_weights.min(initial=0) >= 0:
            scaled = self.dense * np.sqrt(row_weights)[:, None]
            gram = np.asarray(scaled.T @ scaled, dtype=float)  # numpy computes only one triangle of this product
        else:
            gram = np.asarray(self.dense.T @ (self.dense * row_weights[:, None]), dtype=float)
        if self.order is None:
            return Gram(gram)
        from scipy import sparse

        entries = self.sparse.data * row_weights.repeat(np.diff(self.sparse.indptr))
        weighted = sparse.csc_array((entries, self.sparse.indices, self.sparse.indptr), shape=self.sparse.shape[::-1])
        return Gram(gram, weighted @ self._row_major_dense, weighted.tocsr() @ self.sparse, self.order)

    def combine_rows(self, combinations: Any) -> Floats:
        """C · X for a sparse matrix C."""
        product: Floats = combinations @ self.dense
        if self.order is None:
            return product
        return np.hstack([product, (combinations @ self.sparse).toarray()])[:, self.order]

    def to_array(self) -> Floats:
        return self.dense if self.order is None else np.hstack([self.dense, self.sparse.toarray()])[:, self.order]

    def astype(self, dtype: DTypeLike) -> Self:
        converted = None if self.order is None else self.sparse.astype(dtype)
        return replace(self, dense=self.dense.astype(dtype, copy=False), sparse=converted)

    def to_csr(self) -> Any:
        from scipy import sparse

        dense = sparse.csr_array(self.dense)
        return dense if self.order is None else sparse.hstack([dense, self.sparse], format="csr")[:, self.order]

    def append_columns(self, *arrays: Floats) -> Self:
        dense = np.concatenate([self.dense.T, *(columns.T for columns in arrays)]).T
        dense_count, added_count = self.dense.shape[1], dense.shape[1] - self.dense.shape[1]
        if self.order is None:
            return replace(self, dense=dense)
        shifted = self.order + added_count * (self.order >= dense_count)
        return replace(self, dense=dense, order=np.append(shifted, dense_count + np.arange(added_count)))

    def delete_columns(self, columns: slice) -> Self:
        """`columns` must be dense."""
        if self.order is None:
            return replace(self, dense=np.delete(self.dense.T, columns, axis=0).T)
        dense = np.delete(self.dense.T, self.order[columns], axis=0).T
        return replace(self, dense=dense, order=np.argsort(np.argsort(np.delete(self.order, columns))))


class MatrixEncoder:
    """An `Encoder` that gives a `DesignMatrix`."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        starts = np.union1d(encoder.dense_columns, encoder.sparse_offsets)
        widths = np.diff(starts, append=encoder.column_count)
        entry_terms = np.searchsorted(starts, encoder.sparse_offsets)
        is_wide_term = widths > _MAX_DENSE_RATIO * np.maximum(np.bincount(entry_terms, minlength=len(starts)), 1)
        is_wide_column, is_wide_entry = is_wide_term.repeat(widths), is_wide_term[entry_terms]
        self._wide_entries, self._narrow_entries = np.flatnonzero(is_wide_entry), np.flatnonzero(~is_wide_entry)
        self._order = np.argsort(np.argsort(is_wide_column, kind="stable"))
        self.dense_count = int(np.count_nonzero(~is_wide_column))
        self.sparse_count = encoder.column_count - self.dense_count
        self._needs_scatter = not np.array_equal(self._order[encoder.dense_columns], np.arange(self.dense_count))

    def encode(self, values: Floats) -> DesignMatrix:
        design = self.encoder.encode(values)
        dense = self._scatter_narrow_terms(design) if self._needs_scatter else design.dense
        if not self.sparse_count:
            return DesignMatrix(dense)
        from scipy import sparse

        indices = self._order.take(design.indices[:, self._wide_entries]) - self.dense_count
        row_starts = np.arange(len(values) + 1) * len(self._wide_entries)
        arrays = design.entries[:, self._wide_entries].ravel(), indices.ravel(), row_starts
        return DesignMatrix(dense, sparse.csr_array(arrays, shape=(len(values), self.sparse_count)), self._order)

    def _scatter_narrow_terms(self, design: Design) -> Floats:
        row_count = len(design.dense)
        dense = np.zeros((row_count, self.dense_count), order="F")
        dense[:, self._order[design.dense_columns]] = design.dense
        cells, offsets, rows = dense.ravel(order="F"), self._order * row_count, np.arange(row_count)
        for entry in self._narrow_entries:
            cells[offsets.take(design.indices[:, entry]) + rows] = design.entries[:, entry]
        return dense
