"""pandas, polars and Dask DataFrames as tables."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from logitserve.exceptions import UnsupportedFormatError
from logitserve.tables.cells import MIXED, build_column
from logitserve.tables.table import Contents, RecordBatch, build_frame

FRAME_NAME = "The DataFrame"

_SHORT_FRAME_LENGTH = 1_000
_OBJECT_DTYPES = ("object", "interval", "period", "complex", "Sparse")  # of pandas, which polars has no match for


def is_pandas_frame(source: object) -> bool:
    """A caller who has a pandas DataFrame has imported pandas; nobody else should pay for that."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def is_dask_frame(source: object) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(source, sys.modules["dask.dataframe"].DataFrame)


@dataclass(frozen=True)
class _DaskPartition:
    delayed: Any  # gives a list of batches

    def __iter__(self) -> Iterator[RecordBatch]:
        yield from self.delayed.compute()


def read_frame(source: Any) -> Contents:
    if (is_pandas_frame(source) or is_dask_frame(source)) and _has_named_index(source):
        source = source.reset_index()  # It may hold the group id.
    if is_dask_frame(source):
        return _read_dask_frame(source)
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    elif not isinstance(source, pl.DataFrame) and not is_pandas_frame(source):
        if not hasattr(source, "__arrow_c_stream__") or not hasattr(source, "schema"):
            kind = type(source).__name__
            raise UnsupportedFormatError(f"A table must be a path, or a pandas, polars or Dask DataFrame; got {kind}.")
        source = pl.DataFrame(source)
    names = source.columns if isinstance(source, pl.DataFrame) else list(map(str, source.columns.tolist()))
    return Contents.from_batch(names, _convert_frame(source, FRAME_NAME))


def _has_named_index(frame: Any) -> bool:
    names = getattr(frame.index, "names", None) or [frame.index.name]
    return all(name is not None and name not in frame.columns for name in names)


def _read_dask_frame(source: Any) -> Contents:
    from dask.delayed import delayed

    convert = delayed(_convert_frame)
    parts = [convert(part, f"{FRAME_NAME}, partition {index}") for index, part in enumerate(source.to_delayed())]
    parts = [part.split() for part in parts]
    head = parts[0][0].compute()
    return Contents([str(name) for name in source.columns], head, [_DaskPartition(part) for part in parts])


def _convert_frame(frame: Any, name: str) -> RecordBatch:
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
        for index, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, pl.Object):
                columns[index] = build_column(columns[index].to_list(), MIXED)
    elif 0 < len(frame) < _SHORT_FRAME_LENGTH and _has_one_number_dtype(frame):
        # pandas and polars are both slow to make a Series, and polars is quick to slice one.
        cells, length = pl.Series(frame.to_numpy().ravel("F")), len(frame)
        columns = [cells.slice(offset, length) for offset in range(0, len(cells), length)]
    else:
        columns = [_convert_series(series) for _, series in frame.items()]
    return RecordBatch(build_frame(columns), name, range(1, len(frame) + 1))


def _has_one_number_dtype(frame: Any) -> bool:
    dtypes = set(frame.dtypes.to_numpy())
    return len(dtypes) == 1 and _is_numpy_number(*dtypes)


def _is_numpy_number(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _convert_series(series: Any) -> pl.Series:
    """A pandas Series. Python objects keep their own types, so that True does not become 1, nor 1 become "1"."""
    if _is_numpy_number(series.dtype):
        return pl.Series(series.to_numpy())
    values = getattr(series.dtype, "categories", series)
    if not str(values.dtype).startswith(_OBJECT_DTYPES):
        return pl.Series(pl.from_pandas(series))
    return build_column(series.astype(object).where(series.notna(), None).tolist())
