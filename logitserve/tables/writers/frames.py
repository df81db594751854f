"""Results as the caller's kind of DataFrame."""

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from logitserve.tables.frames import is_pandas_frame


def convert_like(frame: pl.DataFrame, source: Any) -> Any:
    """`frame` as the kind of DataFrame that `source` is, with a pandas DataFrame's index."""
    if not is_pandas_frame(source):
        return frame
    from pandas.api.internals import create_dataframe_from_blocks

    # For one row, `to_pandas` would take longer than all the rest.
    names, blocks = _build_index(tuple(frame.columns)), []
    for index, column in enumerate(frame.get_columns()):
        is_text = isinstance(column.dtype, pl.String)
        values = names.dtype.__from_arrow__(column.to_arrow()) if is_text else column.to_numpy(writable=True)[None]
        blocks.append((values, np.array([index])))
    return create_dataframe_from_blocks(blocks, source.index.view(), names.view())


@lru_cache(maxsize=32)
def _build_index(names: tuple[str, ...]) -> Any:
    import pandas as pd

    return pd.Index(names, dtype=pd.StringDtype(na_value=np.nan))
