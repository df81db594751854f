"""Parquet output. The input's columns keep their types."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from logitserve.exceptions import InputError
from logitserve.tables.cells import MIXED, format_nullable_text


@dataclass(frozen=True)
class ParquetWriter:
    names: list[str]

    def encode_frame(self, frame: pl.DataFrame, number_columns: Collection[int]) -> pl.DataFrame:
        return frame.with_columns(format_nullable_text(column) for column in frame if column.dtype in (MIXED, pl.Null))

    def write_file(self, parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
        names = _make_distinct(self.names)
        tables = (part.to_arrow().rename_columns(names) for part in parts)
        first = next(tables)
        # A dictionary of floats, which are mostly distinct, costs time and saves nothing.
        repetitive = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        with pq.ParquetWriter(file, first.schema, use_dictionary=repetitive) as writer:
            for table in chain([first], tables):
                try:
                    writer.write_table(table.cast(first.schema))
                except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                    raise InputError(
                        f"A column's type varies between the input's partitions, so Parquet cannot hold it ({error}). "
                        "Give it one type, or write CSV."
                    ) from None


def _make_distinct(names: list[str]) -> list[str]:
    """Most readers reject two columns of one name, so the second gets its column number as a suffix."""
    distinct: dict[str, None] = {}
    for number, name in enumerate(names, start=1):
        while name in distinct:
            name += f"_{number}"
        distinct[name] = None
    return list(distinct)
