"""The design matrix, as a dense block and a sparse block with a fixed number of non-zeros in each row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np

from logitserve.model.bases import Basis
from logitserve.model.features import MAX_MAGNITUDE, Feature, Floats, Integers
from logitserve.model.terms import Linear, Margin, MissingIndicator, ModelTerm

CELLS_PER_CHUNK = 1 << 15  # so that temporary arrays stay in the processor's cache


def split_rows(row_count: int, rows_per_chunk: int) -> list[slice]:
    return [slice(start, start + rows_per_chunk) for start in range(0, row_count, rows_per_chunk)]


@dataclass(slots=True)
class Design:
    """Row r has `dense[r]` in the columns `dense_columns`, and `entries[r]` in the columns `indices[r]`.

    The intercept and every term of one column are dense. The encoder gives column-major arrays.
    """

    dense: Floats
    dense_columns: Integers
    entries: Floats
    indices: Integers
    column_count: int

    def to_row_major(self) -> Design:
        """Products along contiguous rows are rounded alike, whatever the number of rows."""
        if len(self.dense) == 1:
            return self
        return Design(
            self.dense.copy(), self.dense_columns, self.entries.copy(), self.indices.copy(), self.column_count
        )

    def to_dense(self) -> Floats:
        if np.array_equal(self.dense_columns, np.arange(self.column_count)):
            return self.dense
        matrix = np.zeros((len(self.dense), self.column_count))
        matrix[:, self.dense_columns] = self.dense
        np.put_along_axis(matrix, self.indices, self.entries, axis=1)
        return matrix

    def to_sparse(self) -> tuple[Floats, Integers]:
        """The entries and column indices of both blocks, row-major, with the intercept first."""
        dense_count = len(self.dense_columns)
        shape = len(self.dense), dense_count + self.entries.shape[1]
        entries, indices = np.empty(shape), np.empty(shape, dtype=np.intp)
        entries[:, :dense_count], entries[:, dense_count:] = self.dense, self.entries
        indices[:, :dense_count], indices[:, dense_count:] = self.dense_columns, self.indices
        return entries, indices

    def to_csr(self) -> Any:
        """A `scipy.sparse.csr_array`, whose indices are not sorted."""
        from scipy.sparse import csr_array

        entries, indices = self.to_sparse()
        row_starts = np.arange(len(entries) + 1) * entries.shape[1]
        return csr_array((entries.ravel(), indices.ravel(), row_starts), shape=(len(entries), self.column_count))


class LinearMap:
    """The product of a design with `weights.T`, taken row by row."""

    def __init__(self, weights: Floats, dense_columns: Integers) -> None:
        self._weights = weights
        self._dense_weights = weights.take(dense_columns, axis=1)[:, None]

    def apply(self, design: Design) -> Floats:
        """One row for each row of `weights`, and one column for each row of the row-major `design`."""
        products: Floats = np.vecdot(self._dense_weights, design.dense)
        if design.indices.shape[1]:
            products += np.vecdot(self._weights.take(design.indices, 1), design.entries)
        return products


def compute_slices(terms: Sequence[ModelTerm]) -> list[slice]:
    """The columns of each term. Column 0 is the intercept."""
    return [slice(*ends) for ends in pairwise(accumulate((term.column_count for term in terms), initial=1))]


class DesignBuilder:
    """Evaluates each distinct margin once, into the slots of a table. A non-zero is the product of two slots.

    Slot 0 holds the constant 1, which is the second factor of a term with one margin.
    """

    def __init__(self, features: Sequence[Feature], terms: Sequence[ModelTerm]) -> None:
        self._bases, slots = _assign_slots(features, terms)
        self._slot_count = 1 + sum(map(len, slots.values()))
        self.column_count = 1 + sum(term.column_count for term in terms)

        # For each non-zero: whether it is sparse, its two slots, the stride of the first, and its term's first column.
        nonzeros = [(False, 0, 0, 1, 0)]
        for term, columns in zip(terms, compute_slices(terms), strict=True):
            first, second = [*(slots[margin] for margin in term.margins), [0]][:2]
            stride = term.column_count // term.margins[0].column_count
            nonzeros += [(term.column_count > 1, *pair, stride, columns.start) for pair in product(first, second)]
        is_sparse, self._first, self._second, strides, offsets = np.array(sorted(nonzeros), dtype=np.intp).T.copy()

        self._dense_count = dense_count = int(np.count_nonzero(is_sparse == 0))
        self.dense_columns: Integers = offsets[:dense_count]
        self.sparse_offsets: Integers = offsets[dense_count:]  # the first column of the term of each sparse entry
        self._strides, self._offsets = strides[dense_count:, None], offsets[dense_count:, None]
        factors = [margin for term in terms if len(term.margins) == 2 for margin in term.margins]
        self._may_overflow = not all(margin.is_bounded for margin in factors)
        # With no product, the slots are already the non-zeros, and only levels and splines have indices.
        self._slots_are_nonzeros = not self._second.any() and np.array_equal(self._first, np.arange(self._slot_count))
        is_dense = self._slots_are_nonzeros and all(isinstance(term, Linear | MissingIndicator) for term in terms)
        self._is_dense = is_dense

    def build(self, values: Floats, imputed: Floats) -> Design:
        """`imputed` is `values` on the model's scale, with a number in place of each missing value and code."""
        columns = _transpose_values(values)
        imputed = columns if imputed is values else _transpose_values(imputed)
        entries = np.empty((self._slot_count, len(values)))
        indices = np.zeros((0 if self._is_dense else self._slot_count, len(values)), dtype=np.intp)
        entries[0] = 1.0
        for basis, slots in self._bases:
            basis.evaluate(columns, imputed, entries[slots], indices[slots])
        if self._is_dense:
            return Design(entries.T, self.dense_columns, entries[:0].T, indices.T, self.column_count)

        count = self._dense_count
        if self._slots_are_nonzeros:
            indices = indices[count:]
        else:
            entries = entries.take(self._first, axis=0) * entries.take(self._second, axis=0)
            if self._may_overflow:  # The variance has the square of each entry.
                entries.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=entries)
            indices = indices.take(self._first[count:], 0) * self._strides + indices.take(self._second[count:], 0)
        indices += self._offsets
        return Design(entries[:count].T, self.dense_columns, entries[count:].T, indices.T, self.column_count)


def _transpose_values(values: Floats) -> Floats:
    """With contiguous rows, which a slice of a column-major batch already gives."""
    return values.T if values.strides[0] == values.itemsize else np.ascontiguousarray(values.T)


def _assign_slots(
    features: Sequence[Feature], terms: Sequence[ModelTerm]
) -> tuple[list[tuple[Basis, slice]], dict[Margin, range]]:
    """Each basis with the slots that it writes, and the slots of each margin."""
    feature_indices = {feature.name: index for index, feature in enumerate(features)}
    groups = defaultdict[tuple[type[Basis], int], list[Margin]](list)
    for margin in sorted(dict.fromkeys(m for term in terms for m in term.margins), key=lambda m: m.column_count > 1):
        groups[margin.basis, margin.nonzero_count].append(margin)
    slots: dict[Margin, range] = {}
    bases, start = [], 1
    for (basis, nonzero_count), margins in groups.items():
        stop = start + nonzero_count * len(margins)
        bases.append((basis(margins, np.array([feature_indices[m.field] for m in margins])), slice(start, stop)))
        slots |= {margin: range(start + index, stop, len(margins)) for index, margin in enumerate(margins)}
        start = stop
    return bases, slots
