"""What all the batches of a table must agree on, so that neither row order nor partitioning changes how it reads."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from logitserve.tables.cells import MIXED, find_common_dtype
from logitserve.tables.numbers import make_ambiguous_pattern, shows_decimal_mark
from logitserve.tables.partitions import Batches
from logitserve.tables.table import RecordBatch

type Marks = dict[str, set[str]]  # for each column of strings, the decimal marks that its numbers show beyond doubt

_FIRST_CELL_COUNT = 200
_MAY_BE_NUMBER = r"(?m)^[^0-9]{0,8}[0-9]"
_AMBIGUOUS_NUMBER = rf"^{make_ambiguous_pattern('.,')}$"


@dataclass(frozen=True)
class Survey:
    """The surveys of several batches add up."""

    marks: Marks
    dtypes: list[set[pl.DataType]]  # of each column

    @classmethod
    def from_batch(cls, column_count: int, batch: RecordBatch) -> Self:
        return cls(find_decimal_marks(batch.frame, column_count), [{dtype} for dtype in batch.frame.dtypes])

    def __add__(self, other: Survey) -> Survey:
        marks = {name: self.marks.get(name, set()) | found for name, found in other.marks.items()}
        dtypes = [first | second for first, second in zip(self.dtypes, other.dtypes, strict=True)]
        return Survey(self.marks | marks, dtypes)

    def unify_dtypes(self, batches: Batches[RecordBatch]) -> Batches[RecordBatch]:
        """Each workbook, file of JSON Lines or Dask partition has dtypes of its own."""
        if all(len(found) == 1 for found in self.dtypes):
            return batches
        return batches.cache(partial(RecordBatch.cast, dtypes=list(map(find_common_dtype, self.dtypes))))


def find_decimal_marks(frame: pl.DataFrame, column_count: int) -> Marks:
    """Of the first `column_count` columns."""
    strings = []
    for index, dtype in enumerate(frame.dtypes[:column_count]):
        if isinstance(dtype, pl.String):
            strings.append(frame.to_series(index))
        elif isinstance(dtype, (pl.Categorical, pl.Enum)):
            strings.append(frame.to_series(index).cast(pl.String))
        elif isinstance(dtype, pl.Struct) and dtype == MIXED:
            strings.append(frame.to_series(index).struct.field("text").alias(str(index)))
    return {column.name: _search_column(column) for column in strings}


def _search_column(column: pl.Series) -> set[str]:
    """The first cells usually show the column's mark. polars then narrows down the cells that may show another."""
    first_lines = _join_cells(column.head(_FIRST_CELL_COUNT))
    marks = {mark for mark in ".," if shows_decimal_mark(first_lines, mark)}
    for mark in {".", ","} - marks if len(column) > _FIRST_CELL_COUNT else ():
        if len(cells := column.filter(column.str.contains(mark, literal=True))):
            cells = cells.filter(cells.str.contains(_MAY_BE_NUMBER) & ~cells.str.contains(_AMBIGUOUS_NUMBER))
            if shows_decimal_mark(_join_cells(cells.unique()), mark):
                marks.add(mark)
    return marks


def _join_cells(column: pl.Series) -> str:
    return "\n".join([cell[:40] for cell in column.to_list() if cell])
